//! Editable text: the only module that knows tui-textarea.
//!
//! The library keeps the text, the selection and the undo history. Its soft wrap lays out the whole text after every
//! edit, so `layout` wraps and draws the lines in view instead.

mod layout;

use std::collections::HashSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use regex::Regex;
use tui_textarea::{CursorMove, TextArea};

pub use layout::Look;
use layout::Row;

use super::pager::stamp;
use super::syntax::{Syntax, indent_of};
use crate::tui::keymap::Key;
use crate::tui::view::{Pointer, Typed};

/// A line and a character within it, both from 0.
pub type Place = (usize, usize);

const INDENT: &str = "  ";

pub struct TextBox {
    text: TextArea<'static>,
    /// The first row in view.
    top: Row,
    /// Where the text was drawn, without line numbers.
    area: Rect,
    /// Keep the cursor in view. Scrolling turns it off until the next key.
    chasing: bool,
    /// The cell that moving up and down aims for.
    goal: Option<usize>,
    sought: Option<Regex>,
    /// Stamps of the texts between the two halves of a replacement, at which undoing must not stop.
    halfway: HashSet<u64>,
    /// What it was last drawn as.
    syntax: Syntax,
}

impl Default for TextBox {
    fn default() -> Self {
        Self::new("")
    }
}

impl TextBox {
    pub fn new(text: &str) -> Self {
        let mut text = TextArea::new(text.split('\n').map(Into::into).collect());
        text.set_max_histories(10_000);
        text.set_undo_coalescing(true);
        let (top, area, syntax) = Default::default();
        Self { text, top, area, syntax, chasing: true, goal: None, sought: None, halfway: HashSet::new() }
    }

    /// With the cursor after `text`, ready to go on typing.
    pub fn after(text: &str) -> Self {
        let mut new = Self::new(text);
        new.go_to((usize::MAX, usize::MAX));
        new
    }

    pub fn text(&self) -> String {
        self.lines().join("\n")
    }

    pub fn lines(&self) -> &[String] {
        self.text.lines()
    }

    pub fn cursor(&self) -> Place {
        self.text.cursor()
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// For a field of one line, in which line breaks are spaces. Returns whether the text changed.
    pub fn typed_on_one_line(&mut self, typed: &Typed) -> bool {
        match typed {
            Typed::Paste(text) => self.typed(&Typed::Paste(text.split_whitespace().collect::<Vec<_>>().join(" "))),
            Typed::Key(Key { code: KeyCode::Enter, .. }) => false,
            Typed::Key(Key { code: KeyCode::Char('u'), modifiers: KeyModifiers::CONTROL }) => self.text.clear(),
            key => self.typed(key),
        }
    }

    /// Returns whether the text changed.
    pub fn typed(&mut self, typed: &Typed) -> bool {
        let goal = self.goal.take();
        self.chasing = true;
        let key = match typed {
            Typed::Key(key) => *key,
            Typed::Paste(text) => return self.text.insert_str(text.replace("\r\n", "\n").replace('\r', "\n")),
        };
        let (control, page) = (key.modifiers.contains(KeyModifiers::CONTROL), self.area.height.max(2) as isize - 1);
        let target = match key.code {
            KeyCode::Up if !control => self.rows_away(-1, goal),
            KeyCode::Down if !control => self.rows_away(1, goal),
            KeyCode::PageUp => self.rows_away(-page, goal),
            KeyCode::PageDown => self.rows_away(page, goal),
            KeyCode::Home if control => (0, 0),
            KeyCode::End if control => (usize::MAX, usize::MAX),
            KeyCode::Enter => return self.break_line(),
            KeyCode::Char('v') if control => return self.text.paste(),
            KeyCode::Char('z') if control => return self.undo(),
            // The library scrolls or breaks lines on these, and gives tabs, which YAML forbids.
            KeyCode::Tab | KeyCode::Char('v' | 'm') if key.text().is_none() => return false,
            _ => return self.text.input(KeyEvent::new(key.code, key.modifiers)),
        };
        self.move_to(target, key.modifiers.contains(KeyModifiers::SHIFT));
        false
    }

    pub fn point(&mut self, pointer: Pointer) {
        match pointer {
            Pointer::Wheel(rows) => self.scroll(rows),
            Pointer::Click(at) => self.go_to(self.place_at(at)),
            Pointer::Drag(at) => self.move_to(self.place_at(at), true),
        }
    }

    /// The new line starts as far in as this one's text, past the dash of a list item that holds a mapping. A list in
    /// prose goes on with its next bullet or number, and ends at an item that is left empty.
    pub fn break_line(&mut self) -> bool {
        self.chasing = true;
        let (row, column) = self.cursor();
        let line = &self.lines()[row];
        let opens_mapping = self.syntax.opens_mapping(self.lines(), row);
        let indent = indent_of(line) + if opens_mapping { INDENT.len() } else { 0 };
        match self.syntax.next_bullet(self.lines(), row).filter(|(length, _)| column >= indent + length) {
            Some((length, _)) if line.trim_end().len() < indent + length => {
                self.go_to((row, indent));
                self.text.delete_line_by_end()
            }
            next => self.text.insert_str(format!("\n{}{}", " ".repeat(indent.min(column)), next.unwrap_or_default().1)),
        }
    }

    /// Indents the selected lines, or inserts an indent. With `outward`, takes one off the lines instead.
    pub fn indent(&mut self, outward: bool) -> bool {
        let selection = self.text.selection_range();
        let (start, end) = match selection {
            None if !outward => return self.text.insert_str(INDENT),
            None => (self.cursor(), self.cursor()),
            Some(range) => range,
        };
        let last = if end.1 == 0 && end.0 > start.0 { end.0 - 1 } else { end.0 };
        let mut lines = self.lines().to_vec();
        for line in lines[start.0..=last].iter_mut().filter(|line| !line.is_empty()) {
            *line = if outward { line[indent_of(line).min(INDENT.len())..].into() } else { format!("{INDENT}{line}") };
        }
        self.replace(&lines.join("\n"));
        self.go_to((start.0, if selection.is_some() { 0 } else { start.1.saturating_sub(INDENT.len()) }));
        if selection.is_some() {
            self.move_to((last, usize::MAX), true);
        }
        true
    }

    pub fn undo(&mut self) -> bool {
        self.step_through_history(TextArea::undo)
    }

    pub fn redo(&mut self) -> bool {
        self.step_through_history(TextArea::redo)
    }

    fn step_through_history(&mut self, step: fn(&mut TextArea<'static>) -> bool) -> bool {
        self.chasing = true;
        let has_moved = step(&mut self.text);
        if has_moved && !self.halfway.is_empty() && self.halfway.contains(&stamp(self.lines())) {
            step(&mut self.text);
        }
        has_moved
    }

    /// Copies the selection, if there is one, for pasting here and elsewhere.
    pub fn copy(&mut self) -> Option<String> {
        self.text.selection_range().filter(|(start, end)| start != end)?;
        self.text.copy();
        Some(self.text.yank_text())
    }

    /// Changes only what differs, as an edit that can be undone. The cursor stays with its text.
    pub fn replace(&mut self, new: &str) {
        let (old, (row, column)) = (self.text(), self.cursor());
        let shared = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
        let start: usize = old.chars().zip(new.chars()).map_while(shared).sum();
        let tail: usize = old[start..].chars().rev().zip(new[start..].chars().rev()).map_while(shared).sum();
        let (removed, added) = (&old[start..old.len() - tail], &new[start..new.len() - tail]);
        let breaks = |text: &str| text.matches('\n').count();
        let first = breaks(&old[..start]);
        self.go_to((first, old[..start].rsplit('\n').next().unwrap_or_default().chars().count()));
        let clipboard = self.text.yank_text();
        self.text.delete_str(removed.chars().count());
        self.halfway.extend((!removed.is_empty() && !added.is_empty()).then(|| stamp(self.text.lines())));
        self.text.insert_str(added);
        self.text.set_yank_text(clipboard);
        let moved = if row > first { (row + breaks(added)).saturating_sub(breaks(removed)).max(first) } else { row };
        self.go_to((moved, column));
    }

    pub fn go_to(&mut self, place: Place) {
        self.goal = None;
        self.move_to(place, false);
    }

    /// Puts the cursor at `place`, with `first_line` at the top of the view.
    pub fn show(&mut self, place: Place, first_line: usize) {
        self.go_to(place);
        self.top = Row { line: first_line, part: 0 };
    }

    /// Marks every occurrence of `words`, whatever its case.
    pub fn seek(&mut self, words: &str) {
        self.sought = Regex::new(&format!("(?i){}", regex::escape(words))).ok().filter(|_| !words.is_empty());
        let _ = self.text.set_search_pattern(self.sought.as_ref().map_or("", Regex::as_str));
    }

    /// Replaces the match at the cursor and goes to the next, or else replaces them all. Returns how many.
    pub fn replace_found(&mut self, with: &str, all: bool) -> usize {
        let Some(sought) = self.sought.clone() else { return 0 };
        let (text, (row, column)) = (self.text(), self.cursor());
        if all {
            self.replace(&sought.replace_all(&text, regex::NoExpand(with)));
            return sought.find_iter(&text).count();
        }
        let at = self.lines()[..row].iter().map(|line| line.len() + 1).sum::<usize>()
            + layout::offset_of(&self.lines()[row], column);
        let found = sought.find_at(&text, at).filter(|found| found.start() == at);
        if let Some(found) = found {
            self.replace(&[&text[..at], with, &text[found.end()..]].concat());
            self.go_to((row, column + with.chars().count()));
        }
        self.find(0);
        found.iter().count()
    }

    /// Goes to a match: the next for 1, the previous for -1, and for 0 the one at the cursor if there is one.
    pub fn find(&mut self, direction: i8) -> bool {
        self.chasing = true;
        self.text.cancel_selection();
        if direction < 0 { self.text.search_back(false) } else { self.text.search_forward(direction == 0) }
    }

    fn move_to(&mut self, (row, column): Place, selecting: bool) {
        match (selecting, self.text.is_selecting()) {
            (true, false) => self.text.start_selection(),
            (false, _) => self.text.cancel_selection(),
            (true, true) => {}
        }
        let row = row.min(self.lines().len() - 1);
        let column = column.min(self.lines()[row].chars().count());
        // A jump takes 16 bits, so the rest of the way is walked.
        let reach = |wanted: usize| u16::try_from(wanted).unwrap_or(u16::MAX);
        self.text.move_cursor(CursorMove::Jump(reach(row), reach(column)));
        if self.cursor() != (row, column) {
            (self.cursor().0..row).for_each(|_| self.text.move_cursor(CursorMove::Down));
            self.text.move_cursor(CursorMove::End);
            (column..self.cursor().1).take(1000).for_each(|_| self.text.move_cursor(CursorMove::Back));
        }
        self.chasing = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn replacing_gives_the_new_text_and_can_be_undone(old in "[ab日\t\u{301}\n]{0,12}", new in "[ab日\t\u{301}\n]{0,12}") {
            let mut text = TextBox::new(&old);
            text.replace(&new);
            prop_assert_eq!(text.text(), new);
            while text.undo() {}
            prop_assert_eq!(text.text(), old);
        }
    }
}
