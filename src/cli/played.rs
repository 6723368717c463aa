//! A run and what it was compared with, ready to be reported.

use anyhow::Result;

use super::output::{Format, Output};
use crate::compare::Comparison;
use crate::record::Run;
use crate::report::{Purpose, Subject, Versus};
use crate::store::Store;

pub struct Played {
    pub run: Run,
    against: Option<(Run, Comparison, Purpose)>,
    old_replays: Option<Run>,
}

impl Played {
    pub fn load(store: &Store, run: Run, against: Option<(Run, Comparison, Purpose)>, output: &Output) -> Result<Self> {
        let replays = against.as_ref().and_then(|(_, comparison, _)| comparison.replays.as_ref()?.old_run_id.as_ref());
        // No other format shows them.
        let old_replays = replays.filter(|_| output.wants(Format::Html)).map(|id| store.run(id)).transpose()?;
        Ok(Self { run, against, old_replays })
    }

    pub fn subject(&self) -> Subject<'_> {
        let old_replays = self.old_replays.as_ref();
        let versus = self.against.as_ref().map(|(old, comparison, purpose)| Versus {
            old,
            old_replays,
            comparison,
            purpose: *purpose,
        });
        Subject { run: &self.run, versus }
    }
}
