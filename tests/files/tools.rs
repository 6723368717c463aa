//! Other people's tool definitions, and files in the wrong place.

use serde_json::{Value, json};

use crate::echoing;
use crate::support::{ModelServer, Project, Say};

const SUITE: &str = "scenarios: [{id: a, turns: [Hi], max_words: 99}]";

/// The tools of `file` as a model is sent them.
fn sent(server: &ModelServer, project: &Project, file: &str) -> Vec<Value> {
    project.write("s.yaml", format!("agent: {{model: openai/agent, tools_file: {file}}}\n{SUITE}"));
    project.etude("run s.yaml").exits(0);
    let asked = server.requests().pop().unwrap();
    asked.0["tools"].as_array().unwrap().iter().map(|tool| tool["function"].clone()).collect()
}

#[test]
fn each_vendors_file_gives_its_tools_with_sound_schemas() {
    let (server, project) = echoing("tools");
    let booking = json!({"email": "a@b.co", "note": null, "host": {"name": "Kim"}, "pay": {"kind": "cash"}});
    for (file, names, good, bad) in [
        ("gemini.json", &["find_room"][..], json!({"room": "R-7"}), json!({})),
        ("bedrock.json", &["find_room"], json!({"room": "R-7"}), json!({"room": 7})),
        ("bfcl.jsonl", &["find_room", "list_rooms"], json!({"hours": 1.5}), json!({"hours": "long"})),
        ("openapi.yaml", &["find_room"], json!({"id": "R-7"}), json!({})),
        ("zod4-openapi-tools.json", &["book"], booking, json!({})),
    ] {
        let tools = sent(&server, &project, file);
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap())), names);
        let schema = jsonschema::validator_for(&tools[0]["parameters"]).unwrap();
        assert!(schema.is_valid(&good) && !schema.is_valid(&bad), "{file}");
        project.etude(&format!("init for-{file} --tools {file} --model openai/agent")).exits(0);
        project.etude(&format!("check for-{file}")).exits(0);
    }
    let question = json!({"id": "q", "question": [[{"role": "user", "content": "Hi"}]], "function": [{"name": "a.b"}]});
    assert_eq!(sent(&server, project.write("q.json", format!("{question}\n{question}\n")), "q.json").len(), 1);
    project
        .write("q.json", r#"{"tools": [{"googleSearch": {}}]}"#)
        .etude("check s.yaml")
        .exits(2)
        .says("runs at the provider");
}

const API: &str = "openapi: 3.0.3
servers: [{url: SERVER}]
paths:
  /rooms/{id}:
    parameters: [{$ref: '#/components/parameters/Id'}, {name: X-Key, in: header, required: true, schema: {type: string}}]
    get: {operationId: get_room}
    put:
      summary: Change room #1
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Room'}}}}
components:
  parameters: {Id: {name: id, in: path, description: Its number, schema: {type: string}}}
  schemas:
    Room:
      required: [made, seats]
      properties:
        made: {type: string, readOnly: true}
        seats: {type: integer, nullable: true, example: 4}
        annex: {$ref: '#/components/schemas/Room'}
";

#[test]
fn an_operation_is_one_object_of_its_parameters_and_body() {
    let (server, project) = echoing("tools");
    let tool = sent(&server, project.write("api.yaml", API), "api.yaml").remove(1);
    let fields = json!({"seats": {"type": ["integer", "null"]}, "annex": {"$ref": "#/$defs/Room"}});
    assert_eq!((&tool["name"], &tool["parameters"]["required"]), (&json!("put_rooms_id"), &json!(["id", "seats"])));
    assert_eq!(tool["parameters"]["$defs"]["Room"]["properties"], fields);
    assert_eq!(tool["parameters"]["properties"]["id"], json!({"type": "string", "description": "Its number"}));
    project.write("api.yaml", API.replace("#/components/parameters/Id", "ids.yaml"));
    project.etude("check s.yaml").exits(2).says("GET /rooms/{id} cannot be a tool: `ids.yaml` is in another file");
}

#[test]
fn an_openapi_file_makes_no_tool_live() {
    let api = ModelServer::start(|_| Say::text("real"));
    let server = ModelServer::start(|asked| {
        asked.tool_result().map_or_else(|| Say::call("get_room", json!({"id": "1"})), Say::text)
    });
    let project = Project::using(&server);
    project.write("api.yaml", API.replace("SERVER", &api.base_url()));
    let agent = "{model: openai/agent, tools_file: api.yaml, tools: [{name: get_room, read_only: true, mock: [{returns: mocked}]}]}";
    project.write("s.yaml", format!("agent: {agent}\n{SUITE}"));
    let report = project.etude("run s.yaml --live-tools --format json").exits(0).json();
    assert_eq!((&report["results"][0]["trace"][0]["tool_calls"][0]["source"], api.take_count()), (&json!("mocked"), 0));
}

#[test]
fn a_file_in_the_wrong_place_is_named_with_its_command() {
    let (_server, project) = echoing("suites");
    project
        .write("api.yaml", API)
        .write("log.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}\n".repeat(2))
        .write("a.agent.yaml", "model: openai/agent\nprompt: Hi");
    let places = [
        ("suite", String::new()),
        ("agent", format!("agent: FILE\n{SUITE}")),
        ("tools", format!("agent: {{model: openai/agent, tools_file: FILE}}\n{SUITE}")),
        (
            "cases",
            "agent: {model: openai/agent}\nscenarios: [{id: a, cases_file: FILE, turns: ['{{x}}'], max_words: 9}]"
                .into(),
        ),
    ];
    for (file, own_place, words) in [
        ("promptfooconfig.yaml", "", "promptfoo config; make a suite of it with `etude convert promptfooconfig.yaml`"),
        ("rooms.evalset.json", "", "ADK eval set"),
        ("log.jsonl", "", "`etude import log.jsonl`"),
        ("api.yaml", "tools", "`etude init --tools api.yaml`"),
        ("qa.csv", "cases", "`cases_file`"),
        ("orders.xlsx", "cases", "`cases_file`"),
        ("tutor.yaml", "suite", "`etude run tutor.yaml`"),
        ("a.agent.yaml", "agent", "`etude run --agent a.agent.yaml`"),
    ] {
        for (place, suite) in places.iter().filter(|(place, _)| *place != own_place) {
            project.write("s.yaml", suite.replace("FILE", file));
            let outcome = project.etude(&format!("run {}", if suite.is_empty() { file } else { "s.yaml" })).exits(2);
            assert!(outcome.stderr.contains(words), "{file} as {place}: {}", outcome.stderr);
        }
    }
    project.etude("init --tools promptfooconfig.yaml").exits(2).says("etude convert");
    project.etude("convert api.yaml").exits(2).says("etude init --tools");
}
