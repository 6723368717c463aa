//! The records of a log: whole conversations, or the spans from which one is put together.

mod join;
mod line;
mod otel;
mod other_kind;
mod payload;
mod platforms;
mod sent;
mod span;
mod trace;
mod turns;

use serde_json::Value;

pub use join::{Joined, Link};
pub use line::Line;
pub use otel::trace_in_broken;
pub use other_kind::{FileKind, other_kind};
pub use span::{Content, Span};

use super::dialect::is_message;
use super::field;

/// The keys under which an export lists its records, each of which can be read without the others.
pub const LISTS: [&str; 12] = [
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
    "traces",
    "observations",
    "runs",
    "child_runs",
];

/// Whether the JSON that begins with `start` is an object around lists of records, as its first key shows.
pub fn starts_export(start: &str) -> bool {
    start.split('"').nth(1).is_some_and(|key| LISTS.contains(&key) || ["resource", "scope", "meta"].contains(&key))
}

pub enum Record {
    Conversation(Box<Line>),
    Span(Span, Content),
    /// One message that stands alone, and belongs with the others of its list.
    Message(Span, Content),
    Unreadable(String),
}

/// Gives `found` each record that `value` is or holds.
pub fn read_records(value: Value, found: &mut dyn FnMut(Record)) {
    read_within(value, None, found);
}

/// `outer` is the span that holds `value`, if one does.
fn read_within(mut value: Value, outer: Option<&Span>, found: &mut dyn FnMut(Record)) {
    let has_messages = field(&value, &["messages"]).is_some();
    let read = match has_messages {
        true => None,
        false => (platforms::langsmith(&value, outer).or_else(|| otel::read(&value)))
            .or_else(|| platforms::langfuse(&value, outer)),
    };
    // A conversation may have a `type` such as `phone_call`.
    let lists_messages = has_messages || payload::MESSAGES.iter().any(|key| value[key].is_array());
    if read.is_none() && !lists_messages && is_message(&value) {
        let (span, content) = span::of_message(value);
        return found(Record::Message(span, content));
    }
    if read.is_none() && (line::is_line(&value) || !LISTS.iter().any(|key| value[key].is_array())) {
        return found(line::read(value).map_or_else(Record::Unreadable, |line| Record::Conversation(line.into())));
    }
    let own = read.map(|(span, content)| {
        found(Record::Span(span.clone(), content));
        span
    });
    let inner = value.pointer_mut("/trace/observations").map(Value::take);
    for list in LISTS.iter().filter_map(|key| value.get_mut(key).map(Value::take)).chain(inner) {
        let Value::Array(records) = list else { continue };
        // A trace may list its observations by their ids alone.
        for record in records.into_iter().filter(Value::is_object) {
            read_within(record, own.as_ref().or(outer), found);
        }
    }
}
