//! Rules that hold whatever the front end: what may be resumed, and what survives an error.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_run_that_is_playing_cannot_be_resumed() {
    let server = ModelServer::start(|_| Say::Stall("…".into()));
    let project = project(&server, "scenarios: [{id: a, turns: [hi], must_contain: [hi]}]");
    let mut first = project.command("run s.yaml").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(1);
    let (second, listed) = (project.etude("run s.yaml --resume latest"), project.etude("runs"));
    first.kill().and_then(|()| first.wait()).unwrap();
    second.exits(2).says("is still playing");
    listed.says("playing");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn resuming_a_regrade_finishes_the_grading_and_never_plays() {
    let stalls = Arc::new(AtomicBool::new(true));
    let is_stalling = stalls.clone();
    let server = ModelServer::start(move |asked| match asked.model() {
        "judge" if asked.mentions("second") && is_stalling.load(Ordering::SeqCst) => Say::Stall("…".into()),
        "judge" => Say::text(asked.grades("yes")),
        _ => obedient(asked),
    });
    let project =
        project(&server, "scenarios: [{id: a, turns: [hi], max_words: 9}, {id: b, turns: [second], max_words: 9}]");
    report(&project, "", 0);
    // It has no agent and no scenarios, so it can only grade.
    project.write("rubric.yaml", "judge: {model: openai/judge}\ndefaults: {objective: Help.}");
    let mut regrade = project.command("regrade latest rubric.yaml --jobs 1").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(2 + 2);
    regrade.kill().and_then(|()| regrade.wait()).unwrap();

    stalls.store(false, Ordering::SeqCst);
    let resumed = project.etude("run rubric.yaml --resume latest --format json").exits(0).json();
    assert_eq!((&resumed["origin"], &resumed["summary"]["passed"]), (&json!("regrade"), &json!(2)));
    assert_eq!((server.requests_to("agent").len(), server.requests_to("judge").len()), (2, 3));
}

#[test]
fn an_import_cannot_be_resumed() {
    let server = ModelServer::start(obedient);
    let project = project(&server, "scenarios: [{id: a, turns: [hi], must_contain: [hi]}]");
    let messages = json!([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hi"}]);
    project.write("s.jsonl", json!({"scenario_id": "a", "messages": messages}).to_string());
    project.etude("import s.jsonl").exits(0);
    project.etude("run s.yaml --resume latest").exits(2).says("is an import");
}

#[test]
fn a_scenario_keeps_the_state_of_a_turn_that_began_as_history() {
    let server = ModelServer::start(obedient);
    let project = project(
        &server,
        "scenarios: [{id: a, history: [{role: user, content: refund A-1}], turns: [lookup A-1], must_contain: [refunded]}]",
    );
    let run = report(&project, "", 0)["run_id"].as_str().unwrap().to_owned();
    for turn in [1, 2] {
        let scenario = project.etude(&format!("scenario {run} a --at-turn {turn}")).exits(0).stdout;
        write_suite(&project, &format!("scenarios:\n{scenario}"));
        report(&project, "", 0);
    }
}

#[cfg(feature = "builtin")]
#[test]
fn an_error_in_a_later_suite_keeps_the_reports_of_earlier_ones() {
    let server = ModelServer::start(obedient);
    let project = Project::using(&server);
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        project.write(format!("weights/{file}"), "{}");
    }
    let broken = format!("builtin/{}", project.dir().join("weights").display());
    for (name, model) in [("a", "openai/agent"), ("b", broken.as_str())] {
        let suite = json!({"agent": {"model": model, "prompt": "Help."}, "scenarios": [{"id": "s", "turns": ["hi"], "max_words": 9}]});
        project.write(format!("suites/{name}.yaml"), suite.to_string());
    }
    project.etude("run suites -o report.json").exits(2).says("error: ");
    let kept: Value = serde_json::from_str(&project.read("report.json")).unwrap();
    assert_eq!((&kept["suite"], &kept["status"]), (&json!("a"), &json!("pass")));
}
