//! The cases that a file has given, and the names by which a suite may ask for its columns.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexSet;

use crate::formats::table::column_key;
use crate::suite::Vars;
use crate::suite::template::{self, placeholders};

pub struct Cases {
    pub path: PathBuf,
    /// The variables that the columns give.
    pub columns: IndexSet<String>,
    pub rows: Vec<Case>,
}

pub struct Case {
    pub name: String,
    /// Where it stands in its file, from 1.
    pub row: usize,
    /// An empty cell is an empty text.
    pub vars: Vars,
}

/// Adds the variables that `text` may use, by [`column_key`].
pub fn add_spellings(text: &str, spellings: &mut HashMap<String, IndexSet<String>>) {
    let in_tags = template::statements(text).flat_map(|tag| template::words(&text[tag]).skip(1));
    let mut add = |name: &str| _ = spellings.entry(column_key(name)).or_default().insert(name.into());
    in_tags.for_each(&mut add);
    placeholders(text).for_each(|one| add(one.root()));
    spellings.remove("");
}
