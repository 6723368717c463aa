//! A list to choose from, narrowed by fuzzy matching as the user types.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use crate::tui::action::{Action, Context};
use crate::tui::canvas::{Canvas, padded};
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::shell::Shell;
use crate::tui::theme::{HEADING, MUTED};
use crate::tui::view::{Pane, Pointer, Typed, View};
use crate::tui::widgets::list::List;
use crate::tui::widgets::search::field;
use crate::tui::widgets::text_box::{Look, TextBox};

pub struct Item {
    label: String,
    note: String,
    intent: Intent,
}

impl Item {
    pub fn new(label: impl Into<String>, intent: Intent) -> Self {
        Self { label: label.into(), note: String::new(), intent }
    }

    /// Shown at the right, and not matched.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }
}

pub struct Picker {
    pub(super) title: String,
    /// In the lower border.
    pub(super) note: String,
    pub(super) query: TextBox,
    items: Vec<Item>,
    /// Indices of the items that match, the best first.
    matches: Vec<usize>,
    list: List,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: Vec<Item>) -> Self {
        let (matches, list) = ((0..items.len()).collect(), List::default());
        Self { title: title.into(), note: String::new(), query: TextBox::default(), items, matches, list }
    }

    pub(super) fn set_items(&mut self, items: Vec<Item>) {
        self.items = items;
        self.narrow();
    }

    pub(super) fn selected(&self) -> Option<&Intent> {
        Some(&self.items[*self.matches.get(self.list.cursor)?].intent)
    }

    fn narrow(&mut self) {
        let labels: Vec<&str> = self.items.iter().map(|item| item.label.as_str()).collect();
        let query: String = self.query.text().chars().take(200).collect();
        self.matches = match query.trim() {
            "" => (0..labels.len()).collect(),
            query => {
                let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
                let (mut matcher, mut buffer) = (Matcher::default(), Vec::new());
                let scores = labels.iter().map(|label| pattern.score(Utf32Str::new(label, &mut buffer), &mut matcher));
                let mut found: Vec<_> = scores.enumerate().filter(|(_, score)| score.is_some()).collect();
                found.sort_by_key(|(_, score)| std::cmp::Reverse(*score));
                found.into_iter().map(|(index, _)| index).collect()
            }
        };
    }
}

impl View for Picker {
    fn mode(&self, _: &Shell) -> Mode {
        Mode::typing(&[Context::Choice, Context::Browse])
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        vec![Action::Choose, Action::NextChoice, Action::Back]
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        match (action, self.matches.get(self.list.cursor)) {
            (Action::Choose, Some(&index)) => {
                shell.close();
                shell.intend(self.items.remove(index).intent);
            }
            (Action::Back, _) => shell.close(),
            _ => drop(self.list.act(action, self.matches.len())),
        }
    }

    fn typed(&mut self, typed: &Typed, _: &mut Shell) {
        if self.query.typed_on_one_line(typed) {
            self.list.cursor = 0;
            self.narrow();
        }
    }

    fn point(&mut self, _: Pane, pointer: Pointer, shell: &mut Shell) {
        if self.list.point(pointer, self.matches.len()) {
            self.act(Action::Choose, shell);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        let inner = canvas.popup(area, (76, self.items.len().clamp(2, 18) as u16 + 4), &self.title, &self.note);
        let [query, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).spacing(1).areas(inner);
        let look = Look { focused: true, placeholder: "Type to narrow the list", ..Look::default() };
        field(canvas, query, &Line::styled(" › ", HEADING), &mut self.query, &look);
        if self.matches.is_empty() && !self.query.is_empty() {
            canvas.line(padded(list), &Line::styled("Nothing matches.", MUTED));
        }
        self.list.draw(canvas, list, self.matches.len(), true, |row| {
            let item = &self.items[self.matches[row]];
            (item.label.as_str().into(), Line::styled(item.note.as_str(), MUTED))
        });
    }
}
