//! From an HTTP request to a response: the key, the body, idempotency and limits, in that order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::routing::{get, post};
use futures_util::StreamExt;
use subtle::ConstantTimeEq;
use tokio::task::block_in_place;

use super::contract::Endpoint;
use super::envelope::{ApiError, Code, Envelope, Sealed};
use super::idempotency::{self, Identity, Turn};
use super::{Server, openapi};
use crate::text;

const MAX_BODY_BYTES: usize = 2 << 20;
/// A client that is cut off while sending never reads why, so this much is read before refusing it.
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// An authorised request, read whole.
pub(super) struct Incoming {
    pub endpoint: Endpoint,
    pub agent_id: String,
    pub body: Vec<u8>,
    pub envelope: Envelope,
    idempotency_key: Option<String>,
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let refuse = |code, message: &'static str| {
        move |headers: HeaderMap| async move { Envelope::new(&headers).error(ApiError::new(code, message)) }
    };
    let health = async |headers: HeaderMap| {
        Envelope::new(&headers).success(super::contract::Health { status: "ok", version: env!("CARGO_PKG_VERSION") })
    };
    let mut router = Router::new()
        .route("/health", get(health))
        .route("/openapi.json", get(async || axum::Json(openapi::document())))
        .route("/docs", get(async || include_str!("../../docs/api.md")));
    for endpoint in Endpoint::ALL {
        let handler = move |State(server), id, headers, body| respond(server, endpoint, id, headers, body);
        router = router.route(&endpoint.path(), post(handler));
    }
    router
        .fallback(refuse(Code::NotFound, "there is no such endpoint; /openapi.json lists them"))
        .method_not_allowed_fallback(refuse(Code::MethodNotAllowed, "this endpoint does not take that method"))
        .with_state(server)
}

async fn respond(
    server: Arc<Server>,
    endpoint: Endpoint,
    id: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Sealed {
    let (started, envelope) = (Instant::now(), Envelope::new(&headers));
    let agent_id = id.map(|Path(id)| id).unwrap_or_default();
    let heading = format!("{} {} {}", envelope.request_id, text::excerpt(&agent_id, 60), endpoint.name());
    let answer = async {
        server.authorise(&headers)?;
        let body = tokio::time::timeout(BODY_PATIENCE, read_body(body)).await;
        let body = body.map_err(|_| ApiError::new(Code::RequestTimeout, "the body took too long to arrive"))??;
        let idempotency_key = idempotency::key_in(&headers)?;
        let incoming = Incoming { endpoint, agent_id, body, envelope: envelope.clone(), idempotency_key };
        server.work.spawn(server.clone().once(incoming)).await?
    };
    let reply = answer.await.unwrap_or_else(|error| envelope.error(error));
    let (took, again) = (text::duration(started.elapsed().as_millis() as u64), reply.is_replay);
    server.log.say(format!("{heading} {} in {took}{}", reply.status, if again { " (replay)" } else { "" }));
    reply
}

impl Server {
    /// Compares digests, so that not even the key's length shows in the time taken.
    fn authorise(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = header(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
        let is_right = |key: &str| bool::from(text::digest(key.trim()).as_bytes().ct_eq(self.key_digest.as_bytes()));
        let message = match [bearer, header("x-api-key")] {
            offered if offered.into_iter().flatten().any(is_right) => return Ok(()),
            [None, None] => "send the server's key as `Authorization: Bearer KEY` or `X-API-Key: KEY`",
            _ => "that is not the server's key",
        };
        Err(ApiError::new(Code::Unauthorized, message))
    }

    /// Errors that it returns, rather than seals, are never stored. A replay is free, so no limit applies to it.
    async fn once(self: Arc<Self>, incoming: Incoming) -> Result<Sealed, ApiError> {
        let (store, Incoming { endpoint, agent_id, body, .. }) = (&self.workflows.store, &incoming);
        let scope = [&self.key_digest, self.catalog.project(), agent_id, endpoint.name()];
        let claim = |key: &String| block_in_place(|| self.in_flight.claim(Identity::new(key, &scope, body), store));
        let claim = match incoming.idempotency_key.as_ref().map(claim).transpose()? {
            Some(Turn::Again(reply)) => return Ok(reply),
            Some(Turn::First(claim)) => Some(claim),
            None => None,
        };
        let _running = self.limits.admit(*endpoint)?;
        let envelope = incoming.envelope.clone();
        let reply = self.play(incoming).await.unwrap_or_else(|error| envelope.error(error));
        if let Some(claim) = claim
            && let Err(error) = claim.fulfil(&reply, store).await
        {
            self.log.say(format!("{} cannot be replayed: {error:#}", envelope.request_id));
        }
        Ok(reply)
    }
}

async fn read_body(body: Body) -> Result<Vec<u8>, ApiError> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    while length <= MAX_DISCARDED_BYTES
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|_| ApiError::invalid("", "the body broke off"))?;
        length += chunk.len();
        if length <= MAX_BODY_BYTES {
            bytes.extend(chunk);
        }
    }
    if length > MAX_BODY_BYTES {
        return Err(ApiError::new(Code::PayloadTooLarge, format!("the body is over {} MiB", MAX_BODY_BYTES >> 20)));
    }
    Ok(bytes)
}
