//! Anthropic Messages.

use etude::transcript::{Answer, AnswerSource, Speaker, Turn};
use serde_json::{Value, json};

use crate::exchange::streams::{events, pieces};
use crate::exchange::{Exchange, KEY, Response, Said, assert_has, calls_of, hi};

const MODEL: &str = "anthropic/m";

fn stopping(text: &str, reason: &str) -> Response {
    Response::stream(events(&Said::words(text).anthropic()).replace("end_turn", reason))
}

fn whole(content: Value, usage: Value) -> Response {
    Response::json(200, json!({"type": "message", "content": content, "stop_reason": "tool_use", "usage": usage}))
}

#[tokio::test]
async fn streamed_thinking_goes_back_signed_and_results_come_first() {
    let mut exchange = Exchange::new(MODEL, |request| Said::thought_and_call().to(request)).await;
    exchange.advance().await;
    exchange.turns[0].steps[0].calls[0].answer = Some(Answer::error("No such order", AnswerSource::Mocked));
    exchange.turns.push(Turn::from_user("Well?", Speaker::Script));
    let body = exchange.sent().await;
    let [_, agent, user] = &body["messages"].as_array().unwrap()[..] else { panic!("{body}") };
    assert_eq!(agent["content"][0], json!({"type": "thinking", "thinking": "Look it up.", "signature": "sealed"}));
    assert_eq!(agent["content"][2]["input"], json!({"id": "A-1"}));
    assert_eq!((&user["content"][0]["is_error"], &user["content"][1]["text"]), (&json!(true), &json!("Well?")));
    assert_eq!(exchange.server.received()[0].headers["x-api-key"], KEY);
}

#[tokio::test]
async fn blocks_keep_their_order_and_empty_text_is_left_out() {
    let blocks = [
        json!({"type": "thinking", "thinking": "", "signature": "sealed"}),
        json!({"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}),
        json!({"type": "redacted_thinking", "data": "opaque"}),
        json!({"type": "text", "text": ""}),
    ];
    let mut exchange = Exchange::always(MODEL, whole(json!(blocks), json!({}))).await;
    assert_eq!(calls_of(&exchange.advance().await), ["f {\"n\":1}"]);
    assert_eq!(exchange.sent().await["messages"][1]["content"], json!(blocks[..3]));
}

#[tokio::test]
async fn a_call_whose_input_never_streams_keeps_its_first() {
    let said = Said { calls: vec![pieces(&[""])], ..Said::default() };
    let stream = events(&said.anthropic()).replace(r#""input":{}"#, r#""input":{"n":1}"#);
    let reply = Exchange::always(MODEL, Response::stream(stream)).await.ask().await.unwrap();
    assert_eq!(calls_of(&reply), ["lookup {\"n\":1}"]);
}

#[tokio::test]
async fn the_prompt_and_the_conversation_are_marked_for_caching() {
    let mut exchange = Exchange::new(MODEL, hi).await;
    let (body, mark) = (exchange.sent().await, json!({"type": "ephemeral"}));
    assert_eq!(
        (&body["system"][0]["cache_control"], &body["messages"][0]["content"][0]["cache_control"]),
        (&mark, &mark)
    );
    exchange.examine();
    assert!(!exchange.sent().await["messages"].to_string().contains("cache_control"));
}

#[tokio::test]
async fn cache_reads_and_writes_are_priced_apart() {
    let usage = json!({
        "input_tokens": 1_000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2_000, "output_tokens": 100,
    });
    let exchange = Exchange::always("anthropic/claude-sonnet-4-5", whole(json!([]), usage)).await;
    let usage = exchange.ask().await.unwrap().step.usage;
    assert_eq!((usage.input_tokens, usage.cached_tokens), (13_000, 10_000));
    let cents = (1_000.0 * 3.0 + 10_000.0 * 0.3 + 2_000.0 * 3.75 + 100.0 * 15.0) / 1e4;
    assert!((usage.cost_cents.unwrap() - cents).abs() < 1e-9, "{usage:?}");
}

#[tokio::test]
async fn each_stop_reason_has_its_outcome() {
    assert!(Exchange::always(MODEL, stopping("Ha", "max_tokens")).await.ask().await.unwrap().cut.is_some());
    let refused = Exchange::always(MODEL, stopping("No.", "refusal")).await.ask().await.unwrap();
    assert_eq!((refused.step.text.as_str(), refused.cut), ("No.", Some(etude::transcript::Ending::Refusal)));
    assert_has(
        &Exchange::always(MODEL, stopping("Ha", "model_context_window_exceeded")).await.failed().await,
        "context",
    );
    for reason in ["pause_turn", "schema_enforcement_failed"] {
        assert_eq!(Exchange::after(MODEL, stopping("Ha", reason)).await.ask().await.unwrap().step.text, "Hi there");
    }
}

#[tokio::test]
async fn errors_in_the_stream_are_told_apart() {
    let error =
        |kind: &str| Response::stream(events(&[json!({"type": "error", "error": {"type": kind, "message": "No."}})]));
    for kind in ["overloaded_error", "rate_limit_error", "api_error"] {
        assert_eq!(Exchange::after(MODEL, error(kind)).await.ask().await.unwrap().step.text, "Hi there");
    }
    assert_has(&Exchange::after(MODEL, error("billing_error")).await.unusable().await, "quota");
    assert_has(&Exchange::after(MODEL, error("invalid_request_error")).await.failed().await, "refused the request");
}

#[tokio::test]
async fn thinking_that_is_refused_is_dropped_for_that_request_only() {
    let mut exchange = Exchange::new(MODEL, |request| match request.number {
        1 => Response::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        _ => Said::thought_and_call().to(request),
    })
    .await;
    exchange.advance().await;
    assert!(!exchange.sent().await.to_string().contains("sealed"));
    assert_has(&exchange.sent().await.to_string(), "sealed");
}

#[tokio::test]
async fn the_default_output_limit_gives_way_to_a_smaller_model() {
    let exchange =
        Exchange::after(MODEL, Response::error(400, "max_tokens: 16384 > 4096, the most for this model")).await;
    assert_eq!(exchange.sent().await["max_tokens"], 4096);
}
