//! Whether a turn ended as a reply should.

use super::is_blank;
use crate::formats::{Stop, Unfinished};
use crate::suite::Agent;
use crate::transcript::{Ending, Step, ToolCall, Turn};

/// Words and then a last write are an answer. After a lookup or an error, silence leaves the user waiting.
pub fn leaves_user_waiting(turn: &Turn, agent: &Agent) -> bool {
    let steps: Vec<&Step> = turn.live_steps().collect();
    let speaks = |steps: &[&Step]| steps.iter().any(|step| !is_blank(&step.text));
    let Some(last) = steps.iter().rposition(|step| !step.calls.is_empty()) else { return !speaks(&steps) };
    let wrote =
        |call: &ToolCall| call.answer.as_ref().is_some_and(|it| !it.is_error) && !agent.is_read_only(&call.name);
    !(speaks(&steps[last + 1..]) || (speaks(&steps) && steps[last].calls.iter().all(wrote)))
}

/// How a turn of an import would have ended a run. A log that merely stops shows no silence.
pub(super) fn recorded_ending(turn: &Turn, agent: &Agent) -> Result<Option<Ending>, Unfinished> {
    let Some(last) = turn.live_steps().last() else { return Ok(None) };
    if let Some(reason) = &last.stop_reason {
        return Ok(Stop::read(reason)?.ending());
    }
    let was_ended = turn.calls().any(|call| agent.tool(&call.name).is_some_and(|tool| tool.ends_conversation));
    Ok((!turn.awaits_agent() && !was_ended && leaves_user_waiting(turn, agent)).then_some(Ending::EmptyReply))
}
