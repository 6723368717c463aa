//! Tool schemas in other dialects, by the calls that they let through.

use serde_json::{Value, json};

use super::support::{ModelServer, Project, Say};

/// Checks that the sandbox takes each of `good` and rejects each of `bad`.
#[track_caller]
fn assert_means(schema: &str, good: &[Value], bad: &[Value]) {
    let model = ModelServer::start(|asked| match asked.tool_result() {
        Some(result) => Say::text(result),
        None => Say::call("book", serde_json::from_str(asked.user()).unwrap()),
    });
    let calls = good.iter().map(|args| (args, "taken")).chain(bad.iter().map(|args| (args, "Invalid arguments")));
    let scenario = |(id, (args, answer)): (usize, (&Value, &str))| json!({"id": format!("call-{id}"), "turns": [args.to_string().replace("}}", "} }")], "must_contain": [answer]});
    let scenarios: Value = calls.enumerate().map(scenario).collect();
    let tool = format!("{{name: book, parameters: {schema}, mock: [{{returns: taken}}]}}");
    let suite = format!("agent: {{model: openai/agent, tools: [{tool}]}}\nscenarios: {scenarios}");
    Project::using(&model).write("shop.yaml", suite).etude("run shop.yaml").exits(0);
}

#[test]
fn nullable_allows_null_and_nothing_else() {
    let schema = "{
        properties: {
            a: {type: string, nullable: true}, b: {type: string, enum: [x], nullable: true},
            c: {$ref: '#/$defs/n', nullable: true}, d: {type: string, nullable: false}
        },
        $defs: {n: {type: number}}}";
    let good = [json!({"a": null, "b": null, "c": null}), json!({"a": "x", "b": "x", "c": 1, "d": "x"})];
    assert_means(schema, &good, &[json!({"a": 1}), json!({"b": "y"}), json!({"c": "x"}), json!({"d": null})]);
}

#[test]
fn geminis_dialect_is_read() {
    let schema = "{type: OBJECT, properties: {
        type: {type: STRING, enum: [1, BIG], description: null},
        floor: {type: INTEGER, format: enum, enum: ['1', '2']},
        names: {type: ARRAY, minItems: '1', items: {type: String}}}}";
    let good = [json!({"type": "1", "floor": 2, "names": ["a"]}), json!({"type": "BIG"})];
    assert_means(
        schema,
        &good,
        &[json!({"type": "big"}), json!({"floor": 3}), json!({"names": []}), json!({"names": [1]})],
    );
}

#[test]
fn a_property_may_say_whether_it_is_required() {
    let schema = "{required: [required], properties: {
        required: {type: string}, id: {type: string, required: true}, note: {type: string, required: false},
        guest: {type: object, required: false, properties: {name: {type: string, required: true}}}}}";
    let good = [json!({"required": "a", "id": "a"}), json!({"required": "a", "id": "a", "guest": {"name": "Al"}})];
    let bad = [json!({"required": "a"}), json!({"id": "a"}), json!({"required": "a", "id": "a", "guest": {}})];
    assert_means(schema, &good, &bad);
}

#[test]
fn older_drafts_are_read_whether_or_not_they_say_so() {
    let drafts = ["http://json-schema.org/draft-03/schema", "http://json-schema.org/draft-04/schema#"];
    let later = ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft-07/schema"];
    let declared = drafts.iter().chain(&later).map(|draft| format!("$schema: '{draft}',"));
    for draft in declared.chain([String::new()]) {
        let schema = format!(
            "{{{draft} required: [], properties: {{
                n: {{type: number, minimum: 0, exclusiveMinimum: true, maximum: 5, exclusiveMaximum: false}},
                pair: {{type: array, items: [{{type: string}}, {{type: number}}], additionalItems: false}},
                other: {{type: any}}}}}}"
        );
        let bad = [json!({"n": 0}), json!({"pair": [1, 1]}), json!({"pair": ["a", 1, 1]})];
        assert_means(&schema, &[json!({"n": 5, "pair": ["a", 1], "other": []})], &bad);
    }
}

#[test]
fn a_sound_schema_is_left_as_it_is() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"nullable": {"default": {"type": "A", "required": true}}, "b": {"const": null}},
        "required": ["nullable"],
    });
    assert_eq!(etude::suite::standard_schema(schema.clone()).to_string(), schema.to_string());
}
