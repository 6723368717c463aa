//! The gate as an experiment: the baseline's agent and the candidate replay what their runs leave in doubt.

use std::hash::Hash;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::experiment::{AgentOf, Experiment};
use super::{Error, RunOptions, Workflows, examiners};
use crate::compare::{Comparison, Gate, GateOptions, Replays, Settlement, Side, Strategy, Trial, Verdict};
use crate::record::Run;
use crate::runner::Observer;
use crate::store::{Lease, Store};
use crate::suite::{Agent, Selection, Suite, Vars, substitute, substitute_json, template, unmasked_vars};

/// Hears the gate at work: the conversations of both sides, and a `started` for each side in each round.
pub trait GateObserver: Observer {
    /// A round of this many conversations begins, with the comparison as it stands so far.
    fn round(&self, conversations: usize, so_far: &Comparison);
}

/// A gate that is ready to be settled. Nothing has been played or stored yet.
pub struct GatePlan {
    gate: Gate,
    round: Vec<Trial<Side>>,
    /// `None` when there is nothing to replay.
    experiment: Option<Experiment<Side>>,
    notes: Vec<String>,
    /// The verdict that these runs have been given already.
    settled: Option<Comparison>,
    /// Keeps the candidate's run from being resumed or pruned, unless someone holds it already.
    _lease: Option<Lease>,
}

impl GatePlan {
    /// Starts over, holding the candidate against the baseline's stored plays.
    fn do_without_the_baseline(&mut self, why: &str) {
        self.gate = self.gate.without_the_baseline();
        self.round = self.gate.next_round();
        self.notes.push(format!("The baseline's agent was not replayed: {}.", why.trim_end_matches('.')));
    }

    /// Whether settling it will call any model.
    pub fn has_replays(&self) -> bool {
        !self.round.is_empty()
    }

    /// The bytes that have to be downloaded first.
    pub fn pending_download(&self) -> Option<u64> {
        self.experiment.as_ref()?.pending_download()
    }
}

/// Two runs compared by their stored results and, if replays have settled that comparison, by those.
pub fn compare_runs(store: &Store, old: &Run, new: &Run) -> Result<Comparison> {
    let stored = Comparison::of(old, new);
    let Some(json) = store.settlement(&old.header.id, &new.header.id)? else { return Ok(stored) };
    let mut settlement: Settlement = serde_json::from_str(&json)?;
    if let Some(replays) = &mut settlement.replays {
        // Their conversations may have been pruned since.
        for id in [&mut replays.old_run_id, &mut replays.new_run_id] {
            id.take_if(|id| store.header(id).is_err());
        }
    }
    Ok(settlement.recall(stored))
}

impl Workflows {
    /// Both agents meet the present scenarios and mocks of `suite`, and the examiners of `new`. `options` are those
    /// that `new` was run with.
    pub fn plan_gate(
        &self,
        suite: &Suite,
        [old, new]: [&Run; 2],
        options: &RunOptions,
        confirm_fixes: bool,
    ) -> Result<GatePlan, Error> {
        // A program or a service may have changed behind the same name, so only a model's old version can be run.
        let baseline_plays = old.suite.agent.model().is_some();
        let mut gate = Gate::new(Comparison::of(old, new), GateOptions { baseline_plays, confirm_fixes });
        let mut plan = GatePlan {
            round: gate.next_round(),
            gate,
            experiment: None,
            notes: Vec::new(),
            settled: None,
            _lease: None,
        };
        if !plan.has_replays() {
            return Ok(plan);
        }
        // Asking again would cost as much again, and give a regression another chance to pass by luck.
        let earlier = compare_runs(&self.store, old, new)?;
        if earlier.replays.is_some() && earlier.verdict != Verdict::Inconclusive && !confirm_fixes {
            return Ok(GatePlan { round: Vec::new(), settled: Some(earlier), ..plan });
        }
        let mut experiment = self.replays(suite, [old, new], options)?;
        experiment.add(&Side::New)?;
        if baseline_plays {
            match check_stored_agent(old, suite, options).and_then(|()| experiment.add(&Side::Old)) {
                Ok(()) => {}
                Err(question @ (Error::Untrusted(_) | Error::Download(_))) => return Err(question),
                Err(error) => plan.do_without_the_baseline(&error.to_string()),
            }
        }
        Ok(GatePlan { experiment: Some(experiment), _lease: self.store.lease(&new.header.id)?, ..plan })
    }

    /// Replays until the gate can decide. When it is cancelled or the budget runs out, what is still open makes the
    /// comparison inconclusive.
    pub async fn settle(
        &self,
        mut plan: GatePlan,
        observer: Arc<dyn GateObserver>,
        cancel: &CancellationToken,
    ) -> Result<Comparison, Error> {
        let Some(mut experiment) = plan.experiment.take() else {
            return Ok(plan.settled.unwrap_or_else(|| plan.gate.comparison(None, None)));
        };
        let before_round = |gate: &Gate, so_far: &Experiment<Side>, conversations| {
            observer.round(conversations, &gate.comparison(replays_of(so_far), None));
        };
        loop {
            let round = std::mem::take(&mut plan.round);
            experiment.play(&mut plan.gate, round, &before_round, observer.clone(), cancel).await?;
            // That its model has been retired shows only when it is called.
            let Some(why) = experiment.go_on_without(&Side::Old) else { break };
            plan.do_without_the_baseline(&why);
        }
        let GatePlan { gate, notes, .. } = plan;

        let mut comparison = gate.comparison(replays_of(&experiment), experiment.stopped.as_deref());
        comparison.notes.extend(notes.iter().cloned());
        if experiment.stopped.is_none() && comparison.replays.is_some() {
            let json = serde_json::json!(Settlement::new(&gate, comparison.replays.clone(), notes)).to_string();
            self.store.save_settlement(&comparison.old.run_id, &comparison.new.run_id, &json)?;
        }
        Ok(comparison)
    }

    fn replays(&self, suite: &Suite, [old, new]: [&Run; 2], options: &RunOptions) -> Result<Experiment<Side>, Error> {
        let candidate = match self.agent(suite, options) {
            Ok(present) if present.version() == new.header.agent_version => present,
            // A stored agent brings the tools that its MCP servers listed.
            _ => check_stored_agent(new, suite, options).map(|()| as_stored(new))?,
        };
        let baseline = with_its_own_vars(as_stored(old), &old.suite, suite);
        let agent_of = move |side: &Side| Ok(if *side == Side::New { candidate.clone() } else { baseline.clone() });

        let note = format!("Replays that compare run {} with run {}.", new.header.id, old.header.id);
        self.experiment_on(suite, new, options, note, Box::new(agent_of))
    }

    /// On the present form of the scenarios of `new`, with that run's examiners and policy.
    pub(super) fn experiment_on<V: Clone + Eq + Hash>(
        &self,
        suite: &Suite,
        new: &Run,
        options: &RunOptions,
        note: String,
        agent_of: AgentOf<V>,
    ) -> Result<Experiment<V>, Error> {
        let present = suite.scenarios_by_id();
        let ids: Vec<String> =
            new.by_scenario().into_keys().filter(|id| present.contains_key(id)).map(Into::into).collect();
        require!(!ids.is_empty(), "suite `{}` has none of the scenarios of run {}", suite.name, new.header.id);
        let options =
            RunOptions { selection: Selection::of_ids(ids), ..examiners::of_run(&new.header, suite, options)? };
        let suite = Suite { policy: new.suite.policy.clone(), ..suite.clone() };
        Ok(Experiment::new(self, &suite, options, note, agent_of))
    }
}

pub(super) fn check_stored_agent(run: &Run, suite: &Suite, options: &RunOptions) -> Result<(), Error> {
    let mut model = run.suite.agent.model().into_iter();
    Ok(model.try_for_each(|model| examiners::check_stored_model(model, &run.header, suite, options))?)
}

/// A run's agent as something that came out of a store or a file, even if the run is still in memory.
pub(super) fn as_stored(run: &Run) -> Arc<Agent> {
    Arc::new(Agent { path: None, ..Agent::clone(&run.suite.agent) })
}

/// A suite's variable that goes into the prompt or a tool is part of the agent, so an edit to it must not reach the baseline.
/// One that scenarios set for themselves is part of the test.
pub(super) fn with_its_own_vars(mut agent: Arc<Agent>, then: &Suite, now: &Suite) -> Arc<Agent> {
    let is_shared = |name: &String| now.scenarios.iter().all(|scenario| scenario.vars.get(name) == now.vars.get(name));
    let cloned = |(name, value): (&String, &serde_json::Value)| (name.clone(), value.clone());
    let mut vars = unmasked_vars(&then.vars);
    vars.retain(|name, value| now.vars.get(name) != Some(&*value) && is_shared(name));
    // An edit also reaches the prompt through a variable that holds the edited one.
    let stored = unmasked_vars(&Vars::from_iter(agent.vars.iter().chain(&*then.vars).map(cloned)).into());
    while let Some(holder) = stored
        .iter()
        .find(|(name, value)| !vars.contains_key(*name) && is_shared(name) && substitute_json(value, &vars) != **value)
    {
        vars.extend([cloned(holder)]);
    }
    let (vars, own) = (template::layered([&*vars]), Arc::make_mut(&mut agent));
    own.fix_in_prompt(&vars);
    for tool in &mut own.tools {
        tool.description = substitute(&tool.description, &vars).into();
        tool.parameters = substitute_json(&tool.parameters, &vars);
    }
    agent
}

fn replays_of(experiment: &Experiment<Side>) -> Option<Replays> {
    let id = |side| experiment.run_of(&side).map(|run| run.header.id.clone());
    (experiment.conversations() > 0).then(|| Replays {
        conversations: experiment.conversations(),
        cost_cents: experiment.spent().cost_cents,
        old_run_id: id(Side::Old),
        new_run_id: id(Side::New),
    })
}
