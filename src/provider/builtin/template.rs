//! Words a request as ChatML, in the way that the model was trained to read it.

use std::fmt;

use serde_json::{Value, json};

use crate::provider::Request;
use crate::suite::Tool;
use crate::transcript::{Step, ToolCall};

pub const MESSAGE_START: &str = "<|im_start|>";
pub const MESSAGE_END: &str = "<|im_end|>";

const SMOLLM2_HOW_TO_CALL: &str = r#"To call a tool, answer with exactly this and nothing else:
<tool_call>[{"name": "func_name", "arguments": {"argument": "value"}}]</tool_call>
Otherwise answer in plain words."#;
const SMOLLM2_HOW_TO_ANSWER: &str = "Based on this information, answer the user helpfully in one or two sentences.";

/// Its own template also gives today's date, which would contradict a suite that sets another.
const SMOLLM3_HEADING: &str = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n";
const SMOLLM3_TOOLS: &str = "### Tools\n\nYou may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:";
const SMOLLM3_HOW_TO_CALL: &str = r#"For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Template {
    /// Plain ChatML, as for SmolLM2. It has no place for tools, so they go in the system message.
    Plain,
    /// SmolLM3's, with thinking off.
    SmolLm3,
}

/// Without its `>`, which shares a token with whatever follows.
const CALL_TAG: &str = "<tool_call";

/// What stands around and between the calls of one message. Each call is a JSON object.
pub struct CallMarkup {
    /// Any of these begins the calls.
    pub tags: &'static [&'static str],
    /// What follows the tag.
    pub opening: &'static str,
    pub separator: &'static str,
    pub closing: &'static str,
}

#[derive(Clone)]
pub enum Piece {
    Start,
    Text(String),
    End,
}

/// The markers are pieces of their own, so that they are added as tokens and never as text.
pub struct Prompt {
    pub pieces: Vec<Piece>,
}

impl Template {
    pub fn prompt(self, request: &Request<'_>) -> Prompt {
        let mut prompt = Prompt { pieces: Vec::new() };
        let system = request.system.trim();
        match self {
            Self::Plain if system.is_empty() && request.tools.is_empty() => {}
            Self::Plain => prompt.add(format!("system\n{}", plain_system(system, request.tools))),
            // Its template closes the system message only after a list of tools.
            Self::SmolLm3 if request.tools.is_empty() => {
                prompt.open(format!("system\n{}", smollm3_system(system, &[])))
            }
            Self::SmolLm3 => prompt.add(format!("system\n{}", smollm3_system(system, request.tools))),
        }
        for turn in request.turns {
            if !turn.user.is_empty() {
                prompt.add(format!("user\n{}", turn.user));
            }
            for step in &turn.steps {
                prompt.add(format!("{}{}{}", self.reply_header(), step.text, self.calls(&step.calls)));
                if let Some(results) = self.results(step) {
                    prompt.add(results);
                }
            }
        }
        prompt.open(self.reply_header().into());
        prompt
    }

    pub fn call_markup(self) -> CallMarkup {
        match self {
            Self::Plain => CallMarkup { tags: &[CALL_TAG], opening: ">[", separator: ", ", closing: "]" },
            Self::SmolLm3 => CallMarkup {
                // It sometimes takes the tag from the list of tools.
                tags: &[CALL_TAG, "<tools"],
                opening: ">\n",
                separator: "\n</tool_call>\n<tool_call>\n",
                closing: "\n</tool_call>",
            },
        }
    }

    fn reply_header(self) -> &'static str {
        match self {
            Self::Plain => "assistant\n",
            Self::SmolLm3 => "assistant\n<think>\n\n</think>\n",
        }
    }

    fn calls(self, calls: &[ToolCall]) -> String {
        if calls.is_empty() {
            return String::new();
        }
        let written = |call: &ToolCall| {
            let args = if call.long_integers.is_empty() { spaced(&call.args) } else { call.args_text().into() };
            format!(r#"{{"name": {}, "arguments": {args}}}"#, json!(call.name))
        };
        let CallMarkup { opening, separator, closing, .. } = self.call_markup();
        let calls = calls.iter().map(written).collect::<Vec<_>>().join(separator);
        let end = if self == Self::Plain { "</tool_call>" } else { "" };
        format!("{CALL_TAG}{opening}{calls}{closing}{end}")
    }

    fn results(self, step: &Step) -> Option<String> {
        let written = |call: &ToolCall| {
            let result = &call.answer.as_ref()?.result;
            let result = result.as_str().map_or_else(|| spaced(result), String::from);
            Some(match self {
                Self::Plain => format!("{} returned: {result}", call.name),
                Self::SmolLm3 => format!("<tool_response>\n{result}\n</tool_response>"),
            })
        };
        let results = step.calls.iter().filter_map(written).collect::<Vec<_>>().join("\n");
        (!results.is_empty()).then(|| match self {
            // In the system's voice: SmolLM2 takes results from the user for a new request, and mostly declines it.
            Self::Plain => format!("system\n{results}\n{SMOLLM2_HOW_TO_ANSWER}"),
            Self::SmolLm3 => format!("user\n{results}"),
        })
    }
}

impl Prompt {
    /// The same prompt, for a second try after the model made up `argument`.
    pub fn asking_for(&self, argument: &str) -> Self {
        let (conversation, reply_header) = self.pieces.split_at(self.pieces.len() - 2);
        let mut prompt = Self { pieces: conversation.to_vec() };
        prompt.add(format!(
            "system\nReply in plain words, with no function call. If you need a {argument} to help, ask for it."
        ));
        prompt.pieces.extend_from_slice(reply_header);
        prompt
    }

    /// A message is a role, a line feed and the content.
    fn open(&mut self, message: String) {
        self.pieces.extend([Piece::Start, Piece::Text(message)]);
    }

    fn add(&mut self, message: String) {
        self.open(message);
        self.pieces.extend([Piece::End, Piece::Text("\n".into())]);
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Start => f.write_str(MESSAGE_START),
            Piece::Text(text) => f.write_str(text),
            Piece::End => f.write_str(MESSAGE_END),
        })
    }
}

fn signature(tool: &Tool) -> Value {
    let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
    json!({"type": "function", "function": function})
}

fn plain_system(system: &str, tools: &[Tool]) -> String {
    if tools.is_empty() {
        return system.into();
    }
    let tools = join(tools.iter().map(|tool| signature(tool).to_string()));
    format!("{system}\n\nYou can call these tools:\n<tools>[{tools}]</tools>\n\n{SMOLLM2_HOW_TO_CALL}").trim().into()
}

fn smollm3_system(system: &str, tools: &[Tool]) -> String {
    let system = if system.is_empty() { "You are a helpful AI assistant." } else { system };
    if tools.is_empty() {
        return format!("{SMOLLM3_HEADING}{system}\n\n");
    }
    let tools: String = tools.iter().map(|tool| spaced(&signature(tool)) + "\n").collect();
    format!("{SMOLLM3_HEADING}{system}\n\n{SMOLLM3_TOOLS}\n\n<tools>\n{tools}</tools>\n\n{SMOLLM3_HOW_TO_CALL}\n\n")
}

/// JSON spaced as the model writes it, so that its own calls need not be read again.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(spaced))),
        Value::Object(fields) => {
            format!("{{{}}}", join(fields.iter().map(|(key, value)| format!("{}: {}", json!(key), spaced(value)))))
        }
        plain => plain.to_string(),
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
