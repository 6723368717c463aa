//! Reads the keys of an agent behind a URL.

use serde_json::Value;

use super::data::ANY;
use super::keys::{PROTOCOLS, SESSION};
use super::reader::{Fields, Reader};
use crate::suite::tree::{self, Node};
use crate::suite::{AgentProtocol, AgentSession, HttpAgent, Target, WebAddress};

impl<'r> Reader<'r> {
    pub fn http_agent(self, address: WebAddress, fields: &Fields<'r>) -> HttpAgent {
        for path in ["delta_path", "reply_path", "tool_calls_path"] {
            self.at_most_one(fields, &["protocol", path]);
        }
        let protocols = [AgentProtocol::Openai, AgentProtocol::AgUi, AgentProtocol::Vercel, AgentProtocol::A2a];
        let protocols = Vec::from_iter(PROTOCOLS.into_iter().zip(protocols));
        let protocol = fields.get("protocol").and_then(|name| self.choice(name, "a protocol", &protocols));
        let body = fields.get("body").and_then(|node| match self.body(node)? {
            body if protocol.is_some() && !body.is_object() => {
                self.expected(node, "keys to add to the protocol's request", "")
            }
            body => Some(body),
        });
        HttpAgent {
            protocol,
            body,
            session: fields.get("session").and_then(|session| self.session(session, &address)),
            address,
            delta_path: fields.get("delta_path").and_then(|path| self.json_path(path)),
            reply_path: fields.get("reply_path").and_then(|path| self.json_path(path)),
            tool_calls_path: fields.get("tool_calls_path").and_then(|path| self.json_path(path)),
            sources_path: fields.get("sources_path").and_then(|path| self.json_path(path)),
        }
    }

    fn session(self, node: &'r Node<'r>, agent: &WebAddress) -> Option<AgentSession> {
        let fields = self.fields(node, "a session", SESSION)?;
        if !fields.has_strays && fields.get("url").is_none() {
            self.missing(node, "a session", "url", "give the address that starts a conversation");
        }
        let Target::Url(mut address) = self.target(&fields)? else { return None };
        if fields.get("headers").is_none() && address.server_and_path().0 == agent.server_and_path().0 {
            address.headers.clone_from(&agent.headers);
            address.headers.retain(|_, value| !HttpAgent::uses_session_id(value));
        }
        Some(AgentSession {
            address,
            body: fields.get("body").and_then(|body| self.body(body)),
            id_path: fields.get("id_path").and_then(|path| self.json_path(path)),
        })
    }

    /// JSON that is written as one string means what it would as YAML.
    fn body(self, node: &Node) -> Option<Value> {
        let text = node.name().trim();
        if !text.starts_with(['{', '[']) || text.starts_with("{{") {
            return self.data(node, ANY);
        }
        match tree::parse(self.path, text) {
            Ok(root) => Reader { source: text, root: &root, ..self }.data(&root, ANY),
            Err(problem) => self.refuse(node, format!("this body is not JSON: {}", problem.message), ""),
        }
    }

    /// `reply.text` is short for `$.reply.text`.
    fn json_path(self, node: &Node) -> Option<String> {
        let path = match self.word(node)? {
            path if path.starts_with('$') => path,
            path if path.starts_with(['.', '[']) => format!("${path}"),
            path => format!("$.{path}"),
        };
        let help = "write it like $.choices[0].message.content";
        if path.matches(['(', '[']).count() > 16 {
            return self.refuse(node, "this JSON path has more than 16 brackets", help);
        }
        match serde_json_path::JsonPath::parse(&path) {
            Ok(_) => Some(path),
            Err(error) => self.refuse(node, format!("this is not a JSON path: {error}"), help),
        }
    }
}
