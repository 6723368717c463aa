//! What an outside agent is sent: OpenAI-style messages, or the user's own template filled in.

use serde_json::{Value, json};

use crate::suite::{Agent, Brain, Params, Tool, Vars, substitute, substitute_json};
use crate::transcript::{Turn, openai};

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
            template: if let Brain::Url(agent) = &agent.brain { agent.body.clone() } else { None },
        }
    }

    /// Whether the agent is told more than the latest user message.
    pub fn sends_messages(&self) -> bool {
        let marker = Vars::from([("messages".into(), Value::Null)]);
        self.template.as_ref().is_none_or(|template| substitute_json(template, &marker) != *template)
    }

    pub fn body(&self, turns: &[Turn]) -> Value {
        let system = (!self.prompt.is_empty()).then(|| json!({"role": "system", "content": self.prompt}));
        let messages: Value = system.into_iter().chain(openai::to_messages(turns)).collect();
        let Some(template) = &self.template else {
            let mut body = json!({"conversation_id": self.conversation_id, "messages": messages});
            if !self.tools.is_empty() {
                body["tools"] = json!(self.tools);
            }
            if !self.vars.is_empty() {
                body["vars"] = json!(self.vars);
            }
            self.params.iter().for_each(|(name, value)| body[name] = value.clone());
            return body;
        };
        let message = turns.last().map_or("", |turn| &turn.user);
        let own = [
            ("conversation_id", json!(self.conversation_id)),
            ("message", json!(message)),
            ("user_msg", json!(message)),
            ("messages", messages),
            ("tools", json!(self.tools)),
            ("prompt", json!(self.prompt)),
        ];
        let vars = self.vars.clone().into_iter().chain(own.map(|(name, value)| (name.into(), value)));
        substitute_json(template, &vars.collect())
    }
}

/// Many applications accept nothing else as an id.
fn random_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
