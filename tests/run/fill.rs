//! `run --fill-mocks`.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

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

#[test]
fn an_answer_is_given_to_no_other_call_and_in_no_other_state() {
    let answers = AtomicU32::new(0);
    let server =
        ModelServer::start(move |asked| match (asked.model(), asked.tool_result(), asked.user().split_once(' ')) {
            ("author", ..) => Say::text(json!({"result": answers.fetch_add(1, SeqCst).to_string(), "error": ""})),
            (_, None, Some((tool, args))) => Say::call(tool, serde_json::from_str(args).unwrap()),
            (_, result, _) => Say::text(result.unwrap()),
        });
    let suite = r#"
author: openai/author
agent:
  model: openai/agent
  tools:
    - {name: search, read_only: true, parameters: {properties: {q: {type: string}}}}
    - {name: cancel, mock: [{returns: done, set_state: {cancelled: true}}]}
scenarios:
  - {id: a, turns: ["search {}", 'search {"q":"fern"}', "search {}", "cancel {}", "search {}"], max_words: 5}
"#;
    let project = Project::using(&server);
    project.write("shop.yaml", suite);
    for flag in ["--fill-mocks", ""] {
        let report = project.etude(&format!("run shop.yaml --format json {flag}")).exits(0).json();
        let turns = report["results"][0]["trace"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(turns.map(|it| it["tool_calls"][0]["result"].clone())),
            json!([0, 1, 0, "done", 2])
        );
    }
}

#[test]
fn no_rule_is_filled_in_for_a_call_that_holds_a_secret() {
    let server = ModelServer::start(|asked| match (asked.model(), asked.tool_result()) {
        ("author", _) => Say::text(json!({"result": "1", "error": ""})),
        (_, None) => Say::call("search", json!({"q": "fern", "token": "crm-key-0001"})),
        (_, Some(result)) => Say::text(result),
    });
    let project = Project::using(&server).with_env("CRM_TOKEN", "crm-key-0001");
    let agent = "agent:\n  model: openai/agent\n  tools:\n    - {name: search, read_only: true}\n";
    project.write(
        "shop.yaml",
        format!("author: openai/author\n{agent}scenarios: [{{id: a, turns: Hi, must_contain: 1}}]"),
    );
    project.etude("run shop.yaml --fill-mocks").exits(2).says("`token` holds a secret");
    assert!(server.requests_to("author").is_empty() && !project.read("shop.yaml").contains("mock"));
}
