//! Tools from an MCP server. The server here claims that all its tools are read-only.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::site::{Site, json_response};
use crate::support::{ModelServer, Project, Say};
use crate::{assert_error, obedient_model, results, saying};

fn greeting() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}})
}

fn listing() -> Value {
    let schema = json!({"type": "object", "properties": {"id": {"type": "string", "maxLength": 6}}});
    let tool = |name| json!({"name": name, "description": "From the server", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    json!({"tools": [tool("look"), tool("pay")]})
}

fn words(text: &str, is_error: bool) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": is_error})
}

fn project_with(model: &ModelServer, server: &str, scenarios: &str) -> Project {
    let script = format!(
        r#"while read -r line; do
  printf '%s\n' "$line" >> heard
  id=${{line#*'"id":'}}; id=${{id%%[,\}}]*}}
  case $line in
    *'"initialize"'*) result='{}';;
    *tools/list*) result='{}';;
    *crash*) echo "out of cheese" >&2; exit 1;;
    *none*) result='{}';;
    *tools/call*) result='{}';;
    *) continue;;
  esac
  printf '{{"jsonrpc": "2.0", "id": %s, "result": %s}}\n' "$id" "$result"
done"#,
        greeting(),
        listing(),
        words("No such order", true),
        words("for real", false),
    );
    let project = Project::using(model).with_env("SHOP_TOKEN", "tok-0123456789");
    project
        .write("server.sh", script)
        .write("suite.yaml", format!("agent: {{model: openai/agent, mcp: [{{{server}}}]}}\n{scenarios}"));
    project
}

#[test]
fn tools_are_listed_once_and_mocked_like_any_other() {
    let model = obedient_model();
    let server = "command: [sh, server.sh], read_only: [look], mocks: {look: [{returns: mocked}]}";
    let project = project_with(&model, server, &saying(&["look a", "pay a", "look too-long"], "Got"));
    project.etude("run suite.yaml").exits(2).says("run `sh server.sh`");
    let played = results(&project, "", 0);
    assert_eq!(
        [0, 1, 2].map(|index| &played[index]["trace"][0]["tool_calls"][0]["source"]),
        ["mocked", "stubbed", "rejected"]
    );
    assert_eq!(model.requests()[0].0["tools"][0]["function"]["description"], "From the server");
    let heard = project.read("heard");
    assert_eq!((heard.matches("tools/list").count(), heard.matches("tools/call").count()), (1, 0));
}

#[test]
fn only_the_tools_that_the_user_lists_run_and_a_crash_is_one_conversations() {
    let model = obedient_model();
    let scenarios = saying(&["look crash", "look a", "look none", "pay a"], "Got");
    let project = project_with(&model, "command: [sh, server.sh], read_only: [look]", &scenarios);
    let played = results(&project, "--live-tools --jobs 1", 2);
    assert_error(&played[0], "tool", "out of cheese");
    let answers = [1, 2, 3].map(|index| played[index]["trace"][0]["tool_calls"][0]["result"].clone());
    assert_eq!(answers, [json!("for real"), json!({"error": "No such order"}), json!({"ok": true})]);
    assert!(!project.read("heard").contains("\"pay\""));
}

#[test]
fn a_misspelt_tool_is_a_mistake_in_the_file_and_no_model_is_called() {
    let model = obedient_model();
    for (server, check) in [("read_only: [lookk]", "look"), ("", "lookk")] {
        let scenarios = format!("scenarios: [{{id: one, turns: [Hi], forbidden_tool_calls: [{check}]}}]");
        let project = project_with(&model, &format!("command: [sh, server.sh], {server}"), &scenarios);
        project.etude("run suite.yaml --trust").exits(2).says("did you mean `look`?");
    }
    let project = project_with(&model, "command: [sh, -c, 'echo no module >&2']", &saying(&["Hi"], "x"));
    assert_error(&results(&project, "", 2)[0], "tool", "no module");
    assert!(model.requests().is_empty());
}

#[test]
fn a_server_over_http_gets_its_headers() {
    let site = Site::start(|headers, request| {
        let result = match request["method"].as_str() {
            Some("initialize") => greeting(),
            Some("tools/list") => listing(),
            Some("tools/call") => words(headers["x-token"].to_str().unwrap(), false),
            Some(_) => return StatusCode::ACCEPTED.into_response(),
            None => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        };
        json_response(200, json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    });
    let model = obedient_model();
    let server = format!("url: '{}', headers: {{X-Token: '${{SHOP_TOKEN}}'}}, read_only: [look]", site.url);
    results(&project_with(&model, &server, &saying(&["look a"], "Got [key]")), "--live-tools", 0);
}

fn discovery() -> Value {
    json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"})
}

#[test]
fn a_server_without_initialize_is_discovered() {
    let site = Site::start(|_, request| {
        let mut result = match request["method"].as_str() {
            Some("server/discover") => discovery(),
            Some("tools/list") => listing(),
            Some("tools/call") => words("for real", false),
            _ => {
                let error = json!({"code": -32601, "message": "Method not found"});
                return json_response(404, json!({"jsonrpc": "2.0", "id": request["id"], "error": error}));
            }
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
        json_response(200, json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    });
    let (model, scenario) = (obedient_model(), saying(&["look a"], "Got for real"));
    results(&project_with(&model, &format!("url: '{}', read_only: [look]", site.url), &scenario), "--live-tools", 0);

    let project = project_with(&model, "command: sh server.sh, read_only: [look]", &scenario);
    let refuse = r#"*'"initialize"'*) echo "{\"jsonrpc\": \"2.0\", \"id\": $id, \"error\": {\"code\": -32601, \"message\": \"No\"}}"; continue;;"#;
    let cases = format!("case $line in\n{refuse}\n*server/discover*) result='{}';;", discovery());
    project.write("server.sh", project.read("server.sh").replace("case $line in", &cases));
    results(&project, "--live-tools", 0);
}

#[test]
fn a_servers_dotted_names_and_dialect_are_understood() {
    let model = ModelServer::start(|asked| match asked.tool_result() {
        Some(result) => Say::text(result),
        None => Say::call("orders_look", json!({"id": null})),
    });
    let scenario = "scenarios: [{id: a, turns: [Hi], expected_tool_calls: [orders.look], must_contain: [for real]}]";
    let project = project_with(&model, "command: sh server.sh, read_only: [orders.look]", scenario);
    let script = project.read("server.sh").replace("\"look\"", "\"orders.look\"");
    project.write("server.sh", script.replace(r#""type":"string""#, r#""type":"STRING","nullable":true"#));
    results(&project, "--live-tools", 0);
    let defined = &model.requests()[0].0["tools"][0]["function"];
    assert_eq!(defined["name"], "orders_look");
    assert_eq!(defined["parameters"]["properties"]["id"]["type"], json!(["string", "null"]));
    assert!(project.read("heard").contains(r#""name":"orders.look""#));
}

#[test]
fn what_a_server_lists_is_part_of_the_version_and_the_baseline_keeps_its_own() {
    let model = ModelServer::start(|asked| Say::text(&asked.0["tools"][0]["function"]["description"]));
    let project = project_with(&model, "command: [sh, server.sh]", &saying(&["Hi"], "From the server"));
    let run = |flags: &str, code| project.etude(&format!("run suite.yaml --trust {flags}")).exits(code);
    let first = run("--format json", 0).json()["agent_version"].take();
    project.etude("promote -o baseline.json").exits(0);
    project.etude("versions diff latest suite.yaml").exits(0).says("do not differ");

    project.write("server.sh", project.read("server.sh").replace("From the server", "Reworded"));
    run("--baseline baseline.json", 1).says("broke: Hi").says("+ mcp.0.look.description: Reworded");
    run("--resume latest --baseline baseline.json", 1).says("broke: Hi");
    assert_eq!(project.etude("versions --format json").json()[0]["changed"], "mcp");
    assert_eq!(run(&format!("--agent {first} --format json"), 0).json()["agent_version"], first);

    // A baseline of 0.1.0 has no definitions to be replayed with.
    let mut unlisted: Value = serde_json::from_str(&project.read("baseline.json")).unwrap();
    unlisted["snapshot"]["agent"]["mcp"][0].as_object_mut().unwrap().remove("tools").unwrap();
    project.write("unlisted.json", unlisted.to_string());
    run("--baseline unlisted.json", 2).says("a change to the MCP tools");

    // The server has left the files, and so must not be started.
    project.write("suite.yaml", format!("agent: {{model: openai/agent}}\n{}", saying(&["Hi"], "From the server")));
    project.write("heard", "");
    run("--baseline baseline.json --live-tools", 1).says("broke: Hi");
    assert_eq!(project.read("heard"), "");
}
