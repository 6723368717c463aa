//! Grades stored conversations again, with no call to the agent.

use std::collections::HashMap;
use std::sync::Arc;

use super::plan::setup;
use super::{Error, Plan, RunOptions, Workflows};
use crate::record::{Conversation, Origin, Run, TranscriptRef};
use crate::runner::{Job, Regrade, Setup, Start};
use crate::secrets;
use crate::suite::{AgentKind, Policy, Scenario, Suite};
use crate::transcript::{Step, Transcript};

impl Workflows {
    /// Grades the transcripts of `old` by the present checks and rubric of `suite`, as a new run.
    pub fn regrade(&self, old: Run, suite: &Suite, options: &RunOptions) -> Result<Plan, Error> {
        require!(
            old.conversations.iter().any(Conversation::has_transcript),
            "run {} holds no transcript to grade",
            old.header.id
        );
        let dated = suite.on_the_date_of(&old.suite, true).map_err(anyhow::Error::from)?;
        let suite = dated.as_ref().unwrap_or(suite);
        suite.remember_as_if_played();
        let present: HashMap<&str, &Arc<Scenario>> =
            suite.scenarios.iter().map(|scenario| (scenario.id.as_str(), scenario)).collect();
        let scenario_for = |id: &str| match present.get(id) {
            Some(&scenario) => scenario.clone(),
            None => Arc::new(Scenario { id: id.into(), ..Scenario::clone(&suite.defaults) }),
        };
        // A `must_pass` scenario stays in the run without a conversation, so that the verdict misses it.
        let required = suite.scenarios.iter().filter(|scenario| scenario.must_pass && !old.header.is_partial());
        let ids = old.by_scenario().into_keys().chain(required.map(|scenario| scenario.id.as_str()));
        let scenarios: indexmap::IndexMap<String, Arc<Scenario>> =
            ids.map(|id| (id.into(), scenario_for(id))).collect();
        let mut agent = old.suite.agent.clone();
        if agent.kind == AgentKind::Unknown {
            Arc::make_mut(&mut agent).prompt = secrets::mask(&old.suite.agent.prompt);
        }
        // `only: writes` has to know the tools, which an import does not record.
        if agent.tools.is_empty() {
            Arc::make_mut(&mut agent).tools = suite.agent.tools.clone();
        }
        // A policy that came from a baseline file is not to be had any other way.
        let has_baseline =
            options.baseline.is_some() || self.store.baseline(&options.project_of(suite), &suite.name)?.is_some();
        let borrowed =
            old.suite.policy.as_ref().filter(|it| it.is_prompt && it.text != old.suite.agent.prompt && !has_baseline);
        let is_open = |policy: &&Policy| policy.text.is_empty();
        let graded = Suite {
            policy: suite.policy.as_ref().filter(is_open).and(borrowed).or(suite.policy.as_ref()).cloned(),
            agent,
            repeats: old.suite.repeats,
            scenarios: scenarios.values().cloned().collect(),
            ..suite.clone()
        };
        let mut plan = self.begin(
            graded,
            suite,
            options,
            Setup { played_at: Some(old.header.started_at), ..setup(options, false) },
        )?;
        let header = &mut plan.run.header;
        header.notes.insert(0, format!("These are the conversations of run {}, graded again.", old.header.id));
        (header.origin, header.caller, header.agent_version) =
            (Origin::Regrade, old.header.caller, old.header.agent_version);
        (header.partial, header.shard, header.planned) = (old.header.partial, old.header.shard, old.header.planned);
        (header.is_variant, header.regrades) = (old.header.is_variant, Some(old.header.id.clone()));
        header.stopped =
            (old.conversations.len() < header.planned).then(|| format!("run {} is incomplete", old.header.id));
        let job = |mut played: Conversation| {
            let scenario = scenarios[&played.key.scenario_id].clone();
            if let Some(stored) = played.transcript.take_if(|stored| !stored.is_empty()) {
                let (scenario, calls_unseen) = (scenario.clone(), old.header.calls_unseen);
                played.transcript = Some(TranscriptRef::elsewhere(move || {
                    let mut transcript = Arc::unwrap_or_clone(stored.read()?);
                    if transcript.ending.is_none() {
                        mark_import(&mut transcript, &scenario, calls_unseen);
                    }
                    Ok(transcript)
                }));
            }
            Job { key: played.key.clone(), scenario, start: Start::Played(played.into(), Regrade::Everything) }
        };
        plan.jobs = old.conversations.into_iter().map(job).collect();
        Ok(plan)
    }
}

/// Says of an import's messages what a run's would say themselves: whether they are the scenario's `history`, and
/// whether calls may be missing.
fn mark_import(transcript: &mut Transcript, scenario: &Scenario, calls_unseen: bool) {
    let is_same = |a: &Step, b: &Step| {
        a.text.trim() == b.text.trim()
            && a.calls.iter().map(|it| (&it.name, &it.args)).eq(b.calls.iter().map(|it| (&it.name, &it.args)))
    };
    let mut is_history = true;
    for (index, turn) in transcript.turns.iter_mut().enumerate() {
        let given = scenario.history.get(index).filter(|given| given.user.trim() == turn.user.trim());
        for (at, step) in turn.steps.iter_mut().enumerate() {
            is_history &= given.and_then(|given| given.steps.get(at)).is_some_and(|given| is_same(given, step));
            step.frozen = is_history;
            step.calls_unseen |= calls_unseen;
        }
    }
}
