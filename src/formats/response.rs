//! Finds the messages in a vendor's whole response.

use serde_json::{Value, json};

use super::{early_stop, field};

/// `None` when it is no response that Etude knows. The last message carries any reason for an early stop.
pub fn messages_of(response: &Value) -> Option<Vec<Value>> {
    let Some(reason) = early_stop(response) else { return written(response) };
    // A response that was blocked may hold no message at all.
    let mut messages =
        written(response).or(is_vendors(response).then(|| vec![json!({"role": "assistant", "content": ""})]))?;
    messages.last_mut()?["finish_reason"] = reason.into();
    Some(messages)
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
