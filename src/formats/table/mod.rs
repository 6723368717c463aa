//! Tables as people save them: CSV in any dialect, and Excel workbooks. Every cell is the text that they see.

mod delimited;
mod workbook;

use std::collections::HashSet;

pub use delimited::read_delimited;
pub use workbook::read_workbook;

use crate::text::{count, excerpt};

/// How far down a header is looked for, in rows that are not empty.
const HEADER_ROWS: usize = 30;

#[derive(Debug, Default)]
pub struct Table {
    /// A column without a name has an empty one.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Default)]
pub struct Row {
    /// From 1: the line of a text file, or the row of a sheet.
    pub number: usize,
    pub cells: Vec<String>,
}

/// The columns that a reader looks for, as [`column_key`] spells them. They tell a header from a title.
pub type Wanted = HashSet<String>;

/// The same for `Order ID`, `order_id` and `orderId`.
pub fn column_key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// How well a row does as the header: by the wanted columns that it names, and then by how many it names at all.
type Fit = (usize, usize);

/// The position of the first row that does best.
fn header_of(rows: &[Row], wanted: &Wanted) -> Option<(usize, Fit)> {
    let fit = |row: &Row| {
        let keys: HashSet<String> = row.cells.iter().map(|cell| column_key(cell)).collect();
        (keys.intersection(wanted).count(), row.cells.iter().filter(|cell| !cell.is_empty()).count())
    };
    let fits: Vec<Fit> = rows.iter().take(HEADER_ROWS).map(fit).collect();
    let most = fits.iter().map(|(named, _)| *named).max()?;
    let widest = fits.iter().map(|(_, width)| *width).max()?;
    // A title may happen to be a column's name, and a row of data may be wider than its header.
    let is_title =
        |at: usize| fits[at].1 == 1 && fits[at + 1..].iter().any(|(named, width)| *named == most && *width > 1);
    let at = (0..fits.len()).find(|&at| fits[at].0 == most && !is_title(at) && (most > 0 || fits[at].1 == widest))?;
    Some((at, fits[at]))
}

impl Row {
    fn is_a_total(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        let is_named =
            filled.next().is_some_and(|first| ["total", "totals", "grandtotal", "sum"].contains(&&*column_key(first)));
        is_named && self.cells.iter().any(String::is_empty) && filled.all(|cell| !cell.contains(char::is_alphabetic))
    }

    /// `None` for an empty one.
    fn new(number: usize, cells: Vec<String>) -> Option<Self> {
        cells.iter().any(|cell| !cell.is_empty()).then_some(Self { number, cells })
    }
}

/// Without what cannot be seen around it, and with plain line ends.
fn tidy(cell: &str) -> String {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')).replace("\r\n", "\n")
}

impl Table {
    /// Excel pads a note with empty cells, so only its place tells it from a case: it has one cell, ends the table, and
    /// is set apart by an empty row or unlike every row above.
    pub fn without_a_note(self) -> Result<Self, String> {
        const MOST_LINES: usize = 3;
        let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        let rows = &self.rows;
        let start = rows.iter().rposition(|row| filled(row) > 1).map_or(0, |at| at + 1);
        let is_unlike = rows.len() - start <= start.max(MOST_LINES) && rows[..start].iter().all(|row| filled(row) > 1);
        let is_apart = |at: usize| {
            let lines: usize = rows[at - 1].cells.iter().map(|cell| cell.matches('\n').count()).sum();
            rows[at].number > rows[at - 1].number + lines + 1 && (at == start || rows.len() - at <= MOST_LINES)
        };
        let has_columns = self.columns.iter().filter(|name| !name.is_empty()).count() > 1;
        match (start.max(1)..rows.len()).find(|&at| has_columns && ((at == start && is_unlike) || is_apart(at))) {
            Some(at) => Err(format!(
                "row {} has only `{}`, like a note under the table; remove it, or if it is a case, move it up or fill \
                 in another cell",
                rows[at].number,
                excerpt(&rows[at].cells.concat(), 40),
            )),
            None => Ok(self),
        }
    }

    /// `rows` without those down to the header, and without the header where joined files repeat it.
    fn under(header: usize, mut rows: Vec<Row>) -> Result<Self, String> {
        let Some(Row { number, cells: columns }) = rows.drain(..=header).next_back() else {
            return Ok(Self::default());
        };
        let keys: Vec<String> = columns.iter().map(|name| column_key(name)).collect();
        if let Some(at) = (0..keys.len()).find(|&at| !keys[at].is_empty() && keys[..at].contains(&keys[at])) {
            return Err(format!("row {number} names the column `{}` twice; rename one", excerpt(&columns[at], 60)));
        }
        rows.retain(|row| row.cells != columns);
        // A note under a table would otherwise be played as a case.
        let named = keys.iter().filter(|key| !key.is_empty()).count();
        if let Some(row) = rows.iter().find(|row| row.cells.len() == 1 && named > 1) {
            return Err(format!(
                "row {} has one cell, `{}`, and the header has {}; remove it if it is a note, or else fill in the rest",
                row.number,
                excerpt(&row.cells[0], 40),
                count(named, "column"),
            ));
        }
        if let Some(row) = rows.last().filter(|row| rows.len() > 1 && named > 1 && row.is_a_total()) {
            return Err(format!(
                "row {} looks like the sum of those above; remove it, or rename it if it is a case",
                row.number
            ));
        }
        Ok(Self { columns, rows })
    }
}
