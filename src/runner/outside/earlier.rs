//! Some servers answer with the whole conversation so far. This leaves out what they had already reported.

use serde_json::Value;
use serde_json_path::{JsonPath, NormalizedPath, PathElement};

use crate::formats::is_from_user;
use crate::suite::template::strings;
use crate::transcript::{ToolCall, Turn};

/// An id as long as this was made to be unique, and is not a count that starts again in each answer.
const UNIQUE_ID: usize = 12;

/// What `path` finds, without what belongs to an earlier turn in a list of messages or of turns.
pub(super) fn found_since_user<'a>(path: &JsonPath, answer: &'a Value, turns: &[Turn]) -> Vec<&'a Value> {
    let found = path.query_located(answer).into_iter();
    found.filter(|found| !is_earlier(found.location(), answer, turns)).map(|found| found.node()).collect()
}

fn is_earlier(location: &NormalizedPath, mut value: &Value, turns: &[Turn]) -> bool {
    let tells =
        |(item, turn): (&Value, &Turn)| item.as_object().is_some_and(|it| it.values().any(|field| *field == turn.user));
    for element in location.iter() {
        value = match (element, value) {
            (PathElement::Index(at), Value::Array(items)) => {
                let lists_turns = items.len() == turns.len() && items.iter().zip(turns).all(tells);
                if items[*at..].iter().any(is_from_user) || (lists_turns && at + 1 < items.len()) {
                    return true;
                }
                &items[*at]
            }
            (PathElement::Name(name), _) => &value[name],
            _ => return false,
        };
    }
    false
}

/// Drops the calls that `turns` already hold from the start of `calls`, when the answer shows that it repeats them.
/// A call that merely looks the same may be a second refund, and is kept.
pub(super) fn drop_known(calls: &mut Vec<ToolCall>, turns: &[Turn], answer: &Value) {
    let Some((present, earlier)) = turns.split_last() else { return };
    let texts = strings(answer);
    let holds = |text: &str| !text.is_empty() && texts.contains(&text);
    let is_same = |new: &ToolCall, old: &ToolCall| new.name == old.name && new.args_text() == old.args_text();
    let starts_with = |known: &[&ToolCall], is_told: &dyn Fn(&ToolCall, &ToolCall) -> bool| {
        known.len() <= calls.len() && calls.iter().zip(known).all(|(new, old)| is_same(new, old) && is_told(new, old))
    };
    let all: Vec<&ToolCall> = turns.iter().flat_map(Turn::live_steps).flat_map(|step| &step.calls).collect();
    let of_turn: Vec<&ToolCall> = present.calls().collect();
    // Messages are where `found_since_user` has already cut, so a list without them can only be told by its ids.
    let retells =
        earlier.last().is_some_and(|turn| turn.user != present.user && holds(&turn.user)) && !lists_messages(answer);

    let known = if starts_with(&all, &|new, old| new.id == old.id && (new.id.len() >= UNIQUE_ID || retells)) {
        all.len()
    } else if holds(&present.user) && starts_with(&of_turn, &|new, old| new.id.is_empty() || new.id == old.id) {
        of_turn.len()
    } else {
        0
    };
    calls.drain(..known);
}

fn lists_messages(value: &Value) -> bool {
    match value {
        Value::Array(items) => {
            items.iter().any(|item| item.get("tool_calls").is_some()) && items.iter().any(is_from_user)
        }
        Value::Object(fields) => fields.values().any(lists_messages),
        _ => false,
    }
}

/// Whether the place that `path` lists its items from is in the answer, though it may be empty.
pub(super) fn has_place(path: &str, answer: &Value) -> bool {
    let exists = |path: &str| JsonPath::parse(path).is_ok_and(|path| !path.query(answer).is_empty());
    let is_empty_list = |path: &str| {
        JsonPath::parse(path)
            .is_ok_and(|path| path.query(answer).iter().any(|it| it.as_array().is_some_and(Vec::is_empty)))
    };
    // A filter or a message's `tool_calls` may find nothing in a list that is rightly named.
    let lists = path.match_indices('[').map(|(at, _)| (&path[..at], &path[at..]));
    let mut lists = lists.filter(|(_, rest)| rest.starts_with("[*") || rest.starts_with("[?"));
    exists(path)
        || lists.any(|(list, rest)| {
            let is_filter = rest.starts_with("[?") && rest.ends_with(']');
            let of_messages = rest.starts_with("[*].tool_calls") && exists(&format!("{list}[*].role"));
            is_empty_list(list) || (exists(list) && (is_filter || of_messages))
        })
}
