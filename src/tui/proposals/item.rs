//! One row of Proposals: a draft or a fix that waits for an answer, or a report that is only read.

use std::path::PathBuf;
use std::sync::Arc;

use super::jobs::Found;
use crate::compare::AgentDiff;
use crate::report::Account;
use crate::report::study::{self, StudyReport};
use crate::suite::outline;
use crate::text::sentence;
use crate::transcript::Status;
use crate::tui::widgets::text_box::TextBox;
use crate::workflow::{Draft, Fix, FixVerdict};

pub(super) struct Item {
    /// The suite that it is about.
    pub suite_file: Option<PathBuf>,
    /// The prompt that was played, and whether the suite has another now.
    pub prompt: Arc<str>,
    pub is_outdated: bool,
    pub status: Status,
    pub title: String,
    pub diff: AgentDiff,
    pub accounts: Vec<Account>,
    pub change: Option<Change>,
    pub answer: Option<Answer>,
}

pub(super) enum Change {
    /// With its YAML as the user has edited it.
    Draft(Box<Draft>, Box<TextBox>),
    Fix(Arc<Fix>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Answer {
    Accepted,
    /// It stays in the list, and can still be accepted.
    Dropped,
}

pub(super) fn remark(headline: String) -> Account {
    Account { status: Status::Ungraded, headline, rows: Vec::new() }
}

impl Item {
    pub fn new(status: Status, title: String, accounts: Vec<Account>) -> Self {
        Self {
            suite_file: None,
            prompt: "".into(),
            is_outdated: false,
            status,
            title,
            diff: AgentDiff::default(),
            accounts,
            change: None,
            answer: None,
        }
    }

    /// The last of them sums up the rest.
    pub fn all_of(found: Found) -> Vec<Self> {
        match found {
            Found::Coverage(coverage) => {
                let StudyReport { conclusion, accounts, .. } = study::of_coverage(&coverage, None);
                let status = if conclusion.status == Status::Pass { Status::Pass } else { Status::Incomplete };
                vec![Self::new(status, study::coverage_in_short(&coverage), accounts)]
            }
            Found::Drafts(drafts) => {
                let lines = study::dropped(&drafts).into_iter().chain(drafts.effort.notes.clone());
                let accounts = lines.chain([study::took(&drafts.effort)]).map(remark).collect();
                let summary = Self::new(Status::Ungraded, study::drafts_in_short(&drafts), accounts);
                drafts.drafts.into_iter().map(Self::of_draft).chain([summary]).collect()
            }
            Found::Fix(fix) => vec![Self::of_fix(*fix)],
        }
    }

    fn of_draft(draft: Draft) -> Self {
        let (account, text) = (study::of_draft(&draft), TextBox::new(draft.yaml.trim_end()));
        let item = Self::new(account.status, account.headline.clone(), vec![account]);
        Self { change: Some(Change::Draft(draft.into(), text.into())), ..item }
    }

    fn of_fix(fix: Fix) -> Self {
        let StudyReport { conclusion, mut accounts, diff, .. } = study::of_fix(&fix, Ok(Vec::new()));
        let Some(first) = accounts.first_mut().filter(|_| fix.verdict == FixVerdict::Fixed) else {
            let title = sentence(&format!("{}: {}", conclusion.word, conclusion.reason.unwrap_or_default()));
            return Self::new(conclusion.status, title, accounts);
        };
        // The screen shows whole conversations in place of the report's excerpts.
        first.rows = study::evidence(&fix);
        let title = first.headline.clone();
        Self { diff, change: Some(Change::Fix(fix.into())), ..Self::new(Status::Pass, title, accounts) }
    }

    pub fn is_waiting(&self) -> bool {
        self.change.is_some() && self.answer.is_none()
    }

    /// As it has been edited, if that can be read.
    pub fn draft_id(&self) -> Option<String> {
        let Some(Change::Draft(draft, text)) = &self.change else { return None };
        let edited = outline(&format!("scenarios:\n{}", text.text())).scenarios.pop();
        Some(edited.map_or_else(|| draft.id.clone(), |(id, _)| id))
    }

    /// Words a draft for its text as it stands, since its plays were of the text that the author wrote and of that prompt.
    pub fn follow_edit(&mut self) {
        let (Some(Change::Draft(draft, text)), Some(id)) = (&self.change, self.draft_id()) else { return };
        let mut account = study::of_draft(draft);
        if text.text().trim_end() != draft.yaml.trim_end() {
            account.rows.retain(|(label, _)| *label == "Rule");
            (account.status, account.headline) = (Status::Ungraded, format!("{id} is edited, and untested"));
        } else if self.is_outdated {
            (account.status, account.headline) = (Status::Ungraded, format!("{id} was played with an earlier prompt"));
        }
        (self.status, self.title, self.accounts) = (account.status, account.headline.clone(), vec![account]);
    }
}
