//! One thread that does everything to the suite's files, in order, so that a reading never overtakes a save.

use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;

use super::file_name;
use super::state_files::{Edit, Memory, StateFiles};

use crate::home::{self, Home};
use crate::suite::{self, Found, Loader, ModelId, Outline, Problem, Role, Scenario, Starter, Suite};
use crate::tui::message::{Intent, Message};
use crate::tui::post::Post;
use crate::tui::widgets::syntax::Syntax;
use crate::watch::Watch;
use crate::workflow::{DraftFile, RunOptions, Workflows};

/// An editor saves in several steps, and the file is only worth reading after the last.
const DEBOUNCE: Duration = Duration::from_millis(40);

pub enum Job {
    /// With no path: the suite that was open last time, or else the first.
    Open(Option<PathBuf>),
    /// A file that has changed on disk since its `base` is not written, and `then` is dropped.
    Save {
        edits: Vec<Edit>,
        then: Option<Intent>,
    },
    Amend(Amendment),
    /// The file stays as it is, and `then` is dropped, unless the suite loads with the draft.
    AddDraft {
        yaml: String,
        then: Intent,
    },
    CreateStarter,
    KeepUnsaved(Edit),
    Remember(Box<Memory>),
    Touched(PathBuf),
    Finish,
}

/// A change to the list of scenarios or to a model, which leaves the rest of the file as it is.
pub enum Amendment {
    /// Given an id that is free, the function writes the scenario.
    FromTemplate(fn(&str) -> String),
    Add(Box<Scenario>),
    Duplicate(String),
    Delete(String),
    Model(&'static [Role], ModelId),
}

pub enum News {
    Saved(Edit),
    Read(Box<Reading>),
}

/// The suite and its files as they are on disk. Every path is canonical.
#[derive(Default)]
pub struct Reading {
    pub suite_files: Vec<PathBuf>,
    pub suite_file: Option<PathBuf>,
    pub suite: Option<Arc<Suite>>,
    /// What its `candidate_version` names.
    pub stored_agent: Option<Arc<suite::Agent>>,
    pub problems: Vec<Problem>,
    pub agent_file: Option<PathBuf>,
    pub prompt_file: Option<PathBuf>,
    pub sources: Vec<Source>,
    pub project: String,
    /// From the last session, with the first reading only.
    pub memory: Option<Memory>,
    /// The id of a scenario that has just been added.
    pub added: Option<String>,
    pub then: Option<Intent>,
}

pub struct Source {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub outline: Arc<Outline>,
    /// Text that an earlier session left unsaved.
    pub unsaved: Option<Edit>,
}

pub struct FileThread {
    jobs: mpsc::Sender<Job>,
    thread: JoinHandle<()>,
}

impl FileThread {
    pub fn start(roots: &[PathBuf], home: &Home, workflows: Workflows, post: Post) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (touches, roots, state_files) = (jobs.clone(), roots.to_vec(), StateFiles::in_home(home));
        let thread = std::thread::Builder::new().name("files".into()).spawn(move || {
            let watch = Watch::new(move |path| drop(touches.send(Job::Touched(path))));
            let watch = watch.inspect_err(|error| post.failure(error)).ok();
            Files { roots, state_files, workflows, post, watch, open: Open::default(), seen: HashSet::new() }
                .serve(&queue);
        })?;
        Ok(Self { jobs, thread })
    }

    pub fn take(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    /// Returns once every job is done.
    pub fn finish(self) {
        self.take(Job::Finish);
        let _ = self.thread.join();
    }
}

pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Problems with their paths as the editor knows them.
pub fn located(problems: suite::Problems) -> Vec<Problem> {
    let mut problems = problems.0;
    problems.iter_mut().for_each(|problem| problem.path = real(&problem.path));
    problems
}

fn read(path: &Path) -> std::io::Result<Arc<str>> {
    suite::read_text(path).map(|text| text.replace("\r\n", "\n").into())
}

struct Files {
    /// Never empty. The first is where a starter is written, and what the session is remembered under.
    roots: Vec<PathBuf>,
    state_files: StateFiles,
    workflows: Workflows,
    post: Post,
    watch: Option<Watch>,
    open: Open,
    /// The files whose unsaved text has been looked for.
    seen: HashSet<PathBuf>,
}

#[derive(Default)]
struct Open {
    /// The draft that was last added, and the suite's file as that left it.
    last_draft: (String, Arc<str>),
    path: Option<PathBuf>,
    neighbours: Vec<PathBuf>,
    is_sound: bool,
    /// Each file of the suite, as last read.
    known: IndexMap<PathBuf, (Arc<str>, Arc<Outline>)>,
    /// What was last saved, which the editor may not yet know to be its base.
    written: HashMap<PathBuf, Arc<str>>,
}

impl Files {
    fn serve(mut self, queue: &mpsc::Receiver<Job>) {
        let mut waiting = VecDeque::new();
        while let Some(job) = waiting.pop_front().or_else(|| queue.recv().ok()) {
            waiting.extend(queue.try_iter());
            if matches!(job, Job::Finish) {
                return;
            }
            // The panic hook tells the user. The thread goes on, or no later save would be made.
            if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(|| self.perform(job, &mut waiting, queue))) {
                self.post.failure(&error);
            }
        }
    }

    fn perform(&mut self, job: Job, waiting: &mut VecDeque<Job>, queue: &mpsc::Receiver<Job>) -> Result<()> {
        match job {
            Job::Open(path) => self.open(path),
            Job::Save { edits, then } => {
                let saved = edits.into_iter().try_for_each(|edit| self.save(edit));
                self.reread(Reading { then: then.filter(|_| saved.is_ok()), ..Reading::default() }).and(saved)
            }
            Job::Amend(amendment) => {
                self.amend(amendment).and_then(|added| self.reread(Reading { added, ..Reading::default() }))
            }
            Job::AddDraft { yaml, then } => {
                self.add_draft(yaml).and_then(|()| self.reread(Reading { then: Some(then), ..Reading::default() }))
            }
            Job::CreateStarter => {
                suite::write_starter(&self.roots[0], &Starter::default()).and_then(|path| self.open(Some(path)))
            }
            Job::KeepUnsaved(edit) => {
                let is_newer = |job: &Job| matches!(job, Job::KeepUnsaved(newer) if newer.path == edit.path);
                if waiting.iter().any(is_newer) { Ok(()) } else { self.state_files.keep_unsaved(&edit) }
            }
            Job::Remember(memory) if memory.suite_file.is_some() => self.state_files.remember(&self.roots[0], &memory),
            Job::Touched(path) if self.matters(&path) => {
                std::thread::sleep(DEBOUNCE);
                waiting.extend(queue.try_iter());
                waiting.retain(|job| !matches!(job, Job::Touched(_)));
                if self.has_changed() { self.reread(Reading::default()) } else { Ok(()) }
            }
            Job::Touched(_) | Job::Remember(_) | Job::Finish => Ok(()),
        }
    }

    fn open(&mut self, path: Option<PathBuf>) -> Result<()> {
        let memory = self.state_files.memory(&self.roots[0]).filter(|_| path.is_none());
        let neighbours = self.neighbours();
        let memory = memory.filter(|memory| memory.suite_file.as_ref().is_some_and(|last| neighbours.contains(last)));
        let path = path.map(|path| real(&path)).or_else(|| memory.as_ref()?.suite_file.clone());
        self.open = Open { path, ..Open::default() };
        self.reread(Reading { memory, ..Reading::default() })
    }

    /// The suites under the roots. Their folders are watched from here on, so that a new suite is noticed.
    fn neighbours(&mut self) -> Vec<PathBuf> {
        let found = Found::join(self.roots.iter().filter_map(|root| suite::discover(root).ok()));
        if let Some(watch) = &mut self.watch
            && let Err(error) = found.folders.iter().try_for_each(|folder| watch.add(&real(folder)))
        {
            self.post.failure(&error);
        }
        found.suites.iter().map(|path| suite::identity(path)).collect()
    }

    /// While the suite is broken, any new file could be the one that it lacks.
    fn matters(&self, path: &Path) -> bool {
        !self.open.is_sound || self.open.known.contains_key(path) || Syntax::of(path) == Syntax::Data || path.is_dir()
    }

    fn has_changed(&mut self) -> bool {
        let differs = |(path, (text, _)): (&PathBuf, &(Arc<str>, _))| read(path).ok().as_ref() != Some(text);
        !self.open.is_sound || self.open.known.iter().any(differs) || self.neighbours() != self.open.neighbours
    }

    fn save(&mut self, edit: Edit) -> Result<()> {
        let name = file_name(&edit.path);
        let is_expected = |text: Arc<str>| text == edit.base || self.open.written.get(&edit.path) == Some(&text);
        ensure!(
            !edit.path.exists() || read(&edit.path).map(is_expected).with_context(|| format!("cannot save {name}"))?,
            "{name} had changed on disk, so it was not saved. The editor now has both changes: look, and save again"
        );
        suite::save(&edit.path, &edit.text).with_context(|| format!("cannot save {name}"))?;
        self.open.written.insert(edit.path.clone(), edit.text.clone());
        self.post.send(Message::Files(News::Saved(edit.clone())));
        self.state_files.keep_unsaved(&Edit { base: edit.text.clone(), ..edit })
    }

    fn amend(&self, amendment: Amendment) -> Result<Option<String>> {
        let path = self.open.path.as_ref().context("no suite is open")?;
        let text = read(path)?;
        let unused = |wanted: &str| suite::outline(&text).unused_id(wanted);
        let (text, added) = match amendment {
            Amendment::FromTemplate(template) => {
                let id = unused("new-scenario");
                (suite::append_scenario(&text, &template(&id))?, Some(id))
            }
            Amendment::Add(scenario) => {
                let scenario = Scenario { id: unused(&scenario.id), ..*scenario };
                (suite::append_scenario(&text, &suite::scenario_yaml(&scenario))?, Some(scenario.id))
            }
            Amendment::Duplicate(id) => suite::duplicate_scenario(&text, &id).map(|(text, id)| (text, Some(id)))?,
            Amendment::Delete(id) => (suite::delete_scenario(&text, &id)?, None),
            Amendment::Model(roles, model) => return self.write_model(path, roles, &model).map(|()| None),
        };
        suite::save(path, &text).with_context(|| format!("cannot save {}", file_name(path)))?;
        Ok(added)
    }

    fn add_draft(&mut self, yaml: String) -> Result<()> {
        let path = self.open.path.clone().context("no suite is open")?;
        // A key that is pressed twice asks again before the screen has heard of the first answer.
        if self.open.last_draft.0 == yaml && self.open.last_draft.1 == read(&path)? {
            return Ok(());
        }
        let suite = Loader::default().suite(&path)?;
        DraftFile::of(&suite, None)?.add([&*yaml]).map_err(|error| anyhow!("Not added: {}", error.in_short()))?;
        self.open.last_draft = (yaml, read(&path)?);
        Ok(())
    }

    fn write_model(&self, suite_file: &Path, roles: &[Role], model: &ModelId) -> Result<()> {
        let agent = Loader::default().suite(suite_file)?.agent;
        for role in roles.iter().filter(|role| **role != Role::Agent || agent.model().is_some()) {
            let path = agent.path.as_deref().filter(|_| *role == Role::Agent).unwrap_or(suite_file);
            suite::save(path, &suite::set_model(&read(path)?, *role, model)?)
                .with_context(|| format!("cannot save {}", file_name(path)))?;
        }
        Ok(())
    }

    /// Completes `reading` and posts it.
    fn reread(&mut self, mut reading: Reading) -> Result<()> {
        self.open.neighbours = self.neighbours();
        self.open.path = self.open.path.take().or_else(|| self.open.neighbours.first().cloned());
        (reading.suite_files, reading.suite_file) = (self.open.neighbours.clone(), self.open.path.clone());
        let mut paths: Vec<PathBuf> = self.open.path.iter().map(|path| real(path)).collect();
        paths.extend(self.open.known.keys().cloned());
        // The loader is given the texts that the editor gets, so the two cannot disagree.
        let mut texts: IndexMap<_, _> =
            paths.into_iter().filter_map(|path| Some((path.clone(), read(&path).ok()?))).collect();
        let unsaved = texts.iter().map(|(path, text)| (path.clone(), text.to_string())).collect();
        let loaded = self.open.path.as_ref().map(|path| Loader { unsaved, agent: None }.suite(path));
        let named: Vec<PathBuf> = match loaded {
            Some(Ok(mut suite)) => {
                suite.warnings = located(suite::Problems(suite.warnings));
                // A version that is not found is reported when it is run.
                let named =
                    suite.candidate_version.as_ref().map(|_| self.workflows.agent(&suite, &RunOptions::default()));
                reading.stored_agent = named.and_then(Result::ok);
                reading.agent_file = suite.agent.path.as_deref().map(real);
                reading.prompt_file = suite.agent.prompt_file.as_deref().map(real);
                reading.suite.insert(suite.into()).files.iter().map(|path| real(path)).collect()
            }
            Some(Err(problems)) => {
                reading.problems = located(problems);
                reading.problems.iter().map(|problem| problem.path.clone()).collect()
            }
            None => Vec::new(),
        };
        for path in named {
            if let (false, Ok(text)) = (texts.contains_key(&path), read(&path)) {
                texts.insert(path, text);
            }
        }
        reading.sources = texts.into_iter().map(|(path, text)| self.source(path, text)).collect();
        self.open.known =
            reading.sources.iter().map(|file| (file.path.clone(), (file.text.clone(), file.outline.clone()))).collect();
        self.open.is_sound = reading.suite.is_some();
        let folder = self.open.path.as_deref().and_then(Path::parent).map_or_else(|| real(&self.roots[0]), Into::into);
        reading.project = home::project_of(&folder);
        let mut folders = self.open.known.keys().filter_map(|path| path.parent()).chain([folder.as_path()]);
        let watched = self.watch.as_mut().map_or(Ok(()), |watch| folders.try_for_each(|folder| watch.add(folder)));
        self.post.send(Message::Files(News::Read(reading.into())));
        watched
    }

    fn source(&mut self, path: PathBuf, text: Arc<str>) -> Source {
        let outline = match self.open.known.get(&path) {
            Some((before, outline)) if *before == text => outline.clone(),
            _ if Syntax::of(&path) == Syntax::Data => suite::outline(&text).into(),
            _ => Arc::default(),
        };
        let unsaved = self.seen.insert(path.clone()).then(|| self.state_files.unsaved(&path)).flatten();
        Source { path, text, outline, unsaved }
    }
}
