//! Keys, pasted text and the mouse, and the actions that mean the same on every screen.

use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::App;
use crate::tui::action::Action;
use crate::tui::canvas::Hit;
use crate::tui::editor::Target;
use crate::tui::keymap::Key;
use crate::tui::message::{Effect, Handoff, Intent, Task};
use crate::tui::overlay::{GoTo, Help, Item, ModelPicker, Picker, commands};
use crate::tui::practice::PracticeIntent;
use crate::tui::shell::Tab;
use crate::tui::view::{Pane, Pointer, Screen, Typed, View};
use crate::tui::workspace::{file_name, files};

impl App {
    /// Returns whether the event could have changed the screen.
    pub fn input(&mut self, event: Event) -> bool {
        let mode = self.mode();
        let action = event.as_key_event().and_then(|key| self.shell.keymap.action(key.into(), &mode));
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => return false,
            Event::Key(_) if !self.shell.workspace.is_read && action != Some(Action::Quit) => self.early.push(event),
            Event::Key(key) => {
                self.shell.notice = None;
                match action {
                    // With a selection, Ctrl+C means what it does in any editor.
                    Some(Action::Quit) if Key::from(key).code.is_char('c') && self.copy_selection() => {}
                    Some(Action::Suspend) if mode.typing && Key::from(key).code.is_char('z') => {
                        self.typed(&Typed::Key(key.into()))
                    }
                    Some(action) => self.act(action),
                    None => self.typed(&Typed::Key(key.into())),
                }
            }
            Event::Paste(text) if mode.typing => self.typed(&Typed::Paste(text)),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved => return false,
            Event::Mouse(mouse) => self.point(mouse),
            _ => {}
        }
        self.follow_up();
        true
    }

    fn copy_selection(&mut self) -> bool {
        let selected = if self.is_editing() { self.shell.editor.copy() } else { None };
        selected.map(|text| self.shell.copy(text)).is_some()
    }

    fn typed(&mut self, typed: &Typed) {
        match (self.is_editing(), self.overlays.last_mut()) {
            (true, _) => self.shell.editor.typed(typed),
            (_, Some(overlay)) => overlay.typed(typed, &mut self.shell),
            (_, None) => self.screens.get(self.shell.tab).typed(typed, &mut self.shell),
        }
    }

    fn point(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let pointer = match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => Pointer::Click(at),
            MouseEventKind::Drag(MouseButton::Left) => Pointer::Drag(at),
            MouseEventKind::ScrollUp => Pointer::Wheel(-3),
            MouseEventKind::ScrollDown => Pointer::Wheel(3),
            _ => return,
        };
        let hit = self.hits.iter().rfind(|(area, _)| area.contains(at)).map(|(_, hit)| *hit);
        let (screen, is_click) = (self.screens.get(self.shell.tab), pointer == Pointer::Click(at));
        match (hit, self.overlays.last_mut()) {
            (Some(Hit::Action(action)), _) if is_click => self.act(action),
            (Some(Hit::Pane(pane)), Some(overlay)) => overlay.point(pane, pointer, &mut self.shell),
            (None, Some(overlay)) if is_click => overlay.act(Action::Back, &mut self.shell),
            (Some(Hit::Pane(pane)), None) => {
                if is_click {
                    screen.focus().pane = pane;
                }
                match pane {
                    Pane::Editor => self.shell.editor.point(pointer),
                    _ => screen.point(pane, pointer, &mut self.shell),
                }
            }
            _ => {}
        }
    }

    fn act(&mut self, action: Action) {
        match (action, self.overlays.last_mut()) {
            (Action::Suspend, _) => self.shell.perform(Effect::Terminal(Handoff::Suspend)),
            (Action::Quit, Some(overlay)) => overlay.act(Action::Back, &mut self.shell),
            (Action::Help, Some(overlay)) if overlay.hints(&self.shell).contains(&Action::Help) => self.shell.close(),
            (Action::Help, Some(_)) => self.open_help(),
            (_, Some(overlay)) => overlay.act(action, &mut self.shell),
            (_, None) => self.act_on_screen(self.shell.tab, action),
        }
    }

    pub(super) fn act_on_screen(&mut self, tab: Tab, action: Action) {
        let position = Tab::ALL.iter().position(|(listed, _)| *listed == tab).unwrap_or(0);
        let named_tab = Tab::ALL.iter().find(|(_, goes_to)| *goes_to == action);
        let is_editing = self.is_editing();
        let shell = &mut self.shell;
        match action {
            _ if let Some((tab, _)) = named_tab => self.go_to(*tab),
            Action::NextScreen => self.go_to(Tab::ALL[(position + 1) % Tab::ALL.len()].0),
            Action::PreviousScreen => self.go_to(Tab::ALL[(position + Tab::ALL.len() - 1) % Tab::ALL.len()].0),
            Action::Quit => match self.screens.proposals.objection() {
                Some(dialog) => shell.open(dialog),
                None => shell.intend(Intent::Quit),
            },
            Action::Proposals => self.screens.proposals.show(shell),
            // A study goes on behind every screen, and the screen's own work is stopped first.
            Action::Stop if self.screens.proposals.is_busy() && !self.screens.get(tab).is_busy() => {
                self.screens.proposals.act(action, shell)
            }
            Action::Cover => shell.intend(Intent::study(Task::Cover)),
            Action::DraftAll => shell.intend(Intent::study(Task::Draft(None))),
            Action::Draft | Action::RuleTests => match shell.editor.rule_at_cursor() {
                Some(rule) if action == Action::Draft => shell.intend(Intent::study(Task::Draft(Some(rule)))),
                Some(rule) => self.list_tests(&rule),
                None => shell.inform("The cursor is on no rule of the prompt."),
            },
            Action::Suspend => shell.perform(Effect::Terminal(Handoff::Suspend)),
            Action::Help => self.open_help(),
            Action::Commands => {
                let palette = commands(&self.mode(), &self.shell);
                self.shell.open(palette);
            }
            Action::Models => ModelPicker::open(shell),
            Action::Suites => self.choose_suite(),
            Action::EditPrompt => self.edit(&Target::Prompt),
            Action::EditTools => self.edit(&Target::Tools),
            Action::EditFile => {
                let item =
                    |path: &std::path::PathBuf| Item::new(file_name(path), Intent::Edit(Target::File(path.clone())));
                shell.open(Picker::new("Edit a file", shell.editor.paths().map(item).collect()));
            }
            Action::ExternalEditor => {
                if let Some((path, line)) = shell.editor.place() {
                    shell.save(Some(Effect::Terminal(Handoff::Edit { path, line: line + 1 }).into()));
                }
            }
            Action::Save if shell.editor.is_unsaved() => shell.save(None),
            Action::Save => shell.inform("There is nothing to save."),
            Action::NextProblem => self.edit(&Target::NextProblem),
            Action::GoTo => {
                let places = GoTo::new(shell.editor.landmarks());
                shell.open(places);
            }
            Action::RevertLines if !shell.editor.revert_lines() => {
                shell.inform("The cursor is on no line that has changed since the baseline.");
            }
            Action::RevertLines => {}
            _ if is_editing && shell.editor.act(action) => {}
            _ => self.screens.get(tab).act(action, shell),
        }
    }

    fn go_to(&mut self, tab: Tab) {
        self.shell.tab = tab;
        self.screens.get(tab).enter(&mut self.shell);
    }

    /// Focuses the editor on `target`, on a screen that has one.
    pub(super) fn edit(&mut self, target: &Target) {
        let shell = &mut self.shell;
        if shell.editor.show(target, &shell.workspace) {
            if shell.tab != Tab::Chat {
                shell.tab = Tab::Practice;
            }
            self.screens.get(shell.tab).focus().pane = Pane::Editor;
        } else if shell.workspace.suite_file.is_none() {
            shell.offer_starter();
        }
    }

    /// The scenarios that protect a rule, and then those that only name it.
    fn list_tests(&mut self, rule: &str) {
        let shell = &mut self.shell;
        let protecting = shell.editor.coverage_of(rule).map(|it| it.scenario_ids.clone()).unwrap_or_default();
        let scenarios = shell.workspace.suite.iter().flat_map(|suite| &suite.scenarios);
        let naming = scenarios.filter(|it| it.rule == rule && !protecting.contains(&it.id));
        let item = |id: &String, note| Item::new(id, Intent::Practice(PracticeIntent::Select(id.clone()))).note(note);
        let items =
            protecting.iter().map(|id| item(id, "protects it")).chain(naming.map(|it| item(&it.id, "names it")));
        match Vec::from_iter(items) {
            items if items.is_empty() => {
                let key = shell.keymap.label_while(true, Action::Draft);
                shell.inform(format!("No scenario is known to protect this rule. {key} drafts one."));
            }
            items => shell.open(Picker::new(rule, items)),
        }
    }

    fn open_help(&mut self) {
        let help = Help::new(&self.mode(), &self.shell.keymap);
        self.shell.open(help);
    }

    fn choose_suite(&mut self) {
        let workspace = &self.shell.workspace;
        let item = |path: &std::path::PathBuf| {
            let note = if Some(path) == workspace.suite_file.as_ref() { "open" } else { "" };
            Item::new(workspace.suite_label(path), Intent::OpenSuite(path.clone())).note(note)
        };
        let picker = Picker::new("Open a suite", workspace.suite_files.iter().map(item).collect());
        self.shell.open(picker);
    }

    pub(super) fn open_suite(&mut self, path: std::path::PathBuf) {
        if Some(&path) != self.shell.workspace.suite_file.as_ref() {
            self.shell.leave(|| Effect::Files(files::Job::Open(Some(path.clone()))).into());
        }
    }
}
