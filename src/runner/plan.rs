//! Decides everything about a run before any model is called: a fresh run, a resumed one, or a regrading.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::stage::{Setup, Stage};
use super::trust::TrustRequest;
use super::{RunOptions, Runner, casting};
use crate::record::{Conversation, ConversationKey, Edits, Origin, Run, RunHeader, Shard};
use crate::suite::{Program, Scenario, Suite};
use crate::transcript::{Ending, FaultSource, Status, Transcript, Turn};
use crate::{home, text};

pub struct Plan {
    /// With whatever was already played, when resuming.
    pub run: Run,
    pub stage: Arc<Stage>,
    pub(super) jobs: Vec<Job>,
    pub max_cost_cents: Option<f64>,
}

/// One conversation to bring to a verdict.
pub(super) struct Job {
    pub(super) key: ConversationKey,
    pub(super) scenario: Arc<Scenario>,
    pub(super) start: Start,
}

pub(super) enum Start {
    Fresh,
    /// From these stored turns, which may be none.
    Resumed(Transcript),
    /// Already played, and only to be graded.
    Played(Box<Conversation>),
}

impl Plan {
    /// The conversations that are still to come, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &ConversationKey> {
        self.jobs.iter().map(|job| &job.key)
    }
}

impl Runner {
    /// Fails with a [`TrustRequest`] when the user has to be asked first, and with a
    /// [`crate::provider::ProviderError`] when a model cannot be used.
    pub fn plan(&self, suite: &Suite, options: &RunOptions) -> Result<Plan> {
        let selected = casting::select(suite, &options.only, &options.tags);
        ensure!(!selected.is_empty(), "nothing is selected in suite `{}`", suite.name);
        let partial = selected.len() < suite.scenarios.len();
        let mut cast = Suite { scenarios: selected, agent: casting::agent(suite, options)?, ..suite.clone() };
        if let Some(repeats) = options.repeats {
            cast.repeats = repeats;
            cast.scenarios = cast.scenarios.iter().map(|scenario| with_repeats(scenario, None)).collect();
        }
        let needs_caller = cast.scenarios.iter().any(|scenario| scenario.persona.is_some());
        let mut plan = self.begin(cast, suite, options, needs_caller, true)?;
        plan.jobs = jobs(&plan.run.suite, options.shard);
        plan.run.header = RunHeader { partial, shard: options.shard, planned: plan.jobs.len(), ..plan.run.header };
        Ok(plan)
    }

    /// A stage for conversations outside any run, such as a chat or a fork. They are not stored.
    /// It has a caller and a judge if `scenario` needs them.
    pub fn stage(&self, suite: &Suite, scenario: &Arc<Scenario>, options: &RunOptions) -> Result<Arc<Stage>> {
        let cast = Suite { scenarios: vec![scenario.clone()], agent: casting::agent(suite, options)?, ..suite.clone() };
        Ok(self.begin(cast, suite, options, scenario.persona.is_some(), true)?.stage)
    }

    /// Continues each unfinished conversation from its last finished turn, and retries the errors.
    pub fn resume(&self, suite: &Suite, run_id: &str, options: &RunOptions) -> Result<Plan> {
        let mut run = self.store.run(run_id)?;
        ensure!(
            run.header.suite == suite.name,
            "run {run_id} is of suite `{}`, not `{}`",
            run.header.suite,
            suite.name
        );
        let cast = Arc::new(as_it_was(&run, suite, options)?);
        let live_tools = run.header.live_tools;
        ensure!(
            options.live_tools == live_tools,
            "run {run_id} began {} --live-tools",
            if live_tools { "with" } else { "without" }
        );
        let stage = self.set_stage(cast.clone(), options, true)?;

        let mut transcripts = self.store.transcripts(run_id)?;
        for errored in run.conversations.extract_if(.., |played| played.outcome.status == Status::Error) {
            let origin = errored.outcome.error.map(|fault| fault.origin);
            let cut_short = transcripts.get(&errored.key).is_some_and(|played| played.ending == Some(Ending::Error));
            // After a missing mock or a caller out of role, the turns themselves are spoilt.
            if !cut_short && matches!(origin, Some(FaultSource::Tool | FaultSource::Caller)) {
                transcripts.insert(errored.key, Transcript::default());
            }
        }
        let finished: HashSet<&ConversationKey> = run.conversations.iter().map(|played| &played.key).collect();
        let mut jobs = jobs(&cast, run.header.shard);
        jobs.retain(|job| !finished.contains(&job.key));
        for job in &mut jobs {
            let kept = finished_turns(transcripts.remove(&job.key).unwrap_or_default(), &job.scenario);
            // What an outside agent remembered of the conversation is gone, so it starts again.
            let is_lost = cast.agent.is_outside() && kept.ending.is_none();
            job.start = Start::Resumed(if is_lost { Transcript::default() } else { kept });
        }
        run.suite = cast;
        (run.header.status, run.header.stopped) = (Status::Incomplete, None);
        Ok(Plan { run, stage, jobs, max_cost_cents: options.max_cost_cents })
    }

    /// Grades the transcripts of `old` by the present checks and rubric of `suite`, as a new run.
    pub fn regrade(&self, old: Run, suite: &Suite, options: &RunOptions) -> Result<Plan> {
        let present: HashMap<&str, &Arc<Scenario>> =
            suite.scenarios.iter().map(|scenario| (scenario.id.as_str(), scenario)).collect();
        let scenario_for = |id: &str| match present.get(id) {
            Some(&scenario) => scenario.clone(),
            None => Arc::new(Scenario { id: id.into(), ..Scenario::clone(&suite.defaults) }),
        };
        let scenarios: indexmap::IndexMap<String, Arc<Scenario>> =
            old.by_scenario().into_keys().map(|id| (id.into(), scenario_for(id))).collect();
        ensure!(!scenarios.is_empty(), "run {} has no finished conversation to grade", old.header.id);
        let mut agent = old.suite.agent.clone();
        // `only: writes` has to know the tools, which an import does not record.
        if agent.tools.is_empty() {
            Arc::make_mut(&mut agent).tools = suite.agent.tools.clone();
        }
        let cast = Suite {
            agent,
            repeats: old.suite.repeats,
            scenarios: scenarios.values().cloned().collect(),
            ..suite.clone()
        };
        let mut plan = self.begin(cast, suite, options, false, false)?;
        let header = &mut plan.run.header;
        header.notes.insert(0, format!("These are the conversations of run {}, graded again.", old.header.id));
        (header.origin, header.caller, header.agent_version) =
            (Origin::Regrade, old.header.caller, old.header.agent_version);
        (header.partial, header.shard, header.planned) = (old.header.partial, old.header.shard, old.header.planned);
        header.stopped =
            (old.conversations.len() < header.planned).then(|| format!("run {} is incomplete", old.header.id));
        let job = |played: Conversation| Job {
            key: played.key.clone(),
            scenario: scenarios[&played.key.scenario_id].clone(),
            start: Start::Played(played.into()),
        };
        plan.jobs = old.conversations.into_iter().map(job).collect();
        Ok(plan)
    }

    /// A plan for `cast`, with its examiners chosen and no jobs yet.
    fn begin(
        &self,
        mut cast: Suite,
        suite: &Suite,
        options: &RunOptions,
        needs_caller: bool,
        plays: bool,
    ) -> Result<Plan> {
        let project = options.project.clone().unwrap_or_else(|| home::project_of(&suite.dir()));
        let needs_judge = cast.scenarios.iter().any(|scenario| scenario.is_judged());
        let baseline = match &options.baseline {
            None if needs_caller || needs_judge => self.store.baseline(&project, &suite.name)?,
            given => given.clone(),
        };
        let mut notes = casting::examiners(&mut cast, suite, options, baseline.as_ref(), (needs_caller, needs_judge))?;
        if plays && cast.agent.is_outside() {
            notes.push("This agent runs outside Etude, which cannot sandbox the tools that it runs by itself.".into());
        }
        if plays && cast.asks_for_live_tools && !options.live_tools {
            notes.push("The suite says `mock_tools: false`, but tools stay mocked without --live-tools.".into());
        }
        cast.backend_digest = cast.backend.as_ref().filter(|_| plays).map(files_digest);
        let cast = Arc::new(cast);
        let stage = self.set_stage(cast.clone(), options, plays)?;
        let mut run = Run::begin(cast, project, options.origin);
        (run.header.notes, run.header.live_tools) = (notes, options.live_tools);
        Ok(Plan { run, stage, jobs: Vec::new(), max_cost_cents: options.max_cost_cents })
    }

    fn set_stage(&self, cast: Arc<Suite>, options: &RunOptions, plays: bool) -> Result<Arc<Stage>> {
        if !options.trust
            && let Some(request) = TrustRequest::of(&cast, plays, &self.store)?
        {
            return Err(request.into());
        }
        let setup = Setup { jobs: options.jobs, live_tools: options.live_tools, plays };
        Ok(Arc::new(Stage::new(&self.providers, cast, setup)?))
    }
}

/// Shards take conversations in rotation, so that slow neighbours are spread out.
fn jobs(suite: &Suite, shard: Option<Shard>) -> Vec<Job> {
    let Shard { index, of } = shard.unwrap_or(Shard { index: 1, of: 1 });
    let plays = suite
        .scenarios
        .iter()
        .flat_map(|scenario| (0..suite.repeats_of(scenario)).map(move |repeat| (scenario, repeat)));
    let job = |(scenario, repeat): (&Arc<Scenario>, u32)| Job {
        key: ConversationKey { scenario_id: scenario.id.clone(), repeat },
        scenario: scenario.clone(),
        start: Start::Fresh,
    };
    plays.skip(index as usize - 1).step_by(of as usize).map(job).collect()
}

/// The run's own selection and examiners, with the present files' mocks, limits and programs.
fn as_it_was(run: &Run, suite: &Suite, options: &RunOptions) -> Result<Suite> {
    let (id, stored) = (&run.header.id, &run.suite);
    let mut agent = casting::agent(suite, options)?;
    ensure!(
        agent.written_version() == stored.agent.written_version() && suite.vars == stored.vars,
        "the agent has changed since run {id} began on version {} ({}). Restore it and give the same --model or --agent, or start a new run",
        run.header.agent_version,
        run.header.agent,
    );
    // One run is of one version, whatever its MCP servers list by now.
    for (server, then) in Arc::make_mut(&mut agent).mcp.iter_mut().zip(&stored.agent.mcp) {
        server.tools.clone_from(&then.tools);
    }
    let present: HashMap<&str, &Arc<Scenario>> =
        suite.scenarios.iter().map(|scenario| (scenario.id.as_str(), scenario)).collect();
    let mut scenarios = Vec::new();
    for old in &stored.scenarios {
        let unchanged =
            present.get(old.id.as_str()).filter(|new| !Edits::default().for_scenario(old, new).rewrite_the_scenario());
        ensure!(
            unchanged.is_some(),
            "scenario `{}` has changed since run {id} began. Restore it, or start a new run",
            old.id
        );
        scenarios.extend(unchanged.map(|scenario| with_repeats(scenario, old.repeats)));
    }
    let selects = !(options.only.is_empty() && options.tags.is_empty());
    let ids = |scenarios: &[Arc<Scenario>]| scenarios.iter().map(|scenario| scenario.id.clone()).collect::<Vec<_>>();
    let differing = [
        ("--only and --tag", selects && ids(&casting::select(suite, &options.only, &options.tags)) != ids(&scenarios)),
        ("--repeats", options.repeats.is_some_and(|asked| scenarios.iter().any(|one| stored.repeats_of(one) != asked))),
        ("--shard", options.shard.is_some() && options.shard != run.header.shard),
        ("--caller-model", options.caller_model.iter().zip(&stored.caller.model).any(|(new, old)| new != old)),
        ("--judge-model", options.judge_model.iter().zip(&stored.judge.model).any(|(new, old)| new != old)),
    ];
    if let Some((flag, _)) = differing.iter().find(|(_, differs)| *differs) {
        bail!("{flag} cannot change when run {id} is resumed; leave that out, or start a new run");
    }
    for model in stored.caller.model.iter().chain(&stored.judge.model) {
        casting::check_stored_model(model, &run.header, suite, options)?;
    }
    let mut cast = Suite {
        agent,
        scenarios,
        repeats: stored.repeats,
        threshold: stored.threshold,
        votes: stored.votes,
        backend_digest: stored.backend_digest.clone(),
        ..suite.clone()
    };
    (cast.caller, cast.judge) = (stored.caller.clone(), stored.judge.clone());
    (cast.caller.timeout_s, cast.judge.timeout_s) = (suite.caller.timeout_s, suite.judge.timeout_s);
    Ok(cast)
}

/// Stands for the files that a command names, such as its script, so that an edit to one is seen.
fn files_digest(program: &Program) -> String {
    const LARGEST_SCRIPT: u64 = 1 << 20;
    let is_script =
        |path: &std::path::PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SCRIPT);
    let relative = program.argv.iter().filter(|word| std::path::Path::new(word).is_relative());
    let scripts = relative.map(|word| program.dir.join(word)).filter(is_script);
    // A checkout on Windows has other line endings.
    let bytes = scripts.filter_map(|path| std::fs::read(path).ok()).flatten().filter(|byte| *byte != b'\r');
    text::digest(bytes.collect::<Vec<_>>())[..16].into()
}

fn with_repeats(scenario: &Arc<Scenario>, repeats: Option<u32>) -> Arc<Scenario> {
    match scenario.repeats == repeats {
        true => scenario.clone(),
        false => Arc::new(Scenario { repeats, ..Scenario::clone(scenario) }),
    }
}

/// Drops the turn that an error interrupted.
fn finished_turns(mut transcript: Transcript, scenario: &Scenario) -> Transcript {
    if transcript.ending.take_if(|ending| *ending == Ending::Error).is_some() {
        transcript.turns.pop_if(|turn| Turn::awaits_agent(turn));
    }
    if transcript.turns.len() < scenario.history.len() { Transcript::default() } else { transcript }
}
