//! Chat Completions, and each deviation of the servers that copy it.

use etude::provider::Reply;
use serde_json::{Value, json};

use crate::exchange::streams::{call, chunks, delta, finish};
use crate::exchange::{Ending, Exchange, KEY, Response, Said, assert_has, calls_of, hi};

async fn reply_to(stream: &[Value]) -> Reply {
    Exchange::always("openai/m", Response::stream(chunks(stream))).await.ask().await.unwrap()
}

fn whole_call(index: Value, id: Value, args: Value) -> Value {
    call(json!({"index": index, "id": id, "function": {"name": "f", "arguments": args}}))
}

#[tokio::test]
async fn interleaved_calls_are_joined_by_index() {
    let more =
        |index: u8, piece: &str| call(json!({"index": index, "id": "", "function": {"name": "", "arguments": piece}}));
    let stream = [
        whole_call(json!(0), json!("a"), json!("{\"n\"")),
        whole_call(json!(1), json!("b"), json!("")),
        more(0, ":1}"),
        more(1, "{oops"),
        finish("tool_calls"),
    ];
    assert_eq!(calls_of(&reply_to(&stream).await), ["f {\"n\":1}", "f \"{oops\""]);
}

#[tokio::test]
async fn calls_stay_apart_without_distinct_indexes_or_ids() {
    for index in [json!(0), json!(null)] {
        for ids in [[json!("a"), json!("b")], [json!("a"), json!("a")], [json!(null), json!(null)]] {
            let [first, second] = ids;
            let as_text = whole_call(index.clone(), first, json!("{\"n\":1}"));
            let reply = reply_to(&[as_text, whole_call(index.clone(), second, json!({"n": 2})), finish("stop")]).await;
            assert_eq!(calls_of(&reply), ["f {\"n\":1}", "f {\"n\":2}"]);
            assert!(reply.step.calls.iter().all(|call| !call.id.is_empty()));
        }
    }
}

#[tokio::test]
async fn a_name_repeated_on_every_piece_is_one_call() {
    let stream = ["", "{\"n\":", "1}", ""].map(|piece| whole_call(json!(0), json!("a"), json!(piece)));
    let stream = [&stream[..], &[finish("tool_calls")]].concat();
    assert_eq!(calls_of(&reply_to(&stream).await), ["f {\"n\":1}"]);
}

#[tokio::test]
async fn the_legacy_function_call_is_a_call() {
    let stream = [delta(json!({"function_call": {"name": "f", "arguments": ""}})), finish("function_call")];
    assert_eq!(calls_of(&reply_to(&stream).await), ["f {}"]);
}

#[tokio::test]
async fn a_refusal_is_speech_and_a_length_cut_is_flagged() {
    let reply = reply_to(&[delta(json!({"content": null, "refusal": "I cannot."})), finish("length")]).await;
    assert_eq!((reply.step.text.as_str(), reply.cut.is_some()), ("I cannot.", true));
}

#[tokio::test]
async fn reasoning_is_found_in_each_of_its_forms() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]});
    for content in [
        json!({"reasoning": "Hmm.", "content": "Yes."}),
        json!({"reasoning": "Hmm.", "reasoning_content": "Hmm.", "content": "Yes."}),
        json!({"content": [thinking, {"type": "text", "text": "Yes."}]}),
        json!({"content": "Hmm.\n</think>\n\nYes."}),
    ] {
        let step = reply_to(&[delta(content), finish("stop")]).await.step;
        assert_eq!((step.reasoning.as_str(), step.text.as_str()), ("Hmm.", "Yes."));
    }
}

#[tokio::test]
async fn token_counts_are_found_in_each_of_their_forms() {
    for chunk in [
        json!({"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}}),
        json!({"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 14, "prompt_cache_hit_tokens": 4}}),
        json!({"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}}}),
    ] {
        let usage = reply_to(&[finish("stop"), chunk]).await.step.usage;
        assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (9, 4, 5));
    }
    assert_eq!(reply_to(&[finish("stop")]).await.step.usage.cost_cents, None);
}

#[tokio::test]
async fn comments_empty_chunks_and_odd_endings_are_tolerated() {
    let opening = ": OPENROUTER PROCESSING\n\ndata: {\"id\":\"\",\"choices\":[],\"prompt_filter_results\":[]}\n\n\
                   data:{\"choices\":[{\"index\":0}]}\n\ndata: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n";
    for (end, ending) in [
        (format!("data: {}", finish("stop")), Ending::Whole),
        (format!("data: {}\n\ndata: {{\"usa", finish("stop")), Ending::Cut),
        (
            "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1,\"completion_tokens\":1}}\n\ndata: [DONE]\n\n".into(),
            Ending::Stall,
        ),
    ] {
        let exchange = Exchange::always("openai/m", Response::stream(format!("{opening}{end}")).ending(ending)).await;
        assert_eq!(exchange.ask().await.unwrap().step.text, "Hi");
    }
}

#[tokio::test]
async fn plain_json_is_accepted_whatever_its_label() {
    let calls =
        json!([{"function": {"name": "f", "arguments": "{}"}}, {"function": {"name": "f", "arguments": {"n": 1}}}]);
    let body = json!({"choices": [{"message": {"content": "Hi", "tool_calls": calls}}]});
    let exchange = Exchange::always("openai/m", Response::stream(format!("\n\n{body}"))).await;
    assert_eq!(calls_of(&exchange.ask().await.unwrap()), ["f {}", "f {\"n\":1}"]);
    assert_eq!(exchange.heard().text, "Hi");
}

#[tokio::test]
async fn failures_under_http_200_are_retried() {
    let (half, error) = (delta(json!({"content": "Half"})), json!({"error": {"code": 502, "message": "upstream"}}));
    for first in [
        Response::stream(chunks(&[half.clone(), error.clone()])),
        Response::stream(chunks(&[half, finish("error")])),
        Response::stream(chunks(&[])),
        Response::json(200, error),
    ] {
        let exchange = Exchange::after("openrouter/m", first).await;
        assert_eq!(exchange.ask().await.unwrap().step.text, "Hi there");
        assert_eq!((exchange.heard().text.as_str(), exchange.heard().retries.len()), ("Hi there", 1));
    }
}

#[tokio::test]
async fn a_blocked_prompt_is_an_error() {
    let blocked = Response::json(400, json!({"error": {"code": "content_filter", "message": "Filtered."}}));
    let exchange = Exchange::always("azure/m", blocked).await;
    assert_has(&exchange.failed().await, "content filter");
    let [request] = &exchange.server.received()[..] else { panic!("it was retried") };
    assert_eq!((request.path.as_str(), request.headers["api-key"].as_str()), ("/openai/v1/chat/completions", KEY));
}

#[tokio::test]
async fn deepseek_gets_its_reasoning_back_and_groq_does_not() {
    let mut exchange = Exchange::new("deepseek/m", |request| Said::thought_and_call().to(request)).await;
    exchange.advance().await;
    assert_eq!(exchange.sent().await["messages"][2]["reasoning_content"], "Look it up.");
    exchange.switch_to("groq/other");
    exchange.advance().await;
    assert!(!exchange.sent().await.to_string().contains("reasoning"));
    exchange.switch_to("deepseek/m");
    assert_eq!(exchange.sent().await["messages"][4]["reasoning_content"], "");
}

#[tokio::test]
async fn gemini_and_openrouter_get_their_signatures_back() {
    let signed = json!({"google": {"thought_signature": "sealed"}});
    let detail = |text: &str, signature: Value| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let stream = chunks(&[
        delta(json!({"reasoning_details": [detail("Look ", json!(null))]})),
        delta(json!({"reasoning_details": [detail("it up.", json!("sealed"))]})),
        call(json!({"id": "a", "function": {"name": "f", "arguments": "{}"}, "extra_content": signed})),
        finish("stop"),
    ]);
    let mut exchange = Exchange::always("gemini/m", Response::stream(stream)).await;
    exchange.advance().await;
    let message = exchange.sent().await["messages"][2].take();
    assert_eq!(message["tool_calls"][0]["extra_content"], signed);
    assert_eq!(message["reasoning_details"], json!([detail("Look it up.", json!("sealed"))]));
    exchange.switch_to("gemini/other");
    assert_has(&exchange.sent().await.to_string(), "skip_thought_signature_validator");
}

#[tokio::test]
async fn mistral_gets_nine_character_ids_and_no_unknown_field() {
    let mut exchange = Exchange::new("mistral/m", |request| Said::thought_and_call().to(request)).await;
    exchange.set_params(json!({"max_completion_tokens": 50, "seed": 1}));
    exchange.advance().await;
    let body = exchange.sent().await;
    let fields: Vec<&String> = body.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["model", "messages", "tools", "stream", "max_tokens", "random_seed"]);
    assert_eq!(body["messages"][3]["tool_call_id"], "c00000001");
}

#[tokio::test]
async fn refused_fields_are_replaced_once_and_for_all() {
    let mut exchange = Exchange::new("openai/m", |request| match &request.body {
        body if body["stream_options"].is_object() => Response::error(422, "Unknown field: stream_options"),
        body if body["max_tokens"] == 50 => Response::error(400, "No 'max_tokens' here. Use 'max_completion_tokens'."),
        _ => hi(request),
    })
    .await;
    exchange.set_params(json!({"max_tokens": 50}));
    exchange.ask().await.unwrap();
    assert_eq!(exchange.sent().await["max_completion_tokens"], 50);
    assert_eq!(exchange.server.received().len(), 4);
}

#[tokio::test]
async fn a_model_that_needs_responses_says_so() {
    let message = "Function tools with reasoning_effort are not supported. Please use /v1/responses instead.";
    assert_has(
        &Exchange::always("openai/m", Response::error(400, message)).await.unusable().await,
        "openai-responses/m",
    );
}

#[tokio::test]
async fn a_broken_stream_that_a_gateway_ends_tidily_is_no_reply() {
    let stream = "data: {\"choices\":[{\"delta\":{\"content\":\"A full re\"}}]}\n\ndata: [DONE]\n\n";
    assert!(Exchange::always("openai/m", Response::stream(stream)).await.ask().await.is_err());
}
