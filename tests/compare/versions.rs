//! `etude versions`.

use crate::shop::{self, ALL, answer};
use crate::support::{ModelServer, Project};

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
    let copies = std::fs::metadata(project.home().join("replaced")).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&copies) & 0o777, 0o700);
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

/// Runs the agent as `then`, and restores that version over `now`.
fn restored(then: &[(&str, &str)], now: &[(&str, &str)]) -> Project {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.write("shop.md", format!("You know {ALL}"));
    then.iter().for_each(|(file, text)| _ = project.write(file, text));
    project.etude("run shop.yaml").exits(0);
    now.iter().for_each(|(file, text)| _ = project.write(file, text));
    project.etude("versions restore latest shop.yaml").exits(0).says("Restored");
    project.etude("versions restore latest shop.yaml").exits(0).says("already");
    project
}

const EQUIPPED: &str = "\
model: openai/agent
prompt_file: shop.md
params:
  temperature: 0.2  # steady
  api_key: typed-key-0001
  seed: 7
tools:
  # Reads only.
  - description: Look.  # short
    name: look
    parameters:
      type: object
      properties:
        id: {type: string}  # as printed
        full: {type: boolean}
    url: https://me:pw@shop.example/look?token=typed-key-0002
    headers: {X-Api-Key: typed-key-0003}
    mock: [{returns_file: seen.txt}]
  - type: function
    function: {name: note, description: Note.}
  # The last resort.
  - {name: hand_off, ends_conversation: true}
";

#[test]
fn restoring_changes_only_what_differs() {
    let (note, resort) = ("  - type: function\n", "  # The last resort.\n");
    let tail = &EQUIPPED[EQUIPPED.find(resort).unwrap()..];
    for now in [
        EQUIPPED.replace("Look.", "Look twice.").replace("Note.", "Jot."),
        EQUIPPED.replace("0.2", "1").replace("  seed: 7\n", "  top_p: 1\n"),
        EQUIPPED.replace("id: {type: string}", "id: {type: integer, minimum: 1}"),
        EQUIPPED.replace("        full: {type: boolean}\n", "").replace(", ends_conversation: true", ""),
        EQUIPPED.replace(note, &format!("  # New.\n  - name: extra\n    description: More.\n{note}")),
        EQUIPPED.replace(tail, "").replace("tools:\n", &format!("tools:\n{tail}")),
        EQUIPPED.replace("  - description: Look.", "  - strict: true\n    description: Look."),
    ] {
        let project = restored(&[("shop.agent.yaml", EQUIPPED), ("seen.txt", "Seen")], &[("shop.agent.yaml", &now)]);
        assert_eq!(project.read("shop.agent.yaml"), EQUIPPED, "from:\n{now}");
    }
}

#[test]
fn restoring_leaves_a_tools_file_as_it_was_exported() {
    let own = "tools:\n  - name: look  # ours\n    mock: [{returns_file: shop.md}]\n";
    let agent = format!("model: openai/agent\nprompt_file: shop.md\ntools_file: tools.json\n{own}");
    let then = r#"[{"name": "look", "description": "Look."}, {"name": "note", "description": "Note."}]"#;
    for (now, keeps_file) in [(then.replace('.', "!"), true), (then.replace('[', r#"[{"name": "extra"}, "#), false)] {
        let project = restored(&[("shop.agent.yaml", &agent), ("tools.json", then)], &[("tools.json", &now)]);
        let agent = project.read("shop.agent.yaml");
        assert!(agent.contains(own) && agent.contains("tools_file") == keeps_file, "{agent}");
        assert_eq!(project.read("tools.json"), now);
    }
}

#[test]
fn a_version_whose_key_is_gone_is_not_restored() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.write("shop.md", format!("You know {ALL}"));
    project.write("shop.agent.yaml", EQUIPPED).write("seen.txt", "Seen").etude("run shop.yaml").exits(0);
    let now = EQUIPPED.replace("  api_key: typed-key-0001\n", "");
    project.write("shop.agent.yaml", &now);
    project.etude("versions restore latest shop.yaml").exits(2).says("`params.api_key` held a credential");
    assert_eq!(project.read("shop.agent.yaml"), now);
}
