//! Admits a request, or says when to come back.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::Settings;
use super::contract::Endpoint;
use super::envelope::{ApiError, Code};

const MINUTE: Duration = Duration::from_secs(60);

pub(super) struct Limits {
    dry_runs: Window,
    simulations: Window,
    running: Semaphore,
}

/// The requests admitted in the last minute.
struct Window {
    most: Option<NonZeroU32>,
    admitted: Mutex<VecDeque<Instant>>,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        let window = |most| Window { most, admitted: Mutex::default() };
        Self {
            dry_runs: window(settings.dry_runs_per_minute),
            simulations: window(settings.simulations_per_minute),
            running: Semaphore::new(settings.max_running),
        }
    }

    /// Hold the permit while the request runs. A refused request is not counted.
    pub fn admit(&self, endpoint: Endpoint) -> Result<SemaphorePermit<'_>, ApiError> {
        let refusal = |why: &str, wait: Duration| {
            let seconds = wait.as_secs_f64().ceil().max(1.0) as u64;
            let message = format!("{why}; try again in {seconds} s");
            ApiError { retry_after: Some(seconds), ..ApiError::new(Code::RateLimited, message) }
        };
        let permit =
            self.running.try_acquire().map_err(|_| refusal("too many requests are running", Duration::ZERO))?;
        let window = if endpoint == Endpoint::DryRun { &self.dry_runs } else { &self.simulations };
        window.admit(Instant::now()).map_err(|wait| refusal("too many requests in the last minute", wait))?;
        Ok(permit)
    }
}

impl Window {
    fn admit(&self, now: Instant) -> Result<(), Duration> {
        let Some(most) = self.most else { return Ok(()) };
        let mut admitted = self.admitted.lock().unwrap_or_else(PoisonError::into_inner);
        while admitted.pop_front_if(|then| now - *then >= MINUTE).is_some() {}
        if admitted.len() >= most.get() as usize {
            return Err(MINUTE - (now - admitted[0]));
        }
        admitted.push_back(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_frees_up_a_minute_after_it_was_taken() {
        let (window, start) = (Window { most: NonZeroU32::new(2), admitted: Mutex::default() }, Instant::now());
        let at = |seconds| window.admit(start + Duration::from_secs(seconds)).map_err(|wait| wait.as_secs());
        assert_eq!([0, 20, 45, 60, 61, 80].map(at), [Ok(()), Ok(()), Err(15), Ok(()), Err(19), Ok(())]);
    }
}
