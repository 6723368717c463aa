//! The grid's background work: finding likely rivals, playing them in turn, and reading their runs.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::compare::Grid;
use crate::record::RunHeader;
use crate::suite::{Suite, is_agent_file};
use crate::tui::message::{GridIntent, Intent, Message};
use crate::tui::overlay::Question;
use crate::tui::post::Post;
use crate::tui::progress::Reporter;
use crate::tui::stored::archive::OpenRun;
use crate::tui::worker::Worker;
use crate::tui::workspace::file_name;
use crate::workflow::{Error, RunOptions, Workflows};

const MOST_SUGGESTED: usize = 5;

pub enum Job {
    Suggest(Arc<Suite>, Box<RunOptions>),
    Play(Box<PlayJob>),
    Read(Vec<Arc<RunHeader>>),
}

pub struct PlayJob {
    pub suite: Arc<Suite>,
    pub rivals: Vec<String>,
    pub options: RunOptions,
    pub is_confirmed: bool,
}

pub enum News {
    /// This many conversations are to be played.
    Planned(usize, CancellationToken),
    Played,
    Read(Vec<Arc<OpenRun>>, Box<Grid>),
    /// With the reason, if it stopped early.
    Ended(Option<String>),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        match self {
            Self::Suggest(suite, options) => {
                worker.compute(move |_| Ok(Message::Intent(Intent::Ask(question(&suite, *options)))))
            }
            Self::Play(job) => worker.spawn(job.run(worker.workflows.clone(), worker.post.clone())),
            Self::Read(runs) => worker.compute(move |workflows| {
                Ok(read(
                    runs.iter().map(|header| OpenRun::read(&workflows.store, header)).collect::<anyhow::Result<_>>()?,
                ))
            }),
        }
    }
}

fn read(runs: Vec<Arc<OpenRun>>) -> Message {
    let grid = Grid::of(&runs.iter().map(|open| &open.run).collect::<Vec<_>>());
    Message::Grid(News::Read(runs, grid.into()))
}

/// The file that a rival would stand in for.
fn own_file(suite: &Suite) -> &Path {
    suite.agent.prompt_file.as_deref().or(suite.agent.path.as_deref()).unwrap_or(Path::new("."))
}

fn folder_of(suite: &Suite) -> &Path {
    own_file(suite).parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// It suggests the files of the same kind beside the agent's own, but none that the suite reads.
fn question(suite: &Suite, options: RunOptions) -> Question {
    let (own, folder) = (own_file(suite), folder_of(suite));
    let is_alike = |file: &Path| match suite.agent.prompt_file {
        Some(_) => file.extension() == own.extension() && !file_name(file).to_lowercase().starts_with("readme"),
        None => is_agent_file(file),
    };
    let files =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|file| is_alike(file));
    let mut names: Vec<String> = files.map(|file| file_name(&file)).collect();
    names.retain(|name| suite.files.iter().all(|read| file_name(read) != *name));
    names.sort();
    let then = move |typed: String| match shell_words::split(&typed) {
        Ok(rivals) if rivals.is_empty() => Err("Name at least one file, version or model.".into()),
        Ok(rivals) => {
            Ok(Intent::Grid(GridIntent::Play { rivals, options: options.clone().into(), is_confirmed: false }))
        }
        Err(_) => Err("A quote is not closed.".into()),
    };
    Question {
        title: format!("Play {} against", file_name(own)),
        help: "Prompt files or agent files beside it, names of versions, or models as provider/name, apart by spaces."
            .into(),
        text: shell_words::join(names.iter().take(MOST_SUGGESTED)),
        then: Box::new(then),
    }
}

impl PlayJob {
    async fn run(self, workflows: Workflows, post: Post) {
        if let Err(error) = self.play(&workflows, &post).await {
            post.send(Message::Blocked(error, self.again(self.is_confirmed)));
        }
    }

    fn again(&self, is_confirmed: bool) -> Intent {
        Intent::Grid(GridIntent::Play {
            rivals: self.rivals.clone(),
            options: self.options.clone().into(),
            is_confirmed,
        })
    }

    async fn play(&self, workflows: &Workflows, post: &Post) -> Result<(), Error> {
        let entries = workflows.plan_rivals(&self.suite, &self.rivals, folder_of(&self.suite), &self.options)?;
        let planned = entries.iter().map(|entry| entry.plan.conversations()).sum();
        if planned > self.suite.conversations() && !self.is_confirmed {
            let estimate = workflows.estimate(entries.iter().map(|entry| &entry.plan).collect()).await?;
            post.send(Message::Intent(Intent::confirm_large_run(estimate, self.again(true))));
            return Ok(());
        }
        let (cancel, mut runs, mut stopped) = (CancellationToken::new(), Vec::new(), None);
        post.send(Message::Grid(News::Planned(planned, cancel.clone())));
        let reporter = Arc::new(Reporter { post: post.clone(), played: || Message::Grid(News::Played) });
        for entry in entries {
            match workflows.play(entry.plan, reporter.clone(), &cancel).await {
                Ok(run) => {
                    stopped.clone_from(&run.header.stopped);
                    runs.push(Arc::new(OpenRun::new(run)));
                    post.send(read(runs.clone()));
                }
                Err(error) => stopped = Some(error.to_string()),
            }
            if stopped.is_some() {
                break;
            }
        }
        post.send(Message::Preparing(None));
        post.send(Message::Grid(News::Ended(stopped)));
        Ok(())
    }
}
