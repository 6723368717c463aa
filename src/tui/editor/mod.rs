//! Edits the suite's files in place. It holds whole files and saves their text as it is, comments and all.

mod buffer;
mod check;
mod draw;
mod gutter;
mod rules;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use check::{Check, Checked};
pub use gutter::Breach;

use super::action::{Action, Context};
use super::keymap::Mode;
use super::message::Effect;
use super::view::{Pointer, Typed};
use super::widgets::search::Search;
use super::widgets::syntax::indent_of;
use super::workspace::files::{self, Source};
use super::workspace::{Edit, Workspace, file_name};
use crate::suite::{Agent, Outline, Problem};
use buffer::Buffer;

/// A place to edit.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Prompt,
    Tools,
    Scenario(String),
    File(PathBuf),
    /// In the file that is shown, from 0.
    Line(usize),
    /// The first error, or the one after the cursor.
    Problem,
    NextProblem,
}

#[derive(Default)]
pub struct Editor {
    buffers: IndexMap<PathBuf, Buffer>,
    current: Option<PathBuf>,
    /// It was last sent to a scenario, and so goes along when another is selected.
    follows_selection: bool,
    search: Option<Search>,
    /// Of the text as it stands, saved or not.
    problems: Vec<Problem>,
    baseline: Option<Arc<Agent>>,
    /// The agent against which blame named these edits.
    accused: Option<(Arc<Agent>, Vec<crate::compare::Edit>)>,
    breach: Option<Breach>,
    /// `None` for a suite whose coverage has never been measured.
    measured: Option<rules::Measured>,
    /// The file that holds the prompt.
    prompt: Option<PathBuf>,
    needs_check: bool,
    /// Dropping it calls off the check of the text as it was.
    checking: Option<DropGuard>,
}

impl Editor {
    /// Follows the files on disk. Returns news of any unsaved text that this touched.
    pub fn take_in(&mut self, sources: Vec<Source>, workspace: &Workspace, is_another_suite: bool) -> Option<String> {
        if is_another_suite {
            self.buffers.retain(|_, buffer| buffer.is_unsaved() || buffer.changed);
            (self.current, self.search, self.baseline, self.accused, self.measured) = Default::default();
        }
        let mut news = None;
        for Source { path, text, outline, unsaved } in sources {
            let name = file_name(&path);
            let buffer = self.buffers.entry(path.clone()).or_insert_with(|| Buffer::new(text.clone()));
            if buffer.follow_disk(text) {
                news = Some(format!("{name} changed on disk. That change is now merged with your unsaved one."));
            }
            if let Some(unsaved) = unsaved {
                buffer.merge(&unsaved.base, &unsaved.text);
                if buffer.is_unsaved() {
                    news = Some(format!("Recovered unsaved changes to {name} from last time."));
                    self.current = Some(path);
                }
            }
            if !buffer.is_unsaved() || *buffer.outline == Outline::default() {
                buffer.set_outline(outline);
            }
        }
        self.needs_check = true;
        self.prompt = workspace.prompt_file.clone().or(workspace.agent_file.clone());
        self.follow_baseline(workspace);
        if !self.is_unsaved() {
            self.problems = workspace.remarks();
        }
        if self.current.is_none() {
            self.show(&Target::Prompt, workspace);
        }
        news
    }

    /// Asks for unsaved text to be kept and errors to be looked for, after whatever has changed.
    pub fn keep_up(&mut self, workspace: &Workspace, effects: &mut Vec<Effect>) {
        for (path, buffer) in &mut self.buffers {
            if std::mem::take(&mut buffer.changed) {
                effects.push(Effect::Files(files::Job::KeepUnsaved(buffer.edit(path))));
                self.needs_check = true;
            }
        }
        if !std::mem::take(&mut self.needs_check) {
            return;
        }
        let outdated = CancellationToken::new();
        self.checking = Some(outdated.clone().drop_guard());
        match workspace.suite_file.clone().filter(|_| self.is_unsaved()) {
            Some(suite_file) => effects.push(Effect::Check(Check { suite_file, edits: self.edits(), outdated })),
            None => self.problems = workspace.remarks(),
        }
    }

    pub fn checked(&mut self, checked: Checked) {
        if checked.outdated.is_cancelled() {
            return;
        }
        self.problems = checked.problems;
        // While the text does not parse, its last outline is the best guess.
        for (path, outline) in checked.outlines.into_iter().filter(|(_, outline)| *outline != Outline::default()) {
            if let Some(buffer) = self.buffers.get_mut(&path) {
                buffer.set_outline(outline.into());
            }
        }
    }

    pub fn saved(&mut self, edit: Edit) {
        if let Some(buffer) = self.buffers.get_mut(&edit.path) {
            buffer.saved(edit.text);
        }
    }

    pub fn is_unsaved(&self) -> bool {
        self.buffers.values().any(Buffer::is_unsaved)
    }

    pub fn has_clash(&self) -> bool {
        self.buffers.values().any(|buffer| buffer.clash().is_some())
    }

    pub fn edits(&self) -> Vec<Edit> {
        self.buffers.iter().filter(|(_, buffer)| buffer.is_unsaved()).map(|(path, buffer)| buffer.edit(path)).collect()
    }

    pub fn unsaved_names(&self) -> String {
        self.edits().iter().map(|edit| file_name(&edit.path)).collect::<Vec<_>>().join(" and ")
    }

    pub fn discard(&mut self) {
        self.buffers.values_mut().filter(|buffer| buffer.is_unsaved()).for_each(Buffer::revert);
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.buffers.keys()
    }

    /// The file that is shown, and the cursor's line from 0.
    pub fn place(&self) -> Option<(PathBuf, usize)> {
        let path = self.current.as_ref()?;
        Some((path.clone(), self.buffers.get(path)?.cursor_line()))
    }

    /// The id, as it is written, of the scenario that the cursor is in.
    pub fn scenario_at_cursor(&self) -> Option<&str> {
        let buffer = self.buffers.get(self.current.as_ref()?)?;
        buffer.outline.scenario_at(buffer.cursor_line())
    }

    /// The headings of the file that is shown, and its scenarios, each with its line.
    pub fn landmarks(&mut self) -> Vec<(usize, String)> {
        let Some((buffer, _)) = self.shown() else { return Vec::new() };
        let outline = buffer.outline.clone();
        let is_prose = |at: usize| {
            *outline == Outline::default() || outline.prompt.as_ref().is_some_and(|lines| lines.contains(&at))
        };
        let is_heading = |line: &str| {
            line.starts_with('#')
                || (line.starts_with('<') && !line.starts_with("</") && line.find('>') == Some(line.len() - 1))
        };
        let lines = buffer.text().lines().iter().map(|line| line.trim()).enumerate();
        let headings = lines.filter(|(at, line)| is_heading(line) && is_prose(*at)).map(|(at, line)| (at, line.into()));
        let keys = [("prompt", &outline.prompt), ("tools", &outline.tools)]
            .into_iter()
            .filter_map(|(key, lines)| Some((lines.as_ref()?.start, key.into())));
        let mut all: Vec<_> =
            headings.chain(keys).chain(outline.scenarios.iter().map(|(id, lines)| (lines.start, id.clone()))).collect();
        all.sort();
        all
    }

    pub fn follow_selection(&mut self, id: &str, workspace: &Workspace) {
        if self.follows_selection {
            self.show(&Target::Scenario(id.into()), workspace);
        }
    }

    /// Returns false when there is no such place. A cursor that is already within it stays where it is.
    pub fn show(&mut self, target: &Target, workspace: &Workspace) -> bool {
        let suite_file =
            || self.buffers.iter().find(|(_, buffer)| !buffer.outline.scenarios.is_empty()).map(|(path, _)| path);
        let path = match target {
            Target::Problem => return self.show_problem(false),
            Target::NextProblem => return self.show_problem(true),
            Target::Prompt => workspace.prompt_file.as_ref().or(workspace.agent_file.as_ref()),
            Target::Tools => workspace.agent_file.as_ref(),
            Target::Scenario(_) => suite_file(),
            Target::File(path) => Some(path),
            Target::Line(line) => {
                return self
                    .shown()
                    .map(|(buffer, _)| buffer.text().show((*line, 0), line.saturating_sub(2)))
                    .is_some();
            }
        };
        let Some(path) = path.or(self.buffers.keys().next()).cloned() else { return false };
        let Some(buffer) = self.buffers.get_mut(&path) else { return false };
        let lines = match target {
            Target::Prompt => buffer.outline.prompt.clone().or(buffer.outline.agent.clone()),
            Target::Tools => buffer.outline.tools.clone().or(buffer.outline.agent.clone()),
            Target::Scenario(id) => buffer.outline.scenario(id),
            _ => None,
        };
        if let Some(lines) = lines.filter(|lines| !lines.contains(&buffer.cursor_line()) || buffer.cursor_line() == 0) {
            // The text of a prompt starts on the line after its key.
            let line = lines.start + usize::from(*target == Target::Prompt && lines.len() > 1);
            let column = buffer.text().lines().get(line).map_or(0, |line| indent_of(line));
            let column = if matches!(target, Target::Scenario(_)) { usize::MAX } else { column };
            buffer.text().show((line, column), lines.start);
        }
        (self.current, self.follows_selection) = (Some(path), matches!(target, Target::Scenario(_)));
        true
    }

    fn show_problem(&mut self, after_cursor: bool) -> bool {
        let clashes = self.buffers.iter().filter_map(|(path, buffer)| Some((path.as_path(), buffer.clash()?, 0)));
        let errors =
            self.problems.iter().map(|at| (at.path.as_path(), at.line.saturating_sub(1), at.column.saturating_sub(1)));
        let places: Vec<(&Path, usize, usize)> = clashes.chain(errors).collect();
        let here = self.place().filter(|_| after_cursor);
        let passed = places
            .iter()
            .rposition(|(path, line, _)| here.as_ref().is_some_and(|here| here.0 == *path && *line <= here.1));
        let Some(&(path, line, column)) = passed.and_then(|at| places.get(at + 1)).or(places.first()) else {
            return after_cursor;
        };
        let path = path.to_owned();
        if let Some(buffer) = self.buffers.get_mut(&path) {
            buffer.text().show((line, column), line.saturating_sub(4));
            (self.current, self.follows_selection) = (Some(path), false);
        }
        true
    }

    pub fn mode(&self) -> Mode {
        match self.search {
            Some(_) => Mode::typing(&[Context::Search, Context::Replace]),
            None => Mode::typing(&[Context::Editor, Context::Files]),
        }
    }

    pub fn hints(&mut self) -> Vec<Action> {
        use Action::*;
        let revert = self.shown().and_then(|(buffer, _)| buffer.hunk_at_cursor()).map(|_| RevertLines);
        let rule = self.shows_coverage().then(|| self.rule_at_cursor()).flatten();
        let is_protected = rule.and_then(|rule| self.coverage_of(&rule)).is_some_and(|it| !it.scenario_ids.is_empty());
        let of_rules = match self.measured {
            _ if !self.is_in_prompt() => &[][..],
            None => &[Cover, Draft],
            Some(_) if is_protected => &[RuleTests, Draft, Cover],
            Some(_) => &[Draft, Cover],
        };
        match &self.search {
            Some(search) if search.replacement().is_some() => vec![FindNext, ReplaceAll, Back],
            Some(_) => self::Search::HINTS.into_iter().chain([Replace]).collect(),
            None if self.problems.is_empty() => [SaveAndRun]
                .into_iter()
                .chain(revert)
                .chain([Save, Back])
                .chain(of_rules.iter().copied())
                .chain([Undo, Find, GoTo, Redo, ExternalEditor, Zoom])
                .collect(),
            None => vec![NextProblem, SaveAndRun, Back, Undo, Save, Find, Redo, ExternalEditor],
        }
    }

    /// Returns false for an action that is not the editor's.
    pub fn act(&mut self, action: Action) -> bool {
        let Some((buffer, search)) = self.shown() else { return false };
        match action {
            Action::Undo => buffer.change(|text| text.undo()),
            Action::Redo => buffer.change(|text| text.redo()),
            Action::Indent | Action::Outdent => buffer.change(|text| text.indent(action == Action::Outdent)),
            Action::Revert => buffer.revert(),
            Action::FindNext | Action::ReplaceAll if let Some(with) = search.as_ref().and_then(Search::replacement) => {
                buffer.change(|text| text.replace_found(&with, action == Action::ReplaceAll) > 0);
            }
            Action::Replace | Action::ReplaceAll => search.iter_mut().for_each(Search::switch),
            _ => return Search::act(search, action, buffer.text()),
        }
        true
    }

    pub fn typed(&mut self, typed: &Typed) {
        match self.shown() {
            Some((buffer, Some(search))) => search.typed(typed, buffer.text()),
            Some((buffer, None)) => buffer.change(|text| text.typed(typed)),
            None => {}
        }
    }

    pub fn point(&mut self, pointer: Pointer) {
        if let Some((buffer, _)) = self.shown() {
            buffer.text().point(pointer);
        }
    }

    pub fn copy(&mut self) -> Option<String> {
        self.shown()?.0.text().copy()
    }

    fn shown(&mut self) -> Option<(&mut Buffer, &mut Option<Search>)> {
        Some((self.buffers.get_mut(self.current.as_ref()?)?, &mut self.search))
    }
}
