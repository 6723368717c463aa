//! Imports point down the table in `docs/architecture.md`.

use regex::Regex;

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
