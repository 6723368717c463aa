//! Holds the model to JSON of a given shape, for structured output and for tool calls.
//!
//! A small model left alone may never close a string or an array, so whatever a schema leaves open is bounded here.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::TokEnv;
use llguidance::{Matcher, ParserFactory};
use serde_json::{Map, Value, json};

use super::template::CallMarkup;
use super::vocabulary::Vocabulary;

const MAX_CALLS: usize = 4;
const MAX_INTEGER: i64 = 999_999_999_999_999;

/// Limits for strings and arrays that state none.
#[derive(Clone, Copy)]
struct Bounds {
    characters: u64,
    items: u64,
}

const OUTPUT_BOUNDS: Bounds = Bounds { characters: 400, items: 3 };
const ARGUMENT_BOUNDS: Bounds = Bounds { characters: 1000, items: 16 };

pub struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let mut factory = ParserFactory::new_simple(&(vocabulary as TokEnv))?;
        factory.quiet();
        Ok(Self(factory))
    }

    pub fn output(&self, schema: &Value) -> Result<Matcher> {
        let grammar = TopLevelGrammar::from_json_schema(tightened(schema, OUTPUT_BOUNDS));
        self.compile(grammar).context("the built-in model cannot follow the reply's schema")
    }

    /// What follows the opening tag: one or more calls to `tools`, each a name with the schema of its arguments.
    pub fn calls(&self, tools: &[(String, Value)], markup: CallMarkup) -> Result<Matcher> {
        let (mut choices, mut rules) = (Vec::new(), String::new());
        for (index, (name, schema)) in tools.iter().enumerate() {
            let opening = json!(format!(r#"{{"name": {}, "arguments": "#, json!(name)));
            choices.push(format!(r#"{opening} arguments_{index} "}}""#));
            rules += &format!("arguments_{index}: %json {}\n", self.arguments(schema));
        }
        let (more, choices) = (MAX_CALLS - 1, choices.join(" | "));
        let [opening, separator, closing] = [markup.opening, markup.separator, markup.closing].map(|text| json!(text));
        let lark = format!("start: {opening} call ({separator} call){{0,{more}}} {closing}\ncall: {choices}\n{rules}");
        self.compile(TopLevelGrammar::from_lark(lark))
    }

    /// Any object will do where a schema cannot be compiled: the sandbox validates every call anyway.
    fn arguments(&self, schema: &Value) -> Value {
        let mut strict = tightened(schema, ARGUMENT_BOUNDS);
        strict["type"] = json!("object");
        match self.compile(TopLevelGrammar::from_json_schema(strict.clone())) {
            Ok(_) => strict,
            Err(_) => tightened(&json!({"type": "object"}), ARGUMENT_BOUNDS),
        }
    }

    fn compile(&self, grammar: TopLevelGrammar) -> Result<Matcher> {
        let matcher = Matcher::new(self.0.create_parser(grammar));
        matcher.get_error().map_or(Ok(matcher), |error| Err(anyhow!(error)))
    }
}

fn tightened(schema: &Value, bounds: Bounds) -> Value {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({}) };
    bound(&mut schema, bounds);
    schema["x-guidance"] = json!({
        "whitespace_flexible": false,
        "item_separator": ", ",
        "key_separator": ": ",
        "json_allowed_escapes": "nt\"\\",
        "coerce_one_of": true,
        "lenient": true,
    });
    schema
}

fn bound(schema: &mut Value, bounds: Bounds) {
    let Value::Object(schema) = schema else { return };
    if !["enum", "const", "format", "pattern"].iter().any(|key| schema.contains_key(*key)) {
        if allows(schema, "string") {
            cap(schema, "minLength", "maxLength", bounds.characters);
        }
        if allows(schema, "array") {
            cap(schema, "minItems", "maxItems", bounds.items);
        }
        if allows(schema, "integer") {
            schema.entry("minimum").or_insert(json!(-MAX_INTEGER));
            schema.entry("maximum").or_insert(json!(MAX_INTEGER));
        }
    }
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(json!(false));
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|schema| bound(schema, bounds));
            }
            ("anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(|schema| bound(schema, bounds));
            }
            ("items" | "additionalProperties", schema) => bound(schema, bounds),
            _ => {}
        }
    }
}

fn allows(schema: &Map<String, Value>, kind: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|listed| listed == kind),
        other => other.is_some_and(|only| only == kind),
    }
}

fn cap(schema: &mut Map<String, Value>, lower: &str, upper: &str, limit: u64) {
    let least = schema.get(lower).and_then(Value::as_u64).unwrap_or(0);
    schema.entry(upper).or_insert(json!(limit.max(least)));
}
