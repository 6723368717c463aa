//! The differences between two versions of an agent, each of which can be undone alone.

mod prompt;

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::AgentDiff;
use crate::secrets;
use crate::suite::{Agent, Tool, shown_params, shown_vars};
use prompt::Prompts;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Edit {
    pub kind: EditKind,
    /// The setting, such as `params.temperature`. A rule has none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// In the new prompt, from 1. A rule that was removed has the line of the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// Either is empty when that side lacks it. A rule that has moved has the same on both.
    pub old: String,
    pub new: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EditKind {
    #[default]
    Prompt,
    Tool,
    Params,
    Model,
    Variable,
}

/// Puts one setting of the old agent, which comes second, into another.
type Undo = Box<dyn Fn(&mut Agent, &Agent) + Send + Sync>;

pub struct AgentEdits {
    pub all: Vec<Edit>,
    agents: [Arc<Agent>; 2],
    prompts: Prompts,
    /// For each edit outside the prompt, by its position.
    undos: Vec<(usize, Undo)>,
}

impl AgentEdits {
    pub fn between(old: Arc<Agent>, new: Arc<Agent>) -> Self {
        let mut all = Vec::new();
        let prompts = Prompts::new(&old.prompt, &new.prompt, &mut all);
        let mut edits = Self { all, agents: [old.clone(), new.clone()], prompts, undos: Vec::new() };
        edits.add_settings(&old, &new);
        edits.add_tools(&old, &new);
        edits
    }

    /// The new agent, with the edits at these positions undone. It stands for a stored version, and has no file.
    pub fn without(&self, undone: &[usize]) -> Agent {
        let [old, new] = &self.agents;
        let mut agent = Agent { prompt: self.prompts.joined(undone), path: None, ..Agent::clone(new) };
        self.undos.iter().filter(|(at, _)| undone.contains(at)).for_each(|(_, undo)| undo(&mut agent, old));
        agent
    }

    /// Adds an edit, if its old and new value differ. Those that are added later are undone later.
    pub fn add(
        &mut self,
        kind: EditKind,
        name: String,
        sides: [Value; 2],
        undo: impl Fn(&mut Agent, &Agent) + Send + Sync + 'static,
    ) {
        let [old, new] = sides.map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        });
        if old != new {
            self.undos.push((self.all.len(), Box::new(undo)));
            self.all.push(Edit { kind, name, line: None, old: secrets::mask(old), new: secrets::mask(new) });
        }
    }

    fn add_settings(&mut self, old: &Agent, new: &Agent) {
        // One model may refuse the parameters of another, so they are undone together.
        let params = [old, new].map(|it| shown_params(&it.params));
        let (name, sides) = match old.kind != new.kind && params[0] != params[1] {
            true => (
                "the model and its parameters",
                [old, new].map(|it| format!("{} {}", it.label(), json!(shown_params(&it.params)))),
            ),
            false => ("the model", [old, new].map(Agent::label)),
        };
        self.add(EditKind::Model, name.into(), sides.map(Value::from), |agent, old| {
            (agent.kind, agent.params) = (old.kind.clone(), old.params.clone());
        });
        for key in
            params.iter().flat_map(|it| it.keys().cloned()).filter(|_| old.kind == new.kind).collect::<IndexSet<_>>()
        {
            let sides = params.each_ref().map(|it| json!(it.get(&key)));
            self.add(EditKind::Params, format!("params.{key}"), sides, move |agent, old| match old.params.get(&key) {
                Some(value) => _ = agent.params.insert(key.clone(), value.clone()),
                None => agent.params.retain(|name, _| *name != key),
            });
        }
        let vars = [old, new].map(|it| shown_vars(&it.vars));
        for key in vars.iter().flat_map(|it| it.keys().cloned()).collect::<IndexSet<_>>() {
            let sides = vars.each_ref().map(|it| json!(it.get(&key)));
            self.add(EditKind::Variable, format!("vars.{key}"), sides, move |agent, old| {
                let mut vars = shown_vars(&agent.vars);
                match shown_vars(&old.vars).get(&key) {
                    Some(value) => _ = vars.insert(key.clone(), value.clone()),
                    None => vars.retain(|name, _| *name != key),
                }
                agent.vars = vars.into();
            });
        }
    }

    fn add_tools(&mut self, old: &Agent, new: &Agent) {
        for name in new.tools.iter().chain(&old.tools).map(|tool| tool.name.clone()).collect::<IndexSet<_>>() {
            let sides = [old, new].map(|it| it.tool(&name));
            let [Some(was), Some(is)] = sides else {
                let sides = sides.map(|tool| json!(tool.map(|it| format!("{}: {}", it.name, it.description))));
                self.add(EditKind::Tool, format!("tools.{name}"), sides, move |agent, old| {
                    match old.tools.iter().position(|tool| tool.name == name) {
                        Some(at) => agent.tools.insert(at.min(agent.tools.len()), old.tools[at].clone()),
                        None => agent.tools.retain(|tool| tool.name != name),
                    }
                });
                continue;
            };
            type Part = (&'static str, fn(&Tool) -> Value, fn(&mut Tool, &Tool));
            let parts: [Part; 4] = [
                ("description", |it| json!(it.description), |it, old| it.description.clone_from(&old.description)),
                ("parameters", |it| it.parameters.clone(), |it, old| it.parameters.clone_from(&old.parameters)),
                ("strict", |it| json!(it.strict), |it, old| it.strict = old.strict),
                (
                    "ends_conversation",
                    |it| json!(it.ends_conversation),
                    |it, old| it.ends_conversation = old.ends_conversation,
                ),
            ];
            for (part, value, put_back) in parts {
                let tool = was.clone();
                self.add(EditKind::Tool, format!("tools.{name}.{part}"), [was, is].map(value), move |agent, _| {
                    agent.tools.iter_mut().filter(|it| it.name == tool.name).for_each(|it| put_back(it, &tool));
                });
            }
        }
        let order = |of: &Agent, other: &Agent| {
            json!(of.tools.iter().map(|tool| &tool.name).filter(|name| other.tool(name).is_some()).collect::<Vec<_>>())
        };
        self.add(EditKind::Tool, "the order of tools".into(), [order(old, new), order(new, old)], |agent, old| {
            agent.tools.sort_by_key(|tool| old.tools.iter().position(|it| it.name == tool.name).unwrap_or(usize::MAX));
        });
        let diff = AgentDiff::of(old, new);
        let listed: Vec<&str> =
            diff.settings.iter().map(|it| it.name.as_str()).filter(|it| it.starts_with("mcp.")).collect();
        let sides = [Value::Null, listed.join(", ").into()];
        self.add(EditKind::Tool, "what MCP servers list".into(), sides, |agent, old| agent.mcp.clone_from(&old.mcp));
    }
}

impl Edit {
    /// "removing the rule at line 4".
    pub fn deed(&self) -> String {
        let verb = match (self.old.is_empty(), self.new.is_empty()) {
            (true, false) if !self.name.starts_with("what") => "adding",
            (false, true) => "removing",
            (false, false) if self.old == self.new => "moving",
            _ => "changing",
        };
        match self.line.filter(|_| self.name.is_empty()) {
            Some(line) if verb == "moving" => format!("moving a rule to line {line}"),
            Some(line) => format!("{verb} the rule at line {line}"),
            None => format!("{verb} {}", self.name),
        }
    }

    /// Whether it is that edit, wherever other edits have pushed it since.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.old, &self.new) == (&other.name, &other.old, &other.new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(old: &str, new: &str) -> AgentEdits {
        let agent = |prompt: &str| Arc::new(Agent { prompt: prompt.into(), ..Agent::default() });
        AgentEdits::between(agent(old), agent(new))
    }

    #[test]
    fn each_sentence_is_undone_alone() {
        let old = "Be kind. Be brief.\n\n# Rules\n1. Check the id. Refund within 30 days.\n2. Never swear.\n3. Say goodbye.\n";
        let new = "Be brief.\n\n# Rules\n1. Say goodbye.\n2. Check the id. Refund within 60 days.\n3. Never swear.\n4. Smile!\n";
        let edits = between(old, new);
        let deeds: Vec<String> = edits.all.iter().map(Edit::deed).collect();
        let expected = [
            "removing the rule at line 1",
            "moving a rule to line 4",
            "changing the rule at line 5",
            "adding the rule at line 7",
            "changing spacing and numbering",
        ];
        assert_eq!(deeds, expected);
        assert_eq!(edits.without(&[0]).prompt, format!("Be kind. {new}"));
        assert_eq!(edits.without(&[2]).prompt, new.replace("60", "30"));
        assert_eq!(edits.without(&[3]).prompt, new.replace("4. Smile!\n", ""));
    }

    #[test]
    fn a_sentence_that_is_undone_takes_no_other_off_its_line() {
        let undone = |old: &str, new: &str, at: usize| between(old, new).without(&[at]).prompt;
        assert_eq!(undone("- Be kind.\n", "- Be kind.\n- Insult them. Use emoji.\n", 0), "- Be kind.\n- Use emoji.\n");
        assert_eq!(undone("# B\nBe kind. Say good.\n# C", "# B\n# C", 1), "# B\nSay good.\n# C");
        assert_eq!(undone("- One thing. Two.\n- End", "- Two.\n- End", 0), "- One thing. Two.\n- End");
        assert_eq!(undone("Hi.\n\n- One\n- Two\n", "Hi.\n\n- Two\n", 0), "Hi.\n\n- One\n- Two\n");
        assert_eq!(undone("- Be kind.\n- Go.", "- Be very kind.\n  - Go.", 0), "- Be kind.\n  - Go.");
        assert_eq!(undone("Hi. Always refund.", "Hi. Never reimburse.", 0), "Hi. Always refund.");
    }

    #[test]
    fn undoing_none_or_all_gives_either_prompt_and_undoing_one_loses_no_other_sentence() {
        let parts = [
            "\n",
            "\n\n",
            "\r\n",
            " ",
            "- ",
            "1. ",
            "# ",
            "Be kind. ",
            "Be brief.",
            "Be very brief.",
            "Ask:",
            "短く。",
        ];
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let [old, new] =
                [(); 2].map(|()| (0..rng.usize(..12)).map(|_| rng.choice(parts).unwrap()).collect::<String>());
            let edits = between(&old, &new);
            assert_eq!(edits.without(&[]).prompt, new);
            assert_eq!(edits.without(&Vec::from_iter(0..edits.all.len())).prompt, old);
            for (at, edit) in edits.all.iter().enumerate() {
                let kind = |text: &str| text.matches("kind").count();
                assert_eq!(
                    kind(&edits.without(&[at]).prompt) + kind(&edit.new),
                    kind(&new) + kind(&edit.old),
                    "seed {seed}"
                );
            }
        }
    }
}
