//! SmolLM2-135M itself, fetched into the usual cache on first use.

use std::sync::Arc;
use std::time::Duration;

use etude::provider::builtin::{self, Source};
use etude::provider::{Model, ProviderError};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};

use crate::ask::{Ask, assert_is_verdict, verdict_schema};

const SHOP: &str = "You are the support agent of Fernhill, a shop for garden tools. Be brief and friendly. Refund only \
    orders that arrived damaged or are more than a week late, and say that the money takes five working days.";

/// With nothing in its memory.
fn cold() -> Arc<dyn Model> {
    builtin::connect(&"builtin/smollm2-135m".parse().unwrap()).unwrap()
}

async fn assert_knows_paris(model: &dyn Model) {
    let ask =
        Ask::new("What is the capital of France?").system("Answer in one sentence.").with("max_tokens", json!(60));
    let mut pieces = Vec::new();
    let reply = ask.stream(model, &Semaphore::new(1), |text| pieces.push(text.to_owned())).await.unwrap();
    assert!(reply.step.text.contains("Paris") && reply.cut.is_none(), "{reply:?}");
    assert!(pieces.len() > 3);
    assert_eq!(pieces.concat(), reply.step.text);
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn streams_a_sensible_answer() {
    assert_knows_paris(&*cold()).await;
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn remembers_conversations_and_answers_as_from_cold() {
    let model = cold();
    let opening = Ask::new("Do you sell spades?").system(SHOP).with("max_tokens", json!(30));
    let first = opening.of(&*model).await.unwrap();
    Ask::new("Say hello.").system("You are a customer.").of(&*model).await.unwrap();

    let other = Ask::new("My rake is broken.").system(SHOP).with("max_tokens", json!(30));
    let second = opening.followed_by(&first, "How long does a refund take?");
    for (ask, known) in [(other, 40), (second, first.step.usage.tokens() - 1)] {
        let (warm, fresh) = (ask.of(&*model).await.unwrap(), ask.of(&*cold()).await.unwrap());
        assert!(warm.step.usage.cached_tokens >= known, "{:?}", warm.step.usage);
        assert_eq!(fresh.step.usage.cached_tokens, 0);
        assert_eq!(warm.step.text, fresh.step.text);
    }
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn dropping_a_request_stops_the_writing() {
    let (model, slots, spoke) = (cold(), Semaphore::new(1), Notify::new());
    let story = Ask::new("Write a long story about a garden.").with("max_tokens", json!(60));
    let whole = story.of(&*cold()).await.unwrap();
    tokio::select! {
        reply = story.stream(&*model, &slots, |_| spoke.notify_one()) => panic!("finished with {reply:?}"),
        () = spoke.notified() => {}
    }
    // Had it written on, it would remember the whole story.
    let next = story.followed_by(&whole, "Go on.").of(&*model).await.unwrap();
    assert!(whole.cut.is_some() && next.step.usage.cached_tokens < whole.step.usage.input_tokens + 50, "{next:?}");
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn dropping_a_request_stops_the_reading() {
    let (model, long) = (cold(), SHOP.repeat(100));
    let hurried = Ask { time_limit: Duration::from_millis(20), ..Ask::new("Hello").system(&long) };
    assert_eq!(hurried.of(&*model).await, Err(ProviderError::TimedOut));
    let shorter = Ask::new("Hello").system(&SHOP.repeat(8)).with("max_tokens", json!(1));
    let usage = shorter.of(&*model).await.unwrap().step.usage;
    assert!(usage.cached_tokens < usage.input_tokens - 50, "{usage:?}");
    assert_knows_paris(&*model).await;
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn fills_in_a_schema() {
    let model = cold();
    for seed in 0..3 {
        let ask = Ask::new("Grade this reply, as JSON: \"Go away.\"").shaped(&verdict_schema());
        assert_is_verdict(&ask.with("temperature", Value::Null).with("seed", json!(seed)).of(&*model).await.unwrap());
    }
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn runs_from_a_folder() {
    let Source::Hosted(hosted) = Source::named("smollm2-135m").unwrap() else { panic!("not hosted") };
    let (folder, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for file in hosted.files {
        let response = reqwest::get(format!("{}/{}", hosted.url, file.name)).await.unwrap();
        let bytes = response.error_for_status().unwrap().bytes().await.unwrap();
        std::fs::write(folder.path().join(file.name), bytes).unwrap();
    }
    let source = Source::named(folder.path().to_str().unwrap()).unwrap();
    assert_knows_paris(&*builtin::open("builtin/folder".parse().unwrap(), source, cache.path())).await;
}
