//! What Reading does with keys and the mouse.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Level, Reading};
use crate::transcript::Status;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::inspector::Inspector;
use crate::tui::keymap::Mode;
use crate::tui::message::{Choice, Intent, Task};
use crate::tui::shell::Shell;
use crate::tui::stored::review;
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};
use crate::tui::widgets::text_box::TextBox;

const PANES: [Pane; 4] = [Pane::List, Inspector::PANES[0], Inspector::PANES[1], Inspector::PANES[2]];

impl Screen for Reading {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        self.headline()
    }

    fn is_busy(&self) -> bool {
        self.searching.is_some()
    }
}

impl View for Reading {
    fn mode(&self, _: &Shell) -> Mode {
        let rows: &[Context] = if self.focus.pane == Pane::List { &[Context::Rows] } else { &[] };
        match self.is_typing {
            true => Mode::typing(&[Context::Choice]),
            false => Mode::browsing(
                &[
                    &[Context::Reading, Context::Failures],
                    rows,
                    Inspector::contexts(self.focus.pane),
                    &[Context::Verdicts, Context::Files],
                ]
                .concat(),
            ),
        }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        match self.level {
            _ if self.is_typing => [Choose, NextChoice]
                .into_iter()
                .chain(self.inquiry.within.as_ref().map(|_| NextGroup))
                .chain([Back])
                .collect(),
            Level::Causes if self.focus.pane == Pane::List => {
                vec![Open, Fix, SearchAgain, Back, EditPrompt, NextPane, Commands]
            }
            _ => {
                vec![NextPlace, NextPane, Note, Label, Back, SearchAgain, EditPrompt, Fix, Fork, CompareThis, Commands]
            }
        }
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let (len, entry) = (self.len(), self.selected().map(|(at, _)| self.entries()[at].clone()));
        match action {
            Action::Stop => self.searching = None,
            Action::NextPlace | Action::NextFailure => self.step(true, shell),
            Action::PreviousPlace | Action::PreviousFailure => self.step(false, shell),
            Action::SearchAgain | Action::SearchRun | Action::SearchConversation => {
                (self.level, self.words, self.is_typing, self.within) = (Level::Hits, TextBox::default(), true, None);
                self.focus.pane = Pane::List;
                self.search(shell);
            }
            Action::NextGroup => {
                self.within = self.selected().map(|(at, _)| at).filter(|_| self.within.is_none());
                self.search(shell);
            }
            Action::Fix => self.fix(shell),
            Action::Choose => self.is_typing = false,
            Action::Causes => (self.level, self.focus.pane, self.searching) = (Level::Causes, Pane::List, None),
            Action::Open if self.level == Level::Causes => self.step(true, shell),
            Action::Open => self.focus.pane = Pane::Conversation,
            Action::Label | Action::Note => {
                entry
                    .into_iter()
                    .for_each(|it| review(action, &it.run, &it.result, self.inspector.criterion(self.focus), shell));
            }
            Action::CompareThis => {
                let (new, scenario) = entry.map(|entry| (entry.run, entry.scenario.id.clone())).unzip();
                shell.intend(Intent::Compare(Choice { new, scenario, back_to: Some(shell.tab), ..Choice::default() }));
            }
            _ if self.focus.act(action, &PANES) => {}
            Action::Back => self.back(shell),
            _ if self.focus.pane == Pane::List && self.shown_list().act(action, len) => {}
            _ => {
                let subject = self.subject();
                self.inspector.act(action, &mut self.focus, &subject, shell);
            }
        }
        self.fetch(shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        if self.is_typing && self.words.typed_on_one_line(typed) {
            self.search(shell);
            self.fetch(shell);
        }
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        let len = self.len();
        self.is_typing &= !matches!(pointer, Pointer::Click(_));
        match pane {
            Pane::List => drop(self.shown_list().point(pointer, len)),
            _ => self.inspector.point(pane, pointer),
        }
        self.fetch(shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        self.draw_panes(canvas, area);
    }
}

impl Reading {
    /// For the scenarios of the selected cause, or for the selected conversation's.
    fn fix(&self, shell: &mut Shell) {
        let entry = self.selected().map(|(at, _)| &self.entries()[at]);
        let Some(entry) = entry.filter(|entry| entry.result.outcome.status == Status::Fail) else {
            return shell.inform("There is no failure of the agent here to fix.");
        };
        let mut ids = match self.level {
            Level::Causes => self.causes[self.cause_list.cursor].scenario_ids.clone(),
            _ => vec![entry.scenario.id.clone()],
        };
        let suite = shell.workspace.suite.as_ref().filter(|suite| suite.name == entry.run.suite);
        ids.retain(|id| suite.is_some_and(|suite| suite.scenario(id).is_some()));
        match ids.is_empty() {
            true => shell.inform("Only a scenario of the open suite can be fixed."),
            false => shell.intend(Intent::study(Task::Fix(ids))),
        }
    }
}
