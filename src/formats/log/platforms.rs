//! The exports of Langfuse and LangSmith.

use serde_json::Value;

use super::payload::parsed;
use super::span::{Content, Kind, SESSION, Span, is_check, word};
use crate::formats::measures::{number, read_usage, time, usage};
use crate::formats::{at, field};
use crate::transcript::Usage;

/// A run. Its own `session_id` names its project, so a thread's id is taken from its metadata alone.
pub(super) fn langsmith(run: &Value, outer: Option<&Span>) -> Option<(Span, Content)> {
    let kind = match run["run_type"].as_str()?.trim().to_lowercase().as_str() {
        "llm" | "chat_model" => Kind::Model,
        "tool" => Kind::Tool,
        "chain" => Kind::Outer,
        _ => Kind::Other,
    };
    let extra = parsed(&run["extra"]);
    let metadata = extra.get("metadata").unwrap_or(&run["metadata"]);
    let span = Span {
        is_check: false,
        trace: or(word(run, &["trace_id"]), || outer.map_or_else(|| word(run, &["id"]), |outer| outer.trace.clone())),
        session: or(word(run, &["thread_id"]), || word(metadata, &SESSION)),
        start: time(run, &["start_time"]),
        end: time(run, &["end_time"]),
        id: word(run, &["id"]),
        parent: or(word(run, &["parent_run_id"]), || outer.map(|outer| outer.id.clone()).unwrap_or_default()),
        name: word(run, &["name"]),
        kind,
        has_messages: false,
        error: Some(word(run, &["error"])).filter(|error| !error.is_empty()),
        usage: read_usage(run),
    };
    Some(span.with(&run["inputs"], &run["outputs"], extra.get("tool_call_id")))
}

/// A trace or an observation, from the API, a download or a bulk export. A score counts as a span that holds nothing.
pub(super) fn langfuse(record: &Value, outer: Option<&Span>) -> Option<(Span, Content)> {
    let lists_observations = at(record, &["observations", "trace.observations"]).is_some_and(Value::is_array);
    let record = record.get("trace").filter(|trace| trace.is_object() && lists_observations).unwrap_or(record);
    let has = |keys: &[&str]| keys.iter().any(|key| record.get(key).is_some());
    let trace = or(word(record, &["traceId", "trace_id"]), || outer.map(|it| it.trace.clone()).unwrap_or_default());
    let id = word(record, &["id"]);
    // An application's own log may have a `type` and a trace's id too.
    let is_observation = outer.is_some() || (has(&["traceId"]) && has(&["startTime"]));
    let kind = record["type"].as_str().and_then(|written| match is_observation {
        true => langfuse_kind(&written.trim().to_uppercase()).or(Some(Kind::Outer)),
        false => langfuse_kind(written),
    });
    let (kind, trace, parent) = match kind {
        Some(kind) if !trace.is_empty() => {
            (kind, trace.clone(), or(word(record, &["parentObservationId", "parent_observation_id"]), || trace))
        }
        _ if has(&["dataType", "data_type"]) && has(&["traceId", "trace_id"]) => (Kind::Other, trace, String::new()),
        _ if !id.is_empty() && (lists_observations || has(&["htmlPath", "bookmarked"])) && !has(&["traces"]) => {
            (Kind::Outer, id.clone(), String::new())
        }
        _ => return None,
    };
    let start = time(record, &["startTime", "start_time", "timestamp"]);
    let span = Span {
        is_check: is_check(&word(record, &["type"])),
        // An observation may have the id of its trace.
        id: if parent.is_empty() || id != trace { id } else { format!("{id}/") },
        trace,
        session: word(record, &["sessionId", "session_id"]),
        start,
        end: (time(record, &["endTime", "end_time"]))
            .or_else(|| Some(start?.saturating_add((number(record, &["latency"])? * 1e6) as i64))),
        parent,
        name: word(record, &["name"]),
        kind,
        has_messages: false,
        error: (record["level"] == "ERROR").then(|| word(record, &["statusMessage", "status_message", "level"])),
        usage: langfuse_usage(record),
    };
    Some(span.with(&record["input"], &record["output"], record["metadata"].get("tool_call_id")))
}

pub(super) fn langfuse_kind(written: &str) -> Option<Kind> {
    match written {
        "GENERATION" => Some(Kind::Model),
        "TOOL" => Some(Kind::Tool),
        "SPAN" | "AGENT" | "CHAIN" => Some(Kind::Outer),
        "EVENT" | "RETRIEVER" | "EVALUATOR" | "EMBEDDING" | "GUARDRAIL" => Some(Kind::Other),
        _ => None,
    }
}

/// Langfuse counts each token under one name, such as `input` or `input_cached_tokens`. A cost of 0 is an unknown price.
pub(super) fn langfuse_usage(record: &Value) -> Option<Usage> {
    let details = |keys: &[&str]| {
        let mut all = keys.iter().filter_map(|key| field(record, &[key])).map(|it| parsed(it).into_owned());
        all.find(|it| it.as_object().is_some_and(|fields| !fields.is_empty())).unwrap_or_default()
    };
    let counts = details(&["usageDetails", "usage_details", "usage"]);
    let sum = |words: &[&str]| {
        let keys = counts.as_object().into_iter().flat_map(|counts| counts.keys());
        let named = keys.filter(|key| words.iter().any(|word| key.contains(word)) && !key.ends_with("Cost"));
        named.filter_map(|key| number(&counts, &[key])).sum()
    };
    let cost = number(&details(&["costDetails", "cost_details"]), &["total"])
        .or(number(record, &["calculatedTotalCost", "totalCost", "total_cost"]));
    usage(
        [sum(&["input", "prompt"]), sum(&["cached", "cache_read"]), sum(&["output", "completion"])],
        cost.filter(|cost| *cost > 0.0),
    )
}

fn or(word: String, otherwise: impl FnOnce() -> String) -> String {
    if word.is_empty() { otherwise() } else { word }
}
