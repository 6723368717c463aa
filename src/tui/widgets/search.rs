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
    /// What to replace matches with. The keys go to it while it is there.
    with: Option<TextBox>,
}

impl Search {
    pub const HINTS: [Action; 3] = [Action::FindNext, Action::FindPrevious, Action::Back];

    pub fn typed(&mut self, typed: &Typed, within: &mut TextBox) {
        if let Some(with) = &mut self.with {
            with.typed_on_one_line(typed);
        } else if self.words.typed_on_one_line(typed) {
            within.seek(&self.words.text());
            self.missing = !within.find(0) && !self.words.is_empty();
        }
    }

    /// Goes to the field for the replacement, or back from it.
    pub fn switch(&mut self) {
        self.with = self.with.is_none().then(TextBox::default);
    }

    pub fn replacement(&self) -> Option<String> {
        self.with.as_ref().map(TextBox::text)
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
        if let Some(with) = &mut self.with {
            let label =
                Line::styled(format!(" Replace “{}” with: ", crate::text::excerpt(&self.words.text(), 16)), HEADING);
            return field(canvas, area, &label, with, &Look { focused, ..Look::default() });
        }
        let label = if self.missing { Line::styled(" No match: ", BAD) } else { Line::styled(" Find: ", HEADING) };
        field(canvas, area, &label, &mut self.words, &Look { focused, ..Look::default() });
    }
}

/// Draws a label with a field of one line after it.
pub fn field(canvas: &mut Canvas, area: Rect, label: &Line, text: &mut TextBox, look: &Look) {
    let taken = canvas.line(area, label).width;
    text.draw(canvas, Rect { x: area.x + taken, width: area.width - taken, height: area.height.min(1), ..area }, look);
}
