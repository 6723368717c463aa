//! What an outside agent is sent: OpenAI-style messages, or the user's own template filled in.

use std::convert::Infallible;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::formats::write_messages;
use crate::runner::web::Web;
use crate::suite::{Agent, AgentKind, HttpAgent, Params, Tool, Vars, substitute, substitute_json};
use crate::transcript::Turn;

/// The parts that stay the same through one conversation.
pub(super) struct Asking {
    conversation_id: String,
    prompt: String,
    tools: Vec<Value>,
    params: Params,
    vars: Vars,
    template: Option<Value>,
}

impl Asking {
    pub fn new(agent: &Agent, tools: &[Tool], vars: &Vars) -> Self {
        let definition = |Tool { name, description, parameters, .. }: &Tool| {
            let function = json!({"name": name, "description": description, "parameters": parameters});
            json!({"type": "function", "function": substitute_json(&function, vars)})
        };
        Self {
            // Many applications accept nothing but a UUID as an id.
            conversation_id: uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string(),
            prompt: substitute(&agent.prompt, vars).into_owned(),
            tools: tools.iter().map(definition).collect(),
            params: agent.params.clone(),
            vars: vars.clone(),
            template: if let AgentKind::Url(agent) = &agent.kind { agent.body.clone() } else { None },
        }
    }

    /// Whether the agent is told more than the latest user message.
    pub fn sends_messages(&self) -> bool {
        let marker = Vars::from([("messages".into(), Value::Null)]);
        self.template.as_ref().is_none_or(|template| substitute_json(template, &marker) != *template)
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
        self.vars.clone().into_iter().chain(HttpAgent::OWN_NAMES.map(Into::into).into_iter().zip(own)).collect()
    }

    pub fn declared(&self) -> &Vars {
        &self.vars
    }

    pub fn body_to_send(&self, turns: &[Turn], web: &Web) -> Result<Value> {
        match &self.template {
            Some(template) => fill(template, &self.vars(turns), &|text| web.expand(text)).context("in its `body`"),
            None => Ok(self.body(turns)),
        }
    }

    /// With a template's `${VARIABLES}` left as they are.
    pub fn body(&self, turns: &[Turn]) -> Value {
        if let Some(template) = &self.template {
            let Ok(body) = fill::<Infallible>(template, &self.vars(turns), &|text| Ok(text.into()));
            return body;
        }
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
