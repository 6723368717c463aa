//! An agent behind a URL.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::strings_and_keys;
use super::{WebAddress, credentials};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HttpAgent {
    pub address: WebAddress,
    /// A template for the request body, in place of OpenAI-style messages.
    #[serde(serialize_with = "credentials::serialize_body")]
    pub body: Option<Value>,
    /// JSON paths into the response.
    pub reply_path: Option<String>,
    pub tool_calls_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources_path: Option<String>,
}

impl HttpAgent {
    /// The variables that Etude itself gives a value in each request.
    pub const OWN_NAMES: [&str; 6] = ["conversation_id", "message", "user_msg", "messages", "tools", "prompt"];

    /// The texts of `body` that are filled in, its keys among them.
    pub fn body_templates(&self) -> Vec<&str> {
        self.body.iter().flat_map(strings_and_keys).collect()
    }
}
