//! A question with a few answers, each of which has a letter.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::shell::Shell;
use crate::tui::theme::HEADING;
use crate::tui::view::{Pane, Pointer, Typed, View};
use crate::tui::widgets::list::List;
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::wrap::wrap;

const WIDTH: u16 = 68;

/// Its last answer always closes it and does nothing.
pub struct Dialog {
    title: String,
    text: String,
    choices: Vec<(char, String, Intent)>,
    list: List,
    pager: Pager,
}

impl Dialog {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            text: text.into(),
            choices: Vec::new(),
            list: List::default(),
            pager: Pager::default(),
        }
    }

    pub fn choice(mut self, letter: char, label: impl Into<String>, intent: Intent) -> Self {
        self.choices.push((letter, label.into(), intent));
        self
    }

    /// Starts on the answer that does nothing, so that a stray Enter agrees to nothing.
    pub fn wary(mut self) -> Self {
        self.list.cursor = self.choices.len();
        self
    }

    fn answer(&mut self, index: usize, shell: &mut Shell) {
        shell.close();
        if index < self.choices.len() {
            shell.intend(self.choices.remove(index).2);
        }
    }
}

impl View for Dialog {
    fn mode(&self, _: &Shell) -> Mode {
        Mode::browsing(&[Context::Choice])
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        vec![Action::Choose, Action::NextChoice, Action::Back]
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        match action {
            Action::Choose => self.answer(self.list.cursor, shell),
            Action::Back => shell.close(),
            Action::PageUp | Action::PageDown => drop(self.pager.act(action)),
            _ => drop(self.list.act(action, self.choices.len() + 1)),
        }
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        let Typed::Key(key) = typed else { return };
        let mut letters = self.choices.iter().map(|choice| choice.0).chain(['n']);
        if let Some(index) = letters.position(|letter| key.text() == Some(letter)) {
            self.answer(index, shell);
        }
    }

    fn point(&mut self, _: Pane, pointer: Pointer, shell: &mut Shell) {
        match pointer {
            Pointer::Wheel(_) => self.pager.point(pointer),
            _ if self.list.point(pointer, self.choices.len() + 1) => self.answer(self.list.cursor, shell),
            _ => {}
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        let rows = wrap(&Span::raw(&self.text).into(), WIDTH.min(area.width).saturating_sub(6).into());
        let answers = self.choices.len() as u16 + 1;
        let height = rows.len().min(1000) as u16 + answers + 5;
        let note = if height > area.height { "pagedown for more" } else { "" };
        let inner = canvas.popup(area, (WIDTH, height), &self.title, note);
        let inner = inner.inner(Margin::new(1, u16::from(inner.height > answers + 3)));
        let [text, list] = Layout::vertical([Constraint::Fill(1), Constraint::Length(answers)]).spacing(1).areas(inner);
        self.pager.begin(text);
        self.pager.add(None, (), |_| rows);
        self.pager.draw(canvas, false, false);
        let refusal = if self.choices.is_empty() { "Close" } else { "Not now" };
        self.list.draw(canvas, list, answers.into(), true, |index| {
            let (letter, label) = self.choices.get(index).map_or(('n', refusal), |choice| (choice.0, &choice.1));
            (Line::from(vec![Span::styled(format!("{letter}  "), HEADING), label.into()]), Line::default())
        });
    }
}
