//! A run's totals and its verdict. Rates and means leave errors out.

use std::collections::{BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conversation, Origin, Run};
use crate::suite::Role;
use crate::suite::Scenario;
use crate::text::{count, some_of};
use crate::transcript::{Status, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    pub total_scenarios: usize,
    pub total_conversations: usize,
    pub passed: usize,
    pub failed: usize,
    pub errored: usize,
    /// Passed over passed and failed; null when there are neither.
    pub pass_rate: Option<f64>,
    /// The 95% Wilson interval, counting each scenario once, since its repeats are not independent.
    pub pass_rate_interval: Option<[f64; 2]>,
    /// The chance that k plays of a scenario all pass, for k from 1.
    pub pass_hat_k: Vec<f64>,
    pub mean_score: Option<f64>,
    /// Null when a price is unknown.
    pub total_cost_cents: Option<f64>,
    pub total_tokens: u64,
    pub usage: Spend,
    /// Of the agent's turns.
    pub latency_ms: Option<Latency>,
    pub tools_invoked: Vec<String>,
    /// How the verdicts compare with labels from an import or a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_agreement: Option<Agreement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agreement {
    /// The labelled conversations, those that ended in an error included.
    pub labelled: usize,
    pub agreed: usize,
    /// Passed, but labelled as failing.
    pub false_passes: usize,
    pub false_failures: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spend {
    pub agent: Usage,
    pub caller: Usage,
    pub judge: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    pub median: u64,
    pub p95: u64,
    pub max: u64,
}

/// Counts over any set of conversations, usually one scenario's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub errored: usize,
    scored: usize,
    score_sum: f64,
}

impl Spend {
    pub fn of(&self, role: Role) -> Usage {
        match role {
            Role::Agent => self.agent,
            Role::Caller => self.caller,
            Role::Judge => self.judge,
            Role::Author => Usage::default(),
        }
    }

    pub fn total(&self) -> Usage {
        Role::ALL.iter().map(|role| self.of(*role)).sum()
    }
}

impl Tally {
    pub fn of<'a>(conversations: impl IntoIterator<Item = &'a Conversation>) -> Self {
        let mut tally = Self::default();
        for conversation in conversations {
            tally.add(conversation.outcome.status, conversation.outcome.score());
        }
        tally
    }

    pub fn add(&mut self, status: Status, score: Option<f64>) {
        match status {
            Status::Pass => self.passed += 1,
            Status::Fail => self.failed += 1,
            Status::Error => self.errored += 1,
            Status::Incomplete | Status::Ungraded => {}
        }
        if let Some(score) = score.filter(|_| status.passed().is_some()) {
            self.scored += 1;
            self.score_sum += score;
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self {
            passed: self.passed + other.passed,
            failed: self.failed + other.failed,
            errored: self.errored + other.errored,
            scored: self.scored + other.scored,
            score_sum: self.score_sum + other.score_sum,
        }
    }

    /// The conversations that say something about the agent.
    /// "5/6".
    pub fn passes(&self) -> String {
        format!("{}/{}", self.passed, self.decided())
    }

    /// Passes less failures.
    pub fn lead(&self) -> isize {
        self.passed as isize - self.failed as isize
    }

    pub fn decided(&self) -> usize {
        self.passed + self.failed
    }

    pub fn pass_rate(&self) -> Option<f64> {
        (self.decided() > 0).then(|| self.passed as f64 / self.decided() as f64)
    }

    pub fn mean_score(&self) -> Option<f64> {
        (self.scored > 0).then(|| self.score_sum / self.scored as f64)
    }

    /// The status of `scenario`, whose own `min_pass_rate` may excuse some failures.
    pub fn status_of(&self, scenario: &Scenario) -> Status {
        let is_excused = scenario.min_pass_rate.is_some() && !scenario.is_below_its_rate(self.pass_rate());
        if is_excused && !scenario.must_pass && self.passed > 0 { Self { failed: 0, ..*self } } else { *self }.status()
    }

    /// The worst that happened.
    pub fn status(&self) -> Status {
        match self {
            Self { failed: 1.., .. } => Status::Fail,
            Self { errored: 1.., .. } => Status::Error,
            Self { passed: 1.., .. } => Status::Pass,
            _ => Status::Ungraded,
        }
    }
}

impl Summary {
    pub(super) fn of(run: &Run) -> Self {
        let all = &run.conversations;
        let tally = Tally::of(all);
        let scenarios: Vec<Tally> = run.by_scenario().into_values().map(Tally::of).collect();
        let decided_scenarios = scenarios.iter().filter(|scenario| scenario.decided() > 0).count();
        // What is regraded or reused was paid for by the run that played it.
        let played = all.iter().filter(|it| run.header.origin != Origin::Regrade && it.played_in.is_none());
        let usage = Spend {
            agent: played.clone().map(|conversation| conversation.spend.agent).sum(),
            caller: played.map(|conversation| conversation.spend.caller).sum(),
            judge: all.iter().map(|conversation| conversation.spend.judge).sum(),
        };
        let tools: BTreeSet<&String> = all.iter().flat_map(|conversation| &conversation.tools).collect();
        Self {
            total_scenarios: scenarios.len(),
            total_conversations: all.len(),
            passed: tally.passed,
            failed: tally.failed,
            errored: tally.errored,
            pass_rate: tally.pass_rate(),
            pass_rate_interval: tally.pass_rate().map(|rate| wilson_interval(rate, decided_scenarios)),
            pass_hat_k: pass_hat_k(&scenarios),
            mean_score: tally.mean_score(),
            total_cost_cents: usage.total().cost_cents,
            total_tokens: usage.total().tokens(),
            usage,
            latency_ms: Latency::of(all),
            tools_invoked: tools.into_iter().cloned().collect(),
            // An import's verdicts are its labels.
            label_agreement: Agreement::of(all).filter(|_| run.header.origin != Origin::Import),
        }
    }
}

/// For each k, the mean of C(passed, k) / C(decided, k) over the scenarios that were decided k times or more.
fn pass_hat_k(scenarios: &[Tally]) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); scenarios.iter().map(Tally::decided).max().unwrap_or(0)];
    for scenario in scenarios {
        let mut chance = 1.0;
        for (drawn, (sum, counted)) in sums[..scenario.decided()].iter_mut().enumerate() {
            chance *= scenario.passed.saturating_sub(drawn) as f64 / (scenario.decided() - drawn) as f64;
            (*sum, *counted) = (*sum + chance, *counted + 1.0);
        }
    }
    sums.into_iter().map(|(sum, counted)| sum / counted).collect()
}

impl Agreement {
    fn of(conversations: &[Conversation]) -> Option<Self> {
        let mut agreement = Self::default();
        for (label, verdict) in
            conversations.iter().filter_map(|played| Some((played.label?, played.outcome.status.passed())))
        {
            agreement.labelled += 1;
            agreement.agreed += usize::from(verdict == Some(label));
            agreement.false_passes += usize::from(verdict == Some(true) && !label);
            agreement.false_failures += usize::from(verdict == Some(false) && label);
        }
        (agreement.labelled > 0).then_some(agreement)
    }
}

impl Latency {
    pub fn of<'a>(conversations: impl IntoIterator<Item = &'a Conversation>) -> Option<Self> {
        let sound = conversations.into_iter().filter(|conversation| conversation.outcome.status != Status::Error);
        let mut turns: Vec<u64> = sound.flat_map(|conversation| &conversation.latencies_ms).copied().collect();
        turns.sort_unstable();
        let at_percent = |percent: usize| turns[(turns.len() * percent).div_ceil(100) - 1];
        // Imports carry no timings.
        let max = *turns.last().filter(|&&max| max > 0)?;
        Some(Self { median: at_percent(50), p95: at_percent(95), max })
    }
}

/// The 95% interval around a rate seen in `n` trials.
pub fn wilson_interval(rate: f64, n: usize) -> [f64; 2] {
    const Z: f64 = 1.959_964;
    let n = n as f64;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let [low, high] = [centre - spread, centre + spread].map(|bound| bound / (1.0 + Z * Z / n));
    // Rounding must not leave a rate of 0 or 1 outside its own interval.
    [if rate > 0.0 { low } else { 0.0 }, if rate < 1.0 { high } else { 1.0 }]
}

/// What a run knows of some scenarios' plays.
#[derive(Default)]
struct Plays {
    tally: Tally,
    /// They ended in an error, or were not graded.
    undecided: usize,
    /// They belong to other shards.
    elsewhere: usize,
}

impl Plays {
    /// The pass rate if the other shards pass everything.
    fn best_rate(&self) -> Option<f64> {
        Tally { passed: self.tally.passed + self.elsewhere, ..self.tally }.pass_rate()
    }

    /// The pass rate here if every undecided play had failed.
    fn worst_rate(&self) -> Option<f64> {
        Tally { failed: self.tally.failed + self.undecided, ..self.tally }.pass_rate()
    }
}

impl Run {
    /// The conversations that can block this run: all but those of `known_failing` scenarios.
    pub fn blocking(&self) -> Tally {
        let excused = self.suite.scenarios.iter().filter(|scenario| scenario.known_failing.is_some());
        let excused: HashSet<&str> = excused.map(|scenario| scenario.id.as_str()).collect();
        Tally::of(self.conversations.iter().filter(|played| !excused.contains(played.key.scenario_id.as_str())))
    }

    /// The scenarios that can block this run, each with the tally of its plays and their number.
    fn counted(&self) -> Vec<(&Scenario, Plays)> {
        let groups = self.by_scenario();
        let plays_of = |scenario: &Scenario| {
            let played = groups.get(scenario.id.as_str()).map_or(&[][..], Vec::as_slice);
            let planned = self.header.shard.map_or(0, |_| self.suite.repeats_of(scenario) as usize);
            let tally = Tally::of(played.iter().copied());
            Plays { tally, undecided: played.len() - tally.decided(), elsewhere: planned.saturating_sub(played.len()) }
        };
        let counted = self.suite.scenarios.iter().filter(|scenario| scenario.known_failing.is_none());
        counted.map(|scenario| (&**scenario, plays_of(scenario))).collect()
    }

    /// Why the scenarios that set a bar of their own fail this run.
    pub fn own_failure(&self) -> Option<String> {
        let counted = self.counted();
        let failed = counted.iter().filter(|(scenario, plays)| scenario.must_pass && plays.tally.failed > 0);
        let failed: Vec<&str> = failed.map(|(scenario, _)| scenario.id.as_str()).collect();
        if !failed.is_empty() {
            return Some(format!("must_pass failed: {}", some_of(&failed)));
        }
        let short = counted.iter().filter(|(scenario, plays)| scenario.is_below_its_rate(plays.best_rate()));
        let short = short.map(|(scenario, Plays { tally, .. })| {
            let needed = scenario.min_pass_rate.unwrap_or_default() * 100.0;
            format!("{} passed {}/{} and needs {needed:.0}%", scenario.id, tally.passed, tally.decided())
        });
        let short: Vec<String> = short.collect();
        (!short.is_empty()).then(|| format!("below its min_pass_rate: {}", some_of(&short)))
    }

    /// Which of them were not seen to reach their bar.
    pub fn own_doubt(&self) -> Option<String> {
        let counted = self.counted();
        let doubt = |bar: &str, is_in_doubt: fn(&Scenario, &Plays) -> bool| {
            let doubted = counted.iter().filter(|(scenario, plays)| is_in_doubt(scenario, plays));
            let ids: Vec<&str> = doubted.map(|(scenario, _)| scenario.id.as_str()).collect();
            (!ids.is_empty()).then(|| format!("{bar} could not be decided: {}", some_of(&ids)))
        };
        let required = doubt("must_pass", |scenario, plays| {
            scenario.must_pass && (plays.undecided > 0 || plays.tally.decided() + plays.elsewhere == 0)
        });
        let bar = if self.header.shard.is_some() { "in this shard alone, min_pass_rate" } else { "min_pass_rate" };
        required.or_else(|| doubt(bar, |scenario, plays| scenario.is_below_its_rate(plays.worst_rate())))
    }

    /// Why the other scenarios together pass too rarely. It is a failure unless other shards could make up for it.
    fn rate_shortfall(&self) -> Option<(Status, String)> {
        let (counted, mut pooled) = (self.counted(), Plays::default());
        let mut left_out =
            if counted.len() < self.suite.scenarios.len() { " without known_failing scenarios" } else { "" };
        for (scenario, plays) in counted {
            if scenario.min_pass_rate.is_some() {
                left_out = " of the scenarios without one of their own";
            } else {
                (pooled.tally, pooled.elsewhere) =
                    (pooled.tally.plus(&plays.tally), pooled.elsewhere + plays.elsewhere);
            }
        }
        let is_short = |rate: &f64| rate + 1e-9 < self.suite.min_pass_rate;
        let (rate, needed) = (pooled.tally.pass_rate().filter(is_short)? * 100.0, self.suite.min_pass_rate * 100.0);
        // Rounding up could make it look enough.
        let rate = (rate * 10.0 + 1e-9).floor() / 10.0;
        let reason = format!("the pass rate{left_out} is {rate:.1}% and min_pass_rate asks for {needed:.1}%");
        Some(match pooled.best_rate().filter(is_short) {
            Some(_) => (Status::Fail, reason),
            None => (Status::Error, format!("{reason}, which the other shards may make up for")),
        })
    }

    /// How many conversations a regrade could not grade, when they and the errors pass `max_error_rate`.
    fn excess_ungraded(&self) -> Option<usize> {
        let (tally, undecided) =
            (self.blocking(), self.counted().iter().map(|(_, plays)| plays.undecided).sum::<usize>());
        let is_excess = undecided as f64 > self.suite.max_error_rate * (tally.decided() + undecided) as f64 + 1e-9;
        (self.header.origin == Origin::Regrade && is_excess).then(|| undecided.saturating_sub(tally.errored))
    }

    pub fn has_too_many_errors(&self) -> bool {
        let tally = self.blocking();
        tally.errored as f64 > self.suite.max_error_rate * (tally.decided() + tally.errored) as f64 + 1e-9
    }

    /// The run's status, and the reason for it when it is not a pass.
    pub fn verdict(&self) -> (Status, Option<String>) {
        let tally = self.blocking();
        let (played, planned) = (self.conversations.len(), self.header.planned);
        let shortfall = self.rate_shortfall();
        let (status, reason) = if played < planned {
            let why = self.header.stopped.as_deref().unwrap_or("it has not finished");
            (Status::Incomplete, format!("{played} of {} played: {why}", count(planned, "conversation")))
        } else if planned == 0 && self.header.shard.is_some() {
            // The other shards play all of a small suite, and the merged run decides.
            return (Status::Pass, None);
        } else if let Some(failure) = self.own_failure() {
            (Status::Fail, failure)
        } else if let Some(failure @ (Status::Fail, _)) = shortfall.clone() {
            failure
        } else if self.has_too_many_errors() || (tally.errored > 0 && tally.decided() == 0) {
            (Status::Error, format!("{} ended in an error", count(tally.errored, "conversation")))
        } else if Tally::of(&self.conversations).decided() == 0 {
            (Status::Ungraded, "nothing was graded".into())
        } else if let Some(doubt) = self.own_doubt().map(|doubt| (Status::Error, doubt)).or(shortfall) {
            doubt
        } else if let Some(ungraded) = self.excess_ungraded() {
            let why = "no check applies or the agent never speaks; `defaults` or `max_error_rate` can cover them";
            (Status::Ungraded, format!("{ungraded} of {} not graded: {why}", count(played, "conversation")))
        } else {
            return (Status::Pass, None);
        };
        (status, Some(reason))
    }
}
