//! The user's own code, through the real binary: agents, back ends, checks, live tools and MCP servers.
#![cfg(unix)]

mod addresses;
mod answers;
mod command_agent;
mod frameworks;
mod mcp;
mod processes;
mod protocols;
mod secrets;
mod sessions;
mod site;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod unseen;
mod url_agent;

use serde_json::{Value, json};
use support::{ModelServer, Project, Say};

/// The key that [`Project::using`] sets.
const PROVIDER_KEY: &str = "sk-test-0123456789";

/// Runs `suite.yaml` with trust, and gives the report's results.
#[track_caller]
fn results(project: &Project, flags: &str, code: i32) -> Value {
    project.etude(&format!("run suite.yaml --trust --format json {flags}")).exits(code).json()["results"].take()
}

#[track_caller]
fn assert_error(result: &Value, source: &str, words: &str) {
    assert_eq!([&result["status"], &result["error"]["source"]], ["error", source], "{result:#}");
    assert!(result["error"]["message"].as_str().unwrap().contains(words), "expected `{words}`: {}", result["error"]);
}

#[track_caller]
fn assert_never_stored(project: &Project, secret: &str) {
    assert!(!project.stored_text().contains(secret));
}

/// A model that takes "tool argument" for a call, and repeats the result.
fn obedient_model() -> ModelServer {
    ModelServer::start(|asked| match (asked.tool_result(), asked.user().split_once(' ')) {
        (Some(result), _) => Say::text(format!("Got {result}")),
        (None, Some((tool, id))) => Say::call(tool, json!({"id": id})),
        (None, None) => Say::text("Hello"),
    })
}

/// Scenarios that each say one thing and expect an answer that holds `expected`.
fn saying(messages: &[&str], expected: &str) -> String {
    let scenario = |message: &&str| json!({"id": message, "turns": [message], "must_contain": [expected]});
    format!("scenarios: {}\n", Value::from_iter(messages.iter().map(scenario)))
}
