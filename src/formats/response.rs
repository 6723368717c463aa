//! Finds the messages in a vendor's whole response, and whether the model was stopped before their end.

use serde_json::{Value, json};

use super::field;
use crate::transcript::Ending;

/// `None` when it is no response that Etude knows.
pub fn messages_of(response: &Value) -> Option<Vec<Value>> {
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

pub fn cut_of(response: &Value) -> Option<Ending> {
    let keys = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
    let places = [response, &response["choices"][0], &response["candidates"][0], &response["response_metadata"]];
    let reason =
        places.into_iter().find_map(|place| field(place, &keys)).unwrap_or(&response["incomplete_details"]["reason"]);
    match reason.as_str()?.to_lowercase().replace('-', "_").as_str() {
        "length" | "max_tokens" | "max_output_tokens" => Some(Ending::LengthCut),
        "refusal" | "content_filter" | "content_filtered" | "safety" => Some(Ending::Refusal),
        _ => None,
    }
}
