//! The two shapes of every response: `{data, meta}` and `{error, meta}`.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::secrets;
use crate::suite::Problems;
use crate::text::{Notation, inert};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Response")]
pub(super) struct Success<T> {
    data: T,
    meta: Meta,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ErrorResponse {
    error: ApiError,
    meta: Meta,
}

#[derive(Serialize, JsonSchema)]
struct Meta {
    request_id: String,
    /// RFC 3339, in UTC.
    timestamp: String,
    /// Always true.
    test_mode: bool,
    /// On errors.
    #[serde(skip_serializing_if = "Option::is_none")]
    docs_url: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(super) struct ApiError {
    pub code: Code,
    pub message: String,
    pub status: u16,
    pub details: Box<Details>,
    /// Seconds, as in the `Retry-After` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(super) struct Details {
    /// The field of the first issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub issues: Vec<Issue>,
    /// The stored run, if one had begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(super) struct Issue {
    /// Such as `scenarios[0].persona.name`. Empty for the body as a whole.
    pub field: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Code {
    Unauthorized,
    AgentNotTrusted,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    IdempotencyKeyInUse,
    IdempotencyKeyReused,
    PayloadTooLarge,
    ValidationError,
    RateLimited,
    InternalError,
    LlmUnavailable,
    AgentUnavailable,
}

/// What goes into `meta` for one request.
#[derive(Clone)]
pub(super) struct Envelope {
    pub request_id: String,
    host: Option<Authority>,
}

/// A response, ready to be sent or stored.
pub(super) struct Sealed {
    pub status: u16,
    pub body: String,
    pub retry_after: Option<u64>,
    pub is_replay: bool,
}

impl ApiError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let status = match code {
            Code::Unauthorized => 401,
            Code::AgentNotTrusted => 403,
            Code::NotFound => 404,
            Code::MethodNotAllowed => 405,
            Code::RequestTimeout => 408,
            Code::IdempotencyKeyInUse | Code::IdempotencyKeyReused => 409,
            Code::PayloadTooLarge => 413,
            Code::ValidationError => 422,
            Code::RateLimited => 429,
            Code::InternalError => 500,
            Code::LlmUnavailable | Code::AgentUnavailable => 503,
        };
        Self { code, message: message.into(), status, details: Box::default(), retry_after: None }
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::with_issues(vec![Issue { field: field.into(), message: message.into() }])
    }

    fn with_issues(issues: Vec<Issue>) -> Self {
        let Issue { field, message } = &issues[0];
        let message = if field.is_empty() { message.clone() } else { format!("{field}: {message}") };
        let details = Details { field: Some(field.clone()), issues, run_id: None }.into();
        Self { details, ..Self::new(Code::ValidationError, message) }
    }
}

impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        let issues = problems.0.into_iter().map(|problem| Issue {
            message: [Some(problem.message), problem.help].into_iter().flatten().collect::<Vec<_>>().join("; "),
            field: problem.field,
        });
        Self::with_issues(issues.collect())
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("a request failed: {error:#}");
        Self::new(Code::InternalError, secrets::mask(format!("{error:#}")))
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl Envelope {
    pub fn new(headers: &HeaderMap) -> Self {
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        Self { request_id: format!("req_{:024x}", fastrand::u128(..1 << 96)), host }
    }

    pub fn success(&self, data: impl Serialize) -> Sealed {
        Sealed::new(200, &Success { data, meta: self.meta(None) })
    }

    pub fn error(&self, error: ApiError) -> Sealed {
        let origin = self.host.as_ref().map(|host| format!("http://{host}")).unwrap_or_default();
        let (status, retry_after, meta) = (error.status, error.retry_after, self.meta(Some(origin + "/docs#errors")));
        Sealed { retry_after, ..Sealed::new(status, &ErrorResponse { error, meta }) }
    }

    fn meta(&self, docs_url: Option<String>) -> Meta {
        let timestamp = format!("{:.3}", jiff::Timestamp::now());
        Meta { request_id: self.request_id.clone(), timestamp, test_mode: true, docs_url }
    }
}

impl Sealed {
    fn new(status: u16, body: &impl Serialize) -> Self {
        let body = serde_json::to_string(body).expect("responses have string keys only");
        // It is often printed as it comes, by curl in a terminal or a CI job.
        let body = inert(&body, Notation::Json).into_owned();
        Self { status, body, retry_after: None, is_replay: false }
    }
}

impl IntoResponse for Sealed {
    fn into_response(self) -> Response {
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(self.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        if self.is_replay {
            headers.insert("idempotency-replay", HeaderValue::from_static("true"));
        }
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        (status, headers, self.body).into_response()
    }
}
