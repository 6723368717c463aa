//! Leaves out what an answer tells again. A call that merely looks the same may be a second refund, and is kept.

use serde_json::Value;

use super::messages::{read_unnumbered, user_text};
use crate::transcript::{Step, ToolCall, Transcript, Turn};

/// Where `messages` have the one that Etude sent last. Any user after it is a supervisor or the agent's own critic.
pub fn turn_start(messages: &[Value], turns: &[Turn]) -> Option<usize> {
    let sent = turns.last()?.user.trim();
    let users: Vec<(usize, String)> =
        messages.iter().enumerate().filter_map(|(at, message)| Some((at, user_text(message)?))).collect();
    let first = users.first()?.0;
    let has_old_calls =
        |told: &Transcript| told.calls().all(|call| turns.iter().flat_map(Turn::calls).any(|old| is_same(call, old)));
    // A list that opens with new calls retells nothing.
    if !has_old_calls(&told_in(&messages[..first])) {
        return None;
    }
    let times_sent = turns.iter().filter(|turn| turn.user.trim() == sent).count();
    let verbatim = users.iter().filter(|(_, text)| text.trim() == sent).take(times_sent).last();
    // An agent may reword the user's messages. They are then counted, as long as that hides nothing new.
    let follows_old = |(at, _): &&(usize, String)| {
        let told = told_in(&messages[..*at]);
        let said: String = turns.iter().flat_map(|turn| &turn.steps).flat_map(Step::all_words).cloned().collect();
        has_old_calls(&told) && told.live_steps().all(|(_, step)| said.contains(step.text.trim()))
    };
    verbatim.or_else(|| users.iter().take(turns.len()).rfind(follows_old)).map(|(at, _)| *at)
}

/// Leaves out what Etude already holds of the `present` turn, from `steps` that tell it from its start.
pub(super) fn new_steps(mut steps: Vec<Step>, present: &Turn) -> Vec<Step> {
    let is_empty = |step: &Step| step.text.is_empty() && step.calls.is_empty();
    let ends_in_silence = steps.last().is_some_and(is_empty);
    // What Etude has answered is retold with its result. Without one, it is being asked for again.
    let asks_again = steps.last().is_some_and(|last| last.calls.iter().any(|call| call.answer.is_none()))
        && steps.iter().flat_map(|step| &step.calls).count() == present.calls().count();
    if !asks_again && drop_calls(&mut steps, present.steps.iter()) {
        let said = present.reply();
        let mut rest = said.as_str();
        for step in &mut steps {
            let was_aside = present.steps.iter().any(|old| old.asides.contains(&step.text));
            let Some(after) = rest.trim_start().strip_prefix(step.text.trim()).or(was_aside.then_some(rest)) else {
                break;
            };
            (rest, step.text) = (after, String::new());
        }
    }
    let told = steps.iter().take_while(|step| is_empty(step)).count();
    steps.split_off(told.min(steps.len() - usize::from(ends_in_silence)))
}

/// For calls that are listed apart from messages. They are old only if `answer` also holds what the user said then.
pub(super) fn drop_old_calls(steps: &mut [Step], turns: &[Turn], answer: &Value) {
    let Some((present, earlier)) = turns.split_last() else { return };
    let have_ids = steps.iter().flat_map(|step| &step.calls).all(|call| !call.id.is_empty());
    let tells_all =
        have_ids && earlier.last().is_some_and(|turn| turn.user != present.user && tells(answer, &turn.user));
    if !(tells_all && drop_calls(steps, turns.iter().flat_map(Turn::live_steps))) && tells(answer, &present.user) {
        drop_calls(steps, present.live_steps());
    }
}

/// A chat that shows no calls says nothing of how far back a list of them goes.
fn tells(value: &Value, said: &str) -> bool {
    match value {
        Value::Array(chat) if chat.iter().any(|item| user_text(item).is_some()) => {
            let told = told_in(chat);
            told.calls().next().is_some() && told.turns.iter().any(|turn| turn.user == said)
        }
        Value::Array(items) => items.iter().any(|item| tells(item, said)),
        Value::Object(fields) => fields.values().any(|field| tells(field, said)),
        other => !said.is_empty() && other == said,
    }
}

/// Drops the calls of `known` if `steps` start with all of them, and says whether they do.
fn drop_calls<'a>(steps: &mut [Step], known: impl Iterator<Item = &'a Step>) -> bool {
    let known: Vec<&ToolCall> = known.flat_map(|step| &step.calls).collect();
    let mut told = steps.iter().flat_map(|step| &step.calls);
    if !known.iter().all(|old| told.next().is_some_and(|new| is_same(new, old))) {
        return false;
    }
    let mut left = known.len();
    for step in steps {
        left -= step.calls.drain(..left.min(step.calls.len())).count();
    }
    true
}

fn is_same(new: &ToolCall, old: &ToolCall) -> bool {
    new.name == old.name && new.args_text() == old.args_text() && (new.id.is_empty() || new.id == old.id)
}

fn told_in(messages: &[Value]) -> Transcript {
    read_unnumbered(messages).unwrap_or_default().transcript
}
