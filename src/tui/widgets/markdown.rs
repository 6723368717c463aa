//! Markdown as rows of styled text. Nothing that the model wrote is hidden: links show their address, HTML its tags.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::wrap::{Rows, width, width_of, wrap};
use crate::tui::theme::{MUTED, PLAIN, STRONG, WARNING};

/// Cuts text between top-level blocks, so that only the last piece of a growing reply has to be rendered again.
pub fn pieces(text: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
    let (mut fenced, mut after_blank) = (false, false);
    for line in text.split_inclusive('\n') {
        if after_blank && !fenced && !line.starts_with(char::is_whitespace) {
            pieces.push(&text[start..at]);
            start = at;
        }
        let trimmed = line.trim_start();
        fenced ^= trimmed.starts_with("```") || trimmed.starts_with("~~~");
        (after_blank, at) = (trimmed.is_empty(), at + line.len());
    }
    pieces.push(&text[start..]);
    pieces.retain(|piece| !piece.trim().is_empty());
    pieces
}

pub fn render(text: &str, room: usize) -> Rows {
    let mut writer = Writer { room, ..Writer::default() };
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        writer.take(event);
    }
    writer.flush();
    // Link definitions alone render as nothing.
    if writer.rows.is_empty() { wrap(&Span::raw(text.trim()).into(), room) } else { writer.rows }
}

#[derive(Default)]
struct Writer {
    room: usize,
    rows: Rows,
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// For each open container, what stands before its next row and before the rows after that.
    margins: Vec<(String, String)>,
    /// For each open list, the number of its next item.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Rows>,
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, PLAIN),
            Event::Code(code) => self.write(&code, WARNING),
            Event::SoftBreak | Event::HardBreak => self.write("\n", PLAIN),
            Event::Rule => {
                self.write(&"─".repeat(self.room.min(24)), MUTED);
                self.flush();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        if matches!(tag, Tag::Paragraph | Tag::CodeBlock(_) | Tag::List(_) | Tag::BlockQuote(_) | Tag::Table(_)) {
            self.flush();
        }
        let style = match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => STRONG,
            Tag::Emphasis => PLAIN.italic(),
            Tag::Strikethrough => PLAIN.crossed_out(),
            Tag::Link { .. } => PLAIN.underlined(),
            Tag::CodeBlock(_) => WARNING,
            _ => PLAIN,
        };
        self.styles.push(self.styles.last().map_or(style, |outer| outer.patch(style)));
        match tag {
            Tag::BlockQuote(_) | Tag::CodeBlock(_) => self.margins.push(("│ ".into(), "│ ".into())),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let blank = " ".repeat(width(&marker));
                self.margins.push((marker, blank));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.flush(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => {
                // An item with no text, such as the reply "42.", still shows its marker.
                if self.margins.last().is_some_and(|(next, later)| next != later) {
                    self.write("", PLAIN);
                }
                self.flush();
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => {
                let is_shown = |address: &String| self.spans.last().is_some_and(|text| text.content == *address);
                if let Some(address) = self.links.pop().filter(|address| !is_shown(address)) {
                    self.write(&format!(" ({address})"), MUTED);
                }
            }
            TagEnd::TableCell => {
                if let Some(row) = self.table.last_mut() {
                    row.push(std::mem::take(&mut self.spans).into());
                }
            }
            TagEnd::Table => self.write_table(),
            _ => {}
        }
    }

    fn write(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.styles.last().map_or(style, |outer| outer.patch(style))));
    }

    fn write_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(width_of).max().unwrap_or(0);
        let widths: Vec<usize> = (0..table.first().map_or(0, Vec::len)).map(widest).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() <= self.room + 3;
        for row in table {
            for (cell, column) in row.into_iter().zip(&widths) {
                let padding = " ".repeat(if fits { column - width_of(&cell) } else { 0 });
                self.spans.extend(cell.spans);
                self.write(&format!("{padding} │ "), MUTED);
            }
            self.spans.pop();
            self.flush();
        }
    }

    fn flush(&mut self) {
        let Some(last) = self.spans.last_mut() else { return };
        last.content = last.content.trim_end_matches('\n').to_owned().into();
        // However deep the nesting, half of the room stays for the text.
        let depth = self.margins.len().min(self.room / 6);
        let margins = &mut self.margins[..depth];
        let room = self.room.saturating_sub(margins.iter().map(|(next, _)| width(next)).sum());
        for mut row in wrap(&Line::from(std::mem::take(&mut self.spans)), room) {
            let margin: String =
                margins.iter_mut().map(|(next, later)| std::mem::replace(next, later.clone())).collect();
            row.spans.insert(0, Span::styled(margin, MUTED));
            self.rows.push(row);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(text: &str) -> Vec<String> {
        render(text, 24).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn lists_hang_and_marks_become_styles() {
        let rows = plain("# Steps\n3. **Open** the `box` and look inside\n   - gently\n4. [Ask](https://a.b)");
        assert_eq!(rows, ["Steps", "3. Open the box and look", "   inside", "   • gently", "4. Ask (https://a.b)"]);
        assert_eq!(plain("|a|bbb|\n|-|-|\n|cc|d|"), ["a  │ bbb", "cc │ d"]);
    }

    #[test]
    fn nothing_said_is_hidden() {
        assert_eq!(plain("42."), ["42. "]);
        assert_eq!(plain("<b>hi</b>"), ["<b>hi</b>"]);
        assert_eq!(plain("[note]: here"), ["[note]: here"]);
    }

    #[test]
    fn pieces_keep_fences_and_indented_text_whole() {
        assert_eq!(pieces("a\n\n```\nb\n\nc\n```\n\n- d\n\n  e"), ["a\n\n", "```\nb\n\nc\n```\n\n", "- d\n\n  e"]);
    }
}
