//! The agent under test, its tools and their mocks.

use std::borrow::Cow;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::masking::{self, shown_params};
use super::{Declared, HttpAgent, MockRule, ModelId, Params, Syntax, WebAddress, shown_vars};
use crate::secrets::Typed;
use crate::text;
use crate::transcript::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
pub struct Agent {
    /// The file's name without `.agent.yaml`, or the suite's name for an inline agent.
    pub name: String,
    #[serde(rename = "brain")]
    pub kind: AgentKind,
    /// With its `{{variables}}` still in place, since scenarios can set them.
    pub prompt: String,
    /// How the prompt is filled in. It is a part of a version only where no suite's variables bear on it.
    #[serde(skip_serializing_if = "is_default")]
    pub syntax: Syntax,
    #[serde(skip_serializing_if = "Map::is_empty", serialize_with = "masking::serialize_params")]
    pub params: Params,
    pub tools: Vec<Tool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp: Vec<McpServer>,
    /// Values for variables that neither the suite nor the scenario sets.
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Declared,
    /// The file that defines it: the suite's own for an inline agent.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    #[serde(skip)]
    pub prompt_file: Option<PathBuf>,
}

/// What is masked in the prompt depends on the syntax, which a field's own serialiser cannot see.
impl Serialize for Agent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shown_prompt() {
            Cow::Borrowed(_) => Self::serialize(self, serializer),
            Cow::Owned(prompt) => Self::serialize(&Self { prompt, ..self.clone() }, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Agent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

/// What produces the agent's replies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Model(ModelId),
    Url(Box<HttpAgent>),
    Command(Program),
    /// The agent behind imported conversations, which cannot be run.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The program and its arguments, never empty. No shell reads them, and `${VARIABLES}` are still in place.
    #[serde(serialize_with = "masking::serialize_argv")]
    pub argv: Vec<String>,
    /// The folder of the file that names it, where it runs.
    #[serde(skip)]
    pub dir: PathBuf,
}

/// Something outside Etude that can be started or called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Command(Program),
    Url(WebAddress),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub target: Target,
    /// The only tools of this server that may run for real, whatever the server claims.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// Tool name to rules.
    #[serde(default)]
    pub mocks: IndexMap<String, Vec<MockRule>>,
    /// What the server listed when a run began. An agent from its files has none, and asks the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Tool>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub ends_conversation: bool,
    /// The real tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Target>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mock: Vec<MockRule>,
}

impl Agent {
    pub fn model(&self) -> Option<&ModelId> {
        match &self.kind {
            AgentKind::Model(model) => Some(model),
            _ => None,
        }
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// A tool is assumed to change something unless the user says otherwise.
    pub fn is_read_only(&self, name: &str) -> bool {
        let listed = |server: &McpServer| server.read_only.iter().any(|listed| listed == name);
        self.tool(name).map_or_else(|| self.mcp.iter().any(listed), |tool| tool.read_only)
    }

    /// It lives in someone else's code, which may have tools that this file does not list.
    pub fn is_outside(&self) -> bool {
        matches!(self.kind, AgentKind::Url(_) | AgentKind::Command(_))
    }

    /// The model, address or command, for reports.
    pub fn label(&self) -> String {
        match &self.kind {
            AgentKind::Model(model) => model.to_string(),
            AgentKind::Url(agent) => agent.address.to_string(),
            AgentKind::Command(program) => program.to_string(),
            AgentKind::Unknown => "imported".into(),
        }
    }

    /// Names everything that shapes the agent's behaviour. Mocks belong to the test, so they are left out.
    pub fn version(&self) -> String {
        let listed: Vec<&Vec<Tool>> = self.mcp.iter().filter_map(|server| server.tools.as_ref()).collect();
        match listed.as_slice() {
            [] => self.written_version(),
            _ => text::digest(json!([self.written_version(), listed]).to_string())[..10].into(),
        }
    }

    /// The version without what MCP servers list, which is all that can be known from the files.
    pub fn written_version(&self) -> String {
        let tools = self
            .tools
            .iter()
            .map(|tool| json!([tool.name, tool.description, tool.parameters, tool.strict, tool.ends_conversation]));
        let servers: Vec<&Target> = self.mcp.iter().map(|server| &server.target).collect();
        // Credentials are left out, so that a stored agent has the version of its files.
        let (params, vars) = (shown_params(&self.params), shown_vars(&self.vars));
        let prompt = self.shown_prompt();
        let prompt = self.syntax_by_ending().map_or_else(|| json!(prompt), |syntax| json!([syntax, prompt]));
        let identity = json!([self.kind, prompt, params, Value::from_iter(tools), servers, vars]);
        text::digest(identity.to_string())[..10].into()
    }
}

impl Target {
    pub fn address(&self) -> Option<&WebAddress> {
        if let Self::Url(address) = self { Some(address) } else { None }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Self::Command(program) = self { Some(program) } else { None }
    }
}

impl McpServer {
    /// One of its tools as the agent has it. `own` is the entry of that name in the agent's `tools`, which adds to a
    /// server's tool as it does to one of `tools_file`.
    pub fn tool(&self, listed: &Tool, own: Tool) -> Tool {
        Tool {
            name: listed.name.clone(),
            description: if own.description.is_empty() { listed.description.clone() } else { own.description },
            parameters: listed.parameters.clone(),
            read_only: own.read_only || self.read_only.contains(&listed.name),
            mock: [own.mock, self.mocks.get(&listed.name).cloned().unwrap_or_default()].concat(),
            ..own
        }
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shell_words::join(Typed::default().command(&self.argv)))
    }
}
