//! What a release stored opens whole in every later one. Each format has its files in `tests/fixtures`, which are
//! never changed: a new format adds new ones.

use etude::home::Home;
use etude::record::ConversationKey;
use etude::store::Store;
use serde_json::Value;

use super::root;
use super::support::Project;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(root().join("tests/fixtures").join(name)).unwrap()
}

/// Later versions may add fields, but keep all that was there.
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, field)| assert_keeps(&now[key], field, &format!("{path}.{key}")));
        }
        (Value::Array(items), Value::Array(old)) if items.len() == old.len() => {
            items.iter().zip(old).for_each(|(item, old)| assert_keeps(item, old, path));
        }
        _ => assert_eq!(now, then, "at {path}"),
    }
}

#[test]
fn a_report_of_format_1_reads_back_whole() {
    let (project, report) = (Project::new(), fixture("report-1.json"));
    let shown = project.write("old.json", &report).etude("show old.json --format json").exits(0).json();
    assert_keeps(&shown, &serde_json::from_str(&report).unwrap(), "");
}

/// The fixture, with what it lacks: an unfinished run, a reply, a settlement and trust.
fn with_a_store_of_schema_1() -> Project {
    let project = Project::new();
    let here = project.dir().canonicalize().unwrap();
    let dump = fixture("store-1.sql").replace("PROJECT", here.to_str().unwrap());
    let more = "INSERT INTO runs SELECT 2, 'cut-short', project, suite, origin, started_ms, snapshot,
            replace(header, id, 'cut-short') FROM runs;
        INSERT INTO turns SELECT 2, scenario_id, repeat, position, ending, turn FROM turns WHERE position = 0;
        INSERT INTO replies VALUES ('key', 4e12, 'request', 200, 'a stored reply');
        INSERT INTO settlements VALUES (2, 'old', 'a settlement');
        INSERT INTO trusted VALUES ('folder', 'program')";
    std::fs::create_dir(project.home()).unwrap();
    project.database().execute_batch(&(dump + more)).unwrap();
    project
}

fn assert_is_whole(project: &Project) {
    let report: Value = serde_json::from_str(&fixture("report-1.json")).unwrap();
    assert_keeps(&project.etude("show baseline --format json").exits(0).json(), &report, "");
    project.etude("versions").exits(0).says(report["agent_version"].as_str().unwrap());

    let store = Store::open(&Home::at(project.home())).unwrap();
    let key = ConversationKey { scenario_id: "birthday-gift".into(), repeat: 0 };
    let finished = store.transcript(report["run_id"].as_str().unwrap(), &key).unwrap();
    assert_eq!(store.transcript("cut-short", &key).unwrap(), finished.before(1));
    assert_eq!(store.reply("key", jiff::Timestamp::now()).unwrap().unwrap().body, "a stored reply");
    assert_eq!(store.settlement("old", "cut-short").unwrap().unwrap(), "a settlement");
    assert!(store.trusts("folder", "program").unwrap());
}

fn schema_of(project: &Project) -> u32 {
    project.database().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn a_store_of_schema_1_opens_whole() {
    let project = with_a_store_of_schema_1();
    assert_is_whole(&project);
    assert_eq!(schema_of(&project), 2);
    project.etude("prune --keep 0").exits(0).says("Deleted 1 run.");
    project.etude("show baseline").exits(0).says("My parcel is late.");
}

#[test]
fn a_run_that_cannot_be_read_does_not_stop_a_migration() {
    let project = with_a_store_of_schema_1();
    let spoil = "INSERT INTO snapshots VALUES ('spoilt', '{\"agent');
        UPDATE runs SET header = 'not JSON', snapshot = 'spoilt' WHERE seq = 2";
    project.database().execute_batch(spoil).unwrap();
    assert_is_whole(&project);
    project.etude("show cut-short").exits(2).says("cannot be read");
}

/// A limit on the size of files kills the process at a write of the test's choosing.
#[cfg(unix)]
#[test]
fn a_migration_that_is_killed_at_any_point_loses_nothing() {
    let mut left_behind = std::collections::BTreeSet::new();
    for blocks in (72..).step_by(48) {
        let project = with_a_store_of_schema_1();
        let outcome = project.shell(&[], &format!("ulimit -c 0; ulimit -f {blocks}; etude runs"));
        if outcome.code == 0 {
            break;
        }
        left_behind.insert(schema_of(&project));
        assert_is_whole(&project);
        assert!(blocks < 4000, "{}", outcome.stderr);
    }
    assert_eq!(left_behind, [1, 2].into(), "it was killed both before and after its commit");
}

#[test]
fn a_store_is_not_migrated_under_an_older_etude() {
    let project = with_a_store_of_schema_1();
    let older = project.database();
    older.execute_batch("PRAGMA journal_mode = WAL; SELECT count(*) FROM runs").unwrap();
    project.etude("runs").exits(2).says("Stop the older Etude");
    older.execute_batch("DELETE FROM snapshots WHERE digest = 'none'").unwrap();
    drop(older);
    assert_eq!(schema_of(&project), 1);

    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| project.etude("runs").exits(0));
        }
    });
    assert_is_whole(&project);
}

#[test]
fn a_reply_that_cannot_be_read_is_absent() {
    let project = with_a_store_of_schema_1();
    let store = Store::open(&Home::at(project.home())).unwrap();
    for body in ["'plain text'", "x'00'"] {
        project.database().execute_batch(&format!("UPDATE replies SET body = {body}")).unwrap();
        assert!(store.reply("key", jiff::Timestamp::now()).unwrap().is_none());
    }
}
