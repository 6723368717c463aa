//! YAML or JSON as a tree that remembers where each value stands and how it was spelt.
//!
//! Scalars stay text until a reader knows what is expected, which is what keeps `no` and `00123` intact.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use heck::ToLowerCamelCase;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle};

use super::Problem;
use super::problem::line_number;
use crate::text::excerpt;

const MAX_DEPTH: usize = 64;
/// Counted with aliases expanded.
const MAX_VALUES: usize = 4_000_000;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub kind: Kind<'a>,
    /// An alias has its own place, and its children have those of the anchor's.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Kind<'a> {
    /// Unquoted, so it may be a number, a boolean or nothing.
    Plain(Cow<'a, str>),
    Quoted(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    /// Keys are scalars. Entries merged in with `<<` come last.
    Map(Rc<[[Node<'a>; 2]]>),
}

impl<'a> Node<'a> {
    pub fn scalar(&self) -> Option<&str> {
        match &self.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn plain(&self) -> Option<&str> {
        match &self.kind {
            Kind::Plain(text) => Some(text),
            _ => None,
        }
    }

    /// A key's text.
    pub fn name(&self) -> &str {
        self.scalar().unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    /// A list's items. Any other value is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> &[[Self; 2]] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, snake_case: &str) -> Option<&[Self; 2]> {
        self.entries().iter().find(|[key, _]| spells(key.name(), snake_case))
    }

    pub fn get(&self, snake_case: &str) -> Option<&Self> {
        self.entry(snake_case).map(|[_, value]| value)
    }

    fn moved_by(&self, bytes: usize) -> Self {
        let kind = match &self.kind {
            Kind::List(items) => Kind::List(items.iter().map(|item| item.moved_by(bytes)).collect()),
            Kind::Map(entries) => {
                Kind::Map(entries.iter().map(|entry| entry.each_ref().map(|it| it.moved_by(bytes))).collect())
            }
            scalar => scalar.clone(),
        };
        Self { kind, span: self.span.start + bytes..self.span.end + bytes }
    }

    /// The way from here to `target`, such as `.scenarios[0].id`.
    pub fn path_to(&self, target: &Self) -> Option<String> {
        let holds = |node: &Self| node.span.start <= target.span.start && target.span.end <= node.span.end;
        match &self.kind {
            _ if std::ptr::eq(self, target) => Some(String::new()),
            Kind::List(items) if holds(self) => {
                items.iter().enumerate().find_map(|(index, item)| Some(format!("[{index}]{}", item.path_to(target)?)))
            }
            Kind::Map(entries) if holds(self) => entries.iter().find_map(|[key, value]| {
                let rest = key.path_to(target).or_else(|| value.path_to(target))?;
                Some(format!(".{}{rest}", key.name()))
            }),
            _ => None,
        }
    }
}

/// Whether `written` is this key in snake_case or camelCase.
pub fn spells(written: &str, snake_case: &str) -> bool {
    // Most keys are told apart without spelling anything out.
    let may_be = written.len() < snake_case.len() && written.bytes().next() == snake_case.bytes().next();
    written == snake_case
        || (may_be && written.contains(char::is_uppercase) && written == snake_case.to_lower_camel_case())
}

/// An empty file gives a null node.
pub fn parse<'a>(path: &Path, text: &'a str) -> Result<Node<'a>, Box<Problem>> {
    let mut builder = Builder { path, text, nodes: Vec::new(), open: Vec::new(), anchors: HashMap::new(), values: 0 };
    // YAML would read such a comment as text, and stumble further on.
    if text.starts_with("//") || text.starts_with("/*") {
        return Err(builder.problem(0..2, "JSON has no comments", "remove it"));
    }
    let options = granit_parser::options! { emit_comments: false };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| syntax_problem(path, text, &error))?;
        builder.take(event, span)?;
    }
    let mut documents = std::mem::take(&mut builder.nodes).into_iter().filter(|node| !node.is_null());
    let root = documents.next().unwrap_or(Node { kind: Kind::Plain("".into()), span: 0..0 });
    match documents.next() {
        Some(second) => Err(builder.problem(second.span, "a second document starts here", "remove the `---` above")),
        None => Ok(root),
    }
}

/// As [`parse`], but JSON Lines give a list.
pub fn parse_records<'a>(path: &Path, text: &'a str) -> Result<Node<'a>, Box<Problem>> {
    let filled = || text.split_inclusive(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let is_whole =
        |line: &str| line.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
    if filled().nth(1).is_none() || !filled().next().is_some_and(is_whole) {
        return parse(path, text);
    }
    let record = |line: &'a str| {
        let start = line.as_ptr() as usize - text.as_ptr() as usize;
        parse(path, line).map(|node| node.moved_by(start)).map_err(|problem| {
            let at = start + line.char_indices().nth(problem.column.saturating_sub(1)).map_or(0, |(at, _)| at);
            Problem::at(path, text, at..at + 1, problem.message).with_help(problem.help.unwrap_or_default()).into()
        })
    };
    Ok(Node { kind: Kind::List(filled().map(record).collect::<Result<_, Box<Problem>>>()?), span: 0..text.len() })
}

struct Builder<'a, 'p> {
    path: &'p Path,
    text: &'a str,
    /// The finished children of every open collection.
    nodes: Vec<Node<'a>>,
    open: Vec<Open>,
    /// Each anchor's node, with how many values it holds and how deep it is.
    anchors: HashMap<usize, (Node<'a>, usize, usize)>,
    values: usize,
}

struct Open {
    start: usize,
    is_flow: bool,
    is_map: bool,
    anchor: usize,
    first_child: usize,
    values_before: usize,
    depth: usize,
}

impl<'a> Builder<'a, '_> {
    fn take(&mut self, event: Event<'a>, place: Span) -> Result<(), Box<Problem>> {
        let span = place.byte_range().unwrap_or_default();
        if let Some(tag) = event.tag().filter(|tag| tag.is_custom()) {
            let span = place.tag_span().and_then(|tag| tag.byte_range()).unwrap_or(span);
            let message = format!("`{}` is read as a YAML tag", excerpt(&tag.original(), 40));
            return Err(self.problem(span, message, "put text that starts with `!` in quotes"));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let node = match style {
                    ScalarStyle::Plain { .. }
                        if value.is_empty() || (value == "~" && &self.text[span.clone()] != "~") =>
                    {
                        let at = self.place_of_nothing(span.start);
                        Node { kind: Kind::Plain("".into()), span: at..at }
                    }
                    ScalarStyle::Plain { .. } if !is_text => Node { kind: Kind::Plain(value), span },
                    _ => {
                        // A block of text is reported with the blank space after it, which only `|+` keeps.
                        let blank: &[char] = if value.ends_with("\n\n") { &[' '] } else { &[' ', '\r', '\n'] };
                        let before = self.text[..span.end].trim_end_matches(blank);
                        let end = before.strip_suffix('\n').unwrap_or(before).len();
                        Node { kind: Kind::Quoted(value), span: span.start.min(end)..end }
                    }
                };
                self.add(node, anchor_id, self.values, 1, 0)
            }
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id).cloned() {
                Some((node, values, depth)) => self.add(Node { span, ..node }, 0, self.values, values, depth),
                None => Err(self.problem(span, "this alias refers to itself", "")),
            },
            Event::SequenceStart { style, anchor_id, .. } | Event::MappingStart { style, anchor_id, .. } => {
                self.open.push(Open {
                    start: span.start,
                    is_flow: style == StructureStyle::Flow,
                    is_map: matches!(event, Event::MappingStart { .. }),
                    anchor: anchor_id,
                    first_child: self.nodes.len(),
                    values_before: self.values,
                    depth: 0,
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(span),
            _ => Ok(()),
        }
    }

    fn add(
        &mut self,
        node: Node<'a>,
        anchor: usize,
        before: usize,
        new: usize,
        depth: usize,
    ) -> Result<(), Box<Problem>> {
        self.values += new;
        if self.values > MAX_VALUES {
            let message = "the file holds over 4 million values, counting what aliases repeat";
            return Err(self.problem(node.span, message, "split it into several files"));
        }
        if self.open.len() + depth > MAX_DEPTH {
            return Err(self.problem(node.span, too_deep(), ""));
        }
        if let Some(parent) = self.open.last_mut() {
            parent.depth = parent.depth.max(depth);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.values - before, depth));
        }
        self.nodes.push(node);
        Ok(())
    }

    fn close(&mut self, closer: Range<usize>) -> Result<(), Box<Problem>> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let last = self.nodes[open.first_child..].iter().map(|node| node.span.end).max().unwrap_or(open.start);
        let has_bracket = open.is_flow && self.text[closer.start..].starts_with(if open.is_map { '}' } else { ']' });
        let span = open.start..if has_bracket { closer.start + 1 } else { last }.max(open.start);
        let kind = if !open.is_map {
            Kind::List(self.nodes.drain(open.first_child..).collect())
        } else if is_variable(&self.text[span.clone()]) {
            self.nodes.truncate(open.first_child);
            Kind::Quoted(self.text[span.clone()].into())
        } else {
            let count = (self.nodes.len() - open.first_child) / 2;
            let mut children = self.nodes.drain(open.first_child..);
            let mut entries = Vec::with_capacity(count);
            while let (Some(key), Some(value)) = (children.next(), children.next()) {
                entries.push([key, value]);
            }
            drop(children);
            Kind::Map(self.resolve_keys(entries)?.into())
        };
        self.add(Node { kind, span }, open.anchor, open.values_before, 1, open.depth + 1)
    }

    /// A value that was left out stands just after its colon or dash, not at whatever comes next.
    fn place_of_nothing(&self, reported: usize) -> usize {
        let is_value =
            self.open.last().is_some_and(|open| open.is_map && (self.nodes.len() - open.first_child) % 2 == 1);
        match self.nodes.last().filter(|_| is_value) {
            Some(key) => match self.text[key.span.end..].trim_start().strip_prefix(':') {
                Some(rest) => self.text.len() - rest.len(),
                None => key.span.end,
            },
            None => self.text[..reported].rfind(['-', '\n']).map_or(reported, |at| at + 1),
        }
    }

    /// Refuses repeated keys and applies `<<`.
    fn resolve_keys(&self, mut entries: Vec<[Node<'a>; 2]>) -> Result<Vec<[Node<'a>; 2]>, Box<Problem>> {
        let is_merge = |key: &Node| key.plain() == Some("<<");
        let mut seen = HashSet::new();
        for (index, [key, _]) in entries.iter().enumerate() {
            let Some(name) = key.scalar() else {
                return Err(self.problem(key.span.clone(), "a key must be text", QUOTE_BRACES));
            };
            // Hashing pays only for long mappings.
            let may_repeat = !is_merge(key) && (entries.len() < 16 || !seen.insert(name));
            let earlier = may_repeat.then(|| entries[..index].iter().find(|[other, _]| other.name() == name));
            if let Some([first, _]) = earlier.flatten() {
                let help = format!("it is first given on line {}; keep one", line_number(self.text, first.span.start));
                return Err(self.problem(key.span.clone(), format!("`{}` is repeated", excerpt(name, 60)), help));
            }
        }
        let merges: Vec<_> = entries.extract_if(.., |[key, _]| is_merge(key)).collect();
        if !merges.is_empty() {
            let mut taken: HashSet<String> = entries.iter().map(|[key, _]| key.name().into()).collect();
            for source in merges.iter().flat_map(|[_, sources]| sources.items()) {
                if !source.is_map() {
                    return Err(self.problem(source.span.clone(), "`<<` merges mappings only", "write `<<: *name`"));
                }
                entries.extend(source.entries().iter().filter(|[key, _]| taken.insert(key.name().into())).cloned());
            }
        }
        Ok(entries)
    }

    fn problem(&self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Box<Problem> {
        Problem::at(self.path, self.text, span, message).with_help(help).into()
    }
}

const QUOTE_BRACES: &str = "put text with braces in quotes: \"{{name}} is here\"";

fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} deep")
}

/// YAML reads an unquoted `{{name}}` as a mapping inside a mapping, which nobody means.
fn is_variable(source: &str) -> bool {
    let name = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    name.is_some_and(|name| !name.contains(['{', '}', ':', ',', '\n']))
}

fn syntax_problem(path: &Path, text: &str, error: &ScanError) -> Problem {
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let line_start = text[..at].rfind('\n').map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let indentation = &line[..line.len() - line.trim_start().len()];
    let is_json = text.trim_start().starts_with(['{', '[']);
    if let Some(odd) = indentation.find(|c| c != ' ').filter(|_| !is_json) {
        let what = if indentation[odd..].starts_with('\t') { "a tab" } else { "a no-break or other special space" };
        let at = line_start + odd;
        return Problem::at(path, text, at..at + 1, format!("this line is indented with {what}"))
            .with_help("YAML is indented with plain spaces");
    }
    // The parser may notice these two only some lines later.
    let so_far = &text[..line_start + line.len()];
    if let Some(at) = so_far.find(":\u{a0}").filter(|_| !is_json) {
        return Problem::at(path, text, at..at + 3, "a no-break space follows this colon")
            .with_help("type a plain space");
    }
    if text.starts_with("```") {
        return Problem::at(path, text, 0..3, "this is a Markdown code fence")
            .with_help("remove the first and last lines");
    }
    let help = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return Problem::at(path, text, at..at + 1, too_deep()),
        _ if line.starts_with("<<<<<<<") || text.contains("\n<<<<<<< ") => {
            "the file holds an unresolved merge conflict"
        }
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape if is_json => {
            "write each backslash twice"
        }
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            "put text with backslashes in single quotes: '\\d+'"
        }
        _ if is_json => "look for a missing comma, quote or bracket here or just before",
        _ if line.contains("{{") => QUOTE_BRACES,
        ErrorKind::MappingValueNotAllowed => "put text that holds `: ` in quotes, or line this key up with the others",
        ErrorKind::UnknownAnchor => "put text that starts with `*` in quotes, or define the anchor above",
        ErrorKind::InvalidTrailingSingleQuotedScalar | ErrorKind::InvalidTrailingDoubleQuotedScalar => {
            "quote the whole text; inside single quotes, write an apostrophe twice"
        }
        _ => "check the indentation here, and put text with punctuation in quotes",
    };
    Problem::at(path, text, at..at + 1, error.info()).with_help(help)
}
