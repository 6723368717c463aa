//! Grades stored conversations again, with no call to the agent.

use std::collections::HashMap;
use std::sync::Arc;

use super::plan::setup;
use super::{Error, Plan, RunOptions, Workflows};
use crate::record::{Conversation, Origin, Run};
use crate::runner::{Job, Start};
use crate::suite::{Scenario, Suite};

impl Workflows {
    /// Grades the transcripts of `old` by the present checks and rubric of `suite`, as a new run.
    pub fn regrade(&self, old: Run, suite: &Suite, options: &RunOptions) -> Result<Plan, Error> {
        let has_words = |played: &Conversation| played.transcript.as_ref().is_some_and(|words| !words.turns.is_empty());
        require!(old.conversations.iter().any(has_words), "run {} holds no transcript to grade", old.header.id);
        let present: HashMap<&str, &Arc<Scenario>> =
            suite.scenarios.iter().map(|scenario| (scenario.id.as_str(), scenario)).collect();
        let scenario_for = |id: &str| match present.get(id) {
            Some(&scenario) => scenario.clone(),
            None => Arc::new(Scenario { id: id.into(), ..Scenario::clone(&suite.defaults) }),
        };
        let scenarios: indexmap::IndexMap<String, Arc<Scenario>> =
            old.by_scenario().into_keys().map(|id| (id.into(), scenario_for(id))).collect();
        let mut agent = old.suite.agent.clone();
        // `only: writes` has to know the tools, which an import does not record.
        if agent.tools.is_empty() {
            Arc::make_mut(&mut agent).tools = suite.agent.tools.clone();
        }
        let graded = Suite {
            agent,
            repeats: old.suite.repeats,
            scenarios: scenarios.values().cloned().collect(),
            ..suite.clone()
        };
        let mut plan = self.begin(graded, suite, options, setup(options, false))?;
        let header = &mut plan.run.header;
        header.notes.insert(0, format!("These are the conversations of run {}, graded again.", old.header.id));
        (header.origin, header.caller, header.agent_version) =
            (Origin::Regrade, old.header.caller, old.header.agent_version);
        (header.partial, header.shard, header.planned) = (old.header.partial, old.header.shard, old.header.planned);
        header.regrades = Some(old.header.id.clone());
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
}
