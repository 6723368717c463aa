//! The request that a server of each `protocol` expects.

use serde_json::{Value, json};

use crate::formats::stream::Memory;
use crate::formats::{ag_ui_messages, vercel_messages};
use crate::suite::AgentProtocol;
use crate::transcript::Turn;

/// What any of the protocols may need.
pub(super) struct Parts<'a> {
    /// The conversation's, or its session's.
    pub id: &'a str,
    pub prompt: &'a str,
    pub turns: &'a [Turn],
    /// These two are in OpenAI's form.
    pub messages: Value,
    pub tools: &'a [Value],
    pub memory: &'a Memory,
    pub has_session: bool,
    pub a2a: A2aMethod,
}

/// An A2A server may speak an older version, or not stream. It says so before it does anything.
#[derive(Clone, Copy, Default)]
pub(super) struct A2aMethod {
    is_old: bool,
    is_whole: bool,
}

impl A2aMethod {
    /// The one to try after this answer, if that refuses the method.
    pub fn after(self, answer: &Value) -> Option<Self> {
        const BAD_REQUEST: i64 = -32600;
        const NO_METHOD: i64 = -32601;
        const UNSUPPORTED: i64 = -32004;
        const OTHER_VERSION: i64 = -32009;
        // The official SDK of version 0.3 calls this an internal error, and so only its words tell.
        let cannot_stream = answer["error"]["message"] == "Streaming is not supported by the agent";
        match if cannot_stream { UNSUPPORTED } else { answer["error"]["code"].as_i64()? } {
            BAD_REQUEST | NO_METHOD | OTHER_VERSION if !self.is_old => Some(Self { is_old: true, ..self }),
            UNSUPPORTED | NO_METHOD if !self.is_whole => Some(Self { is_whole: true, ..self }),
            _ => None,
        }
    }
}

/// The file's own headers win over these.
pub(super) fn headers(protocol: Option<AgentProtocol>, a2a: A2aMethod) -> Vec<(&'static str, &'static str)> {
    match protocol {
        None | Some(AgentProtocol::Openai) => Vec::new(),
        Some(AgentProtocol::AgUi | AgentProtocol::Vercel) => vec![("accept", "text/event-stream")],
        Some(AgentProtocol::A2a) => vec![
            ("accept", if a2a.is_whole { "application/json" } else { "text/event-stream" }),
            ("a2a-version", if a2a.is_old { "0.3" } else { "1.0" }),
        ],
    }
}

/// With each of `additions` merged in, at any depth.
pub(super) fn request(protocol: AgentProtocol, parts: Parts, additions: [Value; 2]) -> Value {
    let Parts { id, prompt, turns, messages, tools, memory, .. } = parts;
    let mut body = match protocol {
        AgentProtocol::Openai => json!({"model": "agent", "messages": messages, "stream": true}),
        AgentProtocol::Vercel => {
            json!({"id": id, "messages": vercel_messages(prompt, turns, id), "trigger": "submit-message"})
        }
        AgentProtocol::AgUi => json!({
            "threadId": id,
            "runId": new_id(),
            "messages": ag_ui_messages(prompt, turns, id, &memory.thread),
            "tools": Value::from_iter(tools.iter().map(|tool| tool["function"].clone())),
            "state": {},
            "context": [],
            "forwardedProps": {},
        }),
        AgentProtocol::A2a => {
            let (A2aMethod { is_old, is_whole }, text) = (parts.a2a, turns.last().map_or("", |turn| &turn.user));
            let mut message = match is_old {
                true => json!({"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}),
                false => json!({"role": "ROLE_USER", "parts": [{"text": text}]}),
            };
            let context = memory.task.context_id.as_deref().or(parts.has_session.then_some(id));
            for (key, id) in
                [("messageId", Some(&*new_id())), ("contextId", context), ("taskId", memory.task.waiting_id.as_deref())]
            {
                id.into_iter().for_each(|id| message[key] = id.into());
            }
            let mut params = json!({"message": message});
            if is_old && is_whole {
                params["configuration"] = json!({"blocking": true});
            }
            additions.into_iter().for_each(|addition| merge(&mut params, addition));
            let methods = [["SendStreamingMessage", "SendMessage"], ["message/stream", "message/send"]];
            let method = methods[usize::from(is_old)][usize::from(is_whole)];
            return json!({"jsonrpc": "2.0", "id": new_id(), "method": method, "params": params});
        }
    };
    if protocol == AgentProtocol::Openai && !tools.is_empty() {
        body["tools"] = json!(tools);
    }
    additions.into_iter().for_each(|addition| merge(&mut body, addition));
    // The file gives only the first state.
    if protocol == AgentProtocol::AgUi && !memory.thread.state.is_null() {
        body["state"] = memory.thread.state.clone();
    }
    body
}

/// A null takes a key out.
fn merge(body: &mut Value, addition: Value) {
    if addition.is_object() {
        json_patch::merge(body, &addition);
    }
}

/// Many applications accept nothing but a UUID as an id.
pub(super) fn new_id() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
}
