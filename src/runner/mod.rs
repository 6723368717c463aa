//! Plans runs, plays their conversations and says what happens. It knows no terminal and no HTTP request.

mod agent;
pub mod calibration;
mod caller;
mod casting;
pub mod draft;
mod gate;
mod live_tool;
mod mcp;
mod outside;
mod plan;
pub mod restore;
mod sandbox;
mod schedule;
mod session;
mod stage;
mod toolbox;
mod trust;
mod web;

use std::sync::Arc;

use anyhow::Result;

pub use casting::{check_selection, is_named, plays_agent_of, select};
pub use gate::{GateObserver, GatePlan, compare_runs};
pub use plan::Plan;
pub use session::{Listener, Session};
pub use stage::Stage;
pub use trust::{TrustRequest, calling};

use crate::home::Home;
use crate::provider::{Preparing, Providers};
use crate::record::{Conversation, ConversationKey, Origin, RunHeader, Shard};
use crate::store::Store;
use crate::suite::{Agent, ModelId};
use crate::transcript::Event;

/// One per process, and cheap to clone.
#[derive(Clone)]
pub struct Runner {
    pub providers: Arc<Providers>,
    pub store: Store,
}

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// In place of the suite's own agent: from a file, or a stored version.
    pub agent: Option<Arc<Agent>>,
    pub model: Option<ModelId>,
    pub caller_model: Option<ModelId>,
    pub judge_model: Option<ModelId>,
    /// Whose examiners stand in for unnamed ones. By default, the suite's stored baseline.
    pub baseline: Option<RunHeader>,
    pub only: Vec<String>,
    pub tags: Vec<String>,
    pub repeats: Option<u32>,
    pub shard: Option<Shard>,
    pub jobs: Option<usize>,
    pub max_cost_cents: Option<f64>,
    pub live_tools: bool,
    /// Start the suite's programs and call its URLs without asking.
    pub trust: bool,
    pub origin: Origin,
    /// By default, the project that the suite file is in.
    pub project: Option<String>,
}

/// Hears a run as it happens, from many tasks at once. Methods must not block.
pub trait Observer: Send + Sync {
    fn preparing(&self, _progress: Preparing) {}
    /// The run is in the store.
    fn started(&self, _header: &RunHeader) {}
    fn event(&self, _key: &ConversationKey, _event: &Event) {}
    /// Graded and stored. It comes with its transcript.
    fn finished(&self, _conversation: &Conversation) {}
}

/// Watches nothing.
impl Observer for () {}

impl Runner {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Self { providers: Arc::new(Providers::new(home)?), store: Store::open(home)? })
    }
}
