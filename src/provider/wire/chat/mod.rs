//! OpenAI Chat Completions, with the deviations of the servers that copy it.

mod reply;
mod request;

use serde_json::{Map, Value};

use super::{PartialReply, Wire};

pub(super) const WIRE: Wire = Wire {
    route: "chat/completions",
    encoder: request::ENCODER,
    read_event: reply::read_event,
    read_words: reply::read_words,
    read_whole: reply::read_whole,
    echo,
};

fn echo(partial: &mut PartialReply<'_>) -> Option<Value> {
    let mut fields = Map::new();
    if partial.returns_reasoning && !partial.calls.is_empty() {
        fields.insert("reasoning_content".into(), partial.reasoning().into());
    }
    if !partial.parts.is_empty() {
        fields.insert("reasoning_details".into(), std::mem::take(&mut partial.parts).into());
    }
    if partial.calls.iter().any(|call| !call.extra.is_null()) {
        fields.insert("extra_content".into(), partial.calls.iter_mut().map(|call| call.extra.take()).collect());
    }
    (!fields.is_empty()).then(|| fields.into())
}
