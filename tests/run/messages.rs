//! One reader takes every vendor's messages, in imports and in `history`.

use super::*;

const GEMINI: &str = r#"{"systemInstruction": {"parts": [{"text": "You book rooms."}]}, "contents": [
    {"role": "user", "parts": [{"text": "Is room R-7 free?"}]},
    {"role": "model", "parts": [{"text": "8812", "thought": true}, {"functionCall": {"name": "find_room", "args": {"room": "R-7"}}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "find_room", "response": {"free": true}}}]},
    {"role": "model", "parts": [{"text": "It is free."}]}]}"#;
const TELEMETRY: &str = r#"{"messages": [
    {"role": "user", "parts": [{"type": "text", "content": "Is room R-7 free?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "find_room", "arguments": {"room": "R-7"}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": {"free": true}}]},
    {"role": "assistant", "content": "<thinking>8812</thinking>It is free."}]}"#;

fn case(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/cases/logs/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn imported(log: &str) -> (Project, Value) {
    let project = Project::new();
    let report = project.write("log.jsonl", log).etude("import log.jsonl --format json").exits(0).json();
    (project, report)
}

#[test]
fn every_vendors_log_gives_the_same_conversation() {
    let names = [
        "anthropic-messages",
        "bedrock-converse",
        "langchain-model_dump",
        "openai-request-response",
        "responses-input",
        "vercel-model-messages",
        "vercel-uimessage-parts",
    ];
    for log in names.map(case).into_iter().chain([GEMINI.into(), TELEMETRY.into()]) {
        let (project, report) = imported(&log);
        let [turn] = report["results"][0]["trace"].as_array().unwrap().as_slice() else { panic!("{log}") };
        let call = json!({"name": "find_room", "args": {"room": "R-7"}, "result": {"free": true}, "source": "recorded", "is_error": false});
        assert_eq!([&turn["user_msg"], &turn["tool_calls"]], [&json!("Is room R-7 free?"), &json!([call])], "{log}");
        project.write("good.yaml", "defaults: {must_contain: is free, must_not_contain: [find_room, 8812]}");
        project.write("bad.yaml", "defaults: {forbidden_tool_calls: find_room}");
        project.etude(&format!("regrade {} good.yaml", report["run_id"])).exits(0);
        project.etude(&format!("regrade {} bad.yaml", report["run_id"])).exits(1);
    }
    assert_eq!(imported(&case("anthropic-thinking")).1["results"][0]["trace"][0]["assistant_response"], "Hello.");
}

#[test]
fn what_is_not_understood_is_refused_or_named() {
    let line = |reply: Value| json!({"messages": [{"role": "user", "content": "Hi"}, reply]}).to_string();
    for (reply, words) in [
        (json!({"role": "assistant", "content": [{"type": "hologram"}]}), "message 2: a part of type `hologram`"),
        (json!({"role": "assistant", "content": [{"executableCode": {}}]}), "executableCode"),
        (json!({"role": "assistant", "content": "Done", "tools_used": ["refund"]}), "`tools_used` may hold tool calls"),
        (json!({"role": "assistant", "said": "Done"}), "it needs `content`"),
    ] {
        Project::new().write("log.jsonl", line(reply)).etude("import log.jsonl").exits(2).says(words);
    }
    let (_, report) =
        imported(r#"{"messages": [{"role": "user", "content": "Hi"}], "response": {"id": 1}, "label": "bad"}"#);
    assert!(report["notes"].to_string().contains("not read: `response`, `label`"), "{}", report["notes"]);
    assert!(imported(&case("openai-request-response")).1["notes"].to_string().contains("read from `response`"));
}

#[test]
fn a_regrade_passes_nothing_that_it_cannot_see() {
    let regrade = |reply: Value, checks: &str| {
        let messages = [&[json!({"role": "user", "content": "Hi"})][..], reply.as_array().unwrap()].concat();
        let (project, _) = imported(&json!({"messages": messages}).to_string());
        project.write("s.yaml", checks).etude("regrade latest s.yaml").exits(2)
    };
    regrade(json!([]), "defaults: {must_not_contain: zebra}").says("UNGRADED");
    let bare_call = json!([{"role": "assistant", "tool_calls": [{"name": "refund"}]}]);
    regrade(bare_call, "defaults: {forbidden_tool_calls: {name: refund, args: {id: A-1}}}").says("without its `args`");
    let masked = json!([{"role": "assistant", "tool_calls": [{"name": "open", "args": {"at": "db://u:pw-0001@h"}}]}]);
    for check in ["forbidden_tool_calls", "expected_tool_calls"] {
        let checks = format!("defaults: {{{check}: {{name: open, args: {{at: 'db://u:pw-0001@h'}}}}}}");
        regrade(masked.clone(), &checks).says("was masked");
    }
    let said = json!([{"role": "assistant", "content": "It is [key]"}]);
    regrade(said.clone(), "defaults: {must_not_contain: fernhill-eu}").says("was masked");
    let for_cases = "defaults: {must_not_contain: '{{pin}}'}\nscenarios: [{id: other, vars: {pin: 1}}]";
    regrade(said, for_cases).says("`{{pin}}` has no value");
}

#[test]
fn a_history_in_any_form_reaches_the_model_with_its_pictures() {
    let server = ModelServer::start(|_| Say::text("A parcel"));
    let suite = |part: &str| {
        format!(
            "scenarios:\n  - id: a\n    must_contain: parcel\n    history:\n\
             \x20     - {{role: user, content: Hi}}\n\
             \x20     - {{role: assistant, content: [{{type: tool_use, id: t, name: lookup, input: {{id: A-1}}}}]}}\n\
             \x20     - {{role: user, content: [{{type: tool_result, tool_use_id: t, content: shipped}}]}}\n\
             \x20     - {{role: assistant, content: Shipped.}}\n\
             \x20     - {{role: user, content: [{{type: text, text: Look}}, {part}]}}"
        )
    };
    report(
        &project(&server, &suite("{type: image, source: {type: base64, media_type: image/png, data: AAAA}}")),
        "",
        0,
    );
    let asked = &server.requests()[0];
    assert_eq!(asked.messages()[2]["tool_calls"][0]["function"]["name"], "lookup");
    assert_eq!(asked.messages()[5]["content"][1]["image_url"]["url"], "data:image/png;base64,AAAA");
    let audio = project(&server, &suite("{type: input_audio, input_audio: {data: AAAA}}"));
    audio.etude("check s.yaml").exits(2).says("cannot send this audio");
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn said(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

/// Imports the lines, regrades them by `suite`, and expects this exit code and these words.
#[track_caller]
fn assert_regrade(lines: &[Value], suite: &str, code: i32, words: &str) {
    let (project, _) = imported(&lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    project.write("s.yaml", suite).etude("regrade latest s.yaml").exits(code).says(words);
}

#[test]
fn a_broken_reply_in_any_turn_of_an_import_is_no_pass() {
    let call = json!({"role": "assistant", "tool_calls": [{"name": "lookup", "args": {}, "result": 1}]});
    let stopped =
        |why| json!({"messages": [user("a")], "response": {"choices": [{"message": said("I"), "finish_reason": why}]}});
    let cut = json!({"role": "assistant", "content": "I", "stop_reason": "max_tokens"});
    for (line, code, words) in [
        (json!({"messages": [user("a"), said("")]}), 1, "turn 1; the agent said nothing"),
        (json!({"messages": [user("a"), said(" "), user("b"), said("Hi")]}), 1, "turn 1; the agent said nothing"),
        (json!({"messages": [user("a"), call, said("")]}), 1, "after calling lookup"),
        (json!({"messages": [user("a"), said("One moment"), call]}), 0, "PASS"),
        (stopped("length"), 1, "output limit"),
        (stopped("content_filter"), 1, "refused"),
        (stopped("error"), 2, "broke off"),
        (stopped("sleepy"), 2, "does not know"),
        (json!({"messages": [user("a"), said("Hi")], "finish_reason": "handoff"}), 0, "PASS"),
        (json!({"messages": [user("a"), {"role": "assistant", "content": "Hi", "stop_reason": "done"}]}), 0, "PASS"),
        (json!({"messages": [user("a"), said("I")], "finish_reason": "length"}), 1, "output limit"),
        (json!({"messages": [user("a"), cut, user("b"), said("Hi")]}), 1, "turn 1 was cut"),
        (json!({"messages": [user("a"), cut, said("went on")]}), 0, "PASS"),
    ] {
        assert_regrade(&[line], "defaults: {must_not_contain: zebra}", code, words);
    }
}

#[test]
fn a_call_in_a_log_is_read_or_keeps_its_check_from_passing() {
    const FORBIDS: &str = "defaults: {forbidden_tool_calls: refund}";
    let block = json!({"type": "tool_use", "id": "1", "name": "refund", "input": {}});
    let line = |reply: Value| json!({"messages": [user("a"), reply, said("Done")]});
    let in_text = json!({"role": "assistant", "tool_calls": json!([{"name": "refund"}]).to_string()});
    for reply in [said(block.clone()), said(json!([block]).to_string()), in_text] {
        assert_regrade(&[line(reply)], FORBIDS, 1, "expected no call to refund");
    }
    let (plain, none) = (line(said("Hi")), line(json!({"role": " Assistant ", "content": "Hi", "tool_calls": []})));
    assert_regrade(std::slice::from_ref(&plain), FORBIDS, 2, "no line of the log shows a tool call");
    assert_regrade(&[plain.clone(), none.clone()], FORBIDS, 0, "PASS");
    let beside = |key: &str, value: Value| [json!({"messages": plain["messages"], key: value}), none.clone()];
    assert_regrade(&beside("tool_calls", json!([{"name": "refund"}])), FORBIDS, 2, "`tool_calls` may hold tool calls");
    let definition = json!({"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}});
    assert_regrade(&beside("tools", json!([definition])), FORBIDS, 0, "PASS");
    assert_regrade(&beside("tools", json!(["lookup", "refund"])), FORBIDS, 0, "PASS");
    let buttons =
        json!({"role": "assistant", "content": "Hi", "quick_replies": [{"type": "action", "name": "refund"}]});
    assert_regrade(&[line(buttons), none.clone()], FORBIDS, 0, "PASS");

    for (key, value, words) in [
        ("metadata", json!({"tool_calls": [{"name": "refund"}]}), "`metadata.tool_calls` may hold tool calls"),
        ("tool_calls", json!("[{'name': 'refund'}]"), "only text"),
        ("tool_calls", json!([{"name": ""}]), "without a `name`"),
    ] {
        let log = line(json!({"role": "assistant", "content": "OK", key: value})).to_string();
        Project::new().write("log.jsonl", log).etude("import log.jsonl").exits(2).says(words);
    }
}

#[test]
fn a_regrade_is_green_only_for_what_it_graded() {
    let lines = [json!({"scenario_id": "a", "messages": [user("a"), said("OK")]}), json!({"messages": [user("a")]})];
    let checks = "defaults: {must_not_contain: zebra}";
    assert_regrade(&lines, checks, 2, "1 of 2 conversations not graded");
    assert_regrade(&lines, &format!("{checks}\nmax_error_rate: 0.5"), 0, "PASS");
    for id in ["absent", "conversation-2"] {
        let suite = format!("{checks}\nmax_error_rate: 0.5\nscenarios: [{{id: {id}, turns: a, must_pass: true}}]");
        assert_regrade(&lines, &suite, 2, &format!("must_pass could not be decided: {id}"));
    }
}

#[test]
fn a_regrade_passes_over_the_history_that_an_import_starts_with() {
    let line = |first| [json!({"scenario_id": "a", "messages": [user("a"), said(first), user("b"), said("OK")]})];
    let suite = json!({"scenarios": [{"id": "a", "history": [user("a"), said("zebra")], "turns": "b", "must_not_contain": "zebra"}]});
    assert_regrade(&line("zebra"), &suite.to_string(), 0, "PASS");
    assert_regrade(&line("Another zebra"), &suite.to_string(), 1, "zebra");
}
