//! Has the author propose edits to the prompt for the scenarios that fail, and accepts one only if it wins on fresh
//! plays and on rewordings, and the gate finds nothing else worse.

mod apply;
mod proposal;
mod rewordings;

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

pub use proposal::Proposal;
use proposal::{Answer, MOST_PROPOSALS, MOST_WORDS};

use super::author::Commission;
use super::experiment::Experiment;
use super::study::{Effort, Study, StudyObserver, StudyPlan};
use super::{Baseline, Error, Estimate, GateObserver, Observer, RunOptions};
use crate::compare::{AgentDiff, AgentEdits, Comparison, EditKind, Fate, Race, Target, Triage, share};
use crate::grade::{Prompt, quoted, transcript_for_a_model};
use crate::record::{Conversation, Origin, Run, Tally};
use crate::secrets;
use crate::suite::{Agent, Scenario, Selection};
use crate::text::{count, excerpt, some_of};
use crate::transcript::{Status, Transcript, Usage};

/// The author is shown, and the proposals play, at most so many of the failing scenarios.
const MOST_TARGETS: usize = 6;
const ROUNDS: usize = 2;
/// The proposals of one round, and their parts.
const MOST_RUNNERS: usize = 12;
/// In characters.
const LONGEST_CONVERSATION: usize = 12_000;
/// For an estimate.
const PLAYS_OF_A_TARGET: usize = 35;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FixVerdict {
    Fixed,
    NothingToFix,
    NotFixed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    pub suite: String,
    pub verdict: FixVerdict,
    /// Why nothing was fixed.
    pub reason: Option<String>,
    /// Of the prompt, in unified form.
    pub diff: String,
    #[serde(skip)]
    pub changes: AgentDiff,
    pub fixed: Vec<String>,
    pub still_failing: Vec<String>,
    /// The fresh plays of the fixed scenarios that passed with the edit, and without it.
    #[serde(serialize_with = "share")]
    pub with: Tally,
    #[serde(serialize_with = "share")]
    pub without: Tally,
    #[serde(serialize_with = "share")]
    pub reworded_with: Tally,
    #[serde(serialize_with = "share")]
    pub reworded_without: Tally,
    /// For each fixed scenario.
    pub examples: Vec<BeforeAndAfter>,
    pub proposals: Vec<Proposal>,
    #[serde(flatten)]
    pub effort: Effort,
    /// As it was, and with the edit.
    #[serde(skip)]
    prompts: [String; 2],
}

#[derive(Clone, Debug, Serialize)]
pub struct BeforeAndAfter {
    pub scenario_id: String,
    pub before: ShownPlay,
    pub after: ShownPlay,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShownPlay {
    pub run_id: String,
    pub repeat: u32,
    /// Why it failed.
    pub reason: Option<String>,
    #[serde(skip)]
    pub transcript: Arc<Transcript>,
}

impl Fix {
    fn accept(&mut self, prompt: String, fixed: Vec<String>) {
        self.prompts[1] = prompt;
        let [old, new] = self.prompts.each_ref().map(secrets::mask);
        self.diff = similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).to_string();
        self.changes =
            AgentDiff::of(&Agent { prompt: old, ..Agent::default() }, &Agent { prompt: new, ..Agent::default() });
        (self.verdict, self.fixed) = (FixVerdict::Fixed, fixed);
    }
}

impl StudyPlan {
    /// It goes by the failures that are known, or else assumes one.
    pub async fn estimate_fix(&self) -> Result<Estimate> {
        let first = self.workflows.plan(&self.suite, &self.for_the_whole_suite())?;
        let latest = self.workflows.store.latest_results(&self.options.project_of(&self.suite), &self.suite.name)?;
        let failed = latest.iter().map(|run| self.failed_in(run).len()).sum::<usize>().clamp(1, MOST_TARGETS);
        let gate = self.suite.conversations().max(Race::GATES_REPEATS as usize * self.suite.scenarios.len());
        let first = self.workflows.estimate(vec![&first]).await?.conversations;
        self.estimate(first + failed * PLAYS_OF_A_TARGET + gate, 1 + failed).await
    }

    /// The selection only says which scenarios to fix. The gate needs them all.
    fn for_the_whole_suite(&self) -> RunOptions {
        RunOptions { selection: Selection::default(), only_changed: true, ..self.options.clone() }
    }

    /// A failed play of each selected scenario that has one. Each cause gets its turn before any gets a second.
    fn failed_in<'r>(&self, run: &'r Run) -> Vec<&'r Conversation> {
        let is_wanted = |id: &String| {
            let scenario = self.selected().iter().find(|scenario| scenario.id == *id);
            scenario.is_some_and(|it| it.known_failing.is_none() || !self.options.selection.is_everything())
        };
        let mut failed: Vec<(usize, &Conversation)> = Vec::new();
        for cause in run.causes().iter().filter(|cause| cause.status == Status::Fail) {
            let before = failed.len();
            for played in cause.plays.iter().map(|(at, _)| &run.conversations[*at]) {
                let id = &played.key.scenario_id;
                if failed.iter().all(|(_, other)| other.key.scenario_id != *id) && is_wanted(id) {
                    failed.push((failed.len() - before, played));
                }
            }
        }
        failed.sort_by_key(|(turn, _)| *turn);
        failed.into_iter().map(|(_, played)| played).collect()
    }

    fn no_fix(&self) -> Fix {
        let (with, without, reworded_with, reworded_without) = Default::default();
        Fix {
            suite: self.suite.name.clone(),
            verdict: FixVerdict::NotFixed,
            reason: None,
            diff: String::new(),
            changes: AgentDiff::default(),
            fixed: Vec::new(),
            still_failing: Vec::new(),
            with,
            without,
            reworded_with,
            reworded_without,
            examples: Vec::new(),
            proposals: Vec::new(),
            effort: Effort::default(),
            prompts: [(); 2].map(|()| self.agent.prompt.clone()),
        }
    }

    /// It changes no file.
    pub async fn fix(self, observer: Arc<dyn StudyObserver>, cancel: &CancellationToken) -> Result<Fix, Error> {
        let study = self.begin(observer, cancel).await?;
        let mut fix = study.plan.no_fix();
        let reason = study.fix(&mut fix).await?;
        if let Err(error) = study.plan.keep(&fix) {
            study.note(format!("The edit could not be stored: {error:#}."));
        }
        let effort = study.effort();
        Ok(Fix { reason: reason.map(|it| effort.stopped.clone().unwrap_or(it)), effort, ..fix })
    }
}

impl Study {
    /// Returns why nothing was fixed, if nothing was.
    async fn fix(&self, fix: &mut Fix) -> Result<Option<String>, Error> {
        let plan = &self.plan;
        let run = self.run(&plan.for_the_whole_suite(), "Playing the suite as it is").await?;
        let failed = plan.failed_in(&run);
        let mut triage = Triage::new(failed.iter().map(|played| played.key.scenario_id.clone()));
        let prompt = plan.agent.prompt.clone();
        let mut replays =
            self.experiment(plan.selected().to_vec(), "Replays of failures.", move |_: &()| prompt.clone());
        self.play(&mut replays, &mut triage, |_, _| "Playing the failures again".into()).await;
        fix.still_failing = triage.failing().cloned().collect();
        if self.has_stopped() || fix.still_failing.is_empty() {
            let is_selected = |played: &&Conversation| plan.selected().iter().any(|it| it.id == played.key.scenario_id);
            let error =
                run.conversations.iter().filter(is_selected).find(|played| played.outcome.status == Status::Error);
            let unlucky: Vec<&String> = triage.unlucky().collect();
            return Ok(Some(match error.and_then(|played| played.outcome.headline()) {
                Some(error) => format!("an edit to the prompt cannot mend an error: {error}"),
                None if self.has_stopped() || unlucky.len() < failed.len() => {
                    "the failures could not be played again".into()
                }
                None => {
                    fix.verdict = FixVerdict::NothingToFix;
                    if unlucky.is_empty() {
                        "no scenario fails".into()
                    } else {
                        format!("only luck failed {}", some_of(&unlucky))
                    }
                }
            }));
        }
        let mut baseline = run.clone();
        triage.correct(&mut baseline);
        let failed = failed.into_iter().filter(|played| fix.still_failing.contains(&played.key.scenario_id));
        let failed: Vec<(&Conversation, &Arc<Scenario>)> =
            failed.take(MOST_TARGETS).filter_map(|it| Some((it, plan.suite.scenario(&it.key.scenario_id)?))).collect();

        self.observer.step(0, "The author is rewording the failing scenarios");
        let (mut targets, mut scenarios) = (Vec::new(), Vec::new());
        for ((_, scenario), copies) in
            failed.iter().zip(join_all(failed.iter().map(|(_, it)| self.rewordings(it))).await)
        {
            let Some(copies) = copies else { continue };
            targets.push(Target {
                scenario_id: scenario.id.clone(),
                rewordings: copies.iter().map(|it| it.id.clone()).collect(),
            });
            scenarios.extend([Arc::clone(scenario)].into_iter().chain(copies));
        }
        if targets.is_empty() {
            return Ok(Some("the author could not reword any failing scenario, so no edit could be proved".into()));
        }
        let mut favourites = 0;
        for _ in 0..ROUNDS {
            let before = fix.proposals.len();
            fix.proposals.extend(self.proposals(&failed, &fix.proposals).await?);
            let runners: Vec<usize> =
                (before..fix.proposals.len()).filter(|at| fix.proposals[*at].fate == Fate::Undecided).collect();
            let mut race = Race::new(runners.len(), targets.clone(), favourites);
            self.race(&mut race, &runners, scenarios.clone(), &baseline, fix).await?;
            if fix.verdict == FixVerdict::Fixed {
                return Ok(None);
            }
            favourites = race.favourites();
        }
        Ok(Some(format!("of {}, none was proved", count(fix.proposals.len(), "proposal"))))
    }

    /// A whole run, counted as part of the study.
    async fn run(&self, options: &RunOptions, doing: &str) -> Result<Run, Error> {
        let plan = self.plan.workflows.plan(&self.plan.suite, options)?;
        self.observer.step(plan.conversations(), doing);
        let run = self.plan.workflows.play(plan, self.observer.clone(), &self.cancel).await?;
        let spent =
            run.conversations.iter().map(|it| if it.played_in.is_some() { it.spend.judge } else { it.spend.total() });
        let played = run.conversations.iter().filter(|it| it.played_in.is_none()).count();
        self.count(played, spent.sum::<Usage>().cost_cents, run.header.stopped.clone());
        Ok(run)
    }

    /// What puts back a sentence of the baseline comes first, and then the author's, from the smallest. What takes out a
    /// new rule comes last, since no scenario may protect that yet.
    async fn proposals(&self, failed: &[(&Conversation, &Arc<Scenario>)], tried: &[Proposal]) -> Result<Vec<Proposal>> {
        let plan = &self.plan;
        let failure = |(played, _): &(&Conversation, _)| {
            let mut conversation = transcript_for_a_model(&*played.read_transcript()?);
            conversation.truncate(conversation.floor_char_boundary(LONGEST_CONVERSATION));
            let reasons = played
                .symptoms()
                .into_iter()
                .take(3)
                .map(|it| quoted(&excerpt(&format!("{}: {}", it.name, it.place.reason), 600)));
            Ok(json!({"conversation": conversation, "reasons": Vec::from_iter(reasons)}))
        };
        let baseline =
            Baseline::stored(&plan.workflows.store, &plan.options.project_of(&plan.suite), &plan.suite.name)?;
        let edits =
            AgentEdits::between(baseline.map_or(plan.agent.clone(), |it| it.suite.agent.clone()), plan.agent.clone());
        let of_rules =
            || edits.all.iter().enumerate().filter(|(_, it)| it.kind == EditKind::Prompt && it.line.is_some());
        let lost = of_rules().map(|(_, edit)| edit).filter(|edit| !edit.old.is_empty() && edit.old != edit.new);
        let values = context! {
            failures => Serde(failed.iter().map(failure).collect::<Result<Vec<_>>>()?),
            lost => Serde(Vec::from_iter(lost.take(20).map(|edit| quoted(&edit.old)))),
            rules => Serde(Vec::from_iter(plan.rules.iter().map(|rule| quoted(&rule.text)))),
            tried => Serde(Vec::from_iter(tried.iter().map(|it| format!("{} ({})", quoted(&it.edits.join(" ")), it.outcome())))),
            most => MOST_PROPOSALS,
            most_words => MOST_WORDS,
        };
        let tests: Vec<&Scenario> = failed.iter().map(|(_, scenario)| &***scenario).collect();
        let read = |mut answer: Answer| {
            let mut proposals: Vec<Proposal> = Vec::new();
            answer.proposals.truncate(MOST_PROPOSALS);
            let parts: Vec<_> = answer.proposals.iter().flat_map(|sketch| sketch.parts(&plan.rules)).collect();
            for sketch in answer.proposals.into_iter().chain(parts) {
                let new = sketch.into_proposal(&plan.agent.prompt, &plan.rules, &tests);
                if new.prompt != plan.agent.prompt
                    && tried.iter().chain(&proposals).all(|old| (&old.edits, &old.prompt) != (&new.edits, &new.prompt))
                {
                    proposals.push(new);
                }
            }
            proposals.truncate(MOST_RUNNERS);
            proposals.sort_by_key(|it| it.edits.concat().len());
            Ok(proposals)
        };
        self.observer.step(0, "The author is proposing edits");
        let commission = Commission { prompt: Prompt::AuthorEdits, values, schema: proposal::schema(self.author()) };
        let undoings = of_rules().filter(|_| tried.is_empty() && of_rules().count() <= MOST_RUNNERS);
        let undoings = undoings.map(|(at, edit)| (edit.old.is_empty(), Proposal::undoing(&edits, at)));
        // A mask in a stored prompt must not go back into the files.
        let undoings: Vec<_> = undoings.filter(|(_, undoing)| !undoing.prompt.contains(secrets::MASK)).collect();
        let mut proposed = self.ask(commission, read).await.unwrap_or_default();
        proposed.retain(|new| undoings.iter().all(|(_, undoing)| undoing.prompt != new.prompt));
        let [returns, losses] =
            [false, true].map(|loses| undoings.iter().filter(move |it| it.0 == loses).map(|it| it.1.clone()));
        Ok(returns.chain(proposed).chain(losses).collect())
    }

    /// `runners` are the positions of the race's proposals among those of `fix`.
    async fn race(
        &self,
        race: &mut Race,
        runners: &[usize],
        scenarios: Vec<Arc<Scenario>>,
        baseline: &Run,
        fix: &mut Fix,
    ) -> Result<(), Error> {
        let (whole, prompts) =
            (fix.prompts[0].clone(), Vec::from_iter(runners.iter().map(|at| fix.proposals[*at].prompt.clone())));
        let prompt_of = move |runner: &Option<usize>| runner.map_or(&whole, |at| &prompts[at]).clone();
        let mut experiment = self.experiment(scenarios, "Plays that test proposed edits.", prompt_of);
        let earlier = race.favourites();
        let doing = |race: &Race, _: &Experiment<_>| match race.favourites() > earlier {
            true => "Testing the favourite on fresh plays and on rewordings".into(),
            false => format!("Racing {}", count(runners.len(), "proposal")),
        };
        loop {
            self.play(&mut experiment, race, doing).await;
            runners.iter().zip(race.fates()).for_each(|(at, fate)| fix.proposals[*at].fate = *fate);
            let Some((winner, fixed)) = race.winner().filter(|_| self.may_go_on()) else { return Ok(()) };
            let proposal = &mut fix.proposals[runners[winner]];
            match self.harm_of(&proposal.prompt, baseline).await? {
                _ if self.has_stopped() => return Ok(()),
                Some(harm) => proposal.reason = harm,
                None => {
                    proposal.fate = Fate::Accepted;
                    let prompt = proposal.prompt.clone();
                    [[fix.with, fix.without], [fix.reworded_with, fix.reworded_without]] = race.evidence();
                    fix.examples = fixed.iter().filter_map(|id| example(id, &experiment, winner)).collect();
                    fix.still_failing.retain(|id| !fixed.contains(id));
                    fix.accept(prompt, fixed);
                    return Ok(());
                }
            }
            race.reject_winner();
        }
    }

    /// What the gate holds against `prompt`.
    async fn harm_of(&self, prompt: &str, baseline: &Run) -> Result<Option<String>, Error> {
        let StudyPlan { workflows, suite, .. } = &self.plan;
        let options = RunOptions {
            prompt: Some((prompt.into(), self.plan.agent.syntax)),
            repeats: (suite.repeats < Race::GATES_REPEATS).then_some(Race::GATES_REPEATS),
            origin: Origin::Replay,
            is_variant: true,
            only_changed: false,
            ..self.plan.for_the_whole_suite()
        };
        let candidate = self.run(&options, "Playing the whole suite with the edit").await?;
        if self.has_stopped() {
            return Ok(None);
        }
        let gate = workflows.plan_gate(suite, [baseline, &candidate], &options, false)?;
        let comparison = workflows.settle(gate, Arc::new(Gating(self.observer.clone())), &self.cancel).await?;
        comparison.replays.iter().for_each(|replays| self.count(replays.conversations, replays.cost_cents, None));
        Ok(comparison.harm().inspect(|_| _ = self.may_go_on()))
    }
}

impl Proposal {
    /// What came of it, in words.
    pub fn outcome(&self) -> String {
        match self.fate {
            Fate::Undecided => "not played to the end".into(),
            Fate::ThrownOut => format!("thrown out, since {}", self.reason),
            Fate::NoBetter => "no better".into(),
            Fate::Overfitted => "no better once the tests are reworded".into(),
            Fate::Harmful => format!("refused by the gate: {}", self.reason),
            Fate::Accepted => "accepted".into(),
        }
    }
}

fn example(id: &str, experiment: &Experiment<Option<usize>>, winner: usize) -> Option<BeforeAndAfter> {
    let shown = |variant, status| {
        let run = experiment.run_of(&variant)?;
        let played = run.conversations.iter().find(|it| it.key.scenario_id == id && it.outcome.status == status)?;
        let (run_id, reason) = (run.header.id.clone(), played.outcome.headline().map(Into::into));
        Some(ShownPlay { run_id, repeat: played.key.repeat, reason, transcript: played.read_transcript().ok()? })
    };
    Some(BeforeAndAfter {
        scenario_id: id.into(),
        before: shown(None, Status::Fail)?,
        after: shown(Some(winner), Status::Pass)?,
    })
}

/// Shows the gate's replays as steps of the study.
struct Gating(Arc<dyn StudyObserver>);

impl Observer for Gating {
    fn finished(&self, conversation: &Conversation) {
        self.0.finished(conversation);
    }
}

impl GateObserver for Gating {
    fn round(&self, conversations: usize, _: &Comparison) {
        self.0.step(conversations, "Replaying what looks worse with the edit");
    }
}
