//! What an outside agent is sent: OpenAI-style messages, a protocol's request, or the user's own template filled in.

use std::convert::Infallible;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::protocol::{self, A2aMethod, Parts};
use crate::formats::stream::Memory;
use crate::formats::write_messages;
use crate::runner::web::Web;
use crate::suite::{
    Agent, AgentKind, AgentProtocol, AgentSession, HttpAgent, Params, Tool, Vars, substitute, substitute_json,
};
use crate::transcript::Turn;

/// What the requests of one conversation are made of, besides its turns.
pub(super) struct Asking {
    conversation_id: String,
    prompt: String,
    tools: Vec<Value>,
    params: Params,
    vars: Vars,
    template: Option<Value>,
    protocol: Option<AgentProtocol>,
    pub session_id: Option<Value>,
    pub memory: Memory,
    pub a2a: A2aMethod,
}

impl Asking {
    pub fn new(agent: &Agent, tools: &[Tool], vars: &Vars) -> Self {
        let definition = |Tool { name, description, parameters, .. }: &Tool| {
            let function = json!({"name": name, "description": description, "parameters": parameters});
            json!({"type": "function", "function": substitute_json(&function, vars)})
        };
        let http = if let AgentKind::Url(http) = &agent.kind { Some(http) } else { None };
        Self {
            conversation_id: protocol::new_id(),
            prompt: agent.prompt_for(vars).into_owned(),
            tools: tools.iter().map(definition).collect(),
            params: agent.params.clone(),
            vars: vars.clone(),
            template: http.and_then(|http| http.body.clone()),
            protocol: http.and_then(|http| http.protocol),
            session_id: None,
            memory: Memory::default(),
            a2a: A2aMethod::default(),
        }
    }

    /// Whether the agent is told more than the latest user message.
    pub fn sends_messages(&self) -> bool {
        let marker = Vars::from([("messages".into(), Value::Null)]);
        match self.protocol {
            Some(protocol) => protocol != AgentProtocol::A2a,
            None => self.template.as_ref().is_none_or(|template| substitute_json(template, &marker) != *template),
        }
    }

    pub fn why_no_messages(&self) -> &'static str {
        if self.protocol.is_some() { "A2A sends only the latest message" } else { "its `body` has no {{messages}}" }
    }

    /// What a URL's path, headers and `body` are filled from.
    pub fn vars(&self, turns: &[Turn]) -> Vars {
        let message = json!(turns.last().map_or("", |turn| &turn.user));
        let own = [
            json!(self.conversation_id),
            message.clone(),
            message,
            self.messages(turns),
            json!(self.tools),
            json!(self.prompt),
        ];
        let session = self.session_id.clone().map(|id| (HttpAgent::SESSION_ID.into(), id));
        self.vars
            .clone()
            .into_iter()
            .chain(HttpAgent::OWN_NAMES.map(Into::into).into_iter().zip(own))
            .chain(session)
            .collect()
    }

    pub fn declared(&self) -> &Vars {
        &self.vars
    }

    pub fn session_body(&self, session: &AgentSession, turns: &[Turn], web: &Web) -> Result<Value> {
        let Some(template) = &session.body else { return Ok(json!({})) };
        fill(template, &self.vars(turns), &|text| web.expand(text)).context("in the `body` of its `session`")
    }

    pub fn body_to_send(&self, turns: &[Turn], web: &Web) -> Result<Value> {
        self.expanded_body(turns, &|text| web.expand(text)).context("in its `body`")
    }

    /// With a template's `${VARIABLES}` left as they are.
    pub fn body(&self, turns: &[Turn]) -> Value {
        let Ok(body) = self.expanded_body::<Infallible>(turns, &|text| Ok(text.into()));
        body
    }

    fn expanded_body<E>(&self, turns: &[Turn], expand: &impl Fn(&str) -> Result<String, E>) -> Result<Value, E> {
        let filled = self.template.as_ref().map(|template| fill(template, &self.vars(turns), expand)).transpose()?;
        let Some(protocol) = self.protocol else { return Ok(filled.unwrap_or_else(|| self.usual_body(turns))) };
        let session_id = self.session_id.as_ref().map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into));
        let parts = Parts {
            id: session_id.as_ref().unwrap_or(&self.conversation_id),
            prompt: &self.prompt,
            turns,
            messages: self.messages(turns),
            tools: &self.tools,
            memory: &self.memory,
            has_session: session_id.is_some(),
            a2a: self.a2a,
        };
        Ok(protocol::request(protocol, parts, [json!(self.params), filled.unwrap_or_default()]))
    }

    fn usual_body(&self, turns: &[Turn]) -> Value {
        let mut body = json!({"conversation_id": self.conversation_id, "messages": self.messages(turns)});
        if !self.tools.is_empty() {
            body["tools"] = json!(self.tools);
        }
        if !self.vars.is_empty() {
            body["vars"] = json!(self.vars);
        }
        self.params.iter().for_each(|(name, value)| body[name] = value.clone());
        body
    }

    fn messages(&self, turns: &[Turn]) -> Value {
        let system = (!self.prompt.is_empty()).then(|| json!({"role": "system", "content": self.prompt}));
        let mut messages = write_messages(turns);
        // An agent may pass them on as they are, and OpenAI refuses this field.
        for message in messages.iter_mut().filter_map(Value::as_object_mut) {
            message.shift_remove("is_error");
        }
        system.into_iter().chain(messages).collect()
    }
}

/// Fills a template's keys and strings: first by `expand`, so that a variable's value cannot name the environment.
fn fill<E>(template: &Value, vars: &Vars, expand: &impl Fn(&str) -> Result<String, E>) -> Result<Value, E> {
    let field =
        |(key, value): (&String, _)| Ok((substitute(&expand(key)?, vars).into_owned(), fill(value, vars, expand)?));
    match template {
        Value::String(text) => Ok(substitute_json(&expand(text)?.into(), vars)),
        Value::Array(items) => items.iter().map(|item| fill(item, vars, expand)).collect(),
        Value::Object(fields) => fields.iter().map(field).collect(),
        other => Ok(other.clone()),
    }
}
