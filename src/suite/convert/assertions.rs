//! promptfoo's assertions as checks. One that no check says as strictly is left out and named.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::references::{path_of, rendered, text_in};
use super::{Conversion, Object, data_in, items, push, require, text_of};
use crate::suite::{Vars, pattern};
use crate::text::excerpt;

/// A cell under `__expected` is `type: value`, or else the whole reply.
pub fn of_cell(cell: &str) -> Value {
    const KINDS: [&str; 24] = [
        "equals",
        "contains",
        "icontains",
        "starts-with",
        "regex",
        "is-",
        "llm-rubric",
        "grade",
        "g-eval",
        "factuality",
        "model-graded",
        "similar",
        "javascript",
        "fn",
        "eval",
        "python",
        "file",
        "latency",
        "cost",
        "levenshtein",
        "rouge",
        "context-",
        "answer-relevance",
        "word-count",
    ];
    let (head, value) = cell.split_once(':').unwrap_or((cell, ""));
    let (kind, threshold) = head.trim_end_matches(')').split_once('(').unwrap_or((head, ""));
    let bare = kind.strip_prefix("not-").unwrap_or(kind);
    let is_kind = |known: &&str| bare.strip_prefix(known).is_some_and(|rest| rest.is_empty() || bare.contains('-'));
    match KINDS.iter().any(is_kind) && !kind.contains(' ') {
        true => {
            json!({"type": if kind == "grade" { "llm-rubric" } else { kind }, "value": value.trim(), "threshold": threshold.parse::<f64>().ok()})
        }
        false => json!({"type": "equals", "value": cell}),
    }
}

pub fn add(assertion: &Value, vars: &Vars, scenario: &mut Object, conversion: &mut Conversion) {
    let (id, kind) = (text_of(&scenario["id"]), text_of(&assertion["type"]));
    if kind == "assert-set" {
        if !assertion["threshold"].is_null() {
            conversion.note(&id, "Changed: every check of an `assert-set` has to pass, whatever its `threshold`");
        }
        return items(&assertion["assert"]).iter().for_each(|inner| add(inner, vars, scenario, conversion));
    }

    if assertion["weight"] == 0 {
        return conversion
            .note(&id, format!("Not carried over: `{}` with a weight of 0, which fails no test", excerpt(&kind, 40)));
    }
    match carry_over(&kind, assertion, vars, scenario, conversion) {
        Ok(change) => {
            change.into_iter().for_each(|change| conversion.note(&id, format!("Changed: {change}")));
            conversion.note_others(&id, "a check", assertion, &["type", "value", "threshold", "weight"]);
        }
        Err(error) => conversion.lose(&id, format!("the check `{}`, since {error}", excerpt(&kind, 40))),
    }
}

/// Returns how the check differs from the assertion, if it does.
fn carry_over(
    kind: &str,
    assertion: &Value,
    vars: &Vars,
    scenario: &mut Object,
    conversion: &Conversion,
) -> Result<Option<&'static str>> {
    const PHRASES: &str =
        "a phrase that ignores case also ignores markup and how a number is spelt, and has to start a word";
    let (is_negated, kind) = kind.strip_prefix("not-").map_or((false, kind), |kind| (true, kind));
    ensure!(
        !["javascript", "python", "ruby", "fn", "eval", "file"].contains(&kind),
        "it is code; a `check_command` can run yours"
    );
    ensure!(assertion["transform"].is_null(), "it reads the reply through a `transform`, which is code");
    let value = || value_of(&assertion["value"], vars, conversion);
    let text = || value().map(|value| text_of(&value)).and_then(filled);
    let list = || -> Result<Vec<String>> {
        let listed: Vec<String> = match value()? {
            Value::String(text) => text.split(',').map(|item| item.trim().into()).collect(),
            other => items(&other).iter().map(text_of).collect(),
        };
        ensure!(!listed.is_empty(), "it has no value");
        listed.into_iter().map(filled).collect()
    };
    let limit = || assertion["threshold"].as_f64().context("it has no `threshold`");
    let literal = |text: &String| regex::escape(text).replace('\n', "\\n");
    let any_of = |texts: Vec<String>| texts.iter().map(literal).collect::<Vec<_>>().join("|");
    let patterns = match (kind, is_negated) {
        ("icontains" | "icontains-any" | "icontains-all", false) => {
            let phrases = if kind == "icontains" { vec![text()?] } else { list()? };
            match kind {
                "icontains-any" => push(scenario, "must_contain_any", phrases.into()),
                _ => phrases.into_iter().for_each(|phrase| push(scenario, "must_contain", phrase.into())),
            }
            return Ok(Some(PHRASES));
        }
        ("icontains" | "icontains-any", true) => {
            for phrase in if kind == "icontains" { vec![text()?] } else { list()? } {
                // The loader takes such a phrase for a slip.
                match pattern::is_suggested_by(&phrase) || phrase.contains(['\n', ',', '$', '{']) {
                    true => push(scenario, "must_not_match", format!("(?i){}", literal(&phrase)).into()),
                    false => push(scenario, "must_not_contain", phrase.into()),
                }
            }
            return Ok(None);
        }
        // A phrase would ignore case.
        ("contains", _) => vec![literal(&text()?)],
        ("contains-any", _) => vec![any_of(list()?)],
        ("contains-all", false) => list()?.iter().map(literal).collect(),
        ("starts-with", _) => vec![format!("^{}", literal(&text()?))],
        ("equals", false) if assertion["value"].is_object() || assertion["value"].is_array() => {
            push(scenario, "reply_json", json!({"schema": {"const": value()?}}));
            return Ok(None);
        }
        ("equals", _) if !assertion["value"].is_object() => vec![format!("^{}$", literal(&text()?.trim().into()))],
        ("regex", _) => vec![text()?],
        ("is-json", false) => {
            let schema = Some(value()?).filter(|schema| !schema.is_null() && schema != "").unwrap_or(json!({}));
            ensure!(schema.is_object(), "its schema is not a mapping");
            push(scenario, "reply_json", if schema == json!({}) { true.into() } else { json!({"schema": schema}) });
            return Ok(None);
        }
        ("latency", false) => return at_most(scenario, "max_latency_ms", limit()?.floor()),
        ("cost", false) => return at_most(scenario, "max_cost_cents", (limit()? * 1e8).round() / 1e6),
        ("llm-rubric" | "g-eval" | "model-graded-closedqa" | "factuality" | "model-graded-factuality", _) => {
            ensure!(!items(&assertion["value"]).is_empty(), "it has no value");
            for wanted in items(&value()?).iter().map(text_of).map(filled).collect::<Result<Vec<_>>>()? {
                let lead = match (kind.ends_with("factuality"), is_negated) {
                    (true, false) => "The reply agrees with these facts: ",
                    (true, true) => "The reply disagrees with these facts: ",
                    (false, true) => "The reply does not meet this: ",
                    (false, false) => "",
                };
                require(scenario, &format!("{lead}{wanted}"), format!("{lead}{wanted}"));
            }

            return Ok(limit().is_ok().then_some("a rubric is held to the suite's `threshold`, and not to its own"));
        }
        _ => bail!("Etude has no such check"),
    };
    if let Some(fault) = patterns.iter().find_map(|pattern| pattern::fault(pattern)) {
        bail!("{}", excerpt(&fault, 160));
    }
    let key = if is_negated { "must_not_match" } else { "must_match" };
    patterns.into_iter().for_each(|pattern| push(scenario, key, pattern.into()));
    Ok((!is_negated && kind != "equals").then_some("a pattern also finds its words through markup, such as bold type"))
}

fn filled(text: String) -> Result<String> {
    ensure!(!text.trim().is_empty(), "it has no value");
    Ok(text)
}

/// Of two limits, the lower one holds.
fn at_most(scenario: &mut Object, key: &str, limit: f64) -> Result<Option<&'static str>> {
    let limit = scenario.get(key).and_then(Value::as_f64).map_or(limit, |other| other.min(limit));
    scenario.insert(key.into(), if limit.fract() == 0.0 { json!(limit as u64) } else { json!(limit) });
    Ok(None)
}

fn value_of(value: &Value, vars: &Vars, conversion: &Conversion) -> Result<Value> {
    match value {
        Value::String(text) if text.starts_with("file://") => match path_of(text, &conversion.dir)? {
            path if crate::suite::load::is_data_file(&path) => data_in(&path),
            path => Ok(rendered(text_in(&path)?.trim(), vars)?.into()),
        },
        Value::String(text) => Ok(rendered(text, vars)?.into()),
        Value::Array(items) => items.iter().map(|item| value_of(item, vars, conversion)).collect(),
        other => Ok(other.clone()),
    }
}
