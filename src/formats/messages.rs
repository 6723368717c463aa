//! Reads a list of messages into turns, whichever vendor's they are.

use serde_json::Value;

use super::call::read_calls;
use super::dialect::plain;
use super::measures::{milliseconds, read_usage, time};
use super::part::{Part, ToolResult, read_content, read_part, read_result};
use super::{early_stop, field, items, stray_calls};
use crate::text::excerpt;
use crate::transcript::{Speaker, Step, ToolCall, Transcript, Turn, UserPart, thinking};

/// Where a message keeps calls that are not among its parts.
pub(super) const CALL_KEYS: [&str; 6] =
    ["tool_calls", "toolCalls", "function_call", "functionCall", "toolInvocations", "invalid_tool_calls"];
pub(super) const RESULT_KEYS: [&str; 2] = ["tool_results", "toolResults"];

/// What is wrong with message `index`.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("message {}: {problem}", index + 1)]
pub struct MessageError {
    pub index: usize,
    pub problem: String,
}

/// A conversation read from messages.
#[derive(Debug, Default)]
pub struct Messages {
    /// The system and developer messages, joined.
    pub system: String,
    pub transcript: Transcript,
    /// The first thing that the transcript only names, such as audio, so that it cannot be sent to a model again.
    pub unsendable: Option<MessageError>,
    /// Whether any message had a place for tool calls, even an empty one.
    pub shows_calls: bool,
    index: usize,
    /// Only a log's tokens and times are read. Those in a `history` are no cost of the run that plays it.
    is_log: bool,
    /// It may begin in the middle of a conversation, with results whose calls were made before.
    is_excerpt: bool,
    /// When the user last spoke, if the log says.
    asked_at: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
    /// A call, result or piece of reasoning that stands among the messages, as in Responses.
    Item,
}

/// Steps are not frozen, and a call may be left without an answer.
pub fn read_messages(messages: &[Value]) -> Result<Messages, MessageError> {
    let mut read = read_unnumbered(messages)?;
    number_calls(&mut read.transcript);
    Ok(read)
}

pub(super) fn number_calls(transcript: &mut Transcript) {
    let calls = transcript.turns.iter_mut().flat_map(|turn| &mut turn.steps).flat_map(|step| &mut step.calls);
    for (call, number) in calls.zip(1..).filter(|(call, _)| call.id.is_empty()) {
        call.id = format!("call_{number}");
    }
}

/// For part of a conversation. A call that came without an id is given none.
pub(super) fn read_unnumbered(messages: &[Value]) -> Result<Messages, MessageError> {
    read_into(Messages::default(), messages)
}

/// With the tokens, costs and times that the messages tell. Its calls are not numbered.
pub(super) fn read_logged(messages: &[Value], is_excerpt: bool) -> Result<Messages, MessageError> {
    read_into(Messages { is_log: true, is_excerpt, ..Messages::default() }, messages)
}

fn read_into(mut read: Messages, messages: &[Value]) -> Result<Messages, MessageError> {
    for (index, message) in messages.iter().enumerate() {
        read.index = index;
        for message in plain(message).as_deref().unwrap_or(std::slice::from_ref(message)) {
            read.add(message).map_err(|problem| MessageError { index, problem })?;
        }
    }
    for step in read.transcript.turns.iter_mut().flat_map(|turn| &mut turn.steps) {
        let (speech, tagged) = thinking::separate(&step.text);
        step.text = speech;
        join(&mut step.reasoning, &tagged);
    }
    Ok(read)
}

/// What the user says in this message, unless it is another's or only carries tool results.
pub(super) fn user_text(message: &Value) -> Option<String> {
    if let Some(messages) = plain(message) {
        return messages.iter().find_map(user_text);
    }
    role(message).ok().filter(|role| *role == Role::User)?;
    let parts = parts(message, Role::User).ok().filter(|parts| starts_turn(parts))?;
    let mut read = Messages::default();
    read.add_user(parts.into_iter().filter(|part| !matches!(part, Part::Result(_))).collect()).ok()?;
    Some(read.transcript.turns.pop()?.user)
}

pub(super) fn role(message: &Value) -> Result<Role, String> {
    let written = field(message, &["role", "type"]).and_then(Value::as_str).map(|it| it.trim().to_ascii_lowercase());
    Ok(match written.as_deref() {
        Some("system" | "developer") => Role::System,
        Some("user" | "human") => Role::User,
        Some("assistant" | "model" | "ai" | "agent") => Role::Assistant,
        Some("tool" | "function") => Role::Tool,
        Some(role) if message.get("role").is_some() => {
            return Err(format!("unknown role `{}`; use system, user, assistant or tool", excerpt(role, 40)));
        }
        Some(kind) if kind != "message" && !kind.ends_with("text") => Role::Item,
        _ => return Err("it needs a `role`: system, user, assistant or tool".into()),
    })
}

fn parts(message: &Value, role: Role) -> Result<Vec<Part>, String> {
    let content = field(message, &["parts", "content"]).unwrap_or(&Value::Null);
    let content = content.get("parts").unwrap_or(content);
    let mut parts = match role {
        Role::Item => return Ok(vec![read_part(message)?]),
        Role::Tool => {
            let listed = items(content).iter().map(read_part).collect::<Result<Vec<_>, _>>();
            let results =
                listed.ok().filter(|all| !all.is_empty() && all.iter().all(|it| matches!(it, Part::Result(_))));
            return Ok(results.unwrap_or_else(|| vec![Part::Result(read_result(message))]));
        }
        _ => read_content(content)?,
    };
    if role != Role::Assistant {
        return match content.is_null() && !["content", "parts"].iter().any(|key| message.get(key).is_some()) {
            true => Err("it needs `content` or `parts`".into()),
            false => Ok(parts),
        };
    }
    if let Some(reasoning) = field(message, &["reasoning_content", "reasoning", "thinking"]).and_then(Value::as_str) {
        parts.insert(0, Part::Thinking(reasoning.into()));
    }
    if !parts.iter().any(|part| matches!(part, Part::Text(text) if !text.is_empty())) {
        let spoken = field(message, &["refusal", "text"]).or(message["audio"].get("transcript"));
        parts.extend(spoken.and_then(Value::as_str).map(|text| Part::Text(text.into())));
    }
    // LangChain lists a call up to three times: as a part, in its own form, and in the vendor's.
    for holder in [message, &message["additional_kwargs"]] {
        let known: Vec<(String, String)> = parts.iter().filter_map(identity).collect();
        for key in CALL_KEYS {
            let calls = read_calls(&holder[key])?.into_iter().map(Part::Call);
            parts.extend(calls.filter(|call| identity(call).is_none_or(|identity| !known.contains(&identity))));
        }
    }
    parts.extend(RESULT_KEYS.iter().flat_map(|key| items(&message[key])).map(|it| Part::Result(read_result(it))));
    let calls = parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None });
    let read_keys = [&["content", "parts"][..], &CALL_KEYS, &RESULT_KEYS].concat();
    match stray_calls(message, &read_keys, &calls.collect::<Vec<_>>()) {
        Some(path) => Err(format!("`{path}` may hold tool calls, and is not a key that Etude reads")),
        None if parts.is_empty()
            && !["content", "parts"].iter().chain(&CALL_KEYS).any(|key| message.get(key).is_some()) =>
        {
            Err("it needs `content`, `parts` or `tool_calls`".into())
        }
        None => Ok(parts),
    }
}

fn identity(part: &Part) -> Option<(String, String)> {
    if let Part::Call(call) = part { Some((call.id.clone(), call.name.clone())) } else { None }
}

fn starts_turn(parts: &[Part]) -> bool {
    let is_said = |part: &Part| matches!(part, Part::Text(_) | Part::Image(_) | Part::Media(_));
    parts.iter().any(is_said) || !parts.iter().any(|part| matches!(part, Part::Result(_)))
}

fn join(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

impl Messages {
    fn add(&mut self, message: &Value) -> Result<(), String> {
        let role = role(message)?;
        let parts = parts(message, role)?;
        self.shows_calls |= CALL_KEYS.iter().any(|key| message.get(key).is_some());
        let written_at = || time(message, &["timestamp", "created_at", "createdAt"]);
        if self.is_log && role == Role::User && starts_turn(&parts) {
            self.asked_at = written_at();
        }
        match role {
            Role::System => {
                let texts =
                    parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None });
                let text = texts.collect::<Vec<_>>().join("\n");
                if self.system.is_empty() {
                    self.system = text;
                // Pydantic AI repeats its instructions in every request.
                } else if !self.system.ends_with(&text) {
                    self.system = format!("{}\n\n{text}", self.system);
                }
                Ok(())
            }
            Role::User | Role::Tool => self.add_user(parts),
            Role::Assistant | Role::Item => {
                self.add_agent(parts, role == Role::Assistant)?;
                if let Some(turn) = self.transcript.turns.last_mut()
                    && let Some(step) = turn.steps.last_mut()
                {
                    step.stop_reason = early_stop(message).map(Into::into);
                    if self.is_log && role == Role::Assistant {
                        step.usage += read_usage(message).unwrap_or_default();
                        let times = self.asked_at.zip(written_at());
                        turn.latency_ms = times.map_or(turn.latency_ms, |(asked, now)| milliseconds(asked, now));
                    }
                }
                Ok(())
            }
        }
    }

    fn add_user(&mut self, parts: Vec<Part>) -> Result<(), String> {
        let (starts_turn, mut turn) = (starts_turn(&parts), Turn::from_user("", Speaker::History));
        for part in parts {
            let (shown, sent) = match part {
                Part::Text(text) => (text.clone(), UserPart::Text(text)),
                Part::Image(url) => ("[image]".into(), UserPart::Image(url)),
                Part::Media(kind) => (self.name_only(kind), UserPart::Text(format!("[{kind}]"))),
                Part::Result(result) => {
                    self.answer(result)?;
                    continue;
                }
                Part::Call(call) => return Err(format!("the user cannot call the tool `{}`", excerpt(&call.name, 60))),
                Part::Thinking(_) | Part::NextStep | Part::Retry | Part::Output(_) | Part::Nothing => continue,
            };
            join(&mut turn.user, &shown);
            turn.parts.push(sent);
        }
        if !turn.parts.iter().any(|part| matches!(part, UserPart::Image(_))) {
            turn.parts = Vec::new();
        }
        self.transcript.turns.extend(starts_turn.then_some(turn));
        Ok(())
    }

    /// A whole message starts a step of its own, unless all that stands before it is its reasoning.
    fn add_agent(&mut self, parts: Vec<Part>, is_message: bool) -> Result<(), String> {
        if is_message {
            self.step(true);
        }
        for part in parts {
            match part {
                Part::Text(text) => join(&mut self.step(false).text, &text),
                Part::Thinking(text) => join(&mut self.step(false).reasoning, &text),
                Part::Image(_) | Part::Media(_) => {
                    let name = self.name_only(if let Part::Media(kind) = part { kind } else { "image" });
                    join(&mut self.step(false).text, &name);
                }
                Part::Call(call) => {
                    self.shows_calls = true;
                    // A message's words go with all of its calls, answered or not.
                    match self.transcript.turns.last_mut().and_then(|turn| turn.steps.last_mut()).filter(|_| is_message)
                    {
                        Some(step) => step.calls.push(call),
                        None => self.step(false).calls.push(call),
                    }
                }
                Part::Result(result) => self.answer(result)?,
                Part::NextStep => _ = self.step(true),
                Part::Retry => self.step(false).withdraw(),
                Part::Output(id) => {
                    let call = self.transcript.calls().filter(|call| call.id == id).last();
                    if let Some(reply) = call.map(|call| call.args_text().into_owned()) {
                        self.step(true).text = reply;
                    }
                }
                Part::Nothing => {}
            }
        }
        Ok(())
    }

    /// The step to add to. What comes after a result is a new one.
    fn step(&mut self, is_new: bool) -> &mut Step {
        let turns = &mut self.transcript.turns;
        if turns.is_empty() {
            turns.push(Turn::from_user("", Speaker::History));
        }
        let last = turns.len() - 1;
        let steps = &mut turns[last].steps;
        let is_over = |step: &Step| match is_new {
            true => !step.text.is_empty() || !step.calls.is_empty(),
            false => step.calls.iter().any(|call| call.answer.is_some()),
        };
        if steps.last().is_none_or(is_over) {
            steps.push(Step::default());
        }
        let last = steps.len() - 1;
        &mut steps[last]
    }

    /// Real logs reuse call ids, so a result belongs to the latest message that still waits for that id.
    fn answer(&mut self, ToolResult { id, name, answer, media }: ToolResult) -> Result<(), String> {
        if let Some(kind) = media {
            self.name_only(kind);
        }
        let is_for = |call: &ToolCall| if id.is_empty() { name.is_empty() || call.name == name } else { call.id == id };
        let steps = self.transcript.turns.iter_mut().rev().flat_map(|turn| turn.steps.iter_mut().rev());
        let waiting = steps.flat_map(|step| &mut step.calls).find(|call| call.answer.is_none() && is_for(call));
        match waiting {
            Some(call) => call.answer = Some(answer),
            None if self.is_excerpt => {
                self.step(true).calls.push(ToolCall { id, name, answer: Some(answer), ..ToolCall::default() });
            }
            None => {
                let wanted = excerpt(if id.is_empty() { &name } else { &id }, 80);
                return Err(format!("no earlier tool call is waiting for the result `{wanted}`"));
            }
        }
        Ok(())
    }

    fn name_only(&mut self, kind: &str) -> String {
        let problem =
            format!("Etude cannot send this {kind} to a model; it sends text, and pictures in a user's message");
        self.unsendable.get_or_insert(MessageError { index: self.index, problem });
        format!("[{kind}]")
    }
}
