//! The results of A2A over JSON-RPC, in version 1 and in 0.3. An answer that is not streamed is one such event.

use heck::ToSnakeCase;
use indexmap::IndexMap;
use serde_json::Value;

use super::event::Kind;
use super::told::Told;
use super::{CUT, Dialect, Event};
use crate::formats::call::read_call;
use crate::formats::part::read_result;
use crate::formats::{field, items, text_of};

const PROTOCOL: &str = "A2A";

/// Where the conversation stands on the server.
#[derive(Default)]
pub struct Task {
    pub context_id: Option<String>,
    /// Set while a task waits for the user's next message.
    pub waiting_id: Option<String>,
    /// What that task has told already, and tells again when it goes on.
    artifacts: IndexMap<String, Vec<Value>>,
    question: Value,
}

#[derive(Default)]
pub(super) struct A2a {
    task_id: Option<String>,
    /// Empty until there is a task.
    state: String,
    artifacts: IndexMap<String, Vec<Value>>,
    /// The agent's messages, each with whether it ended the turn.
    messages: IndexMap<String, (Value, bool)>,
}

impl Dialect for A2a {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        event.check_error()?;
        let result = &event.json["result"];
        // Version 1 wraps a result in its kind.
        let result = field(result, &["task", "message", "statusUpdate", "artifactUpdate"]).unwrap_or(result);
        if let Some(context) = result["contextId"].as_str() {
            told.memory.task.context_id = Some(context.into());
        }
        told.pass_over(Kind("metadata".into()), &result["metadata"]);
        if let Some(artifact) = field(result, &["artifact"]) {
            self.add_artifact(artifact, result["append"] == true, told);
            told.preview(&words_in(items(&artifact["parts"])));
        } else if result["status"].is_object() {
            self.task_id = field(result, &["taskId", "id"]).and_then(Value::as_str).map(Into::into);
            items(&result["artifacts"]).iter().for_each(|artifact| self.add_artifact(artifact, false, told));
            let mut history = items(&result["history"]).rsplit(|message| !is_agents(message));
            history.next().into_iter().flatten().for_each(|message| self.add_message(message, false, told));
            self.take_status(&result["status"], event, told)?;
        } else if result["parts"].is_array() {
            self.add_message(result, self.state.is_empty(), told);
            told.is_closed |= self.state.is_empty();
        } else {
            return Err(event.foreign(PROTOCOL));
        }
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        let is_over = matches!(self.state.as_str(), "completed" | "input_required" | "rejected");
        if !(is_over || (self.task_id.is_none() && self.messages.values().any(|(_, is_last)| *is_last))) {
            return Err(format!("{CUT} before its task was completed or asked for input"));
        }
        told.shows_calls = false;
        let (mut reply, mut notes, mut has_data) = (Vec::new(), Vec::new(), false);
        let old = std::mem::take(&mut told.memory.task.artifacts);
        let artifacts = (self.artifacts.iter())
            .map(|(id, parts)| (old.get(id).and_then(|old| parts.strip_prefix(&old[..])).unwrap_or(parts), true));
        let messages = |last| {
            self.messages
                .values()
                .filter(move |(_, is_last)| *is_last == last)
                .map(move |(it, _)| (items(&it["parts"]), last))
        };
        for (parts, is_reply) in messages(false).chain(artifacts).chain(messages(true)) {
            let data = read_parts(parts, told)?;
            has_data |= is_reply && !data.is_empty();
            let words = match (is_reply && told.wants_json && !data.is_empty(), words_in(parts)) {
                (true, words) => {
                    told.asides.push(words);
                    data.join("\n")
                }
                (false, words) => {
                    told.asides.extend(data);
                    words
                }
            };
            let place = if is_reply { &mut reply } else { &mut notes };
            if !words.trim().is_empty() && !place.iter().any(|said: &String| said.trim() == words.trim()) {
                place.push(words);
            }
        }
        if reply.is_empty() && has_data {
            return Err("answered with data and no text (data is a reply only in a scenario with `reply_json`)".into());
        }
        // Some agents say all that they have to say while they work.
        if reply.is_empty() {
            reply.extend(notes.pop());
        }
        told.asides.extend(notes);
        let message = told.next_message();
        told.steps[message].text = reply.join("\n\n");

        let task = &mut told.memory.task;
        task.waiting_id = self.task_id.take().filter(|_| self.state == "input_required");
        if task.waiting_id.is_some() {
            task.artifacts = old.into_iter().chain(self.artifacts.drain(..)).collect();
            task.question = self.messages.pop().map(|(_, (message, _))| message).unwrap_or_default();
        } else {
            task.question = Value::Null;
        }
        Ok(())
    }
}

impl A2a {
    fn add_artifact(&mut self, artifact: &Value, appends: bool, told: &mut Told) {
        let id = text_of(artifact.get("artifactId"));
        let old = || told.memory.task.artifacts.get(&id).cloned().unwrap_or_default();
        let parts = self.artifacts.entry(id.clone()).or_insert_with(|| if appends { old() } else { Vec::new() });
        if !appends && !parts.is_empty() {
            told.asides.push(words_in(&std::mem::take(parts)));
        }
        parts.extend_from_slice(items(&artifact["parts"]));
    }

    fn add_message(&mut self, message: &Value, is_last: bool, told: &Told) {
        if is_agents(message) && *message != told.memory.task.question {
            let key = message.to_string();
            self.messages.shift_remove(&key);
            self.messages.insert(key, (message.clone(), is_last));
        }
    }

    fn take_status(&mut self, status: &Value, event: &Event, told: &mut Told) -> Result<(), String> {
        let state = text_of(status.get("state")).to_snake_case();
        self.state = state.trim_start_matches("task_state_").into();
        // A task that goes on may start by telling how it stood.
        let old = &told.memory.task;
        let has_news = !self.messages.is_empty()
            || (status["message"].is_object() && status["message"] != old.question)
            || self.artifacts.iter().any(|(id, parts)| old.artifacts.get(id) != Some(parts));
        if self.state == "input_required" && self.task_id == old.waiting_id && !has_news {
            self.state = "working".into();
        }
        told.is_closed = match self.state.as_str() {
            "submitted" | "working" => false,
            "completed" | "input_required" | "rejected" => true,
            "auth_required" => {
                return Err(format!("asks for credentials, which belong in `headers`: {}", event.shown()));
            }
            _ => {
                let words = crate::secrets::excerpt(&words_in(items(&status["message"]["parts"])), 300);
                let state = crate::secrets::excerpt(&self.state, 40);
                return Err(format!("reported an error: its task is `{state}`. {words}").trim_end().into());
            }
        };
        self.add_message(&status["message"], told.is_closed, told);
        Ok(())
    }
}

fn is_agents(message: &Value) -> bool {
    message["role"] == "agent" || message["role"] == "ROLE_AGENT"
}

/// A2A has no parts for calls or reasoning. Google's ADK marks them in a part's metadata.
fn mark<'a>(part: &'a Value, name: &str) -> &'a Value {
    field(&part["metadata"], &[&format!("adk_{name}"), name]).unwrap_or(&Value::Null)
}

fn words_in(parts: &[Value]) -> String {
    let said = parts.iter().filter(|part| mark(part, "thought") != true);
    said.filter_map(|part| part["text"].as_str().or(field(part, &["file", "url", "raw"]).map(|_| "[file]"))).collect()
}

/// Takes the calls and the reasoning, and gives any other data as its JSON.
fn read_parts(parts: &[Value], told: &mut Told) -> Result<Vec<String>, String> {
    let mut others = Vec::new();
    for part in parts {
        match (field(part, &["data"]), mark(part, "type").as_str()) {
            (Some(data), Some("function_call")) => {
                let call = read_call(data).map_err(|problem| format!("sent an unreadable part: {problem}"))?;
                told.add_call(call)?;
            }
            (Some(data), Some("function_response")) => told.answer(read_result(data))?,
            (Some(data), _) => {
                told.pass_over(Kind("data".into()), data);
                others.push(data.to_string());
            }
            _ if mark(part, "thought") == true => told.reason(part["text"].as_str().unwrap_or_default()),
            _ => {}
        }
    }
    Ok(others)
}
