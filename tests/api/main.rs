//! The HTTP API, through the real binary.

mod agents;
mod contract;
mod endpoints;
mod guards;
mod retries;
mod served;
mod storage;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};
use support::{Asked, ModelServer, Project, Say};

const AGENT: &str = "model: openai/agent
prompt: You work at {{shop}}.
tools:
  - name: lookup_order
    parameters: {type: object, properties: {order_id: {type: string}}}
    read_only: true
    command: [echo, '{\"status\": \"really shipped\"}']
    mock: [{returns: {status: shipped}}]
  - {name: issue_refund, command: [touch, refunded]}
";
const SUITE: &str = "agent: support.agent.yaml
caller: {model: openai/caller}
judge: {model: openai/judge}
vars: {shop: Fernhill}
scenarios: [{id: hello, turns: [Hello], must_contain: [Fernhill]}]
";

/// An agent that calls the tool that the user names and repeats its result, or else recites its prompt.
fn script(asked: &Asked) -> Say {
    match (asked.model(), asked.tool_result(), asked.user()) {
        ("caller", ..) => Say::line("Where is my parcel?", false),
        ("judge", ..) => Say::text(asked.grades("mostly")),
        (_, Some(result), _) => Say::text(result),
        (.., tool @ ("lookup_order" | "issue_refund")) => Say::call(tool, json!({"order_id": "A-1"})),
        (.., "bad key") => Say::Status(401),
        (.., "overloaded") => Say::Status(500),
        (.., "stall") => Say::Stall("One moment ".into()),
        _ => Say::text(asked.system()),
    }
}

fn shop() -> (ModelServer, Project) {
    let model = ModelServer::start(script);
    let project = shop_on(&model);
    (model, project)
}

fn shop_on(model: &ModelServer) -> Project {
    let project = Project::using(model);
    project.write("scenarios/support.agent.yaml", AGENT).write("scenarios/support.yaml", SUITE);
    project
}

fn persona(id: &str) -> Value {
    json!({
        "id": id, "title": "Late parcel", "persona": {"name": "Ines", "mood": "angry"}, "maxTurns": 2,
        "situation": "Her parcel is late.", "objective": "Find the parcel.", "hiddenContext": "It is A-1.",
        "rubric": [{"key": "empathy", "label": "Shows empathy", "weight": 2}],
    })
}
