//! Styles and lays out text for a terminal or a log.

use std::fmt::Write;

use crossterm::style::{Attribute, Color, ContentStyle};
use unicode_width::UnicodeWidthStr;

use crate::text::printable;
use crate::transcript::Status;

/// Makes text safe to print, and styles it when colour is wanted.
#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: bool,
}

impl Pen {
    pub fn plain(self, text: &str) -> String {
        printable(text).into_owned()
    }

    pub fn bold(self, text: &str) -> String {
        self.styled(text, ContentStyle { attributes: Attribute::Bold.into(), ..ContentStyle::new() })
    }

    pub fn dim(self, text: &str) -> String {
        self.styled(text, ContentStyle { attributes: Attribute::Dim.into(), ..ContentStyle::new() })
    }

    pub fn status(self, text: &str, status: Status) -> String {
        let colour = match status {
            Status::Pass => Color::DarkGreen,
            Status::Fail => Color::DarkRed,
            Status::Error | Status::Incomplete => Color::DarkYellow,
            Status::Ungraded => Color::Reset,
        };
        self.styled(text, ContentStyle { foreground_color: Some(colour), ..ContentStyle::new() })
    }

    pub fn symbol(self, status: Status) -> String {
        self.status(status.symbol(), status)
    }

    /// Rows in aligned columns. `paint` styles a cell, given its row and column.
    pub fn table(self, rows: &[Vec<String>], paint: impl Fn(usize, usize, &str) -> String) -> String {
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let width =
            |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns).map(width).collect();
        let mut table = String::new();
        for (at, row) in rows.iter().enumerate() {
            let cells = row.iter().zip(&widths).enumerate();
            let line: String = cells
                .map(|(column, (cell, width))| paint(at, column, cell) + &" ".repeat(width - cell.width() + 2))
                .collect();
            let _ = writeln!(table, "{}", line.trim_end());
        }
        table
    }

    pub fn reversed(self, text: &str) -> String {
        self.styled(text, ContentStyle { attributes: Attribute::Reverse.into(), ..ContentStyle::new() })
    }

    fn styled(self, text: &str, style: ContentStyle) -> String {
        if self.colour && !text.is_empty() { style.apply(printable(text)).to_string() } else { self.plain(text) }
    }
}

pub fn labelled(rows: Vec<(&str, String)>, pen: Pen) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().map(|(label, value)| vec![label.into(), value]).collect();
    pen.table(&rows, |_, column, cell| if column == 0 { pen.dim(cell) } else { pen.plain(cell) })
}

pub(super) fn indented(text: &str, by: usize, pen: Pen) -> String {
    pen.plain(text).replace('\n', &format!("\n{:by$}", ""))
}
