//! Why an attempt failed, and what a server's complaint means for the next one.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text;

/// Each message continues a sentence that starts with the model's name.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    /// No connection could be made, for this cause.
    Unreachable(String),
    /// Another attempt may well work.
    Passing(String),
    /// Another attempt would fare no better.
    Lasting(String),
    /// No request can be signed. This message is a whole one.
    NoCredentials(String),
    /// The answer is not in this protocol at all.
    Foreign,
    Complaint(Complaint),
    TimedOut,
}

/// An error in the server's own words, sent as the response or in the middle of a stream.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Complaint {
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    pub message: String,
    /// The message with its type, code and parameter, in lower case.
    clues: String,
    should_retry: Option<bool>,
    /// What the model wrote, when that is what the server could not use.
    generation: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Throttled,
    Passing,
    BadKey,
    NoCredit,
    UnknownModel,
    WrongAddress,
    Filtered,
    /// The model wrote a tool call that the server could not read or would not accept.
    MalformedCall,
    TooLong,
    BadRequest,
}

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit_balance",
    "credit balance",
    "spend_limit",
    "usage_limit_exceeded",
    "specified api usage limits",
    "key limit exceeded",
    "budget limit exceeded",
    "budget_exceeded",
];
const BAD_KEY: &[&str] =
    &["authentication_error", "invalid_api_key", "api key not valid", "valid api key", "key expired"];
const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "invalid_model",
    "invalid model",
    "unknown model",
    "not a valid model",
    "model not exist",
    "model_decommissioned",
    "deploymentnotfound",
    "model identifier is invalid",
];
/// In the words of Groq, Ollama, llama.cpp, Gemini, Bedrock and Cohere, which gateways pass on.
const MALFORMED_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "failed to call a function",
    "tool call validation failed",
    "error parsing tool call",
    "failed to parse tool call",
    "malformed_function_call",
    "invalid sequence as part of tooluse",
    "invalid_tool_generation",
    "invalid tool generation",
];
const TOO_LONG: &[&str] =
    &["context_length", "context length", "context window", "context size", "prompt is too long", "request too large"];

impl Failure {
    pub fn cut() -> Self {
        Self::Passing("broke off its reply: the stream was cut before its end".into())
    }

    pub fn broke_off(reason: &str) -> Self {
        Self::Passing(format!("broke off its reply (reason: {})", text::excerpt(reason, 200)))
    }

    pub fn too_large(limit_bytes: usize) -> Self {
        Self::Lasting(format!("sent a reply of more than {} MiB; set `max_tokens` in `params`", limit_bytes >> 20))
    }

    pub fn in_stream(error: &Value) -> Self {
        Self::Complaint(Complaint::from_json(error))
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::cut() } else { Self::Passing(format!("sent a reply that cannot be read ({error})")) }
    }
}

impl Complaint {
    pub fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let body = String::from_utf8_lossy(body);
        let mut complaint = match serde_json::from_str(&text::mend_surrogates(&body)) {
            Ok(json) => Self::from_json(&json),
            // A gateway's page says no more than its status.
            Err(_) if body.trim_start().starts_with('<') => Self::default(),
            Err(_) => Self::from_json(&body.into()),
        };
        if let Some(location) = header("location") {
            complaint.message = format!("redirected to {}", location.split('?').next().unwrap_or_default());
        }
        let date =
            |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
        let retry_after = header("retry-after-ms")
            .and_then(|text| seconds(text, 0.001))
            .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| date(text))))
            .or(complaint.retry_after);
        let should_retry = header("x-should-retry").and_then(|text| text.parse().ok());
        Self { status: Some(status), retry_after, should_retry, ..complaint }
    }

    /// Gemini wraps the error in a list, Mistral leaves out the wrapper, and Ollama sends a bare string.
    fn from_json(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = error.get("message").or(error.get("detail")).unwrap_or(error);
        let mut message = said.as_str().map_or_else(|| said.to_string(), String::from);
        // OpenRouter's own message is only "Provider returned error".
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let (details, metadata) = (&error["details"], &error["metadata"]);
        let clues = format!(
            "{message} {} {} {} {details} {}",
            error["type"], error["code"], error["param"], metadata["reason"]
        );
        // Gemini and OpenRouter say in the body how long to wait.
        let delay = details.as_array().into_iter().flatten().find_map(|detail| detail["retryDelay"].as_str());
        let delay = delay.or(metadata["headers"]["Retry-After"].as_str());
        let retry_after = delay.and_then(|delay| seconds(delay.trim_end_matches('s'), 1.0));
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let generation = match &error["failed_generation"] {
            Value::Null => String::new(),
            written => written.as_str().map_or_else(|| written.to_string(), String::from),
        };
        Self { status, retry_after, clues: clues.to_lowercase(), message, generation, ..Self::default() }
    }

    /// What the model wrote, or else the server's words, which often quote it.
    pub fn generation(&self) -> &str {
        if self.generation.trim().is_empty() { &self.message } else { &self.generation }
    }

    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.clues.contains(word))
    }

    /// Whether `field` is there as a word of its own.
    pub fn names(&self, field: &str) -> bool {
        self.clues.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == field)
    }

    pub fn meaning(&self) -> Meaning {
        let meaning = match self.status {
            Some(401) => Meaning::BadKey,
            // OpenRouter holds credit back for the requests in flight, and frees it as they end.
            Some(402) if self.mentions(&["in_flight_budget", "in-flight requests"]) => Meaning::Throttled,
            Some(402) => Meaning::NoCredit,
            // This comes first, since the message may quote any words of the model's.
            status if status != Some(429) && self.mentions(MALFORMED_CALL) => Meaning::MalformedCall,
            _ if self.mentions(NO_CREDIT) => Meaning::NoCredit,
            Some(300..=399 | 405 | 407) => Meaning::WrongAddress,
            Some(413) => Meaning::TooLong,
            _ if self.mentions(TOO_LONG) => Meaning::TooLong,
            Some(429) => Meaning::Throttled,
            _ if self.mentions(UNKNOWN_MODEL) => Meaning::UnknownModel,
            Some(408 | 409 | 500 | 502..) => Meaning::Passing,
            _ if self.mentions(&["content_filter", "_policy", "invalid_prompt", "flagged"]) => Meaning::Filtered,
            Some(403) => Meaning::BadKey,
            _ if self.mentions(BAD_KEY) => Meaning::BadKey,
            Some(404) if self.mentions(&["model", "no endpoints"]) => Meaning::UnknownModel,
            Some(404) => Meaning::WrongAddress,
            None if self.mentions(&["rate_limit"]) => Meaning::Throttled,
            None if !self.mentions(&["invalid_request"]) => Meaning::Passing,
            _ => Meaning::BadRequest,
        };
        match (meaning, self.should_retry) {
            (Meaning::Passing | Meaning::Throttled, Some(false)) => Meaning::BadRequest,
            (Meaning::BadRequest, Some(true)) => Meaning::Passing,
            _ => meaning,
        }
    }
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()
}
