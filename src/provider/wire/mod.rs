//! The wire protocols. Each turns a prompt into a request body, and a response into a partial reply.

mod anthropic;
mod cache;
mod chat;
mod events;
mod json;
mod names;
mod ollama;
mod params;
mod partial;
mod pattern;
mod prompt;
mod quirks;
mod responses;
mod stop;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use cache::RequestCache;
pub(super) use events::EventReader;
pub(super) use ollama::ollama_probe;
pub(super) use params::{is_chat_only, refused_param};
pub(super) use partial::{PartialReply, Tokens};
pub(super) use prompt::Prompt;
pub(super) use quirks::Quirks;

use self::cache::Encoder;
use super::failure::Failure;
use crate::config::Protocol;

pub(super) struct Wire {
    /// The path after the endpoint's base.
    pub route: &'static str,
    encoder: Encoder,
    read_event: ReadEvent,
    /// Does what `read_event` does with an event that only adds these words.
    read_words: fn(&str, &mut PartialReply<'_>),
    /// Reads the answer of a server that does not stream.
    pub read_whole: fn(&str, &mut PartialReply<'_>) -> Result<(), Failure>,
    /// What must go back with this reply in later requests, if anything.
    pub echo: fn(&mut PartialReply<'_>, &Prompt<'_>) -> Option<Value>,
}

/// Reads the data of one server-sent event. If it only adds words, it may return the part that spells them.
type ReadEvent = for<'a> fn(&'a str, &mut PartialReply<'_>) -> Result<Option<&'a str>, Failure>;

impl Wire {
    pub fn body(&self, prompt: &Prompt<'_>, cache: &mut RequestCache) -> Vec<u8> {
        cache.body(&self.encoder, prompt)
    }
}

pub(super) fn of(protocol: Protocol) -> &'static Wire {
    match protocol {
        Protocol::Chat => &chat::WIRE,
        Protocol::Responses => &responses::WIRE,
        Protocol::Anthropic => &anthropic::WIRE,
    }
}
