//! Picks a place in the file that is being edited: a landmark by its words, or any line by its number.

use ratatui::layout::Rect;

use super::picker::{Item, Picker};
use crate::tui::action::Action;
use crate::tui::canvas::Canvas;
use crate::tui::editor::Target;
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::shell::Shell;
use crate::tui::view::{Pane, Pointer, Typed, View};

pub struct GoTo {
    picker: Picker,
    /// Each with its line, from 0.
    landmarks: Vec<(usize, String)>,
}

impl GoTo {
    pub fn new(landmarks: Vec<(usize, String)>) -> Self {
        let mut new = Self { picker: Picker::new("Go to", Vec::new()), landmarks };
        new.picker.note = "or type a line's number".into();
        new.refill();
        new
    }

    fn refill(&mut self) {
        let item = |line: usize, label: &str| Item::new(label, Intent::Edit(Target::Line(line)));
        let typed = self.picker.query.text();
        self.picker.set_items(match typed.trim().parse::<usize>() {
            Ok(number) => vec![item(number.saturating_sub(1), &format!("Line {}", typed.trim()))],
            Err(_) => {
                self.landmarks.iter().map(|(line, label)| item(*line, label).note((line + 1).to_string())).collect()
            }
        });
    }
}

impl View for GoTo {
    fn mode(&self, shell: &Shell) -> Mode {
        self.picker.mode(shell)
    }

    fn hints(&self, shell: &Shell) -> Vec<Action> {
        self.picker.hints(shell)
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        self.picker.act(action, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        self.picker.typed(typed, shell);
        self.refill();
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        self.picker.point(pane, pointer, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.picker.draw(canvas, area, shell);
    }
}
