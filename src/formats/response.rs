//! Finds the messages in a vendor's whole response, and why it stopped.

use serde_json::{Value, json};

use super::field;
use super::stop::{Stop, Unfinished};

/// `None` when it is no response that Etude knows.
pub fn messages_of(response: &Value) -> Option<Vec<Value>> {
    // A response that was blocked may hold no message at all.
    let was_blocked = is_vendors(response) && early_stop(response).is_some();
    written(response).or(was_blocked.then(|| vec![json!({"role": "assistant", "content": ""})]))
}

/// The reason that a response or a message gives for stopping, unless it says that the reply is whole.
pub fn early_stop(holder: &Value) -> Option<&str> {
    let keys = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
    let places = [holder, &holder["choices"][0], &holder["candidates"][0], &holder["response_metadata"]];
    let written = (places.into_iter().flat_map(|place| keys.map(|key| &place[key])))
        .chain([&holder["incomplete_details"]["reason"], &holder["promptFeedback"]["blockReason"]])
        .chain(holder.get("status").filter(|_| holder["object"] == "response"));
    // An application has its own words for a good end, such as `handoff`, so only a vendor's unknown word is a doubt.
    let counts = |reason: &&str| !matches!(Stop::read(reason), Err(Unfinished::Unknown(_))) || is_vendors(holder);
    let reason = written.filter_map(Value::as_str).find(counts)?;
    (!reason.is_empty() && !matches!(Stop::read(reason), Ok(Stop::Done))).then_some(reason)
}

/// A whole response in a format that leaves out calls only when there are none.
pub fn is_vendors(response: &Value) -> bool {
    let lists = |key: &str, inner: &[&str]| inner.iter().any(|inner| response[key][0].get(inner).is_some());
    lists("choices", &["message", "finish_reason"])
        || lists("candidates", &["content", "finishReason"])
        || lists("output", &["type"])
        || response["object"] == "response"
        || response["promptFeedback"].is_object()
        || response["output"]["message"].is_object()
        || (response["type"] == "message" && response["content"].is_array())
        || (response["message"].is_object() && response["done"].is_boolean())
}

fn written(response: &Value) -> Option<Vec<Value>> {
    if let Some(items) =
        response["output"].as_array().filter(|all| !all.is_empty() && all.iter().all(|it| it["type"].is_string()))
    {
        return Some(items.clone());
    }
    let places = [
        &response["choices"][0]["message"],
        &response["candidates"][0]["content"],
        &response["output"]["message"],
        &response["message"],
    ];
    let is_message = field(response, &["role"]).is_some() || response["type"] == "ai";
    let mut message = places.into_iter().find(|place| place.is_object()).or(is_message.then_some(response))?.clone();
    if message.get("role").is_none() {
        message["role"] = json!("assistant");
    }
    Some(vec![message])
}
