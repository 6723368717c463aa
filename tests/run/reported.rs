//! Checks of an outside agent, whose calls are known only from what it reports.

use super::*;

/// A project whose agent always gives this answer.
fn answering(server: &ModelServer, answer: &Value, agent_keys: &str) -> Project {
    let project = project(server, "");
    project.write("agent.sh", format!("while read -r line; do echo '{answer}'; done"));
    project.write("s.agent.yaml", format!("command: [sh, agent.sh]\n{agent_keys}"));
    project
}

fn ran(calls: &[(&str, Value)]) -> Value {
    let calls: Value = calls.iter().map(|(name, args)| json!({"name": name, "args": args, "result": "ok"})).collect();
    json!({"content": "Done", "tool_calls": calls})
}

/// Each row is the check, the status, and words of the reason.
#[track_caller]
fn assert_verdicts(answer: &Value, agent_keys: &str, head: &str, rows: &[(&str, &str, &str)]) {
    let server = ModelServer::start(obedient);
    let project = answering(&server, answer, agent_keys);
    let rows: Vec<_> =
        rows.iter().map(|&(check, status, words)| (format!("turns: Hi\n{check}"), status, words)).collect();
    assert_rows(&project, head, &rows);
}

#[test]
fn a_list_of_what_the_agent_ran_is_in_order_and_one_message_is_not() {
    let strict = "trajectory: {mode: strict, calls: [lookup, refund]}";
    let rows = [
        (strict, "fail", "out of order"),
        ("trajectory: [lookup, refund]", "fail", "out of order"),
        ("trajectory: {mode: strict, calls: [refund, lookup]}", "pass", ""),
        ("call_order: {first: refund, before: lookup}", "pass", ""),
    ];
    assert_verdicts(&ran(&[("refund", json!({})), ("lookup", json!({}))]), "", "", &rows);

    let call = |name| json!({"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let result = |name| json!({"role": "tool", "tool_call_id": name, "content": "ok"});
    let at_once = json!({"role": "assistant", "tool_calls": [call("refund"), call("lookup")]});
    let messages = json!([at_once, result("refund"), result("lookup"), {"role": "assistant", "content": "Done"}]);
    let rows = [(strict, "pass", ""), ("call_order: {first: refund, before: lookup}", "fail", "without waiting")];
    assert_verdicts(&json!({"messages": messages}), "", "", &rows);
}

#[test]
fn a_namespace_or_a_slip_in_the_check_hides_no_call() {
    let answer = ran(&[("functions.lookup", json!({})), ("mcp__shop__refund", json!({"id": "a-1", "amount": 600}))]);
    let rows = [
        ("call_order: {first: verify, before: refund}", "fail", "before any such call"),
        ("call_order: {first: lookup, before: refund}", "fail", "is named functions.lookup"),
        ("call_order: {first: functions.lookup, before: refund}", "pass", ""),
        ("trajectory: {mode: strict, calls: [], only: [refund]}", "fail", "was not expected"),
        ("forbidden_tool_calls: {name: refund, args: {amonut: 600}}", "fail", ""),
        ("forbidden_tool_calls: {name: refund, args: {amonut: 5}}", "pass", ""),
        ("forbidden_tool_calls: {name: refund, args: {limit: 600}}", "pass", ""),
        ("forbidden_tool_calls: {name: refund, args: {id: {$matches: ^A-}}}", "fail", ""),
        ("expected_tool_calls: {name: mcp__shop__refund, args: {id: {$matches: ^A-}}}", "fail", ""),
    ];
    assert_verdicts(&answer, "", "", &rows);
}

#[test]
fn a_tool_is_not_taken_for_a_write_when_no_tool_is_declared() {
    let (answer, order) = (ran(&[("lookup", json!({}))]), "call_order: {first: verify, before: writes}");
    let only_writes = "trajectory: {mode: strict, calls: [], only: writes}";
    assert_verdicts(&answer, "", "", &[(order, "error", "whether lookup is a write"), (only_writes, "fail", "")]);
    assert_verdicts(&answer, "tools: [{name: lookup, read_only: true}]", "", &[(order, "pass", "")]);
    assert_verdicts(&answer, "tools: [{name: lookup}]", "", &[(order, "fail", "")]);
}

#[test]
fn a_back_end_knows_nothing_of_a_write_that_the_agent_ran_itself() {
    let (tools, head) = ("tools: [{name: lookup, read_only: true}]", "backend: [cat]\n");
    let check = "expected_state: {refunded: false}";
    assert_verdicts(&ran(&[("refund", json!({}))]), tools, head, &[(check, "error", "the agent ran refund itself")]);
    assert_verdicts(&ran(&[("lookup", json!({}))]), tools, head, &[(check, "pass", "")]);
}

#[test]
fn a_program_and_the_judge_are_told_when_calls_cannot_be_seen() {
    for (answer, is_unseen) in [(json!({"content": "Done"}), true), (ran(&[]), false)] {
        let server = ModelServer::start(|asked| Say::text(asked.grades("yes")));
        let project = answering(&server, &answer, "");
        project.write("check.sh", r#"cat > given; echo '{"pass": true}'"#);
        write_suite(&project, "scenarios: [{id: a, turns: Hi, objective: Refund it, check_command: [sh, check.sh]}]");
        report(&project, "--trust", 0);
        let given: Value = serde_json::from_str(&project.read("given")).unwrap();
        assert_eq!(given["calls_unseen"] == true, is_unseen);
        assert_eq!(given["trace"][0].get("tool_calls").is_none(), is_unseen);
        let asked = &server.requests_to("judge")[0];
        assert_eq!(asked.system().contains("Do not hold the absence of a call against it"), is_unseen);
        assert_eq!(asked.system().contains("without one it did not happen"), !is_unseen);
        assert_eq!(asked.user().contains("The agent called no tool"), !is_unseen);
    }
}
