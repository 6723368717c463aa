//! Finds the words in an event that is otherwise the same as an earlier one, without parsing it.
//!
//! A stream wraps each token in some 200 bytes of JSON that hardly change. Parsing them all would be a third of a run's
//! work. An event that differs in any other way, or has an escape in its words, is left to its protocol's reader.

use std::ops::Range;

use crate::text::unescaped_length;

/// OpenAI changes these in every event, and no reader looks at them.
const CHANGING_FIELDS: [(&str, Gap); 2] = [(r#""obfuscation":""#, Gap::Padding), (r#""sequence_number":"#, Gap::Count)];

/// An event that only added words, with gaps where the next may differ.
pub(super) struct EventPattern {
    event: String,
    /// Their places in `event`, in order.
    gaps: Vec<(Range<usize>, Gap)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Words,
    Padding,
    Count,
}

impl EventPattern {
    /// `words` is the part of `event` between the quotes of a string.
    pub fn new(event: &str, words: &str) -> Self {
        let start = words.as_ptr().addr() - event.as_ptr().addr();
        let mut gaps = vec![(start..start + words.len(), Gap::Words)];
        // `contains` is much the quicker of the two searches, and most servers send neither field.
        for (opening, gap) in CHANGING_FIELDS.into_iter().filter(|(opening, _)| event.contains(opening)) {
            let Some((_, rest)) = event.split_once(opening) else { continue };
            let start = event.len() - rest.len();
            gaps.extend(gap.length_in(rest).map(|length| (start..start + length, gap)));
        }
        gaps.sort_by_key(|(place, _)| place.start);
        Self { event: event.into(), gaps }
    }

    pub fn words_in<'a>(&self, mut event: &'a str) -> Option<&'a str> {
        let (mut words, mut matched) = (None, 0);
        for (place, gap) in &self.gaps {
            event = event.strip_prefix(self.event.get(matched..place.start)?)?;
            let (filling, rest) = event.split_at(gap.length_in(event)?);
            if *gap == Gap::Words {
                words = Some(filling);
            }
            event = rest;
            matched = place.end;
        }
        words.filter(|_| event == &self.event[matched..])
    }
}

impl Gap {
    /// How many bytes at the start of `text` fill it.
    fn length_in(self, text: &str) -> Option<usize> {
        match self {
            Self::Words | Self::Padding => Some(unescaped_length(text)).filter(|&end| text[end..].starts_with('"')),
            // JSON allows no zero before another digit.
            Self::Count if text.starts_with('0') => Some(1),
            Self::Count => text.bytes().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0),
        }
    }
}
