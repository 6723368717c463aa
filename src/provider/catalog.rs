//! Asks an endpoint which chat models it offers.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::Value;

use super::address::with_route;
use super::endpoint::Endpoint;
use super::presets::Vendor;
use super::response::read_rest;
use crate::suite::ModelId;

const TIME_LIMIT: Duration = Duration::from_secs(3);

/// Listings seldom say what a model is for, but its name does.
const NOT_FOR_CHAT: &[&str] = &[
    "audio",
    "babbage",
    "dall-e",
    "davinci",
    "embed",
    "guard",
    "image",
    "minilm",
    "moderation",
    "ocr",
    "realtime",
    "rerank",
    "sora",
    "transcribe",
    "tts",
    "turbo-instruct",
    "veo-",
    "whisper",
];

/// Newest first. An endpoint that fails or is slow offers nothing.
pub(super) async fn models_of(endpoint: &Endpoint) -> Vec<ModelId> {
    let listing = tokio::time::timeout(TIME_LIMIT, fetch(endpoint)).await.ok().flatten().unwrap_or_default();
    let mut models: Vec<&Value> = listing["data"].as_array().or(listing.as_array()).into_iter().flatten().collect();
    models.retain(|model| model["capabilities"]["completion_chat"] != false);
    // An Azure deployment may have any name, and says which model it serves.
    models.retain(|model| [&model["id"], &model["model"]].into_iter().filter_map(Value::as_str).all(is_for_chat));
    models.sort_by_key(|model| Reverse(model["created"].as_i64().or(model["created_at"].as_i64())));
    models
        .iter()
        .filter_map(|model| model["id"].as_str())
        .map(|name| if endpoint.vendor == Vendor::Gemini { name.trim_start_matches("models/") } else { name })
        .map(|name| ModelId { provider: endpoint.name.clone(), name: name.into() })
        .collect()
}

fn is_for_chat(name: &str) -> bool {
    let name = name.to_lowercase();
    !NOT_FOR_CHAT.iter().any(|word| name.contains(word))
}

async fn fetch(endpoint: &Endpoint) -> Option<Value> {
    let mut url = with_route(&endpoint.base, "models");
    match endpoint.vendor {
        Vendor::Anthropic => url.set_query(Some("limit=1000")),
        // Its `models` are all that could be deployed. Later versions of the API do not list deployments.
        Vendor::Azure => {
            let root = endpoint.base.path().split("/openai/").next()?.trim_end_matches('/');
            url.set_path(&format!("{root}/openai/deployments"));
            url.set_query(Some("api-version=2023-03-15-preview"));
        }
        // A mere list is no reason to look for a cloud's credentials.
        Vendor::Bedrock | Vendor::Vertex => return None,
        _ => {}
    }
    let response = endpoint.send(endpoint.client().await.ok()?, url, None).await.ok()?.error_for_status().ok()?;
    serde_json::from_slice(&read_rest(response, Vec::new()).await.ok()?).ok()
}
