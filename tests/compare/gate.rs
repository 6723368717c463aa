//! `etude run --baseline`, `etude compare` and several candidates, through the binary.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::shop::{self, ALL, GATE, answer, switched};
use crate::support::{ModelServer, Project, Say};

#[test]
fn a_lost_rule_is_named_after_four_fresh_pairs() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.etude(GATE).exits(0).says("NO REGRESSION");
    assert_eq!(server.requests().len(), 6);

    shop::write(&project, "shipping hours", "");
    let report = project.etude(&format!("{GATE} --format json")).exits(1).json();
    let comparison = &report["comparison"];
    assert_eq!((&comparison["verdict"], &comparison["regressed"]), (&json!("regressed"), &json!(["refunds"])));
    assert_eq!(report["summary"]["total_conversations"], 3);
    let replays = &server.requests()[9..];
    assert!(replays.iter().all(|asked| asked.user() == "refunds"));
    assert_eq!((replays.len(), replays.iter().filter(|asked| asked.system().contains(ALL)).count()), (8, 4));

    assert_eq!(project.etude("runs --format json").json().as_array().unwrap().len(), 3);
    let replayed = comparison["replays"]["old_run_id"].as_str().unwrap();
    project.etude(&format!("show {replayed}")).exits(0).says("4/4 passed");
    project.etude("compare baseline latest").exits(1).says("replays 4/4 → 0/4");

    project.etude("run shop.yaml").exits(1);
    project.etude("compare baseline latest").exits(2).says("may be luck").says("- You know refunds").says("--resume");
    assert_eq!(project.etude("compare --format json").json()["unsettled"], json!(["refunds"]));
    project.etude(&format!("{GATE} --resume latest")).exits(1).says("replays 4/4 → 0/4");
}

#[test]
fn a_flake_is_cleared() {
    let (server, once) =
        switched(|asked, on| (asked.user() == "hours" && on.swap(false, SeqCst)).then(|| Say::text("Hm.")));
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "refunds shipping hours, kindly", "");
    once.store(true, SeqCst);
    project.etude(GATE).exits(0).says("2/3 passed").says("did not hold up");
}

#[test]
fn what_the_baseline_now_fails_too_is_named_and_does_not_block() {
    let (server, drift) = switched(|asked, _| (asked.user() == "hours").then(|| Say::text("Hm.")));
    let project = shop::with_baseline(&server, ALL);
    drift.store(true, SeqCst);
    project.etude(GATE).exits(0).says("fails on both sides");
    shop::write(&project, "refunds shipping hours, kindly", "");
    assert_eq!(
        project.etude(&format!("{GATE} --format json")).exits(0).json()["comparison"]["failing_on_both"],
        json!(["hours"])
    );
}

#[test]
fn the_exit_code_has_its_exceptions() {
    let (server, outage) = switched(|asked, _| (asked.user() == "shipping").then_some(Say::Status(400)));
    let project = shop::with_baseline(&server, "refunds shipping");
    project.etude(GATE).exits(0);
    for (more, code, words) in [
        ("    must_pass: true\n", 1, "must_pass failed: hours"),
        ("  - {id: gifts, turns: [gifts]}\n", 1, "new and failing: gifts"),
        ("  - {id: gifts, turns: [gifts], known_failing: not yet}\n", 0, "NO REGRESSION"),
        ("  - {id: again, turns: [refunds]}\n", 0, "NO REGRESSION"),
    ] {
        shop::write(&project, "refunds shipping", more);
        project.etude(GATE).exits(code).says(words);
    }
    outage.store(true, SeqCst);
    project.etude(GATE).exits(2).says("ended in an error");
}

#[test]
fn known_failing_is_not_replayed() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "refunds shipping", "    known_failing: being rewritten\n");
    project.etude(GATE).exits(0);
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn a_fix_is_confirmed_on_request() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, "shipping hours");
    shop::write(&project, ALL, "");
    project.etude(GATE).exits(0).says("NO REGRESSION");
    project.etude(&format!("{GATE} --confirm-fixes")).exits(0).says("IMPROVED").says("replays 0/3 → 3/3");
}

#[test]
fn replays_stay_within_the_budget() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    // A cent for each request.
    std::fs::write(project.home().join("config.yaml"), "prices: {openai/agent: {input: 100, output: 0}}").unwrap();
    shop::write(&project, "shipping hours", "");
    project.etude(&format!("{GATE} --max-cost 0.055")).exits(2).says("--max-cost");
    assert_eq!(server.requests().len(), 3 + 6);
}

#[cfg(unix)]
#[test]
fn an_interrupted_gate_still_reports() {
    let (server, stall) = switched(|asked, _| asked.system().contains(ALL).then(|| Say::Stall("I".into())));
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "shipping hours", "");
    stall.store(true, SeqCst);
    let pipe = std::process::Stdio::piped;
    let child = project.command(GATE).stdout(pipe()).stderr(pipe()).spawn().unwrap();
    server.wait_for_requests(8);
    assert!(std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    crate::support::Outcome::from(child.wait_with_output().unwrap()).exits(2).says("it was cancelled");
}

#[test]
fn both_sides_face_the_present_judge_and_mocks() {
    let server = ModelServer::start(|asked| match (asked.model(), asked.tool_result()) {
        ("kind", _) => Say::text(asked.grades("yes")),
        ("strict", _) => Say::text(asked.grades("barely")),
        (_, None) => Say::call("look", json!({})),
        (_, Some(result)) => Say::text(result),
    });
    let project = Project::using(&server);
    let write = |prompt: &str, judge: &str, mock: &str| {
        let tools = format!("[{{name: look, description: Look., mock: [{{returns: {mock}}}]}}]");
        let agent = format!("agent: {{model: openai/agent, prompt: {prompt}, tools: {tools}}}");
        project.write(
            "shop.yaml",
            format!("{agent}\njudge: {{model: openai/{judge}}}\nscenarios: [{{id: a, turns: [Hi], objective: Help.}}]"),
        );
    };
    write("First.", "kind", "stale");
    project.etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    let before = server.requests().len();
    write("Second.", "strict", "fresh");
    let gated =
        project.etude(GATE).exits(2).says("The judge differs: openai/kind and openai/strict").says("The mocks differ");
    gated.says("fails on both sides").says("Objective 100 → 25");
    let later = &server.requests()[before..];
    assert!(
        later.iter().any(|asked| asked.system() == "First.")
            && !later.iter().any(|asked| asked.model() == "kind" || asked.mentions("stale"))
    );
}

#[test]
fn each_candidate_is_compared_with_the_first() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    shop::write(&project, ALL, "");
    let both = "run shop.yaml --model openai/agent --model openai/weak --repeats 5";
    let reports = project.etude(&format!("{both} --format json")).exits(1).json();
    assert!(reports[0].get("comparison").is_none());
    assert_eq!(reports[1]["comparison"]["regressed"], json!(["refunds"]));
    project.etude(both).says("openai/agent leads openai/weak").says("+ model: openai/weak");
}

#[test]
fn a_rule_lost_through_a_suite_variable_is_a_regression() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    shop::write(&project, "{{topics}}", &format!("vars: {{topics: {ALL}}}\n"));
    project.etude("run shop.yaml").exits(0);
    shop::write(&project, "{{topics}}", "vars: {topics: shipping hours}\n");
    project.etude("run shop.yaml --baseline latest").exits(1).says("broke: refunds");
}

#[test]
fn replays_are_kept_as_long_as_the_run_that_they_settled() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "shipping hours", "");
    let report = project.etude(&format!("{GATE} --format json")).exits(1).json();
    project.etude("prune --keep 1").exits(0).says("Deleted 0 runs");
    for side in ["old_run_id", "new_run_id"] {
        project.etude(&format!("show {}", report["comparison"]["replays"][side])).exits(0);
    }
    project.etude("prune --keep 0").exits(0).says("Deleted 3 runs");
}
