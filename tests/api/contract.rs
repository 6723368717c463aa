//! The loader is the one validator, so it has to refuse all that the published schema does.

use reqwest::Method;
use serde_json::{Value, json};

use crate::served::{Served, send};
use crate::{persona, shop};

/// The JSON pointer to every value inside `value`.
fn places(value: &Value) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (format!("/{key}"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (format!("/{at}"), item)).collect(),
        _ => Vec::new(),
    };
    let below = |(step, value): (String, &Value)| -> Vec<String> {
        places(value).into_iter().chain([String::new()]).map(|rest| format!("{step}{rest}")).collect()
    };
    inner.into_iter().flat_map(below).collect()
}

#[tokio::test]
async fn what_the_schema_refuses_the_server_refuses() {
    let (_model, project) = shop();
    let served = Served::start(&project, "--rate-limit 0 --simulation-rate-limit 0");
    let document = send(served.request(Method::GET, "/openapi.json")).await.body;
    let call = json!({"name": "lookup_order", "args": {"order_id": "A-1"}, "match": "exact"});
    let scripted = json!({
        "turns": [{"user_msg": "Hi"}], "expected_tool_calls": [call], "forbidden_tool_calls": ["issue_refund"],
        "must_contain": ["one"], "must_not_contain": ["two"], "must_contain_any": ["three", "four"], "must_match": "fi.e",
        "trajectory": {"calls": ["lookup_order"], "mode": "strict", "args": "exact", "ignore_failed": true},
        "call_order": [{"first": "lookup_order", "before": "writes"}], "reply_json": {"has": {"a": 1}},
        "max_words": 9, "max_latency_ms": 9000, "max_cost_cents": 5,
    });
    let mut simulated = persona("a");
    simulated["repeats"] = json!(2);
    let mut accepted = Vec::new();
    for (endpoint, valid) in [
        ("dry-run", json!({"scenario": scripted, "mock_tools": true})),
        ("persona-simulation", json!({"scenarios": [simulated], "threshold": 70, "name": "nightly"})),
    ] {
        let operation = &document["paths"][format!("/api/v1/agents/{{id}}/{endpoint}")]["post"];
        let reference = &operation["requestBody"]["content"]["application/json"]["schema"]["$ref"];
        let schema =
            jsonschema::validator_for(&json!({"$ref": reference, "components": document["components"]})).unwrap();
        let route = format!("support/{endpoint}");
        assert!(schema.is_valid(&valid));
        served.call(&route, &valid).await.data();
        for place in places(&valid) {
            let was = valid.pointer(&place).unwrap();
            let shouted = was.as_str().map(str::to_uppercase);
            let others = json!([null, " ", "7", 0, -1, 0.5, 101, true, [], {}, [was], was[0], shouted]);
            for other in others.as_array().unwrap() {
                let mut body = valid.clone();
                *body.pointer_mut(&place).unwrap() = other.clone();
                if !schema.is_valid(&body) && served.call(&route, &body).await.status != 422 {
                    accepted.push(format!("{place}: {other}"));
                }
            }
        }
    }
    assert!(accepted.is_empty(), "{accepted:#?}");
}
