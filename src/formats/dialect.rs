//! Frameworks that wrap or rename a message. Each is put into plain messages, which the one reader then reads.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{field, items, text_of};

/// `None` when it is plain already.
pub(super) fn plain(message: &Value) -> Option<Vec<Value>> {
    if message.get("role").is_some() {
        return None;
    }
    langchain(message).map(|one| vec![one]).or_else(|| pydantic_ai(message)).or_else(|| share_gpt(message))
}

/// Whether this is one message or Responses item, rather than a record that holds some.
pub(super) fn is_message(value: &Value) -> bool {
    let kind = value["type"].as_str().unwrap_or_default();
    let has = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    (value["role"].is_string() && has(&["content", "parts", "tool_calls", "toolCalls", "function_call"]))
        || (["human", "ai", "system", "tool"].contains(&kind) && has(&["content"]))
        || kind == "reasoning"
        || kind.ends_with("_call")
        || kind.ends_with("_call_output")
        || plain(value).is_some()
}

/// What `dumpd` and `messages_to_dict` write, a streamed message, and a pair such as `["user", "Hi"]`.
fn langchain(message: &Value) -> Option<Value> {
    let (class, fields) = match (message["type"].as_str(), items(message)) {
        (Some("constructor"), _) => (message["id"].as_array()?.last()?.as_str()?, &message["kwargs"]),
        (Some(class), _) if message["data"].get("content").is_some() => (class, &message["data"]),
        (Some(class), _) if class.ends_with("MessageChunk") => (class, message),
        (_, [Value::String(role), content]) => return Some(json!({"role": role, "content": content})),
        _ => return None,
    };
    let mut fields = fields.as_object().filter(|fields| fields.contains_key("content"))?.clone();
    let role = class.trim_end_matches("Chunk").trim_end_matches("Message").to_lowercase();
    fields.entry("role").or_insert(role.into());
    Some(fields.into())
}

/// A request holds what several roles said, and a response is one message.
fn pydantic_ai(message: &Value) -> Option<Vec<Value>> {
    let parts = message["parts"].as_array()?;
    match message["kind"].as_str()? {
        "request" => {
            let system = field(message, &["instructions"]).map(|text| json!({"role": "system", "content": text}));
            let retry = parts.iter().any(refuses_the_reply).then(|| json!({"type": "retry-feedback"}));
            let said = parts.iter().filter_map(request_part);
            Some(system.into_iter().chain(retry).chain(outputs(parts)).chain(said).collect())
        }
        "response" => {
            let mut reply = json!({"role": "assistant", "parts": Vec::from_iter(parts.iter().map(response_part))});
            for key in ["usage", "timestamp", "finish_reason"] {
                reply[key] = message[key].clone();
            }
            Some(vec![reply])
        }
        _ => None,
    }
}

fn refuses_the_reply(part: &Value) -> bool {
    matches!(part["part_kind"].as_str(), Some("retry-feedback" | "retry-prompt")) && part["tool_name"].is_null()
}

/// The arguments of an output tool are a structured reply, and only the tool's result says whether it was used.
fn outputs(parts: &[Value]) -> impl Iterator<Item = Value> {
    // One that lost to another output has a successful `outcome` too. The winner's result may be any text of the user's.
    let is_used = |part: &&Value| {
        let result = text_of(part.get("content"));
        let has_lost = ["Output not used", "Output tool "].iter().any(|start| result.starts_with(start));
        !has_lost && part["outcome"].as_str().is_none_or(|it| it == "success")
    };
    let (used, refused): (Vec<_>, Vec<_>) = parts.iter().filter(|it| it["tool_kind"] == "output").partition(is_used);
    let reply = |part: &Value| json!({"type": "output-of-call", "id": part["tool_call_id"]});
    let refused = refused.into_iter().flat_map(move |part| [reply(part), json!({"type": "retry-feedback"})]);
    refused.chain(used.into_iter().map(reply))
}

fn request_part(part: &Value) -> Option<Value> {
    let content = &part["content"];
    Some(match part["part_kind"].as_str().unwrap_or_default() {
        // These record a change of tools, settings or instructions.
        kind if kind.ends_with("-delta") || kind == "instruction-baseline" => return None,
        "system-prompt" => json!({"role": "system", "content": content}),
        "user-prompt" => {
            let content: Vec<Value> = items(content).iter().filter_map(user_content).collect();
            json!({"role": "user", "content": content, "timestamp": part["timestamp"]})
        }
        "retry-feedback" | "retry-prompt" if part["tool_name"].is_null() => return None,
        "tool-return" | "retry-prompt" => json!({"role": "tool", "content": [tool_return(part)]}),
        other => json!({"role": "user", "content": [{"type": other}]}),
    })
}

fn user_content(item: &Value) -> Option<Value> {
    Some(match item["kind"].as_str() {
        Some("cache-point") => return None,
        Some("text-content") => item["content"].clone(),
        Some("image-url") => json!({"type": "image", "url": item["url"]}),
        Some("audio-url") => json!({"type": "audio"}),
        Some(_) => {
            // Pydantic writes bytes in the alphabet for URLs.
            let data = item["data"].as_str().map(|data| data.replace('-', "+").replace('_', "/"));
            json!({"type": "file", "media_type": item["media_type"], "data": data})
        }
        None => item.clone(),
    })
}

fn response_part(part: &Value) -> Value {
    match part["part_kind"].as_str().unwrap_or_default() {
        "tool-call" | "builtin-tool-call" => {
            json!({"type": "tool_call", "id": part["tool_call_id"], "name": part["tool_name"], "args": part["args"]})
        }
        "builtin-tool-return" => tool_return(part),
        "compaction" => json!({"type": "thinking", "content": part["content"]}),
        kind => json!({"type": kind, "content": part["content"]}),
    }
}

fn tool_return(part: &Value) -> Value {
    json!({
        "type": "tool_result",
        "id": part["tool_call_id"],
        "name": part["tool_name"],
        "content": part["content"],
        "is_error": part["part_kind"] == "retry-prompt" || part["outcome"].as_str().is_some_and(|it| it != "success"),
    })
}

/// Calls and results are messages of their own or, as Hermes writes them, stand between tags.
fn share_gpt(message: &Value) -> Option<Vec<Value>> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| between("tool_call"));
    static RESULT: LazyLock<Regex> = LazyLock::new(|| between("tool_response"));
    let (from, value) = (message["from"].as_str()?.trim().to_lowercase(), message.get("value")?);
    let text = text_of(field(message, &["value"]));
    let tagged = |tags: &Regex| -> Vec<Value> {
        let parse = |inner: &str| serde_json::from_str(inner).unwrap_or_else(|_| inner.into());
        tags.captures_iter(&text).map(|found| parse(found[1].trim())).collect()
    };
    let mut plain = match from.as_str() {
        "function_call" | "tool_call" => json!({"role": "assistant", "tool_calls": value}),
        "observation" | "tool" | "function" | "function_response" | "tool_response" => {
            let results = Some(tagged(&RESULT)).filter(|all| !all.is_empty()).unwrap_or_else(|| vec![value.clone()]);
            let message = |result: Value| match result["name"].is_string() && result.get("content").is_some() {
                true => json!({"role": "tool", "name": result["name"], "content": result["content"]}),
                false => json!({"role": "tool", "content": result}),
            };
            return Some(results.into_iter().map(message).collect());
        }
        "gpt" | "chatgpt" | "bing" | "bard" | "assistant" if CALL.is_match(&text) => {
            json!({"role": "assistant", "content": CALL.replace_all(&text, "").trim(), "tool_calls": tagged(&CALL)})
        }
        "gpt" | "chatgpt" | "bing" | "bard" => json!({"role": "assistant", "content": value}),
        role => json!({"role": role, "content": value}),
    };
    // Any other key may hold calls, which the reader looks for.
    for (key, other) in message.as_object()?.iter().filter(|(key, _)| !["from", "value", "text"].contains(&&***key)) {
        plain.as_object_mut()?.entry(key).or_insert(other.clone());
    }
    Some(vec![plain])
}

fn between(tag: &str) -> Regex {
    Regex::new(&format!("(?s)<{tag}>(.*?)</{tag}>")).expect("a tag is a plain word")
}
