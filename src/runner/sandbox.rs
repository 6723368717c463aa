//! Answers the agent's tool calls. A tool that changes something never runs.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::live_tool;
use super::mcp::Connection;
use super::toolbox::Toolbox;
use crate::grade::Rules;
use crate::process::Child;
use crate::secrets;
use crate::suite::template::substitute_fields;
use crate::suite::{
    ANY, FilledBy, LayeredState, MockRule, Program, Scenario, Tool, Vars, is_stub, substitute, substitute_json,
};
use crate::transcript::{Answer, AnswerSource, Fault, FaultSource, State, ToolCall, Turn};

/// Makes a rule for a call that nothing answers.
#[async_trait::async_trait]
pub trait MockFiller: Send + Sync {
    /// `applies` says whether a rule that was made earlier answers this call too.
    async fn fill(&self, gap: Gap<'_>, applies: &(dyn for<'r> Fn(&'r MockRule) -> bool + Sync)) -> Result<MockRule>;
}

/// A call that nothing answers, and what it comes after.
pub struct Gap<'a> {
    pub call: &'a ToolCall,
    pub tool: &'a Tool,
    pub scenario: &'a Scenario,
    pub state: &'a LayeredState,
    pub turns: &'a [Turn],
}

/// One conversation's private world.
pub(super) struct Sandbox {
    toolbox: Arc<Toolbox>,
    scenario: Arc<Scenario>,
    vars: Vars,
    pub(super) state: LayeredState,
    /// These are taken out during a call, so that one that fails or is cancelled ends the process.
    backend: Option<Child>,
    servers: HashMap<usize, Connection>,
    /// How much of the latest call went on starting a program or connecting to a server.
    pub(super) start_up: Duration,
}

#[derive(serde::Serialize)]
struct BackendCall<'a> {
    tool: &'a str,
    args: Box<serde_json::value::RawValue>,
    state: Cow<'a, State>,
}

impl Sandbox {
    pub(super) fn new(toolbox: Arc<Toolbox>, scenario: Arc<Scenario>, vars: Vars, state: LayeredState) -> Self {
        Self { toolbox, scenario, vars, state, backend: None, servers: HashMap::new(), start_up: Duration::ZERO }
    }

    /// A tool's own error is an answer. A real tool or back end that breaks is a fault.
    pub(super) async fn answer(&mut self, call: &ToolCall, limit: Duration) -> Result<Answer, Fault> {
        self.start_up = Duration::ZERO;
        let answer = self.find_answer(call, limit).await;
        answer.map_err(|error| Fault::new(FaultSource::Tool, format!("{}: {error:#}", call.name)))
    }

    /// A better answer than `given`, if that says nothing. A stub is such an answer from a tool that is there to be read.
    pub(super) async fn fill(
        &mut self,
        filler: &dyn MockFiller,
        call: &ToolCall,
        given: &Answer,
        turns: &[Turn],
    ) -> Result<Option<Answer>, Fault> {
        let Some(tool) = self.toolbox.tool(&call.name) else { return Ok(None) };
        let is_from_stub = given.source == AnswerSource::Mocked
            && self.toolbox.suite.backend.is_none()
            && tool.read_only
            && is_stub(&tool.mock)
            && given.result == tool.mock[0].returns;
        if given.source != AnswerSource::Unanswered && !is_from_stub {
            return Ok(None);
        }
        let gap = Gap { call, tool, scenario: &self.scenario, state: &self.state, turns };
        let rule = filler.fill(gap, &|rule| self.vars_if_it_applies(rule, call).is_some()).await.map_err(|error| {
            Fault::new(FaultSource::Tool, format!("no mock could be filled in for {}: {error:#}", call.name))
        })?;
        Ok(Some(self.follow(&rule, call, Vars::new())))
    }

    pub(super) fn is_ended_by(&self, call: &ToolCall) -> bool {
        let succeeded = call.answer.as_ref().is_some_and(|answer| !answer.is_error);
        succeeded && self.toolbox.tool(&call.name).is_some_and(|tool| tool.ends_conversation)
    }

    async fn find_answer(&mut self, call: &ToolCall, limit: Duration) -> Result<Answer> {
        let (toolbox, scenario) = (self.toolbox.clone(), self.scenario.clone());
        if let Some(objection) = toolbox.objection(call) {
            return Ok(Answer::error(objection, AnswerSource::Rejected));
        }
        let tool = toolbox.tool(&call.name);
        if let Some(tool) = tool.filter(|tool| toolbox.live && tool.read_only) {
            if let Some(target) = &tool.live {
                return live_tool::call(target, call, &toolbox.web, &self.vars, limit).await;
            } else if let Some(&server) = toolbox.servers.get(&call.name) {
                return self.ask_server(server, call, limit).await;
            }
        }
        let of_scenario = scenario.mocks.get(&call.name).map_or(&[][..], Vec::as_slice);
        let leaves_it_to_backend = |tool: &&Tool| toolbox.suite.backend.is_some() && is_stub(&tool.mock);
        let of_agent = tool.filter(|tool| !leaves_it_to_backend(tool)).map_or(&[][..], |tool| &tool.mock);
        let has_rules = !(of_scenario.is_empty() && of_agent.is_empty());
        let mut rules = of_scenario.iter().chain(of_agent);
        if let Some((rule, vars)) = rules.find_map(|rule| Some((rule, self.vars_if_it_applies(rule, call)?))) {
            return Ok(self.follow(rule, call, vars));
        }
        if let Some(program) = &toolbox.suite.backend {
            return self.ask_backend(program, call, limit).await;
        }
        if !has_rules && tool.is_some_and(|tool| !tool.read_only) {
            return Ok(Answer::ok(json!({"ok": true}), AnswerSource::Stubbed));
        }
        let suggested_rule = Some(format!("- {{when: {}, returns: {{}}}}", call.args));
        Ok(Answer {
            suggested_rule,
            ..Answer::error("The tool has no answer for these arguments", AnswerSource::Unanswered)
        })
    }

    /// The variables with which the rule is filled in, those of its lookups among them.
    fn vars_if_it_applies(&self, rule: &MockRule, call: &ToolCall) -> Option<Vars> {
        let mut vars = Cow::Borrowed(&self.vars);
        if rule.lookups().next().is_some() && !rule.look_up(&call.args, &self.state, &self.vars, vars.to_mut()) {
            return None;
        }
        // A variable such as `id: 123` is a number, but stands for its digits where the argument is text.
        let wanted = |(key, value): (&String, &Value)| match (value, &call.args[key]) {
            (Value::String(text), Value::String(_)) => (key.clone(), substitute(text, &vars).into()),
            _ => (key.clone(), substitute_json(value, &vars)),
        };
        let schema = self.toolbox.tool(&call.name).map_or(ANY, |tool| &tool.parameters);
        let if_state = substitute_fields(&rule.if_state, &vars);
        let applies = Rules::NARROW.difference(&rule.when.iter().map(wanted).collect(), &call.args, schema).is_none()
            && Rules::NARROW.state_difference(&if_state, &self.state.compared_with(&if_state)).is_none();
        applies.then(|| vars.into_owned())
    }

    fn follow(&mut self, rule: &MockRule, call: &ToolCall, mut vars: Vars) -> Answer {
        let mut state = self.state.clone();
        state.set(substitute_fields(&rule.set_state, &vars));
        state.update(substitute_fields(&rule.update_state, &vars));
        // A write answers with what it has written, or else with what it has removed.
        if rule.writes().next().is_some() {
            rule.look_up(&call.args, &state, &self.vars, &mut vars);
        }
        let source =
            if rule.filled_by == Some(FilledBy::Author) { AnswerSource::Invented } else { AnswerSource::Mocked };
        let answer = match &rule.error {
            Some(message) => Answer::error(substitute(message, &vars), source),
            None => Answer::ok(substitute_json(&rule.returns, &vars), source),
        };
        Answer { state_changes: self.replace_state(state), ..answer }
    }

    /// Each conversation has its own connection, so that a server that breaks takes no other down.
    async fn ask_server(&mut self, server: usize, call: &ToolCall, limit: Duration) -> Result<Answer> {
        let (target, started) = (&self.toolbox.suite.agent.mcp[server].target, Instant::now());
        let connection = match self.servers.remove(&server) {
            Some(connection) => connection,
            None => Connection::open(target, &self.toolbox.web, &self.vars, limit).await?,
        };
        self.start_up = started.elapsed();
        let answer = connection.call(call, limit.saturating_sub(self.start_up)).await?;
        self.servers.insert(server, connection);
        Ok(answer)
    }

    async fn ask_backend(&mut self, program: &Program, call: &ToolCall, limit: Duration) -> Result<Answer> {
        let started = Instant::now();
        let mut backend = self.backend.take().map_or_else(|| Child::spawn(program), Ok)?;
        let question = BackendCall { tool: &call.name, args: call.exact_args(), state: self.state.whole() };
        let mut reply = backend.ask(&question, limit).await?;
        self.start_up = backend.ready_at().saturating_duration_since(started);
        ensure!(
            (reply.get("result").is_some() || !reply["error"].is_null())
                && (reply["state"].is_object() || reply["state"].is_null()),
            "the backend must answer with `result` or `error`, and optionally a `state` object; it printed {}",
            secrets::excerpt_json(&reply, 200)
        );
        self.backend = Some(backend);
        let answer = match reply["error"].take() {
            Value::Null => Answer::ok(secrets::for_models(&reply["result"]).into_owned(), AnswerSource::Mocked),
            error => Answer::error(secrets::for_models(&error).into_owned(), AnswerSource::Mocked),
        };
        Ok(match reply["state"].take() {
            Value::Object(whole) => {
                let mut state = self.state.clone();
                state.replace(whole);
                Answer { state_changes: self.replace_state(state), ..answer }
            }
            _ => answer,
        })
    }

    /// Returns what changed.
    fn replace_state(&mut self, state: LayeredState) -> State {
        let old = std::mem::replace(&mut self.state, state);
        let (old, new) = (old.changes(), self.state.changes());
        let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
        let set = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
        set.map(|(key, value)| (key.clone(), value.clone())).chain(removed).collect()
    }
}
