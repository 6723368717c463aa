//! Shows on stderr the plays that an experiment adds.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::compare::{Blame, Comparison, Standing};
use crate::provider::Preparing;
use crate::record::Conversation;
use crate::text::{count, printable, some_of};
use crate::workflow::{BlameObserver, GateObserver, GatePlan, Observer, StudyObserver};

/// Its line is cleared when it is dropped.
pub fn observer(plan: &GatePlan) -> Arc<dyn GateObserver> {
    if let Some(bytes) = plan.pending_download() {
        tell!("Downloading the baseline's model from Hugging Face: {}, once.", HumanBytes(bytes));
    }
    progress()
}

pub fn progress() -> Arc<ExperimentProgress> {
    let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}").expect("it is a template");
    Arc::new(ExperimentProgress(ProgressBar::new(0).with_style(style)))
}

pub struct ExperimentProgress(ProgressBar);

impl Drop for ExperimentProgress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

impl GateObserver for ExperimentProgress {
    fn round(&self, conversations: usize, so_far: &Comparison) {
        let open = [so_far.regressed.as_slice(), &so_far.unsettled].concat();
        let about = if open.is_empty() { String::new() } else { format!(" to settle {}", some_of(&open)) };
        // A log gets a line for each round, even one that reads as the last did.
        self.0.set_message("");
        self.tell(conversations, &format!("Replaying {}{about}", count(conversations, "conversation")));
    }
}

impl BlameObserver for ExperimentProgress {
    fn searching(&self, conversations: usize, so_far: &Blame) {
        let left = so_far.edits.iter().filter(|it| it.status == Standing::Suspect).count();
        self.tell(
            conversations,
            &format!("Looking for the edit to blame: {left} of {} still suspect", so_far.edits.len()),
        );
    }
}

impl StudyObserver for ExperimentProgress {
    fn step(&self, conversations: usize, doing: &str) {
        self.tell(conversations, doing);
    }
}

impl ExperimentProgress {
    fn tell(&self, conversations: usize, line: &str) {
        let line = printable(line).into_owned();
        if std::io::stderr().is_terminal() {
            self.0.inc_length(conversations as u64);
            self.0.set_message(line);
            self.0.enable_steady_tick(Duration::from_millis(120));
        } else if self.0.message() != line {
            tell!("{line}");
            self.0.set_message(line);
        }
    }
}

impl Observer for ExperimentProgress {
    fn preparing(&self, progress: Preparing) {
        let (doing, done, total) = match progress {
            Preparing::Downloading { done_bytes, total_bytes } => ("Downloading", done_bytes, total_bytes),
            Preparing::Quantising { done, total } => ("Quantising", done, total),
            Preparing::Loading => return,
        };
        self.tell(0, &format!("{doing} the model: {}%", done * 20 / total.max(1) * 5));
    }

    fn finished(&self, _conversation: &Conversation) {
        self.0.inc(1);
    }
}
