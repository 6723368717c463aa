//! Finds each `{{name}}` that has no value. In a check or a request that is an error, and in prose a warning.

use std::cell::LazyCell;
use std::path::Path;

use indexmap::IndexSet;
use serde_json::Value;

use super::reader::{Load, Reader};
use crate::secrets;
use crate::suite::syntax::RenderError;
use crate::suite::template::{placeholders, unfilled};
use crate::suite::tree::Node;
use crate::suite::{Agent, AgentKind, HttpAgent, Problem, Scenario, Suite, Syntax, Target, Vars, WebAddress};
use crate::text::{closest, excerpt};

const SENT_AS_IT_IS: &str = ", so it is sent as it stands";

impl Reader<'_> {
    pub fn refuse_unfilled(self, node: &Node, name: &str) {
        let help = advice(name, self.vars, "declare it under `vars`; to forbid leaked placeholders, forbid \"{{\"");
        self.report(node, lacks(name), help);
    }

    /// `text` is what `node` was read as.
    pub fn warn_of_unfilled(self, node: &Node, text: &str) {
        for name in unfilled(text, &Vars::new()).filter(|_| !self.may_lack_vars) {
            let problem = || Problem::at(self.path, self.source, node.span.clone(), lacks(name) + SENT_AS_IT_IS);
            self.load.warn(|| problem().with_help(advice(name, self.vars, "declare it under `vars`")));
        }
    }
}

impl Load<'_> {
    /// The agent's texts are filled in for each scenario, so only a whole suite shows what they lack.
    pub fn find_unfilled(&self, suite: &Suite, suite_file: &Path) {
        let agent = &suite.agent;
        let Some(file) = agent.path.as_deref() else { return };
        let http = if let AgentKind::Url(http) = &agent.kind { Some(http) } else { None };
        let live = || agent.tools.iter().filter_map(|tool| tool.live.as_ref()?.address());
        let texts = live().flat_map(WebAddress::templates).chain(http.iter().flat_map(|http| http.templates()));
        let has_names = texts.chain([agent.prompt.as_str()]).any(|text| placeholders(text).next().is_some());

        // Servers are asked for their tools once a run, before any scenario.
        for address in agent.mcp.iter().filter_map(|server| Target::address(&server.target)) {
            let vars = suite.vars_of(&Scenario::default());
            self.check_address(file, address, &vars, &vars);
        }
        self.find_unknown_state(suite, [suite_file, file]);
        let mut meant = suite.check_prompt_is_meant("").map_err(|error| (None, error));
        // A plain prompt is sent with its tags, which may be meant for the model or for an outside agent.
        if agent.syntax == Syntax::Plain
            && let Err((id, error)) = std::mem::replace(&mut meant, Ok(()))
        {
            self.warn(|| self.about_template(agent, file, id, error));
        }
        if let Err((id, error)) = meant.and_then(|()| suite.check_prompt()) {
            self.note(self.about_template(agent, file, id, error));
        }
        let distinct = suite.scenarios.chunk_by(|a, b| a.vars == b.vars).map(|alike| &alike[0]);
        for scenario in distinct.take_while(|_| has_names && !self.is_hopeless()) {
            let vars = suite.vars_of(scenario);
            for name in unfilled(&agent.prompt, &vars).filter(|_| agent.syntax == Syntax::Plain) {
                let file = agent.prompt_file.as_deref().unwrap_or(file);
                self.warn(|| self.about(file, name, lacks(name) + SENT_AS_IT_IS, &vars));
            }
            live().for_each(|address| self.check_address(file, address, &vars, &vars));
            for request in http.iter().flat_map(|http| http.requests()) {
                let own =
                    HttpAgent::OWN_NAMES.into_iter().chain(request.has_session_id.then_some(HttpAgent::SESSION_ID));
                let mut all = vars.clone();
                all.extend(own.map(|name| (name.into(), Value::Null)));
                self.check_address(file, request.address, &vars, &all);
                self.check_filled(file, request.body, &all);
            }
        }
    }

    fn about_template(&self, agent: &Agent, agent_file: &Path, id: Option<&str>, error: RenderError) -> Problem {
        let lead = format!("the prompt cannot be rendered{}", id.map(|id| format!(" for `{id}`")).unwrap_or_default());
        let problem = match agent.prompt_file.as_deref().zip(error.line) {
            Some((file, line)) => {
                let start = agent.prompt.split_inclusive('\n').take(line - 1).map(str::len).sum();
                Problem::at(file, &agent.prompt, start..agent.prompt.len(), format!("{lead}: {}", error.message))
            }
            None => Problem::in_file(agent.prompt_file.as_deref().unwrap_or(agent_file), format!("{lead}: {error}")),
        };
        problem.with_help(if error.lacks_a_value {
            "declare it under `vars`, or give it a `| default(\"\")`"
        } else {
            ""
        })
    }

    /// A rule that looks in a variable which nothing holds never matches.
    fn find_unknown_state(&self, suite: &Suite, [suite_file, agent_file]: [&Path; 2]) {
        let of_agent = suite.agent.tools.iter().flat_map(|tool| &tool.mock).map(|rule| (rule, agent_file));
        let own = suite.scenarios.iter().flat_map(|scenario| scenario.mocks.values().flatten());
        let rules = of_agent.chain(own.map(|rule| (rule, suite_file)));
        let starts = suite.scenarios.iter().flat_map(|scenario| {
            let file = scenario.state_file.iter().flat_map(|file| file.values.as_deref());
            file.chain([&scenario.state]).flat_map(|state| state.keys())
        });
        let written = rules.clone().flat_map(|(rule, _)| rule.writes()).map(|(name, _)| name);
        let known = LazyCell::new(|| starts.chain(written).map(String::as_str).collect::<IndexSet<_>>());
        for (lookup, file) in rules.flat_map(|(rule, file)| rule.lookups().map(move |lookup| (lookup, file))) {
            let name = lookup.expression.strip_prefix("state.").and_then(|path| path.split(['.', '[']).next());
            let Some(name) = name.filter(|name| suite.backend.is_none() && !known.contains(name)) else { continue };
            let message = format!("no state has `{}`, so this rule never matches", excerpt(name, 60));
            let help = closest(name, known.iter().copied())
                .map_or("give the suite a `state_file`".into(), |meant| format!("did you mean `{meant}`?"));
            self.warn(|| self.about(file, lookup.expression, message, &Vars::new()).with_help(help));
        }
    }

    fn check_address(&self, file: &Path, address: &WebAddress, declared: &Vars, all: &Vars) {
        let server = address.server_and_path().0;
        self.check_filled(file, [server], declared);
        self.check_filled(file, address.templates(), all);
        let filled = address.on_server(declared);
        let is_wrong = unfilled(server, declared).next().is_none() && !may_be_web_address(&filled);
        if let Some(first) = placeholders(server).next().filter(|_| is_wrong) {
            let message = format!("filled in, this is not an address that starts with http:// or https://: {filled}");
            self.note(self.about(file, first.expression, message, declared).with_help(""));
        }
    }

    fn check_filled<'t>(&self, file: &Path, texts: impl IntoIterator<Item = &'t str>, vars: &Vars) {
        for name in texts.into_iter().flat_map(|text| unfilled(text, vars)) {
            self.note(self.about(file, name, lacks(name), vars));
        }
    }

    /// A problem at the first place where `file` uses `name`.
    fn about(&self, file: &Path, name: &str, message: String, vars: &Vars) -> Problem {
        let text = self.text_of(file).unwrap_or_default();
        let problem = match placeholders(&text).find(|placeholder| placeholder.expression == name) {
            Some(placeholder) => Problem::at(file, &text, placeholder.span, message),
            None => Problem::in_file(file, message),
        };
        problem.with_help(advice(name, vars, "declare it under `vars`, for every scenario"))
    }
}

/// A server that the environment chooses is known only when it is called.
pub fn may_be_web_address(address: &WebAddress) -> bool {
    secrets::variables_in(address.server_and_path().0).next().is_some() || WebAddress::parse(&address.url).is_some()
}

fn lacks(name: &str) -> String {
    format!("`{{{{{}}}}}` has no value", excerpt(name, 60))
}

fn advice(name: &str, vars: &Vars, otherwise: &str) -> String {
    let root = name.split(['.', '[', '|']).next().unwrap_or_default().trim();
    match closest(&excerpt(root, 80), vars.keys().map(String::as_str)) {
        Some(meant) if meant != root => format!("did you mean `{meant}`?"),
        Some(_) if root != name => format!("only `{root}` and what it holds can be filled in"),
        _ if name == HttpAgent::SESSION_ID => format!("give the agent a `session` with an `id_path`, or {otherwise}"),
        _ => otherwise.into(),
    }
}
