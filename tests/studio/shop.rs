//! A small project, and a scripted model that plays its agent, caller and judge.

use serde_json::json;

use crate::driver::Driver;
use crate::support::{Asked, ModelServer, Project, Say};

pub const PROMPT: &str = "You are the agent of {{shop}}.\nNever refund.\nBe brief.\n";

pub const AGENT: &str = "\
model: openai/agent
prompt_file: shop.md
vars: {shop: Fernhill}
tools:
  - name: lookup_order
    description: Find an order.
    parameters: {type: object, properties: {order_id: {type: string}}}
    read_only: true
    mock:
      - {when: {order_id: A-1}, returns: {status: shipped, arrives: Friday}}
  - name: issue_refund
    description: Refund an order.
    mock:
      - {returns: {ok: true}, set_state: {refunded: true}}
";

pub const SUITE: &str = "\
# Keep this comment.
name: shop
agent: shop.agent.yaml
caller: {model: openai/caller}
judge: {model: openai/judge}
scenarios:
  - id: where
    tags: [smoke]
    turns:
      - Hello
      - user_msg: Where is order A-1?
        must_contain: [Friday]   # and this one
    expected_tool_calls: [lookup_order]
  - id: refund
    turns: [Refund my order.]
    trajectory: {mode: strict, calls: [issue_refund]}
  - id: late
    title: Late parcel
    persona: {name: Ines, mood: frustrated}
    situation: Her parcel is late.
    objective: Refund the order.
    rubric:
      - {key: empathy, label: Empathy, description: Is kind.}
";

pub struct Shop {
    pub project: Project,
    pub server: ModelServer,
}

/// The agent refunds only when its prompt says so, and the judge rewards a refund.
pub fn script(asked: &Asked) -> Say {
    match (asked.model(), asked.tool_result()) {
        ("caller", _) if asked.mentions("Assistant: \"") => Say::line("Refund it, then. Bye.", true),
        ("caller", _) => Say::line("Where is order A-1? It is late.", false),
        // Without an author, the judge's model is asked for proposals too.
        ("judge", _) if asked.0["response_format"]["json_schema"]["name"] != "grades" => Say::text("I have none."),
        ("judge", _) => {
            let mut grades = asked.grades("yes");
            if !asked.mentions("Refunded") {
                let quotes = json!([{"turn": 2, "quote": "I cannot refund it"}]);
                grades["objective"] = json!({"finding": "No refund was made.", "quotes": quotes, "grade": "barely"});
            }
            Say::text(grades)
        }
        (_, Some(result)) if result.contains("shipped") => {
            Say::text("It has **shipped**:\n\n- arrives on Friday\n- by post")
        }
        (_, Some(_)) => Say::text("Refunded."),
        _ if asked.user().contains("A-1") => Say::call("lookup_order", json!({"order_id": "A-1"})),
        _ if asked.user().contains("Refund") && asked.system().contains("Always refund") => {
            Say::call("issue_refund", json!({}))
        }
        _ if asked.user().contains("Refund") => Say::text("I am sorry, but I cannot refund it."),
        _ if asked.user().contains("Wait") => Say::Stall("Let me think ".into()),
        _ => Say::text("Hello! How can I help?"),
    }
}

impl Shop {
    pub fn new() -> Self {
        Self::with(script)
    }

    pub fn with(script: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> Self {
        let server = ModelServer::start(script);
        // The picker asks Ollama too, which must not be one that happens to run on this machine.
        let project = Project::using(&server).with_env("OLLAMA_HOST", &server.base_url().replace("/v1", "/absent"));
        project
            .write("scenarios/shop.md", PROMPT)
            .write("scenarios/shop.agent.yaml", AGENT)
            .write("scenarios/shop.yaml", SUITE);
        // Runs belong to the checkout that they are in.
        project.write(".git", "");
        Self { project, server }
    }

    pub fn try_open(&self) -> anyhow::Result<Driver> {
        Driver::open(self.project.dir().join("scenarios"), &self.project.home(), &self.project.env)
    }

    /// With the suite read.
    pub fn open(&self) -> Driver {
        let mut studio = self.try_open().unwrap();
        studio.lacks("Reading…");
        studio
    }

    /// With every scenario run once.
    pub fn open_and_run(&self) -> Driver {
        let mut studio = self.open();
        studio.press("R").sees("passed in");
        studio
    }

    pub fn read(&self, name: &str) -> String {
        self.project.read(format!("scenarios/{name}"))
    }

    /// As an editor saves: by putting a new file in place of the old.
    pub fn write(&self, name: &str, text: &str) {
        let folder = self.project.dir().join("scenarios");
        std::fs::write(folder.join(".new"), text).unwrap();
        std::fs::rename(folder.join(".new"), folder.join(name)).unwrap();
    }

    pub fn configure(&self, config: &str) {
        self.project.write(self.project.home().join("config.yaml"), config);
    }
}
