//! Reads a JSON Schema as its author meant it.

use serde_json::{Value, json};

use super::data::ANY;
use super::reader::{Reader, suggest};
use crate::suite::tree::Node;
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

    /// A JSON Schema, in which `type: null`, `required: id` and `enum: [1, 2]` for a string mean what they seem to.
    pub fn schema(self, node: &Node) -> Option<Value> {
        if !node.is_map() {
            return self.data(node, &serde_json::json!({"type": "boolean"}));
        }
        let text = serde_json::json!({"type": "string", "items": {"type": "string"}});
        let own_type = node.get("type").and_then(|kind| self.data(kind, ANY));
        let own = serde_json::json!({"type": own_type, "items": {"type": own_type}});
        let entries = node.entries().iter().filter(|entry| self.is_whole_entry(entry)).filter_map(|[key, value]| {
            let read = match key.name() {
                "type" if value.is_list() => value.items().iter().map(Node::name).collect(),
                "type" => value.name().into(),
                "description" | "title" | "pattern" | "format" => self.data(value, &text)?,
                "required" => value.items().iter().filter_map(|name| self.data(name, &text)).collect(),
                "enum" | "const" | "default" => self.data(value, &own)?,
                "properties" | "$defs" | "definitions" if value.is_map() || value.is_null() => {
                    let named =
                        value.entries().iter().filter_map(|[name, item]| Some((name.name(), self.schema(item)?)));
                    named.collect()
                }
                "anyOf" | "oneOf" | "allOf" => value.items().iter().filter_map(|item| self.schema(item)).collect(),
                "items" | "additionalProperties" | "uniqueItems" => self.schema(value)?,
                _ => self.data(value, ANY)?,
            };
            Some((key.name(), read))
        });
        Some(entries.collect())
    }
}
