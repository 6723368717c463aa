//! Turns a request into a suite for the agent that it names, plays it, and words the result.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::Server;
use super::contract::{DryRun, Endpoint};
use super::envelope::{ApiError, Code, Sealed};
use super::routes::Incoming;

use crate::record::{Conversation, Origin, Run};
use crate::report::json::{Detail, ResultReport, RunReport};
use crate::workflow::{Baseline, Error, Observer, Plan, RunOptions};

use crate::suite::{Limits, Loader, Suite};
use crate::text;
use crate::transcript::{Fault, FaultSource, Status};

/// Keeps runs apart from those of the suite files, whose `latest` and baseline they must not become.
const SUITE_PREFIX: &str = "api:";

/// Keeps the transcripts in memory, so that the response need not read them back.
#[derive(Default)]
struct Finished(Mutex<Vec<Conversation>>);

impl Observer for Finished {
    fn finished(&self, conversation: &Conversation) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(conversation.clone());
    }
}

impl Server {
    pub(super) async fn play(self: &Arc<Self>, incoming: Incoming) -> Result<Sealed, ApiError> {
        let server = self.clone();
        let (plan, incoming) = tokio::task::spawn_blocking(move || (server.plan(&incoming), incoming)).await?;
        let run = self.run(plan?).await?;
        let (Incoming { endpoint, agent_id, envelope, .. }, header) = (&incoming, &run.header);
        Ok(match endpoint {
            Endpoint::DryRun => envelope.success(DryRun {
                agent_id,
                agent_version: &header.agent_version,
                run_id: &header.id,
                mock_tools: !header.live_tools,
                result: ResultReport::new(
                    &run.conversations[0],
                    Some(&*run.conversations[0].read_transcript()?),
                    Detail::Public,
                ),
                notes: &header.notes,
            }),
            Endpoint::Simulation => {
                let suite = header.suite.strip_prefix(SUITE_PREFIX).unwrap_or(&header.suite);
                envelope.success(RunReport { suite, ..RunReport::new(&run, Detail::Public) })
            }
        })
    }

    /// Blocks on the disk.
    fn plan(&self, incoming: &Incoming) -> Result<Plan, ApiError> {
        let base = self.catalog.suite_for(&incoming.agent_id)?;
        let text = str::from_utf8(&incoming.body).map_err(|_| ApiError::invalid("", "the body is not UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        // The loader says what is wrong with a body that is not JSON.
        let body: Value = serde_json::from_str(text).unwrap_or_default();
        let version = ["candidate_version", "candidateVersion"].iter().find_map(|key| body[key].as_str());
        let project = self.catalog.project();
        // The request's tools are checked against the version that it names.
        let candidate =
            version.map(|version| self.workflows.version_of(&base.agent, version, project)).transpose()?.flatten();
        let agent = candidate.as_ref().unwrap_or(&base.agent).clone();
        let asked = Loader::default().request(incoming.endpoint.takes(), text, agent, &base)?;
        let needs_examiners = asked.scenarios.iter().any(|scenario| scenario.is_judged());
        let options = RunOptions {
            agent: candidate,
            baseline: if needs_examiners {
                Baseline::stored(&self.workflows.store, project, &base.name)?
            } else {
                None
            },
            live_tools: self.options.live_tools && asked.asks_for_live_tools,
            // The catalog has checked the agent, and a request can name nothing to run.
            trust: true,
            origin: Origin::Api,
            project: Some(project.into()),
            ..self.options.clone()
        };
        self.workflows.plan(&combined(asked, &base), &options).map_err(|error| unavailable(error.to_string()))
    }

    /// A run that comes back is whole.
    async fn run(&self, plan: Plan) -> Result<Run, ApiError> {
        let _alone = if plan.is_serial() { Some(self.local_model.lock().await) } else { None };
        if let Some(bytes) = plan.pending_download() {
            self.log.say(format!("Downloading the built-in model from Hugging Face: {} MiB, once.", bytes >> 20));
        }
        let finished = Arc::new(Finished::default());
        let mut run = self.workflows.play(plan, finished.clone(), &self.abort).await?;
        run.conversations = std::mem::take(&mut finished.0.lock().unwrap_or_else(PoisonError::into_inner));
        run.sum_up();
        let Some(mut error) = why_void(&run) else { return Ok(run) };
        error.details.run_id = Some(run.header.id);
        Err(error)
    }
}

/// The request's scenarios, in the surroundings that the agent's own suite gives it.
fn combined(mut asked: Suite, base: &Suite) -> Suite {
    for scenario in asked.scenarios.iter_mut().filter(|scenario| scenario.setting.is_empty()) {
        Arc::make_mut(scenario).setting.clone_from(&base.defaults.setting);
    }
    let needs = asked.scenarios.iter().map(|scenario| scenario.max_turns.unwrap_or(scenario.turns.len() as u32));
    let max_turns = needs.fold(base.limits.max_turns, u32::max).min(asked.limits.max_turns);
    Suite {
        name: format!("{SUITE_PREFIX}{}", text::excerpt(&asked.name, 200)),
        agent: base.agent.clone(),
        vars: base.vars.clone(),
        today: base.today.clone(),
        caller: base.caller.clone(),
        judge: base.judge.clone(),
        votes: base.votes,
        policy: base.policy.clone(),
        limits: Limits { max_turns, ..base.limits },
        path: base.path.clone(),
        ..asked
    }
}

/// Why the run is no answer to the request.
fn why_void(run: &Run) -> Option<ApiError> {
    let faults = || run.conversations.iter().filter_map(|played| played.outcome.error.as_ref());
    let is_provider_error = |played: &Conversation| {
        played.outcome.status == Status::Error
            && played.outcome.error.as_ref().is_some_and(|fault| fault.origin == FaultSource::Provider)
            && played.outcome.checks.is_empty()
    };
    match faults().find(|fault| fault.fatal) {
        // A tool's name that could only be checked against the running agent.
        Some(Fault { origin: FaultSource::Tool, message, .. }) => Some(ApiError::invalid("", message)),
        Some(fault) => Some(unavailable(fault.message.clone())),
        None if run.header.status == Status::Incomplete => {
            Some(ApiError::new(Code::AgentUnavailable, "the server was stopped before the run had finished"))
        }
        None if !run.suite.agent.is_outside() && run.conversations.iter().all(is_provider_error) => {
            faults().next().map(|fault| unavailable(fault.message.clone()))
        }
        None => None,
    }
}

fn unavailable(message: String) -> ApiError {
    ApiError::new(Code::LlmUnavailable, message)
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Version(problem) => Self::invalid("candidate_version", problem),
            Error::Model(error) => unavailable(error.to_string()),
            other => anyhow::Error::from(other).into(),
        }
    }
}
