//! A list with a cursor. It holds no items, so its length costs nothing.

use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Line;

use crate::tui::action::Action;
use crate::tui::canvas::{Canvas, padded};
use crate::tui::theme::{ACCENT, SELECTED, STRONG};
use crate::tui::view::Pointer;

#[derive(Default)]
pub struct List {
    pub cursor: usize,
    top: usize,
    area: Rect,
}

impl List {
    /// Follows the actions that move. Returns false for any other.
    pub fn act(&mut self, action: Action, len: usize) -> bool {
        let page = usize::from(self.area.height).max(1);
        let wanted = match action {
            Action::Up | Action::PreviousChoice => self.cursor.saturating_sub(1),
            Action::Down | Action::NextChoice => self.cursor + 1,
            Action::PageUp => self.cursor.saturating_sub(page),
            Action::PageDown => self.cursor + page,
            Action::Top => 0,
            Action::Bottom => len,
            _ => return false,
        };
        self.cursor = wanted.min(len.saturating_sub(1));
        true
    }

    /// Returns whether an item was clicked.
    pub fn point(&mut self, pointer: Pointer, len: usize) -> bool {
        match pointer {
            Pointer::Wheel(rows) => drop(self.act(if rows < 0 { Action::Up } else { Action::Down }, len)),
            Pointer::Click(at) if self.area.contains(at) && self.top + usize::from(at.y - self.area.y) < len => {
                self.cursor = self.top + usize::from(at.y - self.area.y);
                return true;
            }
            _ => {}
        }
        false
    }

    /// `item` gives the left and the right end of a row, and is asked only for those in view.
    pub fn draw<'a>(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        len: usize,
        focused: bool,
        item: impl Fn(usize) -> (Line<'a>, Line<'a>),
    ) {
        let height = usize::from(area.height).max(1);
        // A list that grows shows again what it hid above the cursor as it shrank.
        self.top = self.top.saturating_sub(area.height.saturating_sub(self.area.height).into());
        self.area = area;
        self.cursor = self.cursor.min(len.saturating_sub(1));
        self.top =
            self.top.clamp((self.cursor + 1).saturating_sub(height), self.cursor).min(len.saturating_sub(height));
        for (row, index) in area.rows().zip(self.top..len) {
            let (left, right) = item(index);
            canvas.ends(padded(row), &left, &right);
            if index == self.cursor && focused {
                canvas.buffer.set_style(row, Style::new().fg(Color::Reset).not_dim().patch(SELECTED));
            } else if index == self.cursor {
                canvas.buffer.set_style(row, STRONG);
                canvas.line(row, &Line::styled("▌", ACCENT));
            }
        }
        canvas.scrollbar(area, self.top, len);
    }
}
