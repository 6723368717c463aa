//! Catches the prompts that Ollama would cut short without saying so.
//!
//! Its compatible routes drop old messages to fit the context, and cannot be told not to. Its own route can, so a
//! prompt that may be too long is sent there too, for one token. Ollama caches the prompt, and so reads it only once.

use reqwest::{Client, Url};
use serde_json::Value;

use super::address::with_route;
use super::endpoint::Endpoint;
use super::failure::{Failure, Meaning};
use super::response::{complaint, read_rest};
use super::wire::{self, Prompt, Tokens};

/// What a chat template may add to a prompt.
const TEMPLATE_TOKENS: u64 = 512;

pub(super) struct ContextGuard<'a> {
    endpoint: &'a Endpoint,
    client: &'a Client,
    model: &'a str,
    /// In tokens, once the prompt has been checked against it.
    window: Option<u64>,
}

impl<'a> ContextGuard<'a> {
    pub fn new(endpoint: &'a Endpoint, client: &'a Client, model: &'a str) -> Self {
        Self { endpoint, client, model, window: None }
    }

    /// Checks the prompt if the model is loaded, since its window is not known until then.
    pub async fn before(&mut self, prompt: &Prompt<'_>) -> Result<(), Failure> {
        let Some(loaded) = self.loaded_models().await else { return Ok(()) };
        self.window = self.window_in(&loaded);
        if self.window.is_some() { self.probe(prompt).await } else { Ok(()) }
    }

    /// `tokens` are those of a reply that the model finished.
    pub async fn after(&mut self, prompt: &Prompt<'_>, tokens: Option<Tokens>) -> Result<(), Failure> {
        if self.window.is_none() {
            let Some(loaded) = self.loaded_models().await else { return Ok(()) };
            self.window = self.window_in(&loaded);
            self.probe(prompt).await?;
        }
        // A reply that outgrows the window pushes the start of the prompt out of it.
        match (tokens, self.window) {
            (Some(tokens), Some(window)) if tokens.input.saturating_add(tokens.output) > window => Err(self.overflow()),
            _ => Ok(()),
        }
    }

    async fn probe(&self, prompt: &Prompt<'_>) -> Result<(), Failure> {
        let body = wire::ollama_probe(prompt);
        // No token is shorter than a byte. Cloud models are never listed as loaded, and would be billed twice.
        if self.window.is_some_and(|window| body.len() as u64 + TEMPLATE_TOKENS <= window)
            || self.model.ends_with("cloud")
        {
            return Ok(());
        }
        let response = self.endpoint.send(self.client, self.url("api/chat"), Some(body)).await;
        let response = response.map_err(|_| Failure::Passing("dropped the connection".into()))?;
        if response.status().is_success() {
            return read_rest(response, Vec::new()).await.map(drop);
        }
        let complaint = complaint(response).await;
        match complaint.meaning() {
            Meaning::TooLong => Err(self.overflow()),
            Meaning::Passing | Meaning::Throttled => Err(Failure::Complaint(complaint)),
            _ => Ok(()),
        }
    }

    /// `None` when the server does not have Ollama's own routes.
    async fn loaded_models(&self) -> Option<Value> {
        let response = self.endpoint.send(self.client, self.url("api/ps"), None).await.ok()?;
        let mut listing: Value = serde_json::from_slice(&read_rest(response, Vec::new()).await.ok()?).ok()?;
        listing.get_mut("models").map(Value::take)
    }

    fn window_in(&self, loaded: &Value) -> Option<u64> {
        let tagged = if self.model.contains(':') { self.model.into() } else { format!("{}:latest", self.model) };
        let is_ours = |model: &&Value| model["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(&tagged));
        loaded.as_array()?.iter().find(is_ours)?["context_length"].as_u64()
    }

    fn url(&self, route: &str) -> Url {
        let mut root = self.endpoint.base.clone();
        root.set_path(self.endpoint.base.path().trim_end_matches("/v1"));
        with_route(&root, route)
    }

    fn overflow(&self) -> Failure {
        let size = self.window.map_or_else(String::new, |window| format!(" of {window} tokens"));
        Failure::Lasting(format!(
            "cannot fit this conversation in its context{size}, and Ollama would drop part of it; \
             raise OLLAMA_CONTEXT_LENGTH (or the model's num_ctx) and restart Ollama, or shorten the prompt"
        ))
    }
}
