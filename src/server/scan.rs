//! Finds the agents under some paths, each with its suite, and notices when their files have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::suite::{self, Found, Loader, Problems, Suite};

/// File times are coarse, so a file this fresh can change again without its stamp changing.
const CLOCK_TICK: Duration = Duration::from_millis(50);

type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
pub(super) struct Scan {
    /// Each agent in the suite that uses it, without scenarios, or else what is wrong with its files.
    pub agents: BTreeMap<String, Result<Arc<Suite>, String>>,
    stamps: BTreeMap<PathBuf, Stamp>,
    is_settled: bool,
    /// The date that some suite was loaded with.
    today: Option<String>,
}

impl Scan {
    pub fn of(paths: &[PathBuf]) -> Self {
        let mut whole = Self { is_settled: true, ..Self::default() };
        for part in paths.iter().map(|path| Self::of_one(path)) {
            for (id, agent) in part.agents {
                match agent {
                    Ok(suite) => whole.add(Arc::unwrap_or_clone(suite)),
                    Err(problem) => drop(whole.agents.insert(id, Err(problem))),
                }
            }
            // The earlier stamps stand, so that a change since then is noticed.
            whole.stamps.extend(part.stamps);
            whole.is_settled &= part.is_settled;
        }
        whole
    }

    fn of_one(path: &Path) -> Self {
        let (started, mut scan) = (SystemTime::now(), Self::default());
        let found = match suite::is_agent_file(path) {
            true => suite::discover_in(path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."))),
            false => suite::discover(path),
        };
        // The path may be gone for now, and come back.
        scan.watch([path.into()]);
        scan.add_files(found.unwrap_or_default());
        scan.agents.retain(|id, _| !suite::is_agent_file(path) || *id == suite::file_stem(path));
        let lately = started - CLOCK_TICK..SystemTime::now() + CLOCK_TICK;
        scan.is_settled = !scan.stamps.values().flatten().any(|(modified, _)| lately.contains(modified));
        scan
    }

    pub fn is_current(&self) -> bool {
        self.is_settled
            && self.today.as_ref().is_none_or(|date| *date == suite::today())
            && self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }

    /// An agent goes with the suite of its own name, or else with the first that uses it.
    fn add_files(&mut self, Found { folders, suites, agents, .. }: Found) {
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
        self.today = suite.today.clone().or(self.today.take());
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
