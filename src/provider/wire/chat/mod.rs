//! OpenAI Chat Completions, with the deviations of the servers that copy it.

mod reply;
mod request;

use serde_json::{Map, Value};

use super::{Draft, Wire};

pub(super) const WIRE: Wire = Wire {
    route: "chat/completions",
    body: request::body,
    read_event: reply::read_event,
    read_whole: reply::read_whole,
    echo,
};

fn echo(draft: &mut Draft<'_>) -> Option<Value> {
    let mut fields = Map::new();
    if draft.returns_reasoning && !draft.calls.is_empty() {
        fields.insert("reasoning_content".into(), draft.reasoning().into());
    }
    if !draft.parts.is_empty() {
        fields.insert("reasoning_details".into(), std::mem::take(&mut draft.parts).into());
    }
    if draft.calls.iter().any(|call| !call.extra.is_null()) {
        fields.insert("extra_content".into(), draft.calls.iter_mut().map(|call| call.extra.take()).collect());
    }
    (!fields.is_empty()).then(|| fields.into())
}
