//! JSON Schemas that give editors completion and help. They check shapes; the loader checks the rest.

use heck::ToLowerCamelCase;
use serde_json::{Map, Value, json};

use super::keys::{Holds, Key, MAPPINGS};

pub fn suite_schema() -> Value {
    document("suite")
}

pub fn agent_schema() -> Value {
    document("agent")
}

fn document(kind: &str) -> Value {
    let mut definitions = Map::new();
    define(kind, &mut definitions);
    definitions[kind]["patternProperties"] = json!({"^(x-|\\$schema$)": {}});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": format!("Etude {kind}"),
        "allOf": [{"$ref": format!("#/definitions/{kind}")}],
        "definitions": definitions,
    })
}

fn define(kind: &str, definitions: &mut Map<String, Value>) {
    if definitions.contains_key(kind) {
        return;
    }
    // Reserved first, since a tool may hold a tool.
    definitions.insert(kind.into(), Value::Null);
    let groups = MAPPINGS.iter().filter(|(name, _)| *name == kind).flat_map(|(_, groups)| *groups);
    let mut properties = Map::new();
    for Key(name, holds, about) in groups.copied().flatten() {
        let mut schema = describe(*holds, definitions);
        schema["description"] = (*about).into();
        properties.insert((*name).into(), schema);
        let alias = json!({"$ref": format!("#/definitions/{kind}/properties/{name}")});
        if !name.starts_with('_') {
            properties.entry(name.to_lower_camel_case()).or_insert(alias);
        }
    }
    definitions[kind] = json!({"type": "object", "properties": properties, "additionalProperties": false});
}

fn describe(holds: Holds, definitions: &mut Map<String, Value>) -> Value {
    match holds {
        // An editor reads an unquoted 1.50 as a number, and `yes` or a variable as a string.
        Holds::Text => json!({"type": ["string", "number", "boolean"]}),
        Holds::Flag => json!({"type": ["boolean", "string"]}),
        Holds::Number => json!({"type": ["number", "string"]}),
        Holds::Anything => json!({}),
        Holds::Data => json!({"type": ["object", "null"]}),
        Holds::Choice(choices) => json!({"enum": choices}),
        Holds::Mapping(kind) => {
            define(kind, definitions);
            json!({"allOf": [{"$ref": format!("#/definitions/{kind}")}]})
        }
        Holds::List(item) => {
            let item = describe(*item, definitions);
            json!({"anyOf": [{"type": "array", "items": item}, item]})
        }
        Holds::Named(item) => json!({"type": "object", "additionalProperties": describe(*item, definitions)}),
        Holds::Either(one, other) => json!({"anyOf": [describe(*one, definitions), describe(*other, definitions)]}),
    }
}
