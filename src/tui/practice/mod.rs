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

use super::inspector::Inspector;
use super::message::Effect;
use super::shell::Shell;
use super::view::Focus;
use super::widgets::list::List;
use super::widgets::text_box::TextBox;
use crate::record::{ConversationKey, Run};
use crate::suite::{Scenario, Suite};
use crate::tui::stored::announce;
use board::{Board, Entry, Play, Totals};

/// What dialogs and other screens can ask of Practice.
pub enum PracticeIntent {
    /// `None` for as many as the suite says.
    Repeats(Option<u32>),
}

#[derive(Default)]
pub struct Practice {
    suite: Arc<Suite>,
    board: Board,
    /// `None` when results have changed since they were last added up.
    totals: Option<Totals>,
    /// The positions in the suite of the scenarios that pass the filter.
    listed: Vec<usize>,
    list: List,
    filter: TextBox,
    is_filtering: bool,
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
            self.filter = TextBox::default();
        }
        let wanted = select.or(self.selected_id().map(Into::into));
        self.marked.retain(|id| suite.scenario(id).is_some());
        (self.suite, self.totals) = (suite, None);
        self.relist(wanted.as_deref(), shell);
    }

    /// Reads the latest results and the baseline from the store.
    fn recall(&self, shell: &mut Shell) {
        if shell.workspace.suite.is_some() {
            let (project, suite) = (shell.workspace.project.clone(), self.suite.name.clone());
            shell.perform(Effect::Practice(Job::Recall { project, suite }));
        }
    }

    pub fn carry_out(&mut self, intent: PracticeIntent, shell: &mut Shell) {
        let PracticeIntent::Repeats(repeats) = intent;
        self.repeats = repeats;
        let times = crate::text::count(repeats.unwrap_or(self.suite.repeats) as usize, "time");
        let has_own = repeats.is_none() && self.suite.scenarios.iter().any(|scenario| scenario.repeats.is_some());
        let unless = if has_own { ", unless it sets its own repeats" } else { "" };
        shell.inform(format!("From now on, a run plays each scenario {times}{unless}."));
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Event(run_id, key, event) => return self.board.apply(&run_id, &key, *event),
            News::Recalled { suite, latest, baseline } if suite == self.suite.name => {
                self.board.recall(latest, baseline.map(|run| *run))
            }
            News::Recalled { .. } => {}
            News::Planned(run, cancel) => self.begin(*run, cancel),
            News::Finished(run_id, result) => self.board.finish(&run_id, *result),
            News::Ended(run_id, header) => {
                self.board.end(&run_id);
                if let (Some(_), Some(header)) = (self.running.remove(&*run_id), header) {
                    announce(&header, shell);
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

    pub fn labelled(&mut self, run_id: &str, key: &ConversationKey, label: Option<bool>) {
        if let Some(result) = self.board.play_mut(run_id, key).and_then(|play| play.result.as_mut()) {
            Arc::make_mut(result).label = label;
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
        self.suite.scenarios.get(*self.listed.get(self.list.cursor)?)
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
        let filter = self.filter.text().to_lowercase();
        let matches = |scenario: &Scenario, word: &str| {
            let status = self.board.get(&scenario.id).map(|entry| entry.tally().status_of(scenario).name());
            let mut texts = [&scenario.id, &scenario.title].into_iter().chain(&scenario.tags);
            status == Some(word) || texts.any(|text| text.to_lowercase().contains(word))
        };
        let passes = |at: &usize| filter.split_whitespace().all(|word| matches(&self.suite.scenarios[*at], word));
        self.listed = (0..self.suite.scenarios.len()).filter(passes).collect();
        let found = wanted.and_then(|id| self.listed.iter().position(|at| self.suite.scenarios[*at].is_named(id)));
        self.list.cursor = found.unwrap_or(self.list.cursor).min(self.listed.len().saturating_sub(1));
        self.fetch_transcript(shell);
    }

    /// Those of the neighbours too, so that moving down the list shows no empty frame.
    fn fetch_transcript(&mut self, shell: &mut Shell) {
        let near = self.listed.iter().skip(self.list.cursor.saturating_sub(2)).take(5);
        let near = near.filter_map(|at| self.board.get(&self.suite.scenarios[*at].id));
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
