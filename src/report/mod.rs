//! A run or a comparison as text, JSON, JUnit, Markdown, HTML or CSV.

pub mod baseline;
pub mod blame;
pub mod calibration;
pub mod comparison;
pub mod csv;
pub mod file;
pub mod grid;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod pen;
pub mod study;
pub mod text;
pub mod wording;

use crate::compare::{Blame, Comparison};
use crate::record::Run;
use crate::transcript::Status;

/// What one part of a report is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub run: &'a Run,
    pub versus: Option<Versus<'a>>,
}

#[derive(Clone, Copy)]
pub struct Versus<'a> {
    pub old: &'a Run,
    /// The replays of the baseline's agent, whose transcripts are shown where `old` has none.
    pub old_replays: Option<&'a Run>,
    pub comparison: &'a Comparison,
    pub blame: Option<&'a Blame>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// The comparison is what was asked for.
    Compare,
    /// It decides whether the run passes.
    Gate,
    /// What blame found is what was asked for.
    Blame,
    /// It is shown beside a run that stands on its own results.
    Rival,
}

/// A headline, and below it rows that each have a label.
pub struct Account {
    pub status: Status,
    pub headline: String,
    pub rows: Vec<(&'static str, String)>,
}

/// The last word on a subject.
#[derive(Clone, serde::Serialize)]
pub struct Conclusion {
    pub exit_code: u8,
    /// Such as "pass" or "regressed".
    #[serde(skip)]
    pub word: &'static str,
    pub status: Status,
    pub reason: Option<String>,
}

impl<'a> From<&'a Run> for Subject<'a> {
    fn from(run: &'a Run) -> Self {
        Self { run, versus: None }
    }
}

impl Subject<'_> {
    pub fn conclusion(&self) -> Conclusion {
        let Some(Versus { comparison, purpose, blame, .. }) =
            self.versus.filter(|versus| versus.purpose != Purpose::Rival)
        else {
            let (status, reason) = self.run.verdict();
            return Conclusion { exit_code: self.run.header.exit_code(), word: status.name(), status, reason };
        };
        if let Some(blame) = blame.filter(|_| purpose == Purpose::Blame) {
            return blame::conclusion(blame, comparison);
        }
        match (purpose, comparison.gate(self.run)) {
            (Purpose::Gate, (exit_code, reason @ Some(_))) => {
                let status = match self.run.header.status {
                    Status::Incomplete => Status::Incomplete,
                    _ if exit_code == 1 => Status::Fail,
                    _ => Status::Error,
                };
                Conclusion { exit_code, word: status.name(), status, reason }
            }
            _ => Conclusion::of(comparison),
        }
    }

    fn blamed(&self) -> Vec<Account> {
        self.versus.and_then(|versus| versus.blame).map(blame::accounts).unwrap_or_default()
    }

    /// The comparison's own verdict, when the conclusion is something else.
    pub fn aside(&self) -> Option<Conclusion> {
        Some(Conclusion::of(self.versus?.comparison)).filter(|verdict| verdict.word != self.conclusion().word)
    }
}

impl Conclusion {
    fn of(comparison: &Comparison) -> Self {
        let (verdict, reason) = (comparison.verdict, Some(comparison.reason.clone()));
        Self { exit_code: verdict.exit_code(), word: verdict.name(), status: verdict.status(), reason }
    }
}
