//! Imports point down the table in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::path::Path;

use regex::{Captures, Regex};

use super::{files, root};

#[test]
fn every_import_points_down_the_architecture_table() {
    let map = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows: Vec<&str> = map.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next()).collect();
    let layer = |module: &str| {
        let names_it = |row: &&str| row.split(['`', '/', '.']).any(|name| name == module);
        rows.iter().position(names_it).unwrap_or_else(|| panic!("the table lacks `{module}`"))
    };
    let import = Regex::new(r"\bcrate::(?:(\w+)|\{([^;]*)\};)").unwrap();
    let mut checked = 0;
    for (path, source) in files(&root().join("src"), "rs") {
        let top = path.strip_prefix(root().join("src")).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        let code = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        for found in import.captures_iter(&code) {
            for used in found.get(1).or(found.get(2)).unwrap().as_str().split(',').map(str::trim) {
                assert!(used == module || layer(used) > layer(module), "{} imports {used}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 100);
}

fn sources(folder: &str) -> impl Iterator<Item = (std::path::PathBuf, String)> {
    files(&root().join("src").join(folder), "rs").into_iter()
}

#[test]
fn front_ends_reach_the_runner_through_workflows() {
    let runner = Regex::new(r"\brunner::").unwrap();
    for (path, source) in ["cli", "tui", "server"].into_iter().flat_map(sources) {
        assert!(!runner.is_match(&source), "{} imports the runner", path.display());
    }
}

#[test]
fn no_screen_imports_another() {
    let import = Regex::new(r"\b(?:tui|super)::(practice|chat|history|compare|reading|grid|proposals)\b").unwrap();
    for screen in [
        "practice",
        "chat",
        "history",
        "compare",
        "reading",
        "grid",
        "proposals",
        "editor",
        "inspector",
        "stored",
        "widgets",
    ] {
        for (path, source) in sources(&format!("tui/{screen}")) {
            let other = import.captures_iter(&source).map(|found| found[1].to_owned()).find(|used| used != screen);
            assert_eq!(other, None, "in {}", path.display());
        }
    }
}

/// A module, as the names that lead to it from the crate.
type Module = Vec<String>;

/// The paths in the `use` items of a file's code, with their braces multiplied out.
fn used_paths(source: &str) -> Vec<Module> {
    let (item, group) =
        (Regex::new(r"(?m)^(?:pub\S* )?use ([^;]*);").unwrap(), Regex::new(r"([\w:]*)\{([^{}]*)\}").unwrap());
    let mut paths = Vec::new();
    for found in item.captures_iter(source) {
        let mut text = found[1].to_owned();
        while text.contains('{') {
            let spread =
                |it: &Captures| Vec::from_iter(it[2].split(',').map(|end| it[1].to_owned() + end.trim())).join(",");
            text = group.replace_all(&text, spread).into();
        }
        paths.extend(text.split(',').map(|path| path.split("::").map(Into::into).collect()));
    }
    paths
}

/// The module that defines what `path` names in `from`.
fn home_of(path: &[String], from: &Module, uses: &BTreeMap<Module, Vec<Module>>) -> Module {
    let mut at = from.clone();
    for (position, name) in path.iter().enumerate() {
        match name.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            _ if uses.contains_key(&[&at[..], &path[position..=position]].concat()) => at.push(name.clone()),
            _ => {
                let passed_on =
                    uses.get(&at).filter(|_| at != *from).into_iter().flatten().find(|it| it.last() == Some(name));
                return passed_on.map_or(at.clone(), |path| home_of(path, &at, uses));
            }
        }
    }
    at
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let module = |path: &Path| -> Module {
        let names = path.strip_prefix(root().join("src")).unwrap().with_extension("");
        names.iter().map(|name| name.to_str().unwrap().into()).filter(|name| name != "mod").collect()
    };
    let uses: BTreeMap<Module, _> = sources("").map(|(path, source)| (module(&path), used_paths(&source))).collect();
    let mut imports: BTreeMap<&Module, Vec<Module>> = BTreeMap::new();
    for (from, paths) in &uses {
        // A folder's `mod.rs` and its files are one whole.
        let counts = |to: &Module| !to.starts_with(from) && *to != ["tui", "message"] && *to != ["tui", "shell"];
        imports.insert(from, paths.iter().map(|path| home_of(path, from, &uses)).filter(counts).collect());
    }
    assert!(imports.values().flatten().count() > 1000);
    while let Some(leaf) = imports.iter().find(|(_, to)| to.iter().all(|it| !imports.contains_key(it))).map(|it| *it.0)
    {
        imports.remove(leaf);
    }
    // What is left leads into a circle, so a walk along it comes back.
    let mut walk: Vec<&Module> = imports.keys().take(1).copied().collect();
    while let Some(next) = walk.last().and_then(|last| imports[last].iter().find(|it| imports.contains_key(it))) {
        assert!(!walk.contains(&next), "{walk:?} leads back to {next:?}");
        walk.push(next);
    }
}

#[test]
fn below_the_command_line_a_flag_is_named_only_in_a_whole_command() {
    let (command, flag) = (Regex::new(r"`etude [^`]*`").unwrap(), Regex::new(r#"[ `"]--[a-z]"#).unwrap());
    // Secrets are also found among the flags of other programs.
    let is_below = |path: &Path| {
        !["cli", "tui", "server", "secrets"].iter().any(|it| path.starts_with(root().join("src").join(it)))
    };
    for (path, source) in sources("").filter(|(path, _)| is_below(path)) {
        for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
            assert!(!flag.is_match(&command.replace_all(line, "")), "{}: {line}", path.display());
        }
    }
}
