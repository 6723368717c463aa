//! What changed between two versions of an agent.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::diff::{Differ, Line, WordDiff};
use crate::secrets;
use crate::suite::{Agent, AgentKind, Target, Tool, shown_params, shown_vars};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AgentDiff {
    /// The model, parameters, variables and tools that differ.
    pub settings: Vec<Setting>,
    /// Empty when the prompt is the same.
    pub prompt: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    /// Such as `model`, `params.temperature`, `tools.refund` or `tools.refund.parameters.required`.
    pub name: String,
    /// A side that lacks the setting has no spans.
    #[serde(flatten)]
    pub value: WordDiff,
}

impl AgentDiff {
    pub fn of(old: &Agent, new: &Agent) -> Self {
        let differ = Differ::new();
        let (before, after) = (settings(old, new), settings(new, old));
        let names: indexmap::IndexSet<&String> = after.keys().chain(before.keys()).collect();
        let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name)).map(|name| {
            let [old, new] = [&before, &after].map(|side| side.get(name).map_or("", String::as_str));
            Setting { name: name.clone(), value: differ.words(old, new) }
        });
        Self {
            settings: changed.collect(),
            prompt: differ.lines(&secrets::mask(&old.prompt), &secrets::mask(&new.prompt)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.prompt.is_empty()
    }

    /// The parts that differ, such as "model, prompt, tools".
    pub fn summary(&self) -> String {
        let parts = self.settings.iter().filter_map(|setting| setting.name.split('.').next());
        let parts: indexmap::IndexSet<&str> = parts.chain((!self.prompt.is_empty()).then_some("prompt")).collect();
        Vec::from_iter(parts).join(", ")
    }
}

/// Everything but the prompt, by name. A tool that `other` lacks is one entry, not one for each of its parts.
fn settings(agent: &Agent, other: &Agent) -> IndexMap<String, String> {
    let mut values = Vec::new();
    let mut add = |name: &str, value: Value| leaves(name, &value, &mut values);
    match &agent.kind {
        AgentKind::Model(_) => add("model", agent.label().into()),
        AgentKind::Command(_) => add("command", agent.label().into()),
        AgentKind::Url(http) => add("url", serde_json::to_value(http).unwrap_or_default()),
        AgentKind::Unknown => {}
    }
    add("prompt_syntax", serde_json::to_value(agent.syntax_by_ending()).unwrap_or_default());
    shown_params(&agent.params).iter().for_each(|(name, value)| add(&format!("params.{name}"), value.clone()));
    shown_vars(&agent.vars).iter().for_each(|(name, value)| add(&format!("vars.{name}"), value.clone()));
    for tool in &agent.tools {
        let name = format!("tools.{}", tool.name);
        if other.tool(&tool.name).is_none() {
            add(&name, in_brief(tool));
            continue;
        }
        add(&format!("{name}.description"), tool.description.as_str().into());
        add(&format!("{name}.parameters"), tool.parameters.clone());
        add(&format!("{name}.strict"), tool.strict.into());
        add(&format!("{name}.ends_conversation"), tool.ends_conversation.into());
    }
    for (at, server) in agent.mcp.iter().enumerate() {
        let target = match &server.target {
            Target::Command(program) => program.to_string(),
            Target::Url(address) => address.to_string(),
        };
        add(&format!("mcp.{at}"), target.into());
        // An agent from its files does not know what its server lists.
        let theirs = other.mcp.get(at).map_or(Some(&[][..]), |server| server.tools.as_deref());
        let Some((listed, theirs)) = server.tools.as_ref().zip(theirs) else { continue };
        for tool in listed {
            let name = format!("mcp.{at}.{}", tool.name);
            if theirs.iter().all(|other| other.name != tool.name) {
                add(&name, in_brief(tool));
                continue;
            }
            add(&format!("{name}.description"), tool.description.as_str().into());
            add(&format!("{name}.parameters"), tool.parameters.clone());
        }
    }
    let shown = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    values.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, shown(value))).collect()
}

fn in_brief(tool: &Tool) -> Value {
    if tool.description.is_empty() { &tool.name } else { &tool.description }.as_str().into()
}

/// The values inside `value` by path, such as `flights[0].date`. A list of plain values counts as one.
pub fn leaves(path: &str, value: &Value, found: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, value) in fields {
                leaves(&if path.is_empty() { name.clone() } else { format!("{path}.{name}") }, value, found);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().for_each(|(at, item)| leaves(&format!("{path}[{at}]"), item, found));
        }
        _ => found.push((path.into(), value.clone())),
    }
}
