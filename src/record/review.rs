//! What a person has said about a conversation's grading.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::secrets;
use crate::transcript::{Status, is_default};

/// Whether the verdict itself is right is the conversation's `label`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Review {
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
    #[serde(skip_serializing_if = "is_default")]
    pub criterion_marks: Vec<CriterionMark>,
    /// The label came with a log, and no one has looked at this verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub label_imported: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CriterionMark {
    pub key: String,
    /// Whether the criterion should have been met.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
}

/// One change to the marks of a verdict or, with a key, of one criterion.
#[derive(Clone, Debug)]
pub enum Mark {
    Label(Option<String>, Option<bool>),
    Note(Option<String>, String),
}

impl Review {
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        let all = [&self.note].into_iter().chain(self.criterion_marks.iter().map(|mark| &mark.note));
        all.map(String::as_str).filter(|note| !note.is_empty())
    }
}

impl Conversation {
    pub fn mark(&mut self, mark: Mark) {
        let (Mark::Label(key, _) | Mark::Note(key, _)) = &mark;
        self.review.label_imported &= !matches!(mark, Mark::Label(None, _));
        let marks = &mut self.review.criterion_marks;
        let (label, note) = match key {
            None => (&mut self.label, &mut self.review.note),
            Some(key) => {
                let at = marks.iter().position(|known| known.key == *key).unwrap_or(marks.len());
                marks.extend(
                    (at == marks.len()).then(|| CriterionMark { key: key.clone(), ..CriterionMark::default() }),
                );
                let CriterionMark { label, note, .. } = &mut marks[at];
                (label, note)
            }
        };
        match mark {
            Mark::Label(_, new) => *label = new,
            Mark::Note(_, new) => *note = secrets::mask(new.trim()),
        }
        self.review.criterion_marks.retain(|mark| mark.label.is_some() || !mark.note.is_empty());
    }

    /// How the verdict, or the criterion with this key, came out; the label that it was given; and its note.
    pub fn marks_of(&self, key: Option<&str>) -> (Status, Option<bool>, &str) {
        let Some(key) = key else { return (self.outcome.status, self.label, &self.review.note) };
        let status = self.outcome.judgement.as_ref().and_then(|judged| {
            Some(judged.criteria.iter().find(|criterion| criterion.key == key)?.status(judged.threshold))
        });
        let mark = self.review.criterion_marks.iter().find(|mark| mark.key == key);
        (status.unwrap_or_default(), mark.and_then(|mark| mark.label), mark.map_or("", |mark| &mark.note))
    }

    /// The verdict and each criterion that has a label or a note: its key, whether it was graded rightly, and the note.
    pub fn marks(&self) -> impl Iterator<Item = (Option<&str>, Option<bool>, &str)> {
        let keys = [None].into_iter().chain(self.review.criterion_marks.iter().map(|mark| Some(mark.key.as_str())));
        keys.filter_map(|key| {
            let (status, label, note) = self.marks_of(key);
            // A log's label is worth pointing out only where the verdict differs from it.
            let is_news = |is_right: &bool| !is_right || key.is_some() || !self.review.label_imported;
            let is_right = label.zip(status.passed()).map(|(label, passed)| label == passed).filter(is_news);
            (is_right.is_some() || !note.is_empty()).then_some((key, is_right, note))
        })
    }
}
