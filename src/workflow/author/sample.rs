//! As much of a sandbox as the author needs to see.

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::suite::MockRule;
use crate::suite::template::strings;
use crate::text::excerpt;
use crate::transcript::State;

/// In characters.
const MOST_STATE: usize = 16_000;
const MOST_OF_A_RULE: usize = 600;
const RULES_OF_A_TOOL: usize = 6;
/// A larger mapping or list is taken for a table.
const SMALL: usize = 20;
const UNNAMED_RECORDS: usize = 2;
const MOST_RECORDS: usize = 6;

/// Of each table, the records that `wanted` names, a few from position `from` on, and those that these refer to.
pub fn state_sample(state: &State, wanted: &Value, from: usize) -> String {
    let mut ids: IndexSet<String> = strings(wanted).into_iter().map(Into::into).collect();
    let mut sample = State::new();
    for _ in 0..2 {
        sample = state.iter().map(|(name, table)| (name.clone(), records(table, &ids, from))).collect();
        ids.extend(sample.values().flat_map(strings).map(Into::into));
    }
    if sample.is_empty() { String::new() } else { excerpt(&Value::from(sample).to_string(), MOST_STATE) }
}

fn records(table: &Value, ids: &IndexSet<String>, from: usize) -> Value {
    match table {
        Value::Object(records) if records.len() > SMALL => {
            let named = ids.iter().filter_map(|id| records.get_key_value(id)).take(MOST_RECORDS);
            named
                .chain(records.iter().skip(from % records.len()).take(UNNAMED_RECORDS))
                .map(|(id, record)| (id, record.clone()))
                .collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, field)| (name, records(field, ids, from))).collect(),
        Value::Array(records) if records.len() > SMALL => records[..MOST_RECORDS].into(),
        other => other.clone(),
    }
}

/// A line for each of the first few rules of each tool.
pub fn mocks_sample<'a>(mocks: impl IntoIterator<Item = (&'a String, &'a Vec<MockRule>)>) -> String {
    let lines = mocks.into_iter().flat_map(|(tool, rules)| {
        rules.iter().take(RULES_OF_A_TOOL).map(move |rule| {
            let mut rule = json!(MockRule { filled_by: None, ..rule.clone() });
            rule.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            format!("{tool}: {}", excerpt(&rule.to_string(), MOST_OF_A_RULE))
        })
    });
    lines.collect::<Vec<_>>().join("\n")
}
