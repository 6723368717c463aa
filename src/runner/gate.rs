//! Plays the replays that the gate asks for, and stores them as one run for each side.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::plan::{Job, Plan, Start};
use super::{Observer, RunOptions, Runner, Stage, TrustRequest, casting};
use crate::compare::{Ask, Comparison, Gate, GateOptions, Replays, Settlement, Side};
use crate::provider::ProviderError;
use crate::record::{ConversationKey, Origin, Run};
use crate::store::Store;
use crate::suite::{Agent, Scenario, Suite, substitute};
use crate::transcript::{Fault, FaultSource, Outcome, Status, Usage};

/// Hears the gate at work. Methods must not block.
pub trait GateObserver: Send + Sync {
    /// Who is to hear one side's conversations. Its `started` comes with each round.
    fn side(&self, _side: Side) -> Arc<dyn Observer> {
        Arc::new(())
    }
    /// A round of this many conversations begins, with the comparison as it stands so far.
    fn round(&self, _conversations: usize, _so_far: &Comparison) {}
}

/// Watches nothing.
impl GateObserver for () {}

/// A gate that is ready to be settled. Nothing has been played or stored yet.
pub struct GatePlan {
    gate: Gate,
    round: Vec<Ask>,
    /// Empty when there is nothing to replay. The candidate comes first.
    players: Vec<Player>,
    /// The sides play at the same time, each with half of the request slots.
    abreast: bool,
    max_cost_cents: Option<f64>,
    notes: Vec<String>,
}

/// One side's replays.
struct Player {
    side: Side,
    run: Run,
    stage: Arc<Stage>,
    scenarios: HashMap<String, Arc<Scenario>>,
    repeats: HashMap<String, u32>,
}

impl GatePlan {
    /// Whether settling it will call any model.
    pub fn has_replays(&self) -> bool {
        !self.round.is_empty()
    }

    /// The bytes that have to be downloaded first.
    pub fn pending_download(&self) -> Option<u64> {
        self.players.iter().filter_map(|player| player.stage.pending_download()).max()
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

impl Runner {
    /// Both agents meet the present scenarios and mocks of `suite`, and the examiners of `new`. Of `options`, this
    /// reads the agent and models that `new` was run with, `jobs`, `max_cost_cents`, `live_tools` and `trust`.
    /// Fails as [`Runner::plan`] does.
    pub fn plan_gate(
        &self,
        suite: &Suite,
        [old, new]: [&Run; 2],
        options: &RunOptions,
        confirm_fixes: bool,
    ) -> Result<GatePlan> {
        let stored = Comparison::of(old, new);
        let open = |baseline_plays| {
            let mut gate = Gate::new(stored.clone(), GateOptions { baseline_plays, confirm_fixes });
            let (round, max_cost_cents) = (gate.next_round(), options.max_cost_cents);
            GatePlan { gate, round, players: Vec::new(), abreast: false, max_cost_cents, notes: Vec::new() }
        };
        // A program or a service may have changed behind the same name, so only a model's old version can be run.
        let baseline_plays = old.suite.agent.model().is_some();
        let mut plan = open(baseline_plays);
        if !plan.has_replays() {
            return Ok(plan);
        }
        let candidate = match casting::agent(suite, options) {
            Ok(present) if present.version() == new.header.agent_version => present,
            // A stored agent brings the tools that its MCP servers listed.
            _ => stored_agent(new, suite, options)?,
        };
        let player = |side, agent: &Arc<Agent>, jobs| self.player(side, agent, suite, [old, new], options, jobs);
        let mut players = vec![player(Side::New, &candidate, options.jobs)?];
        if baseline_plays {
            let agent = stored_agent(old, suite, options).map(|agent| with_its_own_vars(agent, &old.suite, suite));
            match agent.and_then(|agent| player(Side::Old, &agent, options.jobs)) {
                Ok(baseline) => players.push(baseline),
                Err(error) if error.is::<TrustRequest>() => return Err(error),
                Err(error) => {
                    plan = open(false);
                    plan.notes.push(format!("The baseline's agent was not replayed: {error:#}."));
                }
            }
        }
        // A budget is kept exactly only if each side knows what the other has spent.
        let jobs = players.iter().map(|player| player.stage.jobs).min().unwrap_or(1);
        plan.abreast = players.len() == 2 && jobs > 1 && options.max_cost_cents.is_none();
        if plan.abreast {
            let halved = |whole: &Player| player(whole.side, &whole.stage.suite.agent, Some(jobs / 2));
            players = players.iter().map(halved).collect::<Result<_>>()?;
        }
        Ok(GatePlan { players, ..plan })
    }

    /// Replays until the gate can decide. When it is cancelled or the budget runs out, what is still open makes the
    /// comparison inconclusive.
    pub async fn settle(
        &self,
        plan: GatePlan,
        observer: Arc<dyn GateObserver>,
        cancel: &CancellationToken,
    ) -> Result<Comparison> {
        let GatePlan { mut gate, mut round, mut players, abreast, max_cost_cents, notes } = plan;
        let mut stopped = None;
        while !round.is_empty() && stopped.is_none() {
            let conversations = round.len() + round.iter().filter(|ask| ask.paired).count();
            observer.round(conversations, &gate.comparison(replays(&players), None));
            let mut outcomes = Vec::new();
            if let (true, [new, old]) = (abreast, players.as_mut_slice()) {
                let both = tokio::join!(
                    new.play(self, &round, None, &*observer, cancel),
                    old.play(self, &round, None, &*observer, cancel)
                );
                outcomes.extend([both.0?, both.1?]);
            } else {
                for at in 0..players.len() {
                    let left = max_cost_cents.map(|limit| limit - spent(&players).cost_cents.unwrap_or(limit));
                    if left.is_some_and(|left| left <= 0.0) {
                        stopped = Some("--max-cost was reached".to_owned());
                    } else if players.iter().all(|player| player.run.header.stopped.is_none()) {
                        outcomes.push(players[at].play(self, &round, left, &*observer, cancel).await?);
                    }
                }
            }
            for (at, ask) in round.iter().enumerate() {
                let [new, old] = [0, 1].map(|side| outcomes.get(side).and_then(|outcomes| outcomes[at].as_ref()));
                if let Some(new) = new.filter(|_| old.is_some() == ask.paired) {
                    gate.record(ask, old, new);
                }
            }
            stopped = stopped.or(players.iter().find_map(|player| player.run.header.stopped.clone()));
            round = gate.next_round();
        }
        let mut comparison = gate.comparison(replays(&players), stopped.as_deref());
        comparison.notes.extend(notes.iter().cloned());
        if stopped.is_none() && comparison.replays.is_some() {
            let json = serde_json::to_string(&Settlement::new(&gate, comparison.replays.clone(), notes))?;
            self.store.save_settlement(&comparison.old.run_id, &comparison.new.run_id, &json)?;
        }
        Ok(comparison)
    }

    fn player(
        &self,
        side: Side,
        agent: &Arc<Agent>,
        suite: &Suite,
        [old, new]: [&Run; 2],
        options: &RunOptions,
        jobs: Option<usize>,
    ) -> Result<Player> {
        for model in new.header.caller.iter().chain(&new.header.judge) {
            casting::check_stored_model(model, &new.header, suite, options)?;
        }
        let present: HashSet<&str> = suite.scenarios.iter().map(|scenario| &*scenario.id).collect();
        let only: Vec<String> =
            new.by_scenario().into_keys().filter(|id| present.contains(id)).map(Into::into).collect();
        ensure!(!only.is_empty(), "suite `{}` has none of the scenarios of run {}", suite.name, new.header.id);
        let options = RunOptions {
            agent: Some(agent.clone()),
            caller_model: new.header.caller.clone(),
            judge_model: new.header.judge.clone(),
            only,
            repeats: Some(1),
            jobs,
            live_tools: options.live_tools,
            trust: options.trust,
            origin: Origin::Replay,
            project: options.project.clone(),
            ..RunOptions::default()
        };
        let Plan { mut run, stage, .. } = self.plan(suite, &options)?;
        let header = &mut run.header;
        (header.planned, header.partial) = (0, true);
        header.notes = vec![format!("Replays that compare run {} with run {}.", new.header.id, old.header.id)];
        let scenarios = run.suite.scenarios.iter().map(|scenario| (scenario.id.clone(), scenario.clone())).collect();
        Ok(Player { side, run, stage, scenarios, repeats: HashMap::new() })
    }
}

impl Player {
    /// How each ask went, or `None` for those that were cut off or are not for this side.
    async fn play(
        &mut self,
        runner: &Runner,
        round: &[Ask],
        max_cost_cents: Option<f64>,
        observer: &dyn GateObserver,
        cancel: &CancellationToken,
    ) -> Result<Vec<Option<Outcome>>> {
        let next_key = |ask: &Ask| {
            (ask.paired || self.side == Side::New).then(|| {
                let played = self.repeats.entry(ask.scenario_id.clone()).or_default();
                *played += 1;
                ConversationKey { scenario_id: ask.scenario_id.clone(), repeat: *played - 1 }
            })
        };
        let keys: Vec<Option<ConversationKey>> = round.iter().map(next_key).collect();
        if keys.iter().all(Option::is_none) {
            return Ok(vec![None; keys.len()]);
        }
        let job = |key: &ConversationKey| {
            Some(Job { key: key.clone(), scenario: self.scenarios.get(&key.scenario_id)?.clone(), start: Start::Fresh })
        };
        let jobs: Vec<Job> = keys.iter().flatten().filter_map(job).collect();
        let mut run = self.run.clone();
        run.header.planned += jobs.len();
        run.header.status = Status::Incomplete;
        let plan = Plan { run, stage: self.stage.clone(), jobs, max_cost_cents };
        let stopped = &mut self.run.header.stopped;
        match runner.run(plan, observer.side(self.side), cancel).await {
            Ok(run) => self.run = run,
            Err(_) if cancel.is_cancelled() => *stopped = Some("it was cancelled".into()),
            // A model that cannot be loaded leaves the doubt open, and must not cost the finished run its report.
            Err(error) if error.is::<ProviderError>() => *stopped = Some(error.to_string()),
            Err(error) => return Err(error),
        }
        let played: HashMap<_, _> =
            self.run.conversations.iter().map(|played| (&played.key, &played.outcome)).collect();
        let outcome = |key: &ConversationKey| match self.scenarios.contains_key(&key.scenario_id) {
            true => played.get(key).map(|outcome| Outcome::clone(outcome)),
            false => Some(Fault::new(FaultSource::Tool, "the scenario has left the suite").into()),
        };
        Ok(keys.iter().map(|key| key.as_ref().and_then(outcome)).collect())
    }
}

/// A run's agent as something that came out of a store or a file, even if the run is still in memory.
fn stored_agent(run: &Run, suite: &Suite, options: &RunOptions) -> Result<Arc<Agent>> {
    if let Some(model) = run.suite.agent.model() {
        casting::check_stored_model(model, &run.header, suite, options)?;
    }
    Ok(Arc::new(Agent { path: None, ..Agent::clone(&run.suite.agent) }))
}

/// A suite's variable that goes into the prompt is part of the agent, so an edit to it must not reach the baseline.
/// One that scenarios set for themselves is part of the test.
fn with_its_own_vars(mut agent: Arc<Agent>, then: &Suite, now: &Suite) -> Arc<Agent> {
    let is_shared = |name: &String| now.scenarios.iter().all(|scenario| scenario.vars.get(name) == now.vars.get(name));
    let mut vars = then.vars.clone();
    vars.retain(|name, value| now.vars.get(name) != Some(&*value) && is_shared(name));
    Arc::make_mut(&mut agent).prompt = substitute(&agent.prompt, &vars).into();
    agent
}

fn spent(players: &[Player]) -> Usage {
    players.iter().map(|player| player.run.header.summary.usage.total()).sum()
}

fn replays(players: &[Player]) -> Option<Replays> {
    let conversations = players.iter().map(|player| player.run.conversations.len()).sum();
    let id = |side| {
        let player = players.iter().find(|player| player.side == side && !player.run.conversations.is_empty());
        player.map(|player| player.run.header.id.clone())
    };
    (conversations > 0).then(|| Replays {
        conversations,
        cost_cents: spent(players).cost_cents,
        old_run_id: id(Side::Old),
        new_run_id: id(Side::New),
    })
}
