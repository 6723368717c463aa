//! Edits to the text of a file that keep its comments and layout.
//!
//! Each edit is parsed again and compared with what was intended, so an unusual layout gives an error, never damage.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use super::outline::{agent_of, id_of, position};
use super::{emit, outline, values};
use crate::suite::tree::{self, Kind, Node};
use crate::suite::{Agent, Tool};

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

/// Adds one scenario, given as a YAML mapping or a list of one, to the end of a suite in the suite's own style.
pub fn append_scenario(text: &str, scenario: &str) -> Result<String, EditError> {
    let (file, given) = (File::parse(text)?, File::parse(scenario)?);
    let ([new], None) = (given.root.items(), file.root.get("scenario")) else { return Err(EditError::Entangled) };
    if file.scenarios().iter().any(|other| id_of(other) == id_of(new)) {
        return Err(EditError::Repeated(id_of(new).into()));
    }
    let edited = match (file.root.get("scenarios"), file.scenarios().last()) {
        (Some(list), Some(last)) if file.is_flow(list) => file.after_flow(last, &file.flow(new, last.span.start)),
        (_, Some(last)) => file.after_block(last, &given.as_item(new, file.margin(file.dash(last)).len())),
        _ if file.is_flow(&file.root) => {
            let list = Node { kind: Kind::List([new.clone()].into()), span: 0..0 };
            file.set(&file.root, "scenarios", &list)
        }
        _ => {
            let item = given.as_item(new, file.margin(file.root.span.start).len() + 2);
            file.put(&file.root, "scenarios", format!("scenarios:\n{item}").trim_end())
        }
    };
    file.confirm(edited, |root| {
        root["scenarios"] = file.scenarios().iter().chain([new]).map(meaning).collect();
    })
}

/// Puts a copy after the scenario, and returns the text and the copy's id.
pub fn duplicate_scenario(text: &str, id: &str) -> Result<(String, String), EditError> {
    let file = File::parse(text)?;
    let (list, index) = file.find(id)?;
    let node = &list.items()[index];
    let new_id = outline(text).unused_id(id_of(node));
    let span = if file.is_flow(list) { node.span.clone() } else { file.block_lines(node) };
    let old = node.get("id").map(|id| &id.span).filter(|id| span.contains(&id.start)).ok_or(EditError::Entangled)?;
    let written = if file.is_json() { json!(new_id).to_string() } else { emit::string(&new_id, true) };
    let copy = format!("{}{written}{}", &text[span.start..old.start], &text[old.end..span.end]);
    let edited = if file.is_flow(list) { file.after_flow(node, &copy) } else { file.after_block(node, &copy) };
    let edited = file.confirm(edited, |root| {
        let mut copy = meaning(node);
        copy["id"] = new_id.as_str().into();
        root["scenarios"].as_array_mut().into_iter().for_each(|all| all.insert(index + 1, copy.take()));
    })?;
    Ok((edited, new_id))
}

/// Given a case, it removes the whole scenario.
pub fn delete_scenario(text: &str, id: &str) -> Result<String, EditError> {
    let file = File::parse(text)?;
    let (list, index) = file.find(id)?;
    let node = &list.items()[index];
    let edited = if file.is_flow(list) {
        file.without_flow(node.span.clone())
    } else {
        let lines = file.block_lines(node);
        let is_spaced = text[..lines.start].trim_end_matches(['\r', '\n']).len() + 1 < lines.start
            && text[..lines.start].lines().next_back() == Some("")
            && text[lines.end..].lines().next().is_none_or(str::is_empty);
        let start = if is_spaced { file.line_start(lines.start - 1) } else { lines.start };
        file.replace(start..lines.end, "")
    };
    file.confirm(edited, |root| {
        root["scenarios"].as_array_mut().into_iter().for_each(|all| _ = all.remove(index));
        if list.items().len() == 1 && !file.is_flow(list) {
            root["scenarios"] = Value::Null;
        }
    })
}

/// Sets a key of the inline agent if there is one, and otherwise of the file. `None` removes the key.
pub fn set_agent_value(text: &str, key: &str, value: Option<&Value>) -> Result<String, EditError> {
    let file = File::parse(text)?;
    let agent = agent_of(&file.root);
    let written = agent.entry(key).map_or(key, |[written, _]| written.name());
    let edited = match (value, agent.entry(key)) {
        (Some(value), _) => file.set(agent, written, &emit::node_of(value)),
        (None, Some([key, old])) if file.is_flow(agent) => file.without_flow(key.span.start..old.span.end),
        (None, Some([key, old])) => file.replace(file.line_start(key.span.start)..file.line_end(old.span.end), ""),
        (None, None) => text.into(),
    };
    file.confirm(edited, |root| {
        let holder = if std::ptr::eq(agent, &file.root) { root } else { &mut root["agent"] };
        match value {
            Some(value) => holder[written] = meaning(&emit::node_of(value)),
            None => _ = holder.as_object_mut().map(|map| map.remove(written)),
        }
    })
}

/// Edits the file that defines `current` to give it the model, parameters, variables, tools and prompt of `wanted`.
///
/// Tools keep their present mocks. A prompt that has a file of its own is left for the caller to save there.
pub fn restore_agent(text: &str, current: &Agent, wanted: &Agent) -> Result<String, EditError> {
    let keep_test = |tool: &Tool| match current.tool(&tool.name) {
        Some(now) => Tool { mock: now.mock.clone(), live: now.live.clone(), read_only: now.read_only, ..tool.clone() },
        None => tool.clone(),
    };
    let tools: Vec<Tool> = wanted.tools.iter().map(keep_test).collect();
    let tools_differ = tools != current.tools;
    let changes = [
        ("model", current.model().and(wanted.model()).is_some() && current.kind != wanted.kind, json!(wanted.model())),
        ("prompt", current.prompt_file.is_none() && current.prompt != wanted.prompt, json!(wanted.prompt)),
        ("params", current.params != wanted.params, json!(wanted.params)),
        ("vars", current.vars != wanted.vars, json!(wanted.vars)),
        ("tools", tools_differ, tools.iter().map(values::tool).collect()),
        ("tools_file", tools_differ, json!([])),
    ];
    changes.iter().filter(|(_, differs, _)| *differs).try_fold(text.to_owned(), |text, (key, _, value)| {
        set_agent_value(&text, key, Some(value).filter(|value| **value != json!({}) && **value != json!([])))
    })
}

/// What a node says, whatever its style.
fn meaning(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(meaning).collect(),
        Kind::Map(entries) => entries.iter().map(|[key, value]| (key.name(), meaning(value))).collect(),
        _ if node.is_null() => Value::Null,
        _ => node.name().into(),
    }
}

struct File<'t> {
    text: &'t str,
    root: Node<'t>,
}

impl<'t> File<'t> {
    fn parse(text: &'t str) -> Result<Self, EditError> {
        let root = tree::parse(Path::new(""), text);
        Ok(Self {
            text,
            root: root.map_err(|problem| EditError::Syntax { line: problem.line, message: problem.message })?,
        })
    }

    /// Gives back `edited` if it says what this file says once `change` is made.
    fn confirm(&self, edited: String, change: impl FnOnce(&mut Value)) -> Result<String, EditError> {
        if !self.root.is_map() && !self.root.is_null() {
            return Err(EditError::Entangled);
        }
        let mut intended = meaning(&self.root);
        change(&mut intended);
        let is_right = File::parse(&edited).is_ok_and(|file| meaning(&file.root) == intended);
        if is_right { Ok(edited) } else { Err(EditError::Entangled) }
    }

    fn scenarios(&self) -> &[Node<'t>] {
        self.root.get("scenarios").map_or(&[], Node::items)
    }

    fn find(&self, id: &str) -> Result<(&Node<'t>, usize), EditError> {
        let list = self.root.get("scenarios").filter(|list| list.is_list());
        list.zip(position(self.scenarios().iter().map(id_of), id)).ok_or_else(|| EditError::NoScenario(id.into()))
    }

    fn is_flow(&self, node: &Node) -> bool {
        self.text[node.span.start..].starts_with(if node.is_map() { '{' } else { '[' })
    }

    fn is_json(&self) -> bool {
        self.is_flow(&self.root)
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |feed| feed + 1)
    }

    /// Just past the line feed.
    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |feed| at + feed + 1)
    }

    /// The indentation of the line that holds `at`.
    fn margin(&self, at: usize) -> &'t str {
        let line = &self.text[self.line_start(at)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// The same, if nothing else comes before `at` on its line.
    fn own_margin(&self, at: usize) -> Option<&'t str> {
        Some(self.margin(at)).filter(|margin| self.line_start(at) + margin.len() == at)
    }

    /// The start of the line with the dash of a list's item, which may stand alone above it.
    fn dash(&self, item: &Node) -> usize {
        let mut at = self.line_start(item.span.start);
        while at > 0 && !self.text[at..].trim_start_matches(' ').starts_with('-') {
            at = self.line_start(at - 1);
        }
        at
    }

    /// An item's whole lines, with the comments indented under it.
    fn block_lines(&self, item: &Node) -> Range<usize> {
        let (start, mut end) = (self.dash(item), self.line_end(item.span.end));
        let is_deeper = |at| self.margin(at).len() > self.margin(start).len();
        while end < self.text.len() && is_deeper(end) && self.text[end + self.margin(end).len()..].starts_with('#') {
            end = self.line_end(end);
        }
        start..end
    }

    fn replace(&self, span: Range<usize>, new: &str) -> String {
        let is_crlf = self.text.find('\n').is_some_and(|feed| self.text[..feed].ends_with('\r'));
        let new = new.replace("\r\n", "\n").replace('\n', if is_crlf { "\r\n" } else { "\n" });
        [&self.text[..span.start], &new, &self.text[span.end..]].concat()
    }

    /// This whole text, which holds only `node`, as a list's item `indent` columns in.
    fn as_item(&self, node: &Node, indent: usize) -> String {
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
    fn after_block(&self, item: &Node, new: &str) -> String {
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
    fn flow(&self, node: &Node, neighbour: usize) -> String {
        if self.is_json() { emit::json(node, self.own_margin(neighbour)) } else { emit::flow(node) }
    }

    fn after_flow(&self, item: &Node, new: &str) -> String {
        self.after_comma(item.span.clone(), new)
    }

    fn after_comma(&self, last: Range<usize>, new: &str) -> String {
        let gap = self.own_margin(last.start).map_or(" ".into(), |margin| format!("\n{margin}"));
        self.replace(last.end..last.end, &format!(",{gap}{new}"))
    }

    /// Removes `span` and one comma beside it.
    fn without_flow(&self, span: Range<usize>) -> String {
        let (before, after) = (self.text[..span.start].trim_end(), self.text[span.end..].trim_start());
        match (after.strip_prefix(','), before.strip_suffix(',')) {
            (Some(rest), _) => self.replace(span.start..self.text.len() - rest.trim_start().len(), ""),
            (None, Some(rest)) => self.replace(rest.len()..span.end, ""),
            (None, None) => self.replace(span, ""),
        }
    }

    fn set(&self, map: &Node, key: &str, value: &Node) -> String {
        if !self.is_flow(map) {
            return self.put(map, key, &emit::entry(key, value, self.margin(map.span.start).len()));
        }
        let name = if self.is_json() { json!(key).to_string() } else { key.into() };
        let entry = |neighbour| format!("{name}: {}", self.flow(value, neighbour));
        match (own_entries(map).find(|[name, _]| name.name() == key), own_entries(map).last()) {
            (Some([key, old]), _) => self.replace(key.span.start..old.span.end, &entry(key.span.start)),
            (None, Some([key, last])) => self.after_comma(key.span.start..last.span.end, &entry(key.span.start)),
            (None, None) => self.replace(map.span.start + 1..map.span.start + 1, &entry(map.span.start + 1)),
        }
    }

    /// Writes `entry` over that of `key` in a block mapping, or else after the mapping's last.
    fn put(&self, map: &Node, key: &str, entry: &str) -> String {
        let Some([key, old]) = own_entries(map).find(|[name, _]| name.name() == key) else {
            let end = if map.is_null() { self.text.len() } else { self.line_end(map.span.end) };
            let feed = if end == 0 || self.text[..end].ends_with('\n') { "" } else { "\n" };
            return self.replace(end..end, &format!("{feed}{}{entry}\n", self.margin(map.span.start)));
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
