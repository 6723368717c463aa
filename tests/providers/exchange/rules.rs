//! What the real servers refuse in a request.

use std::collections::HashSet;

use serde_json::Value;

use super::server::Received;

type Verdict = Result<(), &'static str>;

pub fn check(request: &Received) -> Verdict {
    let body = &request.body;
    let protocol = match request.path.split('?').next().unwrap().rsplit('/').next() {
        Some("completions") => chat(body),
        Some("responses") => responses(body),
        Some("messages") => {
            require(request.headers.contains_key("anthropic-version"), "no version").and(anthropic(body))
        }
        _ => return Ok(()),
    };
    require(request.headers["content-type"] == "application/json", "not sent as JSON")?;
    require(body["model"].is_string(), "no model")?;
    require(body.as_object().unwrap().values().all(|value| !value.is_null()), "a null field")?;
    require(body.get("tools").is_none_or(|tools| !list(tools).is_empty()), "an empty list of tools")?;
    require(body.get("tool_choice").is_none() || body.get("tools").is_some(), "tool_choice without tools")?;
    let name_of = |tool: &Value| tool.get("name").unwrap_or(&tool["function"]["name"]).clone();
    let names: HashSet<Value> = list(&body["tools"]).iter().map(name_of).filter(is_name).collect();
    require(names.len() == list(&body["tools"]).len(), "a malformed or repeated tool name")?;
    protocol
}

fn chat(body: &Value) -> Verdict {
    require(body.get("n").is_none(), "n is refused")?;
    let mut calls = Calls::default();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            require(message["content"].is_string() && message.get("is_error").is_none(), "a malformed tool message")?;
            calls.answer(&message["tool_call_id"])?;
            continue;
        }
        calls.all_answered()?;
        let has_parts = !list(&message["content"]).is_empty() || !list(&message["tool_calls"]).is_empty();
        require(has_words(&message["content"]) || has_parts, "an empty message")?;
        for call in list(&message["tool_calls"]) {
            // A gateway takes back the long ids in which it keeps signatures.
            let fits = text(&call["id"]).len() <= 40 || text(&call["id"]).contains("__thought__");
            require(call["type"] == "function" && fits, "a malformed call")?;
            calls.make(&call["id"], &call["function"]["name"], &parsed(&call["function"]["arguments"]))?;
        }
    }
    for tool in list(&body["tools"]) {
        require(tool["type"] == "function", "a tool without a type")?;
        object_schema(&tool["function"]["parameters"])?;
    }
    calls.all_answered()
}

fn responses(body: &Value) -> Verdict {
    let chat_fields = ["messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format"];
    require(chat_fields.iter().all(|field| body.get(field).is_none()), "a field of Chat Completions")?;
    let mut calls = Calls::default();
    for item in list(&body["input"]) {
        match text(&item["type"]) {
            "function_call" => calls.make(&item["call_id"], &item["name"], &parsed(&item["arguments"]))?,
            "function_call_output" => calls.answer(&item["call_id"])?,
            "reasoning" => require(item["encrypted_content"].is_string(), "reasoning that was not stored")?,
            kind => require(kind == "message" && item["role"].is_string(), "an unknown item")?,
        }
    }
    for tool in list(&body["tools"]) {
        require(tool["type"] == "function" && tool["strict"].is_boolean(), "a malformed tool")?;
        object_schema(&tool["parameters"])?;
    }
    calls.all_answered()
}

fn anthropic(body: &Value) -> Verdict {
    require(body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64(), "no room in max_tokens")?;
    require(
        ["stop", "reasoning_effort", "stream_options"].iter().all(|name| body.get(name).is_none()),
        "an extra field",
    )?;
    require(body.to_string().matches("cache_control").count() <= 4, "too many cache marks")?;
    require(!body["output_config"].to_string().contains("\"maximum\":100,"), "a bound in the schema")?;
    require(list(&body["system"]).iter().all(|block| has_words(&block["text"])), "an empty system block")?;
    let messages = list(&body["messages"]);
    require(messages.len() % 2 == 1, "the last message must be the user's")?;
    let mut calls = Calls::default();
    for (position, message) in messages.iter().enumerate() {
        require(message["role"] == ["user", "assistant"][position % 2], "roles must alternate, the user first")?;
        require(!list(&message["content"]).is_empty(), "an empty message")?;
        for block in list(&message["content"]) {
            match text(&block["type"]) {
                "text" => {
                    require(has_words(&block["text"]), "an empty text block")?;
                    require(message["role"] != "user" || calls.all_answered().is_ok(), "text before a result")?;
                }
                "tool_use" => {
                    require(is_name(&block["id"]), "a malformed call id")?;
                    calls.make(&block["id"], &block["name"], &block["input"])?;
                }
                "tool_result" => calls.answer(&block["tool_use_id"])?,
                "thinking" => require(has_words(&block["signature"]), "unsigned thinking")?,
                kind => require(kind == "redacted_thinking" || kind == "image", "an unknown block")?,
            }
        }
        require(message["role"] != "user" || calls.all_answered().is_ok(), "a result is not in the next message")?;
    }
    list(&body["tools"]).iter().try_for_each(|tool| object_schema(&tool["input_schema"]))
}

#[derive(Default)]
struct Calls<'a> {
    made: HashSet<&'a str>,
    waiting: HashSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn make(&mut self, id: &'a Value, name: &Value, args: &Value) -> Verdict {
        require(has_words(id) && self.made.insert(text(id)), "a missing or repeated call id")?;
        self.waiting.insert(text(id));
        require(is_name(name), "a malformed tool name").and(require(args.is_object(), "arguments that are no object"))
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        require(self.waiting.remove(text(id)), "a result without a call")
    }

    fn all_answered(&self) -> Verdict {
        require(self.waiting.is_empty(), "a call without a result")
    }
}

fn object_schema(schema: &Value) -> Verdict {
    require(schema["type"] == "object" && schema["properties"].is_object(), "parameters that are no object schema")
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn is_name(name: &Value) -> bool {
    (1..=64).contains(&text(name).len()) && text(name).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn has_words(value: &Value) -> bool {
    !text(value).trim().is_empty()
}

fn parsed(json: &Value) -> Value {
    serde_json::from_str(text(json)).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
