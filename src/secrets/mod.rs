//! The one masker. It knows this process's secrets by value, and puts [`MASK`] in their place in whatever is stored
//! or shown. Checks read the words as they were said, and requests are sent as they were written.

mod env_file;
mod references;
mod stream;
mod typed;
mod variables;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use env_file::{env_file_entries, in_env_file, read_env_file};
pub use references::{expand, variables_in};
pub use stream::Stream;
pub use typed::{Typed, is_unmistakable, was_masked};
pub use variables::{in_environment, only_in_env_file, read_for_server, read_server, read_variable};

pub const MASK: &str = "[key]";

/// All but the characters that mean nothing anywhere in a URL.
pub const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The longest come first, since one secret may be part of another.
static SECRETS: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

struct Secret {
    text: String,
    /// As it stands inside a JSON string.
    escaped: String,
    is_guarded: bool,
    /// How many [`Held`] keep it, unless it is kept for good.
    holds: Option<usize>,
}

/// Has a secret masked until it is dropped. Every text is searched for every secret, so they must not pile up.
pub struct Held(Vec<String>);

impl Held {
    /// Nothing, unless the cookie's name or its long, opaque value suggests a credential.
    pub fn cookie(name: &str, value: &str) -> Option<Self> {
        let lower = name.to_lowercase();
        let is_named = typed::sign_of(name) >= typed::Sign::Hint
            || lower.ends_with("sid")
            || ["sess", "auth_", "login", "remember", "csrf", "xsrf"].iter().any(|part| lower.contains(part));
        let is_opaque =
            value.len() >= 20 && value.contains(|c: char| c.is_ascii_digit()) && !value.contains(['@', ' ']);
        let forms = forms_of(value).filter(|_| is_named || is_opaque)?;
        let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
        for text in &forms {
            entry(&mut secrets, text).holds.iter_mut().for_each(|holds| *holds += 1);
        }
        Some(Self(forms))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        SECRETS.write().unwrap_or_else(PoisonError::into_inner).retain_mut(|secret| {
            if let Some(holds) = secret.holds.as_mut().filter(|_| self.0.contains(&secret.text)) {
                *holds -= 1;
            }
            secret.holds != Some(0)
        });
    }
}

/// Who is going to read a text.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    People,
    /// Stored data that may be sent again, in which an address that is only an example has to stay as it is.
    Resending,
    Models,
}

fn known() -> RwLockReadGuard<'static, Vec<Secret>> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Local servers are given keys such as `none` or `anything`, which an agent may well say.
pub fn is_placeholder(value: &str) -> bool {
    value.len() < 8 || (value.len() < 16 && value.chars().all(|c| c.is_ascii_alphabetic()))
}

/// Any word might stand in a secret, but a plain word or a short number is taken not to.
pub fn may_be_part_of_one(word: &str) -> bool {
    let is_mixed = word.contains(char::is_alphabetic) && !word.chars().all(char::is_alphabetic);
    is_mixed || !is_placeholder(word) || typed::KEY_PREFIXES.iter().any(|prefix| word.eq_ignore_ascii_case(prefix))
}

/// The secret in a variable or header, without the quotes and scheme that it was pasted with.
pub fn core(value: &str) -> Option<&str> {
    Some(bare(value)).filter(|value| !is_placeholder(value))
}

fn bare(value: &str) -> &str {
    let value = value.trim_matches(|c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\''));
    let is_scheme = |word: &str| typed::SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    value.split_once(' ').filter(|(first, _)| is_scheme(first)).map_or(value, |(_, rest)| rest.trim())
}

/// Has `value` masked from now on.
pub fn remember(value: &str) {
    add(value, false);
}

/// As [`remember`], for a key that is meant for one server alone, and so is kept from every model as well.
pub fn guard(value: &str) {
    add(value, true);
}

/// Every child inherits the environment, and may print any of it.
pub fn remember_environment() {
    for (name, value) in std::env::vars_os() {
        value.to_str().into_iter().for_each(|value| remember_if_secret(&name.to_string_lossy(), value));
    }
}

/// Whether a variable has a credential's name, or holds a well-known key.
pub fn is_secret(name: &str, value: &str) -> bool {
    typed::sign_of(name) >= typed::Sign::Key || typed::has_the_shape_of_a_key(value)
}

fn remember_if_secret(name: &str, value: &str) {
    if is_secret(name, value) {
        remember(value);
    }
}

fn add(value: &str, is_guarded: bool) {
    let plain = bare(value);
    if known().iter().any(|secret| secret.text == plain && secret.is_guarded >= is_guarded && secret.holds.is_none()) {
        return;
    }
    let Some(forms) = forms_of(value) else { return };
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    for text in &forms {
        let secret = entry(&mut secrets, text);
        (secret.is_guarded, secret.holds) = (secret.is_guarded || is_guarded, None);
    }
}

fn entry<'a>(secrets: &'a mut Vec<Secret>, text: &str) -> &'a mut Secret {
    let at = secrets.iter().position(|secret| secret.text == text).unwrap_or_else(|| {
        let at = secrets.partition_point(|secret| secret.text.len() >= text.len());
        secrets
            .insert(at, Secret { text: text.into(), escaped: json_escaped(text), is_guarded: false, holds: Some(0) });
        at
    });
    &mut secrets[at]
}

/// Each different way in which the secret in `value` may be written, if it has one.
fn forms_of(value: &str) -> Option<Vec<String>> {
    let is_server = |value: &str| value.split_once("://").is_some_and(|(_, server)| is_bare_server(server));
    let plain = core(value).filter(|value| !is_server(value))?;
    // A server repeats a key in the form in which it got it, or the one in which it read it.
    let encoded = utf8_percent_encode(plain, IN_URL).to_string();
    let decoded = percent_decode_str(plain).decode_utf8_lossy().into_owned();
    let mut forms = Vec::new();
    for text in [plain.into(), json_escaped(plain), encoded, decoded] {
        if !is_placeholder(&text) && !forms.contains(&text) {
            forms.push(text);
        }
    }
    Some(forms)
}

/// A host and port with no login, path or query, any of which could be a secret.
fn is_bare_server(server: &str) -> bool {
    server.trim_end_matches('/').chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Mask before shortening a text, or part of a secret is left.
pub fn mask(text: impl Into<String>) -> String {
    Audience::People.mask(text.into())
}

/// A server's complaint is no loss to over-mask, so even the short ones of the credentials that it was `sent` go.
pub fn mask_complaint(text: &str, sent: &[String]) -> String {
    const SHORTEST: usize = 5;
    let sent = sent.iter().map(|value| bare(value)).filter(|value| value.len() >= SHORTEST);
    sent.fold(mask(text), |text, value| text.replace(value, MASK))
}

/// The start of a text that may hold a secret.
pub fn excerpt(text: &str, limit: usize) -> String {
    crate::text::excerpt(&mask(text), limit)
}

/// JSON's escapes could hide a secret, so it is masked before it is written out.
pub fn excerpt_json(value: &Value, limit: usize) -> String {
    crate::text::excerpt(&masked(value).to_string(), limit)
}

/// `data` as it may be stored or shown. It is borrowed when there is nothing to mask.
pub fn masked<T: Clone + Serialize + DeserializeOwned>(data: &T) -> Cow<'_, T> {
    Audience::People.masked(data)
}

/// As [`masked`], but only for the secrets whose values are known.
pub fn for_resending<T: Clone + Serialize + DeserializeOwned>(data: &T) -> Cow<'_, T> {
    Audience::Resending.masked(data)
}

/// `data` as a model may be sent it, which is without the keys given to [`guard`].
pub fn for_models<T: Clone + Serialize + DeserializeOwned>(data: &T) -> Cow<'_, T> {
    Audience::Models.masked(data)
}

impl Audience {
    fn is_denied(self, secret: &Secret) -> bool {
        self != Self::Models || secret.is_guarded
    }

    fn mask(self, mut text: String) -> String {
        for secret in known().iter().filter(|secret| self.is_denied(secret)) {
            if text.contains(&secret.text) {
                text = text.replace(&secret.text, MASK);
            }
        }
        match self {
            Self::People if passwords_in(&text).next().is_some() => {
                replace(&text, passwords_in(&text), |_| MASK.into())
            }
            _ => text,
        }
    }

    fn mask_json(self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(name, field)| (self.mask(name), self.mask_json(field))).collect()
            }
            other => other,
        }
    }

    /// Going through JSON reaches every text, so a new field cannot be overlooked. One search of it settles the usual
    /// case, in which there is no secret.
    fn masked<T: Clone + Serialize + DeserializeOwned>(self, data: &T) -> Cow<'_, T> {
        let json = serde_json::to_string(data).unwrap_or_default();
        let holds_one = known().iter().any(|secret| self.is_denied(secret) && json.contains(&secret.escaped))
            || (self == Self::People && passwords_in(&json).next().is_some());
        let copy = || serde_json::from_value(self.mask_json(serde_json::to_value(data).ok()?)).ok();
        holds_one.then(copy).flatten().map_or(Cow::Borrowed(data), Cow::Owned)
    }
}

/// The places of the passwords in addresses such as `postgres://user:password@host`.
fn passwords_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends_server = |c: char| !c.is_ascii_graphic() || matches!(c, '/' | '?' | '#' | '"' | '\\' | '<' | '>');
    // Few texts hold an address, and `contains` is the quickest way to tell.
    let text = if text.contains("://") { text } else { "" };
    text.match_indices("://").filter_map(move |(at, mark)| {
        let start = at + mark.len();
        let (login, _) = text[start..].split(ends_server).next()?.rsplit_once('@')?;
        let (user, password) = login.split_once(':')?;
        let is_open = ["", MASK, "password", "PASSWORD"].contains(&password) || password.starts_with("${");
        (!is_open).then(|| start + user.len() + 1..start + login.len())
    })
}

/// `places` are in order and do not overlap.
fn replace(text: &str, places: impl Iterator<Item = Range<usize>>, mut by: impl FnMut(&str) -> String) -> String {
    let (mut replaced, mut from) = (String::new(), 0);
    for place in places {
        replaced += &text[from..place.start];
        from = place.end;
        replaced += &by(&text[place]);
    }
    replaced + &text[from..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_every_form_and_place() {
        remember("Token a\"b/c+d=0001");
        let said = json!({"a\"b/c+d=0001": ["a%22b%2Fc%2Bd%3D0001", r#"{"k": "a\"b/c+d=0001"}"#, "db://u:p@ss@h/x"]});
        assert_eq!(*masked(&said), json!({MASK: [MASK, r#"{"k": "[key]"}"#, "db://u:[key]@h/x"]}));
        assert!(matches!(for_models(&said), Cow::Borrowed(_)));
    }

    #[test]
    fn data_without_a_secret_is_not_copied() {
        guard("sk-guarded-0002");
        let harmless = json!(["https://shop.example:8080/a@b", "http://h:1", "ines@shop.example", "db://u:[key]@h"]);
        assert!(matches!(masked(&harmless), Cow::Borrowed(_)));
        assert_eq!(*for_models(&json!("sk-guarded-0002")), MASK);
    }
}
