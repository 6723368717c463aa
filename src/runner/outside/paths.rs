//! What `reply_path` and `tool_calls_path` find in an answer, which may hold the whole conversation so far.

use anyhow::Result;
use serde_json::Value;
use serde_json_path::{JsonPath, NormalizedPath, PathElement};

use crate::formats::{Found, turn_start};
use crate::transcript::Turn;

/// What `path` finds, without what belongs to an earlier turn in a list of messages or of turns.
pub(super) fn find<'a>(path: &str, answer: &'a Value, turns: &[Turn]) -> Result<Found<'a>> {
    let all = JsonPath::parse(path)?.query_located(answer);
    let new = all.iter().filter(|found| !is_earlier(found.location(), answer, turns));
    let values: Vec<&Value> = new.map(|found| found.node()).collect();
    Ok(Found { is_cut: values.len() < all.len(), has_place: has_place(path, answer), values })
}

fn is_earlier(location: &NormalizedPath, mut value: &Value, turns: &[Turn]) -> bool {
    let tells =
        |(item, turn): (&Value, &Turn)| item.as_object().is_some_and(|it| it.values().any(|field| *field == turn.user));
    for element in location.iter() {
        value = match (element, value) {
            (PathElement::Index(at), Value::Array(items)) => {
                let lists_turns = items.len() == turns.len() && items.iter().zip(turns).all(tells);
                if turn_start(items, turns).is_some_and(|start| *at <= start) || (lists_turns && at + 1 < items.len()) {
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

/// Whether the place that `path` lists its items from is in the answer, though it may be empty.
fn has_place(path: &str, answer: &Value) -> bool {
    let exists = |path: &str| JsonPath::parse(path).is_ok_and(|path| !path.query(answer).is_empty());
    let is_empty_list = |path: &str| {
        JsonPath::parse(path).is_ok_and(|path| {
            path.query(answer).iter().any(|it| it.is_null() || it.as_array().is_some_and(Vec::is_empty))
        })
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
