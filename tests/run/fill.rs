//! `run --fill-mocks`.

use serde_json::{Value, json};

use crate::support::{Asked, ModelServer, Project, Say};

const AGENT: &str = "\
model: openai/agent
tools:
  - name: get_order # reads
    read_only: true
    mock:
      - {when: {order_id: A-1}, returns: {status: shipped}} # known
";
const SUITE: &str = "
agent: shop.agent.yaml
author: openai/author
repeats: 3
scenarios:
  - {id: new, turns: [A-2], must_contain: shipped}
";

/// The author's first answer is about another order.
fn models(asked: &Asked) -> Say {
    let id = if asked.mentions("An earlier answer") { "A-2" } else { "B-9" };
    match (asked.model(), asked.tool_result()) {
        ("author", _) => {
            Say::text(json!({"result": json!({"order_id": id, "status": "lost"}).to_string(), "error": ""}))
        }
        (_, Some(result)) => Say::text(result),
        _ => Say::call("get_order", json!({"order_id": asked.user()})),
    }
}

#[test]
fn an_answer_is_checked_saved_once_and_named_in_the_failure_that_rests_on_it() {
    let server = ModelServer::start(models);
    let project = Project::using(&server);
    project.write("shop.agent.yaml", AGENT).write("shop.yaml", SUITE).etude("run shop.yaml").exits(2);
    let filled = project.etude("run shop.yaml --fill-mocks --model openai/a --model openai/b").exits(1);
    filled.says("Added 1 mock rule to shop.agent.yaml").says("rests on an invented answer of get_order");
    let asked = server.requests_to("author");
    assert!(asked.len() == 2 && asked[0].mentions("shipped") && asked[1].mentions("another `order_id`"));
    let rule =
        "      - when: {order_id: A-2}\n        returns: {order_id: A-2, status: lost}\n        filled_by: author\n";
    assert_eq!(project.read("shop.agent.yaml"), format!("{AGENT}{rule}"));

    project.etude("check shop.yaml").exits(0).says("review it");
    project.etude("run shop.yaml").exits(1).says("invented answer");
    project.write("shop.agent.yaml", project.read("shop.agent.yaml").replace("        filled_by: author\n", ""));
    assert!(!project.etude("run shop.yaml").exits(1).stdout.contains("invented"));
}

#[test]
fn an_import_answers_before_the_author_and_replaces_the_stub_of_a_read() {
    let server = ModelServer::start(models);
    let project = Project::using(&server);
    let tools = json!([{"name": "get_order"}, {"name": "get_or_create_cart"}, {"name": "refund"}]);
    project
        .write("tools.json", tools.to_string())
        .etude("init . --model openai/agent --tools tools.json")
        .exits(0)
        .says("etude draft");
    assert_eq!(project.read("assistant.agent.yaml").matches("read_only: true, ").count(), 1);
    let messages = json!([
        {"role": "user", "content": "A-2?"},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "get_order", "arguments": "{\"order_id\": \"A-2\"}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "{\"status\": \"shipped\"}"},
    ]);
    project.write("log.jsonl", json!({"messages": messages}).to_string()).etude("import log.jsonl").exits(0);
    project.write("shop.yaml", SUITE.replace("shop.agent", "assistant.agent"));
    let report: Value = project.etude("run shop.yaml --fill-mocks --format json").exits(0).json();
    assert_eq!(
        (&report["results"][0]["trace"][0]["tool_calls"][0]["source"], server.requests_to("author").len()),
        (&json!("mocked"), 0)
    );
    assert!(project.read("assistant.agent.yaml").contains("filled_by: import"));
    project.etude("run shop.yaml").exits(0);
}
