//! A record that holds a whole conversation.

use serde_json::{Map, Value};

use super::payload::{MESSAGES, SYSTEM, parsed, said};
use crate::formats::dialect::is_message;
use crate::formats::failure::{bad_status, error_key};
use crate::formats::measures::{COST, USAGE, number, read_usage};
use crate::formats::messages::{number_calls, read_logged};
use crate::formats::stop::REPORTED;
use crate::formats::{
    early_stop, field, has_error, is_vendors, items, messages_of, read_messages, stray_calls, text_of,
};
use crate::transcript::{Step, Transcript, Turn, Usage};

/// Where a log of requests has what was sent, and the reply that it got.
const REQUEST: [&str; 4] = ["request", "body", "inputs", "input"];
const RESPONSE: [&str; 3] = ["response", "output", "outputs"];
const LATENCY: [&str; 3] = ["latency_ms", "latencyMs", "duration_ms"];

#[derive(Default)]
pub struct Line {
    pub transcript: Transcript,
    pub system: String,
    pub scenario_id: Option<String>,
    pub repeat: Option<u32>,
    pub label: Option<bool>,
    /// It has a call, or a place for one.
    pub shows_calls: bool,
    /// Its last reply stood apart from its messages.
    pub has_response: bool,
    /// How many of its replies are other words than the model wrote.
    pub reworded: usize,
    pub unread_keys: Vec<String>,
}

pub(super) fn is_line(record: &Value) -> bool {
    field(record, &MESSAGES).is_some()
}

pub(super) fn read(record: Value) -> Result<Line, String> {
    const EXPECTED: &str = "expected {\"messages\": [chat messages]}, a span, or a record of Langfuse or LangSmith";
    let has_messages = field(&record, &MESSAGES).is_some_and(|messages| !messages.is_object());
    let Value::Object(mut line) = record else { return Err(EXPECTED.into()) };
    if let Some(key) =
        REQUEST.iter().find(|key| !has_messages && line.get(**key).is_some_and(|it| is_line(&parsed(it))))
    {
        let request = parsed(&take(&mut line, &[key])).as_object().cloned().unwrap_or_default();
        line = request.into_iter().chain(line).collect();
    }
    let mut messages = match take(&mut line, &MESSAGES) {
        Value::Array(messages) => messages,
        text @ Value::String(_) => match parsed(&text).as_array().filter(|list| list.iter().any(is_message)) {
            Some(messages) => messages.clone(),
            None => vec![said("user", &text)],
        },
        _ => return Err(format!("{EXPECTED}: missing field `messages`")),
    };
    let [scenario_id, repeat, passed] =
        [&["scenario_id", "scenarioId"][..], &["repeat"], &["passed"]].map(|keys| as_written(&take(&mut line, keys)));
    let system = read_messages(&[said("system", &take(&mut line, &SYSTEM))])
        .map_err(|error| format!("in the system prompt: {error}"))?
        .system;
    let line = Value::Object(line);
    let mut read = read_logged(&messages, false).map_err(|error| error.to_string())?;
    let mut read_keys = Vec::new();
    // A log of requests keeps the last reply apart from the messages that were sent.
    let mut response = None;
    let had_begun = read.transcript.turns.last().is_some_and(|turn| !turn.steps.is_empty());
    if read.transcript.turns.last().is_some_and(Turn::awaits_agent)
        && let Some((key, replies)) = RESPONSE.iter().find_map(|key| Some((key, replies_in(line.get(key)?)?)))
    {
        messages.extend(replies);
        read = read_logged(&messages, false).map_err(|error| format!("with its `{key}`: {error}"))?;
        response = Some(parsed(&line[key]));
        read_keys.push(*key);
    }
    let (mut transcript, response) = (read.transcript, response.as_deref());
    if transcript.turns.is_empty() {
        return Err("it has no user or assistant message".into());
    }
    number_calls(&mut transcript);
    let unread_key = stray_calls(&line, &[], &transcript.calls().collect::<Vec<_>>());
    let is_counted = transcript.turns.iter().any(|turn| turn.usage() != Usage::default());
    let is_of_last_turn = response.is_some() || transcript.turns.len() == 1;
    let is_request = response.is_some() || transcript.turns.last().is_some_and(Turn::awaits_agent);
    let failure = failure_key(&line, is_request, response.is_some());
    if let Some(turn) = transcript.turns.last_mut().filter(|turn| failure.is_some() && turn.steps.is_empty()) {
        turn.steps.push(Step::default());
    }
    read_keys.extend(failure);
    if let Some(turn) = transcript.turns.iter_mut().rfind(|turn| !turn.steps.is_empty()) {
        let last = turn.steps.last_mut().expect("the turn has steps");
        if let Some(latency) = number(&line, &LATENCY).filter(|_| is_of_last_turn) {
            // The time of one request is not that of a turn which took several.
            let is_partial = response.is_some() && had_begun;
            *(if is_partial { &mut last.duration_ms } else { &mut turn.latency_ms }) = latency.round() as u64;
            read_keys.extend(LATENCY);
        }
        last.unread_key = unread_key;
        let beside = response.and_then(early_stop).or(early_stop(&line));
        last.stop_reason =
            last.stop_reason.take().or(beside.map(Into::into)).or(failure.map(|key| format!("{REPORTED}{key}")));
        let (own, told) = (response.and_then(read_usage), read_usage(&line));
        if let Some(usage) = own.or(told.filter(|_| !is_counted)) {
            last.usage = Usage { cost_cents: usage.cost_cents.or(told.and_then(|it| it.cost_cents)), ..usage };
            read_keys.extend(USAGE.iter().chain(&COST));
        }
    }
    let keys = line.as_object().into_iter().flat_map(Map::keys);
    Ok(Line {
        transcript,
        system: if system.is_empty() { read.system } else { system },
        scenario_id,
        repeat: repeat.map(|written| read_repeat(&written)).transpose()?,
        label: passed.map(|written| read_label(&written)).transpose()?,
        // A vendor's whole response leaves its calls out only when there are none.
        shows_calls: read.shows_calls || response.is_some_and(is_vendors),
        has_response: response.is_some(),
        reworded: 0,
        unread_keys: keys.filter(|key| !read_keys.contains(&key.as_str())).cloned().collect(),
    })
}

/// The key which says that the last reply failed. Beside a whole conversation, a `status` such as `failed` may be a
/// verdict or the state of a ticket.
fn failure_key(line: &Value, is_request: bool, has_response: bool) -> Option<&str> {
    let is_error = text_of(line.get("status")).eq_ignore_ascii_case("error");
    let of_request = || bad_status(line, has_response).or(has_error(&parsed(&line["response"])).then_some("response"));
    error_key(line).or(is_error.then_some("status")).or_else(|| of_request().filter(|_| is_request))
}

/// A table has a column for each key, and leaves the others null.
fn take(line: &mut Map<String, Value>, keys: &[&str]) -> Value {
    keys.iter().find_map(|key| line.shift_remove(*key).filter(|value| !value.is_null())).unwrap_or_default()
}

fn replies_in(response: &Value) -> Option<Vec<Value>> {
    let inner = parsed(response);
    match response {
        Value::String(_) if is_vendors(&inner) => messages_of(&inner),
        Value::String(_) if inner.is_array() && items(&inner).iter().any(is_message) => inner.as_array().cloned(),
        Value::String(_) => Some(vec![said("assistant", response)]),
        Value::Array(messages) => Some(messages.clone()),
        whole => messages_of(whole),
    }
}

fn read_repeat(written: &str) -> Result<u32, String> {
    written.trim_end_matches(".0").parse().map_err(|_| format!("`repeat` must be a whole number, not {written}"))
}

fn read_label(written: &str) -> Result<bool, String> {
    match written.to_lowercase().as_str() {
        "true" | "yes" | "pass" | "1" | "1.0" => Ok(true),
        "false" | "no" | "fail" | "0" | "0.0" => Ok(false),
        other => Err(format!("`passed` must be true or false, not {other}")),
    }
}

/// Exports write numbers as text and text as numbers. Null and an empty string mean that there is none.
fn as_written(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text.trim().into(),
        other => other.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}
