//! A URL with its headers. Credentials that were typed into either are neither shown nor stored.

use std::fmt;

use anyhow::Result;
use indexmap::IndexMap;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::masking::{masked_in, masking};
use super::template::{Vars, substitute, substitute_escaped};
use crate::secrets::{self, IN_URL};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WebAddress {
    /// As written, like the headers: `${VARIABLES}` are expanded only when a request is sent.
    pub url: String,
    pub headers: IndexMap<String, String>,
}

impl WebAddress {
    /// `None` unless it is an http:// or https:// address.
    pub fn parse(url: &str) -> Option<reqwest::Url> {
        reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }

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

    /// The URL to call, with each value escaped for its place. `read` is given the name of an environment variable,
    /// and whether it only says where the server is.
    pub fn filled_url(&self, vars: &Vars, read: impl Fn(&str, bool) -> Result<String>) -> Result<String> {
        let escape = |value: &str| utf8_percent_encode(value, IN_URL).to_string();
        let escaped = |text| secrets::expand(text, |name| Ok(escape(&read(name, false)?)));
        let (server, rest) = self.server_and_path();
        let (login, host) = server.split_at(server.rfind('@').unwrap_or(0));
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let server = escaped(login)? + &secrets::expand(host, |name| read(name, true))?;
        // The environment comes first, so that a variable's value cannot name a part of it.
        let rest = secrets::expand(path, |name| read(name, false))? + &escaped(query)?;
        Ok(server + &substitute_escaped(&rest, vars, escape))
    }

    /// A header is one line of ASCII, whatever a variable holds.
    pub fn filled_header(template: &str, vars: &Vars) -> String {
        substitute_escaped(template, vars, |value| utf8_percent_encode(value, CONTROLS).to_string()).into_owned()
    }

    pub fn shown_headers(&self) -> IndexMap<&str, String> {
        self.headers.iter().map(|(name, value)| (name.as_str(), masking(|typed| typed.header(name, value)))).collect()
    }

    /// Those that were typed into it, which may hold `{{variables}}`.
    pub fn credentials(&self) -> Vec<String> {
        masked_in(self)
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&masking(|typed| typed.url(&self.url)))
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
