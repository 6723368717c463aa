//! What a release stored opens whole in every later one. Each format has its files in `tests/fixtures`, which are
//! never changed: a new format adds new ones.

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

#[test]
fn a_store_of_schema_1_opens_whole() {
    let project = Project::new();
    let here = project.dir().canonicalize().unwrap();
    let dump = fixture("store-1.sql").replace("PROJECT", here.to_str().unwrap());
    std::fs::create_dir(project.home()).unwrap();
    rusqlite::Connection::open(project.home().join("etude.db")).unwrap().execute_batch(&dump).unwrap();

    let report: Value = serde_json::from_str(&fixture("report-1.json")).unwrap();
    assert_keeps(&project.etude("show baseline --format json").exits(0).json(), &report, "");
    project.etude("versions").exits(0).says(report["agent_version"].as_str().unwrap());
}
