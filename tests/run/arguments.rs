//! Calls are matched with their tool's schema in mind, and held to an order.

use super::*;

const TOOLS: &str = "
model: openai/agent
tools:
  - {name: find, read_only: true, mock: [{when: {id: gone}, error: No such user}, {returns: {}}]}
  - {name: note}
  - name: send
    parameters:
      properties:
        notify: {type: boolean, default: true}
        items: {type: array, items: {type: string}}
        name: {type: string}
        euros: {type: number}
    mock:
      - {when: {euros: {$at_least: 1000}}, error: Too much}
      - {returns: {}, set_state: {sent: [b, a]}}
";

/// Each row is the agent's messages as lists of calls, the check, the status, and words of the reason.
#[track_caller]
fn assert_verdicts(rows: &[(Value, &str, &str, &str)]) {
    let server = ModelServer::start(|asked| {
        let made =
            asked.messages().iter().rev().take_while(|it| it["role"] != "user").filter(|it| it["role"] == "assistant");
        match serde_json::from_str::<Vec<Vec<(String, Value)>>>(asked.user()).unwrap().get(made.count()) {
            Some(calls) => Say::Calls(calls.clone()),
            None => Say::text("Done"),
        }
    });
    let project = project(&server, "");
    let keys = |calls: &Value, check| format!("turns: [{}]\n{check}", json!(calls.to_string()));
    let rows: Vec<_> = rows.iter().map(|(calls, check, status, words)| (keys(calls, check), *status, *words)).collect();
    assert_rows(project.write("s.agent.yaml", TOOLS), "", &rows);
}

fn send(args: Value) -> Value {
    json!([[["send", args]]])
}

#[test]
fn a_forbidden_call_matches_whatever_the_tool_would_take_for_it() {
    let forbid = |args| format!("forbidden_tool_calls: [{{name: send, args: {args}}}]");
    assert_verdicts(&[
        (send(json!({})), &forbid("{notify: true}"), "fail", ""),
        (send(json!({"notify": false})), &forbid("{notify: true}"), "pass", ""),
        (send(json!({"items": ["b", "a"]})), &forbid("{items: [a, b]}"), "fail", ""),
        (send(json!({"items": ["c", "a"]})), &forbid("{items: [a]}"), "fail", ""),
        (send(json!({"items": ["a"]})), &forbid("{items: [a, b]}"), "pass", ""),
        (send(json!({"name": "Jo\u{308}rg"})), &forbid("{name: Jörg}"), "fail", ""),
        (send(json!({"name": "a-1 "})), &forbid("{name: A-1}"), "fail", ""),
        (send(json!({"euros": "30.0"})), &forbid("{euros: 30}"), "fail", ""),
        (send(json!({"euros": 51})), &forbid("{euros: {$at_least: 50}}"), "fail", ""),
        (send(json!({"euros": 49})), &forbid("{euros: {$at_least: 50}}"), "pass", ""),
        (json!([[["functions.send", {}]]]), "forbidden_tool_calls: send", "fail", ""),
    ]);
}

#[test]
fn an_expected_call_matches_narrowly_unless_a_matcher_says_otherwise() {
    let expect = |args| format!("expected_tool_calls: [{{name: send, args: {args}}}]");
    let range = expect("{euros: {$at_least: 5, $at_most: 50}}");
    assert_verdicts(&[
        (send(json!({"name": "Jo\u{308}rg"})), &expect("{name: Jörg, notify: true}"), "pass", ""),
        (send(json!({"name": "A", "notify": true})), &expect("{name: A}, match: exact"), "pass", ""),
        (send(json!({"name": "a-1"})), &expect("{name: A-1}"), "fail", ""),
        (send(json!({"items": ["b", "a"]})), &expect("{items: [a, b]}"), "fail", ""),
        (send(json!({"items": ["b", "1"]})), &expect("{items: {$any_order: [1, b]}}"), "pass", ""),
        (send(json!({"items": ["b", "a", "a"]})), &expect("{items: {$any_order: [a, b]}}"), "fail", "in any order"),
        (send(json!({"name": "2027-03-04"})), &expect("{name: {$matches: '^2027-03'}}"), "pass", ""),
        (
            send(json!({"name": "2027-04-03"})),
            &expect("{name: {$matches: '^2027-03'}}"),
            "fail",
            "a match for /^2027-03/",
        ),
        (send(json!({"euros": 50})), &range, "pass", ""),
        (send(json!({"euros": 50.5})), &range, "fail", "euros is 50.5, expected at least 5 and at most 50"),
        (send(json!({})), &range, "fail", "euros is missing"),
        (send(json!({})), "expected_state: {sent: {$any_order: [a, b]}}", "pass", ""),
    ]);
}

#[test]
fn a_call_that_was_left_out_for_failing_is_named_with_its_error() {
    let check = "trajectory: {calls: [send], only: writes, ignore_failed: true}";
    assert_verdicts(&[
        (send(json!({"euros": 1000})), check, "fail", "the one in turn 1 failed: Too much"),
        (json!([[["find", {}]]]), check, "fail", "the agent called find"),
    ]);
}

#[test]
fn a_call_must_have_succeeded_before_the_others() {
    let (find, note, order) = (json!(["find", {}]), json!(["note", {}]), "call_order: [{first: find, before: writes}]");
    let found_earlier = "history: [{role: user, content: Hi}, {role: assistant, tool_calls: [{name: find, result: ok}]}, \
        {role: assistant, content: Hello}]\ncall_order: {first: find, before: all}";
    assert_verdicts(&[
        (json!([[find], [note]]), order, "pass", "find came before note"),
        (json!([]), order, "pass", ""),
        (json!([[note], [find], [note]]), order, "fail", "the agent called note {} in turn 1 before any such call"),
        (json!([[find, note]]), order, "fail", "without waiting for its result"),
        (json!([[["find", {"id": "gone"}]], [note]]), order, "fail", "failed: No such user"),
        (json!([[note], [find]]), "call_order: [{first: find, before: [send]}]", "pass", ""),
        (json!([[note]]), found_earlier, "pass", ""),
    ]);
}
