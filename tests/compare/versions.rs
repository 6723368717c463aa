//! `etude versions`.

use crate::shop::{self, ALL, answer};
use crate::support::ModelServer;

#[test]
fn versions_are_listed_shown_diffed_and_rerun() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "shipping hours", "");
    project.etude("versions diff baseline shop.yaml").exits(0).says("+ You know shipping hours");
    project.etude("run shop.yaml --model openai/weak").exits(1);
    let listed = project.etude("versions --format json").exits(0).json();
    assert_eq!((listed[0]["changed"].as_str(), listed[1]["baseline"].as_bool()), (Some("model, prompt"), Some(true)));
    let first = &listed[1]["version"].as_str().unwrap()[..6];
    project.etude(&format!("versions show {first}")).exits(0).says("openai/agent").says(ALL);
    project.etude(&format!("versions diff {first} latest")).exits(0).says("- model: openai/agent");
    project.etude(&format!("run shop.yaml --agent {first}")).exits(0);
    project.etude("versions show nothing").exits(2).says("no agent version");
}

#[test]
fn restoring_keeps_comments_and_can_be_undone() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    let agent = "# Ours.\nmodel: openai/weak # cheap\nprompt_file: shop.md\n";
    project.write("shop.agent.yaml", agent).write("shop.md", "A draft that never ran.\n");
    let restored = project.etude("versions restore baseline shop.yaml --format json").exits(0).json();
    assert_eq!(project.read("shop.agent.yaml"), agent.replace("weak", "agent"));
    assert_eq!(project.read("shop.md"), format!("You know {ALL}"));
    project.etude("versions restore baseline shop.yaml").exits(0).says("already");

    project.etude(&format!("versions restore {} shop.yaml", restored["previous_version"])).exits(0);
    assert_eq!((&*project.read("shop.agent.yaml"), &*project.read("shop.md")), (agent, "A draft that never ran.\n"));
}

#[test]
fn a_tool_comes_back_without_its_program() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    let tools =
        "tools: [{name: look, description: Look., read_only: true, command: [./look.sh], mock: [{returns: seen}]}]";
    project.write("shop.agent.yaml", project.read("shop.agent.yaml") + tools);
    project.etude("run shop.yaml").exits(0);
    project.etude("versions restore baseline shop.yaml").exits(0);
    assert!(!project.read("shop.agent.yaml").contains("look"));
    project.etude("versions restore latest shop.yaml").exits(0).says("these tools again: look");
    let agent = project.read("shop.agent.yaml");
    assert!(agent.contains("seen") && !agent.contains("look.sh"), "{agent}");
}
