//! Writes one reply as each protocol streams it.

use serde_json::{Value, json};

use super::{Received, Response};

/// A reply, with each of its texts in the pieces that it streams in. It uses 100 input and 20 output tokens.
#[derive(Clone, Debug, Default)]
pub struct Said {
    pub reasoning: Vec<String>,
    pub text: Vec<String>,
    /// The arguments of each call to `lookup`.
    pub calls: Vec<Vec<String>>,
}

pub fn pieces(pieces: &[&str]) -> Vec<String> {
    pieces.iter().map(|piece| piece.to_string()).collect()
}

impl Said {
    pub fn words(text: &str) -> Self {
        Self { text: text.split_inclusive(' ').map(String::from).collect(), ..Self::default() }
    }

    pub fn thought_and_call() -> Self {
        let calls = vec![pieces(&["{\"id\":", "\"A-1\"}"])];
        Self { reasoning: pieces(&["Look it ", "up."]), calls, ..Self::words("One moment, señor 🙂") }
    }

    pub fn to(&self, request: &Received) -> Response {
        Response::stream(self.stream_for(request))
    }

    pub fn stream_for(&self, request: &Received) -> String {
        match request.path.rsplit('/').next() {
            Some("responses") => events(&self.responses()),
            Some("messages") => events(&self.anthropic()),
            _ => chunks(&self.chat()),
        }
    }

    fn chat(&self) -> Vec<Value> {
        let mut all = vec![delta(json!({"role": "assistant", "content": null}))];
        all.extend(self.reasoning.iter().map(|piece| delta(json!({"reasoning_content": piece}))));
        all.extend(self.text.iter().map(|piece| delta(json!({"content": piece}))));
        for (index, args) in self.calls.iter().enumerate() {
            all.push(call(json!({"index": index, "id": format!("call_{index}"), "function": {"name": "lookup"}})));
            all.extend(args.iter().map(|piece| call(json!({"index": index, "function": {"arguments": piece}}))));
        }
        all.push(finish(if self.calls.is_empty() { "stop" } else { "tool_calls" }));
        all.push(json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}));
        all
    }

    pub fn responses(&self) -> Vec<Value> {
        let mut items = Vec::new();
        if !self.reasoning.is_empty() {
            let summary = [json!({"type": "summary_text", "text": self.reasoning.concat()})];
            let item = json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"});
            items.push((item, "reasoning_summary_text", &self.reasoning));
        }
        let content = [json!({"type": "output_text", "text": self.text.concat()})];
        let message = json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content});
        items.push((message, "output_text", &self.text));
        for (index, args) in self.calls.iter().enumerate() {
            let (id, call_id) = (format!("fc_{index}"), format!("call_{index}"));
            let item = json!({"type": "function_call", "id": id, "call_id": call_id, "name": "lookup", "arguments": args.concat()});
            items.push((item, "function_call_arguments", args));
        }
        let mut all = vec![json!({"type": "response.created", "response": {"status": "in_progress", "error": null}})];
        for (item, kind, pieces) in &items {
            let unfinished = json!({"type": item["type"], "id": item["id"], "encrypted_content": "se"});
            all.push(json!({"type": "response.output_item.added", "item": unfinished}));
            all.extend(pieces.iter().map(|piece| json!({"type": format!("response.{kind}.delta"), "delta": piece})));
            all.push(json!({"type": "response.output_item.done", "item": item}));
        }
        let output: Vec<&Value> = items.iter().map(|(item, ..)| item).collect();
        let usage = json!({"input_tokens": 100, "output_tokens": 20});
        all.push(json!({"type": "response.completed", "response": {"status": "completed", "output": output, "usage": usage}}));
        all
    }

    pub fn anthropic(&self) -> Vec<Value> {
        let deltas = |kind: &str, field: &str, pieces: &[String]| -> Vec<Value> {
            pieces.iter().map(|piece| json!({"type": kind, field: piece})).collect()
        };
        let mut blocks = Vec::new();
        if !self.reasoning.is_empty() {
            let signature = deltas("signature_delta", "signature", &pieces(&["sealed"]));
            let thinking = [deltas("thinking_delta", "thinking", &self.reasoning), signature].concat();
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), thinking));
        }
        blocks.push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", &self.text)));
        for (index, args) in self.calls.iter().enumerate() {
            let block = json!({"type": "tool_use", "id": format!("call_{index}"), "name": "lookup", "input": {}});
            blocks.push((block, deltas("input_json_delta", "partial_json", args)));
        }
        let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}});
        let mut all = vec![start, json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.iter().enumerate() {
            all.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            all.extend(
                deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            all.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        all.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}));
        all.push(json!({"type": "message_stop"}));
        all
    }
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn call(piece: Value) -> Value {
    delta(json!({"tool_calls": [piece]}))
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

/// A Chat Completions stream.
pub fn chunks(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"
}

/// A stream of named events.
pub fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
