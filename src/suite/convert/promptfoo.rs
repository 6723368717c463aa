//! A promptfoo config. Each of its tests on each of its prompts becomes a scenario.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::references::{path_of, paths_of, rendered, text_in, with_references};
use super::{Conversion, Object, assertions, data_in, items, providers, text_of};
use crate::formats::table::{Wanted, read_delimited};
use crate::suite::Vars;
use crate::suite::template::{placeholders, value_alone};

const MAX_SCENARIOS: usize = 100_000;

/// A role, and what it says as a template.
type Message = (String, String);

pub fn read(file: &Value, conversion: &mut Conversion) -> Result<()> {
    let file = &with_references(file, file, &mut 1_000_000, 0)?;
    let known = ["description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "$schema"];
    conversion.note_others(
        "",
        "the config",
        file,
        &[&known[..], &["assertionTemplates", "definitions", "redteam"]].concat(),
    );
    if file.get("redteam").is_some() {
        conversion.lose("", "`redteam`, whose tests promptfoo generates; convert the file that it writes");
    }
    if let Some(description) = file["description"].as_str() {
        conversion.settings.insert("description".into(), description.into());
    }
    let shared = match file["defaultTest"].as_str() {
        Some(reference) => data_in(&path_of(reference, &conversion.dir)?)?,
        None => file["defaultTest"].clone(),
    };
    providers::read(file.get("providers").unwrap_or(&file["targets"]), &shared["options"]["provider"], conversion);
    let (prompts, mut systems) = (prompts(&file["prompts"], conversion), Vec::new());
    for (at, test) in tests(file, conversion).iter().enumerate() {
        let test = merged(&shared, test);
        let title = text_of(&test["description"]);
        let sets = var_sets(&test, &conversion.dir);
        for (number, messages) in prompts.iter().enumerate() {
            let suffix = if prompts.len() > 1 { format!("-prompt-{}", number + 1) } else { String::new() };
            for vars in sets.as_ref().map_or(&[Vars::new()][..], Vec::as_slice) {
                let id = conversion.new_id(&title.to_lowercase(), at + 1) + &suffix;
                let made = sets
                    .as_ref()
                    .map_err(|error| anyhow!("{error}"))
                    .and_then(|_| scenario(&test, &id, messages, vars, conversion));
                match made {
                    Ok((scenario, system)) => {
                        conversion.scenarios.push(scenario);
                        systems.push(system);
                    }
                    Err(error) => conversion.lose(&id, format!("a test, since {error}")),
                }
                ensure!(conversion.ids.len() <= MAX_SCENARIOS, "this makes more than {MAX_SCENARIOS} scenarios");
            }
            // Another prompt gives the same test the same name.
            if number + 1 < prompts.len() {
                let made = sets.as_ref().map_or(1, Vec::len);
                (0..made).for_each(|_| _ = conversion.ids.pop());
            }
        }
    }
    set_prompt(systems, conversion);
    Ok(())
}

fn prompts(listed: &Value, conversion: &mut Conversion) -> Vec<Vec<Message>> {
    if listed.is_null() {
        return vec![vec![("user".into(), "{{prompt}}".into())]];
    }
    // A mapping without these keys gives each file a label.
    let labelled = listed.as_object().filter(|map| !map.contains_key("raw") && !map.contains_key("id"));
    let listed = labelled.map_or_else(|| items(listed).to_vec(), |map| map.keys().map(|key| json!(key)).collect());
    let mut prompts = Vec::new();
    for prompt in &listed {
        conversion.note_others("", "a prompt", prompt, &["id", "raw", "label"]);
        let written = text_of(prompt.get("raw").or(prompt.get("id")).unwrap_or(prompt));
        let is_path = !written.contains(char::is_whitespace) && conversion.dir.join(&written).is_file();
        let texts = || -> Result<Vec<String>> {
            if !is_path && !written.starts_with("file://") && !written.starts_with("exec:") {
                return Ok(vec![written.clone()]);
            }
            let in_file = |path: &PathBuf| {
                let (text, ending) = (text_in(path)?, path.extension().unwrap_or_default());
                let parts = text.split("\n---\n").map(|part| part.trim().to_owned());
                Ok(if ending == "txt" { parts.collect() } else { vec![text] })
            };
            Ok(paths_of(&written, &conversion.dir)?.iter().map(in_file).collect::<Result<Vec<_>>>()?.concat())
        };
        match texts().and_then(|texts| texts.iter().map(|text| messages(text)).collect::<Result<Vec<_>>>()) {
            Ok(read) => prompts.extend(read),
            Err(error) => conversion.lose("", format!("a prompt with all its tests, since {error}")),
        }
    }
    prompts
}

/// Text is what the user says, unless it is a list of chat messages in JSON or YAML.
fn messages(text: &str) -> Result<Vec<Message>> {
    let start = text.trim_start();
    if !(start.starts_with("- role:") || (start.starts_with('[') && text.contains("\"role\""))) {
        return Ok(vec![("user".into(), text.into())]);
    }
    let list = crate::suite::tree::parse(Path::new(""), text)
        .map_err(|_| anyhow!("a template builds its list of messages"))?;
    let message = |node: &crate::suite::tree::Node| {
        let [role, content] = ["role", "content"].map(|key| node.get(key).and_then(|it| it.scalar()));
        let (role, content) = role.zip(content).context("one of its messages is more than text")?;
        // The filter only made the value fit into JSON.
        let is_alone = placeholders(content).next().is_some_and(|one| one.span == (0..content.len()));
        Ok((role.into(), if is_alone { content.replace("| dump", "").replace("|dump", "") } else { content.into() }))
    };
    list.items().iter().map(message).collect()
}

fn tests(file: &Value, conversion: &mut Conversion) -> Vec<Value> {
    let mut all = listed_tests(&file["tests"], conversion);
    for group in listed_tests(&file["scenarios"], conversion) {
        let tests = listed_tests(&group["tests"], conversion);
        for config in listed_tests(&group["config"], conversion) {
            all.extend(tests.iter().map(|test| merged(&config, test)));
        }
    }
    if ["tests", "scenarios", "redteam"].iter().all(|key| file[key].is_null()) {
        all.push(json!({}));
    }
    all
}

fn listed_tests(listed: &Value, conversion: &mut Conversion) -> Vec<Value> {
    let mut tests = Vec::new();
    for test in items(listed) {
        let Some(reference) = test.as_str().or(test["path"].as_str()) else {
            tests.push(test.clone());
            continue;
        };
        let in_file = |path: &PathBuf| match path.extension().is_some_and(|ending| ending == "csv") {
            true => tests_in_table(path),
            false => Ok(items(&data_in(path)?).to_vec()),
        };
        match paths_of(reference, &conversion.dir)
            .and_then(|paths| paths.iter().map(in_file).collect::<Result<Vec<_>>>())
        {
            Ok(read) => tests.extend(read.concat()),
            Err(error) => conversion.lose("", format!("a file of tests, since {error}")),
        }
    }
    tests
}

fn tests_in_table(path: &Path) -> Result<Vec<Value>> {
    let table =
        read_delimited(&text_in(path)?, &Wanted::new()).map_err(|error| anyhow!("in {}, {error}", path.display()))?;
    let test = |row: &crate::formats::table::Row| {
        let mut test = json!({"vars": {}, "assert": []});
        for (column, cell) in table.columns.iter().zip(&row.cells) {
            match column.strip_prefix("__") {
                None => test["vars"][column] = json!(cell),
                Some(_) if cell.is_empty() => {}
                Some(name) if name.starts_with("expected") => {
                    test["assert"].as_array_mut().into_iter().for_each(|all| all.push(assertions::of_cell(cell)));
                }
                Some(name @ ("prefix" | "suffix")) => test["options"][name] = json!(cell),
                Some(name) => test[name] = json!(cell),
            }
        }
        test
    };
    Ok(table.rows.iter().map(test).collect())
}

/// `test` on top of `shared`: their assertions add up, and so do their variables and options.
fn merged(shared: &Value, test: &Value) -> Value {
    let mut whole = shared.as_object().cloned().unwrap_or_default();
    for (key, value) in test.as_object().into_iter().flatten() {
        match (whole.get_mut(key), value) {
            (Some(Value::Array(all)), Value::Array(more)) => all.extend(more.iter().cloned()),
            (Some(Value::Object(all)), Value::Object(more)) => all.extend(more.clone()),
            (Some(_), Value::Null) => {}
            _ => _ = whole.insert(key.clone(), value.clone()),
        }
    }
    whole.into()
}

/// A variable that lists texts gives a test for each.
fn var_sets(test: &Value, dir: &Path) -> Result<Vec<Vars>> {
    let written = match test["vars"].as_str() {
        Some(reference) => data_in(&path_of(reference, dir)?)?,
        None => test["vars"].clone(),
    };
    let read = |value: &Value| match value.as_str().and_then(|text| text.strip_prefix("file://")) {
        Some(name) if crate::suite::load::is_data_file(Path::new(name)) => data_in(&dir.join(name)),
        Some(name) => Ok(text_in(&path_of(name, dir)?)?.trim().into()),
        None => Ok(value.clone()),
    };
    let mut sets = vec![Vars::new()];
    for (name, value) in written.as_object().into_iter().flatten() {
        let expands = test["options"]["disableVarExpansion"] != true && value[0].is_string();
        let choices = if expands { items(value) } else { std::slice::from_ref(value) };
        let choices: Vec<Value> = choices.iter().map(read).collect::<Result<_>>()?;
        ensure!(sets.len() * choices.len() <= 10_000, "its lists of variables make over 10,000 tests");
        let with =
            |set: &Vars, choice: &Value| set.clone().into_iter().chain([(name.clone(), choice.clone())]).collect();
        sets = sets.iter().flat_map(|set| choices.iter().map(|choice| with(set, choice))).collect();
    }
    Ok(sets.iter().map(|set| crate::suite::template::layered([set])).collect())
}

/// The scenario, and the system prompt that goes with it.
fn scenario(
    test: &Value,
    id: &str,
    messages: &[Message],
    vars: &Vars,
    conversion: &mut Conversion,
) -> Result<(Object, String)> {
    let options = &test["options"];
    conversion.note_others(id, "a test", test, &["description", "vars", "assert", "options", "threshold"]);
    let known = ["prefix", "suffix", "disableVarExpansion", "provider", "transform", "postprocess"];
    conversion.note_others(id, "`options`", options, &known);
    let filled = messages.iter().map(|(role, text)| Ok((role.as_str(), rendered(text, vars)?)));
    let (system, mut said): (Vec<_>, Vec<_>) =
        filled.collect::<Result<Vec<_>>>()?.into_iter().partition(|(role, _)| ["system", "developer"].contains(role));
    let Some(("user", last)) = said.pop() else { bail!("its prompt does not end with a message of the user") };
    let history: Vec<Value> = said.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let message = format!("{}{last}{}", text_of(&options["prefix"]), text_of(&options["suffix"]));
    let scenario = json!({"id": id, "title": text_of(&test["description"]), "history": history, "turns": [message]});
    let mut scenario = scenario.as_object().cloned().unwrap_or_default();
    let sent = conversion.sent.iter().map(|(name, template)| match value_alone(template, vars) {
        Some(value) => Ok((name, value.into_owned())),
        None => Ok((name, rendered(template, vars)?.into())),
    });
    scenario.insert("vars".into(), sent.collect::<Result<_>>()?);
    if !test["threshold"].is_null() {
        conversion
            .note(id, "Changed: every check has to pass, where promptfoo holds their mean score to a `threshold`");
    }
    if conversion.transforms_replies || options.get("transform").or(options.get("postprocess")).is_some() {
        conversion.lose(id, "every check of a test whose reply goes through a `transform`, which is code");
    } else {
        items(&test["assert"]).iter().for_each(|one| assertions::add(one, vars, &mut scenario, conversion));
    }
    Ok((scenario, system.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n\n")))
}

/// `systems` has the system prompt of each scenario.
fn set_prompt(systems: Vec<String>, conversion: &mut Conversion) {
    let Some(first) = systems.first().filter(|_| systems.iter().any(|text| !text.is_empty())) else { return };
    let is_shared = systems.iter().all(|text| text == first);
    match conversion.settings.get_mut("agent").filter(|agent| agent.get("model").is_some()) {
        Some(agent) if is_shared => agent["prompt"] = json!(first),
        agent => {
            match agent {
                Some(agent) => agent["prompt"] = json!("{{system_prompt}}"),
                None => {
                    conversion.note("", "The system prompt is in the variable `system_prompt`, for your agent to use")
                }
            }
            for (scenario, system) in conversion.scenarios.iter_mut().zip(systems) {
                scenario["vars"]["system_prompt"] = system.into();
            }
        }
    }
}
