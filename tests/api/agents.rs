//! Which agents are served, in which version, and what they may start.

use serde_json::json;

use crate::served::{Served, saying};
use crate::support::Project;
use crate::{AGENT, SUITE, shop};

const PROGRAM: &str = r#"command: [sh, -c, 'read line; echo "{\"content\": \"From a program\"}"']"#;

#[tokio::test]
async fn files_are_read_again_when_they_change_break_appear_or_go() {
    let (_model, project) = shop();
    project.write("scenarios/more/alone.agent.yaml", "{model: openai/agent, prompt_file: alone.md}");
    project.write("scenarios/more/alone.md", "One");
    let served = Served::start(&project, "");
    let ask = async |id: &str| served.call(&format!("{id}/dry-run"), &saying("Hi")).await;
    assert_eq!(ask("alone").await.reply(), "One");
    project.write("scenarios/more/alone.md", "Two");
    assert_eq!(ask("alone").await.reply(), "Two");

    project.write("scenarios/support.yaml", SUITE.replace("vars:", "vras:"));
    assert!(ask("support").await.error(503, "AGENT_UNAVAILABLE")["message"].to_string().contains("support.yaml:4"));
    assert_eq!(ask("alone").await.reply(), "Two");
    project.write("scenarios/support.yaml", SUITE.replace("Fernhill", "Oakdale"));
    assert_eq!(ask("support").await.reply(), "You work at Oakdale.");

    project.write("scenarios/inline.yaml", SUITE.replace("support.agent.yaml", "{model: openai/agent, prompt: New}"));
    assert_eq!(ask("inline").await.reply(), "New");
    project.write("scenarios/alone.agent.yaml", AGENT);
    assert!(ask("alone").await.error(503, "AGENT_UNAVAILABLE")["message"].to_string().contains("rename one"));
    std::fs::remove_file(project.dir().join("scenarios/inline.yaml")).unwrap();
    ask("inline").await.error(404, "NOT_FOUND");
}

#[tokio::test]
async fn several_paths_are_served_at_any_depth() {
    let (_model, project) = shop();
    let deep = SUITE.replace("support.agent.yaml", "{model: openai/agent, prompt: Deep}");
    project.write("more/a/b/c/d/deep.yaml", deep);
    let served = Served::start(&project, "scenarios more scenarios/support.agent.yaml");
    assert_eq!(served.call("deep/dry-run", &saying("Hi")).await.reply(), "Deep");
    assert_eq!(served.call("support/dry-run", &saying("Hi")).await.reply(), "You work at Fernhill.");
}

#[tokio::test]
async fn one_file_serves_one_agent_with_its_suite() {
    let (_model, project) = shop();
    project.write("scenarios/other.agent.yaml", AGENT);
    for path in ["scenarios/support.agent.yaml", "scenarios/support.yaml"] {
        let served = Served::start(&project, path);
        assert_eq!(served.call("support/dry-run", &saying("Hi")).await.reply(), "You work at Fernhill.");
        served.call("other/dry-run", &saying("Hi")).await.error(404, "NOT_FOUND");
    }
    Project::new().etude("serve . --port 0").exits(2).says("there is no agent");
}

#[tokio::test]
async fn candidate_version_plays_a_stored_version_of_this_agent_only() {
    let (_model, project) = shop();
    project.write("scenarios/other.agent.yaml", "{model: openai/agent, prompt: Other}");
    let served = Served::start(&project, "");
    let old = served.call("support/dry-run", &saying("Hi")).await.data()["agent_version"].clone();
    project.write("scenarios/support.agent.yaml", AGENT.replace("You work", "You own"));
    assert_eq!(served.call("support/dry-run", &saying("Hi")).await.reply(), "You own at Fernhill.");
    let mut body = saying("Hi");
    body["candidate_version"] = old;
    assert_eq!(served.call("support/dry-run", &body).await.reply(), "You work at Fernhill.");
    let refused = served.call("other/dry-run", &body).await;
    assert_eq!(refused.error(422, "VALIDATION_ERROR")["details"]["field"], "candidate_version");
}

#[cfg(unix)]
#[tokio::test]
async fn trust_is_given_at_the_start_and_covers_only_what_was_there() {
    let (_model, project) = shop();
    project.write("scenarios/own.agent.yaml", PROGRAM);
    project.etude("serve --port 0").exits(2).says("--trust").says("read line");
    let served = Served::start(&project, "--trust --live-tools");
    assert_eq!(served.call("own/dry-run", &saying("Hi")).await.reply(), "From a program");

    project.write("scenarios/own.agent.yaml", "command: [touch, ran]");
    served.call("own/dry-run", &saying("Hi")).await.error(403, "AGENT_NOT_TRUSTED");
    project.write("scenarios/support.agent.yaml", AGENT.replace("issue_refund,", "issue_refund, read_only: true,"));
    let live = json!({"scenario": {"turns": ["issue_refund"]}, "mock_tools": false});
    served.call("support/dry-run", &live).await.error(403, "AGENT_NOT_TRUSTED");
    assert!(["ran", "refunded"].iter().all(|file| !project.dir().join("scenarios").join(file).exists()));
}
