//! Agents that real frameworks serve, with no code between them and Etude.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::answers::turns;
use crate::support::{ModelServer, Project, Say};
use crate::{assert_error, results};

struct Served {
    project: Project,
    server: Child,
    _model: ModelServer,
}

impl Served {
    /// Its model takes "tool argument" for a call, and says how many turns it was told of.
    fn by(framework: &str) -> Self {
        let model = ModelServer::start(|asked| match (asked.tool_result(), asked.user().split_once(' ')) {
            (Some(result), _) => Say::text(format!("Got {result}")),
            (None, Some((tool, id))) => Say::call(tool, json!({"id": id})),
            _ if asked.user() == "Break" => Say::Status(400),
            _ => Say::text(format!("Turn {}, shipped: {}", asked.user_turns(), asked.mentions("shipped"))),
        });
        let project = Project::using(&model);
        let mut command = project.program(&std::env::var("ETUDE_TEST_PYTHON").unwrap());
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frameworks/servers/serve.py"), framework]);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url =
            BufReader::new(server.stdout.take().unwrap()).lines().next().expect("serve.py did not start").unwrap();
        Self { project: project.with_env("SHOP", &url), server, _model: model }
    }

    #[track_caller]
    fn play(&self, agent: &str, scenario: &str, code: i32) -> Value {
        let suite = format!("agent: {{{agent}}}\nlimits: {{turn_timeout_s: 300}}\nscenarios: [{{id: a, {scenario}}}]");
        results(self.project.write("suite.yaml", suite), "", code)[0].take()
    }

    #[track_caller]
    fn holds_a_conversation(&self, agent: &str, shows_calls: bool) {
        let check =
            if shows_calls { "expected_tool_calls: [{name: lookup, args: {id: A-1}}]" } else { "must_contain: Got" };
        let played = self.play(agent, &format!("turns: [Hi, lookup A-1, Thanks], {check}"), 0);
        let looked_up = json!(["Got {\"status\":\"shipped\"}", u8::from(shows_calls)]);
        assert_eq!(turns(&played), json!([["Turn 1, shipped: false", 0], looked_up, ["Turn 3, shipped: true", 0]]));
        assert_error(&self.play(agent, "turns: [Hi, Break], must_contain: Turn", 2), "provider", "");
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
#[ignore = "needs ETUDE_TEST_PYTHON, with tests/frameworks/servers/requirements.txt installed"]
fn fastapi_with_events_a_session_and_a_cookie() {
    let agent = "url: '${SHOP}/chats/{{session_id}}', session: {url: '${SHOP}/chats', id_path: id}, \
        body: {text: '{{message}}'}, delta_path: token, tool_calls_path: call";
    let served = Served::by("fastapi");
    served.holds_a_conversation(agent, true);
    served.play(agent, "turns: Hi, forbidden_tool_calls: lookup", 0);
}

#[test]
#[ignore = "needs ETUDE_TEST_PYTHON, with tests/frameworks/servers/requirements.txt installed"]
fn pydantic_ai_through_ag_ui_and_vercels_protocol() {
    let served = Served::by("pydantic-ai");
    served.holds_a_conversation("url: '${SHOP}/ag-ui', protocol: ag-ui", true);
    served.holds_a_conversation("url: '${SHOP}/vercel', protocol: vercel", true);
    let agent = "url: '${SHOP}/ag-ui', protocol: ag-ui, tools: [{name: refund, mock: [{returns: paid}], \
        parameters: {type: object, properties: {id: {type: string}}}}]";
    let played = served.play(agent, "turns: [refund A-1, Thanks], expected_tool_calls: refund", 0);
    assert_eq!(turns(&played), json!([["Got paid", 1], ["Turn 2, shipped: false", 0]]));
}

#[test]
#[ignore = "needs ETUDE_TEST_PYTHON, with tests/frameworks/servers/requirements.txt installed"]
fn the_a2a_sdk_with_and_without_streaming() {
    let served = Served::by("a2a");
    for path in ["streaming", "whole"] {
        let agent = format!("url: '${{SHOP}}/{path}', protocol: a2a");
        served.holds_a_conversation(&agent, false);
        let played = served.play(&agent, "turns: [Help, Help, Hi], must_contain: Turn", 0);
        assert_eq!(turns(&played), json!([["With what?", 0], ["With what?", 0], ["Turn 1, shipped: false", 0]]));
    }
}
