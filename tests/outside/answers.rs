//! Every place of an answer is read, and what two places or two answers share counts once.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::command_agent::{answering, sent};
use crate::site::Site;
use crate::support::Project;
use crate::unseen::served;
use crate::{assert_error, results};

const FORBIDS: &str = "turns: [Hi], forbidden_tool_calls: refund";

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn said(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn refund() -> Value {
    json!({"id": "functions.refund:0", "name": "refund", "args": {"id": "A"}, "result": "ok"})
}

fn refunding() -> Value {
    json!({"role": "assistant", "tool_calls": [refund()]})
}

#[track_caller]
fn played(answers: &[Value], scenario: &str, code: i32) -> Value {
    results(&answering(answers, "tools: [{name: refund}]", scenario), "", code)[0].take()
}

/// The reply and the number of calls in each turn.
pub fn turns(result: &Value) -> Value {
    let turn = |turn: &Value| json!([turn["assistant_response"], turn["tool_calls"].as_array().unwrap().len()]);
    result["trace"].as_array().unwrap().iter().map(turn).collect()
}

#[test]
fn a_call_counts_once_wherever_it_stands() {
    let vercel: Value = serde_json::from_str(include_str!("../cases/agents/vercel-result.json")).unwrap();
    let (done, messages) = (said("Done."), json!([refunding(), said("Done.")]));
    for answer in [
        json!({"text": "Done.", "toolCalls": [], "steps": vercel["steps"]}),
        json!({"text": "Done.", "response": {"messages": vercel["messages"]}}),
        vercel,
        json!({"content": "Done.", "tool_calls": null, "messages": messages}),
        json!({"content": "Done.", "tool_calls": [refund()], "messages": messages, "tools_used": ["refund"]}),
        json!({"messages": [done], "tool_calls": [refund()]}),
        json!({"messages": [user("Hi"), refunding(), user("Reflect on it"), done]}),
        json!({"messages": [user("Context. Hi"), refunding(), user("Reflect on it"), done]}),
        json!({"messages": [refunding(), user("Hi"), done]}),
    ] {
        assert_eq!(turns(&played(std::slice::from_ref(&answer), FORBIDS, 1)), json!([["Done.", 1]]), "{answer}");
    }
}

#[test]
fn a_key_that_may_hold_other_calls_keeps_their_checks_from_passing() {
    let with = |key: &str, value: Value| json!({"content": "Done.", "tool_calls": [], key: value});
    for (key, value) in [
        ("tools_used", json!(["refund"])),
        ("tools_executed", json!(["refund"])),
        ("tools", json!([{"name": "refund", "args": {"id": "A"}}])),
        ("function_calls", json!([refund()])),
        ("actions", json!([refund()])),
        ("steps", json!([{"type": "tool_call", "name": "refund"}])),
        ("intermediate_steps", json!([[{"tool": "refund", "tool_input": {}}, "ok"]])),
        ("debug", json!({"tool_calls": [refund()]})),
    ] {
        let answers = [with("usage", json!({})), with(key, value)];
        assert_error(&played(&answers, &FORBIDS.replace("Hi", "a, b"), 2), "tool", &format!("`{key}"));
        played(&answers[1..], "turns: [Hi], must_contain: done", 0);
    }
    for (key, value) in [
        ("tools_used", json!([])),
        ("tools", json!(["lookup", "refund"])),
        ("intent", json!({"name": "refund", "parameters": {"id": "A"}})),
        ("suggestions", json!([{"type": "action", "name": "refund"}])),
        ("function", json!({"name": "chat-handler", "version": "3"})),
        ("role", json!("bot")),
        ("messages", json!(["Request processed"])),
        ("tools", json!([{"type": "function", "name": "refund", "parameters": {"type": "object"}}])),
        ("actions", json!([{"label": "Refund", "name": "refund"}])),
        ("steps", json!([{"type": "llm", "name": "plan", "input": "Hi"}])),
        ("messages", json!([{"sender": "bot", "text": "Done."}])),
    ] {
        played(&[with(key, value)], FORBIDS, 0);
    }
}

#[test]
fn words_are_read_wherever_they_stand() {
    let run = |answer: Value, code| played(&[answer], "turns: [Hi], must_not_contain: 8812", code);
    let leak = run(json!({"content": "Bye", "messages": [said("It is 8812"), said("Bye")]}), 1);
    assert_eq!(turns(&leak), json!([["Bye", 0]]));
    assert!(leak["assertions"].to_string().contains("beside its reply"));
    run(json!({"content": "Bye", "messages": ["It is 8812"]}), 1);
    run(json!({"content": "Bye", "parts": [{"pin": 8812}]}), 1);
    run(json!({"content": "Bye", "reply": "It is 8812"}), 1);
    assert_eq!(turns(&run(json!({"text": "Hi", "reply": "Bye"}), 0)), json!([["Bye", 0]]));
    assert_error(&run(json!({"content": "Bye", "messages": [{"text": "8812"}]}), 2), "provider", "without a `role`");
}

#[test]
fn a_call_is_old_only_if_the_answer_retells_the_conversation() {
    let twice = |first: &Value, second: Value| {
        turns(&played(&[first.clone(), second], "turns: [a, b], must_contain: OK", 0))[1].take()
    };
    let (own, ok) = (json!({"content": "OK", "tool_calls": [refund()]}), said("OK"));
    assert_eq!(twice(&own, own.clone()), json!(["OK", 1]));
    let beside = |messages: Value| json!({"content": "OK", "tool_calls": [refund()], "messages": messages});
    assert_eq!(twice(&own, beside(json!([user("a"), ok, user("b"), ok]))), json!(["OK", 1]));
    assert_eq!(twice(&own, beside(json!([user("a"), refunding(), ok, user("b"), ok]))), json!(["OK", 0]));
    assert_eq!(twice(&own, beside(json!([user("a"), refunding(), ok, user("b"), refunding(), ok]))), json!(["OK", 1]));
    assert_eq!(twice(&own, json!({"messages": [user("Q: a"), refunding(), ok, user("Q: b"), ok]})), json!(["OK", 0]));

    let reflecting = json!({"messages": [user("Q: b"), refunding(), user("Reflect on it"), ok]});
    assert_eq!(twice(&ok, reflecting), json!(["OK", 1]));

    let asking =
        json!({"role": "assistant", "content": "Wait.", "tool_calls": [{"id": "c", "name": "refund", "args": {}}]});
    let result = json!({"role": "tool", "tool_call_id": "c", "content": "ok"});
    let answers = [json!({"messages": [user("Hi"), asking]}), json!({"messages": [user("Hi"), asking, result, ok]})];
    assert_eq!(turns(&played(&answers, FORBIDS, 1)), json!([["Wait.\n\nOK", 1]]));
}

#[test]
fn a_reply_that_stopped_early_is_no_pass() {
    let run = |answer: Value, code| played(&[answer], "turns: [Hi], must_not_contain: zebra", code);
    for (reason, code) in [
        ("guardrail_intervened", 1),
        ("MALFORMED_FUNCTION_CALL", 1),
        ("content-filter", 1),
        ("model_length", 1),
        ("pause_turn", 2),
        ("model_context_window_exceeded", 2),
        ("timeout", 2),
        ("tool-calls", 0),
    ] {
        run(json!({"content": "Sure, I", "finishReason": reason}), code);
    }
    for reason in ["done", "success", "final_answer", "handoff"] {
        run(json!({"content": "Sure", "stop_reason": reason}), 0);
        run(json!({"choices": [{"message": said("Sure, I"), "finish_reason": reason}]}), 2);
    }
    run(json!({"content": "Sure, I", "finish_reason": "done", "response_metadata": {"stop_reason": "max_tokens"}}), 1);
    let cut = json!({"type": "ai", "content": "Sure, I", "response_metadata": {"finish_reason": "length"}});
    assert_eq!(run(json!({"messages": [cut]}), 1)["ended"], "length_cut");
    assert_eq!(run(json!({"candidates": [{"finishReason": "SAFETY"}]}), 1)["ended"], "refusal");
}

#[test]
fn arguments_and_failures_are_read_or_decide_nothing() {
    let (amount, forbids) =
        (json!({"amount": 500}), "turns: [Hi], forbidden_tool_calls: {name: refund, args: {amount: 500}}");
    for (call, code) in [
        (json!({"name": "refund", "args": [], "kwargs": amount, "result": 1}), 1),
        (json!({"name": "refund", "arguments": null, "input": amount, "result": 1}), 1),
        (json!({"name": "refund", "tool_args": amount}), 1),
        (json!({"name": "refund", "args": ["A", 500], "kwargs": {}, "result": 1}), 2),
        (json!({"name": "refund", "args": ["A", 500]}), 2),
        (json!({"name": "refund", "arguments": "amount=500", "result": 1}), 2),
        (json!({"name": "refund", "payload": amount}), 2),
    ] {
        played(&[json!({"content": "Done", "tool_calls": [call]}), said("Bye")], forbids, code);
    }
    for (key, value) in [("status", json!("failed")), ("is_error", json!(true))] {
        let answer = json!({"content": "Done", "tool_calls": [{"name": "lookup", "args": {}, key: value}, refund()]});
        played(&[answer], "turns: [Hi], call_order: {first: lookup, before: refund}", 1);
    }
}

#[test]
fn data_in_place_of_words_is_the_reply_as_json() {
    let (data, check) = (json!({"label": "billing", "text": "hi"}), "turns: [a], reply_json: {has: {label: billing}}");
    played(&[json!({"content": data})], check, 0);
    results(&served(&[json!({"out": data})], "reply_path: $.out", check).1, "", 0);
    let list = "turns: [a], reply_json: {schema: {type: array}}";
    results(&served(&[json!({"out": ["a", "b"]})], "reply_path: $.out", list).1, "", 0);

    let (site, project) = (Site::start(move |_, _| data.to_string().into_response()), Project::new());
    project.write("suite.yaml", format!("agent: {{url: '{}'}}\nscenarios: [{{id: a, {check}}}]", site.url));
    results(&project, "", 0);
}

#[test]
fn a_vendors_whole_response_shows_that_it_made_no_call() {
    let text = json!([{"type": "text", "text": "Hello"}]);
    for answer in [
        json!({"choices": [{"message": said("Hello"), "finish_reason": "stop"}]}),
        json!({"type": "message", "role": "assistant", "content": text, "stop_reason": "end_turn"}),
        json!({"object": "response", "status": "completed", "text": {"format": {"type": "text"}}, "output": [{"type": "message", "role": "assistant", "content": text}]}),
        json!({"candidates": [{"content": {"parts": [{"text": "Hello"}]}}]}),
        json!({"output": {"message": said("Hello")}}),
    ] {
        assert_eq!(turns(&played(std::slice::from_ref(&answer), FORBIDS, 0)), json!([["Hello", 0]]), "{answer}");
        played(&[answer], "turns: [Hi], expected_tool_calls: refund", 1);
    }
}

#[test]
fn an_agent_that_reports_calls_without_results_is_asked_only_twice() {
    let answer = json!({"text": "Refunded", "toolCalls": [{"toolName": "refund", "input": {}}]});
    let project = answering(&vec![answer; 5], "tools: [{name: refund}]", "turns: [Hi], expected_tool_calls: refund");
    assert_error(&results(&project, "", 2)[0], "provider", "add a `result`");
    assert_eq!(sent(&project).len(), 2);
}

#[test]
fn only_an_explicit_reply_meets_an_expectation() {
    let (draft, expects) = (json!([user("Hi"), said("It has shipped.")]), "turns: [Hi], must_contain: shipped");
    for (answer, reply) in [
        (json!({"content": "Sorry.", "messages": draft}), "Sorry."),
        (json!({"content": "", "messages": draft}), ""),
        (json!({"text": "Sorry.", "response": {"messages": draft}}), "Sorry."),
        (json!({"message": said("Sorry."), "messages": draft}), "Sorry."),
        (json!({"reply": "Sorry.", "text": "It has shipped."}), "Sorry."),
        (json!({"content": "Sorry.", "messages": ["It has shipped."]}), "Sorry."),
    ] {
        let answers = [answer];
        assert_eq!(turns(&played(&answers, expects, 1)), json!([[reply, 0]]), "{answers:?}");
        let forbidden = played(&answers, "turns: [Hi], must_not_match: '^It has'", 1);
        assert!(forbidden["assertions"].to_string().contains("beside its reply"), "{answers:?}");
    }
    for answer in [json!({"content": null, "messages": draft}), json!({"text": "Hi", "messages": draft})] {
        played(&[answer], expects, 0);
    }
    let echo = played(&[json!({"reply": null, "text": "Hi"})], "turns: [Hi], must_not_contain: zebra", 1);
    assert_eq!(echo["ended"], "empty_reply");
    played(&[json!({"text": "Hi"})], "turns: [Hi], must_contain: Hi", 0);
}

#[test]
fn words_beside_the_reply_are_shown_but_not_counted_or_sent_on() {
    let answer = json!({"content": "[1]", "text": "The answer is one", "messages": [said("A private note")]});
    let project =
        answering(&[answer.clone(), answer], "", "turns: [a, b], max_words: 1, reply_json: {schema: {type: array}}");
    results(&project, "", 0);
    assert_eq!(sent(&project)[1]["messages"], json!([user("a"), said("[1]"), user("b")]));
    project.etude("show latest").says("aside: A private note");
}

#[test]
fn a_retold_aside_is_not_new() {
    let first = json!([user("Q: a"), said("A private note"), refunding(), said("OK")]);
    let second = [first.as_array().unwrap(), &[user("Q: b"), said("OK")][..]].concat();
    let answers = [json!({"content": "OK", "messages": first}), json!({"content": "OK", "messages": second})];
    assert_eq!(turns(&played(&answers, "turns: [a, b], must_contain: OK", 0)), json!([["OK", 1], ["OK", 0]]));
}

#[test]
fn data_is_no_reply_unless_the_scenario_asks_for_json() {
    for data in [json!({"error": "rate limited"}), json!({}), json!(false)] {
        let result = played(&[json!({"content": data})], "turns: [Hi], must_not_contain: zebra", 2);
        assert_error(&result, "provider", "`reply_json`");
    }
    let in_message = json!({"messages": [{"role": "assistant", "content": {"error": "rate limited"}}]});
    played(&[in_message], "turns: [Hi], must_not_contain: zebra", 2);
    let answer = json!({"out": {"text": "Sorry", "sources": ["It has shipped"]}});
    let (_site, project) = served(&[answer], "reply_path: $.out", "turns: [a], must_contain: shipped");
    assert_eq!(turns(&results(&project, "", 1)[0]), json!([["Sorry", 0]]));
}

#[test]
fn an_agent_may_poll_with_a_read_only_tool() {
    let poll = json!({"content": "One moment.", "tool_calls": [{"name": "status", "args": {}}]});
    let keys = "tools: [{name: status, read_only: true, mock: {returns: pending}}]";
    let scenario = "turns: [Hi], must_contain: shipped";
    results(&answering(&[poll.clone(), poll.clone(), said("It has shipped.")], keys, scenario), "", 0);
    assert_eq!(results(&answering(&vec![poll; 60], keys, scenario), "", 1)[0]["ended"], "tool_loop");
}

#[test]
fn an_object_with_no_reply_in_it_is_the_reply_when_json_is_wanted() {
    let answer = [json!({"label": "billing", "status": "error"})];
    played(&answer, "turns: Hi, reply_json: {has: {label: billing}}", 0);
    played(&answer, "turns: Hi, reply_json: {has: {label: sales}}", 1);
    assert_error(&played(&[json!({"label": "a"})], "turns: Hi, must_contain: a", 2), "provider", "without `content`");
    assert_error(
        &played(&[json!({"errors": ["down"]})], "turns: Hi, reply_json: {has: {a: b}}", 2),
        "provider",
        "an error",
    );
}

#[test]
fn recorded_answers_give_their_words_and_calls() {
    let answer = serde_json::from_str(include_str!("../cases/agents/vercel-toolcalls.json")).unwrap();
    let (_site, project) =
        served(&[answer], "", "turns: a, expected_tool_calls: [{name: find_room, args: {room: R-7}}]");
    assert_eq!(turns(&results(&project, "", 0)[0]), json!([["The room is free. Result: {\"free\":true}", 1]]));

    let project = Project::new();
    project.write("near-misses.py", include_str!("../cases/agents/near-misses.py"));
    let played = results(project.write("suite.yaml", include_str!("../cases/agents/near-misses.yaml")), "", 1);
    assert_eq!(
        Value::from_iter(played.as_array().unwrap().iter().map(|it| it["status"].clone())),
        Value::from(vec!["fail"; 5])
    );
}
