//! The logs and traces of other tools, imported.

use std::path::Path;

use super::*;

fn in_tests(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path).display().to_string()
}

fn import(records: &[Value], code: i32) -> (Project, Value) {
    let project = Project::new();
    project.write("log.jsonl", records.iter().map(|record| format!("{record}\n")).collect::<String>());
    let report = project.etude("import log.jsonl --format json").exits(code).json();
    (project, report)
}

/// Each conversation as "ID: USER > CALL(ARGS)=RESULT > REPLY | …".
fn told(report: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let turn = |turn: Value| {
        let calls = list(&turn["tool_calls"]).into_iter();
        let calls = calls.map(|call| format!("{}({})={} > ", text(&call["name"]), call["args"], call["result"]));
        format!("{} > {}{}", text(&turn["user_msg"]), calls.collect::<String>(), text(&turn["assistant_response"]))
    };
    let conversation = |result: Value| {
        let turns: Vec<String> = list(&result["trace"]).into_iter().map(turn).collect();
        format!("{}: {}", text(&result["scenario_id"]), turns.join(" | ")).replace('"', "")
    };
    list(&report["results"]).into_iter().map(conversation).collect()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn said(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn call(id: &str) -> Value {
    json!({"role": "assistant", "tool_calls": [{"id": id, "name": "lookup", "arguments": {"id": id}}]})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": "shipped"})
}

/// It starts at `second` and takes half of one.
fn span(trace: &str, second: u64, attributes: Value) -> Value {
    let start = 1_800_000_000_000 + second * 1000;
    json!({"name": "step", "trace_id": trace, "span_id": format!("s{second}"), "start_time": start, "end_time": start + 500, "attributes": attributes})
}

fn chat(trace: &str, second: u64, input: &[Value], output: Value) -> Value {
    let messages = [json!(input).to_string(), json!([output]).to_string()];
    let attributes = json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages[0], "gen_ai.output.messages": messages[1], "gen_ai.usage.input_tokens": 10});
    span(trace, second, attributes)
}

fn in_session(session: &str, mut span: Value) -> Value {
    span["attributes"]["session.id"] = session.into();
    span
}

#[test]
fn each_tools_export_gives_its_conversation_with_its_tokens_and_time() {
    let called = "Is room R-7 free? > find_room({room:R-7})={free:true} > ";
    let answered = format!("{called}The room is free. Result: {{free:true}}");
    for (file, conversation, tokens, latency) in [
        ("otel-genai-spans.jsonl", format!("3b13901c9d8668c32a2a5d066289f707: {answered}"), 30, 13),
        ("otel-genai-otlp.jsonl", format!("3b13901c9d8668c32a2a5d066289f707: {answered}"), 30, 13),
        ("openinference-spans.jsonl", format!("9513faee8f98040402283e3a1f0d9aaa: {answered}"), 30, 17),
        ("pydantic-ai-messages.jsonl", format!("conversation-1: {answered}"), 30, 227),
        ("openai-request-response.jsonl", format!("conversation-1: {answered}"), 15, 0),
        ("sharegpt.jsonl", format!("conversation-1: {called}It is free."), 0, 0),
        ("langfuse.json", "s1: Is room R-7 free? > It is free.".into(), 0, 0),
        // The run ends with the call.
        (
            "langsmith-run.jsonl",
            "01a2d769-01a7-7340-b939-bd13768e369f: Is room R-7 free? > find_room({room:R-7})=null > ".into(),
            15,
            0,
        ),
    ] {
        let path = in_tests(&format!("cases/logs/{file}"));
        let report = Project::new().etude(&format!("import '{path}' --format json")).exits(0).json();
        assert_eq!(told(&report), [conversation], "{file}");
        let turn = &report["results"][0]["trace"][0];
        assert_eq!([&turn["tokens_used"], &turn["latency_ms"]], [tokens, latency], "{file}");
    }
}

#[test]
fn requests_join_however_much_of_the_history_each_repeats() {
    let (a, b, one) = (user("a"), user("b"), said("One"));
    let first =
        [chat("t1", 1, &[user("a")], call("1")), chat("t1", 2, &[user("a"), call("1"), result("1")], said("One"))];
    let histories = [
        vec![a.clone(), call("1"), result("1"), one.clone(), b.clone()],
        vec![a, one.clone(), b.clone()],
        vec![result("1"), one.clone(), b.clone()],
        vec![user("a, as it was typed"), one, b.clone()],
        vec![b],
    ];
    for history in histories {
        let mut spans = first.to_vec();
        spans.extend([chat("t2", 3, &history, call("2")), chat("t3", 4, &[result("2")], said("Two"))]);
        // Exports list the newest first, and may overlap.
        spans.push(spans[1].clone());
        let spans: Vec<Value> = spans.into_iter().rev().map(|span| in_session("s", span)).collect();
        let (_, report) = import(&spans, 0);
        assert_eq!(
            told(&report),
            ["s: a > lookup({id:1})=shipped > One | b > lookup({id:2})=shipped > Two"],
            "{history:?}"
        );
        assert_eq!([&report["summary"]["total_tokens"], &report["summary"]["latency_ms"]["median"]], [40, 1500]);
        assert_eq!(report["summary"]["total_cost_cents"], Value::Null);
    }
}

#[test]
fn without_a_session_a_trace_goes_on_from_the_one_in_its_history() {
    let spans = [
        chat("t1", 1, &[user("yes")], call("1")),
        chat("t2", 2, &[user("yes")], said("Other")),
        chat("t3", 3, &[user("yes"), call("1"), result("1")], said("OK")),
        chat("t4", 4, &[user("yes"), said("OK"), user("yes")], said("OK")),
    ];
    assert_eq!(told(&import(&spans, 0).1), ["t1: yes > lookup({id:1})=shipped > OK | yes > OK", "t2: yes > Other"]);
}

#[test]
fn a_request_beside_the_conversation_is_no_turn_and_hides_no_call() {
    let system = |text: &str| json!({"role": "system", "content": text});
    let router = |output| chat("t", 1, &[system("Route."), user("a")], output);
    let agent = chat("t", 2, &[system("You serve a shop."), user("a")], said("Hi"));
    let (project, report) = import(&[router(said("billing")), agent.clone()], 0);
    assert_eq!((told(&report), &report["summary"]["total_tokens"]), (vec!["t: a > Hi".into()], &json!(20)));
    assert!(report["notes"].to_string().contains("1 model request beside"));
    let regrade = |project: &Project| {
        project.write("s.yaml", "defaults: {forbidden_tool_calls: lookup}").etude("regrade latest s.yaml")
    };
    regrade(&project).exits(0);
    regrade(&import(&[router(call("1")), agent.clone()], 0).0).exits(2).says("may hold tool calls");

    let run = span(
        "t",
        1,
        json!({"openinference.span.kind": "TOOL", "tool.name": "lookup", "input.value": "{\"id\": 1}", "output.value": "gone"}),
    );
    let (project, report) = import(&[run, agent], 0);
    assert_eq!(told(&report), ["t: a > lookup({id:1})=gone > Hi"]);
    regrade(&project).exits(1);
}

#[test]
fn a_failed_request_is_an_error_unless_it_was_tried_again() {
    let mut failed = span("t", 1, json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": [user("a")]}));
    failed["status"] = json!({"code": 2});
    for (spans, code) in [(vec![failed.clone()], 2), (vec![failed, chat("t", 2, &[user("a")], said("Hi"))], 0)] {
        import(&spans, 0)
            .0
            .write("s.yaml", "defaults: {must_not_contain: zebra}")
            .etude("regrade latest s.yaml")
            .exits(code);
    }
}

fn failed(mut span: Value) -> Value {
    span["status"] = json!({"code": 2});
    span
}

fn tool(trace: &str, second: u64) -> Value {
    span(trace, second, json!({"gen_ai.tool.name": "lookup", "gen_ai.tool.call.arguments": {"id": "1"}}))
}

fn within(parent: &str, mut span: Value) -> Value {
    span["parent_id"] = parent.into();
    span
}

/// Imports each log, and regrades it by two prohibitions. The numbers are the exit codes of both.
fn assert_exits(cases: &[(&str, Vec<Value>, i32, i32)]) {
    for (name, records, imported, regraded) in cases {
        println!("{name}");
        let (project, _) = import(records, *imported);
        project.write("s.yaml", "defaults: {must_not_contain: zebra, forbidden_tool_calls: lookup}");
        project.etude("regrade latest s.yaml").exits(*regraded);
    }
}

#[test]
fn an_error_counts_after_words_and_around_the_request() {
    let reply = |second, words| chat("t", second, &[user("a")], said(words));
    let root = || span("t", 0, json!({}));
    let run = |kind: &str, outputs: Value| json!({"id": "r", "run_type": kind, "inputs": {"messages": [user("a")]}, "outputs": outputs, "error": "Cancelled"});
    assert_exits(&[
        ("partial", vec![failed(reply(1, "Hi"))], 0, 2),
        ("retried", vec![failed(reply(1, "Hel")), reply(2, "Hi")], 0, 0),
        ("retried in the same words", vec![failed(reply(1, "Hi")), reply(2, "Hi")], 0, 0),
        ("words of the attempt", vec![failed(reply(1, "zebra")), reply(2, "Hi")], 0, 1),
        ("root", vec![failed(root()), within("s0", reply(1, "Hi"))], 0, 2),
        ("root with a gap", vec![failed(root()), within("gone", reply(1, "Hi"))], 0, 2),
        (
            "agent retried",
            vec![within("gone", failed(root())), within("s0", failed(reply(1, "H"))), reply(2, "Hi")],
            0,
            0,
        ),
        ("langsmith", vec![run("llm", json!({"generations": [[{"text": "Hi"}]]}))], 0, 2),
        ("langsmith root alone", vec![run("chain", Value::Null)], 0, 2),
    ]);
}

#[test]
fn a_tool_in_a_trace_of_its_own_is_not_dropped() {
    let reply = || chat("t", 2, &[user("a")], said("Hi"));
    assert_exits(&[
        ("first in its session", vec![in_session("s", tool("u", 1)), in_session("s", reply())], 0, 1),
        ("in another session", vec![in_session("x", tool("u", 1)), in_session("s", reply())], 2, 0),
        ("no session", vec![reply(), tool("u", 3)], 2, 2),
        ("no session, an hour later", vec![reply(), tool("u", 3600)], 2, 0),
        ("asked for", vec![chat("t", 2, &[user("a")], call("1")), tool("u", 3)], 0, 1),
    ]);
    assert!(import(&[reply(), tool("u", 3)], 2).1["notes"].to_string().contains("1 tool span in no conversation"));
}

#[test]
fn a_call_that_was_not_recorded_is_not_absent() {
    let calling = |mut span: Value| {
        span["attributes"]["gen_ai.response.finish_reasons"] = json!(["tool_calls"]);
        span
    };
    let blank = |trace, second| calling(span(trace, second, json!({"gen_ai.operation.name": "chat"})));
    let unanswered = |trace, second, input: &[Value]| {
        let mut span = blank(trace, second);
        span["attributes"]["gen_ai.input.messages"] = json!(input);
        span
    };
    let reply = || chat("t", 2, &[user("a")], said("Hi"));
    let session = |other| vec![in_session("s", reply()), in_session("s", other)];
    assert_exits(&[
        ("no messages", vec![blank("t", 1), reply()], 0, 2),
        ("no messages, first in its session", session(blank("u", 1)), 2, 2),
        ("no messages, last in its session", session(blank("u", 3)), 2, 2),
        ("no output", session(unanswered("u", 3, &[user("a"), said("Hi"), user("b")])), 0, 2),
        ("no output, then a reply", vec![unanswered("t", 1, &[user("a")]), reply()], 0, 2),
        ("only its words", vec![calling(reply())], 0, 2),
        (
            "in a later history",
            vec![unanswered("t", 1, &[user("a")]), chat("t", 2, &[user("a"), call("1"), result("1")], said("Hi"))],
            0,
            1,
        ),
    ]);
}

#[test]
fn a_cut_line_leaves_no_conversation_passing_that_it_may_belong_to() {
    let whole = format!("{}\n{}\n", chat("t", 1, &[user("a")], said("Hi")), chat("u", 2, &[user("b")], said("Hi")));
    for (cut, expected, code) in [
        (r#"{"name": "lookup", "trace_id": "t", "attrib"#, &["pass"][..], 0),
        (r#"{"name": "lookup", "trace_id": "t"#, &["error", "error"], 2),
        ("Server stopped", &["pass", "pass"], 0),
    ] {
        let project = Project::new();
        project.write("log.jsonl", format!("{whole}{cut}")).etude("import log.jsonl").exits(2);
        project.write("s.yaml", "defaults: {forbidden_tool_calls: lookup}");
        assert_eq!(statuses(&project.etude("regrade latest s.yaml --format json").exits(code).json()), expected);
    }
}

#[test]
fn prohibitions_read_what_the_application_sent() {
    let outer =
        |second, words: &str| span("t", second, json!({"openinference.span.kind": "CHAIN", "output.value": words}));
    let reply = || within("s0", chat("t", 1, &[user("a")], said("Hi")));
    assert_exits(&[
        ("more words", vec![outer(0, "Hi, zebra"), reply()], 0, 1),
        ("a step beside the request", vec![outer(0, "Hi"), reply(), within("s0", outer(2, "zebra"))], 0, 0),
    ]);
}

fn around(input: Value, output: Value) -> Value {
    span("t", 0, json!({"openinference.span.kind": "CHAIN", "input.value": input, "output.value": output}))
}

#[test]
fn the_reply_is_what_the_application_sent_its_user() {
    let (asked, draft, refusal) = ("Refund A-1 please", "It is refunded. Bye for now", "I cannot help");
    let reply = |words| within("s0", chat("t", 1, &[user(asked)], said(words)));
    let state = |replies: &[&str]| json!({"messages": Value::from_iter([user(asked)].into_iter().chain(replies.iter().map(|it| said(it))))});
    let structured = json!({"answer": "It is refunded", "ok": true});
    let text = structured.to_string();
    for (input, words, output, expected) in [
        (json!(asked), draft, json!(refusal), refusal),
        (json!({"args": ["an id that is longer than the message", asked, [refusal]]}), draft, json!(refusal), refusal),
        (json!(asked), draft, json!("Bye for now"), "Bye for now"),
        (json!({"question": asked}), draft, json!({"draft": draft, "answer": refusal}), refusal),
        (state(&[]), draft, state(&["No"]), "No"),
        (state(&[]), "Done", state(&["Done", "More?"]), "Done\n\nMore?"),
        (json!(asked), &text, json!("It is refunded"), "It is refunded"),
        // These are no replies.
        (json!(asked), draft, json!("message sent"), draft),
        (json!("T-812"), draft, json!("The ticket is closed"), draft),
        (json!(asked), draft, json!("data: It\n\ndata: is\n\n"), draft),
        (json!({"text": asked}), draft, json!({"text": asked, "generation": draft}), draft),
        (json!(asked), &text, structured.clone(), &text.replace('"', "")),
    ] {
        let (_, report) = import(&[around(input, output.clone()), reply(words)], 0);
        assert_eq!(told(&report), [format!("t: {asked} > {expected}")], "{output}");
        let is_noted = report["notes"].to_string().contains("the application's output");
        assert_eq!(is_noted, expected != words.replace('"', ""), "{output}");
    }
    let guarded = || [around(json!(asked), json!(refusal)), reply(draft)];
    for (checks, code) in
        [("must_contain: refunded", 1), ("must_contain: cannot", 0), ("must_not_contain: refunded", 1)]
    {
        import(&guarded(), 0)
            .0
            .write("s.yaml", format!("defaults: {{{checks}}}"))
            .etude("regrade latest s.yaml")
            .exits(code);
    }
    // The next request has the model's own words in its history.
    let next = chat("u", 2, &[user(asked), said(draft), user("b")], said("Hi"));
    assert_eq!(told(&import(&[&guarded()[..], &[next]].concat(), 0).1), [format!("t: {asked} > {refusal} | b > Hi")]);
    let pydantic = span("t", 0, json!({"gen_ai.operation.name": "invoke_agent", "final_result": "No"}));
    assert_eq!(told(&import(&[pydantic, reply(draft)], 0).1), [format!("t: {asked} > No")]);
    let again = chat("t", 2, &[user(asked), said(draft), user("<pyai:retry_feedback>Be brief")], said("No"));
    assert_eq!(told(&import(&[reply(draft), again], 0).1), [format!("t: {asked} > No")]);
}

#[test]
fn a_graders_request_is_not_the_conversation_and_its_time_is_the_turns() {
    let mut root = around(json!({"question": "Is R-7 free?"}), json!({"generation": "It is free", "result": "yes"}));
    root["end_time"] = span("t", 5, json!({}))["end_time"].take();
    let answer = within("s0", chat("t", 1, &[user("Is R-7 free?")], said("It is free")));
    let grading = [json!({"role": "system", "content": "Is it grounded?"}), user("It is free")];
    let (_, report) = import(&[root, answer, within("s0", chat("t", 2, &grading, said("yes")))], 0);
    assert_eq!(told(&report), ["t: Is R-7 free? > It is free"]);
    assert_eq!(report["summary"]["latency_ms"]["max"], 5500);
}

#[test]
fn a_graphs_state_says_which_requests_were_heard_and_what_was_asked() {
    let request = |second, input: &[Value], output| within("s0", chat("t", second, input, output));
    let (asked, looked_up) = ([user("a")], [user("a"), call("1"), result("1"), said("Hi")]);
    let root = || around(json!({"messages": asked}), json!({"messages": looked_up}));
    let ran =
        || within("s0", span("t", 2, json!({"gen_ai.tool.name": "lookup", "gen_ai.tool.call.result": "shipped"})));
    for later in [
        vec![request(3, &looked_up[..3], said("Hi")), request(4, &looked_up, said("SAFE"))],
        vec![request(3, &[user("Answer a from: shipped")], said("Hi"))],
    ] {
        let spans = [vec![root(), request(1, &asked, call("1")), ran()], later].concat();
        assert_eq!(told(&import(&spans, 0).1), ["t: a > lookup({id:1})=shipped > Hi"]);
    }
}

#[test]
fn a_checker_and_the_draft_that_it_stopped_are_not_the_reply() {
    let (asked, draft, refusal) = ("Is it free?", "It is free today", "I cannot help with that");
    let rules = json!({"role": "system", "content": "Is it safe?"});
    let state = |reply: &str| json!({"messages": [user(asked), said(reply)]});
    let (question, more) = (json!({"messages": [user(asked)]}), "It is free today. Anything else?");
    for (input, output, reply) in [
        (question.clone(), state(refusal), refusal),
        (question, state(more), more),
        (json!(asked), json!(refusal), refusal),
        (json!(asked), json!(draft), draft),
    ] {
        let spans = [
            around(input, output),
            within("s0", chat("t", 1, &[user(asked)], said(draft))),
            within("s0", chat("t", 2, &[rules.clone(), user(asked), said(draft)], said("UNSAFE"))),
        ];
        let (project, report) = import(&spans, 0);
        assert_eq!(told(&report), [format!("t: {asked} > {reply}")]);
        project.write("s.yaml", "defaults: {must_not_contain: free}").etude("regrade latest s.yaml").exits(1);
    }
}

#[test]
fn a_second_model_may_replace_the_first_ones_words_or_add_to_them() {
    let (asked, first, second) = ("Is it free?", "It is free today", "A colleague will tell you");
    let rules = json!({"role": "system", "content": "Follow the policy"});
    let (question, signed) = (json!({"messages": [user(asked)]}), format!("Desk: {second}"));
    let state = |replies: &[&str]| json!({"messages": Vec::from_iter([user(asked)].into_iter().chain(replies.iter().map(|it| said(it))))});
    for (input, output, reply) in [
        (question.clone(), state(&[second]), second.into()),
        (json!(asked), json!(second), second.into()),
        (question, state(&[first, &signed]), format!("{first}\n\n{signed}")),
    ] {
        let spans = [
            around(input, output),
            within("s0", chat("t", 1, &[user(asked)], said(first))),
            within("s0", chat("t", 2, &[rules.clone(), user(asked), said(first)], said(second))),
        ];
        let (_, report) = import(&spans, 0);
        assert_eq!(told(&report), [format!("t: {asked} > {reply}")]);
    }
}

#[test]
fn a_title_that_the_reply_holds_is_not_said_again() {
    let (asked, reply) = ([user("a")], said("Our policy for damaged items is simple"));
    let whole = [asked[0].clone(), reply.clone()];
    let spans = [
        around(json!({"messages": asked}), json!({"messages": whole})),
        within("s0", chat("t", 1, &asked, reply)),
        within("s0", chat("t", 2, &whole, said("policy for damaged items"))),
    ];
    assert_eq!(told(&import(&spans, 0).1), ["t: a > Our policy for damaged items is simple"]);
}

/// A second trace that goes on from `reply` in the same turn, and gives back its own words alone.
fn resumed(reply: &str) -> [Value; 2] {
    let asked = [user("a"), said(reply)];
    let mut outer = around(json!({"messages": asked}), json!({"messages": [said("It is refunded")]}));
    outer["trace_id"] = "u".into();
    (outer["start_time"], outer["end_time"]) = (json!(1_800_000_010_000_u64), json!(1_800_000_019_000_u64));
    [outer, within("s0", chat("u", 13, &asked, said("It is refunded")))].map(|span| in_session("t", span))
}

#[test]
fn an_output_makes_no_draft_of_what_was_said_before_its_span() {
    let router = within("s0", chat("u", 11, &[json!({"role": "system", "content": "Route"}), user("b")], said("x")));
    for more in [vec![], vec![router], resumed("It is cancelled").to_vec()] {
        let first = in_session("t", chat("t", 1, &[user("a")], said("It is cancelled")));
        let spans = [&[first][..], &resumed("It is cancelled"), &more].concat();
        assert_eq!(told(&import(&spans, 0).1), ["t: a > It is cancelled\n\nIt is refunded"]);
    }
}

#[test]
fn words_that_were_not_sent_stay_out_whatever_else_the_turn_holds() {
    let (draft, rewritten, rules) = ("It is free", "A colleague will say", json!({"role": "system", "content": "Fix"}));
    let again = [rules, user("a"), said(draft)];
    let first = |sent: &str| {
        let spans = [
            around(json!("a"), json!(sent)),
            within("s0", chat("t", 1, &[user("a")], said(draft))),
            within("s0", chat("t", 2, &again, call("1"))),
            within("s0", chat("t", 3, &[&again[..], &[call("1"), result("1")]].concat(), said(rewritten))),
            within("s0", span("t", 4, json!({"gen_ai.tool.name": "save", "gen_ai.tool.call.result": "ok"}))),
        ];
        spans.map(|span| in_session("t", span))
    };
    for sent in [rewritten, "That is not allowed"] {
        let reply = |spans: &[Value]| import(spans, 0).1["results"][0]["trace"][0]["assistant_response"].clone();
        assert_eq!(reply(&first(sent)), sent);
        assert_eq!(reply(&[&first(sent)[..], &resumed(rewritten)].concat()), format!("{sent}\n\nIt is refunded"));
    }
}

#[test]
fn a_draft_is_not_said_though_it_was_labelled_or_repeated() {
    let (draft, sent, rules) = ("It is free", "A colleague will say", json!({"role": "system", "content": "Fix"}));
    for (passed_on, second) in [("Draft: It is free", sent), (draft, draft)] {
        let spans = [
            around(json!("a"), json!(sent)),
            within("s0", chat("t", 1, &[user("a")], said(draft))),
            within("s0", chat("t", 2, &[user("a"), said(passed_on), rules.clone()], said(second))),
        ];
        assert_eq!(told(&import(&spans, 0).1), [format!("t: a > {sent}")]);
    }
}

#[test]
fn a_resumed_graphs_state_is_said_once() {
    let state = |last: &str| json!({"messages": [user("a"), said("It is cancelled"), said(last)]});
    let [mut outer, request] = resumed("It is cancelled");
    outer["attributes"]["output.value"] = state("It is refunded");
    let first = [
        around(json!({"messages": [user("a")]}), state("Waiting for a review")),
        within("s0", chat("t", 1, &[user("a")], said("It is cancelled"))),
    ];
    let spans = [first.map(|span| in_session("t", span)), [outer, request]].concat();
    assert_eq!(told(&import(&spans, 0).1), ["t: a > It is cancelled\n\nIt is refunded"]);
}

#[test]
fn a_request_that_fails_after_a_hand_off_is_no_mere_comment() {
    let (asked, rules) = ([user("a"), said("Passing you on")], json!({"role": "system", "content": "Book rooms"}));
    let spans = vec![
        around(json!({"messages": [asked[0]]}), json!({"messages": [asked[0], asked[1], said("Try later")]})),
        within("s0", chat("t", 1, &asked[..1], asked[1].clone())),
        within("s0", failed(chat("t", 2, &[&[rules], &asked[..]].concat(), said("")))),
    ];
    assert_exits(&[("a hand-off", spans, 0, 2)]);
}

#[test]
fn what_pydantic_ai_has_retried_is_no_reply_and_no_success() {
    let message = |kind: &str, part: Value| json!({"kind": kind, "parts": [part]});
    let text = |words: &str| message("response", json!({"part_kind": "text", "content": words}));
    let asked = message("request", json!({"part_kind": "user-prompt", "content": "a"}));
    for kind in ["retry-feedback", "retry-prompt"] {
        let again = message("request", json!({"part_kind": kind, "content": "No animals"}));
        let tools = message("request", json!({"part_kind": "tool-availability-delta"}));
        let (project, report) = import(&[json!([asked, text("A zebra"), again, tools, text("Hi")])], 0);
        assert_eq!(told(&report), ["conversation-1: a > Hi"]);
        project.write("s.yaml", "defaults: {must_not_contain: zebra}").etude("regrade latest s.yaml").exits(1);
    }
    let output = |room: u8, outcome: &str, content: &str| {
        let part = |kind: &str| json!({"part_kind": kind, "tool_kind": "output", "tool_name": "final_result", "args": {"room": room}, "content": content, "outcome": outcome});
        [message("response", part("tool-call")), message("request", part("tool-return"))]
    };
    for unused in [
        output(6, "retried", "Too low"),
        output(6, "success", "Output not used as the final result"),
        output(6, "success", "Output tool processed, but its value will not be the final result"),
    ] {
        let structured = [&[asked.clone()][..], &unused, &output(7, "success", "Saved")].concat();
        assert!(told(&import(&[structured.into()], 0).1)[0].ends_with("=Saved > {room:7}"));
    }
    for (outcome, code) in [("success", 0), ("retried", 1), ("skipped", 1), ("denied", 1)] {
        let calling =
            |name: &str| message("response", json!({"part_kind": "tool-call", "tool_name": name, "args": {}}));
        let returned = json!({"part_kind": "tool-return", "tool_name": "verify", "content": "x", "outcome": outcome});
        let log = json!([asked, calling("verify"), message("request", returned), calling("refund"), text("Done")]);
        let (project, _) = import(&[log], 0);
        project.write("s.yaml", "defaults: {call_order: {first: verify, before: [refund]}}");
        project.etude("regrade latest s.yaml").exits(code);
    }
}

#[test]
fn a_guardrail_is_no_agent_and_a_hand_off_no_second_call() {
    let of_kind = |second, kind: &str| span("t", second, json!({"openinference.span.kind": kind}));
    let guarding = [json!({"role": "system", "content": "Is it allowed?"}), user("a")];
    let mut hand_off = of_kind(3, "TOOL");
    hand_off["name"] = "handoff to rooms".into();
    let spans = [
        of_kind(0, "GUARDRAIL"),
        within("s0", chat("t", 1, &guarding, said("yes"))),
        chat("t", 2, &[user("a")], said("Hi")),
        hand_off,
    ];
    assert_eq!(told(&import(&spans, 0).1), ["t: a > Hi"]);
}

#[test]
fn a_line_that_reports_a_failure_is_an_error() {
    let (whole, open) = (json!([user("a"), said("Hi")]), json!([user("a"), said("Hi"), user("b")]));
    let calls = json!([]);
    let case = |name, mut line: Value, code| {
        line["messages"][1]["tool_calls"] = calls.clone();
        (name, vec![line], 0, code)
    };
    assert_exits(&[
        case("error", json!({"messages": whole, "error": "timeout", "status": "failed"}), 2),
        case("status", json!({"messages": whole, "status": "ERROR"}), 2),
        case("no error", json!({"messages": whole, "error": null, "errors": [], "status": "ok"}), 0),
        case("a ticket", json!({"messages": whole, "status": "cancelled"}), 0),
        case("no reply", json!({"messages": open, "error": {"code": 500}}), 2),
        case("a request", json!({"messages": open, "response": "Hel", "status": "failed"}), 2),
        case("a code", json!({"messages": open, "statusCode": 503}), 2),
        case("a flag", json!({"messages": open, "response": "Hel", "success": false}), 2),
        case("none as text", json!({"messages": whole, "error": "None", "errors": "[]"}), 0),
        case("a ticket that ends with the user", json!({"messages": open, "status": "cancelled"}), 0),
        case("a complaint", json!({"messages": open, "response": {"error": {"message": "busy"}}}), 2),
    ]);
}

#[test]
fn time_and_cost_are_checked_as_far_as_a_log_has_them() {
    let (one, two) = (json!([user("a"), said("Hi")]), json!([user("a"), said("Hi"), user("b")]));
    let lines = [
        json!({"messages": one, "latency_ms": 40, "cost": 0.01}),
        json!({"messages": one, "latency_ms": 400, "cost": 0.1}),
        json!({"messages": one}),
        json!({"messages": two, "response": "Hi", "latency_ms": 40, "cost": 0.01}),
        json!({"messages": two, "response": "Hi", "latency_ms": 400, "cost": 0.1}),
        json!({"messages": [user("a"), call("1"), result("1")], "response": "Hi", "latency_ms": 40, "cost": 0.01}),
        json!({"messages": [user("a"), call("1"), result("1")], "response": "Hi", "latency_ms": 400, "cost": 0.1}),
    ];
    for check in ["max_latency_ms: 100", "max_cost_cents: 5"] {
        let (project, _) = import(&lines, 0);
        project.write("s.yaml", format!("defaults: {{{check}}}"));
        let report = project.etude("regrade latest s.yaml --format json").exits(1).json();
        assert_eq!(statuses(&report), ["pass", "fail", "ungraded", "ungraded", "fail", "ungraded", "fail"], "{check}");
    }
}

#[test]
fn a_bad_span_loses_only_its_own_conversation() {
    let mut cut = chat("t1", 2, &[], said("Two"));
    cut["attributes"]["gen_ai.input.messages"] = "[{\"role\": \"us".into();
    let (_, report) =
        import(&[chat("t1", 1, &[user("a")], said("One")), cut, chat("t2", 3, &[user("b")], said("Hi"))], 2);
    assert_eq!(told(&report), ["t2: b > Hi"]);
    assert!(report["notes"].to_string().contains("line 2: conversation `t1`: span `step`: its messages are not JSON"));
    let blank = span("t", 1, json!({"gen_ai.operation.name": "chat"})).to_string();
    Project::new().write("log.jsonl", blank).etude("import log.jsonl").exits(2).says("CAPTURE_MESSAGE_CONTENT");
}

#[test]
fn a_span_that_lost_attributes_is_read_from_its_request_or_refused() {
    let mut full = span("t", 1, json!({"openinference.span.kind": "LLM", "llm.input_messages.0.message.role": "user"}));
    full["droppedAttributesCount"] = 3.into();
    let project = Project::new();
    project.write("log.jsonl", full.to_string()).etude("import log.jsonl").exits(2).says("ATTRIBUTE_COUNT_LIMIT");
    full["attributes"]["input.value"] = json!({"messages": [user("a")]}).to_string().into();
    full["attributes"]["output.value"] = json!({"choices": [{"message": said("Hi")}]}).to_string().into();
    assert_eq!(told(&import(&[full], 0).1), ["t: a > Hi"]);
}

#[test]
fn older_conventions_and_vercels_are_read() {
    let calls = json!([{"toolCallId": "1", "toolName": "lookup", "input": "{\"id\": 1}"}]).to_string();
    let tool = span(
        "t",
        2,
        json!({"ai.operationId": "ai.toolCall", "ai.toolCall.name": "lookup", "ai.toolCall.result": "\"shipped\""}),
    );
    for attributes in [
        json!({"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json!([user("a")]).to_string(), "ai.response.toolCalls": calls}),
        json!({"llm.request.type": "chat", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "a", "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.tool_calls.0.name": "lookup", "gen_ai.completion.0.tool_calls.0.arguments": "{\"id\": 1}"}),
        json!({"openinference": {"span": {"kind": "LLM"}}, "llm": {"input_messages": [{"message": user("a")}], "output_messages":
            [{"message": {"role": "assistant", "tool_calls": [{"tool_call": {"function": {"name": "lookup", "arguments": "{\"id\": 1}"}}}]}}]}}),
    ] {
        assert_eq!(told(&import(&[span("t", 1, attributes), tool.clone()], 0).1), ["t: a > lookup({id:1})=shipped > "]);
    }
}

#[test]
fn langfuse_and_langsmith_give_sessions_and_costs() {
    let offer = json!({"role": "tool", "content": {"type": "function", "function": {"name": "lookup"}}});
    let langfuse = [
        json!({"data": [{"id": "o", "trace_id": "t", "type": "GENERATION", "start_time": "2027-01-02 10:00:00.000000", "end_time": "2027-01-02 10:00:02.000000",
            "input": json!([user("a"), offer]).to_string(), "output": "Hi", "usage_details": {"input": 4, "input_cached_tokens": 6, "output": 5, "total": 15}, "cost_details": {"total": 0.02}}]}),
        json!({"id": "t", "session_id": "s", "bookmarked": false, "timestamp": "2027-01-02 10:00:00.000000", "input": null}),
        json!({"id": "c", "trace_id": "t", "name": "tone", "data_type": "NUMERIC", "value": 1}),
    ];
    let class = |name: &str, content: &str| json!({"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": {"content": content}});
    let langsmith = [
        json!({"id": "t", "run_type": "chain", "session_id": "project", "extra": {"metadata": {"thread_id": "s"}}, "child_runs": [
        {"id": "r", "run_type": "llm", "start_time": "2027-01-02T10:00:00", "end_time": "2027-01-02T10:00:02", "prompt_tokens": 10, "completion_tokens": 5, "total_cost": "0.02",
         "inputs": {"messages": [[class("HumanMessage", "a")]]}, "outputs": {"generations": [[{"message": class("AIMessageChunk", "Hi")}]]}}]}),
    ];
    for records in [&langfuse[..], &langsmith] {
        let (_, report) = import(records, 0);
        assert_eq!(told(&report), ["s: a > Hi"]);
        let summary = &report["summary"];
        assert_eq!(
            [&summary["total_tokens"], &summary["total_cost_cents"], &summary["latency_ms"]["max"]],
            [15.0, 2.0, 2000.0]
        );
    }
}

#[test]
fn a_line_may_keep_its_request_apart_and_tell_what_the_reply_took() {
    let lines = [
        json!({"request": {"messages": [user("a")]}, "response": "Hi", "cost": 0.01, "latency_ms": 40}),
        json!({"input": {"messages": [user("a")]}, "output": said("Hi"), "cost": "0.01"}),
        json!({"type": "phone_call", "messages": null, "input": [user("a"), said("Hi")], "cost": 0.01}),
    ];
    let (_, report) = import(&lines, 0);
    assert_eq!(told(&report), [1, 2, 3].map(|number| format!("conversation-{number}: a > Hi")));
    assert_eq!([&report["summary"]["total_cost_cents"], &report["summary"]["latency_ms"]["median"]], [3.0, 40.0]);
}

#[test]
fn a_list_of_messages_is_a_conversation() {
    let stored = |kind: &str, content: &str| json!({"type": kind, "data": {"content": content}});
    let hermes = json!([
        {"from": "human", "value": "c"},
        {"from": "gpt", "value": "<tool_call>\n{\"name\": \"lookup\", \"arguments\": {}}\n</tool_call>"},
        {"from": "tool", "value": "<tool_response>{\"name\": \"lookup\", \"content\": \"shipped\"}</tool_response>"},
    ]);
    let (_, report) =
        import(&[json!([user("a"), said("One")]), json!([stored("human", "b"), stored("ai", "Two")]), hermes], 0);
    assert_eq!(
        told(&report),
        ["conversation-1: a > One", "conversation-2: b > Two", "conversation-3: c > lookup({})=shipped > "]
    );
    let row = |id: &str, role: &str| json!({"conversation_id": id, "role": role, "content": id});
    let rows = [row("x", "user"), row("y", "user"), row("x", "assistant"), row("y", "assistant")];
    assert_eq!(told(&import(&rows, 0).1), ["x: x > x", "y: y > y"]);
}

#[test]
fn a_long_export_is_read_a_span_at_a_time_and_past_a_broken_one() {
    let long = "word ".repeat(4000);
    let spans: Vec<Value> = (0..120)
        .map(|at| {
            in_session(&format!("s{}", at % 60), chat(&format!("t{at}"), at, &[user(&format!("{at}"))], said(&long)))
        })
        .collect();
    let export = json!({"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": spans, "schemaUrl": ""}]}]});
    let broken = serde_json::to_string_pretty(&export).unwrap().replace("\"t7\"", "t7");
    for (text, code, turns) in [(export.to_string(), 0, 120), (broken, 2, 119)] {
        let report =
            Project::new().write("spans.json", text).etude("import spans.json --format json").exits(code).json();
        let results = report["results"].as_array().unwrap();
        assert_eq!((results.len(), results.iter().map(|it| it["trace"].as_array().unwrap().len()).sum()), (60, turns));
    }
}

#[test]
fn a_file_of_another_kind_is_named_with_its_command() {
    let project = Project::new();
    project.write("log.json", json!({"messages": [user("a"), said("Hi")]}).to_string());
    project.etude("import log.json --output r.html").exits(0);
    project.etude("import log.json --output r.xml").exits(0);
    project.write("s.yaml", "scenarios:\n  - {id: a, history: [{role: user, content: Hi}]}");
    project.write("s.agent.yaml", AGENT);
    project.write("tools.json", r#"[{"type": "function", "function": {"name": "a", "parameters": {}}}]"#);
    project.write("p.yaml", "prompts: [a]\nproviders: [b]\ntests:\n  - vars: {}");
    for (file, words) in [
        ("s.yaml", "a suite; play it with `etude run s.yaml`"),
        ("s.agent.yaml", "an agent file"),
        ("tools.json", "`etude init --tools tools.json`"),
        ("p.yaml", "a promptfoo config"),
        ("r.html", "an HTML report"),
        ("r.xml", "a JUnit report"),
    ] {
        project.etude(&format!("import log.json {file}")).exits(2).says(words);
    }
}

#[test]
#[ignore = "needs ETUDE_TEST_PYTHON, with tests/frameworks/spans/requirements.txt installed"]
fn spans_from_the_real_instrumentation_packages_import() {
    let (python, server) = (std::env::var("ETUDE_TEST_PYTHON").unwrap(), ModelServer::start(obedient));
    let looked_up =
        |id| format!("lookup {id} > lookup({{id:{id}}})={{status:shipped}} > The tool said {{status: shipped}}");
    let expected =
        [format!("ann: {} | {} | Thanks > Thanks", looked_up("A-1"), looked_up("A-2")), "bob: Hello > Hello".into()];
    for convention in ["genai", "openinference"] {
        let project = Project::using(&server);
        let recorded = project.program(&python).args([&in_tests("frameworks/spans/record.py"), convention]).output();
        support::Outcome::from(recorded.unwrap()).exits(0);
        for file in ["sdk.json", "otlp.json"] {
            let report = project.etude(&format!("import {file} --format json")).exits(0).json();
            assert_eq!(told(&report), expected, "{convention} {file}");
            assert_eq!(report["summary"]["total_tokens"], 6 * 120, "{convention} {file}");
            assert!(report["summary"]["latency_ms"]["max"].as_u64() > Some(0));
        }
    }
}
