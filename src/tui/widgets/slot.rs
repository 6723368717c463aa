//! A value that is read in the background for whatever is selected.

use anyhow::Result;

use crate::tui::shell::Shell;

/// One reading is under way at a time, so a held key cannot pile them up. The last value stays until the next has
/// come, so that the screen does not flicker.
pub struct Slot<K, V> {
    held: Option<(K, V)>,
    asked: Option<K>,
    is_reading: bool,
}

impl<K, V> Default for Slot<K, V> {
    fn default() -> Self {
        Self { held: None, asked: None, is_reading: false }
    }
}

impl<K: Clone + PartialEq, V> Slot<K, V> {
    /// Gives `key` back if a reading has to be started for it, which must end in [`Slot::fill`].
    pub fn want(&mut self, key: Option<K>) -> Option<K> {
        if key.is_none() {
            (self.held, self.asked) = (None, None);
        } else if !self.is_reading && self.asked != key {
            (self.asked, self.is_reading) = (key.clone(), true);
            return key;
        }
        None
    }

    /// An error becomes a notice.
    pub fn fill(&mut self, key: K, value: Result<V>, shell: &mut Shell) {
        self.is_reading = false;
        self.held = value.inspect_err(|error| shell.warn(format!("{error:#}"))).ok().map(|value| (key, value));
    }

    /// What is wanted next is read afresh.
    pub fn expire(&mut self) {
        self.asked = None;
    }

    /// For drawing: it may be of an earlier selection.
    pub fn held(&self) -> Option<(&K, &V)> {
        self.held.as_ref().map(|(key, value)| (key, value))
    }

    pub fn value(&self) -> Option<&V> {
        self.held().map(|(_, value)| value)
    }

    pub fn value_mut(&mut self) -> Option<&mut V> {
        self.held.as_mut().map(|(_, value)| value)
    }

    /// For acting on.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.held().filter(|(held, _)| *held == key).map(|(_, value)| value)
    }
}
