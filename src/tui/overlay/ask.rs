//! Asks for one line of text.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::shell::Shell;
use crate::tui::theme::MUTED;
use crate::tui::view::{Typed, View};
use crate::tui::widgets::text_box::{Look, TextBox};
use crate::tui::widgets::wrap::wrap;

const WIDTH: u16 = 72;

pub struct Question {
    pub title: String,
    pub help: String,
    /// What the field holds at first.
    pub text: String,
    /// What to do with the answer, or why it will not do.
    pub then: Box<dyn Fn(String) -> Result<Intent, String> + Send>,
}

pub struct Ask {
    question: Question,
    text: TextBox,
}

impl Ask {
    pub fn new(question: Question) -> Self {
        Self { text: TextBox::after(&question.text), question }
    }
}

impl View for Ask {
    fn mode(&self, _: &Shell) -> Mode {
        Mode::typing(&[Context::Choice])
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        vec![Action::Choose, Action::Back]
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        match action {
            Action::Back => shell.close(),
            Action::Choose => match (self.question.then)(self.text.text()) {
                Ok(intent) => {
                    shell.close();
                    shell.intend(intent);
                }
                Err(why) => shell.warn(why),
            },
            _ => {}
        }
    }

    fn typed(&mut self, typed: &Typed, _: &mut Shell) {
        self.text.typed_on_one_line(typed);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        let room = WIDTH.min(area.width).saturating_sub(4);
        let help = wrap(&Line::from(Span::styled(&self.question.help, MUTED)), room.into());
        let (help_rows, rows) = (help.len().min(8) as u16, self.text.height(room, 6).max(1));
        let inner =
            canvas.popup(area, (WIDTH, help_rows + rows + 3), &self.question.title, "").inner(Margin::new(1, 0));
        let [field, below] = Layout::vertical([Constraint::Length(rows), Constraint::Fill(1)]).spacing(1).areas(inner);
        self.text.draw(canvas, field, &Look { focused: true, ..Look::default() });
        canvas.paragraph(below, &help);
    }
}
