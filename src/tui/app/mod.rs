//! The one owner of the studio's state. It routes input to the view on top, and news to whoever asked for it.

mod input;
mod news;

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::action::{Action, Context};
use super::canvas::{Canvas, Hit};
use super::chat::Chat;
use super::chrome;
use super::compare::Compare;
use super::grid::GridScreen;
use super::history::History;
use super::keymap::Mode;
use super::message::{Effect, Handoff, Intent, Offer};
use super::overlay::{Ask, Dialog};
use super::practice::Practice;
use super::proposals::Proposals;
use super::reading::Reading;
use super::shell::{Shell, Tab};
use super::view::{Pane, Screen, View};
use super::workspace::files;
use crate::workflow::RunOptions;

pub struct App {
    shell: Shell,
    screens: Screens,
    /// The last is on top, and alone gets input.
    overlays: Vec<Box<dyn View>>,
    /// What lies where in the last frame, for the mouse.
    hits: Vec<(Rect, Hit)>,
    /// Input that came before the suite was read.
    early: Vec<Event>,
}

#[derive(Default)]
struct Screens {
    practice: Practice,
    chat: Chat,
    history: History,
    compare: Compare,
    reading: Reading,
    grid: GridScreen,
    proposals: Proposals,
}

impl Screens {
    fn get(&mut self, tab: Tab) -> &mut dyn Screen {
        match tab {
            Tab::Practice => &mut self.practice,
            Tab::Chat => &mut self.chat,
            Tab::History => &mut self.history,
            Tab::Compare => &mut self.compare,
            Tab::Reading => &mut self.reading,
            Tab::Grid => &mut self.grid,
            Tab::Proposals => &mut self.proposals,
        }
    }
}

impl App {
    pub fn new(mut shell: Shell) -> Self {
        shell.perform(Effect::Files(files::Job::Open(None)));
        Self { shell, screens: Screens::default(), overlays: Vec::new(), hits: Vec::new(), early: Vec::new() }
    }

    pub fn set_options(&mut self, options: RunOptions) {
        self.shell.workspace.given = options;
    }

    /// The effects of the updates since it was last asked.
    pub fn effects(&mut self) -> Vec<Effect> {
        let Shell { editor, workspace, effects, .. } = &mut self.shell;
        editor.keep_up(workspace, effects);
        std::mem::take(effects)
    }

    /// Stops what is running, and notes where the user was.
    pub fn close(&mut self) {
        for tab in Tab::ALL.iter().map(|(tab, _)| *tab).chain([Tab::Reading, Tab::Grid, Tab::Proposals]) {
            self.screens.get(tab).act(Action::Stop, &mut self.shell);
        }
        let memory = self.shell.workspace.memory(self.screens.practice.selected_id());
        self.shell.perform(Effect::Files(files::Job::Remember(memory.into())));
    }

    pub fn is_busy(&mut self) -> bool {
        self.screens.get(self.shell.tab).is_busy() || self.screens.proposals.is_busy()
    }

    /// Returns where the terminal's cursor belongs.
    pub fn draw(&mut self, buffer: &mut Buffer, spinner: &'static str) -> Option<Position> {
        let (keymap, mode) = (self.shell.keymap.clone(), self.mode());
        let areas = chrome::Areas::of(buffer.area);
        let mut canvas = Canvas { buffer, keymap: &keymap, spinner, cursor: None, hits: Vec::new() };
        let screen = self.screens.get(self.shell.tab);
        screen.draw(&mut canvas, areas.body, &mut self.shell);
        chrome::header(&mut canvas, areas.header, &self.shell, screen.summary(&self.shell));
        let mut hints = match screen.focus().pane {
            Pane::Editor => self.shell.editor.hints(),
            _ => screen.hints(&self.shell),
        };
        for overlay in &mut self.overlays {
            (canvas.cursor, hints) = (None, overlay.hints(&self.shell));
            canvas.hits.clear();
            overlay.draw(&mut canvas, areas.body, &mut self.shell);
        }
        let study = self.screens.proposals.status(spinner, mode.typing, &self.shell);
        chrome::status(&mut canvas, areas.status, &self.shell, study);
        chrome::footer(&mut canvas, areas.footer, &hints, &mode, self.overlays.is_empty());
        self.hits = canvas.hits;
        canvas.cursor
    }

    fn mode(&mut self) -> Mode {
        let mut mode = match self.overlays.last() {
            Some(overlay) => overlay.mode(&self.shell),
            None => {
                let is_editing = self.is_editing();
                let mut mode = if is_editing {
                    self.shell.editor.mode()
                } else {
                    self.screens.get(self.shell.tab).mode(&self.shell)
                };
                mode.contexts.push(Context::Screen);
                mode
            }
        };
        mode.contexts.push(Context::Global);
        mode
    }

    fn is_editing(&mut self) -> bool {
        self.overlays.is_empty() && self.screens.get(self.shell.tab).focus().pane == Pane::Editor
    }

    /// Carries out what the views asked for during an update.
    fn follow_up(&mut self) {
        loop {
            if std::mem::take(&mut self.shell.closing) {
                self.overlays.pop();
            }
            self.overlays.append(&mut self.shell.opened);
            let Some(intent) = self.shell.intents.pop_front() else { return };
            self.carry_out(intent);
        }
    }

    fn carry_out(&mut self, intent: Intent) {
        let shell = &mut self.shell;
        match intent {
            Intent::Act(tab, action) => self.act_on_screen(tab, action),
            Intent::Perform(effect) => shell.perform(*effect),
            Intent::AfterSaving(then) => shell.save(Some(*then)),
            Intent::AfterDiscarding(then) => {
                shell.editor.discard();
                shell.intend(*then);
            }
            Intent::AllowDownload(then) => {
                shell.workspace.may_download = true;
                shell.intend(*then);
            }
            Intent::Pick(roles, model) => {
                shell.workspace.pick(roles, model);
                shell.effects.extend(shell.workspace.warm_up());
                self.screens.proposals.recall(shell);
            }
            Intent::OpenSuite(path) => self.open_suite(path),
            Intent::Edit(target) => self.edit(&target),
            Intent::View(pages) => shell.open(super::overlay::Viewer::new(pages)),
            Intent::Practice(intent) => self.screens.practice.carry_out(intent, shell),
            Intent::Restore(agent) => History::restore(agent, shell),
            Intent::Compare(choice) => self.screens.compare.show(choice, shell),
            Intent::Fork(fork) => self.screens.chat.fork(fork, shell),
            Intent::Read(inquiry) => self.screens.reading.open(inquiry, shell),
            Intent::Grid(intent) => self.screens.grid.carry_out(intent, shell),
            Intent::Ask(question) => shell.open(Ask::new(question)),
            Intent::Proposals(intent) => self.screens.proposals.carry_out(intent, shell),
            Intent::Quit => shell.leave(|| Effect::Terminal(Handoff::Quit).into()),
            Intent::Confirm(Offer { title, lead, estimate }, then) => {
                let dialog = Dialog::new(title, format!("{lead}It takes {estimate}."));
                shell.open(dialog.choice('y', "Play it", *then));
            }
            Intent::Chat(intent) => self.screens.chat.carry_out(intent, shell),
        }
    }
}
