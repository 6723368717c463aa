//! Finds a phrase in what was said and called, in the reasons for a verdict, and in a person's notes.

use regex::{Regex, RegexBuilder};

use super::{Conversation, Place};
use crate::text::excerpt;
use crate::transcript::Transcript;

/// A phrase, whatever its case and however its words are spaced, quoted or emphasised.
#[derive(Clone, Debug)]
pub struct Search {
    phrase: Regex,
    longest_word: String,
}

/// A place that has the phrase. Its `reason` is the words around it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    /// "user", "agent", a tool's name, "reason" or "note".
    pub who: String,
    pub place: Place,
}

impl Search {
    /// `None` when there is nothing to look for.
    pub fn new(text: &str) -> Option<Self> {
        let text: String = text.chars().take(500).collect();
        let word = |word: &str| regex::escape(&word.replace('’', "'")).replace('\'', "['’]");
        let pattern = text.split_whitespace().map(word).collect::<Vec<_>>().join(r"[*_`]*\s+[*_`]*");
        let longest_word = text.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len())?.into();
        Some(Self {
            phrase: RegexBuilder::new(&pattern).case_insensitive(true).build().ok().filter(|_| !pattern.is_empty())?,
            longest_word,
        })
    }

    /// Letters that stand as they are in any JSON that holds the phrase.
    pub fn clue(&self) -> &str {
        &self.longest_word
    }

    pub fn in_transcript(&self, transcript: &Transcript) -> Vec<Hit> {
        let mut hits = Vec::new();
        for (index, turn) in transcript.turns.iter().enumerate() {
            let mut look = |who: &str, text: &str| self.hit(who, Some(index), text).map(|hit| hits.push(hit));
            look("user", &turn.user);
            for step in &turn.steps {
                step.all_words().for_each(|words| _ = look("agent", words));
                for call in &step.calls {
                    look(&call.name, &format!("{} {}", call.name, call.args_text()))
                        .or_else(|| look(&call.name, &call.answer.as_ref()?.content()));
                }
            }
        }
        hits
    }

    pub fn in_result(&self, played: &Conversation) -> Vec<Hit> {
        let outcome = &played.outcome;
        let checks = outcome.checks.iter().map(|check| (check.turn, check.reason.as_str()));
        let criteria = outcome.judgement.iter().flat_map(|judged| &judged.criteria).flat_map(|scored| {
            let texts = [Some(&scored.reasoning), scored.rule.as_ref().map(|rule| &rule.text)];
            texts.into_iter().flatten().map(|text| (scored.evidence.first().map(|quote| quote.turn), text.as_str()))
        });
        let reasons = checks.chain(criteria).chain(outcome.error.iter().map(|fault| (None, fault.message.as_str())));
        let notes = played.review.notes().filter_map(|note| self.hit("note", None, note));
        notes.chain(reasons.filter_map(|(turn, text)| self.hit("reason", turn, text))).collect()
    }

    /// It may read the transcript from the disk.
    pub fn finds(&self, played: &Conversation) -> anyhow::Result<bool> {
        Ok(!self.in_result(played).is_empty() || !self.in_transcript(&*played.read_transcript()?).is_empty())
    }

    fn hit(&self, who: &str, turn: Option<usize>, text: &str) -> Option<Hit> {
        const BEFORE: usize = 24;
        let found = self.phrase.find(text)?;
        let from = text.floor_char_boundary(found.start().saturating_sub(BEFORE));
        let from =
            if from == 0 { 0 } else { text[from..found.start()].find(' ').map_or(from, |space| from + space + 1) };
        let around = format!("{}{}", if from > 0 { "…" } else { "" }, excerpt(&text[from..], 200));
        Some(Hit { who: who.into(), place: Place { turn, quote: Some(found.as_str().into()), reason: around } })
    }
}
