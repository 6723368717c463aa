//! Which words reached the user. An application may add to its model's words or send others, as a guardrail does, but
//! what the span around a turn gives back may also be a status or the application's state.

use std::mem::take;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::payload::{ANSWERED, parsed};
use crate::formats::dialect::is_message;
use crate::formats::messages::{read_logged, user_text};
use crate::formats::{items, messages_of};
use crate::transcript::{Step, Turn};

/// These keys name the reply even among many others, as `result` or `text` need not.
const REPLY: [&str; 5] = ["messages", "output", "answer", "response", "reply"];

/// What an application's span says about its turn, besides its messages.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline {
    /// The user's last message, or else every text that it was given.
    asked: Vec<String>,
    form: Form,
}

/// What one span of the application gave its user.
pub(super) struct Sent {
    pub words: Vec<String>,
    /// The words of the turn's last step when the span ended, unless that made a call.
    pub last: Option<String>,
    /// What was only said before that, within the span. These are drafts, unless they were sent.
    pub earlier: Vec<String>,
}

/// How surely an output is the reply.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Form {
    Messages,
    /// A text alone.
    Words,
    /// One text of several, under a key that names the reply.
    Field,
    #[default]
    Other,
}

impl Outline {
    /// `messages` are those that were found in `input`.
    pub fn of(input: &Value, messages: &[Value], output: &Value) -> Self {
        let asked =
            messages.iter().rev().find_map(user_text).map_or_else(|| strings(&parsed(input)), |last| vec![last]);
        Self { asked: asked.iter().map(|text| text.trim().into()).collect(), form: form_of(output) }
    }

    /// A short text, such as an id or a language, may stand in a prompt without being the question.
    pub fn was_asked(&self, turn: &Turn) -> bool {
        self.asked.iter().any(|text| text == turn.user.trim() || (is_speech(text) && turn.user.contains(text)))
    }

    /// The user's message, if `output` is a graph's state that has it and then all that came of it.
    pub fn question_in(&self, output: &[Value]) -> Option<String> {
        output.iter().rev().find_map(user_text).filter(|last| self.asked == [last.trim()])
    }

    /// Whether `turn` ends in the words that were given back, which are the texts of `steps`.
    pub fn ends(&self, turn: &Turn, steps: &[Step]) -> bool {
        let (Some(own), Some(given)) = (turn.steps.last(), texts(steps).last()) else { return false };
        own.text.trim() == given && (self.form != Form::Other || is_speech(given))
    }

    /// The texts of `steps` that are the reply to `turn`, if any are.
    pub fn reply(&self, turn: &Turn, steps: &[Step]) -> Vec<String> {
        let is_structured = || turn.steps.last().is_some_and(|last| parsed(&last.text.as_str().into()).is_object());
        let is_reply = |words: &&str| match self.form {
            Form::Messages => true,
            Form::Field if is_structured() => false,
            Form::Words | Form::Field => self.was_asked(turn) && is_speech(words) && *words != turn.user.trim(),
            Form::Other => false,
        };
        texts(steps).filter(is_reply).map(Into::into).collect()
    }
}

/// The agent's messages in an output. A graph gives back its whole state, with the earlier turns.
pub(super) fn steps_in(output: &[Value]) -> Result<Vec<Step>, String> {
    let start = output.iter().rposition(|message| user_text(message).is_some()).map_or(0, |asked| asked + 1);
    let read = read_logged(&output[start..], true).map_err(|_| Value::from(&output[start..]).to_string())?;
    Ok(read.transcript.turns.into_iter().flat_map(|turn| turn.steps).collect())
}

/// Makes what was sent the turn's reply, and says whether that changed it. A turn that was resumed has several
/// `outputs`, and each stands only for the requests within its own span.
pub(super) fn deliver(turn: &mut Turn, outputs: &[Sent]) -> bool {
    let mut has_changed = false;
    for (place, Sent { words, last, earlier }) in outputs.iter().enumerate().filter(|(_, it)| !it.words.is_empty()) {
        let later = &outputs[place + 1..];
        let own = last.as_ref().and_then(|last| turn.steps.iter().rposition(|step| only_words(step) == Some(last)));
        let rest = turn.steps.split_off(own.map_or(turn.steps.len(), |own| own + 1));
        // A graph's later state has these words again, among the others and in their order.
        let ends =
            later.is_empty() || (own.is_some() && !later.iter().flat_map(|it| &it.words).any(|it| words.contains(it)));
        let before_end = turn.steps.len().saturating_sub(usize::from(ends));
        for step in &mut turn.steps[..before_end] {
            let is_own = earlier.iter().chain(last).any(|text| only_words(step) == Some(text));
            if is_own && !words.iter().any(|sent| squeezed(sent).contains(&squeezed(&step.text))) {
                step.withdraw();
                has_changed = true;
            }
        }
        has_changed |= ends && end_with(turn, words.clone());
        turn.steps.extend(rest);
    }
    has_changed
}

/// The model's last reply becomes an aside unless it was sent. Says whether the turn has changed.
fn end_with(turn: &mut Turn, mut sent: Vec<String>) -> bool {
    let said: Vec<String> = turn.steps.iter().map(|step| squeezed(&step.text)).collect();
    if sent.iter().all(|words| said.contains(&squeezed(words)) || squeezed(words) == said.concat()) {
        return false;
    }
    if turn.awaits_agent() {
        let stop_reason = turn.steps.last_mut().and_then(|last| last.stop_reason.take());
        turn.steps.push(Step { stop_reason, ..Step::default() });
    }
    let Some((last, earlier)) = turn.steps.split_last_mut() else { return false };
    last.asides.retain(|aside| !sent.iter().any(|words| words == aside.trim()));
    sent.retain(|words| !said[..earlier.len()].contains(&squeezed(words)));
    let words = sent.join("\n\n");
    let is_sent = |text: &str| squeezed(&words).contains(&squeezed(text));
    earlier.iter_mut().filter(|step| is_sent(&step.text)).for_each(|step| step.text.clear());
    last.asides.extend(Some(take(&mut last.text)).filter(|draft| !is_sent(draft)));
    last.text = words;
    true
}

/// Its text, if it has some and makes no call.
pub(super) fn only_words(step: &Step) -> Option<&str> {
    Some(step.text.trim()).filter(|text| !text.is_empty() && step.calls.is_empty())
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Pydantic AI asks its model again in the user's voice, and the reply that it refused is never sent.
pub(super) fn join_retries(turns: &mut Vec<Turn>) {
    turns.dedup_by(|retry, turn| {
        let is_retry = ["<pyai:retry_feedback>", "<pyai:validation_errors>"].iter().any(|tag| retry.user.contains(tag));
        if let Some(refused) = turn.steps.last_mut().filter(|_| is_retry) {
            refused.withdraw();
            turn.steps.append(&mut retry.steps);
            turn.latency_ms += retry.latency_ms;
        }
        is_retry && retry.steps.is_empty()
    });
}

pub(super) fn texts(steps: &[Step]) -> impl Iterator<Item = &str> {
    steps.iter().map(|step| step.text.trim()).filter(|text| !text.is_empty())
}

/// An application may add to the words that it sends. A verdict or a title may stand in them by chance, so words
/// do not count where they are only part of one of `rivals`.
pub(super) fn is_among(words: &str, steps: &[Step], rivals: &[&str]) -> bool {
    let is_anothers =
        |text: &str| rivals.iter().any(|rival| *rival != words && rival.contains(words) && text.contains(rival));
    texts(steps).any(|it| it == words || (is_speech(words) && it.contains(words) && !is_anothers(it)))
}

/// It is no status such as `ok` or `message sent`, and no piece of a stream. Some scripts have no spaces.
fn is_speech(words: &str) -> bool {
    let is_long = words.split_whitespace().nth(2).is_some() || words.chars().filter(|c| !c.is_ascii()).nth(4).is_some();
    is_long && !["data:", "event:"].iter().any(|start| words.starts_with(start))
}

fn form_of(output: &Value) -> Form {
    match &*parsed(output) {
        Value::String(_) => Form::Words,
        many if items(many).iter().any(is_message) => Form::Messages,
        holder @ Value::Object(_) if messages_of(holder).is_some() => Form::Messages,
        Value::Object(fields) => match ANSWERED.iter().find_map(|key| Some((key, fields.get(*key)?))) {
            Some((_, only)) if fields.len() == 1 => form_of(only),
            Some((key, one)) if REPLY.contains(key) => {
                Some(form_of(one)).filter(|it| *it != Form::Words).unwrap_or(Form::Field)
            }
            _ => Form::Other,
        },
        _ => Form::Other,
    }
}

fn strings(value: &Value) -> Vec<String> {
    let inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()));
    inner.flat_map(strings).chain(value.as_str().map(Into::into)).collect()
}
