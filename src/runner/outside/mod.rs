//! An agent that lives in someone's own code, behind a URL or a command.

mod events;
mod paths;
mod protocol;
mod reply;
mod request;
mod stream;
mod url;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;

use super::agent::AgentUnderTest;
use super::cookies::Cookies;
use super::toolbox::Toolbox;
use crate::process::{Child, Failure, FailureKind};
use crate::provider::{Call, Reply};
use crate::suite::{AgentKind, CheckKind, HttpAgent, Program, Scenario, Vars};
use crate::transcript::{Ending, Fault, FaultSource, Step, Turn};
use reply::{Context, Said};
use request::Asking;

pub(super) struct OutsideAgent {
    toolbox: Arc<Toolbox>,
    scenario: Arc<Scenario>,
    asking: Asking,
    /// Taken out during a request, so that one that fails or is cancelled ends the process.
    child: Option<Child>,
    /// The rest of an answer that held several messages.
    pending: VecDeque<Step>,
    /// Why that answer stopped short, if it did.
    cut: Option<Ending>,
    was_asked: bool,
    /// The request that the file has under `session` has been answered.
    has_session: bool,
    cookies: Cookies,
}

impl OutsideAgent {
    pub fn new(toolbox: Arc<Toolbox>, scenario: Arc<Scenario>, vars: &Vars) -> Self {
        let mut asking = Asking::new(&toolbox.suite.agent, &toolbox.tools, vars);
        asking.memory.marks_end = toolbox.marks_end.clone();
        Self {
            toolbox,
            scenario,
            asking,
            child: None,
            pending: VecDeque::new(),
            cut: None,
            was_asked: false,
            has_session: false,
            cookies: Cookies::default(),
        }
    }

    async fn ask(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Said, Fault> {
        let toolbox = self.toolbox.clone();
        let is_continuing =
            turns.len() > 1 || turns.iter().any(|turn| !turn.steps.is_empty() || !turn.parts.is_empty());
        if !std::mem::replace(&mut self.was_asked, true) && is_continuing && !self.asking.sends_messages() {
            let problem =
                format!("this agent cannot continue an earlier conversation, since {}", self.asking.why_no_messages());
            return Err(Fault::new(FaultSource::Provider, problem));
        }
        let said = match &toolbox.suite.agent.kind {
            AgentKind::Url(agent) => self.ask_url(agent, turns, call).await.map_err(|failure| {
                // A server that has been up may be back for the next conversation.
                let fatal = failure.kind == FailureKind::Unreachable && !toolbox.web.has_answered();
                Fault { fatal, ..fault(failure) }
            }),
            AgentKind::Command(program) => self.ask_program(program, &self.asking.body(turns), turns, call).await,
            AgentKind::Model(_) | AgentKind::Unknown => Err(fatal(anyhow!("this agent cannot be run"))),
        }?;
        if let Some(available) = &said.available_tools {
            toolbox.check_names(&self.scenario, &available.iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        Ok(said)
    }

    async fn ask_program(
        &mut self,
        program: &Program,
        body: &Value,
        turns: &[Turn],
        call: Call<'_>,
    ) -> Result<Said, Fault> {
        let (_permit, started) = (call.slots.acquire().await, Instant::now());
        let mut child = self.child.take().map_or_else(|| Child::spawn(program), Ok).map_err(fatal)?;
        let answer = child.ask(body, call.time_limit).await.map_err(fault)?;
        let took = started.max(child.ready_at()).elapsed();
        let said = self.with_context(&HttpAgent::default(), turns, |context| reply::read(&answer, context));
        let mut said = child.process.explain(said).await.map_err(fault)?.took(took);
        said.steps[0].stderr = child.process.take_stderr().await;
        self.child = Some(child);
        Ok(said)
    }

    fn with_context(
        &self,
        paths: &HttpAgent,
        turns: &[Turn],
        read: impl FnOnce(&Context) -> Result<Said>,
    ) -> Result<Said> {
        let ends = |name: &str| self.toolbox.tool(name).is_some_and(|tool| tool.ends_conversation);
        let is_read_only = &|name: &str| self.toolbox.suite.agent.is_read_only(name);
        let (takes_results, wants_json) = (self.asking.sends_messages(), self.wants_json());
        read(&Context { paths, turns, takes_results, wants_json, ends: &ends, is_read_only })
    }

    fn wants_json(&self) -> bool {
        self.scenario.has_check(CheckKind::ReplyJson)
    }
}

#[async_trait]
impl AgentUnderTest for OutsideAgent {
    async fn respond(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Reply, Fault> {
        let is_new_turn = turns.last().is_none_or(|turn| turn.steps.is_empty());
        if is_new_turn || self.pending.is_empty() {
            let said = self.ask(turns, call).await?;
            (self.pending, self.cut) = (said.steps.into(), said.cut);
        }
        let step = self.pending.pop_front().unwrap_or_default();
        Ok(Reply { step, cut: self.cut.filter(|_| self.pending.is_empty()) })
    }

    fn show_request(&self, turns: &[Turn]) -> String {
        format!("{}\n{:#}", self.toolbox.suite.agent.label(), self.asking.body(turns))
    }
}

fn fault(failure: Failure) -> Fault {
    let origin = if failure.kind == FailureKind::TooSlow { FaultSource::Timeout } else { FaultSource::Provider };
    Fault::new(origin, failure.to_string())
}

fn fatal(error: anyhow::Error) -> Fault {
    Fault { fatal: true, ..fault(error.into()) }
}
