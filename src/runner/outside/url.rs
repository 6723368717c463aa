//! Asks an agent behind a URL.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use reqwest::StatusCode;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::events::{self, Events, Framing};
use super::reply::{self, Said};
use super::{OutsideAgent, protocol, stream};
use crate::formats::is_envelope;
use crate::formats::stream::{Asked, Event};
use crate::process::{self, Failure};
use crate::provider::{Call, Delta};
use crate::runner::web::{Arriving, WebReply};
use crate::suite::{AgentProtocol, AgentSession, HttpAgent};
use crate::transcript::Turn;
use crate::{secrets, text};

/// After a 429 only: any other request may have had effects, so it is never sent twice.
const RETRIES: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

enum Attempt {
    Answered(Said),
    HasSession,
    RateLimited(WebReply),
    /// The server does not have that A2A method, and another is left to try.
    Declined,
}

impl OutsideAgent {
    pub(super) async fn ask_url(&mut self, agent: &HttpAgent, turns: &[Turn], call: Call<'_>) -> Result<Said, Failure> {
        let mut refusals = 0;
        loop {
            let session = agent.session.as_ref().filter(|_| !self.has_session);
            let address = session.map_or(&agent.address, |session| &session.address);
            let permit = call.slots.acquire().await;
            let attempt = match session {
                Some(session) => process::within(call.time_limit, self.start_session(session, agent, turns)).await,
                None => process::within(call.time_limit, self.send(agent, turns, call.on_delta)).await,
            };
            drop(permit);
            match attempt.map_err(|failure| failure.of(address))? {
                Attempt::Answered(mut said) => {
                    // A server that is sent no tools runs its own, and this protocol has no place for those.
                    if agent.protocol == Some(AgentProtocol::Openai)
                        && self.toolbox.tools.is_empty()
                        && said.steps.iter().all(|step| step.calls.is_empty())
                    {
                        said.steps.iter_mut().for_each(|step| step.calls_unseen = true);
                    }
                    return Ok(said);
                }
                Attempt::HasSession => (self.has_session, refusals) = (true, 0),
                Attempt::Declined => {}
                Attempt::RateLimited(reply) => {
                    let wait = reply.retry_after.unwrap_or(Duration::from_secs(1 << refusals));
                    if refusals == RETRIES || wait > LONGEST_WAIT {
                        return Err(Failure::from(reply.complaint()).of(address));
                    }
                    (call.on_delta)(Delta::Retrying { reason: "the agent is rate limited", wait });
                    tokio::time::sleep(wait).await;
                    refusals += 1;
                }
            }
        }
    }

    async fn start_session(
        &mut self,
        session: &AgentSession,
        agent: &HttpAgent,
        turns: &[Turn],
    ) -> Result<Attempt, Failure> {
        let (web, address) = (&self.toolbox.web, session.address.on_server(self.asking.declared()));
        let body = self.asking.session_body(session, turns, web).map_err(Failure::unreachable)?;
        let reply =
            web.open(&address, &self.asking.vars(turns), &body, &[], Some(&mut self.cookies)).await?.whole().await?;
        if reply.status == StatusCode::TOO_MANY_REQUESTS {
            return Ok(Attempt::RateLimited(reply));
        } else if !reply.status.is_success() {
            return Err(anyhow!("{}. No `session` was made", reply.complaint()).into());
        }
        if let Some(path) = &session.id_path {
            let id = id_at(path, &reply.body.unwrap_or_else(Value::String))?;
            if agent.session_id_is_credential() {
                secrets::guard(id.as_str().unwrap_or_default());
            }
            self.asking.session_id = Some(id);
        }
        Ok(Attempt::HasSession)
    }

    async fn send(
        &mut self,
        agent: &HttpAgent,
        turns: &[Turn],
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Attempt, Failure> {
        let (web, address) = (&self.toolbox.web, agent.address.on_server(self.asking.declared()));
        let request = self.asking.body_to_send(turns, web).map_err(Failure::unreachable)?;
        let (headers, started) = (protocol::headers(agent.protocol, self.asking.a2a), Instant::now());
        let mut body =
            web.open(&address, &self.asking.vars(turns), &request, &headers, Some(&mut self.cookies)).await?;
        let is_a2a = agent.protocol == Some(AgentProtocol::A2a);
        let framing = match body.status().is_success() {
            true => events::framing(&mut body, agent.delta_path.is_some()).await?,
            false => Framing::Whole,
        };
        let (first, rest) = if framing == Framing::Whole {
            if is_words(&body) {
                events::show_words(&mut body, on_delta).await?;
            }
            let may_be_cut = agent.protocol.is_some() && body.status().is_success() && !body.shows_cuts();
            let reply = body.whole().await?;
            match &reply.body {
                _ if reply.status == StatusCode::TOO_MANY_REQUESTS => return Ok(Attempt::RateLimited(reply)),
                Ok(answer) if is_a2a && answer["jsonrpc"].is_string() => (Event::new("", answer.to_string()), None),
                // An object shows by itself that it is whole.
                words if may_be_cut && !words.as_ref().is_ok_and(Value::is_object) => {
                    return Err(anyhow!("sent text with neither a length nor chunks, so it may be cut").into());
                }
                _ => {
                    let answer = answer_in(reply, self.wants_json() && agent.reply_path.is_none())?;
                    let said = self.with_context(agent, turns, |context| reply::read(&answer, context))?;
                    return Ok(Attempt::Answered(said.took(started.elapsed())));
                }
            }
        } else {
            let mut events = Events::new(body, framing);
            (events.next().await?.context("sent a stream without any events")?, Some(events))
        };
        if let Some(other) = self.asking.a2a.after(&first.json).filter(|_| is_a2a) {
            self.asking.a2a = other;
            return Ok(Attempt::Declined);
        }
        if agent.protocol == Some(AgentProtocol::AgUi) {
            self.asking.memory.thread.last_request = request;
        }
        let asked = Asked { turns, wants_json: self.wants_json(), memory: &mut self.asking.memory };
        let heard = stream::read(first, rest, agent, asked, on_delta).await?;
        let said = self.with_context(agent, turns, |context| reply::ready(heard.reported, context))?;
        Ok(Attempt::Answered(Said { cut: said.cut.or(heard.cut), ..said }.took(heard.ended - started)))
    }
}

/// The answer may hold a credential that is not yet known for one, so an error shows only its keys.
fn id_at(path: &str, answer: &Value) -> Result<Value> {
    let is_id = |id: &&Value| id.is_number() || id.as_str().is_some_and(|id| !id.is_empty());
    JsonPath::parse(path)?.query(answer).exactly_one().ok().filter(is_id).cloned().with_context(|| {
        let keys = answer.as_object().map(|fields| Vec::from_iter(fields.keys().map(String::as_str)).join(", "));
        let has =
            keys.map_or("is not a JSON object".into(), |keys| format!("has these keys: {}", text::excerpt(&keys, 200)));
        format!("answered without one id at `session.id_path`. Its answer {has}")
    })
}

fn is_words(body: &Arriving) -> bool {
    let is_json = matches!(body.bytes().trim_ascii_start().first(), Some(b'{' | b'[' | b'"'));
    body.status().is_success() && body.is_of_type("text/plain") && !is_json
}

fn answer_in(reply: WebReply, wants_json: bool) -> Result<Value> {
    match &reply.body {
        _ if !reply.status.is_success() => Err(reply.complaint()),
        // A reply of `42` is words too.
        Ok(scalar @ (Value::Number(_) | Value::Bool(_))) if reply.is_plain_text => Ok(scalar.to_string().into()),
        Ok(data) if reply.is_plain_text && wants_json && !data.is_string() && !is_envelope(data) => {
            Ok(data.to_string().into())
        }
        Err(text) if is_data_stream(text) => Err(anyhow!(
            "{}. That is a stream of Vercel's AI SDK 4; Etude reads those of version 5 and later",
            reply.complaint()
        )),
        Err(_) if !reply.is_plain_text => {
            Err(anyhow!("{}. It must be one JSON value, a stream of events, or text/plain", reply.complaint()))
        }
        Err(text) if is_broken_json(text) => Err(anyhow!("{}. That is broken JSON, and not words", reply.complaint())),
        _ => Ok(reply.body.unwrap_or_else(Value::String)),
    }
}

fn is_data_stream(text: &str) -> bool {
    text.trim_start().split_once(':').is_some_and(|(label, rest)| label.len() == 1 && rest.starts_with(['"', '{', '[']))
}

fn is_broken_json(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default().trim_start_matches('[');
    first.strip_prefix('{').is_some_and(|rest| rest.trim().is_empty() || rest.trim_start().starts_with('"'))
}
