//! The variables that a file declares, which mask their credentials when they are serialised.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::Vars;
use super::template::strings;
use crate::secrets::{self};

/// Each text that is or holds a credential, and how it is shown.
pub(super) type Masks = HashMap<String, String>;

/// The `vars` of an agent, a suite or a scenario. Serialising them masks the credentials among them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vars")]
pub struct Declared {
    pub(super) values: Vars,
    /// Stored variables have none, since they are masked already.
    pub(super) masks: Arc<Masks>,
}

impl From<Vars> for Declared {
    fn from(values: Vars) -> Self {
        Self { values, masks: Arc::default() }
    }
}

impl Deref for Declared {
    type Target = Vars;

    fn deref(&self) -> &Vars {
        &self.values
    }
}

impl DerefMut for Declared {
    fn deref_mut(&mut self) -> &mut Vars {
        &mut self.values
    }
}

impl PartialEq for Declared {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Serialize for Declared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.masks.is_empty() { self.values.serialize(serializer) } else { shown_vars(self).serialize(serializer) }
    }
}

pub fn shown_vars(vars: &Declared) -> Vars {
    fn shown(value: &Value, masks: &Masks) -> Value {
        match value {
            Value::String(text) => masks.get(text).unwrap_or(text).as_str().into(),
            Value::Array(items) => items.iter().map(|item| shown(item, masks)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name, shown(field, masks))).collect(),
            other => other.clone(),
        }
    }
    vars.iter().map(|(name, value)| (name.clone(), shown(value, &vars.masks))).collect()
}

/// Stored variables without those that were masked, so that the present ones apply.
pub fn unmasked_vars(vars: &Declared) -> Declared {
    let mut vars = vars.clone();
    vars.retain(|_, value| !strings(value).into_iter().any(secrets::was_masked));
    vars
}
