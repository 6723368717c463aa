//! The eval sets of Google's Agent Development Kit.

use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::{Conversion, Object, items, push, require, text_of};

/// What stands under these is the user's own data, whose keys keep their spelling.
const DATA: [&str; 5] = ["args", "tool_input", "state", "response", "final_session_state"];

pub fn read(file: &Value, conversion: &mut Conversion) {
    let file = snake_cased(file);
    conversion.note(
        "",
        "An eval set names no agent: add `agent` and `judge`, or use `etude run --agent FILE --judge-model MODEL`",
    );
    if conversion.dir.join("test_config.json").exists() {
        conversion.lose(
            "",
            "the criteria of test_config.json; calls must match exactly and in order, as they must by default",
        );
    }
    if let Some(name) = file["eval_set_id"].as_str() {
        conversion.settings.insert("name".into(), name.into());
    }
    if let Some(description) = file["description"].as_str().filter(|text| !text.is_empty()) {
        conversion.settings.insert("description".into(), description.into());
    }
    conversion.note_others(
        "",
        "the eval set",
        &file,
        &["eval_set_id", "name", "description", "eval_cases", "creation_timestamp"],
    );
    // The first form of the file is one conversation, or a list of named ones.
    let cases = match &file {
        Value::Array(turns) if turns.iter().any(|turn| turn.get("query").is_some()) => vec![json!({"data": turns})],
        Value::Array(cases) => cases.clone(),
        _ => items(&file["eval_cases"]).to_vec(),
    };
    for (at, case) in cases.iter().enumerate() {
        let id = conversion.new_id(&text_of(case.get("eval_id").unwrap_or(&case["name"])), at + 1);
        if let Some(scenario) = scenario(case, &id, conversion) {
            conversion.scenarios.push(scenario);
        }
    }
}

fn snake_cased(value: &Value) -> Value {
    let entry = |(key, value): (&String, &Value)| match key.to_snake_case() {
        key if DATA.contains(&key.as_str()) => (key, value.clone()),
        key => (key, snake_cased(value)),
    };
    match value {
        Value::Object(fields) => fields.iter().map(entry).collect(),
        Value::Array(items) => items.iter().map(snake_cased).collect(),
        other => other.clone(),
    }
}

fn scenario(case: &Value, id: &str, conversion: &mut Conversion) -> Option<Object> {
    let known = ["eval_id", "name", "conversation", "data", "conversation_scenario", "session_input", "rubrics"];
    conversion.note_others(id, "a case", case, &[&known[..], &["creation_timestamp", "final_session_state"]].concat());
    conversion.note_others(id, "`session_input`", &case["session_input"], &["app_name", "user_id"]);
    if case["final_session_state"].as_object().is_some_and(|state| !state.is_empty()) {
        conversion.lose(id, "the check of `final_session_state`, since Etude does not see an agent's session");
    }
    let mut scenario = Object::from_iter([("id".into(), id.into()), ("turns".into(), json!([]))]);
    let plan = &case["conversation_scenario"];
    if plan.is_object() {
        conversion.note_others(id, "`conversation_scenario`", plan, &["starting_prompt", "conversation_plan"]);
        push(&mut scenario, "turns", plan["starting_prompt"].clone());
        scenario.insert("persona".into(), json!({"name": "Sam"}));
        scenario.insert("goals".into(), json!([plan["conversation_plan"]]));
    }
    for (at, given) in items(case.get("conversation").unwrap_or(&case["data"])).iter().enumerate() {
        let known = ["invocation_id", "creation_timestamp", "user_content", "final_response", "intermediate_data"];
        conversion.note_others(
            id,
            "a turn",
            given,
            &[&known[..], &["rubrics", "query", "reference", "expected_tool_use"]].concat(),
        );
        if items(&given["user_content"]["parts"]).iter().any(|part| !part["text"].is_string()) {
            conversion.lose(id, "a test in which the user sends something other than text");
            return None;
        }
        let message = given["query"].as_str().map_or_else(|| words(&given["user_content"]), Into::into);
        let turn = match calls(given, id, conversion) {
            Some(calls) => {
                json!({"user_msg": message, "trajectory": {"mode": "strict", "args": "exact", "calls": calls}})
            }
            None => message.into(),
        };
        push(&mut scenario, "turns", turn);
        let reference = given["reference"].as_str().map_or_else(|| words(&given["final_response"]), Into::into);
        if !reference.trim().is_empty() {
            conversion.note(
                id,
                "Changed: a judge compares a reply with its reference, where ADK counts the words that they share",
            );
            let wanted =
                format!("The agent's reply to the user's message number {} says in substance: {reference}", at + 1);
            require(&mut scenario, &format!("Reply {} matches its reference", at + 1), wanted);
        }
        add_rubrics(given, &format!("In its reply to the user's message number {}: ", at + 1), &mut scenario);
    }
    add_rubrics(case, "", &mut scenario);
    Some(scenario)
}

fn add_rubrics(holder: &Value, lead: &str, scenario: &mut Object) {
    for rubric in items(&holder["rubrics"]) {
        let text = text_of(&rubric["rubric_content"]["text_property"]);
        require(scenario, &text, format!("{lead}{text}"));
    }
}

fn words(content: &Value) -> String {
    let spoken = items(&content["parts"]).iter().filter(|part| part["thought"] != true);
    spoken.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
}

/// `None` when the turn says nothing about calls.
fn calls(turn: &Value, id: &str, conversion: &mut Conversion) -> Option<Vec<Value>> {
    let call =
        |name: &Value, args: &Value| json!({"name": name, "args": args.as_object().cloned().unwrap_or_default()});
    if let Some(expected) = turn["expected_tool_use"].as_array() {
        expected.iter().for_each(|one| conversion.note_others(id, "a call", one, &["tool_name", "tool_input"]));
        return Some(expected.iter().map(|one| call(&one["tool_name"], &one["tool_input"])).collect());
    }
    let data = turn.get("intermediate_data").filter(|data| data.is_object())?;
    conversion.note_others(id, "`intermediate_data`", data, &["tool_uses", "invocation_events"]);
    let parts = || items(&data["invocation_events"]).iter().flat_map(|event| items(&event["content"]["parts"]));
    if parts().any(|part| part["function_response"].is_object()) {
        conversion.note(id, "Not carried over: the recorded results of calls; write mocks for them");
    }
    let all = items(&data["tool_uses"]).iter().chain(parts().map(|part| &part["function_call"]));
    Some(all.filter(|one| one.is_object()).map(|one| call(&one["name"], &one["args"])).collect())
}
