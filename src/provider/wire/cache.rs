//! Encodes each part of a conversation once, although every request carries all of it.

use std::ops::Range;

use serde::Serialize;

use super::json::{self, Written};
use super::prompt::{Cursor, Message, Prompt};
use super::quirks::Quirks;
use crate::provider::presets::Vendor;
use crate::suite::Tool;
use crate::text::json_string;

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
    pub tool: fn(&Tool, &Prompt<'_>) -> Vec<u8>,
    /// Adds a message to the items before it.
    pub message: fn(&Message<'_>, &Prompt<'_>, &mut Items),
    pub body: fn(&Encoded, &Prompt<'_>) -> Vec<u8>,
}

pub(super) struct Encoded {
    system: String,
    /// They have commas between them.
    tools: Vec<u8>,
    pub items: Items,
    cursor: Cursor,
    quirks: Quirks,
}

/// The units in which a protocol lists a conversation: messages, or the blocks of messages.
#[derive(Default)]
pub(super) struct Items {
    /// They share one buffer, with commas between them, since copying from many small ones mostly waits for memory.
    json: Vec<u8>,
    places: Vec<(Author, Range<usize>)>,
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
        // A caller's or judge's one message is long, and would be moved as soon as it was written.
        let room = prompt.request.turns.first().map_or(0, |turn| turn.user.len() * 9 / 8 + 128);
        Self {
            system: json_string(&prompt.system()),
            tools: prompt.request.tools.iter().map(|tool| (encoder.tool)(tool, prompt)).collect::<Vec<_>>().join(&b','),
            items: Items { json: Vec::with_capacity(room), places: Vec::new() },
            cursor: Cursor::default(),
            quirks: prompt.quirks,
        }
    }

    fn body(&mut self, encoder: &Encoder, prompt: &Prompt<'_>) -> Vec<u8> {
        for message in prompt.messages_after(&mut self.cursor, encoder.takes_id) {
            (encoder.message)(&message, prompt, &mut self.items);
        }
        // The closing message belongs to this request alone.
        let lasting = self.items.places.len();
        if let Some(message) = self.cursor.closing_message() {
            (encoder.message)(&message, prompt, &mut self.items);
        }
        let body = (encoder.body)(self, prompt);
        self.items.truncate(lasting);
        body
    }

    /// A string, which may be blank.
    pub fn system(&self) -> Written<'_> {
        Written(self.system.as_bytes())
    }

    /// The list of tools, unless it is empty.
    pub fn tools(&self) -> Option<[Written<'_>; 1]> {
        (!self.tools.is_empty()).then_some([Written(&self.tools)])
    }

    /// Enough bytes for most bodies, so that a long one is not moved as it grows. With few sizes to ask for, a
    /// conversation's next body can have the memory of its last.
    pub fn room(&self) -> usize {
        (self.system.len() + self.tools.len() + self.items.json.len() + 32 * self.items.places.len() + 1024)
            .next_power_of_two()
    }
}

impl Items {
    pub fn add(&mut self, author: Author, item: &impl Serialize) {
        self.json.extend((!self.places.is_empty()).then_some(b','));
        let start = self.json.len();
        json::write(item, &mut self.json);
        self.places.push((author, start..self.json.len()));
    }

    /// All of them, to stand in a list. There is always at least one.
    pub fn joined(&self) -> Written<'_> {
        Written(&self.json)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Author, Written<'_>)> {
        self.places.iter().map(|(author, place)| (*author, Written(&self.json[place.clone()])))
    }

    fn truncate(&mut self, count: usize) {
        self.places.truncate(count);
        self.json.truncate(self.places.last().map_or(0, |(_, place)| place.end));
    }
}
