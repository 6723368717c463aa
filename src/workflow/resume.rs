//! Continues a run that was cut short, and retries its errors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::plan::{jobs, setup, with_repeats};
use super::{Error, Plan, RunOptions, Setting, Workflows, examiners};
use crate::record::{ConversationKey, Edits, Origin, Run, RunHeader};
use crate::runner::{Harness, Job, Setup, Start};
use crate::store::Kept;
use crate::suite::{Agent, AgentKind, Role, Scenario, Suite, shown_vars};
use crate::transcript::{Ending, FaultSource, Status, Transcript, Turn};

/// Whether a run is of a kind that can be resumed.
pub fn check_resumable(RunHeader { id, origin, .. }: &RunHeader) -> Result<()> {
    let what = match origin {
        Origin::Run | Origin::Regrade => return Ok(()),
        Origin::Api => "a request to the API",
        Origin::Import => "an import of real conversations",
        Origin::Recording => "a recording",
        Origin::Replay => "part of an experiment",
        Origin::Chat => "a chat",
    };
    bail!("run {id} is {what}; only a run that was played from a suite's files can be resumed")
}

impl Workflows {
    /// Each unfinished conversation goes on from its last finished turn. A regrade only goes on grading.
    pub fn resume(&self, suite: &Suite, run_id: &str, options: &RunOptions) -> Result<Plan, Error> {
        // The run is read only once no one else can add to it.
        let lease = self.lease(run_id)?;
        let mut run = self.store.run(run_id)?;
        check_resumable(&run.header)?;
        require!(
            run.header.suite == suite.name,
            "run {run_id} is of suite `{}`, not `{}`",
            run.header.suite,
            suite.name
        );
        let dated =
            suite.on_the_date_of(&run.suite, run.header.origin == Origin::Regrade).map_err(anyhow::Error::from)?;
        let suite = dated.as_ref().unwrap_or(suite);
        let (harness, mut jobs) = match run.header.origin {
            Origin::Regrade => self.resume_grading(&run, suite, options)?,
            _ => self.resume_playing(&run, suite, options)?,
        };
        run.conversations.retain(|played| played.outcome.status != Status::Error);
        let finished: HashSet<&ConversationKey> = run.conversations.iter().map(|played| &played.key).collect();
        jobs.retain(|job| !finished.contains(&job.key));
        // The suite may have grown since.
        run.header.partial |= run.header.origin == Origin::Run && run.suite.scenarios.len() < suite.scenarios.len();
        run.suite = harness.suite.clone();
        (run.header.status, run.header.stopped) = (Status::Incomplete, None);
        if let Some(policy) = run.suite.policy.as_ref().filter(|it| it.is_prompt && !it.text.is_empty())
            && let Some(baseline) = &options.baseline
            && examiners::prompt_as_policy(suite, &run.suite.agent, Some(baseline), &mut Vec::new())?.text
                != policy.text
        {
            // It was played without that baseline, as shards are, so a deleted rule is missing from its standard.
            require!(
                jobs.is_empty(),
                "run {run_id} has another policy than this baseline's prompt; finish it without the baseline first"
            );
            let options = examiners::of_run(&run.header, suite, options)?;
            return self.regrade(run, suite, &options);
        }
        Ok(Plan { run, lease, harness, jobs, budget: options.budget.clone() })
    }

    fn resume_playing(
        &self,
        run: &Run,
        suite: &Suite,
        options: &RunOptions,
    ) -> Result<(Arc<Harness>, Vec<Job>), Error> {
        let agent = self.agent(suite, options)?;
        let played = Arc::new(as_it_was(run, agent.clone(), &suite.with_agent(agent), options)?);
        self.store.recover(&run.header.id)?;
        let mut jobs = jobs(&played, run.header.shard);
        let results: HashMap<_, _> = run.conversations.iter().map(|played| (&played.key, &played.outcome)).collect();
        for job in &mut jobs {
            let result = results.get(&job.key);
            if result.is_some_and(|outcome| outcome.status != Status::Error) {
                continue;
            }
            let stored = self.store.transcript(&run.header.id, &job.key)?;
            // After a missing mock or a caller out of role, the turns themselves are spoilt.
            let origin = result.and_then(|outcome| outcome.error.as_ref()).map(|fault| fault.origin);
            let is_spoilt =
                stored.ending != Some(Ending::Error) && matches!(origin, Some(FaultSource::Tool | FaultSource::Caller));
            let kept = finished_turns(stored, &job.scenario);
            // What an outside agent remembered of the conversation is gone, so it starts again.
            let is_lost = played.agent.is_outside() && kept.ending.is_none();
            job.start = Start::Resumed(if is_spoilt || is_lost { Kept::default() } else { kept });
        }
        let filler = self.filler(suite, options)?;
        Ok((self.harness(played, options, Setup { filler: filler.as_ref(), ..setup(options, true) })?, jobs))
    }

    fn resume_grading(
        &self,
        run: &Run,
        suite: &Suite,
        options: &RunOptions,
    ) -> Result<(Arc<Harness>, Vec<Job>), Error> {
        let id = &run.header.id;
        // A gate must speak for the agent in the files.
        if options.baseline.is_some() && [&*run.suite, suite].iter().all(|it| it.agent.kind != AgentKind::Unknown) {
            check_agent(run, &*self.agent(suite, options)?, suite)?;
        }
        let graded = match run.header.regrades.as_deref() {
            Some(graded) if self.store.has_run(graded)? => Some(graded),
            _ => (!run.header.has_work_left()).then_some(id.as_str()),
        };
        let graded =
            graded.with_context(|| format!("the run that {id} grades again is not stored; regrade it afresh"))?;
        check_examiners(run, options)?;
        let options = examiners::of_run(&run.header, suite, options)?;
        let suite = Suite {
            threshold: run.suite.threshold,
            votes: run.suite.votes,
            policy: run.suite.policy.clone(),
            judge: run.suite.judge.with_credentials_of(&suite.judge)?,
            ..suite.clone()
        };
        let plan = self.regrade(self.store.run(graded)?, &suite, &options)?;
        unchanged_scenarios(run, &plan.run.suite)?;
        Ok((plan.harness, plan.jobs))
    }
}

/// The run's own selection and examiners, with the present files' mocks, limits and programs.
fn as_it_was(run: &Run, mut agent: Arc<Agent>, suite: &Suite, options: &RunOptions) -> Result<Suite> {
    let (RunHeader { id, live_tools, .. }, stored) = (&run.header, &run.suite);
    check_agent(run, &agent, suite)?;
    // One run is of one version, whatever its MCP servers list by now.
    for (server, then) in Arc::make_mut(&mut agent).mcp.iter_mut().zip(&stored.agent.mcp) {
        server.tools.clone_from(&then.tools);
    }
    if let Some(date) = stored.today.as_ref().filter(|date| suite.today.as_ref() != Some(date)) {
        bail!("run {id} began with `{{{{today}}}}` as {date}, which cannot change when it is resumed");
    }
    let scenarios = unchanged_scenarios(run, suite)?;
    let ids = |scenarios: &[Arc<Scenario>]| scenarios.iter().map(|scenario| scenario.id.clone()).collect::<Vec<_>>();
    let selects_others = !options.selection.is_everything() && ids(&options.selection.within(suite)) != ids(&scenarios);
    let repeats_differ =
        options.repeats.is_some_and(|asked| scenarios.iter().any(|one| stored.repeats_of(one) != asked));
    check_same(Setting::Selection, !selects_others, run, options)?;
    check_same(Setting::Repeats, !repeats_differ, run, options)?;
    check_same(Setting::Shard, options.shard.is_none() || options.shard == run.header.shard, run, options)?;
    check_examiners(run, options)?;
    for model in stored.caller.model.iter().chain(&stored.judge.model) {
        examiners::check_stored_model(model, &run.header, suite, options)?;
    }
    let with = if *live_tools { "with" } else { "without" };
    ensure!(options.live_tools == *live_tools, "run {id} began {with} {}", options.name(Setting::LiveTools));

    let mut played = Suite {
        agent,
        scenarios,
        repeats: stored.repeats,
        threshold: stored.threshold,
        votes: stored.votes,
        policy: stored.policy.clone(),
        scripts: stored.scripts.clone(),
        author: stored.author.clone(),
        ..suite.clone()
    };
    played.caller = stored.caller.with_credentials_of(&suite.caller)?;
    played.judge = stored.judge.with_credentials_of(&suite.judge)?;
    (played.caller.timeout_s, played.judge.timeout_s) = (suite.caller.timeout_s, suite.judge.timeout_s);
    Ok(played)
}

/// The scenarios of `run` as `suite` has them now.
fn unchanged_scenarios(run: &Run, suite: &Suite) -> Result<Vec<Arc<Scenario>>> {
    let present: HashMap<&str, &Arc<Scenario>> = suite.scenarios.iter().map(|it| (it.id.as_str(), it)).collect();
    let unchanged = |old: &Arc<Scenario>| {
        let new =
            present.get(old.id.as_str()).filter(|new| !Edits::default().for_scenario(old, new).rewrite_the_scenario());
        new.map(|new| with_repeats(new, old.repeats)).with_context(|| {
            format!(
                "scenario `{}` has changed since run {} began. Restore it, or start a new run",
                old.id, run.header.id
            )
        })
    };
    run.suite.scenarios.iter().map(unchanged).collect()
}

fn check_agent(run: &Run, agent: &Agent, suite: &Suite) -> Result<()> {
    let (id, stored) = (&run.header.id, &run.suite);
    ensure!(
        agent.written_version() == stored.agent.written_version()
            && shown_vars(&suite.vars) == shown_vars(&stored.vars),
        "the agent has changed since run {id} began on version {} ({}). Restore it and choose the same agent and model, \
         or start a new run",
        run.header.agent_version,
        run.header.agent,
    );
    Ok(())
}

fn check_examiners(run: &Run, options: &RunOptions) -> Result<()> {
    Role::ALL.iter().try_for_each(|&role| {
        let both = options.models[role].as_ref().zip(run.header.examiner(role));
        check_same(Setting::Model(role), both.is_none_or(|(new, old)| new == old), run, options)
    })
}

fn check_same(setting: Setting, is_same: bool, run: &Run, options: &RunOptions) -> Result<()> {
    let (name, id) = (options.name(setting), &run.header.id);
    ensure!(is_same, "{name} cannot change when run {id} is resumed; leave that out, or start a new run");
    Ok(())
}

/// Drops the turn that an error interrupted.
fn finished_turns(mut transcript: Transcript, scenario: &Scenario) -> Kept {
    if transcript.ending.take_if(|ending| *ending == Ending::Error).is_some() {
        transcript.turns.pop_if(|turn| Turn::awaits_agent(turn));
    }
    let kept = Kept { turns: transcript.turns.len(), ending: transcript.ending };
    if kept.turns < scenario.history.len() { Kept::default() } else { kept }
}
