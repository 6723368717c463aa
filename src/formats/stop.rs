//! Why a model stopped. Gateways pass one vendor's reasons on in another's protocol, so one table reads them all.

use serde_json::Value;

use super::field;
use crate::text::excerpt;
use crate::transcript::Ending;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Done,
    Length,
    /// By the model itself or by a content filter.
    Refused,
    /// The provider could not read the tool call that the model wrote.
    MalformedCall,
}

/// The reply may not be whole, through no fault of the model's. Each continues a sentence that starts with its sender.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("broke off its reply (`{0}`)")]
    BrokenOff(String),
    #[error("ran out of context; shorten the conversation or use a larger model")]
    OutOfContext,
    #[error("stopped for a reason that Etude does not know (`{0}`), so its reply may not be whole")]
    Unknown(String),
}

const DONE: &[&str] = &[
    "stop",
    "stop_sequence",
    "stop_token",
    "end",
    "end_turn",
    "end_of_turn",
    "eos",
    "eos_token",
    "complete",
    "completed",
    "finished",
    "normal",
    "tool_call",
    "tool_calls",
    "tool_use",
    "function_call",
    "function_calls",
];
const LENGTH: &[&str] = &["length", "model_length", "max_tokens", "max_output_tokens", "token_limit"];
const BROKEN_OFF: &[&str] = &["error", "abort", "cancelled", "pause_turn", "insufficient_system_resource"];
/// These two are matched as parts, since Gemini writes `function_call_filter: MALFORMED_FUNCTION_CALL`.
const MALFORMED: &[&str] = &["malformed", "function_call_filter", "unexpected_tool_call"];
const REFUSED: &[&str] = &[
    "refusal",
    "content_filter",
    "guardrail",
    "safety",
    "recitation",
    "blocklist",
    "prohibited",
    "spii",
    "sensitive",
    "model_armor",
    "toxic",
];

impl Stop {
    /// A reason that is not known gives an error, because the reply before it may not be whole.
    pub fn read(written: &str) -> Result<Self, Unfinished> {
        let reason = written.to_ascii_lowercase().replace('-', "_");
        let has_any = |parts: &[&str]| parts.iter().any(|part| reason.contains(part));
        match reason.as_str() {
            reason if DONE.contains(&reason) => Ok(Self::Done),
            reason if LENGTH.contains(&reason) => Ok(Self::Length),
            _ if has_any(MALFORMED) => Ok(Self::MalformedCall),
            _ if has_any(REFUSED) => Ok(Self::Refused),
            reason if BROKEN_OFF.contains(&reason) || reason.ends_with("_error") => {
                Err(Unfinished::BrokenOff(excerpt(written, 200)))
            }
            "model_context_window_exceeded" => Err(Unfinished::OutOfContext),
            _ => Err(Unfinished::Unknown(excerpt(written, 200))),
        }
    }

    /// Whether `reason` says that the message is not whole, and that the model is the cause.
    pub fn is_cut(reason: &str) -> bool {
        Self::read(reason).is_ok_and(|stop| stop != Self::Done)
    }

    /// How it ends the conversation, unless the message is whole.
    pub fn ending(self) -> Option<Ending> {
        match self {
            Self::Done => None,
            Self::Length => Some(Ending::LengthCut),
            Self::Refused => Some(Ending::Refusal),
            Self::MalformedCall => Some(Ending::MalformedCall),
        }
    }
}

/// The reason that a response or a message gives for stopping, unless it says that the reply is whole.
pub fn early_stop(holder: &Value) -> Option<&str> {
    let keys = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
    let places = [holder, &holder["choices"][0], &holder["candidates"][0], &holder["response_metadata"]];
    let written = (places.into_iter().find_map(|place| field(place, &keys)))
        .or(field(&holder["incomplete_details"], &["reason"]))
        .or(field(&holder["promptFeedback"], &["blockReason"]))
        .or(field(holder, &["status"]).filter(|_| holder["object"] == "response"));
    written?.as_str().filter(|reason| !reason.is_empty() && !matches!(Stop::read(reason), Ok(Stop::Done)))
}
