//! What can be done with a stored run or conversation.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::input::Level;
use super::jobs::RunJob;
use super::{History, Job, Running};
use crate::record::RunHeader;
use crate::text::sentence;
use crate::tui::action::Action;
use crate::tui::inspector::Inspector;
use crate::tui::message::{Choice, Effect, Intent};
use crate::tui::shell::{Shell, Tab};
use crate::tui::stored::archive::is_shipped;
use crate::tui::stored::{ask_about_verdict, promote};
use crate::tui::view::Pane;
use crate::workflow::{RunOptions, check_resumable, scenarios};

impl History {
    pub(super) fn promote(&self, shell: &mut Shell) {
        if let Some((header, listing)) = self.header().zip(self.listing.value()) {
            promote(header, listing, shell);
        }
    }

    pub(super) fn mark(&mut self, shell: &mut Shell) {
        let Some(header) = self.header().cloned() else { return };
        if self.marked.extract_if(.., |marked| marked.id == header.id).count() > 0 {
            return;
        }
        self.marked.push(header);
        self.marked.drain(..self.marked.len().saturating_sub(2));
        let key = shell.keymap.label(Action::CompareThis);
        shell.inform(match self.marked.len() {
            1 => format!("Go to another run, and {key} compares the two."),
            _ => format!("{key} compares the two marked runs."),
        });
    }

    /// The marked runs, or the marked one and the selected, or the selected and whatever it is best compared with.
    pub(super) fn compare(&mut self, shell: &mut Shell) {
        let Some((selected, listing)) = self.header().zip(self.listing.value()) else { return };
        let is_open = self.level() == Level::Conversations;
        let mut runs: Vec<&Arc<RunHeader>> = self.marked.iter().collect();
        runs.extend(Some(selected).filter(|_| runs.len() < 2 && runs.iter().all(|run| run.id != selected.id)));
        runs.sort_by_key(|run| listing.position(&run.id));
        let choice = Choice {
            new: Some(runs[0].clone()),
            old: runs.get(1).copied().cloned(),
            scenario: self.scenario_id().filter(|_| is_open).map(Into::into),
        };
        self.marked.clear();
        shell.intend(Intent::Compare(choice));
    }

    pub(super) fn label(&self, shell: &mut Shell) {
        match self.selected_play() {
            Some(play) if is_shipped(play.of.header()) => shell.inform("A recording cannot be marked."),
            Some(play) => ask_about_verdict(&play.of.header().id, play.result(), shell),
            None => {}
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
