//! Wraps and draws the lines of a [`TextBox`] that are in view.

use std::ops::Range;

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Place, TextBox};
use crate::text::printable;
use crate::tui::canvas::Canvas;
use crate::tui::theme::{BAD, FOUND, MUTED, PLAIN, SELECTED, WARNING};
use crate::tui::widgets::syntax::{Marks, Syntax, indent_of};
use crate::tui::widgets::wrap::{breaks, cells, width};

/// One row on the screen: a part of a wrapped line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    pub line: usize,
    pub part: usize,
}

#[derive(Default)]
pub struct Look<'a> {
    pub focused: bool,
    pub syntax: Syntax,
    pub numbered: bool,
    pub placeholder: &'a str,
    /// Each with its length in characters.
    pub errors: &'a [(Place, usize)],
    /// Those are only warnings.
    pub warns: bool,
    /// One character to stand before the numbers of some lines, unless an error does. The first that fits wins.
    pub signs: &'a [(Range<usize>, &'static str, Style)],
    /// One character to stand after the numbers, on the row of each place. The first on a row wins.
    pub margin: &'a [(Place, &'static str, Style)],
}

pub(super) fn offset_of(line: &str, column: usize) -> usize {
    line.char_indices().nth(column).map_or(line.len(), |(at, _)| at)
}

impl TextBox {
    /// The rows that the text takes in a box this wide, if they are no more than `most`.
    pub fn height(&self, room: u16, most: u16) -> u16 {
        let rows = self.lines().iter().take(most.into()).map(|line| parts(line, room).1.len());
        rows.sum::<usize>().min(most.into()) as u16
    }

    /// Moves the view, and leaves the cursor where it is.
    pub fn scroll(&mut self, rows: isize) {
        let end = self.step(Row { line: usize::MAX, part: usize::MAX }, 1 - self.area.height.max(1) as isize);
        self.top = self.step(self.top, rows).min(end.max(self.top));
        self.chasing = false;
    }

    pub fn first_line(&self) -> usize {
        self.top.line
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, look: &Look) {
        let digits = self.lines().len().ilog10() as u16 + 1;
        let margin = if look.margin.is_empty() { 0 } else { 2 };
        let gutter = if look.numbered && area.width >= 20 { digits + 2 + margin } else { 0 };
        self.syntax = look.syntax;
        self.area = Rect { x: area.x + gutter, width: area.width - gutter, ..area };
        if area.is_empty() {
            return;
        }
        let (cursor, cursor_cell) = self.row_of(self.cursor());
        let last_row = area.height as isize - 1;
        if self.chasing {
            self.top = self.top.clamp(self.step(cursor, -last_row), cursor);
        }
        // A field that has just grown shows its first row again.
        let end = Row { line: usize::MAX, part: usize::MAX };
        self.top = if look.numbered { self.step(self.top, 0) } else { self.top.min(self.step(end, -last_row)) };
        if self.is_empty() {
            canvas.line(self.area, &Line::styled(look.placeholder, MUTED));
        }

        let mut rows = area.rows();
        for (index, line) in self.lines().iter().enumerate().skip(self.top.line).take(area.height.into()) {
            let ((hang, parts), marks) = (parts(line, self.area.width), self.marks(index, look));
            let skipped = if index == self.top.line { self.top.part } else { 0 };
            for ((part, range), row) in parts.into_iter().enumerate().skip(skipped).zip(&mut rows) {
                if part == 0 && gutter > 0 {
                    let (sign, style) = match look.errors.iter().any(|((line, _), _)| *line == index) {
                        true if look.warns => ("!", WARNING.bold()),
                        true => ("✗", BAD.bold()),
                        false
                            if let Some((_, sign, style)) =
                                look.signs.iter().find(|(lines, ..)| lines.contains(&index)) =>
                        {
                            (*sign, *style)
                        }
                        false => (" ", if look.focused && index == cursor.line { PLAIN } else { MUTED }),
                    };
                    canvas.line(row, &Line::styled(format!("{sign}{:>1$}", index + 1, usize::from(digits)), style));
                }
                let is_here = |(at, column): Place| at == index && range.contains(&offset_of(line, column));
                if let Some((_, sign, style)) = look.margin.iter().find(|(place, ..)| gutter > 0 && is_here(*place)) {
                    canvas.line(Rect { x: row.x + gutter - 2, width: 1, ..row }, &Line::styled(*sign, *style));
                }
                let inset = gutter + if part == 0 { 0 } else { hang as u16 };
                canvas.line(Rect { x: row.x + inset, width: row.width - inset, ..row }, &paint(line, range, &marks));
                if look.focused && cursor == (Row { line: index, part }) {
                    canvas.cursor =
                        Some(Position::new((self.area.x + cursor_cell as u16).min(area.right() - 1), row.y));
                }
            }
        }
    }

    fn marks(&self, index: usize, look: &Look) -> Marks {
        let line = &self.lines()[index];
        let mut marks = look.syntax.marks(self.lines(), index);
        for ((_, column), length) in look.errors.iter().filter(|((line, _), _)| *line == index) {
            marks.push((
                offset_of(line, *column)..offset_of(line, column + length),
                if look.warns { WARNING } else { BAD }.underlined(),
            ));
        }
        for found in self.sought.iter().flat_map(|sought| sought.find_iter(line)) {
            let is_current = self.cursor().0 == index && offset_of(line, self.cursor().1) == found.start();
            marks.push((found.range(), if is_current { FOUND } else { SELECTED }));
        }
        if let Some((start, end)) =
            self.text.selection_range().filter(|(start, end)| (start.0..=end.0).contains(&index))
        {
            let from = if start.0 == index { offset_of(line, start.1) } else { 0 };
            marks.push((from..if end.0 == index { offset_of(line, end.1) } else { line.len() }, SELECTED));
        }
        marks
    }

    /// The place so many rows below the cursor, and as near as can be to the same cell.
    pub(super) fn rows_away(&mut self, rows: isize, goal: Option<usize>) -> Place {
        let (row, cell) = self.row_of(self.cursor());
        let goal = *self.goal.insert(goal.unwrap_or(cell));
        if rows.abs() > 1 {
            self.scroll(rows);
        }
        self.place_in(self.step(row, rows), goal)
    }

    pub(super) fn place_at(&self, at: Position) -> Place {
        self.place_in(
            self.step(self.top, at.y as isize - self.area.y as isize),
            at.x.saturating_sub(self.area.x).into(),
        )
    }

    fn place_in(&self, row: Row, cell: usize) -> Place {
        let line = &self.lines()[row.line];
        let (hang, parts) = parts(line, self.area.width);
        let (range, is_last) = (parts[row.part].clone(), row.part + 1 == parts.len());
        let (mut right, mut offset) = (if row.part == 0 { 0 } else { hang }, range.start);
        for (at, grapheme, width) in cells(&line[range.clone()]) {
            right += width;
            // The end of a wrapped row is the start of the next.
            offset = range.start + at + if right <= cell && is_last { grapheme.len() } else { 0 };
            if right > cell {
                break;
            }
        }
        (row.line, line[..offset].chars().count())
    }

    /// The row of a place, and its cell within the row.
    fn row_of(&self, (index, column): Place) -> (Row, usize) {
        let line = &self.lines()[index];
        let (offset, (hang, parts)) = (offset_of(line, column), parts(line, self.area.width));
        let part = parts.iter().rposition(|range| range.start <= offset).unwrap_or(0);
        (Row { line: index, part }, if part == 0 { 0 } else { hang } + width(&line[parts[part].start..offset]))
    }

    /// The row so many after `from`, within the text.
    fn step(&self, from: Row, rows: isize) -> Row {
        let count = |line: usize| parts(&self.lines()[line], self.area.width).1.len() as isize;
        let last = self.lines().len() - 1;
        let mut line = from.line.min(last);
        let mut part = from.part.min(count(line) as usize - 1) as isize + rows;
        while part < 0 && line > 0 {
            line -= 1;
            part += count(line);
        }
        while line < last && part >= count(line) {
            part -= count(line);
            line += 1;
        }
        Row { line, part: part.clamp(0, count(line) - 1) as usize }
    }
}

/// A line's rows, and how far those after the first are indented so that YAML keeps its shape.
fn parts(line: &str, room: u16) -> (usize, Vec<Range<usize>>) {
    // The last cell is for the cursor, and for the space at a break.
    let room = if room == 0 { usize::MAX / 2 } else { usize::from(room) - 1 };
    let hang = (indent_of(line) + if line.trim_start().starts_with("- ") { 2 } else { 0 }).min(room / 2);
    (hang, breaks(line, room, hang))
}

fn paint<'a>(line: &'a str, range: Range<usize>, marks: &Marks) -> Line<'a> {
    let marks: Vec<_> =
        marks.iter().filter(|(marked, _)| marked.start < range.end && marked.end > range.start).collect();
    let edges = marks.iter().flat_map(|(marked, _)| [marked.start, marked.end]).filter(|edge| range.contains(edge));
    let mut edges: Vec<usize> = edges.chain([range.start, range.end]).collect();
    edges.sort_unstable();
    edges.dedup();
    let style_at = |at: usize| {
        marks.iter().filter(|(marked, _)| marked.contains(&at)).fold(Style::new(), |style, mark| style.patch(mark.1))
    };
    edges.windows(2).map(|pair| Span::styled(printable(&line[pair[0]..pair[1]]), style_at(pair[0]))).collect()
}
