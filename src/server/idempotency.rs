//! `Idempotency-Key`. Replies are stored, but claims live in memory, so that a crash leaves no key blocked.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::http::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::envelope::{ApiError, Code, Sealed};
use crate::store::{Store, StoredReply};
use crate::text;

/// A request as digests, which is all that is kept of it and its credential.
pub(super) struct Identity {
    key: String,
    body: String,
}

/// The key and body of each running request.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<String, String>>);

pub(super) enum Turn<'a> {
    First(Claim<'a>),
    Again(Sealed),
}

/// Frees its key when dropped.
pub(super) struct Claim<'a> {
    in_flight: &'a InFlight,
    identity: Identity,
}

/// The header's value, if there is one.
pub(super) fn key_in(headers: &HeaderMap) -> Result<Option<String>, ApiError> {
    let key = headers.get("idempotency-key").map(|key| key.as_bytes().iter().copied().map(char::from).collect());
    match key {
        Some::<String>(key) if !(1..=255).contains(&key.chars().count()) => {
            Err(ApiError::invalid("Idempotency-Key", "this header must have 1 to 255 characters"))
        }
        key => Ok(key),
    }
}

impl Identity {
    /// `scope` holds whatever else tells requests apart. Spacing and the order of keys in the body do not.
    pub fn new(key: &str, scope: &[&str], body: &[u8]) -> Self {
        let sorted = serde_json::from_slice(body).map(|mut json: Value| {
            json.sort_all_objects();
            json.to_string()
        });
        Self {
            key: text::digest(json!([key, scope]).to_string()),
            body: sorted.map_or(text::digest(body), text::digest),
        }
    }
}

impl InFlight {
    /// Blocks on the disk.
    pub fn claim(&self, identity: Identity, store: &Store) -> Result<Turn<'_>, ApiError> {
        let reused = || ApiError::new(Code::IdempotencyKeyReused, "this Idempotency-Key was used with another body");
        // Held throughout, so that a request cannot finish between the two looks.
        let mut running = self.lock();
        match (running.get(&identity.key), store.reply(&identity.key, Timestamp::now())?) {
            (Some(body), _) if *body != identity.body => Err(reused()),
            (_, Some(stored)) if stored.request != identity.body => Err(reused()),
            (_, Some(StoredReply { status, body, .. })) => {
                Ok(Turn::Again(Sealed { status, body, retry_after: None, is_replay: true }))
            }
            (Some(_), None) => {
                let message = "the first request with this Idempotency-Key is still running; try again shortly";
                Err(ApiError { retry_after: Some(1), ..ApiError::new(Code::IdempotencyKeyInUse, message) })
            }
            (None, None) => {
                running.insert(identity.key.clone(), identity.body.clone());
                Ok(Turn::First(Claim { in_flight: self, identity }))
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Claim<'_> {
    pub async fn fulfil(self, reply: &Sealed, store: &Store) -> anyhow::Result<()> {
        let now = Timestamp::now();
        let stored =
            StoredReply { request: self.identity.body.clone(), status: reply.status, body: reply.body.clone() };
        store.keep_reply(self.identity.key.clone(), stored, now, now + lifetime(reply.status)).await
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.in_flight.lock().remove(&self.identity.key);
    }
}

fn lifetime(status: u16) -> SignedDuration {
    match status {
        ..400 => SignedDuration::from_hours(24),
        400..500 => SignedDuration::from_mins(5),
        500.. => SignedDuration::from_secs(30),
    }
}
