//! Finds how many requests an endpoint takes at once, and keeps to it.
//!
//! A lone 429 says little, since busy servers send them at random. Several in a row mean that the server is full: the
//! limit drops to the number that it is still serving and, when that is none, the whole endpoint pauses. After some
//! rounds of successes the limit is raised on trial, less often each time a trial fails.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::Instant;

const REFUSALS_THAT_MEAN_FULL: u32 = 3;
const MOST_ROUNDS_BETWEEN_TRIALS: usize = 32;

#[derive(Default)]
pub(super) struct Limiter {
    state: Mutex<State>,
    /// Keeps waiting requests in order. Only its holder waits for `room`.
    queue: tokio::sync::Mutex<()>,
    room: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    limit: Option<usize>,
    paused_until: Option<Instant>,
    refusals_in_a_row: u32,
    /// Since the limit last changed.
    successes: usize,
    rounds_between_trials: usize,
    on_trial: bool,
}

/// Held while a request is in flight.
pub(super) struct Pass<'a> {
    limiter: &'a Limiter,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    /// Waits for room here and for one of `slots`. A slot is not held while waiting, so other endpoints can use it.
    pub async fn enter<'a>(&'a self, slots: &'a Semaphore) -> Pass<'a> {
        if let Some(pass) = self.try_enter(slots.acquire().await.ok(), false) {
            return pass;
        }
        let _first_in_line = self.queue.lock().await;
        loop {
            if let Some(pause) = self.pause() {
                tokio::time::sleep(pause).await;
            } else if !self.state().has_room() {
                self.room.notified().await;
            } else if let Some(pass) = self.try_enter(slots.acquire().await.ok(), true) {
                return pass;
            }
        }
    }

    /// How much longer the whole endpoint is paused.
    pub fn pause(&self) -> Option<Duration> {
        self.state().pause()
    }

    fn try_enter<'a>(&'a self, slot: Option<SemaphorePermit<'a>>, first_in_line: bool) -> Option<Pass<'a>> {
        let mut state = self.state();
        if !state.has_room() || state.pause().is_some() || !(first_in_line || self.queue.try_lock().is_ok()) {
            return None;
        }
        state.in_flight += 1;
        Some(Pass { limiter: self, _slot: slot })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.limit.is_none_or(|limit| self.in_flight < limit)
    }

    fn pause(&self) -> Option<Duration> {
        self.paused_until?.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }
}

impl Pass<'_> {
    pub fn succeeded(self) {
        let mut state = self.limiter.state();
        state.refusals_in_a_row = 0;
        let Some(limit) = state.limit else { return };
        state.successes += 1;
        if state.successes >= limit.saturating_mul(state.rounds_between_trials) {
            let last_trial_held = std::mem::replace(&mut state.on_trial, true);
            if last_trial_held {
                state.rounds_between_trials = 1;
            }
            state.limit = Some(limit + if last_trial_held { limit.div_ceil(2) } else { 1 });
            state.successes = 0;
        }
    }

    /// The server answered 429, and this request will `wait`.
    pub fn throttled(self, wait: Duration) {
        let mut state = self.limiter.state();
        state.refusals_in_a_row += 1;
        if state.refusals_in_a_row < REFUSALS_THAT_MEAN_FULL {
            return;
        }
        let others = state.in_flight - 1;
        state.limit = Some(others.clamp(1, state.limit.unwrap_or(usize::MAX)));
        state.successes = 0;
        let growth = if std::mem::take(&mut state.on_trial) { 2 } else { 1 };
        state.rounds_between_trials = (state.rounds_between_trials * growth).clamp(2, MOST_ROUNDS_BETWEEN_TRIALS);
        if others == 0 {
            state.paused_until = Some(Instant::now() + wait);
            // The limit is on requests per minute, then, and there is no ceiling to stay under.
            state.rounds_between_trials = 1;
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.limiter.state().in_flight -= 1;
        self.limiter.room.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn fill<'a>(limiter: &'a Limiter, slots: &'a Semaphore) -> Vec<Pass<'a>> {
        std::iter::from_fn(|| tokio::task::unconstrained(limiter.enter(slots)).now_or_never()).collect()
    }

    #[tokio::test]
    async fn settles_on_what_the_server_takes_and_speeds_up_again() {
        let (limiter, slots) = (Limiter::default(), Semaphore::new(64));
        let mut passes = fill(&limiter, &slots);
        passes.drain(8..).for_each(|pass| pass.throttled(Duration::from_secs(1)));
        passes.drain(..).for_each(Pass::succeeded);
        let rounds: Vec<usize> =
            (0..12).map(|_| fill(&limiter, &slots).into_iter().map(Pass::succeeded).count()).collect();
        assert_eq!((rounds[0], rounds[1], rounds[11]), (8, 9, 64), "{rounds:?}");
    }

    #[tokio::test]
    async fn a_stray_refusal_slows_nothing() {
        let (limiter, slots) = (Limiter::default(), Semaphore::new(16));
        limiter.enter(&slots).await.throttled(Duration::from_secs(60));
        assert_eq!(fill(&limiter, &slots).len(), 16);
    }

    #[tokio::test]
    async fn refusing_everything_pauses_the_endpoint_and_frees_the_slots() {
        let (limiter, slots) = (Limiter::default(), Semaphore::new(4));
        fill(&limiter, &slots).into_iter().for_each(|pass| pass.throttled(Duration::from_secs(60)));
        let mut waiting = Box::pin(limiter.enter(&slots));
        assert!((&mut waiting).now_or_never().is_none());
        assert_eq!(slots.available_permits(), 4);
    }
}
