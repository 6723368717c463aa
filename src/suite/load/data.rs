//! The user's own data (arguments, state, results, variables and schemas) as JSON.

use serde_json::{Map, Value};

use super::reader::Reader;
pub use crate::suite::ANY;
use crate::suite::template::value_alone;
use crate::suite::tree::{Kind, Node};
use crate::suite::value::boolean;
use crate::suite::value::{number, plain_value};
use crate::suite::{Shape, StateFile, Vars};

impl<'r> Reader<'r> {
    /// Where YAML leaves a value's type open, `schema` settles it.
    pub fn data(self, node: &Node, schema: &Value) -> Option<Value> {
        self.shaped(node, Shape::of(schema))
    }

    pub fn object(self, node: &Node, schema: &Value) -> Option<Map<String, Value>> {
        match self.data(node, schema)? {
            Value::Object(map) => Some(map),
            _ => self.expected(node, "a mapping", "write `key: value` pairs, with a space after each colon"),
        }
    }

    pub fn shaped(self, node: &Node, shape: Shape) -> Option<Value> {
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
                let value = match (value_alone(text, self.vars), &node.kind) {
                    (Some(value), _) => as_wanted(shape, value.into_owned(), filled),
                    (None, Kind::Plain(_)) => as_wanted(shape, plain_value(&filled), filled),
                    (None, _) => filled.into(),
                };
                if value.is_string() || text.is_empty() {
                    self.uncut(node)?;
                }
                Some(value)
            }
        }
    }

    /// Its texts are data, so no variable is filled in.
    pub fn state_file(self, node: &Node) -> Option<StateFile> {
        let path = self.word(node)?;
        let place = self.dir().join(&path);
        if let Some(known) = self.load.state_files.borrow().get(&place) {
            return known.clone();
        }
        let read = self.named_file(node).and_then(|(file, text)| {
            let values = self.load.document(&file, &text, |file| match file.root.is_map() {
                true => file.object(file.root, ANY),
                false => file.expected(file.root, "a mapping", r#"give each table a name, as in {"orders": {…}}"#),
            })?;
            // A file that is only laid out anew stays the same.
            let digest = crate::text::digest(serde_json::to_vec(&values).ok()?)[..16].into();
            Some(StateFile { path: path.clone(), digest, values: Some(values.into()) })
        });
        self.load.state_files.borrow_mut().insert(place, read.clone());
        read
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

/// Turns YAML's `guess` at the text `written` into the type that is wanted here.
fn as_wanted(shape: Shape, guess: Value, written: String) -> Value {
    let numeric = || shape.names_type("number") || shape.names_type("integer");
    match &guess {
        Value::Number(_) if shape.names_type("string") && !numeric() => written.into(),
        Value::Bool(_) if shape.names_type("string") && !shape.names_type("boolean") => written.into(),
        Value::String(_) if shape.names_type("string") => guess,
        Value::String(_) if numeric() => number(written.trim_start_matches(['0', '+'])).map_or(guess, Value::Number),
        Value::String(_) if shape.names_type("boolean") => boolean(&written).map_or(guess, Value::Bool),
        _ => guess,
    }
}
