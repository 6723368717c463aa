//! OpenAI Chat Completions, with the deviations of the servers that copy it.

mod reply;
mod request;

use serde_json::{Map, Value};

use super::{Draft, Prompt, Wire};
use crate::provider::failure::Failure;

pub(super) struct Chat;

impl Wire for Chat {
    fn route(&self) -> &'static str {
        "chat/completions"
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

    fn echo(&self, draft: &mut Draft<'_>) -> Option<Value> {
        let mut fields = Map::new();
        if draft.returns_reasoning && !draft.calls.is_empty() {
            fields.insert("reasoning_content".into(), draft.reasoning().into());
        }
        if !draft.parts.is_empty() {
            fields.insert("reasoning_details".into(), std::mem::take(&mut draft.parts).into());
        }
        if draft.calls.iter().any(|call| !call.extra.is_null()) {
            fields.insert("extra_content".into(), draft.calls.iter_mut().map(|call| call.extra.take()).collect());
        }
        (!fields.is_empty()).then(|| fields.into())
    }
}
