//! Finds the words in an event that is otherwise the same as an earlier one, without parsing it.
//!
//! A stream wraps each token in some 200 bytes of JSON that hardly change. Parsing them all would be a third of a run's
//! work. An event that differs in any other way is left to its protocol's reader.

use std::borrow::Cow;
use std::ops::Range;

use super::json::Text;
use crate::text::unescaped_length;

/// OpenAI changes these in every event, and no reader looks at them.
const CHANGING_FIELDS: [(&str, Gap); 2] = [(r#""obfuscation":""#, Gap::Padding), (r#""sequence_number":"#, Gap::Count)];

/// An event that only added words, with gaps where the next may differ.
pub(super) struct EventPattern {
    event: Vec<u8>,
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
            gaps.extend(gap.length_in(rest.as_bytes()).map(|length| (start..start + length, gap)));
        }
        gaps.sort_by_key(|(place, _)| place.start);
        Self { event: event.into(), gaps }
    }

    pub fn words_in<'a>(&self, event: &'a [u8]) -> Option<Cow<'a, str>> {
        let (mut words, mut matched, mut rest) = (None, 0, event);
        for (place, gap) in &self.gaps {
            rest = rest.strip_prefix(self.event.get(matched..place.start)?)?;
            let (start, length) = (event.len() - rest.len(), gap.length_in(rest)?);
            let filling = str::from_utf8(&rest[..length]).ok()?;
            match gap {
                Gap::Words if filling.bytes().any(|byte| byte == b'\\') => {
                    words = Some(serde_json::from_slice::<Text<'_>>(&event[start - 1..=start + length]).ok()?.0);
                }
                Gap::Words => words = Some(filling.into()),
                Gap::Padding | Gap::Count => {}
            }
            rest = &rest[length..];
            matched = place.end;
        }
        words.filter(|_| rest == &self.event[matched..])
    }
}

impl Gap {
    /// How many bytes at the start of `text` fill it.
    fn length_in(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Words | Self::Padding => {
                let mut end = unescaped_length(text);
                while self == Self::Words && text.get(end) == Some(&b'\\') {
                    end += 2 + unescaped_length(text.get(end + 2..)?);
                }
                (text.get(end) == Some(&b'"')).then_some(end)
            }
            // JSON allows no zero before another digit.
            Self::Count if text.starts_with(b"0") => Some(1),
            Self::Count => text.iter().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0),
        }
    }
}
