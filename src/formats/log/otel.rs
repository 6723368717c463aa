//! OpenTelemetry spans, as an SDK, a collector or Phoenix writes them, with the attributes of any convention for models.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::payload::{parsed, replies, request, said};
use super::platforms::{langfuse_kind, langfuse_usage};
use super::span::{Content, Kind, NOT_JSON, Span, is_check, means_call, word};
use crate::formats::measures::{number, time, usage};
use crate::formats::{at, field, items, text_of};

/// The most that an SDK keeps of a span, unless it is told otherwise.
const ATTRIBUTE_LIMIT: usize = 128;
const SESSION: [&str; 9] = [
    "session.id",
    "gen_ai.conversation.id",
    "langfuse.session.id",
    "thread_id",
    "langsmith.metadata.session_id",
    "langsmith.metadata.thread_id",
    "traceloop.association.properties.session_id",
    "ai.telemetry.metadata.sessionId",
    "ai.telemetry.metadata.session_id",
];
const INPUT: [&str; 10] = [
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "langfuse.observation.input",
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "tool_arguments",
    "input.value",
    "traceloop.entity.input",
    "gen_ai.prompt",
    "ai.prompt",
];
const OUTPUT: [&str; 8] = [
    "gen_ai.output.messages",
    "langfuse.observation.output",
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "tool_response",
    "output.value",
    "traceloop.entity.output",
    "gen_ai.completion",
];
const INPUT_TOKENS: [&str; 5] = [
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
];
const CACHED_TOKENS: [&str; 4] = [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
];
const OUTPUT_TOKENS: [&str; 5] = [
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];

/// `None` when it is no span.
pub(super) fn read(record: &Value) -> Option<(Span, Content)> {
    let trace = id(record, &["context.trace_id", "traceId", "trace_id"]);
    let is_span = at(record, &["context.span_id", "spanId", "span_id", "attributes"]).is_some();
    if trace.is_empty() || !is_span || !record["name"].is_string() || field(record, &["input", "contents"]).is_some() {
        return None;
    }
    let events = items(&record["events"]);
    let mut all = attributes(record);
    let dropped = number(record, &["droppedAttributesCount", "dropped_attributes_count"]);
    let is_full = all.len() == ATTRIBUTE_LIMIT || dropped.is_some_and(|dropped| dropped > 0.0);
    // The conventions let the content stand in an event.
    for event in events.iter().filter(|event| word(event, &["name"]).starts_with("gen_ai.c")) {
        all.extend(attributes(event).into_iter().filter(|(key, _)| key.starts_with("gen_ai.")));
    }
    let all = &Value::Object(all);
    let (kind, start) = (
        kind(all),
        time(record, &["start_time", "startTimeUnixNano", "start_time_unix_nano", "startTime", "timestamp"]),
    );
    let lasted = || Some(start?.saturating_add(number(record, &["duration"])? as i64));
    let status = word(record, &["status.status_code", "status.code", "status_code"]);
    let tool = word(all, &["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"]);
    let name = word(record, &["name"]);
    // OpenAI's Agents SDK hands off by a call, which the model's request shows already.
    let kind = if tool.is_empty() && name.starts_with("handoff to ") { Kind::Other } else { kind };
    let span = Span {
        trace,
        session: word(all, &SESSION),
        start,
        end: time(record, &["end_time", "endTimeUnixNano", "end_time_unix_nano", "endTime"]).or_else(lasted),
        id: id(record, &["context.span_id", "spanId", "span_id", "id"]),
        parent: id(record, &["parent_id", "parentSpanId", "parent_span_id", "parentId", "parentSpanContext.spanId"]),
        name: if kind == Kind::Tool && !tool.is_empty() { tool } else { name.replace("execute_tool ", "") },
        kind,
        is_check: is_check(&word(all, &["openinference.span.kind", "langfuse.observation.type"])),
        has_messages: false,
        error: (status == "2" || status.ends_with("ERROR"))
            .then(|| word(record, &["status.description", "status.message", "status_message", "name"])),
        usage: usage(
            [&INPUT_TOKENS[..], &CACHED_TOKENS, &OUTPUT_TOKENS].map(|names| number(all, names).unwrap_or(0.0)),
            number(all, &["llm.cost.total", "gen_ai.usage.cost", "gen_ai.cost.total_cost", "operation.cost"]),
        )
        .or_else(|| {
            langfuse_usage(&json!({
                "usageDetails": at(all, &["langfuse.observation.usage_details"]),
                "costDetails": at(all, &["langfuse.observation.cost_details"]),
            }))
        }),
    };
    let [mut input, mut output] = [&INPUT[..], &OUTPUT].map(|names| at(all, names).cloned().unwrap_or_default());
    // Pydantic AI tells what its agent answered, after any validator or output tool.
    if let Some(result) = at(all, &["final_result"]).filter(|_| kind == Kind::Outer) {
        output = said("assistant", &text_of(Some(result)).into());
    }
    // Messages that are spread over attributes are the first to be lost, at either end.
    let is_whole = [&input, &output].iter().all(|whole| matches!(*parsed(whole), Value::Object(_) | Value::Array(_)));
    if kind == Kind::Model && !(is_full && is_whole) {
        input = model_input(all, events, input);
        output = model_output(all, events).unwrap_or(output);
    }
    let call_id = at(all, &["gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id"]);
    let (span, mut content) = span.with(&input, &output, call_id);
    if ["gen_ai.input.messages", "gen_ai.output.messages"]
        .iter()
        .any(|key| at(all, &[key]).is_some_and(|list| parsed(list).is_string()))
    {
        content.problem = Some(NOT_JSON.into());
    }
    if kind == Kind::Model && is_full && !is_whole {
        content.problem = Some("the SDK dropped some of its attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT".into());
    }
    let reason = at(all, &["gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason"]);
    content.ends_in_call |= reason.is_some_and(|reason| items(&parsed(reason)).iter().any(means_call));
    if let Some((last, reason)) = content.output.last_mut().and_then(Value::as_object_mut).zip(reason) {
        last.entry("finish_reason").or_insert(items(&parsed(reason)).first().cloned().unwrap_or_default());
    }
    if let Some(system) = at(all, &["gen_ai.system_instructions"]) {
        content.input.insert(0, said("system", &parsed(system)));
    }
    Some((span, content))
}

/// The trace that a record which is not JSON still names, if it names just one.
pub fn trace_in_broken(text: &str) -> Option<String> {
    let after_keys = ["\"trace_id\"", "\"traceId\""].into_iter().flat_map(|key| text.split(key).skip(1));
    let mut traces = after_keys.map(|rest| {
        let (written, _) = rest.trim_start_matches([':', ' ']).strip_prefix('"')?.split_once('"')?;
        Some(id(&json!({"id": written}), &["id"]))
    });
    let first = traces.next()?;
    first.clone().filter(|_| traces.all(|other| other == first))
}

fn kind(all: &Value) -> Kind {
    let keys = ["openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"];
    match (word(all, &keys).to_lowercase().as_str(), word(all, &["ai.operationId"]).as_str()) {
        (_, "ai.toolCall") | ("tool" | "execute_tool", _) => Kind::Tool,
        (_, operation) if operation.ends_with(".doGenerate") || operation.ends_with(".doStream") => Kind::Model,
        ("llm" | "chat" | "text_completion" | "completion" | "generate_content", _) => Kind::Model,
        ("agent" | "chain" | "invoke_agent" | "invoke_workflow" | "workflow", _) => Kind::Outer,
        ("", _) => match langfuse_kind(&word(all, &["langfuse.observation.type"]).to_uppercase()) {
            Some(kind) => kind,
            None if at(all, &["gen_ai.tool.name"]).is_some() => Kind::Tool,
            None if at(all, &["gen_ai.request.model", "gen_ai.input.messages"]).is_some() => Kind::Model,
            None => Kind::Outer,
        },
        _ => Kind::Other,
    }
}

fn model_input(all: &Value, events: &[Value], whole: Value) -> Value {
    let listed = messages(all, &["llm.input_messages", "gen_ai.prompt"]);
    // Only the request itself is sure to have every message.
    if !listed.is_empty() && request(&whole).is_none_or(|whole| whole.len() <= listed.len()) {
        return listed.into();
    }

    let told = events.iter().filter_map(|event| {
        let name = word(event, &["name"]);
        Some(of_event(name.strip_prefix("gen_ai.")?.strip_suffix(".message")?, event))
    });
    if whole.is_null() { told.collect() } else { whole }
}

fn model_output(all: &Value, events: &[Value]) -> Option<Value> {
    let listed = messages(all, &["llm.output_messages", "gen_ai.completion"]);
    let words = at(all, &["ai.response.text", "ai.response.object"]);
    let calls = at(all, &["ai.response.toolCalls"]);
    if !listed.is_empty() {
        Some(listed.into())
    } else if words.is_some() || calls.is_some() {
        Some(json!({"role": "assistant", "content": words, "tool_calls": calls}))
    } else {
        let choice = events.iter().find(|event| event["name"] == "gen_ai.choice")?;
        replies(&of_event("assistant", choice), true).map(Into::into)
    }
}

/// Older conventions have an event for each message.
fn of_event(role: &str, event: &Value) -> Value {
    let fields = Value::Object(attributes(event));
    let written = at(&fields, &["content", "message"]).unwrap_or(&Value::Null);
    let content = parsed(written);
    if content.get("role").is_some() {
        return content.into_owned();
    }
    json!({
        "role": role,
        "content": if content[0].is_object() { &content } else { written },
        "tool_calls": fields["tool_calls"],
        "tool_call_id": fields["id"],
        "finish_reason": fields["finish_reason"],
    })
}

/// Messages that are spread over numbered attributes, as OpenInference and OpenLLMetry write them.
fn messages(all: &Value, names: &[&str]) -> Vec<Value> {
    let call = |call: &Value| {
        json!({
            "id": at(call, &["tool_call.id", "id"]),
            "name": at(call, &["tool_call.function.name", "function.name", "name"]),
            "arguments": at(call, &["tool_call.function.arguments", "function.arguments", "arguments"]),
        })
    };
    let part = |part: &Value| match word(part, &["message_content.type"]).as_str() {
        "image" => Some(json!({"type": "image", "url": at(part, &["message_content.image.image.url"])})),
        // It is among the message's calls as well.
        "tool_use" => None,
        kind => {
            let text = at(part, &["message_content.text"]).cloned().unwrap_or("".into());
            Some(json!({"type": if kind.is_empty() { "text" } else { kind }, "text": text}))
        }
    };
    let message = |message: &Value| {
        let get = |key: &str| at(message, &[&format!("message.{key}"), key]);
        let mut calls: Vec<Value> = numbered(message, &["message.tool_calls", "tool_calls"]).iter().map(call).collect();
        calls.extend(
            get("function_call_name").map(|name| json!({"name": name, "args": get("function_call_arguments_json")})),
        );
        let parts: Vec<Value> = numbered(message, &["message.contents"]).iter().filter_map(part).collect();
        let content = get("content").map(|text| {
            // OpenLLMetry writes a list of parts as JSON.
            let list = parsed(text);
            let is_part = ["text", "image", "image_url"].iter().any(|kind| list[0]["type"] == *kind);
            if is_part { list.into_owned() } else { text.clone() }
        });
        let role = get("role")?;
        Some(json!({
            // Anthropic's results come from the user.
            "role": if get("tool_call_id").is_some() && calls.is_empty() { "tool".into() } else { role.clone() },
            "content": if parts.is_empty() { content } else { Some(parts.into()) },
            "tool_calls": calls,
            "tool_call_id": get("tool_call_id"),
            "name": get("name"),
        }))
    };
    numbered(all, names).iter().filter_map(message).collect()
}

/// The items of a list, whether it is whole or spread over keys such as `NAME.0.role`.
fn numbered(holder: &Value, names: &[&str]) -> Vec<Value> {
    if let Some(list) = at(holder, names).and_then(Value::as_array) {
        return list.clone();
    }
    let mut list: BTreeMap<usize, Map<String, Value>> = BTreeMap::new();
    for (key, value) in holder.as_object().into_iter().flatten() {
        let rest = names.iter().find_map(|name| key.strip_prefix(name)?.strip_prefix('.')?.split_once('.'));
        if let Some((Ok(number), rest)) = rest.map(|(number, rest)| (number.parse(), rest)) {
            list.entry(number).or_default().insert(rest.into(), value.clone());
        }
    }
    list.into_values().map(Value::Object).collect()
}

fn attributes(holder: &Value) -> Map<String, Value> {
    match &*parsed(&holder["attributes"]) {
        Value::Object(plain) => plain.clone(),
        Value::Array(pairs) => of_pairs(pairs),
        // A table of spans has a column for each.
        _ => (holder.as_object().into_iter().flatten())
            .filter_map(|(key, value)| Some((key.strip_prefix("attributes.")?.into(), value.clone())))
            .collect(),
    }
}

fn of_pairs(pairs: &[Value]) -> Map<String, Value> {
    pairs.iter().map(|pair| (word(pair, &["key"]), untagged(&pair["value"]))).collect()
}

/// OTLP puts each value under the name of its type.
fn untagged(tagged: &Value) -> Value {
    match tagged.as_object().and_then(|fields| fields.iter().next()) {
        Some((tag, list)) if tag.starts_with("array") => items(&list["values"]).iter().map(untagged).collect(),
        Some((tag, pairs)) if tag.starts_with("kvlist") => of_pairs(items(&pairs["values"])).into(),
        Some((tag, Value::String(digits))) if tag.starts_with("int") => digits.parse::<i64>().ok().into(),
        Some((_, value)) => value.clone(),
        None if tagged.is_object() => Value::Null,
        None => tagged.clone(),
    }
}

/// In lower-case hex, as tracing tools show it. Protobuf's own JSON has it in base64, which always ends in padding.
fn id(record: &Value, paths: &[&str]) -> String {
    const BASE64: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let written = word(record, paths);
    let digits = written.strip_suffix('=').map(|digits| digits.trim_end_matches('=').chars());
    let Some(sixes) = digits.and_then(|digits| digits.map(|digit| BASE64.find(digit)).collect::<Option<Vec<_>>>())
    else {
        return written.trim_start_matches("0x").to_lowercase();
    };
    let hex: String = sixes.chunks(2).map(|two| format!("{:03x}", two[0] << 6 | two.get(1).unwrap_or(&0))).collect();
    hex[..sixes.len() * 6 / 8 * 2].into()
}
