//! A conversation's state. A data file is shared by every conversation, and each keeps only its changes to it.

use std::borrow::Cow;
use std::sync::Arc;

use minijinja::value::{Object, Serde};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Matcher;
use crate::transcript::State;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StateFile {
    /// As the suite names it.
    pub path: String,
    pub digest: String,
    /// A stored scenario has none.
    #[serde(skip)]
    pub values: Option<Arc<State>>,
}

impl PartialEq for StateFile {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, &self.digest) == (&other.path, &other.digest)
    }
}

#[derive(Clone, Debug, Default)]
pub struct LayeredState {
    file: Option<Arc<State>>,
    /// A JSON merge patch on the file, in which null removes a key. With no file, it is the whole state.
    changes: Arc<State>,
}

/// One place in both layers.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: Option<&'a Value>,
    change: Option<&'a Value>,
}

impl<'a> Place<'a> {
    fn in_maps([file, changes]: [Option<&'a State>; 2], key: &str) -> Self {
        match (file.and_then(|it| it.get(key)), changes.and_then(|it| it.get(key))) {
            (Some(_), Some(Value::Null)) => Self { file: None, change: None },
            (file, change) => Self { file, change },
        }
    }

    /// The mappings that hold its keys, if it is a mapping.
    fn maps(self) -> Option<[Option<&'a State>; 2]> {
        let is_map = self.change.or(self.file)?.is_object();
        is_map.then(|| [self.file, self.change].map(|it| it?.as_object()))
    }

    fn value(self) -> Option<Value> {
        match self.maps() {
            Some(maps @ [Some(_), Some(_)]) => Some(joined(maps).into()),
            _ => self.change.or(self.file).cloned(),
        }
    }
}

fn joined(maps: [Option<&State>; 2]) -> State {
    let [file, changes] = maps.map(|map| map.into_iter().flat_map(Map::keys));
    let added = changes.filter(|key| maps[0].is_none_or(|file| !file.contains_key(*key)));
    file.chain(added).filter_map(|key| Some((key.clone(), Place::in_maps(maps, key).value()?))).collect()
}

fn compared_with(maps: [Option<&State>; 2], expected: &State) -> State {
    let part = |(key, expected): (&String, &Value)| {
        let place = Place::in_maps(maps, key);
        let fields = expected.as_object().filter(|fields| fields.keys().all(|key| Matcher::named(key).is_none()));
        let value = match fields.zip(place.maps()) {
            Some((fields, maps)) => compared_with(maps, fields).into(),
            None => place.value()?,
        };
        Some((key.clone(), value))
    };
    expected.iter().filter_map(part).collect()
}

/// The changes that turn `file` into `wanted`.
fn patch(file: &State, wanted: State) -> State {
    let gone: Vec<String> = file.keys().filter(|key| !wanted.contains_key(*key)).cloned().collect();
    let mut changes = State::new();
    wanted.into_iter().for_each(|(key, value)| put(Some(file), &mut changes, key, value));
    changes.extend(gone.into_iter().map(|key| (key, Value::Null)));
    changes
}

/// Replaces the value of `key`.
fn put(file: Option<&State>, changes: &mut State, key: String, value: Value) {
    match (file.and_then(|file| file.get(&key)), value) {
        (Some(old), value) if *old == value => changes.shift_remove(&key),
        (Some(Value::Object(old)), Value::Object(new)) => changes.insert(key, patch(old, new).into()),
        (_, value) => changes.insert(key, value),
    };
}

fn merge(file: Option<&State>, changes: &mut State, update: State) {
    for (key, value) in update {
        let is_map = Place::in_maps([file, Some(changes)], &key).maps().is_some();
        let in_file = file.and_then(|file| file.get(&key));
        match value {
            Value::Object(fields) if is_map => {
                if let Value::Object(inner) = changes.entry(key).or_insert_with(|| State::new().into()) {
                    merge(in_file.and_then(Value::as_object), inner, fields);
                }
            }
            Value::Null if in_file.is_none() => _ = changes.shift_remove(&key),
            value => put(file, changes, key, value),
        }
    }
}

impl LayeredState {
    pub fn new(file: Option<&StateFile>, changes: State) -> Self {
        Self { file: file.and_then(|file| file.values.clone()), changes: changes.into() }
    }

    /// What a turn stores.
    pub fn changes(&self) -> &State {
        &self.changes
    }

    fn maps(&self) -> [Option<&State>; 2] {
        [self.file.as_deref(), Some(&self.changes)]
    }

    pub fn whole(&self) -> Cow<'_, State> {
        match &self.file {
            None => Cow::Borrowed(&self.changes),
            Some(file) if self.changes.is_empty() => Cow::Borrowed(file),
            Some(_) => Cow::Owned(joined(self.maps())),
        }
    }

    /// As much of it as a match against `expected` reads.
    pub fn compared_with(&self, expected: &State) -> State {
        compared_with(self.maps(), expected)
    }

    /// Replaces these variables.
    pub fn set(&mut self, values: State) {
        values
            .into_iter()
            .for_each(|(key, value)| put(self.file.as_deref(), Arc::make_mut(&mut self.changes), key, value));
    }

    /// Merges at any depth. Null removes a key.
    pub fn update(&mut self, update: State) {
        if !update.is_empty() {
            merge(self.file.as_deref(), Arc::make_mut(&mut self.changes), update);
        }
    }

    pub fn replace(&mut self, whole: State) {
        self.changes = if let Some(file) = &self.file { patch(file, whole) } else { whole }.into();
    }

    /// For a template, which reads only what its path leads to.
    pub(super) fn for_templates(&self) -> minijinja::Value {
        minijinja::Value::from_object(Mapping { state: self.clone(), path: Vec::new() })
    }
}

/// A mapping somewhere in the state.
#[derive(Debug)]
pub(super) struct Mapping {
    state: LayeredState,
    path: Vec<String>,
}

impl Mapping {
    fn maps(&self) -> Option<[Option<&State>; 2]> {
        self.path.iter().try_fold(self.state.maps(), |maps, key| Place::in_maps(maps, key).maps())
    }

    pub fn value(&self) -> Option<Value> {
        self.maps().map(|maps| joined(maps).into())
    }
}

impl Object for Mapping {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        // JSON's keys are text, also where a tool takes the id as a number.
        let key = (!key.is_undefined()).then(|| key.to_string())?;
        let place = Place::in_maps(self.maps()?, &key);
        Some(match place.maps() {
            Some(_) => {
                let path = self.path.iter().cloned().chain([key]).collect();
                minijinja::Value::from_object(Self { state: self.state.clone(), path })
            }
            None => Serde(place.change.or(place.file)?).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng, depth: u8, has_nulls: bool) -> State {
        let entry = |_| {
            let value = match rng.u8(..5) {
                0..3 if depth > 0 => random(rng, depth - 1, false).into(),
                3 if has_nulls => Value::Null,
                _ => rng.u8(..3).into(),
            };
            (rng.char('a'..='c').into(), value)
        };
        (0..3).map(entry).collect()
    }

    #[test]
    fn changes_to_a_file_give_what_the_same_writes_give_on_a_copy_of_it() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let values = random(&mut rng, 3, false);
            let file = StateFile { values: Some(values.clone().into()), ..StateFile::default() };
            let mut both = [LayeredState::new(Some(&file), State::new()), LayeredState::new(None, values)];
            for _ in 0..4 {
                let kind = rng.usize(..3);
                let (write, values) = (
                    [LayeredState::update, LayeredState::set, LayeredState::replace][kind],
                    random(&mut rng, 2, kind == 0),
                );
                both.iter_mut().for_each(|state| write(state, values.clone()));
                assert_eq!(both[0].whole(), both[1].whole(), "seed {seed}");
                assert_eq!(both[0].compared_with(&values), both[1].compared_with(&values), "seed {seed}");
            }
        }
    }
}
