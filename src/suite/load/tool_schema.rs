//! Reads a JSON Schema as its author meant it.

use serde_json::{Value, json};

use super::data::ANY;
use super::reader::{Reader, suggest};
use crate::suite::dialects::{INNER, NAMED, standard_schema};
use crate::suite::tree::Node;
use crate::suite::value::boolean;
use crate::text::excerpt;

impl Reader<'_> {
    pub fn parameters(self, node: &Node) -> Option<Value> {
        let help = "write {type: object, properties: {order_id: {type: string}}}";
        let mut schema = self.schema(node)?;
        let Some(map) = schema.as_object_mut() else { return self.expected(node, "a JSON Schema", help) };
        if map.is_empty() {
            map.insert("properties".into(), json!({}));
        }
        if ["properties", "$ref", "anyOf", "oneOf", "allOf"].iter().any(|key| map.contains_key(*key)) {
            map.entry("type").or_insert("object".into());
        }
        if schema["type"] != "object" {
            return self.refuse(node, "a tool's parameters must be a JSON Schema of type `object`", help);
        }
        if let Err(error) = jsonschema::validator_for(&schema) {
            let pointer = error.instance_path().to_string();
            let place = pointer.split('/').fold(node, |node, step| node.get(step).unwrap_or(node));
            let types = ["string", "number", "integer", "boolean", "array", "object", "null"];
            if pointer.ends_with("/type") && place.scalar().is_some() {
                let message = format!("`{}` is not a JSON Schema type", excerpt(place.name(), 40));
                return self.refuse(place, message, suggest(place.name(), types.into_iter()));
            }
            let message = format!("this is not valid JSON Schema: {}", excerpt(&error.to_string(), 200));
            return self.refuse(place, message, "");
        }
        Some(schema)
    }

    /// A schema in any of the usual dialects, as standard JSON Schema.
    pub fn schema(self, node: &Node) -> Option<Value> {
        self.written_schema(node).map(standard_schema)
    }

    /// Settles what YAML leaves open: `type: null`, `required: id` and `enum: [1, 2]` for a string mean what they
    /// seem to.
    fn written_schema(self, node: &Node) -> Option<Value> {
        if !node.is_map() {
            return self.data(node, &serde_json::json!({"type": "boolean"}));
        }
        let text = serde_json::json!({"type": "string", "items": {"type": "string"}});
        let own_type =
            node.get("type").map_or(&[][..], Node::items).iter().map(|kind| kind.name().to_ascii_lowercase());
        let own_type: Value = own_type.collect();
        let is_property = |name: &str| node.get("properties").is_some_and(|all| all.get(name).is_some());
        let own = serde_json::json!({"type": own_type, "items": {"type": own_type}});
        let listed = |list: &Node| list.items().iter().filter_map(|item| self.written_schema(item)).collect();
        let entries = node.entries().iter().filter(|entry| self.is_whole_entry(entry)).filter_map(|[key, value]| {
            let read = match key.name() {
                "type" if value.is_list() => value.items().iter().map(Node::name).collect(),
                "type" => value.name().into(),
                "description" | "title" | "pattern" | "format" => self.data(value, &text)?,
                "required" => match boolean(value.name()).filter(|_| !is_property(value.name())) {
                    Some(flag) => flag.into(),
                    None => value.items().iter().filter_map(|name| self.data(name, &text)).collect(),
                },
                "enum" | "const" | "default" => self.data(value, &own)?,
                keyword if NAMED.contains(&keyword) && (value.is_map() || value.is_null()) => {
                    let named = value
                        .entries()
                        .iter()
                        .filter_map(|[name, item]| Some((name.name(), self.written_schema(item)?)));
                    named.collect()
                }
                "anyOf" | "oneOf" | "allOf" if !value.is_null() => listed(value),
                keyword if INNER.contains(&keyword) && value.is_list() => listed(value),
                keyword if INNER.contains(&keyword) => self.written_schema(value)?,
                "uniqueItems" | "nullable" => self.written_schema(value)?,
                _ => self.data(value, ANY)?,
            };
            Some((key.name(), read))
        });
        Some(entries.collect())
    }
}
