//! `etude convert`.

use serde_json::{Value, json};

use crate::echoing;
use crate::support::{ModelServer, Project, Say};

fn statuses(project: &Project, args: &str) -> Value {
    let report = project.etude(&format!("run s.yaml {args} --format json")).json();
    report["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["scenario_id"].as_str().unwrap(), it["status"].clone()))
        .collect()
}

#[test]
fn a_promptfoo_config_becomes_a_suite_that_runs() {
    let (server, project) = echoing("suites");
    project.write("s.yaml", project.etude("convert promptfooconfig.yaml").exits(0).stdout);
    project.etude("run s.yaml --judge-model openai/judge").exits(1).says("red");
    assert_eq!(server.requests_to("agent")[0].user(), "Answer briefly: Name a primary colour");
    assert!(server.requests_to("judge")[0].mentions("Names one colour"));
}

#[test]
fn a_check_stays_as_strict_or_is_named() {
    let (server, project) = echoing("suites");
    let config = r#"
prompts: [file://chat.json]
providers:
  - {id: 'openai:chat:agent', config: {temperature: 0, apiKey: sk-typed-0123456789abcdef}}
  - anthropic:messages:other
defaultTest: {assert: [{$ref: '#/assertionTemplates/polite'}]}
assertionTemplates: {polite: {type: not-icontains, value: rude}}
tests:
  - {description: case, vars: {q: [Paris, paris]}, assert: [{type: contains, value: Paris}]}
  - {description: rude, vars: {q: RUDE}}
  - {description: code, vars: {q: x}, assert: [{type: javascript, value: 'false'}, {type: similar, value: y}, {type: regex, value: '(?=x)'}]}
  - {description: lacking, vars: {other: x}}
  - file://more.csv
"#;
    project
        .write("c.yaml", config)
        .write("chat.json", r#"[{"role": "system", "content": "Echo."}, {"role": "user", "content": {{ q | dump }}}]"#)
        .write(
            "more.csv",
            "q,__expected,__description\n1.5,Echo. 1.5,whole\n1.55,Echo. 1.5,part\nb,\"contains-any: a,b\",any\n",
        );
    let converted = project.etude("convert c.yaml").exits(2);
    for words in [
        "`apiKey`",
        "--model anthropic/other",
        "the check `javascript`",
        "the check `similar`",
        "the check `regex`",
        "`q` has no value (lacking)",
    ] {
        assert!(converted.stderr.contains(words) && converted.stdout.contains(words), "{words}: {}", converted.stdout);
    }
    assert!(!converted.stdout.contains("sk-typed"));
    project.write("s.yaml", converted.stdout);
    let expected = json!({"case": "pass", "case-2": "fail", "rude": "fail", "code": "pass", "whole": "pass", "part": "fail", "any": "pass"});
    assert_eq!(statuses(&project, ""), expected);
    assert_eq!(server.requests()[0].0["temperature"], 0);
}

#[test]
fn an_http_provider_becomes_an_agent_without_its_key() {
    let project = Project::new();
    let provider = "{id: https, config: {url: '{{env.SHOP}}/ask', headers: {X-Api-Key: typed-0123456789}, body: {q: '{{ prompt }}', tone: '{{ tone | default(1 + 1) }}'}, transformResponse: json.answer}}";
    project
        .write("c.yaml", format!("prompts: [a, b]\nproviders: [{provider}]\ntests: [{{assert: [{{type: is-json}}]}}]"));
    let suite = project
        .etude("convert c.yaml")
        .exits(0)
        .says("${SHOP}/ask")
        .says("{{message}}")
        .says("{tone: \"2\"}")
        .says("reply_path: answer")
        .stdout;
    assert!(!suite.contains("typed-0") && suite.contains("test-1-prompt-2"), "{suite}");
    project.write("s.yaml", suite).etude("check s.yaml").exits(0).says("2 scenarios");
}

#[test]
fn an_eval_set_holds_an_agent_to_its_calls() {
    let server = ModelServer::start(|asked| match (asked.model(), asked.tool_result()) {
        ("judge", _) => Say::text(asked.grades("yes")),
        (_, Some(_)) => Say::text("It is free."),
        (room, None) => Say::call("find_room", json!({"room": room})),
    });
    let project = Project::using(&server);
    project.write("set.json", include_str!("../cases/suites/rooms.evalset.json"));
    project.write("s.yaml", project.etude("convert set.json").exits(0).says("a judge compares a reply").stdout);
    for (room, status) in [("R-7", "pass"), ("R-8", "fail")] {
        project.write("a.agent.yaml", format!("model: openai/{room}\ntools: [{{name: find_room}}]"));
        assert_eq!(statuses(&project, "--agent a.agent.yaml --judge-model openai/judge"), json!({"free": status}));
    }
    assert!(server.requests_to("judge")[0].mentions("in substance: It is free."));
    let unchecked = json!({"evalSetId": "a", "evalCases": [{"evalId": "hi", "conversation": [{"userContent": {"parts": [{"text": "Hi"}]}}]}]});
    project
        .write("set.json", unchecked.to_string())
        .etude("convert set.json")
        .exits(2)
        .says("#   - id: hi")
        .says("nothing decides");
}

#[test]
fn no_check_is_kept_behind_a_providers_transform() {
    let project = Project::new();
    for provider in ["{id: 'openai:m', transform: output.trim()}", "{'openai:m': {transform: output.trim()}}"] {
        let tests = "[{vars: {q: a}, assert: [{type: not-icontains, value: rude}]}]";
        project.write("c.yaml", format!("prompts: ['{{{{q}}}}']\nproviders: [{provider}]\ntests: {tests}"));
        assert!(!project.etude("convert c.yaml").exits(2).says("through a `transform`").stdout.contains("rude"));
    }
}

#[test]
fn a_reply_that_code_picks_has_to_be_given_a_path() {
    let project = Project::new();
    for (code, exit, path) in [("json?.data?.[0]?.text", 0, "data[0].text"), ("pick(json)", 2, "where_the_reply_is")] {
        let provider = format!("{{id: 'http://127.0.0.1:1', config: {{transformResponse: '{code}'}}}}");
        let tests = "[{assert: [{type: not-icontains, value: rude}]}]";
        project.write("c.yaml", format!("prompts: [a]\nproviders: [{provider}]\ntests: {tests}"));
        project.etude("convert c.yaml").exits(exit).says(path).says("rude");
    }
}
