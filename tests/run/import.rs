//! Importing, regrading, shards, and scenarios from stored conversations.

use super::*;

fn conversation(reply: &str) -> Value {
    let lookup = |id: &str| json!([{"id": "reused", "type": "function", "function": {"name": "lookup", "arguments": json!({"id": id}).to_string()}}]);
    json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "lookup X-1"},
        {"role": "assistant", "content": "One moment.", "tool_calls": lookup("X-1")},
        {"role": "tool", "tool_call_id": "reused", "content": "Not found", "is_error": true},
        {"role": "assistant", "content": "I cannot find it."},
        {"role": "user", "content": [{"type": "text", "text": "lookup X-2"}]},
        {"role": "assistant", "content": null, "tool_calls": lookup("X-2")},
        {"role": "tool", "tool_call_id": "reused", "content": "{\"status\": \"in Leeds\"}"},
        {"role": "assistant", "content": reply},
        {"role": "user", "content": "Thanks"},
    ])
}

fn labelled_lines() -> Vec<Value> {
    vec![
        json!({"scenario_id": "a", "repeat": 0, "passed": true, "messages": conversation("It is in Leeds.")}),
        json!({"scenario_id": "a", "repeat": 1, "passed": false, "messages": conversation("No idea.")}),
        json!({"scenario_id": "b", "passed": true, "messages": conversation("Somewhere.")}),
    ]
}

fn as_lines(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[test]
fn labels_are_the_status_until_a_regrading_which_reports_agreement() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "defaults: {must_not_contain: [Somewhere], max_latency_ms: 1}\nscenarios: [{id: a, turns: [x], must_contain: [Leeds]}]",
    );
    project.write("log.jsonl", as_lines(&labelled_lines()));
    let imported = project.etude("import log.jsonl --format json").exits(0).json();
    assert_eq!(statuses(&imported), ["pass", "fail", "pass"]);
    assert_eq!(imported["results"][0]["trace"][1]["tool_calls"][0]["result"], json!({"status": "in Leeds"}));

    let regraded = project.etude("regrade latest s.yaml --format json").exits(1).json();
    assert_eq!(statuses(&regraded), ["pass", "fail", "fail"]);
    assert_eq!(
        regraded["summary"]["label_agreement"],
        json!({"labelled": 3, "agreed": 2, "false_passes": 0, "false_failures": 1})
    );
    assert_ne!(regraded["run_id"], imported["run_id"]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let project = Project::new();
    let lines = labelled_lines();
    let clean = as_lines(&lines);
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        utf16,
        serde_json::to_vec_pretty(&lines).unwrap(),
        clean
            .replace("\"passed\":true", "\"passed\":1.0")
            .replace("scenario_id", "scenarioId")
            .replace("\"repeat\":1", "\"repeat\":\"1\"")
            .into_bytes(),
    ];
    let results = |bytes: &[u8]| {
        project.write("log.jsonl", bytes).etude("import log.jsonl --format json").exits(0).json()["results"].clone()
    };
    let expected = results(clean.as_bytes());
    forms.iter().for_each(|form| assert_eq!(results(form), expected));
}

#[test]
fn a_bad_line_is_named_and_counted_and_the_rest_are_stored() {
    let project = Project::new();
    let good = as_lines(&labelled_lines());
    let bad_lines = [
        ("{\"messages\": [", "this is not JSON"),
        ("{\"turns\": []}", "missing field `messages`"),
        ("{\"messages\": [{\"role\": \"tool\", \"content\": \"x\"}]}", "no earlier tool call"),
        (good.lines().next().unwrap(), "already has a repeat 0"),
    ];
    for (line, message) in bad_lines {
        let after = json!({"messages": conversation("Later.")});
        project.write("log.jsonl", format!("{good}{line}\n{after}"));
        project.etude("import log.jsonl").exits(2).says("log.jsonl: line 4").says(message).says("Left out 1 record");
        assert_eq!(statuses(&project.etude("show latest --format json").json()), ["pass", "fail", "pass", "ungraded"]);
    }
    let nothing = Project::new();
    nothing.write("log.jsonl", "{\"turns\": []}\n".repeat(12)).etude("import log.jsonl").exits(2).says("2 more");
    assert_eq!(nothing.etude("runs --format json").json(), json!([]));
}

#[test]
fn without_labels_an_import_is_ungraded() {
    let project = Project::new();
    project.write("log.jsonl", json!({"messages": conversation("Hi")}).to_string());
    assert_eq!(project.etude("import log.jsonl --format json").exits(0).json()["status"], "ungraded");
}

#[test]
fn an_imported_conversation_becomes_a_scenario_that_runs() {
    let server = ModelServer::start(obedient);
    let project = project(&server, "");
    project.write("log.jsonl", as_lines(&labelled_lines())).etude("import log.jsonl").exits(0);
    project.etude("scenario latest a --at-turn 9").exits(2).says("has 3 turns");
    let scenario = project.etude("scenario latest a --repeat 0 --at-turn 2").exits(0).stdout;
    write_suite(&project, &format!("scenarios:\n{scenario}"));

    let report = report(&project, "", 0);
    assert_eq!(report["results"][0]["trace"][1]["assistant_response"], r#"The tool said {"status":"in Leeds"}"#);
    let checked: Vec<&Value> =
        report["results"][0]["assertions"].as_array().unwrap().iter().map(|check| &check["name"]).collect();
    assert_eq!(checked, ["expected_tool_calls", "must_contain"]);
    assert!(server.requests()[0].mentions("I cannot find it."));
}

#[test]
fn a_scenario_from_a_run_keeps_the_state_and_the_checks_that_are_still_open() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios: [{id: a, turns: [refund A-1, lookup A-1], trajectory: {mode: strict, calls: [refund, lookup]}, must_contain: [ok, refunded]}]",
    );
    report(&project, "", 0);
    let scenario = project.etude("scenario latest a --at-turn 2").exits(0).stdout;
    write_suite(&project, &format!("scenarios:\n{scenario}"));
    assert_eq!(report(&project, "", 0)["results"][0]["assertions"].as_array().unwrap().len(), 2);
}

#[test]
fn shards_merge_into_one_run_and_a_missing_one_is_noticed() {
    let server = ModelServer::start(obedient);
    let body = "repeats: 2\ndefaults: {must_contain: [hi]}\nscenarios: [{id: a, turns: [hi]}, {id: b, turns: [hi]}, {id: c, turns: [ho]}]\nmin_pass_rate: 0";
    let (matrix, collector) = (project(&server, body), project(&server, body));
    for index in 1..=3 {
        matrix.etude(&format!("run s.yaml --shard {index}/3 --output {index}.json")).exits(0);
        collector.write(format!("{index}.json"), matrix.read(format!("{index}.json")));
    }
    assert_eq!(server.requests().len(), 6);
    collector.etude("import 1.json 3.json").exits(2).says("missing shard 2/3");

    let merged = collector.etude("import 1.json 2.json 3.json --format json").exits(0).json();
    assert_eq!(statuses(&merged), ["pass", "pass", "pass", "pass", "fail", "fail"]);
    assert_eq!(report(&collector, "--resume latest", 0)["results"], merged["results"]);
    assert_eq!(server.requests().len(), 6);

    matrix.etude("run s.yaml --shard 2/3 --model openai/other --output 2.json").exits(0);
    matrix.etude("import 1.json 2.json 3.json").exits(2).says("tested different agents");
}

#[test]
fn regrading_passes_nothing_that_it_did_not_check() {
    let server = ModelServer::start(obedient);
    let project = project(&server, "scenarios: [{id: a, turns: [hi], must_contain: [hi]}]");
    report(&project, "", 0);
    write_suite(&project, "scenarios: [{id: renamed, turns: [hi], must_contain: [ho]}]");
    assert_eq!(project.etude("regrade latest s.yaml --format json").exits(2).json()["status"], "ungraded");
}
