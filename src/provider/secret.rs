//! A provider's key, which is sent in one header and kept out of everything else.

use crate::secrets;

/// Has no `Debug` and no `Display`, so that it cannot be printed by accident.
pub(super) struct Key {
    pub variable: String,
    value: String,
}

impl Key {
    pub fn new(variable: &str, value: &str) -> Self {
        let value = value.strip_prefix("Bearer ").unwrap_or(value).trim();
        secrets::guard(value);
        Self { variable: variable.into(), value: value.into() }
    }

    pub fn expose(&self) -> &str {
        &self.value
    }
}
