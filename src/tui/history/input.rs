//! What History does with keys and the mouse.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::History;
use super::playback::Playback;
use super::versions::Versions;
use crate::record::Origin;
use crate::transcript::Status;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::inspector::Inspector;
use crate::tui::keymap::Mode;
use crate::tui::shell::Shell;
use crate::tui::stored::ask_for_name;
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};
use crate::tui::widgets::filtered::Filtered;

const PANES: [Pane; 6] =
    [Pane::List, Pane::Summary, Pane::Scenarios, Inspector::PANES[0], Inspector::PANES[1], Inspector::PANES[2]];

/// Which of the screen's three arrangements is shown. It follows from the focus.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Runs,
    Conversations,
    Versions,
}

impl Screen for History {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn enter(&mut self, shell: &mut Shell) {
        self.listing.expire();
        self.run.expire();
        self.fetch(shell);
        if self.level() == Level::Versions {
            Versions::fetch(shell);
        }
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        self.headline()
    }

    fn is_busy(&self) -> bool {
        self.running.is_some()
    }
}

impl View for History {
    fn mode(&self, _: &Shell) -> Mode {
        const SHARED: [Context; 3] = [Context::History, Context::Verdicts, Context::Results];
        let (pane, rows): (_, &[Context]) = (self.focus.pane, &[Context::Rows]);
        match self.level() {
            _ if self.is_typing() => Mode::typing(&[Context::Choice]),
            Level::Versions => Mode::browsing(&[Context::Versions]),
            Level::Runs => Mode::browsing(&[rows, &[Context::Runs, Context::Baseline], &SHARED].concat()),
            Level::Conversations => {
                let rows = if pane == Pane::Scenarios { rows } else { &[] };
                let filter: &[Context] = if pane == Pane::Scenarios { &[Context::Results] } else { &[] };
                Mode::browsing(&[rows, filter, &[Context::Stored], Inspector::contexts(pane), &SHARED].concat())
            }
        }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        if self.is_typing() {
            return Filtered::TYPING_HINTS.into();
        }
        let mut hints = Vec::from_iter(self.is_busy().then_some(Stop));
        match self.level() {
            Level::Versions => hints.extend([RunVersion, Restore, MarkVersion, Back, NameVersion, NextPane]),
            Level::Runs if self.header().is_none() => hints.extend([Versions, Commands]),
            Level::Runs => {
                let listed = self.header().zip(self.listing.value());
                let can_resume =
                    listed.is_some_and(|(header, listing)| header.has_work_left() && !listing.is_playing(header));
                hints.extend((can_resume && !self.is_busy()).then_some(Resume));
                hints.extend([Open].into_iter().chain((!self.causes.is_empty()).then_some(Causes)));
                hints.extend((self.rivals().len() > 1).then_some(ShowGrid));
                let is_chat = self.header().is_some_and(|header| header.origin == Origin::Chat);
                hints.extend([CompareThis, MarkRun, Promote].into_iter().filter(|_| !is_chat));
                hints.extend([Versions, Rename, SearchRun, Filter, Commands]);
            }
            Level::Conversations if self.playback.is_some() => {
                hints.extend([Replay, NextStep, PreviousStep, Back, Fork])
            }
            Level::Conversations => {
                let pane = self.focus.pane;
                hints.extend((pane == Pane::Scenarios).then_some(Open));
                hints.extend(Inspector::hints(pane).iter().take(2));
                hints.extend(self.plays().filter(|(plays, _)| plays.len() > 1).map(|_| NextRepeat));
                hints.extend([
                    Replay,
                    SaveScenario,
                    Back,
                    NextFailure,
                    Label,
                    Note,
                    NextStep,
                    CompareThis,
                    Filter,
                    Zoom,
                    Commands,
                ]);
            }
        }
        hints
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let (level, before) = (self.level(), self.scenarios.selected());
        match action {
            Action::Stop => {
                self.running.iter().for_each(|running| running.cancel.cancel());
                return self.playback.iter_mut().for_each(Playback::pause);
            }
            Action::Versions => {
                self.versions.show(self.header().map(|header| header.agent_version.clone()));
                self.focus.pane = Pane::Versions;
                Versions::fetch(shell);
            }
            Action::RunVersion => self.run_version(shell),
            Action::Resume => self.resume(shell),
            Action::Promote => self.promote(shell),
            Action::MarkRun => self.mark(shell),
            Action::CompareThis => self.compare(shell),
            Action::Rename => self.header().into_iter().for_each(|header| ask_for_name(header, shell)),
            Action::NameVersion => self.name_version(shell),
            Action::ShowGrid => self.show_grid(shell),
            Action::Causes => self.inquire(None, None, shell),
            Action::SearchRun => self.inquire(Some(String::new()), None, shell),
            Action::SearchConversation => self.inquire(Some(String::new()), self.selected_play(), shell),
            Action::Choose if self.scenarios.is_typing && self.scenarios.selected().is_none() => {
                self.inquire(Some(self.scenarios.words()), None, shell);
                self.back();
            }
            Action::Sort => {
                self.order = self.order.next();
                self.sift_scenarios(None);
            }
            Action::NextFailure | Action::PreviousFailure => {
                let open = self.run.value();
                let has_failed = |at: usize| {
                    open.is_some_and(|open| matches!(open.scenarios[at].tally.status(), Status::Fail | Status::Error))
                };
                match self.scenarios.seek(action == Action::NextFailure, has_failed) {
                    true if level == Level::Runs => self.focus.pane = Pane::Scenarios,
                    true => {}
                    false => shell.inform("Nothing has failed."),
                }
                self.moved_from(before, shell);
                return self.is_at_failure = true;
            }
            Action::Label | Action::Note | Action::NextRepeat | Action::PreviousRepeat if level == Level::Runs => {
                shell.inform(format!("{} opens this run's conversations.", shell.keymap.label(Action::Open)));
            }
            Action::Label | Action::Note => self.review(action, shell),
            Action::SaveScenario => self.save_scenario(shell),
            Action::NextRepeat | Action::PreviousRepeat => self.step_repeat(action == Action::NextRepeat, shell),
            Action::Replay | Action::NextStep | Action::PreviousStep => self.drive_playback(action, shell),

            Action::Open if self.listing.value().is_some() && self.header().is_none() => {}
            Action::Open if level == Level::Runs => self.focus.pane = Pane::Scenarios,
            Action::Open => self.focus.pane = Pane::Conversation,
            Action::Filter => {
                self.focus.pane = if level == Level::Runs { Pane::List } else { Pane::Scenarios };
                self.move_within(action, shell);
            }
            _ if self.focus.act(action, if level == Level::Versions { &Versions::PANES } else { &PANES }) => {}
            Action::Back => self.back(),
            _ => self.move_within(action, shell),
        }
        self.moved_from(before, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        let before = self.scenarios.selected();
        if self.runs.typed(typed) {
            self.sift_runs(None);
        } else if self.scenarios.typed(typed) {
            self.sift_scenarios(None);
        }
        self.moved_from(before, shell);
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        let before = self.scenarios.selected();
        if matches!(pointer, Pointer::Click(_)) {
            (self.runs.is_typing, self.scenarios.is_typing) = (false, false);
        }
        match pane {
            Pane::List => self.runs.point(pointer),
            Pane::Summary => self.overview.point(pointer),
            Pane::Scenarios => self.scenarios.point(pointer),
            Pane::Versions | Pane::Diff => self.versions.point(pane, pointer),
            _ => self.inspector.point(pane, pointer),
        }
        self.moved_from(before, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.draw_panes(canvas, area, shell);
    }
}

impl History {
    pub(super) fn level(&self) -> Level {
        match self.focus.pane {
            Pane::List | Pane::Summary => Level::Runs,
            Pane::Versions | Pane::Diff => Level::Versions,
            _ => Level::Conversations,
        }
    }

    fn is_typing(&self) -> bool {
        self.runs.is_typing || self.scenarios.is_typing
    }

    /// Hands an action to the focused pane.
    fn move_within(&mut self, action: Action, shell: &mut Shell) {
        match self.focus.pane {
            Pane::List => drop(self.runs.act(action)),
            Pane::Summary => drop(self.overview.act(action)),
            pane @ (Pane::Versions | Pane::Diff) => self.versions.act(action, pane, shell),
            Pane::Scenarios if self.scenarios.act(action) => {}
            _ if self.selected().is_some() => {
                let subject = self.subject();
                self.inspector.act(action, &mut self.focus, &subject, shell);
            }
            _ => {}
        }
    }

    fn moved_from(&mut self, before: Option<usize>, shell: &mut Shell) {
        if self.scenarios.selected() != before {
            (self.repeat, self.is_at_failure) = (None, false);
        }
        if self.level() != Level::Conversations {
            self.playback = None;
        }
        self.fetch(shell);
    }

    fn back(&mut self) {
        match self.focus.pane {
            Pane::List if self.runs.clear() => self.sift_runs(self.header().map(|header| header.id.clone()).as_deref()),
            Pane::List => self.marked.clear(),
            Pane::Scenarios if self.scenarios.clear() => {
                self.sift_scenarios(self.scenario_id().map(str::to_owned).as_deref());
            }
            _ if self.playback.take().is_some() => {}
            Pane::Summary | Pane::Scenarios | Pane::Versions => self.focus.pane = Pane::List,
            Pane::Diff => self.focus.pane = Pane::Versions,
            _ => self.focus.pane = Pane::Scenarios,
        }
    }

    fn step_repeat(&mut self, forward: bool, shell: &mut Shell) {
        match self.plays().map(|(plays, position)| (plays.len(), position)) {
            Some((plays @ 2.., at)) => self.repeat = Some((at + if forward { 1 } else { plays - 1 }) % plays),
            _ => shell.inform("This run has no other repeat of this scenario."),
        }
    }

    fn drive_playback(&mut self, action: Action, shell: &mut Shell) {
        let Some(whole) = self.selected().map(|(_, subject)| subject.clone()) else { return };
        let playback = self.playback.get_or_insert_with(|| Playback::of(whole));
        match action {
            Action::Replay if playback.is_playing() => playback.pause(),
            Action::Replay => playback.play(shell),
            _ => playback.step(action == Action::NextStep),
        }
    }
}
