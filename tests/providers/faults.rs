//! Retries, the errors that stop a run, and the care of keys.

use std::time::{Duration, SystemTime};

use etude::provider::ProviderError;
use futures_util::future::join_all;
use serde_json::json;

use crate::exchange::streams::{chunks, delta};
use crate::exchange::{Ending, Exchange, KEY, PROTOCOLS, Response, Server, assert_has, hi};

#[tokio::test]
async fn hopeless_errors_stop_at_once_and_say_what_to_do() {
    let coded = |status, code: &str| Response::json(status, json!({"error": {"message": "No.", "code": code}}));
    let gemini = json!([{"error": {"code": 400, "message": "API key not valid."}}]);
    let anthropic = json!({"type": "error", "error": {"type": "not_found_error", "message": "model: m"}});
    for (response, advice) in [
        (Response::error(401, "Who?"), "check OPENAI_API_KEY"),
        (Response::json(400, gemini), "check OPENAI_API_KEY"),
        (coded(429, "insufficient_quota"), "add credit"),
        (coded(429, "project_spend_limit_exceeded"), "add credit"),
        (Response::json(200, json!({"error": {"code": 402, "message": "No."}})), "add credit"),
        (Response::error(400, "Your credit balance is too low"), "add credit"),
        (coded(404, "model_not_found"), "no model `m`"),
        (Response::json(404, anthropic), "no model `m`"),
        (Response::json(400, json!({"message": "Invalid model: m", "type": "invalid_model"})), "no model `m`"),
        (Response::text(404, "404 page not found"), "check OPENAI_BASE_URL"),
        (Response::text(200, "<!doctype html>"), "check OPENAI_BASE_URL"),
        (Response::json(200, json!({"hello": "world"})), "check OPENAI_BASE_URL"),
        (Response::error(429, "Later.").header("retry-after", "3600"), "next 60 min"),
    ] {
        let exchange = Exchange::always("openai/m", response).await;
        assert_has(&exchange.unusable().await, advice);
        assert_eq!(exchange.server.received().len(), 1, "{advice}");
    }
}

#[tokio::test]
async fn a_bad_request_fails_alone_and_is_not_retried() {
    for (response, words) in [
        (Response::json(422, json!({"message": {"detail": [{"msg": "Extra inputs"}]}})), "Extra inputs"),
        (Response::error(400, "This model's maximum context length is 8 tokens"), "too long"),
        (Response::error(500, "Gave \x1b[2Jup").header("x-should-retry", "false"), "Gave ␛[2Jup"),
    ] {
        assert_has(&Exchange::after("openai/m", response).await.failed().await, words);
    }
}

#[tokio::test]
async fn passing_faults_are_retried_and_reported() {
    let mut faults = [408, 409, 429, 500, 502, 503, 529].map(|status| Response::text(status, "<html>")).to_vec();
    faults.extend([Ending::Reset, Ending::Cut].map(|ending| Response::stream("").ending(ending)));
    faults.push(Response::error(400, "Again.").header("x-should-retry", "true"));
    faults.push(Response::error(429, "You exceeded your current quota, please check your plan and billing details"));
    join_all(faults.into_iter().map(|fault| async {
        let exchange = Exchange::after("openai/m", fault).await;
        assert_eq!(exchange.ask().await.unwrap().step.text, "Hi there");
        assert_eq!(exchange.heard().retries.len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let refusal = || Response::error(429, "Slow down.");
    let soon = httpdate::fmt_http_date(SystemTime::now() - Duration::from_secs(1));
    for (response, millis) in [
        (refusal().header("retry-after", "0.25"), 250..=250),
        (refusal().header("retry-after", "9").header("retry-after-ms", "40"), 40..=40),
        (refusal().header("retry-after", &soon), 0..=10),
        (refusal().header("retry-after", "-1"), 150..=200),
    ] {
        let exchange = Exchange::after("openai/m", response).await;
        exchange.ask().await.unwrap();
        let (reason, wait) = exchange.heard().retries.remove(0);
        assert!(millis.contains(&wait.as_millis()) && reason.contains("rate limited"), "{reason}: {wait:?}");
    }
}

#[tokio::test]
async fn retries_are_bounded() {
    let failing = Exchange::always("openai/m", Response::error(500, "Oops.").header("retry-after", "0")).await;
    assert_has(&failing.failed().await, "in 5 attempts");
    assert_eq!((failing.server.received().len(), failing.heard().retries.len()), (5, 4));
}

#[tokio::test]
async fn a_port_that_only_hangs_up_is_unreachable() {
    let exchange = Exchange::always("openai/m", Response::stream("").ending(Ending::Reset)).await;
    assert_has(&exchange.unusable().await, "cannot reach openai");
}

#[tokio::test]
async fn one_fault_in_five_loses_no_reply() {
    let exchange = Exchange::new("openai/m", |request| {
        let mut rng = fastrand::Rng::with_seed(request.number as u64);
        match rng.u8(..20) {
            0 => Response::error(429, "Slow down."),
            1 => Response::error(500, "Oops."),
            2 => hi(request).ending(Ending::Reset),
            3 => Response::stream(format!("data: {}\n\n", delta(json!({"content": "Hi"})))).ending(Ending::Cut),
            _ => hi(request),
        }
    })
    .await;
    let replies = join_all((0..100).map(|_| exchange.ask())).await;
    assert!(replies.into_iter().all(|reply| reply.unwrap().step.text == "Hi there"));
    assert!(exchange.server.received().len() > 110);
}

#[tokio::test]
async fn a_stall_ends_at_the_time_limit() {
    let mut exchange = Exchange::always("openai/m", Response::stream(": wait\n\n").ending(Ending::Stall)).await;
    exchange.time_limit = Duration::from_millis(50);
    assert_eq!(exchange.ask().await, Err(ProviderError::TimedOut));
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    let stream = chunks(&vec![delta(json!({"content": "x".repeat(1 << 20)})); 5]);
    let exchange = Exchange::always("openai/m", Response::stream(stream).in_pieces_of(1 << 16)).await;
    assert_has(&exchange.failed().await, "more than 4 MiB");
}

#[tokio::test]
async fn a_key_that_the_server_repeats_is_masked() {
    let across_the_excerpt = format!("{} {KEY}", "x".repeat(385));
    for message in [format!("Incorrect key: {KEY}"), across_the_excerpt] {
        let refused = Exchange::always("openai/m", Response::error(401, &message)).await.unusable().await;
        let retried = Exchange::after("openai/m", Response::error(500, &message)).await;
        retried.ask().await.unwrap();
        assert!(!format!("{refused} {:?}", retried.heard().retries).contains(&KEY[..10]));
    }
    for model in PROTOCOLS {
        let mut exchange = Exchange::new(model, hi).await;
        exchange.system = format!("The key is {KEY}");
        let shown = exchange.model.show_request(&exchange.request());
        assert!(!shown.contains(KEY) && shown.contains("[key]"), "{shown}");
    }
}

#[tokio::test]
async fn a_redirect_is_never_followed() {
    let elsewhere = Server::start(hi).await;
    for model in PROTOCOLS {
        let exchange = Exchange::always(model, Response::text(307, "").header("location", &elsewhere.url)).await;
        assert_has(&exchange.unusable().await, &format!("redirected to {}", elsewhere.url));
    }
    assert!(elsewhere.received().is_empty());
}
