//! An agent behind a URL.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::{placeholders, strings_and_keys};
use super::{WebAddress, masking};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HttpAgent {
    pub address: WebAddress,
    /// A template for the request body, in place of OpenAI-style messages.
    #[serde(serialize_with = "masking::serialize_body")]
    pub body: Option<Value>,
    /// JSON paths into the response.
    pub reply_path: Option<String>,
    pub tool_calls_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources_path: Option<String>,
    /// With it, `body` only adds to the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<AgentProtocol>,
    /// Where each event of a stream has its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<AgentSession>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentProtocol {
    Openai,
    AgUi,
    Vercel,
    A2a,
}

/// A request that is made once for each conversation, before its first message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentSession {
    pub address: WebAddress,
    #[serde(serialize_with = "masking::serialize_body")]
    pub body: Option<Value>,
    /// Without it, the request is made only for its cookies.
    pub id_path: Option<String>,
}

impl HttpAgent {
    /// The variables that Etude itself gives a value in each request.
    pub const OWN_NAMES: [&str; 6] = ["conversation_id", "message", "user_msg", "messages", "tools", "prompt"];

    /// One more, once a `session` has given it.
    pub const SESSION_ID: &str = "session_id";

    /// Where its session and its messages are posted, each with the texts of its `body` that are filled in.
    pub fn requests(&self) -> impl Iterator<Item = Posting<'_>> {
        let session = self.session.as_ref().map(|session| (&session.address, &session.body, false));
        let has_id = self.session.as_ref().is_some_and(|session| session.id_path.is_some());
        session.into_iter().chain([(&self.address, &self.body, has_id)]).map(|(address, body, has_session_id)| {
            Posting { address, body: body.iter().flat_map(strings_and_keys).collect(), has_session_id }
        })
    }

    /// Every text that is filled in.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        self.requests().flat_map(|request| request.address.templates().chain(request.body))
    }

    /// Whether `{{session_id}}` stands in the place of a credential, as in `Authorization`.
    pub fn session_id_is_credential(&self) -> bool {
        masking::masked_in(self).iter().any(|place| Self::uses_session_id(place))
    }

    pub(super) fn uses_session_id(template: &str) -> bool {
        placeholders(template).any(|placeholder| placeholder.root() == Self::SESSION_ID)
    }
}

/// One of an agent's two requests.
pub struct Posting<'a> {
    pub address: &'a WebAddress,
    /// With its keys.
    pub body: Vec<&'a str>,
    pub has_session_id: bool,
}
