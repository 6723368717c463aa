//! The store as a file: what a copy holds, who can read it, how large it is, and what pruning does to it.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const ONE: &str = "scenarios: [{id: a, turns: [lookup A-1], must_contain: [shipped]}]";

/// Text that does not compress to less than half.
fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

/// One conversation for each of these tool results.
fn log(results: impl IntoIterator<Item = String>) -> String {
    let line = |result| {
        let messages = json!([
            {"role": "user", "content": "Where is it?"},
            {"role": "assistant", "tool_calls": [{"name": "lookup", "arguments": {}}]},
            {"role": "tool", "content": result},
            {"role": "assistant", "content": "In Leeds."},
        ]);
        format!("{}\n", json!({"messages": messages}))
    };
    results.into_iter().map(line).collect()
}

fn listed(project: &Project) -> Vec<Value> {
    project.etude("runs --format json").exits(0).json().as_array().unwrap().clone()
}

#[test]
fn a_copy_of_the_one_file_holds_every_clean_run() {
    let server = ModelServer::start(obedient);
    let project = project(&server, ONE);
    report(&project, "", 0);
    assert_eq!(project.runs_in_a_copy(), 1);

    // While another program has the store open, SQLite leaves the log where it is.
    let other = project.database();
    other.execute_batch("SELECT count(*) FROM runs").unwrap();
    report(&project, "", 0);
    assert_eq!(project.runs_in_a_copy(), 2);
    project.write("log.jsonl", log(["late".into()])).etude("import log.jsonl").exits(0);
    assert_eq!(project.runs_in_a_copy(), 3);
}

#[cfg(unix)]
#[test]
fn the_store_and_its_log_are_the_users_alone() {
    use std::os::unix::fs::PermissionsExt;
    let server = ModelServer::start(|_| Say::Stall("…".into()));
    let project = project(&server, ONE);
    let files = ["etude.db", "etude.db-wal", "etude.db-shm"].map(|name| project.home().join(name));
    let modes = || files.each_ref().map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
    let mut run = project.command("run s.yaml").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(1);
    let when_new = modes();
    files.iter().for_each(|file| std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap());
    listed(&project);
    let when_reopened = modes();
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!([when_new, when_reopened], [[0o600; 3]; 2]);
}

#[test]
fn a_search_of_what_is_stored_sees_through_compression() {
    let server = ModelServer::start(obedient);
    let project = project(&server, ONE);
    report(&project, "", 0);
    let result = "a-word-to-find ".repeat(500);
    project.write("log.jsonl", log([result.clone()])).etude("import log.jsonl").exits(0);
    let stored = project.stored_text();
    for words in [&result, "Keep {{braces}} as they are", "The tool said", r#""total_conversations":1"#] {
        assert!(stored.contains(words), "{words}");
    }
}

#[test]
fn a_large_result_is_stored_once_and_pruned_with_the_last_run_that_has_it() {
    let project = Project::new();
    let import = |results: Vec<String>| project.write("log.jsonl", log(results)).etude("import log.jsonl").exits(0);
    import(vec!["short".into()]);
    let (empty, shared) = (project.store_bytes(), noise(0, 100_000));
    import((1..5).map(|seed| noise(seed, 100_000)).chain([shared.clone()]).collect());
    let before = project.store_bytes();
    import(vec![shared.clone(); 5]);
    assert!(before > empty + 300_000 && project.store_bytes() < before + 20_000);

    project.etude("prune --keep 1").exits(0).says("Deleted 2 runs");
    assert!(project.store_bytes() < empty + 100_000);
    let shown = project.etude("show latest --format json").exits(0).json();
    assert_eq!(shown["results"][4]["trace"][0]["tool_calls"][0]["result"], shared);
    project.etude("prune --keep 0").exits(0);
    assert!(project.store_bytes() <= empty);
}

#[test]
fn pruning_spares_a_run_that_is_playing() {
    let is_held = Arc::new(AtomicBool::new(false));
    let holds = is_held.clone();
    let server = ModelServer::start(move |asked| match holds.load(Ordering::SeqCst) {
        true => Say::Stall("…".into()),
        false => obedient(asked),
    });
    let project = project(&server, ONE);
    report(&project, "", 0);
    is_held.store(true, Ordering::SeqCst);
    let mut run = project.command("run s.yaml").stderr(Stdio::null()).spawn().unwrap();
    server.wait_for_requests(2 + 1);
    let pruned = project.etude("prune --keep 0");
    run.kill().and_then(|()| run.wait()).unwrap();
    pruned.exits(0).says("Deleted 1 run.");
    is_held.store(false, Ordering::SeqCst);
    report(&project, "--resume latest", 0);
    project.etude("prune --keep 0").exits(0).says("Deleted 1 run.");
}

#[test]
fn an_unreadable_header_affects_that_run_alone() {
    let server = ModelServer::start(obedient);
    let project = project(&server, ONE);
    let [bad, good] = [(); 2].map(|()| report(&project, "", 0)["run_id"].as_str().unwrap().to_owned());
    project.etude(&format!("promote {bad}")).exits(0);
    project.database().execute("UPDATE runs SET header = x'00' WHERE id = ?", [&bad]).unwrap();

    project.etude("runs").exits(0).says(&good).says(&bad).says("cannot be read");
    for command in [format!("show {bad}"), "run s.yaml --baseline".into()] {
        let refused = project.etude(&command).exits(2).says(&format!("run {bad} cannot be read"));
        assert!(!refused.stderr.contains("move it aside"));
    }
    report(&project, "", 0);
    project.etude(&format!("promote {good}")).exits(0);
    project.etude("prune --keep 1").exits(0).says("Deleted 1 run.");
    assert_eq!(listed(&project).len(), 2);
}

#[test]
fn showing_one_scenario_reads_no_other() {
    let server = ModelServer::start(obedient);
    let project =
        project(&server, "defaults: {max_words: 9}\nscenarios: [{id: a, turns: [one]}, {id: ab, turns: [two]}]");
    report(&project, "", 0);
    project.database().execute("UPDATE conversations SET result = x'00' WHERE scenario_id = 'ab'", []).unwrap();
    project.etude("show latest").exits(2).says("cannot be read");
    project.etude("show latest --only a").exits(0).says("one").says("1/1 passed");
    project.etude("show latest --only b").exits(2).says("has no conversation of b");
}

#[test]
fn a_regrade_reports_only_what_it_spent() {
    let server = ModelServer::start(|asked| match asked.model() {
        "judge" => Say::text(asked.grades("yes")),
        _ => obedient(asked),
    });
    let project = project(&server, "scenarios: [{id: a, turns: [lookup A-1], objective: Help.}]");
    let prices = "prices: {openai/agent: {input: 100, output: 0}, openai/judge: {input: 100, output: 0}}";
    std::fs::create_dir(project.home())
        .and_then(|()| std::fs::write(project.home().join("config.yaml"), prices))
        .unwrap();
    let spent = |report: &Value| json!([report["summary"]["total_cost_cents"], report["summary"]["total_tokens"]]);
    let played = report(&project, "", 0);
    assert_eq!(spent(&played), json!([3.0, 360]));

    project.etude("regrade latest s.yaml -o again.json").exits(0);
    for run in ["latest", "again.json"] {
        let regraded = project.etude(&format!("show {run} --format json")).json();
        assert_eq!((spent(&regraded), &regraded["regrades"]), (json!([1.0, 120]), &played["run_id"]));
    }
}

#[cfg(target_os = "linux")]
mod full_disk {
    use super::*;

    /// Runs `script` with 3 MB of a disk of its own at `disk/`, which holds the store. `fill` takes what is free.
    /// `None` where the system allows no such mount.
    fn on_a_small_disk(project: &Project, script: &str) -> Option<support::Outcome> {
        let attempt = |script: &str| {
            let script = format!(
                "mkdir -p disk; mount -t tmpfs -o size=3m tmpfs disk; export ETUDE_HOME=$PWD/disk/home
                 fill() {{ cat /dev/zero >> disk/filler 2> /dev/null || true; }}
                 {script}"
            );
            project.shell(&["unshare", "--map-root-user", "--mount"], &script)
        };
        let is_possible = attempt("true").code == 0;
        is_possible.then(|| attempt(script)).or_else(|| {
            eprintln!("skipped: `unshare` cannot mount a disk here");
            None
        })
    }

    #[test]
    fn runs_can_be_read_and_pruned() {
        let project = Project::new();
        project.write("old.jsonl", log((0..200).map(|seed| noise(seed, 2500))));
        project.write("new.jsonl", log(["It is the newest.".into()]));
        let script = "etude import old.jsonl --suite s > /dev/null; etude import new.jsonl --suite s > /dev/null
            fill; etude show latest
            fill; etude prune --keep 1
            head -n 50 old.jsonl > some.jsonl; etude import some.jsonl";
        let Some(outcome) = on_a_small_disk(&project, script) else { return };
        outcome.exits(0).says("It is the newest.").says("Deleted 1 run.").says("50 ungraded");
    }

    #[test]
    fn a_store_that_a_run_has_filled_can_be_pruned() {
        let seed = std::sync::atomic::AtomicU64::new(0);
        let server = ModelServer::start(move |_| Say::text(noise(seed.fetch_add(1, Ordering::SeqCst), 20_000)));
        let project = project(&server, "repeats: 400\nscenarios: [{id: a, turns: [hi, ho], max_words: 9}]");
        let script = "etude run s.yaml || true
            fill; etude prune --keep 0
            etude run s.yaml --repeats 1";
        let Some(outcome) = on_a_small_disk(&project, script) else { return };
        outcome.exits(0).says("Is the disk full?").says("Deleted 1 run.");
    }

    #[test]
    fn the_previous_report_is_kept() {
        let project = Project::new();
        project.write("log.jsonl", log([noise(0, 50_000)]));
        let script = "etude import log.jsonl > /dev/null; echo the previous report > disk/report.json
            etude() { fill; ETUDE_HOME=home \"$ETUDE\" \"$@\"; }
            etude import log.jsonl -o disk/report.json || true; cat disk/report.json; ls -A disk";
        let Some(outcome) = on_a_small_disk(&project, script) else { return };
        let outcome = outcome.exits(0).says("cannot write disk/report.json");
        assert_eq!(outcome.stdout, "the previous report\nfiller\nhome\nreport.json\n");
    }
}
