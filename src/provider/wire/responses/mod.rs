//! OpenAI Responses, used without stored state: every request carries the whole conversation.

mod reply;
mod request;

use serde_json::Value;

use super::{PartialReply, Prompt, Wire};

/// The longest id that OpenAI takes for a call.
const LONGEST_ID: usize = 64;

pub(super) const WIRE: Wire = Wire {
    route: "responses",
    encoder: request::ENCODER,
    read_event: reply::read_event,
    read_words: reply::read_words,
    read_whole: reply::read_whole,
    echo,
};

/// The output items, when they hold reasoning, a message's phase or a call's long id.
fn echo(partial: &mut PartialReply<'_>, _: &Prompt<'_>) -> Option<Value> {
    let mut items = std::mem::take(&mut partial.parts);
    // Unencrypted reasoning is known only by its id, which an unstored response does not keep. The ids of the
    // items that followed it would be refused without it.
    let is_lost = |item: &Value| item["type"] == "reasoning" && !item["encrypted_content"].is_string();
    if items.iter().any(is_lost) {
        items.retain(|item| item["type"] != "reasoning");
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
    let has_long_ids = partial.calls.iter().any(|call| call.id.len() > LONGEST_ID);
    (has_long_ids || items.iter().any(|item| item["type"] == "reasoning" || item["phase"].is_string()))
        .then(|| items.into())
}
