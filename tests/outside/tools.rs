//! Back ends, checks of one's own, live tools, and the question of trust.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::site::{Site, json_response};
use crate::support::Project;
use crate::{assert_error, obedient_model, results, saying};

#[test]
fn a_backend_answers_what_no_rule_does_and_keeps_the_state() {
    let model = obedient_model();
    let project = Project::using(&model);
    let backend = r#"n=0; while read -r line; do n=$((n+1)); case $line in
        *'"paid":1'*) echo '{"error": "already paid"}';;
        *) echo "{\"result\": \"call $n\", \"state\": {\"paid\": $n}}";;
    esac; done"#;
    let suite = "agent: {model: openai/agent, tools: [{name: pay, mock: [{when: {id: rule}, returns: ruled}]}]}
backend: [sh, backend.sh]
scenarios: [{id: one, turns: [pay rule, pay a, pay b], expected_state: {paid: 1}}]";
    project.write("backend.sh", backend).write("suite.yaml", suite);
    project.etude("run suite.yaml").exits(2).says("run `sh backend.sh`");
    for result in results(&project, "--repeats 2", 0).as_array().unwrap() {
        let answers: Value = (0..3).map(|turn| result["trace"][turn]["tool_calls"][0]["result"].clone()).collect();
        assert_eq!(answers, json!(["ruled", "call 1", {"error": "already paid"}]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_backends_start_up_is_not_the_agents_latency() {
    let model = obedient_model();
    let project = Project::using(&model);
    let suite = "agent: {model: openai/agent, tools: [{name: pay}]}
backend: [sh, -c, 'sleep 2; read line; echo {\\\"result\\\": 1}']
scenarios: [{id: one, turns: [pay a], expected_tool_calls: pay}]";
    let played = &results(project.write("suite.yaml", suite), "", 0)[0];
    let [latency, whole] = [&played["trace"][0]["latency_ms"], &played["duration_ms"]].map(|ms| ms.as_u64().unwrap());
    // A slow machine does not make the start-up shorter.
    assert!(whole - latency >= 1000, "{latency} of {whole}");
}

#[test]
fn a_check_command_reads_the_transcript_and_decides() {
    let model = obedient_model();
    let project = Project::using(&model);
    let check = r#"case $(cat) in
        *'"user_msg":"good","assistant_response":"Hello"'*) echo '{"pass": true, "reason": "polite"}';;
        *bad*) echo '{"pass": false, "reason": "curt"}';;
        *vague*) echo yes;;
        *) echo '{"pass": true}'; exit 1;;
    esac"#;
    let head = "agent: {model: openai/agent}\ndefaults: {check_command: [sh, check.sh]}";
    project
        .write("check.sh", check)
        .write("suite.yaml", format!("{head}\n{}", saying(&["good", "bad", "vague", "dies"], "hello")));
    project.etude("run suite.yaml").exits(2).says("run `sh check.sh`");
    let played = results(&project, "", 1);
    assert_eq!(
        [&played[0]["status"], &played[1]["status"], &played[1]["assertions"][1]["reason"]],
        ["pass", "fail", "curt"]
    );
    assert_error(&played[2], "tool", "it printed \"yes\"");
    assert_error(&played[3], "tool", "exit status: 1");
}

#[test]
fn a_live_url_tool_answers_refuses_or_breaks() {
    let site = Site::start(|_, args| match args["id"].as_str().unwrap() {
        "known" => json_response(200, json!({"status": "shipped"})),
        "unknown" => json_response(404, json!({"error": "No such order"})),
        _ => json_response(502, json!({})),
    });
    let model = obedient_model();
    let project = Project::using(&model);
    let url = &site.url;
    let tools = format!(
        "[{{name: look, read_only: true, url: '{url}', mock: [{{returns: mocked}}]}}, {{name: pay, url: '{url}'}}]"
    );
    let scenarios = saying(&["look known", "look unknown", "look down", "pay known"], "Got");
    project.write("suite.yaml", format!("agent: {{model: openai/agent, tools: {tools}}}\n{scenarios}"));
    results(&project, "", 0);
    assert!(site.requests().is_empty());

    let played = results(&project, "--live-tools", 2);
    let call = |index: usize| &played[index]["trace"][0]["tool_calls"][0];
    assert_eq!((&call(0)["result"], &call(0)["source"]), (&json!({"status": "shipped"}), &json!("live")));
    assert_eq!((&call(1)["result"], &played[1]["status"]), (&json!({"error": "No such order"}), &json!("pass")));
    assert_error(&played[2], "tool", "502");
    assert_eq!((&call(3)["source"], site.requests().len()), (&json!("stubbed"), 3));
}

/// Runs the suite on a terminal, with `typed` waiting, and gives what was shown.
fn on_a_terminal(project: &Project, typed: &str) -> String {
    let terminal = portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    let mut command = portable_pty::CommandBuilder::new(env!("CARGO_BIN_EXE_etude"));
    command.args(["run", "suite.yaml"]);
    command.cwd(project.dir());
    command.env_clear();
    project.env.iter().for_each(|(name, value)| command.env(name, value));
    let mut run = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);
    let (mut keyboard, mut shown) = (terminal.master.take_writer().unwrap(), Vec::new());
    keyboard.write_all(typed.as_bytes()).unwrap();
    let _ = terminal.master.try_clone_reader().unwrap().read_to_end(&mut shown);
    run.wait().unwrap();
    String::from_utf8_lossy(&shown).into()
}

#[test]
fn trust_is_asked_once_and_again_when_the_program_changes() {
    let project = Project::new();
    let suite = |name: &str| format!("agent: {{command: [sh, agent.sh, {name}]}}\n{}", saying(&["Hi"], "fine"));
    project.write("agent.sh", r#"touch "$1"; read -r line; echo '"fine"'"#).write("suite.yaml", suite("first"));
    assert!(on_a_terminal(&project, "\n").contains("run `sh agent.sh first`"));
    assert!(!project.dir().join("first").exists());
    on_a_terminal(&project, "y\n");
    assert!(project.dir().join("first").exists());
    project.etude("run suite.yaml").exits(0);
    project.write("suite.yaml", suite("second"));
    project.etude("run suite.yaml").exits(2).says("sh agent.sh second");
}
