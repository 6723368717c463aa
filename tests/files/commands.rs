//! `check`, `init` and `schema`, through the binary.

use serde_json::{Value, json};

use super::support::{ModelServer, Project, Say};
use super::{MANUAL, examples};

#[test]
fn the_manuals_examples_pass_check_and_the_schemas() {
    let project = Project::new();
    for (name, text) in examples() {
        let kind = if name.contains(".agent.") { "agent" } else { "suite" };
        let schema = project.write(name, text).etude(&format!("schema {kind}")).json();
        jsonschema::validate(&schema, &serde_saphyr::from_str::<Value>(text).unwrap()).unwrap();
        assert!(!jsonschema::is_valid(&schema, &json!({"modle": "a/b"})));
    }
    project.etude("check .").exits(0).says("more.yaml: 5 scenarios").says("3 tools");
}

#[test]
fn the_kept_schemas_are_current_and_the_manual_names_their_keys() {
    let kept = [include_str!("../../assets/schemas/suite.json"), include_str!("../../assets/schemas/agent.json")];
    for (kind, kept) in ["suite", "agent"].into_iter().zip(kept) {
        let schema = Project::new().etude(&format!("schema {kind}")).json();
        assert!(
            schema == serde_json::from_str::<Value>(kept).unwrap(),
            "run `etude schema {kind} > assets/schemas/{kind}.json`"
        );
        let mappings = schema["definitions"].as_object().unwrap().values();
        for (key, about) in mappings.flat_map(|mapping| mapping["properties"].as_object().unwrap()) {
            let is_own = about["description"].as_str().is_some_and(|text| !text.contains("definition"));
            assert!(!is_own || MANUAL.contains(&format!("`{key}`")), "{key}");
        }
    }
}

#[test]
fn a_folder_hides_no_broken_suite_and_takes_no_data_for_one() {
    let project = Project::new();
    project.etude("init").exits(0);
    project
        .write("scenarios/tools.json", r#"[{"name": "a"}]"#)
        .write("scenarios/old.json", r#"{"run_id": "a", "agent": "b"}"#);
    project.etude("check").exits(0).says("3 scenarios");
    project.write("scenarios/typo.yaml", "senarios: []").write("scenarios/cut.json", "{\"scenarios\": [");
    project.write("scenarios/latin.yaml", b"name: caf\xe9");
    project.etude("check").exits(2).says("typo.yaml:1:1").says("cut.json:1").says("save it as UTF-8");
}

#[test]
fn init_builds_on_pasted_tools_and_overwrites_nothing() {
    let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}});
    let tools = json!([
        {"type": "function", "function": {"name": "chat", "parameters": schema, "strict": true}},
        {"type": "function", "name": "responses", "parameters": schema},
        {"name": "anthropic", "input_schema": schema, "cache_control": {"type": "ephemeral"}},
        {"name": "mcp", "inputSchema": schema, "annotations": {"readOnlyHint": true}, "_meta": {}},
    ]);
    let project = Project::new();
    let init = "init --model openai/x --prompt prompt.md --tools tools.json";
    project.write("prompt.md", "Be kind.").write("tools.json", "[{}]").etude(init).exits(2).says("tools.json:1");
    assert!(!project.dir().join("scenarios").exists());
    project.write("tools.json", tools.to_string()).etude(init).exits(0);
    let suite = etude::suite::Loader::default().suite(project.dir().join("scenarios/assistant.yaml")).unwrap();
    assert_eq!((suite.agent.prompt.as_str(), suite.agent.tools.len()), ("Be kind.", 4));
    assert!(suite.agent.tools.iter().all(|tool| tool.parameters == schema && !tool.read_only && !tool.mock.is_empty()));
    assert_eq!(suite.judge.model.as_ref(), suite.agent.model());
    project.etude(init).exits(2).says("already exists");
}

#[cfg(unix)]
#[test]
fn a_back_end_answers_in_place_of_inits_stubs() {
    let model = ModelServer::start(|asked| match asked.tool_result() {
        Some(result) => Say::text(result),
        None => Say::call("find", json!({})),
    });
    let project = Project::using(&model);
    project.write("tools.json", r#"[{"name": "find"}]"#).etude("init --model openai/agent --tools tools.json").exits(0);
    let suite = r#"
agent: assistant.agent.yaml
backend: [sh, -c, 'while read -r call; do echo "{\"result\": \"shipped\"}"; done']
scenarios:
  - {id: real, turns: [Hello], must_contain: [shipped]}
  - {id: mocked, turns: [Hello], mocks: {find: [{returns: {ok: true}}]}, must_not_contain: [shipped]}
"#;
    project.write("scenarios/assistant.yaml", suite).etude("run --trust").exits(0);
}

#[test]
fn every_shipped_scenario_is_also_decided_by_checks() {
    let (root, project) = (std::path::Path::new(env!("CARGO_MANIFEST_DIR")), Project::new());
    project.write("prompt.md", "Help.").etude("init own --prompt prompt.md").exits(0);
    project.etude("init shop").exits(0);
    let folders = [root.join("scenarios"), root.join("examples"), project.dir()];
    let suites: Vec<_> = folders.iter().flat_map(|folder| etude::suite::discover(folder).unwrap().suites).collect();
    assert!(suites.len() > 8);
    for path in suites {
        for scenario in etude::suite::Loader::default().suite(&path).unwrap().scenarios.iter() {
            let checks = scenario.all_checks().flat_map(|checks| checks.iter()).count();
            assert!(checks > 0, "{} in {}", scenario.id, path.display());
        }
    }
}
