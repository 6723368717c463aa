//! Decides the checks of a scenario, each with a reason that names what was expected and what was found.

use std::sync::OnceLock;
use std::time::Duration;

use serde_json::{Value, json};

use super::calls::{self, PlacedCall, placed_calls};
use super::finding::Finding;
use super::fold::fold;
use super::matching::Rules;
use super::silence::recorded_ending;
use super::speech::Speech;
use super::trajectory::{Pairing, unexpected_tools};
use super::wording::Wording;
use super::words::{Replies, is_json};
use crate::formats::write_messages;
use crate::suite::{Check, Checks, ExpectedCall, LayeredState, Program, Scenario, Suite};
use crate::text::{self, count, excerpt};
use crate::transcript::{
    AnswerSource, CheckResult, Ending, State, Status, Step, ToolCall, Transcript, Turn, Usage, trace,
};
use crate::{process, secrets};

/// The name of the check that every conversation gets.
pub(super) const REPLY: &str = "reply";

const UNSEEN: &str = "the agent has not shown that it reports its tool calls. Have it answer with `tool_calls`, as an \
    empty list when it makes none, or with no `protocol` point `tool_calls_path` at them";

pub(super) async fn check(
    suite: &Suite,
    scenario: &Scenario,
    transcript: &Transcript,
    wording: Wording,
) -> Vec<CheckResult> {
    let mut results: Vec<CheckResult> = broken_reply(suite, transcript).into_iter().collect();
    let span = |only_turn| Span { suite, scenario, transcript, wording, only_turn, speeches: OnceLock::new() };
    let why_short = transcript.ending.map_or("the conversation is shorter", Ending::describe);
    for (scripted, index) in scenario.turns.iter().zip(scenario.history.len()..) {
        let number = index + 1;
        let finding = match transcript.turns.get(index) {
            _ if scripted.checks.is_empty() => continue,
            Some(turn) if fold(&turn.user) == fold(&scripted.user_msg) => {
                let in_turn = |text: String| format!("turn {number}: {text}");
                results.extend(span(Some(index)).check(&scripted.checks).await.into_iter().map(|result| CheckResult {
                    subject: in_turn(result.subject),
                    reason: in_turn(result.reason),
                    turn: Some(index),
                    ..result
                }));
                continue;
            }
            Some(_) => {
                let why =
                    format!("turn {number} is not the message that the scenario has there, so its checks do not apply");
                Finding::error(why).at(index)
            }
            None => Finding::fail(format!("turn {number} has checks but was never reached: {why_short}")),
        };
        results.push(finding.named("turn", &format!("turn {number}")));
    }
    results.append(&mut span(None).check(&scenario.checks).await);
    let unplayed = (scenario.history.len() + scenario.turns.len()).saturating_sub(transcript.turns.len());
    if unplayed > 0 && transcript.ending == Some(Ending::Tool) {
        let reason = format!("{} of the script never played: {why_short}", count(unplayed, "turn"));
        results
            .push(Finding::new(Status::Ungraded, reason).at(transcript.turns.len().checked_sub(1)).named("turns", ""));
    }
    results
}

/// These fail a conversation whatever the scenario asks for.
pub(super) fn broken_reply(suite: &Suite, transcript: &Transcript) -> Option<CheckResult> {
    let mut turns = transcript.turns.iter().enumerate();
    let (index, turn, ending) = match transcript.ending {
        Some(ending) => turns.next_back().map(|(index, turn)| (index, turn, Ok(ending)))?,
        None => {
            turns.find_map(|(index, turn)| Some((index, turn, recorded_ending(turn, &suite.agent).transpose()?)))?
        }
    };
    let (number, named) = (index + 1, |finding: Finding| Some(finding.at(index).named(REPLY, "")));
    let ending = match ending {
        Ok(ending) => ending,
        Err(unfinished) => return named(Finding::error(format!("in turn {number} the agent's model {unfinished}"))),
    };
    let reason = match ending {
        Ending::EmptyReply => match turn.calls().last() {
            Some(call) => {
                format!("expected a reply in turn {number}; after calling {} the agent said nothing", call.name)
            }
            None => format!("expected a reply in turn {number}; the agent said nothing"),
        },
        Ending::LengthCut => {
            format!("the reply in turn {number} was cut at the model's output limit (`max_tokens` in `params`)")
        }
        Ending::MalformedCall => {
            let written = turn.calls().last().map(|call| secrets::excerpt(&call.args_text(), 400));
            format!("in turn {number} the agent wrote a tool call that cannot be read: {}", written.unwrap_or_default())
        }
        Ending::Refusal => format!("the model refused to finish its reply in turn {number}"),
        Ending::ToolLoop => match (turn.calls().count(), suite.limits.max_tool_calls as usize) {
            (made, limit) if made > limit => {
                format!("the agent made more than {limit} tool calls in turn {number} (`limits.max_tool_calls`)")
            }
            _ => format!("the agent repeated one tool call in turn {number} until its time ran out"),
        },
        _ => return None,
    };
    named(Finding::fail(reason))
}

pub(super) fn why_calls_are_unknown(transcript: &Transcript) -> Option<String> {
    let is_import = transcript.ending.is_none();
    match transcript.live_steps().find_map(|(_, step)| step.unread_key.as_ref()) {
        Some(key) => {
            let way = if is_import {
                "Record each call among the messages, or in the trace of its turn"
            } else {
                "Put them in `tool_calls`, or with no `protocol` point `tool_calls_path` at them"
            };
            Some(format!("`{key}` may hold tool calls that Etude did not read. {way}"))
        }
        None if !transcript.hides_calls() => None,
        None if is_import => {
            Some("no line of the log shows a tool call or `tool_calls: []`, so it may leave calls out".into())
        }
        None => Some(UNSEEN.into()),
    }
}

fn unrecorded() -> Finding {
    Finding::new(Status::Ungraded, "skipped: this conversation does not record it")
}

/// The turns that one set of checks reads: a single turn, or all.
struct Span<'a> {
    suite: &'a Suite,
    scenario: &'a Scenario,
    transcript: &'a Transcript,
    wording: Wording,
    only_turn: Option<usize>,
    speeches: OnceLock<Vec<Speech>>,
}

impl Span<'_> {
    fn turns(&self) -> &[Turn] {
        self.only_turn.map_or(&self.transcript.turns, |index| &self.transcript.turns[index..=index])
    }

    fn numbered_turns(&self) -> impl Iterator<Item = (usize, &Turn)> {
        (self.only_turn.unwrap_or(0)..).zip(self.turns())
    }

    fn is_import(&self) -> bool {
        self.transcript.ending.is_none()
    }

    fn calls(&self) -> Vec<PlacedCall<'_>> {
        placed_calls(self.turns(), self.only_turn.unwrap_or(0), &self.suite.agent)
    }

    /// For a prohibition: the replies, and after them what was sent beside them.
    fn all_words(&self) -> Replies<'_> {
        Replies(
            self.speeches.get_or_init(|| {
                let replies = self.numbered_turns().filter_map(|(at, turn)| Speech::of(at, turn));
                replies.chain(self.numbered_turns().flat_map(|(at, turn)| Speech::asides(at, turn))).collect()
            }),
            self.wording,
        )
    }

    fn replies(&self) -> Replies<'_> {
        let Replies(all, wording) = self.all_words();
        Replies(&all[..all.partition_point(|speech| !speech.is_aside)], wording)
    }

    async fn check(&self, checks: &Checks) -> Vec<CheckResult> {
        let mut results = Vec::with_capacity(checks.len());
        for check in checks.iter() {
            // A comparison follows each subject apart, so that an old fault cannot hide a new one.
            match check {
                Check::ExpectedState(state) => {
                    for (key, value) in state {
                        let alone = Check::ExpectedState([(key.clone(), value.clone())].into_iter().collect());
                        results.push(self.result(&alone, key).await);
                    }
                }
                _ => results.push(self.result(check, &check.to_string()).await),
            }
            if let Check::Trajectory(wanted) = check
                && results.last().is_some_and(|result| result.status == Status::Fail)
            {
                let unexpected = unexpected_tools(wanted, &self.calls(), &self.suite.agent).into_iter();
                results.extend(unexpected.map(|(tool, finding)| finding.named(check.kind().name(), &tool)));
            }
        }
        results
    }

    async fn result(&self, check: &Check, subject: &str) -> CheckResult {
        // Only `defaults` can get here so, when they grade a conversation that no scenario speaks of.
        let finding = match self.scenario.turns.is_empty().then(|| check.unfilled()).flatten() {
            Some(name) => Finding::error(format!("`{{{{{name}}}}}` has no value for this conversation")),
            None => self.decide(check).await,
        };
        finding.named(check.kind().name(), subject)
    }

    async fn decide(&self, check: &Check) -> Finding {
        let (agent, broken) = (&self.suite.agent, |error: regex::Error| Finding::error(error.to_string()));
        match check {
            Check::ExpectedToolCalls(call) => {
                self.of_calls(std::slice::from_ref(call), |made| calls::expect(call, made))
            }
            Check::ForbiddenToolCalls(call) => {
                self.of_calls(std::slice::from_ref(call), |made| calls::forbid(call, made))
            }
            Check::Trajectory(wanted) => {
                self.of_calls(&wanted.calls, |made| Pairing::of(wanted, made, agent).finding())
            }
            Check::CallOrder(order) => self.of_calls(std::slice::from_ref(&order.first), |made| {
                calls::keep_order(order, made, &self.transcript.turns, agent)
            }),
            Check::MustContain(phrase) => self.replies().contain_any(std::slice::from_ref(phrase)),
            Check::MustContainAny(phrases) => self.replies().contain_any(phrases),
            Check::MustNotContain(phrase) => self.all_words().avoid_phrase(phrase),
            Check::MustMatch(pattern) => self.replies().match_pattern(pattern).unwrap_or_else(broken),
            Check::MustNotMatch(pattern) => self.all_words().avoid_pattern(pattern).unwrap_or_else(broken),
            Check::MaxWords(limit) => self.replies().keep_to_words(*limit),
            Check::ReplyJson(wanted) => {
                let said = self
                    .numbered_turns()
                    .flat_map(|(at, turn)| turn.live_steps().map(move |step| (at, step.text.trim())));
                match said.filter(|(_, words)| !words.is_empty()).last() {
                    Some((turn, words)) => self.wording.decide(|masks| is_json(words, wanted, masks).at(turn)),
                    None => Finding::fail("expected a reply in JSON; the agent said nothing"),
                }
            }
            Check::ExpectedState(_) if self.is_import() => unrecorded(),
            Check::ExpectedState(expected) => self.has_state(expected),
            Check::MaxLatencyMs(limit) => self.keeps_to_time(*limit),
            Check::MaxCostCents(limit) => self.keeps_to_cost(*limit),
            Check::CheckCommand(program) => self.run_command(program).await,
        }
    }

    /// Decides only what can be seen. `named` are the calls whose arguments the check may ask about.
    fn of_calls(&self, named: &[ExpectedCall], decide: impl Fn(&[PlacedCall]) -> Finding) -> Finding {
        if let Some(why) = why_calls_are_unknown(self.transcript) {
            return Finding::error(why);
        }
        let made = self.calls();
        if let Some(placed) = made.iter().find(|placed| named.iter().any(|call| call.cannot_see(placed))) {
            let (name, number) = (&placed.call.name, placed.turn + 1);
            let why = format!("the call to {name} in turn {number} was reported without its `args` by name");
            return Finding::error(why).at(placed.turn);
        }
        self.wording.decide(|masks| {
            let mut made = made.clone();
            made.iter_mut().for_each(|placed| placed.masks = masks);
            decide(&made)
        })
    }

    fn has_state(&self, expected: &State) -> Finding {
        // The state follows the calls that the sandbox answers, and it has answered none of such an agent's.
        if let Some(why) = why_calls_are_unknown(self.transcript) {
            return Finding::error(why);
        }
        if let Some(call) = self.transcript.calls().find(|call| self.changed_state_unseen(call)) {
            let why = "so the sandbox's state does not show what it did. Have the agent hand the call back, or check the call";
            return Finding::error(format!("the agent ran {} itself, {why}", call.name));
        }
        let state = self.state();
        let state = state.compared_with(expected);
        self.wording.decide(|masks| match (Rules { masks, ..Rules::NARROW }).state_difference(expected, &state) {
            Some(difference) => Finding::fail(format!("in the state, {difference}")),
            None => Finding::pass(format!("the state has {}", excerpt(&json!(expected).to_string(), 160))),
        })
    }

    fn state(&self) -> LayeredState {
        let changes = self.turns().last().map_or(&self.scenario.state, |turn| &turn.state);
        LayeredState::new(self.scenario.state_file.as_ref(), changes.clone())
    }

    fn changed_state_unseen(&self, call: &ToolCall) -> bool {
        let of_agent = self.suite.agent.tool(&call.name).map(|tool| &tool.mock);
        let mut rules = of_agent.into_iter().chain(self.scenario.mocks.get(&call.name)).flatten();
        let could_change = rules.any(|rule| rule.writes().next().is_some())
            || (self.suite.backend.is_some() && !self.suite.agent.is_read_only(&call.name));
        self.suite.agent.is_outside() && call.was(AnswerSource::Live) && could_change
    }

    fn keeps_to_time(&self, limit: u64) -> Finding {
        // A log may time only some of a turn's requests.
        let at_least = |turn: &Turn| turn.live_steps().map(|step| step.duration_ms).fold(turn.latency_ms, u64::max);
        let slowest = self.numbered_turns().map(|(index, turn)| (at_least(turn), index)).max();
        let (took, index) = slowest.unwrap_or_default();
        let is_untimed = |turn: &Turn| turn.latency_ms == 0 && turn.live_steps().next().is_some();
        if self.is_import() && took <= limit && self.turns().iter().any(is_untimed) {
            return unrecorded();
        }
        let reason = format!("allowed {limit} ms a turn; the slowest, turn {}, took {took} ms", index + 1);
        Finding::of(took <= limit, reason).at(index)
    }

    fn keeps_to_cost(&self, limit: f64) -> Finding {
        let is_priced = |step: &Step| step.usage != Usage::default() && step.usage.cost_cents.is_some();
        let lacks_prices = self.is_import() && !self.transcript.live_steps().all(|(_, step)| is_priced(step));
        match self.turns().iter().map(Turn::usage).sum::<Usage>().cost_cents {
            // A log may give one reply the cost of the whole conversation, or give only that reply's.
            cents if lacks_prices && (self.only_turn.is_some() || cents.is_none_or(|it| it <= limit)) => unrecorded(),
            Some(cents) => {
                Finding::of(cents <= limit, format!("allowed {limit}¢; the agent cost {}", text::cost(Some(cents))))
            }
            None => Finding::error(format!(
                "allowed {limit}¢; the agent's cost is unknown: give its model a price under `prices` in config.yaml"
            )),
        }
    }

    async fn run_command(&self, program: &Program) -> Finding {
        let mut input = json!({
            "scenario_id": self.scenario.id,
            "messages": write_messages(self.turns()),
            "trace": trace(self.turns(), self.only_turn.unwrap_or(0)),
            "state": self.state().whole(),
        });
        // An empty list would tell the program that no call was made.
        if why_calls_are_unknown(self.transcript).is_some() {
            input["calls_unseen"] = true.into();
            for turn in input["trace"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                turn.retain(|key, value| key != "tool_calls" || *value != json!([]));
            }
        }
        let limit = self.suite.limits.turn_timeout(&self.suite.agent).max(Duration::from_secs(1));
        let verdict = match process::run_once(program, &input, limit).await {
            Ok(verdict) => verdict,
            Err(error) => return Finding::error(format!("{error:#}")),
        };
        match (verdict["pass"].as_bool(), verdict["reason"].as_str()) {
            (Some(passed), Some(reason)) => Finding::of(passed, reason),
            (Some(passed), None) => Finding::of(passed, format!("`{program}` gave no reason")),
            (None, _) => {
                let printed = secrets::excerpt(&verdict.as_str().map_or_else(|| verdict.to_string(), Into::into), 200);
                Finding::error(format!(
                    "`{program}` must print {{\"pass\": true, \"reason\": \"…\"}}; it printed \"{printed}\""
                ))
            }
        }
    }
}
