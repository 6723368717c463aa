//! The keys of each kind of mapping. Both the loader and the JSON Schemas for editors work from these tables.

use Holds::*;
use strum::VariantArray;

use crate::suite::CheckKind;

/// A name in snake_case, what it holds, and a line of help.
#[derive(Clone, Copy)]
pub struct Key(pub &'static str, pub Holds, pub &'static str);

pub type Keys = &'static [&'static [Key]];

#[derive(Clone, Copy)]
pub enum Holds {
    Text,
    Flag,
    Number,
    Anything,
    /// A mapping of the user's own.
    Data,
    Choice(&'static [&'static str]),
    /// A mapping with the keys that [`MAPPINGS`] lists under this name.
    Mapping(&'static str),
    /// A list, or one item alone.
    List(&'static Holds),
    /// The user's own names, each with one of these.
    Named(&'static Holds),
    Either(&'static Holds, &'static Holds),
}

pub fn names(keys: Keys) -> impl Iterator<Item = &'static str> + Clone {
    keys.iter().flat_map(|group| group.iter().map(|key| key.0))
}

pub const MAPPINGS: &[(&str, Keys)] = &[
    ("suite", SUITE),
    ("limits", LIMITS),
    ("gate", GATE),
    ("caller", CALLER),
    ("judge", JUDGE),
    ("author", CALLER),
    ("defaults", DEFAULTS),
    ("scenario", SCENARIO),
    ("turn", TURN),
    ("persona", PERSONA),
    ("criterion", CRITERION),
    ("call", CALL),
    ("trajectory", TRAJECTORY),
    ("call_order", CALL_ORDER),
    ("reply_json", REPLY_JSON),
    ("agent", AGENT),
    ("session", SESSION),
    ("tool", TOOL),
    ("rule", RULE),
    ("mcp", MCP),
];

const TEXTS: Holds = List(&Text);
const CALLS: Holds = List(&Either(&Text, &Mapping("call")));
const MOCKS: Holds = Named(&List(&Mapping("rule")));
const MATCHING: Holds = Choice(&["partial", "exact", "ignore"]);

const SETTING: Key = Key("setting", TEXTS, "Who talks to whom, and where. The caller and the judge are told.");

const STATE_FILE: Key = Key("state_file", Text, "A JSON or YAML file that holds the starting state.");

const INCLUDE: Key = Key("include", TEXTS, "Files whose scenarios, defaults and vars come before this one's.");
const SCENARIOS: Key = Key("scenarios", List(&Mapping("scenario")), "The conversations to play.");
const SHARED: Key = Key("defaults", Mapping("defaults"), "Scenario keys that apply to every scenario.");
const VARS: Key = Key("vars", Data, "Values for {{variables}}.");

const BODY: &[Key] = &[
    Key("name", Text, "Names the suite's runs. The default is the file's name."),
    SCENARIOS,
    Key("scenario", Mapping("scenario"), "The one scenario of a dry-run request."),
    SHARED,
    VARS,
    Key("threshold", Number, "The judge's pass mark, from 0 to 100. The default is 75."),
    Key("mock_tools", Flag, "false asks for `etude run --live-tools`."),
    Key("candidate_version", Anything, "A stored version of the agent, which plays in place of its files."),
];
pub const REQUEST: Keys = &[BODY];
pub const SUITE: Keys = &[
    BODY,
    &[
        Key("description", Text, "A note for readers."),
        INCLUDE,
        SETTING,
        Key("agent", Either(&Text, &Mapping("agent")), "An agent file, or the same keys inline."),
        Key("caller", Either(&Text, &Mapping("caller")), "The model that plays personas."),
        Key("judge", Either(&Text, &Mapping("judge")), "The model that grades conversations."),
        Key("author", Either(&Text, &Mapping("author")), "The model that proposes tests, fixes and mock answers."),
        STATE_FILE,
        Key("repeats", Number, "How many times to play each scenario."),
        Key("min_pass_rate", Number, "The share of conversations that must pass, from 0 to 1."),
        Key("max_error_rate", Number, "The share of conversations that may end in an error."),
        Key("limits", Mapping("limits"), "Bounds on each conversation."),
        Key("gate", Mapping("gate"), "Changes in cost, latency or score that block against a baseline."),
        Key("backend", TEXTS, "A program that answers the calls that no mock rule matches."),
    ],
];
pub const INCLUDED: Keys = &[&[Key("description", Text, "A note for readers."), INCLUDE, SCENARIOS, SHARED, VARS]];

pub const LIMITS: Keys = &[&[
    Key("max_turns", Number, "Turns in a conversation. The default is 20."),
    Key("turn_timeout_s", Number, "Seconds for a turn: 30, or 300 for a local model."),
    Key("max_tool_calls", Number, "Tool calls in a turn. The default is 50."),
]];

pub const GATE: Keys = &[&[
    Key("max_cost_increase", Number, "The most that the agent's cost may rise, as a share: 0.5 is half as much again."),
    Key("max_latency_increase", Number, "The most that the median turn may slow, as a share: 1 is twice as long."),
    Key("max_score_drop", Number, "The most points that the mean score may fall."),
]];

const MODEL: &[Key] = &[
    Key("model", Text, "provider/name, such as ollama/llama3.2."),
    Key("params", Data, "Request parameters, such as temperature."),
];
const EXAMINER: &[Key] = &[
    Key("guidance", Text, "Added to the built-in prompt."),
    Key("guidance_file", Text, "A file that holds the guidance."),
    Key("timeout_s", Number, "Seconds to wait for a reply."),
];
pub const CALLER: Keys = &[MODEL, EXAMINER];
pub const JUDGE: Keys = &[
    MODEL,
    EXAMINER,
    &[
        Key("votes", Number, "How many times to grade. The median counts."),
        Key("policy", Text, "The rules to hold the agent to: `prompt` for its own prompt, or their text."),
        Key("policy_file", Text, "A file that holds the policy."),
    ],
];

const fn check(kind: CheckKind) -> Key {
    let (holds, about) = match kind {
        CheckKind::ExpectedToolCalls => (CALLS, "Each must be called at least once."),
        CheckKind::ForbiddenToolCalls => (CALLS, "None may be called."),
        CheckKind::Trajectory => {
            (Either(&List(&Mapping("trajectory")), &CALLS), "The tool calls to expect, and their order.")
        }
        CheckKind::CallOrder => (List(&Mapping("call_order")), "A call that must succeed before others are made."),
        CheckKind::MustContain => (TEXTS, "Phrases that the agent must say."),
        CheckKind::MustContainAny => (List(&TEXTS), "Phrases of which the agent must say at least one."),
        CheckKind::MustNotContain => (TEXTS, "Phrases that the agent must not say."),
        CheckKind::MustMatch => (TEXTS, "Regular expressions that some reply must match."),
        CheckKind::MustNotMatch => (TEXTS, "Regular expressions that no reply may match."),
        CheckKind::MaxWords => (Number, "The most words in each reply."),
        CheckKind::ReplyJson => (Either(&Flag, &List(&Mapping("reply_json"))), "The last reply must be JSON."),
        CheckKind::ExpectedState => (Data, "Values that the sandbox's state must hold."),
        CheckKind::MaxLatencyMs => (Number, "The longest that a turn may take."),
        CheckKind::MaxCostCents => (Number, "The most that the agent may cost."),
        CheckKind::CheckCommand => (List(&TEXTS), "A program that reads the transcript and decides."),
    };
    Key(kind.name(), holds, about)
}

impl CheckKind {
    /// A line of help.
    pub fn about(self) -> &'static str {
        check(self).2
    }
}

const CHECKS: &[Key] = &{
    let (mut keys, mut at) = ([Key("", Text, ""); CheckKind::VARIANTS.len()], 0);
    while at < keys.len() {
        keys[at] = check(CheckKind::VARIANTS[at]);
        at += 1;
    }
    keys
};

const PLAY: &[Key] = &[
    Key("title", Text, "Shown in reports."),
    Key("tags", TEXTS, "For selecting with `etude run --tag`."),
    Key("rule", Text, "The rule of the prompt that it tests, which `cover` tries first."),
    SETTING,
    Key("opens", Choice(&["user", "agent"]), "Who speaks first. The default is the user."),
    Key("history", List(&Data), "A frozen opening, as any vendor's chat messages."),
    Key("turns", List(&Either(&Text, &Mapping("turn"))), "What the user says, in order."),
    Key("persona", Mapping("persona"), "The person whom the caller plays."),
    Key("situation", TEXTS, "What the person has on their mind."),
    Key("hidden_context", TEXTS, "Facts that the person gives only when asked."),
    Key("goals", TEXTS, "What the person is to bring up. The caller raises them all."),
    Key("context", TEXTS, "Facts for the judge alone."),
    Key("context_file", Text, "A file that holds the context."),
    Key("objective", TEXTS, "What the agent should achieve, for the judge."),
    Key("success_criteria", TEXTS, "What counts as success, for the judge."),
    Key("rubric", List(&Either(&Text, &Mapping("criterion"))), "Up to 50 criteria for the judge."),
    Key("max_turns", Number, "The most turns to play."),
    STATE_FILE,
    Key("state", Data, "The sandbox's starting state. It is merged into that of `state_file`."),
    Key("mocks", MOCKS, "Rules for each tool, tried before the agent's."),
    VARS,
    Key("cases", Named(&Data), "Named sets of variables. Each is played as id/name."),
    Key("cases_file", Text, "A CSV, TSV, xlsx or JSON Lines file. Each row is a case, and each column a variable."),
    Key("repeats", Number, "How many times to play this scenario, in place of the suite's number."),
    Key("min_pass_rate", Number, "The share of this scenario's plays that must pass, in place of the suite's."),
    Key("must_pass", Flag, "Any failure of this scenario fails the run."),
    Key("known_failing", Text, "Why it fails. It is played, and blocks nothing."),
];
pub const DEFAULTS: Keys = &[PLAY, CHECKS];
pub const SCENARIO: Keys = &[&[Key("id", Text, "A unique name, by which runs are compared.")], PLAY, CHECKS];
pub const TURN: Keys = &[&[Key("user_msg", Text, "What the user says.")], CHECKS];
pub const PERSONA: Keys = &[&[
    Key("name", Text, "The person's name."),
    Key("role", Text, "What they are to the agent, such as patient or pupil."),
    Key("mood", Text, "How they feel, such as frustrated or bored. The default is neutral."),
    Key("background", TEXTS, "Who they are."),
    Key("style", TEXTS, "How they write."),
    Key("language", Text, "The language that they write in."),
]];
pub const CRITERION: Keys = &[&[
    Key("key", Text, "A short name, unique in the scenario."),
    Key("label", Text, "Shown in reports."),
    Key("description", TEXTS, "What the judge looks for."),
    Key("applies_when", TEXTS, "When this has not happened, the criterion counts for nothing."),
    Key("weight", Number, "Its weight in the score. The default is 1."),
    Key("required", Flag, "It must reach the threshold on its own."),
]];
pub const CALL: Keys = &[&[
    Key("name", Text, "The tool."),
    Key("args", Data, "The arguments to match. A value may be {$any_order}, {$matches}, {$at_least} or {$at_most}."),
    Key("match", MATCHING, "How to match the arguments."),
]];
pub const TRAJECTORY: Keys = &[&[
    Key("mode", Choice(&["strict", "in_order", "unordered", "superset", "subset"]), "The default is in_order."),
    Key("calls", CALLS, "The calls to expect."),
    Key("args", MATCHING, "How to match arguments. The default is partial."),
    Key("only", TEXTS, "Grade only these tools, or `writes`."),
    Key("ignore_failed", Flag, "Leave out calls that were answered with an error."),
]];

pub const CALL_ORDER: Keys = &[&[
    Key("first", Either(&Text, &Mapping("call")), "The call that must have succeeded."),
    Key("before", TEXTS, "The tools that must wait for it, or `writes` or `all`."),
]];

pub const REPLY_JSON: Keys = &[&[
    Key("schema", Data, "A JSON Schema that the reply must fit."),
    Key("has", Data, "Values that the reply must hold, matched as arguments are."),
]];

const TARGET: &[Key] = &[
    Key("command", TEXTS, "A program and its arguments. No shell reads them."),
    Key("url", Text, "An address to call."),
    Key("headers", Named(&Text), "Sent to the address. ${NAME} reads an environment variable."),
];
pub const AGENT: Keys = &[
    MODEL,
    TARGET,
    &[
        Key("name", Text, "A note for readers. Runs use the file's name."),
        Key("description", Text, "A note for readers."),
        Key("prompt", Text, "The system prompt."),
        Key("prompt_file", Text, "A file that holds the system prompt. A .j2, .jinja or .prompty file is rendered."),
        Key("tools", List(&Mapping("tool")), "The tools that the agent may call."),
        Key("tools_file", TEXTS, "Files of tool definitions, or OpenAPI files."),
        Key("mcp", List(&Mapping("mcp")), "MCP servers to take tools from."),
        Key("vars", Data, "Values for {{variables}} that a suite leaves unset."),
    ],
    HTTP_AGENT,
];
const UNUSED: &str = "Accepted in a pasted definition, and not used.";
pub const TOOL: Keys = &[
    TARGET,
    &[
        Key("name", Text, "The name that the model calls."),
        Key("description", Text, "Tells the model when to use it."),
        Key("parameters", Data, "A JSON Schema for the arguments."),
        Key("input_schema", Data, "Another name for parameters."),
        Key("parameters_json_schema", Data, "Another name for parameters."),
        Key("strict", Flag, "Asks the provider to enforce the schema."),
        Key("read_only", Flag, "It changes nothing, so `etude run --live-tools` may run it."),
        Key("ends_conversation", Flag, "Calling it ends the conversation."),
        Key("mock", List(&Mapping("rule")), "Rules that answer calls. The first match wins."),
        Key("type", Choice(&["function", "custom"]), "As in a pasted definition."),
        Key("function", Mapping("tool"), "The definition, in OpenAI's Chat form."),
        Key("tool_spec", Mapping("tool"), "The definition, in Bedrock's form."),
        Key("function_declarations", List(&Mapping("tool")), "Several definitions, in Gemini's form."),
        Key("cache_point", Anything, UNUSED),
        Key("response", Anything, UNUSED),
        Key("response_json_schema", Anything, UNUSED),
        Key("behavior", Anything, UNUSED),
        Key("title", Anything, UNUSED),
        Key("annotations", Anything, UNUSED),
        Key("output_schema", Anything, UNUSED),
        Key("icons", Anything, UNUSED),
        Key("execution", Anything, UNUSED),
        Key("_meta", Anything, UNUSED),
        Key("cache_control", Anything, UNUSED),
        Key("input_examples", Anything, UNUSED),
        Key("defer_loading", Anything, UNUSED),
        Key("allowed_callers", Anything, UNUSED),
        Key("eager_input_streaming", Anything, UNUSED),
    ],
];
pub const RULE: Keys = &[&[
    Key("when", Data, "Arguments that the call must have."),
    Key("if_state", Data, "Values that the state must hold."),
    Key("returns", Anything, "The result."),
    Key("returns_file", Text, "A file that holds the result."),
    Key("error", Text, "An error to answer with."),
    Key("set_state", Data, "Values that replace those of the state."),
    Key("update_state", Data, "Values to merge into the state, at any depth. Null removes a key."),
    Key(
        "filled_by",
        Choice(&["author", "import"]),
        "Marks a rule that `etude run --fill-mocks` wrote. Remove it once reviewed.",
    ),
]];
pub const MCP: Keys = &[
    TARGET,
    &[
        Key("read_only", TEXTS, "The only tools of this server that `etude run --live-tools` may run."),
        Key("mocks", MOCKS, "Rules for each tool."),
    ],
];

pub const HTTP_AGENT: &[Key] = &[
    Key("protocol", Choice(&PROTOCOLS), "What the server at `url` speaks, which settles the request and the reply."),
    Key("body", Anything, "A template for the request to `url`. With `protocol`, it adds to the request."),
    Key("session", Mapping("session"), "A request that is made once for each conversation, before its first message."),
    Key("delta_path", Text, "The JSON path of the text in each event of a stream."),
    Key("reply_path", Text, "The JSON path of the reply in the response."),
    Key("tool_calls_path", Text, "The JSON path of the tool calls in the response."),
    Key("sources_path", Text, "The JSON path of the sources in the response, for the judge."),
];

pub const SESSION: Keys = &[&[
    Key("url", Text, "Where the request is posted."),
    Key("headers", Named(&Text), "Its headers. The default is the agent's, if the server is the same."),
    Key("body", Anything, "A template for the request. The default is {}."),
    Key("id_path", Text, "The JSON path of the id in the response, which becomes {{session_id}}."),
]];

pub const PROTOCOLS: [&str; 4] = ["openai", "ag-ui", "vercel", "a2a"];
