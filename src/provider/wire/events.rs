//! Reads the events of one stream into its reply.

use super::Wire;
use super::partial::PartialReply;
use super::pattern::EventPattern;
use crate::provider::failure::Failure;
use crate::text::SurrogateJoiner;

pub(in crate::provider) struct EventReader<'a> {
    wire: &'a Wire,
    surrogates: SurrogateJoiner,
    /// Made from the latest parsed event that only added words.
    pattern: Option<EventPattern>,
    /// Words that arrive together are passed on together.
    words: String,
}

impl<'a> EventReader<'a> {
    pub fn new(wire: &'a Wire) -> Self {
        Self { wire, surrogates: SurrogateJoiner::default(), pattern: None, words: String::with_capacity(512) }
    }

    /// Takes an event that is like the last but for its words. Any other has to be [`read`](Self::read).
    pub fn skim(&mut self, data: &[u8]) -> bool {
        let words = self.pattern.as_ref().and_then(|pattern| pattern.words_in(data.trim_ascii()));
        // An event without words still tells a protocol that its part is being streamed.
        words.filter(|words| !words.is_empty()).map(|words| self.words.push_str(&words)).is_some()
    }

    pub fn read(&mut self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        if data.is_empty() {
            return Ok(());
        }
        self.pass_on_words(partial)?;
        let data = self.surrogates.mend(data);
        if let Some(words) = (self.wire.read_event)(&data, partial)? {
            self.pattern = Some(EventPattern::new(&data, words));
        }
        partial.check_size()
    }

    /// Has to be called before any wait for the next event, and after the last.
    pub fn pass_on_words(&mut self, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        if self.words.is_empty() {
            return Ok(());
        }
        (self.wire.read_words)(&self.words, partial);
        self.words.clear();
        partial.check_size()
    }
}
