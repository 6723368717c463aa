//! promptfoo's providers as an agent and a judge. No key that was typed into the config is copied.

use serde_json::{Value, json};

use super::references::path_of;
use super::{Conversion, data_in, items, text_of};
use crate::secrets::{self, Typed};
use crate::suite::HttpAgent;
use crate::suite::template::{placeholders, strings_and_keys};
use crate::text::excerpt;

const PARAMS: [&str; 13] = [
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "seed",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "tool_choice",
];

pub fn read(providers: &Value, grader: &Value, conversion: &mut Conversion) {
    let mut has_agent = false;
    for provider in items(providers) {
        let (id, config) = parts_of(provider);
        let shown = excerpt(&Typed::default().url(&id), 80);
        let is_http = id.starts_with("http://") || id.starts_with("https://") || ["http", "https"].contains(&&*id);
        match model_of(&id) {
            Some(model) if has_agent => conversion
                .note("", format!("Not carried over: a further provider; try it with `etude run --model {model}`")),
            None if has_agent || !is_http => conversion.note("", format!("Not carried over: the provider {shown}")),
            model => {
                let settings = provider.get(&id).unwrap_or(provider);
                conversion.transforms_replies = !settings["transform"].is_null();
                conversion.note_others("", "the provider", settings, &["id", "label", "config"]);
                let agent = match model {
                    Some(model) => on_model(model, config, conversion),
                    None => behind_url(&id, config, conversion),
                };
                conversion.settings.insert("agent".into(), agent);
                has_agent = true;
            }
        }
    }
    if !has_agent {
        conversion.note("", "The suite has no agent: add `agent`, or use `etude run --agent FILE`");
    }
    match model_of(&parts_of(grader.get("text").unwrap_or(grader)).0) {
        Some(model) => _ = conversion.settings.insert("judge".into(), model.into()),
        None if !grader.is_null() => conversion.note("", "Not carried over: the provider that grades; name a `judge`"),
        None => {}
    }
}

/// Its id and its settings. The id may be the key of a mapping that holds the rest.
fn parts_of(provider: &Value) -> (String, &Value) {
    match provider.as_object().filter(|map| !map.contains_key("id")).and_then(|map| map.iter().next()) {
        Some((id, rest)) => (id.clone(), &rest["config"]),
        None => (text_of(provider.get("id").unwrap_or(provider)), &provider["config"]),
    }
}

fn model_of(id: &str) -> Option<String> {
    let (vendor, rest) = id.split_once(':')?;
    let vendor = match vendor {
        "google" => "gemini",
        "azureopenai" => "azure",
        "openai" | "anthropic" | "azure" | "bedrock" | "vertex" | "ollama" | "openrouter" | "groq" | "mistral"
        | "deepseek" => vendor,
        _ => return None,
    };
    let name = match rest.split_once(':') {
        Some(("chat" | "messages" | "responses" | "completion" | "converse", name)) => name,
        Some(("assistant" | "embedding" | "embeddings" | "image" | "realtime" | "agents" | "kb" | "live", _)) => {
            return None;
        }
        _ => rest,
    };
    (!name.is_empty() && !name.contains("{{")).then(|| format!("{vendor}/{name}"))
}

fn on_model(model: String, config: &Value, conversion: &mut Conversion) -> Value {
    conversion.note_others("", "the provider's `config`", config, &[&PARAMS[..], &["tools"]].concat());
    let mut agent = json!({"model": model});
    for key in PARAMS.into_iter().chain(["tools"]).filter(|key| !config[key].is_null()) {
        let value = match config[key].as_str().filter(|text| text.starts_with("file://")) {
            Some(reference) => path_of(reference, &conversion.dir).and_then(|path| data_in(&path)),
            None => Ok(config[key].clone()),
        };
        match value {
            Ok(tools) if key == "tools" => agent["tools"] = tools,
            Ok(value) => agent["params"][key] = value,
            Err(error) => conversion.note("", format!("Not carried over: the provider's `{key}`, since {error}")),
        }
    }
    agent
}

fn behind_url(id: &str, config: &Value, conversion: &mut Conversion) -> Value {
    let parser = config
        .get("transformResponse")
        .or(config.get("responseParser"))
        .map(|code| text_of(code).replace("?.[", "[").replace("?.", "."));
    let is_path = |path: &&str| {
        path.chars().all(|c| c.is_ascii_alphanumeric() || "_.[]".contains(c)) && !path.ends_with(".length")
    };
    let path = parser.as_deref().and_then(|code| code.trim().strip_prefix("json.")).filter(is_path);
    let mut known = vec!["url", "headers", "body", "transformResponse", "responseParser"];
    known.extend(text_of(&config["method"]).eq_ignore_ascii_case("post").then_some("method"));
    conversion.note_others("", "the provider's `config`", config, &known);

    let mut typed = Typed::default();
    let mut agent = json!({"url": typed.url(&text_of(&respelt(config.get("url").unwrap_or(&json!(id)), conversion)))});
    for (name, value) in config["headers"].as_object().into_iter().flatten() {
        agent["headers"][name] = typed.header(name, &text_of(&respelt(value, conversion))).into();
    }
    let body =
        config["body"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(config["body"].clone());
    if !body.is_null() {
        agent["body"] = typed.field("", &respelt(&body, conversion));
    }
    if let Some(path) = path {
        agent["reply_path"] = path.into();
    } else if parser.is_some_and(|code| !["", "null", "text"].contains(&code.trim())) {
        // Without a path, the checks could be held to other words than the code picked.
        agent["reply_path"] = "$.where_the_reply_is".into();
        conversion
            .lose("", "the provider's `transformResponse`, which is code; set `reply_path` to the words that it picks");
    }
    if strings_and_keys(&agent).into_iter().any(secrets::was_masked) {
        conversion.note(
            "",
            "Not carried over: a key that was typed into the provider; put `${NAME}` where the agent has `[key]`",
        );
    }
    agent
}

/// With Etude's names for the message and the environment. Each other expression becomes a variable of the scenarios.
fn respelt(value: &Value, conversion: &mut Conversion) -> Value {
    let text = match value {
        Value::String(text) => text,
        Value::Array(items) => return items.iter().map(|item| respelt(item, conversion)).collect(),
        Value::Object(fields) => return fields.iter().map(|(key, item)| (key, respelt(item, conversion))).collect(),
        other => return other.clone(),
    };
    let (mut new, mut from) = (String::new(), 0);
    for one in placeholders(text) {
        new += &text[std::mem::replace(&mut from, one.span.end)..one.span.start];
        let expression = one.expression.strip_suffix("dump").and_then(|it| it.trim_end().strip_suffix('|'));
        let expression = expression.unwrap_or(one.expression).trim();
        new += &match expression.strip_prefix("env.").filter(|_| !expression.contains([' ', '|'])) {
            Some(name) => format!("${{{name}}}"),
            None if expression == "prompt" => "{{message}}".into(),
            None => {
                let template = format!("{{{{ {expression} }}}}");
                let is_free = |name: &String| {
                    !HttpAgent::OWN_NAMES.contains(&name.as_str())
                        && conversion.sent.get(name).is_none_or(|it| *it == template)
                };
                let mut names =
                    std::iter::once(one.root().into()).chain((2..).map(|count| format!("{}_{count}", one.root())));
                let name = names.find(is_free).unwrap_or_default();
                conversion.sent.insert(name.clone(), template);
                format!("{{{{{name}}}}}")
            }
        };
    }
    (new + &text[from..]).into()
}
