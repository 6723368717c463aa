//! What Compare does with keys and the mouse.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::jobs::SettleJob;
use super::{Choice, Compare, Job};
use crate::compare::{Change, Comparison, Verdict};
use crate::record::RunHeader;
use crate::report::wording::{moment, outcome_counts};
use crate::suite::AgentKind;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::Mode;
use crate::tui::message::Fork;
use crate::tui::message::{Effect, Intent};
use crate::tui::overlay::{Item, Picker, Viewer};
use crate::tui::progress::Progress;
use crate::tui::shell::{Shell, Tab};
use crate::tui::stored::archive::is_shipped;
use crate::tui::stored::{promote, tags};
use crate::tui::theme;
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};
use crate::tui::widgets::filtered::Filtered;

const PANES: [Pane; 5] = [Pane::List, Pane::Conversation, Pane::Scores, Pane::Summary, Pane::Diff];

impl Screen for Compare {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn enter(&mut self, shell: &mut Shell) {
        if self.pair.is_none() && !self.is_reading {
            self.choice = Choice::default();
        }
        (self.crossed, self.choice.back_to) = (None, None);
        if self.settling.is_none() {
            self.ask(self.listing.headers.first().filter(|_| !self.is_reading).map(|latest| latest.id.clone()), shell);
        }
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        let Some(pair) = &self.pair else { return Vec::new() };
        let verdict = pair.comparison.verdict;
        let recorded = pair.is_recorded().then(|| Line::styled("recordings", theme::WARNING));
        recorded.into_iter().chain([Line::styled(verdict.name(), theme::of_status(verdict.status()))]).collect()
    }

    fn is_busy(&self) -> bool {
        self.settling.is_some()
    }
}

impl View for Compare {
    fn mode(&self, _: &Shell) -> Mode {
        match self.rows.is_typing {
            true => Mode::typing(&[Context::Choice]),
            false => Mode::browsing(&[Context::Compare, Context::Baseline, Context::Rows, Context::Results]),
        }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        if self.rows.is_typing {
            return Filtered::TYPING_HINTS.into();
        } else if self.pair.is_none() {
            return vec![History, Commands];
        }
        let has_repeats = self.plays().is_some_and(|plays| plays.iter().any(|side| side.len() > 1));
        let mut hints = Vec::from_iter(if self.is_busy() { Some(Stop) } else { self.invitation().map(|_| Settle) });
        match self.accusation() {
            _ if self.is_busy() => {}
            Some(_) => hints = vec![UndoEdit],
            None => hints.extend(self.can_blame().then_some(Blame)),
        }
        match self.focus.pane {
            Pane::List => hints.extend([Open, NextDifference]),
            Pane::Conversation => hints.extend([NextDifference, NextPane]),
            _ => hints.extend([NextPane, Back]),
        }
        hints.extend(has_repeats.then_some(NextRepeat));
        match self.focus.pane {
            Pane::List => hints.extend([ShowChanges, NextPane, ChooseOld, ChooseNew, Promote, Filter, Swap, Commands]),
            Pane::Conversation => hints.extend([Back, Open, ForkNew, PreviousDifference, Zoom, Commands]),
            _ => hints.extend([Zoom, Commands]),
        }
        hints
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let before = self.rows.selected();
        match action {
            Action::Stop => return self.settling.iter().for_each(|settling| settling.cancel.cancel()),
            _ if self.pair.is_none() => {}
            Action::Settle => self.settle(shell),
            Action::Blame => self.start_blame(shell),
            Action::UndoEdit => self.undo_edit(shell),
            Action::ChooseOld | Action::ChooseNew | Action::Swap => self.choose(action, shell),
            Action::Promote => {
                self.headers().into_iter().for_each(|[_, new]| promote(&new, self.listing.baseline_for(&new), shell));
            }
            Action::NextDifference | Action::PreviousDifference => self.jump(action == Action::NextDifference, shell),
            Action::NextRepeat | Action::PreviousRepeat => match self.plays() {
                Some([old, new]) if old.len().max(new.len()) > 1 => {
                    self.step += if action == Action::NextRepeat { 1 } else { -1 };
                }
                _ => shell.inform("Neither run has another repeat of this scenario."),
            },
            Action::ShowChanges => {
                self.focus.pane = if self.focus.pane == Pane::Diff { Pane::List } else { Pane::Diff }
            }
            Action::ForkNew => self.fork(shell),
            Action::Open
                if self.focus.pane == Pane::Conversation
                    && self.sides.value_mut().is_some_and(|it| it.unfold(self.transcripts.cursor)) => {}
            Action::Sort => shell.inform("Here the worst always come first."),
            Action::Open if self.focus.pane == Pane::Conversation => {
                let pages = self.sides.value().map(|sides| sides.pages(self.transcripts.cursor));
                pages.into_iter().filter(|pages| !pages.is_empty()).for_each(|pages| shell.open(Viewer::new(pages)));
            }
            Action::Open => self.focus.pane = Pane::Conversation,
            Action::Filter => (self.focus.pane, self.rows.is_typing) = (Pane::List, true),
            _ if self.focus.act(action, &PANES) => {}
            Action::Back if self.crossed.is_some() && self.focus.pane == Pane::Conversation => {
                (shell.tab, self.focus.pane) = (self.choice.back_to.unwrap_or(shell.tab), Pane::List)
            }
            Action::Back if self.focus.pane != Pane::List => self.focus.pane = Pane::List,
            Action::Back if self.rows.clear() => self.sift(self.row().map(|row| row.id.clone()).as_deref()),
            Action::Back => shell.tab = self.choice.back_to.unwrap_or(shell.tab),
            _ if self.focus.pane == Pane::List => drop(self.rows.act(action)),
            _ => drop(self.pager(self.focus.pane).act(action)),
        }
        self.moved_from(before, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        let before = self.rows.selected();
        if self.rows.typed(typed) {
            self.sift(None);
        }
        self.moved_from(before, shell);
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        let before = self.rows.selected();
        self.rows.is_typing &= !matches!(pointer, Pointer::Click(_));
        match pane {
            Pane::List => self.rows.point(pointer),
            _ => self.pager(pane).point(pointer),
        }
        self.moved_from(before, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        self.draw_panes(canvas, area);
    }
}

impl Compare {
    /// What replays would do, when there is something for them to do.
    pub(super) fn invitation(&self) -> Option<&'static str> {
        let pair = self.pair.as_ref().filter(|pair| !pair.is_recorded() && pair.new_can_play())?;
        let comparison = &pair.comparison;
        let has = |change| comparison.scenarios.iter().any(|row| row.change == change && row.replays.is_none());
        match comparison.verdict {
            Verdict::Inconclusive if !comparison.unsettled.is_empty() => {
                Some("replays what got worse until it is settled")
            }
            Verdict::Regressed if comparison.replays.is_none() && has(Change::Worse) => {
                Some("replays what got worse, to name what broke")
            }
            _ if comparison.replays.is_none() && has(Change::Better) => {
                Some("replays what got better, to confirm the fix")
            }
            _ => None,
        }
    }

    fn headers(&self) -> Option<[Arc<RunHeader>; 2]> {
        Some(self.pair.as_ref()?.runs.each_ref().map(|open| open.header().clone().into()))
    }

    fn moved_from(&mut self, before: Option<usize>, shell: &mut Shell) {
        if self.rows.selected() != before {
            self.step = 0;
        }
        self.fetch(shell);
    }

    fn settle(&mut self, shell: &mut Shell) {
        let is_settled = |it: &Comparison| it.replays.is_some() && it.verdict != Verdict::Inconclusive;
        if self.settling.is_none() && self.pair.as_ref().is_some_and(|pair| is_settled(&pair.comparison)) {
            shell.inform("Replays have settled this already.");
        } else if let Some(job) = self.replay_job(Action::Settle, shell) {
            shell.perform(Effect::Compare(Job::Settle(job)));
        }
    }

    /// `None` when these runs cannot be played now, which it tells the user. `action` is tried again after a save.
    pub(super) fn replay_job(&mut self, action: Action, shell: &mut Shell) -> Option<Box<SettleJob>> {
        let pair = self.pair.as_ref().filter(|_| self.settling.is_none() && !self.is_reading)?;
        let of_suite = &pair.runs[1].header().suite;
        if pair.is_recorded() {
            shell.inform("Recordings cannot be replayed. Run your own suite, change the prompt and run it again.");
        } else if !pair.new_can_play() {
            shell.inform("These conversations were imported, so there is no agent to play them again.");
        } else if *of_suite != shell.workspace.name() {
            shell.inform(format!(
                "These runs are of {of_suite}. {} opens that suite.",
                shell.keymap.label(Action::Suites)
            ));
        } else if let Some(suite) = shell.playable(Tab::Compare, action) {
            let (runs, cancel) = (pair.runs.clone(), self.settling.insert(Progress::default()).cancel.clone());
            let options = shell.workspace.options();
            return Some(SettleJob { suite, runs, options, cancel }.into());
        }
        None
    }

    fn choose(&mut self, action: Action, shell: &mut Shell) {
        let Some([old, new]) = self.headers() else { return };
        let of = |old: &Arc<RunHeader>, new: &Arc<RunHeader>| Choice {
            old: Some(old.clone()),
            new: Some(new.clone()),
            ..Choice::default()
        };
        if action == Action::Swap {
            return self.show(Choice { scenario: self.row().map(|row| row.id.clone()), ..of(&new, &old) }, shell);
        }
        let (title, stays) = if action == Action::ChooseOld { ("The old run", &new) } else { ("The new run", &old) };
        let item = |run: &Arc<RunHeader>| {
            let label = format!("{}  {}  {}  {}", moment(run.started_at), run.id, run.suite, tags(run, &self.listing));
            let choice = if action == Action::ChooseOld { of(run, &new) } else { of(&old, run) };
            Item::new(label, Intent::Compare(choice)).note(outcome_counts(&run.summary))
        };
        shell
            .open(Picker::new(title, self.listing.headers.iter().filter(|run| run.id != stays.id).map(item).collect()));
    }

    /// From another pane, to the first difference.
    fn jump(&mut self, forward: bool, shell: &mut Shell) {
        let Some(sides) = self.sides.value() else { return };
        let (cursor, mut places) = (self.transcripts.cursor, sides.differences());
        let place = match forward {
            _ if self.focus.pane != Pane::Conversation => None,
            true => places.find(|place| *place > cursor),
            false => places.rfind(|place| *place < cursor).or(sides.differences().next_back()),
        };
        match place.or(sides.opening()) {
            Some(place) => self.transcripts.lead_with(place),
            None => return shell.inform("The two conversations are the same, word for word."),
        }
        self.focus.pane = Pane::Conversation;
    }

    fn fork(&self, shell: &mut Shell) {
        let Some(([_, Some(play)], sides)) = self.sides.held() else {
            return shell.inform("The new run has no conversation of this scenario.");
        };
        let transcript = sides.transcripts[1].clone();
        let Some(last) = transcript.turns.len().checked_sub(1) else { return };
        let turn = sides.turn_of(self.transcripts.cursor).map_or(last, |turn| turn.min(last));
        let (scenario, agent) = (play.scenario().clone(), play.of.run.suite.agent.clone());
        shell.intend(Intent::Fork(Fork { scenario, agent, transcript, turn, samples: false }));
    }
}

impl super::Pair {
    pub(super) fn is_recorded(&self) -> bool {
        self.runs.iter().any(|open| is_shipped(open.header()))
    }

    fn new_can_play(&self) -> bool {
        self.runs[1].run.suite.agent.kind != AgentKind::Unknown
    }
}
