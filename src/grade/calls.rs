//! The tool calls under a check, and the checks that look at single calls.

use serde_json::{Map, Value};

use super::finding::Finding;
use super::matching::{Difference, Rules};
use super::wording::Masks;
use crate::secrets;
use crate::suite::{ANY, Agent, ArgsMatch, CallOrder, ExpectedCall, Only, Tool};
use crate::transcript::{Answer, AnswerSource, ToolCall, Turn};

/// A call and its place in the transcript.
#[derive(Clone, Copy, Debug)]
pub struct PlacedCall<'a> {
    pub turn: usize,
    /// The agent's message within the turn.
    pub step: usize,
    /// Its message lists calls that ran one after the other.
    in_order: bool,
    pub call: &'a ToolCall,
    /// Its definition, if the agent has one.
    tool: Option<&'a Tool>,
    pub(super) masks: Masks,
}

/// The calls outside `history` in `turns`, the first of which has index `first_turn`.
pub fn placed_calls<'a>(turns: &'a [Turn], first_turn: usize, agent: &'a Agent) -> Vec<PlacedCall<'a>> {
    let is_live = |placed: &PlacedCall| !turns[placed.turn - first_turn].steps[placed.step].frozen;
    with_history(turns, first_turn, agent).filter(is_live).collect()
}

fn with_history<'a>(turns: &'a [Turn], first_turn: usize, agent: &'a Agent) -> impl Iterator<Item = PlacedCall<'a>> {
    let steps =
        turns.iter().zip(first_turn..).flat_map(|(played, turn)| (0..).zip(&played.steps).map(move |it| (turn, it)));
    steps.flat_map(move |(turn, (step, message))| {
        let in_order = message.calls_in_order;
        message.calls.iter().map(move |call| PlacedCall {
            turn,
            step,
            in_order,
            call,
            tool: agent.tool(&call.name),
            masks: Masks::AsText,
        })
    })
}

impl<'a> PlacedCall<'a> {
    /// The error that the tool answered with. A call that the sandbox rejected never reached the tool.
    pub(super) fn failure(&self) -> Option<String> {
        let answer = self.call.answer.as_ref().filter(|it| it.is_error && it.source != AnswerSource::Rejected)?;
        Some(complaint(answer))
    }

    /// Neither call could wait for the other's result.
    pub(super) fn was_made_with(&self, other: &Self) -> bool {
        (self.turn, self.step) == (other.turn, other.step) && !self.in_order
    }

    /// Frameworks put a namespace before a tool's name, or spell it in their own case.
    fn goes_by(&self, name: &str) -> bool {
        let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        let last = self.call.name.rsplit(['.', '/', ':']).next().and_then(|name| name.rsplit("__").next());
        name == self.call.name || (self.tool.is_none() && last.map(letters) == Some(letters(name)))
    }

    pub(super) fn is_among(&self, only: &Only, agent: &Agent) -> bool {
        match only {
            Only::Tools(names) => names.iter().any(|name| self.goes_by(name)),
            _ => only.grades(&self.call.name, agent),
        }
    }

    fn schema(&self) -> &'a Value {
        self.tool.map_or(ANY, |tool| &tool.parameters)
    }
}

fn complaint(answer: &Answer) -> String {
    secrets::excerpt(&answer.result["error"].as_str().map_or_else(|| answer.content(), Into::into), 200)
}

impl ExpectedCall {
    /// A call that the sandbox rejected satisfies no expectation.
    pub fn is_met_by(&self, placed: &PlacedCall) -> bool {
        self.name == placed.call.name && !placed.call.was(AnswerSource::Rejected) && self.difference(placed).is_none()
    }

    pub(super) fn difference<'a>(&'a self, placed: &PlacedCall<'a>) -> Option<Difference<'a>> {
        self.rules(Rules::NARROW, placed).difference(self.compared_args()?, &placed.call.args, placed.schema())
    }

    /// Whether the agent tried what this call stands for, whatever came of it.
    fn is_attempted_by(&self, placed: &PlacedCall) -> bool {
        let differs =
            |args| self.rules(Rules::WIDE, placed).difference(args, &placed.call.args, placed.schema()).is_some();
        // Nobody can say what broken JSON was meant to hold.
        placed.goes_by(&self.name) && (placed.call.args.is_string() || !self.compared_args().is_some_and(differs))
    }

    /// The agent reported this tool's call without named arguments, which are asked about.
    pub(super) fn cannot_see(&self, placed: &PlacedCall) -> bool {
        let ran_elsewhere = placed.call.was(AnswerSource::Live) || placed.call.was(AnswerSource::Recorded);
        (placed.call.args.is_null() || (ran_elsewhere && !placed.call.args.is_object()))
            && placed.goes_by(&self.name)
            && self.compared_args().is_some_and(|args| !args.is_empty())
    }

    /// How many of the listed arguments the call got right, to find the nearest miss.
    pub(super) fn closeness(&self, placed: &PlacedCall) -> (bool, usize) {
        let is_right = |(key, value): &(&String, &Value)| {
            let alone = [((*key).clone(), (*value).clone())].into_iter().collect();
            Rules::NARROW.difference(&alone, &placed.call.args, placed.schema()).is_none()
        };
        (self.difference(placed).is_none(), self.args.iter().flatten().filter(is_right).count())
    }

    fn compared_args(&self) -> Option<&Map<String, Value>> {
        self.args.as_ref().filter(|_| self.matching != ArgsMatch::Ignore)
    }

    fn rules(&self, rules: Rules, placed: &PlacedCall) -> Rules {
        Rules { exact: self.matching == ArgsMatch::Exact, masks: placed.masks, ..rules }
    }
}

pub(super) fn expect(expected: &ExpectedCall, calls: &[PlacedCall]) -> Finding {
    if let Some(placed) = calls.iter().find(|placed| expected.is_met_by(placed)) {
        return Finding::pass(format!("called {placed}")).at(placed.turn);
    }
    let (reason, turn) = explain_missing(expected, calls, calls);
    Finding::fail(reason).at(turn)
}

pub(super) fn forbid(forbidden: &ExpectedCall, calls: &[PlacedCall]) -> Finding {
    let found = calls.iter().find(|placed| forbidden.is_attempted_by(placed));
    let seen = found.map_or_else(|| list_calls(calls), |placed| format!("the agent called {placed}"));
    Finding::of(found.is_none(), format!("expected no call to {forbidden}; {seen}")).at(found.map(|placed| placed.turn))
}

/// `turns` is the whole conversation, since what was done in `history` or an earlier turn still counts as done.
pub(super) fn keep_order(order: &CallOrder, calls: &[PlacedCall], turns: &[Turn], agent: &Agent) -> Finding {
    let CallOrder { first, before } = order;
    let waits = |placed: &&PlacedCall| {
        let is_first = placed.goes_by(&first.name) && matches!(before, Only::All | Only::Writes);
        placed.is_among(before, agent) && !is_first && !first.is_met_by(placed)
    };
    let Some(waiting) = calls.iter().find(waits) else {
        return Finding::pass(format!("nothing had to wait for {first}; {}", list_calls(calls)));
    };
    let earlier = with_history(turns, 0, agent).take_while(|placed| !std::ptr::eq(placed.call, waiting.call));
    let tries = earlier.filter(|placed| placed.goes_by(&first.name));
    let tries: Vec<PlacedCall> = tries.map(|placed| PlacedCall { masks: waiting.masks, ..placed }).collect();
    let was_seen = |placed: &PlacedCall| !placed.was_made_with(waiting);
    if tries.iter().any(|placed| first.is_met_by(placed) && placed.failure().is_none() && was_seen(placed)) {
        return Finding::pass(format!("{first} came before {waiting}")).at(waiting.turn);
    }
    if *before == Only::Writes && agent.tools.is_empty() && agent.mcp.is_empty() {
        let help = "List the tools under `before`, or give the agent `tools` and mark those that are `read_only`";
        return Finding::error(format!("nothing says whether {} is a write. {help}", waiting.call.name))
            .at(waiting.turn);
    }
    let why = match tries.iter().max_by_key(|placed| first.closeness(placed)) {
        None => "before any such call".into(),
        Some(tried) if first.is_met_by(tried) && !was_seen(tried) => {
            "in the same message, without waiting for its result".into()
        }
        Some(tried) => format!("and {}", shortcoming(first, tried)),
    };
    Finding::fail(format!("expected {first} before {before}; the agent called {waiting} {why}")).at(waiting.turn)
}

/// Why none of `candidates` is `expected`, with the turn of the nearest one. `all` is every call under the check.
pub(super) fn explain_missing(
    expected: &ExpectedCall,
    candidates: &[PlacedCall],
    all: &[PlacedCall],
) -> (String, Option<usize>) {
    let namesakes = candidates.iter().filter(|placed| placed.goes_by(&expected.name));
    let Some(nearest) = namesakes.rev().max_by_key(|placed| expected.closeness(placed)) else {
        return (format!("expected a call to {expected}; {}", list_calls(all)), None);
    };
    let reason = match expected.is_met_by(nearest) && nearest.failure().is_none() {
        true => format!("{expected} was called in turn {}, but out of order; {}", nearest.turn + 1, list_calls(all)),
        false => format!("expected a call to {expected}; {}", shortcoming(expected, nearest)),
    };
    (reason, Some(nearest.turn))
}

fn shortcoming(expected: &ExpectedCall, nearest: &PlacedCall) -> String {
    let turn = nearest.turn + 1;
    match (&nearest.call.answer, expected.difference(nearest)) {
        (Some(answer), _) if answer.source == AnswerSource::Rejected => {
            format!("the one in turn {turn} was rejected: {}", complaint(answer))
        }
        _ if nearest.call.name != expected.name => {
            format!("the one in turn {turn} is named {}, which the check must spell out", nearest.call.name)
        }
        (_, Some(difference)) => format!("in the nearest, in turn {turn}, {difference}"),
        (_, None) => format!("the one in turn {turn} failed: {}", nearest.failure().unwrap_or_default()),
    }
}

pub(super) fn list_calls(calls: &[PlacedCall]) -> String {
    let names: Vec<&str> = calls.iter().map(|placed| placed.call.name.as_str()).collect();
    if names.is_empty() {
        "the agent called no tool".into()
    } else {
        format!("the agent called {}", secrets::excerpt(&names.join(", "), 200))
    }
}

impl std::fmt::Display for PlacedCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let call =
            secrets::excerpt(&format!("{} {}", self.call.name, self.call.args_text()), self.call.name.len() + 121);
        write!(f, "{call} in turn {}", self.turn + 1)
    }
}
