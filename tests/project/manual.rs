//! The manual's links, commands and example suite are real.

use std::path::PathBuf;

use regex::Regex;
use serde_json::json;

use super::support::{ModelServer, Project, Say};
use super::{files, root};

fn pages() -> Vec<(PathBuf, String)> {
    let readme = root().join("README.md");
    [files(&root().join("docs"), "md"), vec![(readme.clone(), std::fs::read_to_string(readme).unwrap())]].concat()
}

#[test]
fn every_link_leads_to_a_file() {
    let link = Regex::new(r"\]\(([^)#:]+)(?:#[^)]*)?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            assert!(path.parent().unwrap().join(&found[1]).exists(), "{} links to {}", path.display(), &found[1]);
        }
    }
}

#[test]
fn every_command_and_flag_exists() {
    let (command, flag) =
        (Regex::new(r"(?m)(?:^|`|: )etude ([a-z]+) ([^`\n#|]*)").unwrap(), Regex::new(r"--[a-z-]+").unwrap());
    let project = Project::new();
    let mut helps = std::collections::HashMap::new();
    for (path, text) in pages() {
        for found in command.captures_iter(&text) {
            let help = helps
                .entry(found[1].to_owned())
                .or_insert_with(|| project.etude(&format!("help {}", &found[1])).exits(0).stdout);
            for used in flag.find_iter(&found[2]).filter(|_| !help.contains("Commands:")) {
                assert!(
                    help.contains(used.as_str()),
                    "{}: `etude {}` has no {}",
                    path.display(),
                    &found[1],
                    used.as_str()
                );
            }
        }
    }
    assert!(helps.len() > 8);
}

#[test]
fn the_example_suite_is_valid() {
    Project::new().etude(&format!("check '{}'", root().join("scenarios").display())).exits(0);
}

#[test]
fn the_suite_in_the_guide_runs() {
    let guide = std::fs::read_to_string(root().join("docs/first-ten-minutes.md")).unwrap();
    let suite = guide.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let server = ModelServer::start(|asked| match asked.0["response_format"]["json_schema"]["name"].as_str() {
        Some("grades") => Say::text(asked.grades("yes")),
        Some(_) => Say::line("It is A-1.", true),
        None => asked.tool_result().map_or_else(|| Say::call("lookup_order", json!({"order_id": "A-1"})), Say::text),
    });
    Project::using(&server).write("scenarios/shop.yaml", suite).etude("run").exits(0).says("2/2 passed");
}
