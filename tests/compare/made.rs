//! Runs that are made up from outcomes, with no model.

use std::sync::Arc;

use etude::record::{Conversation, ConversationKey, Origin, Run};
use etude::suite::{Agent, Scenario, Suite};
use etude::transcript::{Outcome, Status};

/// Scenario `s0` has the first outcomes, and so on. `prompt` tells agents apart.
pub fn run_of(prompt: &str, outcomes: &[Vec<Status>]) -> Run {
    let scenario = |at| Arc::new(Scenario { id: format!("s{at}"), ..Scenario::default() });
    let agent = Arc::new(Agent { prompt: prompt.into(), ..Agent::default() });
    let suite = Suite { agent, scenarios: (0..outcomes.len()).map(scenario).collect(), ..Suite::default() };
    let mut run = Run::begin(Arc::new(suite), "project".into(), Origin::Run);
    for (at, plays) in outcomes.iter().enumerate() {
        run.conversations.extend(plays.iter().zip(0..).map(|(&status, repeat)| Conversation {
            key: ConversationKey { scenario_id: format!("s{at}"), repeat },
            outcome: outcome(status),
            ..Conversation::default()
        }));
    }
    run.header.planned = run.conversations.len();
    run.sum_up();
    run
}

pub fn outcome(status: Status) -> Outcome {
    Outcome { status, ..Outcome::default() }
}

/// A word for each scenario and a letter for each play: pass, fail or error.
pub fn spelt(words: &str) -> Vec<Vec<Status>> {
    let status = |letter| if letter == 'e' { Status::Error } else { Status::of(letter == 'p') };
    words.split_whitespace().map(|word| word.chars().map(status).collect()).collect()
}

/// How often a simulation is repeated.
pub fn trials(usual: u64) -> u64 {
    std::env::var("TRIALS").map_or(usual, |trials| trials.parse().unwrap())
}
