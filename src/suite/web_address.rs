//! A URL with its headers. Credentials that were typed into either are neither shown nor stored.

use std::fmt;

use indexmap::IndexMap;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::secrets::MASK;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WebAddress {
    pub url: String,
    /// As written: `${VARIABLES}` are expanded only when a request is sent.
    pub headers: IndexMap<String, String>,
}

impl WebAddress {
    pub fn shown_headers(&self) -> IndexMap<&str, &str> {
        let is_safe = |name: &str, value: &str| value.contains("${") || !names_a_credential(name);
        self.headers.iter().map(|(name, value)| (&**name, if is_safe(name, value) { value } else { MASK })).collect()
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "code", "cookie", "key", "pass", "secret", "sig", "token"].iter().any(|word| name.contains(word))
}

impl fmt::Display for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let login = place.split('/').nth(2).and_then(|authority| authority.rsplit_once('@'));
        f.write_str(&login.map_or_else(|| place.into(), |(login, _)| place.replacen(&format!("{login}@"), "", 1)))?;
        for (at, pair) in query.split_terminator('&').enumerate() {
            f.write_str(if at == 0 { "?" } else { "&" })?;
            match pair.split_once('=') {
                Some((name, _)) if names_a_credential(name) => write!(f, "{name}={MASK}")?,
                _ => f.write_str(pair)?,
            }
        }
        Ok(())
    }
}

/// A stored address is never called: replays and resumed runs take theirs from the present files.
impl Serialize for WebAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("WebAddress", 2)?;
        fields.serialize_field("url", &self.to_string())?;
        fields.serialize_field("headers", &self.shown_headers())?;
        fields.end()
    }
}
