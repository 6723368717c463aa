//! What views draw on. All text passes through here, so none of it can reach the terminal as an escape code.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::action::Action;
use super::keymap::Keymap;
use super::pane::Pane;
use super::theme::{ACCENT, HEADING, MUTED, PLAIN, STRONG};
use super::widgets::wrap::{clip, width_of, wrap};

/// What a click on some part of the screen means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hit {
    Pane(Pane),
    Action(Action),
}

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub keymap: &'a Keymap,
    /// The present frame of the spinner.
    pub spinner: &'static str,
    /// Where the terminal's cursor goes, when something is being typed.
    pub cursor: Option<Position>,
    /// Later ones lie on top.
    pub hits: Vec<(Rect, Hit)>,
}

/// A pane's border and what is written in it.
pub struct Border<'a> {
    pub pane: Pane,
    pub focused: bool,
    pub title: Line<'a>,
    /// At the lower right.
    pub note: Line<'a>,
}

impl<'a> Border<'a> {
    pub fn new(pane: Pane, focus: Pane, title: impl Into<Line<'a>>) -> Self {
        Self { pane, focused: pane == focus, title: title.into(), note: Line::default() }
    }

    pub fn note(self, note: impl Into<Line<'a>>) -> Self {
        Self { note: note.into(), ..self }
    }
}

/// Row `index` of `area`, which is empty when there is no such row.
pub fn row_of(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}

/// `area` without a column on either side.
pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

impl Canvas<'_> {
    /// Writes on the first row of `area`, with an ellipsis if it does not fit. Returns the cells written.
    pub fn line(&mut self, area: Rect, line: &Line) -> Rect {
        let area = area.intersection(self.buffer.area);
        let mut x = area.x;
        for span in clip(line, area.width.into()).spans.iter().filter(|_| !area.is_empty()) {
            x = self.buffer.set_stringn(x, area.y, &span.content, (area.right() - x).into(), span.style).0;
        }
        Rect { width: x - area.x, height: area.height.min(1), ..area }
    }

    /// Writes `right` at the right edge, and `left` in the room that remains.
    pub fn ends(&mut self, area: Rect, left: &Line, right: &Line) {
        let taken = width_of(right).min(area.width.into()) as u16;
        self.line(Rect { x: area.right() - taken, width: taken, ..area }, right);
        self.line(Rect { width: area.width.saturating_sub(taken + taken.min(1)), ..area }, left);
    }

    /// Wraps `lines` into `area`, and drops what does not fit.
    pub fn paragraph(&mut self, area: Rect, lines: &[Line]) {
        for (row, line) in area.rows().zip(lines.iter().flat_map(|line| wrap(line, area.width.into()))) {
            self.line(row, &line);
        }
    }

    /// What an empty pane says: why it is empty, and the keys to press next.
    pub fn empty(&mut self, area: Rect, why: &str, next: &[(Action, &str)]) {
        let mut lines = vec![Line::styled(why, MUTED), Line::default()];
        lines.extend(next.iter().map(|(action, does)| self.advice(*action, does)));
        self.paragraph(padded(area), &lines);
    }

    /// "r  run it".
    pub fn advice(&self, action: Action, does: &str) -> Line<'static> {
        Line::from(vec![Span::styled(self.keymap.label(action), HEADING), Span::raw(format!("  {does}"))])
    }

    /// Draws a pane's border, and returns the area inside it.
    pub fn pane(&mut self, area: Rect, border: Border) -> Rect {
        let (style, title_style) = if border.focused { (ACCENT, HEADING) } else { (MUTED, STRONG) };
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(style);
        let inner = block.inner(area);
        block.render(area, self.buffer);
        self.hits.push((area, Hit::Pane(border.pane)));
        let room = area.width.saturating_sub(4).into();
        let label = |line: Line, style: Style| {
            let spans = clip(&line, room).spans.into_iter().map(|span| {
                let own = if span.style == PLAIN { style } else { span.style };
                Span::styled(span.content.into_owned(), Style::reset().patch(own))
            });
            Line::from_iter([Span::raw(" ")].into_iter().chain(spans).chain([Span::raw(" ")]))
        };
        if room > 0 && width_of(&border.note) > 0 {
            let bottom = row_of(padded(area), usize::from(area.height).saturating_sub(1));
            self.ends(bottom, &Line::default(), &label(border.note, MUTED));
        }
        if room > 0 && width_of(&border.title) > 0 {
            self.line(padded(area), &label(border.title, title_style));
        }
        inner
    }

    /// Shows on the right border of the pane around `inner` that rows from `top` on, of `total`, are in view.
    pub fn scrollbar(&mut self, inner: Rect, top: usize, total: usize) {
        let height = usize::from(inner.height);
        if total <= height || inner.is_empty() {
            return;
        }
        let length = (height * height / total).max(1);
        let start = (top.min(total - height) * (height - length)).div_ceil(total - height);
        for row in inner.rows().skip(start).take(length) {
            if let Some(cell) = self.buffer.cell_mut((inner.right(), row.y)) {
                cell.set_symbol("┃");
            }
        }
    }

    /// Blanks `area`, so that something can lie over what is there.
    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, self.buffer);
        // A wide character just outside would spill over the edge.
        for row in area.rows().filter(|row| row.x > 0) {
            let cell = &mut self.buffer[(row.x - 1, row.y)];
            if Span::raw(cell.symbol()).width() > 1 {
                cell.set_symbol(" ");
            }
        }
    }

    /// A box of at most this size in the middle of `within`. Returns the area inside its border.
    pub fn popup(&mut self, within: Rect, (width, height): (u16, u16), title: &str, note: &str) -> Rect {
        // A sliver of what lies beneath would only be noise.
        let width = if width + 8 > within.width { within.width } else { width };
        let height = height.min(within.height);
        self.buffer.set_style(within, MUTED);
        let area =
            Rect::new(within.x + (within.width - width) / 2, within.y + (within.height - height) / 2, width, height);
        self.clear(area);
        self.pane(area, Border::new(Pane::Overlay, Pane::Overlay, title).note(note))
    }
}
