//! Reads an outside agent's answer into messages. An answer that is not understood is an error, never a silence.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use serde_json_path::JsonPath;

use crate::suite::HttpAgent;
use crate::text;
use crate::transcript::{Answer, AnswerSource, Step, ToolCall, Turn, Usage, openai};

/// Where an answer has its words.
const WORDS: [&str; 2] = ["content", "reply"];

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
    let has_words = context.paths.reply_path.is_some() || WORDS.iter().any(|key| answer[key].is_string());
    let steps = match answer["messages"].as_array() {
        Some(messages) if !has_words => listed(messages, context.turns),
        _ => single(answer, context),
    };
    let steps = steps.map_err(|error| anyhow!("{error:#}. It sent {}", text::excerpt(&answer.to_string(), 400)))?;
    let mut steps = arrange(steps, context);
    steps[0].usage = usage(&answer["usage"]);
    let names = |names: &Vec<Value>| names.iter().filter_map(Value::as_str).map(Into::into).collect();
    Ok(Said { steps, available_tools: answer["available_tools"].as_array().map(names) })
}

/// New chat messages, or the whole conversation with them at its end.
fn listed(messages: &[Value], turns: &[Turn]) -> Result<Vec<Step>> {
    let read = openai::from_messages(messages).map_err(|error| anyhow!("sent unreadable `messages`: {error}"))?;
    let last = read.transcript.turns.into_iter().next_back().unwrap_or_default();
    let known = turns.last().filter(|_| !last.user.is_empty()).map_or(0, |turn| turn.steps.len());
    let steps: Vec<Step> = last.steps.into_iter().skip(known).collect();
    ensure!(!steps.is_empty(), "sent no new assistant message in `messages`");
    Ok(steps)
}

/// One message. Calls that come with results were made before the words were said.
fn single(answer: &Value, context: &Context) -> Result<Vec<Step>> {
    let places = [&answer["choices"][0]["message"], &answer["message"]];
    let message = places.into_iter().find(|message| message.is_object()).unwrap_or(answer);
    let listed = match &context.paths.tool_calls_path {
        Some(path) => JsonPath::parse(path)?.query(answer).all(),
        None => vec![&message["tool_calls"]],
    };
    let calls: Vec<ToolCall> = listed.into_iter().flat_map(items).map(tool_call).collect::<Result<_>>()?;
    let found = match &context.paths.reply_path {
        Some(path) => JsonPath::parse(path)?.query(answer).all(),
        None if message.is_string() => vec![message],
        None => WORDS.iter().filter_map(|key| message.get(key)).take(1).collect(),
    };
    let words = found.iter().map(|words| spoken(words)).collect::<Result<Vec<_>>>()?.join("\n");
    if words.is_empty() && calls.is_empty() {
        ensure!(matches!(answer["error"], Value::Null | Value::Bool(false)), "reported an error");
        match &context.paths.reply_path {
            _ if !found.is_empty() => {}
            Some(path) => bail!("answered with nothing at `reply_path` {path}"),
            None => bail!("answered without `content` (for a URL, `reply_path` can say where the words are)"),
        }
    }
    let (made, handed_back) = calls.into_iter().partition(|call| call.answer.is_some() || !context.takes_results);
    Ok(vec![Step { calls: made, ..Step::default() }, Step { text: words, calls: handed_back, ..Step::default() }])
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A string, or OpenAI's content parts.
fn spoken(words: &Value) -> Result<String> {
    let parts = items(words).iter().map(|part| part.as_str().or(part["text"].as_str()));
    Ok(parts.collect::<Option<Vec<_>>>().context("answered with something other than text as its words")?.join("\n"))
}

fn tool_call(call: &Value) -> Result<ToolCall> {
    let function = call.get("function").unwrap_or(call);
    let name = function["name"].as_str().or(function.as_str()).context("sent a tool call without a `name`")?;
    let args = match ["args", "arguments", "input"].iter().find_map(|key| function.get(key)) {
        Some(Value::String(text)) => ToolCall::parse_args(text),
        None | Some(Value::Null) => json!({}),
        Some(args) => args.clone(),
    };
    let answer = match (&call["error"], call.get("result").or(call.get("output"))) {
        (Value::Null | Value::Bool(false), result) => {
            result.map(|result| Answer { is_error: call["is_error"] == true, ..live(result.clone()) })
        }
        (error, _) => Some(Answer::error(error.clone(), AnswerSource::Live)),
    };
    Ok(ToolCall {
        id: call["id"].as_str().unwrap_or_default().into(),
        name: name.into(),
        args,
        answer,
        ..ToolCall::default()
    })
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
            let answer = call.answer.take().or_else(|| (!may_wait).then(|| live(Value::Null)));
            call.answer = answer.map(|answer| Answer { source: AnswerSource::Live, ..answer });
        }
        match steps.last_mut().filter(|last| is_final(last)) {
            Some(last) => {
                last.text = format!("{}\n\n{}", last.text, step.text).trim().into();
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
