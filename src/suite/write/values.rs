//! Validated values back in the shape that files give them, with everything usual left out.

use serde_json::{Map, Value, json};

use super::emit;
use crate::formats::write_messages;
use crate::suite::{
    ArgsMatch, CallOrder, Check, CheckKind, Checks, Criterion, ExpectedCall, MockRule, Only, Scenario, Target, Tool,
    Trajectory, unmasked_vars,
};
use crate::transcript::ToolCall;

/// One item for a suite's `scenarios`, indented by two spaces. It loads back equal.
pub fn scenario_yaml(scenario: &Scenario) -> String {
    item_yaml(&scenario_value(scenario))
}

/// The same, from the keys that a file would have.
pub fn item_yaml(item: &Value) -> String {
    format!("  {}\n", emit::item(&emit::node_of(&tidy(item.clone())), 2))
}

/// A key at the top of a file, with its value.
pub fn entry_yaml(key: &str, value: &Value) -> String {
    emit::entry(key, &emit::node_of(value), 0) + "\n"
}

/// Drops the entries of an object that are null, false or empty.
pub fn tidy(mut value: Value) -> Value {
    let is_usual = |item: &Value| [Value::Null, false.into(), "".into(), json!([]), json!({})].contains(item);
    if let Some(map) = value.as_object_mut() {
        map.retain(|_, item| !is_usual(item));
    }
    value
}

fn joined(parts: impl IntoIterator<Item = Value>) -> Value {
    let entries = parts.into_iter().flat_map(|part| serde_json::from_value::<Map<_, _>>(part).unwrap_or_default());
    entries.collect()
}

fn number(value: f64) -> Value {
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}

/// A key that takes one thing or a list of them.
fn one_or_list(mut items: Vec<Value>) -> Value {
    if items.len() == 1 { items.remove(0) } else { items.into() }
}

fn scenario_value(scenario: &Scenario) -> Value {
    let turns = scenario.turns.iter().map(|turn| match turn.checks.is_empty() {
        true => json!(turn.user_msg),
        false => joined([json!({"user_msg": turn.user_msg}), checks(&turn.checks)]),
    });
    let persona = scenario
        .persona
        .as_ref()
        .map(|persona| tidy(joined([json!(persona), json!({"mood": persona.unusual_mood()})])));
    let mocks = scenario.mocks.iter().map(|(tool, list)| (tool.as_str(), rules(list)));
    let play = json!({
        "id": scenario.id,
        "title": scenario.title,
        "tags": scenario.tags,
        "rule": scenario.rule,
        "repeats": scenario.repeats,
    "min_pass_rate": scenario.min_pass_rate.map(number),
    "must_pass": scenario.must_pass,
        "known_failing": scenario.known_failing,
        "vars": *unmasked_vars(&scenario.vars),
        "state_file": scenario.state_file.as_ref().map(|file| &file.path),
        "state": scenario.state,
        "mocks": Value::from_iter(mocks),
        "setting": scenario.setting,
        "opens": scenario.agent_opens().then_some("agent"),
        "history": Value::from_iter(write_messages(&scenario.history).into_iter().map(message)),
        "turns": Value::from_iter(turns),
        "persona": persona,
        "situation": scenario.situation,
        "hidden_context": scenario.hidden_context,
        "goals": scenario.goals,
        "context": scenario.context,
        "objective": scenario.objective,
        "success_criteria": scenario.success_criteria,
        "max_turns": scenario.max_turns,
        "rubric": Value::from_iter(scenario.rubric.iter().map(criterion)),
    });
    joined([tidy(play), checks(&scenario.checks)])
}

/// Arguments and results are easier to read and edit as YAML than as JSON inside a string.
fn message(mut message: Value) -> Value {
    let unfold = |text: &mut Value| {
        if let Some(object) = text.as_str().filter(|text| !text.trim().is_empty()).map(ToolCall::parse_args)
            && object.is_object()
        {
            *text = object;
        }
    };
    if message["role"] == "tool" {
        unfold(&mut message["content"]);
    }
    let Some(calls) = message.get_mut("tool_calls").and_then(Value::as_array_mut) else { return message };
    calls.iter_mut().for_each(|call| unfold(&mut call["function"]["arguments"]));
    tidy(message)
}

fn criterion(criterion: &Criterion) -> Value {
    tidy(json!({
        "key": criterion.key,
        "label": (criterion.label != criterion.key).then_some(&criterion.label),
        "description": criterion.description,
        "applies_when": criterion.applies_when,
        "weight": (criterion.weight != 1.0).then(|| number(criterion.weight)),
        "required": criterion.required,
    }))
}

fn checks(checks: &Checks) -> Value {
    use CheckKind::{CheckCommand, MustContainAny, ReplyJson, Trajectory};
    let entry = |(kind, alike): (CheckKind, &[Check])| {
        let values: Vec<Value> = alike.iter().map(check).collect();
        let is_mostly_one = kind.is_single() || matches!(kind, Trajectory | MustContainAny | ReplyJson | CheckCommand);
        (kind.name(), if is_mostly_one { one_or_list(values) } else { values.into() })
    };
    checks.by_kind().map(entry).collect()
}

fn check(check: &Check) -> Value {
    match check {
        Check::ExpectedToolCalls(one) | Check::ForbiddenToolCalls(one) => call(one, ArgsMatch::Partial),
        Check::Trajectory(one) => trajectory(one),
        Check::CallOrder(CallOrder { first, before }) => {
            json!({"first": call(first, ArgsMatch::Partial), "before": only(before)})
        }
        Check::MustContain(text) | Check::MustNotContain(text) | Check::MustMatch(text) | Check::MustNotMatch(text) => {
            json!(text)
        }
        Check::MustContainAny(phrases) => json!(phrases),
        Check::MaxWords(limit) => json!(limit),
        Check::ReplyJson(wanted) => json!(wanted),
        Check::ExpectedState(state) => json!(state),
        Check::MaxLatencyMs(limit) => json!(limit),
        Check::MaxCostCents(limit) => number(*limit),
        Check::CheckCommand(program) => json!(program.argv),
    }
}

fn call(call: &ExpectedCall, usual: ArgsMatch) -> Value {
    match (&call.args, (call.matching != usual).then_some(call.matching)) {
        (None, None) => json!(call.name),
        (args, matching) => {
            let args = args.as_ref().map(|args| json!({"args": args}));
            joined([json!({"name": call.name}), args.into(), tidy(json!({"match": matching}))])
        }
    }
}

fn only(only: &Only) -> Value {
    match only {
        Only::Tools(names) => json!(names),
        word => json!(word),
    }
}

fn trajectory(trajectory: &Trajectory) -> Value {
    let first = trajectory.calls.first().map(|call| call.matching);
    let usual = first.filter(|first| trajectory.calls.iter().all(|call| call.matching == *first)).unwrap_or_default();
    let only = (trajectory.only != Only::All).then(|| only(&trajectory.only));
    let calls: Value = trajectory.calls.iter().map(|one| call(one, usual)).collect();
    let args = (usual != ArgsMatch::Partial).then_some(usual);
    joined([
        json!({"mode": trajectory.mode, "calls": calls}),
        tidy(json!({"args": args, "only": only, "ignore_failed": trajectory.ignore_failed})),
    ])
}

fn rules(rules: &[MockRule]) -> Value {
    rules.iter().map(rule).collect()
}

pub fn rule(rule: &MockRule) -> Value {
    let answer = rule.error.as_ref().map_or_else(|| json!({"returns": rule.returns}), |error| json!({"error": error}));
    let conditions = tidy(json!({"when": rule.when, "if_state": rule.if_state}));
    let rest = json!({"set_state": rule.set_state, "update_state": rule.update_state, "filled_by": rule.filled_by});
    joined([conditions, answer, tidy(rest)])
}

pub fn tool(tool: &Tool) -> Value {
    let live = match &tool.live {
        Some(Target::Command(program)) => json!({"command": program.argv}),
        Some(Target::Url(address)) => tidy(json!({"url": address.url, "headers": address.headers})),
        None => Value::Null,
    };
    joined([
        tidy(json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})),
        tool.strict.map(|strict| json!({"strict": strict})).into(),
        tidy(json!({"read_only": tool.read_only, "ends_conversation": tool.ends_conversation})),
        live,
        tidy(json!({"mock": rules(&tool.mock)})),
    ])
}
