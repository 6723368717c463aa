//! Shows on stderr the replays that `etude run --baseline` adds.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::compare::Comparison;
use crate::record::Conversation;
use crate::text::{count, printable, some_of};
use crate::workflow::{GateObserver, GatePlan, Observer};

/// Its line is cleared when it is dropped.
pub fn observer(plan: &GatePlan) -> Arc<dyn GateObserver> {
    if let Some(bytes) = plan.pending_download() {
        tell!("Downloading the baseline's model from Hugging Face: {}, once.", HumanBytes(bytes));
    }
    let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}").expect("it is a template");
    Arc::new(Replaying(ProgressBar::new(0).with_style(style)))
}

struct Replaying(ProgressBar);

impl Drop for Replaying {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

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
