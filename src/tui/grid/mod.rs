//! The screen of variants: a grid of scenarios by prompts, agents or models, and which of them leads.

mod draw;
mod jobs;

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Line;

pub use jobs::{Job, News};

use super::action::{Action, Context};
use super::canvas::Canvas;

use super::keymap::Mode;
use super::message::{Choice, Effect, GridIntent, Intent};
use super::overlay::Dialog;
use super::progress::Progress;
use super::shell::{Shell, Tab};
use super::stored::archive::OpenRun;
use super::theme::HEADING;
use super::view::{Focus, Pane, Pointer, Screen, View};
use super::widgets::list::List;
use crate::compare::Grid;

use crate::report::grid::scenarios;
use crate::workflow::RunOptions;

#[derive(Default)]
pub struct GridScreen {
    /// Where `Back` leads.
    from: Tab,
    runs: Vec<Arc<OpenRun>>,
    grid: Option<Grid>,
    /// The ids of the scenarios, in the order in which they are shown.
    rows: Vec<String>,
    list: List,
    column: usize,
    /// A row and a column.
    marked: Option<(usize, usize)>,
    playing: Option<Progress>,
    focus: Focus,
}

impl GridScreen {
    pub fn carry_out(&mut self, intent: GridIntent, shell: &mut Shell) {
        if self.playing.is_some() {
            return shell.tab = Tab::Grid;
        }
        match (intent, shell.workspace.suite.clone()) {
            (GridIntent::Show(runs), _) => {
                self.come_here(shell);
                shell.perform(Effect::Grid(Job::Read(runs)));
            }
            (GridIntent::Choose(options), Some(suite)) => shell.perform(Effect::Grid(Job::Suggest(suite, options))),
            (GridIntent::Play { rivals, options, is_confirmed }, Some(suite)) => {
                let options =
                    RunOptions { selection: options.selection, repeats: options.repeats, ..shell.workspace.options() };
                shell.perform(Effect::Grid(Job::Play(jobs::PlayJob { suite, rivals, options, is_confirmed }.into())));
            }
            (_, None) => {}
        }
    }

    fn come_here(&mut self, shell: &mut Shell) {
        *self = Self { from: if shell.tab == Tab::Grid { self.from } else { shell.tab }, ..Self::default() };
        shell.tab = Tab::Grid;
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Planned(planned, cancel) => {
                self.come_here(shell);
                self.playing = Some(Progress { played: 0, planned, cancel });
            }
            News::Played => self.playing.iter_mut().for_each(|playing| playing.played += 1),
            News::Read(runs, grid) => {
                self.rows = scenarios(&grid).into_iter().map(|(id, _)| id.clone()).collect();
                (self.column, self.marked) = (grid.lead.as_ref().map_or(0, |lead| lead.leader), None);
                (self.runs, self.grid) = (runs, Some(*grid));
            }
            News::Ended(stopped) => {
                self.playing = None;
                stopped.into_iter().for_each(|why| shell.warn(format!("Stopped: {}.", why.trim_end_matches('.'))));
            }
        }
    }

    fn compare(&mut self, shell: &mut Shell) {
        let Some(id) = self.rows.get(self.list.cursor) else { return };
        let Some(cells) = self.grid.as_ref().map(|grid| &grid.scenarios[id]) else { return };
        let rate = |at: usize| cells[at].pass_rate().unwrap_or(0.0);
        let gap = |at: &usize| ((rate(*at) - rate(self.column)).abs() * 1e6) as u64;
        let rival = || (0..cells.len()).rev().filter(|at| *at != self.column).max_by_key(gap).unwrap_or(0);
        let (row, column) = self.marked.unwrap_or_else(|| (self.list.cursor, rival()));
        let [old, new] = [column, self.column].map(|at| Some(Arc::new(self.runs[at].header().clone())));
        let old_scenario = Some(self.rows[row].clone());
        shell.intend(Intent::Compare(Choice {
            old,
            new,
            scenario: Some(id.clone()),
            old_scenario,
            back_to: Some(Tab::Grid),
        }));
        self.marked = None;
    }

    fn adopt(&self, shell: &mut Shell) {
        let Some(run) = self.runs.get(self.column).map(|open| &open.run) else { return };
        if run.header.suite != shell.workspace.name() {
            return shell.inform(format!(
                "These runs are of {}. {} opens that suite.",
                run.header.suite,
                shell.keymap.label(Action::Suites)
            ));
        }
        let text = format!(
            "Write {} into the agent's files? What is there now is kept as a version, so you can go back to it.",
            run.header.title()
        );
        let restore = Intent::AfterSaving(Intent::Restore(run.suite.agent.clone()).into());
        shell.open(Dialog::new("Use this variant?", text).choice('y', "Use it", restore).wary());
    }
}

impl Screen for GridScreen {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        vec![Line::styled("variants", HEADING)]
    }

    fn is_busy(&self) -> bool {
        self.playing.is_some()
    }
}

impl View for GridScreen {
    fn mode(&self, _: &Shell) -> Mode {
        Mode::browsing(&[Context::Grid])
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        self.is_busy()
            .then_some(Stop)
            .into_iter()
            .chain([CompareCells, AdoptVariant, Right, MarkCell, Back, Commands])
            .collect()
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let (cell, variants) = ((self.list.cursor, self.column), self.runs.len().max(1));
        match action {
            Action::Stop => self.playing.iter().for_each(|playing| playing.cancel.cancel()),
            Action::Right | Action::NextPane => self.column = (self.column + 1) % variants,
            Action::Left | Action::PreviousPane => self.column = (self.column + variants - 1) % variants,
            Action::MarkCell => {
                self.marked = Some(cell).filter(|cell| self.marked != Some(*cell) && !self.rows.is_empty())
            }
            Action::CompareCells => self.compare(shell),
            Action::AdoptVariant => self.adopt(shell),
            Action::Back if self.marked.take().is_some() => {}
            Action::Back => shell.intend(Intent::Act(
                Tab::Grid,
                Tab::ALL.iter().find(|it| it.0 == self.from).map_or(Action::Practice, |it| it.1),
            )),
            _ => drop(self.list.act(action, self.rows.len())),
        }
    }

    fn point(&mut self, _: Pane, pointer: Pointer, _: &mut Shell) {
        self.list.point(pointer, self.rows.len());
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        self.draw_grid(canvas, area);
    }
}
