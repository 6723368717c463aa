//! A URL with its headers. Credentials that were typed into either are neither shown nor stored.

use std::fmt;

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::template::{Vars, substitute, substitute_escaped};
use crate::secrets::MASK;

/// All but the characters that mean nothing anywhere in a URL.
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WebAddress {
    pub url: String,
    /// As written: `${VARIABLES}` are expanded only when a request is sent.
    pub headers: IndexMap<String, String>,
}

impl WebAddress {
    /// The texts that may hold variables.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.url).chain(self.headers.values()).map(String::as_str)
    }

    /// The scheme, host and port as written, and the rest of the URL.
    pub fn server_and_path(&self) -> (&str, &str) {
        let host = self.url.find('/').filter(|&at| self.url[at..].starts_with("//")).map_or(0, |at| at + 2);
        self.url.split_at(self.url[host..].find(['/', '?', '#']).map_or(self.url.len(), |end| host + end))
    }

    /// With the variables that choose the server filled in. Only declared ones may, since the user is asked about it.
    pub fn on_server(&self, declared: &Vars) -> Self {
        let (server, path) = self.server_and_path();
        Self { url: format!("{}{path}", substitute(server, declared)), headers: self.headers.clone() }
    }

    /// The URL to call, with the variables in its path and query escaped.
    pub fn filled_url(&self, vars: &Vars) -> String {
        let (server, path) = self.server_and_path();
        format!("{server}{}", substitute_escaped(path, vars, |value| utf8_percent_encode(value, IN_URL).to_string()))
    }

    /// A header is one line of ASCII, whatever a variable holds.
    pub fn filled_header(template: &str, vars: &Vars) -> String {
        substitute_escaped(template, vars, |value| utf8_percent_encode(value, CONTROLS).to_string()).into_owned()
    }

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
