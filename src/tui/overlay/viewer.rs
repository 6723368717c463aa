//! Shows a text of any size, to be scrolled, searched and copied.

use ratatui::layout::{Constraint, Layout, Rect};

use crate::tui::action::{Action, Context};
use crate::tui::canvas::{Canvas, padded};
use crate::tui::keymap::Mode;
use crate::tui::shell::Shell;
use crate::tui::view::{Pane, Pointer, Typed, View};
use crate::tui::widgets::search::Search;
use crate::tui::widgets::syntax::Syntax;
use crate::tui::widgets::text_box::{Look, TextBox};

/// A line is wrapped whole, so longer ones are shown in pieces of about this many bytes.
const LONGEST_LINE: usize = 4000;

pub struct Page {
    pub title: String,
    pub text: String,
}

pub struct Viewer {
    pages: Vec<Page>,
    index: usize,
    text: TextBox,
    search: Option<Search>,
    height: isize,
}

impl Viewer {
    /// There must be at least one page.
    pub fn new(pages: Vec<Page>) -> Self {
        Self { text: shown(&pages[0].text), pages, index: 0, search: None, height: 1 }
    }

    fn turn(&mut self, by: usize) {
        self.index = (self.index + by) % self.pages.len();
        self.text = shown(&self.pages[self.index].text);
    }
}

fn shown(text: &str) -> TextBox {
    let mut pieces = String::with_capacity(text.len() + text.len() / 1000);
    for mut line in text.split_inclusive('\n') {
        while line.len() > LONGEST_LINE {
            let most = &line[..line.floor_char_boundary(LONGEST_LINE)];
            let (piece, rest) = line.split_at(most.rfind([' ', ',']).map_or(most.len(), |at| at + 1));
            pieces.extend([piece, "\n"]);
            line = rest;
        }
        pieces.push_str(line);
    }
    TextBox::new(&pieces)
}

impl View for Viewer {
    fn mode(&self, _: &Shell) -> Mode {
        if self.search.is_some() { Mode::typing(&[Context::Search]) } else { Mode::browsing(&[Context::Viewer]) }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        let turning = (self.pages.len() > 1).then_some(Action::Right);
        match self.search {
            Some(_) => Search::HINTS.into(),
            None => {
                turning.into_iter().chain([Action::CopyAll, Action::Search, Action::PageDown, Action::Back]).collect()
            }
        }
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        match action {
            _ if Search::act(&mut self.search, action, &mut self.text) => {}
            Action::Back => shell.close(),
            Action::CopyAll => shell.copy(self.pages[self.index].text.clone()),
            Action::Right => self.turn(1),
            Action::Left => self.turn(self.pages.len() - 1),
            Action::Up => self.text.scroll(-1),
            Action::Down => self.text.scroll(1),
            Action::PageUp => self.text.scroll(-self.height),
            Action::PageDown => self.text.scroll(self.height),
            Action::Top => self.text.go_to((0, 0)),
            Action::Bottom => self.text.go_to((usize::MAX, usize::MAX)),
            _ => {}
        }
    }

    fn typed(&mut self, typed: &Typed, _: &mut Shell) {
        if let Some(search) = &mut self.search {
            search.typed(typed, &mut self.text);
        }
    }

    fn point(&mut self, _: Pane, pointer: Pointer, _: &mut Shell) {
        if let Pointer::Wheel(rows) = pointer {
            self.text.scroll(rows);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        let page = &self.pages[self.index];
        let note =
            if self.pages.len() > 1 { format!("{} of {}", self.index + 1, self.pages.len()) } else { String::new() };
        let inner = canvas.popup(area, (124, area.height), &page.title, &note);
        let [text, field] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(self.search.is_some().into())]).areas(inner);
        let is_json = page.text.trim_end().ends_with(['}', ']']);
        self.text.draw(
            canvas,
            padded(text),
            &Look { syntax: if is_json { Syntax::Data } else { Syntax::Plain }, ..Look::default() },
        );
        canvas.scrollbar(text, self.text.first_line(), self.text.lines().len());
        self.height = text.height.max(2) as isize - 1;
        if let Some(search) = &mut self.search {
            search.draw(canvas, field, true);
        }
    }
}
