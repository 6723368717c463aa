//! Ollama, which shortens a prompt that does not fit without saying so.

use serde_json::json;

use crate::exchange::streams::{chunks, finish};
use crate::exchange::{Exchange, PROTOCOLS, Received, Response, assert_has, hi};

/// Takes prompts of up to `window` tokens of four bytes, and has the model loaded from request `loaded_from` on.
fn ollama(window: usize, loaded_from: usize) -> impl Fn(&Received) -> Response {
    move |request| match request.path.as_str() {
        "/api/ps" if request.number < loaded_from => Response::json(200, json!({"models": []})),
        "/api/ps" => Response::json(200, json!({"models": [{"name": "m:latest", "context_length": window}]})),
        "/api/chat" if request.body["truncate"] == false && request.body.to_string().len() / 4 > window => {
            Response::json(400, json!({"error": "the input length exceeds the context length"}))
        }
        "/api/chat" => Response::json(200, json!({"done": true})),
        "/v1/chat/completions" if !request.headers.contains_key("authorization") => hi(request),
        _ => Response::stream(chunks(&[json!({"system_fingerprint": "fp_ollama"}), finish("stop")])),
    }
}

fn paths(exchange: &Exchange) -> Vec<String> {
    exchange.server.received().into_iter().map(|request| request.path).collect()
}

#[tokio::test]
async fn a_short_prompt_needs_no_probe_and_costs_nothing() {
    let exchange = Exchange::new("ollama/m", ollama(4096, 0)).await;
    assert_eq!(exchange.ask().await.unwrap().step.usage.cost_cents, Some(0.0));
    assert_eq!(paths(&exchange), ["/api/ps", "/v1/chat/completions"]);
}

#[tokio::test]
async fn a_long_prompt_passes_only_while_it_fits() {
    let mut exchange = Exchange::new("ollama/m", ollama(4096, 0)).await;
    exchange.system = "word ".repeat(3_000);
    exchange.ask().await.unwrap();
    exchange.system = "word ".repeat(4_000);
    assert_has(&exchange.failed().await, "context of 4096 tokens");
    assert_eq!(paths(&exchange), ["/api/ps", "/api/chat", "/v1/chat/completions", "/api/ps", "/api/chat"]);
}

#[tokio::test]
async fn overflow_is_caught_before_the_model_is_loaded_and_under_another_name() {
    for model in ["ollama/m", PROTOCOLS[0]] {
        let mut exchange = Exchange::new(model, ollama(4096, 1)).await;
        exchange.system = "word ".repeat(4_000);
        assert_has(&exchange.failed().await, "OLLAMA_CONTEXT_LENGTH");
    }
}

#[tokio::test]
async fn a_reply_that_outgrows_the_window_is_an_overflow() {
    assert_has(&Exchange::new("ollama/m", ollama(110, 0)).await.failed().await, "context of 110 tokens");
}

#[tokio::test]
async fn a_missing_model_says_how_to_get_it() {
    let exchange = Exchange::always("ollama/m", Response::error(404, "model 'm' not found")).await;
    assert_has(&exchange.unusable().await, "ollama pull m");
}
