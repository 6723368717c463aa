//! Where a baseline comes from: the store, a committed file, a folder's suites, or shards.

use serde_json::{Value, json};

use crate::shop::{self, ALL, answer};
use crate::support::{ModelServer, Project};

/// A fresh checkout with a committed baseline, which `edit` may tamper with, and an agent that has lost a rule.
fn checkout(server: &ModelServer, edit: impl Fn(&mut Value)) -> Project {
    let author = shop::with_baseline(server, ALL);
    author.etude("promote --output ci/baseline.json").exits(0);
    let mut baseline = serde_json::from_str(&author.read("ci/baseline.json")).unwrap();
    edit(&mut baseline);
    let project = Project::using(server);
    project.write("baseline.json", baseline.to_string());
    shop::write(&project, "shipping hours", "");
    project
}

#[test]
fn a_committed_file_gates_a_fresh_checkout() {
    let server = ModelServer::start(answer);
    let project = checkout(&server, |_| {});
    project.etude("run shop.yaml --baseline baseline").exits(2).says("no baseline yet");
    project.etude("run shop.yaml --baseline baseline.json -o a.html -o a.xml -o a.md").exits(1).says("broke: refunds");
    assert!(project.read("a.html").contains("Old, replayed") && project.read("a.html").contains("Here is the answer"));
    assert!(project.read("a.xml").starts_with("<?xml") && project.read("a.md").starts_with("## ❌ shop: regressed"));
}

#[test]
fn the_file_is_small_and_stable_and_replaces_only_baselines() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.etude("promote -o baseline.json").exits(0);
    let file = project.read("baseline.json");
    assert!(file.len() < 3000 && !file.contains("Here is the answer"), "{file}");
    assert_eq!(file.lines().filter(|line| line.contains("\"scenario_id\"")).count(), 3);
    project.etude("promote -o baseline.json").exits(0);
    assert_eq!(project.read("baseline.json"), file);
    project.etude("promote -o shop.yaml").exits(2).says("not a baseline");
    project.etude("run shop.yaml --only hours").exits(0);
    project.etude("promote").exits(2).says("whole run");
}

#[test]
fn a_baseline_file_starts_no_program() {
    let server = ModelServer::start(answer);
    let touch = json!({"command": {"argv": ["touch", "ran"]}});
    for (key, value) in [("brain", touch.clone()), ("mcp", json!([{"target": touch}]))] {
        let project = checkout(&server, |baseline| baseline["snapshot"]["agent"][key] = value.clone());
        assert_ne!(project.etude("run shop.yaml --baseline baseline.json --trust --live-tools").code, 0);
        assert!(!project.dir().join("ran").exists());
    }
}

#[test]
fn a_baseline_file_reaches_no_new_provider_or_folder() {
    let (server, other) = (ModelServer::start(answer), ModelServer::start(answer));
    let config = format!("endpoints: {{other: {{base_url: '{}'}}}}", other.base_url());
    for model in ["other/agent", "builtin/./weights"] {
        let project = checkout(&server, |baseline| {
            baseline["snapshot"]["agent"]["brain"]["model"] = model.into();
            baseline["judge"] = model.into();
        });
        project.write("../home/config.yaml", &config);
        let gate = "run shop.yaml --baseline baseline.json";
        project.etude(gate).exits(2).says("was not replayed").says("too few stored repeats");
        project.etude("promote baseline.json").exits(0);
        project.etude("run shop.yaml --baseline").exits(2).says("comes from a file");
        shop::write(&project, ALL, "    objective: Help.\n");
        project.etude(gate).exits(2).says("name the suite's caller and judge");
    }
    assert!(other.requests().is_empty());
}

#[test]
fn imported_shards_are_gated_as_one_run() {
    let server = ModelServer::start(answer);
    let project = checkout(&server, |_| {});
    project.etude("run shop.yaml --shard 1/2 -o 1.json").exits(1);
    project.etude("run shop.yaml --shard 2/2 -o 2.json").exits(0);
    project.etude("import 1.json 2.json").exits(0);
    let before = server.requests().len();
    project.etude("run shop.yaml --resume latest --baseline baseline.json").exits(1).says("broke: refunds");
    assert_eq!(server.requests().len() - before, 8);
}

#[test]
fn each_suite_of_a_folder_has_its_own_baseline() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.etude("promote -o baseline.json").exits(0);
    project.write("till.yaml", project.read("shop.yaml").replace("name: shop", "name: till"));
    project.etude("run . --baseline").exits(0).says("No baseline for till");
    project.etude("promote --suite till -o baseline.json").exits(0);
    shop::write(&project, "shipping hours", "");
    for options in ["--baseline", "--baseline baseline.json", "--resume latest --baseline baseline.json"] {
        let reports = project.etude(&format!("run . --format json {options}")).exits(1).json();
        for (report, suite) in [(&reports[0], "shop"), (&reports[1], "till")] {
            assert_eq!((&report["suite"], &report["comparison"]["regressed"]), (&json!(suite), &json!(["refunds"])));
        }
    }
}

#[cfg(unix)]
#[test]
fn an_outside_agent_is_rerun_against_stored_repeats() {
    for (repeats, code, words) in [(1, 2, "too few stored repeats"), (5, 1, "broke: refunds")] {
        let project = Project::new();
        let agent = |lost: &str| {
            let reply = format!(
                r#"case $line in *{lost}*) echo '{{"reply": "Hm."}}';; *) echo '{{"reply": "answer"}}';; esac"#
            );
            project.write("agent.sh", format!("while read -r line; do {reply}; done"));
        };
        shop::write(&project, ALL, "");
        project.write("shop.agent.yaml", "command: [sh, agent.sh]");
        agent("nothing");
        project.etude(&format!("run shop.yaml --trust --repeats {repeats}")).exits(0);
        agent("refunds");
        project.etude("run shop.yaml --trust --baseline latest").exits(code).says(words).says("replays – → 0/");
    }
}
