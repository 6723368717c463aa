//! A run and what it was compared with, ready to be reported.

use anyhow::Result;

use super::output::{Format, Output};
use crate::compare::Comparison;
use crate::record::Run;
use crate::report::{Purpose, Subject, Versus};
use crate::store::{Lease, Store};

pub struct Played {
    pub run: Run,
    against: Option<(Run, Comparison, Purpose)>,
    /// The lease keeps them from being pruned before they are reported.
    old_replays: Option<(Run, Option<Lease>)>,
}

impl Played {
    pub fn load(store: &Store, run: Run, against: Option<(Run, Comparison, Purpose)>, output: &Output) -> Result<Self> {
        let replays = against.as_ref().and_then(|(_, comparison, _)| comparison.replays.as_ref()?.old_run_id.as_ref());
        let load = |id: &String| anyhow::Ok((store.run(id)?, store.lease(id).unwrap_or_default()));
        // No other format shows them.
        let old_replays = replays.filter(|_| output.wants(Format::Html)).map(load).transpose()?;
        Ok(Self { run, against, old_replays })
    }

    pub fn subject(&self) -> Subject<'_> {
        let old_replays = self.old_replays.as_ref().map(|(run, _)| run);
        let versus = self.against.as_ref().map(|(old, comparison, purpose)| Versus {
            old,
            old_replays,
            comparison,
            purpose: *purpose,
        });
        Subject { run: &self.run, versus }
    }
}
