//! The Compare screen: the verdict on two runs, what changed in the agent, and each scenario side by side.

mod blame;
mod choice;
mod draw;
mod input;
mod jobs;

mod scores;
mod sides;
mod summary;

use std::sync::Arc;

pub use jobs::{Job, News};

use super::action::Action;
use super::message::{Choice, Effect, Intent};
use super::progress::Progress;
use super::shell::{Shell, Tab};
use super::view::{Focus, Pane};
use super::widgets::filtered::Filtered;
use super::widgets::pager::Pager;
use super::widgets::slot::Slot;
use super::workspace::files;
use crate::compare::{AgentDiff, Change, Comparison, ScenarioRow, telling_pair};
use crate::record::{Conversation, Origin};
use crate::tui::stored::archive::{Listing, OpenRun, Play};
use sides::Sides;

/// Two runs and what there is to say about them. Whatever comes in twos has the old side first.
pub struct Pair {
    runs: [Arc<OpenRun>; 2],
    /// The fresh conversations that settled the comparison.
    replays: [Option<Arc<OpenRun>>; 2],
    comparison: Comparison,
    agents: AgentDiff,
    blamed: Option<jobs::Blamed>,
}

#[derive(Default)]
pub struct Compare {
    /// It holds until a newer run appears.
    choice: Choice,
    /// Counts the askings, so that the answer to an earlier one is dropped.
    ticket: u64,
    is_reading: bool,
    listing: Listing,
    pair: Option<Pair>,
    /// Changes with the comparison, for the sake of the panes' caches.
    edition: u64,
    rows: Filtered,
    /// How far the user has stepped from the two plays that show the scenario's change best.
    step: isize,
    /// For this scenario, the old side shows that one.
    crossed: Option<(String, String)>,
    sides: Slot<[Option<Play>; 2], Sides>,
    settling: Option<Progress>,
    focus: Focus,
    summary: Pager,
    diff: Pager,
    transcripts: Pager,
    scores: Pager,
}

impl Compare {
    /// Comes to this screen, on these runs.
    pub fn show(&mut self, choice: Choice, shell: &mut Shell) {
        shell.tab = Tab::Compare;
        if self.settling.is_some() {
            let stop = shell.keymap.label(Action::Stop);
            return shell
                .inform(format!("Replays are under way. {stop} stops them, and then other runs can be compared."));
        }
        self.crossed = choice.scenario.clone().zip(choice.old_scenario.clone());
        let pane = if self.crossed.is_some() { Pane::Conversation } else { Pane::List };
        (self.choice, self.focus) = (choice, Focus { pane, zoomed: false });
        self.rows.clear();
        self.ask(None, shell);
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Compared(ticket, found) if ticket == self.ticket => {
                self.is_reading = false;
                match found {
                    Ok(found) => self.take_in(*found),
                    Err(error) => {
                        self.choice = Choice::default();
                        shell.warn(format!("{error:#}"));
                    }
                }
            }
            News::Compared(..) => {}
            News::Aligned(plays, sides) => {
                (self.transcripts, self.scores) = Default::default();
                if let Some(first) = sides.as_ref().ok().and_then(Sides::opening) {
                    self.transcripts.lead_with(first);
                }
                self.sides.fill(plays, sides, shell);
            }
            News::Round(conversations, so_far) => {
                self.settling.iter_mut().for_each(|settling| settling.planned += conversations);
                self.revise(*so_far);
            }
            News::Played => self.settling.iter_mut().for_each(|settling| settling.played += 1),
            News::Settled(settled) => {
                self.settling = None;
                if let Some((comparison, replays)) = settled.map(|settled| *settled) {
                    shell.tell(comparison.verdict.status(), summary::outcome(&comparison));
                    self.pair.iter_mut().for_each(|pair| pair.replays = replays.clone());
                    self.revise(comparison);
                    // What was luck is no longer worth reading, and a proven regression is.
                    let is_proven = |row: &ScenarioRow| row.change == Change::Regressed;
                    let has_proof =
                        self.pair.as_ref().is_some_and(|pair| pair.comparison.scenarios.iter().any(is_proven));
                    if self.row().is_some_and(|row| row.change == Change::Noise || (has_proof && !is_proven(row))) {
                        self.sift(self.pair.as_ref().map(|pair| pair.comparison.scenarios[0].id.clone()).as_deref());
                    }
                }
            }
            News::Blaming(conversations, blame) => {
                self.settling.iter_mut().for_each(|settling| settling.planned += conversations);
                self.take_blame(jobs::Blamed { blame: *blame, examples: Vec::new() }, false, shell);
            }
            News::Blamed(blamed) => {
                self.settling = None;
                blamed.into_iter().for_each(|blamed| self.take_blame(*blamed, true, shell));
            }
            News::Undone(deed) => {
                shell.tab = Tab::Practice;
                shell.inform(format!("Undid {deed}."));
                // Saving nothing reads the files again, as the rerun needs.
                let then = Some(Intent::Act(Tab::Practice, Action::Update));
                shell.perform(Effect::Files(files::Job::Save { edits: Vec::new(), then }));
            }
            News::NothingToReplay => shell.inform("Nothing here is in doubt that replays could settle."),
        }
        self.fetch(shell);
    }

    /// With `since`, the choice is dropped if that is no longer the latest run.
    fn ask(&mut self, since: Option<String>, shell: &mut Shell) {
        (self.ticket, self.is_reading) = (self.ticket + 1, true);
        let (project, suite) = (shell.workspace.project.clone(), shell.workspace.name());
        shell.perform(Effect::Compare(Job::Compare {
            ticket: self.ticket,
            project,
            suite,
            choice: self.choice.clone(),
            since,
        }));
    }

    fn take_in(&mut self, found: jobs::Found) {
        let is_same = |old: &Pair, new: &Pair| old.runs.iter().zip(&new.runs).all(|(a, b)| a.header() == b.header());
        let stays = self.pair.as_ref().zip(found.pair.as_ref()).is_some_and(|(old, new)| is_same(old, new));
        (self.listing, self.choice) = (found.listing, found.choice);
        let wanted = self.choice.scenario.take().or(self.row().filter(|_| stays).map(|row| row.id.clone()));
        // The same runs again must not undo what replays have settled.
        if !stays {
            (self.pair, self.step, self.edition) = (found.pair, 0, self.edition + 1);
            (self.summary, self.diff) = Default::default();
        }
        self.sift(wanted.as_deref());
    }

    /// Takes a later state of the same comparison. The cursor stays on its scenario.
    fn revise(&mut self, comparison: Comparison) {
        let wanted = self.row().map(|row| row.id.clone());
        if let Some(pair) = &mut self.pair {
            (pair.comparison, self.edition) = (comparison, self.edition + 1);
        }
        self.sift(wanted.as_deref());
    }

    fn sift(&mut self, wanted: Option<&str>) {
        let rows = self.pair.as_ref().map_or(&[][..], |pair| &pair.comparison.scenarios);
        let wanted = wanted.and_then(|id| rows.iter().position(|row| row.id == id));
        self.rows.sift(rows.len(), wanted, |at| {
            format!("{} {} {}", rows[at].id, rows[at].change.name(), rows[at].new.status().name())
        });
    }

    fn row(&self) -> Option<&ScenarioRow> {
        self.pair.as_ref()?.comparison.scenarios.get(self.rows.selected()?)
    }

    /// Each side's plays of the selected scenario: its run's, and then any replays.
    fn plays(&self) -> Option<[Vec<Play>; 2]> {
        let (pair, row) = (self.pair.as_ref()?, self.row()?);
        let crossed = self.crossed.as_ref().filter(|(new, _)| *new == row.id).map(|(_, old)| old);
        let ids = [crossed.or(row.former_id.as_ref()).unwrap_or(&row.id), &row.id];
        Some([0, 1].map(|side| {
            let replays = pair.replays[side].iter().flat_map(|run| run.plays(&row.id));
            pair.runs[side].plays(ids[side]).into_iter().chain(replays).collect()
        }))
    }

    fn chosen_plays(&self) -> Option<[Option<Play>; 2]> {
        if let Some(example) = self.example() {
            return Some(example.clone().map(Some));
        }
        let plays = self.plays()?;
        let [old, new]: [Vec<&Conversation>; 2] = plays.each_ref().map(|side| side.iter().map(Play::result).collect());
        let mut telling = telling_pair(&old, &new);
        // Two plays of one trial met the same caller, so what sets them apart is the agent's.
        let statuses = telling.map(|play| play.map(|play| play.outcome.status));
        let is_twin = |(a, b): &(&Play, &Play)| {
            let (x, y) = (a.of.header(), b.of.header());
            let shared_a_caller = (x.origin, y.origin) == (Origin::Replay, Origin::Replay)
                || (x.series.is_some() && x.series == y.series);
            shared_a_caller
                && a.result().key == b.result().key
                && [a, b].map(|it| Some(it.result().outcome.status)) == statuses
        };
        if let Some((a, b)) =
            plays[0].iter().flat_map(|a| plays[1].iter().map(move |b| (a, b))).take(10_000).find(is_twin)
        {
            telling = [Some(a.result()), Some(b.result())];
        }
        Some([0, 1].map(|side| {
            let first =
                plays[side].iter().position(|play| telling[side].is_some_and(|it| std::ptr::eq(it, play.result())))?;
            Some(plays[side][(first as isize + self.step).rem_euclid(plays[side].len() as isize) as usize].clone())
        }))
    }

    fn fetch(&mut self, shell: &mut Shell) {
        if let Some(plays) = self.sides.want(self.chosen_plays()) {
            shell.perform(Effect::Compare(Job::Align(plays)));
        }
    }

    fn pager(&mut self, pane: Pane) -> &mut Pager {
        match pane {
            Pane::Summary => &mut self.summary,
            Pane::Diff => &mut self.diff,
            Pane::Scores => &mut self.scores,
            _ => &mut self.transcripts,
        }
    }
}
