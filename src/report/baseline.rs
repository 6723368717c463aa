//! The baseline file: a JSON report without the conversations' words, laid out so that git shows what changed.

use anyhow::Result;
use serde_json::Value;

use super::json::{Detail, RunReport};
use crate::record::Run;
use crate::text::{Notation, inert};

const KEPT: [&str; 12] = [
    "played_in",
    "scenario_id",
    "repeat",
    "status",
    "error",
    "assertions",
    "score",
    "judge_passed",
    "criteria",
    "usage",
    "latencies_ms",
    "tools_invoked",
];

/// One run, or an array with one for each suite.
pub fn file(runs: &[Run]) -> Result<String> {
    let mut reports = runs.iter().map(slim).collect::<Result<Vec<_>>>()?;
    let whole = if reports.len() == 1 { reports.remove(0) } else { reports.into() };
    Ok(inert(&laid_out(&whole, "", 0), Notation::Json).into_owned() + "\n")
}

fn slim(run: &Run) -> Result<Value> {
    let mut report = serde_json::to_value(RunReport::new(run, Detail::Results))?;
    for result in report["results"].as_array_mut().into_iter().flatten() {
        for criterion in result["criteria"].as_array_mut().into_iter().flatten() {
            keep(criterion, &["key", "label", "score", "rule"]);
        }
        // The checks of a pass all passed. Reasons quote the conversation, so they are emptied.
        if result["status"] != "fail" {
            result["assertions"] = Value::Null;
        }
        for check in result["assertions"].as_array_mut().into_iter().flatten() {
            keep(check, &["name", "subject", "status"]);
            check["reason"] = "".into();
        }
        if let Some(message) = result["error"].get_mut("message") {
            *message = "".into();
        }
        result["error"].as_object_mut().into_iter().for_each(|error| _ = error.shift_remove("unusable_answers"));
        keep(result, &KEPT);
        // Roles that made no request.
        let usage = result["usage"].as_object_mut().into_iter();
        usage.for_each(|roles| roles.retain(|_, used| used["input_tokens"] != 0 || used["cost_cents"] != 0.0));
    }
    keep(&mut report["summary"], &["passed", "failed", "errored", "pass_rate", "mean_score"]);
    Ok(report)
}

/// Drops the other keys, and those that say nothing.
fn keep(object: &mut Value, keys: &[&str]) {
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, value| keys.contains(&&**key) && !is_empty(value)));
}

/// Each result, scenario, tool and setting gets a line.
fn laid_out(value: &Value, key: &str, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let block = |[open, close]: [char; 2], lines: Vec<String>| {
        format!("{open}\n{indent}  {}\n{indent}{close}", lines.join(&format!(",\n{indent}  ")))
    };
    match (key, value) {
        ("" | "snapshot" | "agent", Value::Object(fields)) => {
            let line =
                |(key, value): (&String, _)| format!("{}: {}", Value::from(&**key), laid_out(value, key, depth + 1));
            block(['{', '}'], fields.iter().map(line).collect())
        }
        ("", Value::Array(reports)) => {
            block(['[', ']'], reports.iter().map(|report| laid_out(report, "", depth + 1)).collect())
        }
        ("results" | "scenarios" | "tools", Value::Array(items)) if !items.is_empty() => {
            block(['[', ']'], items.iter().map(Value::to_string).collect())
        }
        _ => value.to_string(),
    }
}
