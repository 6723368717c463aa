//! A list in a pane of its own, narrowed by the words that the user types after `/`.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::list::List;
use super::search::field;
use super::text_box::{Look, TextBox};
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas};
use crate::tui::theme::HEADING;
use crate::tui::view::{Pointer, Typed};

/// Items are known by their positions among all items. Call [`Filtered::sift`] when they or the words change.
#[derive(Default)]
pub struct Filtered {
    pub is_typing: bool,
    words: TextBox,
    listed: Vec<usize>,
    list: List,
}

impl Filtered {
    pub const TYPING_HINTS: [Action; 3] = [Action::Choose, Action::NextChoice, Action::Back];

    pub fn selected(&self) -> Option<usize> {
        self.listed.get(self.list.cursor).copied()
    }

    /// The listed items that are at most `reach` rows from the cursor.
    pub fn nearby(&self, reach: usize) -> impl Iterator<Item = usize> {
        self.listed.iter().copied().take(self.list.cursor + reach + 1).skip(self.list.cursor.saturating_sub(reach))
    }

    pub fn listed(&self) -> &[usize] {
        &self.listed
    }

    pub fn is_at_end(&self) -> bool {
        self.list.cursor + 1 >= self.listed.len()
    }

    pub fn is_narrowed(&self) -> bool {
        self.is_typing || !self.words.is_empty()
    }

    /// Lists the items whose text has every word. The cursor goes to `wanted` if that is listed, or else to the top.
    pub fn sift(&mut self, len: usize, wanted: Option<usize>, text_of: impl Fn(usize) -> String) {
        self.sift_by(len, wanted, |at, word| text_of(at).to_lowercase().contains(word), |_| ());
    }

    /// As [`Filtered::sift`], for items that know which words pick them and have a rank.
    pub fn sift_by<K: Ord>(
        &mut self,
        len: usize,
        wanted: Option<usize>,
        matches: impl Fn(usize, &str) -> bool,
        rank: impl Fn(usize) -> K,
    ) {
        let words = self.words().to_lowercase();
        self.listed = (0..len).filter(|at| words.split_whitespace().all(|word| matches(*at, word))).collect();
        self.listed.sort_by_cached_key(|at| rank(*at));
        self.list.cursor = wanted.and_then(|wanted| self.listed.iter().position(|at| *at == wanted)).unwrap_or(0);
    }

    pub fn words(&self) -> String {
        self.words.text()
    }

    /// Moves to the next listed item that is wanted, or the previous, going round. Returns whether there is one.
    pub fn seek(&mut self, forward: bool, is_wanted: impl Fn(usize) -> bool) -> bool {
        let len = self.listed.len();
        let mut rows = (1..=len).map(|by| (self.list.cursor + if forward { by } else { len - by }) % len);
        rows.find(|row| is_wanted(self.listed[*row])).map(|row| self.list.cursor = row).is_some()
    }

    /// Returns whether there was a filter.
    pub fn clear(&mut self) -> bool {
        let was_narrowed = self.is_narrowed();
        (self.is_typing, self.words) = (false, TextBox::default());
        was_narrowed
    }

    /// Follows the actions that move, and those that begin and end typing. Returns false for any other.
    pub fn act(&mut self, action: Action) -> bool {
        match action {
            Action::Filter | Action::Choose => self.is_typing = action == Action::Filter,
            _ => return self.list.act(action, self.listed.len()),
        }
        true
    }

    /// Returns whether the words changed.
    pub fn typed(&mut self, typed: &Typed) -> bool {
        self.is_typing && self.words.typed_on_one_line(typed)
    }

    pub fn point(&mut self, pointer: Pointer) {
        self.list.point(pointer, self.listed.len());
    }

    /// `examples` stands in the empty field. `item` gives the two ends of a row. Returns the area of the rows.
    pub fn draw<'a>(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        border: Border,
        examples: &'static str,
        can_search: bool,
        item: impl Fn(usize) -> (Line<'a>, Line<'a>),
    ) -> Rect {
        let (focused, len) = (border.focused, self.listed.len());
        let place = if len == 0 { String::new() } else { format!("{} of {len}", self.list.cursor + 1) };
        let inner = canvas.pane(area, if border.note.width() == 0 { border.note(place) } else { border });
        let has_field = self.is_narrowed() && (inner.height > 1 || self.is_typing);
        let [words, rows] = Layout::vertical([Constraint::Length(has_field.into()), Constraint::Fill(1)]).areas(inner);
        let look = Look { focused: self.is_typing && focused, placeholder: examples, ..Look::default() };
        field(canvas, words, &Line::styled(" / ", HEADING), &mut self.words, &look);
        if len == 0 && !self.words.is_empty() {
            let next = [(Action::Choose, "searches what was said"), (Action::Back, "clears the filter")];
            canvas.empty(rows, "Nothing matches.", &next[usize::from(!(can_search && self.is_typing))..]);
        }
        self.list.draw(canvas, rows, len, focused, |row| item(self.listed[row]));
        rows
    }
}
