//! Finds the credentials that were typed into a file, by where they stand.
//!
//! What it hides depends on the text alone, never on the environment. A stored agent thus has the same version and
//! fingerprints as its files, on any machine.

use std::sync::LazyLock;

use heck::ToSnakeCase;
use regex::Regex;
use serde_json::Value;

use super::{MASK, core, passwords_in, replace, variables_in};

pub(super) const SCHEMES: [&str; 4] = ["bearer", "basic", "token", "api-key"];
/// How the keys of well-known services begin.
const KEY_PREFIXES: [&str; 12] =
    ["sk-", "sk_", "rk_", "gsk_", "xai-", "hf_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AKIA", "AIza"];

/// Each method returns its text with the credentials masked, and adds them to `found`.
#[derive(Default)]
pub struct Typed {
    /// These may hold `{{variables}}`.
    pub found: Vec<String>,
}

impl Typed {
    /// A web address loses its login altogether, unless that names a variable.
    pub fn url(&mut self, url: &str) -> String {
        let login = url.split('?').next().and_then(|place| place.split('/').nth(2)?.rsplit_once('@'));
        match login.map(|(login, _)| login).filter(|login| !reads_environment(login)) {
            Some(login) => {
                self.found.push(login.split_once(':').map_or(login, |(_, password)| password).into());
                self.address(&url.replacen(&format!("{login}@"), "", 1), |_| true)
            }
            None => self.address(url, |_| true),
        }
    }

    pub fn header(&mut self, name: &str, value: &str) -> String {
        if may_carry_a_secret(name) { self.hide(value) } else { self.text(value) }
    }

    /// Data such as a request's body, which stands under the key `name`.
    pub fn field(&mut self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) if text.contains("{{") && names_a_secret(name) => {
                self.found.push(text.clone());
                value.clone()
            }
            Value::String(text) if is_secret(name, text) => self.hide(text).into(),
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.field(name, item)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name, self.field(name, field))).collect(),
            other => other.clone(),
        }
    }

    pub fn command(&mut self, argv: &[String]) -> Vec<String> {
        let previous = std::iter::once("").chain(argv.iter().map(String::as_str));
        let argument = |(word, previous): (&String, &str)| {
            let is_option = |name: &str, value: &str| {
                name.starts_with('-') && !name.contains('=') && !value.starts_with('-') && is_secret(name, value)
            };
            match word.split_once('=') {
                _ if is_option(previous, word) => self.hide(word),
                Some((name, value)) if is_option(name, value) => format!("{name}={}", self.hide(value)),
                _ => self.words(word),
            }
        };
        argv.iter().zip(previous).map(argument).collect()
    }

    /// Free text, such as a script in an argument. A value ends where a shell would start on something else, so that
    /// masking hides no command from someone who is asked to trust it.
    pub fn words(&mut self, text: &str) -> String {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            let (name, schemes) = ("[a-z][a-z0-9_.-]*", SCHEMES.join("|"));
            let pattern = format!(r#"(?i-u)(--{name} +|{name}["']?(?:=|: *))["']?(?:(?:{schemes}) )?"#);
            Regex::new(&pattern).expect("the pattern is valid")
        });
        let text: String = text.split_inclusive(' ').map(|word| self.text(word)).collect();
        if !text.contains(['=', ':', ' ']) {
            return text;
        }
        let mut done = 0;
        let places = NAMED.captures_iter(&text).filter_map(|found| {
            let start = found.get(0)?.end();
            let value = text[start..].split(|c: char| c.is_whitespace() || ";|&<>()`'\"".contains(c)).next()?;
            let is_new = start >= done && !value.starts_with('-') && is_secret(&found[1], value);
            is_new.then(|| {
                done = start + value.len();
                start..done
            })
        });
        replace(&text, places, |value| self.hide(value))
    }

    /// A text that no name gives away.
    fn text(&mut self, text: &str) -> String {
        let word = text.trim_end();
        if has_the_shape_of_a_key(word) {
            self.hide(word) + &text[word.len()..]
        } else if word.contains("://") && !word.contains(char::is_whitespace) {
            let found = self.found.len();
            let shown = self.address(word, |value| core(value).is_some());
            if self.found.len() == found { text.into() } else { shown + &text[word.len()..] }
        } else {
            replace(text, passwords_in(text), |password| self.hide(password))
        }
    }

    /// `may_be_key` is asked about each value of the query whose name allows it.
    fn address(&mut self, address: &str, may_be_key: fn(&str) -> bool) -> String {
        let (place, query) = address.split_once('?').unwrap_or((address, ""));
        let mut shown = replace(place, passwords_in(place), |password| self.hide(password));
        for (at, pair) in query.split_terminator('&').enumerate() {
            shown += if at == 0 { "?" } else { "&" };
            shown += &match pair.split_once('=') {
                Some((name, value)) if may_carry_a_secret(name) && may_be_key(value) => {
                    // What follows may be the rest of a shell's line.
                    let (value, rest) = value.split_at(value.find([';', '`', '(', '\'', '"']).unwrap_or(value.len()));
                    format!("{name}={}{rest}", self.hide(value))
                }
                _ => pair.into(),
            };
        }
        shown
    }

    fn hide(&mut self, value: &str) -> String {
        if value == MASK || reads_environment(value) {
            return value.into();
        }
        self.found.push(value.into());
        MASK.into()
    }
}

fn reads_environment(text: &str) -> bool {
    variables_in(text).next().is_some()
}

/// For a header or a part of a query, which is more often a credential than anything else.
fn may_carry_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "code", "cookie", "key", "pass", "secret", "sig", "token"].iter().any(|word| name.contains(word))
}

/// For a field, an option or a variable. Only the last word counts, so `max_tokens` and `--key-file` name none.
pub(super) fn names_a_secret(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["apikey", "token", "secret", "authorization", "cookie", "credential", "credentials", "signature"];
    const OTHER_KEYS: [&str; 7] = ["cache", "idempotency", "partition", "primary", "public", "routing", "sort"];
    let name = name.to_snake_case();
    let mut words = name.rsplit('_');
    match words.next().unwrap_or_default() {
        "key" | "keys" => words.next().is_none_or(|kind| !OTHER_KEYS.contains(&kind)),
        "auth" | "bearer" | "pass" => true,
        last => names_a_password(last) || ENDINGS.iter().any(|ending| last.ends_with(ending)),
    }
}

fn names_a_password(name: &str) -> bool {
    let name = name.trim_end_matches(|c: char| !c.is_alphabetic()).to_ascii_lowercase();
    ["password", "passwd", "passphrase"].iter().any(|ending| name.ends_with(ending))
}

/// A key is one long word, but a password may be anything.
fn is_secret(name: &str, value: &str) -> bool {
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let is_key = || core(value).is_some_and(|key| !key.contains(char::is_whitespace)) && names_a_secret(name);
    !value.is_empty() && !is_path && (names_a_password(name) || is_key())
}

fn has_the_shape_of_a_key(word: &str) -> bool {
    core(word).is_some_and(|key| {
        key.len() >= 20
            && KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            && key.contains(|c: char| c.is_ascii_digit())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_loses_its_credentials_and_nothing_else() {
        for (line, expected) in [
            ("bot --api-key abcd-1234 --token=ab;cd-1234 -v", "bot --api-key [key] --token=[key] -v"),
            ("env PGPASSWORD=pw bot postgres://u:pw@db/x", "env PGPASSWORD=[key] bot postgres://u:[key]@db/x"),
            ("bot -k sk-0123456789abcdefghij", "bot -k [key]"),
            ("curl -H 'Authorization: Bearer abcd-1234'", "curl -H Authorization: Bearer [key]"),
            ("sh -c 'TOKEN=abcd-1234;rm x --secret abcd-1234'", "sh -c TOKEN=[key];rm x --secret [key]"),
            (r#"bot '{"apiKey": "abcd-1234"}'"#, r#"bot {"apiKey": "[key]"}"#),
            (
                "bot --max-tokens 100000000 --auth none --key ./a.pem",
                "bot --max-tokens 100000000 --auth none --key ./a.pem",
            ),
            ("bot --token ${TOKEN} --no-password --quiet", "bot --token ${TOKEN} --no-password --quiet"),
        ] {
            let shown = Typed::default().command(&shell_words::split(line).unwrap());
            assert_eq!(shown.join(" "), expected);
            assert_eq!(Typed::default().command(&shown), shown);
        }
    }

    #[test]
    fn data_loses_its_credentials_and_nothing_else() {
        let plain = json!({"prompt_cache_key": "shop-support-1", "country_code": "PT-11-lisbon", "key": "question",
            "token": "{{token}}", "secret": "${SECRET}", "author": "ines.santos", "page": "https://shop.example/?design=2&"});
        assert_eq!(Typed::default().field("", &plain), plain);
        let typed =
            json!({"auth": {"apiKey": "abcd-1234", "password": "pw"}, "db": ["redis://:pw@h?token=abcd-1234&v=2"]});
        let shown = json!({"auth": {"apiKey": MASK, "password": MASK}, "db": ["redis://:[key]@h?token=[key]&v=2"]});
        assert_eq!(Typed::default().field("", &typed), shown);
    }
}
