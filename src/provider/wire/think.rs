//! Separates the `<think>` block that some servers leave at the start of a reply from what is said after it.

use crate::provider::Delta;

const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";

/// Gives the same result however the text is cut into pieces.
#[derive(Default)]
pub(super) struct ThinkFilter {
    place: Place,
    /// What may yet turn out to be part of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Thinking,
    AfterThinking,
    Speaking,
}

impl ThinkFilter {
    pub fn push(&mut self, piece: &str, emit: &mut impl FnMut(Delta<'_>)) {
        if self.place == Place::Speaking {
            return emit(Delta::Text(piece));
        }
        self.held.push_str(piece);
        loop {
            if self.place != Place::Thinking {
                let start = self.held.trim_start();
                if let Some(rest) = start.strip_prefix(OPEN) {
                    (self.held, self.place) = (rest.into(), Place::Thinking);
                } else if OPEN.starts_with(start) {
                    return;
                } else {
                    return self.flush(emit);
                }
            } else if let Some((thought, rest)) = self.held.split_once(CLOSE) {
                emit(Delta::Reasoning(thought));
                (self.held, self.place) = (rest.into(), Place::AfterThinking);
            } else {
                let partial_tag = self.held.rfind('<').filter(|&at| CLOSE.starts_with(&self.held[at..]));
                let certain = partial_tag.unwrap_or(self.held.len());
                emit(Delta::Reasoning(&self.held[..certain]));
                self.held.drain(..certain);
                return;
            }
        }
    }

    /// Lets go of whatever is held. Everything after it is speech.
    pub fn flush(&mut self, emit: &mut impl FnMut(Delta<'_>)) {
        let held = std::mem::take(&mut self.held);
        emit(match std::mem::replace(&mut self.place, Place::Speaking) {
            Place::Thinking => Delta::Reasoning(&held),
            Place::AfterThinking => Delta::Text(held.trim_start()),
            Place::Start | Place::Speaking => Delta::Text(&held),
        });
    }
}
