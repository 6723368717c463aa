//! What the conversations of one run share: the models, the tools, the grader and the request slots.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::{OnceCell, Semaphore};

use super::agent::{AgentUnderTest, PromptedModel};
use super::outside::OutsideAgent;
use super::sandbox::MockFiller;
use super::toolbox::Toolbox;
use super::web::Web;
use crate::grade::{ExaminerModel, Grader};
use crate::provider::{Model, Preparing, ProviderError, Providers};
use crate::record::Run;
use crate::secrets;
use crate::suite::{ByRole, Examiner, Role, Scenario, Suite, Tool, Vars};
use crate::transcript::Fault;

const DEFAULT_JOBS: usize = 8;

pub struct Harness {
    pub suite: Arc<Suite>,
    /// The most requests in flight.
    pub jobs: usize,
    pub(super) slots: Arc<Semaphore>,
    pub(super) caller: Option<ExaminerModel>,
    pub(super) grader: Grader,
    pub(super) filler: Option<Arc<dyn MockFiller>>,
    agent_model: Option<Arc<dyn Model>>,
    /// Each model in use, once.
    models: Vec<Arc<dyn Model>>,
    toolbox: OnceCell<Result<Arc<Toolbox>, Fault>>,
    web: Arc<Web>,
    live_tools: bool,
    plays: bool,
}

/// How a harness is to be used.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub jobs: Option<usize>,
    pub live_tools: bool,
    /// False when only grading.
    pub plays: bool,
    /// When the conversations took place, if they are only to be graded. Otherwise they take place now.
    pub played_at: Option<Timestamp>,
    /// Another variant's harness, whose request slots this one is to share if it wants as many.
    pub beside: Option<&'a Harness>,
    pub filler: Option<&'a Arc<dyn MockFiller>>,
}

impl Harness {
    /// Connects every model that `suite` names.
    pub fn new(providers: &Arc<Providers>, suite: Arc<Suite>, setup: Setup) -> Result<Self, ProviderError> {
        suite.remember_credentials();
        let mut connected = ByRole::<Option<Arc<dyn Model>>>::default();
        for &role in Role::IN_PLAY.iter().filter(|role| setup.plays || **role == Role::Judge) {
            connected[role] = suite.model(role).map(|id| providers.connect(id)).transpose()?;
        }
        let mut models: Vec<_> = connected.values().flatten().cloned().collect();
        models.sort_by(|a, b| a.id().cmp(b.id()));
        models.dedup_by(|a, b| a.id() == b.id());

        let usual = if models.iter().any(|model| model.id().is_local()) { 1 } else { DEFAULT_JOBS };
        let jobs = setup.jobs.unwrap_or(usual).clamp(1, Semaphore::MAX_PERMITS);
        let shared = setup.beside.filter(|other| other.jobs == jobs).map(|other| other.slots.clone());
        let slots = shared.unwrap_or_else(|| Arc::new(Semaphore::new(jobs)));
        let in_role = |role, model: Option<Arc<dyn Model>>, settings: &Examiner| {
            model.map(|model| ExaminerModel { role, model, settings: settings.clone(), slots: slots.clone() })
        };
        Ok(Self {
            caller: in_role(Role::Caller, connected[Role::Caller].take(), &suite.caller),
            grader: Grader::new(
                suite.clone(),
                in_role(Role::Judge, connected[Role::Judge].take(), &suite.judge),
                setup.played_at.unwrap_or_else(Timestamp::now).to_zoned_datetime(TimeZone::system()).date(),
            ),
            filler: setup.filler.cloned(),
            toolbox: OnceCell::new(),
            web: Arc::new(Web::new(providers.clone())),
            live_tools: setup.live_tools,
            plays: setup.plays,
            suite,
            jobs,
            slots,
            agent_model: connected[Role::Agent].take(),
            models,
        })
    }

    /// Whether both can play at once without having more requests in flight than either allows.
    pub fn can_play_beside(&self, other: &Self) -> bool {
        self.jobs > 1 && Arc::ptr_eq(&self.slots, &other.slots)
    }

    /// The bytes that have to be downloaded before anything can run.
    pub fn pending_download(&self) -> Option<u64> {
        self.models.iter().filter_map(|model| model.pending_download()).reduce(|a, b| a + b)
    }

    /// Downloads and loads the models.
    pub async fn prepare(&self, progress: &(dyn Fn(Preparing) + Send + Sync)) -> Result<(), ProviderError> {
        for model in &self.models {
            model.prepare(progress).await?;
        }
        Ok(())
    }

    /// Makes what the agent's MCP servers list part of `run`'s agent, and so of its version. A server that cannot be
    /// asked is left for the conversations to report.
    pub(super) async fn record_mcp_tools(&self, run: &mut Run) {
        if !self.plays || run.suite.agent.mcp.iter().all(|server| server.tools.is_some()) {
            return;
        }
        let Ok(toolbox) = self.toolbox().await else { return };
        let agent = Arc::make_mut(&mut Arc::make_mut(&mut run.suite).agent);
        for (server, listed) in agent.mcp.iter_mut().zip(&toolbox.listed) {
            server.tools = Some(secrets::for_resending(listed).into_owned());
        }
        run.header.agent_version = agent.version();
    }

    /// The agent's tools, with those that its MCP servers list.
    pub async fn tools(&self) -> Result<Vec<Tool>, Fault> {
        Ok(self.toolbox().await?.tools.clone())
    }

    /// Opened once, for all conversations.
    pub(super) async fn toolbox(&self) -> Result<Arc<Toolbox>, Fault> {
        let open = async || Toolbox::open(self.suite.clone(), self.web.clone(), self.live_tools).await.map(Arc::new);
        self.toolbox.get_or_init(open).await.clone()
    }

    pub(super) fn agent(
        &self,
        toolbox: &Arc<Toolbox>,
        scenario: &Arc<Scenario>,
        vars: &Vars,
    ) -> Box<dyn AgentUnderTest> {
        match &self.agent_model {
            Some(model) => Box::new(PromptedModel::new(model.clone(), &self.suite, &toolbox.tools, vars)),
            None => Box::new(OutsideAgent::new(toolbox.clone(), scenario.clone(), vars)),
        }
    }
}
