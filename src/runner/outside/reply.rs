//! Reads an outside agent's answer into messages. An answer that is not understood is an error, never a silence.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use serde_json_path::JsonPath;

use super::earlier::{drop_known, found_since_user, has_place};
use crate::formats::{CALL_KEYS, RESULT_KEYS, Stop, early_stop, items, messages_of, read_call, read_unnumbered};
use crate::secrets;
use crate::suite::HttpAgent;
use crate::transcript::{Answer, AnswerSource, Ending, Step, Turn, Usage};

/// Where an answer has its words.
const WORDS: [&str; 4] = ["content", "reply", "text", "parts"];

pub(super) struct Context<'a> {
    pub paths: &'a HttpAgent,
    /// What the agent was asked to continue.
    pub turns: &'a [Turn],
    /// Tool results can be sent to it, so that it can hand calls back.
    pub takes_results: bool,
    /// Whether a tool ends the conversation.
    pub ends: &'a dyn Fn(&str) -> bool,
}

pub(super) struct Said {
    /// Never empty. Only the last may have calls without answers, and every other has calls.
    pub steps: Vec<Step>,
    pub cut: Option<Ending>,
    pub available_tools: Option<Vec<String>>,
}

impl Said {
    pub fn took(mut self, time: Duration) -> Self {
        self.steps[0].duration_ms = time.as_millis() as u64;
        self
    }
}

/// Errors continue a sentence that starts with the agent's name.
pub(super) fn read(answer: &Value, context: &Context) -> Result<Said> {
    let explain = |error| anyhow!("{error:#}. It sent {}", secrets::excerpt_json(answer, 400));
    let (steps, shows_calls) = messages_in(answer, context).map_err(explain)?;
    let mut steps = arrange(steps, context);
    steps.iter_mut().for_each(|step| step.calls_unseen = !shows_calls);
    steps[0].usage = usage(&answer["usage"]);
    let names = |names: &Vec<Value>| names.iter().filter_map(Value::as_str).map(Into::into).collect();
    let cut = early_stop(answer).map(Stop::read).transpose()?.and_then(Stop::ending);
    Ok(Said { steps, cut, available_tools: answer["available_tools"].as_array().map(names) })
}

/// The agent's messages, and whether the answer has a place for its calls.
fn messages_in(answer: &Value, context: &Context) -> Result<(Vec<Step>, bool)> {
    let no_error = [Value::Null, false.into(), "".into(), 0.into(), json!([]), json!({})];
    ensure!(no_error.contains(&answer["error"]), "reported an error");
    let has_words = context.paths.reply_path.is_some() || WORDS.iter().any(|key| answer[key].is_string());
    let conversation = answer["messages"].as_array().map(|messages| listed(messages, context.turns));
    let (mut steps, mut shows_calls) = match conversation {
        Some(steps) if !has_words && context.paths.tool_calls_path.is_none() => return Ok((steps?, true)),
        Some(steps) if !has_words => (steps?, true),
        _ => single(answer, context)?,
    };
    let elsewhere = match &context.paths.tool_calls_path {
        Some(path) => {
            let found = found_since_user(&JsonPath::parse(path)?, answer, context.turns);
            let calls = found.into_iter().flat_map(items).map(read_call).collect::<Result<Vec<_>, _>>();
            shows_calls = has_place(path, answer);
            Some(calls.map_err(|problem| anyhow!("sent an unreadable call at `tool_calls_path`: {problem}"))?)
        }
        // An answer may give its words apart from the messages that led to them.
        None if !shows_calls => {
            answer["messages"].as_array().and_then(|all| listed(all, context.turns).ok()).map(|steps| {
                shows_calls = true;
                steps.into_iter().flat_map(|step| step.calls).collect()
            })
        }
        None => None,
    };
    if let Some(calls) = elsewhere {
        let words: Vec<&str> = steps.iter().map(|step| step.text.as_str()).filter(|text| !text.is_empty()).collect();
        let reasoning = steps.iter().map(|step| step.reasoning.as_str()).collect();
        steps = vec![Step { text: words.join("\n\n"), reasoning, calls, ..Step::default() }];
    }
    if steps.is_empty()
        || (context.paths.reply_path.as_ref().is_some_and(|path| !has_place(path, answer)) && steps[0].calls.is_empty())
    {
        match &context.paths.reply_path {
            Some(path) => bail!("answered with nothing at `reply_path` {path}"),
            None => bail!("answered without `content` (for a URL, `reply_path` can say where the words are)"),
        }
    }
    // In one message, the calls that come with results were made before the words were said.
    if let [only] = steps.as_mut_slice() {
        drop_known(&mut only.calls, context.turns, answer);
        let made = only.calls.extract_if(.., |call| call.answer.is_some() || !context.takes_results).collect();
        steps.insert(0, Step { calls: made, calls_in_order: true, ..Step::default() });
    }
    Ok((steps, shows_calls))
}

/// New chat messages, or the whole conversation with them at its end.
fn listed(messages: &[Value], turns: &[Turn]) -> Result<Vec<Step>> {
    let read = read_unnumbered(messages).map_err(|error| anyhow!("sent unreadable `messages`: {error}"))?;
    let last = read.transcript.turns.into_iter().next_back().unwrap_or_default();
    let known = turns.last().filter(|_| !last.user.is_empty()).map_or(0, |turn| turn.steps.len());
    let steps: Vec<Step> = last.steps.into_iter().skip(known).collect();
    ensure!(!steps.is_empty(), "sent no new assistant message in `messages`");
    Ok(steps)
}

/// A vendor's response, Etude's own form of answer, or whatever `reply_path` finds. It may hold no message.
fn single(answer: &Value, context: &Context) -> Result<(Vec<Step>, bool)> {
    let response = messages_of(answer)
        .filter(|_| !WORDS.iter().any(|key| answer[key].is_string()) || answer.get("role").is_some());
    let holder = response.as_deref().and_then(<[Value]>::last).unwrap_or(answer);
    let words = match &context.paths.reply_path {
        Some(path) => Some(
            found_since_user(&JsonPath::parse(path)?, answer, context.turns)
                .into_iter()
                .flat_map(items)
                .cloned()
                .collect(),
        ),
        None if answer.is_string() => Some(json!([answer])),
        None if response.is_some() && holder.get("reply").is_none() => None,
        None => WORDS.iter().find_map(|key| holder.get(key)).map(|words| json!(items(words))),
    };
    let messages = match (words, &response) {
        (None, Some(messages)) => messages.clone(),
        (words, _) => {
            let keys = CALL_KEYS.iter().chain(&RESULT_KEYS).chain(&["reasoning", "reasoning_content", "thinking"]);
            let mut message: Value = keys.filter_map(|&key| Some((key, holder.get(key)?.clone()))).collect();
            if words.is_none()
                && CALL_KEYS.iter().all(|key| items(&message[key]).is_empty())
                && context.paths.tool_calls_path.is_none()
            {
                return Ok((Vec::new(), false));
            }
            (message["role"], message["content"]) = (json!("assistant"), words.unwrap_or_default());
            vec![message]
        }
    };
    let read = read_unnumbered(&messages).map_err(|error| anyhow!("sent an unreadable answer: {}", error.problem))?;
    ensure!(read.transcript.turns.iter().all(|turn| turn.user.is_empty()), "answered with a message of the user's");
    Ok((read.transcript.turns.into_iter().flat_map(|turn| turn.steps).collect(), read.shows_calls))
}

fn live(result: Value) -> Answer {
    Answer::ok(result, AnswerSource::Live)
}

/// Shapes messages for the conversation loop, which stops at the first without calls or with a call that ends it.
fn arrange(read: Vec<Step>, context: &Context) -> Vec<Step> {
    let mut calls_so_far = context.turns.iter().flat_map(Turn::calls).count();
    let (count, mut steps) = (read.len(), Vec::<Step>::new());
    let is_final = |step: &Step| step.calls.is_empty() || step.calls.iter().any(|call| (context.ends)(&call.name));
    for (index, mut step) in read.into_iter().enumerate() {
        let may_wait = context.takes_results && index + 1 == count;
        for call in &mut step.calls {
            calls_so_far += 1;
            if call.id.is_empty() {
                call.id = format!("call_{calls_so_far}");
            }
            if call.answer.is_none() && may_wait {
                call.assume_no_args();
            }
            let answer = call.answer.take().or_else(|| (!may_wait).then(|| live(Value::Null)));
            call.answer = answer.map(|answer| Answer { source: AnswerSource::Live, ..answer });
        }
        match steps.last_mut().filter(|last| is_final(last)) {
            Some(last) => {
                last.text = format!("{}\n\n{}", last.text, step.text).trim().into();
                last.reasoning += &step.reasoning;
                last.calls.extend(step.calls);
            }
            None => steps.push(step),
        }
    }
    // With nothing handed back the agent has finished, and must not be asked again.
    if steps.last().is_none_or(|last| !last.calls.is_empty() && last.calls.iter().all(|call| call.answer.is_some())) {
        steps.push(Step::default());
    }
    steps
}

fn usage(reported: &Value) -> Usage {
    let tokens = |names: [&str; 2]| names.iter().find_map(|name| reported[name].as_u64()).unwrap_or(0);
    Usage {
        input_tokens: tokens(["input_tokens", "prompt_tokens"]),
        output_tokens: tokens(["output_tokens", "completion_tokens"]),
        cost_cents: reported["cost_cents"].as_f64().filter(|cents| *cents >= 0.0),
        ..Usage::UNKNOWN
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::transcript::ToolCall;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        /// Each message has words or not, and calls that each end the conversation or not, and have a result or not.
        #[test]
        fn the_loop_reaches_every_word_and_call(
            messages in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<[bool; 2]>(), 0..3)), 1..5),
            takes_results: bool,
        ) {
            let call = |&[ends, has_result]: &[bool; 2]| ToolCall {
                name: ends.to_string(),
                answer: has_result.then(|| live(json!(1))),
                ..ToolCall::default()
            };
            let step = |(speaks, calls): &(bool, Vec<_>)| Step {
                text: "w".repeat(usize::from(*speaks)),
                calls: calls.iter().map(call).collect(),
                ..Step::default()
            };
            let count = |steps: &[Step]| {
                let sizes = steps.iter().map(|step| (step.text.matches('w').count(), step.calls.len()));
                sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
            };
            let read: Vec<Step> = messages.iter().map(step).collect();
            let context = Context { paths: &HttpAgent::default(), turns: &[], takes_results, ends: &|name| name == "true" };
            let steps = arrange(read.clone(), &context);
            let stops = |step: &Step| step.calls.is_empty() || step.calls.iter().any(|call| call.name == "true" || call.answer.is_none());
            let last = steps.iter().position(stops).expect("a finished agent is not asked again");
            prop_assert_eq!(count(&steps[..=last]), count(&read));
            prop_assert!(takes_results || steps.iter().flat_map(|step| &step.calls).all(|call| call.answer.is_some()));
        }
    }
}
