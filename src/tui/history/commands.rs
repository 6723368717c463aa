//! What can be done with a stored run or conversation.

use std::sync::Arc;

use indexmap::IndexSet;
use tokio_util::sync::CancellationToken;

use super::archive::{Listing, is_shipped};
use super::input::Level;
use super::jobs::RunJob;
use super::{History, Job, Running};
use crate::record::{Origin, RunHeader};
use crate::report::wording::outcome_counts;
use crate::runner::{RunOptions, draft};
use crate::suite::{Agent, Scenario};
use crate::text::some_of;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::chat::without_shared;
use crate::tui::compare::Choice;
use crate::tui::inspector::Inspector;
use crate::tui::message::{Effect, Intent};
use crate::tui::overlay::Dialog;
use crate::tui::practice::ask_about_verdict;
use crate::tui::shell::{Shell, Tab};
use crate::tui::view::Pane;
use crate::tui::workspace::files::{self, Amendment};

/// Makes a run its suite's baseline, and asks first if that replaces another.
pub fn promote(header: &Arc<RunHeader>, listing: &Listing, shell: &mut Shell) {
    let job = Effect::History(Job::Promote(header.clone()));
    match listing.baseline_for(header) {
        _ if is_shipped(header) => shell.inform("A recording cannot be the baseline. Run your own suite first."),
        _ if !header.is_whole() => {
            shell.inform("This run played only part of its suite, and a baseline has to be whole.")
        }
        Some(old) if old.id == header.id => shell.inform("This run is the baseline already."),
        Some(old) => {
            let [before, after] = [old, header].map(|run| format!("{} ({})", run.id, outcome_counts(&run.summary)));
            let text = format!("The baseline of {} is run {before}. Make it run {after}?", header.suite);
            shell.open(Dialog::new("Replace the baseline?", text).choice('y', "Replace it", job.into()));
        }
        None => shell.perform(job),
    }
}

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
        let turn = match Inspector::PANES.contains(&self.focus.pane) {
            true => self.inspector.turn(),
            false => draft::last_answered(&subject.transcript),
        };
        if subject.transcript.turns.get(turn).is_none_or(|turn| turn.user.is_empty()) {
            return shell.inform("This turn has no message for the agent to answer. Choose a later one.");
        }
        let drafted = draft::from_stored(play.result(), &subject.transcript, turn, &subject.scenario, &subject.agent);
        let drafted = without_shared(drafted, &suite);
        match foreign_tools(&drafted, &suite.agent).as_slice() {
            [] => shell.perform(Effect::Files(files::Job::Amend(Amendment::Add(drafted.into())))),
            tools => shell.warn(format!(
                "Not saved: this conversation needs tools that the agent of {} lacks ({}). Add them, or open the suite \
                 of an agent that has them.",
                suite.name,
                some_of(tools)
            )),
        }
    }

    pub(super) fn resume(&mut self, shell: &mut Shell) {
        let Some(header) = self.header().cloned() else { return };
        if header.status != Status::Incomplete && header.summary.errored == 0 {
            shell.inform("This run is complete, and has no error to try again.");
        } else if header.origin != Origin::Run {
            shell.inform("Only a run that was played from a suite's files can be resumed.");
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
            let options = RunOptions { agent: Some(agent), model: None, ..shell.workspace.options() };
            self.start(Action::RunVersion, options, None, shell);
        }
    }

    fn start(&mut self, action: Action, options: RunOptions, resumes: Option<String>, shell: &mut Shell) {
        if self.running.is_some() {
            return shell.inform(format!("A run is under way. {} stops it.", shell.keymap.label(Action::Stop)));
        }
        let Some(suite) = shell.playable(Tab::History, action) else { return };
        let (cancel, may_download) = (CancellationToken::new(), shell.workspace.may_download);
        self.running = Some(Running { id: None, is_unseen: true, cancel: cancel.clone() });
        self.focus.pane = Pane::List;
        shell.perform(Effect::History(Job::Run(
            RunJob { suite, options, resumes, may_download, cancel, action }.into(),
        )));
    }
}

/// The tools that a scenario names and `agent` lacks, which would make the suite's file unreadable.
fn foreign_tools<'a>(scenario: &'a Scenario, agent: &Agent) -> Vec<&'a str> {
    let checked = scenario.all_checks().flat_map(|checks| checks.tool_names());
    let named: IndexSet<&str> = scenario.mocks.keys().map(String::as_str).chain(checked).collect();
    let tools_are_known = !agent.is_outside() && agent.mcp.is_empty();
    named.into_iter().filter(|name| tools_are_known && agent.tool(name).is_none()).collect()
}
