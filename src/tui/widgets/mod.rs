//! Parts that any screen can use. They take plain data and draw only the rows that are in view.

pub mod filtered;
pub mod list;
pub mod markdown;
pub mod marks;
pub mod pager;
pub mod search;
pub mod slot;
pub mod syntax;
pub mod text_box;
pub mod values;
pub mod wrap;

use ratatui::style::Style;
use ratatui::text::Span;

use super::theme::MUTED;

/// A bar of `width` cells, of which `share` (0 to 1) is filled.
pub fn bar(share: f64, width: usize, style: Style) -> [Span<'static>; 2] {
    let filled = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    [Span::styled("█".repeat(filled), style), Span::styled("░".repeat(width - filled), MUTED)]
}
