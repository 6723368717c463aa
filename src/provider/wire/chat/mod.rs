//! OpenAI Chat Completions, with the deviations of the servers that copy it.

mod reply;
mod request;

use serde_json::{Map, Value};

use super::{PartialReply, Prompt, Wire};
use crate::provider::presets::Vendor;

/// The longest id that OpenAI takes for a call.
const LONGEST_ID: usize = 40;

pub(super) const WIRE: Wire = Wire {
    route: "chat/completions",
    encoder: request::ENCODER,
    read_event: reply::read_event,
    read_words: reply::read_words,
    read_whole: reply::read_whole,
    echo,
};

fn echo(partial: &mut PartialReply<'_>, prompt: &Prompt<'_>) -> Option<Value> {
    let mut fields = Map::new();
    // With tools, DeepSeek wants the reasoning of every message, also from behind a gateway.
    let is_deepseek = || prompt.vendor == Vendor::DeepSeek || prompt.model.contains("deepseek");
    if partial.returns_reasoning && (!partial.calls.is_empty() || (!prompt.request.tools.is_empty() && is_deepseek())) {
        fields.insert("reasoning_content".into(), partial.reasoning().into());
    }
    if partial.thinks_in_parts && prompt.vendor == Vendor::Mistral {
        fields.insert("thinking".into(), partial.reasoning().into());
    }
    if partial.calls.iter().any(|call| call.id.len() > LONGEST_ID) {
        fields.insert("has_long_ids".into(), true.into());
    }
    if !partial.parts.is_empty() {
        fields.insert("reasoning_details".into(), std::mem::take(&mut partial.parts).into());
    }
    if partial.calls.iter().any(|call| !call.extra.is_null()) {
        fields.insert("extra_content".into(), partial.calls.iter_mut().map(|call| call.extra.take()).collect());
    }
    (!fields.is_empty()).then(|| fields.into())
}
