//! Turns a conversation that happened into a scenario that can be played again.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::grade::{Pairing, matches, placed_calls, says};
use crate::record::Conversation;
use crate::suite::{Agent, Check, Checks, ExpectedCall, MockRule, Scenario, ScriptedTurn, Trajectory, pattern};
use crate::transcript::{Answer, AnswerSource, Speaker, State, Status, ToolCall, Transcript, Turn};

/// Judges a draft about which nothing more exact is known.
const GENERAL_OBJECTIVE: &str =
    "Answer the customer correctly and helpfully, and claim nothing that the tools do not show.";

/// A script of the user's messages, with checks proposed from what the agent did. Leading turns of `history` stay so.
/// `origin` gives the starting state, mocks and variables.
pub fn from_chat(id: &str, transcript: &Transcript, origin: &Scenario, agent: &Agent) -> Scenario {
    let given = transcript.turns.iter().take_while(|turn| turn.speaker == Speaker::History).count();
    let (history, played) = transcript.turns.split_at(given);
    let mut draft = Scenario { history: frozen(history), ..setting(id, history, origin) };
    draft.turns =
        played.iter().map(|turn| ScriptedTurn { user_msg: turn.user.clone(), checks: observed(turn) }).collect();
    draft.checks = untouched(played, agent);
    if let Some(last) = played.last() {
        let changed = last.state.iter().filter(|(key, value)| draft.state.get(*key) != Some(value));
        let changed: State = changed.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !changed.is_empty() {
            draft.checks.add(Check::ExpectedState(changed));
        }
    }
    with_something_to_decide(draft)
}

/// A scenario whose `history` is everything before turn `index`, and whose first message is that turn's.
///
/// It keeps what `origin` still asks for from there on. An import has no such scenario: its recorded tool results
/// become mocks, and unless it `failed`, what the agent did next becomes the checks.
pub fn continuing(
    id: &str,
    transcript: &Transcript,
    index: usize,
    origin: &Scenario,
    agent: &Agent,
    failed: bool,
) -> Scenario {
    let (before, after) = transcript.turns.split_at(index.min(transcript.turns.len()));
    let played_before = before.len().saturating_sub(origin.history.len());
    let mut turns = origin.turns.get(played_before..).unwrap_or_default().to_vec();
    if let Some(next) = after.first() {
        turns.resize(turns.len().max(1), ScriptedTurn::default());
        turns[0].user_msg = next.user.clone();
    }
    let setting = setting(id, before, origin);
    let mut draft = Scenario {
        id: setting.id,
        state: setting.state,
        history: frozen(before),
        max_turns: origin
            .max_turns
            .map(|most| most.saturating_sub(played_before as u32).max(turns.len() as u32).max(1)),
        turns,
        checks: still_open(&origin.checks, before, agent),
        tags: Vec::new(),
        must_pass: false,
        known_failing: None,
        ..origin.clone()
    };
    for (tool, mut rules) in recorded_rules(before, after, agent) {
        let known = draft.mocks.entry(tool).or_default();
        rules.append(known);
        *known = rules;
    }
    if let (Some(next), false) = (after.first(), failed || has_something_to_decide(&draft)) {
        draft.turns[0].checks = observed(next);
        draft.checks = untouched(&after[..1], agent);
    }
    with_something_to_decide(draft)
}

/// [`continuing`] for a stored conversation, named after its scenario and the turn.
pub fn from_stored(
    play: &Conversation,
    transcript: &Transcript,
    index: usize,
    origin: &Scenario,
    agent: &Agent,
) -> Scenario {
    let id = format!("{}-turn-{}", play.key.scenario_id.replace('/', "-"), index + 1);
    let failed = play.label == Some(false) || play.outcome.status == Status::Fail;
    continuing(&id, transcript, index, origin, agent, failed)
}

/// The index of the last turn that the agent answered, where a draft begins unless the user says otherwise.
pub fn last_answered(transcript: &Transcript) -> usize {
    transcript.turns.iter().rposition(|turn| !turn.steps.is_empty()).unwrap_or(0)
}

/// The world as it stood after `before`.
fn setting(id: &str, before: &[Turn], origin: &Scenario) -> Scenario {
    let played = before.iter().rfind(|turn| turn.speaker != Speaker::History);
    let state = played.map_or(&origin.state, |turn| &turn.state).clone();
    Scenario { id: id.into(), state, mocks: origin.mocks.clone(), vars: origin.vars.clone(), ..Scenario::default() }
}

/// Words and calls only: usage, timings and signed reasoning belong to the conversation that happened.
fn frozen(turns: &[Turn]) -> Vec<Turn> {
    let recorded = |call: &ToolCall| {
        let answer =
            call.answer.clone().unwrap_or_else(|| Answer::error("No result was recorded", AnswerSource::Recorded));
        ToolCall {
            answer: Some(Answer { is_error: answer.is_error, ..Answer::ok(answer.result, AnswerSource::Recorded) }),
            ..call.clone()
        }
    };
    let freeze = |turn: &Turn| {
        let steps = turn.steps.iter().map(|step| crate::transcript::Step {
            text: step.text.clone(),
            calls: step.calls.iter().map(recorded).collect(),
            frozen: true,
            ..Default::default()
        });
        Turn { steps: steps.collect(), parts: turn.parts.clone(), ..Turn::from_user(&turn.user, Speaker::History) }
    };
    turns.iter().map(freeze).collect()
}

/// The calls that the agent made in this turn, and the facts from their results that it passed on.
fn observed(turn: &Turn) -> Checks {
    const MOST_FACTS: usize = 2;
    let made: Vec<&ToolCall> = turn.calls().filter(|call| !call.was(AnswerSource::Rejected)).collect();
    let mut facts = IndexSet::new();
    made.iter()
        .filter_map(|call| call.answer.as_ref())
        .filter(|answer| !answer.is_error)
        .for_each(|answer| short_values(&answer.result, &mut facts));
    let reply = turn.reply();
    let passed_on = facts.into_iter().filter(|fact| says(&reply, fact) && !says(&turn.user, fact));
    let calls = made.iter().map(|call| Check::ExpectedToolCalls(expectation(call)));
    calls.chain(passed_on.take(MOST_FACTS).map(Check::MustContain)).filter(|check| check.unfilled().is_none()).collect()
}

/// Ids, amounts and choices are worth checking. Prose that the agent wrote will differ each time.
fn expectation(call: &ToolCall) -> ExpectedCall {
    let is_exact = |value: &Value| match value {
        Value::String(text) => !text.contains(char::is_whitespace),
        other => other.is_number() || other.is_boolean(),
    };
    let args = call.args.as_object().into_iter().flatten().filter(|(_, value)| is_exact(value));
    let args: serde_json::Map<String, Value> = args.map(|(key, value)| (key.clone(), value.clone())).collect();
    ExpectedCall { name: call.name.clone(), args: (!args.is_empty()).then_some(args), ..ExpectedCall::default() }
}

fn short_values(value: &Value, found: &mut IndexSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| short_values(item, found)),
        Value::Object(fields) => fields.values().for_each(|item| short_values(item, found)),
        Value::String(text) if (3..=30).contains(&text.trim().len()) => drop(found.insert(text.trim().into())),
        Value::Number(number) if number.to_string().len() >= 2 => drop(found.insert(number.to_string())),
        _ => {}
    }
}

/// Forbids the tools that change something and were not called.
fn untouched(turns: &[Turn], agent: &Agent) -> Checks {
    let was_called = |name: &str| turns.iter().flat_map(Turn::calls).any(|call| call.name == name);
    let unused = agent.tools.iter().filter(|tool| !tool.read_only && !was_called(&tool.name));
    unused
        .map(|tool| Check::ForbiddenToolCalls(ExpectedCall { name: tool.name.clone(), ..ExpectedCall::default() }))
        .collect()
}

/// Checks do not read `history`, so whatever was already done there can no longer be asked for.
fn still_open(checks: &Checks, before: &[Turn], agent: &Agent) -> Checks {
    let calls = placed_calls(before, 0, agent);
    let was_said = |phrase: &String| before.iter().any(|turn| says(&turn.reply(), phrase));
    let open = |check: &Check| {
        let is_done = match check {
            Check::ExpectedToolCalls(expected) => calls.iter().any(|placed| expected.is_met_by(placed)),
            Check::MustContain(phrase) => was_said(phrase),
            Check::MustContainAny(phrases) => phrases.iter().any(was_said),
            Check::MustMatch(written) => {
                pattern::compiled(written).is_ok_and(|regex| before.iter().any(|turn| matches(&turn.reply(), &regex)))
            }
            Check::Trajectory(trajectory) => {
                let pairing = Pairing::of(trajectory, &calls, agent);
                let unmet = pairing.expected.iter().zip(&pairing.partners).filter(|(_, partner)| partner.is_none());
                let rest =
                    Trajectory { calls: unmet.map(|(&expected, _)| expected.clone()).collect(), ..trajectory.clone() };
                return (!(rest.calls.is_empty() && rest.mode.allows_extras())).then_some(Check::Trajectory(rest));
            }
            _ => false,
        };
        (!is_done).then(|| check.clone())
    };
    checks.iter().filter_map(open).collect()
}

/// A rule for each distinct call that a real system answered: its next result from here on, or else its latest.
fn recorded_rules(before: &[Turn], after: &[Turn], agent: &Agent) -> IndexMap<String, Vec<MockRule>> {
    let earlier: Vec<&ToolCall> = before.iter().flat_map(Turn::calls).collect();
    let mut rules: IndexMap<String, Vec<MockRule>> = IndexMap::new();
    for call in after.iter().flat_map(Turn::calls).chain(earlier.into_iter().rev()) {
        let (Some(answer), Some(when)) = (&call.answer, call.args.as_object()) else { continue };
        let is_real = matches!(answer.source, AnswerSource::Recorded | AnswerSource::Live);
        if !is_real || (agent.tool(&call.name).is_none() && !agent.tools.is_empty()) {
            continue;
        }
        let of_tool = rules.entry(call.name.clone()).or_default();
        if of_tool.iter().all(|rule| rule.when != *when) {
            let error = answer
                .is_error
                .then(|| answer.result["error"].as_str().map_or_else(|| answer.content().into_owned(), Into::into));
            let returns = if answer.is_error { Value::Null } else { answer.result.clone() };
            of_tool.push(MockRule { when: when.clone(), returns, error, ..MockRule::default() });
        }
    }
    // `when` matches partially, so the rules with more arguments have to be tried first.
    rules.values_mut().for_each(|of_tool| of_tool.sort_by_key(|rule| std::cmp::Reverse(rule.when.len())));
    rules
}

fn has_something_to_decide(scenario: &Scenario) -> bool {
    scenario.is_judged() || scenario.all_checks().any(|checks| !checks.is_empty())
}

fn with_something_to_decide(mut scenario: Scenario) -> Scenario {
    if !has_something_to_decide(&scenario) {
        scenario.objective = GENERAL_OBJECTIVE.into();
    }
    scenario
}
