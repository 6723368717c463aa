//! The user's own `config.yaml`: named endpoints, prices and the studio's settings.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};

use crate::home::Home;
use crate::suite::{self, ModelId};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Each name can stand before the slash in a model's name.
    #[serde(deserialize_with = "empty_if_null")]
    pub endpoints: IndexMap<String, NamedEndpoint>,
    #[serde(deserialize_with = "empty_if_null")]
    pub prices: IndexMap<ModelId, Price>,
    /// The keys of each of the studio's actions, in place of its default ones.
    #[serde(deserialize_with = "empty_if_null")]
    pub keys: IndexMap<String, Keys>,
    pub mouse: bool,
    pub theme: Theme,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedEndpoint {
    #[serde(alias = "base_url", alias = "baseUrl")]
    pub url: String,
    #[serde(default)]
    pub protocol: Protocol,
    /// The variable that holds the key, which is never in the file itself.
    #[serde(alias = "keyEnv")]
    pub key_env: Option<String>,
    /// The header that carries the bare key, in place of the protocol's usual one.
    #[serde(alias = "keyHeader")]
    pub key_header: Option<String>,
    #[serde(default)]
    pub headers: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Chat,
    Responses,
    Anthropic,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// As `input` when unset, and so is `cache_write`.
    #[serde(alias = "cacheRead")]
    pub cache_read: Option<f64>,
    #[serde(alias = "cacheWrite")]
    pub cache_write: Option<f64>,
}

/// One key or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WrittenKeys")]
pub struct Keys(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key such as ctrl+r, or a list of keys")]
enum WrittenKeys {
    Name(String),
    Digit(u8),
    List(Vec<Keys>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    #[default]
    Auto,
    Light,
    Dark,
}

impl Config {
    pub fn path(home: &Home) -> PathBuf {
        home.config.join("config.yaml")
    }

    /// A missing or empty file gives the defaults.
    pub fn load(home: &Home) -> Result<Self> {
        let path = Self::path(home);
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = suite::read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        // No excerpt, since the line at fault may be a key that someone pasted in.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let read: Option<Self> = serde_saphyr::from_str_with_options(text, options).map_err(|e| anyhow!("{e}"))?;
        let config = read.unwrap_or_default();
        config.validate()?;
        Ok(config)
    }

    fn validate(&self) -> Result<()> {
        for (name, endpoint) in &self.endpoints {
            if name.is_empty() || name.contains(['/', ' ']) || name.eq_ignore_ascii_case("builtin") {
                bail!("`{name}` cannot name an endpoint; use one word without a slash, other than `builtin`");
            }
            let is_variable = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !endpoint.key_env.iter().all(is_variable) {
                bail!("`key_env` of `{name}` takes the name of a variable, such as WORK_API_KEY, and not the key");
            }
        }
        for (model, price) in &self.prices {
            let rates = [Some(price.input), Some(price.output), price.cache_read, price.cache_write];
            if !rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0) {
                bail!("the prices of `{model}` must be 0 or more, in dollars per million tokens");
            }
        }
        Ok(())
    }
}

/// A section whose entries are all commented out reads as null.
fn empty_if_null<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(section: D) -> Result<T, D::Error> {
    Option::deserialize(section).map(Option::unwrap_or_default)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoints: IndexMap::new(),
            prices: IndexMap::new(),
            keys: IndexMap::new(),
            mouse: true,
            theme: Theme::Auto,
        }
    }
}

impl From<WrittenKeys> for Keys {
    fn from(written: WrittenKeys) -> Self {
        Self(match written {
            WrittenKeys::Name(name) => vec![name],
            WrittenKeys::Digit(digit) => vec![digit.to_string()],
            WrittenKeys::List(list) => list.into_iter().flat_map(|keys| keys.0).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_file_gives_the_defaults() {
        for text in ["", "# nothing yet\n", "endpoints:\nprices:\n"] {
            assert_eq!(Config::parse(text).unwrap(), Config::default());
        }
    }

    #[test]
    fn keys_are_text_however_they_look() {
        let config = Config::parse("keys: {copy: y, history: 3, run: [n, ctrl+r]}\nmouse: false\ntheme: dark").unwrap();
        let keys: Vec<String> = config.keys.values().map(|keys| keys.0.join(" ")).collect();
        assert_eq!(keys, ["y", "3", "n ctrl+r"]);
        assert_eq!((config.mouse, config.theme), (false, Theme::Dark));
    }

    #[test]
    fn mistakes_are_named_without_quoting_a_key() {
        for (text, expected) in [
            ("mouse: true\nthem: dark", "line 2"),
            ("endpoints:\n  work: {url: 'http://x', api_key: sk-secret}", "key_env"),
            ("endpoints:\n  work: {url: 'http://x', key_env: sk-secret}", "name of a variable"),
            ("prices:\n  a/b: {input: -1, output: 2}", "0 or more"),
            ("prices:\n  gpt: {input: 1, output: 2}", "provider/name"),
        ] {
            let message = Config::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("sk-secret"), "{message}");
        }
    }
}
