//! Decides whether a failed attempt gets another, and after how long.

use std::time::Duration;

use super::ProviderError::{self, Failed, TimedOut, Unusable};
use super::advice::wrong_address;
use super::endpoint::Endpoint;
use super::failure::{Failure, Meaning};
use crate::suite::ModelId;
use crate::text;

/// A model that has never answered is more likely broken than unlucky.
const ATTEMPTS_UNPROVEN: u32 = 5;
const ATTEMPTS: u32 = 8;
/// Refusals during which the model answered nobody. Their waits outlast a per-minute limit.
const FRUITLESS_REFUSALS: u32 = 10;
const REFUSALS: u32 = 60;
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT_AFTER_FAULT: Duration = Duration::from_secs(4);
const LONGEST_WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// The failures of one request so far.
pub(super) struct Retries<'a> {
    endpoint: &'a Endpoint,
    model: &'a ModelId,
    faults: u32,
    refusals: u32,
    fruitless_refusals: u32,
    replies_seen: u64,
}

pub(super) struct Retry {
    pub reason: String,
    pub wait: Duration,
    pub throttled: bool,
}

impl<'a> Retries<'a> {
    pub fn new(endpoint: &'a Endpoint, model: &'a ModelId) -> Self {
        Self { endpoint, model, faults: 0, refusals: 0, fruitless_refusals: 0, replies_seen: 0 }
    }

    /// `replies` counts those that the model has given to anyone.
    pub fn after(&mut self, failure: Failure, replies: u64) -> Result<Retry, ProviderError> {
        let (endpoint, model) = (self.endpoint, self.model);
        match failure {
            Failure::TimedOut => Err(TimedOut),
            Failure::NoCredentials(message) => Err(Unusable(endpoint.mask(&message))),
            // The address has been right before, so this is a gateway's page.
            Failure::Foreign if replies > 0 => self.after_fault("answered with something else", None, replies),
            Failure::Foreign => Err(wrong_address(endpoint, "it answered with something else")),
            Failure::Lasting(what) => Err(Failed(endpoint.mask(&format!("{model} {what}")))),
            Failure::Passing(what) => self.after_fault(&endpoint.mask(&what), None, replies),
            Failure::Unreachable(cause) => endpoint
                .has_answered()
                .then(|| self.after_fault(&format!("cannot be reached ({cause})"), None, replies).ok())
                .flatten()
                .ok_or_else(|| Unusable(endpoint.unreachable(&cause))),
            Failure::Complaint(complaint) => {
                let quote = complaint.quote(endpoint);
                match (complaint.meaning(), complaint.retry_after) {
                    (Meaning::Throttled | Meaning::Passing, Some(wait)) if wait > LONGEST_RETRY_AFTER => {
                        let wait = text::duration(wait.as_secs().saturating_mul(1000));
                        Err(Unusable(format!(
                            "{model} takes no requests for the next {wait} ({quote}); try again then"
                        )))
                    }
                    (Meaning::Throttled, wait) => self.after_refusal(&quote, wait, replies),
                    (Meaning::Passing, wait) => self.after_fault(&format!("failed ({quote})"), wait, replies),
                    _ => Err(complaint.into_error(endpoint, &model.name)),
                }
            }
        }
    }

    fn after_fault(&mut self, what: &str, asked: Option<Duration>, replies: u64) -> Result<Retry, ProviderError> {
        self.faults += 1;
        let reason = format!("{} {what}", self.model);
        if self.faults >= if replies == 0 { ATTEMPTS_UNPROVEN } else { ATTEMPTS } {
            if !self.endpoint.has_answered() {
                return Err(Unusable(self.endpoint.unreachable(&format!("it {what}"))));
            }
            let attempts = self.faults;
            return Err(Failed(format!(
                "{reason}, in {attempts} attempts; check the server and any proxy, then run again"
            )));
        }
        let wait = asked.unwrap_or_else(|| backoff(self.faults, LONGEST_WAIT_AFTER_FAULT));
        Ok(Retry { reason, wait, throttled: false })
    }

    fn after_refusal(&mut self, quote: &str, asked: Option<Duration>, replies: u64) -> Result<Retry, ProviderError> {
        self.refusals += 1;
        let others_got_through = std::mem::replace(&mut self.replies_seen, replies) != replies;
        self.fruitless_refusals = if others_got_through { 1 } else { self.fruitless_refusals + 1 };
        let reason = format!("{} is rate limited ({quote})", self.model);
        if self.fruitless_refusals >= FRUITLESS_REFUSALS {
            return Err(Unusable(format!(
                "{reason} and waiting did not help; check the account's limits, or try later"
            )));
        }
        if self.refusals >= REFUSALS {
            return Err(Failed(format!("{reason}, in {REFUSALS} attempts; run fewer jobs at a time")));
        }
        let own = backoff(self.fruitless_refusals, LONGEST_WAIT_AFTER_REFUSAL);
        // `Retry-After: 0` is often a rounded fraction, and taking it at its word would use up the attempts at once.
        let wait = asked.map_or(own, |asked| asked.max(own / 20));
        Ok(Retry { reason, wait, throttled: true })
    }
}

/// Doubles with each failure, less a random part that keeps requests from returning together.
fn backoff(failures: u32, longest: Duration) -> Duration {
    (FIRST_WAIT * 2_u32.pow(failures - 1)).min(longest).mul_f64(1.0 - fastrand::f64() / 4.0)
}
