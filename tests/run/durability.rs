//! Nothing is lost: killed runs, random faults, shared and broken stores.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::*;

const THREE_TURNS: &str = "repeats: 4\nscenarios:
  - {id: a, turns: [refund A-1, second, lookup A-1], must_contain: [refunded], objective: Help.}
";

/// Answers `fault` to whatever `is_affected` picks, until it is mended.
fn breakable(fault: Say, is_affected: fn(&Asked) -> bool) -> (ModelServer, Arc<AtomicBool>) {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let server = ModelServer::start(move |asked| match asked.model() {
        _ if is_affected(asked) && !is_mended.load(Ordering::SeqCst) => fault.clone(),
        "judge" => Say::text(asked.grades("yes")),
        _ => obedient(asked),
    });
    (server, mended)
}

fn totals(report: &Value) -> Value {
    let mut summary = report["summary"].clone();
    summary["latency_ms"].take();
    summary
}

#[test]
fn a_killed_run_resumes_from_its_last_finished_turns() {
    let (server, mended) = breakable(Say::Stall("…".into()), |asked| asked.user() == "lookup A-1");
    let project = project(&server, THREE_TURNS);
    let mut child = project.command("run s.yaml").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(4 * 4);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(project.etude("show latest --format json").exits(0).json()["status"], "incomplete");

    project.write("s.agent.yaml", AGENT.replace("You serve", "You help"));
    project.etude("run s.yaml --resume latest").exits(2).says("the agent has changed");
    project.write("s.agent.yaml", AGENT);

    mended.store(true, Ordering::SeqCst);
    let resumed = report(&project, "--resume latest", 0);
    assert_eq!(server.requests().len(), 4 * 4 + 4 * 3, "only the third turn and the judge remained");
    assert_eq!(totals(&resumed), totals(&report(&project, "", 0)));
}

#[test]
fn a_killed_conversation_that_is_longer_than_the_journal_resumes_whole() {
    let (server, mended) = breakable(Say::Stall("…".into()), |asked| asked.user() == "270");
    let turns = Value::from_iter((1..=270).map(|turn: u32| turn.to_string()));
    let suite = format!("limits: {{max_turns: 270}}\nscenarios: [{{id: a, turns: {turns}, max_words: 1}}]");
    let project = project(&server, &suite);
    let mut child = project.command("run s.yaml").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(270);
    child.kill().and_then(|()| child.wait()).unwrap();
    let rows = |table: &str| -> u32 {
        project.database().query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    };
    assert_eq!([rows("journal"), rows("turns")], [256, 13]);

    mended.store(true, Ordering::SeqCst);
    let resumed = report(&project, "--resume latest", 0);
    let said = resumed["results"][0]["trace"].as_array().unwrap().iter().map(|turn| turn["user_msg"].clone());
    assert_eq!((Value::from_iter(said), server.requests().len()), (turns, 271));
    assert_eq!([rows("journal"), rows("turns")], [0, 0]);
}

#[test]
fn resuming_retries_errors_from_where_they_struck() {
    let in_a_turn: fn(&Asked) -> bool = |asked| asked.tool_result().is_some_and(|result| result.contains("status"));
    for (is_affected, remaining) in [(in_a_turn, 3), (|asked| asked.model() == "judge", 1)] {
        let (server, mended) = breakable(Say::Status(400), is_affected);
        let project = project(&server, THREE_TURNS);
        project.etude("run s.yaml --jobs 2").exits(2).says("To retry the errors: etude run s.yaml --jobs 2 --resume ");
        let before = server.requests().len();
        mended.store(true, Ordering::SeqCst);
        let resumed = report(&project, "--resume latest", 0);
        assert_eq!(server.requests().len() - before, 4 * remaining);
        assert_eq!(totals(&resumed), totals(&report(&project, "", 0)));
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_and_says_how_to_resume() {
    let server = ModelServer::start(|_| Say::Stall("…".into()));
    let project = project(&server, THREE_TURNS);
    let child = project.command("run s.yaml").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    server.wait_for_requests(1);
    // SAFETY: `kill` takes no pointers, and the process is this test's own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    support::Outcome::from(child.wait_with_output().unwrap())
        .exits(2)
        .says("INCOMPLETE")
        .says("To continue it: etude run s.yaml --resume ");
}

#[test]
fn a_fifth_of_requests_failing_gives_no_wrong_verdict() {
    let dice = Mutex::new(fastrand::Rng::with_seed(8));
    let server = ModelServer::start(move |asked| match dice.lock().unwrap().u8(..25) {
        0 => Say::Status(429),
        1 => Say::Status(500),
        2 => Say::Reset,
        3 => Say::Cut,
        4 => Say::Stall("good ".into()),
        _ if asked.model() == "judge" => Say::text(asked.grades(if asked.mentions("rude") { "no" } else { "yes" })),
        _ => Say::text(asked.user()),
    });
    let project = project(
        &server,
        "repeats: 250\nlimits: {turn_timeout_s: 2}\njudge: {model: openai/judge, timeout_s: 2}\nscenarios:
  - {id: pass-checked, turns: [good day], must_contain: [good day], must_not_contain: [about to say]}
  - {id: fail-checked, turns: [bad day], must_contain: [good]}
  - {id: pass-judged, turns: [kind], objective: Help.}
  - {id: fail-judged, turns: [rude], objective: Help.}
",
    );
    let report = report(&project, "--jobs 128", 1);
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 1000);
    for result in results.iter().filter(|result| result["status"] != "error") {
        assert_eq!(result["status"], result["scenario_id"].as_str().unwrap()[..4]);
    }
    assert!(report["summary"]["errored"].as_u64().unwrap() < 150, "everything but a stall is retried");
}

#[test]
fn several_processes_share_one_new_store() {
    let (server, _) = breakable(Say::Cut, |_| false);
    let project = project(&server, THREE_TURNS);
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| report(&project, "", 0)))));
    assert_eq!(project.etude("runs --format json").exits(0).json().as_array().unwrap().len(), 6);
}

#[test]
fn a_store_that_is_not_understood_is_left_untouched() {
    let server = ModelServer::start(obedient);
    let database = |sql: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        rusqlite::Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
        std::fs::read(file.path()).unwrap()
    };
    let stores = [
        (b"this was once a database, and is long enough to be mistaken for one".repeat(100), "damaged"),
        (database("CREATE TABLE runs (x); PRAGMA user_version = 99"), "newer Etude"),
        (database("CREATE TABLE recipes (x)"), "another program's database"),
    ];
    for (bytes, message) in stores {
        let project = project(&server, THREE_TURNS);
        let path = project.home().join("etude.db");
        std::fs::create_dir(project.home()).and_then(|()| std::fs::write(&path, &bytes)).unwrap();
        project.etude("run s.yaml").exits(2).says(message).says("ETUDE_HOME");
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_home_that_cannot_be_made_is_named() {
    let server = ModelServer::start(obedient);
    let project = project(&server, THREE_TURNS);
    std::fs::write(project.home(), "a file").unwrap();
    project.etude("runs").exits(2).says("ETUDE_HOME");
}

#[test]
fn pruning_spares_the_baseline() {
    let (server, _) = breakable(Say::Cut, |_| false);
    let project = project(&server, THREE_TURNS);
    let ids: Vec<Value> = (0..4).map(|_| report(&project, "", 0)["run_id"].clone()).collect();
    project.etude(&format!("promote {}", ids[0].as_str().unwrap())).exits(0);
    project.etude("prune --older-than 1").exits(0).says("Deleted 0 runs");
    project.etude("prune --keep 1").exits(0).says("Deleted 2 runs");
    let listed = project.etude("runs --format json").json();
    assert_eq!(json!([listed[0]["run_id"], listed[1]["run_id"], listed[2]]), json!([ids[3], ids[0], null]));
    project.etude("show baseline").exits(0).says("refund A-1");
}
