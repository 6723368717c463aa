//! The keys of each kind of mapping.

pub type Keys = &'static [&'static [&'static str]];

const CHECKS: &[&str] = &[
    "expected_tool_calls",
    "forbidden_tool_calls",
    "must_contain",
    "must_not_contain",
    "must_match",
    "trajectory",
    "expected_state",
    "max_latency_ms",
    "max_cost_cents",
    "check_command",
];
const SHARED: &[&str] = &[
    "title",
    "tags",
    "history",
    "turns",
    "persona",
    "situation",
    "hidden_context",
    "objective",
    "success_criteria",
    "rubric",
    "max_turns",
    "state",
    "mocks",
    "vars",
    "cases",
    "must_pass",
    "known_failing",
];
const BODY: &[&str] =
    &["name", "scenarios", "scenario", "defaults", "vars", "threshold", "mock_tools", "candidate_version"];
const TARGET: &[&str] = &["command", "url", "headers"];

pub const REQUEST: Keys = &[BODY];
pub const SUITE: Keys = &[
    BODY,
    &["description", "agent", "caller", "judge", "repeats", "min_pass_rate", "max_error_rate", "limits", "backend"],
];
pub const LIMITS: Keys = &[&["max_turns", "turn_timeout_s", "max_tool_calls"]];
const EXAMINER: &[&str] = &["model", "guidance", "guidance_file", "params", "timeout_s"];
pub const CALLER: Keys = &[EXAMINER];
pub const JUDGE: Keys = &[EXAMINER, &["votes"]];
pub const DEFAULTS: Keys = &[SHARED, CHECKS];
pub const SCENARIO: Keys = &[&["id"], SHARED, CHECKS];
pub const TURN: Keys = &[&["user_msg"], CHECKS];
pub const PERSONA: Keys = &[&["name", "mood", "background", "style", "language"]];
pub const CRITERION: Keys = &[&["key", "label", "description", "weight", "required"]];
pub const CALL: Keys = &[&["name", "args", "match"]];
pub const TRAJECTORY: Keys = &[&["mode", "calls", "args", "only", "ignore_failed"]];
pub const AGENT: Keys = &[
    &[
        "name",
        "description",
        "model",
        "prompt",
        "prompt_file",
        "params",
        "tools",
        "tools_file",
        "mcp",
        "vars",
        "body",
        "reply_path",
        "tool_calls_path",
    ],
    TARGET,
];
pub const TOOL: Keys = &[
    &[
        "name",
        "description",
        "parameters",
        "input_schema",
        "strict",
        "type",
        "function",
        "read_only",
        "ends_conversation",
        "mock",
    ],
    TARGET,
    &[
        "title",
        "annotations",
        "output_schema",
        "icons",
        "execution",
        "_meta",
        "cache_control",
        "input_examples",
        "defer_loading",
        "allowed_callers",
        "eager_input_streaming",
    ],
];
pub const RULE: Keys = &[&["when", "if_state", "returns", "returns_file", "error", "set_state"]];
pub const MCP: Keys = &[TARGET, &["read_only", "mocks"]];
