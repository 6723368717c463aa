//! A model behind an HTTP endpoint: sends a request until there is a whole reply or a reason to give up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use async_trait::async_trait;
use reqwest::{Client, Url};

use super::address::{shown, with_route};
use super::endpoint::Endpoint;
use super::failure::{Complaint, Failure};
use super::http::root_cause;
use super::ollama::ContextGuard;
use super::presets::{Vendor, how_to_switch};
use super::price::Pricing;
use super::response::read_reply;
use super::retry::Retries;
use super::wire::{self, PartialReply, Prompt, Quirks, RequestCache, Tokens, Wire};
use super::{Call, Delta, Model, ProviderError, Reply, Request};
use crate::config::{Price, Protocol};
use crate::suite::ModelId;

pub(super) struct RemoteModel {
    id: ModelId,
    /// What the endpoint calls it.
    name: String,
    endpoint: Arc<Endpoint>,
    protocol: Protocol,
    wire: &'static Wire,
    url: Url,
    pricing: Pricing,
    /// What earlier requests taught about this model.
    quirks: Mutex<Quirks>,
    replies: AtomicU64,
}

impl RemoteModel {
    pub fn new(id: ModelId, endpoint: Arc<Endpoint>, protocol: Protocol, price: Option<Price>) -> Self {
        let wire = wire::of(protocol);
        let lacks_publisher = endpoint.vendor == Vendor::Vertex && id.name.starts_with("gemini");
        Self {
            name: if lacks_publisher { format!("google/{}", id.name) } else { id.name.clone() },
            url: with_route(&endpoint.base, wire.route),
            pricing: Pricing::new(&endpoint, &id.name, price),
            quirks: Mutex::new(Quirks::known(endpoint.vendor, protocol)),
            replies: AtomicU64::new(0),
            id,
            endpoint,
            protocol,
            wire,
        }
    }

    fn quirks(&self) -> MutexGuard<'_, Quirks> {
        self.quirks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn prompt<'a>(&'a self, request: &Request<'a>, quirks: Quirks) -> Prompt<'a> {
        Prompt::new(*request, &self.url, &self.name, self.endpoint.vendor, quirks)
    }

    async fn priced_reply(
        &self,
        request: &Request<'_>,
        cache: Option<&mut RequestCache>,
        call: Call<'_>,
    ) -> Result<Reply, ProviderError> {
        let (answer, flat_rate) = tokio::join!(self.persist(request, cache, call), self.pricing.flat_rate());
        let (mut reply, tokens) = answer?;
        reply.step.usage = self.pricing.usage(flat_rate, tokens);
        Ok(reply)
    }

    async fn persist(
        &self,
        request: &Request<'_>,
        mut cache: Option<&mut RequestCache>,
        call: Call<'_>,
    ) -> Result<(Reply, Option<Tokens>), ProviderError> {
        let endpoint = &*self.endpoint;
        let client = endpoint.client().await.map_err(ProviderError::Unusable)?;
        let mut retries = Retries::new(endpoint, &self.id);
        let mut quirks = *self.quirks();
        loop {
            if let Some(wait) = endpoint.limiter.pause() {
                (call.on_delta)(Delta::Retrying { reason: &format!("{} is rate limited", endpoint.name), wait });
            }
            let pass = endpoint.limiter.enter(call.slots).await;
            quirks = quirks.with(*self.quirks());
            let attempt = self.attempt(client, self.prompt(request, quirks), cache.as_deref_mut(), call.on_delta);
            let failure = match tokio::time::timeout(call.time_limit, attempt).await {
                Ok(Ok(answer)) => {
                    pass.succeeded();
                    self.replies.fetch_add(1, Ordering::Relaxed);
                    self.quirks().learn(quirks, request, &answer.0);
                    return Ok(answer);
                }
                Ok(Err(failure)) => failure,
                Err(_) => Failure::TimedOut,
            };
            if let Failure::Complaint(complaint) = &failure {
                if let Some(reason) = quirks.adapt(complaint, request) {
                    (call.on_delta)(Delta::Retrying { reason, wait: Default::default() });
                    continue;
                }
                if let Some(param) = wire::refused_param(complaint, request.params) {
                    return Err(self.refusal_of(param, complaint));
                }
            }
            let retry = retries.after(failure, self.replies.load(Ordering::Relaxed))?;
            if retry.throttled {
                pass.throttled(retry.wait);
            } else {
                drop(pass);
            }
            (call.on_delta)(Delta::Retrying { reason: &retry.reason, wait: retry.wait });
            tokio::time::sleep(retry.wait).await;
        }
    }

    fn refusal_of(&self, param: &str, complaint: &Complaint) -> ProviderError {
        let advice = if self.protocol == Protocol::Responses && wire::is_chat_only(param) {
            let switch = how_to_switch(&self.endpoint.name, &self.id.name, Protocol::Chat);
            format!("the Responses API has no such parameter, so remove it from `params` or {switch}")
        } else {
            "change it or remove it from `params`".into()
        };
        let (id, quote) = (&self.id, complaint.quote(&self.endpoint));
        ProviderError::Unusable(format!("{id} refused `{param}` ({quote}); {advice}"))
    }

    async fn attempt(
        &self,
        client: &Client,
        prompt: Prompt<'_>,
        cache: Option<&mut RequestCache>,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<(Reply, Option<Tokens>), Failure> {
        let mut started = Instant::now();
        let mut guard = ContextGuard::new(&self.endpoint, client, &self.id.name);
        let is_ollama = self.endpoint.vendor == Vendor::Ollama;
        if is_ollama {
            Box::pin(guard.before(&prompt)).await?;
        }
        let body = self.wire.body(&prompt, cache.unwrap_or(&mut RequestCache::default()));
        let mut request = client.post(self.url.clone());
        if let Some(signer) = &self.endpoint.signer {
            request = request.headers(Box::pin(signer.headers(&self.url, &body, self.endpoint.has_answered())).await?);
            // Fetching credentials is no part of the model's time.
            started = Instant::now();
        }
        let sent = self.endpoint.send_request(request.body(body)).await;
        let response = sent.map_err(|error| match root_cause(&error) {
            // A reset comes from a server that is there.
            cause if error.is_connect() && !cause.contains("reset") => Failure::Unreachable(cause),
            cause => Failure::Passing(format!("dropped the connection ({cause})")),
        })?;
        let mut partial = PartialReply::new(on_delta);
        read_reply(response, self.wire, &mut partial).await?;
        let (tokens, echo) = (partial.counted_tokens(), (self.wire.echo)(&mut partial, &prompt));
        let is_ollama = is_ollama || partial.is_from_ollama;
        let mut reply = partial.finish(echo.map(|fields| prompt.echo(fields)))?;
        prompt.restore_names(&mut reply.step);
        reply.step.duration_ms = started.elapsed().as_millis() as u64;
        if is_ollama {
            Box::pin(guard.after(&prompt, tokens.filter(|_| reply.cut.is_none()))).await?;
        }
        Ok((reply, tokens))
    }
}

#[async_trait]
impl Model for RemoteModel {
    fn id(&self) -> &ModelId {
        &self.id
    }

    async fn price(&self) -> Option<Price> {
        self.pricing.flat_rate().await
    }

    fn show_request(&self, request: &Request<'_>) -> String {
        let body = self.wire.body(&self.prompt(request, *self.quirks()), &mut RequestCache::default());
        let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        crate::secrets::mask(format!("POST {}\n\n{json:#}", shown(&self.url)))
    }

    async fn complete(&self, request: &Request<'_>, call: Call<'_>) -> Result<Reply, ProviderError> {
        self.priced_reply(request, None, call).await
    }

    async fn complete_cached(
        &self,
        request: &Request<'_>,
        cache: &mut RequestCache,
        call: Call<'_>,
    ) -> Result<Reply, ProviderError> {
        self.priced_reply(request, Some(cache), call).await
    }
}
