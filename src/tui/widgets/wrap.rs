//! Measures, cuts and wraps text in terminal cells, always at a grapheme. What comes out is printable.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use crate::text::printable;

pub type Rows = Vec<Line<'static>>;

/// Each grapheme's offset, text and width once it is printable.
pub fn cells(text: &str) -> impl Iterator<Item = (usize, &str, usize)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (at, &text[at..]);
        let (grapheme, width) = match rest.as_bytes() {
            // Segmenting is slow, and most text has no need of it.
            [b' '..=b'~'] | [b' '..=b'~', ..0x80, ..] => (&rest[..1], 1),
            _ => {
                let grapheme = rest.graphemes(true).next()?;
                let shown = printable(grapheme);
                (
                    grapheme,
                    shown.graphemes(true).filter(|part| *part != "\n").map(|part| usize::from(part.cell_width())).sum(),
                )
            }
        };
        at += grapheme.len();
        Some((start, grapheme, width))
    })
}

pub fn width(text: &str) -> usize {
    cells(text).map(|(.., width)| width).sum()
}

pub fn width_of(line: &Line) -> usize {
    line.spans.iter().map(|span| width(&span.content)).sum()
}

/// The rows that one line of text takes, as ranges that cover it. Rows after the first are `hang` cells narrower.
/// The space at a break stays on the row before it, where it may stand one cell over.
pub fn breaks(text: &str, room: usize, hang: usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut used, mut limit, mut has_words) = (0, 0, room.max(1), false);
    // The last place at which a row may end, and the cells used up to it.
    let mut chance = None;
    for (at, grapheme, width) in cells(text) {
        let is_space = grapheme == " ";
        while used + width > limit + usize::from(is_space) && at > start {
            let (end, used_before) = chance.take().unwrap_or((at, used));
            rows.push(start..end);
            (start, used, limit) = (end, used - used_before, room.saturating_sub(hang).max(1));
        }
        used += width;
        has_words |= !is_space;
        if has_words && (is_space || width > 1) {
            chance = Some((at + grapheme.len(), used));
        }
    }
    rows.push(start..text.len());
    rows
}

/// Wraps at spaces, and at line feeds. Give text that has any as a [`Span`]: a [`Line`] made from a string drops them.
pub fn wrap(line: &Line, room: usize) -> Rows {
    let (mut text, mut styles) = (String::new(), Vec::new());
    for span in &line.spans {
        let start = text.len();
        text.push_str(&printable(&span.content));
        styles.push((start..text.len(), line.style.patch(span.style)));
    }
    let (mut rows, mut offset, mut first_style) = (Vec::new(), 0, 0);
    for part in text.split('\n') {
        for range in breaks(part, room, 0) {
            let (start, end) = (offset + range.start, offset + range.start + part[range].trim_end_matches(' ').len());
            first_style += styles[first_style..].partition_point(|(range, _)| range.end <= start);
            let within = styles[first_style..].iter().take_while(|(range, _)| range.start < end);
            let span = |(range, style): &(Range<usize>, Style)| {
                Span::styled(text[range.start.max(start)..range.end.min(end)].to_owned(), *style)
            };
            rows.push(within.map(span).collect());
        }
        offset += part.len() + 1;
    }
    rows
}

/// Puts `label` before the first of `rows`, and as much space before the others.
pub fn labelled(label: Span<'static>, mut rows: Rows) -> Rows {
    let space = Span::raw(" ".repeat(width(&label.content)));
    for (row, lead) in rows.iter_mut().zip([label].into_iter().chain(std::iter::repeat(space))) {
        row.spans.insert(0, lead);
    }
    rows
}

/// Wraps `text` to the right of `label`.
pub fn hanging<'a>(label: impl Into<Span<'static>>, text: impl Into<Line<'a>>, room: usize) -> Rows {
    let label = label.into();
    let rows = wrap(&text.into(), room.saturating_sub(width(&label.content)));
    labelled(label, rows)
}

/// At most `room` cells of `line`, with an ellipsis in place of the rest.
pub fn clip<'a>(line: &'a Line, room: usize) -> Line<'a> {
    let mut widths = line.spans.iter().flat_map(|span| cells(&span.content)).map(|(.., width)| width);
    let fits = widths.try_fold(room, usize::checked_sub).is_some();
    let (mut left, mut spans) = (if fits { room } else { room.saturating_sub(1) }, Vec::new());
    for span in &line.spans {
        let style = line.style.patch(span.style);
        let cut = cells(&span.content).find(|(.., width)| left.checked_sub(*width).map(|rest| left = rest).is_none());
        spans.push(Span::styled(printable(&span.content[..cut.map_or(span.content.len(), |(at, ..)| at)]), style));
        if cut.is_some() {
            spans.extend((room > 0).then_some(Span::styled("…", style)));
            break;
        }
    }
    Line::from(spans)
}

/// One row of `room` cells with `right` at its end.
pub fn spread(left: &Line, right: &Line, room: usize) -> Line<'static> {
    let right = clip(right, room);
    let taken = width_of(&right);
    let left = clip(left, room.saturating_sub(taken + taken.min(1)));
    let gap = Span::raw(" ".repeat(room.saturating_sub(taken + width_of(&left))));
    let spans = left.spans.into_iter().chain([gap]).chain(right.spans);
    spans.map(|span| Span::styled(Cow::into_owned(span.content), span.style)).collect()
}

/// A cell of a table: `text` in exactly `room` cells, of which the last two stay blank.
pub fn column(text: &str, room: usize, style: Style) -> Span<'static> {
    let text = clip(&text.into(), room.saturating_sub(2)).to_string();
    Span::styled(format!("{text}{}", " ".repeat(room.saturating_sub(width(&text)))), style)
}

/// `parts` with " · " between them.
pub fn dotted(parts: impl IntoIterator<Item = Line<'static>>) -> Line<'static> {
    let dot = || Span::styled(" · ", crate::tui::theme::MUTED);
    let spans = |part: Line<'static>| part.spans.into_iter().map(move |span| span.patch_style(part.style));
    parts.into_iter().flat_map(|part| [dot()].into_iter().chain(spans(part))).skip(1).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(rows: &[Line]) -> Vec<String> {
        rows.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn rows_break_at_spaces_and_inside_long_words() {
        assert_eq!(
            plain(&wrap(&Span::raw("one two three\nabcdefghij").into(), 7)),
            ["one two", "three", "abcdefg", "hij"]
        );
        assert_eq!(plain(&wrap(&"日本語のテキスト".into(), 7)), ["日本語", "のテキ", "スト"]);
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip(&"ab👨‍👩‍👧cd".into(), 4).to_string(), "ab…");
        assert_eq!(clip(&"a\x1b[2J".into(), 5).to_string(), "a␛[2J");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_fit_and_lose_no_word(text in "[a-c 日é😀\t\n\x1b]{0,80}", room in 2usize..20) {
            let rows = wrap(&Span::raw(&text).into(), room);
            prop_assert!(rows.iter().all(|row| width_of(row) <= room));
            let squeezed = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(squeezed(&plain(&rows).concat()), squeezed(&printable(&text)));
        }
    }
}
