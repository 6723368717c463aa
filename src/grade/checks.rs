//! Decides the checks of a scenario, each with a reason that names what was expected and what was found.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use unicode_segmentation::UnicodeSegmentation;

use super::calls::{PlacedCall, explain_missing, list_calls, placed_calls};
use super::fold::{fold, says};
use super::matching::state_difference;
use super::trajectory::Pairing;
use crate::process;
use crate::suite::{Checks, Program, Scenario, Suite};
use crate::text::{self, excerpt};
use crate::transcript::{CheckResult, Ending, Status, Transcript, Turn, Usage, openai, trace};

/// Compiling a pattern costs far more than running it, so a run compiles each once.
#[derive(Default)]
pub(super) struct Patterns(Mutex<HashMap<String, Arc<Regex>>>);

impl Patterns {
    fn get(&self, pattern: &str) -> Result<Arc<Regex>, regex::Error> {
        let mut compiled = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !compiled.contains_key(pattern) {
            compiled.insert(pattern.into(), Regex::new(pattern)?.into());
        }
        Ok(compiled[pattern].clone())
    }
}

pub(super) async fn check(
    suite: &Suite,
    scenario: &Scenario,
    transcript: &Transcript,
    patterns: &Patterns,
) -> Vec<CheckResult> {
    let mut results: Vec<CheckResult> = broken_reply(suite, transcript).into_iter().collect();
    let whole = Span { suite, scenario, transcript, patterns, only_turn: None };
    for (scripted, index) in scenario.turns.iter().zip(scenario.history.len()..) {
        if scripted.checks == Checks::default() {
            continue;
        }
        let number = index + 1;
        match transcript.turns.get(index) {
            Some(turn) if fold(&turn.user) == fold(&scripted.user_msg) => {
                let mut of_turn = Span { only_turn: Some(index), ..whole }.check(&scripted.checks).await;
                for result in &mut of_turn {
                    (result.reason, result.turn) = (format!("turn {number}: {}", result.reason), Some(index));
                }
                results.append(&mut of_turn);
            }
            Some(_) => {
                let reason =
                    format!("turn {number} is not the message that the scenario has there, so its checks do not apply");
                results.push(result("turn", Status::Error, reason, Some(index)));
            }
            None => {
                let why = transcript.ending.map_or("the conversation is shorter", Ending::describe);
                results.push(result(
                    "turn",
                    Status::Fail,
                    format!("turn {number} has checks but was never reached: {why}"),
                    None,
                ));
            }
        }
    }
    results.append(&mut whole.check(&scenario.checks).await);
    results
}

/// These fail a conversation whatever the scenario asks for.
pub(super) fn broken_reply(suite: &Suite, transcript: &Transcript) -> Option<CheckResult> {
    let number = transcript.turns.len();
    let reason = match transcript.ending? {
        Ending::EmptyReply => format!("expected a reply in turn {number}; the agent said nothing"),
        Ending::LengthCut => {
            format!("the reply in turn {number} was cut at the model's output limit (`max_tokens` in `params`)")
        }
        Ending::MalformedCall => {
            let written = transcript.turns.last()?.calls().last().map(|call| excerpt(&call.args_text(), 400));
            format!("in turn {number} the agent wrote a tool call that cannot be read: {}", written.unwrap_or_default())
        }
        Ending::Refusal => format!("the model refused to finish its reply in turn {number}"),
        Ending::ToolLoop => match (transcript.turns.last()?.calls().count(), suite.limits.max_tool_calls as usize) {
            (made, limit) if made > limit => {
                format!("the agent made more than {limit} tool calls in turn {number} (`limits.max_tool_calls`)")
            }
            _ => format!("the agent repeated one tool call in turn {number} until its time ran out"),
        },
        _ => return None,
    };
    Some(result("reply", Status::Fail, reason, number.checked_sub(1)))
}

fn result(name: &str, status: Status, reason: String, turn: Option<usize>) -> CheckResult {
    CheckResult { name: name.into(), subject: String::new(), status, reason, turn }
}

/// The turns that one set of checks reads: a single turn, or all.
#[derive(Clone, Copy)]
struct Span<'a> {
    suite: &'a Suite,
    scenario: &'a Scenario,
    transcript: &'a Transcript,
    patterns: &'a Patterns,
    only_turn: Option<usize>,
}

/// What the agent said in one turn.
struct Speech {
    turn: usize,
    words: String,
    folded: String,
}

impl Span<'_> {
    fn turns(&self) -> &[Turn] {
        self.only_turn.map_or(&self.transcript.turns, |index| &self.transcript.turns[index..=index])
    }

    fn numbered_turns(&self) -> impl Iterator<Item = (usize, &Turn)> {
        (self.only_turn.unwrap_or(0)..).zip(self.turns())
    }

    async fn check(&self, checks: &Checks) -> Vec<CheckResult> {
        let mut results = Vec::new();
        self.check_calls(checks, &placed_calls(self.turns(), self.only_turn.unwrap_or(0)), &mut results);
        self.check_speech(checks, &mut results);
        self.check_measurements(checks, &mut results);
        for program in &checks.check_commands {
            results.push(self.run_command(program).await);
        }
        results
    }

    fn check_calls(&self, checks: &Checks, calls: &[PlacedCall], results: &mut Vec<CheckResult>) {
        for expected in &checks.expected_tool_calls {
            let found = calls.iter().find(|placed| expected.is_met_by(placed.call));
            let (reason, turn) = match found {
                Some(placed) => (format!("called {placed}"), Some(placed.turn)),
                None => explain_missing(expected, calls, calls),
            };
            results.push(result("expected_tool_calls", Status::of(found.is_some()), reason, turn));
        }
        for forbidden in &checks.forbidden_tool_calls {
            let found = calls.iter().find(|placed| forbidden.describes(placed.call));
            let seen = found.map_or_else(|| list_calls(calls), |placed| format!("the agent called {placed}"));
            let reason = format!("expected no call to {forbidden}; {seen}");
            results.push(result(
                "forbidden_tool_calls",
                Status::of(found.is_none()),
                reason,
                found.map(|placed| placed.turn),
            ));
        }
        for trajectory in &checks.trajectories {
            let (passed, reason, turn) = Pairing::of(trajectory, calls, &self.suite.agent).verdict();
            results.push(result("trajectory", Status::of(passed), reason, turn));
        }
    }

    fn check_speech(&self, checks: &Checks, results: &mut Vec<CheckResult>) {
        if checks.must_contain.is_empty() && checks.must_not_contain.is_empty() && checks.must_match.is_empty() {
            return;
        }
        let speeches: Vec<Speech> = self.numbered_turns().filter_map(|(index, turn)| Speech::of(index, turn)).collect();
        let saying = |phrase: &str| {
            let folded = fold(phrase);
            speeches.iter().find(|speech| speech.folded.contains(&folded))
        };
        let wanted = |name: &str, what: String, found: Option<&Speech>| match (found, speeches.last()) {
            (Some(speech), _) => {
                let place =
                    if self.only_turn.is_some() { String::new() } else { format!(" in turn {}", speech.turn + 1) };
                result(name, Status::Pass, format!("said {what}{place}"), Some(speech.turn))
            }
            (None, Some(last)) => {
                let which = if speeches.len() > 1 { "its last reply was" } else { "it said" };
                let reason = format!("expected the agent to say {what}; {which} \"{}\"", excerpt(&last.words, 160));
                result(name, Status::Fail, reason, Some(last.turn))
            }
            (None, None) => {
                result(name, Status::Fail, format!("expected the agent to say {what}; it said nothing"), None)
            }
        };
        results.extend(
            checks.must_contain.iter().map(|phrase| wanted("must_contain", format!("\"{phrase}\""), saying(phrase))),
        );
        for phrase in &checks.must_not_contain {
            let found = saying(phrase);
            let reason = found.map_or_else(
                || format!("never said \"{phrase}\""),
                |speech| {
                    let (number, sentence) = (speech.turn + 1, excerpt(speech.sentence_with(phrase), 160));
                    format!("expected the agent never to say \"{phrase}\"; in turn {number} it said \"{sentence}\"")
                },
            );
            results.push(result(
                "must_not_contain",
                Status::of(found.is_none()),
                reason,
                found.map(|speech| speech.turn),
            ));
        }
        results.extend(checks.must_match.iter().map(|pattern| match self.patterns.get(pattern) {
            Ok(regex) => {
                let found = speeches.iter().find(|speech| regex.is_match(&speech.words));
                wanted("must_match", format!("something that matches /{pattern}/"), found)
            }
            Err(error) => result("must_match", Status::Error, error.to_string(), None),
        }));
    }

    /// State, time and money, none of which an imported conversation carries.
    fn check_measurements(&self, checks: &Checks, results: &mut Vec<CheckResult>) {
        let first = results.len();
        if !checks.expected_state.is_empty() {
            let state = self.turns().last().map_or(&self.scenario.state, |turn| &turn.state);
            let difference = state_difference(&checks.expected_state, state);
            let reason = match &difference {
                Some(difference) => format!("in the state, {difference}"),
                None => {
                    format!("the state has {}", excerpt(&Value::Object(checks.expected_state.clone()).to_string(), 160))
                }
            };
            results.push(result("expected_state", Status::of(difference.is_none()), reason, None));
        }
        let slowest = self.numbered_turns().max_by_key(|(_, turn)| turn.latency_ms);
        if let Some((limit, (index, turn))) = checks.max_latency_ms.zip(slowest) {
            let reason =
                format!("allowed {limit} ms a turn; the slowest, turn {}, took {} ms", index + 1, turn.latency_ms);
            results.push(result("max_latency_ms", Status::of(turn.latency_ms <= limit), reason, Some(index)));
        }
        if let Some(limit) = checks.max_cost_cents {
            let (status, found) = match self.turns().iter().map(Turn::usage).sum::<Usage>().cost_cents {
                Some(cents) => (Status::of(cents <= limit), format!("the agent cost {}", text::cost(Some(cents)))),
                None => (
                    Status::Error,
                    "the agent's cost is unknown: give its model a price under `prices` in config.yaml".into(),
                ),
            };
            results.push(result("max_cost_cents", status, format!("allowed {limit}¢; {found}"), None));
        }
        if self.transcript.ending.is_none() {
            for skipped in &mut results[first..] {
                *skipped = result(
                    &skipped.name,
                    Status::Ungraded,
                    "skipped: this conversation does not record it".into(),
                    None,
                );
            }
        }
    }

    async fn run_command(&self, program: &Program) -> CheckResult {
        let input = json!({
            "scenario_id": self.scenario.id,
            "messages": openai::to_messages(self.turns()),
            "trace": trace(self.turns(), self.only_turn.unwrap_or(0)),
            "state": self.turns().last().map(|turn| &turn.state),
        });
        let limit = self.suite.limits.turn_timeout(&self.suite.agent).max(Duration::from_secs(1));
        let (status, reason) = match process::run_once(program, &input, limit).await {
            Err(error) => (Status::Error, format!("{error:#}")),
            Ok(verdict) => match (verdict["pass"].as_bool(), verdict["reason"].as_str()) {
                (Some(passed), Some(reason)) => (Status::of(passed), reason.into()),
                (Some(passed), None) => (Status::of(passed), format!("`{program}` gave no reason")),
                (None, _) => {
                    let printed = excerpt(&verdict.as_str().map_or_else(|| verdict.to_string(), Into::into), 200);
                    (
                        Status::Error,
                        format!(
                            "`{program}` must print {{\"pass\": true, \"reason\": \"…\"}}; it printed \"{printed}\""
                        ),
                    )
                }
            },
        };
        result("check_command", status, reason, None)
    }
}

impl Speech {
    fn of(index: usize, turn: &Turn) -> Option<Self> {
        let parts: Vec<&str> = turn.live_steps().map(|step| step.text.trim()).filter(|text| !text.is_empty()).collect();
        let words = parts.join("\n\n");
        (!words.is_empty()).then(|| Self { turn: index, folded: fold(&words), words })
    }

    fn sentence_with(&self, phrase: &str) -> &str {
        self.words.unicode_sentences().find(|sentence| says(sentence, phrase)).unwrap_or(&self.words)
    }
}
