//! Which lines of a file hold what.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::suite::tree::{self, Node};

/// Lines count from 0, and a range leaves out its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    /// Each id as it is written, in the order of the file.
    pub scenarios: Vec<(String, Range<usize>)>,
    /// The names of the cases of each of `scenarios`, unless another file holds them.
    cases: Vec<Option<Arc<[String]>>>,
    /// An inline agent.
    pub agent: Option<Range<usize>>,
    /// In an agent file or an inline agent.
    pub prompt: Option<Range<usize>>,
    pub tools: Option<Range<usize>>,
}

/// Text that does not parse has an empty outline.
pub fn outline(text: &str) -> Outline {
    let Ok(root) = tree::parse(Path::new(""), text) else { return Outline::default() };
    let line_feeds: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |offset| line_feeds.partition_point(|&at| at < offset);
    let lines = |start, end| line(start)..line(end) + 1;
    let entry_lines = |[key, value]: &[Node; 2]| lines(key.span.start, value.span.end);
    let scenarios = root.get("scenarios").or(root.get("scenario")).map_or(&[][..], Node::items).iter();
    let agent = agent_of(&root);
    let cases_of = |node: &Node| -> Option<Option<Arc<[String]>>> {
        if node.get("cases_file").is_some() {
            return Some(None);
        }
        let cases = node.get("cases").filter(|cases| !cases.is_null())?;
        Some(Some(cases.entries().iter().map(|[name, _]| name.name().into()).collect()))
    };
    let shared = root.get("defaults").and_then(cases_of).unwrap_or_else(|| Some(Arc::default()));
    Outline {
        cases: scenarios.clone().map(|node| cases_of(node).unwrap_or_else(|| shared.clone())).collect(),
        scenarios: scenarios.map(|node| (id_of(node).into(), lines(node.span.start, node.span.end))).collect(),
        agent: root.entry("agent").filter(|[_, value]| value.is_map()).map(entry_lines),
        prompt: agent.entry("prompt").map(entry_lines),
        tools: agent.entry("tools").map(entry_lines),
    }
}

impl Outline {
    /// A case, `id/name`, has the lines of its scenario.
    pub fn scenario(&self, id: &str) -> Option<Range<usize>> {
        self.position(id).map(|index| self.scenarios[index].1.clone())
    }

    /// Of the scenario with this id, or else of the one that has it as a case.
    pub(super) fn position(&self, wanted: &str) -> Option<usize> {
        let ids = || self.scenarios.iter().map(|(id, _)| id.as_str());
        let has_case = |(id, cases): (&str, &Option<Arc<[String]>>)| {
            let name = wanted.strip_prefix(id).and_then(|rest| rest.strip_prefix('/'));
            name.is_some_and(|name| cases.as_ref().is_none_or(|cases| cases.iter().any(|case| case == name)))
        };
        ids().position(|id| id == wanted).or_else(|| ids().zip(&self.cases).position(has_case))
    }

    pub fn scenario_at(&self, line: usize) -> Option<&str> {
        self.scenarios.iter().find(|(_, lines)| lines.contains(&line)).map(|(id, _)| id.as_str())
    }

    /// `wanted`, or else the first of `wanted-2`, `wanted-3`… that no scenario has.
    pub fn unused_id(&self, wanted: &str) -> String {
        let numbered = (2..self.scenarios.len() + 2).map(|number| format!("{wanted}-{number}"));
        let mut choices = std::iter::once(wanted.to_owned()).chain(numbered);
        choices.find(|choice| self.scenarios.iter().all(|(id, _)| id != choice)).unwrap_or_default()
    }
}

pub(super) fn agent_of<'n>(root: &'n Node<'n>) -> &'n Node<'n> {
    root.get("agent").filter(|agent| agent.is_map()).unwrap_or(root)
}

pub(super) fn id_of<'n>(scenario: &'n Node) -> &'n str {
    scenario.get("id").map_or("dry-run", |id| id.name().trim())
}
