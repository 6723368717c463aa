//! The part of `etude run` that `--baseline` adds.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::trust::asking_for_trust;
use crate::compare::Comparison;
use crate::record::{Conversation, Run};
use crate::suite::Suite;
use crate::text::{count, printable, some_of};
use crate::workflow::{GateObserver, Observer, RunOptions, Workflows};

/// Settles the comparison of a finished run, with its progress on stderr.
pub async fn settle(
    workflows: &Workflows,
    suite: &Suite,
    runs @ [old, new]: [&Run; 2],
    options: &RunOptions,
    confirm_fixes: bool,
    cancel: &CancellationToken,
) -> Result<Comparison> {
    let plan = match asking_for_trust(workflows, || workflows.plan_gate(suite, runs, options, confirm_fixes)) {
        Ok(plan) => plan,
        // The run has been paid for, so it is reported all the same.
        Err(error) => {
            let mut stored = Comparison::of(old, new);
            stored.notes.push(format!("Nothing could be replayed: {error:#}."));
            return Ok(stored);
        }
    };
    if let Some(bytes) = plan.pending_download() {
        tell!("Downloading the baseline's model from Hugging Face: {}, once.", HumanBytes(bytes));
    }
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}")?);
    let settled = workflows.settle(plan, Arc::new(Replaying(bar.clone())), cancel).await;
    bar.finish_and_clear();
    Ok(settled?)
}

struct Replaying(ProgressBar);

impl GateObserver for Replaying {
    fn round(&self, conversations: usize, so_far: &Comparison) {
        let open = [so_far.regressed.as_slice(), &so_far.unsettled].concat();
        let about = if open.is_empty() { String::new() } else { format!(" to settle {}", some_of(&open)) };
        let line = printable(&format!("Replaying {}{about}", count(conversations, "conversation"))).into_owned();
        if std::io::stderr().is_terminal() {
            self.0.inc_length(conversations as u64);
            self.0.set_message(line);
            self.0.enable_steady_tick(Duration::from_millis(120));
        } else {
            tell!("{line}");
        }
    }
}

impl Observer for Replaying {
    fn finished(&self, _conversation: &Conversation) {
        self.0.inc(1);
    }
}
