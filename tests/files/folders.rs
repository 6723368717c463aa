//! Which suites a command finds, and where it writes its reports, through the binary.

use serde_json::Value;

use super::support::{ModelServer, Project, Say};

fn suite(agent: &str, expected: &str) -> String {
    format!("agent: {agent}\nscenarios: [{{id: one, turns: [Hello], must_contain: [{expected}]}}]")
}

/// The suite `top` passes, and `late`, two folders down, fails.
fn shop() -> (ModelServer, Project) {
    let model = ModelServer::start(|_| Say::text("Hello"));
    let project = Project::using(&model);
    project
        .write("scenarios/agents/shop.agent.yaml", "model: openai/agent")
        .write("scenarios/top.yaml", suite("agents/shop.agent.yaml", "hello"))
        .write("scenarios/target/eu/late.yaml", suite("../../agents/shop.agent.yaml", "sorry"));
    (model, project)
}

#[track_caller]
fn played(project: &Project, paths: &str, code: i32) -> Vec<String> {
    let reports = match project.etude(&format!("run {paths} --format json")).exits(code).json() {
        Value::Array(reports) => reports,
        report => vec![report],
    };
    reports.iter().map(|report| report["suite"].as_str().unwrap().into()).collect()
}

#[test]
fn suites_at_any_depth_are_run_as_one_project() {
    let (_model, project) = shop();
    project.write(".gitignore", "target").write("scenarios/.ignore", "target");
    assert_eq!(played(&project, "", 1), ["top", "late"]);
    project.etude("runs").exits(0).says("top").says("late");
    project.etude("check").exits(0).says("late.yaml: 1 scenario").says("shop.agent.yaml: openai/agent");
}

#[test]
fn several_paths_play_each_suite_once() {
    let (_model, project) = shop();
    project.write("more/other.yaml", suite("{model: openai/agent}", "hello")).write("empty/notes.md", "");
    assert_eq!(played(&project, "more scenarios/top.yaml scenarios/agents/shop.agent.yaml", 0), ["other", "top"]);
    assert_eq!(played(&project, "scenarios/target ./scenarios", 1), ["late", "top"]);
    project.etude("run more empty").exits(2).says("no suite in empty");
    project.etude("run more scenarios/agents").exits(2).says("no suite in scenarios/agents");
    project.etude("run more gone").exits(2).says("gone does not exist");
}

#[test]
fn data_in_subfolders_is_not_taken_for_suites() {
    let (_model, project) = shop();
    let named = "model: openai/agent\ntools: [{name: find, mock: [{returns_file: ../data/named.yaml}]}]";
    project
        .write("scenarios/agents/shop.agent.yaml", named)
        .write("scenarios/agents/v2.yaml", "model: openai/agent\nprompt: Stay in your persona.")
        .write("scenarios/data/named.yaml", "scenarios: [rain, sun]")
        .write("scenarios/data/ticket.json", r#"{"agent": "Ines", "scenario": "refund"}"#)
        .write("scenarios/data/chats.json", r#"[{"turns": ["Hello"]}]"#)
        .write("scenarios/data/empty.yaml", "")
        .write("scenarios/data/cut.json", "{")
        .write("scenarios/.old/draft.yaml", "scenarios: 1")
        .write("scenarios/node_modules/a/b.yaml", "scenarios: 1");
    project.etude("run -o scenarios/reports/last.json").exits(1);
    assert_eq!(played(&project, "", 1), ["top", "late"]);
    let checked = project.etude("check").exits(0).says("Taken for data").says("chats.json");
    assert!(!checked.stderr.contains("named.yaml") && !checked.stderr.contains("last.json"), "{}", checked.stderr);
}

#[test]
fn a_broken_suite_in_a_subfolder_stops_the_run() {
    for (name, text) in [
        ("typo.yaml", &b"senarios: [{id: a, turns: [Hi]}]"[..]),
        ("cut.json", b"{\"scenarios\": ["),
        ("latin.yaml", b"name: caf\xe9\nscenarios: []"),
        ("tests.yaml", b"agent: {model: openai/agent}\ntests: [{id: a, turns: [Hi]}]"),
    ] {
        let (model, project) = shop();
        project.write(format!("scenarios/new/{name}"), text).etude("run").exits(2).says(name);
        assert_eq!(model.take_count(), 0);
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_a_broken_one_is_reported() {
    let (_model, project) = shop();
    let link = |to: &str, name: &str| std::os::unix::fs::symlink(to, project.dir().join(name)).unwrap();
    project.write("shared/other.yaml", suite("{model: openai/agent}", "hello"));
    link("../shared", "scenarios/shared");
    link("../shared", "scenarios/twice");
    link("..", "scenarios/target/loop");
    assert_eq!(played(&project, "", 1), ["top", "other", "late"]);
    link("nowhere.yaml", "scenarios/target/lost.yaml");
    project.etude("run").exits(2).says("lost.yaml");
}

#[test]
fn two_suites_of_one_name_are_refused() {
    let (_model, project) = shop();
    project.write("scenarios/us/top.yaml", suite("{model: openai/agent}", "hello"));
    for command in ["run", "check"] {
        project.etude(command).exits(2).says("are both the suite `top`");
    }
}

#[test]
fn a_format_that_is_not_written_is_refused_before_anything_is_played() {
    let (model, project) = shop();
    for output in ["-o r.xlsx", "-o r.json -o r.TSV", "-o r.numbers", "--format json -o r.pdf"] {
        project.etude(&format!("run {output}")).exits(2).says("Etude writes no .");
    }
    assert_eq!(model.take_count(), 0);
    assert_eq!(project.dir().read_dir().unwrap().count(), 1);
    for output in ["-o r", "-o r.log", "-o r.2027-03-01", "--format json -o r.baseline"] {
        project.etude(&format!("run scenarios/top.yaml {output}")).exits(0);
    }
    assert!(project.read("r.baseline").starts_with('{'));
}
