//! The agents that are served, read again when their files change. An id is only ever looked up, never made a path.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::envelope::{ApiError, Code};
use super::scan::Scan;
use crate::secrets::Typed;
use crate::store::Store;
use crate::suite::{self, Suite, Target};
use crate::workflow::{Error, TrustRequest};
use crate::{home, text};

pub struct Catalog {
    paths: Vec<PathBuf>,
    project: String,
    store: Store,
    live_tools: bool,
    /// What the agents could start or call when the user agreed to it.
    allowed: BTreeSet<Reach>,
    scan: Mutex<Scan>,
}

/// A folder, and something that an agent in it starts or calls.
type Reach = (PathBuf, String);

impl Catalog {
    /// Fails with [`Error::Untrusted`] unless `trust` is set or the user has agreed before.
    pub fn open(paths: &[PathBuf], store: &Store, trust: bool, live_tools: bool) -> Result<Self, Error> {
        let catalog = Self::read(paths, store, live_tools)?;
        let scan = catalog.scan.lock().unwrap_or_else(PoisonError::into_inner);
        let mut allowed = BTreeSet::new();
        for suite in scan.agents.values().flatten() {
            if !trust && let Some(request) = TrustRequest::of(suite, true, store)? {
                return Err(request.into());
            }
            allowed.extend(catalog.reach(suite)?);
        }
        drop(scan);
        Ok(Self { allowed, ..catalog })
    }

    fn read(paths: &[PathBuf], store: &Store, live_tools: bool) -> Result<Self> {
        paths.iter().try_for_each(|path| suite::discover(path).map(drop))?;
        let scan = Scan::of(paths);
        // Runs are filed under the project of the first.
        let path = paths.first().context("there is no path to serve")?;
        let problems: Vec<&str> = scan.agents.values().filter_map(|agent| agent.as_ref().err()).map(|p| &**p).collect();
        ensure!(!scan.agents.is_empty(), "there is no agent in {}; `etude init` writes one", path.display());
        ensure!(problems.len() < scan.agents.len(), "no agent can be served:\n  {}", problems.join("\n  "));
        Ok(Self {
            project: home::project_of(if path.is_dir() { path } else { path.parent().unwrap_or(path) }),
            paths: paths.into(),
            store: store.clone(),
            live_tools,
            allowed: BTreeSet::new(),
            scan: Mutex::new(scan),
        })
    }

    pub fn project(&self) -> &str {
        &self.project
    }

    /// Each agent's id, with its model or what is wrong with it.
    pub fn listing(&self) -> Vec<(String, String)> {
        let scan = self.scan.lock().unwrap_or_else(PoisonError::into_inner);
        let describe = |agent: &Result<Arc<Suite>, String>| match agent {
            Ok(suite) if suite.agent.is_outside() => {
                format!("{} (Etude cannot sandbox the tools that it runs by itself)", suite.agent.label())
            }
            Ok(suite) => suite.agent.label(),
            Err(problem) => format!("not available: {problem}"),
        };
        scan.agents.iter().map(|(id, agent)| (id.clone(), describe(agent))).collect()
    }

    /// Blocks on the disk.
    pub(super) fn suite_for(&self, id: &str) -> Result<Arc<Suite>, ApiError> {
        let suite = self.look_up(id)?;
        if let Some((_, target)) = self.reach(&suite)?.into_iter().find(|reach| !self.allowed.contains(reach)) {
            let message =
                format!("the agent's files have changed, and it would {target}; restart the server to allow it");
            return Err(ApiError::new(Code::AgentNotTrusted, message));
        }
        Ok(suite)
    }

    fn look_up(&self, id: &str) -> Result<Arc<Suite>, ApiError> {
        let mut scan = self.scan.lock().unwrap_or_else(PoisonError::into_inner);
        if !(matches!(scan.agents.get(id), Some(Ok(_))) && scan.is_current()) {
            *scan = Scan::of(&self.paths);
        }
        let found = scan.agents.get(id).ok_or_else(|| {
            let ids = text::excerpt(&scan.agents.keys().cloned().collect::<Vec<_>>().join(", "), 400);
            ApiError::new(Code::NotFound, format!("there is no agent `{}`; there are: {ids}", text::excerpt(id, 60)))
        })?;
        // The problem quotes a line of the agent's files.
        found.clone().map_err(|problem| ApiError::new(Code::AgentUnavailable, Typed::default().words(&problem)))
    }

    /// What the suite starts or calls, other than what the store already trusts.
    fn reach(&self, suite: &Suite) -> Result<Vec<Reach>> {
        let mut targets = TrustRequest::of(suite, true, &self.store)?.map(|asked| asked.targets).unwrap_or_default();
        if self.live_tools {
            let read_only = suite.agent.tools.iter().filter(|tool| tool.read_only);
            targets.extend(read_only.filter_map(|tool| match &tool.live {
                Some(Target::Command(program)) => Some(format!("run `{program}` in {}", program.dir.display())),
                Some(Target::Url(address)) => Some(crate::workflow::calling(address)),
                None => (!suite.agent.mcp.is_empty()).then(|| format!("run the MCP tool {}", tool.name)),
            }));
            let listed = suite.agent.mcp.iter().flat_map(|server| &server.read_only);
            targets.extend(listed.map(|name| format!("run the MCP tool {name}")));
        }
        Ok(targets.into_iter().map(|target| (suite.dir(), target)).collect())
    }
}
