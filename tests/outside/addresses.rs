//! Variables in a URL, a header and a body are filled in, and escaped for their place.

use serde_json::json;

use crate::results;
use crate::site::{Site, json_response};
use crate::support::Project;

fn project_with(agent: &str, site: &Site) -> Project {
    let project = Project::new().with_env("SHOP_TOKEN", "tok-0123456789");
    let vars = format!("vars: {{base: '{}v1', user: {{name: \"Zoë/&\\n${{SHOP_TOKEN}}\"}}}}", site.url);
    let scenario = "{id: a, cases: {x: {n: 1}, y: {n: 2}}, turns: ['Say \"hi\"'], must_contain: hello}";
    project.write("suite.yaml", format!("agent:\n  {}\n{vars}\nscenarios: [{scenario}]", agent.replace('\n', "\n  ")));
    project
}

#[test]
fn each_conversation_gets_its_own_address_headers_and_body() {
    let site = Site::start(|_, _| json_response(200, json!({"content": "Hello"})));
    let agent = r#"url: '{{base}}/{{conversation_id}}?who={{user.name}}'
headers: {X-Session: '{{conversation_id}}', X-User: '{{user.name}}'}
body: '{"q": "{{message}}", "n": {{n}}}'"#;
    let project = project_with(agent, &site);
    project.etude("run suite.yaml").exits(2).says(&format!("call {}v1/", site.url));
    results(&project, "--jobs 1", 0);
    let requests = site.requests();
    assert_ne!(requests[0].0["x-session"], requests[1].0["x-session"]);
    for (n, (headers, body)) in (1..).zip(&requests) {
        let path = format!("/v1/{}?who=Zo%C3%AB%2F%26%0A%24%7BSHOP_TOKEN%7D", headers["x-session"].to_str().unwrap());
        assert_eq!([&headers["x-path"], &headers["x-user"]], [&path, "Zo%C3%AB/&%0A${SHOP_TOKEN}"]);
        assert_eq!(*body, json!({"q": "Say \"hi\"", "n": n}));
    }
}

#[test]
fn a_name_without_a_value_is_a_file_error() {
    let site = Site::start(|_, _| json_response(200, json!({"content": "Hello"})));
    for (agent, words) in [
        ("url: '{{base}}/{{conversation}}'", "did you mean `conversation_id`?"),
        ("url: '{{base}}'\nheaders: {X-User: '{{user.nmae}}'}", "suite.yaml:3:"),
        ("url: '{{base}}'\nbody: {q: '{{mesage}}'}", "`{{mesage}}` has no value"),
        ("url: 'http://{{message}}/chat'", "`{{message}}` has no value"),
        ("url: '{{n}}/chat'", "this is not an address"),
        ("url: '{{base}}'\nbody: '{\"q\": \"x}'", "this body is not JSON"),
    ] {
        project_with(agent, &site).etude("check suite.yaml").exits(2).says(words);
    }
    assert!(site.requests().is_empty());
}
