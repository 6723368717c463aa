//! What screens and overlays have in common, and the panes that they are made of.

use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::action::Action;
use super::canvas::Canvas;
use super::keymap::{Key, Mode};
pub use super::pane::Pane;
use super::shell::Shell;

/// A screen or an overlay. It changes its own state and asks the [`Shell`] for everything else.
pub trait View {
    fn mode(&self, shell: &Shell) -> Mode;

    /// What the footer offers, the most useful first.
    fn hints(&self, shell: &Shell) -> Vec<Action>;

    fn act(&mut self, action: Action, shell: &mut Shell);

    /// A key that stands for no action, or pasted text.
    fn typed(&mut self, _typed: &Typed, _shell: &mut Shell) {}

    fn point(&mut self, _pane: Pane, _pointer: Pointer, _shell: &mut Shell) {}

    /// Does no I/O. It is mutable for the sake of caches and scrolling, which depend on the size.
    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell);
}

/// A view with a tab in the header.
pub trait Screen: View {
    fn focus(&mut self) -> &mut Focus;

    /// The user has come to this screen.
    fn enter(&mut self, _shell: &mut Shell) {}

    /// For the right of the header, the most important first: those that do not fit are left out.
    fn summary(&self, _shell: &Shell) -> Vec<Line<'static>> {
        Vec::new()
    }

    /// Whether a spinner shows. Only then does the studio draw without having been given a reason.
    fn is_busy(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub enum Typed {
    Key(Key),
    Paste(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointer {
    Click(Position),
    Drag(Position),
    /// Rows down, or up when negative.
    Wheel(isize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Focus {
    pub pane: Pane,
    /// The focused pane has the screen to itself.
    pub zoomed: bool,
}

impl Focus {
    /// Follows the actions that move among `panes`. Returns false for any other.
    pub fn act(&mut self, action: Action, panes: &[Pane]) -> bool {
        let at = panes.iter().position(|pane| *pane == self.pane);
        match action {
            Action::Zoom => self.zoomed = !self.zoomed,
            Action::NextPane | Action::Right => self.pane = panes[at.map_or(0, |at| (at + 1) % panes.len())],
            Action::PreviousPane | Action::Left => {
                self.pane = panes[at.map_or(0, |at| (at + panes.len() - 1) % panes.len())];
            }
            Action::Back if self.zoomed => self.zoomed = false,
            _ => return false,
        }
        true
    }

    /// Whether there is room in `area`, and the wish, for the focused pane only.
    pub fn is_alone(self, area: Rect) -> bool {
        self.zoomed || area.width < 60 || area.height < 10
    }
}
