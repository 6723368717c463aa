//! An agent behind a URL.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use serde_json::json;

use crate::site::{Site, json_response};
use crate::support::Project;
use crate::{PROVIDER_KEY, assert_error, assert_never_stored, results, saying};

const TOKEN: &str = "tok/0123456789abcdef";

fn project_for(site: &Site, agent_keys: &str, scenarios: &str) -> Project {
    let project = Project::new().with_env("SHOP_TOKEN", TOKEN);
    project.write("suite.yaml", format!("agent: {{url: '{}', {agent_keys}}}\n{scenarios}", site.url));
    project
}

#[test]
fn it_gets_messages_and_an_id_and_may_answer_as_openai_does() {
    let site = Site::start(|_, body| {
        let content = format!("{} so far", body["messages"].as_array().unwrap().len());
        json_response(200, json!({"choices": [{"message": {"role": "assistant", "content": content}}]}))
    });
    let project =
        project_for(&site, "params: {model: mine}", "scenarios: [{id: one, turns: [a, b], must_contain: [3 so far]}]");
    project.etude("run suite.yaml").exits(2).says(&format!("call {}", site.url));
    assert!(site.requests().is_empty());
    results(&project, "--repeats 2 --jobs 1", 0);
    let requests = site.requests();
    let id = |index: usize| requests[index].1["conversation_id"].as_str().unwrap();
    assert!(id(0) == id(1) && id(1) != id(2) && requests[0].1["model"] == "mine");
}

#[test]
fn a_template_and_paths_fit_any_other_shape() {
    let site = Site::start(|_, body| {
        json_response(
            200,
            json!({"out": [{"say": body["input"]}, {"say": body["shop"]}], "steps": [{"name": "lookup", "input": {"id": 1}}]}),
        )
    });
    let keys = "body: {input: 'Q: {{message}}', shop: '{{shop}}'}, reply_path: '$.out[*].say', tool_calls_path: steps";
    let scenarios = r#"vars: {shop: Fernhill}
scenarios:
  - {id: one, turns: ['say "{{conversation_id}}"'], expected_tool_calls: [{name: lookup, args: {id: 1}}]}
  - {id: two, history: [{role: user, content: a}, {role: assistant, content: b}], turns: [c], must_contain: [Q]}"#;
    let played = results(&project_for(&site, keys, scenarios), "", 2);
    assert_eq!(played[0]["trace"][0]["assistant_response"], "Q: say \"{{conversation_id}}\"\nFernhill");
    assert_eq!([&played[0]["status"], &played[0]["trace"][0]["tool_calls"][0]["source"]], ["pass", "live"]);
    assert_error(&played[1], "provider", "has no {{messages}}");
    assert_eq!(site.requests().len(), 1);

    let played = results(&project_for(&site, "reply_path: answer, body: {}", &saying(&["Hi"], "x")), "", 2);
    assert_error(&played[0], "provider", "nothing at `reply_path`");
}

#[test]
fn a_bad_response_is_an_error_of_that_conversation_and_only_429_is_retried() {
    let elsewhere = Site::start(|_, _| "fine".into_response());
    let (target, was_refused) = (elsewhere.url.clone(), AtomicBool::new(false));
    let site = Site::start(move |_, body| match body["messages"][0]["content"].as_str().unwrap() {
        "broken" => json_response(500, json!({"detail": "no database"})),
        "page" => Html("<p>fine</p>").into_response(),
        "moved" => Redirect::temporary(&target).into_response(),
        "flood" => "x".repeat(17 << 20).into_response(),
        _ if !was_refused.swap(true, Ordering::Relaxed) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()
        }
        _ => "fine".into_response(),
    });
    let played =
        results(&project_for(&site, "", &saying(&["broken", "page", "moved", "flood", "busy"], "fine")), "", 2);
    for (index, words) in ["no database", "one JSON value", "redirects", "16 MiB"].iter().enumerate() {
        assert_error(&played[index], "provider", words);
    }
    assert_eq!((&played[4]["status"], site.requests().len(), elsewhere.requests().len()), (&json!("pass"), 6, 0));
}

#[test]
fn a_header_reads_the_environment_and_its_secret_goes_nowhere_else() {
    let site = Site::start(|headers, _| {
        let escaped = json!({"content": headers["authorization"].to_str().unwrap()}).to_string().replace('/', "\\/");
        ([("content-type", "application/json")], escaped).into_response()
    });
    let project = project_for(&site, "headers: {Authorization: 'Bearer ${SHOP_TOKEN}'}", &saying(&["Hi"], "Bearer"));
    let report =
        project.etude("run suite.yaml --trust --format json").exits(0).says("${SHOP_TOKEN}").says("Bearer [key]");
    assert_eq!(site.requests()[0].0["authorization"], format!("Bearer {TOKEN}"));
    assert!(!report.stdout.contains(TOKEN));
    assert_never_stored(&project, TOKEN);
}

#[test]
fn a_header_never_carries_a_providers_key_or_an_unset_variable() {
    let site = Site::start(|_, _| "fine".into_response());
    for (variable, words) in
        [("OPENAI_API_KEY", "is a provider's key"), ("ALIAS", "holds a provider's key"), ("UNSET", "is not set")]
    {
        let project = project_for(&site, &format!("headers: {{X-Key: '${{{variable}}}'}}"), &saying(&["Hi"], "fine"));
        let project =
            project.with_env("OPENAI_API_KEY", PROVIDER_KEY).with_env("ALIAS", &format!("Bearer {PROVIDER_KEY}"));
        project.etude("run suite.yaml --trust").exits(2).says(words);
    }
    assert!(site.requests().is_empty());
}

#[test]
fn its_sources_reach_the_judge_and_it_can_speak_first() {
    let site = Site::start(|_, body| {
        let content = format!("Asked with {} messages", body["messages"].as_array().unwrap().len());
        let hits = json!([{"text": "Closed on Sundays"}]);
        json_response(200, json!({"content": content, "sources": ["Open at nine"], "rag": {"hits": hits}}))
    });
    let server = crate::ModelServer::start(|asked| crate::Say::text(asked.grades("yes")));
    for (keys, source) in [("", "Open at nine"), (", sources_path: 'rag.hits[*].text'", "Closed on Sundays")] {
        let scenario =
            "{id: a, opens: agent, objective: Greet., must_contain: with 0, must_not_contain: [nine, Sundays]}";
        let suite = format!("agent: {{url: '{}'{keys}}}\njudge: openai/judge\nscenarios: [{scenario}]", site.url);
        let project = Project::using(&server);
        assert_eq!(results(project.write("suite.yaml", suite), "", 0)[0]["trace"][0]["sources"], json!([source]));
        let judge = server.requests().pop().unwrap();
        assert!(judge.mentions(source) && judge.mentions("tool calls cannot be seen"));
    }
}
