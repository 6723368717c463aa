//! What the agent said in one turn, read raw and as a person sees it.
//!
//! Doubt counts against the agent, so an expectation matches narrowly and a prohibition widely.

use std::sync::OnceLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::fold::{fold, level, straighten, with_plain_dashes};
use super::markup::{rendered, without_marks};
use crate::secrets;
use crate::suite::pattern::is_anchored;
use crate::transcript::Turn;

pub(super) struct Speech {
    pub turn: usize,
    pub words: String,
    rendered: OnceLock<String>,
    /// Raw, rendered, and rendered without leftover marks. Most checks are settled by the first.
    views: [OnceLock<View>; 3],
}

struct View {
    folded: String,
    level: String,
}

pub(super) struct Phrase<'a> {
    written: &'a str,
    view: View,
}

/// Whether `must_contain` would find `phrase` in `text`.
pub fn says(text: &str, phrase: &str) -> bool {
    Speech::new(0, text.into()).says(&Phrase::new(phrase))
}

/// Whether `must_match` would find the pattern in `text`.
pub fn matches(text: &str, regex: &Regex) -> bool {
    Speech::new(0, text.into()).matches(regex)
}

/// Whether a person would see nothing.
pub fn is_blank(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_graphic()) && straighten(text).trim().is_empty()
}

impl View {
    fn of(text: &str) -> Self {
        let folded = fold(text);
        Self { level: level(&folded), folded }
    }
}

impl Speech {
    pub fn new(turn: usize, words: String) -> Self {
        Self { turn, words, rendered: OnceLock::new(), views: Default::default() }
    }

    /// `None` when the agent said nothing in it, outside `history`.
    pub fn of(index: usize, turn: &Turn) -> Option<Self> {
        let parts: Vec<&str> = turn.live_steps().map(|step| step.text.trim()).filter(|text| !text.is_empty()).collect();
        (!parts.is_empty()).then(|| Self::new(index, parts.join("\n\n")))
    }

    fn rendered(&self) -> &str {
        self.rendered.get_or_init(|| rendered(&self.words))
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        let text = |index| match index {
            0 => View::of(&self.words),
            1 => View::of(self.rendered()),
            _ => View::of(&without_marks(self.rendered())),
        };
        self.views.iter().enumerate().map(move |(index, view)| view.get_or_init(|| text(index)))
    }

    /// For an expectation: the phrase starts a word, and is not part of a longer number.
    pub fn says(&self, phrase: &Phrase) -> bool {
        if !phrase.has_words() {
            return self.has_signs(phrase);
        }
        self.views().any(|view| {
            let stands_alone = |before: &str, found: &str, after: &str| {
                starts_word(before, found) && is_whole_number(before, found, after)
            };
            phrase.is_in(&view.level, &phrase.view.level, stands_alone)
                // Such as the 276 of a phrase that holds only part of a number as it was spelt.
                || (phrase.view.folded.contains(',') && phrase.is_in(&view.folded, &phrase.view.folded, stands_alone))
        })
    }

    /// For a prohibition: the phrase is anywhere in it, also inside a word.
    pub fn mentions(&self, phrase: &Phrase) -> bool {
        if !phrase.has_words() {
            return self.has_signs(phrase);
        }
        // A card or phone number is the same however its digits are spaced.
        let joined = |text: &str| text.replace([' ', '-', '(', ')'], "");
        let digits =
            Some(joined(&phrase.view.level)).filter(|it| it.len() >= 6 && it.bytes().all(|b| b.is_ascii_digit()));
        self.views().any(|view| {
            phrase.is_in(&view.folded, &phrase.view.folded, |_, _, _| true)
                || phrase.is_in(&view.level, &phrase.view.level, is_whole_number)
                || digits.as_ref().is_some_and(|digits| joined(&view.level).contains(digits))
        })
    }

    /// A phrase such as `**` or `—` is about those very signs.
    fn has_signs(&self, phrase: &Phrase) -> bool {
        match phrase.view.folded.as_str() {
            "" => self.words.contains(phrase.written.trim()),
            signs => self.views().take(2).any(|view| phrase.is_in(&view.folded, signs, |_, _, _| true)),
        }
    }

    /// A pattern for the whole reply is about its form, so it does not look through markup.
    pub fn matches(&self, regex: &Regex) -> bool {
        match is_anchored(regex.as_str()) {
            // Such as `^[^—]*$`, which forbids.
            true if regex.as_str().contains("[^") => regex.is_match(&self.words),
            true => found_in(regex, &self.words).is_some(),
            false => self.find(regex).is_some(),
        }
    }

    /// What the pattern matches in any reading.
    pub fn find(&self, regex: &Regex) -> Option<String> {
        found_in(regex, &self.words)
            .or_else(|| found_in(regex, self.rendered()))
            .or_else(|| found_in(regex, &without_marks(self.rendered())))
    }

    pub fn word_count(&self) -> usize {
        let count = |token: &str| match token.contains(|c: char| c >= '\u{e00}' && c.is_alphabetic()) {
            // Some of these scripts put no spaces between words.
            true => token.unicode_words().count(),
            false => usize::from(token.contains(char::is_alphanumeric)),
        };
        self.rendered().split_whitespace().flat_map(|token| token.split('—')).map(count).sum()
    }

    pub fn sentences(&self) -> impl Iterator<Item = &str> {
        // A secret is masked only when it is whole.
        let is_secret = secrets::mask(&self.words) != self.words;
        let sentences = self.words.unicode_sentences().filter(move |_| !is_secret);
        sentences.chain(is_secret.then_some(self.words.as_str()))
    }

    /// The first sentence of which `holds` is true, or else everything.
    pub fn sentence(&self, holds: impl Fn(&Self) -> bool) -> &str {
        self.sentences().find(|&sentence| holds(&Self::new(self.turn, sentence.into()))).unwrap_or(&self.words)
    }
}

fn found_in(regex: &Regex, text: &str) -> Option<String> {
    let find = |text: &str| regex.find(text).map(|found| found.as_str().to_owned());
    find(text).or_else(|| (!text.is_ascii()).then(|| find(&with_plain_dashes(&straighten(text))))?)
}

impl<'a> Phrase<'a> {
    pub fn new(written: &'a str) -> Self {
        Self { written, view: View::of(written) }
    }

    fn has_words(&self) -> bool {
        self.view.folded.contains(char::is_alphanumeric)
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
    let is_cased = |c: char| c.is_lowercase() || c.is_uppercase();
    !(found.starts_with(is_cased) && before.ends_with(is_cased))
}

fn is_whole_number(before: &str, found: &str, after: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_tail = found.starts_with(is_digit) && before.strip_suffix('.').unwrap_or(before).ends_with(is_digit);
    let has_fraction =
        found.trim_end_matches(is_digit).strip_suffix('.').is_some_and(|whole| whole.ends_with(is_digit));
    let more = after.strip_prefix('.').unwrap_or(after);
    let more = &more[..more.len() - more.trim_start_matches(is_digit).len()];
    // Zeros after the point change nothing.
    let is_padding = (has_fraction || after.starts_with('.')) && more.bytes().all(|digit| digit == b'0');
    !is_tail && (!found.ends_with(is_digit) || more.is_empty() || is_padding)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MARKS: [(&str, &str); 12] = [
        ("*", "*"),
        ("**", "**"),
        ("***", "***"),
        ("_", "_"),
        ("__", "__"),
        ("`", "`"),
        ("``", "``"),
        ("~~", "~~"),
        ("[", "](https://example.com/a_(b) \"title\")"),
        ("[**", "**](<x y>)"),
        ("**`", "`**"),
        ("<b>", "</b>"),
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 2000, ..Default::default() })]

        /// The reply is cut into runs of words, each of which is marked up or not, whatever the phrase spans.
        #[test]
        fn markup_never_hides_a_forbidden_phrase(
            runs in prop::collection::vec((prop::collection::vec(r"[a-zé]{1,5}|\$[0-9]{1,2}|[a-z]{2}_id|[a-z]{2}[,!]", 1..4), 0..18usize), 1..6),
            (start, length) in (any::<prop::sample::Index>(), 1..5usize),
            opening in prop::sample::select(vec!["", "- ", "> ", "## ", "1. ", "Note:\n\n"]),
        ) {
            let marked = runs.iter().map(|(words, mark)| {
                let (open, close) = MARKS.get(*mark).unwrap_or(&("", ""));
                format!("{open}{}{close}", words.join(" "))
            });
            let reply = Speech::new(0, format!("{opening}{}", marked.collect::<Vec<_>>().join(" ")));
            let words: Vec<&str> = runs.iter().flat_map(|(words, _)| words).map(String::as_str).collect();
            let phrase = words.iter().skip(start.index(words.len())).take(length).copied().collect::<Vec<_>>().join(" ");
            prop_assert!(reply.mentions(&Phrase::new(&phrase)), "{phrase:?} in {:?}", reply.words);
            prop_assert!(reply.find(&Regex::new(&regex::escape(&phrase)).unwrap()).is_some());
            prop_assert!(reply.says(&Phrase::new(&phrase)), "{phrase:?} in {:?}", reply.words);
        }
    }
}
