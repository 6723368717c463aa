//! Finds the suites in a folder and below it, and tells them from the files that live beside them.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

use super::load::{cannot_read, is_agent_file, is_data_file};
use super::tree::{self, Node};
use super::{Problem, Problems, read_text};
use crate::text::excerpt;

/// Enough for any folder of suites, while a whole source tree stays cheap to watch.
const MAX_WATCHED_FOLDERS: usize = 200;
/// How much of a file that cannot be read whole is looked at.
const HEAD_BYTES: u64 = 64 << 10;
/// The endings of the keys whose values are paths.
const NAMING_KEYS: [&str; 4] = ["_file", "File", "agent", "include"];

/// What a path holds. Each list has the shallowest first, and is otherwise sorted.
#[derive(Debug, Default)]
pub struct Found {
    /// What is broken or cannot be read counts as a suite, so that loading it reports why.
    pub suites: Vec<PathBuf>,
    /// The files named like `support.agent.yaml`.
    pub agents: Vec<PathBuf>,
    /// Files in subfolders that are somewhat like a suite, but have no `scenarios` and are named by no other file.
    pub doubtful: Vec<PathBuf>,
    /// The folders to watch for new files.
    pub folders: Vec<PathBuf>,
}

impl Found {
    /// Keeps each file once, though paths may overlap and a link may lead to a folder that is searched anyway.
    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        for mut part in parts {
            whole.lists().into_iter().zip(part.lists()).for_each(|(all, more)| all.append(more));
        }
        for paths in whole.lists() {
            let mut seen = HashSet::new();
            paths.retain(|path| seen.insert(identity(path)));
        }
        whole
    }

    fn lists(&mut self) -> [&mut Vec<PathBuf>; 4] {
        [&mut self.suites, &mut self.agents, &mut self.doubtful, &mut self.folders]
    }
}

enum Kind {
    Suite,
    Doubtful,
    Data,
}

/// Searches a folder and its subfolders. A file is found as itself.
pub fn discover(path: impl AsRef<Path>) -> Result<Found, Problems> {
    let path = path.as_ref();
    if path.exists() && !path.is_dir() {
        return Ok(Found { suites: vec![path.into()], ..Found::default() });
    }
    search(path, None)
}

/// As [`discover`], without the subfolders.
pub fn discover_in(folder: &Path) -> Result<Found, Problems> {
    search(folder, Some(1))
}

fn search(root: &Path, max_depth: Option<usize>) -> Result<Found, Problems> {
    root.read_dir().map_err(|error| Problem::in_file(root, cannot_read(root, &error)))?;
    let (mut found, mut files) = (Found::default(), Vec::new());
    // Ignore files are not heeded: a suite that git does not track is a suite all the same.
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(max_depth);
    for entry in walk.filter_entry(|entry| !is_made_by_tools(entry)).build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => found.folders.push(entry.into_path()),
            Ok(entry) if is_data_file(entry.path()) && entry.path().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => found.suites.extend(unreadable(&error).map(Into::into)),
        }
    }
    let named = LazyCell::new(|| named_files(&files));
    for file in &files {
        let is_named = || file.canonicalize().is_ok_and(|file| named.contains(&file));
        let (text, is_whole) = text_of(file);
        let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
        // The usual case, which spares parsing a large file twice.
        if (has_key("scenarios:") || has_key("include:")) && has_key("agent:") {
            found.suites.push(file.clone());
        } else if is_agent_file(file) && !has_key("scenarios:") {
            found.agents.push(file.clone());
        } else {
            match kind_of(file, &text, is_whole, file.parent() == Some(root)) {
                Kind::Suite if !is_named() => found.suites.push(file.clone()),
                Kind::Doubtful if !is_named() => found.doubtful.push(file.clone()),
                _ => {}
            }
        }
    }
    for paths in found.lists() {
        paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
    }
    found.folders.truncate(MAX_WATCHED_FOLDERS);
    Ok(Found::join([found]))
}

/// The same for two ways to one file. A link to a file is its own, since its paths start from its own folder.
pub fn identity(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    match (folder.canonicalize(), path.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => path.into(),
    }
}

/// Dependencies and build output. They are told by their marks, since a folder of suites may well be called `target`.
fn is_made_by_tools(entry: &DirEntry) -> bool {
    let has_mark = || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| entry.path().join(mark).exists());
    entry.file_type().is_some_and(|kind| kind.is_dir()) && (entry.file_name() == "node_modules" || has_mark())
}

/// The folder or broken link behind an error, if it could hide a suite. A link that loops hides nothing.
fn unreadable(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithDepth { err, .. } => unreadable(err),
        ignore::Error::WithPath { path, .. } => {
            let is_hidden = path.file_name()?.as_encoded_bytes().starts_with(b".");
            (!is_hidden && (path.is_dir() || is_data_file(path))).then_some(path)
        }
        _ => None,
    }
}

/// The text and true, or else as much of its start as can be made out.
fn text_of(file: &Path) -> (String, bool) {
    read_text(file).map(|text| (text, true)).unwrap_or_else(|_| {
        let mut head = Vec::new();
        let _ = File::open(file).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        (String::from_utf8_lossy(&head).into(), false)
    })
}

/// Subfolders are where fixtures and logs are kept, so it takes more for a file there to count as a suite.
fn kind_of(file: &Path, text: &str, is_whole: bool, is_at_top: bool) -> Kind {
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_shut = !is_whole && text.is_empty();
    if !is_at_top && !is_shut && !mentions(&["enario", "turns", "persona", "\"include\""]) {
        return Kind::Data;
    }
    let Some(root) = is_whole.then(|| tree::parse(file, text).ok()).flatten() else {
        let is_suite = is_at_top || is_shut || (mentions(&["scenarios"]) && !mentions(&["run_id"]));
        return if is_suite { Kind::Suite } else { Kind::Doubtful };
    };
    let is_report = |node: &Node| node.get("run_id").or(node.get("verdict")).is_some();
    let is_scenario = |node: &Node| node.get("turns").or(node.get("persona")).is_some();
    let lists_scenarios = |node: &Node| node.items().iter().any(is_scenario);
    let is_scenarios_key = |[key, value]: &[Node; 2]| {
        strsim::damerau_levenshtein(&excerpt(key.name(), 20).to_lowercase(), "scenarios") <= 2
            && (is_at_top || value.scalar().is_none())
    };
    let has_agent = root.get("agent").is_some();
    let has_list = root.entries().iter().any(|[_, value]| lists_scenarios(value));
    if root.items().iter().any(is_report) {
        Kind::Data
    } else if root.entries().iter().any(is_scenarios_key) || (has_agent && (has_list || root.get("include").is_some()))
    {
        Kind::Suite
    } else if root.is_null() || has_agent || has_list || lists_scenarios(&root) {
        if is_at_top { Kind::Suite } else { Kind::Doubtful }
    } else {
        Kind::Data
    }
}

/// The canonical path of every file that one of `files` gives as its agent, or under a key such as `tools_file`.
fn named_files(files: &[PathBuf]) -> HashSet<PathBuf> {
    let mut named = HashSet::new();
    for file in files {
        let text = read_text(file).unwrap_or_default();
        if !NAMING_KEYS.iter().any(|ending| text.contains(ending)) {
            continue;
        }
        let Ok(root) = tree::parse(file, &text) else { continue };
        let mut names = HashSet::new();
        add_names(&root, &mut names, &mut HashSet::new());
        let paths = names.into_iter().map(|name| file.parent().unwrap_or(file).join(name.replace('\\', "/")));
        named.extend(paths.filter_map(|path| path.canonicalize().ok()));
    }
    named
}

/// Aliases share their anchor's children, so `seen` keeps nested ones from being read over and over.
fn add_names<'n>(node: &'n Node<'n>, names: &mut HashSet<&'n str>, seen: &mut HashSet<*const Node<'n>>) {
    if !seen.insert(node) {
        return;
    }
    if node.is_list() {
        node.items().iter().for_each(|item| add_names(item, names, seen));
    }
    for [key, value] in node.entries() {
        if NAMING_KEYS.iter().any(|ending| key.name().ends_with(ending)) {
            names.extend(value.items().iter().filter_map(Node::scalar));
        }
        add_names(value, names, seen);
    }
}
