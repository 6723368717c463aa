//! Whether one reading of a reply holds a phrase.
//!
//! Doubt counts against the agent, so an expectation matches narrowly and a prohibition widely.

use super::fold::{fold_letters, single_spaced};
use super::markup::rendered;
use super::numbers::{count_digits, is_piece, is_whole_number, level, loosen};

/// A text in the forms in which it is compared.
pub(super) struct View {
    folded: String,
    level: String,
}

pub(super) struct Phrase<'a> {
    pub written: &'a str,
    view: View,
}

impl View {
    pub fn of(text: &str) -> Self {
        // No number runs over a line break, so numbers are read while the breaks are still there.
        let letters = fold_letters(text);
        Self { folded: single_spaced(&letters), level: single_spaced(&level(&letters)) }
    }
}

impl<'a> Phrase<'a> {
    pub fn new(written: &'a str) -> Self {
        Self { written, view: View::of(written) }
    }

    pub fn has_words(&self) -> bool {
        self.view.folded.contains(char::is_alphanumeric)
    }

    pub fn is_invisible(&self) -> bool {
        self.view.folded.is_empty()
    }

    /// For an expectation: it is not a part of some other word or number.
    pub fn is_said_in(&self, text: &View) -> bool {
        let stands_alone = |before: &str, found: &str, after: &str| {
            starts_word(before, found)
                && keeps_meaning(found, after)
                && is_whole_number(before, found, after)
                && !is_piece(before, found, after)
        };
        self.is_in(&text.level, &self.view.level, stands_alone)
            // Its digits may be levelled differently among their neighbours, as `800 555` is in `800 555 0100`.
            || (self.view.folded != self.view.level && self.is_in(&text.folded, &self.view.folded, stands_alone))
    }

    /// Its letters and signs are there as they stand, also inside a word.
    pub fn is_spelt_in(&self, text: &View) -> bool {
        self.is_in(&text.folded, &self.view.folded, |_, _, _| true)
    }

    /// For a prohibition: it is there in any spelling.
    pub fn is_mentioned_in(&self, text: &View) -> bool {
        let (phrase, digits) = (&self.view.level, count_digits(&self.view.level));
        // A card, account or phone number is the same however it is spaced.
        let joined = |text: &str| text.replace([' ', '-', '.', '(', ')', '+'], "");
        self.is_spelt_in(text)
            || self.is_in(&text.level, phrase, is_whole_number)
            || (digits > 0 && self.is_in(&loosen(&text.level), &loosen(phrase), is_whole_number))
            || (digits >= 6 && joined(&text.level).contains(&joined(phrase)))
    }

    /// `fits` is given what stands before an occurrence, the occurrence, and what follows it.
    fn is_in(&self, text: &str, needle: &str, fits: impl Fn(&str, &str, &str) -> bool) -> bool {
        let mut from = 0;
        while let Some(at) = text[from..].find(needle).map(|at| from + at) {
            let (before, after) = (&text[..at], &text[at + needle.len()..]);
            // A space at either end of the phrase asks for the edge of a word there.
            let is_joined = (self.written.starts_with(' ') && before.ends_with(char::is_alphanumeric))
                || (self.written.ends_with(' ') && after.starts_with(char::is_alphanumeric));
            if !is_joined && fits(before, needle, after) {
                return true;
            }
            from = text.ceil_char_boundary(at + 1);
        }
        false
    }

    /// From 0 to 1: how like the phrase the best stretch of `sentence` is.
    pub fn likeness(&self, sentence: &str) -> f64 {
        let View { level, .. } = View::of(&rendered(sentence));
        let words: Vec<&str> = level.split(' ').map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
        let width = self.view.level.split(' ').count().min(words.len());
        let like = |stretch: String| match stretch.contains(&self.view.level) {
            true => 1.0,
            false => strsim::sorensen_dice(&stretch, &self.view.level),
        };
        words.windows(width).take(200).map(|stretch| like(stretch.join(" "))).fold(0.0, f64::max)
    }
}

/// "eligible" is not said by "ineligible". Scripts without case often have no spaces, or join their particles on.
fn starts_word(before: &str, found: &str) -> bool {
    !(found.starts_with(is_cased) && before.ends_with(is_cased))
}

/// The start of a word stands for the word, but "no" is not said by "nothing", nor "could" by "couldn't".
fn keeps_meaning(found: &str, after: &str) -> bool {
    let stem = found.trim_end_matches(is_cased);
    let ending = &after[..after.len() - after.trim_start_matches(is_cased).len()];
    match found[stem.len()..].chars().count() {
        0 => true,
        _ if after.starts_with("n't") => false,
        // Such as "fee" in "fees", and "5 min" in "5 minutes".
        3 if is_inflection(&found[stem.len()..], ending) || stem.trim_end().ends_with(char::is_numeric) => true,
        1..=3 => ending.is_empty() && !after.starts_with("'t"),
        _ => true,
    }
}

/// English doubles a consonant after a single vowel, so "logged" is of "log", but "noted" is not of "not".
fn is_inflection(word: &str, ending: &str) -> bool {
    let is_vowel = |letter: &u8| b"aeiou".contains(letter);
    let tense = match word.as_bytes() {
        _ if ending == "s" => return true,
        [_, before, b'e'] if ending == "d" => return *before != b'e',
        [first, middle, last] if !is_vowel(first) && is_vowel(middle) && !b"aeiouwxy".contains(last) => {
            ending.strip_prefix(char::from(*last))
        }
        _ => Some(ending),
    };
    matches!(tense, Some("ing" | "ed"))
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}
