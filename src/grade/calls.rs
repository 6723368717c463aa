//! The tool calls under a check, and the words that explain why an expected one is not among them.

use crate::suite::ExpectedCall;
use crate::text::excerpt;
use crate::transcript::{AnswerSource, ToolCall, Turn};

/// A call and its place in the transcript.
#[derive(Clone, Copy, Debug)]
pub struct PlacedCall<'a> {
    pub turn: usize,
    /// The agent's message within the turn. Calls that share one were made together.
    pub step: usize,
    pub call: &'a ToolCall,
}

/// The calls outside `history` in `turns`, the first of which has index `first_turn`.
pub fn placed_calls(turns: &[Turn], first_turn: usize) -> Vec<PlacedCall<'_>> {
    let steps = turns
        .iter()
        .zip(first_turn..)
        .flat_map(|(played, turn)| played.live_steps().enumerate().map(move |(step, message)| (turn, step, message)));
    steps
        .flat_map(|(turn, step, message)| message.calls.iter().map(move |call| PlacedCall { turn, step, call }))
        .collect()
}

/// Why none of `candidates` is `expected`, with the turn of the nearest one. `all` is every call under the check.
pub(super) fn explain_missing(
    expected: &ExpectedCall,
    candidates: &[PlacedCall],
    all: &[PlacedCall],
) -> (String, Option<usize>) {
    let namesakes = candidates.iter().filter(|placed| placed.call.name == expected.name);
    let Some(nearest) = namesakes.rev().max_by_key(|placed| expected.closeness(placed.call)) else {
        return (format!("expected a call to {expected}; {}", list_calls(all)), None);
    };
    let turn = nearest.turn + 1;
    let reason = match (&nearest.call.answer, expected.difference(nearest.call)) {
        (Some(answer), _) if answer.source == AnswerSource::Rejected => {
            let why = answer.result["error"].as_str().unwrap_or_default();
            format!("expected a call to {expected}; the one in turn {turn} was rejected: {}", excerpt(why, 200))
        }
        (_, Some(difference)) => format!("expected a call to {expected}; in the nearest, in turn {turn}, {difference}"),
        (_, None) => format!("{expected} was called in turn {turn}, but out of order; {}", list_calls(all)),
    };
    (reason, Some(nearest.turn))
}

pub(super) fn list_calls(calls: &[PlacedCall]) -> String {
    let names: Vec<&str> = calls.iter().map(|placed| placed.call.name.as_str()).collect();
    if names.is_empty() {
        "the agent called no tool".into()
    } else {
        format!("the agent called {}", excerpt(&names.join(", "), 200))
    }
}

impl std::fmt::Display for PlacedCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} in turn {}", self.call.name, excerpt(&self.call.args_text(), 120), self.turn + 1)
    }
}
