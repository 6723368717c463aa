//! The fields with which an application says that its work has failed.

use heck::ToSnakeCase;
use serde_json::Value;

use super::{Stop, Unfinished, text_of};

/// An answer that names an error is one, whatever words come with it.
pub fn has_error(answer: &Value) -> bool {
    error_key(answer).is_some()
}

pub(super) fn error_key(holder: &Value) -> Option<&'static str> {
    // A table writes every value as text.
    let is_none = |value: &Value| {
        ["", "null", "none", "nan", "false", "0", "[]", "{}"].contains(&&*text_of(Some(value)).trim().to_lowercase())
    };
    ["error", "errors"].into_iter().find(|key| !is_none(&holder[key]))
}

/// The key of a status, code or flag that tells of a failure. An order or a booking is often cancelled, so that word
/// counts only if `holder` `is_of_reply`.
pub(super) fn bad_status(holder: &Value, is_of_reply: bool) -> Option<&str> {
    let is_bad = |value: &Value| match text_of(Some(value)).to_lowercase() {
        code if let Ok(code) = code.parse::<u64>() => (400..600).contains(&code),
        word if word.starts_with("cancel") => is_of_reply,
        word => {
            value.is_string()
                && (!matches!(Stop::read(&word), Ok(Stop::Done) | Err(Unfinished::Unknown(_)))
                    || ["failure", "errored", "incomplete", "interrupted", "partial"].contains(&&*word))
        }
    };
    let says_so = |(key, value): &(&String, &Value)| match key.to_snake_case().as_str() {
        "success" | "succeeded" | "ok" => *value == false,
        "is_error" | "failed" | "timed_out" | "truncated" => *value == true,
        "status" | "state" | "outcome" | "reason" | "status_code" | "http_status" | "code" => is_bad(value),
        _ => false,
    };
    holder.as_object()?.iter().find(says_so).map(|(key, _)| key.as_str())
}
