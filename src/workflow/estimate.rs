//! What a plan would take, going by each scenario's latest play or else by the size of its text. It calls no model.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Plan, Workflows};
use crate::config::Price;
use crate::record::Conversation;
use crate::runner::{Regrade, Start};
use crate::suite::{ByRole, Check, Role, Scenario, Suite};
use crate::text::{cost, count, tokens};
use crate::transcript::Usage;

/// What is assumed of a scenario that has not been played: the caller's turns, and tokens.
const CALLER_TURNS: u32 = 6;
const MESSAGE: u64 = 60;
const RESULT: u64 = 200;
const EXAMINERS_PROMPT: u64 = 500;
const CRITERION: u64 = 90;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// Those that would be played or judged.
    pub conversations: usize,
    pub requests: usize,
    /// Null when a price is unknown.
    pub cost_cents: Option<f64>,
}

/// The requests of the agent and the caller in one play, and each role's tokens.
struct Likely {
    requests: usize,
    usage: ByRole<Usage>,
}

impl Workflows {
    pub async fn estimate(&self, plans: Vec<&Plan>) -> Result<Estimate> {
        let mut estimate = Estimate::default();
        for Plan { run, jobs, .. } in plans {
            let (suite, mut usage) = (&run.suite, ByRole::<Usage>::default());
            let latest = self.latest_plays(&run.header.project, &run.header.suite)?;
            for job in jobs {
                let (scenario, plays) = (&job.scenario, !matches!(job.start, Start::Played(..)));
                let (known, judges) = match &job.start {
                    Start::Played(played, what) => {
                        (Some(&**played), *what == Regrade::Everything && scenario.is_judged())
                    }
                    _ => (latest.get(&scenario.id), scenario.is_judged()),
                };
                let mut likely = likely(suite, scenario, known);
                if let (Start::Played(played, _), true) = (&job.start, judges) {
                    let said = tokens(&json!(*played.read_transcript()?).to_string());
                    likely.usage[Role::Judge] = judging(suite, scenario, said);
                }
                estimate.conversations += usize::from(plays || judges);
                estimate.requests += usize::from(plays) * likely.requests + usize::from(judges) * suite.votes as usize;
                for &role in Role::ALL.iter().filter(|role| if **role == Role::Judge { judges } else { plays }) {
                    usage[role] += likely.usage[role];
                }
            }
            for &role in Role::ALL.iter().filter(|role| usage[**role] != Usage::default()) {
                let cents = match suite.model(role) {
                    Some(model) if model.is_local() => Some(0.0),
                    Some(model) => {
                        self.providers.connect(model)?.price().await.map(|price| cents_at(price, usage[role]))
                    }
                    None => usage[role].cost_cents,
                };
                estimate.cost_cents = estimate.cost_cents.zip(cents).map(|(sum, cents)| sum + cents);
            }
        }
        Ok(estimate)
    }

    /// Each role's tokens in a whole run of `suite`.
    pub fn likely_usage(&self, project: &str, suite: &Suite) -> Result<ByRole<Usage>> {
        let (latest, mut usage) = (self.latest_plays(project, &suite.name)?, ByRole::<Usage>::default());
        for scenario in &suite.scenarios {
            let likely = likely(suite, scenario, latest.get(&scenario.id)).usage;
            (0..suite.repeats_of(scenario)).flat_map(|_| Role::ALL).for_each(|role| usage[*role] += likely[*role]);
        }
        Ok(usage)
    }

    fn latest_plays(&self, project: &str, suite: &str) -> Result<HashMap<String, Conversation>> {
        let plays = self.store.latest_results(project, suite)?.into_iter().flat_map(|run| run.conversations);
        let whole = plays.filter(|played| played.outcome.error.is_none() && played.requests > 0);
        Ok(whole.map(|played| (played.key.scenario_id.clone(), played)).collect())
    }
}

pub fn cents_at(price: Price, usage: Usage) -> f64 {
    (usage.input_tokens as f64 * price.input + usage.output_tokens as f64 * price.output) / 1e4
}

fn likely(suite: &Suite, scenario: &Scenario, latest: Option<&Conversation>) -> Likely {
    let mut likely = guess(suite, scenario);
    if let Some(played) = latest {
        likely.requests = played.requests;
        let is_known =
            |role: &&Role| played.spend.of(**role) != Usage::default() && played.spend.of(**role) != Usage::UNKNOWN;
        for &role in Role::ALL.iter().filter(is_known).filter(|role| **role != Role::Judge || scenario.is_judged()) {
            likely.usage[role] = played.spend.of(role);
        }
    }
    likely
}

fn guess(suite: &Suite, scenario: &Scenario) -> Likely {
    let room = scenario.max_turns.unwrap_or(suite.limits.max_turns).saturating_sub(scenario.turns.len() as u32);
    let simulated =
        u64::from(scenario.persona.as_ref().map_or(0, |_| room.min(CALLER_TURNS.max(2 * scenario.goals.len() as u32))));
    let turns = simulated
        + scenario.turns.len() as u64
        + u64::from(scenario.history.last().is_some_and(|turn| turn.awaits_agent()));
    let expected = |check: &Check| match check {
        Check::ExpectedToolCalls(_) => 1,
        Check::Trajectory(trajectory) => trajectory.calls.len() as u64,
        _ => 0,
    };
    let calls: u64 = scenario.all_checks().flat_map(|checks| checks.iter()).map(expected).sum();
    let tools: Vec<_> =
        suite.agent.tools.iter().map(|tool| (&tool.name, &tool.description, &tool.parameters)).collect();
    let fixed = tokens(&suite.agent.prompt) + tokens(&json!([tools, scenario.history]).to_string());
    let (steps, said) = (turns + calls, 2 * turns * MESSAGE + calls * RESULT);
    let mut usage = ByRole::<Usage>::default();
    // On average a request carries half of the conversation.
    usage[Role::Agent] = used(steps * (fixed + said / 2), steps * MESSAGE);
    usage[Role::Caller] = used(simulated * (EXAMINERS_PROMPT + turns * MESSAGE), simulated * MESSAGE);
    usage[Role::Judge] = judging(suite, scenario, said);
    Likely { requests: (steps + simulated) as usize, usage }
}

fn judging(suite: &Suite, scenario: &Scenario, transcript_tokens: u64) -> Usage {
    let policy = suite.policy.as_ref().map_or(0, |policy| tokens(&policy.text));
    let votes = u64::from(suite.votes) * u64::from(scenario.is_judged());
    let read = EXAMINERS_PROMPT + policy + tokens(&scenario.context) + transcript_tokens;
    used(votes * read, votes * CRITERION * (scenario.rubric.len() as u64 + 1 + policy.min(1)))
}

fn used(input_tokens: u64, output_tokens: u64) -> Usage {
    if input_tokens == 0 { Usage::default() } else { Usage { input_tokens, output_tokens, ..Usage::UNKNOWN } }
}

impl Default for Estimate {
    fn default() -> Self {
        Self { conversations: 0, requests: 0, cost_cents: Some(0.0) }
    }
}

impl std::ops::Add for Estimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            conversations: self.conversations + other.conversations,
            requests: self.requests + other.requests,
            cost_cents: self.cost_cents.zip(other.cost_cents).map(|(a, b)| a + b),
        }
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (conversations, requests) = (count(self.conversations, "conversation"), count(self.requests, "request"));
        match self.cost_cents {
            None => write!(f, "{conversations} and about {requests}, at a price that is not known"),
            Some(0.0) => write!(f, "{conversations} and about {requests}, at no charge"),
            cents => write!(f, "{conversations} and about {requests}, for about {}", cost(cents)),
        }
    }
}
