//! Reads an agent: its model or address, its prompt, and the programs and servers that it uses.

use std::path::Path;

use super::data::ANY;
use super::keys;
use super::reader::{Fields, Reader};
use super::unfilled::may_be_web_address;
use crate::suite::masking::masked_in;
use crate::suite::tree::Node;
use crate::suite::{Agent, AgentKind, McpServer, ModelId, Params, Problem, Program, Syntax, Target, WebAddress};
use crate::text::excerpt;

impl<'r> Reader<'r> {
    pub fn agent_file(self) -> Option<Agent> {
        if self.root.get("scenarios").is_some() {
            return self.refuse(self.root, "this is a suite, not an agent", "name a file such as support.agent.yaml");
        }
        self.agent(self.root, super::file_stem(self.path))
    }

    pub fn agent(self, node: &'r Node<'r>, name: String) -> Option<Agent> {
        let fields = self.fields(node, "an agent", keys::AGENT)?;
        let mut agent = Agent { name, path: Some(self.path.into()), ..Agent::default() };
        agent.kind = self.kind(&fields).unwrap_or_default();
        self.at_most_one(&fields, &["prompt", "prompt_file"]);
        if let Some((file, (path, text))) = fields.get("prompt_file").and_then(|it| Some((it, self.named_file(it)?))) {
            if text.trim().is_empty() {
                let message = "this file is empty, so the agent has no prompt";
                self.load.warn(|| Problem::at(self.path, self.source, file.span.clone(), message));
            }
            agent.syntax = Syntax::of_file(&path);
            let end = if agent.syntax == Syntax::Prompty { agent.syntax.sent_part(&text).end } else { text.len() };
            if end < text.len() {
                let message =
                    "this and what follows is not sent, since a scenario's `history` and `turns` give the messages";
                self.load.warn(|| Problem::at(&path, &text, end..text.len(), message));
            }
            (agent.prompt_file, agent.prompt) = (Some(path), text.to_string());
        } else if let Some(prompt) = fields.get("prompt") {
            agent.prompt = self.text(prompt).unwrap_or_default();
        }
        // A diff or a complaint may quote the front matter before anything is played.
        masked_in(&Agent { prompt: agent.prompt.clone(), syntax: agent.syntax, ..Agent::default() })
            .iter()
            .for_each(|credential| crate::secrets::remember(credential));
        agent.params = self.params(&fields);
        if let Some(vars) = fields.get("vars") {
            self.add_vars(vars, &mut agent.vars);
        }
        agent.tools = self.tools(&fields);
        agent.mcp = fields.items("mcp").iter().filter_map(|server| self.mcp_server(server)).collect();
        Some(agent)
    }

    fn kind(self, fields: &Fields<'r>) -> Option<AgentKind> {
        self.at_most_one(fields, &["model", "url", "command"]);
        self.needs_url(fields, &Vec::from_iter(keys::names(&[keys::HTTP_AGENT])));
        match (self.target(fields), fields.get("model")) {
            (_, Some(model)) => self.model(model).map(AgentKind::Model),
            (Some(Target::Command(program)), _) => Some(AgentKind::Command(program)),
            (Some(Target::Url(address)), _) => Some(AgentKind::Url(self.http_agent(address, fields).into())),
            (None, None) => {
                if !fields.has_strays && fields.get("url").or(fields.get("command")).is_none() {
                    let help = "write `model: provider/name`, or give the `url` or `command` of your own agent";
                    self.missing(fields.node, "an agent", "model", help);
                }
                None
            }
        }
    }

    pub fn model(self, node: &Node) -> Option<ModelId> {
        let mut model: ModelId = self.word(node)?.parse().map_err(|error: String| self.report(node, error, "")).ok()?;
        if model.is_builtin() && model.name.starts_with('.') {
            let folder = self.dir().join(&model.name);
            model.name = std::path::absolute(&folder).unwrap_or(folder).to_string_lossy().into();
        }
        Some(model)
    }

    pub fn params(self, fields: &Fields) -> Params {
        fields.get("params").and_then(|params| self.object(params, ANY)).unwrap_or_default()
    }

    fn mcp_server(self, node: &'r Node<'r>) -> Option<McpServer> {
        let fields = self.fields(node, "an MCP server", keys::MCP)?;
        self.at_most_one(&fields, &["command", "url"]);
        if !fields.has_strays && fields.get("command").or(fields.get("url")).is_none() {
            self.missing(node, "an MCP server", "command", "give the `command` that starts it, or its `url`");
        }
        let read_only = fields.items("read_only").iter().filter_map(|name| match name.plain() {
            Some("true" | "false") => self.expected(name, "the names of tools", "list each tool that may run for real"),
            _ => self.word(name),
        });
        let read_only = read_only.collect();
        let mocks = fields.get("mocks").map(|mocks| self.mocks(mocks, &Agent::default())).unwrap_or_default();
        Some(McpServer { target: self.target(&fields)?, read_only, mocks, tools: None })
    }

    /// The `command`, or the `url` and `headers`, of a mapping.
    pub fn target(self, fields: &Fields<'r>) -> Option<Target> {
        self.needs_url(fields, &["headers"]);
        if let Some(command) = fields.get("command") {
            return self.program(command).map(Target::Command);
        }
        let node = fields.get("url")?;
        let address = WebAddress { url: self.word(node)?, ..WebAddress::default() };
        // A server that variables choose is checked with the suite that gives them.
        if !address.server_and_path().0.contains("{{") && !may_be_web_address(&address) {
            return self.expected(node, "an address that starts with http:// or https://", "");
        }
        let headers = fields.get("headers").map_or(&[][..], |headers| self.entries(headers, "headers"));
        let headers = headers.iter().filter_map(|[name, value]| {
            if reqwest::header::HeaderName::try_from(name.name()).is_err() {
                return self.refuse(name, format!("`{}` cannot name a header", excerpt(name.name(), 60)), "");
            }
            match self.word(value)? {
                text if text.contains(char::is_control) => self.refuse(value, "a header must be one line", ""),
                text => Some((name.name().into(), text)),
            }
        });
        Some(Target::Url(WebAddress { headers: headers.collect(), ..address }))
    }

    fn needs_url(self, fields: &Fields, names: &[&str]) {
        for [key, _] in names.iter().filter_map(|name| fields.entry(name)).filter(|_| fields.get("url").is_none()) {
            self.report(key, format!("`{}` has no use without `url`", key.name()), "");
        }
    }

    pub fn program(self, node: &Node) -> Option<Program> {
        self.local_only(node)?;
        let argv: Vec<String> = match node.scalar() {
            None => node.items().iter().map(|argument| self.text(argument)).collect::<Option<_>>()?,
            Some(line) if loses_a_backslash(line) => {
                let help = "write `/` between folders, or put the argument in single quotes to keep its `\\`";
                return self.refuse(node, "a `\\` in this command would be dropped", help);
            }
            // Split first, so that a variable stays one argument whatever it holds.
            Some(line) => match shell_words::split(line) {
                Ok(words) if words.iter().any(|word| matches!(word.as_str(), "|" | "&&" | "||" | ">" | "<" | ";")) => {
                    return self.refuse(node, "no shell reads this command", "write [sh, -c, \"…\"] to use one");
                }
                Ok(words) => words.iter().map(|word| self.fill(node, word)).collect::<Option<_>>()?,
                Err(_) => return self.refuse(node, "a quote in this command is not closed", ""),
            },
        };
        if argv.first().is_none_or(|program| program.is_empty()) {
            return self.refuse(node, "this command is empty", "write [program, argument, …]");
        }
        let dir = Path::new(".").join(self.dir());
        Some(Program { argv, dir: std::path::absolute(&dir).unwrap_or(dir) })
    }
}

/// Outside quotes a backslash escapes what follows. Before anything that needs no escaping, it was meant as itself.
fn loses_a_backslash(line: &str) -> bool {
    let (mut letters, mut quote) = (line.chars(), None);
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', None) if letters.next().is_some_and(|next| !" \t\n'\"\\#".contains(next)) => return true,
            ('\\', Some('"')) => _ = letters.next(),
            ('\'' | '"', None) => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
    }
    false
}
