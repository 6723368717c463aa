//! Why a model stopped. Gateways pass one vendor's reasons on in another's protocol, so one table reads them all.

use crate::text::excerpt;
use crate::transcript::Ending;

/// The reasons given to a logged request that failed, and to one whose reply the log lacks.
pub(super) const FAILED: &str = "error";
pub(super) const UNRECORDED: &str = "reply not recorded";
/// This one is followed by the key of a log that reports a failure.
pub(super) const REPORTED: &str = "failure in ";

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
    #[error("gave a reply that the log does not have")]
    Unrecorded,
    #[error("or its application failed, as the log says under `{0}`")]
    Reported(String),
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
const BROKEN_OFF: &[&str] = &[
    "error",
    "failed",
    "abort",
    "aborted",
    "cancelled",
    "canceled",
    "timeout",
    "timed_out",
    "truncated",
    "max_steps",
    "max_turns",
    "max_iterations",
    "pause_turn",
    "insufficient_system_resource",
];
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
            _ if let Some(key) = written.strip_prefix(REPORTED) => Err(Unfinished::Reported(excerpt(key, 60))),
            reason if DONE.contains(&reason) => Ok(Self::Done),
            reason if LENGTH.contains(&reason) => Ok(Self::Length),
            _ if has_any(MALFORMED) => Ok(Self::MalformedCall),
            _ if has_any(REFUSED) => Ok(Self::Refused),
            reason if BROKEN_OFF.contains(&reason) || reason.ends_with("_error") => {
                Err(Unfinished::BrokenOff(excerpt(written, 200)))
            }
            UNRECORDED => Err(Unfinished::Unrecorded),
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
