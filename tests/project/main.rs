//! Promises about the project as a whole: its layers, its manual, and the formats that it has released.

#[path = "../support/mod.rs"]
mod support;

mod formats;
mod layers;
mod manual;

use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every file under `dir` with this ending, and its text.
fn files(dir: &Path, ending: &str) -> Vec<(PathBuf, String)> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => files(&path, ending),
        Some(found) if found == ending => vec![(path.clone(), std::fs::read_to_string(path).unwrap())],
        _ => Vec::new(),
    };
    paths.flat_map(read).collect()
}
