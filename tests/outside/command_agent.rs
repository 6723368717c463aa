//! An agent that is a program.

use serde_json::{Value, json};

use crate::support::Project;
use crate::{PROVIDER_KEY, assert_error, assert_never_stored, results, saying};

/// An agent that gives these answers in order, and records what it is sent.
pub fn answering(answers: &[Value], agent_keys: &str, scenario: &str) -> Project {
    let project = Project::new();
    let step = |answer: &Value| format!("read -r line; printf '%s\\n' \"$line\" >> sent; printf '%s\\n' '{answer}'\n");
    project.write("agent.sh", answers.iter().map(step).collect::<String>());
    project.write(
        "suite.yaml",
        format!("agent: {{command: [sh, agent.sh], {agent_keys}}}\nscenarios: [{{id: one, {scenario}}}]"),
    );
    project
}

pub fn sent(project: &Project) -> Vec<Value> {
    project.read("sent").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_conversation_has_one_process_whose_stderr_is_in_the_trace() {
    let project = Project::new();
    project.write(
        "agent.sh",
        r#"n=0; while read -r line; do n=$((n+1)); echo "log $n" >&2; echo "{\"content\": \"reply $n\"}"; done"#,
    );
    let scenarios = "scenarios: [{id: one, turns: [a, b], must_contain: [reply 2], must_not_contain: [reply 3, log]}]";
    project.write("suite.yaml", format!("agent: {{command: [sh, agent.sh]}}\nrepeats: 3\n{scenarios}"));
    let results = results(&project, "", 0);
    assert_eq!([&results[2]["trace"][0]["stderr"], &results[2]["trace"][1]["stderr"]], ["log 1", "log 2"]);
    assert_eq!(results[0]["usage"]["agent"]["cost_cents"], Value::Null);
    project.etude("show latest").says("stderr: log 2").says("cannot sandbox");
}

#[test]
fn a_failed_call_is_sent_as_openai_would_take_it() {
    let answers = [json!({"tool_calls": [{"name": "lookup", "args": {}}]}), json!({"content": "Sorry"})];
    let project =
        answering(&answers, "tools: [{name: lookup, mock: [{error: Down}]}]", "turns: [Hi], must_contain: [sorry]");
    results(&project, "", 0);
    let result = sent(&project)[1]["messages"][2].clone();
    assert!(result["content"].as_str().unwrap().contains("Down") && result.get("is_error").is_none(), "{result}");
}

#[test]
fn a_call_that_is_handed_back_goes_to_the_sandbox() {
    let answers = [json!({"tool_calls": [{"name": "lookup", "args": {"id": 1}}]}), json!({"content": "Shipped"})];
    let keys =
        "prompt: 'At {{shop}}', vars: {shop: Fernhill}, tools: [{name: lookup, mock: [{returns: {status: shipped}}]}]";
    let project = answering(&answers, keys, "turns: [Where], expected_tool_calls: [lookup]");
    assert_eq!(results(&project, "", 0)[0]["trace"][0]["tool_calls"][0]["source"], "mocked");
    let sent = sent(&project);
    assert_eq!(
        sent[0]["messages"],
        json!([{"role": "system", "content": "At Fernhill"}, {"role": "user", "content": "Where"}])
    );
    assert_eq!(
        sent[1]["messages"][3],
        json!({"role": "tool", "tool_call_id": "call_1", "content": "{\"status\":\"shipped\"}"})
    );
    assert_eq!(
        (&sent[0]["conversation_id"], &sent[0]["tools"][0]["function"]["name"]),
        (&sent[1]["conversation_id"], &json!("lookup"))
    );
}

#[test]
fn a_call_that_it_ran_itself_is_live_and_checked_in_either_shape() {
    let usage = json!({"input_tokens": 7, "completion_tokens": 3, "cost_cents": 0.5});
    let call = json!({"id": "c", "function": {"name": "refund", "arguments": "{\"id\": 1}"}});
    let messages = json!([
        {"role": "user", "content": "Refund"},
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "paid"},
        {"role": "assistant", "content": "Done"},
    ]);
    for answer in [
        json!({"content": "Done", "tool_calls": [{"name": "refund", "args": {"id": 1}, "result": "paid"}], "usage": usage}),
        json!({"messages": messages, "usage": usage}),
    ] {
        let project =
            answering(&[answer], "", "turns: [Refund], forbidden_tool_calls: [{name: refund, args: {id: 1}}]");
        let result = &results(&project, "", 1)[0];
        let turn = &result["trace"][0];
        assert_eq!(
            [&turn["assistant_response"], &turn["tool_calls"][0]["source"], &turn["tool_calls"][0]["result"]],
            ["Done", "live", "paid"]
        );
        assert_eq!((&turn["tokens_used"], &result["usage"]["agent"]["cost_cents"]), (&json!(10), &json!(0.5)));
    }
}

#[test]
fn words_that_come_with_an_ending_call_are_kept() {
    let answer = json!({"content": "Passing you on", "tool_calls": [{"name": "hand_off", "result": null}]});
    let project = answering(
        &[answer],
        "tools: [{name: hand_off, ends_conversation: true}]",
        "turns: [a, b], must_contain: [passing]",
    );
    assert_eq!(results(&project, "", 0)[0]["ended"], "tool");
}

#[test]
fn silence_is_a_failure_but_an_unreadable_answer_is_an_error() {
    let scenario = "turns: [Hi], must_not_contain: [rude]";
    for silent in [json!({"content": ""}), json!({"tool_calls": [{"name": "lookup", "result": 1}]})] {
        assert_eq!(results(&answering(&[silent], "", scenario), "", 1)[0]["ended"], "empty_reply");
    }
    for (answer, words) in [
        (json!({"answer": "Hello"}), "without `content`"),
        (json!({"content": [{"a": 1}]}), "other than text"),
        (json!({"content": null, "error": "no database"}), "no database"),
        (json!({"status": "error", "text": "Try again later."}), "reported an error"),
        (json!({"tool_calls": [{"args": {}}]}), "without a `name`"),
        (json!({"messages": []}), "no new assistant message"),
    ] {
        assert_error(&results(&answering(&[answer], "", scenario), "", 2)[0], "provider", words);
    }
}

#[test]
fn a_check_on_a_tool_that_it_lacks_is_a_mistake_in_the_file() {
    let answer = json!({"content": "Hi", "available_tools": ["issue_refund"]});
    let project = answering(&[answer], "", "turns: [Hi], forbidden_tool_calls: [isue_refund]");
    project.etude("run suite.yaml --trust").exits(2).says("did you mean `issue_refund`?");
}

#[test]
fn a_key_that_it_echoes_is_masked() {
    let project = Project::new().with_env("OPENAI_API_KEY", PROVIDER_KEY);
    let script = r#"read -r line; echo "$OPENAI_API_KEY" >&2; case $line in *crash*) exit 1;; *text*) echo "$OPENAI_API_KEY";; esac
        echo "{\"content\": \"it is $OPENAI_API_KEY\"}""#;
    project.write("agent.sh", script);
    project.write(
        "suite.yaml",
        format!("agent: {{command: [sh, agent.sh]}}\n{}", saying(&["say", "crash", "text"], "it is")),
    );
    let results = results(&project, "", 2);
    assert_eq!([&results[0]["status"], &results[0]["trace"][0]["assistant_response"]], ["pass", "it is [key]"]);
    assert!(!results.to_string().contains(PROVIDER_KEY));
    assert_never_stored(&project, PROVIDER_KEY);
}

#[test]
fn resuming_starts_its_conversation_again() {
    let project = answering(&[json!("one")], "", "turns: [a, b], must_contain: [two]");
    assert_error(&results(&project, "", 2)[0], "provider", "ended without answering");
    project.write("agent.sh", r#"read -r line; echo '"one"'; read -r line; echo '"two"'"#);
    results(&project, "--resume latest", 0);
}

#[test]
fn nothing_starts_without_trust() {
    let project = answering(&[json!("Hello")], "", "turns: [Hi], must_contain: [hello]");
    project.etude("run suite.yaml").exits(2).says("run `sh agent.sh`").says("--trust");
    assert!(!project.dir().join("sent").exists());
    results(&project, "", 0);
}
