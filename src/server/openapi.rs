//! The OpenAPI document, with every schema generated from the types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::contract::{DryRun, DryRunRequest, Endpoint, Health, SimulationRequest};
use super::envelope::{ErrorResponse, Success};
use crate::report::json::RunReport;

const ERRORS: [(u16, &str); 10] = [
    (401, "The key is missing or wrong."),
    (403, "The agent now names a program or URL that has not been allowed."),
    (404, "There is no such agent."),
    (408, "The body took too long to arrive."),
    (409, "The Idempotency-Key is in use, or was used with another body."),
    (413, "The body is too large."),
    (422, "The request breaks a rule."),
    (429, "Too many requests."),
    (500, "The server could not do its part, such as storing the run."),
    (503, "No model is configured or reachable, or the agent's files have a mistake."),
];

pub(super) fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut requests = settings.clone().for_deserialize().with_transform(RecursiveTransform(close)).into_generator();
    let mut responses = settings.for_serialize().into_generator();
    let health = json!({"get": {
        "operationId": "health",
        "summary": "Whether the server is up",
        "security": [],
        "responses": {"200": response("It is.", &responses.subschema_for::<Success<Health>>())},
    }});
    let mut paths = Map::from_iter([("/health".into(), health)]);
    for endpoint in Endpoint::ALL {
        paths.insert(endpoint.path(), json!({"post": operation(endpoint, &mut requests, &mut responses)}));
    }
    let schemas: Map<_, _> =
        requests.take_definitions(true).into_iter().chain(responses.take_definitions(true)).collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Etude", "description": env!("CARGO_PKG_DESCRIPTION"), "version": env!("CARGO_PKG_VERSION")},
        "externalDocs": {"url": "/docs"},
        "security": [{"bearer": []}, {"apiKey": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
            "schemas": schemas,
        },
    })
}

/// Unknown keys are refused. The other keys and spellings of a suite file are accepted, but not advertised.
fn close(schema: &mut Schema) {
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".into(), false.into());
    }
}

fn operation(endpoint: Endpoint, requests: &mut SchemaGenerator, responses: &mut SchemaGenerator) -> Value {
    let (summary, request, success, example) = match endpoint {
        Endpoint::DryRun => (
            "Play scripted turns and check what the agent said and called",
            requests.subschema_for::<DryRunRequest>(),
            responses.subschema_for::<Success<DryRun>>(),
            json!({"scenario": {"turns": [{"user_msg": "Where is order A-1?"}], "must_contain": ["shipped"]}}),
        ),
        Endpoint::Simulation => (
            "Let simulated customers talk to the agent, and judge each conversation",
            requests.subschema_for::<SimulationRequest>(),
            responses.subschema_for::<Success<RunReport>>(),
            json!({"scenarios": [{
                "id": "late-parcel",
                "title": "Late parcel",
                "persona": {"name": "Ines", "mood": "frustrated"},
                "situation": "Her parcel is a week late.",
                "objective": "Tell her where the parcel is.",
            }]}),
        ),
    };
    let mut outcomes = json!({"200": response("It was played, whatever the verdict.", &success)});
    outcomes["200"]["headers"] = json!({"Idempotency-Replay": {"schema": {"type": "string", "enum": ["true"]}}});
    for (status, meaning) in ERRORS {
        outcomes[status.to_string()] = response(meaning, &responses.subschema_for::<ErrorResponse>());
    }
    outcomes["429"]["headers"] = json!({"Retry-After": {"required": true, "schema": {"type": "integer"}}});
    json!({
        "operationId": endpoint.name(),
        "summary": summary,
        "parameters": [
            {
                "name": "id", "in": "path", "required": true, "example": "support",
                "description": "An agent file's name without `.agent.yaml`.",
                "schema": {"type": "string", "minLength": 1},
            },
            {
                "name": "Idempotency-Key", "in": "header",
                "description": "A repeat with the same key and body gets the first response.",
                "schema": {"type": "string", "minLength": 1, "maxLength": 255},
            },
            {
                "name": "X-Test-Mode", "in": "header",
                "description": "Accepted and ignored: every call is sandboxed.",
                "schema": {"type": "string"},
            },
        ],
        "requestBody": {"required": true, "content": {"application/json": {"schema": request, "example": example}}},
        "responses": outcomes,
    })
}

fn response(description: &str, schema: &Schema) -> Value {
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}
