//! Colours for one line of a file at a time, so that only the lines in view cost anything.

use std::ops::Range;
use std::path::Path;

use ratatui::style::Style;

use crate::suite::template::{Placeholder, placeholders};
use crate::tui::theme::{ACCENT, GOOD, MUTED, STRONG, TOOL, WARNING};

/// Byte ranges of a line. Later ones lie on top.
pub type Marks = Vec<(Range<usize>, Style)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Plain,
    /// YAML or JSON.
    Data,
    /// A prompt, usually in Markdown.
    Prose,
}

/// How far above a line the start of a block of text is looked for.
const LOOK_BACK: usize = 400;

impl Syntax {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("yaml" | "yml" | "json") => Self::Data,
            _ => Self::Prose,
        }
    }

    /// Whether the line is a YAML list item such as `- id: x`, whose other keys line up past the dash.
    pub fn opens_mapping(self, lines: &[String], row: usize) -> bool {
        let item = lines[row].trim_start().strip_prefix("- ");
        let has_key = item.and_then(|item| item.split_once(':')).is_some_and(|(key, _)| !key.contains([' ', '{', '"']));
        self == Self::Data && has_key && !is_in_text_block(lines, row)
    }

    /// For an item of a list in prose: the length of its bullet with the space after it, and the next item's.
    pub fn next_bullet(self, lines: &[String], row: usize) -> Option<(usize, String)> {
        let is_prose = self == Self::Prose || (self == Self::Data && is_in_text_block(lines, row));
        let (bullet, _) = lines[row].trim_start_matches(' ').split_once(' ').filter(|_| is_prose)?;
        let next = match bullet {
            "-" | "*" | "+" => bullet.into(),
            _ => format!(
                "{}{}",
                bullet.strip_suffix(['.', ')'])?.parse::<u16>().ok()?.checked_add(1)?,
                &bullet[bullet.len() - 1..]
            ),
        };
        Some((bullet.len() + 1, next + " "))
    }

    pub fn marks(self, lines: &[String], row: usize) -> Marks {
        let line = &lines[row];
        let mut marks = match self {
            Self::Plain => return Marks::new(),
            Self::Data if !is_in_text_block(lines, row) => data(line),
            _ if line.trim_start().starts_with('#') => vec![(0..line.len(), STRONG)],
            _ => Marks::new(),
        };
        marks.extend(placeholders(line).filter(Placeholder::looks_like_a_name).map(|variable| (variable.span, TOOL)));
        marks
    }
}

pub fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Whether a line is part of a `|` or `>` scalar.
fn is_in_text_block(lines: &[String], row: usize) -> bool {
    let mut indent = indent_of(&lines[row]);
    for above in lines[row.saturating_sub(LOOK_BACK)..row].iter().rev() {
        if indent == 0 {
            break;
        } else if indent_of(above) < indent && !above.trim().is_empty() {
            let opening = above.trim_end().trim_end_matches(['-', '+']);
            if let Some(key) = opening.strip_suffix(" |").or(opening.strip_suffix(" >")) {
                // A sibling of the key in `- key: |` is indented past the dash, and is no part of the text.
                return indent > key.len() - key.trim_start_matches([' ', '-']).len() || key.ends_with('-');
            }
            indent = indent_of(above);
        }
    }
    false
}

fn data(line: &str) -> Marks {
    let (bytes, mut marks) = (line.as_bytes(), Marks::new());
    let ends_word = |at: usize| bytes.get(at).is_none_or(|byte| *byte == b' ');
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        let style = match byte {
            b' ' => continue,
            b'#' => {
                at = line.len();
                MUTED
            }
            b'-' if ends_word(at) => MUTED,
            b':' | b',' => MUTED,
            b'[' | b'{' | b']' | b'}' => {
                depth = if matches!(byte, b'[' | b'{') { depth + 1 } else { depth.saturating_sub(1) };
                MUTED
            }
            b'"' | b'\'' => {
                while bytes.get(at).is_some_and(|next| *next != byte) {
                    at += if byte == b'"' && bytes[at] == b'\\' { 2 } else { 1 };
                }
                at = (at + 1).min(line.len());
                if bytes.get(at) == Some(&b':') { ACCENT } else { GOOD }
            }
            _ => {
                let ends_here = |at: usize| match bytes[at] {
                    b':' => ends_word(at + 1),
                    b'#' => bytes[at - 1] == b' ',
                    other => depth > 0 && b",]}".contains(&other),
                };
                at = (at..line.len()).find(|&at| ends_here(at)).unwrap_or(line.len());
                match line[start..at].trim_end().trim_end_matches(',') {
                    _ if bytes.get(at) == Some(&b':') => ACCENT,
                    "true" | "false" | "null" => WARNING,
                    word if word.parse::<f64>().is_ok() => WARNING,
                    _ => continue,
                }
            }
        };
        marks.push((start..at, style));
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn styled(text: &str, row: usize, style: Style) -> Vec<String> {
        let lines: Vec<String> = text.lines().map(Into::into).collect();
        let marks = Syntax::Data.marks(&lines, row).into_iter().filter(|mark| mark.1 == style);
        marks.map(|(range, _)| lines[row][range].into()).collect()
    }

    #[test]
    fn keys_are_told_from_text_that_looks_like_them() {
        assert_eq!(styled("- {when: {\"é\": 'a: b'}, at: http://x} # no: key", 0, ACCENT), ["when", "\"é\"", "at"]);
        let block = "- prompt: |\n    Rule: be kind to {{name}}\n  model: a/b";
        assert!(styled(block, 1, ACCENT).is_empty());
        assert_eq!(styled(block, 1, TOOL), ["{{name}}"]);
        assert_eq!(styled(block, 2, ACCENT), ["model"]);
    }
}
