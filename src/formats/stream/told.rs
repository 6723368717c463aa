//! What a stream has told so far, in the same form for every protocol.

use std::mem::take;

use serde_json::{Value, json};

use super::event::Kind;
use super::{Asked, Memory};
use crate::formats::part::ToolResult;
use crate::formats::{Reported, stray_calls};
use crate::secrets;
use crate::transcript::thinking::{self, Piece, Separator};
use crate::transcript::{Step, ToolCall, Turn};

/// Of calls, and of messages. Each makes the next slower to read, and no real turn has so many.
pub(super) const MAX_PARTS: usize = 10_000;

pub(super) struct Told<'a> {
    pub turns: &'a [Turn],
    pub wants_json: bool,
    pub memory: &'a mut Memory,
    /// Arguments that come in pieces are a string until the end.
    pub steps: Vec<Step>,
    pub asides: Vec<String>,
    pub sources: Vec<Value>,
    pub usage: Value,
    pub stop: Option<String>,
    /// A call would have been seen, had there been one.
    pub shows_calls: bool,
    pub is_closed: bool,
    /// What was not read and may hold a call, which is no loss if the call is also told elsewhere.
    suspects: Vec<Suspect>,
    unshown_speech: String,
    unshown_reasoning: String,
    separator: Separator,
}

struct Suspect {
    kind: Kind,
    value: Value,
    /// It is about some call, whatever its shape.
    is_of_call: bool,
}

impl<'a> Told<'a> {
    pub fn new(Asked { turns, wants_json, memory }: Asked<'a>) -> Self {
        Self {
            turns,
            wants_json,
            memory,
            steps: Vec::new(),
            asides: Vec::new(),
            sources: Vec::new(),
            usage: Value::Null,
            stop: None,
            shows_calls: true,
            is_closed: false,
            suspects: Vec::new(),
            unshown_speech: String::new(),
            unshown_reasoning: String::new(),
            separator: Separator::default(),
        }
    }

    /// Starts a message, unless the last is still empty, and gives its place in `steps`.
    pub fn next_message(&mut self) -> usize {
        if self.steps.last().is_none_or(|last| !last.text.is_empty() || !last.calls.is_empty()) {
            if self.steps.last().is_some_and(|last| !last.text.is_empty()) {
                self.preview("\n\n");
            }
            self.steps.push(Step::default());
        }
        self.steps.len() - 1
    }

    /// The place of the last message, or of a new one if a call of the last `ends` it.
    pub fn message(&mut self, ends: fn(&ToolCall) -> bool) -> usize {
        match self.steps.last() {
            Some(last) if !last.calls.iter().any(ends) => self.steps.len() - 1,
            _ => self.next_message(),
        }
    }

    pub fn say(&mut self, message: usize, words: &str) {
        self.steps[message].text.push_str(words);
        self.preview(words);
    }

    /// Shows words that may not be part of the reply.
    pub fn preview(&mut self, words: &str) {
        self.unshown_speech.push_str(words);
    }

    pub fn reason(&mut self, words: &str) {
        let message = self.message(is_answered);
        self.steps[message].reasoning.push_str(words);
        self.unshown_reasoning.push_str(words);
    }

    pub fn show(&mut self, show: &mut impl FnMut(Piece<'_>)) {
        if !self.unshown_reasoning.is_empty() {
            show(Piece::Reasoning(&take(&mut self.unshown_reasoning)));
        }
        self.separator.push(&take(&mut self.unshown_speech), show);
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    pub fn add_call(&mut self, call: ToolCall) -> Result<(), String> {
        if self.steps.iter().map(|step| step.calls.len()).sum::<usize>() >= MAX_PARTS {
            return Err(format!("sent more than {MAX_PARTS} tool calls in one stream"));
        }
        let message = self.message(is_answered);
        self.steps[message].calls.push(call);
        Ok(())
    }

    /// The latest call that `is_meant` and has no result yet. Ids are reused, so one with a result is another call.
    pub fn waiting(&mut self, is_meant: impl Fn(&ToolCall) -> bool) -> Option<&mut ToolCall> {
        let mut calls = self.steps.iter_mut().flat_map(|step| &mut step.calls);
        calls.rfind(|call| call.answer.is_none() && is_meant(call))
    }

    pub fn add_args(&mut self, id: &str, piece: &str) -> Result<(), String> {
        match self.waiting(|call| call.id == id).map(|call| &mut call.args) {
            Some(Value::String(args)) => args.push_str(piece),
            _ => {
                return Err(format!(
                    "sent arguments for a call that it had not begun (`{}`)",
                    secrets::excerpt(id, 80)
                ));
            }
        }
        Ok(())
    }

    pub fn answer(&mut self, ToolResult { id, name, answer, .. }: ToolResult) -> Result<(), String> {
        let is_for = |call: &ToolCall| if id.is_empty() { call.name == name } else { call.id == id };
        if let Some(call) = self.waiting(is_for) {
            call.answer = Some(answer);
        // A server may repeat a result that it has given or was sent.
        } else if !self.known_calls().into_iter().any(is_for) {
            let wanted = secrets::excerpt(if id.is_empty() { &name } else { &id }, 80);
            return Err(format!("sent the result of a call that it did not show (`{wanted}`)"));
        }
        Ok(())
    }

    /// Notes something that is not read, so that a call in it is never taken for absent.
    pub fn pass_over(&mut self, kind: Kind, value: &Value) {
        let suspect = Suspect { is_of_call: kind.is_of_tool(), kind, value: value.clone() };
        if unread(&suspect, &[]).is_some() {
            self.suspects.push(suspect);
        }
    }

    /// As [`Self::pass_over`], for what looks like a call though its kind names no tool.
    pub fn pass_over_call(&mut self, kind: Kind, value: &Value) {
        self.suspects.push(Suspect { kind, value: value.clone(), is_of_call: true });
    }

    fn known_calls(&self) -> Vec<&ToolCall> {
        self.turns.iter().flat_map(|turn| &turn.steps).flat_map(|step| &step.calls).chain(self.calls()).collect()
    }

    pub fn finish(mut self) -> Reported {
        for step in &mut self.steps {
            let (speech, tagged) = thinking::separate(&step.text);
            (step.text, step.reasoning) = (speech, take(&mut step.reasoning) + &tagged);
            for call in &mut step.calls {
                if let Value::String(args) = &call.args {
                    *call = ToolCall { answer: call.answer.take(), ..ToolCall::from_text(&call.id, &call.name, args) };
                }
            }
        }
        // An empty message after calls would hide that they are handed back.
        if let Some(empty) = self.steps.pop_if(|last| last.text.is_empty() && last.calls.is_empty()) {
            let last = self.message(|_| false);
            self.steps[last].reasoning += &empty.reasoning;
        }
        let last = self.message(|_| false);
        let known = self.known_calls();
        let unread_key = self.suspects.iter().find_map(|suspect| unread(suspect, &known));
        let calls_unseen = !self.shows_calls && self.calls().next().is_none();
        self.steps.iter_mut().for_each(|step| step.calls_unseen = calls_unseen);
        self.asides.retain(|aside| !self.steps.iter().any(|step| step.text.contains(aside.trim())));
        (self.steps[0].unread_key, self.steps[0].asides) = (unread_key, self.asides);
        self.steps[last].stop_reason = self.stop;
        Reported { steps: self.steps, usage: self.usage, sources: self.sources }
    }
}

pub(super) fn is_answered(call: &ToolCall) -> bool {
    call.answer.is_some()
}

/// Where `value` may hold a call that is not `known`.
fn unread(Suspect { kind, value, is_of_call }: &Suspect, known: &[&ToolCall]) -> Option<String> {
    let name = if kind.0.is_empty() { "event" } else { &kind.0 };
    let is_of_unknown_tool = *is_of_call && {
        // One that has a name is about that tool, whichever others it mentions.
        let written = value.get("name").filter(|name| name.is_string()).unwrap_or(value).to_string();
        let names = |text: &str| !text.is_empty() && written.contains(&format!("\"{text}\""));
        !known.iter().any(|call| names(&call.name) || names(&call.id))
    };
    stray_calls(&json!({name: value}), &[], known).or_else(|| is_of_unknown_tool.then(|| secrets::excerpt(name, 80)))
}
