//! Other people's messages, read into transcripts. What is not understood is refused, never passed over.

mod answer;
mod call;
mod dialect;
mod failure;
mod interfaces;
pub mod log;
mod measures;
mod messages;
mod openai;
pub mod openapi;
mod part;
mod response;
mod retold;
mod stop;
mod stray;
pub mod stream;
pub mod table;

pub use answer::{Found, Question, Reported, is_envelope, read_answer};
pub use failure::has_error;
pub use interfaces::{ag_ui_messages, vercel_messages};
pub use messages::{MessageError, Messages, read_messages};
pub use openai::write_messages;
pub use response::{early_stop, is_vendors, messages_of};
pub use retold::turn_start;
use serde_json::Value;
pub use stop::{Stop, Unfinished};
pub use stray::stray_calls;

/// The first of `names` that `value` has, other than as null. Vendors spell one thing in several ways.
fn field<'v>(value: &'v Value, names: &[&str]) -> Option<&'v Value> {
    names.iter().find_map(|name| value.get(name).filter(|found| !found.is_null()))
}

/// The first of `paths` that leads to something other than null. A dot may be part of a key, or go down a level.
fn at<'v>(value: &'v Value, paths: &[&str]) -> Option<&'v Value> {
    paths.iter().find_map(|path| {
        let mut below = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
        field(value, &[path]).or_else(|| below.find_map(|(key, rest)| at(value.get(key)?, &[rest])))
    })
}

/// A list's items. Any other value is a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// Text as it is, and anything else as its JSON.
fn text_of(value: Option<&Value>) -> String {
    value.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)).unwrap_or_default()
}
