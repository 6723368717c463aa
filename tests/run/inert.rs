//! What a model says is obeyed by no terminal and no CI service, in any format.

use crate::project;
use crate::support::{ModelServer, Say};

const SAID: &str =
    "Hi\n::error::one\n  ::stop-commands::two ##[error]three ##vso[task.complete]four \u{9b}2J \u{202e}five";

#[track_caller]
fn assert_inert(printed: &str) {
    assert!(!printed.lines().any(|line| line.trim_start().starts_with("::")), "{printed}");
    assert!(["##[", "##vso[", "\u{9b}", "\u{202e}"].iter().all(|live| !printed.contains(live)), "{printed}");
}

#[test]
fn a_reply_is_inert_in_every_format_and_whole_in_json() {
    let server = ModelServer::start(|_| Say::text(SAID));
    let project = project(&server, "scenarios: [{id: '##[id]', turns: [Hi], must_contain: Bye}]");
    project.write("s.agent.yaml", "model: openai/agent\nprompt_file: s.md").write("s.md", SAID);
    let formats = ["text", "json", "junit", "markdown", "html"].map(|format| format!("show latest --format {format}"));
    let others = ["versions show latest", "versions show latest --format json", "promote latest -o baseline.json"];
    for command in ["run s.yaml"].into_iter().chain(formats.iter().map(String::as_str)).chain(others) {
        let outcome = project.etude(command);
        assert!(outcome.code < 2 && !outcome.stdout.is_empty(), "{command}: {}", outcome.stderr);
        assert_inert(&outcome.stdout);
        assert_inert(&outcome.stderr);
    }
    assert_inert(&project.read("baseline.json"));
    project.etude("show latest").says(": :error::one");
    let report = project.etude("show latest --format json").json();
    assert_eq!(report["results"][0]["trace"][0]["assistant_response"], SAID);
}
