//! What is sent, on every protocol: history, parameters, schemas and signed reasoning.

use etude::formats::read_messages;
use etude::transcript::{Speaker, Turn, UserPart};
use serde_json::{Value, json};

use crate::exchange::{Exchange, PROTOCOLS, Received, Response, Said, assert_has, hi};

const SCHEMA_FIELDS: [&str; 3] = ["response_format", "text", "output_config"];

fn score(request: &Received) -> Response {
    Said::words(r#"{"score": 90}"#).to(request)
}

fn has_schema_in_prompt(body: &Value) -> bool {
    body.to_string().contains("JSON Schema")
}

#[tokio::test]
async fn untidy_history_is_made_to_fit() {
    let call = |id: &str, name: &str, args: &str| json!({"id": id, "function": {"name": name, "arguments": args}});
    let long_id = "x".repeat(80);
    let messages = [
        json!({"role": "assistant", "content": "Welcome."}),
        json!({"role": "user", "content": "Hi"}),
        json!({"role": "user", "content": "Anyone?"}),
        json!({"role": "assistant", "content": " "}),
        json!({"role": "assistant", "tool_calls": [call("c00000002", "f", "{oops"), call("c00000002", "a.b c", "[]")]}),
        json!({"role": "tool", "tool_call_id": "c00000002", "content": ""}),
        json!({"role": "assistant", "tool_calls": [call("functions.f:0", "f", ""), call(&long_id, "f", "{}")]}),
        json!({"role": "user", "content": "Thanks"}),
        json!({"role": "assistant", "content": "Bye."}),
    ];
    for model in PROTOCOLS.into_iter().chain(["mistral/m"]) {
        let mut exchange = Exchange::new(model, hi).await;
        exchange.system.clear();
        exchange.turns = read_messages(&messages).unwrap().transcript.turns;
        exchange.turns.push(Turn::from_user("", Speaker::Script));
        let body = exchange.sent().await.to_string();
        ["Welcome.", "Anyone?", "{oops", "Bye."].iter().for_each(|part| assert_has(&body, part));
    }
}

#[tokio::test]
async fn signed_reasoning_goes_only_to_its_issuer() {
    let forks: [fn(&mut Exchange); 3] = [
        |exchange| exchange.system.push_str(" Be brief."),
        |exchange| exchange.tools[0].description.clear(),
        |exchange| exchange.switch_to(&format!("{}2", exchange.model.id())),
    ];
    for model in PROTOCOLS {
        for fork in forks {
            let mut exchange = Exchange::new(model, |request| Said::thought_and_call().to(request)).await;
            exchange.advance().await;
            assert_has(&exchange.sent().await.to_string(), "Look it up.");
            fork(&mut exchange);
            let body = exchange.sent().await.to_string();
            assert!(!body.contains("Look it up.") && !body.contains("sealed") && body.contains("One moment"), "{body}");
        }
    }
}

#[tokio::test]
async fn nothing_is_sampled_unless_set() {
    for model in PROTOCOLS {
        let body = Exchange::new(model, hi).await.sent().await;
        assert!(["temperature", "top_p", "top_k", "seed", "tool_choice"].iter().all(|name| body.get(name).is_none()));
    }
}

#[tokio::test]
async fn params_take_each_protocols_names_and_cannot_replace_the_conversation() {
    let expected = [
        json!({"max_tokens": 50, "reasoning_effort": "low", "tool_choice": "required"}),
        json!({"max_output_tokens": 50, "reasoning": {"effort": "low"}, "tool_choice": "required"}),
        json!({"max_tokens": 50, "output_config": {"effort": "low"}, "tool_choice": {"type": "any"}}),
    ];
    for (model, expected) in PROTOCOLS.into_iter().zip(expected) {
        let mut exchange = Exchange::new(model, hi).await;
        let mut plain = exchange.sent().await;
        exchange.set_params(json!({
            "maxTokens": 50, "reasoning_effort": "low", "tool_choice": "required", "temperature": 0.2, "top_p": null,
            "model": "dear", "stream": false, "messages": [], "input": "x", "n": 2,
        }));
        plain.as_object_mut().unwrap().extend(expected.as_object().unwrap().clone());
        plain["temperature"] = 0.2.into();
        assert_eq!(exchange.sent().await, plain);
    }
}

#[tokio::test]
async fn a_refused_temperature_stops_the_agent_but_not_the_judge() {
    for model in PROTOCOLS {
        let mut exchange = Exchange::new(model, |request| match request.body.get("temperature") {
            Some(_) => Response::json(400, json!({"error": {"message": "Unsupported value", "param": "temperature"}})),
            None => score(request),
        })
        .await;
        exchange.set_params(json!({"temperature": 0}));
        exchange.examine();
        let body = exchange.sent().await;
        assert!(SCHEMA_FIELDS.iter().any(|field| body[field].to_string().contains("json_schema")), "{body}");
        exchange.output = None;
        assert_has(&exchange.unusable().await, "refused `temperature`");
    }
}

#[tokio::test]
async fn a_refused_schema_goes_in_the_prompt_from_then_on() {
    for model in PROTOCOLS {
        let mut exchange = Exchange::new(model, |request| {
            let has_schema = SCHEMA_FIELDS.iter().any(|field| request.body.get(field).is_some());
            if has_schema { Response::error(400, "This is unavailable now") } else { score(request) }
        })
        .await;
        exchange.examine();
        exchange.ask().await.unwrap();
        assert!(has_schema_in_prompt(&exchange.sent().await));
        assert_eq!(exchange.server.received().len(), 3);
    }
}

#[tokio::test]
async fn an_unrelated_refusal_does_not_turn_schema_output_off() {
    let mut exchange =
        Exchange::new(
            "openai/m",
            |request| if request.number < 2 { Response::error(400, "No.") } else { score(request) },
        )
        .await;
    exchange.examine();
    exchange.failed().await;
    assert_eq!(exchange.sent().await["response_format"]["json_schema"]["strict"], true);
}

#[tokio::test]
async fn an_ignored_schema_goes_in_the_prompt_too() {
    let mut exchange = Exchange::new("openai/m", hi).await;
    exchange.examine();
    assert!(!has_schema_in_prompt(&exchange.sent().await));
    assert!(has_schema_in_prompt(&exchange.sent().await));
    exchange.switch_to("deepseek/m");
    let body = exchange.sent().await;
    assert!(has_schema_in_prompt(&body) && body["response_format"] == json!({"type": "json_object"}));
}

#[tokio::test]
async fn the_request_shown_is_the_request_sent() {
    for model in PROTOCOLS {
        let exchange = Exchange::new(model, hi).await;
        let shown = exchange.model.show_request(&exchange.request());
        let body = exchange.sent().await;
        assert_eq!(shown, format!("POST {}{}\n\n{body:#}", exchange.server.url, exchange.server.received()[0].path));
    }
}

#[tokio::test]
async fn pictures_are_sent_in_each_protocols_own_form() {
    let (inline, linked) = ("data:image/png;base64,AAAA", "https://shop.example/a.png");
    let chat = |url| json!({"type": "image_url", "image_url": {"url": url}});
    let responses = |url| json!({"type": "input_image", "image_url": url, "detail": "auto"});
    let forms = [
        json!([{"type": "text", "text": "Look"}, chat(inline), chat(linked)]),
        json!([{"type": "input_text", "text": "Look"}, responses(inline), responses(linked)]),
        json!([
            {"type": "text", "text": "Look"},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            {"type": "image", "source": {"type": "url", "url": linked}, "cache_control": {"type": "ephemeral"}},
        ]),
    ];
    for (model, form) in PROTOCOLS.into_iter().zip(forms) {
        let mut exchange = Exchange::new(model, hi).await;
        let (text, image) = (|text: &str| UserPart::Text(text.into()), |url: &str| UserPart::Image(url.into()));
        exchange.turns[0].parts = vec![text("Look"), image(inline), text(" "), image(linked)];
        let body = exchange.sent().await;
        let message = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap().last().unwrap();
        assert_eq!((&message["role"], &message["content"]), (&json!("user"), &form), "{model}");
    }
}
