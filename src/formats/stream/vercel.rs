//! The UI message stream of Vercel's AI SDK, from version 5.

use std::collections::HashMap;

use serde_json::json;

use super::told::{Told, is_answered};
use super::{CUT, Dialect, Event};
use crate::formats::Stop;
use crate::formats::call::read_call;
use crate::formats::part::read_result;
use crate::transcript::ToolCall;

const PROTOCOL: &str = "Vercel's";

#[derive(Default)]
pub(super) struct Vercel {
    /// The message that each open text belongs to.
    texts: HashMap<String, usize>,
    /// The first message of the present step.
    step_start: usize,
    /// The calls whose arguments have not all come.
    open_calls: Vec<String>,
    awaiting_approval: Vec<String>,
    is_in_step: bool,
    has_finished: bool,
}

impl Dialect for Vercel {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        let (json, text) = (&event.json, |key| event.text(key, PROTOCOL));
        let kind = text("type")?;
        // A route may merge several streams, and the end of one is not that of the next.
        if ["start", "text-", "reasoning-", "tool-input-"].iter().any(|it| kind.starts_with(it))
            && !kind.ends_with("-end")
        {
            (self.has_finished, told.is_closed) = (false, false);
        }
        if let Some(metadata) = json.get("messageMetadata") {
            told.pass_over(event.kind(), metadata);
        }
        match kind {
            "start-step" => (self.step_start, self.is_in_step) = (told.next_message(), true),
            "finish-step" => self.is_in_step = false,
            // The step is tried again. Its words may have been seen, and a call with a result was made.
            "reset-step" => {
                for step in told.steps.iter_mut().skip(self.step_start) {
                    told.asides.push(std::mem::take(&mut step.text));
                    step.calls.retain(is_answered);
                }
                self.texts.clear();
                self.open_calls.clear();
            }
            "text-delta" => {
                let message = *self.texts.entry(text("id")?.into()).or_insert_with(|| {
                    let message = told.message(is_answered);
                    if told.steps[message].text.ends_with(|c: char| !c.is_whitespace()) {
                        told.say(message, "\n");
                    }
                    message
                });
                told.say(message, text("delta")?);
            }
            "text-end" => _ = self.texts.remove(text("id")?),
            "reasoning-delta" => told.reason(text("delta")?),
            "tool-input-start" => {
                self.open_calls.push(text("toolCallId")?.into());
                told.add_call(ToolCall {
                    id: text("toolCallId")?.into(),
                    name: text("toolName")?.into(),
                    ..ToolCall::default()
                })?;
            }
            "tool-input-available" | "tool-input-error" => {
                let call = read_call(json).map_err(|_| event.foreign(PROTOCOL))?;
                self.open_calls.retain(|id| *id != call.id);
                match told.waiting(|begun| begun.id == call.id) {
                    Some(begun) => *begun = call,
                    None => told.add_call(call)?,
                }
            }
            "tool-output-available" if json["preliminary"] == true => {}
            kind @ ("tool-output-available" | "tool-output-error" | "tool-output-denied") => {
                let id = text("toolCallId")?;
                self.open_calls.retain(|open| open != id);
                let (result, is_error) = match kind {
                    "tool-output-available" => (&json["output"], false),
                    "tool-output-error" => (&json["errorText"], true),
                    _ => (&json!("denied"), true),
                };
                told.answer(read_result(&json!({"id": id, "result": result, "is_error": is_error})))?;
            }
            "tool-approval-request" => self.awaiting_approval.push(text("toolCallId")?.into()),
            "source-url" | "source-document" => told.sources.push(json.clone()),
            "file" => {
                let message = told.message(is_answered);
                told.say(message, "[file]");
            }
            "finish" => {
                let early = told.stop.take().filter(|reason| !matches!(Stop::read(reason), Ok(Stop::Done)));
                (self.has_finished, told.stop) = (true, early.or(json["finishReason"].as_str().map(Into::into)));
            }
            "error" | "abort" => return Err(event.reported()),
            "start"
            | "text-start"
            | "reasoning-start"
            | "reasoning-end"
            | "reasoning-file"
            | "tool-input-delta"
            | "tool-approval-response"
            | "message-metadata" => {}
            "custom" => told.pass_over(event.kind(), json),
            kind if kind.starts_with("data-") => told.pass_over(event.kind(), &json["data"]),
            _ => return Err(event.foreign(PROTOCOL)),
        }
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        // A route that writes its own events need not send `finish`, and still ends in `[DONE]`.
        let is_tidy = told.is_closed && self.texts.is_empty() && !self.is_in_step;
        if !(self.has_finished || is_tidy) || !self.open_calls.is_empty() {
            return Err(format!("{CUT} before `finish`, or inside a call"));
        }
        match told.waiting(|call| self.awaiting_approval.contains(&call.id)) {
            Some(call) => Err(format!(
                "waits for a person to approve `{}`, which Etude cannot do; turn approval off for the test",
                crate::text::excerpt(&call.name, 60)
            )),
            None => Ok(()),
        }
    }
}
