//! The agents that are served, read again when their files change. An id is only ever looked up, never made a path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::envelope::{ApiError, Code};
use crate::runner::TrustRequest;
use crate::store::Store;
use crate::suite::{self, Loader, Problems, Suite, Target};
use crate::{home, text};

const MAX_DEPTH: usize = 3;
const NOT_SEARCHED: [&str; 4] = ["node_modules", "target", "venv", "__pycache__"];
/// File times are coarse, so a file this fresh can change again without its stamp changing.
const UNSETTLED: Duration = Duration::from_millis(50);

pub struct Catalog {
    path: PathBuf,
    project: String,
    store: Store,
    live_tools: bool,
    /// What the agents could start or call when the user agreed to it.
    allowed: BTreeSet<Reach>,
    scan: Mutex<Scan>,
}

/// A folder, and something that an agent in it starts or calls.
type Reach = (PathBuf, String);
type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
struct Scan {
    /// Each agent in the suite that uses it, without scenarios, or else what is wrong with its files.
    agents: BTreeMap<String, Result<Arc<Suite>, String>>,
    stamps: BTreeMap<PathBuf, Stamp>,
    is_settled: bool,
}

#[derive(Default)]
struct Files {
    folders: Vec<PathBuf>,
    suites: Vec<PathBuf>,
    agents: Vec<PathBuf>,
}

impl Catalog {
    /// Fails with a [`TrustRequest`] unless `trust` is set or the user has agreed before.
    pub fn open(path: &Path, store: &Store, trust: bool, live_tools: bool) -> Result<Self> {
        suite::discover(path)?;
        let scan = Scan::of(path);
        let problems: Vec<&str> = scan.agents.values().filter_map(|agent| agent.as_ref().err()).map(|p| &**p).collect();
        ensure!(!scan.agents.is_empty(), "there is no agent in {}; `etude init` writes one", path.display());
        ensure!(problems.len() < scan.agents.len(), "no agent can be served:\n  {}", problems.join("\n  "));
        let mut catalog = Self {
            project: home::project_of(if path.is_dir() { path } else { path.parent().unwrap_or(path) }),
            path: path.into(),
            store: store.clone(),
            live_tools,
            allowed: BTreeSet::new(),
            scan: Mutex::default(),
        };
        for suite in scan.agents.values().flatten() {
            if !trust && let Some(request) = TrustRequest::of(suite, true, store)? {
                return Err(request.into());
            }
            catalog.allowed.extend(catalog.reach(suite)?);
        }
        Ok(Self { scan: Mutex::new(scan), ..catalog })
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
            *scan = Scan::of(&self.path);
        }
        let found = scan.agents.get(id).ok_or_else(|| {
            let ids = text::excerpt(&scan.agents.keys().cloned().collect::<Vec<_>>().join(", "), 400);
            ApiError::new(Code::NotFound, format!("there is no agent `{}`; there are: {ids}", text::excerpt(id, 60)))
        })?;
        found.clone().map_err(|problem| ApiError::new(Code::AgentUnavailable, problem))
    }

    /// What the suite starts or calls, other than what the store already trusts.
    fn reach(&self, suite: &Suite) -> Result<Vec<Reach>> {
        let mut targets = TrustRequest::of(suite, true, &self.store)?.map(|asked| asked.targets).unwrap_or_default();
        if self.live_tools {
            let read_only = suite.agent.tools.iter().filter(|tool| tool.read_only);
            targets.extend(read_only.filter_map(|tool| match &tool.live {
                Some(Target::Command(program)) => Some(format!("run `{program}` in {}", program.dir.display())),
                Some(Target::Url(address)) => Some(crate::runner::calling(address)),
                None => (!suite.agent.mcp.is_empty()).then(|| format!("run the MCP tool {}", tool.name)),
            }));
            let listed = suite.agent.mcp.iter().flat_map(|server| &server.read_only);
            targets.extend(listed.map(|name| format!("run the MCP tool {name}")));
        }
        Ok(targets.into_iter().map(|target| (suite.dir(), target)).collect())
    }
}

impl Scan {
    fn of(path: &Path) -> Self {
        let (started, mut scan) = (SystemTime::now(), Self::default());
        let mut files = Files::default();
        if path.is_dir() {
            files.search(path, 0, MAX_DEPTH);
        } else if suite::is_agent_file(path) {
            files.search(path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new(".")), 0, 0);
        } else {
            files.suites.push(path.into());
        }
        scan.add_files(files);
        scan.agents.retain(|id, _| !suite::is_agent_file(path) || *id == suite::file_stem(path));
        let lately = started - UNSETTLED..SystemTime::now() + UNSETTLED;
        scan.is_settled = !scan.stamps.values().flatten().any(|(modified, _)| lately.contains(modified));
        scan
    }

    fn is_current(&self) -> bool {
        self.is_settled && self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }

    /// An agent goes with the suite of its own name, or else with the first that uses it.
    fn add_files(&mut self, Files { folders, suites, agents }: Files) {
        self.watch(folders.iter().chain(&suites).chain(&agents).cloned());
        let loaded = suites.iter().map(|file| (file, Loader::default().suite(file)));
        let (mut usable, mut broken) = (Vec::new(), Vec::new());
        for (file, suite) in loaded {
            match suite {
                Ok(suite) => usable.push(suite),
                Err(problems) => broken.push((file, suite::read_text(file).unwrap_or_default(), problems)),
            }
        }
        let has_file = |id: &str| agents.iter().any(|file| suite::file_stem(file) == id);
        usable.retain(|suite| suite.agent.path != suite.path || !has_file(&suite.agent.name));
        usable.sort_by_key(|suite| suite.path.as_deref().map(suite::file_stem).as_ref() != Some(&suite.agent.name));
        usable.into_iter().for_each(|suite| self.add(suite));
        for file in &agents {
            self.add_alone(file, &broken);
        }
        for (file, _, problems) in broken.iter().filter(|(_, text, _)| text.contains("agent")) {
            self.watch(problems.iter().map(|problem| problem.path.clone()));
            self.agents.entry(suite::file_stem(file)).or_insert(Err(headline(problems)));
        }
    }

    /// Without its suite an agent would lack its variables, so a broken suite makes it unavailable.
    fn add_alone(&mut self, file: &Path, broken: &[(&PathBuf, String, Problems)]) {
        let (id, name) = (suite::file_stem(file), file.file_name().unwrap_or_default().to_string_lossy());
        let of_suite = broken.iter().find(|(_, text, _)| text.contains(&*name)).map(|(.., problems)| problems);
        match (Loader::default().agent_alone(file).as_ref(), of_suite) {
            (Err(problems), _) | (_, Some(problems)) => {
                let is_namesake_broken = broken.iter().any(|(suite, ..)| suite::file_stem(suite) == id);
                if is_namesake_broken || !self.agents.contains_key(&id) {
                    self.agents.insert(id, Err(headline(problems)));
                }
            }
            (Ok(alone), None) => self.add(alone.clone()),
        }
    }

    fn add(&mut self, suite: Suite) {
        self.watch(suite.files.iter().cloned());
        let file_of = |suite: &Suite| suite.agent.path.as_ref().and_then(|path| path.canonicalize().ok());
        let (id, file) = (suite.agent.name.clone(), file_of(&suite));
        let bare = Suite { scenarios: Vec::new(), defaults: Arc::default(), ..suite };
        let entry = self.agents.entry(id.clone()).or_insert(Ok(bare.into()));
        if let Ok(first) = entry
            && file_of(first) != file
        {
            let [first, second] = [file_of(first), file].map(Option::unwrap_or_default);
            *entry = Err(format!("{} and {} are both `{id}`; rename one", first.display(), second.display()));
        }
    }

    fn watch(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.stamps.extend(paths.into_iter().map(|path| (path.clone(), stamp(&path))));
    }
}

impl Files {
    /// Below the top, only folders with an agent file are read for suites, so that a source tree stays cheap.
    fn search(&mut self, folder: &Path, depth: usize, max_depth: usize) {
        let is_searched = |name: &str| !name.starts_with('.') && !NOT_SEARCHED.contains(&name);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let entries = entries.filter(|entry| is_searched(&entry.file_name().to_string_lossy()));
        let (inner, mut agents): (BTreeSet<_>, _) = entries.map(|entry| entry.path()).partition(|path| path.is_dir());
        agents.retain(|file| suite::is_agent_file(file));
        if depth == 0 || !agents.is_empty() {
            self.folders.push(folder.into());
            self.suites.extend(suite::discover(folder).unwrap_or_default());
            self.agents.extend(agents);
        }
        inner.iter().filter(|_| depth < max_depth).for_each(|inner| self.search(inner, depth + 1, max_depth));
    }
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// Without the excerpt, which may be part of a prompt.
fn headline(problems: &Problems) -> String {
    let first = &problems[0];
    let line = if first.line == 0 { String::new() } else { format!(":{}", first.line) };
    format!("{}{line}: {}; `etude check` says more", first.path.display(), first.message)
}
