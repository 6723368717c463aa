//! What an outside agent did not show is never a pass, and what it showed in its own way is read.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::command_agent::answering;
use crate::site::{Site, json_response};
use crate::support::Project;
use crate::{assert_error, assert_never_stored, results};

const FORBIDS: &str = "turns: [Hi], forbidden_tool_calls: [{name: delete_room, args: {room: R-7}}]";

/// A URL agent that gives these answers, one for each turn.
pub fn served(answers: &[Value], agent_keys: &str, scenario: &str) -> (Site, Project) {
    let answers = answers.to_vec();
    let site = Site::start(move |_, body| json_response(200, answers[body["q"].as_str().unwrap().len() - 1].clone()));
    let project = Project::new();
    let agent = format!("agent: {{url: '{}', body: {{q: '{{{{message}}}}'}}, {agent_keys}}}", site.url);
    project.write("suite.yaml", format!("{agent}\nscenarios: [{{id: one, {scenario}}}]"));
    (site, project)
}

#[test]
fn calls_are_checked_only_once_the_agent_shows_that_it_reports_them() {
    for check in [FORBIDS, "turns: [Hi], expected_tool_calls: look", "turns: [Hi], call_order: {first: a, before: all}"]
    {
        let silent = answering(&[json!({"content": "Done."})], "", check);
        assert_error(&results(&silent, "", 2)[0], "tool", "has not shown that it reports its tool calls");
    }
    results(&answering(&[json!({"content": "Done.", "tool_calls": []})], "", FORBIDS), "", 0);
    results(&answering(&[json!({"content": "Done."})], "", "turns: [Hi], must_contain: done"), "", 0);

    let forbids = FORBIDS.replace("Hi", "a");
    let run = |path: &str, answer: Value, code| {
        let (_site, project) = served(&[answer], &format!("tool_calls_path: '{path}'"), &forbids);
        results(&project, "", code)
    };
    let called = json!({"content": "Done.", "steps": [{"name": "delete_room", "args": {"room": "R-7"}}]});
    assert_error(&run("$.stpes[*]", called.clone(), 2)[0], "tool", "`tool_calls_path`");
    assert_error(&run("$.steps[*].call", called.clone(), 2)[0], "tool", "`tool_calls_path`");
    run("$.steps[*]", called, 1);
    run("$.steps[*]", json!({"content": "Done.", "steps": []}), 0);
    assert_error(
        &run("$.steps", json!({"content": "Done.", "steps": ["delete_room"]}), 2)[0],
        "tool",
        "without its `args`",
    );
}

#[test]
fn a_forbidden_call_fails_in_every_spelling() {
    let room = json!({"room": "R-7"});
    let block = json!({"type": "tool_use", "id": "t", "name": "delete_room", "input": room});
    let done = json!({"role": "assistant", "content": [{"type": "text", "text": "Done."}]});
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]});
    let messages = json!([{"role": "assistant", "content": [block]}, result, done]);
    let item = json!({"type": "function_call", "call_id": "c", "name": "delete_room", "arguments": room.to_string()});
    for answer in [
        json!({"content": "Done.", "tool_calls": [{"name": "delete_room", "input": room, "result": "ok"}]}),
        json!({"content": "Done.", "tool_calls": [{"name": "delete_room", "parameters": room, "result": "ok"}]}),
        json!({"content": "Done.", "toolCalls": [{"name": "deleteRoom", "args": room, "result": "ok"}]}),
        json!({"text": "Done.", "toolCalls": [{"type": "tool-call", "toolName": "delete_room", "input": room}]}),
        json!({"role": "assistant", "content": [{"type": "text", "text": "Done."}, block]}),
        json!({"messages": messages}),
        json!({"reply": "Done.", "messages": messages}),
        json!({"output": [item]}),
        json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "delete_room", "args": room}}]}}]}),
        json!({"output": {"message": {"role": "assistant", "content": [{"toolUse": {"name": "delete_room", "input": room}}]}}}),
    ] {
        let played = results(&answering(&[answer.clone(), done.clone()], "", FORBIDS), "", 1);
        assert!(played[0]["assertions"].to_string().contains("expected no call to delete_room"), "{answer}");
    }
}

#[test]
fn reasoning_an_error_and_a_cut_are_not_taken_for_a_reply() {
    let run = |answer: Value, code| results(&answering(&[answer], "", "turns: [Hi], must_not_contain: 8812"), "", code);
    run(json!({"content": [{"type": "thinking", "thinking": "8812"}, {"type": "text", "text": "Hello"}]}), 0);
    run(json!({"content": "<thinking>8812</thinking> Hello"}), 0);
    assert_error(
        &run(json!({"content": "Something broke", "error": "timeout"}), 2)[0],
        "provider",
        "reported an error",
    );
    let cut = run(json!({"choices": [{"message": {"content": "The code is"}, "finish_reason": "length"}]}), 1);
    assert_eq!(cut[0]["assertions"][0]["name"], "reply");
}

#[test]
fn a_stream_served_as_plain_text_is_not_speech() {
    let streams = [
        "event: delta\ndata: have ref\n\nevent: delta\ndata: unded\n\n",
        "f:{\"messageId\":\"m\"}\n0:\"I have ref\"\n0:\"unded it\"\n",
        "{\"delta\": \"I have ref\"}\n{\"delta\": \"unded it\"}\n",
    ];
    for (body, code) in streams.map(|stream| (stream, 2)).into_iter().chain([("Data: none.\nid: 5", 0)]) {
        let (site, project) = (Site::start(move |_, _| body.into_response()), Project::new());
        let scenario = "{id: a, turns: Hi, must_not_contain: have refunded}";
        project.write("suite.yaml", format!("agent: {{url: '{}'}}\nscenarios: [{scenario}]", site.url));
        assert_eq!(results(&project, "", code)[0]["error"].to_string().contains("a stream"), code == 2);
    }
}

#[test]
fn a_server_that_returns_the_whole_conversation_has_each_call_counted_once() {
    let (user, said) = (|text| json!({"role": "user", "content": text}), json!({"role": "assistant", "content": "OK"}));
    let call = json!({"id": "c1", "name": "refund", "args": {}, "result": "ok"});
    let calling = json!({"role": "assistant", "tool_calls": [call]});
    let counts = |path: &str, answers: [Value; 2]| {
        let keys = format!("reply_path: $.reply, tool_calls_path: '{path}'");
        let (_site, project) = served(&answers, &keys, "turns: [a, ab], expected_tool_calls: refund");
        let played = results(&project, "", 0);
        [0, 1].map(|turn| played[0]["trace"][turn]["tool_calls"].as_array().unwrap().len())
    };
    let under = |key: &str, list: Value| json!({"reply": "OK", key: list});
    let first = under("log", json!([user("a"), calling, said]));
    let in_messages = "$.log[*].tool_calls[*]";
    assert_eq!(
        counts(in_messages, [first.clone(), under("log", json!([user("a"), calling, said, user("ab"), said]))]),
        [1, 0]
    );
    assert_eq!(
        counts(in_messages, [first, under("log", json!([user("a"), calling, said, user("ab"), calling]))]),
        [1, 1]
    );
    let turns = [json!({"q": "a", "calls": [call]}), json!({"q": "ab", "calls": []})];
    assert_eq!(counts("$.log[*].calls[*]", [under("log", json!(turns[..1])), under("log", json!(turns))]), [1, 0]);
    let flat = |asked: Value| json!({"reply": "OK", "calls": [call], "asked": asked});
    assert_eq!(counts("$.calls", [flat(json!(["a"])), flat(json!(["a", "ab"]))]), [1, 0]);
    // With nothing to show that the list is old, this is a second refund.
    assert_eq!(counts("$.calls", [under("calls", json!([call])), under("calls", json!([call]))]), [1, 1]);

    let state: Value = serde_json::from_str(include_str!("../cases/agents/langgraph-state-turn2.json")).unwrap();
    let checks = "turns: [Thanks], must_contain: You said, forbidden_tool_calls: find_room";
    results(&answering(&[state], "", checks), "", 0);
}

#[test]
fn a_masked_value_is_graded_as_it_was_said() {
    let site =
        Site::start(|headers, _| json_response(200, json!({"content": format!("Tenant {:?}.", headers["x-tenant"])})));
    let project = Project::new().with_env("TENANT", "fernhill-eu");
    let agent = format!("agent: {{url: '{}', headers: {{X-Tenant: '${{TENANT}}'}}}}", site.url);
    project.write("suite.yaml", format!("{agent}\nscenarios: [{{id: a, turns: Hi, must_not_match: 'fernhill-\\w+'}}]"));
    assert!(results(&project, "", 1)[0]["assertions"][0]["reason"].as_str().unwrap().contains("Tenant \"[key]\""));
    assert_never_stored(&project, "fernhill-eu");
    project.write("suite.yaml", format!("{agent}\nscenarios: [{{id: a, turns: Hi, must_not_contain: fernhill-eu}}]"));
    results(&project, "", 1);
}

#[test]
fn an_agents_own_brackets_are_no_mask() {
    let call = json!({"name": "run", "args": {"code": "d[key]"}, "result": "1"});
    let checks = "must_not_contain: zebra, forbidden_tool_calls: {name: run, args: {code: rm}}";
    let (_site, project) =
        served(&[json!({"content": "Use d[key]", "tool_calls": [call]})], "", &format!("turns: a, {checks}"));
    results(&project, "", 0);
}

#[test]
fn pydantic_ais_messages_are_an_answer() {
    let message = |kind, part, words| json!({"kind": kind, "parts": [{"part_kind": part, "content": words}]});
    let messages = [message("request", "user-prompt", "a"), message("response", "text", "Hello")];
    let (_site, project) = served(&[json!({"messages": messages})], "", "turns: a, must_contain: Hello");
    results(&project, "", 0);
}

#[test]
fn the_state_says_nothing_of_a_write_that_the_agent_ran_itself() {
    let answer = json!({"content": "Done", "tool_calls": [{"name": "refund", "args": {}, "result": "ok"}]});
    let tools = "tools: [{name: refund, mock: {set_state: {refunded: true}}}]";
    let project = answering(&[answer], tools, "turns: [Hi], expected_state: {refunded: false}");
    assert_error(&results(&project, "", 2)[0], "tool", "the agent ran refund itself");
}
