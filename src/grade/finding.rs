//! What came of one check, before it is given the check's name.

use crate::text::excerpt;
use crate::transcript::{CheckResult, Status};

pub(super) struct Finding {
    status: Status,
    reason: String,
    turn: Option<usize>,
}

impl Finding {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), turn: None }
    }

    pub fn of(passed: bool, reason: impl Into<String>) -> Self {
        Self::new(Status::of(passed), reason)
    }

    pub fn pass(reason: impl Into<String>) -> Self {
        Self::of(true, reason)
    }

    pub fn fail(reason: impl Into<String>) -> Self {
        Self::of(false, reason)
    }

    /// The check could not be decided.
    pub fn error(reason: impl Into<String>) -> Self {
        Self::new(Status::Error, reason)
    }

    pub fn passed(&self) -> bool {
        self.status == Status::Pass
    }

    /// Makes a failure an error, since it may not be one.
    pub fn doubted(self, why: &str) -> Self {
        match self.status {
            Status::Fail => Self::error(format!("{why}: {}", self.reason)).at(self.turn),
            _ => self,
        }
    }

    /// The index of the turn to look at.
    pub fn at(self, turn: impl Into<Option<usize>>) -> Self {
        Self { turn: turn.into(), ..self }
    }

    pub fn named(self, name: &str, subject: &str) -> CheckResult {
        let subject = excerpt(subject, 200);
        CheckResult { name: name.into(), subject, status: self.status, reason: self.reason, turn: self.turn }
    }
}
