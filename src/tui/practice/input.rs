//! What Practice does with keys and the mouse.

use ratatui::layout::Rect;
use ratatui::text::Line;
use tokio_util::sync::CancellationToken;

use super::jobs::RunJob;
use super::{Job, Practice, PracticeIntent};
use crate::suite::Selection;
use crate::suite::{Scenario, persona_template, scripted_template};
use crate::text::count;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::stored::ask_about_verdict;
use crate::workflow::RunOptions;

use crate::tui::editor::Target;
use crate::tui::inspector::Inspector;
use crate::tui::keymap::Mode;
use crate::tui::message::{Choice, Effect, Intent};
use crate::tui::overlay::{Dialog, Item, Picker};
use crate::tui::shell::{Shell, Tab};
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};
use crate::tui::widgets::text_box::TextBox;
use crate::tui::workspace::files::{self, Amendment};

/// The editor is left out, so that no one tabs into it and types a command into their prompt.
const PANES: [Pane; 4] = [Pane::List, Inspector::PANES[0], Inspector::PANES[1], Inspector::PANES[2]];

fn amend(amendment: Amendment) -> Intent {
    Intent::AfterSaving(Box::new(Effect::Files(files::Job::Amend(amendment)).into()))
}

impl Screen for Practice {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn enter(&mut self, shell: &mut Shell) {
        self.recall(shell);
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        self.headline()
    }

    fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }
}

impl View for Practice {
    fn mode(&self, _: &Shell) -> Mode {
        let own: &[Context] = if self.focus.pane == Pane::List { &[Context::Scenarios] } else { &[] };
        match self.is_filtering {
            true => Mode::typing(&[Context::Choice]),
            false => Mode::browsing(
                &[
                    own,
                    Inspector::contexts(self.focus.pane),
                    &[Context::Practice, Context::Verdicts, Context::Results, Context::Files],
                ]
                .concat(),
            ),
        }
    }

    fn hints(&self, shell: &Shell) -> Vec<Action> {
        use Action::*;
        if self.is_filtering {
            return vec![Choose, NextChoice, Back];
        } else if shell.workspace.suite_file.is_none() {
            return vec![NewScenario];
        }
        let wanted = |action, is_useful: bool| is_useful.then_some(action);
        let has_failed = self.totals.is_some_and(|totals| totals.tally.failed + totals.tally.errored > 0);
        let mut hints = Vec::from_iter(wanted(Stop, self.is_busy()));
        hints.extend(Inspector::hints(self.focus.pane));
        hints.extend(wanted(NextRepeat, self.shown().is_some_and(|(entry, ..)| entry.plays.len() > 1)));
        if self.focus.pane == Pane::List {
            hints.extend([Run, RunAll, EditPrompt, EditScenario, Read]);
            hints.extend(wanted(CompareThis, self.shown().is_some()));
            hints.extend(wanted(RunFailed, has_failed));
            hints.extend(wanted(Suites, shell.workspace.suite_files.len() > 1));
            hints.extend([NewScenario, Filter, Models, Mark, Commands]);
        } else {
            hints.extend(wanted(Label, self.focus.pane == Pane::Scores));
            hints.extend([Back, Run, EditPrompt, Copy, Zoom, EditScenario, Commands]);
        }
        hints
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let before = self.list.cursor;
        match action {
            Action::Run | Action::RunAll | Action::RunFailed | Action::SaveAndRun => self.run(action, shell),
            Action::Stop => self.running.values().for_each(CancellationToken::cancel),
            Action::Repeats => self.choose_repeats(shell),
            Action::NextRepeat | Action::PreviousRepeat => self.step_repeat(action == Action::NextRepeat, shell),
            Action::Label => self.label(shell),
            Action::CompareThis => self.compare(shell),
            Action::Filter => (self.is_filtering, self.focus.pane) = (true, Pane::List),
            Action::Choose => self.is_filtering = false,
            Action::Read => self.focus.pane = Pane::Conversation,
            Action::NewScenario if shell.workspace.suite_file.is_none() => shell.offer_starter(),
            Action::NewScenario => shell.open(
                Dialog::new("New scenario", "Who plays the user?")
                    .choice('s', "A script: you write the messages", amend(Amendment::FromTemplate(scripted_template)))
                    .choice('p', "A persona: a model improvises", amend(Amendment::FromTemplate(persona_template))),
            ),
            Action::Mark | Action::EditScenario | Action::Duplicate | Action::Delete => {
                self.act_on_selected(action, shell)
            }
            _ if self.focus.act(action, &PANES) => {}
            Action::Back => self.back(shell),
            _ if self.focus.pane == Pane::List && self.list.act(action, self.listed.len()) => {}
            _ => {
                let subject = self.subject(shell);
                self.inspector.act(action, &mut self.focus, &subject, shell);
            }
        }
        self.moved_from(before, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        if self.is_filtering && self.filter.typed_on_one_line(typed) {
            (self.list.cursor, self.play) = (0, None);
            self.relist(None, shell);
        }
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        let before = self.list.cursor;
        self.is_filtering &= !matches!(pointer, Pointer::Click(_));
        match pane {
            Pane::List => drop(self.list.point(pointer, self.listed.len())),
            _ => self.inspector.point(pane, pointer),
        }
        self.moved_from(before, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.draw_panes(canvas, area, shell);
    }
}

impl Practice {
    fn moved_from(&mut self, before: usize, shell: &mut Shell) {
        self.is_filtering &= self.focus.pane == Pane::List;
        if self.list.cursor != before {
            self.play = None;
            if let Some(id) = self.selected_id() {
                shell.editor.follow_selection(id, &shell.workspace);
            }
        }
        self.fetch_transcript(shell);
    }

    fn back(&mut self, shell: &mut Shell) {
        if self.focus.pane != Pane::List {
            self.focus.pane = Pane::List;
        } else if self.is_filtering || !self.filter.is_empty() {
            (self.is_filtering, self.filter) = (false, TextBox::default());
            self.relist(self.selected().cloned().as_ref().map(|scenario| scenario.id.as_str()), shell);
        } else {
            self.marked.clear();
        }
    }

    fn run(&mut self, action: Action, shell: &mut Shell) {
        let Some(suite) = shell.playable(Tab::Practice, action) else { return };
        // The scenario that is being edited is the one that the user means, whichever is selected.
        let edited = shell.editor.scenario_at_cursor().filter(|_| action == Action::SaveAndRun).map(str::to_owned);
        if let Some(id) = edited.as_ref().filter(|id| self.selected().is_none_or(|selected| !selected.is_named(id))) {
            self.filter = TextBox::default();
            self.relist(Some(id), shell);
        }
        let has_failed = |scenario: &Scenario| {
            self.board.get(&scenario.id).is_some_and(|entry| entry.tally().failed + entry.tally().errored > 0)
        };
        let listed = self.listed.iter().map(|at| &self.suite.scenarios[*at]);
        let only: Vec<String> = match action {
            Action::RunAll => listed.map(|scenario| scenario.id.clone()).collect(),
            Action::RunFailed => {
                listed.filter(|scenario| has_failed(scenario)).map(|scenario| scenario.id.clone()).collect()
            }
            _ if !self.marked.is_empty() && edited.is_none() => self.marked.iter().cloned().collect(),
            _ => self.selected_id().map(Into::into).into_iter().collect(),
        };
        if only.is_empty() {
            return shell.inform(if action == Action::RunFailed {
                "Nothing has failed."
            } else {
                "No scenario is listed."
            });
        }
        let options =
            RunOptions { selection: Selection::of_ids(only), repeats: self.repeats, ..shell.workspace.options() };
        let job = RunJob { suite, options, cancel: CancellationToken::new(), action };
        self.play = None;
        shell.perform(Effect::Practice(Job::Run(job.into())));
    }

    fn act_on_selected(&mut self, action: Action, shell: &mut Shell) {
        let Some(id) = self.selected_id().map(str::to_owned) else {
            return shell.intend(Intent::Edit(Target::Problem));
        };
        match action {
            Action::EditScenario => shell.intend(Intent::Edit(Target::Scenario(id))),
            Action::Duplicate => shell.intend(amend(Amendment::Duplicate(id))),
            Action::Delete => {
                let whole = self.selected().and_then(|scenario| scenario.case_of());
                let what = whole.map_or_else(|| id.clone(), |whole| format!("{whole}, with all its cases,"));
                let text = format!("Delete {what} from the suite's file? Its stored runs stay.");
                shell.open(
                    Dialog::new("Delete the scenario?", text)
                        .choice('y', "Delete it", amend(Amendment::Delete(id)))
                        .wary(),
                );
            }
            _ => {
                if !self.marked.remove(&id) {
                    self.marked.insert(id);
                }
                self.list.act(Action::Down, self.listed.len());
            }
        }
    }

    fn choose_repeats(&self, shell: &mut Shell) {
        let item = |repeats: Option<u32>| {
            let times = count(repeats.unwrap_or(self.suite.repeats) as usize, "time");
            Item::new(times, Intent::Practice(PracticeIntent::Repeats(repeats))).note(if repeats.is_none() {
                "as the suite says"
            } else {
                ""
            })
        };
        let is_usual = |repeats: u32| self.suite.scenarios.iter().all(|one| self.suite.repeats_of(one) == repeats);
        let others = [1, 3, 5, 10, 20].into_iter().filter(|repeats| !is_usual(*repeats)).map(Some);
        shell.open(Picker::new("Play each scenario", [None].into_iter().chain(others).map(item).collect()));
    }

    fn step_repeat(&mut self, forward: bool, shell: &mut Shell) {
        match self.shown().map(|(entry, position, _)| (entry.plays.len(), position)) {
            Some((plays @ 2.., position)) => self.play = Some((position + if forward { 1 } else { plays - 1 }) % plays),
            _ => shell.inform(format!(
                "There are no other repeats. {} sets their number.",
                shell.keymap.label(Action::Repeats)
            )),
        }
    }

    fn label(&self, shell: &mut Shell) {
        match self.shown().and_then(|(entry, _, play)| Some((entry, play.result.as_ref()?))) {
            Some((entry, result)) => ask_about_verdict(&entry.header.id, result, shell),
            None => shell.inform("There is no verdict here yet."),
        }
    }

    /// With nothing shown, whatever Compare shows by default.
    fn compare(&self, shell: &mut Shell) {
        let new = self.shown().map(|(entry, ..)| entry.header.clone());
        shell.intend(Intent::Compare(Choice { old: None, new, scenario: self.selected_id().map(Into::into) }));
    }
}
