//! Scrolling rows, made of blocks that are laid out once for each width. Blocks belong to items, such as turns, among
//! which a cursor moves.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::wrap::{Rows, cells};
use crate::tui::action::Action;
use crate::tui::canvas::{Canvas, padded};
use crate::tui::theme::{ACCENT, FOUND, MUTED};
use crate::tui::view::Pointer;

#[derive(Default)]
pub struct Pager {
    /// The selected item.
    pub cursor: usize,
    /// Stays at the end as rows are added, until the user moves.
    pub following: bool,
    blocks: Vec<Block>,
    filled: usize,
    top: usize,
    area: Rect,
    /// Bring the cursor into view at the next draw, when its rows are known.
    revealing: bool,
    /// Words to mark within the selected item.
    quote: Option<String>,
}

struct Block {
    stamp: u64,
    item: Option<usize>,
    rows: Rows,
}

pub fn stamp(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Pager {
    /// Starts a frame in `area`. Add every block, then call [`Pager::draw`].
    pub fn begin(&mut self, area: Rect) {
        if area.width != self.area.width {
            self.revealing |= self.top > 0;
            self.blocks.clear();
        }
        (self.area, self.filled) = (area, 0);
    }

    /// `rows` is given the width, and is called only if `content` differs from that of the last frame's block here.
    pub fn add(&mut self, item: Option<usize>, content: impl Hash, rows: impl FnOnce(usize) -> Rows) {
        let stamp = stamp((item, content));
        if self.blocks.get(self.filled).is_none_or(|block| block.stamp != stamp) {
            let block = Block { stamp, item, rows: rows(padded(self.area).width.into()) };
            match self.blocks.get_mut(self.filled) {
                Some(old) => *old = block,
                None => self.blocks.push(block),
            }
        }
        self.filled += 1;
    }

    /// Selects an item and brings it into view, or the place where it says `quote`.
    pub fn show(&mut self, item: usize, quote: Option<String>) {
        (self.cursor, self.quote, self.revealing, self.following) = (item, quote, true, false);
    }

    /// Selects an item and brings it to the top, so that what follows it is in view too.
    pub fn lead_with(&mut self, item: usize) {
        self.show(item, None);
        self.top = u32::MAX as usize;
    }

    /// Follows the actions that move. An item that is taller than the pane is read through before it is left.
    pub fn act(&mut self, action: Action) -> bool {
        let (rows, height) = (self.rows_of(self.cursor), self.height());
        let (page, last) = (height.saturating_sub(1).max(1) as isize, self.last_item());
        match action {
            Action::Up if rows.start < self.top || self.cursor == 0 => self.scroll(-3),
            Action::Down if rows.end > self.top + height || self.cursor == last => self.scroll(3),
            Action::Up => {
                self.cursor -= 1;
                let rows = self.rows_of(self.cursor);
                (self.top, self.following) = (self.top.min(rows.start.max(rows.end.saturating_sub(height))), false);
            }
            Action::Down => self.show(self.cursor + 1, None),
            Action::PageUp => self.scroll(-page),
            Action::PageDown => self.scroll(page),
            Action::Top => (self.top, self.cursor, self.following) = (0, 0, false),
            Action::Bottom => (self.cursor, self.following) = (last, true),
            _ => return false,
        }
        self.quote = None;
        true
    }

    pub fn point(&mut self, pointer: Pointer) {
        match pointer {
            Pointer::Wheel(rows) => self.scroll(rows),
            Pointer::Click(at) if self.area.contains(at) => {
                let row = self.top + usize::from(at.y - self.area.y);
                let clicked = self.placed().find(|(rows, _)| rows.contains(&row)).and_then(|(_, block)| block.item);
                if let Some(item) = clicked {
                    (self.cursor, self.following, self.quote) = (item, false, None);
                }
            }
            _ => {}
        }
    }

    /// `marked` says whether the selected item shows its mark while the pane is not focused.
    pub fn draw(&mut self, canvas: &mut Canvas, focused: bool, marked: bool) {
        self.blocks.truncate(self.filled);
        let (height, total, last) = (self.height(), self.total(), self.last_item());
        self.cursor = if self.following { last } else { self.cursor.min(last) };
        let quoted = self.quoted_cells();
        if self.following {
            self.top = total;
        } else if std::mem::take(&mut self.revealing) {
            let rows = self.rows_of(self.cursor);
            self.top = self.top.max(rows.end.saturating_sub(height)).min(rows.start);
            self.top = self.top.max(quoted.last().map_or(0, |(row, _)| (row + 1).saturating_sub(height)));
        }
        self.top = self.top.min(total.saturating_sub(height));

        let in_view = self.placed().filter(|(rows, _)| rows.end > self.top).flat_map(|(rows, block)| {
            block.rows[self.top.saturating_sub(rows.start)..].iter().map(|line| (block.item, line))
        });
        for (row, (item, line)) in self.area.rows().zip(in_view) {
            canvas.line(padded(row), line);
            if item == Some(self.cursor) && (focused || marked) {
                canvas.line(row, &if focused { Line::styled("▌", ACCENT) } else { Line::styled("▏", MUTED) });
            }
        }
        for (row, columns) in quoted.into_iter().filter(|(row, _)| (self.top..self.top + height).contains(row)) {
            let (x, y) = (self.area.x + 1 + columns.start as u16, self.area.y + (row - self.top) as u16);
            canvas.buffer.set_style(Rect::new(x, y, columns.len() as u16, 1).intersection(self.area), FOUND);
        }
        canvas.scrollbar(self.area, self.top, total);
    }

    /// Keeps the cursor on an item that is in view.
    fn scroll(&mut self, rows: isize) {
        let end = self.total().saturating_sub(self.height());
        self.top = self.top.saturating_add_signed(rows).min(end);
        let view = self.top..self.top + self.height();
        let seen = self.placed().filter(|(rows, _)| rows.end > view.start && rows.start < view.end);
        let items: Vec<usize> = seen.filter_map(|(_, block)| block.item).collect();
        if let Some((first, last)) = items.first().zip(items.last()) {
            self.cursor = self.cursor.clamp(*first, *last);
        }
        self.following = rows > 0 && self.top == end && self.cursor == self.last_item();
    }

    /// The rows and columns of the quote. Only letters and digits count, since wrapping and Markdown change the rest.
    fn quoted_cells(&self) -> Vec<(usize, Range<usize>)> {
        let Some(quote) = &self.quote else { return Vec::new() };
        let essence = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
        let (mut text, mut places) = (String::new(), Vec::new());
        for (rows, block) in self.placed().filter(|(_, block)| block.item == Some(self.cursor)) {
            for (row, line) in rows.zip(&block.rows) {
                let mut column = 0;
                for (_, grapheme, width) in line.spans.iter().flat_map(|span| cells(&span.content)) {
                    text.push_str(&essence(grapheme));
                    places.resize(text.len(), (row, column..column + width));
                    column += width;
                }
            }
        }
        let wanted = essence(quote);
        let found = text.find(&wanted).map_or(&[][..], |at| &places[at..at + wanted.len()]);
        found.chunk_by(|a, b| a.0 == b.0).map(|row| (row[0].0, row[0].1.start..row[row.len() - 1].1.end)).collect()
    }

    fn placed(&self) -> impl Iterator<Item = (Range<usize>, &Block)> {
        self.blocks.iter().scan(0, |row, block| {
            *row += block.rows.len();
            Some((*row - block.rows.len()..*row, block))
        })
    }

    fn rows_of(&self, item: usize) -> Range<usize> {
        let own = self.placed().filter(|(_, block)| block.item == Some(item)).map(|(rows, _)| rows);
        own.reduce(|first, next| first.start..next.end).unwrap_or_default()
    }

    fn last_item(&self) -> usize {
        self.blocks.iter().rev().find_map(|block| block.item).unwrap_or(0)
    }

    fn total(&self) -> usize {
        self.blocks.iter().map(|block| block.rows.len()).sum()
    }

    fn height(&self) -> usize {
        self.area.height.into()
    }
}
