//! Turns a conversation that happened into a scenario that can be played again.

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::grade::{Pairing, matches, placed_calls, says};
use crate::record::Conversation;
use crate::secrets::MASK;
use crate::suite::{Agent, Check, Checks, ExpectedCall, MockRule, Scenario, ScriptedTurn, Suite, Trajectory, pattern};
use crate::text::{count, some_of};
use crate::transcript::{Answer, AnswerSource, Speaker, State, Status, ToolCall, Transcript, Turn};

const MATCHES: &str = "$matches";
/// Judges a scenario about which nothing more exact is known.
const GENERAL_OBJECTIVE: &str =
    "Answer the user correctly and helpfully, and claim nothing that the tools do not show.";

/// Continues a stored conversation from the user's message in turn `index`, or else in the last that the agent answered.
pub fn from_stored(
    play: &Conversation,
    transcript: &Transcript,
    index: Option<usize>,
    origin: &Scenario,
    agent: &Agent,
) -> Result<Scenario> {
    let turns = &transcript.turns;
    let index = index.unwrap_or_else(|| turns.iter().rposition(|turn| !turn.steps.is_empty()).unwrap_or(0));
    let turn = turns
        .get(index)
        .with_context(|| format!("that conversation has {}, counted from 1", count(turns.len(), "turn")))?;
    ensure!(!turn.user.is_empty(), "turn {} has no user message to answer; choose a later one", index + 1);
    let id = format!("{}-turn-{}", play.key.scenario_id.replace('/', "-"), index + 1);
    let failed = play.label == Some(false) || play.outcome.status == Status::Fail;
    Ok(continuing(&id, transcript, index, origin, agent, failed))
}

/// A chat in the world of `origin`. The turns that a fork kept, `forked_at` of them, become its `history`.
pub fn from_chat(transcript: &Transcript, forked_at: Option<usize>, origin: &Scenario, agent: &Agent) -> Scenario {
    let turns = &transcript.turns;
    let id = match (forked_at, turns.first()) {
        (Some(_), _) if !origin.id.is_empty() => format!("{}-fork", origin.id.replace('/', "-")),
        (_, first) => id_from(first.map_or("", |turn| &turn.user)),
    };
    let kept = forked_at.unwrap_or(0).min(turns.len());
    if forked_at.is_some() && turns.len() == kept + 1 {
        return continuing(&id, transcript, kept, origin, agent, false);
    }
    let given =
        turns[kept..].iter().take_while(|turn| turn.speaker == Speaker::History || turn.user.is_empty()).count();
    scripted(&id, turns.split_at(kept + given), origin, agent)
}

/// Readies a scenario to be added to `suite`, without what the suite gives to every scenario anyway.
pub fn for_suite(mut scenario: Scenario, suite: &Suite) -> Result<Scenario> {
    scenario.rubric.retain(|criterion| !suite.defaults.rubric.contains(criterion));
    scenario.checks = scenario.checks.iter().filter(|check| !suite.defaults.checks.contains(check)).cloned().collect();
    if scenario.setting == suite.defaults.setting {
        scenario.setting.clear();
    }
    scenario.state_file.take_if(|file| suite.defaults.state_file.as_ref().is_some_and(|it| it.path == file.path));
    let given = [&suite.defaults.vars, &suite.vars, &suite.agent.vars];
    scenario.vars.retain(|name, value| given.iter().find_map(|vars| vars.get(name)) != Some(value));

    // A tool that the agent lacks would make the suite's file unreadable.
    let checked = scenario.all_checks().flat_map(|checks| checks.tool_names());
    let named: IndexSet<&str> = scenario.mocks.keys().map(String::as_str).chain(checked).collect();
    let tools_are_known = !suite.agent.is_outside() && suite.agent.mcp.is_empty();
    let lacking: Vec<&str> =
        named.into_iter().filter(|name| tools_are_known && suite.agent.tool(name).is_none()).collect();
    ensure!(
        lacking.is_empty(),
        "this conversation needs tools that the agent of {} lacks ({}). Add them, or open the suite of an agent that has them",
        suite.name,
        some_of(&lacking)
    );
    Ok(scenario)
}

/// "where-is-my-order", from the first words of a message.
fn id_from(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(4);
    let id: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect();
    if id.is_empty() { "chat".into() } else { id }
}

/// A script of the user's messages, with checks proposed from what the agent did.
fn scripted(id: &str, (history, played): (&[Turn], &[Turn]), origin: &Scenario, agent: &Agent) -> Scenario {
    let state = origin.state_after(history).clone();
    let mut scenario = Scenario { id: id.into(), state, history: frozen(history), ..origin.world() };
    scenario.turns =
        played.iter().map(|turn| ScriptedTurn { user_msg: turn.user.clone(), checks: observed(turn) }).collect();
    scenario.checks = untouched(played, agent);
    if let Some(last) = played.last() {
        let changed = last.state.iter().filter(|(key, value)| scenario.state.get(*key) != Some(value));
        let changed: State = changed.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !changed.is_empty() {
            scenario.checks.add(Check::ExpectedState(changed));
        }
    }
    with_something_to_decide(scenario)
}

/// A scenario whose `history` is everything before turn `index`, and whose first message is that turn's.
///
/// It keeps what `origin` still asks for from there on. An import has no such scenario: its recorded tool results
/// become mocks, and unless it `failed`, what the agent did next becomes the checks.
fn continuing(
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
        // A message that was history comes before the script, and takes no turn's place.
        if turns.is_empty() || index < origin.history.len() {
            turns.insert(0, ScriptedTurn::default());
        }
        turns[0].user_msg = next.user.clone();
    }

    // A persona that has only goals needs one to stay.
    let is_open = |goal: &&String| {
        let is_needed = origin.situation.is_empty() && origin.goals.last() == Some(goal);
        is_needed || transcript.turn_of_goal(goal).is_none_or(|turn| turn > index)
    };
    let goals: Vec<String> = origin.goals.iter().filter(is_open).cloned().collect();
    let least_turns = (turns.len() + usize::from(!goals.is_empty())).max(1) as u32;
    let mut scenario = Scenario {
        id: id.into(),
        state: origin.state_after(before).clone(),
        history: frozen(before),
        max_turns: origin.max_turns.map(|most| most.saturating_sub(played_before as u32).max(least_turns)),
        turns,
        checks: still_open(&origin.checks, before, agent),
        goals,
        tags: Vec::new(),
        must_pass: false,
        known_failing: None,
        ..origin.clone()
    };
    for (tool, mut rules) in recorded_rules(before, after, agent) {
        let known = scenario.mocks.entry(tool).or_default();
        rules.append(known);
        *known = rules;
    }
    if let (Some(next), false) = (after.first(), failed || has_something_to_decide(&scenario)) {
        scenario.turns[0].checks = observed(next);
        scenario.checks = untouched(&after[..1], agent);
    }
    with_something_to_decide(scenario)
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
    let passed_on =
        facts.into_iter().filter(|fact| says(&reply, fact) && !says(&turn.user, fact) && !fact.contains(MASK));
    let calls = made.iter().map(|call| Check::ExpectedToolCalls(expectation(call)));
    calls.chain(passed_on.take(MOST_FACTS).map(Check::MustContain)).filter(|check| check.unfilled().is_none()).collect()
}

/// Ids, amounts and choices are worth checking. Prose that the agent wrote will differ each time.
fn expectation(call: &ToolCall) -> ExpectedCall {
    let is_exact = |value: &Value| match value {
        Value::String(text) => !text.contains(char::is_whitespace) && !text.contains(MASK),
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
        let is_known = agent.tool(&call.name).is_some() || agent.tools.is_empty();
        let Some(rule) = recorded_rule(call).filter(|_| is_known) else { continue };
        let of_tool = rules.entry(call.name.clone()).or_default();
        if of_tool.iter().all(|other| other.when != rule.when) {
            of_tool.push(rule);
        }
    }
    // `when` matches partially, so the rules with more arguments have to be tried first, and patterns last.
    let place = |rule: &MockRule| (std::cmp::Reverse(rule.when.len()), json!(rule.when).to_string().contains(MATCHES));
    rules.values_mut().for_each(|of_tool| of_tool.sort_by_cached_key(place));
    rules
}

/// A rule that answers as a real system answered `call`, if one did.
pub(super) fn recorded_rule(call: &ToolCall) -> Option<MockRule> {
    let answer = call.answer.as_ref().filter(|it| matches!(it.source, AnswerSource::Recorded | AnswerSource::Live))?;
    let message = || answer.result["error"].as_str().map_or_else(|| answer.content().into_owned(), Into::into);
    let returns = if answer.is_error { Value::Null } else { answer.result.clone() };
    Some(MockRule {
        when: with_masks_open(&call.args).as_object()?.clone(),
        returns,
        error: answer.is_error.then(message),
        ..MockRule::default()
    })
}

/// A rule that asked for the mask would never apply, so it takes any text in the secret's place.
fn with_masks_open(args: &Value) -> Value {
    match args {
        Value::String(text) if text.contains(MASK) => {
            json!({MATCHES: format!("^{}$", Vec::from_iter(text.split(MASK).map(regex::escape)).join(".+"))})
        }
        Value::Array(items) => items.iter().map(with_masks_open).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), with_masks_open(field))).collect(),
        other => other.clone(),
    }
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
