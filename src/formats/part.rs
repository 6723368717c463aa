//! One part of a message's content. OpenAI, Anthropic and Vercel give a part a `type`; Bedrock and Gemini give it one key.

use serde_json::{Value, json};

use super::call::{ID, NAME, has_failed, read_call};
use super::{field, items, text_of};
use crate::text::excerpt;
use crate::transcript::{Answer, AnswerSource, ToolCall};

pub(super) enum Part {
    Text(String),
    Thinking(String),
    /// A web address or a `data:` one.
    Image(String),
    /// Something that Etude can only name, such as audio.
    Media(&'static str),
    Call(ToolCall),
    Result(ToolResult),
    /// What follows is another message of the model's.
    NextStep,
    /// A framework has refused the model's last reply, and asks for another. The user never sees either message.
    Retry,
    /// The arguments of the call with this id are the reply.
    Output(String),
    /// It holds nothing that was said or done, as a cache point does.
    Nothing,
}

/// A result that has yet to find its call.
pub(super) struct ToolResult {
    pub id: String,
    pub name: String,
    pub answer: Answer,
    /// What it holds besides text, such as a picture.
    pub media: Option<&'static str>,
}

pub(super) fn read_part(part: &Value) -> Result<Part, String> {
    match (part, field(part, &["type", "kind"]).and_then(Value::as_str)) {
        (Value::String(text), _) => Ok(Part::Text(text.clone())),
        (_, Some(kind)) => typed(part, kind),
        _ => keyed(part),
    }
}

fn typed(part: &Value, kind: &str) -> Result<Part, String> {
    let words = |names: &[&str]| field(part, names).ok_or_else(|| format!("a `{kind}` part needs `{}`", names[0]));
    let call = |name: &str| {
        let mut named = part.clone();
        named["name"] = name.into();
        read_call(&named).map(Part::Call)
    };
    Ok(match kind {
        "text" | "input_text" | "output_text" => match words(&["text", "content"])? {
            // The Assistants API wraps its text.
            Value::Object(text) => Part::Text(text_of(Some(text.get("value").ok_or("a `text` part needs text")?))),
            text => Part::Text(text_of(Some(text))),
        },
        "refusal" => Part::Text(text_of(Some(words(&["refusal"])?))),
        "thinking" | "reasoning" | "reasoning_text" => {
            let pieces = field(part, &["thinking", "text", "reasoning", "summary", "content"]).map_or(&[][..], items);
            let pieces = pieces.iter().map(|piece| text_of(piece.get("text").or(Some(piece))));
            Part::Thinking(pieces.collect::<Vec<_>>().join("\n"))
        }
        "redacted_thinking" | "source" | "source-url" | "source-document" | "mcp_list_tools" => Part::Nothing,
        // An application's own data for its interface, in Vercel's messages.
        kind if kind.starts_with("data-") => Part::Nothing,
        "step-start" => Part::NextStep,
        "retry-feedback" => Part::Retry,
        "output-of-call" => Part::Output(text_of(field(part, &["id"]))),
        "image" | "image_url" | "input_image" => media(part, "image"),
        "blob" | "uri" => match part["modality"].as_str() {
            Some("audio") => Part::Media("audio"),
            modality => media(part, if modality == Some("image") { "image" } else { "file" }),
        },
        "file" | "input_file" | "document" => media(part, "file"),
        "audio" | "input_audio" => Part::Media("audio"),
        "tool_use" | "server_tool_use" | "mcp_tool_use" | "tool_call" | "server_tool_call" | "tool-call"
        | "dynamic-tool" | "function" | "function_call" | "custom_tool_call" | "mcp_call" => {
            Part::Call(read_call(part)?)
        }
        "tool-invocation" => Part::Call(read_call(&part["toolInvocation"])?),
        "tool_result" | "tool-result" | "tool_call_response" | "server_tool_call_response" => {
            Part::Result(read_result(part))
        }
        kind if kind.ends_with("_tool_result") || kind.ends_with("_call_output") => Part::Result(read_result(part)),
        // Vercel puts a tool's name in the type, and so does Responses for a tool that the provider runs.
        kind => {
            match (kind.strip_prefix("tool-").filter(|_| part.get("state").is_some()), kind.strip_suffix("_call")) {
                (Some(name), _) | (_, Some(name)) => call(name)?,
                _ => return Err(format!("a part of type `{}` is not one that Etude reads", excerpt(kind, 40))),
            }
        }
    })
}

fn keyed(part: &Value) -> Result<Part, String> {
    let under = |names: &[&str]| field(part, names);
    Ok(if let Some(call) = under(&["toolUse", "functionCall", "function_call"]) {
        // Gemini leaves out arguments when there are none.
        let mut call = read_call(call)?;
        call.assume_no_args();
        Part::Call(call)
    } else if let Some(result) = under(&["toolResult", "functionResponse", "function_response"]) {
        Part::Result(read_result(result))
    } else if let Some(reasoning) = under(&["reasoningContent"]) {
        Part::Thinking(text_of(reasoning["reasoningText"].get("text")))
    } else if let Some(text) =
        under(&["text"]).or(part["guardContent"]["text"].get("text")).filter(|it| !it.is_object())
    {
        if part["thought"] == true { Part::Thinking(text_of(Some(text))) } else { Part::Text(text_of(Some(text))) }
    } else if let Some(image) = under(&["image"]) {
        media(
            &json!({"mimeType": format!("image/{}", text_of(image.get("format"))), "data": image["source"]["bytes"]}),
            "image",
        )
    } else if let Some(data) = under(&["inlineData", "inline_data", "fileData", "file_data", "document", "video"]) {
        media(data, "file")
    } else if under(&["cachePoint", "thoughtSignature", "thought_signature"]).is_some() {
        Part::Nothing
    } else {
        return Err(format!(
            "a part is something other than text, a picture, a call or a result: {}",
            crate::secrets::excerpt_json(part, 80)
        ));
    })
}

/// `holder` is a tool's message or a part of one.
pub(super) fn read_result(holder: &Value) -> ToolResult {
    let mut content = field(holder, &["content", "output", "result", "response"]).unwrap_or(&Value::Null);
    let mut is_error = has_failed(holder);
    // Vercel wraps an output in its type.
    if let Some((kind, value)) = holder["output"]["type"].as_str().zip(holder["output"].get("value")) {
        (content, is_error) = (value, is_error || kind.starts_with("error"));
    }
    let (result, media) = result_value(content);
    let is_message = holder.get("role").is_some() || holder["type"] == "tool";
    ToolResult {
        // A message's `id` is its own, and not its call's.
        id: text_of(field(holder, &ID[..ID.len() - usize::from(is_message)])),
        name: text_of(field(holder, &NAME)),
        answer: Answer { is_error, ..Answer::ok(result, AnswerSource::Recorded) },
        media,
    }
}

/// A result may be any data, so a list is taken for content parts only if all of it plainly is.
fn result_value(content: &Value) -> (Value, Option<&'static str>) {
    let mut media = None;
    let as_text = |part: &Value| {
        let is_alone = part.as_object()?.len() == 1;
        if let Some(data) = part.get("json").filter(|_| is_alone) {
            return Some(data.to_string());
        }
        match read_part(part).ok().filter(|_| is_alone || part["type"].is_string())? {
            Part::Text(text) => Some(text),
            Part::Image(_) => Some(format!("[{}]", media.insert("image"))),
            Part::Media(kind) => Some(format!("[{}]", media.insert(kind))),
            _ => None,
        }
    };
    let text = match content {
        Value::Null => String::new(),
        Value::Array(parts) if !parts.is_empty() => match parts.iter().map(as_text).collect::<Option<Vec<_>>>() {
            Some(texts) => texts.join("\n"),
            None => return (content.clone(), None),
        },
        other => text_of(Some(other)),
    };
    let structured = serde_json::from_str(&text).ok().filter(|value: &Value| value.is_object() || value.is_array());
    (structured.unwrap_or(text.into()), media)
}

/// A picture whose bytes or address are there, or else only what kind of thing it is.
fn media(part: &Value, otherwise: &'static str) -> Part {
    let source = field(part, &["source", "image_url"]).filter(|source| source.is_object()).unwrap_or(part);
    let mime = field(source, &["media_type", "mediaType", "mimeType", "mime_type"]).and_then(Value::as_str);
    let data = field(source, &["url", "image_url", "image", "data", "base64", "fileUri", "file_uri", "uri", "content"])
        .and_then(Value::as_str);
    match (data, mime) {
        (_, mime) if !mime.map_or(otherwise == "image", |mime| mime.starts_with("image/")) => Part::Media(otherwise),
        (Some(url), _) if ["data:", "http://", "https://"].iter().any(|start| url.starts_with(start)) => {
            Part::Image(url.into())
        }
        (Some(data), Some(mime)) if !data.contains(':') => Part::Image(format!("data:{mime};base64,{data}")),
        _ => Part::Media("image"),
    }
}

/// The parts of a message's content. Data in place of words, such as a structured reply, stands as its JSON.
pub(super) fn read_content(content: &Value) -> Result<Vec<Part>, String> {
    // An export may write the parts as JSON in a string. A call that a model merely prints has no list or id.
    let could_be_parts = |text: &&str| text.trim_start().starts_with(['[', '{']);
    let parsed = content.as_str().filter(could_be_parts).and_then(|text| serde_json::from_str::<Value>(text).ok());
    let is_export = |parsed: &Value| {
        (parsed.is_array() || field(parsed, &["id", "tool_use_id"]).is_some()) && items(parsed).iter().any(is_of_tool)
    };
    let content = parsed.as_ref().filter(|parsed| is_export(parsed)).unwrap_or(content);
    match is_data(content) {
        true => Ok(vec![Part::Text(text_of(Some(content)))]),
        false => items(content).iter().map(read_part).collect(),
    }
}

/// Whether this is a value of its own, and neither a part nor a list.
pub(super) fn is_data(content: &Value) -> bool {
    let is_text = ["text", "input_text", "output_text"].iter().any(|kind| content["type"] == *kind)
        || content.as_object().is_some_and(|it| it.len() == 1 && it.contains_key("text"));
    !(content.is_array() || content.is_null() || is_text || is_of_tool(content))
}

/// Data may have a `type` such as `phone_call`, so a call needs more than that.
fn is_of_tool(part: &Value) -> bool {
    part.is_object()
        && match read_part(part) {
            Ok(Part::Call(call)) => !call.args.is_null() || !call.id.is_empty() || part["name"] == call.name,
            other => matches!(other, Ok(Part::Result(_))),
        }
}
