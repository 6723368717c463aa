//! The studio: Etude's terminal interface.
//!
//! `app` owns all state. Input and `message::Message`s update it, and it answers with `message::Effect`s, which
//! `worker` carries out off the drawing thread. [`Studio`] is the loop around the two. A screen is a `view::Screen`
//! in a folder of its own, with its keys in [`action::TABLE`].

pub mod action;
mod app;
mod canvas;
mod chat;
mod chrome;
mod compare;
mod editor;
mod grid;
mod history;
mod inspector;
mod keymap;
mod message;
mod overlay;
mod pane;
mod post;
mod practice;
mod progress;
mod proposals;
mod reading;
mod shell;
mod stored;
mod studio;
mod terminal;
mod theme;
mod view;
mod widgets;
mod worker;
mod workspace;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use keymap::Key;
pub use message::Handoff;
pub use studio::Studio;
pub use terminal::Console;

use crate::home::Home;
use crate::workflow::RunOptions;

/// Opens the studio on suites or folders of suites, and returns when the user quits.
pub fn run(paths: &[PathBuf], options: RunOptions) -> Result<()> {
    ensure!(
        std::io::stdin().is_terminal() && std::io::stdout().is_terminal(),
        "the studio needs a terminal; without one, use `etude run {}`",
        shell_words::join(paths.iter().map(|path| path.to_string_lossy()))
    );
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(async {
        let mut studio =
            Studio::open(paths, &Home::from_env()?, |name| std::env::var(name).ok())?.with_options(options);
        let result = terminal::attend(&mut studio).await;
        studio.close().await;
        result
    });
    // A model that is still loading must not hold up the exit.
    runtime.shutdown_background();
    result
}
