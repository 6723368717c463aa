//! Reads the keys of an agent behind a URL.

use serde_json::Value;

use super::data::ANY;
use super::keys::Holds::{Anything, Text};
use super::keys::Key;
use super::reader::{Fields, Reader};
use crate::suite::tree::{self, Node};
use crate::suite::{HttpAgent, WebAddress};

pub const KEYS: &[Key] = &[
    Key("body", Anything, "A template for the request to `url`."),
    Key("reply_path", Text, "The JSON path of the reply in the response."),
    Key("tool_calls_path", Text, "The JSON path of the tool calls in the response."),
    Key("sources_path", Text, "The JSON path of the sources in the response, for the judge."),
];

impl<'r> Reader<'r> {
    pub fn http_agent(self, address: WebAddress, fields: &Fields<'r>) -> HttpAgent {
        HttpAgent {
            address,
            body: fields.get("body").and_then(|body| self.body(body)),
            reply_path: fields.get("reply_path").and_then(|path| self.json_path(path)),
            tool_calls_path: fields.get("tool_calls_path").and_then(|path| self.json_path(path)),
            sources_path: fields.get("sources_path").and_then(|path| self.json_path(path)),
        }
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
