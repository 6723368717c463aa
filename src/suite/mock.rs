//! A mock rule, and what its templates look up in a call and in the state.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::template::{Placeholder, placeholders, strings_and_keys};
use super::{LayeredState, Vars};
use crate::transcript::State;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MockRule {
    /// Matches the call's arguments partially.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub when: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub if_state: State,
    /// The result, read from `returns_file` if need be.
    pub returns: Value,
    /// Answers with this error instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub set_state: State,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub update_state: State,
    /// Etude wrote the rule, and no person has reviewed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filled_by: Option<FilledBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FilledBy {
    Author,
    Import,
}

impl MockRule {
    pub fn catches_all(&self) -> bool {
        self.when.is_empty() && self.if_state.is_empty() && self.lookups().next().is_none()
    }

    /// The variables of the state that it writes, with what it writes.
    pub fn writes(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.set_state.iter().chain(&self.update_state)
    }

    /// Every text that is filled in.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        let entries = self.when.iter().chain(&self.if_state).chain(self.writes());
        let of_entries = entries.flat_map(|(key, value)| strings_and_keys(value).into_iter().chain([key.as_str()]));
        of_entries.chain(strings_and_keys(&self.returns)).chain(self.error.as_deref())
    }

    /// Each `{{args…}}` and `{{state…}}`.
    pub fn lookups(&self) -> impl Iterator<Item = Placeholder<'_>> {
        self.templates().flat_map(placeholders).filter(Placeholder::is_lookup)
    }

    /// Adds what each lookup finds to `vars`, under the lookup's own text. False when one finds nothing.
    pub fn look_up(&self, args: &Value, state: &LayeredState, declared: &Vars, vars: &mut Vars) -> bool {
        let found = self.lookups().map(|lookup| {
            let value = lookup.look_up(args, state, declared);
            value.map(|value| vars.insert(lookup.expression.into(), value)).is_some()
        });
        found.filter(|is_found| !is_found).count() == 0
    }
}
