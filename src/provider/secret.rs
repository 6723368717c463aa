//! A provider's key, which is sent in one header and kept out of everything else.

use std::borrow::Cow;

use serde_json::Value;

use crate::secrets::{MASK, is_placeholder};
use crate::transcript::Step;

/// Has no `Debug` and no `Display`, so that it cannot be printed by accident.
pub(super) struct Key {
    pub variable: String,
    value: String,
    is_placeholder: bool,
}

impl Key {
    pub fn new(variable: &str, value: &str) -> Self {
        let value = value.strip_prefix("Bearer ").unwrap_or(value).trim();
        Self { variable: variable.into(), value: value.into(), is_placeholder: is_placeholder(value) }
    }

    pub fn expose(&self) -> &str {
        &self.value
    }

    /// For a server's complaint, which is no loss to over-mask.
    pub fn mask_message(&self, message: &str) -> String {
        if self.value.len() < 5 { message.into() } else { message.replace(&self.value, MASK) }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_in(text) { Cow::Owned(text.replace(&self.value, MASK)) } else { Cow::Borrowed(text) }
    }

    /// How many bytes at the end of `text` could be the start of the key.
    pub fn started_in(&self, text: &str) -> usize {
        // A whole key may end as it starts, and must stay whole to be masked.
        let text = if self.is_in(text) { text.rsplit(&self.value).next().unwrap_or_default() } else { text };
        let longest = if self.is_placeholder { 0 } else { text.len().min(self.value.len()) };
        let (text, key) = (text.as_bytes(), self.value.as_bytes());
        (1..=longest)
            .rev()
            .find(|&length| text[text.len() - length] == key[0] && text.ends_with(&key[..length]))
            .unwrap_or(0)
    }

    pub fn mask_step(&self, step: &mut Step) {
        self.mask_string(&mut step.text);
        self.mask_string(&mut step.reasoning);
        for call in &mut step.calls {
            self.mask_string(&mut call.name);
            self.mask_value(&mut call.args);
        }
        // Masking would break its signature.
        step.echo.take_if(|echo| self.is_in(&echo.fields.to_string()));
    }

    fn is_in(&self, text: &str) -> bool {
        !self.is_placeholder && text.len() >= self.value.len() && text.contains(&self.value)
    }

    fn mask_string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_string(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_value(field)),
            _ => {}
        }
    }
}
