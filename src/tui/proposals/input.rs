//! What Proposals does with keys and the mouse.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::item::{Answer, Change};
use super::{Proposals, ProposalsIntent};
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::overlay::Dialog;
use crate::tui::shell::Shell;
use crate::tui::theme::HEADING;
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};
use crate::tui::widgets::text_box::TextBox;
use crate::tui::workspace::file_name;

impl Screen for Proposals {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        vec![Line::styled("proposals", HEADING)]
    }

    fn is_busy(&self) -> bool {
        self.running.is_some()
    }
}

impl View for Proposals {
    fn mode(&self, _: &Shell) -> Mode {
        match self.is_editing() {
            true => Mode::typing(&[Context::Proposals]),
            false => Mode::browsing(&[Context::Proposals, Context::Files]),
        }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        let open = self.selected().filter(|item| item.answer != Some(Answer::Accepted));
        let own: &[Action] = match open.and_then(|item| item.change.as_ref()) {
            _ if self.is_editing() => return vec![Accept, Back, Zoom],
            Some(Change::Draft(..)) => &[Accept, EditDraft, Drop],
            Some(Change::Fix(fix)) if fix.examples.len() > 1 => &[Accept, Drop, NextExample],
            Some(Change::Fix(_)) => &[Accept, Drop],
            None => &[],
        };
        [own, &[Back, NextPane, Zoom, Commands]].concat()
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let (at, change) = (self.list.cursor, self.selected().and_then(|item| item.change.as_ref()));
        let (is_draft, is_fix) = (matches!(change, Some(Change::Draft(..))), matches!(change, Some(Change::Fix(_))));
        let panes = &[Pane::List, Pane::Summary, Pane::Conversation][..2 + usize::from(is_fix)];
        match action {
            Action::Stop => self.running.iter().for_each(|progress| progress.cancel.cancel()),
            Action::Accept | Action::Drop | Action::EditDraft if change.is_none() => {
                shell.inform("This is no draft or fix.");
            }
            Action::Accept | Action::Drop | Action::EditDraft if self.items[at].answer == Some(Answer::Accepted) => {
                shell.inform("This is in the files already.");
            }
            Action::Accept => self.ask_to_accept(is_fix, shell),
            Action::Drop => self.answer(at, Answer::Dropped),
            Action::EditDraft if is_draft => self.focus.pane = Pane::Draft,
            Action::EditDraft => shell.inform("A fix is applied as it was proved. Edit the prompt after that."),
            Action::NextExample => self.example += 1,
            Action::NextPane | Action::PreviousPane if self.is_editing() => {
                self.edit(|text| text.indent(action == Action::PreviousPane));
            }
            _ if self.focus.act(action, panes) => {}
            Action::Back if self.focus.pane != Pane::List => self.focus.pane = Pane::List,
            Action::Back => shell.tab = self.from,
            _ if self.focus.pane == Pane::Conversation => {
                for (side, subject) in self.subjects().iter().flatten().enumerate() {
                    self.sides[side].act(action, &mut self.focus, subject, shell);
                }
            }
            Action::PageUp | Action::PageDown if is_draft && self.focus.pane == Pane::List => {
                self.edit(|text| {
                    text.scroll(if action == Action::PageUp { -5 } else { 5 });
                    false
                });
            }
            Action::PageUp | Action::PageDown => drop(self.evidence.act(action)),
            _ if self.focus.pane != Pane::List => drop(self.evidence.act(action)),
            _ if self.list.act(action, self.items.len()) && self.list.cursor != at => self.select(self.list.cursor),
            _ => {}
        }
    }

    fn typed(&mut self, typed: &Typed, _: &mut Shell) {
        if self.is_editing() {
            self.edit(|text| text.typed(typed));
        }
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, _: &mut Shell) {
        let at = self.list.cursor;
        match pane {
            Pane::List => drop(self.list.point(pointer, self.items.len())),
            Pane::Conversation => self.sides.iter_mut().for_each(|side| side.point(pane, pointer)),
            Pane::Draft => self.edit(|text| {
                text.point(pointer);
                false
            }),
            _ => self.evidence.point(pointer),
        }
        if self.list.cursor != at {
            self.select(self.list.cursor);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        self.draw_panes(canvas, area);
    }
}

impl Proposals {
    pub(super) fn is_editing(&self) -> bool {
        self.focus.pane == Pane::Draft && self.selected().is_some_and(|item| item.answer != Some(Answer::Accepted))
    }

    /// `change` says whether it changed the text of the selected draft.
    fn edit(&mut self, change: impl FnOnce(&mut TextBox) -> bool) {
        if let Some(item) = self.items.get_mut(self.list.cursor)
            && let Some(Change::Draft(_, text)) = &mut item.change
            && change(text)
        {
            item.follow_edit();
        }
    }

    /// A draft only adds a test, so it is not asked about.
    fn ask_to_accept(&self, is_fix: bool, shell: &mut Shell) {
        let (at, workspace) = (self.list.cursor, &shell.workspace);
        if let Some(own) = self.items[at].suite_file.as_ref().filter(|own| Some(*own) != workspace.suite_file.as_ref())
        {
            let key = shell.keymap.label(Action::Suites);
            return shell.inform(format!("This is for {}. {key} opens that suite.", file_name(own)));
        }
        let accept = Intent::AfterSaving(Intent::Proposals(ProposalsIntent::Accept(at)).into());
        match workspace.prompt_file.as_deref().or(workspace.agent_file.as_deref()).filter(|_| is_fix).map(file_name) {
            Some(file) => {
                let text = format!("Write this edit into {file}? What is there now is kept as a version.");
                shell.open(Dialog::new("Apply the fix?", text).choice('y', "Apply it", accept).wary());
            }
            None => shell.intend(accept),
        }
    }
}
