//! The loop: wait for input or news, update, hand out the effects, draw. With nothing to do it sets no timer.

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::event::Event;
use futures_util::{Stream, StreamExt};
use ratatui::Terminal;
use ratatui::backend::Backend;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::app::App;
use super::keymap::Keymap;
use super::message::{Handoff, Message};
use super::shell::Shell;
use super::theme::Palette;
use super::worker::Worker;
use super::workspace::Workspace;
use crate::config::Config;
use crate::home::Home;
use crate::provider::Providers;
use crate::store::Store;
use crate::workflow::{RunOptions, Workflows};

/// News is drawn no more often than this. Input is drawn at once.
const FRAME: Duration = Duration::from_millis(25);
const SPIN: Duration = Duration::from_millis(120);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// The most messages taken in before the keyboard is looked at again.
const BATCH: usize = 256;

pub struct Studio {
    app: App,
    worker: Worker,
    inbox: mpsc::UnboundedReceiver<Message>,
    palette: Palette,
    pub(super) uses_mouse: bool,
    opened_at: Instant,
    drawn_at: Instant,
    /// When the next frame is owed.
    due: Option<Instant>,
    panics: Vec<String>,
}

impl Studio {
    /// Needs a tokio runtime. `variable` reads the environment. The suite is read in the background.
    pub fn open(paths: &[PathBuf], home: &Home, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let config = Config::load(home)?;
        let keymap =
            Keymap::new(&config.keys).with_context(|| format!("cannot use {}", Config::path(home).display()))?;
        let palette = Palette::choose(config.theme, &variable);
        let workflows =
            Workflows { providers: Providers::with_variables(home, variable)?.into(), store: Store::open(home)? };
        let path = paths.first().context("there is no path to open")?.clone();
        let (worker, inbox) = Worker::start(workflows, paths, home)?;
        let (app, now) = (App::new(Shell::new(keymap, Workspace::at(path))), Instant::now());
        Ok(Self {
            app,
            worker,
            inbox,
            palette,
            uses_mouse: config.mouse,
            opened_at: now,
            drawn_at: now,
            due: None,
            panics: Vec::new(),
        })
    }

    /// Applies to every run and chat. The models are the picker's to choose.
    pub fn with_options(mut self, options: RunOptions) -> Self {
        self.app.set_options(options);
        self
    }

    /// Waits until there is something new to show, and returns what the terminal's owner has to do before it is drawn.
    pub async fn wait(
        &mut self,
        input: &mut (impl Stream<Item = std::io::Result<Event>> + Unpin),
    ) -> Result<Vec<Handoff>> {
        let mut changed = false;
        loop {
            let handoffs = self.hand_out();
            if changed || !handoffs.is_empty() {
                return Ok(handoffs);
            }
            tokio::select! {
                biased;
                first = input.next() => {
                    // The rest of a burst is taken too, so that a held key cannot get ahead of the screen.
                    let mut next = Poll::Ready(first);
                    while let Poll::Ready(event) = next {
                        let Some(event) = event else { return Ok(vec![Handoff::Quit]) };
                        changed |= self.app.input(event?);
                        next = std::future::poll_fn(|cx| Poll::Ready(input.poll_next_unpin(cx))).await;
                    }
                }
                () = tokio::time::sleep_until(self.due.unwrap_or(self.drawn_at)), if self.due.is_some() => changed = true,
                Some(first) = self.inbox.recv() => {
                    let rest = std::iter::from_fn(|| self.inbox.try_recv().ok()).take(BATCH);
                    for message in [first].into_iter().chain(rest) {
                        if let Message::Panicked(report) = &message {
                            self.panics.push(report.clone());
                        }
                        self.app.hear(message);
                    }
                    self.due = Some(if self.app.is_busy() { self.drawn_at + FRAME } else { self.drawn_at + FRAME / 5 });
                }
            }
        }
    }

    pub fn draw<B: Backend>(&mut self, terminal: &mut Terminal<B>) -> Result<(), B::Error> {
        let turns = self.opened_at.elapsed().as_millis() / SPIN.as_millis();
        terminal.draw(|frame| {
            let cursor = self.app.draw(frame.buffer_mut(), SPINNER[turns as usize % SPINNER.len()]);
            self.palette.apply(frame.buffer_mut());
            if let Some(cursor) = cursor {
                frame.set_cursor_position(cursor);
            }
        })?;
        self.drawn_at = Instant::now();
        self.due = self.app.is_busy().then_some(self.drawn_at + SPIN);
        Ok(())
    }

    /// Every panic in the background that the user has been told of.
    pub fn panics(&self) -> &[String] {
        &self.panics
    }

    /// Tells the user of something that went wrong outside the studio's own loop.
    pub(super) fn report(&mut self, error: &anyhow::Error) {
        self.app.hear(Message::Failed(format!("{error:#}")));
    }

    /// Stops what is running, and returns once runs are recorded and unsaved text is safe.
    pub async fn close(mut self) {
        self.app.close();
        self.hand_out();
        self.worker.finish().await;
    }

    fn hand_out(&mut self) -> Vec<Handoff> {
        self.app.effects().into_iter().filter_map(|effect| self.worker.take(effect)).collect()
    }
}

#[cfg(test)]
mod tests {
    use ratatui::backend::TestBackend;

    use super::*;
    use crate::tui::message::Effect;
    use crate::tui::workspace::files::{Amendment, Job};

    async fn see(studio: &mut Studio, words: &str) {
        let mut terminal = Terminal::new(TestBackend::new(80, 24)).unwrap();
        while !terminal.backend().to_string().contains(words) {
            let mut no_keys = futures_util::stream::pending();
            let news = tokio::time::timeout(Duration::from_secs(30), studio.wait(&mut no_keys)).await;
            assert!(news.is_ok(), "waited in vain for `{words}`:\n{}", terminal.backend());
            studio.draw(&mut terminal).unwrap();
        }
    }

    /// No key is known to cause a panic, so this test gives the file thread a job that does.
    #[tokio::test]
    async fn a_panic_in_the_file_thread_is_shown_and_logged_and_saves_go_on() {
        let folder = tempfile::tempdir().unwrap();
        let (home, suite) = (Home::at(folder.path().join("home")), folder.path().join("shop.yaml"));
        let scenarios = "scenarios:\n  - {id: greets, turns: [Hi], must_contain: hello}\n";
        std::fs::write(&suite, format!("agent: {{model: openai/a}}\n{scenarios}")).unwrap();
        crate::log::start(&home);
        crate::secrets::remember("sk-panic-0004");
        let mut studio = Studio::open(std::slice::from_ref(&suite), &home, |_| None).unwrap();
        see(&mut studio, "greets").await;

        let amend = |amendment| Effect::Files(Job::Amend(amendment));
        studio.worker.take(amend(Amendment::FromTemplate(|_| panic!("no room for sk-panic-0004"))));
        see(&mut studio, "Etude has met a bug").await;
        assert!(studio.panics()[0].contains("no room for [key]"));
        assert!(std::fs::read_to_string(home.data.join("etude.log")).unwrap().contains("no room for [key]"));

        studio.worker.take(amend(Amendment::Duplicate("greets".into())));
        studio.close().await;
        assert!(std::fs::read_to_string(suite).unwrap().contains("greets-2"));
    }
}
