//! An agent that lives in someone's own code, behind a URL or a command.

mod paths;
mod reply;
mod request;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::Value;

use super::agent::AgentUnderTest;
use super::toolbox::Toolbox;
use super::web::WebReply;
use crate::formats::is_envelope;
use crate::process::{self, Child, Failure, FailureKind};
use crate::provider::{Call, Delta, Reply};
use crate::suite::{AgentKind, CheckKind, HttpAgent, Program, Scenario, Vars};
use crate::transcript::{Ending, Fault, FaultSource, Step, Turn};
use reply::Said;
use request::Asking;

/// After a 429 only: any other request may have had effects, so it is never sent twice.
const RETRIES: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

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
}

impl OutsideAgent {
    pub fn new(toolbox: Arc<Toolbox>, scenario: Arc<Scenario>, vars: &Vars) -> Self {
        let asking = Asking::new(&toolbox.suite.agent, &toolbox.tools, vars);
        Self { toolbox, scenario, asking, child: None, pending: VecDeque::new(), cut: None, was_asked: false }
    }

    async fn ask(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Said, Fault> {
        let toolbox = self.toolbox.clone();
        let is_continuing =
            turns.len() > 1 || turns.iter().any(|turn| !turn.steps.is_empty() || !turn.parts.is_empty());
        if !std::mem::replace(&mut self.was_asked, true) && is_continuing && !self.asking.sends_messages() {
            let problem = "this agent cannot continue an earlier conversation, since its `body` has no {{messages}}";
            return Err(Fault::new(FaultSource::Provider, problem));
        }
        let said = match &toolbox.suite.agent.kind {
            AgentKind::Url(agent) => self.ask_url(agent, turns, call).await.map_err(|failure| {
                // A server that has been up may be back for the next conversation.
                let fatal = failure.kind == FailureKind::Unreachable && !toolbox.web.has_answered();
                Fault { fatal, ..fault(failure.of(&agent.address)) }
            }),
            AgentKind::Command(program) => self.ask_program(program, &self.asking.body(turns), turns, call).await,
            AgentKind::Model(_) | AgentKind::Unknown => Err(fatal(anyhow!("this agent cannot be run"))),
        }?;
        if let Some(available) = &said.available_tools {
            toolbox.check_names(&self.scenario, &available.iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        Ok(said)
    }

    async fn ask_url(&self, agent: &HttpAgent, turns: &[Turn], call: Call<'_>) -> Result<Said, Failure> {
        let body = &self.asking.body_to_send(turns, &self.toolbox.web).map_err(Failure::unreachable)?;
        let (address, vars, mut refusals) =
            (agent.address.on_server(self.asking.declared()), self.asking.vars(turns), 0);
        loop {
            let (permit, started) = (call.slots.acquire().await, Instant::now());
            let reply = process::within(call.time_limit, self.toolbox.web.post(&address, &vars, body)).await?;
            drop(permit);
            let wait = reply.retry_after.unwrap_or(Duration::from_secs(1 << refusals));
            if reply.status != StatusCode::TOO_MANY_REQUESTS || refusals == RETRIES || wait > LONGEST_WAIT {
                return Ok(self
                    .read(&answer_in(reply, self.wants_json() && agent.reply_path.is_none())?, agent, turns)?
                    .took(started.elapsed()));
            }
            (call.on_delta)(Delta::Retrying { reason: "the agent is rate limited", wait });
            tokio::time::sleep(wait).await;
            refusals += 1;
        }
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
        let said = child.process.explain(self.read(&answer, &HttpAgent::default(), turns)).await;
        let mut said = said.map_err(fault)?.took(started.elapsed());
        said.steps[0].stderr = child.process.take_stderr().await;
        self.child = Some(child);
        Ok(said)
    }

    fn read(&self, answer: &Value, paths: &HttpAgent, turns: &[Turn]) -> Result<Said> {
        let ends = |name: &str| self.toolbox.tool(name).is_some_and(|tool| tool.ends_conversation);
        let is_read_only = &|name: &str| self.toolbox.suite.agent.is_read_only(name);
        let (takes_results, wants_json) = (self.asking.sends_messages(), self.wants_json());
        reply::read(answer, &reply::Context { paths, turns, takes_results, wants_json, ends: &ends, is_read_only })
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

fn answer_in(reply: WebReply, wants_json: bool) -> Result<Value> {
    match &reply.body {
        _ if !reply.status.is_success() => Err(reply.complaint()),
        // A reply of `42` is words too.
        Ok(scalar @ (Value::Number(_) | Value::Bool(_))) if reply.is_plain_text => Ok(scalar.to_string().into()),
        Ok(data) if reply.is_plain_text && wants_json && !data.is_string() && !is_envelope(data) => {
            Ok(data.to_string().into())
        }
        Err(_) if !reply.is_plain_text => {
            Err(anyhow!("{}. It must be one JSON value, or text/plain", reply.complaint()))
        }
        Err(text) if is_framed(text) => {
            Err(anyhow!("{}. That is a stream or broken JSON, and not words; turn streaming off", reply.complaint()))
        }
        _ => Ok(reply.body.unwrap_or_else(Value::String)),
    }
}

/// Server-sent events, a Vercel data stream, JSON Lines, or JSON that breaks off.
fn is_framed(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(':'));
    let first = lines.next().unwrap_or_default();
    let (label, rest) = first.split_once(':').unwrap_or_default();
    let is_vercel = label.len() == 1 && rest.starts_with(['"', '{', '[']);
    let is_event =
        label == "data" || (["event", "id", "retry"].contains(&label) && lines.any(|line| line.starts_with("data:")));
    let is_json = first
        .trim_start_matches('[')
        .strip_prefix('{')
        .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('"'));
    is_vercel || is_event || is_json
}

fn fault(failure: Failure) -> Fault {
    let origin = if failure.kind == FailureKind::TooSlow { FaultSource::Timeout } else { FaultSource::Provider };
    Fault::new(origin, failure.to_string())
}

fn fatal(error: anyhow::Error) -> Fault {
    Fault { fatal: true, ..fault(error.into()) }
}
