//! Suite and agent files: reading, checking and writing them.

mod commands;
mod editing;
mod folders;
mod reading;
mod refusals;
mod schemas;
#[path = "../support/mod.rs"]
mod support;
mod useless;

use etude::suite::{Loader, Problems, Suite};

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

#[track_caller]
fn loaded(text: &str) -> Suite {
    load(text).unwrap_or_else(|problems| panic!("{problems}\n\nin:\n{text}"))
}
