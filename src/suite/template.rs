//! `{{variables}}`. A declared name, or a path into one, is filled in. All other braces are text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Map, Value};

use super::LayeredState;
use super::state::Mapping;

/// A value is a string unless it was written as a plain number, boolean, list or mapping.
pub type Vars = IndexMap<String, Value>;

/// How deep variables may refer to variables, and how many bytes they may grow by in doing so.
const MAX_DEPTH: usize = 16;
const MAX_GROWTH: usize = 16 << 20;

/// A pair of double braces, which may or may not name a variable.
pub struct Placeholder<'t> {
    pub span: Range<usize>,
    pub expression: &'t str,
    /// Written `{{name|safe}}`, so that it is not escaped for its place.
    pub is_safe: bool,
}

pub fn placeholders(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let mut from = 0;
    // Setting up a search for two characters costs more than reading a short text.
    let is_doubled = move |at: usize, brace: u8| text.as_bytes().get(at + 1) == Some(&brace);
    memchr::memchr_iter(b'}', text.as_bytes()).filter_map(move |close| {
        if close < from || !is_doubled(close, b'}') {
            return None;
        }
        let start = std::mem::replace(&mut from, close + 2);
        let open = (start..close).rfind(|&at| text.as_bytes()[at] == b'{' && is_doubled(at, b'{'))?;
        let inside = text[open + 2..close].trim();
        let bare = inside.strip_suffix("safe").and_then(|rest| rest.trim_end().strip_suffix('|')).map(str::trim_end);
        Some(Placeholder { span: open..close + 2, expression: bare.unwrap_or(inside), is_safe: bare.is_some() })
    })
}

/// Each stretch from `open` to the next `close`, both included.
pub(super) fn between<'t>(text: &'t str, open: &'t str, close: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
    let mut from = 0;
    std::iter::from_fn(move || {
        let start = from + text[from..].find(open)?;
        from = start + open.len() + text[start + open.len()..].find(close)? + close.len();
        Some(start..from)
    })
}

/// Jinja's `{% … %}` tags.
pub(super) fn statements(text: &str) -> impl Iterator<Item = Range<usize>> {
    between(text, "{%", "%}")
}

/// The names and keywords in a tag, without what is quoted.
pub(super) fn words(tag: &str) -> impl Iterator<Item = &str> {
    let unquoted = tag.split(['\'', '"']).step_by(2);
    unquoted.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).filter(|word| !word.is_empty())
}

/// Whether `text` may use the variable, in `{{ … }}` or in a tag.
pub fn names(text: &str, name: &str) -> bool {
    let is_word = |tag: &str| {
        let goes_on = |c: char| c.is_alphanumeric() || c == '_';
        tag.match_indices(name)
            .any(|(at, _)| !tag[..at].ends_with(goes_on) && !tag[at + name.len()..].starts_with(goes_on))
    };
    text.contains(name) && between(text, "{{", "}}").chain(statements(text)).any(|tag| is_word(&text[tag]))
}

impl Placeholder<'_> {
    pub fn value<'v>(&self, vars: &'v Vars) -> Option<Cow<'v, Value>> {
        // A declared name need not be one that Jinja could spell, such as `order-id`.
        if let Some(value) = vars.get(self.expression) {
            return Some(Cow::Borrowed(value));
        }
        vars.get(self.root())?;
        self.follow(|name| Some(Serde(vars.get(name)?).into())).map(Cow::Owned)
    }

    /// Whether it reads a call's arguments or the state, as a mock rule may.
    pub fn is_lookup(&self) -> bool {
        ["args", "state"].contains(&self.root()) && self.is_path()
    }

    /// A variable that is declared under one of those two names wins.
    pub(super) fn look_up(&self, args: &Value, state: &LayeredState, vars: &Vars) -> Option<Value> {
        let of_call = || {
            self.follow(|name| match name {
                "args" => Some(Serde(args).into()),
                "state" => Some(state.for_templates()),
                _ => Some(Serde(vars.get(name)?).into()),
            })
        };
        self.value(vars).map(Cow::into_owned).or_else(of_call)
    }

    fn follow(&self, value_of: impl Fn(&str) -> Option<minijinja::Value>) -> Option<Value> {
        static ENGINE: LazyLock<Environment> = LazyLock::new(Environment::empty);
        let expression = ENGINE.compile_expression(Some(self.expression).filter(|_| self.is_path())?).ok()?;
        let names = expression.undeclared_variables(false).into_iter();
        let used: BTreeMap<_, _> = names.map(|name| value_of(&name).map(|it| (name, it))).collect::<Option<_>>()?;
        let value = expression.eval(used).ok().filter(|value| !value.is_undefined())?;
        value.downcast_object_ref::<Mapping>().map_or_else(|| serde_json::to_value(&value).ok(), Mapping::value)
    }

    /// The variable that a path starts from.
    pub fn root(&self) -> &str {
        self.expression.split(['.', '[', '|']).next().unwrap_or_default().trim()
    }

    /// Such as `user.name`, `items[0]` or `orders['A-1']`. Nothing is computed, so its cost is bounded.
    fn is_path(&self) -> bool {
        let mut unquoted = self.expression.split(['\'', '"']).step_by(2).flat_map(str::chars);
        self.expression.len() <= 200 && unquoted.all(|c| c.is_alphanumeric() || "_.[]".contains(c))
    }

    /// Whether its author meant a variable, rather than a piece of JSON or code.
    pub fn looks_like_a_name(&self) -> bool {
        self.expression.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && self.expression.chars().all(|c| c.is_alphanumeric() || "_-.[]'\" |".contains(c))
    }
}

/// Substitutes in one pass, so a value that holds braces stays as it is.
pub fn substitute<'a>(text: &'a str, vars: &Vars) -> Cow<'a, str> {
    substitute_escaped(text, vars, str::to_owned)
}

/// Each value goes through `escape`, unless it is marked `|safe`.
pub fn substitute_escaped<'a>(text: &'a str, vars: &Vars, escape: impl Fn(&str) -> String) -> Cow<'a, str> {
    let (mut filled, mut from) = (String::new(), 0);
    for placeholder in placeholders(text) {
        let Some(value) = placeholder.value(vars) else { continue };
        let value = value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
        filled.push_str(&text[from..placeholder.span.start]);
        filled.push_str(&if placeholder.is_safe { value } else { escape(&value).into() });
        from = placeholder.span.end;
    }
    if from == 0 { Cow::Borrowed(text) } else { Cow::Owned(filled + &text[from..]) }
}

/// The value of a text that is one variable alone, which keeps that variable's type.
pub fn value_alone<'v>(text: &str, vars: &'v Vars) -> Option<Cow<'v, Value>> {
    placeholders(text).next().filter(|first| first.span == (0..text.len()))?.value(vars)
}

/// Substitutes in every string and key of `value`.
pub fn substitute_json(value: &Value, vars: &Vars) -> Value {
    match value {
        Value::String(text) => value_alone(text, vars).map_or_else(|| substitute(text, vars).into(), Cow::into_owned),
        Value::Array(items) => items.iter().map(|item| substitute_json(item, vars)).collect(),
        Value::Object(map) => substitute_fields(map, vars).into(),
        other => other.clone(),
    }
}

pub fn substitute_fields(fields: &Map<String, Value>, vars: &Vars) -> Map<String, Value> {
    fields.iter().map(|(key, item)| (substitute(key, vars).into(), substitute_json(item, vars))).collect()
}

/// The names in `text` that `vars` gives no value.
pub fn unfilled<'t>(text: &'t str, vars: &Vars) -> impl Iterator<Item = &'t str> {
    let lacking = placeholders(text).filter(|one| one.looks_like_a_name() && one.value(vars).is_none());
    lacking.map(|placeholder| placeholder.expression)
}

/// Every string in `value`.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(map) => map.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub fn strings_and_keys(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings_and_keys).collect(),
        Value::Object(map) => map.keys().map(String::as_str).chain(map.values().flat_map(strings_and_keys)).collect(),
        other => strings(other),
    }
}

/// Later layers win, and variables that refer to variables are filled in. A circle of them stays text.
pub fn layered<'a>(layers: impl IntoIterator<Item = &'a Vars>) -> Vars {
    let mut vars: Vars = layers.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();

    let mut waiting: Vec<bool> =
        vars.values().map(|value| strings_and_keys(value).iter().any(|text| text.contains("{{"))).collect();
    let mut room = MAX_GROWTH;
    for _ in 0..MAX_DEPTH {
        for index in 0..vars.len() {
            if !waiting[index] {
                continue;
            }
            let left = strings_and_keys(&vars[index]).into_iter().flat_map(placeholders).try_fold(room, |room, one| {
                let Some(other) = vars.get_index_of(one.expression).or(vars.get_index_of(one.root())) else {
                    return Some(room);
                };
                (!waiting[other]).then(|| room.checked_sub(crate::suite::value::weight(&vars[other])))?
            });
            if let Some(left) = left {
                (vars[index], waiting[index], room) = (substitute_json(&vars[index], &vars), false, left);
            }
        }
    }
    vars
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn vars(value: Value) -> Vars {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn paths_reach_into_declared_values() {
        let vars = vars(json!({"user": {"name": "Ines", "ids": ["A-1"]}, "order-id": 7, "orders": {"A-1": true}}));
        let text = "{{ user.name }} {{order-id}} {{orders[user.ids[0]]}} {{orders['A-1']}} {{user.nmae}} {{x.y}}";
        assert_eq!(substitute(text, &vars), "Ines 7 true true {{user.nmae}} {{x.y}}");
        assert_eq!(unfilled(text, &vars).collect::<Vec<_>>(), ["user.nmae", "x.y"]);
    }

    #[test]
    fn variables_fill_each_other_but_not_in_a_circle() {
        let read = layered([&vars(json!({"a": "<{{b}}>", "b": "{{c}}!", "c": 1, "x": "{{y}}", "y": "{{x}}"}))]);
        assert_eq!(json!(read), json!({"a": "<1!>", "b": "1!", "c": 1, "x": "{{y}}", "y": "{{x}}"}));
    }

    #[test]
    fn variables_that_multiply_stop_growing() {
        let doubling = (1..60).map(|n| (format!("v{n}"), json!(format!("{{{{v{0}}}}}{{{{v{0}}}}}", n - 1))));
        let all: Vars = [("v0".into(), json!("x"))].into_iter().chain(doubling).collect();
        assert!(json!(layered([&all])).to_string().len() < 2 * MAX_GROWTH);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_without_a_declared_name_goes_out_unchanged(text in r#"(\{\{|\}\}|\{%|%\}|\{#|[{}"': a1.|*\n]){0,24}"#) {
            let vars = vars(json!({"shop": "Fernhill"}));
            let (template, expected) = (format!("{text} {{{{shop}}}} {text}\n"), format!("{text} Fernhill {text}\n"));
            prop_assert_eq!(substitute(&template, &vars), expected);
        }
    }
}
