//! What Practice does with keys and the mouse.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Line;
use tokio_util::sync::CancellationToken;

use super::jobs::RunJob;
use super::subject::changed_since;
use super::{Job, Practice, PracticeIntent};
use crate::suite::Selection;
use crate::suite::{Scenario, persona_template, scripted_template};
use crate::text::count;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::stored::{promote, review};
use crate::workflow::RunOptions;

use crate::tui::editor::Target;
use crate::tui::inspector::Inspector;
use crate::tui::keymap::Mode;
use crate::tui::message::{Choice, Effect, GridIntent, Inquiry, Intent, Task};
use crate::tui::overlay::{Dialog, Item, Picker};
use crate::tui::shell::{Shell, Tab};
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};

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
        match self.list.is_typing {
            true => Mode::typing(&[Context::Choice]),
            false => Mode::browsing(
                &[
                    own,
                    if self.focus.pane == Pane::List { &[Context::Results] } else { &[] },
                    Inspector::contexts(self.focus.pane),
                    &[
                        Context::Practice,
                        Context::Failures,
                        Context::Verdicts,
                        Context::Baseline,
                        Context::Results,
                        Context::Files,
                    ],
                ]
                .concat(),
            ),
        }
    }

    fn hints(&self, shell: &Shell) -> Vec<Action> {
        use Action::*;
        if self.list.is_typing {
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
            hints.extend([Run, RunAll, EditPrompt]);
            hints.extend(wanted(
                Update,
                self.shown().is_some_and(|(entry, ..)| {
                    self.selected().is_some_and(|it| !changed_since(entry, it, shell).is_empty())
                }),
            ));
            match self.selected_id().is_some_and(|id| self.has_failed(id)) {
                true => hints.extend([Fix, Causes, EditScenario, Read]),
                false => hints.extend([EditScenario].into_iter().chain(wanted(Causes, has_failed)).chain([Read])),
            }

            hints.extend(wanted(CompareThis, self.shown().is_some()));
            hints.extend(wanted(RunFailed, has_failed));
            hints.extend(wanted(Suites, shell.workspace.suite_files.len() > 1));
            hints.extend([NewScenario, Filter, Variants, Models, Sort, Mark, Commands, Cover]);
        } else {
            hints.extend(wanted(Label, self.focus.pane == Pane::Scores));
            hints.extend(wanted(NextFailure, has_failed));
            hints.extend([Back, Run, EditPrompt, Note, SearchConversation, Copy, Zoom, EditScenario, Commands]);
        }
        hints
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let before = self.list.selected();
        match action {
            Action::SaveAndRun if self.is_watching => shell.save(None),
            Action::Run
            | Action::RunAll
            | Action::RunFailed
            | Action::SaveAndRun
            | Action::Update
            | Action::Variants => self.run(action, false, shell),
            Action::Watch => {
                self.is_watching = !self.is_watching;
                shell.inform(if self.is_watching {
                    "From now on, every save brings the results up to date."
                } else {
                    "Saves are no longer watched."
                });
                self.keep_up(shell);
            }
            Action::Sort => {
                self.order = self.order.next();
                self.relist(None, shell);
                self.list.act(Action::Top);
            }
            Action::NextFailure | Action::PreviousFailure => {
                let has_failed = |at: usize| {
                    self.board.row(&self.suite.scenarios[at]).results.iter().any(|it| it.outcome.headline().is_some())
                };
                match self.list.seek(action == Action::NextFailure, has_failed) {
                    true => self.moved_from(before, shell),
                    false => shell.inform("Nothing has failed."),
                }
                return self.is_at_failure = true;
            }
            Action::Causes => shell.intend(Intent::Read(Inquiry::default())),
            Action::SearchRun | Action::SearchConversation => {
                let within = self
                    .shown()
                    .and_then(|(.., play)| play.result.as_ref())
                    .filter(|_| action == Action::SearchConversation);
                shell.intend(Intent::Read(Inquiry {
                    run: None,
                    words: Some(String::new()),
                    within: within.map(|it| it.key.clone()),
                }));
            }
            Action::Choose if self.list.selected().is_none() && self.list.is_narrowed() => {
                shell.intend(Intent::Read(Inquiry { words: Some(self.list.words()), ..Inquiry::default() }));
                self.back(shell);
            }
            Action::Promote => match self.shown() {
                Some((entry, ..)) => promote(&entry.header, self.board.baseline_run(), shell),
                None => shell.inform("This scenario has not run yet."),
            },
            Action::Stop => self.running.values().for_each(CancellationToken::cancel),
            Action::Fix => self.fix(shell),
            Action::Repeats => self.choose_repeats(shell),
            Action::NextRepeat | Action::PreviousRepeat => self.step_repeat(action == Action::NextRepeat, shell),
            Action::Label | Action::Note => self.review(action, shell),
            Action::CompareThis => self.compare(shell),
            Action::Filter => (self.list.is_typing, self.focus.pane) = (true, Pane::List),
            Action::Choose => self.list.is_typing = false,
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
            _ if self.focus.pane == Pane::List && self.list.act(action) => {}
            _ => {
                let subject = self.subject(shell);
                self.inspector.act(action, &mut self.focus, &subject, shell);
            }
        }
        self.moved_from(before, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        if self.list.typed(typed) {
            self.play = None;
            self.relist(None, shell);
        }
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        let before = self.list.selected();
        self.list.is_typing &= !matches!(pointer, Pointer::Click(_));
        match pane {
            Pane::List => self.list.point(pointer),
            _ => self.inspector.point(pane, pointer),
        }
        self.moved_from(before, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.draw_panes(canvas, area, shell);
    }
}

impl Practice {
    fn moved_from(&mut self, before: Option<usize>, shell: &mut Shell) {
        self.list.is_typing &= self.focus.pane == Pane::List;
        if self.list.selected() != before {
            (self.play, self.is_at_failure) = (None, false);
            if let Some(id) = self.selected_id() {
                shell.editor.follow_selection(id, &shell.workspace);
            }
        }
        self.fetch_transcript(shell);
    }

    fn back(&mut self, shell: &mut Shell) {
        if self.focus.pane != Pane::List {
            self.focus.pane = Pane::List;
        } else if self.list.clear() {
            self.relist(self.selected().cloned().as_ref().map(|scenario| scenario.id.as_str()), shell);
        } else {
            self.marked.clear();
        }
    }

    pub(super) fn run(&mut self, action: Action, is_confirmed: bool, shell: &mut Shell) {
        let Some(suite) = shell.playable(Tab::Practice, action) else { return };
        // The scenario that is being edited is the one that the user means, whichever is selected.
        let edited = shell.editor.scenario_at_cursor().filter(|_| action == Action::SaveAndRun).map(str::to_owned);
        if let Some(id) = edited.as_ref().filter(|id| self.selected().is_none_or(|selected| !selected.is_named(id))) {
            self.list.clear();
            self.relist(Some(id), shell);
        }
        let has_failed = |scenario: &Scenario| {
            self.board.get(&scenario.id).is_some_and(|entry| entry.tally().failed + entry.tally().errored > 0)
        };
        let listed = self.list.listed().iter().map(|at| &self.suite.scenarios[*at]);
        let only: Vec<String> = match action {
            Action::Update => self.suite.scenarios.iter().map(|scenario| scenario.id.clone()).collect(),
            Action::Variants if !self.marked.is_empty() => self.marked.iter().cloned().collect(),
            Action::RunAll | Action::Variants => listed.map(|scenario| scenario.id.clone()).collect(),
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
        let (selection, only_changed) = (Selection::of_ids(only), action == Action::Update);
        let options = RunOptions { selection, repeats: self.repeats, only_changed, ..shell.workspace.options() };
        if action == Action::Variants {
            return shell.intend(Intent::Grid(GridIntent::Choose(options.into())));
        }
        let is_current =
            |it: &Arc<Scenario>| self.board.get(&it.id).is_some_and(|entry| changed_since(entry, it, shell).is_empty());
        let looks_current = only_changed && self.suite.scenarios.iter().all(is_current);
        let job = RunJob { suite, options, cancel: CancellationToken::new(), action, is_confirmed, looks_current };
        self.play = None;
        shell.perform(Effect::Practice(Job::Run(job.into())));
    }

    fn has_failed(&self, id: &str) -> bool {
        self.board.get(id).is_some_and(|entry| entry.tally().failed > 0)
    }

    fn fix(&self, shell: &mut Shell) {
        let is_meant = |id: &&String| match self.marked.is_empty() {
            true => self.selected_id() == Some(id.as_str()),
            false => self.marked.contains(*id),
        };
        let meant = self.suite.scenarios.iter().map(|scenario| &scenario.id).filter(is_meant);
        match Vec::from_iter(meant.filter(|id| self.has_failed(id)).cloned()) {
            ids if ids.is_empty() => shell.inform("There is no failure here to fix."),
            ids => shell.intend(Intent::study(Task::Fix(ids))),
        }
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
                self.list.act(Action::Down);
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

    fn review(&self, action: Action, shell: &mut Shell) {
        match self.shown().and_then(|(entry, _, play)| Some((entry, play.result.as_ref()?))) {
            Some((entry, result)) => review(action, &entry.header, result, self.inspector.criterion(self.focus), shell),
            None => shell.inform("There is no verdict here yet."),
        }
    }

    /// With nothing shown, whatever Compare shows by default.
    fn compare(&self, shell: &mut Shell) {
        let new = self.shown().map(|(entry, ..)| entry.header.clone());
        shell.intend(Intent::Compare(Choice {
            new,
            scenario: self.selected_id().map(Into::into),
            ..Choice::default()
        }));
    }
}
