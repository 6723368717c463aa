//! Reads tools, in Etude's form or pasted from a vendor or MCP, and their mock rules.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::data::ANY;
use super::keys;
use super::matchers::Place;
use super::reader::{Fields, Reader, suggest};
use crate::formats::log::FileKind;
use crate::formats::openapi::{self, Operation};
use crate::suite::tree::Node;
use crate::suite::value::plain_data;
use crate::suite::value::weight;
use crate::suite::{Agent, AgentKind, FilledBy, MockRule, Problem, Shape, Tool, standard_schema};
use crate::text::excerpt;

const MAX_TOOLS: usize = 1000;
const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "parameters_json_schema"];

impl<'r> Reader<'r> {
    /// An entry of `tools` that names a tool of `tools_file` adds to it, so that the file can stay as it was exported.
    pub fn tools(self, agent: &Fields<'r>) -> Vec<Tool> {
        let mut tools = IndexMap::new();
        for (path, text) in agent.items("tools_file").iter().filter_map(|file| self.named_file(file)) {
            self.load.expecting(FileKind::Tools, &path, || {
                self.load.records(&path, &text, |file| file.tools_file(&mut tools))
            });
        }
        self.add_tools(agent.items("tools").iter().collect(), &mut tools);
        tools.into_values().collect()
    }

    /// A list of tools, requests or an MCP reply that hold one, or an OpenAPI file.
    pub fn tools_file(self, tools: &mut IndexMap<String, Tool>) -> Option<()> {
        if self.root.get("openapi").or(self.root.get("swagger")).is_some() {
            return self.add_operations(tools);
        }
        let listed_in = |node: &'r Node<'r>| {
            let holder = ["result", "tool_config", "config"]
                .iter()
                .filter_map(|key| node.get(key))
                .find(|it| it.get("tools").is_some());
            let holder = holder.unwrap_or(node);
            // Each question of BFCL lists its tools under `function`.
            let of_question = || holder.get("function").filter(|it| it.is_list() || holder.get("question").is_some());
            holder.get("tools").or(holder.get("functions")).or_else(of_question).unwrap_or(holder).items()
        };
        // Several requests may each hold the same definition.
        let mut seen = HashSet::new();
        let is_held = |node: &Node| !self.root.items().iter().any(|top| std::ptr::eq(top, node));
        let mut listed: Vec<&Node> = self.root.items().iter().flat_map(listed_in).collect();
        if self.root.items().len() > 1 && listed.first().is_some_and(|node| is_held(node)) {
            listed.retain(|node| seen.insert(plain_data(node).to_string()));
        }
        if listed.is_empty() {
            return self.refuse(self.root, "this file holds no tools", "");
        }
        self.add_tools(listed, tools);
        Some(())
    }

    /// Each becomes a definition alone, which has no address and is not `read_only`.
    fn add_operations(self, tools: &mut IndexMap<String, Tool>) -> Option<()> {
        let (all, mut routes) = (openapi::operations(&plain_data(self.root)), IndexMap::new());
        let paths = self.root.entry("paths");
        if all.is_empty() || all.len() + tools.len() > MAX_TOOLS {
            let message =
                format!("this API has {} operations, and an agent may have from 1 to {MAX_TOOLS} tools", all.len());
            let help = if all.is_empty() { "" } else { "use a copy with only those `paths` that the agent needs" };
            return self.refuse(paths.map_or(self.root, |[key, _]| key), message, help);
        }
        for Operation { route, name, description, parameters } in all {
            let path = route.split_once(' ').map_or(&*route, |(_, path)| path);
            let place = paths.and_then(|[_, paths]| paths.entry(path)).map_or(self.root, |[key, _]| key);
            let sound = |schema: Value| match jsonschema::validator_for(&schema) {
                Ok(_) => Ok(schema),
                Err(error) => Err(format!("at {}, {}", error.instance_path(), excerpt(&error.to_string(), 200))),
            };
            match (parameters.map(standard_schema).and_then(sound), routes.insert(name.clone(), route.clone())) {
                (Err(problem), _) => self.report(place, format!("{route} cannot be a tool: {problem}"), ""),
                (_, Some(first)) => {
                    let message = format!("{first} and {route} would both be the tool `{name}`");
                    self.report(place, message, "give each an `operationId` of its own");
                }
                (Ok(parameters), None) => {
                    self.spend(place, weight(&parameters))?;
                    tools.insert(name.clone(), Tool { name, description, parameters, ..Tool::default() });
                }
            }
        }
        Some(())
    }

    /// The tools in an entry of a list. Gemini groups them, and Bedrock puts marks for its cache among them.
    fn definitions(self, node: &'r Node<'r>) -> &'r [Node<'r>] {
        const GEMINIS_OWN: [&str; 8] = [
            "google_search",
            "google_search_retrieval",
            "google_maps",
            "code_execution",
            "url_context",
            "retrieval",
            "file_search",
            "computer_use",
        ];
        if node.entry("name").is_some() {
            return std::slice::from_ref(node);
        }
        if let Some([key, _]) = GEMINIS_OWN.iter().find_map(|name| node.entry(name).filter(|[_, it]| !it.is_null())) {
            self.refuse_providers_tool::<()>(key);
            return &[];
        }
        match node.get("function_declarations") {
            Some(listed) => listed.items(),
            None if node.get("cache_point").is_some() => &[],
            None => std::slice::from_ref(node),
        }
    }

    fn refuse_providers_tool<T>(self, kind: &Node) -> Option<T> {
        let message = format!("a `{}` tool runs at the provider, outside the sandbox", excerpt(kind.name(), 40));
        self.refuse(kind, message, "describe it as a function with `parameters`, and mock that")
    }

    fn add_tools(self, nodes: Vec<&'r Node<'r>>, tools: &mut IndexMap<String, Tool>) {
        let mut listed = IndexMap::new();
        for node in nodes.into_iter().flat_map(|node| self.definitions(node)) {
            let Some(fields) = self.fields(node, "a tool", keys::TOOL) else { continue };
            let function = fields
                .get("function")
                .or(fields.get("tool_spec"))
                .and_then(|function| self.fields(function, "a tool", keys::TOOL));
            let Some((name, place)) = self.tool_name(&fields, function.as_ref().unwrap_or(&fields)) else { continue };
            if let Some(first) = listed.insert(name.clone(), place) {
                self.repeated(place, &format!("the tool `{name}`"), first);
            }
            if tools.len() >= MAX_TOOLS {
                return self.report(node, format!("an agent may have at most {MAX_TOOLS} tools"), "");
            }
            let parameters = json!({"type": "object", "properties": {}});
            let tool = tools.entry(name.clone()).or_insert(Tool { name, parameters, ..Tool::default() });
            for fields in function.iter().chain([&fields]) {
                self.fill_tool(fields, tool);
            }
        }
    }

    fn tool_name(self, outer: &Fields, fields: &Fields<'r>) -> Option<(String, &'r Node<'r>)> {
        if let Some(kind) = outer.get("type").filter(|kind| !matches!(kind.name(), "function" | "custom")) {
            return self.refuse_providers_tool(kind);
        }
        let Some(node) = fields.get("name") else {
            self.missing(fields.node, "a tool", "name", "");
            return None;
        };
        let name = self.word(node)?;
        if name.len() > 128 || !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')) {
            self.report(node, "providers refuse this tool name", "use up to 128 letters, digits, `_`, `-` and `.`");
        }
        Some((name, node))
    }

    fn fill_tool(self, fields: &Fields<'r>, tool: &mut Tool) {
        let flag = |name| fields.get(name).and_then(|node| self.flag(node));
        self.at_most_one(fields, &SCHEMA_KEYS);
        self.at_most_one(fields, &["command", "url"]);
        if let Some(description) = fields.get("description").and_then(|node| self.text(node)) {
            tool.description = description;
        }
        if let Some(schema) = SCHEMA_KEYS.iter().find_map(|key| fields.get(key)) {
            // Bedrock wraps it.
            let schema = schema.get("json").filter(|_| schema.entries().len() == 1).unwrap_or(schema);
            tool.parameters = self.parameters(schema).unwrap_or_default();
        }
        tool.strict = flag("strict").or(tool.strict);
        tool.read_only = flag("read_only").unwrap_or(tool.read_only);
        tool.ends_conversation = flag("ends_conversation").unwrap_or(tool.ends_conversation);
        tool.live = self.target(fields).or(tool.live.take());
        if let Some(rules) = fields.get("mock") {
            tool.mock = self.rules(rules, Some(tool));
        }
    }

    /// The tool called `name`. Its absence is a problem only when the agent's file lists every tool.
    pub fn known_tool<'a>(self, node: &Node, name: &str, agent: &'a Agent) -> Option<&'a Tool> {
        let tool = agent.tool(name);
        if tool.is_none() && lists_every_tool(agent) {
            let help = suggest(name, agent.tools.iter().map(|tool| tool.name.as_str()));
            self.report(node, format!("the agent has no tool `{}`", excerpt(name, 60)), help);
        }
        tool
    }

    pub fn mocks(self, node: &'r Node<'r>, agent: &Agent) -> IndexMap<String, Vec<MockRule>> {
        let tools = self.entries(node, "tool names, each with its rules").iter();
        tools
            .map(|[name, rules]| (name.name().into(), self.rules(rules, self.known_tool(name, name.name(), agent))))
            .collect()
    }

    fn rules(self, node: &'r Node<'r>, tool: Option<&Tool>) -> Vec<MockRule> {
        let mut rules: Vec<MockRule> = Vec::new();
        let mut catches_all = false;
        for item in node.items() {
            if catches_all {
                let help = "the first match wins, so put the rule without `when` or `if_state` last";
                self.report(item, "this rule is never reached", help);
            }
            let Some(fields) = self.fields(item, "a mock rule", keys::RULE) else { continue };
            let rule = rules.push_mut(self.rule(&fields, tool));
            catches_all =
                !fields.has_strays && fields.get("when").or(fields.get("if_state")).is_none() && rule.catches_all();
            self.refuse_unknown_arguments(item, rule, tool);
        }
        rules
    }

    /// A lookup of an argument that no call can have would keep the rule from ever matching.
    fn refuse_unknown_arguments(self, node: &Node, rule: &MockRule, tool: Option<&Tool>) {
        let Some((tool, known)) = tool.and_then(|it| Some((it, Shape::of(&it.parameters).closed_properties()?))) else {
            return;
        };
        for lookup in rule.lookups() {
            let paths = lookup.expression.split(['[', ']']).filter_map(|path| path.strip_prefix("args."));
            let mut names = paths.filter_map(|path| path.split('.').next());
            if let Some(name) = names.find(|name| !known.clone().any(|known| known == *name)) {
                let message = format!("`{}` has no argument `{}`", tool.name, excerpt(name, 60));
                self.report(node, message, suggest(name, known.clone()));
            }
        }
    }

    fn rule(self, fields: &Fields, tool: Option<&Tool>) -> MockRule {
        self.at_most_one(fields, &["returns", "returns_file", "error"]);

        let error = fields.get("error").and_then(|node| self.filled_text(node));
        let returns = match (fields.entry("returns"), fields.get("returns_file")) {
            (_, Some(file)) => self.returns_file(file),
            (Some([_, returns]), _) => self.data(returns, ANY),
            (None, None) => error.is_none().then(|| json!({"ok": true})),
        };
        MockRule {
            when: fields.get("when").and_then(|node| self.arguments(node, tool, Place::Rule)).unwrap_or_default(),
            if_state: fields.get("if_state").and_then(|node| self.wanted_state(node)).unwrap_or_default(),
            returns: returns.unwrap_or_default(),
            error,
            set_state: fields.get("set_state").and_then(|node| self.object(node, ANY)).unwrap_or_default(),
            update_state: fields.get("update_state").and_then(|node| self.object(node, ANY)).unwrap_or_default(),
            filled_by: fields.get("filled_by").and_then(|node| {
                let message = "Etude filled in this rule; review it, and then remove this key";
                self.load.warn(|| Problem::at(self.path, self.source, node.span.clone(), message));
                self.choice(node, "a source", &[("author", FilledBy::Author), ("import", FilledBy::Import)])
            }),
        }
    }

    fn returns_file(self, node: &Node) -> Option<Value> {
        let (path, text) = self.named_file(node)?;
        if super::is_data_file(&path) {
            self.load.document(&path, &text, |file| Reader { vars: self.vars, ..file }.data(file.root, ANY))
        } else {
            self.fill(node, &text).map(Value::String)
        }
    }
}

pub fn lists_every_tool(agent: &Agent) -> bool {
    matches!(agent.kind, AgentKind::Model(_)) && agent.mcp.is_empty()
}
