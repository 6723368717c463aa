//! The editor's pane: the text, and under it the error that is nearest to hand or the search field.

use std::path::Path;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Editor;
use crate::text::{count, excerpt, tokens};
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas, padded};
use crate::tui::theme::{self, BAD, MUTED, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::syntax::Syntax;
use crate::tui::widgets::text_box::Look;
use crate::tui::widgets::wrap::{Rows, hanging};
use crate::tui::workspace::file_name;

impl Editor {
    /// How wide a screen should make the editor while it is focused.
    pub fn focused_width(screen: u16) -> u16 {
        if screen < 110 { screen * 3 / 5 } else { (screen * 9 / 20).clamp(66, 100) }
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, focus: Pane) {
        let (path, line) = self.place().unwrap_or_default();
        let (focused, buffer) = (focus == Pane::Editor, self.buffers.get(&path));
        let (clash, is_unsaved) = buffer.map_or((None, false), |buffer| (buffer.clash(), buffer.is_unsaved()));
        let name = if buffer.is_some() { file_name(&path) } else { "Editor".into() };
        let mut title = vec![Span::raw(name), Span::styled(if is_unsaved { " ●" } else { "" }, WARNING)];
        let prompt = buffer.filter(|_| focused && self.prompt.as_ref() == Some(&path)).and_then(|buffer| {
            let lines = if Syntax::of(&path) == Syntax::Data { buffer.outline.prompt.clone()? } else { 0..usize::MAX };
            Some(
                buffer
                    .edit(&path)
                    .text
                    .lines()
                    .skip(lines.start)
                    .take(lines.len())
                    .map(str::trim)
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        });
        title.extend(prompt.map(|prompt| Span::styled(format!(" · about {} tokens", tokens(&prompt)), MUTED)));
        let note = match self.problems.len() {
            errors @ 1.. if !self.problems[0].is_warning => Line::styled(count(errors, "error"), BAD),
            _ if self.is_unsaved() => Line::styled(format!("unsaved: {}", self.unsaved_names()), WARNING),
            warnings @ 1.. => Line::styled(count(warnings, "warning"), WARNING),
            _ if focused || buffer.is_none() => Line::default(),
            _ => {
                let opens = if self.follows_selection { Action::EditScenario } else { Action::EditPrompt };
                format!("{} {}", canvas.keymap.label(opens), opens.spec().hint).into()
            }
        };
        let inner = canvas.pane(area, Border::new(Pane::Editor, focus, title).note(note));

        let mut complaint = self.complaint(&path, line, clash, padded(inner).width.into());
        if complaint.is_empty() {
            complaint = self.remark(&path, focused, padded(inner).width.into());
        }
        let margin = &self.rule_marks(focused);
        if complaint.is_empty() && focused && !margin.is_empty() {
            complaint = self.rule_remark(canvas.keymap, padded(inner).width.into());
        }
        let heights = [(complaint.len() as u16).min(6).min(inner.height / 2), self.search.is_some().into()];
        let [text, below, field] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(heights[0]), Constraint::Length(heights[1])])
                .areas(inner);
        canvas.paragraph(padded(below), &complaint);
        let here = self.problems.iter().filter(|problem| problem.path == path && problem.line > 0);
        let errors = here.map(|problem| ((problem.line - 1, problem.column.saturating_sub(1)), problem.length));
        let errors: Vec<_> = errors.chain(clash.map(|line| ((line, 0), 7))).collect();
        if let Some(buffer) = self.buffers.get_mut(&path) {
            let warns = clash.is_none() && self.problems.iter().all(|problem| problem.is_warning);
            let signs = &buffer.signs();
            let look = Look {
                focused,
                syntax: Syntax::of(&path),
                numbered: true,
                errors: &errors,
                warns,
                signs,
                margin,
                placeholder: "",
            };
            let buffer = buffer.text();
            buffer.draw(canvas, text, &look);
            canvas.scrollbar(text, buffer.first_line(), buffer.lines().len());
        }
        if let Some(search) = &mut self.search {
            search.draw(canvas, field, focused);
        }
    }

    /// What the line at the cursor was in the baseline, or else how the rule that is marked was broken.
    fn remark(&mut self, path: &Path, focused: bool, room: usize) -> Rows {
        let Some(buffer) = self.buffers.get_mut(path) else { return Rows::new() };
        match (buffer.hunk_at_cursor().filter(|(old, _)| focused && !old.is_empty()), &self.breach) {
            (Some((old, _)), _) => {
                hanging(Span::styled("was ", WARNING), Span::styled(excerpt(&old.join(" "), 3 * room), MUTED), room)
            }
            (None, Some(breach)) if buffer.broken.as_ref().is_some_and(Option::is_some) => {
                hanging(Span::styled("§ ", BAD), Span::styled(excerpt(&breach.finding, 3 * room), BAD), room)
            }
            _ => Rows::new(),
        }
    }

    fn complaint(&self, path: &Path, line: usize, clash: Option<usize>, room: usize) -> Rows {
        let mark = theme::mark(Status::Fail);
        if let Some(line) = clash {
            let text = format!(
                "line {}: this also changed on disk. Keep what you want, and delete the marker lines.",
                line + 1
            );
            return hanging(mark, Line::styled(text, BAD), room);
        }
        let nearest =
            self.problems.iter().min_by_key(|problem| (problem.path != path, problem.line.abs_diff(line + 1)));
        let Some(problem) = nearest else { return Rows::new() };
        let place = match (problem.path == path, problem.line) {
            (_, 0) => file_name(&problem.path),
            (true, line) => format!("line {line}"),
            (false, line) => format!("{}:{line}", file_name(&problem.path)),
        };
        let (mark, style) = if problem.is_warning { (theme::mark(Status::Error), WARNING) } else { (mark, BAD) };
        let mut rows = hanging(mark, Line::styled(format!("{place}: {}", excerpt(&problem.message, 400)), style), room);
        rows.extend(problem.help.iter().flat_map(|help| hanging(Span::styled("→ ", MUTED), excerpt(help, 400), room)));
        rows
    }
}
