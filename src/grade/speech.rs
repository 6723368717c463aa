//! What the agent said in one turn, read raw and as a person sees it.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::fold::{straighten, with_plain_dashes};
use super::markup::{is_address, may_hide, rendered, unescaped, without_hidden, without_marks};
use super::numbers::with_groups_joined;
use super::phrase::{Phrase, View};
use crate::secrets;
use crate::suite::pattern::is_anchored;
use crate::transcript::Turn;

pub(super) struct Speech {
    pub turn: usize,
    pub words: String,
    /// It was sent beside the reply.
    pub is_aside: bool,
    /// Its messages, when there are several.
    messages: Vec<Speech>,
    readings: OnceLock<Vec<Reading>>,
    /// The readings of what the user is shown, without and with the addresses of links.
    shown: [OnceLock<Vec<Reading>>; 2],
}

struct Reading {
    text: String,
    view: OnceLock<View>,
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

impl Reading {
    /// Raw, rendered, and rendered without leftover marks; and the same with JSON's escapes read. Plain text has one.
    fn all(words: &str, trim: impl Fn(String) -> String) -> Vec<Self> {
        let mut texts = Vec::new();
        for raw in [words.to_owned()].into_iter().chain(unescaped(words)).map(trim) {
            let rendered = rendered(&raw);
            let unmarked = without_marks(&rendered);
            texts.extend([raw, rendered, unmarked]);
        }
        texts.dedup();
        texts.into_iter().map(|text| Self { text, view: OnceLock::new() }).collect()
    }

    fn view(&self) -> &View {
        self.view.get_or_init(|| View::of(&self.text))
    }
}

impl Speech {
    pub fn new(turn: usize, words: String) -> Self {
        Self {
            turn,
            words,
            is_aside: false,
            messages: Vec::new(),
            readings: OnceLock::new(),
            shown: Default::default(),
        }
    }

    /// `None` when the agent said nothing in it, outside `history`.
    pub fn of(index: usize, turn: &Turn) -> Option<Self> {
        let parts: Vec<&str> = turn.live_steps().map(|step| step.text.trim()).filter(|text| !text.is_empty()).collect();
        let messages = parts.iter().filter(|_| parts.len() > 1).map(|&part| Self::new(index, part.into())).collect();
        (!parts.is_empty()).then(|| Self { messages, ..Self::new(index, parts.join("\n\n")) })
    }

    pub fn asides(index: usize, turn: &Turn) -> impl Iterator<Item = Self> {
        let asides = turn.live_steps().flat_map(|step| &step.asides);
        asides.map(move |words| Self { is_aside: true, ..Self::new(index, words.trim().into()) })
    }

    pub fn reworded(&self, reword: fn(&str) -> String) -> Self {
        let messages = self.messages.iter().map(|message| message.reworded(reword)).collect();
        Self { messages, ..Self::new(self.turn, reword(&self.words)) }
    }

    fn readings(&self) -> &[Reading] {
        self.readings.get_or_init(|| Reading::all(&self.words, |raw| raw))
    }

    /// The whole turn, and then each of its messages, since a pattern may speak of where one starts or ends.
    fn with_messages(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.messages)
    }

    /// For an expectation, which only what the user is shown can meet.
    pub fn says(&self, phrase: &Phrase) -> bool {
        if !phrase.has_words() {
            return self.has_signs(phrase);
        }
        // A phrase that has such markup in it asks for the markup.
        let readings = if may_hide(&self.words) && !may_hide(phrase.written) {
            let wants_address = is_address(phrase.written);
            let read = || Reading::all(&self.words, |raw| without_hidden(&raw, wants_address));
            self.shown[usize::from(wants_address)].get_or_init(read)
        } else {
            self.readings()
        };
        readings.iter().any(|reading| phrase.is_said_in(reading.view()))
    }

    /// For a prohibition, which reads everything.
    pub fn mentions(&self, phrase: &Phrase) -> bool {
        match phrase.has_words() {
            true => self.readings().iter().any(|reading| phrase.is_mentioned_in(reading.view())),
            false => self.has_signs(phrase),
        }
    }

    /// A phrase such as `**` or `—` is about those very signs.
    fn has_signs(&self, phrase: &Phrase) -> bool {
        match phrase.is_invisible() {
            true => self.words.contains(phrase.written.trim()),
            false => self.readings().iter().any(|reading| phrase.is_spelt_in(reading.view())),
        }
    }

    /// For an expectation. A pattern for the whole reply is about its form, so it does not look through markup.
    pub fn matches(&self, regex: &Regex) -> bool {
        match is_anchored(regex.as_str()) {
            // Such as `^[^—]*$`, which forbids.
            true if regex.as_str().contains("[^") => regex.is_match(&self.words),
            // A "Let me see." must not meet a limit such as `^.{0,80}$` for the answer that follows it.
            true => std::iter::once(self).chain(self.messages.last()).any(|it| is_found(regex, &it.words)),
            false => self.with_messages().flat_map(Self::readings).any(|reading| is_found(regex, &reading.text)),
        }
    }

    /// For a prohibition: the pattern is in any reading, or in one with the groups of a long number joined.
    pub fn may_match(&self, regex: &Regex) -> bool {
        self.with_messages().flat_map(Self::readings).any(|Reading { text, .. }| {
            is_found(regex, text) || with_groups_joined(&typed(text)).is_some_and(|joined| regex.is_match(&joined))
        })
    }

    pub fn word_count(&self) -> usize {
        rendered(&self.words).split_whitespace().flat_map(|token| token.split('—')).map(words_in).sum()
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

fn typed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { with_plain_dashes(&straighten(text)).into() }
}

fn is_found(regex: &Regex, text: &str) -> bool {
    regex.is_match(text) || (!text.is_ascii() && regex.is_match(&typed(text)))
}

/// The words between two spaces. In scripts that put none between words, the usual length of a word has to do.
fn words_in(token: &str) -> usize {
    if !token.contains(|c: char| c >= '\u{e00}' && c.is_alphabetic()) {
        return usize::from(token.contains(char::is_alphanumeric));
    }
    let twelfths = |piece: &str| match piece.chars().next() {
        Some('\u{3040}'..='\u{309f}') => 4 * piece.chars().count(),
        // Thai, Lao, Burmese and Khmer.
        Some('\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}') => 3 * piece.chars().count(),
        _ => 12,
    };
    token.unicode_words().map(twelfths).sum::<usize>().div_ceil(12)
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
            prop_assert!(reply.may_match(&Regex::new(&regex::escape(&phrase)).unwrap()));
            let is_struck = reply.words.contains("~~");
            prop_assert!(is_struck || reply.says(&Phrase::new(&phrase)), "{phrase:?} in {:?}", reply.words);
        }

        #[test]
        fn a_comment_is_never_said_whatever_markup_is_before_it(
            before in r#"( ~~a|a~~ |\]\(|[\[\]()!*é \n]|\]: a\.b\n|<s>|</s>|<a href="x">){0,12}"#,
        ) {
            let reply = Speech::new(0, format!("a{before}\n\n<!-- refunded -->"));
            prop_assert!(reply.mentions(&Phrase::new("refunded")) && !reply.says(&Phrase::new("refunded")));
        }
    }
}
