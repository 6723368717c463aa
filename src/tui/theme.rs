//! Colours. Widgets draw with the terminal's own foreground and ANSI accents, and a [`Palette`] adapts the finished
//! frame. No colour carries a meaning that a symbol or a word does not.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::config::Theme;
use crate::transcript::Status;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const MUTED: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const HEADING: Style = ACCENT.bold();
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const TOOL: Style = Style::new().fg(Color::Magenta);
pub const SELECTED: Style = Style::new().reversed();
pub const FOUND: Style = WARNING.reversed();

pub fn of_status(status: Status) -> Style {
    match status {
        Status::Pass => GOOD,
        Status::Fail => BAD,
        Status::Error | Status::Incomplete => WARNING,
        Status::Ungraded => MUTED,
    }
}

/// "✓ ", in its colour.
pub fn mark(status: Status) -> Span<'static> {
    Span::styled(format!("{} ", status.symbol()), of_status(status))
}

/// " +3" or " −3", and nothing for a change that rounds to zero.
pub fn change(by: f64) -> Span<'static> {
    match by.round() as i64 {
        0 => Span::default(),
        up @ 1.. => Span::styled(format!(" +{up}"), GOOD),
        down => Span::styled(format!(" −{}", -down), BAD),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Palette {
    Ansi,
    /// Darker accents, for a light background.
    Light,
    Colourless,
}

impl Palette {
    /// `variable` reads the environment.
    pub fn choose(theme: Theme, variable: impl Fn(&str) -> Option<String>) -> Self {
        let is_light = variable("COLORFGBG").is_some_and(|pair| pair.ends_with(";15") || pair.ends_with(";7"));
        match theme {
            _ if variable("NO_COLOR").is_some_and(|value| !value.is_empty()) => Self::Colourless,
            Theme::Light => Self::Light,
            Theme::Auto if is_light => Self::Light,
            Theme::Auto | Theme::Dark => Self::Ansi,
        }
    }

    pub(super) fn apply(self, frame: &mut Buffer) {
        for cell in &mut frame.content {
            cell.fg = match (self, cell.fg) {
                (Self::Ansi, _) => return,
                (Self::Colourless, _) => Color::Reset,
                (Self::Light, Color::Cyan) => Color::Indexed(25),
                (Self::Light, Color::Green) => Color::Indexed(28),
                (Self::Light, Color::Yellow) => Color::Indexed(130),
                (Self::Light, other) => other,
            };
        }
    }
}
