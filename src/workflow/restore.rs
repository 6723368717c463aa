//! Puts a stored version of an agent back into its files.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::compare::AgentDiff;
use crate::home::{self, Home};
use crate::store::Store;
use crate::suite::{self, Agent, AgentKind, Loader, Suite, Syntax, Tool};

pub struct Restored {
    /// Those that were written: none when the agent was that version already.
    pub files: Vec<PathBuf>,
    /// Tools that came back without the `command` or `url` that they had.
    pub disconnected: Vec<String>,
    /// What the files held before, which is now a stored version too.
    pub previous_version: String,
    /// The folder with a copy of each file as it was, since a version holds no comments.
    pub copies: PathBuf,
}

/// Only what differs is changed. Nothing is written unless the suite would then load, with exactly that agent.
/// `suite` must be as it is on disk, so an editor saves first.
pub fn restore(home: &Home, store: &Store, suite: &Suite, wanted: &Agent) -> Result<Restored> {
    let (current, version) = (&suite.agent, wanted.version());
    let previous_version = current.version();
    let copies =
        home.data.join("replaced").join(format!("{}-{previous_version}", jiff::Timestamp::now().as_millisecond()));
    if previous_version == wanted.written_version() {
        return Ok(Restored { files: Vec::new(), disconnected: Vec::new(), previous_version, copies });
    }
    ensure!(wanted.kind != AgentKind::Unknown, "version {version} stands for imported conversations, and has no text");
    let (suite_file, agent_file) = suite.path.as_ref().zip(current.path.as_ref()).context("this agent has no file")?;
    let text = suite::read_text(agent_file).with_context(|| format!("cannot read {}", agent_file.display()))?;
    let cannot = || format!("version {version} cannot be restored, and nothing was changed");
    // The version may have come from a report, and live tools would start its programs without asking.
    let mut wanted = wanted.clone();
    let returning = wanted.tools.iter_mut().filter(|tool| current.tool(&tool.name).is_none());
    let disconnected = returning.filter_map(|tool| tool.live.take().map(|_| tool.name.clone())).collect();
    wanted.take_credentials(current).with_context(cannot)?;
    ensure!(
        !wanted.lacks_a_credential_of(current),
        "{}: the prompt's front matter held a credential, which is never stored; put it back in the file first",
        cannot()
    );

    let prompt_file = current.prompt_file.clone().filter(|_| current.prompt != wanted.prompt);
    let changes_from = |start: &str| {
        let edited = suite::restore_agent(start, current, &wanted)?;
        let mut changes = Vec::from_iter((edited != text).then(|| (agent_file.clone(), edited)));
        changes.extend(prompt_file.clone().map(|file| (file, wanted.prompt.clone())));
        let loader = Loader { agent: Some(agent_file.clone()), unsaved: HashMap::from_iter(changes.clone()) };
        check_result(&loader.suite(suite_file)?.agent, current, &wanted).map(|()| changes)
    };
    let changes = changes_from(&text).or_else(|_| changes_from(&suite::inline_tools(&text, current)?));
    let changes = changes.with_context(cannot)?;

    store.keep_agent(&home::project_of(&suite.dir()), &suite.name, current)?;
    // The copies hold any credential that was typed into the files.
    let mut folders = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    for (file, _) in &changes {
        let copy = copies.join(file.file_name().unwrap_or_default());
        let copied = folders.recursive(true).create(&copies).and_then(|()| std::fs::copy(file, &copy));
        copied.with_context(|| format!("cannot write {}, so nothing was changed", copy.display()))?;
    }
    for (file, text) in &changes {
        suite::save(file, text).with_context(|| {
            format!("cannot write {}; the agent as it was is version {previous_version}", file.display())
        })?;
    }
    let plainly = |file: PathBuf| suite::path_from(".".as_ref(), &file).map_or(file, Into::into);
    Ok(Restored {
        files: changes.into_iter().map(|(file, _)| plainly(file)).collect(),
        disconnected,
        previous_version,
        copies,
    })
}

/// `result` has to be `wanted`, with the tests and addresses that its tools have now.
fn check_result(result: &Agent, current: &Agent, wanted: &Agent) -> Result<()> {
    let (kind, ending) = match wanted.syntax {
        Syntax::Plain => ("plain text", ".md"),
        Syntax::Jinja => ("a Jinja template", ".j2"),
        Syntax::Prompty => ("a Prompty file", ".prompty"),
    };
    ensure!(
        result.syntax == wanted.syntax,
        "its prompt is {kind}, and would not be read as that; first name a `prompt_file` that ends in {ending}"
    );
    let left = AgentDiff::of(result, wanted);
    ensure!(left.is_empty(), "its {} would have to be edited by hand", left.summary());
    let is_in_order = result.tools.iter().map(|tool| &tool.name).eq(wanted.tools.iter().map(|tool| &tool.name));
    let is_as_it_was = |tool: &Tool| {
        let now = current.tool(&tool.name);
        now.is_none_or(|now| now.mock == tool.mock && now.live == tool.live && now.read_only == tool.read_only)
    };
    ensure!(is_in_order && result.tools.iter().all(is_as_it_was), "its tools would have to be edited by hand");
    Ok(())
}
