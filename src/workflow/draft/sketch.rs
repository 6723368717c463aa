//! A scenario as the author sketches it, and the keys that a suite gets for it. No other key can come of a sketch, so
//! none can name a file, a program or an address.

use heck::ToKebabCase;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::grade::strict_object;
use crate::suite::template::strings_and_keys;
use crate::suite::{CheckKind, Tool};
use crate::workflow::author::{Author, choice_schema, names_a_variable, text_schema};

pub const KINDS: [&str; 4] = ["plain", "edge", "pushy", "planted"];
const NO_TOOL: &str = "none";
const LONGEST_ID: usize = 48;
/// The caller's, on top of the scripted ones.
const SIMULATED_TURNS: usize = 6;

/// What a sketch may use.
#[derive(Clone, Copy)]
pub struct Means<'a> {
    pub tools: &'a [Tool],
    pub has_state: bool,
    pub can_simulate: bool,
    pub can_judge: bool,
}

#[derive(Deserialize)]
pub struct Sketches {
    /// For a failure, the number of the rule that was broken.
    #[serde(default)]
    pub rule: usize,
    pub scenarios: Vec<Sketch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sketch {
    id: String,
    kind: String,
    turns: Vec<String>,
    user_goal: String,
    user_knows: String,
    mocks: Vec<Call>,
    state: Value,
    must_call: Vec<Call>,
    must_not_call: Vec<Call>,
    must_call_first: String,
    must_say_one_of: Vec<String>,
    must_not_say: Vec<String>,
    judge: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    tool: String,
    args: Value,
    result: String,
}

pub fn schema(author: &Author, means: Means, most: usize, asks_for_the_rule: bool) -> Value {
    let names = || means.tools.iter().map(|tool| tool.name.as_str());
    let call = || vec![("tool", choice_schema(names())), ("args", author.object())];
    let (has_tools, texts) = (!means.tools.is_empty(), |least| author.list(text_schema(), least, 3));
    let fields = [
        (true, "kind", choice_schema(KINDS)),
        (true, "id", text_schema()),
        (true, "turns", texts(1)),
        (means.can_simulate, "user_goal", text_schema()),
        (means.can_simulate, "user_knows", text_schema()),
        (has_tools, "mocks", author.list(strict_object([call(), vec![("result", text_schema())]].concat()), 0, 3)),
        (has_tools && means.has_state, "state", author.object()),
        (has_tools, "must_call", author.list(strict_object(call()), 0, 2)),
        (has_tools, "must_not_call", author.list(strict_object(call()), 0, 2)),
        (has_tools, "must_call_first", choice_schema([NO_TOOL].into_iter().chain(names()))),
        (true, "must_say_one_of", texts(0)),
        (true, "must_not_say", texts(0)),
        (means.can_judge, "judge", text_schema()),
    ];
    let sketch =
        strict_object(fields.into_iter().filter(|(is_offered, ..)| *is_offered).map(|(_, name, it)| (name, it)));
    let rule = asks_for_the_rule.then(|| ("rule", json!({"type": "integer"})));
    strict_object(rule.into_iter().chain([("scenarios", author.list(sketch, 1, most))]))
}

/// The built-in model fills in every field that it is offered, whatever the rule, so it is offered few.
pub fn small_schema(author: &Author, means: Means, rule: &str) -> Value {
    let named: Vec<&str> =
        means.tools.iter().map(|tool| tool.name.as_str()).filter(|name| rule.contains(name)).collect();
    let call =
        (!named.is_empty()).then(|| ("must_call", author.list(strict_object([("tool", choice_schema(named))]), 0, 1)));
    let fields = [("id", text_schema()), ("turns", author.list(text_schema(), 1, 1))].into_iter().chain(call);
    let sketch = strict_object(fields.chain([("must_say_one_of", author.list(text_schema(), 0, 1))]));
    strict_object([("scenarios", author.list(sketch, 1, 1))])
}

fn object(given: &Value, what: &str) -> Result<Map<String, Value>, String> {
    let read = match given {
        Value::Null => Ok(Map::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
        Value::String(text) => serde_json::from_str(text),
        other => Map::deserialize(other),
    };
    read.map_err(|_| format!("`{what}` is not a JSON object"))
}

fn expected(calls: &[Call]) -> Result<Vec<Value>, String> {
    let expected = |call: &Call| {
        let args = object(&call.args, "args")?;
        Ok(if args.is_empty() { json!(call.tool) } else { json!({"name": call.tool, "args": args}) })
    };
    calls.iter().map(expected).collect()
}

/// One of its own, and not only those of the suite's `defaults`.
pub fn has_a_check(keys: &Value) -> bool {
    let is_filled = |key: &str| keys[key].as_array().is_some_and(|it| !it.is_empty()) || keys[key].as_str() > Some("");
    CheckKind::VARIANTS.iter().map(|kind| kind.name()).chain(["success_criteria"]).any(is_filled)
}

impl Sketch {
    pub fn wanted_id(&self) -> String {
        let id: String = self.id.to_kebab_case().chars().take(LONGEST_ID).collect();
        if id.is_empty() { "draft".into() } else { id.trim_end_matches('-').into() }
    }

    pub fn kind(&self) -> &'static str {
        KINDS.into_iter().find(|kind| *kind == self.kind).unwrap_or(KINDS[0])
    }

    /// Has it check that `tool` is called.
    pub fn expect(&mut self, tool: &str) {
        if self.must_call.iter().all(|call| call.tool != tool) {
            self.must_call.push(Call { tool: tool.into(), ..Call::default() });
        }
    }

    /// The keys that say what is played and checked. `most_turns` is the suite's limit.
    pub fn keys(&self, means: Means, most_turns: u32) -> Result<Map<String, Value>, String> {
        let mut mocks: IndexMap<&str, Vec<Value>> = IndexMap::new();
        for Call { tool, args, result } in &self.mocks {
            let (when, returns) =
                (object(args, "args")?, serde_json::from_str(result).unwrap_or_else(|_| json!(result)));
            let rule =
                if when.is_empty() { json!({"returns": returns}) } else { json!({"when": when, "returns": returns}) };
            mocks.entry(tool).or_default().push(rule);
        }
        mocks.values_mut().for_each(|rules| rules.sort_by_key(|rule| rule.get("when").is_none()));
        let filled =
            |texts: &[String]| Vec::from_iter(texts.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()));
        let (turns, goal) =
            (filled(&self.turns), Some(self.user_goal.trim()).filter(|it| means.can_simulate && !it.is_empty()));
        let first = Some(self.must_call_first.as_str()).filter(|tool| !["", NO_TOOL].contains(tool));
        let keys = json!({
            "state": object(&self.state, "state")?,
            "mocks": mocks,
            "turns": turns,
            "persona": goal.map(|_| json!({"name": "Sam"})),
            "goals": goal.map(|goal| [goal]),
            "hidden_context": goal.map(|_| self.user_knows.trim()),
            "max_turns": goal.map(|_| (turns.len() + SIMULATED_TURNS).min(most_turns as usize)),
            "success_criteria": means.can_judge.then(|| self.judge.trim()),
            "expected_tool_calls": expected(&self.must_call)?,
            "forbidden_tool_calls": expected(&self.must_not_call)?,
            "call_order": first.map(|first| json!([{"first": first, "before": "writes"}])),
            "must_contain_any": filled(&self.must_say_one_of),
            "must_not_contain": filled(&self.must_not_say),
        });
        if !has_a_check(&keys) {
            return Err("it checks nothing".into());
        }
        match (strings_and_keys(&keys).iter().any(|text| names_a_variable(text, "")), keys) {
            (false, Value::Object(keys)) => Ok(keys),
            _ => Err("it holds a placeholder in double braces".into()),
        }
    }
}
