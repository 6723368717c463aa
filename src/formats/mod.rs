//! Other people's messages, read into transcripts. What is not understood is refused, never passed over.

mod answer;
mod call;
mod messages;
mod openai;
mod part;
mod response;
mod retold;
mod stop;
mod stray;

pub use answer::{Found, Question, is_envelope, read_answer};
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
