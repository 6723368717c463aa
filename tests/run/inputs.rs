//! What a command reads: it may be a pipe, and it is neither overwritten nor pruned.

use std::io::Read;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

const ONE: &str = "scenarios: [{id: a, turns: [lookup A-1], must_contain: [shipped]}]";

fn line(reply: &str) -> String {
    format!("{}\n", json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": reply}]}))
}

/// A project with a report `r.json`, its baseline file `b.json`, and a log.
fn with_files(server: &ModelServer) -> Project {
    let project = project(server, ONE);
    project.write("log.json", line("Hello")).shell(&[], "etude run s.yaml -o r.json; etude promote -o b.json").exits(0);
    project
}

#[test]
fn no_output_replaces_an_input() {
    let server = ModelServer::start(obedient);
    let project = with_files(&server);
    project.write("other.agent.yaml", "{model: openai/agent, prompt_file: other.md}").write("other.md", "Be brief.");
    let files = || ["r.json", "b.json", "log.json", "other.md"].map(|name| project.read(name));
    let before = (files(), server.requests().len());
    for script in [
        "etude run s.yaml --baseline b.json -o b.json",
        "etude run s.yaml --baseline b.json -o new/../b.json",
        "etude run s.yaml --agent s.agent.yaml --agent other.agent.yaml -o other.md",
        "etude import log.json -o log.json",
        "etude import - -o log.json < log.json",
        "etude compare b.json latest -o b.json",
        "etude compare b.json r.json -o r.json",
        "ln -s r.json link.json; etude show r.json -o link.json",
        "etude regrade r.json s.yaml -o r.json",
        "etude promote r.json -o r.json",
    ] {
        project.shell(&[], script).exits(2).says("--output would overwrite");
    }
    assert_eq!((files(), server.requests().len()), before);
}

#[test]
fn reports_and_logs_come_through_pipes() {
    let server = ModelServer::start(obedient);
    let project = with_files(&server);
    for (script, words) in [
        ("cat b.json | etude run s.yaml --baseline /dev/stdin", "NO REGRESSION"),
        ("cat b.json | etude compare /dev/stdin latest", "NO REGRESSION"),
        ("mkfifo one; (sleep 0.5; cat r.json > one) & etude show one", "shipped"),
        ("mkfifo two; (sleep 0.5; cat log.json > two) & etude import two", "1 ungraded"),
        ("cat log.json | etude import -", "stdin"),
    ] {
        project.shell(&[], script).exits(0).says(words);
    }
    // `compare` looks twice in a file that it cannot use at first.
    project.shell(&[], "mkfifo bad; echo 7 > bad & etude compare bad latest").exits(2).says("not one of Etude's");
}

#[test]
fn logs_may_be_joined_and_a_cut_line_is_named() {
    let (project, good) = (Project::new(), line("Hello"));
    project.write("two.jsonl", format!("\u{feff}{good}\u{feff}{good}"));
    project.etude("import two.jsonl").exits(0).says("2 ungraded");
    project.write("cut.jsonl", format!("{good}{{\"messages\": [\n{good}{good}"));
    project.etude("import cut.jsonl").exits(2).says("line 2: this is not JSON");
}

#[test]
fn a_stored_run_is_imported_into_another_project_and_stays_in_its_own() {
    let server = ModelServer::start(obedient);
    let project = with_files(&server);
    let script = "mkdir ../second; cd ../second; etude import ../project/r.json > /dev/null
        etude import ../project/r.json > /dev/null; etude runs --format json";
    let there = project.shell(&[], script).exits(0).says("another project").says("stored already").json();
    assert_eq!(there.as_array().unwrap().len(), 1);
    project.etude(&format!("show {}", there[0]["run_id"])).exits(0).says("The tool said");
    project.etude("show latest").exits(0).says("The tool said");
}

#[test]
fn a_report_brings_the_transcripts_that_its_baseline_file_lacked() {
    let server = ModelServer::start(obedient);
    let script =
        "export ETUDE_HOME=../fresh; for file in b r b; do etude import $file.json > /dev/null; done; etude show";
    with_files(&server).shell(&[], script).exits(0).says("The tool said");
}

#[test]
fn pruning_spares_a_run_that_is_being_shown() {
    let project = Project::new();
    project.write("log.jsonl", line(&"word ".repeat(2000)).repeat(100)).etude("import log.jsonl").exits(0);
    let mut show = project.command("show --format json").stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = show.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    project.etude("prune --keep 0").exits(0).says("Deleted 0 runs");
    stdout.read_to_end(&mut Vec::new()).unwrap();
    assert!(show.wait().unwrap().success());
    project.etude("prune --keep 0").exits(0).says("Deleted 1 run.");
}

#[test]
fn pruning_spares_what_an_unfinished_regrade_grades() {
    let is_held = Arc::new(AtomicBool::new(true));
    let holds = is_held.clone();
    let server = ModelServer::start(move |asked| match holds.load(SeqCst) {
        true => Say::Stall("…".into()),
        false => Say::text(asked.grades("yes")),
    });
    let project = project(&server, "defaults: {objective: Help.}");
    project.write("log.jsonl", line("Hello").repeat(3)).etude("import log.jsonl --suite s").exits(0);
    let mut regrade = project.command("regrade latest s.yaml -j 1").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(1);
    let pruned = project.etude("prune --keep 0");
    regrade.kill().and_then(|()| regrade.wait()).unwrap();
    pruned.exits(0).says("Deleted 0 runs");
    project.etude("prune --keep 1").exits(0).says("Deleted 0 runs");
    assert_eq!(project.home().join("readers").read_dir().unwrap().count(), 0);

    is_held.store(false, SeqCst);
    report(&project, "--resume latest", 0);
    project.etude("prune --keep 1").exits(0).says("Deleted 1 run.");
}

#[test]
fn the_old_run_of_a_gate_can_be_resumed_but_not_pruned() {
    let server = ModelServer::start(|asked| match asked.model() {
        "slow" => Say::Stall("…".into()),
        _ => obedient(asked),
    });
    let project = project(&server, ONE);
    let old = report(&project, "", 0)["run_id"].clone();
    let gate = format!("run s.yaml --model openai/slow --baseline {old} -o r.html");
    let mut gate = project.command(&gate).stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(2 + 1);
    let (pruned, resumed) = (project.etude("prune --keep 0"), project.etude(&format!("run s.yaml --resume {old}")));
    gate.kill().and_then(|()| gate.wait()).unwrap();
    pruned.exits(0).says("Deleted 0 runs");
    resumed.exits(0);
    project.etude("prune --keep 0").exits(0).says("Deleted 2 runs");
}
