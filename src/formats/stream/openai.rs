//! What an agent may add to OpenAI's streams. Their words and calls are put together by the reader of a model's.

use serde_json::Value;

use super::told::Told;
use super::{CUT, Dialect, Event};
use crate::formats::{Question, items, read_answer};

#[derive(Default)]
pub(super) struct Chat {
    /// An agent may pass on several replies of its model, so an earlier `finish_reason` does not end a later one.
    is_in_message: bool,
}

impl Dialect for Chat {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        event.check_error()?;
        if event.json["choices"].is_null() && event.shows_failure() {
            return Err(event.reported());
        }
        let choice = &event.json["choices"][0];
        let (delta, is_filled) = (&choice["delta"], |value: &Value| !value.is_null() && value != "");
        if !event.json.is_object() || (is_filled(&delta["role"]) && delta["role"] != "assistant") {
            return Err(event.foreign("OpenAI's"));
        }
        self.is_in_message |= is_filled(&delta["content"]) || !items(&delta["tool_calls"]).is_empty();
        self.is_in_message &= !is_filled(&choice["finish_reason"]);
        let mut rest = event.json.clone();
        if let Some(Value::Object(delta)) = rest.pointer_mut("/choices/0/delta") {
            delta.retain(|key, _| !["tool_calls", "function_call"].contains(&key.as_str()));
        }
        told.pass_over(event.kind(), &rest);
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        if self.is_in_message && !told.is_closed { Err(format!("{CUT} without a `finish_reason`")) } else { Ok(()) }
    }
}

/// The last event holds the whole response, with the calls of tools that the server ran.
#[derive(Default)]
pub(super) struct Responses(Option<Value>);

impl Dialect for Responses {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        if matches!(event.json["type"].as_str(), Some("response.completed" | "response.incomplete")) {
            let response = &event.json["response"];
            (self.0, told.usage, told.is_closed) = (Some(response.clone()), response["usage"].clone(), true);
        }
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        let response = self.0.take().ok_or_else(|| format!("{CUT} before `response.completed`"))?;
        let question = Question { turns: told.turns, takes_results: true, ..Question::default() };
        told.steps = read_answer(&response, &question)?;
        told.stop = told.steps.last_mut().and_then(|last| last.stop_reason.take());
        Ok(())
    }
}
