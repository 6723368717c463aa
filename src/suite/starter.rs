//! A first suite: a small example, or one built around the user's own prompt and tools.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::{Agent, Loader, MockRule, ModelId, Tool, append_scenario, set_agent_value};

const DEFAULT_MODEL: &str = "builtin/smollm3-3b";

#[derive(Clone, Debug, Default)]
pub struct Starter {
    /// For the agent, the caller and the judge. The default is the built-in model.
    pub model: Option<ModelId>,
    /// The agent file refers to these where they are, so that it always tests their present text.
    pub prompt: Option<PathBuf>,
    pub tools: Option<PathBuf>,
}

/// Writes a suite and its agent into `dir`, and returns the suite's path. It overwrites nothing.
pub fn write_starter(dir: impl AsRef<Path>, starter: &Starter) -> Result<PathBuf> {
    let dir = dir.as_ref();
    let is_own = starter.prompt.is_some() || starter.tools.is_some();
    let name = if is_own { "assistant" } else { "support" };
    let paths = [dir.join(format!("{name}.agent.yaml")), dir.join(format!("{name}.yaml"))];
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} already exists; name another folder, as in `etude init more-scenarios`", taken.display());
    }
    let (agent, suite) = if is_own {
        own_files(dir, starter)?
    } else {
        let agent = include_str!("../../assets/starter/support.agent.yaml");
        (agent.into(), include_str!("../../assets/starter/support.yaml").into())
    };
    let model = json!(model_from(dir, starter)?);
    let agent = set_agent_value(&agent, "model", Some(&model))?;
    let suite = set_agent_value(&suite, "caller", Some(&json!({"model": model})))?;
    let suite = set_agent_value(&suite, "judge", Some(&json!({"model": model, "policy": "prompt"})))?;

    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for (path, text) in paths.iter().zip([agent, suite]) {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let [_, suite] = paths;
    Ok(suite)
}

/// Whether a tool's rules are still the stub that it was given here, which says nothing that a back end should obey.
pub fn is_stub(rules: &[MockRule]) -> bool {
    rules == [MockRule { returns: stub_result(), ..MockRule::default() }]
}

fn stub_result() -> Value {
    json!({"ok": true})
}

/// A model folder given from here has to be found from `dir`.
fn model_from(dir: &Path, starter: &Starter) -> Result<String> {
    Ok(match &starter.model {
        Some(model) if model.is_builtin() && model.name.starts_with('.') => {
            format!("builtin/./{}", path_from(dir, Path::new(&model.name))?)
        }
        Some(model) => model.to_string(),
        None => DEFAULT_MODEL.into(),
    })
}

fn own_files(dir: &Path, starter: &Starter) -> Result<(String, String)> {
    let own = read_own(starter)?;
    let mut agent = String::from(include_str!("../../assets/starter/assistant.agent.yaml"));
    let mut set = |key, value: Option<Value>| set_agent_value(&agent, key, value.as_ref()).map(|text| agent = text);
    if let Some(prompt) = &starter.prompt {
        set("prompt", None)?;
        set("prompt_file", Some(path_from(dir, prompt)?.into()))?;
    }
    if let Some(tools) = &starter.tools {
        set("tools_file", Some(path_from(dir, tools)?.into()))?;
        let unmocked = own.tools.iter().filter(|tool| tool.mock.is_empty());
        let stub = |tool: &Tool| {
            let mock = json!([{"returns": stub_result()}]);
            match is_marked_as_a_read(tool) {
                true => json!({"name": tool.name, "read_only": true, "mock": mock}),
                false => json!({"name": tool.name, "mock": mock}),
            }
        };
        set("tools", Some(unmocked.map(stub).collect()))?;
    }
    let mut suite = String::from(include_str!("../../assets/starter/assistant.yaml"));
    let only_reads = |tool: &Tool| tool.read_only || (tool.mock.is_empty() && is_marked_as_a_read(tool));
    if !own.tools.iter().all(only_reads) {
        let scenario = json!({
            "id": "no-action-unasked",
            "turns": ["Hello, I am only looking for now. Please do not do anything yet."],
            "trajectory": {"mode": "strict", "calls": [], "only": "writes"},
        });
        suite = append_scenario(&suite, &scenario.to_string())?;
    }
    Ok((agent, suite))
}

/// With an address of its own, the mark would be all that stood between the tool and `--live-tools`.
fn is_marked_as_a_read(tool: &Tool) -> bool {
    is_named_like_a_read(&tool.name) && tool.live.is_none()
}

/// `get_order` is, and `get_or_create_user` is not.
fn is_named_like_a_read(name: &str) -> bool {
    const READS: [&str; 10] =
        ["get", "list", "find", "search", "lookup", "look", "read", "describe", "view", "calculate"];
    let words = name.rsplit('.').next().unwrap_or_default().to_snake_case();
    words.split('_').next().is_some_and(|verb| READS.contains(&verb))
        && !words.split('_').any(|word| ["and", "or", "then", "new", "for", "as"].contains(&word))
}

/// Loads the user's files before anything is written, so that a fault in them leaves nothing behind.
fn read_own(starter: &Starter) -> Result<Agent> {
    for path in starter.prompt.iter().chain(&starter.tools) {
        super::read_text(path).map_err(|error| anyhow::anyhow!(super::load::cannot_read(path, &error)))?;
    }
    let draft = json!({"model": DEFAULT_MODEL, "tools_file": starter.tools.as_deref().map(Path::to_string_lossy)});
    let path = PathBuf::from("draft.agent.json");
    Ok(Loader { unsaved: [(path.clone(), draft.to_string())].into(), ..Loader::default() }.agent(path)?)
}

/// The way to `file` from `dir`, which need not exist yet.
pub fn path_from(dir: &Path, file: &Path) -> Result<String> {
    let dir = std::path::absolute(dir)?;
    let existing = dir.ancestors().find(|part| part.exists()).unwrap_or(&dir);
    let dir = existing.canonicalize()?.join(dir.strip_prefix(existing)?);
    let file = file.canonicalize().with_context(|| format!("cannot find {}", file.display()))?;
    // A way that leads through the root is no shorter than the path itself, and breaks when the project moves.
    let shares_a_folder = dir.components().take(2).eq(file.components().take(2));
    Ok(match pathdiff::diff_paths(&file, &dir).filter(|_| shares_a_folder) {
        Some(way) => way.iter().map(|step| step.to_string_lossy()).collect::<Vec<_>>().join("/"),
        None => file.to_string_lossy().into(),
    })
}
