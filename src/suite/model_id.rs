//! A model's name: `provider/name`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ModelId {
    /// A preset such as `openai`, or an endpoint named in the user's config file.
    pub provider: String,
    /// May hold slashes of its own.
    pub name: String,
}

impl ModelId {
    pub fn is_builtin(&self) -> bool {
        self.provider == "builtin"
    }

    /// Local models are slow, free, and serve one conversation at a time.
    pub fn is_local(&self) -> bool {
        self.is_builtin() || self.provider == "ollama"
    }
}

impl FromStr for ModelId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => {
                Ok(Self { provider: provider.to_ascii_lowercase(), name: name.into() })
            }
            _ => Err(format!("`{text}` is not a model: write provider/name, such as ollama/llama3.2")),
        }
    }
}

impl TryFrom<String> for ModelId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ModelId> for String {
    fn from(id: ModelId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}
