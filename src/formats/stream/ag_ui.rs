//! The events of AG-UI.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::told::Told;
use super::{CUT, Dialect, Event};
use crate::formats::messages::read_unnumbered;
use crate::formats::part::read_result;
use crate::formats::retold::new_steps;
use crate::formats::{items, text_of, turn_start};
use crate::transcript::{Step, ToolCall};

const PROTOCOL: &str = "AG-UI";

/// What a client keeps of a thread, and sends with each request.
#[derive(Default)]
pub struct Thread {
    /// Null until the agent shares one.
    pub state: Value,
    /// A change to the state starts from its `state`, and its `messages` are nothing new.
    pub last_request: Value,
    /// The server's id for each message, after the role and the words or call that it is known by. A server that
    /// keeps the thread would take a message with any other id for a new one.
    pub(in crate::formats) ids: Vec<([String; 2], String)>,
}

impl Thread {
    fn name(&mut self, role: &str, known_by: &str, id: &Value) {
        let Some(id) = id.as_str().filter(|id| !known_by.is_empty() && self.ids.iter().all(|it| it.1 != *id)) else {
            return;
        };
        self.ids.push(([role.into(), known_by.into()], id.into()));
    }
}

#[derive(Clone, Copy)]
enum Place {
    Message(usize),
    /// Words of a subagent, or in another's role.
    Aside(usize),
}

#[derive(Default)]
pub(super) struct AgUi {
    texts: HashMap<String, Place>,
    /// A chunk without an id goes on from the last.
    last_text: String,
    last_call: String,
    /// Each call with the id of the message that made it.
    parents: Vec<(String, Value)>,
    /// The last of the asides that a subagent said.
    subagents_words: Option<usize>,
    has_finished: bool,
}

impl Dialect for AgUi {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        let (json, text) = (&event.json, |key| event.text(key, PROTOCOL));
        let delta = json["delta"].as_str().unwrap_or_default();
        match text("type")? {
            "RUN_STARTED" => (self.has_finished, told.is_closed) = (false, false),
            "RUN_ERROR" => return Err(event.reported()),
            "RUN_FINISHED" => self.finish_run(event, told)?,
            "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CHUNK" => self.say(json, delta, told),
            "TEXT_MESSAGE_CONTENT" => self.say(json, text("delta")?, told),
            "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT" => {
                told.reason(delta)
            }
            kind @ ("TOOL_CALL_START" | "TOOL_CALL_CHUNK" | "TOOL_CALL_ARGS") => {
                let id = json["toolCallId"].as_str().unwrap_or(&self.last_call).to_owned();
                if kind != "TOOL_CALL_ARGS" && told.waiting(|call| call.id == id).is_none() {
                    let name = text("toolCallName")?.into();
                    told.add_call(ToolCall { id: id.clone(), name, args: "".into(), ..ToolCall::default() })?;
                    self.parents.push((id.clone(), json["parentMessageId"].clone()));
                }
                if !delta.is_empty() {
                    told.add_args(&id, delta)?;
                }
                self.last_call = id;
            }
            "TOOL_CALL_RESULT" => {
                told.memory.thread.name("tool", text("toolCallId")?, &json["messageId"]);
                told.answer(read_result(json))?;
            }
            "MESSAGES_SNAPSHOT" => self.take_snapshot(items(&json["messages"]), told)?,
            "STATE_SNAPSHOT" => told.memory.thread.state = json["snapshot"].clone(),
            "STATE_DELTA" => {
                let patch: json_patch::Patch =
                    serde_json::from_value(json["delta"].clone()).map_err(|_| event.foreign(PROTOCOL))?;
                // Copies of copies could fill the memory.
                if patch.iter().any(|change| matches!(change, json_patch::PatchOperation::Copy(_))) {
                    return Err("sent a `STATE_DELTA` with `copy`, which Etude does not apply".into());
                }
                let Thread { state, last_request, .. } = &mut told.memory.thread;
                if state.is_null() {
                    state.clone_from(&last_request["state"]);
                }
                // AG-UI's own client also goes on without a change that does not fit.
                let _ = json_patch::patch(state, &patch);
            }
            "CUSTOM" => told.pass_over(event.kind(), &json["value"]),
            "RAW" => {
                let kind = event.kind().and_that_of(&json["event"]);
                // LangGraph's pieces of a model's reply hold halves of calls, which its later events hold whole.
                if !kind.0.ends_with("on_chat_model_stream") {
                    told.pass_over(kind, &json["event"]);
                }
            }
            kind if kind.starts_with("ACTIVITY_") => {
                let kind = event.kind().and(&text_of(json.get("activityType")));
                for change in items(&json["patch"]) {
                    told.pass_over(kind.clone().and(&text_of(change.get("path"))), &change["value"]);
                }
                json.get("content").into_iter().for_each(|content| told.pass_over(kind.clone(), content));
            }
            "TEXT_MESSAGE_END" | "TOOL_CALL_END" => {}
            kind if ["STEP_", "REASONING_", "THINKING_", "SUBAGENT_"].iter().any(|it| kind.starts_with(it)) => {}
            _ => return Err(event.foreign(PROTOCOL)),
        }
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        if !self.has_finished {
            return Err(format!("{CUT} before `RUN_FINISHED`"));
        }
        let mut texts: Vec<_> = self
            .texts
            .iter()
            .filter_map(|(id, place)| if let Place::Message(at) = place { Some((*at, id)) } else { None })
            .collect();
        texts.sort();
        for (message, id) in texts {
            told.memory.thread.name("assistant", told.steps[message].text.trim(), &json!(id));
        }
        self.parents.iter().for_each(|(call, parent)| told.memory.thread.name("assistant", call, parent));
        // An agent may hand the whole turn over.
        if let Some(aside) = self.subagents_words.filter(|_| told.steps.iter().all(|step| step.text.is_empty())) {
            let message = told.next_message();
            told.steps[message].text.clone_from(&told.asides[aside]);
        }
        Ok(())
    }
}

impl AgUi {
    fn say(&mut self, json: &Value, words: &str, told: &mut Told) {
        if let Some(id) = json["messageId"].as_str() {
            self.last_text = id.into();
        }
        let place = *self.texts.entry(self.last_text.clone()).or_insert_with(|| {
            let is_agents = json["role"].is_null() || json["role"] == "assistant";
            if is_agents && json["subagentRunId"].is_null() {
                return Place::Message(told.next_message());
            } else if is_agents {
                self.subagents_words = Some(told.asides.len());
            }
            told.asides.push(String::new());
            Place::Aside(told.asides.len() - 1)
        });
        match place {
            Place::Message(message) => told.say(message, words),
            Place::Aside(aside) => told.asides[aside].push_str(words),
        }
    }

    fn finish_run(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        let outcome = &event.json["outcome"];
        match outcome["type"].as_str().or(outcome.as_str()) {
            None | Some("success") => (self.has_finished, told.is_closed) = (true, true),
            Some("interrupt") => {
                return Err(format!("stopped at an interrupt, which Etude cannot answer: {}", event.shown()));
            }
            Some(_) => return Err(event.reported()),
        }
        let sum =
            |key| items(&event.json["usage"]).iter().filter_map(|it| it[key].as_u64()).fold(0, u64::saturating_add);
        told.usage = json!({"input_tokens": sum("inputTokens"), "output_tokens": sum("outputTokens")});
        Ok(())
    }

    /// A client shows the snapshot in place of what streamed. Words that it drops may have been seen, and calls were made.
    fn take_snapshot(&mut self, messages: &[Value], told: &mut Told) -> Result<(), String> {
        let start = turn_start(messages, told.turns).map_or(0, |at| at + 1);
        let is_said = |message: &&Value| message["role"] == "assistant" || message["role"] == "tool";
        let sent = items(&told.memory.thread.last_request["messages"]);
        let is_new = |message: &&Value| sent.iter().all(|old| old["id"] != message["id"]);
        let mut new: Vec<Value> = messages[start..].iter().filter(is_said).filter(is_new).cloned().collect();
        for message in &mut new {
            let known_by = message.get("toolCallId").or(message["toolCalls"][0].get("id")).or(message.get("content"));
            told.memory.thread.name(&text_of(message.get("role")), text_of(known_by).trim(), &message["id"]);
            message["is_error"] = message["error"].is_string().into();
            // A message with calls need not have this key.
            message["content"] = message["content"].take();
        }
        let read = read_unnumbered(&new).map_err(|error| format!("sent an unreadable `MESSAGES_SNAPSHOT`: {error}"))?;
        let steps = read.transcript.turns.into_iter().flat_map(|turn| turn.steps).collect();
        let mut steps = match told.turns.last() {
            Some(present) => new_steps(steps, present),
            None => steps,
        };
        if steps.is_empty() {
            return Ok(());
        }
        let mut dropped = Step::default();
        for step in std::mem::take(&mut told.steps) {
            told.asides.push(step.text);
            steps[0].reasoning += &step.reasoning;
            for call in step.calls {
                match steps
                    .iter_mut()
                    .flat_map(|step| &mut step.calls)
                    .find(|it| it.id == call.id && it.name == call.name)
                {
                    Some(kept) => kept.answer = kept.answer.take().or(call.answer),
                    None => dropped.calls.push(call),
                }
            }
        }
        told.steps = (!dropped.calls.is_empty()).then_some(dropped).into_iter().chain(steps).collect();
        self.texts.retain(|_, place| matches!(place, Place::Aside(_)));
        Ok(())
    }
}
