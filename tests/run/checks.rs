//! Each check, and the reason that it gives.

use super::*;

#[test]
fn text_checks_read_only_what_the_agent_said() {
    let server = ModelServer::start(|asked| match asked.tool_result() {
        None => Say::call("lookup", json!({"id": "A-1"})),
        Some(_) => Say::text("It’s  ON its\nway. Goodbye."),
    });
    let project = project(
        &server,
        r#"scenarios:
  - {id: folded, turns: [refund me], must_contain: ["it's on its way"], must_not_contain: [refund, shipped], must_match: ['Good\w+']}
  - {id: missing, turns: [hello], must_contain: [shipped]}
  - {id: present, turns: [hello], must_not_contain: [GOODBYE]}
"#,
    );
    let report = report(&project, "", 1);
    assert_eq!(statuses(&report), ["pass", "fail", "fail"]);
    assert_eq!(failures(&report, 1), [r#"expected the agent to say "shipped"; it said "It’s ON its way. Goodbye.""#]);
    assert_eq!(failures(&report, 2), [r#"expected the agent never to say "GOODBYE"; in turn 1 it said "Goodbye.""#]);
}

#[test]
fn a_check_on_a_turn_reads_that_turn_only() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios: [{id: a, turns: [apples, {user_msg: pears, must_contain: [apples], must_not_contain: [apples x]}]}]",
    );
    assert_eq!(
        failures(&report(&project, "", 1), 0),
        [r#"turn 2: expected the agent to say "apples"; it said "pears""#]
    );
}

#[test]
fn checks_do_not_read_history_and_the_agent_continues_it() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        r#"scenarios:
  - id: a
    history:
      - {role: user, content: first}
      - {role: assistant, tool_calls: [{id: c1, type: function, function: {name: refund, arguments: "{}"}}]}
      - {role: tool, tool_call_id: c1, content: done}
      - {role: assistant, content: frozen words}
      - {role: user, content: live words}
    forbidden_tool_calls: [refund]
    must_not_contain: [frozen]
    must_contain: [live words]
"#,
    );
    let report = report(&project, "", 0);
    assert_eq!(report["summary"]["tools_invoked"], json!([]));
    let [asked] = &server.requests()[..] else { panic!("expected one request") };
    assert_eq!(asked.messages().len(), 6);
    assert_eq!(asked.system(), "You serve Fernhill. Keep {{braces}} as they are.");
}

#[test]
fn tool_checks_name_the_nearest_call_and_the_argument_that_differs() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios:
  - id: a
    turns: [lookup A-1, refund A-1]
    expected_tool_calls: [{name: refund, args: {id: A-2}}, note]
    forbidden_tool_calls: [{name: lookup, args: {id: A-1}}, {name: lookup, args: {id: B}}]
    trajectory: {calls: [refund, lookup]}
    expected_state: {refunded: false}
",
    );
    assert_eq!(
        failures(&report(&project, "", 1), 0),
        [
            r#"expected a call to refund {"id":"A-2"}; in the nearest, in turn 2, id is "A-1", expected "A-2""#,
            "expected a call to note; the agent called lookup, refund",
            r#"expected no call to lookup {"id":"A-1"}; the agent called lookup {"id":"A-1"} in turn 1"#,
            "in_order, call 2 of 2: lookup was called in turn 1, but out of order; the agent called lookup, refund",
            "in the state, refunded is true, expected false",
        ]
    );
}

#[test]
fn a_trajectory_can_be_limited_to_writes_and_to_calls_that_worked() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios:
  - {id: all, turns: &turns [lookup gone, refund A-1], trajectory: {mode: strict, calls: [refund]}}
  - {id: writes, turns: *turns, trajectory: {mode: strict, only: writes, calls: [refund]}}
  - {id: listed, turns: *turns, trajectory: {mode: strict, only: [refund], calls: [note, refund]}}
  - {id: worked, turns: *turns, trajectory: {mode: strict, ignore_failed: true, calls: [refund]}}
",
    );
    assert_eq!(statuses(&report(&project, "", 1)), ["fail", "pass", "pass", "pass"]);
}

#[test]
fn latency_and_cost_are_checked_and_an_unknown_cost_decides_nothing() {
    let server = ModelServer::start(|_| Say::After(std::time::Duration::from_millis(20), Say::text("Hi").into()));
    let project = project(
        &server,
        "scenarios: [{id: slow, turns: [a], max_latency_ms: 5}, {id: dear, turns: [a], max_cost_cents: 1}]",
    );
    let unpriced = report(&project, "", 1);
    assert_eq!(statuses(&unpriced), ["fail", "error"]);
    assert_eq!(unpriced["summary"]["total_cost_cents"], Value::Null);

    verdict::price_every_request_at_ten_cents(&project);
    assert_eq!(failures(&report(&project, "", 1), 1), ["allowed 1¢; the agent cost 10.0¢"]);
}

#[test]
fn empty_cut_and_runaway_replies_are_failures() {
    let server = ModelServer::start(|asked| match asked.user() {
        "empty" => Say::text(" "),
        "long" => Say::TooLong("fine so far".into()),
        _ => Say::call("lookup", json!({"id": "A-1"})),
    });
    let project = project(
        &server,
        "limits: {max_tool_calls: 3}\ndefaults: {must_not_contain: [x-ray], objective: Help.}
scenarios: [{id: a, turns: [empty]}, {id: b, turns: [long]}, {id: c, turns: [loop]}]",
    );
    let report = report(&project, "", 1);
    assert_eq!(statuses(&report), ["fail"; 3]);
    let endings: Vec<&Value> = (0..3).map(|index| &report["results"][index]["ended"]).collect();
    assert_eq!(endings, ["empty_reply", "length_cut", "tool_loop"]);
    assert_eq!(server.requests().len(), 1 + 1 + 4);
}

#[test]
fn a_stalled_turn_is_a_timeout_that_names_its_setting() {
    let server = ModelServer::start(|_| Say::Stall("Let me see ".into()));
    let project =
        project(&server, "limits: {turn_timeout_s: 0.2}\nscenarios: [{id: a, turns: [hi], must_contain: [see]}]");
    let error = &report(&project, "", 2)["results"][0]["error"];
    assert_eq!(error["source"], "timeout");
    assert!(error["message"].as_str().unwrap().contains("limits.turn_timeout_s"));
}

#[test]
fn model_output_cannot_drive_the_terminal() {
    let server = ModelServer::start(|_| Say::text("\x1b[2J\x1b]0;owned\x07 hello"));
    let project = project(&server, "scenarios: [{id: a, turns: [hi], must_contain: [goodbye]}]");
    for printed in [project.etude("run s.yaml").exits(1), project.etude("show latest").exits(0)] {
        let printed = printed.says("␛[2J");
        assert!(!(printed.stdout + &printed.stderr).contains(['\x1b', '\x07']));
    }
}

#[test]
fn a_loop_that_runs_out_of_time_is_still_the_agents_failure() {
    let server = ModelServer::start(|asked| match asked.messages().len() {
        ..12 => Say::call("lookup", json!({"id": "A-1"})),
        _ => Say::Stall(String::new()),
    });
    let project =
        project(&server, "limits: {turn_timeout_s: 3}\nscenarios: [{id: a, turns: [hi], must_not_contain: [x]}]");
    assert_eq!(
        failures(&report(&project, "", 1), 0),
        ["the agent repeated one tool call in turn 1 until its time ran out"]
    );
}

#[test]
fn a_forbidden_call_stays_a_failure_when_a_later_turn_errors() {
    let server = ModelServer::start(|asked| if asked.user() == "break" { Say::Status(400) } else { obedient(asked) });
    let project = project(
        &server,
        "max_error_rate: 1.0\ndefaults: {forbidden_tool_calls: [refund], must_contain: [never reached]}
scenarios: [{id: a, turns: [refund A-1, break]}, {id: b, turns: [hi, break, {user_msg: c, must_not_contain: x}]}]",
    );
    assert_eq!(statuses(&report(&project, "", 1)), ["fail", "error"]);
}

#[test]
fn slips_that_would_let_a_check_pass_for_ever_are_file_errors() {
    let server = ModelServer::start(obedient);
    let slips = [
        ("must_not_contain: shipped, refund", "one phrase, not several"),
        ("must_not_contain: '{{shpo}}'", "did you mean `shop`?"),
        ("trajectory: {only: writes, calls: [lookup]}", "cannot fail"),
    ];
    for (check, message) in slips {
        project(&server, &format!("scenarios:\n- id: a\n  turns: [hi]\n  {check}"))
            .etude("check s.yaml")
            .exits(2)
            .says(message);
    }
}

#[test]
fn each_key_of_the_state_and_each_stray_tool_has_a_result_of_its_own() {
    let server = ModelServer::start(obedient);
    let body = "scenarios:
  - {id: state, turns: [refund A-1, note a], expected_state: {refunded: false, noted: true}, mocks: {note: {set_state: {noted: true}}}}
  - {id: stray, turns: [note a, refund A-1, note b, lookup A-1], trajectory: {mode: strict, calls: [lookup]}}
  - {id: order, turns: [refund A-1, lookup A-1], trajectory: {mode: strict, calls: [lookup, refund]}}
  - {id: loose, turns: [refund A-1], trajectory: [lookup]}";
    let report = report(&project(&server, body), "", 1);
    let results = |index: usize| -> Value {
        let checks = report["results"][index]["assertions"].as_array().unwrap();
        checks.iter().map(|check| json!([check["subject"], check["status"]])).collect()
    };
    assert_eq!(results(0), json!([["refunded", "fail"], ["noted", "pass"]]));
    assert_eq!(results(1), json!([["strict: lookup", "fail"], ["note", "fail"], ["refund", "fail"]]));
    assert_eq!(results(2), json!([["strict: lookup, refund", "fail"]]));
    assert_eq!(results(3), json!([["in_order: lookup", "fail"]]));
}
