//! Where one vendor or gateway departs from the protocol that it speaks.

use std::time::Duration;

use etude::transcript::{Speaker, Turn};
use serde_json::json;

use crate::exchange::streams::{chunks, delta, events, finish};
use crate::exchange::{Ending, Exchange, KEY, Response, Said, Server, assert_has, hi, providers};

#[tokio::test]
async fn a_long_call_id_goes_back_to_its_issuer_alone() {
    let id = format!("call_0__thought__{}", "c2ln".repeat(30));
    for (model, other) in [("openai/m", "azure/m"), ("openai-responses/m", "azure-responses/m")] {
        let (said, long) = (Said { reasoning: Vec::new(), ..Said::thought_and_call() }, id.clone());
        let mut exchange =
            Exchange::new(model, move |request| Response::stream(said.stream_for(request).replace("call_0", &long)))
                .await;
        exchange.advance().await;
        assert_eq!(exchange.sent().await.to_string().matches(&id).count(), 2, "{model}");
        exchange.switch_to(other);
        assert!(!exchange.sent().await.to_string().contains(&id));
    }
}

#[tokio::test]
async fn openrouters_held_credit_is_waited_for_and_its_spent_budget_is_named() {
    let metadata = json!({"reason": "in_flight_budget_exhausted", "headers": {"Retry-After": "0.05"}});
    let held = Response::json(402, json!({"error": {"code": 402, "message": "No.", "metadata": metadata}}));
    let exchange = Exchange::after("openrouter/m", held).await;
    exchange.ask().await.unwrap();
    assert_eq!(exchange.heard().retries[0].1, Duration::from_millis(50));

    let spent = Exchange::always("openrouter/m", Response::error(403, "Key limit exceeded (total limit)")).await;
    assert_has(&spent.unusable().await, "raise the spending limit");
}

#[tokio::test]
async fn azure_says_why_a_response_failed_in_the_next_event() {
    let failed = json!({"type": "response.failed", "response": {"status": "failed", "error": null}});
    let why = json!({"type": "error", "error": {"type": "too_many_requests", "code": "rate_limit_exceeded", "message": "Slow."}});
    for (response, reason) in [
        (Response::stream(events(&[failed.clone(), why])), "rate limited (Slow)"),
        (Response::stream(events(&[failed])).ending(Ending::Stall), "reason: failed"),
    ] {
        let exchange = Exchange::after("azure-responses/m", response).await;
        exchange.ask().await.unwrap();
        assert_has(&exchange.heard().retries[0].0, reason);
    }
}

#[tokio::test]
async fn a_gateways_page_is_a_passing_fault_once_the_model_has_answered() {
    let page = Response::text(200, "<html>");
    let exchange =
        Exchange::new("openai/m", move |request| if request.number == 1 { page.clone() } else { hi(request) }).await;
    exchange.ask().await.unwrap();
    assert_eq!((exchange.ask().await.unwrap().step.text.as_str(), exchange.heard().retries.len()), ("Hi there", 1));
}

#[tokio::test]
async fn deepseek_gets_the_reasoning_of_a_message_without_calls_when_there_are_tools() {
    for (model, has_tools, expected) in [
        ("deepseek/m", true, json!("Look it up.")),
        ("openai/deepseek-9", true, json!("Look it up.")),
        ("deepseek/m", false, json!(null)),
        ("openai/m", true, json!(null)),
    ] {
        let said = Said { calls: Vec::new(), ..Said::thought_and_call() };
        let mut exchange = Exchange::new(model, move |request| said.to(request)).await;
        exchange.tools.truncate(has_tools.into());
        exchange.advance().await;
        exchange.turns.push(Turn::from_user("And?", Speaker::Script));
        assert_eq!(exchange.sent().await["messages"][2]["reasoning_content"], expected, "{model}");
    }
}

#[tokio::test]
async fn mistral_gets_its_whole_message_back() {
    let parts =
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}, {"type": "text", "text": "Yes."}]);
    let stream = chunks(&[delta(json!({"content": parts})), finish("stop")]);
    let mut exchange = Exchange::always("mistral/m", Response::stream(stream)).await;
    exchange.advance().await;
    assert_eq!(exchange.sent().await["messages"][2]["content"], parts);
    exchange.switch_to("mistral/other");
    assert_eq!(exchange.sent().await["messages"][2]["content"], "Yes.");
}

#[tokio::test]
async fn the_vendors_own_bill_counts_only_with_the_users_own_key() {
    for (is_byok, cents) in [(true, 75.0), (false, 25.0)] {
        let usage = json!({"prompt_tokens": 1, "cost": 0.25, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 0.5}});
        let stream = chunks(&[finish("stop"), json!({"usage": usage})]);
        let exchange = Exchange::always("openrouter/new/model", Response::stream(stream)).await;
        assert_eq!(exchange.ask().await.unwrap().step.usage.cost_cents, Some(cents));
    }
}

#[tokio::test]
async fn a_parameter_that_responses_lacks_points_to_chat_completions() {
    for (model, param, other) in [
        ("openai-responses/m", "stop", "openai-chat/m"),
        ("openai-responses/m", "seed", "openai-chat/m"),
        ("azure-responses/m", "frequency_penalty", "azure/m"),
    ] {
        let mut exchange =
            Exchange::always(model, Response::error(400, &format!("Unknown parameter: '{param}'."))).await;
        exchange.set_params(json!({param: 1}));
        assert_has(&exchange.unusable().await, &format!("remove it from `params` or name it {other}"));
    }
}

#[tokio::test]
async fn azure_lists_its_deployments_and_no_cloud_is_asked_for_a_list() {
    let listing = json!({"data": [{"id": "search", "model": "text-embedding-3"}, {"id": "support", "model": "gpt"}]});
    let server = Server::start(move |_| Response::json(200, listing.clone())).await;
    let empty = Server::start(|_| Response::json(200, json!({}))).await;
    let url = server.url.as_str();
    let variables = [
        ("AZURE_OPENAI_ENDPOINT", url),
        ("AWS_BEDROCK_BASE_URL", url),
        ("AWS_BEARER_TOKEN_BEDROCK", KEY),
        ("GOOGLE_VERTEX_BASE_URL", url),
        ("GOOGLE_CLOUD_PROJECT", "shop"),
        ("CLOUDSDK_AUTH_ACCESS_TOKEN", KEY),
        ("OLLAMA_HOST", &empty.url),
    ];
    let listed = providers(&variables, "").catalog().await.into_iter().filter(|model| !model.is_builtin());
    assert_eq!(listed.map(String::from).collect::<Vec<_>>(), ["azure/support"]);
    let paths: Vec<String> = server.received().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/openai/deployments?api-version=2023-03-15-preview"]);
}

#[tokio::test]
async fn gemini_gives_its_retry_delay_in_the_body() {
    let details =
        json!([{"@type": "google.rpc.QuotaFailure"}, {"@type": "google.rpc.RetryInfo", "retryDelay": "0.04s"}]);
    let refusal = Response::json(429, json!([{"error": {"code": 429, "message": "Later.", "details": details}}]));
    let exchange = Exchange::after("gemini/m", refusal).await;
    exchange.ask().await.unwrap();
    assert_eq!(exchange.heard().retries[0].1, Duration::from_millis(40));
}

#[tokio::test]
async fn gemini_takes_the_key_that_googles_sdk_takes() {
    let mut exchange = Exchange::new("gemini/m", hi).await;
    let url = ("GOOGLE_GEMINI_BASE_URL", exchange.server.url.as_str());
    for (keys, sent) in [
        (vec![url, ("GEMINI_API_KEY", "gemini"), ("GOOGLE_API_KEY", "google")], "Bearer google"),
        (vec![url, ("GEMINI_API_KEY", "gemini")], "Bearer gemini"),
    ] {
        exchange.model = providers(&keys, "").connect(exchange.model.id()).unwrap();
        exchange.ask().await.unwrap();
        assert_eq!(exchange.server.received().pop().unwrap().headers["authorization"], sent);
    }
}

#[tokio::test]
async fn groq_is_not_asked_to_stream_a_schema() {
    let whole = json!({"choices": [{"message": {"content": "{\"score\": 1}"}, "finish_reason": "stop"}]});
    let mut exchange = Exchange::always("groq/m", Response::json(200, whole)).await;
    assert_eq!(exchange.sent().await["stream"], true);
    exchange.examine();
    let body = exchange.sent().await;
    assert_eq!((&body["stream"], body.get("stream_options")), (&json!(false), None));
    assert_eq!(body["response_format"]["type"], "json_schema");
}
