//! Changes to the text of a file that keep its comments and layout.
//!
//! Each edit is parsed again and compared with what was intended, so an unusual layout gives an error, never damage.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use super::{emit, outline};
use crate::suite::tree::{self, Kind, Node};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EditError {
    #[error("fix line {line} first: {message}")]
    Syntax { line: usize, message: String },
    #[error("there is no scenario `{0}` in this file")]
    NoScenario(String),
    #[error("there is already a scenario `{0}`")]
    Repeated(String),
    #[error("this cannot be changed without disturbing the rest of the file, perhaps for an anchor; edit it by hand")]
    Entangled,
}

/// What a node says, whatever its style.
pub fn meaning(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(meaning).collect(),
        Kind::Map(entries) => entries.iter().map(|[key, value]| (key.name(), meaning(value))).collect(),
        _ if node.is_null() => Value::Null,
        _ => node.name().into(),
    }
}

/// An item of a list that is being rearranged.
pub enum Item {
    /// With its present position.
    Kept(usize),
    New(Value),
}

pub struct Document<'t> {
    pub text: &'t str,
    pub root: Node<'t>,
}

impl<'t> Document<'t> {
    pub fn parse(text: &'t str) -> Result<Self, EditError> {
        let root = tree::parse(Path::new(""), text);
        Ok(Self {
            text,
            root: root.map_err(|problem| EditError::Syntax { line: problem.line, message: problem.message })?,
        })
    }

    /// Gives back `edited` if it says what this file says once `change` is made.
    pub fn confirm(&self, edited: String, change: impl FnOnce(&mut Value)) -> Result<String, EditError> {
        if !self.root.is_map() && !self.root.is_null() {
            return Err(EditError::Entangled);
        }
        let mut intended = meaning(&self.root);
        change(&mut intended);
        let is_right = Document::parse(&edited).is_ok_and(|file| meaning(&file.root) == intended);
        if is_right { Ok(edited) } else { Err(EditError::Entangled) }
    }

    pub fn scenarios(&self) -> &[Node<'t>] {
        self.root.get("scenarios").map_or(&[], Node::items)
    }

    pub fn find(&self, id: &str) -> Result<(&Node<'t>, usize), EditError> {
        let list = self.root.get("scenarios").filter(|list| list.is_list());
        list.zip(outline(self.text).position(id)).ok_or_else(|| EditError::NoScenario(id.into()))
    }

    pub fn is_flow(&self, node: &Node) -> bool {
        self.text[node.span.start..].starts_with(if node.is_map() { '{' } else { '[' })
    }

    pub fn is_json(&self) -> bool {
        self.is_flow(&self.root)
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |feed| feed + 1)
    }

    /// Just past the line feed.
    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |feed| at + feed + 1)
    }

    /// The indentation of the line that holds `at`.
    pub fn margin(&self, at: usize) -> &'t str {
        let line = &self.text[self.line_start(at)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// What stands before each key of a block mapping, whose first may share a line with a dash.
    fn indent(&self, map: &Node) -> String {
        let first = own_entries(map).next().map_or(map.span.start, |[key, _]| key.span.start);
        let lead = &self.text[self.line_start(first)..first];
        if lead.trim_matches([' ', '-']).is_empty() { " ".repeat(lead.len()) } else { self.margin(first).into() }
    }

    /// The same as its margin, if nothing else comes before `at` on its line.
    pub fn own_margin(&self, at: usize) -> Option<&'t str> {
        Some(self.margin(at)).filter(|margin| self.line_start(at) + margin.len() == at)
    }

    /// The start of the line with the dash of a list's item, which may stand alone above it.
    pub fn dash(&self, item: &Node) -> usize {
        let mut at = self.line_start(item.span.start);
        while at > 0 && !self.text[at..].trim_start_matches(' ').starts_with('-') {
            at = self.line_start(at - 1);
        }
        at
    }

    /// An item's whole lines, with the comments indented under it.
    pub fn block_lines(&self, item: &Node) -> Range<usize> {
        let (start, mut end) = (self.dash(item), self.line_end(item.span.end));
        let is_deeper = |at| self.margin(at).len() > self.margin(start).len();
        while end < self.text.len() && is_deeper(end) && self.text[end + self.margin(end).len()..].starts_with('#') {
            end = self.line_end(end);
        }
        start..end
    }

    pub fn replace(&self, span: Range<usize>, new: &str) -> String {
        let is_crlf = self.text.find('\n').is_some_and(|feed| self.text[..feed].ends_with('\r'));
        let new = new.replace("\r\n", "\n").replace('\n', if is_crlf { "\r\n" } else { "\n" });
        [&self.text[..span.start], &new, &self.text[span.end..]].concat()
    }

    /// This whole text, which holds only `node`, as a list's item `indent` columns in.
    pub fn as_item(&self, node: &Node, indent: usize) -> String {
        let margin = " ".repeat(indent);
        if self.is_flow(&self.root) || self.text.starts_with("---") {
            return format!("{margin}{}\n", emit::item(node, indent));
        }
        let first = if self.root.is_list() { self.dash(node) } else { self.line_start(node.span.start) };
        let (old, first_line) = (self.margin(first), self.text[..first].lines().count());
        let lines = self.text.trim_end().lines().enumerate().map(|(index, line)| {
            let lead = match index.cmp(&first_line) {
                std::cmp::Ordering::Equal if self.root.is_map() => "- ",
                std::cmp::Ordering::Greater if self.root.is_map() => "  ",
                _ => "",
            };
            let line = line.strip_prefix(old).unwrap_or(line);
            if line.is_empty() { "\n".into() } else { format!("{margin}{lead}{line}\n") }
        });
        lines.collect()
    }

    /// A file that sets its scenarios apart with blank lines gets one more.
    pub fn after_block(&self, item: &Node, new: &str) -> String {
        let end = self.block_lines(item).end;
        let is_spaced = self.scenarios().windows(2).next().is_some_and(|pair| {
            self.text[self.line_end(pair[0].span.end).min(self.dash(&pair[1]))..self.dash(&pair[1])]
                .lines()
                .any(str::is_empty)
        });
        let feeds = usize::from(!self.text[..end].ends_with('\n')) + usize::from(is_spaced);
        self.replace(end..end, &("\n".repeat(feeds) + new))
    }

    /// `node` in brackets, laid out like what starts at `neighbour`.
    pub fn flow(&self, node: &Node, neighbour: usize) -> String {
        if self.is_json() { emit::json(node, self.own_margin(neighbour)) } else { emit::flow(node) }
    }

    pub fn after_flow(&self, item: &Node, new: &str) -> String {
        self.after_comma(item.span.clone(), new)
    }

    pub fn after_comma(&self, last: Range<usize>, new: &str) -> String {
        let gap = self.gap_before(last.start);
        self.replace(last.end..last.end, &format!(",{gap}{new}"))
    }

    /// Removes `span` and one comma beside it.
    pub fn without_flow(&self, span: Range<usize>) -> String {
        let (before, after) = (self.text[..span.start].trim_end(), self.text[span.end..].trim_start());
        match (after.strip_prefix(','), before.strip_suffix(',')) {
            (Some(rest), _) => self.replace(span.start..self.text.len() - rest.trim_start().len(), ""),
            (None, Some(rest)) => self.replace(rest.len()..span.end, ""),
            (None, None) => self.replace(span, ""),
        }
    }

    pub fn set(&self, map: &Node, key: &str, value: &Node) -> String {
        if !self.is_flow(map) {
            return self.put(map, key, &emit::entry(key, value, self.indent(map).len()));
        }
        let entry = |neighbour| self.flow_entry(key, value, neighbour);
        match (own_entries(map).find(|[name, _]| name.name() == key), own_entries(map).last()) {
            (Some([key, old]), _) => self.replace(key.span.start..old.span.end, &entry(key.span.start)),
            (None, Some([key, last])) => self.after_comma(key.span.start..last.span.end, &entry(key.span.start)),
            (None, None) => self.replace(map.span.start + 1..map.span.start + 1, &entry(map.span.start + 1)),
        }
    }

    fn flow_entry(&self, key: &str, value: &Node, neighbour: usize) -> String {
        let name = if self.is_json() { json!(key).to_string() } else { emit::string(key, true) };
        format!("{name}: {}", self.flow(value, neighbour))
    }

    /// Adds an entry to `map` that is to stand before the key `next`.
    pub fn insert(&self, map: &Node, key: &str, value: &Node, next: &Node) -> String {
        let at = next.span.start;
        if self.is_flow(map) {
            return self.replace(at..at, &format!("{},{}", self.flow_entry(key, value, at), self.gap_before(at)));
        }
        let indent = self.indent(map);
        self.replace(at..at, &format!("{}\n{indent}", emit::entry(key, value, indent.len())))
    }

    pub fn remove(&self, map: &Node, [key, value]: &[Node; 2]) -> String {
        if self.is_flow(map) {
            return self.without_flow(key.span.start..value.span.end);
        }
        let end = self.line_end(value.span.end);
        match self.own_margin(key.span.start) {
            Some(_) => self.replace(self.line_start(key.span.start)..end, ""),
            // The next line moves up beside the dash.
            None => self.replace(key.span.start..end + self.margin(end).len(), ""),
        }
    }

    /// Makes `list`, which stands under `key` and is not empty, hold `items`. Comments above an item move with it.
    pub fn arrange(&self, [key, list]: &[Node; 2], items: &[Item]) -> String {
        let old = list.items();
        let (first, last) = (&old[0], &old[old.len() - 1]);
        if self.is_flow(list) {
            let piece = |item: &Item| match item {
                Item::Kept(at) => self.text[old[*at].span.clone()].into(),
                Item::New(value) => self.flow(&emit::node_of(value), first.span.start),
            };
            let separator = |at: usize| match old.get(at) {
                _ if at == 0 => String::new(),
                Some(next) => self.text[old[at - 1].span.end..next.span.start].into(),
                None => format!(",{}", self.gap_before(first.span.start)),
            };
            let pieces = items.iter().enumerate().map(|(at, item)| separator(at) + piece(item).as_str());
            return self.replace(first.span.start..last.span.end, &pieces.collect::<String>());
        }
        let (start, margin) = (self.line_end(key.span.end), self.margin(self.dash(first)));
        let piece = |item: &Item| match *item {
            Item::Kept(at) => {
                let from = at.checked_sub(1).map_or(start, |before| self.block_lines(&old[before]).end);
                let lines = &self.text[from..self.block_lines(&old[at]).end.max(from)];
                if lines.ends_with('\n') { lines.into() } else { format!("{lines}\n") }
            }
            Item::New(ref value) => format!("{margin}{}\n", emit::item(&emit::node_of(value), margin.len())),
        };
        self.replace(start..self.block_lines(last).end.max(start), &items.iter().map(piece).collect::<String>())
    }

    /// What parts the items in brackets, one of which starts at `at`.
    fn gap_before(&self, at: usize) -> String {
        self.own_margin(at).map_or(" ".into(), |margin| format!("\n{margin}"))
    }

    /// Writes `entry` over that of `key` in a block mapping, or else after the mapping's last.
    pub fn put(&self, map: &Node, key: &str, entry: &str) -> String {
        let Some([key, old]) = own_entries(map).find(|[name, _]| name.name() == key) else {
            let end = if map.is_null() { self.text.len() } else { self.line_end(map.span.end) };
            let feed = if end == 0 || self.text[..end].ends_with('\n') { "" } else { "\n" };
            return self.replace(end..end, &format!("{feed}{}{entry}\n", self.indent(map)));
        };
        // A comment after the old value moves up to the key's line, where a block of text cannot swallow it.
        let comment = self.text[old.span.end..self.line_end(old.span.end)].trim_end_matches(['\r', '\n']);
        let (first, rest) = entry.split_at(entry.find('\n').unwrap_or(entry.len()));
        self.replace(key.span.start..old.span.end + comment.len(), &format!("{first}{}{rest}", comment.trim_end()))
    }
}

/// Those that are written inside the mapping, not merged into it.
fn own_entries<'n, 't>(map: &'n Node<'t>) -> impl Iterator<Item = &'n [Node<'t>; 2]> {
    map.entries().iter().filter(|[key, _]| map.span.contains(&key.span.start))
}
