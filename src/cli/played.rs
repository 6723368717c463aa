//! A run and what it was compared with, ready to be reported.

use super::output::{Format, Output};
use crate::compare::{Blame, Comparison};
use crate::record::Run;
use crate::report::{Purpose, Subject, Versus};
use crate::store::Store;

pub struct Played {
    run: Run,
    against: Option<(Run, Comparison, Purpose)>,
    old_replays: Option<Run>,
    blame: Option<Blame>,
}

impl Played {
    pub fn load(store: &Store, run: Run, against: Option<(Run, Comparison, Purpose)>, output: &Output) -> Self {
        let replays = against.as_ref().and_then(|(_, comparison, _)| comparison.replays.as_ref()?.old_run_id.as_ref());
        // No other format shows them, and a report is not worth losing if they have just been pruned.
        let old_replays = replays.filter(|_| output.wants(Format::Html)).and_then(|id| store.run(id).ok());
        Self { run, against, old_replays, blame: None }
    }

    pub fn with_blame(self, blame: Option<Blame>) -> Self {
        Self { blame, ..self }
    }

    pub fn subject(&self) -> Subject<'_> {
        let old_replays = self.old_replays.as_ref();
        let versus = self.against.as_ref().map(|(old, comparison, purpose)| Versus {
            old,
            old_replays,
            comparison,
            blame: self.blame.as_ref(),
            purpose: *purpose,
        });
        Subject { run: &self.run, versus }
    }
}
