//! Anthropic Messages.

mod reply;
mod request;

use serde_json::Value;

use super::json::string_of;
use super::{PartialReply, Prompt, Wire};

pub(super) const WIRE: Wire = Wire {
    route: "messages",
    encoder: request::ENCODER,
    read_event: reply::read_event,
    read_words: reply::read_words,
    read_whole: reply::read_whole,
    echo,
};

/// All the blocks, since thinking must keep its place among them.
fn echo(partial: &mut PartialReply<'_>, _: &Prompt<'_>) -> Option<Value> {
    let has_thinking = partial.parts.iter().any(|block| string_of(&block["type"]).ends_with("thinking"));
    has_thinking.then(|| std::mem::take(&mut partial.parts).into())
}
