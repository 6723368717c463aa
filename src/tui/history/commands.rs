//! What can be done with a stored run or conversation.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::input::Level;
use super::jobs::RunJob;
use super::{History, Job, Running};
use crate::record::{Origin, RunHeader};
use crate::text::sentence;
use crate::tui::action::Action;
use crate::tui::inspector::Inspector;
use crate::tui::message::{Choice, Effect, GridIntent, Inquiry, Intent};
use crate::tui::shell::{Shell, Tab};
use crate::tui::stored::archive::Play;
use crate::tui::stored::{ask_for_name, promote, review};
use crate::tui::view::Pane;
use crate::workflow::{RunOptions, check_resumable, scenarios};

impl History {
    pub(super) fn promote(&self, shell: &mut Shell) {
        if let Some((header, listing)) = self.header().zip(self.listing.value()) {
            promote(header, listing.baseline_for(header), shell);
        }
    }

    pub(super) fn mark(&mut self, shell: &mut Shell) {
        let Some(header) = self.header().cloned() else { return };
        if self.marked.extract_if(.., |marked| marked.id == header.id).count() > 0 {
            return;
        }
        self.marked.push(header);

        let key = shell.keymap.label(Action::CompareThis);
        shell.inform(match self.marked.len() {
            1 => format!("Go to another run, and {key} compares the two."),
            2 => format!("{key} compares the two marked runs."),
            marked => format!("{key} shows the {marked} marked runs as a grid."),
        });
    }

    /// The marked runs, or the marked one and the selected, or the selected and whatever it is best compared with.
    pub(super) fn compare(&mut self, shell: &mut Shell) {
        if self.marked.len() > 2 {
            return self.show_grid(shell);
        }
        let Some((selected, listing)) = self.header().zip(self.listing.value()) else { return };
        let is_open = self.level() == Level::Conversations;
        let mut runs: Vec<&Arc<RunHeader>> = self.marked.iter().collect();
        runs.extend(Some(selected).filter(|_| runs.len() < 2 && runs.iter().all(|run| run.id != selected.id)));
        runs.sort_by_key(|run| listing.position(&run.id));
        let choice = Choice {
            new: Some(runs[0].clone()),
            old: runs.get(1).copied().cloned(),
            scenario: self.scenario_id().filter(|_| is_open).map(Into::into),
            ..Choice::default()
        };
        self.marked.clear();
        shell.intend(Intent::Compare(choice));
    }

    pub(super) fn review(&self, action: Action, shell: &mut Shell) {
        if let Some(play) = self.selected_play() {
            review(action, play.of.header(), play.result(), self.inspector.criterion(self.focus), shell);
        }
    }

    /// The marked runs, or else the selected one and the others of its command, the oldest first.
    pub(super) fn rivals(&self) -> Vec<Arc<RunHeader>> {
        let Some((selected, listing)) = self.header().zip(self.listing.value()) else { return Vec::new() };
        let is_rival = |run: &&Arc<RunHeader>| match self.marked.is_empty() {
            true => run.series.is_some() && run.series == selected.series && run.suite == selected.suite,
            false => self.marked.iter().any(|marked| marked.id == run.id),
        };
        listing.headers.iter().rev().filter(is_rival).cloned().collect()
    }

    pub(super) fn show_grid(&mut self, shell: &mut Shell) {
        match self.rivals() {
            runs if runs.len() > 1 => shell.intend(Intent::Grid(GridIntent::Show(runs))),
            _ => {
                return shell.inform(format!("Mark the runs for a grid with {}.", shell.keymap.label(Action::MarkRun)));
            }
        }
        self.marked.clear();
    }

    pub(super) fn inquire(&self, words: Option<String>, within: Option<Play>, shell: &mut Shell) {
        if let Some(run) = self.header().cloned() {
            shell.intend(Intent::Read(Inquiry {
                run: Some(run),
                words,
                within: within.map(|play| play.result().key.clone()),
            }));
        }
    }

    pub(super) fn name_version(&self, shell: &mut Shell) {
        let version = self.versions.agent().map(|agent| agent.version());
        let runs = self.listing.value().into_iter().flat_map(|listing| &listing.headers);
        let of_it = runs.filter(|run| Some(&run.agent_version) == version.as_ref() && run.origin == Origin::Run);
        match of_it.min_by_key(|run| run.name.is_empty()) {
            Some(run) => ask_for_name(run, shell),
            None => shell.inform("A version takes its name from its runs, and this one has none."),
        }
    }

    /// From the selected turn or, while the list has the focus, from the last that the agent answered.
    pub(super) fn save_scenario(&self, shell: &mut Shell) {
        let Some((play, subject)) = self.selected() else { return };
        let Some(suite) = shell.playable(Tab::History, Action::SaveScenario) else { return };
        let turn = Inspector::PANES.contains(&self.focus.pane).then(|| self.inspector.turn());
        let scenario =
            scenarios::from_stored(play.result(), &subject.transcript, turn, &subject.scenario, &subject.agent);
        shell.add_scenario(scenario.and_then(|scenario| scenarios::for_suite(scenario, &suite)));
    }

    pub(super) fn resume(&mut self, shell: &mut Shell) {
        let Some(header) = self.header().cloned() else { return };
        if !header.has_work_left() {
            shell.inform("This run is complete, and has no error to try again.");
        } else if let Err(refusal) = check_resumable(&header) {
            shell.inform(sentence(&refusal.to_string()));
        } else if header.suite != shell.workspace.name() {
            shell.inform(format!(
                "This run is of {}. {} opens that suite.",
                header.suite,
                shell.keymap.label(Action::Suites)
            ));
        } else {
            self.start(Action::Resume, shell.workspace.options(), Some(header.id.clone()), shell);
        }
    }

    pub(super) fn run_version(&mut self, shell: &mut Shell) {
        if let Some(agent) = self.versions.agent().cloned() {
            self.start(Action::RunVersion, shell.workspace.options().for_version(agent), None, shell);
        }
    }

    fn start(&mut self, action: Action, options: RunOptions, resumes: Option<String>, shell: &mut Shell) {
        if self.running.is_some() {
            return shell.inform(format!("A run is under way. {} stops it.", shell.keymap.label(Action::Stop)));
        }
        let Some(suite) = shell.playable(Tab::History, action) else { return };
        let cancel = CancellationToken::new();
        self.running = Some(Running { id: None, is_unseen: true, cancel: cancel.clone() });
        self.focus.pane = Pane::List;
        shell.perform(Effect::History(Job::Run(RunJob { suite, options, resumes, cancel, action }.into())));
    }
}
