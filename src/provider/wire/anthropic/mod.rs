//! Anthropic Messages.

mod reply;
mod request;

use serde_json::Value;

use super::{Draft, Prompt, Wire, string_of};
use crate::provider::failure::Failure;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn route(&self) -> &'static str {
        "messages"
    }

    fn body(&self, prompt: &Prompt<'_>) -> Vec<u8> {
        request::body(prompt)
    }

    fn read_event(&self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        reply::read_event(data, draft)
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        reply::read_whole(body, draft)
    }

    /// All the blocks, since thinking must keep its place among them.
    fn echo(&self, draft: &mut Draft<'_>) -> Option<Value> {
        let has_thinking = draft.parts.iter().any(|block| string_of(&block["type"]).ends_with("thinking"));
        has_thinking.then(|| std::mem::take(&mut draft.parts).into())
    }
}
