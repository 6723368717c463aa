//! The versions of the suite's agent: a list of them, and what each changed.

use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Job;
use super::version::{Version, changes};
use crate::compare::AgentDiff;
use crate::report::wording::moment;
use crate::suite::Agent;
use crate::text::some_of;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas};
use crate::tui::message::{Effect, Intent};
use crate::tui::overlay::Dialog;
use crate::tui::shell::Shell;
use crate::tui::theme::{ACCENT, GOOD, MUTED};
use crate::tui::view::{Focus, Pane, Pointer};
use crate::tui::widgets::list::List;
use crate::tui::widgets::marks::agent_rows;
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::wrap::{column, dotted, wrap};
use crate::tui::workspace::file_name;
use crate::workflow::Restored;

#[derive(Default)]
pub(super) struct Versions {
    /// The newest first, and `None` until they have been read.
    all: Option<Vec<Version>>,
    list: List,
    /// Where the cursor goes when they next arrive.
    wanted: Option<String>,
    /// What the others are held against, in place of the version before each.
    marked: Option<String>,
    diff: Pager,
}

impl Versions {
    pub const PANES: [Pane; 2] = [Pane::Versions, Pane::Diff];

    pub fn fetch(shell: &mut Shell) {
        let suite = shell.workspace.suite.as_ref().map(|suite| suite.name.clone());
        shell.perform(Effect::History(Job::Versions { project: shell.workspace.project.clone(), suite }));
    }

    pub fn show(&mut self, version: Option<String>) {
        self.wanted = version;
    }

    pub fn take_in(&mut self, mut all: Vec<Version>, shell: &Shell) {
        let name = shell.workspace.agent_version.clone();
        if let Some(agent) = shell.workspace.agent().filter(|_| all.iter().all(|version| version.written != name)) {
            let changed = changes(all.first().map(|before| &*before.agent), &agent);
            all.insert(
                0,
                Version {
                    written: name.clone(),
                    name,
                    title: String::new(),
                    agent,
                    since: None,
                    changed,
                    is_baseline: false,
                },
            );
        }
        let wanted = self.wanted.take().or_else(|| Some(self.selected()?.name.clone()));
        self.list.cursor = all.iter().position(|version| Some(&version.name) == wanted.as_ref()).unwrap_or(0);
        self.all = Some(all);
    }

    pub fn agent(&self) -> Option<&Arc<Agent>> {
        self.selected().map(|version| &version.agent)
    }

    pub fn act(&mut self, action: Action, pane: Pane, shell: &mut Shell) {
        match action {
            Action::Restore => self.ask_to_restore(shell),
            Action::MarkVersion => {
                self.marked = self
                    .selected()
                    .map(|version| version.name.clone())
                    .filter(|name| Some(name) != self.marked.as_ref());
                self.diff = Pager::default();
            }
            _ if pane == Pane::Diff => drop(self.diff.act(action)),
            _ if self.list.act(action, self.all().len()) => self.diff = Pager::default(),
            _ => {}
        }
    }

    pub fn point(&mut self, pane: Pane, pointer: Pointer) {
        if pane == Pane::Diff {
            return self.diff.point(pointer);
        }
        self.list.point(pointer, self.all().len());
        self.diff = Pager::default();
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, focus: Focus, shell: &Shell) {
        let height = match focus.pane {
            Pane::Versions if focus.is_alone(area) => area.height,
            _ if focus.is_alone(area) => 0,
            _ => (self.all().len().clamp(2, 500) as u16 + 2).min(area.height * 2 / 5),
        };
        let [list, diff] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let inner = canvas.pane(list, Border::new(Pane::Versions, focus.pane, "Agent versions"));
        let Some(all) = &self.all else { return canvas.empty(inner, "Reading…", &[]) };
        if all.is_empty() {
            canvas.empty(inner, "No agent has run in this project yet.", &[]);
        }
        let in_use = all.iter().position(|version| version.written == shell.workspace.agent_version);
        let model = if area.width >= 110 { 36 } else { 0 };
        self.list.draw(canvas, inner, all.len(), focus.pane == Pane::Versions, |at| {
            let version = &all[at];
            let mut left = Line::from(vec![
                Span::styled(if Some(&version.name) == self.marked.as_ref() { "● " } else { "  " }, ACCENT),
                format!("{}  ", version.name).into(),
                column(&version.since.map_or_else(|| "not run yet".into(), moment), 18, MUTED),
                column(&version.agent.label(), model, MUTED),
            ]);
            left.push_span(version.changed.as_str());
            let tags = [
                (!version.title.is_empty()).then(|| Line::from(version.title.clone())),
                (Some(at) == in_use).then(|| Line::styled("in use", GOOD)),
                version.is_baseline.then(|| Line::styled("★ baseline", ACCENT)),
            ];
            (left, dotted(tags.into_iter().flatten()))
        });
        self.draw_diff(canvas, diff, focus.pane);
    }

    fn draw_diff(&mut self, canvas: &mut Canvas, area: Rect, focus: Pane) {
        let all = self.all.as_deref().unwrap_or_default();
        let Some(new) = all.get(self.list.cursor) else { return };
        let marked = all.iter().find(|version| Some(&version.name) == self.marked.as_ref() && version.name != new.name);
        let old = marked.or(all.get(self.list.cursor + 1));
        let title =
            old.map_or_else(|| format!("{}, the first", new.name), |old| format!("{} → {}", old.name, new.name));
        self.diff.begin(canvas.pane(area, Border::new(Pane::Diff, focus, title.as_str()).note(new.agent.label())));
        self.diff.add(None, &title, |room| match old {
            Some(old) => agent_rows(&AgentDiff::of(&old.agent, &new.agent), room),
            None => wrap(&Span::raw(&new.agent.prompt).into(), room),
        });
        self.diff.draw(canvas, false, false);
    }

    fn all(&self) -> &[Version] {
        self.all.as_deref().unwrap_or_default()
    }

    fn selected(&self) -> Option<&Version> {
        self.all().get(self.list.cursor)
    }

    fn ask_to_restore(&self, shell: &mut Shell) {
        let Some(version) = self.selected() else { return };
        let Some(suite) = shell.workspace.suite.clone() else {
            return shell.inform("There is no suite here whose agent could be restored.");
        };
        let (changes, is_unsaved) = (changes(Some(&suite.agent), &version.agent), shell.editor.is_unsaved());
        if changes.is_empty() && !is_unsaved {
            return shell.inform("The files hold this version already.");
        }
        let changes = if changes.is_empty() { String::new() } else { format!(" They differ in: {changes}.") };
        let first = if is_unsaved { "Your unsaved edits are saved first, and what" } else { "What" };
        let text = format!(
            "Write version {} into the agent's files?{changes}\n\n{first} is there now is kept as a version, so you \
             can go back to it.",
            version.name
        );
        let restore = Intent::AfterSaving(Intent::Restore(version.agent.clone()).into());
        shell.open(Dialog::new("Restore this version?", text).choice('y', "Restore it", restore).wary());
    }
}

pub(super) fn announce(version: &str, restored: &Restored, shell: &mut Shell) {
    let files: Vec<String> = restored.files.iter().map(|file| file_name(file)).collect();
    let mut text = match files.is_empty() {
        true => format!("The files hold version {version} already."),
        false => format!(
            "Restored {version} in {}. What was there is version {}.",
            files.join(" and "),
            restored.previous_version
        ),
    };
    if !restored.disconnected.is_empty() {
        text += &format!(" Add the `command` or `url` of these tools again: {}.", some_of(&restored.disconnected));
    }
    shell.tell(Status::Pass, text);
}
