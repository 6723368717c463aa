//! Shows a run on stderr as it happens: a live line on a terminal, and plain lines in a log.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::output::pen_for;
use crate::provider::Preparing;
use crate::record::{Conversation, ConversationKey, Run, RunHeader};
use crate::report::pen::Pen;
use crate::text::{count, duration, excerpt, printable};
use crate::transcript::{Activity, Event, Status};
use crate::workflow::{Observer, Plan, Workflows};

/// In a log, routine news comes no more often than this.
const LOG_PACE: Duration = Duration::from_secs(2);

pub struct Progress {
    /// Hidden when stderr is not a terminal.
    bar: ProgressBar,
    live: bool,
    pen: Pen,
    total: u64,
    done: AtomicU64,
    last_logged: Mutex<Instant>,
}

/// Plays a plan with its progress on stderr.
pub async fn play(workflows: &Workflows, plan: Plan, cancel: &CancellationToken) -> Result<Run> {
    let observer = observer(&plan);
    Ok(workflows.play(plan, observer, cancel).await?)
}

/// Its line is cleared when it is dropped.
pub fn observer(plan: &Plan) -> Arc<dyn Observer> {
    if let Some(bytes) = plan.pending_download() {
        tell!("Downloading the built-in model from Hugging Face: {}, once.", HumanBytes(bytes));
    }
    Arc::new(Progress::new(plan.conversations() as u64))
}

/// Cancelled by Ctrl-C or SIGTERM.
pub fn interruption() -> CancellationToken {
    let cancel = CancellationToken::new();
    #[cfg(unix)]
    for kind in [tokio::signal::unix::SignalKind::interrupt(), tokio::signal::unix::SignalKind::terminate()] {
        if let Ok(mut signal) = tokio::signal::unix::signal(kind) {
            let cancel = cancel.clone();
            tokio::spawn(async move { signal.recv().await.inspect(|()| cancel.cancel()) });
        }
    }
    #[cfg(not(unix))]
    tokio::spawn({
        let cancel = cancel.clone();
        async move { tokio::signal::ctrl_c().await.inspect(|()| cancel.cancel()) }
    });
    cancel
}

impl Progress {
    fn new(total: u64) -> Self {
        let stderr = std::io::stderr();
        let live = stderr.is_terminal();
        let bar = ProgressBar::with_draw_target(
            None,
            if live { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() },
        );
        Self {
            bar,
            live,
            pen: pen_for(&stderr),
            total,
            done: AtomicU64::new(0),
            last_logged: Mutex::new(Instant::now()),
        }
    }

    fn show(&self, template: &str, position: u64, length: u64) {
        if let (true, Ok(style)) = (self.live, ProgressStyle::with_template(template)) {
            self.bar.set_style(style.progress_chars("█▌░"));
            self.bar.set_length(length);
            self.bar.set_position(position);
            self.bar.enable_steady_tick(Duration::from_millis(120));
        }
    }

    fn log_now_and_then(&self, line: impl FnOnce() -> String) {
        let mut last = self.last_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.live && last.elapsed() >= LOG_PACE {
            *last = Instant::now();
            tell!("{}", line());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for Progress {
    fn preparing(&self, progress: Preparing) {
        match progress {
            Preparing::Downloading { done_bytes, total_bytes } => {
                self.show("Downloading {bar:30} {bytes}/{total_bytes}, {eta} left", done_bytes, total_bytes);
                self.log_now_and_then(|| {
                    format!("Downloaded {} of {}", HumanBytes(done_bytes), HumanBytes(total_bytes))
                });
            }
            Preparing::Quantising { done, total } => {
                self.show("Quantising, once {bar:30} {percent}%", done, total);
                self.log_now_and_then(|| format!("Quantised {}%", done * 100 / total.max(1)));
            }
            Preparing::Loading => self.show("{spinner} Loading the model", 0, 1),
        }
    }

    fn started(&self, header: &RunHeader) {
        self.bar.reset();
        self.show("{spinner} {bar:20} {pos}/{len} {elapsed} {wide_msg}", 0, self.total);
        if !self.live {
            tell!("Run {} of {}: {}", header.id, printable(&header.suite), count(self.total as usize, "conversation"));
        }
    }

    fn event(&self, key: &ConversationKey, event: &Event) {
        let Event::Activity(activity) = event else { return };
        let doing = match activity {
            Activity::Waiting { reason, ms } => format!("waiting {}: {}", duration(*ms), excerpt(reason, 200)),
            _ if !self.live => return,
            Activity::Caller => "the caller is writing".into(),
            Activity::Agent => "the agent is answering".into(),
            Activity::Judge => "the judge is reading".into(),
        };
        let line = self.pen.plain(&format!("{}: {doing}", excerpt(&key.scenario_id, 60)));
        if self.live { self.bar.set_message(line) } else { tell!("{line}") }
    }

    fn finished(&self, conversation: &Conversation) {
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        let status = conversation.outcome.status;
        let line = || {
            format!(
                "[{done}/{}] {} {}",
                self.total,
                self.pen.symbol(status),
                self.pen.plain(&conversation.key.scenario_id)
            )
        };
        if self.live {
            self.bar.set_position(done);
        } else if status == Status::Pass || conversation.outcome.error.as_ref().is_some_and(|fault| fault.fatal) {
            self.log_now_and_then(line);
        } else {
            tell!("{}", line());
        }
    }
}
