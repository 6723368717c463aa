//! The operations of an OpenAPI or Swagger file, as tools. Its servers are never read, so no tool can run for real.

use serde_json::{Map, Value, json};

use super::items;

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "patch", "head", "options", "trace"];
/// How many references are written out in one tool. The rest go under `$defs`, which some models follow less well.
const MAX_INLINED: usize = 100;
const MAX_DEPTH: usize = 40;

pub struct Operation {
    /// Such as `GET /rooms/{id}`.
    pub route: String,
    pub name: String,
    pub description: String,
    /// A schema in OpenAPI's dialect, or why there is none.
    pub parameters: Result<Value, String>,
}

pub fn operations(file: &Value) -> Vec<Operation> {
    let mut found = Vec::new();
    for (path, item) in file["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-")) {
        let item = match resolved(file, item) {
            Ok(item) => item,
            Err(problem) => {
                let (route, name, description) = (path.clone(), tool_name(path), String::new());
                found.push(Operation { route, name, description, parameters: Err(problem) });
                continue;
            }
        };
        for (method, operation) in item.as_object().into_iter().flatten().filter(|it| METHODS.contains(&&**it.0)) {
            let mut texts: Vec<&str> =
                ["summary", "description"].iter().filter_map(|key| operation[key].as_str()).map(str::trim).collect();
            texts.dedup();
            found.push(Operation {
                route: format!("{} {path}", method.to_uppercase()),
                name: tool_name(operation["operationId"].as_str().unwrap_or(&format!("{method} {path}"))),
                description: texts.join("\n\n").trim().into(),
                parameters: arguments(file, item, operation),
            });
        }
    }
    found
}

fn tool_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-' | '.'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").chars().take(128).collect()
}

fn resolved<'v>(file: &'v Value, mut value: &'v Value) -> Result<&'v Value, String> {
    for _ in 0..MAX_DEPTH {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = target(file, reference)?;
    }
    Err("its references go in a circle".into())
}

fn target<'v>(file: &'v Value, reference: &str) -> Result<&'v Value, String> {
    let pointer = reference
        .strip_prefix('#')
        .ok_or_else(|| format!("`{reference}` is in another file; bundle the API into one file first"))?;
    let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
    file.pointer(&pointer).ok_or_else(|| format!("`{reference}` leads nowhere"))
}

/// One object of its parameters and of the fields of its body.
fn arguments(file: &Value, item: &Value, operation: &Value) -> Result<Value, String> {
    let mut schemas = Schemas { file, open: Vec::new(), inlined: 0, left: Vec::new() };
    let mut listed = indexmap::IndexMap::new();
    for parameter in items(&item["parameters"]).iter().chain(items(&operation["parameters"])) {
        let parameter = resolved(file, parameter)?;
        let name = parameter["name"].as_str().ok_or("one of its parameters has no `name`")?;
        listed.insert((name, parameter["in"].as_str().unwrap_or("query")), parameter);
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    let mut body = Some(resolved(file, &operation["requestBody"])?).filter(|body| !body.is_null());
    for ((name, place), parameter) in listed {
        match place {
            "body" => body = Some(parameter),
            // The program that makes the request sets these, and a model knows nothing of them.
            "header" | "cookie" => {}
            _ => {
                let name = if properties.contains_key(name) { format!("{name}_{place}") } else { name.into() };
                if parameter["required"] == true || place == "path" {
                    required.push(json!(name));
                }
                properties.insert(name, schemas.of_parameter(parameter)?);
            }
        }
    }
    if let Some(body) = body {
        let schema = schemas.of_parameter(body)?;
        match fields_of(&schema).filter(|(fields, _)| fields.keys().all(|name| !properties.contains_key(name))) {
            Some((fields, needed)) if !fields.is_empty() => {
                properties.extend(fields);
                required.extend(needed);
            }
            _ => {
                let name = if properties.contains_key("body") { "request_body" } else { "body" };
                required.extend((body["required"] == true).then(|| json!(name)));
                properties.insert(name.into(), schema);
            }
        }
    }
    let required = Vec::from_iter(indexmap::IndexSet::<Value>::from_iter(required));
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    let mut done = 0;
    while let Some(reference) = schemas.left.get(done).cloned() {
        schemas.inlined = MAX_INLINED;
        schema["$defs"][definition_name(&reference)] = schemas.copy(target(file, &reference)?, 0)?;
        done += 1;
    }
    Ok(schema)
}

/// The properties of a plain object and those that it requires, with the parts of an `allOf` put together.
fn fields_of(schema: &Value) -> Option<(Map<String, Value>, Vec<Value>)> {
    let is_open = schema.get("additionalProperties").is_some_and(|more| more != false);
    let has_choices = ["oneOf", "anyOf", "$ref"].iter().any(|keyword| schema.get(keyword).is_some());
    if is_open || has_choices || schema.get("type").is_some_and(|kind| kind != "object") {
        return None;
    }
    let mut fields = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    for part in items(&schema["allOf"]) {
        let (more, needed) = fields_of(part)?;
        fields.extend(more);
        required.extend(needed);
    }
    Some((fields, required))
}

fn definition_name(reference: &str) -> String {
    tool_name(reference.trim_start_matches("#/components/schemas/").trim_start_matches("#/definitions/"))
}

/// Copies the schemas of one operation out of the file.
struct Schemas<'v> {
    file: &'v Value,
    /// The references that are being written out.
    open: Vec<&'v str>,
    inlined: usize,
    /// The references that have to go under `$defs`.
    left: Vec<String>,
}

impl<'v> Schemas<'v> {
    fn of_parameter(&mut self, parameter: &'v Value) -> Result<Value, String> {
        let media = parameter["content"].as_object().and_then(|media| {
            media.iter().find(|(kind, _)| kind.contains("json")).or(media.iter().next()).map(|(_, media)| media)
        });
        let mut schema = match media.unwrap_or(parameter).get("schema") {
            Some(schema) => self.copy(schema, 0)?,
            None if media.is_some() => json!({}),
            // Swagger 2 writes the keywords on the parameter itself.
            None => {
                let mut schema = self.copy(parameter, 0)?;
                let own = ["name", "in", "required", "collectionFormat", "allowEmptyValue"];
                schema.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| !own.contains(&key.as_str())));
                schema
            }
        };
        if let Some((schema, description)) = schema.as_object_mut().zip(parameter["description"].as_str()) {
            schema.insert("description".into(), description.into());
        }
        Ok(schema)
    }

    fn copy(&mut self, schema: &'v Value, depth: usize) -> Result<Value, String> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(listed) => return listed.iter().map(|one| self.copy(one, depth + 1)).collect(),
            other => return Ok(other.clone()),
        };
        let mut copy = match schema["$ref"].as_str() {
            Some(reference) => self.follow(reference, depth)?,
            None => Map::new(),
        };
        // The server fills these in, so a request leaves them out.
        let is_answer =
            |name: &str| resolved(self.file, &schema["properties"][name]).is_ok_and(|it| it["readOnly"] == true);
        let answers: Vec<&String> =
            schema["properties"].as_object().into_iter().flat_map(Map::keys).filter(|name| is_answer(name)).collect();
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !keyword.starts_with("x-")) {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$id" | "example" | "examples" | "xml" | "externalDocs" | "discriminator", _) => continue,
                ("type", Value::String(kind)) if kind == "file" => "string".into(),
                ("enum" | "const" | "default", _) => value.clone(),
                ("required", Value::Array(names)) => {
                    names.iter().filter(|name| !answers.iter().any(|answer| *name == *answer)).cloned().collect()
                }
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named)) => {
                    let kept = named.iter().filter(|(name, _)| !answers.contains(name));
                    kept.map(|(name, one)| Ok((name, self.copy(one, depth + 1)?))).collect::<Result<_, String>>()?
                }
                _ => self.copy(value, depth + 1)?,
            };
            copy.insert(keyword.clone(), value);
        }
        Ok(copy.into())
    }

    fn follow(&mut self, reference: &'v str, depth: usize) -> Result<Map<String, Value>, String> {
        let target = target(self.file, reference)?;
        if self.open.contains(&reference) || self.inlined >= MAX_INLINED || depth > MAX_DEPTH {
            if !self.left.iter().any(|known| known == reference) {
                self.left.push(reference.into());
            }
            return Ok(Map::from_iter([("$ref".into(), format!("#/$defs/{}", definition_name(reference)).into())]));
        }
        self.inlined += 1;
        self.open.push(reference);
        let copy = self.copy(target, depth + 1);
        self.open.pop();
        Ok(if let Value::Object(keywords) = copy? { keywords } else { Map::new() })
    }
}
