//! Where a request to the API is held to more than a file is. A test keeps these rules as strict as the published schema.

use super::reader::{Fields, Reader};
use crate::suite::Suite;
use crate::suite::tree::Node;

/// A file may give one item in place of these lists.
const LISTS: [&str; 11] = [
    "goals",
    "scenarios",
    "turns",
    "rubric",
    "expected_tool_calls",
    "forbidden_tool_calls",
    "calls",
    "call_order",
    "must_contain",
    "must_not_contain",
    "must_contain_any",
];
/// A file may give a list in place of these.
const SINGLES: [&str; 13] = [
    "role",
    "scenario",
    "title",
    "situation",
    "objective",
    "name",
    "language",
    "key",
    "label",
    "reply_json",
    "max_words",
    "max_latency_ms",
    "max_cost_cents",
];
/// A body that is saved as a file may leave these unused with `{}`.
const NEVER_EMPTY: [&str; 6] =
    ["must_match", "must_not_match", "trajectory", "max_words", "max_latency_ms", "max_cost_cents"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestKind {
    DryRun,
    Simulation,
}

impl Reader<'_> {
    /// `value` stands under the key `name`.
    pub fn check_request_field(self, name: &str, value: &Node) {
        let is_bare_map = value.is_map() && value.entries().is_empty();
        let lists_trajectories = value.is_list() && value.items().iter().any(|item| item.get("calls").is_some());
        if LISTS.contains(&name) && !value.is_list() && !value.is_null() {
            self.expected::<()>(value, "a list", "");
        } else if (SINGLES.contains(&name) && value.is_list()) || (name == "trajectory" && lists_trajectories) {
            self.expected::<()>(value, "one value", "");
        } else if is_bare_map && NEVER_EMPTY.contains(&name) {
            self.report(value, format!("`{name}` is empty"), "fill it in, or send null");
        }
    }

    /// Each endpoint takes one kind of scenario. `suite` is what was read from `fields`.
    pub fn check_request(self, kind: RequestKind, fields: &Fields, suite: &Suite) {
        let (key, needed) = match kind {
            RequestKind::DryRun => ("scenario", &["turns"][..]),
            RequestKind::Simulation => ("scenarios", &["title", "persona", "situation", "objective"][..]),
        };
        let Some(given) = fields.get(key) else { return self.missing(self.root, "this request", key, "") };
        for scenario in given.items() {
            for key in needed.iter().filter(|key| scenario.get(key).is_none_or(|value| value.items().is_empty())) {
                self.missing(scenario, "this scenario", key, "");
            }
        }
        let has_persona = suite.scenarios.iter().any(|scenario| scenario.persona.is_some());
        if kind == RequestKind::DryRun && (suite.conversations() > 1 || has_persona) {
            self.report(given, "a dry run is one scripted conversation: no persona, cases or repeats", "");
        }
    }
}
