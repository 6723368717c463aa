//! Playing, grading and storing runs, through the real binary and a scripted model.

#[path = "../support/mod.rs"]
mod support;

mod arguments;
mod caller;
mod changed;
mod checks;
mod data;
mod durability;
mod fill;
mod goals;
mod import;
mod inert;
#[cfg(unix)]
mod inputs;
mod judge;
mod log;
mod logs;
mod messages;
mod outcomes;
mod output;
mod policy;
mod reading;
#[cfg(unix)]
mod reported;
mod sandbox;
mod store;
mod trajectory;
mod verdict;
mod words;
mod workflows;

use serde_json::{Value, json};
use support::{Asked, ModelServer, Project, Say};

const AGENT: &str = "
model: openai/agent
prompt: You serve {{shop}}. Keep {{braces}} as they are.
tools:
  - name: lookup
    description: Find an order.
    parameters: {type: object, properties: {id: {type: string}}, required: [id]}
    read_only: true
    mock:
      - {when: {id: A-1}, if_state: {refunded: true}, returns: {status: refunded}}
      - {when: {id: A-1}, returns: {status: shipped}}
      - {when: {id: gone}, error: No such order}
  - name: refund
    description: Refund an order.
    parameters: {type: object, properties: {id: {type: string}}}
    mock: [{returns: {ok: true}, set_state: {refunded: true}}]
  - {name: note, description: Write a note.}
  - {name: hand_off, description: Fetch a person., ends_conversation: true}
";

/// A project whose `s.yaml` is `body` on top of the usual agent, caller and judge.
fn project(server: &ModelServer, body: &str) -> Project {
    let project = Project::using(server);
    project.write("s.agent.yaml", AGENT);
    write_suite(&project, body);
    project
}

fn write_suite(project: &Project, body: &str) {
    let head = "name: s\nagent: s.agent.yaml\ncaller: {model: openai/caller}\nvars: {shop: Fernhill}\n";
    let judge = if body.contains("judge:") { "" } else { "judge: {model: openai/judge}\n" };
    project.write("s.yaml", format!("{head}{judge}{body}"));
}

/// Runs `s.yaml`, expects this exit code, and returns the JSON report.
#[track_caller]
fn report(project: &Project, flags: &str, code: i32) -> Value {
    project.etude(&format!("run s.yaml --format json {flags}")).exits(code).json()
}

/// An agent that does as it is told: "TOOL ID" calls that tool, and anything else is said back.
fn obedient(asked: &Asked) -> Say {
    match (asked.tool_result(), asked.user().split_once(' ')) {
        (Some(result), _) => Say::text(format!("The tool said {result}")),
        (None, Some((tool @ ("lookup" | "refund" | "note" | "hand_off" | "invent"), id))) => {
            Say::call(tool, json!({"id": id}))
        }
        (None, _) => Say::text(asked.user()),
    }
}

fn statuses(report: &Value) -> Vec<&str> {
    report["results"].as_array().unwrap().iter().map(|result| result["status"].as_str().unwrap()).collect()
}

/// The reasons of the failed checks of result `index`.
fn failures(report: &Value, index: usize) -> Vec<&str> {
    let assertions = report["results"][index]["assertions"].as_array().unwrap();
    assertions.iter().filter(|check| check["status"] == "fail").map(|check| check["reason"].as_str().unwrap()).collect()
}

/// Plays one scenario for each row, and holds it to the row's status and to words in its reasons or error.
#[track_caller]
fn assert_rows(project: &Project, head: &str, rows: &[(String, &str, &str)]) {
    let scenario =
        |(at, (keys, ..)): (usize, &(String, _, _))| format!("  - id: s{at}\n    {}\n", keys.replace('\n', "\n    "));
    write_suite(project, &format!("{head}scenarios:\n{}", rows.iter().enumerate().map(scenario).collect::<String>()));
    let report = project.etude("run s.yaml --format json --trust").json();
    for ((keys, status, words), result) in rows.iter().zip(report["results"].as_array().unwrap()) {
        let reasons = result["assertions"].as_array().unwrap().iter().map(|check| &check["reason"]);
        let told: Vec<&str> = reasons.chain([&result["error"]["message"]]).filter_map(Value::as_str).collect();
        assert!(
            result["status"] == *status && told.concat().contains(words),
            "{keys}\n{}: {told:#?}",
            result["status"]
        );
    }
    assert_eq!(statuses(&report).len(), rows.len());
}
