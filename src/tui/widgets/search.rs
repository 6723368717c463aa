//! A field for finding text in a [`TextBox`].

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::text_box::{Look, TextBox};
use crate::tui::action::Action;
use crate::tui::canvas::Canvas;
use crate::tui::theme::{BAD, HEADING};
use crate::tui::view::Typed;

#[derive(Default)]
pub struct Search {
    words: TextBox,
    missing: bool,
}

impl Search {
    pub const HINTS: [Action; 3] = [Action::FindNext, Action::FindPrevious, Action::Back];

    pub fn typed(&mut self, typed: &Typed, within: &mut TextBox) {
        if self.words.typed_on_one_line(typed) {
            within.seek(&self.words.text());
            self.missing = !within.find(0) && !self.words.is_empty();
        }
    }

    /// Follows the actions of a search that may be open, and closes it on `Back`. Returns false for any other.
    pub fn act(search: &mut Option<Self>, action: Action, within: &mut TextBox) -> bool {
        match action {
            Action::Find | Action::Search => *search = Some(Self::default()),
            Action::FindNext => drop(within.find(1)),
            Action::FindPrevious => drop(within.find(-1)),
            Action::Back if search.take().is_some() => within.seek(""),
            _ => return false,
        }
        true
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, focused: bool) {
        let label = if self.missing { Line::styled(" No match: ", BAD) } else { Line::styled(" Find: ", HEADING) };
        field(canvas, area, &label, &mut self.words, &Look { focused, ..Look::default() });
    }
}

/// Draws a label with a field of one line after it.
pub fn field(canvas: &mut Canvas, area: Rect, label: &Line, text: &mut TextBox, look: &Look) {
    let taken = canvas.line(area, label).width;
    text.draw(canvas, Rect { x: area.x + taken, width: area.width - taken, height: area.height.min(1), ..area }, look);
}
