//! Rewrites a schema from OpenAPI, Gemini or an older draft as the JSON Schema that its author meant.
//!
//! A schema that is already sound is left exactly as it is, so it goes to the model unchanged.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Keywords that hold a schema or a list of schemas.
pub(super) const INNER: &[&str] = &[
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "contains",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
/// Keywords that hold schemas by name.
pub(super) const NAMED: &[&str] = &["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const SNAKE_CASE: [(&str, &str); 7] = [
    ("type_", "type"),
    ("any_of", "anyOf"),
    ("min_items", "minItems"),
    ("max_items", "maxItems"),
    ("min_length", "minLength"),
    ("max_length", "maxLength"),
    ("additional_properties", "additionalProperties"),
];
const COUNTS: &[&str] = &["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"];

/// For the schemas of files and of MCP servers alike.
pub fn standard_schema(mut schema: Value) -> Value {
    let Some(root) = schema.as_object_mut() else { return schema };
    let draft = root.get("$schema").and_then(Value::as_str).unwrap_or_default();
    let has_old_tuples = ["draft-06", "draft-07", "2019-09"].iter().any(|name| draft.contains(name));
    // Any other draft is rewritten as the present one, which is what a schema without `$schema` is read as.
    if !has_old_tuples && !draft.contains("2020-12") {
        root.shift_remove("$schema");
    }
    // Arguments are always an object, and references need the root to stay where it is.
    root.shift_remove("nullable");
    rewrite(root, has_old_tuples);
    schema
}

fn rewrite(schema: &mut Schema, has_old_tuples: bool) {
    // SDKs write out every keyword that was not set, as null.
    schema.retain(|keyword, value| !value.is_null() || matches!(keyword.as_str(), "default" | "const"));
    rename(schema, "divisibleBy", "multipleOf");
    // Google's Python SDK writes keywords as it names its fields.
    for (field, keyword) in SNAKE_CASE {
        rename(schema, field, keyword);
    }
    gather_required(schema);
    rewrite_type(schema);
    rewrite_bounds(schema);
    if !has_old_tuples && schema.get("items").is_some_and(Value::is_array) {
        rename(schema, "items", "prefixItems");
        rename(schema, "additionalItems", "items");
    }
    for (keyword, value) in schema.iter_mut() {
        let inner: Vec<&mut Value> = match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => named.values_mut().collect(),
            _ if !INNER.contains(&keyword.as_str()) => continue,
            Value::Array(listed) => listed.iter_mut().collect(),
            one => vec![one],
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(|inner| rewrite(inner, has_old_tuples));
    }
    if schema.get("nullable") == Some(&Value::Bool(true)) {
        schema.shift_remove("nullable");
        allow_null(schema);
    }
}

/// Draft 3 and many tools say `required: true` on the property itself, where today its object has a list.
fn gather_required(schema: &mut Schema) {
    take_flag(schema, "required");
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    let flagged = properties.filter_map(|(name, property)| {
        take_flag(property.as_object_mut()?, "required")?.then(|| Value::from(name.as_str()))
    });
    for name in flagged.collect::<Vec<_>>() {
        if let Value::Array(required) = schema.entry("required").or_insert(json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

fn rewrite_type(schema: &mut Schema) {
    let names = match schema.get_mut("type") {
        Some(Value::Array(names)) => names.as_mut_slice(),
        Some(name) => std::slice::from_mut(name),
        None => return,
    };
    for name in names.iter_mut() {
        if let Value::String(name) = name {
            *name = name.trim().to_ascii_lowercase();
            // BFCL names types as Python and Java do.
            let standard = match name.as_str() {
                "dict" | "hashmap" => "object",
                "float" | "double" => "number",
                "long" => "integer",
                "tuple" | "arraylist" => "array",
                "char" => "string",
                _ => continue,
            };
            *name = standard.into();
        }
    }
    if names.iter().any(|name| name == "any" || name == "type_unspecified") {
        schema.shift_remove("type");
    } else if names.iter().all(|name| name == "integer" || name == "number") {
        // Gemini lists the choices of a number as strings.
        schema.get_mut("enum").and_then(Value::as_array_mut).into_iter().flatten().for_each(unquote_number);
    }
}

fn rewrite_bounds(schema: &mut Schema) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if take_flag(schema, flag) == Some(true) {
            rename(schema, bound, flag);
        }
    }
    // Gemini writes these as strings too.
    let counts = schema.iter_mut().filter(|(keyword, _)| COUNTS.contains(&keyword.as_str()));
    counts.for_each(|(_, count)| unquote_number(count));
}

fn allow_null(schema: &mut Schema) {
    // Each of these could refuse null whatever `type` says.
    if ["$ref", "allOf", "anyOf", "oneOf", "const", "not"].iter().any(|keyword| schema.contains_key(*keyword)) {
        let is_note = |(keyword, _): &(String, Value)| matches!(keyword.as_str(), "title" | "description" | "default");
        let (notes, rules): (Schema, Schema) = std::mem::take(schema).into_iter().partition(is_note);
        *schema = notes;
        schema.insert("anyOf".into(), json!([rules, {"type": "null"}]));
        return;
    }
    for (keyword, nothing) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(keyword) {
            Some(Value::Array(choices)) if !choices.contains(&nothing) => choices.push(nothing),
            Some(one) if one.is_string() && *one != nothing => *one = json!([one.take(), nothing]),
            _ => {}
        }
    }
}

/// Removes the keyword if it holds true or false.
fn take_flag(schema: &mut Schema, keyword: &str) -> Option<bool> {
    let flag = schema.get(keyword)?.as_bool()?;
    schema.shift_remove(keyword);
    Some(flag)
}

fn rename(schema: &mut Schema, old: &str, new: &str) {
    if let Some(value) = schema.shift_remove(old) {
        schema.insert(new.into(), value);
    }
}

fn unquote_number(value: &mut Value) {
    if let Some(number) = value.as_str().and_then(|text| text.parse().ok()) {
        *value = Value::Number(number);
    }
}
