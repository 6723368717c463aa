//! A run and what it was compared with, ready to be reported.

use anyhow::Result;

use super::output::{Format, Output};
use crate::compare::Comparison;
use crate::record::Run;
use crate::report::{Purpose, Subject, Versus};
use crate::store::Store;

/// A run and what it was compared with, holding the transcripts that its reports need.
pub struct Played {
    pub run: Run,
    against: Option<(Run, Comparison, Purpose)>,
    old_replays: Option<Run>,
}

impl Played {
    pub fn load(
        store: &Store,
        run: Run,
        mut against: Option<(Run, Comparison, Purpose)>,
        output: &Output,
    ) -> Result<Self> {
        // A run that was read from a file belongs to no project, and already has all that there is.
        let whole = |run: &Run| (!run.header.project.is_empty()).then(|| store.run_with_transcripts(&run.header.id));
        let (mut old_replays, mut needs_words) = (None, !output.is_only_text());
        if let Some((old, comparison, purpose)) = &mut against {
            if output.wants(Format::Html) {
                *old = whole(old).transpose()?.unwrap_or_else(|| old.clone());
                let id = comparison.replays.as_ref().and_then(|replays| replays.old_run_id.as_deref());
                old_replays = id.map(|id| store.run_with_transcripts(id)).transpose()?;
            } else if *purpose == Purpose::Compare {
                needs_words = output.wants(Format::Junit);
            }
        }
        let run = if needs_words { whole(&run).transpose()?.unwrap_or(run) } else { run };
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
