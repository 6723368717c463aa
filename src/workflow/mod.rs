//! What a user can ask for, whatever the front end: to run, resume, regrade, promote, restore, and each experiment.
//!
//! Each is planned first, which calls no model and fails with an [`Error`] that a front end can act on.

/// `anyhow::ensure!` for functions that return an [`Error`].
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(anyhow::anyhow!($($message)+).into());
        }
    };
}

mod agent;
mod author;
mod baselines;
mod blame;
pub mod calibration;
mod chat;
mod cover;
mod draft;
mod error;
mod estimate;
mod examiners;
mod experiment;
mod fill;
mod fills;
mod fix;
mod gate;
mod import;
mod options;
mod plan;
mod play_series;
mod regrade;
mod restore;
mod resume;
mod reuse;
pub mod scenarios;
mod series;
mod study;
mod trust;

use std::sync::Arc;

pub use crate::runner::{Budget, Observer, Session};
pub use baselines::{Baseline, Baselines, check_promotable, check_promotable_together, promote};
pub use blame::{BlameObserver, check_blamable, undo_edits};
pub use chat::{Chat, chat_as_run};
pub use cover::{Coverage, RuleCoverage, RuleStatus};
pub use draft::{Draft, DraftFile, DraftStatus, Drafts, Dropped, Need};
pub use error::Error;
pub use estimate::{Estimate, cents_at};
pub use fills::Fills;
pub use fix::{Fix, FixVerdict};
pub use gate::{GateObserver, GatePlan, compare_runs};
pub use import::import;
pub use options::{Names, RunOptions, Setting};
pub use plan::Plan;
pub use play_series::{Against, SeriesObserver};
pub use restore::{Restored, restore};
pub use resume::check_resumable;
pub use series::{Blaming, Entry, Series, latest_runs};
pub use study::{Effort, StudyObserver, StudyPlan};
pub use trust::{TrustRequest, calling};

use crate::home::Home;
use crate::provider::Providers;
use crate::store::Store;

/// One per process, and cheap to clone.
#[derive(Clone)]
pub struct Workflows {
    pub providers: Arc<Providers>,
    pub store: Store,
}

impl Workflows {
    pub fn open(home: &Home) -> anyhow::Result<Self> {
        Ok(Self { providers: Arc::new(Providers::new(home)?), store: Store::open(home)? })
    }
}
