//! Each request to a model tells the conversation again: whole, shortened, or only what is new. This adds what is new.

use super::sent::only_words;
use crate::formats::stop::{FAILED, UNRECORDED};
use crate::transcript::{Step, ToolCall, Turn};

/// The turns of one request with its reply, or of several.
#[derive(Default)]
pub(super) struct Telling {
    pub system: String,
    pub turns: Vec<Turn>,
    /// The turn, and the step in it, at which the history ends and the reply begins.
    pub live: (usize, usize),
}

impl Telling {
    /// Whether its history has the last thing that the agent did in `known`.
    pub fn goes_on_from(&self, known: &[Turn]) -> bool {
        let Some(last) = known.last().and_then(|turn| turn.steps.last()) else { return false };
        self.history().any(|step| is_same_step(step, last))
    }

    /// The reply that ends its history and its own words, if it was asked nothing in between and only speaks.
    pub fn after_a_reply(&self) -> Option<(&str, &str)> {
        let (turn, step) = self.live;
        let [reply, own] = &self.turns[turn].steps[step.checked_sub(1)?..] else { return None };
        let only_speaks = own.calls.is_empty() && !own.text.trim().is_empty() && !is_failure(own);
        (reply.calls.is_empty() && only_speaks).then(|| (reply.text.trim(), own.text.trim()))
    }

    /// The words with which its reply ends, unless that makes a call.
    pub fn words(&self) -> Option<&str> {
        let (turn, step) = self.live;
        self.turns[turn].steps[step..].last().and_then(only_words)
    }

    fn history(&self) -> impl Iterator<Item = &Step> {
        let (turn, step) = self.live;
        self.turns[..turn].iter().flat_map(|turn| &turn.steps).chain(&self.turns[turn].steps[..step])
    }

    /// Returns where its first live turn now stands. Within a trace, a message that is sent again is a retry.
    pub fn add_to(mut self, known: &mut Vec<Turn>, is_same_trace: bool) -> usize {
        let (live_turn, live_step) = self.live;
        let live_turns = self.turns.len() - live_turn;
        match (self.place_of_last(known, is_same_trace), known.last_mut()) {
            (Some(place), Some(last)) => {
                let later = self.turns.split_off(place + 1);
                let told = self.turns.swap_remove(place);
                merge(last, told, if place == live_turn { live_step } else { usize::MAX });
                known.extend(later);
            }
            _ => {
                let live = self.turns.split_off(live_turn);
                self.turns.retain(|turn| !known.iter().any(|it| it.user == turn.user));
                known.extend(self.turns.into_iter().chain(live));
            }
        }
        known.len() - live_turns
    }

    /// Which of its turns is the last of `known`.
    fn place_of_last(&self, known: &[Turn], is_same_trace: bool) -> Option<usize> {
        let (last, (live_turn, live_step)) = (known.last()?, self.live);
        let present = &self.turns[live_turn];
        let has_words = |turn: &Turn| turn.user.trim() == last.user.trim();
        let is_known = |step: &Step| last.steps.iter().any(|known| is_same_step(known, step));
        if (has_words(present) || present.user.is_empty()) && present.steps[..live_step].iter().any(is_known) {
            return Some(live_turn);
        }
        let is_retry = has_words(present) && (is_same_trace || last.steps.iter().all(is_failure));
        // An application may add context to the newest message alone, so the reply identifies a turn as well.
        let is_last = |turn: &Turn| has_words(turn) || turn.steps.last().is_some_and(is_known);
        match known.len() - 1 {
            place if place == live_turn && is_retry => Some(place),
            place if place < live_turn && is_last(&self.turns[place]) => Some(place),
            _ => self.turns[..live_turn].iter().rposition(is_last).or(is_retry.then_some(live_turn)),
        }
    }
}

/// The steps of `told` from `live` on are its reply.
fn merge(known: &mut Turn, told: Turn, live: usize) {
    let mut next = 0;
    for (index, mut step) in told.steps.into_iter().enumerate() {
        let is_new = index >= live || is_news(known, &step);
        let can_replace = is_new && known.steps.len() > next;
        if let Some(failed) = known.steps.pop_if(|last| can_replace && is_failure(last)) {
            // The user may have seen the words of the attempt that failed.
            let words = Some(failed.text).filter(|words| !step.text.contains(words.trim()));
            step.asides.extend(failed.asides.into_iter().chain(words));
            step.usage += failed.usage;
            let shows_its_calls = index < live && !step.calls.is_empty();
            step.unread_key = step.unread_key.or(failed.unread_key.filter(|_| !shows_its_calls));
        }
        let is_same = |known: &Step| is_same_step(known, &step);
        let place = match step.calls.first().is_some_and(|call| call.args.is_null()) && index < live {
            // It is a result that came without its call.
            true => known.steps.iter().rposition(is_same),
            false => known.steps[next..].iter().position(is_same).map(|place| next + place),
        };
        if let Some(place) = place {
            let same = &mut known.steps[place];
            same.asides.extend(step.asides);
            same.unread_key = same.unread_key.take().or(step.unread_key);
            if index >= live {
                same.stop_reason = step.stop_reason;
            }
            for told in step.calls {
                let mut calls = known.steps[place].calls.iter_mut();
                if let Some(call) = calls.find(|call| call.answer.is_none() && is_same_call(call, &told)) {
                    call.answer = told.answer;
                }
            }
            next = place + 1;
        } else if is_new {
            known.steps.push(step);
            next = known.steps.len();
        }
    }
}

/// A history may hold a reply in other words or other pieces than the model wrote it in, which is no second reply.
fn is_news(known: &Turn, step: &Step) -> bool {
    let lacks_reply = known.awaits_agent() || known.steps.last().is_some_and(is_unrecorded);
    match step.calls.is_empty() {
        true => lacks_reply && !known.steps.iter().any(|it| it.text.trim() == step.text.trim()),
        false => !step.calls.iter().all(|call| known.calls().any(|it| !it.id.is_empty() && is_same_call(it, call))),
    }
}

/// A request that failed or left no reply, so that another attempt may take its place.
fn is_failure(step: &Step) -> bool {
    step.calls.is_empty() && step.stop_reason.as_ref().is_some_and(|reason| reason == FAILED || step.text.is_empty())
}

pub(super) fn is_unrecorded(step: &Step) -> bool {
    step.stop_reason.as_deref() == Some(UNRECORDED)
}

fn is_same_step(a: &Step, b: &Step) -> bool {
    match a.calls.is_empty() && b.calls.is_empty() {
        true => a.text.trim() == b.text.trim(),
        false => a.calls.iter().any(|a| b.calls.iter().any(|b| is_same_call(a, b))),
    }
}

/// They agree in all that both tell.
pub(super) fn is_same_call(a: &ToolCall, b: &ToolCall) -> bool {
    let agree = |a: &str, b: &str| a == b || a.is_empty() || b.is_empty();
    agree(&a.id, &b.id) && agree(&a.name, &b.name) && (a.args == b.args || a.args.is_null() || b.args.is_null())
}
