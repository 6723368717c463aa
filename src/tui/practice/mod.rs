//! The Practice screen: the scenarios and the editor beside the selected conversation. Edit, run, look, repeat.

mod board;
mod draw;
mod input;
mod jobs;
mod subject;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use jobs::{Job, News};

use super::action::Action;
use super::editor::Target;
use super::inspector::Inspector;
use super::message::{Effect, Inquiry, Intent};
use super::shell::{Shell, Tab};
use super::view::{Focus, Pane};
use super::widgets::filtered::Filtered;
use crate::record::{ConversationKey, Mark, Run};
use crate::suite::{Scenario, Suite};
use crate::tui::stored::announce;
use crate::tui::stored::rows::Order;
use board::{Board, Entry, Play, Totals};

/// A run with this many failures ends on their causes. Fewer are taken in from the list.
const MANY_FAILURES: usize = 4;

/// What dialogs and other screens can ask of Practice.
pub enum PracticeIntent {
    /// `None` for as many as the suite says.
    Repeats(Option<u32>),
    /// The user has seen what this run would cost.
    Confirmed(Action),
    /// Selects the scenario with this id, and edits it.
    Select(String),
}

#[derive(Default)]
pub struct Practice {
    suite: Arc<Suite>,
    board: Board,
    /// `None` when results have changed since they were last added up.
    totals: Option<Totals>,
    /// Of the suite's scenarios.
    list: Filtered,
    order: Order,
    /// Every save brings the results up to date.
    is_watching: bool,
    /// The conversation opens where it went wrong.
    is_at_failure: bool,
    marked: HashSet<String>,
    /// The play that the user has stepped to, among the selected scenario's repeats.
    play: Option<usize>,
    repeats: Option<u32>,
    /// By run id.
    running: HashMap<String, CancellationToken>,
    /// The stored transcripts that have been asked for.
    awaited: HashSet<(String, ConversationKey)>,
    focus: Focus,
    inspector: Inspector,
}

impl Practice {
    pub fn selected_id(&self) -> Option<&str> {
        self.selected().map(|scenario| scenario.id.as_str())
    }

    /// Takes in the workspace's suite. The selection stays where it is unless `select` names a scenario.
    pub fn suite_changed(&mut self, select: Option<String>, shell: &mut Shell) {
        let suite = shell.workspace.suite.clone().unwrap_or_default();
        if suite.name != self.suite.name || suite.path != self.suite.path {
            // Runs of the suite that is left go on, and are found in the store on coming back.
            let running = std::mem::take(&mut self.running);
            *self = Self { running, focus: self.focus, ..Self::default() };
            self.suite = suite.clone();
            self.recall(shell);
        }
        if select.is_some() {
            self.list.clear();
        }
        let wanted = select.or(self.selected_id().map(Into::into));
        self.marked.retain(|id| suite.scenario(id).is_some());
        (self.suite, self.totals) = (suite, None);
        self.relist(wanted.as_deref(), shell);
    }

    /// Reads the latest results and the baseline from the store.
    pub fn recall(&self, shell: &mut Shell) {
        if shell.workspace.suite.is_some() {
            let (project, suite) = (shell.workspace.project.clone(), self.suite.name.clone());
            shell.perform(Effect::Practice(Job::Recall { project, suite }));
        }
    }

    pub fn carry_out(&mut self, intent: PracticeIntent, shell: &mut Shell) {
        let repeats = match intent {
            PracticeIntent::Repeats(repeats) => repeats,
            PracticeIntent::Confirmed(action) => return self.run(action, true, shell),
            PracticeIntent::Select(id) => {
                self.list.clear();
                self.play = None;
                self.relist(Some(&id), shell);
                return shell.intend(Intent::Edit(Target::Scenario(id)));
            }
        };
        self.repeats = repeats;
        let times = crate::text::count(repeats.unwrap_or(self.suite.repeats) as usize, "time");
        let has_own = repeats.is_none() && self.suite.scenarios.iter().any(|scenario| scenario.repeats.is_some());
        let unless = if has_own { ", unless it sets its own repeats" } else { "" };
        shell.inform(format!("From now on, a run plays each scenario {times}{unless}."));
    }

    /// The files have been read again.
    pub fn keep_up(&self, shell: &mut Shell) {
        if self.is_watching && shell.workspace.problems.is_empty() {
            shell.intend(Intent::Act(Tab::Practice, Action::Update));
        }
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Event(run_id, key, event) => return self.board.apply(&run_id, &key, *event),
            News::Recalled { suite, latest, baseline } if suite == self.suite.name => {
                shell.editor.set_baseline(baseline.as_ref().map(|run| run.suite.agent.clone()), &shell.workspace);
                self.board.recall(latest, baseline.map(|run| *run));
                self.relist(self.selected().cloned().as_ref().map(|scenario| scenario.id.as_str()), shell);
            }
            News::UpToDate => shell.inform("Every result is up to date."),
            News::Recalled { .. } => {}
            News::Planned(run, cancel) => self.begin(*run, cancel),
            News::Finished(run_id, result) => self.board.finish(&run_id, *result),
            News::Ended(run_id, header) => {
                self.board.end(&run_id, header.as_deref());
                if let (Some(_), Some(header)) = (self.running.remove(&*run_id), header) {
                    announce(&header, shell);
                    let is_watched =
                        shell.tab == Tab::Practice && self.focus.pane == Pane::List && !self.list.is_typing;
                    if is_watched
                        && header.stopped.is_none()
                        && header.summary.failed + header.summary.errored >= MANY_FAILURES
                    {
                        shell.intend(Intent::Read(Inquiry::default()));
                    }
                }
                if self.order != Order::AsWritten {
                    self.relist(self.selected().cloned().as_ref().map(|scenario| scenario.id.as_str()), shell);
                }
            }
            News::Transcript(run_id, key, transcript) => {
                if let Some(play) = self.board.play_mut(&run_id, &key) {
                    play.transcript = Some(transcript.into());
                }
                self.awaited.remove(&(run_id, key));
            }
        }
        self.totals = None;
        self.fetch_transcript(shell);
    }

    pub fn marked(&mut self, run_id: &str, key: &ConversationKey, mark: Mark) {
        if let Some(result) = self.board.play_mut(run_id, key).and_then(|play| play.result.as_mut()) {
            Arc::make_mut(result).mark(mark);
        }
        self.totals = None;
    }

    fn begin(&mut self, run: Run, cancel: CancellationToken) {
        let shown: Vec<String> = self.running.keys().filter(|id| self.board.is_showing(id)).cloned().collect();
        self.running.insert(run.header.id.clone(), cancel);
        if run.header.suite == self.suite.name {
            self.board.begin(run);
        }
        // A run all of whose scenarios have been started again would only spend money.
        for id in shown.iter().filter(|id| !self.board.is_showing(id)) {
            self.running.remove(id).inspect(CancellationToken::cancel);
        }
    }

    fn selected(&self) -> Option<&Arc<Scenario>> {
        self.suite.scenarios.get(self.list.selected()?)
    }

    /// The selected scenario's result, and the position and content of the play that is shown.
    fn shown(&self) -> Option<(&Entry, usize, &Play)> {
        let entry = self.board.get(self.selected_id()?)?;
        let position =
            self.play.filter(|position| *position < entry.plays.len()).unwrap_or_else(|| entry.telling_play());
        Some((entry, position, entry.plays.get(position)?))
    }

    /// Applies the filter, and puts the cursor on `wanted` if it is listed.
    fn relist(&mut self, wanted: Option<&str>, shell: &mut Shell) {
        let (scenarios, order) = (&self.suite.scenarios, self.order);
        let wanted = wanted.and_then(|id| scenarios.iter().position(|scenario| scenario.is_named(id)));
        let wanted = wanted.or(self
            .list
            .selected()
            .map(|at| at.min(scenarios.len().saturating_sub(1)))
            .filter(|_| !self.list.is_typing));
        let row = |at: usize| self.board.row(&scenarios[at]);
        self.list.sift_by(
            scenarios.len(),
            wanted,
            |at, word| row(at).matches(word),
            |at| (order != Order::AsWritten).then(|| row(at).rank(order)),
        );
        self.fetch_transcript(shell);
    }

    /// Those of the neighbours too, so that moving down the list shows no empty frame.
    fn fetch_transcript(&mut self, shell: &mut Shell) {
        let near = self.list.nearby(2).filter_map(|at| self.board.get(&self.suite.scenarios[at].id));
        let near = near.filter_map(|entry| Some((entry, entry.plays.get(entry.telling_play())?)));
        let plays = self.shown().map(|(entry, _, play)| (entry, play)).into_iter().chain(near);
        let missing = plays.filter(|(_, play)| play.transcript.is_none());
        let missing =
            missing.filter_map(|(entry, play)| Some((entry.header.id.clone(), play.result.as_ref()?.key.clone())));
        for (run_id, key) in missing.collect::<Vec<_>>() {
            if self.awaited.insert((run_id.clone(), key.clone())) {
                shell.perform(Effect::Practice(Job::Transcript { run_id, key }));
            }
        }
    }
}
