//! OpenAI Responses.

use serde_json::{Value, json};

use crate::exchange::streams::events;
use crate::exchange::{Exchange, Response, Said, assert_has, calls_of, hi};

const MODEL: &str = "openai-responses/m";

fn message(text: &str) -> Value {
    json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn ending(status: &str, response: Value) -> Response {
    Response::stream(events(&[json!({"type": format!("response.{status}"), "response": response})]))
}

#[tokio::test]
async fn finished_items_are_replayed_in_order_and_nothing_is_stored() {
    let mut exchange = Exchange::new(MODEL, |request| Said::thought_and_call().to(request)).await;
    exchange.advance().await;
    let body = exchange.sent().await;
    let issued = Said::thought_and_call().responses().pop().unwrap()["response"]["output"].take();
    assert_eq!(body["input"].as_array().unwrap()[1..4], issued.as_array().unwrap()[..]);
    assert_eq!(body["input"][4]["output"], r#"{"status":"shipped"}"#);
    assert_eq!((&body["store"], &body["instructions"]), (&json!(false), &json!("Be kind.")));
    assert_eq!(body["tools"][0]["strict"], false);
}

#[tokio::test]
async fn a_phase_is_kept_and_unencrypted_reasoning_is_not() {
    let mut spoken = message("Looking.");
    spoken["phase"] = "commentary".into();
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hmm."}]});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{}"});
    let mut exchange = Exchange::always(MODEL, Response::json(200, json!({"output": [thought, spoken, call]}))).await;
    let reply = exchange.advance().await;
    assert_eq!((reply.step.reasoning.as_str(), reply.step.text.as_str()), ("Hmm.", "Looking."));
    assert_eq!(calls_of(&reply), ["f {}"]);
    let input = exchange.sent().await["input"].take();
    assert_eq!(input[1]["phase"], "commentary");
    assert!(input[1].get("id").is_none() && input[2].get("id").is_none(), "{input}");
}

#[tokio::test]
async fn messages_become_paragraphs_and_a_refusal_is_speech() {
    let mut stream = Said::words("Let me see.").responses();
    let end = stream.pop().unwrap();
    let added = json!({"type": "response.output_item.added", "item": {"type": "message"}});
    stream.extend([
        added,
        json!({"type": "response.refusal.delta", "delta": "No."}),
        json!({"type": "new", "delta": 1}),
        end,
    ]);
    let reply = Exchange::always(MODEL, Response::stream(events(&stream))).await.ask().await.unwrap();
    assert_eq!(reply.step.text, "Let me see.\n\nNo.");
}

#[tokio::test]
async fn an_incomplete_response_is_a_length_cut_or_an_error() {
    let usage = json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 5});
    let incomplete = |reason: &str| {
        ending(
            "incomplete",
            json!({"incomplete_details": {"reason": reason}, "output": [message("Ha")], "usage": usage}),
        )
    };
    let reply = Exchange::always(MODEL, incomplete("max_output_tokens")).await.ask().await.unwrap();
    assert_eq!((reply.step.text.as_str(), reply.cut.is_some(), reply.step.usage.cached_tokens), ("Ha", true, 4));
    assert_eq!(Exchange::after(MODEL, incomplete("steered")).await.ask().await.unwrap().step.text, "Hi there");
}

#[tokio::test]
async fn errors_in_the_stream_are_told_apart() {
    let failed = ending("failed", json!({"error": {"code": "server_error", "message": "Oops."}}));
    assert_eq!(Exchange::after(MODEL, failed).await.ask().await.unwrap().step.text, "Hi there");
    let spent = events(&[json!({"type": "error", "code": "insufficient_quota", "message": "Pay up."})]);
    assert_has(&Exchange::always(MODEL, Response::stream(spent)).await.unusable().await, "quota");
}

#[tokio::test]
async fn a_model_without_reasoning_is_not_asked_for_it_again() {
    let exchange = Exchange::new(MODEL, |request| match request.body.get("include") {
        Some(_) => Response::error(400, "Encrypted content is not supported with this model."),
        None => hi(request),
    })
    .await;
    exchange.ask().await.unwrap();
    exchange.ask().await.unwrap();
    assert_eq!(exchange.server.received().len(), 3);
}
