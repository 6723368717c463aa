//! `--changed`, `--estimate` and `--watch`: paying only for what changed.

use super::*;

const BODY: &str = "scenarios:
  - {id: finds, turns: [lookup A-1], must_contain: [shipped], objective: Find it.}
  - {id: refunds, turns: [refund A-1], must_contain: [ok], rubric: [{key: tone, description: Is kind.}]}
  - {id: greets, turns: [Hello], must_contain: [Hello]}
";

fn played_once() -> (ModelServer, Project) {
    let server = ModelServer::start(|asked| match asked.model() {
        "judge" => Say::text(asked.grades("yes")),
        _ if asked.user() == "Break" => Say::Status(400),
        _ => obedient(asked),
    });
    let project = project(&server, BODY);
    report(&project, "", 0);
    server.take_count();
    (server, project)
}

/// Which plays were reused, and the requests to the agent and the judge.
#[track_caller]
fn changed(server: &ModelServer, project: &Project, code: i32) -> (Vec<bool>, [usize; 2]) {
    let estimate = project.etude("run s.yaml --changed --estimate").exits(0).json();
    assert_eq!(server.take_count(), 0);
    let report = report(project, "--changed", code);
    let asked = ["agent", "judge"].map(|model| server.requests_to(model).len());
    assert_eq!(estimate["requests"], server.take_count());
    (report["results"].as_array().unwrap().iter().map(|result| result["reused"] == true).collect(), asked)
}

#[test]
fn an_edited_check_calls_no_model_and_changes_the_verdict() {
    let (server, project) = played_once();
    write_suite(&project, &BODY.replace("[shipped]", "[delivered]"));
    assert_eq!(changed(&server, &project, 1), (vec![true; 3], [0, 0]));
    let shown = project.etude("show latest --format json").json();
    assert_eq!((statuses(&shown), &shown["results"][0]["score"]), (vec!["fail", "pass", "pass"], &json!(100.0)));
    write_suite(&project, BODY);
    assert_eq!(changed(&server, &project, 0), (vec![true; 3], [0, 0]));
}

#[test]
fn an_edited_rubric_calls_only_that_scenarios_judge() {
    let (server, project) = played_once();
    write_suite(&project, &BODY.replace("Is kind.", "Is brief."));
    assert_eq!(changed(&server, &project, 0), (vec![true; 3], [0, 1]));
}

#[test]
fn an_edited_mock_plays_only_the_scenarios_that_called_its_tool() {
    let (server, project) = played_once();
    project.write("s.agent.yaml", AGENT.replace("status: shipped", "status: lost"));
    assert_eq!(changed(&server, &project, 1), (vec![false, true, true], [2, 1]));
}

#[test]
fn an_edited_prompt_or_turn_is_played_and_an_undone_edit_is_not() {
    let (server, project) = played_once();
    write_suite(&project, &BODY.replace("turns: [Hello]", "turns: [Hello there]"));
    assert_eq!(changed(&server, &project, 0), (vec![true, true, false], [1, 0]));
    project.write("s.agent.yaml", AGENT.replace("You serve", "You help"));
    assert_eq!(changed(&server, &project, 0), (vec![false; 3], [5, 2]));
    project.write("s.agent.yaml", AGENT);
    assert_eq!(changed(&server, &project, 0), (vec![true; 3], [0, 0]));
}

#[test]
fn an_error_and_a_further_repeat_are_played() {
    let (server, project) = played_once();
    write_suite(&project, &format!("{BODY}  - {{id: breaks, turns: [Break], max_words: 9}}\n"));
    report(&project, "--changed", 2);
    server.take_count();
    let again = report(&project, "--changed --only greets --only breaks --repeats 2", 2);
    assert_eq!((&again["results"][0]["reused"], server.take_count()), (&json!(true), 3));
}

#[test]
fn a_play_that_both_runs_hold_is_no_evidence() {
    let (_server, project) = played_once();
    project.etude("promote").exits(0);
    let comparison = &report(&project, "--changed --baseline", 0)["comparison"];
    assert_eq!((&comparison["verdict"], &comparison["p_value"]), (&json!("no_regression"), &json!(1.0)));
    project.etude("prune --keep 1").exits(0);
    project.etude("show latest").exits(0).says("The tool said");
}

#[test]
fn an_estimate_stores_nothing_and_counts_every_variant() {
    let (server, project) = played_once();
    project.write("a.md", "A.").write("b.md", "B.");
    let estimate = project.etude("run s.yaml --prompt a.md --prompt b.md --repeats 2 --estimate").exits(0).json();
    assert_eq!(estimate, json!({"conversations": 12, "requests": 28, "cost_cents": null}));
    assert_eq!(project.etude("regrade latest s.yaml --estimate").exits(0).json()["requests"], 2);
    assert_eq!(project.etude("calibrate --judge-model openai/judge --estimate").exits(0).json()["conversations"], 48);
    assert_eq!((server.take_count(), project.etude("runs --format json").json().as_array().unwrap().len()), (0, 1));
}

#[test]
fn a_watch_plays_what_each_save_changed_and_outlasts_a_broken_file() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let (server, project) = played_once();
    let mut watch = project.command("run s.yaml --watch").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut told = BufReader::new(watch.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut round =
        || (told.by_ref().take_while(|line| !line.contains("Watching")).collect::<String>(), server.take_count());
    assert_eq!(round().1, 0);
    write_suite(&project, "scenarios: [");
    assert!(round().0.contains("s.yaml"));
    write_suite(&project, &BODY.replace("turns: [Hello]", "turns: [Hello there]"));
    assert_eq!(round().1, 1);
    watch.kill().unwrap();
    watch.wait().unwrap();
}

#[test]
fn a_failure_that_an_error_followed_is_not_played_until_it_passes() {
    let server =
        ModelServer::start(|asked| if asked.tool_result().is_some() { Say::Status(400) } else { obedient(asked) });
    let project = project(&server, "scenarios: [{id: a, turns: [refund A-1], forbidden_tool_calls: [refund]}]");
    report(&project, "", 1);
    server.take_count();
    assert_eq!(changed(&server, &project, 1), (vec![true], [0, 0]));
}

#[test]
fn a_judges_error_costs_only_the_judge() {
    let is_up = std::sync::atomic::AtomicBool::new(false);
    let server = ModelServer::start(move |asked| match asked.model() {
        "judge" if is_up.swap(true, std::sync::atomic::Ordering::Relaxed) => Say::text(asked.grades("yes")),
        "judge" => Say::Status(400),
        _ => obedient(asked),
    });
    let project = project(&server, "scenarios: [{id: a, turns: [Hello], objective: Greet.}]");
    report(&project, "", 2);
    server.take_count();
    assert_eq!(changed(&server, &project, 0), (vec![true], [0, 1]));
}

#[cfg(unix)]
#[test]
fn what_a_back_end_answered_is_played_again() {
    let server = ModelServer::start(obedient);
    let body = "backend: [sh, -c, 'read call; cat db.txt']
scenarios: [{id: a, turns: [lookup Z-9], must_contain: [shipped]}, {id: b, turns: [Hello], max_words: 5}]";
    let project = project(&server, body);
    report(project.write("db.txt", "{\"result\": \"shipped\"}\n"), "--trust", 0);
    let again = report(project.write("db.txt", "{\"result\": \"lost\"}\n"), "--trust --changed", 1);
    assert_eq!(json!([again["results"][0]["reused"], again["results"][1]["reused"]]), json!([false, true]));
}

#[test]
fn a_variable_of_checks_or_the_policy_plays_nothing() {
    let (server, project) = played_once();
    let body = |name: &str, rule: &str| {
        let judge = "judge: {model: openai/judge, policy_file: rules.md}";
        format!(
            "{judge}\nscenarios: [{{id: a, vars: {{name: {name}, rule: {rule}}}, turns: [Hello], must_contain: ['{{{{name}}}}'], objective: Greet.}}]"
        )
    };
    write_suite(project.write("rules.md", "Be {{rule}}."), &body("Hello", "kind"));
    report(&project, "", 0);
    server.take_count();
    write_suite(&project, &body("hello", "kind"));
    assert_eq!(changed(&server, &project, 0), (vec![true], [0, 0]));
    write_suite(&project, &body("hello", "brief"));
    assert_eq!(changed(&server, &project, 0), (vec![true], [0, 1]));
}

#[test]
fn a_grid_crowns_no_run_for_the_plays_that_it_shares() {
    let (_server, project) = played_once();
    report(&project, "--repeats 9 --name one", 0);
    write_suite(&project, &BODY.replace("[shipped]", "[delivered]"));
    report(&project, "--repeats 9 --changed --name two", 1);
    report(&project, "--repeats 9 --name three", 1);
    project.etude("compare one two three").exits(0).says("proves nothing");
}
