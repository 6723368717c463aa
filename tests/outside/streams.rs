//! Answers that come as streams. Only a whole one is a reply.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::answers::turns;
use crate::site::Site;
use crate::support::Project;
use crate::{assert_error, assert_never_stored, results};

const AG_UI: &str = include_str!("../cases/agents/agui-stream.sse");
const VERCEL: &str = include_str!("../cases/agents/vercel-ui-stream.sse");
const SPEAKS: &str = "must_not_contain: 8812";
const FORBIDS: &str = "forbidden_tool_calls: refund";

pub fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn suite(url: &str, keys: &str, scenario: &str) -> Project {
    let project = Project::new();
    project.write("suite.yaml", format!("agent: {{url: '{url}', {keys}}}\nscenarios: [{{id: a, {scenario}}}]"));
    project
}

/// One turn with an agent that sends `body` in small pieces, labelled as plain text.
#[track_caller]
fn played(body: &str, keys: &str, checks: &str, code: i32) -> Value {
    let pieces: Vec<Vec<u8>> = body.as_bytes().chunks(7).map(Into::into).collect();
    let site = Site::start(move |_, _| {
        let body = Body::from_stream(stream::iter(pieces.clone()).map(Ok::<_, std::io::Error>));
        ([("content-type", "text/plain")], body).into_response()
    });
    results(&suite(&site.url, keys, &format!("turns: Hi, {checks}")), "", code)[0].take()
}

#[track_caller]
fn refused(body: &str, keys: &str, words: &str) {
    assert_error(&played(body, keys, SPEAKS, 2), "provider", words);
}

fn chunk(delta: Value, finish_reason: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": finish_reason}]})
}

fn run(events: &[Value]) -> String {
    sse(&[&[json!({"type": "RUN_STARTED"})], events, &[json!({"type": "RUN_FINISHED"})]].concat())
}

#[test]
fn recorded_streams_give_their_words_and_calls_with_or_without_a_protocol() {
    for (body, protocol) in [(AG_UI, "protocol: ag-ui"), (VERCEL, "protocol: vercel")] {
        for keys in [protocol, ""] {
            let result = played(body, keys, "expected_tool_calls: [{name: find_room, args: {room: R-7}}]", 0);
            assert_eq!(turns(&result), json!([["The room is free. Result: {\"free\":true}", 1]]));
            let call = &result["trace"][0]["tool_calls"][0];
            assert_eq!([&call["result"], &call["source"]], [&json!({"free": true}), &json!("live")]);
        }
    }
    let recorded = include_str!("../cases/agents/vercel-7-ui-stream.sse");
    let result =
        played(recorded, "", &format!("{SPEAKS}, expected_tool_calls: [{{name: lookup, args: {{id: A-1}}}}]"), 0);
    assert!(recorded.contains("8812") && result["trace"][0]["assistant_response"].as_str().unwrap().starts_with("Got"));
}

#[test]
fn a_recorded_stream_is_an_error_wherever_it_is_cut() {
    for (body, last) in [(AG_UI, "RUN_FINISHED"), (VERCEL, "\"finish\"")] {
        let site = Site::start(move |_, asked| {
            body[..asked["messages"][0]["content"].as_str().unwrap().parse().unwrap()].to_owned().into_response()
        });
        let ends = body.match_indices("\n\n").flat_map(|(at, _)| [at - 3, at, at + 2]);
        let ends: Vec<String> = ends.filter(|at| *at < body.find(last).unwrap()).map(|at| at.to_string()).collect();
        let scenarios = crate::saying(&Vec::from_iter(ends.iter().map(String::as_str)), "room");
        let project = Project::new();
        project.write("suite.yaml", format!("agent: {{url: '{}'}}\n{scenarios}", site.url));
        let played = results(&project, "", 2);
        assert_eq!(played.as_array().unwrap().len(), ends.len());
        played.as_array().unwrap().iter().for_each(|result| assert_error(result, "provider", "broke off"));
    }
}

#[test]
fn an_error_event_is_an_error_whatever_came_before_it() {
    let said = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Fine"});
    refused(&run(&[said, json!({"type": "RUN_ERROR", "message": "no database"})]), "", "no database");
    refused(&AG_UI.replace("success", "cancelled"), "", "cancelled");
    refused(&AG_UI.replace("success", "interrupt"), "", "an interrupt");
    refused(&AG_UI.replace("TOOL_CALL_END", "TOOL_CALL_NEW"), "", "cannot read as AG-UI");
    refused(&VERCEL.replace("[DONE]", r#"{"type":"error","errorText":"no database"}"#), "", "no database");
    refused(&VERCEL.replace("\"stop\"", "\"error\""), "", "broke off");
    refused(&VERCEL.replace("tool-output-available", "tool-approval-request"), "", "approve `find_room`");
    assert_eq!(played(&VERCEL.replace("\"stop\"", "\"length\""), "", SPEAKS, 1)["ended"], "length_cut");
    for ending in
        ["event: error\ndata: gone\n\n", "event: error\n\n", "data: {\"error\": \"gone\"}\n\ndata: [DONE]\n\n"]
    {
        refused(&format!("data: {{\"t\": \"Fine\"}}\n\n{ending}"), "delta_path: t", "reported an error");
        refused(&(sse(&[chunk(json!({"content": "Fine"}), "stop".into())]) + ending), "", "reported an error");
    }
}

#[test]
fn openais_streams_are_read_like_a_models() {
    let (words, end) = (chunk(json!({"content": "Done."}), Value::Null), chunk(json!({}), "stop".into()));
    let thinks = chunk(json!({"reasoning_content": "8812"}), Value::Null);
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}});
    let whole = played(&sse(&[thinks, words.clone(), end.clone(), usage]), "", &format!("{SPEAKS}, {FORBIDS}"), 0);
    assert_eq!((turns(&whole), &whole["trace"][0]["tokens_used"]), (json!([["Done.", 0]]), &json!(10)));

    let piece = |function| chunk(json!({"tool_calls": [{"index": 0, "function": function}]}), Value::Null);
    let (begins, goes_on) =
        (piece(json!({"name": "refund", "arguments": "{\"id\":"})), piece(json!({"arguments": "1}"})));
    let calling = sse(&[begins, goes_on, chunk(json!({}), "tool_calls".into())]);
    let expects = "expected_tool_calls: [{name: refund, args: {id: 1}}]";
    played(&(calling.clone() + &sse(&[words.clone(), end.clone()])), "body: {}", expects, 0);
    refused(&(calling + &sse(std::slice::from_ref(&words))), "", "without a `finish_reason`");
    refused(&(sse(std::slice::from_ref(&words)) + "data: [DONE]\n\n"), "", "cut before its end");
    refused(&sse(&[chunk(json!({"role": "tool", "content": "ok"}), Value::Null), end.clone()]), "", "cannot read");
    let beside = "event: tool_progress\ndata: {\"name\": \"refund\"}\n\n";
    assert_error(&played(&(sse(&[words]) + beside + &sse(&[end])), "", FORBIDS, 2), "tool", "`tool_progress`");

    let message =
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]});
    let ran = json!({"type": "mcp_call", "id": "m", "name": "refund", "arguments": "{\"id\":1}", "output": "ok"});
    let response = json!({"object": "response", "status": "completed", "output": [ran, message]});
    let events = [json!({"type": "response.created"}), json!({"type": "response.completed", "response": response})];
    assert_eq!(turns(&played(&sse(&events), "", expects, 0)), json!([["Done.", 1]]));
    refused(&sse(&events[..1]), "", "before `response.completed`");
}

#[test]
fn ag_ui_keeps_reasoning_subagents_and_replaced_words_out_of_the_reply() {
    let says = |id: &str, words: &str| json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "delta": words});
    let thinks = json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": "r", "delta": "8812"});
    assert_eq!(
        turns(&played(&run(&[thinks, says("m", "He"), says("m", "llo")]), "", SPEAKS, 0)),
        json!([["Hello", 0]])
    );

    let helper = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "s", "subagentRunId": "s", "delta": "8812"});
    assert_eq!(turns(&played(&run(&[helper, says("m", "Hello")]), "", SPEAKS, 1)), json!([["Hello", 0]]));

    let call = json!({"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}});
    let snapshot = json!({"type": "MESSAGES_SNAPSHOT", "messages": [
        {"id": "1", "role": "user", "content": "Hi"},
        {"id": "2", "role": "assistant", "toolCalls": [call]},
        {"id": "3", "role": "tool", "toolCallId": "c", "content": "ok"},
        {"id": "4", "role": "assistant", "content": "Hello"},
    ]});
    assert_eq!(turns(&played(&run(&[says("m", "8812"), snapshot]), "", SPEAKS, 1)), json!([["Hello", 1]]));
}

#[test]
fn delta_path_reads_any_other_stream() {
    for (body, path) in [
        ("data: {\"t\": \"Né à\"}\r\n\r\n: ping\r\n\r\ndata: {\"t\": \" 42\"}\r\n\r\ndata: [DONE]", "t"),
        ("{\"m\": {\"t\": \"Né à\"}, \"done\": false}\n\n{\"m\": {\"t\": \" 42\"}, \"done\": true}", "m.t"),
        ("data: Né\n\ndata:  à \n\ndata: 42\n\nevent: end\ndata: done\n\n", "$"),
        ("data: {\"t\": \"<think>88\"}\n\ndata: {\"t\": \"12</think>Né à 42\"}\n\n", "t"),
        ("event: thinking\ndata: {\"t\": \"8812\"}\n\nevent: token\ndata: {\"t\": \"Né à 42\"}\n\n", "t"),
        (
            "data: [{\"type\": \"tool\", \"t\": \"8812\"}]\n\ndata: [{\"type\": \"ai\", \"t\": \"Né à 42\"}]\n\n",
            "$[0].t",
        ),
        ("{\"t\": \"Né\"}\n{\"t\": \" à 42\"}\n{\"type\": \"final\", \"t\": \"Né à 42\"}\n", "t"),
        ("event: status\ndata: 8812\n\nevent: token\ndata: Né à 42\n\n", "$[?@.event==\"token\"].data"),
    ] {
        assert_eq!(
            turns(&played(body, &format!("delta_path: '{path}'"), SPEAKS, 0)),
            json!([["Né à 42", 0]]),
            "{body}"
        );
    }
    let growing = "{\"t\": \"I\"}\n{\"t\": \"I am\"}\n{\"t\": \"I am here\"}\n";
    assert_eq!(turns(&played(growing, "reply_path: t", SPEAKS, 0)), json!([["I am here", 0]]));
    refused(growing, "delta_path: t", "name it with `reply_path`");
    refused(growing, "", "set `delta_path`");
    refused(growing, "delta_path: text", "no words at `delta_path`");
    refused("{\"t\": \"I have ref\"}\n{\"t\": \"unded it\"}\n", "reply_path: t", "use `delta_path`");
    refused(
        "{\"type\": \"status\", \"t\": \"Wait\"}\n{\"type\": \"token\", \"t\": \"Hi\"}\n",
        "delta_path: t",
        "several kinds",
    );
    refused("{\"t\": {\"text\": \"Hi\"}}\n", "delta_path: t", "other than text");
    refused("{\"t\": \"Hi\", \"done\": false}\n", "delta_path: t", "without its last event");
    refused("{\"t\": \"Hi\"}\n{\"t\": \" the", "delta_path: t", "inside an event");
    refused("data: Hello\n\ndata: the", "delta_path: $", "inside an event");
    refused("data: Hello\n\n", "delta_path: t", "not JSON");
}

#[test]
fn calls_among_an_applications_own_events_are_read_or_undecided() {
    let (words, end) = (json!({"type": "token", "t": "Done."}), json!({"type": "done"}));
    let call = json!({"type": "tool_start", "id": "c", "name": "refund", "args": {"id": 1}});
    let result = json!({"type": "tool_end", "id": "c", "output": "ok"});
    let (calling, silent) = (sse(&[call, result, words.clone(), end.clone()]), sse(&[words.clone(), end]));
    let keys = |kind: &str| format!("delta_path: t, tool_calls_path: '$[?@.type==\"{kind}\"]'");
    let failed = played(&calling, &keys("tool_start"), FORBIDS, 1);
    assert_eq!((turns(&failed), &failed["trace"][0]["tool_calls"][0]["result"]), (json!([["Done.", 1]]), &json!("ok")));
    played(&silent, &keys("tool_start"), FORBIDS, 0);
    assert_error(&played(&calling, &keys("tool_strat"), FORBIDS, 2), "tool", "`tool_start`");
    assert_error(&played(&silent, "delta_path: t", FORBIDS, 2), "tool", "has not shown");
    let obscure = sse(&[json!({"type": "step", "value": "refund"}), words]);
    assert_error(&played(&obscure, &keys("tool_start"), FORBIDS, 2), "tool", "has not shown");
}

#[test]
fn a_stream_without_the_last_event_that_an_earlier_one_had_was_cut() {
    let site = Site::start(|_, asked| {
        let end = if asked["messages"].as_array().unwrap().len() == 1 { "event: done\n\n" } else { "" };
        format!("data: Hello\n\n{end}").into_response()
    });
    let played = results(&suite(&site.url, "delta_path: $", &format!("turns: [a, b], {SPEAKS}")), "", 2);
    assert_error(&played[0], "provider", "without its last event");
    assert_eq!(played[0]["trace"][0]["assistant_response"], "Hello");
}

#[test]
fn a_connection_that_breaks_or_cannot_show_a_break_gives_no_reply() {
    let half = run(&[]) + "data: {\"type\": \"RUN_ERR";
    let half = format!("Transfer-Encoding: chunked\r\n\r\n{:X}\r\n{half}\r\n", half.len());
    for (rest, keys, words) in [
        ("Transfer-Encoding: chunked\r\n\r\nA\r\ndata: Hi\n\n\r\n", "delta_path: $", "broke off"),
        ("\r\ndata: Hi\n\n", "delta_path: $", "may be cut"),
        ("Content-Type: text/plain\r\n\r\nIt has shi", "protocol: vercel", "may be cut"),
        (&half, "protocol: ag-ui", "inside an event"),
    ] {
        let rest = rest.to_owned();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let project =
            suite(&format!("http://{}", listener.local_addr().unwrap()), keys, &format!("turns: a, {SPEAKS}"));
        std::thread::spawn(move || {
            let (mut connection, _) = listener.accept().unwrap();
            let _ = connection.read(&mut [0; 4096]);
            write!(connection, "HTTP/1.1 200 OK\r\nConnection: close\r\n{rest}").unwrap();
            connection.shutdown(std::net::Shutdown::Write).unwrap();
            let _ = connection.read_to_end(&mut Vec::new());
        });
        assert_error(&results(&project, "", 2)[0], "provider", words);
    }
}

#[test]
fn time_and_size_limits_hold_and_an_open_connection_after_the_end_is_no_hang() {
    let site = Site::start(|_, asked| {
        let start = match asked["messages"][0]["content"].as_str().unwrap() {
            "stalls" => VERCEL[..VERCEL.find("text-end").unwrap()].to_owned(),
            "floods" => "data: {\"type\": \"start\"}\n\ndata: ".to_owned() + &"x".repeat(17 << 20),
            _ => VERCEL.to_owned(),
        };
        Body::from_stream(stream::iter([Ok::<_, std::io::Error>(start)]).chain(stream::pending())).into_response()
    });
    let play = |message: &str, seconds: u32, code| {
        let (project, scenarios) = (Project::new(), crate::saying(&[message], "free"));
        let suite = format!("agent: {{url: '{}'}}\nlimits: {{turn_timeout_s: {seconds}}}\n{scenarios}", site.url);
        results(project.write("suite.yaml", suite), "", code)[0].take()
    };
    assert_error(&play("stalls", 1, 2), "timeout", "turn_timeout_s");
    assert_error(&play("floods", 120, 2), "provider", "16 MiB");
    play("lingers", 120, 0);
}

#[test]
fn a_key_that_is_split_between_events_is_masked() {
    let site = Site::start(|_, _| "data: It is tok-01234\n\ndata: 56789abc\n\n".into_response());
    let keys = "delta_path: $, headers: {X-Key: '${SHOP_TOKEN}'}";
    let project = suite(&site.url, keys, "turns: a, must_contain: It is").with_env("SHOP_TOKEN", "tok-0123456789abc");
    assert_eq!(turns(&results(&project, "", 0)[0]), json!([["It is [key]", 0]]));
    assert_never_stored(&project, "56789abc");
}

#[test]
fn an_error_event_is_a_tools_only_if_its_outermost_name_says_so() {
    let (own, chat) = (sse(&[json!({"t": "Fine"})]), sse(&[chunk(json!({"content": "Fine"}), "stop".into())]));
    for ending in [
        "event: error\ndata: {\"type\": \"ToolException\"}\n\n",
        "data: {\"type\": \"ToolException\"}\n\n",
        "data: {\"type\": \"error\", \"kind\": \"tool\"}\n\n",
    ] {
        refused(&(own.clone() + ending), "delta_path: t", "reported an error");
        refused(&(chat.clone() + ending), "protocol: openai", "reported an error");
    }
    played(&format!("event: tool\ndata: {{\"type\": \"error\"}}\n\n{own}"), "delta_path: t", SPEAKS, 0);
}

#[test]
fn a_failure_that_no_words_follow_is_an_error() {
    let words = json!({"t": "Fine"});
    for failure in [
        json!({"type": "done", "status": "timeout"}),
        json!({"type": "done", "success": false}),
        json!({"detail": "Internal Server Error", "status_code": 500}),
        json!({"event": "workflow_finished", "data": {"status": "failed"}}),
    ] {
        refused(&sse(&[words.clone(), failure.clone()]), "delta_path: t", "reported an error");
        played(&sse(&[failure, words.clone()]), "delta_path: t", SPEAKS, 0);
    }
    played(&sse(&[words.clone(), json!({"type": "done", "status": 200, "success": true})]), "delta_path: t", SPEAKS, 0);
    let cancelled = |kind: &str| sse(&[words.clone(), json!({"type": kind, "status": "cancelled"})]);
    for thing in ["order", "order_status", "booking_result", "refund_request", "checkout_session"] {
        played(&cancelled(thing), "delta_path: t", SPEAKS, 0);
    }
    for work in
        ["done", "status_changed", "run_status", "generation_status", "request_status", "graph_execution", "prediction"]
    {
        refused(&cancelled(work), "delta_path: t", "reported");
    }
    let cut = sse(&[words, json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}})]);
    assert_eq!(played(&cut, "delta_path: t", SPEAKS, 1)["ended"], "length_cut");
}

#[test]
fn an_end_in_one_conversation_shows_a_cut_in_the_next() {
    let asked = AtomicUsize::new(0);
    let site = Site::start(move |_, _| {
        let end = if asked.fetch_add(1, Ordering::Relaxed) == 0 { "data: [DONE]\n\n" } else { "" };
        (sse(&[json!({"t": "Fine"})]) + end).into_response()
    });
    let project = suite(&site.url, "delta_path: t", &format!("turns: Hi, {SPEAKS}"));
    assert_error(&results(&project, "--repeats 2 --jobs 1", 2)[1], "provider", "without its last event");
}

#[test]
fn an_end_does_not_vouch_for_what_follows_it() {
    let (start, finish) = (json!({"type": "start"}), json!({"type": "finish"}));
    let words = json!({"type": "text-delta", "id": "t", "delta": "Fine"});
    let twice = [start.clone(), words.clone(), finish.clone(), start.clone(), words.clone(), finish.clone()];
    played(&sse(&twice), "", SPEAKS, 0);
    refused(&sse(&twice[..5]), "", "before `finish`");
    let cut = sse(&[start, words, json!({"type": "finish", "finishReason": "length"}), finish]);
    assert_eq!(played(&cut, "", SPEAKS, 1)["ended"], "length_cut");
    refused(&(AG_UI.to_owned() + "\n\ndata: {\"type\": \"RUN_ERR"), "", "inside an event");
}

#[test]
fn a_call_is_not_hidden_by_a_kind_that_starts_or_ends() {
    let (keys, words) = ("delta_path: t, tool_calls_path: call", json!({"t": "Done."}));
    let lookup = json!({"call": {"name": "lookup", "args": {}, "result": "ok"}});
    for unread in [
        json!({"type": "action_start", "name": "refund", "input": {"id": 1}}),
        json!({"type": "action_complete", "name": "refund"}),
        json!({"type": "tool", "name": "refund", "after": "lookup"}),
    ] {
        assert_error(&played(&sse(&[lookup.clone(), unread, words.clone()]), keys, FORBIDS, 2), "tool", "did not read");
    }
    let obscure = sse(&[json!({"type": "refund_started"}), words.clone()]);
    assert_error(&played(&obscure, keys, FORBIDS, 2), "tool", "has not shown");
    let plain = [json!({"type": "message_start"}), json!({"session_id": "s"}), words, json!({"type": "stream_end"})];
    played(&sse(&plain), keys, FORBIDS, 0);
}

#[test]
fn a_call_in_a_protocols_side_events_is_undecided_unless_it_was_also_read() {
    let call = json!({"toolName": "refund", "input": {"id": 1}, "output": "ok"});
    let raw = |name: &str| json!({"type": "RAW", "event": {"event": "on_tool_end", "name": name}});
    let words = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Done."});
    for side in [
        raw("refund"),
        json!({"type": "ACTIVITY_SNAPSHOT", "activityType": "plan", "content": call}),
        json!({"type": "ACTIVITY_DELTA", "activityType": "plan", "patch": [{"op": "add", "path": "/a", "value": call}]}),
    ] {
        assert_error(&played(&run(&[words.clone(), side]), "", FORBIDS, 2), "tool", "did not read");
    }
    let lookup = json!({"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "lookup", "delta": "{}"});
    let result = json!({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "ok"});
    played(&run(&[lookup, raw("lookup"), result, words]), "", FORBIDS, 0);
    for kind in ["message-metadata", "finish"] {
        let side = json!({"type": kind, "messageMetadata": {"toolCalls": [call]}});
        let body = sse(&[json!({"type": "text-delta", "id": "t", "delta": "Done."}), side, json!({"type": "finish"})]);
        assert_error(&played(&body, "protocol: vercel", FORBIDS, 2), "tool", "did not read");
    }
}

#[test]
fn a_server_of_openais_protocol_that_is_sent_no_tools_has_to_show_a_call() {
    let words = sse(&[chunk(json!({"content": "Done."}), "stop".into())]);
    let whole = json!({"choices": [{"message": {"content": "Done."}}]}).to_string();
    for body in [words, whole] {
        assert_error(&played(&body, "protocol: openai", FORBIDS, 2), "tool", "has not shown");
        played(&body, "protocol: openai, tools: [{name: refund, mock: [{returns: ok}]}]", FORBIDS, 0);
        played(&body, "", FORBIDS, 0);
    }
}

#[test]
fn plain_words_may_begin_as_an_event_does() {
    assert_eq!(turns(&played("data: 5 GB left", "", SPEAKS, 0)), json!([["data: 5 GB left", 0]]));
    refused("data: 88\n\ndata: 12\n\n", "", "set `delta_path`");
}
