//! Suite and agent files: reading, checking and writing them.

mod cases;
mod commands;
mod convert;
mod editing;
mod env_file;
mod folders;
mod given;
mod prompts;
mod reading;
mod refusals;
mod schemas;
#[path = "../outside/site.rs"]
mod site;
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod useless;

use etude::suite::{Loader, Problems, Suite};
use support::{ModelServer, Project, Say};

const MANUAL: &str = include_str!("../../docs/files.md");

/// The manual's examples, each under the file name in its first line.
fn examples() -> Vec<(&'static str, &'static str)> {
    let blocks = MANUAL.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.map(|text| (text.lines().next().unwrap().trim_start_matches("# "), text)).collect()
}

/// Loads `text` as a suite whose agent, unless it names one, is the manual's.
fn load(text: &str) -> Result<Suite, Problems> {
    let files = examples().into_iter().chain([("suite.yaml", text)]);
    let unsaved = files.map(|(name, text)| (name.into(), text.into())).collect();
    Loader { agent: Some("shop.agent.yaml".into()), unsaved }.suite("suite.yaml")
}

/// A project with the files of a folder of `tests/cases`, whose agent repeats its prompt and the user's words.
fn echoing(folder: &str) -> (ModelServer, Project) {
    let server = ModelServer::start(|asked| match asked.model() {
        "judge" => Say::text(asked.grades("yes")),
        "caller" => Say::line("Yes.", true),
        _ => Say::text(format!("{} {}", asked.system(), asked.user()).trim()),
    });
    let project = Project::using(&server);
    for file in std::fs::read_dir(format!("{}/tests/cases/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap().flatten() {
        project.write(file.file_name(), std::fs::read(file.path()).unwrap());
    }
    (server, project)
}

/// Each conversation of a run that passes, as `id: last reply`.
#[track_caller]
fn replies(project: &Project, args: &str) -> Vec<String> {
    let report = project.etude(&format!("run {args} --format json")).exits(0).json();
    let line = |result: &serde_json::Value| {
        let reply = &result["trace"].as_array().unwrap().last().unwrap()["assistant_response"];
        format!("{}: {}", result["scenario_id"].as_str().unwrap(), reply.as_str().unwrap())
    };
    report["results"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn loaded(text: &str) -> Suite {
    load(text).unwrap_or_else(|problems| panic!("{problems}\n\nin:\n{text}"))
}
