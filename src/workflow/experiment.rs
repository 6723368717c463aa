//! Plays chosen scenarios on any number of variants of an agent, with the same examiners and mocks, under one budget.
//!
//! Each variant's plays are stored as a run of their own, which can be read but is never `latest` or a version.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio_util::sync::CancellationToken;

use super::{Error, Plan, RunOptions, Workflows};
use crate::compare::{Strategy, Trial};
use crate::record::{ConversationKey, Origin, Run};
use crate::runner::{Batch, Job, Observer, SharedLines, Start};
use crate::suite::{Agent, Scenario, Suite};
use crate::transcript::{Fault, FaultSource, Outcome, Usage};

const MOST_HELD: usize = 64;

/// Makes the agent that a variant stands for, when it is first needed.
pub(super) type AgentOf<V> = Box<dyn Fn(&V) -> Result<Arc<Agent>, Error> + Send + Sync>;

pub(super) struct Experiment<V> {
    workflows: Workflows,
    suite: Suite,
    options: RunOptions,
    /// Tells a reader of its runs what they were for.
    note: String,
    agent_of: AgentOf<V>,
    variants: IndexMap<V, Variant>,
    /// Why it was cut short.
    pub stopped: Option<String>,
    /// The variant that cut it short, by being unable to play at all.
    unplayable: Option<V>,
    /// The conversations and the spending of the variants that it has let go, if it may let any go.
    let_go: Option<(usize, Usage)>,
}

struct Variant {
    /// Its run holds all that the variant has played.
    plan: Plan,
    scenarios: HashMap<String, Arc<Scenario>>,
    repeats: HashMap<String, u32>,
}

impl<V: Clone + Eq + Hash> Experiment<V> {
    /// `options` give the examiners, the scenarios that may be played and the budget.
    pub fn new(workflows: &Workflows, suite: &Suite, options: RunOptions, note: String, agent_of: AgentOf<V>) -> Self {
        let options = RunOptions {
            repeats: Some(1),
            shard: None,
            origin: Origin::Replay,
            only_changed: false,
            name: String::new(),
            ..options
        };
        Self {
            workflows: workflows.clone(),
            // Each variant is the agent that it is given.
            suite: Suite { candidate_version: None, ..suite.clone() },
            options,
            note,
            agent_of,
            variants: IndexMap::new(),
            stopped: None,
            unplayable: None,
            let_go: None,
        }
    }

    /// For a strategy with many variants, each of which plays little. They play side by side even under a budget. Each
    /// holds a lease, so beyond [`MOST_HELD`] of them the idle ones are let go, but never the first.
    pub fn with_many_variants(self) -> Self {
        Self { let_go: Some(Default::default()), ..self }
    }

    fn let_idle_variants_go(&mut self, round: &[Trial<V>]) {
        let Some((conversations, spent)) = self.let_go.as_mut().filter(|_| self.variants.len() > MOST_HELD) else {
            return;
        };
        let is_idle = |name: &V, _: &mut Variant| round.iter().all(|trial| !trial.variants.contains(name));
        for (_, Variant { plan, .. }) in self.variants.extract_if(1.., is_idle) {
            *conversations += plan.run.conversations.len();
            *spent += plan.run.header.summary.usage.total();
        }
    }

    /// Readies a variant, and calls no model. A round does this too, but by then it is too late to ask the user.
    pub fn add(&mut self, variant: &V) -> Result<(), Error> {
        if self.variants.contains_key(variant) {
            return Ok(());
        }
        let options = self.options.clone().for_version((self.agent_of)(variant)?);
        let beside = self.variants.first().map(|(_, first)| &*first.plan.harness);
        let mut plan = self.workflows.plan_beside(&self.suite, &options, beside)?;
        plan.jobs = Vec::new();
        let header = &mut plan.run.header;
        (header.planned, header.partial, header.notes) = (0, true, vec![self.note.clone()]);
        let scenarios = plan.run.suite.scenarios.iter().map(|it| (it.id.clone(), it.clone())).collect();
        self.variants.insert(variant.clone(), Variant { plan, scenarios, repeats: HashMap::new() });
        Ok(())
    }

    /// Plays `round`, and then whatever `strategy` asks for, until it has no more to ask or the experiment is stopped.
    pub async fn play<S: Strategy<Variant = V>>(
        &mut self,
        strategy: &mut S,
        mut round: Vec<Trial<V>>,
        before_round: impl Fn(&S, &Self, usize),
        observer: Arc<dyn Observer>,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        while !round.is_empty() {
            self.stopped = self.stopped.take().or_else(|| self.options.budget.refusal());
            if self.stopped.is_some() {
                break;
            }
            before_round(strategy, self, round.iter().map(|trial| trial.variants.len()).sum());
            self.let_idle_variants_go(&round);
            let keys = self.queue(&round)?;
            self.play_queued(&observer, cancel).await?;
            self.tell(strategy, &round, &keys);
            round = strategy.next_round();
        }
        Ok(())
    }

    /// Gives each variant its jobs. Returns their keys, by trial and then by variant.
    fn queue(&mut self, round: &[Trial<V>]) -> Result<Vec<Vec<ConversationKey>>, Error> {
        round.iter().flat_map(|trial| &trial.variants).try_for_each(|variant| self.add(variant))?;
        let keys_of = |trial: &Trial<V>| {
            let lines = (trial.variants.len() > 1).then(SharedLines::default);
            trial.variants.iter().map(|it| self.variants[it].queue(&trial.scenario_id, lines.clone())).collect()
        };
        Ok(round.iter().map(keys_of).collect())
    }

    async fn play_queued(&mut self, observer: &Arc<dyn Observer>, cancel: &CancellationToken) -> Result<(), Error> {
        let queued = self.variants.iter_mut().filter(|(_, variant)| !variant.plan.jobs.is_empty());
        let mut plans: Vec<(&V, &mut Plan)> = queued.map(|(name, variant)| (name, &mut variant.plan)).collect();
        let are_abreast = plans.iter().all(|(_, plan)| plan.harness.can_play_beside(&plans[0].1.harness));
        // Fewer requests are in flight when a budget runs out if variants that can fill the slots alone take turns.
        let fitting = plans.iter().map(|(_, plan)| plan.harness.jobs / plan.jobs.len()).min().unwrap_or(1);
        let width = match (are_abreast, self.options.budget.is_limited()) {
            (true, true) if self.let_go.is_some() => fitting.max(1),
            (false, _) | (true, true) => 1,
            (true, false) => plans.len().clamp(1, MOST_HELD),
        };
        for together in plans.chunks_mut(width) {
            let abreast = together.len();
            let plays = together.iter_mut().map(|(_, Plan { run, harness, jobs, budget, .. })| {
                let batch =
                    Batch { harness: harness.clone(), jobs: std::mem::take(jobs), budget: budget.clone(), abreast };
                run.header.planned += batch.jobs.len();
                self.workflows.play_batch(batch, run, observer.clone(), cancel)
            });
            for (result, (name, plan)) in join_all(plays).await.into_iter().zip(&*together) {
                let stopped = match result {
                    Ok(()) => plan.run.header.stopped.clone(),
                    Err(Error::Cancelled) => Some("it was cancelled".into()),
                    // A model that cannot be loaded leaves the question open, and loses nothing that is known.
                    Err(Error::Model(error)) => Some(error.to_string()),
                    Err(error) => return Err(error),
                };
                if self.stopped.is_none() && stopped.is_some() {
                    let is_its_own_fault = !cancel.is_cancelled() && self.options.budget.refusal().is_none();
                    (self.stopped, self.unplayable) = (stopped, is_its_own_fault.then(|| V::clone(name)));
                }
            }
            if self.stopped.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn tell(&self, strategy: &mut impl Strategy<Variant = V>, round: &[Trial<V>], keys: &[Vec<ConversationKey>]) {
        let gone = Outcome::from(Fault::new(FaultSource::Tool, "the scenario has left the suite"));
        let played: HashMap<(&V, &ConversationKey), &Outcome> = (self.variants.iter())
            .flat_map(|(name, it)| it.plan.run.conversations.iter().map(move |play| ((name, &play.key), &play.outcome)))
            .collect();
        for (trial, keys) in round.iter().zip(keys) {
            let outcomes = trial.variants.iter().zip(keys).map(|(variant, key)| {
                let is_gone = !self.variants[variant].scenarios.contains_key(&key.scenario_id);
                if is_gone { Some(&gone) } else { played.get(&(variant, key)).copied() }
            });
            if let Some(outcomes) = outcomes.collect::<Option<Vec<_>>>() {
                strategy.record(trial, &outcomes);
            }
        }
    }

    /// If it was `variant` that cut the experiment short, lets the others go on and says what was wrong.
    pub fn go_on_without(&mut self, variant: &V) -> Option<String> {
        self.unplayable.take_if(|unplayable| unplayable == variant)?;
        self.variants.values_mut().for_each(|variant| variant.plan.jobs.clear());
        self.stopped.take()
    }

    /// The bytes that have to be downloaded first.
    pub fn pending_download(&self) -> Option<u64> {
        self.variants.values().filter_map(|variant| variant.plan.pending_download()).max()
    }

    /// The run that holds a variant's plays, once it has any.
    pub fn run_of(&self, variant: &V) -> Option<&Run> {
        self.variants.get(variant).map(|it| &it.plan.run).filter(|run| !run.conversations.is_empty())
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.variants.values().map(|variant| &variant.plan.run)
    }

    pub fn conversations(&self) -> usize {
        let held = self.variants.values().map(|variant| variant.plan.run.conversations.len());
        held.chain(self.let_go.map(|(conversations, _)| conversations)).sum()
    }

    pub fn spent(&self) -> Usage {
        let held = self.variants.values().map(|variant| variant.plan.run.header.summary.usage.total());
        held.chain(self.let_go.map(|(_, spent)| spent)).sum()
    }
}

impl Variant {
    fn queue(&mut self, scenario_id: &str, lines: Option<SharedLines>) -> ConversationKey {
        let played = self.repeats.entry(scenario_id.into()).or_default();
        let key = ConversationKey { scenario_id: scenario_id.into(), repeat: *played };
        *played += 1;
        let scenario = self.scenarios.get(scenario_id).cloned();
        self.plan.jobs.extend(scenario.map(|scenario| Job { key: key.clone(), scenario, start: Start::Fresh(lines) }));
        key
    }
}
