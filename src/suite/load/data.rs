//! The user's own data (arguments, state, results, variables and schemas) as JSON.

use serde_json::{Map, Number, Value};

use super::reader::{Reader, VALUE_BYTES, suggest};
use crate::suite::tree::{Kind, Node};
use crate::suite::{Tool, Vars};

/// The schema of data about which nothing is known.
pub const ANY: &Value = &Value::Null;

impl<'r> Reader<'r> {
    /// Where YAML leaves a value's type open, `schema` settles it.
    pub fn data(self, node: &Node, schema: &Value) -> Option<Value> {
        self.shaped(node, Shape { schema, root: schema })
    }

    pub fn object(self, node: &Node, schema: &Value) -> Option<Map<String, Value>> {
        match self.data(node, schema)? {
            Value::Object(map) => Some(map),
            _ => self.expected(node, "a mapping", "write `key: value` pairs, with a space after each colon"),
        }
    }

    /// Arguments to match. One that the tool does not take would never match, so it is refused.
    pub fn arguments(self, node: &Node, tool: Option<&Tool>) -> Option<Map<String, Value>> {
        let schema = tool.map_or(ANY, |tool| &tool.parameters);
        let is_open = ["additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref", "if"]
            .iter()
            .any(|keyword| schema.get(keyword).is_some_and(|value| value != false));
        if let (Some(tool), Some(known)) = (tool, schema["properties"].as_object())
            && !is_open
            && !known.is_empty()
        {
            for entry @ [key, _] in node.entries() {
                if !known.contains_key(key.name()) && self.is_whole_entry(entry) {
                    let help = suggest(key.name(), known.keys().map(String::as_str));
                    self.report(key, format!("`{}` has no argument `{}`", tool.name, key.name()), help);
                }
            }
        }
        self.object(node, schema)
    }

    fn shaped(self, node: &Node, shape: Shape) -> Option<Value> {
        self.spend(node, 0)?;
        match &node.kind {
            Kind::List(items) => Some(items.iter().filter_map(|item| self.shaped(item, shape.items())).collect()),
            Kind::Map(entries) => {
                let entries = entries.iter().filter(|entry| self.is_whole_entry(entry)).filter_map(|[key, value]| {
                    self.spend(key, key.name().len())?;
                    Some((key.name().to_owned(), self.shaped(value, shape.property(key.name()))?))
                });
                Some(Value::Object(entries.collect()))
            }
            Kind::Plain(text) | Kind::Quoted(text) => {
                let filled = self.fill(node, text)?;
                let alone = text.strip_prefix("{{").and_then(|rest| self.vars.get(rest.strip_suffix("}}")?.trim()));
                let value = match (alone, &node.kind) {
                    (Some(value), _) => shape.settle(value.clone(), filled),
                    (None, Kind::Plain(_)) => shape.settle(plain_value(&filled), filled),
                    (None, _) => filled.into(),
                };
                if value.is_string() || text.is_empty() {
                    self.uncut(node)?;
                }
                Some(value)
            }
        }
    }

    /// Adds the variables of `node` to `vars`. A number keeps its spelling, since it will be pasted into text.
    pub fn add_vars(self, node: &'r Node<'r>, vars: &mut Vars) {
        for entry @ [key, value] in self.entries(node, "variables") {
            let read = match self.data(value, ANY).filter(|_| self.is_whole_entry(entry)) {
                Some(read)
                    if value.plain().is_some_and(|text| !read.is_string() && read.to_string().as_str() != text) =>
                {
                    value.name().into()
                }
                Some(read) => read,
                None => continue,
            };
            vars.insert(key.name().into(), read);
        }
    }
}

/// The part of a schema that describes one value.
#[derive(Clone, Copy)]
struct Shape<'s> {
    schema: &'s Value,
    root: &'s Value,
}

impl<'s> Shape<'s> {
    /// The first answer from this schema or from one that it refers to.
    fn find<T>(self, depth: u8, pick: &impl Fn(&'s Value) -> Option<T>) -> Option<T> {
        let schema = self.schema.as_object()?;
        pick(self.schema).or_else(|| {
            let referred = self.schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
            let options = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
            let mut others = referred.into_iter().chain(options.flatten().take(16));
            others.find_map(|schema| Self { schema, ..self }.find(depth.checked_sub(1)?, pick))
        })
    }

    fn property(self, name: &str) -> Self {
        let pick = |schema: &'s Value| schema["properties"].get(name).or(schema.get("additionalProperties"));
        Self { schema: self.find(3, &pick).unwrap_or(ANY), ..self }
    }

    fn items(self) -> Self {
        Self { schema: self.find(3, &|schema| schema.get("items")).unwrap_or(ANY), ..self }
    }

    fn allows(self, kind: &str) -> bool {
        let names = |types: &Value| types == kind || types.as_array().is_some_and(|all| all.iter().any(|t| t == kind));
        self.find(3, &|schema| names(&schema["type"]).then_some(())).is_some()
    }

    /// Turns YAML's `guess` at the text `written` into the type that is wanted here.
    fn settle(self, guess: Value, written: String) -> Value {
        let numeric = || self.allows("number") || self.allows("integer");
        match &guess {
            Value::Number(_) if self.allows("string") && !numeric() => written.into(),
            Value::Bool(_) if self.allows("string") && !self.allows("boolean") => written.into(),
            Value::String(_) if self.allows("string") => guess,
            Value::String(_) if numeric() => {
                number(written.trim_start_matches(['0', '+'])).map_or(guess, Value::Number)
            }
            Value::String(_) if self.allows("boolean") => boolean(&written).map_or(guess, Value::Bool),
            _ => guess,
        }
    }
}

/// What an unquoted scalar means when nothing says. Only JSON's numbers are numbers, so `00123` stays text.
pub fn plain_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '.')) {
        return None;
    }
    let number: Number = if text.starts_with('.') { format!("0{text}").parse() } else { text.parse() }.ok()?;
    // A whole number too long for 64 bits is an id, which rounding would spoil.
    (!number.is_f64() || text.contains(['.', 'e', 'E'])).then_some(number)
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Roughly the memory that a copy of `value` takes.
pub fn weight(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
            _ => 0,
        }
}
