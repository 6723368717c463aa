//! What an outside agent is sent: OpenAI-style messages, or the user's own template filled in.

use serde_json::{Value, json};

use crate::formats::write_messages;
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
            conversation_id: random_uuid(),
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

    pub fn body(&self, turns: &[Turn]) -> Value {
        if let Some(template) = &self.template {
            return substitute_json(template, &self.vars(turns));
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
        system.into_iter().chain(write_messages(turns)).collect()
    }
}

/// Many applications accept nothing else as an id.
fn random_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
