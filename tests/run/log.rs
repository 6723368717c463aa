//! What is kept of things that go wrong: the log file, and the answers of an examiner that could not be used.

use crate::support::{ModelServer, Say};
use crate::{project, report};

const JUDGED: &str = "scenarios: [{id: a, turns: [Hi], objective: Greet.}]";

fn rambling(length: usize) -> ModelServer {
    ModelServer::start(move |asked| match asked.model() {
        "agent" => Say::text("Hello"),
        _ => Say::text(format!("{} sk-test-0123456789\nThe end.", "Well. ".repeat(length))),
    })
}

#[test]
fn unusable_answers_are_kept_whole_but_not_in_a_baseline() {
    let server = rambling(100);
    let whole = format!("{} [key]\nThe end.", "Well. ".repeat(100));
    let persona = "scenarios: [{id: a, title: T, persona: {name: Ines}, situation: Late., objective: Help.}]";
    for (suite, role) in [(JUDGED, "judge"), (persona, "caller")] {
        let project = project(&server, suite);
        let error = &report(&project, "", 2)["results"][0]["error"];
        assert_eq!((&error["source"], error["unusable_answers"].as_array().unwrap().len()), (&role.into(), 3));
        assert_eq!(error["unusable_answers"][2]["text"], whole);
        project.etude("show latest").says("answer 3 (it is not one JSON object):").says("The end.");
        assert!(!project.stored_text().contains("sk-test-0123456789"));
    }
    let project = project(&server, &JUDGED.replace("objective", "must_contain: Bye, objective"));
    assert!(report(&project, "", 1)["results"][0]["error"]["unusable_answers"].is_array());
    project.etude("promote latest -o baseline.json").exits(0);
    assert!(!project.read("baseline.json").contains("Well."));
}

#[test]
fn the_log_is_private_and_stays_small() {
    let server = rambling(5000);
    let project = project(&server, JUDGED);
    project.etude("run s.yaml --repeats 30").exits(2);
    for name in ["etude.log", "etude.log.1"] {
        let path = project.home().join(name);
        assert!(path.metadata().unwrap().len() <= 1 << 20);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o777, 0o600);
        let log = std::fs::read_to_string(path).unwrap();
        assert!(log.contains("judge") && log.contains("[key]") && !log.contains("sk-test"));
    }
    assert!(!project.home().join("etude.log.2").exists());
}
