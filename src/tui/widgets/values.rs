//! JSON values for reading. The work is bounded by what is shown, however large the value.

use ratatui::text::{Line, Span};
use serde_json::Value;

use super::wrap::{Rows, hanging};
use crate::tui::theme::MUTED;

/// The start of a value on one line, in about `limit` bytes.
pub fn brief(value: &Value, limit: usize) -> String {
    let mut text = String::new();
    write_brief(value, limit, &mut text);
    text
}

fn write_brief(value: &Value, limit: usize, text: &mut String) {
    let mut write_all = |brackets: [char; 2], entries: &mut dyn Iterator<Item = (Option<&String>, &Value)>| {
        text.push(brackets[0]);
        for (index, (key, value)) in entries.enumerate() {
            text.push_str(if index == 0 { "" } else { ", " });
            if text.len() >= limit {
                text.push('…');
                break;
            }
            text.extend(key.into_iter().flat_map(|key| [&key[..key.floor_char_boundary(limit)], ": "]));
            write_brief(value, limit, text);
        }
        text.push(brackets[1]);
    };
    match value {
        Value::Object(fields) => write_all(['{', '}'], &mut fields.iter().map(|(key, value)| (Some(key), value))),
        Value::Array(items) => write_all(['[', ']'], &mut items.iter().map(|item| (None, item))),
        Value::String(words) => {
            let shown = &words[..words.floor_char_boundary(limit.saturating_sub(text.len()))];
            text.push_str(&shown.replace('\n', " "));
            text.extend((shown.len() < words.len()).then_some('…'));
        }
        scalar => text.push_str(&scalar.to_string()),
    }
}

/// A value as at most `most` rows, with a field or an item on each.
pub fn preview(value: &Value, room: usize, most: usize) -> Rows {
    let entry = |(label, value): (String, &Value)| {
        let line = Line::from(vec![Span::styled(label, MUTED), Span::raw(brief(value, room * most / 2))]);
        hanging("", line, room)
    };
    let mut rows: Rows = match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().map(|(key, value)| (format!("{key}: "), value)).flat_map(entry).take(most + 1).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| ("- ".into(), item)).flat_map(entry).take(most + 1).collect()
        }
        other => entry((String::new(), other)),
    };
    if rows.len() > most {
        rows.truncate(most - 1);
        rows.push(Line::from(Span::styled("…", MUTED)));
    }
    rows
}

/// A whole value. Text is shown as it is, and anything else as indented JSON.
pub fn in_full(value: &Value) -> String {
    value.as_str().map_or_else(|| serde_json::to_string_pretty(value).unwrap_or_default(), Into::into)
}
