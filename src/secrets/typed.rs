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
pub(super) const KEY_PREFIXES: [&str; 12] =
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
        if sign_of(name) >= Sign::Hint { self.hide(value) } else { self.text(value) }
    }

    /// Data such as a request's body, which stands under the key `name`.
    pub fn field(&mut self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) if text.contains("{{") && sign_of(name) >= Sign::Key => {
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
            let (option, login) = word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((previous, word));
            if let Some(password) = password_in_login(option, login) {
                return format!("{}{}", &word[..word.len() - password.len()], self.hide(password));
            }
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
        static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#" (-u|--user|--proxy-user)[ =]+["']?([^ \t\r\n;|&<>()`'"]+)"#).expect("the pattern is valid")
        });
        let text: String = text.split_inclusive(' ').map(|word| self.text(word)).collect();
        if !text.contains(['=', ':', ' ']) {
            return text;
        }
        let logins = LOGIN.captures_iter(&text).filter_map(|found| {
            let end = found.get(0)?.end();
            password_in_login(&found[1], &found[2]).map(|password| end - password.len()..end)
        });
        let text = replace(&text, logins, |password| self.hide(password));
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
                Some((name, value)) if sign_of(name) >= Sign::Hint && may_be_key(value) => {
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

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Sign {
    None,
    /// Enough for a header or a part of a query, which is more often a credential than anything else.
    Hint,
    Key,
    Password,
}

/// Whole words count, and the last one most, so `author` and `max_tokens` give no sign and `--key-file` only a hint.
pub(super) fn sign_of(name: &str) -> Sign {
    const PASSWORDS: [&str; 3] = ["password", "passwd", "passphrase"];
    const KEYS: [&str; 8] =
        ["apikey", "token", "secret", "authorization", "cookie", "credential", "credentials", "signature"];
    const HINTS: [&str; 8] =
        ["sig", "oauth", "authentication", "authcode", "passcode", "cookies", "secrets", "accesskeyid"];
    const OTHER_KEYS: [&str; 7] = ["cache", "idempotency", "partition", "primary", "public", "routing", "sort"];
    const NO_KEYS: [&str; 7] = ["donkey", "hockey", "hotkey", "jockey", "monkey", "turkey", "whiskey"];
    // These only say which of several it is, as in `API_KEY_PROD`. A number leaves an empty word.
    const WHICH: [&str; 12] =
        ["", "v", "prod", "production", "staging", "dev", "test", "live", "old", "new", "backup", "value"];
    // The shell keeps its folder in `PWD`.
    let is_folder = name.starts_with("PWD");
    let name = name.to_snake_case();
    let words = name.split('_').map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let words: Vec<&str> = words.filter(|word| !WHICH.contains(word)).collect();
    let sign = |at: usize| match words[at] {
        "key" | "keys" if at > 0 && OTHER_KEYS.contains(&words[at - 1]) => Sign::None,
        "key" | "keys" | "auth" | "bearer" | "pass" | "jwt" => Sign::Key,
        "pat" if at > 0 => Sign::Key,
        "pwd" if !is_folder => Sign::Password,
        "code" if name == "code" => Sign::Hint,
        word if PASSWORDS.iter().any(|ending| word.ends_with(ending)) => Sign::Password,
        word if KEYS.iter().any(|ending| word.ends_with(ending)) => Sign::Key,
        word if HINTS.contains(&word) || (word.ends_with("key") && !NO_KEYS.contains(&word)) => Sign::Hint,
        _ => Sign::None,
    };
    match (0..words.len()).rev().map(sign).enumerate().find(|(_, sign)| *sign != Sign::None) {
        Some((0, last)) => last,
        Some(_) => Sign::Hint,
        None => Sign::None,
    }
}

/// A key is one long word, but a password may be anything.
fn is_secret(name: &str, value: &str) -> bool {
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let is_long_word = core(value).is_some_and(|key| !key.contains(char::is_whitespace));
    !value.is_empty() && !is_path && sign_of(name) >= if is_long_word { Sign::Key } else { Sign::Password }
}

/// The password in curl's `-u user:password`. Docker's `-u 1000:1000` and a path hold none.
fn password_in_login<'l>(option: &str, login: &'l str) -> Option<&'l str> {
    let is_option = matches!(option, "-u" | "--user" | "--proxy-user");
    let (user, password) = login.split_once(':').filter(|_| is_option)?;
    let is_other = password == user || password.starts_with(['/', '\\', '$']) || password.parse::<u16>().is_ok();
    (!is_other && !password.is_empty()).then_some(password)
}

/// Whether `text` is or holds a credential by its form alone, whatever it is called.
pub fn is_unmistakable(text: &str) -> bool {
    has_the_shape_of_a_key(text) || passwords_in(text).next().is_some()
}

/// Whether [`Typed::field`] may have put a mask in `text`. Elsewhere, `[key]` is the user's own words.
pub fn was_masked(text: &str) -> bool {
    let is_in_address = |(at, _)| text[..at].contains("://") && text[..at].ends_with([':', '=']);
    text.trim_end() == MASK || text.match_indices(MASK).any(is_in_address)
}

pub(super) fn has_the_shape_of_a_key(word: &str) -> bool {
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
            ("bot -u bob:pw --user=al:a=b -u 1000:1000", "bot -u bob:[key] --user=al:[key] -u 1000:1000"),
            ("sh -c 'curl -u bob:pw;rm x' PWD=/srv/shop-1", "sh -c curl -u bob:[key];rm x PWD=/srv/shop-1"),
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
