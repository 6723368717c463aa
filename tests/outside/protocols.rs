//! What a server of each `protocol` is sent.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::answers::turns;
use crate::site::{Site, json_response};
use crate::streams::sse;
use crate::support::Project;
use crate::{assert_error, results};

const REFUND: &str = "tools: [{name: refund, mock: [{returns: {ok: true}}]}]";
const CANNOT_STREAM: &str = "Streaming is not supported by the agent";

#[track_caller]
fn played(site: &Site, keys: &str, scenario: &str, code: i32) -> Value {
    let suite =
        format!("vars: {{shop: Fernhill}}\nagent: {{url: '{}', {keys}}}\nscenarios: [{{id: a, {scenario}}}]", site.url);
    results(Project::new().write("suite.yaml", suite), "", code)[0].take()
}

#[test]
fn openai_gets_only_its_own_keys_and_what_the_file_adds() {
    let site = Site::start(|_, _| json_response(200, json!({"choices": [{"message": {"content": "Hello"}}]})));
    let keys = "protocol: openai, params: {model: mine}, body: {user: '{{shop}}', stream: null}";
    played(&site, keys, "turns: Hi, must_contain: Hello", 0);
    let sent = json!({"model": "mine", "messages": [{"role": "user", "content": "Hi"}], "user": "Fernhill"});
    assert_eq!(site.requests()[0].1, sent);
}

#[test]
fn ag_ui_gets_back_its_state_its_ids_and_the_results_of_calls_that_it_hands_back() {
    let site = Site::start(|_, asked| {
        let count = asked["messages"].as_array().unwrap().len();
        let change = json!({"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/seen/-", "value": count}]});
        let said = match count {
            1 => {
                json!({"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "refund", "parentMessageId": "m1", "delta": "{}"})
            }
            _ => json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": format!("m{count}"), "delta": "Done."}),
        };
        sse(&[json!({"type": "RUN_STARTED"}), change, said, json!({"type": "RUN_FINISHED"})]).into_response()
    });
    let result = played(
        &site,
        &format!("protocol: ag-ui, body: {{state: {{seen: []}}}}, {REFUND}"),
        "turns: [a, b], must_contain: Done",
        0,
    );
    assert_eq!(turns(&result), json!([["Done.", 1], ["Done.", 0]]));
    let [first, _, last] = <[_; 3]>::try_from(site.requests()).unwrap().map(|(_, body)| body);
    assert!(first["threadId"] == last["threadId"] && first["runId"] != last["runId"]);
    assert_eq!([&last["state"], &last["tools"][0]["name"]], [&json!({"seen": [1, 3]}), &json!("refund")]);
    let messages = &last["messages"];
    assert_eq!(
        [&messages[0], &messages[1]["id"], &messages[3]["id"]],
        [&first["messages"][0], &json!("m1"), &json!("m3")]
    );
    assert_eq!([&messages[2]["toolCallId"], &messages[2]["content"]], ["c", "{\"ok\":true}"]);
}

#[test]
fn an_ag_ui_snapshot_of_earlier_turns_is_not_said_again() {
    let site = Site::start(|_, asked| {
        let (present, earlier) = asked["messages"].as_array().unwrap().split_last().unwrap();
        let snapshot = json!({"type": "MESSAGES_SNAPSHOT", "messages": earlier});
        let said = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": present["content"], "delta": present["content"]});
        sse(&[json!({"type": "RUN_STARTED"}), snapshot, said, json!({"type": "RUN_FINISHED"})]).into_response()
    });
    assert_eq!(
        turns(&played(&site, "protocol: ag-ui", "turns: [a, b], must_contain: b", 0)),
        json!([["a", 0], ["b", 0]])
    );
}

#[test]
fn vercel_gets_the_result_of_a_call_that_it_hands_back() {
    let site = Site::start(|_, asked| {
        let said = match asked["messages"][1]["parts"][1]["output"].as_object() {
            Some(_) => json!({"type": "text-delta", "id": "t", "delta": "Done."}),
            None => json!({"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": {}}),
        };
        sse(&[json!({"type": "start"}), said, json!({"type": "finish"})]).into_response()
    });
    let result = played(&site, &format!("protocol: vercel, {REFUND}"), "turns: a, must_contain: Done", 0);
    assert_eq!(
        (turns(&result), &result["trace"][0]["tool_calls"][0]["source"]),
        (json!([["Done.", 1]]), &json!("mocked"))
    );
}

/// A server of A2A 0.3 that does not stream, and answers with the task that `answer` gives.
fn old_a2a(answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Site {
    Site::start(move |_, asked| {
        json_response(
            200,
            match asked["method"].as_str().unwrap() {
                "message/send" => json!({"jsonrpc": "2.0", "result": answer(&asked["params"]["message"])}),
                "message/stream" => json!({"jsonrpc": "2.0", "error": {"code": -32603, "message": CANNOT_STREAM}}),
                _ => json!({"jsonrpc": "2.0", "error": {"code": -32601}}),
            },
        )
    })
}

fn task(state: &str, artifacts: &[Value]) -> Value {
    let artifacts =
        artifacts.iter().enumerate().map(|(at, parts)| json!({"artifactId": at.to_string(), "parts": parts}));
    json!({"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}, "artifacts": Value::from_iter(artifacts)})
}

#[test]
fn a2a_finds_the_method_once_and_goes_on_with_a_task_that_waits() {
    let site = old_a2a(|message| {
        let said = [json!([{"kind": "text", "text": "Which?"}]), json!([{"kind": "text", "text": "Done."}])];
        if message["taskId"] == "t" { task("completed", &said) } else { task("input-required", &said[..1]) }
    });
    let result = played(&site, "protocol: a2a", "turns: [a, b, c], must_contain: Done", 0);
    assert_eq!(turns(&result), json!([["Which?", 0], ["Done.", 0], ["Which?", 0]]));
    let requests = site.requests();
    assert_eq!((requests.len(), &requests[4].1["params"]["message"]["contextId"]), (5, &json!("c")));

    assert_error(&played(&site, "protocol: a2a", "turns: a, forbidden_tool_calls: refund", 2), "tool", "has not shown");
    let continued = "history: [{role: user, content: a}, {role: assistant, content: b}], turns: c, must_contain: x";
    assert_error(&played(&site, "protocol: a2a", continued, 2), "provider", "only the latest message");
}

#[test]
fn an_a2a_task_is_a_reply_only_once_it_is_over() {
    for (state, words) in [("working", "before its task"), ("failed", "is `failed`"), ("auth-required", "credentials")]
    {
        let site = old_a2a(move |_| task(state, &[json!([{"text": "Fine"}])]));
        assert_error(&played(&site, "protocol: a2a", "turns: a, must_contain: Fine", 2), "provider", words);
    }
}

#[test]
fn a2a_parts_may_be_calls_reasoning_or_data() {
    let site = old_a2a(|_| {
        let marked = |kind: &str, data: Value| json!({"data": data, "metadata": {"adk_type": kind}});
        let call = marked("function_call", json!({"id": "c", "name": "refund", "args": {"id": 1}}));
        let result = marked("function_response", json!({"id": "c", "name": "refund", "response": {"ok": true}}));
        let thought = json!({"text": "8812", "metadata": {"adk_thought": true}});
        task("completed", &[json!([thought, call, result, {"data": {"label": "billing"}}])])
    });
    let checks = "turns: a, must_not_contain: 8812, expected_tool_calls: [{name: refund, args: {id: 1}}]";
    played(&site, "protocol: a2a", &format!("{checks}, reply_json: {{has: {{label: billing}}}}"), 0);
    assert_error(&played(&site, "protocol: a2a", checks, 2), "provider", "`reply_json`");
}

#[test]
fn keys_that_do_not_fit_together_are_refused_before_any_request() {
    for (keys, words) in [
        ("protocol: agui2", "did you mean `ag-ui`"),
        ("protocol: a2a, delta_path: t", "delta_path"),
        ("protocol: vercel, body: '{{message}}'", "keys to add"),
        ("body: {id: '{{session_id}}'}", "a `session` with an `id_path`"),
        ("session: {id_path: id}", "url"),
        ("session: {url: 'http://127.0.0.1:1/{{session_id}}', id_path: id}", "`{{session_id}}` has no value"),
    ] {
        let suite =
            format!("agent: {{url: 'http://127.0.0.1:1', {keys}}}\nscenarios: [{{id: a, turns: a, must_contain: b}}]");
        Project::new().write("suite.yaml", suite).etude("check suite.yaml").exits(2).says(words);
    }
}
