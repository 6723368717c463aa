//! Encodes each part of a conversation once, although every request carries all of it.

use serde_json::value::RawValue;

use super::json::quoted;
use super::prompt::{Cursor, Message, Prompt};
use super::quirks::Quirks;
use crate::provider::presets::Vendor;
use crate::suite::Tool;

/// What a conversation's requests have held so far, as it goes on the wire.
///
/// It serves one model, system prompt, schema and set of tools. Between requests the conversation may gain turns, and
/// its last turn may gain steps, but what has been sent may not change.
#[derive(Default)]
pub struct RequestCache(Option<Encoded>);

/// How one protocol writes a request.
pub(super) struct Encoder {
    /// Whether a tool call may keep this id.
    pub takes_id: fn(Vendor, &str) -> bool,
    pub tool: fn(&Tool, &Prompt<'_>) -> Box<RawValue>,
    /// Adds a message to the items before it.
    pub message: fn(&Message<'_>, &Prompt<'_>, &mut Vec<Item>),
    pub body: fn(&Encoded, &Prompt<'_>) -> Vec<u8>,
}

pub(super) struct Encoded {
    /// A JSON string, which may be blank.
    pub system: Box<RawValue>,
    pub tools: Vec<Box<RawValue>>,
    pub items: Vec<Item>,
    cursor: Cursor,
    quirks: Quirks,
}

/// The unit in which a protocol lists a conversation: a message, or one block of it.
pub(super) struct Item {
    pub author: Author,
    pub json: Box<RawValue>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    User,
    Agent,
    Tool,
}

impl RequestCache {
    pub(super) fn body(&mut self, encoder: &Encoder, prompt: &Prompt<'_>) -> Vec<u8> {
        // Quirks decide what the system prompt says and which reasoning goes back.
        self.0.take_if(|encoded| encoded.quirks != prompt.quirks);
        let is_reused = self.0.is_some();
        let body = self.0.get_or_insert_with(|| Encoded::new(encoder, prompt)).body(encoder, prompt);
        debug_assert!(
            !is_reused || body == Encoded::new(encoder, prompt).body(encoder, prompt),
            "the conversation changed after it was sent"
        );
        body
    }
}

impl Encoded {
    fn new(encoder: &Encoder, prompt: &Prompt<'_>) -> Self {
        Self {
            system: quoted(&prompt.system()),
            tools: prompt.request.tools.iter().map(|tool| (encoder.tool)(tool, prompt)).collect(),
            items: Vec::new(),
            cursor: Cursor::default(),
            quirks: prompt.quirks,
        }
    }

    fn body(&mut self, encoder: &Encoder, prompt: &Prompt<'_>) -> Vec<u8> {
        for message in prompt.messages_after(&mut self.cursor, encoder.takes_id) {
            (encoder.message)(&message, prompt, &mut self.items);
        }
        // The closing message belongs to this request alone.
        let lasting = self.items.len();
        if let Some(message) = self.cursor.closing_message() {
            (encoder.message)(&message, prompt, &mut self.items);
        }
        let body = (encoder.body)(self, prompt);
        self.items.truncate(lasting);
        body
    }

    /// Enough bytes for most bodies, so that a long one is not moved as it grows.
    pub fn room(&self) -> usize {
        let parts = self.items.iter().map(|item| &item.json).chain(&self.tools).chain([&self.system]);
        parts.map(|json| json.get().len() + 32).sum::<usize>() + 1024
    }
}
