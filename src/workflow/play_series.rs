//! Plays the runs of one command in turn, and compares each with its baseline or its first rival.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    BlameObserver, Blaming, Entry, GateObserver, GatePlan, Observer, Plan, RunOptions, Series, TrustRequest, Workflows,
    compare_runs,
};
use crate::compare::{Blame, Comparison};
use crate::record::Run;
use crate::store::Lease;
use crate::suite::Suite;
use crate::transcript::Status;

/// A front end's part in a series. Each observer is dropped when its work is over.
pub trait SeriesObserver {
    fn playing(&self, plan: &Plan) -> Arc<dyn Observer>;

    fn settling(&self, plan: &GatePlan) -> Arc<dyn GateObserver>;

    fn blaming(&self) -> Arc<dyn BlameObserver>;

    /// Succeeds if the user agrees.
    fn ask(&self, request: &TrustRequest) -> Result<()>;
}

/// What a run was compared with.
pub enum Against {
    Baseline(Run, Comparison, Option<Blame>),
    /// The first candidate for the same suite.
    Rival(Run, Comparison),
}

pub struct PlayedSeries {
    /// Never empty.
    pub runs: Vec<(Run, Option<Against>)>,
    /// The suite of each run that was not reached.
    pub unplayed: Vec<String>,
    /// What ended the series. The runs before it have been paid for, so they are to be reported all the same.
    pub failure: Option<anyhow::Error>,
    /// The runs must still be there when they are reported.
    _leases: Vec<Arc<Lease>>,
}

impl Workflows {
    /// Stops after a run that was stopped or cancelled.
    pub async fn play_series(
        &self,
        series: &Series<'_>,
        entries: Vec<Entry<'_>>,
        observer: &impl SeriesObserver,
        cancel: &CancellationToken,
    ) -> Result<PlayedSeries> {
        let _leases = entries.iter().map(|entry| entry.plan.lease.clone()).collect();
        let mut planned: Vec<String> = entries.iter().map(|entry| entry.suite.name.clone()).collect();
        let (mut runs, mut failure) = (Vec::new(), None);
        for entry in entries {
            match self.play_entry(series, entry, &runs, observer, cancel).await {
                Ok(played) => runs.push(played),
                Err(error) if runs.is_empty() => return Err(error),
                Err(error) => failure = Some(error),
            }
            if failure.is_some() || cancel.is_cancelled() || runs.iter().any(|(run, _)| run.header.stopped.is_some()) {
                break;
            }
        }
        Ok(PlayedSeries { unplayed: planned.split_off(runs.len()), runs, failure, _leases })
    }

    async fn play_entry(
        &self,
        series: &Series<'_>,
        Entry { suite, options, plan }: Entry<'_>,
        earlier: &[(Run, Option<Against>)],
        observer: &impl SeriesObserver,
        cancel: &CancellationToken,
    ) -> Result<(Run, Option<Against>)> {
        if let Some(old) = series.baselines.of(suite).filter(|_| series.blaming == Blaming::Only)
            && let Some(run) = self.latest_like(&plan)?
        {
            let comparison = compare_runs(&self.store, old, &run)?;
            let blame = self.blame_or_say_why(suite, [old, &run], &comparison, &options, observer, cancel).await;
            return Ok((run, Some(Against::Baseline(old.clone(), comparison, Some(blame)))));
        }
        let playing = observer.playing(&plan);
        let run = self.play(plan, playing, cancel).await?;
        if let Some(fault) = only_fault(&run).filter(|_| earlier.is_empty() && series.fails_on_only_fault) {
            anyhow::bail!("{fault}");
        }
        let Some(old) = series.baselines.of(suite) else {
            let first = earlier.iter().map(|(run, _)| run).find(|first| first.header.suite == run.header.suite);
            let against = first.map(|first| Against::Rival(first.clone(), Comparison::of(first, &run)));
            return Ok((run, against));
        };
        let plan_gate = || self.plan_gate(suite, [old, &run], &options, series.confirm_fixes);
        let comparison = match self.with_trust(|request| observer.ask(request), plan_gate) {
            Ok(plan) => {
                let settling = observer.settling(&plan);
                self.settle(plan, settling, cancel).await?
            }
            // The run has been paid for, so it is reported all the same.
            Err(error) => {
                let mut stored = Comparison::of(old, &run);
                stored.notes.push(format!("Nothing could be replayed: {error:#}."));
                stored
            }
        };
        let blame = match series.blaming {
            Blaming::No => None,
            _ => Some(self.blame_or_say_why(suite, [old, &run], &comparison, &options, observer, cancel).await),
        };
        Ok((run, Some(Against::Baseline(old.clone(), comparison, blame))))
    }

    /// The run and the gate have been paid for, so they are reported whatever goes wrong here.
    async fn blame_or_say_why(
        &self,
        suite: &Suite,
        runs: [&Run; 2],
        comparison: &Comparison,
        options: &RunOptions,
        observer: &impl SeriesObserver,
        cancel: &CancellationToken,
    ) -> Blame {
        let blamed = async {
            let plan =
                self.with_trust(|request| observer.ask(request), || self.plan_blame(suite, runs, comparison, options))?;
            anyhow::Ok(self.blame(plan, observer.blaming(), cancel).await?)
        };
        blamed.await.unwrap_or_else(|error| Blame { stopped: Some(format!("{error:#}")), ..Blame::default() })
    }
}

/// The error that stopped a run before anything was decided.
fn only_fault(run: &Run) -> Option<&str> {
    let [only] = &run.conversations[..] else { return None };
    let message = only.outcome.error.as_ref().map(|fault| fault.message.as_str());
    message.filter(|_| only.outcome.status == Status::Error && message == run.header.stopped.as_deref())
}
