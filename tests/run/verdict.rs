//! A run's totals, verdict, selection and limits.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

pub fn price_every_request_at_ten_cents(project: &Project) {
    std::fs::create_dir_all(project.home()).unwrap();
    std::fs::write(project.home().join("config.yaml"), "prices:\n  openai/agent: {input: 1000, output: 0}\n").unwrap();
}

/// Says "yes" unless told "no", and breaks when told to.
fn agreeable() -> ModelServer {
    ModelServer::start(|asked| if asked.user() == "break" { Say::Status(400) } else { Say::text(asked.user()) })
}

fn suite(settings: &str, scenarios: &[&str]) -> String {
    let scenarios = scenarios.iter().enumerate().map(|(n, scenario)| format!("  - {{id: s{n}, turns: {scenario}}}\n"));
    format!("{settings}\ndefaults: {{must_contain: ['yes']}}\nscenarios:\n{}", scenarios.collect::<String>())
}

#[test]
fn the_exit_code_follows_the_rules_of_the_suite() {
    let server = agreeable();
    let cases: [(&str, &[&str], i32, &str); 9] = [
        ("", &["[yes]", "[no]"], 1, "fail"),
        ("min_pass_rate: 0.5", &["[yes]", "[no]"], 0, "pass"),
        ("min_pass_rate: 0.5", &["[yes]", "[no], must_pass: true"], 1, "fail"),
        ("", &["[yes]", "[no], known_failing: later"], 0, "pass"),
        ("", &["[yes]", "[break]"], 2, "error"),
        ("", &["[no]", "[break]"], 1, "fail"),
        ("max_error_rate: 0.5", &["[yes]", "[break]"], 0, "pass"),
        ("max_error_rate: 0.5", &["[yes]", "[break], must_pass: true"], 2, "error"),
        ("max_error_rate: 1.0", &["[break]"], 2, "error"),
    ];
    for (settings, scenarios, code, status) in cases {
        assert_eq!(
            report(&project(&server, &suite(settings, scenarios)), "", code)["status"],
            status,
            "{settings} {scenarios:?}"
        );
    }
}

#[test]
fn a_known_failure_that_passes_is_pointed_out() {
    let server = agreeable();
    project(&server, &suite("", &["[yes], known_failing: later"])).etude("run s.yaml").exits(0).says("passes now");
}

#[test]
fn rates_leave_errors_out_and_repeats_give_pass_hat_k() {
    let plays = AtomicUsize::new(0);
    let server = ModelServer::start(move |asked| match asked.user() {
        "break" => Say::Status(400),
        "flip" => Say::text(["yes", "no"][plays.fetch_add(1, Ordering::SeqCst) % 2]),
        _ => Say::text("yes"),
    });
    let summary = &report(&project(&server, &suite("", &["[yes]", "[flip]", "[break]"])), "--repeats 4", 1)["summary"];
    assert_eq!(
        json!([summary["passed"], summary["failed"], summary["errored"], summary["pass_rate"]]),
        json!([6, 2, 4, 0.75])
    );
    let pass_hat: Vec<String> =
        summary["pass_hat_k"].as_array().unwrap().iter().map(|rate| format!("{:.3}", rate.as_f64().unwrap())).collect();
    assert_eq!(pass_hat, ["0.750", "0.583", "0.500", "0.500"]);
}

#[test]
fn a_selection_that_names_nothing_runs_nothing() {
    let server = agreeable();
    let project = project(
        &server,
        &suite("", &["[yes], tags: [smoke]", "['{{word}}'], cases: {a: {word: yes}, b: {word: yes}}"]),
    );
    project.etude("run s.yaml --tag smok").exits(2).says("did you mean `smoke`?");
    project.etude("run s.yaml --only s0 --only s9").exits(2).says("no scenario has the id `s9`");
    project.etude("run s.yaml --only s1 --tag smoke").exits(2);
    assert!(server.requests().is_empty());
    assert_eq!(statuses(&report(&project, "--only s1", 0)).len(), 2);
    assert_eq!(statuses(&report(&project, "--only s1/b", 0)).len(), 1);
}

#[test]
fn a_folder_gives_one_run_for_each_suite() {
    let server = agreeable();
    let project = project(&server, &suite("", &["[yes]"]));
    project.write("t.yaml", format!("name: t\nagent: s.agent.yaml\n{}", suite("", &["[no]"])));
    let reports = project.etude("run . --format json").exits(1).json();
    assert_eq!(json!([reports[0]["status"], reports[1]["status"]]), json!(["pass", "fail"]));

    let listed = project.etude("runs --format json").exits(0).json();
    assert_eq!(json!([listed[0]["run_id"], listed[1]["run_id"]]), json!([reports[1]["run_id"], reports[0]["run_id"]]));
    let prefix = &reports[0]["run_id"].as_str().unwrap()[..7];
    assert_eq!(project.etude(&format!("show {prefix} --format json")).exits(0).json(), reports[0]);
    assert_eq!(project.etude("show latest --suite s --format json").exits(0).json(), reports[0]);
}

#[test]
fn jobs_bounds_the_requests_in_flight() {
    let server = ModelServer::start(|_| Say::Stall("…".into()));
    let project = project(&server, &suite("repeats: 20", &["[yes]"]));
    let mut child = project.command("run s.yaml --jobs 3").stderr(std::process::Stdio::null()).spawn().unwrap();
    server.wait_for_requests(3);
    // A whole other process comes and goes, which gives a fourth request every chance to arrive.
    project.etude("runs").exits(0).says("incomplete");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn max_cost_stops_a_run_and_keeps_what_it_has() {
    let server = agreeable();
    let project = project(&server, &suite("repeats: 10", &["[yes]"]));
    project.etude("run s.yaml --max-cost 1 --jobs 1").exits(2).says("`prices: {\"openai/agent\": {input");

    price_every_request_at_ten_cents(&project);
    let stopped = report(&project, "--max-cost 0.25 --jobs 1", 2);
    assert_eq!(json!([stopped["status"], stopped["summary"]["passed"]]), json!(["incomplete", 3]));
    assert_eq!(report(&project, "--resume latest", 0)["summary"]["total_cost_cents"], 100.0);
}

#[test]
fn a_bad_key_stops_the_run_at_once() {
    let server = ModelServer::start(|_| Say::Status(401));
    let report = report(&project(&server, &suite("repeats: 50", &["[yes]"])), "--jobs 2", 2);
    assert_eq!(json!([report["status"], report["summary"]["errored"]]), json!(["incomplete", 1]));
    assert!(server.requests().len() <= 4);
}

#[test]
fn outside_git_a_suite_in_a_subfolder_is_found_from_above() {
    let server = agreeable();
    let project = Project::using(&server);
    project.write("evals/s.yaml", format!("agent: {{model: openai/agent, prompt: Hi}}\n{}", suite("", &["[yes]"])));
    project.etude("run evals -o evals/s.yaml").exits(2).says("would overwrite");
    project.etude("run evals").exits(0);
    project.etude("promote latest").exits(0);
    project.etude("run evals --baseline baseline").exits(0);
    project.etude("run evals --resume latest --repeats 3").exits(2).says("--repeats cannot change");
}

#[test]
fn the_baseline_excuses_only_what_it_was_really_asked() {
    let server = agreeable();
    let project = project(&server, &suite("", &["[yes]", "[yes]", "[break]"]));
    report(&project, "", 2);
    project.etude("promote latest").exits(0);
    for (scenarios, failing) in [(["[yes]", "[no]", "[yes]"], "s1"), (["[yes]", "[yes]", "[no]"], "s2")] {
        write_suite(&project, &suite("", &scenarios));
        assert_eq!(report(&project, "--baseline baseline", 1)["gate"]["reason"], format!("new and failing: {failing}"));
    }
    write_suite(&project, &suite("", &["[yes]", "[break]"]));
    report(&project, "", 2);
    project.etude("compare baseline latest").exits(2).says("ended in an error");
}

#[test]
fn credentials_typed_into_an_address_reach_no_report_and_no_store() {
    let server = agreeable();
    let url = server.base_url().replace("//", "//me:hunter2-pw@") + "/chat/completions?token=tok-4711&v=2";
    let project = Project::new();
    project.write(
        "s.yaml",
        format!("agent: {{url: '{url}', headers: {{X-Api-Key: typed-in-key}}}}\n{}", suite("", &["[yes]"])),
    );
    let asked = project.etude("run s.yaml").exits(2).says("token=[key]&v=2");
    let played = project.etude("run s.yaml --trust --format json").says("token=[key]&v=2");
    let everything = [asked.stderr, played.stdout, played.stderr, project.stored_text()];
    for secret in ["hunter2-pw", "tok-4711", "typed-in-key"] {
        assert!(!everything.concat().contains(secret), "{secret}");
    }
}

#[test]
fn a_comparison_that_replays_have_settled_stays_settled() {
    let server = ModelServer::start(|asked| Say::text(if asked.system().contains("serve") { "yes" } else { "no" }));
    let project = project(&server, &suite("", &["[hi]"]));
    report(&project, "", 0);
    project.etude("promote latest").exits(0);
    project.write("s.agent.yaml", AGENT.replace("serve", "ignore"));
    report(&project, "", 1);
    project.etude("compare").exits(2);

    let gated = report(&project, "--resume latest --baseline baseline", 1);
    let asked = server.requests().len();
    assert_eq!(project.etude("compare --format json").exits(1).json(), gated["comparison"]);
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn a_request_body_is_played_on_the_version_that_it_names() {
    let server = agreeable();
    let project = project(&server, &suite("", &["[yes]"]));
    let old = report(&project, "", 0)["agent_version"].clone();
    project.write("s.agent.yaml", AGENT.replace("serve", "ignore"));
    let run = |version: &Value| {
        project.write(
            "body.json",
            json!({"scenario": {"turns": [{"user_msg": "hi"}]}, "candidate_version": version}).to_string(),
        );
        project.etude("run body.json --agent s.agent.yaml --format json")
    };
    assert_eq!(run(&old).exits(0).json()["agent_version"], old);
    assert_ne!(run(&Value::Null).exits(0).json()["agent_version"], old);
    run(&json!("deadbeef")).exits(2).says("no agent version `deadbeef`");
}

#[test]
fn a_rate_that_errors_or_other_shards_could_tip_is_undecided() {
    let server = agreeable();
    let broken = suite("max_error_rate: 0.5", &["[yes]", "[break], min_pass_rate: 0.8"]);
    project(&server, &broken).etude("run s.yaml").exits(2).says("min_pass_rate could not be decided: s1");

    for (settings, own) in [("", ", min_pass_rate: 0.5"), ("min_pass_rate: 0.5", "")] {
        let project = project(&server, &suite(settings, &[&format!("[no], repeats: 4{own}")]));
        project.etude("run s.yaml --shard 1/2").exits(2).says("shard");
        project.etude("run s.yaml --shard 1/1").exits(1);
    }
}

#[test]
fn a_shard_with_nothing_to_play_does_not_block() {
    let server = agreeable();
    let project = project(&server, &suite("", &["[no], must_pass: true"]));
    project.etude("run s.yaml --shard 1/2 -o 1.json").exits(1);
    project.etude("run s.yaml --shard 2/2 -o 2.json").exits(0);
    project.etude("import 2.json").exits(2).says("missing shard 1");
}

#[test]
fn an_id_with_a_slash_is_no_case_of_the_id_before_it() {
    let server = agreeable();
    let scenario = |id: &str| format!("{{id: {id}, turns: [yes], must_contain: yes}}");
    let ids = ["billing", "billing/refund", "ship, cases: {a: {n: 1}, b/c: {n: 2}}", "ship/b"];
    let project = project(&server, &format!("scenarios: [{}]", ids.map(scenario).join(", ")));
    let selected = |command: &str| -> Vec<String> {
        let report = project.etude(&format!("{command} --format json")).exits(0).json();
        report["results"].as_array().unwrap().iter().map(|it| it["scenario_id"].as_str().unwrap().into()).collect()
    };
    let whole = project.etude("run s.yaml --format json").exits(0).stdout;
    let id = serde_json::from_str::<serde_json::Value>(&whole).unwrap()["run_id"].take();
    for command in ["run s.yaml".into(), format!("show {id}")] {
        assert_eq!(selected(&format!("{command} --only billing")), ["billing"]);
        assert_eq!(selected(&format!("{command} --only ship")), ["ship/a", "ship/b/c"]);
        assert_eq!(selected(&format!("{command} --only ship/b")), ["ship/b"]);
    }
    // Etude 0.1.0 did not store which ids are cases.
    project.write("old.json", whole.replace("written_id", "unknown"));
    assert_eq!(selected("show old.json --only billing"), ["billing"]);
    assert_eq!(selected("show old.json --only ship"), ["ship/a", "ship/b/c", "ship/b"]);
    assert!(!project.etude(&format!("compare old.json {id}")).exits(0).stdout.contains("edit"));
}
