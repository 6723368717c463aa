//! The conditions of a Jinja prompt. Jinja takes any text for true and any unknown name for false, and says nothing.

use std::ops::Range;
use std::sync::LazyLock;

use minijinja::Value;
use regex::Regex;

use super::template::{between, statements, words};

pub(super) const FILTER: &str = "yes_or_no";

/// How people write no, and how Excel writes FALSE in the usual languages.
const NO: [&str; 11] = ["no", "n", "false", "off", "0", "nein", "non", "falsch", "faux", "falso", "onwaar"];

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'|\w+(?:\.\w+|\[[^\[\]]*\])*|\S"#).expect("it is a pattern"));

pub(super) fn yes_or_no(value: Value) -> Value {
    let means_no = value.as_str().is_some_and(|text| NO.iter().any(|no| text.trim().eq_ignore_ascii_case(no)));
    if means_no { false.into() } else { value }
}

/// What is inside each tag and each `{{ … }}`, in order, except in a `raw` block.
fn code(text: &str) -> Vec<Range<usize>> {
    let mut tags: Vec<_> = statements(text).chain(between(text, "{{", "}}")).collect();
    tags.sort_by_key(|tag| tag.start);
    let mut is_raw = false;
    tags.retain(|tag| {
        match words(&text[tag.clone()]).next().filter(|_| text[tag.start..].starts_with("{%")) {
            Some("raw") => is_raw = true,
            Some("endraw") => is_raw = false,
            _ => {}
        }
        !is_raw
    });
    let inside = |tag: Range<usize>| {
        let start = tag.start + 2;
        start..start + text[start..tag.end - 2].trim_end_matches(['-', '+']).len()
    };
    tags.into_iter().map(inside).collect()
}

/// `text` with [`FILTER`] after each value that is a condition by itself. One that is printed or compared stays text.
pub(super) fn with_filter(text: &str) -> String {
    let mut ends = Vec::new();
    for span in code(text) {
        let mut tokens = TOKEN.find_iter(&text[span.clone()]).peekable();
        let (mut is_condition, mut starts_operand) = (false, false);
        while let Some(token) = tokens.next() {
            match token.as_str() {
                "if" | "elif" => (is_condition, starts_operand) = (true, true),
                "else" => (is_condition, starts_operand) = (false, false),
                "and" | "or" => starts_operand = is_condition,
                "not" | "(" => {}
                operand => {
                    let is_alone = tokens.peek().is_none_or(|next| ["and", "or", "else", ")"].contains(&next.as_str()));
                    if std::mem::take(&mut starts_operand) && is_alone && operand != ")" {
                        ends.push(span.start + token.end());
                    }
                }
            }
        }
    }
    ends.sort_unstable();
    ends.dedup();
    let mut filtered = text.to_owned();
    ends.into_iter().rev().for_each(|end| filtered.insert_str(end, &format!("|{FILTER}")));
    filtered
}

/// The words of each condition, with the place of its tag.
pub(super) fn tested(text: &str) -> impl Iterator<Item = (usize, &str)> {
    code(text).into_iter().flat_map(move |span| {
        let start = span.start;
        words(&text[span]).skip_while(|word| !["if", "elif"].contains(word)).map(move |word| (start, word))
    })
}

/// Whether the template sets `name` itself, or says that it may have no value.
pub(super) fn provides_for(text: &str, name: &str) -> bool {
    let name = regex::escape(name);
    let guard = r"(\s+is\s+(not\s+)?(un)?defined|\s*\|\s*(default|d))";
    Regex::new(&format!(r"\b{name}{guard}\b|\{{%[-+]?\s*set\s+{name}\b")).is_ok_and(|it| it.is_match(text))
}
