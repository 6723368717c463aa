//! What the two endpoints play and answer.

use reqwest::Method;
use serde_json::{Value, json};

use crate::served::{Answer, Served, saying, send};
use crate::support::Project;
use crate::{AGENT, persona, shop};

/// Holds a response to the schema that the server publishes for it.
async fn assert_documented(served: &Served, endpoint: &str, answer: &Answer) {
    let document = send(served.request(Method::GET, "/openapi.json")).await.body;
    let responses = &document["paths"][format!("/api/v1/agents/{{id}}/{endpoint}")]["post"]["responses"];
    let reference = &responses[answer.status.to_string()]["content"]["application/json"]["schema"]["$ref"];
    let validator =
        jsonschema::validator_for(&json!({"$ref": reference, "components": document["components"]})).unwrap();
    validator.validate(&answer.body).unwrap();
    assert!(!validator.is_valid(&json!({"data": {}, "error": {}, "meta": answer.body["meta"]})));
}

#[tokio::test]
async fn a_dry_run_traces_and_checks_and_a_failure_is_still_200() {
    let (_model, project) = shop();
    let served = Served::start(&project, "");
    let mut body = json!({"scenario": {
        "turns": [{"user_msg": "Hello"}, {"user_msg": "lookup_order"}],
        "expected_tool_calls": ["lookup_order"], "must_contain": ["SHIPPED"], "must_not_contain": [],
        "trajectory": {"mode": "strict", "calls": [{"name": "lookup_order", "args": {"order_id": "A-1"}}]},
    }});
    let answer = served.call("support/dry-run", &body).await;
    let data = answer.data();
    assert_eq!(
        [&data["agent_id"], &data["status"], &data["mock_tools"]],
        [&json!("support"), &json!("pass"), &json!(true)]
    );
    assert_eq!(answer.reply(), "You work at Fernhill.");
    assert_eq!(data["trace"][1]["tool_calls"][0]["result"], json!({"status": "shipped"}));
    assert_eq!(data["assertions"].as_array().unwrap().len(), 3);
    assert_documented(&served, "dry-run", &answer).await;

    body["scenario"]["must_contain"] = json!(["refunded"]);
    assert_eq!(served.call("support/dry-run", &body).await.data()["status"], "fail");
    assert_documented(&served, "dry-run", &served.call("support/dry-run", &json!({})).await).await;
}

#[tokio::test]
async fn a_simulation_uses_the_suites_examiners_and_keeps_the_prompt_private() {
    let (model, project) = shop();
    project.write("scenarios/support.agent.yaml", format!("{AGENT}vars: {{note: confidential}}"));
    let served = Served::start(&project, "");
    let mut body = json!({"name": "nightly", "scenarios": [persona("b"), persona("a")]});
    let answer = served.call("support/persona-simulation", &body).await;
    let data = answer.data();
    assert_eq!([&data["suite"], &data["status"], &data["judge"]], ["nightly", "pass", "openai/judge"]);
    assert_eq!([&data["results"][0]["scenario_id"], &data["results"][1]["scenario_id"]], ["b", "a"]);
    assert_eq!(data["results"][0]["trace"][0]["user_msg"], "Where is my parcel?");
    assert_eq!((&data["summary"]["mean_score"], model.requests_to("judge").len()), (&json!(75.0), 2));
    assert!(!data.to_string().contains("confidential"));
    assert_documented(&served, "persona-simulation", &answer).await;

    body["threshold"] = json!(90);
    assert_eq!(served.call("support/persona-simulation", &body).await.data()["status"], "fail");
}

#[tokio::test]
async fn runs_are_in_history_apart_from_the_suites_own() {
    let (_model, project) = shop();
    let served = Served::start(&project, ".");
    let body = json!({"name": "support", "scenarios": [persona("a")]});
    let id = served.call("support/persona-simulation", &body).await.data()["run_id"].as_str().unwrap().to_owned();
    project.etude("runs").exits(0).says(&id).says("api:support");
    project.etude(&format!("show {id}")).says("Where is my parcel?");
}

#[tokio::test]
async fn only_read_only_tools_run_and_only_when_server_and_request_agree() {
    let (_model, project) = shop();
    for (flag, mock_tools, is_live) in
        [("", false, false), ("--live-tools", true, false), ("--live-tools", false, true)]
    {
        let served = Served::start(&project, flag);
        let body = json!({"scenario": {"turns": ["lookup_order", "issue_refund"]}, "mock_tools": mock_tools});
        let answer = served.call("support/dry-run", &body).await;
        assert_eq!((answer.reply().contains("really"), &answer.data()["mock_tools"]), (is_live, &json!(!is_live)));
        assert_eq!(answer.data()["trace"][1]["tool_calls"][0]["source"], "stubbed");
    }
    assert!(!project.dir().join("scenarios/refunded").exists());
}

#[tokio::test]
async fn a_body_that_breaks_a_rule_is_refused_with_its_field_and_costs_nothing() {
    let (model, project) = shop();
    let served = Served::start(&project, "");
    let dry = |extra: Value| {
        let mut body = saying("Hello");
        body["scenario"].as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        ("dry-run", body)
    };
    let simulated = |key: &str, value: Value| {
        let mut scenario = persona("a");
        scenario[key] = value;
        ("persona-simulation", json!({"scenarios": [scenario]}))
    };
    let with_root = |key: &str, value: Value| ("dry-run", json!({"scenario": {"turns": ["Hi"]}, key: value}));
    let criteria: Value = (0..11).map(|index| json!({"key": format!("k{index}")})).collect();
    let too_many: Value = (0..51).map(|index| persona(&format!("s{index}"))).collect();
    for ((endpoint, body), field) in [
        (dry(json!({"turns": []})), "scenario.turns"),
        (("persona-simulation", json!({"scenarios": [persona("a")], "threshold": 0.8})), "threshold"),
        (dry(json!({"repeats": 2})), "scenario"),
        (dry(json!({"must_not_contain": ["{{pin}}"]})), "scenario.must_not_contain[0]"),
        (dry(json!({"turns": vec!["Hi"; 21]})), "scenario.turns"),
        (dry(json!({"turns": [{"user_msg": 5}]})), "scenario.turns[0].user_msg"),
        (dry(json!({"must_contian": ["x"]})), "scenario.must_contian"),
        (dry(json!({"must_contain": "x"})), "scenario.must_contain"),
        (dry(json!({"expected_tool_calls": ["lookup"]})), "scenario.expected_tool_calls[0]"),
        (dry(json!({"check_command": ["touch", "ran"]})), "scenario.check_command"),
        (dry(json!({"mocks": {"lookup_order": [{"returns_file": "support.yaml"}]}})), "scenario.mocks"),
        (dry(json!({"cases": {"a": {"x": 1}, "b": {"x": 2}}})), "scenario"),
        (with_root("agent", json!("other.agent.yaml")), "agent"),
        (with_root("judge", json!({"model": "openai/dear"})), "judge"),
        (with_root("backend", json!(["touch", "ran"])), "backend"),
        (simulated("maxTurns", json!(21)), "scenarios[0].maxTurns"),
        (simulated("rubric", criteria), "scenarios[0].rubric"),
        (simulated("persona", json!({"name": "Ines", "mood": "livid"})), "scenarios[0].persona.mood"),
        (simulated("objective", json!(" ")), "scenarios[0].objective"),
        (("persona-simulation", json!({"scenarios": too_many})), "scenarios"),
        (("persona-simulation", saying("Hello")), ""),
        (("dry-run", json!([])), ""),
    ] {
        let answer = served.call(&format!("support/{endpoint}"), &body).await;
        let named = answer.error(422, "VALIDATION_ERROR")["details"]["field"].as_str().unwrap();
        assert!(named.starts_with(field), "{field}: {}", answer.body);
    }
    for garbage in [&b"{\"scenario\": "[..], b"", b"\xff\xfe"] {
        send(served.post("support/dry-run", &json!({})).body(garbage)).await.error(422, "VALIDATION_ERROR");
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_model_that_cannot_be_used_is_503() {
    let (_model, project) = shop();
    let served = Served::start(&project, "");
    for message in ["bad key", "overloaded"] {
        let answer = served.call("support/dry-run", &saying(message)).await;
        assert!(answer.error(503, "LLM_UNAVAILABLE")["details"]["run_id"].is_string());
    }
    let keyless = Project::new();
    keyless.write("scenarios/support.agent.yaml", AGENT);
    let answer = Served::start(&keyless, "").call("support/dry-run", &saying("Hello")).await;
    assert!(answer.error(503, "LLM_UNAVAILABLE")["message"].to_string().contains("OPENAI_API_KEY"));
}

#[tokio::test]
async fn a_request_takes_every_check_that_starts_no_program() {
    let (_model, project) = shop();
    let served = Served::start(&project, "");
    let scenario = json!({
        "turns": ["Hello", "lookup_order"], "must_not_match": ["\\d{16}"], "must_contain_any": ["shipped", "sent"],
        "max_words": 3, "reply_json": {"has": {"status": {"$matches": "^ship"}}},
        "call_order": [{"first": "lookup_order", "before": "writes"}],
    });
    let answer = served.call("support/dry-run", &json!({"scenario": scenario})).await;
    let checks = answer.data()["assertions"].as_array().unwrap();
    let failed: Vec<&Value> =
        checks.iter().filter(|check| check["status"] != "pass").map(|check| &check["name"]).collect();
    assert_eq!((checks.len(), failed), (5, vec![&json!("max_words")]));
    let document = send(served.request(Method::GET, "/openapi.json")).await.body;
    let documented = &document["components"]["schemas"]["ScriptedScenario"]["properties"];
    assert!(scenario.as_object().unwrap().keys().all(|key| documented[key].is_object()), "{documented}");

    let mut repeated = persona("a");
    (repeated["repeats"], repeated["minPassRate"]) = (json!(3), json!(0.5));
    let answer = served.call("support/persona-simulation", &json!({"scenarios": [repeated]})).await;
    assert_eq!(answer.data()["results"].as_array().unwrap().len(), 3);
}
