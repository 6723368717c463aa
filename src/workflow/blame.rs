//! Blame as an experiment: the candidate plays what got worse, with some of its edits undone.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::experiment::Experiment;
use super::gate::{as_stored, check_stored_agent, with_its_own_vars};
use super::{Error, Plan, RunOptions, Workflows};
use crate::compare::{
    AgentEdits, Alignment, Blame, BlameSearch, Comparison, Edit, EditKind, Example, Strategy, Trial, Undone,
};
use crate::record::{Fingerprints, Origin, Run};
use crate::runner::Observer;
use crate::store::Scope;
use crate::suite::{Agent, Suite, Vars, shown_vars};
use crate::text::excerpt;
use crate::transcript::Status;

const SUITES_VARIABLES: &str = "the suite's variables";

pub trait BlameObserver: Observer {
    /// A round of this many conversations begins.
    fn searching(&self, conversations: usize, so_far: &Blame);
}

/// Nothing has been played or stored yet.
pub struct BlamePlan {
    search: BlameSearch,
    round: Vec<Trial<Undone>>,
    /// `None` when there is nothing to play.
    experiment: Option<Experiment<Undone>>,
}

pub fn check_blamable(agent: &Agent) -> Result<(), Error> {
    require!(
        agent.model().is_some(),
        "{} runs outside Etude, which therefore cannot undo its edits one by one to see which is to blame",
        agent.label()
    );
    Ok(())
}

fn edits_between([old, new]: [&Run; 2], suite: &Suite) -> AgentEdits {
    let mut edits = AgentEdits::between(as_stored(old), as_stored(new));
    let (then, now) = (old.suite.clone(), suite.clone());
    // A variable of the suite's that goes into the prompt or a tool is part of the agent.
    if [old, new].map(as_stored).iter().any(|agent| with_its_own_vars(agent.clone(), &then, &now) != *agent) {
        let [was, is] = [&then.vars, &now.vars].map(shown_vars);
        let changed = |of: &Vars, other: &Vars| {
            Value::from_iter(
                of.iter()
                    .filter(|(name, value)| other.get(*name) != Some(value))
                    .map(|(name, value)| (name.clone(), value.clone())),
            )
        };
        edits.add(
            EditKind::Variable,
            SUITES_VARIABLES.into(),
            [changed(&was, &is), changed(&is, &was)],
            move |agent, _| {
                *agent = Arc::unwrap_or_clone(with_its_own_vars(agent.clone().into(), &then, &now));
            },
        );
    }
    edits
}

/// The agent of the files with these edits undone, and all others kept.
pub fn undo_edits(old: &Run, suite: &Suite, edits: &[Edit]) -> Result<Agent> {
    ensure!(
        edits.iter().all(|edit| edit.name != SUITES_VARIABLES),
        "that edit is under `vars` in the suite, so change it back there"
    );
    let present = AgentEdits::between(as_stored(old), suite.agent.clone());
    let position = |edit: &Edit| {
        let like = present.all.iter().enumerate().filter(|(_, it)| it.is_like(edit));
        like.min_by_key(|(_, it)| it.line.unwrap_or(0).abs_diff(edit.line.unwrap_or(0))).map(|(at, _)| at)
    };
    let undone: Option<Vec<usize>> = edits.iter().map(position).collect();
    Ok(present.without(&undone.context("the files no longer have that edit")?))
}

impl Workflows {
    /// The suite's latest run, if it played and graded all that `plan` would, and in the same way.
    pub(super) fn latest_like(&self, plan: &Plan) -> Result<Option<Run>> {
        let (header, suite) = (&plan.run.header, &plan.run.suite);
        let latest = self.store.runs(Scope { project: Some(&header.project), suite: Some(&header.suite) }, 1)?.pop();
        let Some(latest) = latest.filter(|it| {
            it.origin == Origin::Run
                && it.agent_version == header.agent_version
                && it.status != Status::Incomplete
                && it.summary.errored == 0
        }) else {
            return Ok(None);
        };
        let latest = self.store.run(&latest.id)?;
        let now = Fingerprints::of_suite(suite, header.live_tools);
        let shared = Fingerprints::of_suite(&latest.suite, latest.header.live_tools).edits_between_runs(&now);
        let (were, played) = (latest.suite.scenarios_by_id(), latest.by_scenario());
        let is_current = suite.scenarios.iter().all(|is| {
            let was = were.get(is.id.as_str()).filter(|_| played.contains_key(is.id.as_str()));
            was.is_some_and(|was| shared.for_scenario(was, is).is_empty())
        });
        Ok(is_current.then_some(latest))
    }

    /// `options` are those that `new` was run with, and their selection narrows the search.
    pub fn plan_blame(
        &self,
        suite: &Suite,
        [old, new]: [&Run; 2],
        comparison: &Comparison,
        options: &RunOptions,
    ) -> Result<BlamePlan, Error> {
        [new, old].iter().try_for_each(|run| check_blamable(&run.suite.agent))?;
        let edits = edits_between([old, new], suite);
        let selected = options.selection.within(suite);
        let mut search = BlameSearch::after(comparison, edits.all.clone(), |id| selected.iter().any(|it| it.id == id));
        let round = search.next_round();
        if round.is_empty() {
            return Ok(BlamePlan { search, round, experiment: None });
        }
        [new, old].iter().try_for_each(|run| check_stored_agent(run, suite, options))?;
        let note =
            format!("Plays that look for the edit by which run {} is worse than run {}.", new.header.id, old.header.id);
        let all: Undone = (0..edits.all.len()).collect();
        let agent_of = Box::new(move |undone: &Undone| Ok(edits.without(undone).into()));
        let mut experiment = self.experiment_on(suite, new, options, note, agent_of)?;
        [Undone::new(), all].iter().try_for_each(|variant| experiment.add(variant))?;
        Ok(BlamePlan { search, round, experiment: Some(experiment) })
    }

    /// When it is cancelled or the budget runs out, it tells what it knows so far.
    pub async fn blame(
        &self,
        plan: BlamePlan,
        observer: Arc<dyn BlameObserver>,
        cancel: &CancellationToken,
    ) -> Result<Blame, Error> {
        let BlamePlan { mut search, round, experiment: Some(mut experiment) } = plan else {
            return Ok(Blame { cost_cents: Some(0.0), ..plan.search.blame() });
        };
        let so_far = |search: &BlameSearch, experiment: &Experiment<Undone>| Blame {
            conversations: experiment.conversations(),
            cost_cents: experiment.spent().cost_cents,
            stopped: experiment.stopped.clone(),
            ..search.blame()
        };
        let before_round = |search: &BlameSearch, experiment: &Experiment<Undone>, conversations| {
            observer.searching(conversations, &so_far(search, experiment));
        };
        experiment.play(&mut search, round, before_round, observer.clone(), cancel).await?;
        let mut blame = so_far(&search, &experiment);
        for finding in &mut blame.findings {
            finding.example = finding.example.take().and_then(|example| fill(example, &experiment));
        }
        Ok(blame)
    }
}

fn fill(mut example: Example, experiment: &Experiment<Undone>) -> Option<Example> {
    let mut read = [&mut example.with, &mut example.without].map(|side| {
        let run = experiment.run_of(&side.variant)?;
        let played = run
            .conversations
            .iter()
            .find(|it| it.key.scenario_id == example.scenario_id && it.key.repeat == side.repeat)?;
        side.run_id.clone_from(&run.header.id);
        Some((played.read_transcript().ok()?, played.place_of_failure().and_then(|place| place.turn), side))
    });
    let [Some((with, failed, _)), Some((without, ..))] = &read else { return None };
    let alignment = Alignment::of(without, with);
    example.turn = failed.or(alignment.first_divergence.map(|row| alignment.rows[row].turn)).unwrap_or(0);
    for (transcript, _, side) in read.iter_mut().flatten() {
        let Some(turn) = transcript.turns.get(example.turn) else { continue };
        let calls = turn.calls().map(|call| format!("⚙ {} {}", call.name, excerpt(&call.args_text(), 120)));
        side.user = excerpt(&turn.user, 300);
        side.agent = calls.chain([excerpt(&turn.reply(), 300)]).collect::<Vec<_>>().join(" ").trim().into();
    }
    Some(example)
}
