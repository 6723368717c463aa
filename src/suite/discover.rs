//! Tells the suites in a folder from the files that live beside them.

use std::path::{Path, PathBuf};

use super::load::{cannot_read, is_agent_file, is_data_file};
use super::tree::{self, Node};
use super::{Problem, Problems, read_text};
use crate::text::excerpt;

/// The suite files directly in a folder, sorted, or else the file itself.
///
/// A file that cannot be parsed counts as a suite, so that loading it reports why, unless another file names it.
pub fn discover(path: impl AsRef<Path>) -> Result<Vec<PathBuf>, Problems> {
    let path = path.as_ref();
    if path.exists() && !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files = data_files(path)?;
    let texts: Vec<_> = files.iter().map(read_text).collect();
    let is_named = |file: &Path| {
        let name = file_name(file);
        texts.iter().flatten().any(|text| names_file(text, &name))
    };
    let suites = files.iter().zip(&texts).filter(|(file, text)| match text {
        _ if is_agent_file(file) => false,
        // The usual case, which spares parsing a large file twice.
        Ok(text) if text.lines().any(|line| line.starts_with("scenarios:")) => true,
        Ok(text) => tree::parse(file, text).map_or(true, |root| looks_like_suite(&root)) && !is_named(file),
        Err(_) => !is_named(file),
    });
    Ok(suites.map(|(file, _)| file.clone()).collect())
}

/// The files directly in a folder that are named like `support.agent.yaml`, sorted.
pub fn discover_agents(dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, Problems> {
    Ok(data_files(dir.as_ref())?.into_iter().filter(|file| is_agent_file(file)).collect())
}

fn data_files(dir: &Path) -> Result<Vec<PathBuf>, Problems> {
    let entries = dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| Problem::in_file(dir, cannot_read(dir, &error)))?;
    files.retain(|file| is_data_file(file) && !file.is_dir() && !file_name(file).starts_with('.'));
    files.sort();
    Ok(files)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Whether `text` gives `name` as its agent or as the value of a key such as `tools_file`.
fn names_file(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let before = text[..at].trim_end_matches("./").trim_end_matches([' ', '"', '\'', '[']);
        let key = before.strip_suffix(':').unwrap_or_default().trim_end_matches([' ', '"']);
        ["_file", "File", "agent"].iter().any(|ending| key.ends_with(ending))
    })
}

fn looks_like_suite(root: &Node) -> bool {
    let is_scenario = |node: &Node| node.get("turns").or(node.get("persona")).is_some();
    let is_report = |node: &Node| node.get("run_id").or(node.get("verdict")).is_some();
    let marks_suite = |[key, value]: &[Node; 2]| {
        key.name() == "agent"
            || strsim::damerau_levenshtein(&excerpt(key.name(), 20).to_lowercase(), "scenarios") <= 2
            || value.items().iter().any(is_scenario)
    };
    !root.items().iter().any(is_report)
        && (root.is_null() || root.items().iter().any(is_scenario) || root.entries().iter().any(marks_suite))
}
