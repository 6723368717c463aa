//! What is wrong with a file, and where.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Problem {
    pub path: PathBuf,
    /// From 1. It is 0 when the problem is with the file as a whole.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// In characters, within the line.
    pub length: usize,
    pub message: String,
    pub help: Option<String>,
    /// Such as `scenarios[0].persona.name`.
    pub field: String,
    /// The file can be used as it is.
    pub is_warning: bool,
    /// The line, or the part of a long line around the problem, safe to print.
    excerpt: String,
    marked: Range<usize>,
}

/// Everything found wrong, in the order of the file. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Problems(pub Vec<Problem>);

impl Problem {
    pub(super) fn in_file(path: &Path, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), ..Self::default() }
    }

    /// A problem with the bytes `span` of `text`.
    pub(super) fn at(path: &Path, text: &str, span: Range<usize>, message: impl Into<String>) -> Self {
        const CONTEXT: usize = 160;
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |at| start + at);
        let end = text.floor_char_boundary(span.end.clamp(start, line_end));
        let shown_end = text.floor_char_boundary(end.min(start + CONTEXT));
        let before = printable(&text[text.floor_char_boundary(start.saturating_sub(CONTEXT).max(line_start))..start]);
        let marked = printable(&text[start..shown_end]);
        let after = printable(&text[shown_end..text.floor_char_boundary(line_end.min(shown_end + CONTEXT))]);
        Self {
            line: line_number(text, start),
            column: text[line_start..start].chars().count() + 1,
            length: text[start..end].chars().count().max(1),
            excerpt: format!("{before}{marked}{after}"),
            marked: before.len()..before.len() + marked.len(),
            ..Self::in_file(path, message)
        }
    }

    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()).filter(|help| !help.is_empty()), ..self }
    }
}

/// The line, from 1, that holds the byte at `offset`.
pub(super) fn line_number(text: &str, offset: usize) -> usize {
    text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count() + 1
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = printable(&self.path.to_string_lossy()).into_owned();
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let group = Group::with_title(level.primary_title(printable(&self.message)));
        let group = if self.line == 0 {
            group.element(Origin::path(path))
        } else {
            let mark = AnnotationKind::Primary.span(self.marked.clone());
            group.element(Snippet::source(&self.excerpt).path(path).line_start(self.line).annotation(mark))
        };
        let help = self.help.as_deref().map(|help| Level::HELP.message(printable(help)));
        // The renderer counts columns in the excerpt, which may be only part of the line.
        let shown = format!(":{}:{}\n", self.line, self.excerpt[..self.marked.start].chars().count() + 1);
        let real = format!(":{}:{}\n", self.line, self.column);
        f.write_str(&Renderer::plain().render(&[group.elements(help)]).replacen(&shown, &real, 1))
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Problems {}

impl std::ops::Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}
