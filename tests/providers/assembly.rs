//! Whatever way a stream is split, cut or damaged, the result is the whole reply or an error.

use etude::provider::Reply;
use etude::transcript::ToolCall;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;

use crate::exchange::{Ending, Exchange, PROTOCOLS, Received, Response, Said, hi};

const FRAGMENTS: &[&str] = &[
    "a", "Zoë", " ", "\n", "\r\n", "\"", "\\", "🙂", "data: ", "[DONE]", "<", "<thin", "</", "{", "日本", "\u{2028}",
    "\0",
];

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..12)).map(|_| *rng.choice(FRAGMENTS).unwrap()).collect()
}

fn split(text: &str, rng: &mut Rng) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    characters.chunks(rng.usize(1..9)).map(String::from_iter).collect()
}

fn random_reply(rng: &mut Rng) -> Said {
    let calls = (0..rng.usize(..4)).map(|_| split(&json!({"q": text(rng)}).to_string(), rng)).collect();
    Said { reasoning: split(&text(rng), rng), text: split(&text(rng), rng), calls }
}

fn is_whole(reply: &Reply, said: &Said) -> bool {
    let args = said.calls.iter().map(|pieces| ToolCall::parse_args(&pieces.concat()));
    reply.step.text == said.text.concat()
        && reply.step.reasoning == said.reasoning.concat().trim()
        && reply.step.calls.iter().map(|call| call.args.clone()).eq(args)
}

#[tokio::test]
async fn any_reply_survives_any_split() {
    for model in PROTOCOLS {
        let exchange = Exchange::new(model, |request| {
            let mut rng = Rng::with_seed(request.number as u64);
            let stream = random_reply(&mut rng).stream_for(request).replace('\n', rng.choice(["\n", "\r\n"]).unwrap());
            Response::stream(stream).in_pieces_of(rng.usize(1..200))
        })
        .await;
        for seed in 0..150 {
            let (reply, said) = (exchange.ask().await.unwrap(), random_reply(&mut Rng::with_seed(seed)));
            assert!(is_whole(&reply, &said), "{model}, seed {seed}: {said:?} became {reply:?}");
            assert_eq!((exchange.heard().text, reply.step.usage.tokens()), (reply.step.text, 120));
        }
    }
}

#[tokio::test]
async fn think_blocks_are_reasoning_wherever_the_pieces_end() {
    let content = "\n<think>a < b </thin> c</think>\n\nNo <think> here.";
    let exchange = Exchange::new("openai/m", move |request| {
        let text = content.as_bytes().chunks(request.number + 1).map(|piece| String::from_utf8_lossy(piece).into());
        Said { text: text.collect(), ..Said::default() }.to(request)
    })
    .await;
    for _ in 0..content.len() {
        let step = exchange.ask().await.unwrap().step;
        assert_eq!((step.reasoning.as_str(), step.text.as_str()), ("a < b </thin> c", "No <think> here."));
        assert_eq!(exchange.heard().text, step.text);
    }
}

/// Each first attempt gets `spoil` of the stream and each second one is clean, so the waits run side by side.
async fn replies_after(model: &str, cases: usize, spoil: fn(usize, Vec<u8>) -> Response) -> Vec<Reply> {
    let mut replies = Vec::new();
    for first in (0..cases).step_by(100) {
        let batch = (first..cases.min(first + 100)).map(|case| async move {
            let script = move |request: &Received| match Said::thought_and_call().stream_for(request) {
                stream if request.number == 0 => spoil(case, stream.into()).in_pieces_of(4096),
                stream => Response::stream(stream).in_pieces_of(4096),
            };
            Exchange::new(model, script).await.ask().await
        });
        replies.extend(join_all(batch).await.into_iter().flatten());
    }
    replies
}

#[tokio::test]
async fn a_stream_cut_anywhere_is_never_taken_for_a_reply() {
    for model in PROTOCOLS {
        let cut = |case: usize, mut stream: Vec<u8>| {
            stream.truncate(stream.len() * case / 300);
            Response::stream(stream).ending(if case.is_multiple_of(2) { Ending::Cut } else { Ending::Whole })
        };
        let replies = replies_after(model, 300, cut).await;
        assert_eq!(replies.iter().filter(|reply| is_whole(reply, &Said::thought_and_call())).count(), 300, "{model}");
    }
}

#[tokio::test]
async fn damaged_streams_never_panic() {
    for model in PROTOCOLS {
        let damage = |case: usize, stream: Vec<u8>| {
            let mut rng = Rng::with_seed(case as u64);
            let mut lines: Vec<String> = String::from_utf8(stream).unwrap().lines().map(String::from).collect();
            for _ in 0..3 {
                let (line, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
                match lines[line].strip_prefix("data: ").and_then(|data| serde_json::from_str(data).ok()) {
                    Some(mut event) => {
                        replace_a_value(&mut event, &mut rng);
                        lines[line] = format!("data: {event}");
                    }
                    None => lines.swap(line, other),
                }
            }
            Response::stream(lines.join("\n"))
        };
        assert!(replies_after(model, 200, damage).await.len() > 150, "{model}");
    }
}

fn replace_a_value(value: &mut serde_json::Value, rng: &mut Rng) {
    let inner = match &mut *value {
        serde_json::Value::Array(items) => rng.choice(items.iter_mut()),
        serde_json::Value::Object(fields) => rng.choice(fields.values_mut()),
        _ => None,
    };
    match inner.filter(|_| rng.u8(..5) > 0) {
        Some(inner) => replace_a_value(inner, rng),
        None => {
            *value = rng.choice([json!(null), json!(u64::MAX), json!(-1), json!("x"), json!([1]), json!({})]).unwrap()
        }
    }
}

#[tokio::test]
async fn one_connection_serves_every_protocol_in_turn() {
    let mut exchange = Exchange::new("openai/m", hi).await;
    for model in ["openai/m", "openai-chat/other", "openai-responses/m", "openai/m"] {
        exchange.switch_to(model);
        exchange.ask().await.unwrap();
    }
    assert!(exchange.server.received().iter().all(|request| request.connection == 0));
}
