//! The agent's tools, from its file and its MCP servers, shared by every conversation of a run.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use jsonschema::Validator;

use super::mcp::Connection;
use super::web::Web;
use crate::suite::{McpServer, Scenario, Suite, Tool};
use crate::transcript::{Fault, FaultSource, ToolCall};
use crate::{secrets, text};

pub(super) struct Toolbox {
    pub suite: Arc<Suite>,
    pub web: Arc<Web>,
    pub tools: Vec<Tool>,
    /// What each of the agent's MCP servers lists.
    pub listed: Vec<Vec<Tool>>,
    /// Tools that only read run for real.
    pub live: bool,
    /// For each tool from an MCP server, which of the agent's servers has it.
    pub servers: HashMap<String, usize>,
    /// An outside agent has shown that it ends its streams with an event.
    pub marks_end: Arc<AtomicBool>,
    /// Compiled on a tool's first call.
    validators: HashMap<String, OnceLock<Option<Validator>>>,
}

impl Toolbox {
    /// Asks the MCP servers for their tools, unless the agent is a stored one that has them. The fault is fatal when a
    /// file names a tool that is not there.
    pub async fn open(suite: Arc<Suite>, web: Arc<Web>, live: bool) -> Result<Self, Fault> {
        let limit = suite.limits.turn_timeout(&suite.agent);
        let vars = suite.vars_of(&Scenario::default());
        let list = async |server: &McpServer| match &server.tools {
            Some(stored) => Ok(stored.clone()),
            None => Connection::open(&server.target, &web, &vars, limit).await?.tools(limit).await,
        };
        let listed = try_join_all(suite.agent.mcp.iter().map(list)).await;
        let listed = listed.map_err(|error| Fault::new(FaultSource::Tool, format!("the MCP server {error:#}")))?;
        let tools = suite.agent.tools.clone();
        let (servers, validators) = (HashMap::new(), HashMap::new());
        let mut toolbox = Self { suite, web, tools, listed, live, servers, marks_end: Arc::default(), validators };
        (0..toolbox.listed.len()).try_for_each(|server| toolbox.add(server)).map_err(file_error)?;
        toolbox.validators = toolbox.tools.iter().map(|tool| (tool.name.clone(), OnceLock::new())).collect();
        // Without a server, the loader has seen every tool. A stored agent may lack tools that the files now name.
        let has_asked = toolbox.suite.agent.mcp.iter().any(|server| server.tools.is_none());
        if has_asked && !toolbox.servers.is_empty() && !toolbox.suite.agent.is_outside() {
            toolbox.suite.scenarios.iter().try_for_each(|scenario| toolbox.check_names(scenario, &[]))?;
        }
        Ok(toolbox)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Fails if the scenario's checks or mocks name a tool that is neither here nor among `others`.
    pub fn check_names(&self, scenario: &Scenario, others: &[&str]) -> Result<(), Fault> {
        let known: Vec<&str> = self.tools.iter().map(|tool| tool.name.as_str()).chain(others.iter().copied()).collect();
        let checked = scenario.all_checks().flat_map(|checks| checks.tool_names());
        let named = checked.chain(scenario.mocks.keys().map(String::as_str));
        require(named, &known, &format!("scenario `{}`", scenario.id), "the agent").map_err(file_error)
    }

    /// Why the call cannot be made, in words for the agent.
    pub fn objection(&self, call: &ToolCall) -> Option<String> {
        // An outside agent may have tools that its file does not list.
        if self.tool(&call.name).is_none() && !self.suite.agent.is_outside() {
            let names: Vec<&str> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
            return Some(format!("There is no tool named {}. The tools are: {}", call.name, names.join(", ")));
        }
        if !call.args.is_object() {
            return Some("The arguments are not a JSON object".into());
        }
        let schema = &self.tool(&call.name)?.parameters;
        let validator = self.validators[&call.name].get_or_init(|| jsonschema::validator_for(schema).ok()).as_ref()?;
        let args = call.typed_args();
        let problems = validator.iter_errors(&args).take(5).map(|error| match error.instance_path().as_str() {
            "" => error.to_string(),
            path => format!("{}: {error}", &path[1..]),
        });
        let problems = problems.collect::<Vec<_>>().join("; ");
        (!problems.is_empty()).then(|| format!("Invalid arguments: {}", secrets::excerpt(&problems, 600)))
    }

    fn add(&mut self, index: usize) -> Result<()> {
        let (server, listed) = (&self.suite.agent.mcp[index], &self.listed[index]);
        if server.tools.is_none() {
            let names: Vec<&str> = listed.iter().map(|tool| tool.name.as_str()).collect();
            let named = server.read_only.iter().chain(server.mocks.keys()).map(String::as_str);
            require(named, &names, "the agent's `mcp`", "that server")?;
        }
        for tool in listed {
            let own = self.tools.extract_if(.., |own| own.name == tool.name).next().unwrap_or_default();
            let is_new = self.servers.insert(tool.name.clone(), index).is_none();
            ensure!(is_new && own.live.is_none(), "the agent gets a tool `{}` from two places", tool.name);
            self.tools.push(server.tool(tool, own));
        }
        Ok(())
    }
}

fn require<'a>(mut named: impl Iterator<Item = &'a str>, known: &[&str], place: &str, owner: &str) -> Result<()> {
    let Some(name) = named.find(|name| !known.contains(name)) else { return Ok(()) };
    let hint = match text::closest(name, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "it has no tools".into(),
        None => format!("it has {}", text::excerpt(&known.join(", "), 400)),
    };
    anyhow::bail!("{place} names the tool `{name}`, which {owner} does not have; {hint}")
}

/// A mistake that loading could not see. It stops the run, as it would have stopped loading.
fn file_error(error: anyhow::Error) -> Fault {
    Fault { fatal: true, ..Fault::new(FaultSource::Tool, error.to_string()) }
}
