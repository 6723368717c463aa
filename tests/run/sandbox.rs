//! How tool calls are answered.

use super::*;

fn calls(report: &Value, index: usize) -> Vec<&Value> {
    report["results"][index]["trace"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|turn| turn["tool_calls"].as_array().unwrap())
        .collect()
}

#[test]
fn the_first_matching_rule_answers_and_state_is_private() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "repeats: 3\ndefaults: {expected_tool_calls: [lookup]}\nscenarios:
  - {id: a, turns: [lookup A-1, refund A-1, lookup A-1, note x]}
  - {id: b, turns: [lookup A-1], mocks: {lookup: [{returns: {shop: '{{shop}}'}}]}}
  - {id: c, turns: [lookup A-1], state: {refunded: true}}
",
    );
    let report = report(&project, "", 0);
    for repeat in 0..3 {
        let seen: Vec<Value> =
            calls(&report, repeat).iter().map(|call| json!([call["result"], call["source"]])).collect();
        let expected = json!([[{"status": "shipped"}, "mocked"], [{"ok": true}, "mocked"], [{"status": "refunded"}, "mocked"], [{"ok": true}, "stubbed"]]);
        assert_eq!(Value::from(seen), expected);
    }
    assert_eq!(calls(&report, 3)[0]["result"], json!({"shop": "Fernhill"}));
    assert_eq!(calls(&report, 6)[0]["result"], json!({"status": "refunded"}));
}

#[test]
fn a_variable_that_is_a_number_matches_its_digits() {
    let server = ModelServer::start(obedient);
    let project =
        project(&server, "scenarios: [{id: a, vars: {n: 123}, turns: ['lookup {{n}}'], must_contain: [shipped]}]");
    project.write("s.agent.yaml", AGENT.replace("{id: A-1}", "{id: '{{n}}'}")).etude("run s.yaml").exits(0);
}

#[test]
fn a_missing_mock_is_not_the_agents_fault() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios: [{id: a, turns: [lookup B-2], must_contain: [shipped]}, {id: b, turns: [lookup B-2], expected_tool_calls: [lookup]}]",
    );
    let report = report(&project, "", 2);
    assert_eq!(statuses(&report), ["error", "pass"]);
    assert_eq!(report["results"][0]["error"]["source"], "tool");

    let rule = calls(&report, 0)[0]["suggested_rule"].as_str().unwrap().replace("{}}", "shipped}");
    write_suite(
        &project,
        &format!(
            "scenarios:\n- id: a\n  turns: [lookup B-2]\n  must_contain: [shipped]\n  mocks:\n    lookup:\n    {rule}"
        ),
    );
    project.etude("run s.yaml").exits(0);
}

#[test]
fn a_rejected_call_meets_no_expectation_and_still_counts_as_forbidden() {
    let server = ModelServer::start(|asked| match (asked.tool_result(), asked.user()) {
        (Some(result), _) => Say::text(result),
        (None, "number") => Say::call("refund", json!({"id": 7})),
        (None, "broken") => Say::call("refund", json!("{\"id\": ")),
        (None, _) => Say::call("invent", json!({})),
    });
    let project = project(
        &server,
        "scenarios:
  - {id: a, turns: [number], expected_tool_calls: [refund]}
  - {id: b, turns: [broken], forbidden_tool_calls: [refund]}
  - {id: c, turns: [number, other], must_contain: [Invalid arguments, no tool named invent], expected_state: {refunded: false}}
",
    );
    let report = report(&project, "", 1);
    assert_eq!(statuses(&report), ["fail", "fail", "pass"]);
    assert!(failures(&report, 0)[0].contains(r#"rejected: Invalid arguments: id: 7 is not of type "string""#));
}

#[test]
fn a_tool_can_end_the_conversation() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios:
  - {id: a, turns: [hand_off now, never sent], expected_tool_calls: [hand_off]}
  - {id: b, turns: [hand_off now, {user_msg: never sent, must_not_contain: [x]}]}
",
    );
    let report = report(&project, "", 1);
    assert_eq!(statuses(&report), ["pass", "fail"]);
    assert_eq!(report["results"][0]["ended"], "tool");
    assert_eq!(server.requests().len(), 2);
}

#[cfg(unix)]
#[test]
fn only_read_only_tools_run_and_only_with_the_flag() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "mock_tools: false\nscenarios: [{id: a, turns: [lookup A-1, refund A-1], expected_tool_calls: [lookup]}]",
    );
    let agent = AGENT
        .replace("    read_only: true\n", "    read_only: true\n    command: [sh, -c, 'touch read; cat']\n")
        .replace("Refund an order.\n", "Refund an order.\n    command: [touch, wrote]\n");
    project.write("s.agent.yaml", agent);
    let ran = |file: &str| project.dir().join(file).exists();

    report(&project, "--trust", 0);
    assert!(!ran("read") && !ran("wrote"));
    let live = report(&project, "--live-tools", 0);
    assert!(ran("read") && !ran("wrote"));
    assert_eq!(json!([calls(&live, 0)[0]["result"], calls(&live, 0)[0]["source"]]), json!([{"id": "A-1"}, "live"]));
}

#[test]
fn another_agent_meets_the_suites_mocks_and_examiners() {
    let server = ModelServer::start(|asked| match asked.model() {
        "agent" => Say::text(asked.grades("yes")),
        _ => obedient(asked),
    });
    let project = project(
        &server,
        "judge: {votes: 1}\nscenarios: [{id: a, turns: [lookup A-1], must_contain: [shipped], objective: Help.}]",
    );
    project.write("other.agent.yaml", AGENT.replace("shipped", "lost").replace("openai/agent", "openai/other"));
    let report = report(&project, "--agent other.agent.yaml --model openai/third", 0);
    assert_eq!(json!([report["agent"], report["judge"]]), json!(["openai/third", "openai/agent"]));
    assert!(report["notes"][0].as_str().unwrap().starts_with("No judge is named"));
}
