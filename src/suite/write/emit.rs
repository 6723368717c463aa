//! Nodes as text, laid out as a person would: short things on one line, prose in blocks, quotes only where needed.

use serde_json::Value;

use crate::suite::tree::{Kind, Node};
use crate::suite::value::plain_value;

/// The longest value that goes on one line in brackets.
const SHORT: usize = 80;

pub fn node_of(value: &Value) -> Node<'_> {
    let text = |text| Node { kind: Kind::Quoted(std::borrow::Cow::Borrowed(text)), span: 0..0 };
    let kind = match value {
        Value::String(string) => return text(string),
        Value::Array(items) => Kind::List(items.iter().map(node_of).collect()),
        Value::Object(map) => Kind::Map(map.iter().map(|(key, item)| [text(key), node_of(item)]).collect()),
        other => Kind::Plain(other.to_string().into()),
    };
    Node { kind, span: 0..0 }
}

/// `key: value`, for a place `indent` columns in. The first line is not indented, and the last has no line feed.
pub fn entry(key: &str, value: &Node, indent: usize) -> String {
    let head = format!("{}:", string(key, false));
    let line = flow(value);
    let is_listing = matches!(key, "turns" | "history" | "rubric" | "tools" | "mock") && value.is_list();
    let below = format!("\n{}", " ".repeat(indent + 2));
    match &value.kind {
        Kind::Plain(_) | Kind::Quoted(_) => format!("{head} {}", scalar(value, indent)),
        _ if line.len() == 2 || (line.len() <= SHORT && !is_listing) => format!("{head} {line}"),
        Kind::List(items) => items.iter().fold(head, |text, one| text + &below + &item(one, indent + 2)),
        Kind::Map(_) => head + &below + &entries(value, indent + 2),
    }
}

/// `- value`, placed like an [`entry`].
pub fn item(value: &Node, indent: usize) -> String {
    let line = flow(value);
    let is_record = value.get("user_msg").or(value.get("turns")).or(value.get("history")).is_some();
    match &value.kind {
        Kind::Plain(_) | Kind::Quoted(_) => format!("- {}", scalar(value, indent)),
        Kind::Map(_) if line.len() > SHORT || is_record => format!("- {}", entries(value, indent + 2)),
        _ => format!("- {line}"),
    }
}

fn entries(map: &Node, indent: usize) -> String {
    let lines: Vec<_> = map.entries().iter().map(|[key, value]| entry(key.name(), value, indent)).collect();
    lines.join(&format!("\n{}", " ".repeat(indent)))
}

fn scalar(node: &Node, indent: usize) -> String {
    let Kind::Quoted(text) = &node.kind else { return flow(node) };
    let body = text.strip_suffix('\n').unwrap_or(text);
    let fits_block = text.contains('\n')
        && !body.is_empty()
        && !body.starts_with(char::is_whitespace)
        && !body.ends_with(char::is_whitespace)
        && !body.contains(|c| needs_escape(c) && !matches!(c, '\n' | '\t'));
    if !fits_block {
        return string(text, false);
    }
    let margin = " ".repeat(indent + 2);
    let lines = body.split('\n').map(|line| if line.is_empty() { "\n".into() } else { format!("\n{margin}{line}") });
    String::from(if body.len() == text.len() { "|-" } else { "|" }) + &lines.collect::<String>()
}

/// YAML on one line.
pub fn flow(node: &Node) -> String {
    match &node.kind {
        Kind::Plain(_) if node.is_null() => "null".into(),
        Kind::Plain(text) if !plain_value(text).is_string() => text.to_string(),
        Kind::Plain(text) | Kind::Quoted(text) => string(text, true),
        Kind::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Kind::Map(entries) => {
            let pairs = entries.iter().map(|[key, value]| format!("{}: {}", string(key.name(), true), flow(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

/// JSON, on several lines when `margin` says how its first line is indented. A number keeps its spelling.
pub fn json(node: &Node, margin: Option<&str>) -> String {
    let inner = margin.map(|margin| format!("{margin}{}", if margin.contains('\t') { "\t" } else { "  " }));
    let wrap = |open, parts: Vec<String>, close| match (margin, &inner) {
        (Some(margin), Some(inner)) if !parts.is_empty() => {
            format!("{open}\n{inner}{}\n{margin}{close}", parts.join(&format!(",\n{inner}")))
        }
        _ => format!("{open}{}{close}", parts.join(", ")),
    };
    let child = |node| json(node, inner.as_deref());
    match &node.kind {
        Kind::Plain(text) => match plain_value(text) {
            Value::Number(_) if !text.starts_with('.') => text.to_string(),
            Value::String(_) => double_quoted(text),
            other => other.to_string(),
        },
        Kind::Quoted(text) => double_quoted(text),
        Kind::List(items) => wrap('[', items.iter().map(child).collect(), ']'),
        Kind::Map(entries) => {
            let pairs = entries.iter().map(|[key, value]| format!("{}: {}", double_quoted(key.name()), child(value)));
            wrap('{', pairs.collect(), '}')
        }
    }
}

/// Text on one line, quoted unless every YAML reader would take it as it is.
pub fn string(text: &str, in_brackets: bool) -> String {
    let is_ambiguous = text.ends_with(|c: char| c == ':' || c.is_whitespace())
        || text.contains(needs_escape)
        || [": ", " #", "{{"].iter().any(|mark| text.contains(mark))
        || (in_brackets && text.contains([',', '[', ']', '{', '}', '?', ':']))
        || ["true", "false", "yes", "no", "on", "off", "null"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_plain = !is_ambiguous
        && text.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | '/' | '$' | '(' | '¿' | '¡'));
    let is_path = (text.starts_with("./") || text.starts_with("../"))
        && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '/' | '_' | '-'));
    if is_plain || is_path {
        text.into()
    } else if text.contains(['\\', '"']) && !text.contains(needs_escape) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        double_quoted(text)
    }
}

fn double_quoted(text: &str) -> String {
    let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    Value::from(text).to_string().chars().map(escape).collect()
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
