//! Readies an outside agent's answer for the conversation loop. An answer that is not understood is an error, never a silence.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::paths::find;
use crate::formats::{Found, Question, Reported, Stop, has_error, is_envelope, read_answer};
use crate::secrets;
use crate::suite::HttpAgent;
use crate::transcript::{Answer, AnswerSource, Ending, Step, ToolCall, Turn, Usage};

pub(super) struct Context<'a> {
    pub paths: &'a HttpAgent,
    /// What the agent was asked to continue.
    pub turns: &'a [Turn],
    /// Tool results can be sent to it, so that it can hand calls back.
    pub takes_results: bool,
    /// The scenario checks for a reply in JSON.
    pub wants_json: bool,
    /// Whether a tool ends the conversation.
    pub ends: &'a dyn Fn(&str) -> bool,
    pub is_read_only: &'a dyn Fn(&str) -> bool,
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
    said_in(answer, context).map_err(|error| anyhow!("{error:#}. It sent {}", secrets::excerpt_json(answer, 400)))
}

fn said_in(answer: &Value, context: &Context) -> Result<Said> {
    ensure!(!has_error(answer), "reported an error");
    let &Context { paths, turns, takes_results, wants_json, .. } = context;
    // In a reply that is JSON, `status` may be part of what the agent says.
    let says_error = answer["status"].as_str().is_some_and(|status| status.eq_ignore_ascii_case("error"));
    ensure!(wants_json || !says_error, "reported an error");
    let found = |path: &Option<String>| path.as_ref().map(|path| find(path, answer, turns)).transpose();
    let (words, calls) = (found(&paths.reply_path)?, found(&paths.tool_calls_path)?);
    let mut question = Question { turns, takes_results, wants_json, words, calls };
    let mut steps = read_answer(answer, &question);
    // An object that has no reply in it is the reply.
    if steps.is_err() && wants_json && question.words.is_none() && answer.is_object() && !is_envelope(answer) {
        question.words = Some(Found { values: vec![answer], has_place: true, is_cut: false });
        steps = read_answer(answer, &question);
    }
    let sources = found(&paths.sources_path)?.map_or_else(|| vec![&answer["sources"]], |found| found.values);
    let (usage, sources) = (answer["usage"].clone(), sources.into_iter().cloned().collect());
    let said = ready(Reported { steps: steps.map_err(anyhow::Error::msg)?, usage, sources }, context)?;
    let names = |names: &Vec<Value>| names.iter().filter_map(Value::as_str).map(Into::into).collect();
    Ok(Said { available_tools: answer["available_tools"].as_array().map(names), ..said })
}

/// For an answer that has been read, whether it came whole or as a stream.
pub(super) fn ready(mut told: Reported, context: &Context) -> Result<Said> {
    let stop = told.steps.last_mut().and_then(|last| last.stop_reason.take());
    let cut = stop.as_deref().map(Stop::read).transpose()?.and_then(Stop::ending);
    let mut steps = arrange(told.steps, context);
    check_handed_back(&steps[steps.len() - 1], context)?;
    steps[0].usage = usage(&told.usage);
    let sources =
        told.sources.iter().flat_map(|found| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice));
    steps[0].sources = sources.filter(|source| !source.is_null()).cloned().collect();
    Ok(Said { steps, cut, available_tools: None })
}

fn check_handed_back(step: &Step, context: &Context) -> Result<()> {
    let positional = step.calls.iter().find(|call| call.answer.is_none() && call.args.is_array());
    ensure!(positional.is_none(), "handed back a call whose arguments have no names; send `args` as an object");
    // An agent may poll with a lookup, and the rule for runaway loops stops one that never ends.
    let is_write = |call: &&ToolCall| call.answer.is_none() && !(context.is_read_only)(&call.name);
    let Some(call) = step.calls.iter().find(is_write) else { return Ok(()) };
    // An agent that runs its own tools would run them again each time that it is asked.
    let is_same = |(new, old): (&ToolCall, &ToolCall)| new.name == old.name && new.args == old.args;
    let is_repeated = context.turns.last().and_then(|turn| turn.live_steps().last()).is_some_and(|before| {
        before.text == step.text
            && before.calls.len() == step.calls.len()
            && step.calls.iter().zip(&before.calls).all(is_same)
    });
    ensure!(
        step.text.is_empty() || !is_repeated,
        "gave the same answer again when it was sent the result of {}. If it runs its tools itself, add a `result` to each call; if it polls, mark the tool `read_only`",
        call.name
    );
    Ok(())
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
                last.reasoning += &step.reasoning;
                last.calls_in_order |= step.calls_in_order;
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

    use serde_json::json;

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
            let context = Context { paths: &HttpAgent::default(), turns: &[], takes_results, wants_json: false, ends: &|name| name == "true", is_read_only: &|_| false };
            let steps = arrange(read.clone(), &context);
            let stops = |step: &Step| step.calls.is_empty() || step.calls.iter().any(|call| call.name == "true" || call.answer.is_none());
            let last = steps.iter().position(stops).expect("a finished agent is not asked again");
            prop_assert_eq!(count(&steps[..=last]), count(&read));
            prop_assert!(takes_results || steps.iter().flat_map(|step| &step.calls).all(|call| call.answer.is_some()));
        }
    }
}
