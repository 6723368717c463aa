//! Chooses the agent under test: the suite's own, another file's or a stored version.

use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::IndexSet;

use super::{Error, RunOptions, Setting, Workflows};
use crate::store::Scope;
use crate::suite::{Agent, AgentKind, McpServer, Role, Suite};

impl Workflows {
    /// Whatever it is, it meets the suite's present mocks. The suite's `candidate_version` is a version of the agent
    /// that is chosen, unless that is a stored one already.
    pub fn agent(&self, suite: &Suite, options: &RunOptions) -> Result<Arc<Agent>, Error> {
        let present = options.agent.as_ref().unwrap_or(&suite.agent);
        let is_stored = options.agent.as_ref().is_some_and(|agent| agent.path.is_none());
        let named = match suite.candidate_version.as_deref().filter(|_| !is_stored) {
            Some(version) => self.version_of(present, version, &options.project_of(suite))?,
            None => None,
        };
        let mut agent = match named.as_ref().or(options.agent.as_ref()) {
            Some(other) => Arc::new(with_present_tools(other, &suite.agent)?),
            None => suite.agent.clone(),
        };
        if let Some(model) = &options.models[Role::Agent] {
            require!(!agent.is_outside(), "a model cannot be chosen for {}, which brings its own", agent.label());
            Arc::make_mut(&mut agent).kind = AgentKind::Model(model.clone());
        }
        if let Some((prompt, syntax)) = &options.prompt {
            require!(
                !agent.is_outside() || !agent.prompt.is_empty(),
                "{} is sent no prompt, so another would change nothing",
                agent.label()
            );
            let agent = Arc::make_mut(&mut agent);
            (agent.prompt, agent.syntax) = (prompt.to_string(), *syntax);
        }
        require!(
            agent.kind != AgentKind::Unknown,
            "there is no agent to run; name one with {}",
            options.name(Setting::Agent)
        );
        Ok(agent)
    }

    /// The stored version of `present` that starts with `version`, or `None` when that is the present one.
    pub fn version_of(&self, present: &Agent, version: &str, project: &str) -> Result<Option<Arc<Agent>>, Error> {
        let mut stored = self.store.agent_versions(Scope { project: Some(project), suite: None })?;
        stored.retain(|stored| stored.agent.name == present.name);
        let (version, now) = (version.trim(), present.version());
        let known: IndexSet<&str> =
            [now.as_str()].into_iter().chain(stored.iter().map(|it| it.version.as_str())).collect();
        let problem = match known.iter().filter(|known| known.starts_with(version)).collect::<Vec<_>>()[..] {
            [only] if *only == now => return Ok(None),
            [only] => match stored.iter().find(|stored| stored.version == *only && !stored.agent.is_outside()) {
                Some(stored) => return Ok(Some(stored.agent.clone())),
                None => "an old version of an agent that runs outside Etude cannot be played".into(),
            },
            [] => format!("there is no agent version `{}` of {}", crate::text::excerpt(version, 40), present.name),
            _ => format!("`{version}` could be several versions"),
        };
        let latest: Vec<&str> = known.into_iter().take(10).collect();
        Err(Error::Version(format!("{problem}; the latest are {}", latest.join(", "))))
    }
}

/// An agent without a file comes from the store or a report, and so is never allowed to name a program or URL.
fn with_present_tools(other: &Agent, own: &Agent) -> Result<Agent> {
    let mut agent = other.clone();
    let stored = other.path.is_none();
    if stored {
        if other.is_outside() {
            ensure!(
                other.written_version() == own.written_version(),
                "an old version of {} cannot be run again",
                other.label()
            );
            agent.kind = own.kind.clone();
        }
        agent.take_credentials(own)?;
        with_present_servers(&mut agent, &own.mcp);
    }
    for tool in &mut agent.tools {
        let present = own.tool(&tool.name);
        if let Some(present) = present.filter(|present| stored || !present.mock.is_empty()) {
            tool.mock = present.mock.clone();
        }
        if stored {
            tool.live = present.and_then(|present| present.live.clone());
            // Only the files may say which of a server's tools can run for real.
            if present.is_some() || !own.mcp.is_empty() {
                tool.read_only = own.is_read_only(&tool.name);
            }
        }
    }
    Ok(agent)
}

/// A stored agent keeps the tools that its servers listed then, but reaches only the servers that the files name.
fn with_present_servers(agent: &mut Agent, present: &[McpServer]) {
    let stored = std::mem::replace(&mut agent.mcp, present.to_vec());
    // Etude 0.1.0 did not store the lists, so the servers have to be asked.
    if stored.iter().any(|server| server.tools.is_none()) {
        return;
    }
    // Through JSON, since a stored program does not keep its folder.
    let target = |server: &McpServer| serde_json::json!(server.target);
    let is_gone = |server: &McpServer| present.iter().all(|now| target(now) != target(server));
    let (mut gone, kept): (Vec<_>, Vec<_>) = stored.into_iter().partition(is_gone);
    for server in &mut agent.mcp {
        // One that has another command or address takes the place of one that is gone.
        let same = kept.iter().find(|then| target(then) == target(server)).cloned();
        let then = same.or_else(|| (!gone.is_empty()).then(|| gone.remove(0)));
        server.tools = Some(then.and_then(|then| then.tools).unwrap_or_default());
    }
    for server in &gone {
        for listed in server.tools.iter().flatten() {
            let own = agent.tools.extract_if(.., |own| own.name == listed.name).next().unwrap_or_default();
            agent.tools.push(server.tool(listed, own));
        }
    }
}
