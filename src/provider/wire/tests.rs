//! Seeded conversations and streams, which show that the quick ways to write and read change nothing.

use fastrand::Rng;
use reqwest::Url;
use serde_json::{Value, json};

use super::quirks::Quirk;
use super::{EventReader, PartialReply, Prompt, Quirks, RequestCache};
use crate::config::Protocol;
use crate::provider::presets::Vendor;
use crate::provider::{Delta, OutputSchema, Request};
use crate::suite::{Params, Tool};
use crate::text;
use crate::transcript::{Answer, AnswerSource, Echo, Speaker, Step, ToolCall, Turn, UserPart};

const PROTOCOLS: [Protocol; 3] = [Protocol::Chat, Protocol::Responses, Protocol::Anthropic];
const VENDORS: [Vendor; 6] =
    [Vendor::OpenAi, Vendor::Anthropic, Vendor::Gemini, Vendor::Groq, Vendor::DeepSeek, Vendor::Mistral];
const QUIRKS: [Quirk; 4] =
    [Quirk::RefusesEcho, Quirk::RefusesCacheMarks, Quirk::RefusesSchema, Quirk::RefusesStreamOptions];
const FRAGMENTS: &[&str] =
    &["Refund order 1042 today.", "a", " ", "\n", "\"", "\\", "Zoë", "🙂", "</", "}", "\0", "\u{1f}", "\u{7f}", "\t"];
const TOOL_NAMES: &[&str] = &["lookup", "orders.lookup", "orders_lookup", "made up"];
/// Few enough to repeat, and some in a form that a protocol refuses or that a stand-in takes.
const CALL_IDS: &[&str] = &["", "call_1", "abcDEF123", "a.b", "c00000001", "c00000003"];

/// One conversation with one model.
struct Case {
    rng: Rng,
    url: Url,
    vendor: Vendor,
    quirks: Quirks,
    system: String,
    tools: Vec<Tool>,
    params: Params,
    output: Option<OutputSchema>,
    turns: Vec<Turn>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let tool = |name: &&str| Tool { name: name.to_string(), description: "Finds it.".into(), ..Tool::default() };
        let params = if rng.bool() { json!({}) } else { json!({"max_tokens": 9, "tool_choice": "required"}) };
        Self {
            url: "http://localhost/v1".parse().unwrap(),
            vendor: pick(&mut rng, &VENDORS),
            quirks: Quirks::default(),
            system: words(&mut rng),
            tools: TOOL_NAMES[..rng.u8(..4).into()].iter().map(tool).collect(),
            params: serde_json::from_value(params).unwrap(),
            output: (rng.u8(..5) == 0).then(|| OutputSchema { name: "verdict", schema: json!({"type": "object"}) }),
            turns: Vec::new(),
            rng,
        }
    }

    fn prompt(&self) -> Prompt<'_> {
        let Self { system, turns, tools, params, output, .. } = self;
        let request = Request { system, turns, tools, params, output: output.as_ref() };
        Prompt::new(request, &self.url, "m", self.vendor, self.quirks)
    }

    /// Adds up to three turns or messages, and now and then changes the quirks as a retry would.
    fn go_on(&mut self) {
        for _ in 0..self.rng.u8(..4) {
            if self.turns.is_empty() || self.rng.bool() {
                self.turns.push(turn(&mut self.rng));
            } else {
                let echo = self.prompt().echo(Value::Null);
                self.turns.last_mut().unwrap().steps.push(step(&mut self.rng, echo));
            }
        }
        if self.rng.u8(..10) == 0 {
            self.quirks = Quirks::default();
            self.quirks.add(pick(&mut self.rng, &QUIRKS));
        }
    }
}

/// It draws a byte, since a `usize` would make the cases differ between platforms.
fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[usize::from(rng.u8(..choices.len() as u8))].clone()
}

fn words(rng: &mut Rng) -> String {
    (0..rng.u8(..6)).map(|_| pick(rng, FRAGMENTS)).collect()
}

fn turn(rng: &mut Rng) -> Turn {
    let mut turn = Turn::from_user(words(rng), Speaker::Script);
    if rng.u8(..6) == 0 {
        let picture = pick(rng, &["https://example.com/a.png", "data:image/png;base64,AAAA"]);
        turn.parts = vec![UserPart::Text(words(rng)), UserPart::Image(picture.into()), UserPart::Text(words(rng))];
    }
    turn
}

fn step(rng: &mut Rng, ours: Echo) -> Step {
    let blocks = json!([
        {"type": "thinking", "thinking": words(rng), "signature": "s"},
        {"type": "text", "text": words(rng)},
        {"type": "tool_use"},
        {"type": "function_call", "id": "fc_1"},
    ]);
    let fields = json!({"reasoning_content": words(rng), "reasoning_details": [1], "extra_content": [{"a": 1}]});
    let fields = pick(rng, &[blocks, fields]);
    let echo = match rng.u8(..4) {
        0 => Some(Echo { fields, ..ours }),
        1 => Some(Echo { fields, issuer: "another".into() }),
        _ => None,
    };
    Step { text: words(rng), calls: (0..rng.u8(..3)).map(|_| call(rng)).collect(), echo, ..Step::default() }
}

fn call(rng: &mut Rng) -> ToolCall {
    let object = json!({"q": words(rng)}).to_string();
    let args = pick(rng, &[&object, "{broken", "null", r#"{"n":123456789012345678901234567890}"#]);
    let mut call = ToolCall::from_text(pick(rng, CALL_IDS), pick(rng, TOOL_NAMES), args);
    call.answer = match rng.u8(..4) {
        0 => None,
        1 => Some(Answer::error(words(rng), AnswerSource::Rejected)),
        2 => Some(Answer::ok(words(rng).into(), AnswerSource::Mocked)),
        _ => Some(Answer::ok(json!({"found": words(rng)}), AnswerSource::Mocked)),
    };
    call
}

/// Only a change to what is sent may change these digests.
#[test]
fn requests_keep_their_bytes() {
    let digests = PROTOCOLS.map(|protocol| {
        let mut sent = Vec::new();
        for seed in 0..200 {
            let mut case = Case::new(seed);
            for _ in 0..12 {
                sent.extend(super::of(protocol).body(&case.prompt(), &mut RequestCache::default()));
                case.go_on();
            }
        }
        text::digest(sent)[..16].to_owned()
    });
    assert_eq!(digests, ["78133e36ddfb84bc", "572a96c4fe45b307", "7b6da578ccedd33d"]);
}

#[test]
fn a_cached_request_has_the_bytes_of_a_fresh_one() {
    for protocol in PROTOCOLS {
        for seed in 0..300 {
            let (mut case, mut cache) = (Case::new(seed), RequestCache::default());
            for round in 0..12 {
                let [cached, fresh] = [&mut cache, &mut RequestCache::default()]
                    .map(|cache| String::from_utf8(super::of(protocol).body(&case.prompt(), cache)).unwrap());
                assert_eq!(cached, fresh, "{protocol:?}, seed {seed}, round {round}");
                case.go_on();
            }
        }
    }
}

/// Events of each protocol. The first kind only adds words, and the rest look like it but do more or something else.
fn events(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        Protocol::Chat => &[
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS"},"finish_reason":null}],"obfuscation":"PADDING"}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS"},"finish_reason":"length"}],"obfuscation":"PADDING"}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS","reasoning":"r"}}]}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS","refusal":"no"}}]}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS","reasoning_details":[{"text":"t"}]}}]}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS","tool_calls":[{"id":"1","function":{"arguments":"1"}}]}}]}"#,
            r#"{"id":"c","choices":[{"delta":{"content":"WORDS"}}],"usage":{"prompt_tokens":COUNT}}"#,
            r#"{"id":"c","choices":[{"message":{"content":"WORDS"}}]}"#,
        ],
        Protocol::Responses => &[
            r#"{"type":"response.output_text.delta","sequence_number":COUNT,"delta":"WORDS","obfuscation":"PADDING"}"#,
            r#"{"type":"response.reasoning_text.delta","sequence_number":COUNT,"delta":"WORDS","obfuscation":"PADDING"}"#,
            r#"{"type":"response.output_item.added","item":{"type":"message"}}"#,
            r#"{"type":"response.output_item.done","item":{"type":"message","content":[{"text":"WORDS"}]}}"#,
        ],
        Protocol::Anthropic => &[
            r#"{"type":"content_block_delta","index":0,"delta":{"text":"WORDS"}}"#,
            r#"{"type":"content_block_delta","index":0,"delta":{"thinking":"WORDS"}}"#,
            r#"{"type":"content_block_delta","index":0,"delta":{"text":"WORDS","signature":"s"}}"#,
            r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"WORDS"}}"#,
            r#"{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}"#,
        ],
    }
}

fn stream(protocol: Protocol, rng: &mut Rng) -> Vec<String> {
    let good =
        ["Hi", " there", "", " ", "Zoë 🙂", "<think>", "</think>", r"\n", r#"\""#, r"\u00e9", r"a\\", r"\ud83d\ude00"];
    let bad = ["\"", "\t", "\\", r"\x", "\\é", r"\u00", r#"a","content":"b"#];
    let event = |_| {
        let kind = if rng.bool() { events(protocol)[0] } else { pick(rng, events(protocol)) };
        let [words, padding] = [(); 2].map(|()| if rng.u8(..100) == 0 { pick(rng, &bad) } else { pick(rng, &good) });
        let count = if rng.u8(..50) == 0 { pick(rng, &["", "01"]) } else { pick(rng, &["0", "7", "120"]) };
        kind.replace("WORDS", words).replace("PADDING", padding).replace("COUNT", count)
    };
    (0..20).map(event).collect()
}

#[test]
fn a_stream_reads_as_it_does_when_every_event_is_parsed() {
    for protocol in PROTOCOLS {
        let wire = super::of(protocol);
        for seed in 0..1_000 {
            let stream = stream(protocol, &mut Rng::with_seed(seed));
            let [quickly, parsed] = [true, false].map(|uses_reader| {
                let mut heard = String::new();
                let on_delta = &mut |delta: Delta<'_>| {
                    if let Delta::Text(words) = delta {
                        heard.push_str(words);
                    }
                };
                let (mut partial, mut reader) = (PartialReply::new(on_delta), EventReader::new(wire));
                let read = stream.iter().try_for_each(|event| match uses_reader {
                    true if reader.skim(event.as_bytes()) => Ok(()),
                    true => reader.read(event, &mut partial),
                    false => (wire.read_event)(event, &mut partial).map(drop),
                });
                reader.pass_on_words(&mut partial).unwrap();
                partial.stop_for("stop").unwrap();
                let (tokens, echo) = (partial.tokens, (wire.echo)(&mut partial, &Case::new(0).prompt()));
                (read, tokens, echo, partial.finish(None), heard)
            });
            assert_eq!(quickly, parsed, "{protocol:?}, seed {seed}");
        }
    }
}
