//! Reads an outside agent's answer. Every place that holds words or calls is read, and what they share counts once.
//!
//! Where the answer gives its reply outright, words in its other places may be drafts or notes, and are set aside.

use std::mem::take;

use serde_json::{Value, json};

use super::call::read_call;
use super::dialect::is_message;
use super::messages::{CALL_KEYS, RESULT_KEYS, Role, read_unnumbered, role, user_text};
use super::part::is_data;
use super::retold::{drop_old_calls, new_steps, turn_start};
use super::{early_stop, field, is_vendors, items, messages_of, stray_calls, text_of};
use crate::transcript::{Step, ToolCall, Turn};

/// Where an answer has its own words. The last two are the reply only when it has neither of the first two.
const WORDS: [&str; 4] = ["content", "reply", "text", "parts"];
/// What else of an answer, or of one of Vercel's steps, belongs to its message.
const OF_MESSAGE: [&str; 6] = ["refusal", "audio", "additional_kwargs", "reasoning", "reasoning_content", "thinking"];

/// What the agent was asked, and what its file says about its answers.
#[derive(Default)]
pub struct Question<'a> {
    pub turns: &'a [Turn],
    /// Tool results can be sent to it, so that it can hand calls back.
    pub takes_results: bool,
    /// The scenario checks for a reply in JSON, so an object or a list of values is the reply.
    pub wants_json: bool,
    /// What `reply_path` found. No other words are read then.
    pub words: Option<Found<'a>>,
    /// What `tool_calls_path` found.
    pub calls: Option<Found<'a>>,
}

impl Question<'_> {
    fn sent(&self) -> &str {
        self.turns.last().map_or("", |turn| &turn.user)
    }
}

/// An answer that has been read.
pub struct Reported {
    /// Never empty. The last has any reason for an early stop.
    pub steps: Vec<Step>,
    /// As the agent wrote it.
    pub usage: Value,
    /// Each is a source or a list of them.
    pub sources: Vec<Value>,
}

pub struct Found<'a> {
    pub values: Vec<&'a Value>,
    /// The path leads somewhere, if only to an empty list.
    pub has_place: bool,
    /// Values of earlier turns were left out, so the rest are of this one.
    pub is_cut: bool,
}

/// The steps are never empty, and the last has any reason for an early stop. Errors continue a sentence that starts
/// with the agent's name.
pub fn read_answer(answer: &Value, question: &Question) -> Result<Vec<Step>, String> {
    let mut reader = Reader {
        answer,
        question,
        reply: own_reply(answer, question),
        steps: Vec::new(),
        asides: Vec::new(),
        read_keys: Vec::new(),
        shows_calls: false,
        stop: None,
    };
    reader.read_chat()?;
    reader.read_steps()?;
    reader.read_response()?;
    reader.read_own_keys()?;
    reader.read_other_words();
    reader.read_paths()?;
    reader.read_other_messages()?;
    reader.finish()
}

/// Whether this is an answer around a reply, rather than a reply in JSON.
pub fn is_envelope(value: &Value) -> bool {
    is_vendors(value)
        || ["content", "reply", "messages", "error"].iter().chain(&CALL_KEYS).any(|key| value.get(key).is_some())
}

/// The reply that the answer gives under a key of its own.
fn own_reply<'a>(answer: &'a Value, question: &Question) -> Option<&'a Value> {
    let (named, others) = WORDS.split_at(2);
    let is_named = named.iter().any(|key| answer.get(key).is_some());
    let is_echo = |words: &&Value| **words == question.sent();
    let given = if is_named { named } else { others }.iter().filter_map(|key| words_at(answer, key));
    // An agent's state may hold the question as `text`, and the reply among its messages.
    let given = given.filter(|words| is_named || !(is_echo(words) && answer["messages"].is_array()));
    given.min_by_key(is_echo).or(answer.is_string().then_some(answer)).filter(|_| question.words.is_none())
}

fn words_at<'a>(answer: &'a Value, key: &str) -> Option<&'a Value> {
    // Responses has its settings under `text`.
    field(answer, &[key]).filter(|words| !(words.is_object() && is_vendors(answer)))
}

struct Reader<'a> {
    answer: &'a Value,
    question: &'a Question<'a>,
    reply: Option<&'a Value>,
    steps: Vec<Step>,
    asides: Vec<String>,
    /// Any other key is searched for calls.
    read_keys: Vec<&'static str>,
    shows_calls: bool,
    stop: Option<String>,
}

impl Reader<'_> {
    /// New chat messages, or the whole conversation with them at its end.
    fn read_chat(&mut self) -> Result<(), String> {
        for (key, list) in [("messages", &self.answer["messages"]), ("response", &self.answer["response"]["messages"])]
        {
            let Some(list) = list.as_array().filter(|list| is_chat(list)) else { continue };
            let start = turn_start(list, self.question.turns);
            let Some(turns) = self.read_place(&[key], list)? else { continue };
            // Each of the user's messages begins a turn.
            let users_since = start.map(|start| list[start..].iter().filter_map(user_text).count());
            let earlier = turns.len().saturating_sub(users_since.unwrap_or(turns.len()));
            let mut steps: Vec<Step> = turns.into_iter().skip(earlier).flat_map(|turn| turn.steps).collect();
            if let Some(present) = start.and(self.question.turns.last()) {
                steps = new_steps(steps, present);
            }
            self.shows_calls |= !steps.is_empty();
            self.add_beside_path(steps, true);
        }
        Ok(())
    }

    /// Vercel's `steps`, each of which is shaped like an answer.
    fn read_steps(&mut self) -> Result<(), String> {
        let is_step = |step: &Value| field(step, &["finishReason", "toolCalls"]).is_some();
        let steps = items(&self.answer["steps"]);
        if steps.is_empty() || !steps.iter().all(is_step) || self.question.calls.is_some() {
            return Ok(());
        }
        let messages: Vec<Value> = steps.iter().map(|step| message_of(step, field(step, &WORDS).cloned())).collect();
        if let Some(turns) = self.read_place(&["steps"], &messages)? {
            self.shows_calls = true;
            self.add_beside_path(turns.into_iter().flat_map(|turn| turn.steps).collect(), true);
        }
        Ok(())
    }

    /// A vendor's response, whose messages stand inside it.
    fn read_response(&mut self) -> Result<(), String> {
        let answer = self.answer;
        let is_message = answer.get("role").is_some() || answer["type"] == "ai";
        let is_meant =
            is_vendors(answer) || field(answer, &WORDS).is_none() || answer["message"]["role"] == "assistant";
        let Some(messages) = messages_of(answer).filter(|_| is_meant && !is_message) else { return Ok(()) };
        if let Some(turns) = self.read_place(&["choices", "candidates", "output", "message"], &messages)? {
            self.shows_calls |= is_vendors(answer) || messages.iter().any(has_call_key);
            self.set_words_aside();
            self.add_beside_path(agents_steps(turns)?, false);
        }
        Ok(())
    }

    /// The answer as one message.
    fn read_own_keys(&mut self) -> Result<(), String> {
        let (answer, has_path) = (self.answer, self.question.words.is_some());
        // Anthropic has its calls among its words, so those are read even beside `reply_path`.
        let words = self.reply.or(answer.get("content").filter(|parts| parts.is_array() && is_vendors(answer)));
        self.read_keys.extend(WORDS.iter().filter(|key| words == Some(&answer[key])));
        self.read_keys.extend(CALL_KEYS.iter().chain(&RESULT_KEYS));
        self.shows_calls |= has_call_key(answer) || (is_vendors(answer) && answer.get("role").is_some());

        let mut message = message_of(answer, words.map(|words| self.content_of(&[words])).transpose()?);
        // Any name that an agent gives itself will do, but the user's message is no answer.
        if !has_path && answer["role"].is_string() && role(answer).is_ok() {
            message["role"] = answer["role"].clone();
        }
        let mut steps = read_message(message)?;
        drop_old_calls(&mut steps, self.question.turns, answer);
        if words.is_some() {
            self.set_words_aside();
        }
        let is_silent = !has_path && WORDS.iter().any(|key| answer.get(key).is_some_and(Value::is_null));
        if words.is_some() || is_silent || steps.iter().any(|step| !step.calls.is_empty() || !step.text.is_empty()) {
            self.add_beside_path(steps, false);
        }
        Ok(())
    }

    /// The keys for words that are not the reply. One of them may echo the question.
    fn read_other_words(&mut self) {
        for key in WORDS.into_iter().filter(|_| self.question.words.is_none()) {
            let is_other = |words: &&Value| Some(*words) != self.reply && **words != self.question.sent();
            let Some(words) = words_at(self.answer, key).filter(is_other) else { continue };
            let Ok(mut steps) = read_message(message_of(&Value::Null, Some(words.clone()))) else {
                self.asides.push(text_of(Some(words)));
                continue;
            };
            self.read_keys.push(key);
            self.asides.extend(steps.iter_mut().map(|step| take(&mut step.text)));
            if steps.iter().any(|step| !step.calls.is_empty()) {
                self.add(steps);
            }
        }
    }

    fn read_paths(&mut self) -> Result<(), String> {
        let mut said = match self.question.words.as_ref().filter(|found| found.has_place) {
            Some(found) => read_message(message_of(&Value::Null, Some(self.content_of(&found.values)?)))?,
            None => Vec::new(),
        };
        if let Some(found) = &self.question.calls {
            let calls = found.values.iter().flat_map(|value| items(value)).map(read_call).collect::<Result<_, _>>();
            let calls = calls.map_err(|problem| format!("sent an unreadable call at `tool_calls_path`: {problem}"))?;
            let mut listed = [Step { calls, ..Step::default() }];
            let turns = self.question.turns;
            let told = if found.is_cut { &turns[turns.len().saturating_sub(1)..] } else { turns };
            drop_old_calls(&mut listed, told, self.answer);
            said.splice(..0, listed.into_iter().filter(|step| !step.calls.is_empty()));
        }
        said.into_iter().for_each(|step| self.add(vec![step]));
        Ok(())
    }

    /// Strings beside a reply are notes. A message without a role may be the user's, so it may only repeat what is known.
    fn read_other_messages(&mut self) -> Result<(), String> {
        let messages = self.answer["messages"].as_array().map_or(&[][..], Vec::as_slice);
        if self.question.words.is_some() || is_chat(messages) {
            return Ok(());
        }
        let turns = self.question.turns;
        let steps = turns.iter().flat_map(|turn| &turn.steps).chain(&self.steps);
        let known = squeezed(steps.flat_map(Step::all_words).chain(turns.iter().map(|turn| &turn.user)));
        for message in messages {
            let words = text_of(field(message, &WORDS).or(Some(message)));
            if known.contains(&squeezed([&words])) {
                continue;
            } else if !message.is_string() || self.reply.is_none() {
                return Err(
                    "sent `messages` without a `role` (for a URL, `reply_path` can say where the words are)".into()
                );
            }
            self.asides.push(words);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Step>, String> {
        let has_calls = self.steps.iter().any(|step| !step.calls.is_empty());
        match &self.question.words {
            Some(found) if !found.has_place && !has_calls => return Err("answered with nothing at `reply_path`".into()),
            _ if !self.steps.is_empty() => {}
            _ if self.answer["messages"].is_array() => return Err("sent no new assistant message in `messages`".into()),
            _ => return Err("answered without `content` (for a URL, `reply_path` can say where the words are)".into()),
        }
        let shows_calls = has_calls || self.question.calls.as_ref().map_or(self.shows_calls, |found| found.has_place);
        let steps = self.question.turns.iter().flat_map(|turn| &turn.steps).chain(&self.steps);
        let unread_key =
            stray_calls(self.answer, &self.read_keys, &steps.flat_map(|step| &step.calls).collect::<Vec<_>>());
        let stop_reason = early_stop(self.answer).map(Into::into).or(self.stop);
        for step in &mut self.steps {
            (step.calls_unseen, step.stop_reason) = (!shows_calls, None);
        }
        let said = squeezed(self.steps.iter().map(|step| &step.text));
        self.asides.retain(|aside| !said.contains(&squeezed([aside])));
        (self.steps[0].unread_key, self.steps[0].asides) = (unread_key, self.asides);
        self.steps.last_mut().into_iter().for_each(|last| last.stop_reason.clone_from(&stop_reason));
        Ok(self.steps)
    }

    /// An answer that needs `reply_path` may use these keys in a way of its own, and they are then left unread.
    fn read_place(&mut self, keys: &[&'static str], messages: &[Value]) -> Result<Option<Vec<Turn>>, String> {
        let mut messages = messages.to_vec();
        if self.reply.is_none() && self.question.words.is_none() {
            for message in messages.iter_mut().filter(|message| role(message) == Ok(Role::Assistant)) {
                if message["content"].is_object() {
                    message["content"] = self.content_of(&[&message["content"]])?;
                }
            }
        }
        match read_unnumbered(&messages) {
            Ok(read) => {
                self.read_keys.extend(keys);
                Ok(Some(read.transcript.turns))
            }
            Err(_) if self.question.words.is_some() => Ok(None),
            Err(error) if keys.len() == 1 => Err(format!("sent unreadable `{}`: {error}", keys[0])),
            Err(error) => Err(format!("sent an unreadable answer: {}", error.problem)),
        }
    }

    /// Makes one message's content of these values. Data may be an error or a list of sources, so it has to be asked for.
    fn content_of(&self, values: &[&Value]) -> Result<Value, String> {
        const NOT_TEXT: &str = "answered with something other than text as its words (data is a reply only in a scenario \
            with `reply_json`; for a URL, `reply_path` can say where the words are)";
        if let [text @ Value::String(_)] = values {
            return Ok((*text).clone());
        }
        let (wants_json, mut parts) = (self.question.wants_json, Vec::new());
        for &value in values {
            let is_message = matches!(value["role"].as_str(), Some("assistant" | "model"))
                || (!wants_json && value["parts"].is_array());
            let value = field(value, &WORDS).filter(|_| is_message).unwrap_or(value);
            if wants_json && (is_data(value) || value.as_array().is_some_and(|list| list.iter().all(is_data))) {
                parts.push(text_of(Some(value)).into());
            } else if is_data(value) {
                parts.push(value.as_str().or(value["text"].as_str()).ok_or(NOT_TEXT)?.into());
            } else {
                parts.extend_from_slice(items(value));
            }
        }
        Ok(parts.into())
    }

    /// The place that is read next gives the reply outright.
    fn set_words_aside(&mut self) {
        self.asides.extend(self.steps.iter_mut().map(|step| take(&mut step.text)));
    }

    /// Adds a place that `reply_path` does not name. The first to tell things `in_order` gives the order.
    fn add_beside_path(&mut self, mut steps: Vec<Step>, in_order: bool) {
        if self.question.words.is_some() {
            steps.iter_mut().for_each(|step| step.text.clear());
        }
        self.stop = self.stop.take().or_else(|| steps.last()?.stop_reason.clone());
        if self.steps.is_empty() && (in_order || steps.len() > 1) {
            self.steps = steps;
        } else if !steps.is_empty() {
            self.add(steps);
        }
    }

    /// Adds what is new in another place. Calls that have been made come before the last words.
    fn add(&mut self, place: Vec<Step>) {
        let mut unclaimed: Vec<&mut ToolCall> = self.steps.iter_mut().flat_map(|step| &mut step.calls).collect();
        let calls = place.iter().flat_map(|step| &step.calls).filter(|call| !claim(&mut unclaimed, call));
        let takes_results = self.question.takes_results;
        let waits = |call: &ToolCall| takes_results && call.answer.is_none();
        let (waiting, made): (Vec<ToolCall>, Vec<ToolCall>) = calls.cloned().partition(waits);

        let is_open = |last: &mut Step| last.calls.is_empty() || last.calls.iter().any(waits);
        let mut last = self.steps.pop_if(is_open).unwrap_or_default();
        self.steps.extend((!made.is_empty()).then(|| Step { calls: made, calls_in_order: true, ..Step::default() }));
        last.calls.extend(waiting);
        for Step { text, reasoning, .. } in place {
            let so_far = || self.steps.iter().chain([&last]);
            let has_text = squeezed(so_far().map(|step| &step.text)).contains(&squeezed([&text]));
            if !so_far().any(|step| step.reasoning.contains(&reasoning)) {
                last.reasoning += &reasoning;
            }
            if !has_text {
                last.text = if last.text.is_empty() { text } else { format!("{}\n\n{text}", last.text) };
            }
        }
        self.steps.push(last);
    }
}

/// Takes the call that `told` tells of again out of `unclaimed`, and adds what it lacked.
fn claim(unclaimed: &mut Vec<&mut ToolCall>, told: &ToolCall) -> bool {
    let is_same = |call: &ToolCall| {
        call.name == told.name && (call.args == told.args || call.args.is_null() || told.args.is_null())
    };
    let Some(at) = unclaimed.iter().position(|call| is_same(call)) else { return false };
    let call = unclaimed.remove(at);
    if call.args.is_null() {
        (call.args, call.long_integers) = (told.args.clone(), told.long_integers.clone());
    }
    if call.answer.is_none() || told.answer.as_ref().is_some_and(|answer| answer.is_error) {
        call.answer.clone_from(&told.answer);
    }
    true
}

fn is_chat(messages: &[Value]) -> bool {
    messages.iter().any(|message| field(message, &["role", "type"]).is_some() || is_message(message))
}

fn has_call_key(holder: &Value) -> bool {
    CALL_KEYS.iter().any(|key| holder.get(key).is_some())
}

fn message_of(holder: &Value, content: Option<Value>) -> Value {
    let mut message = json!({"role": "assistant", "content": content, "finish_reason": early_stop(holder)});
    for key in OF_MESSAGE.iter().chain(&CALL_KEYS).chain(&RESULT_KEYS) {
        field(holder, &[key]).into_iter().for_each(|value| message[key] = value.clone());
    }
    message
}

fn read_message(message: Value) -> Result<Vec<Step>, String> {
    let read = read_unnumbered(&[message]).map_err(|error| format!("sent an unreadable answer: {}", error.problem))?;
    agents_steps(read.transcript.turns)
}

fn agents_steps(turns: Vec<Turn>) -> Result<Vec<Step>, String> {
    match turns.iter().all(|turn| turn.user.is_empty()) {
        true => Ok(turns.into_iter().flat_map(|turn| turn.steps).collect()),
        false => Err("answered with a message of the user's".into()),
    }
}

/// Places join the same words with different spaces.
fn squeezed<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().flat_map(|text| text.split_whitespace()).collect()
}
