//! What a JSON Schema says about one value: its types, its default and its parts.

use serde_json::Value;

/// The schema of data about which nothing is known.
pub const ANY: &Value = &Value::Null;
/// How many references and alternatives are followed, so that a schema that refers to itself ends.
const DEPTH: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Shape<'s> {
    schema: &'s Value,
    root: &'s Value,
}

impl<'s> Shape<'s> {
    pub fn of(schema: &'s Value) -> Self {
        Self { schema, root: schema }
    }

    pub fn property(self, name: &str) -> Self {
        let pick = |schema: &'s Value| schema["properties"].get(name).or(schema.get("additionalProperties"));
        Self { schema: self.find(DEPTH, &pick).unwrap_or(ANY), ..self }
    }

    pub fn items(self) -> Self {
        Self { schema: self.find(DEPTH, &|schema| schema.get("items")).unwrap_or(ANY), ..self }
    }

    pub fn is_unknown(self) -> bool {
        !self.schema.is_object()
    }

    /// What the tool uses when the argument is left out.
    pub fn default(self) -> Option<&'s Value> {
        self.find(DEPTH, &|schema| schema.get("default"))
    }

    /// The values of an `enum`.
    pub fn choices(self) -> &'s [Value] {
        self.sole().and_then(|schema| schema["enum"].as_array()).map_or(&[], Vec::as_slice)
    }

    /// The names of an object's properties, if it can have no others.
    pub fn closed_properties(self) -> Option<impl Iterator<Item = &'s str> + Clone> {
        let schema = self.sole()?;
        let opens = |keyword| schema.get(keyword).is_some_and(|value| value != false);
        let is_open = ["additionalProperties", "patternProperties", "if"].into_iter().any(opens);
        let known = schema["properties"].as_object().filter(|known| !is_open && !known.is_empty())?;
        Some(known.keys().map(String::as_str))
    }

    /// Some alternative has this type.
    pub fn names_type(self, kind: &str) -> bool {
        self.find(DEPTH, &|schema| types_of(schema).any(|named| named == kind).then_some(())).is_some()
    }

    /// The types that a value must have one of. None are listed when that is not certain.
    pub fn types(self) -> Vec<&'s str> {
        self.sole().into_iter().flat_map(types_of).collect()
    }

    /// The schema that decides, behind references and "this or null".
    fn sole(self) -> Option<&'s Value> {
        let mut schema = self.schema;
        for _ in 0..=DEPTH {
            let mut others = Self { schema, ..self }.others().filter(|other| other["type"] != "null");
            match (others.next(), others.next()) {
                (None, _) => return Some(schema),
                (Some(only), None) if schema.get("properties").is_none() => schema = only,
                _ => return None,
            }
        }
        None
    }

    fn others(self) -> impl Iterator<Item = &'s Value> {
        let referred = self.schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let options = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(move |key| self.schema.get(key)?.as_array());
        referred.into_iter().chain(options.flatten().take(16))
    }

    /// The first answer from this schema or from one that it refers to.
    fn find<T>(self, depth: u8, pick: &impl Fn(&'s Value) -> Option<T>) -> Option<T> {
        self.schema.as_object()?;
        let below = || self.others().find_map(|schema| Self { schema, ..self }.find(depth.checked_sub(1)?, pick));
        pick(self.schema).or_else(below)
    }
}

fn types_of(schema: &Value) -> impl Iterator<Item = &str> {
    let listed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    listed.iter().filter_map(Value::as_str)
}
