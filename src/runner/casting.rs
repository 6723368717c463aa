//! Turns a suite and the user's options into the suite that really runs: its agent, examiners and scenarios.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::RunOptions;
use crate::provider::builtin;
use crate::record::{Run, RunHeader};
use crate::suite::{Agent, AgentKind, McpServer, ModelId, Scenario, Suite};
use crate::text;

/// The agent under test. Whatever it is, it meets the suite's present mocks.
pub(super) fn agent(suite: &Suite, options: &RunOptions) -> Result<Arc<Agent>> {
    let mut agent = match &options.agent {
        Some(other) => Arc::new(with_present_tools(other, &suite.agent)?),
        None => suite.agent.clone(),
    };
    if let Some(model) = &options.model {
        ensure!(!agent.is_outside(), "a model cannot be chosen for {}, which brings its own", agent.label());
        Arc::make_mut(&mut agent).kind = AgentKind::Model(model.clone());
    }
    ensure!(agent.kind != AgentKind::Unknown, "there is no agent to run; name one with --agent FILE");
    Ok(agent)
}

/// Whether these options put under test the agent that `run` played, as far as its files can tell.
pub fn plays_agent_of(run: &Run, suite: &Suite, options: &RunOptions) -> bool {
    agent(suite, options).is_ok_and(|agent| agent.written_version() == run.suite.agent.written_version())
}

/// An agent without a file comes from the store or a report, and so is never allowed to name a program or URL.
fn with_present_tools(other: &Agent, own: &Agent) -> Result<Agent> {
    let mut agent = other.clone();
    let stored = other.path.is_none();
    if stored {
        if other.is_outside() {
            ensure!(
                other.written_version() == own.written_version(),
                "an old version of {} cannot be run again",
                other.label()
            );
            agent.kind = own.kind.clone();
        }
        with_present_servers(&mut agent, &own.mcp);
    }
    for tool in &mut agent.tools {
        let present = own.tool(&tool.name);
        if let Some(present) = present.filter(|present| stored || !present.mock.is_empty()) {
            tool.mock = present.mock.clone();
        }
        if stored {
            tool.live = present.and_then(|present| present.live.clone());
            // Only the files may say which of a server's tools can run for real.
            if present.is_some() || !own.mcp.is_empty() {
                tool.read_only = own.is_read_only(&tool.name);
            }
        }
    }
    Ok(agent)
}

/// A stored agent keeps the tools that its servers listed then, but reaches only the servers that the files name.
fn with_present_servers(agent: &mut Agent, present: &[McpServer]) {
    let stored = std::mem::replace(&mut agent.mcp, present.to_vec());
    // Etude 0.1.0 did not store the lists, so the servers have to be asked.
    if stored.iter().any(|server| server.tools.is_none()) {
        return;
    }
    // Through JSON, since a stored program does not keep its folder.
    let target = |server: &McpServer| serde_json::json!(server.target);
    let is_gone = |server: &McpServer| present.iter().all(|now| target(now) != target(server));
    let (mut gone, kept): (Vec<_>, Vec<_>) = stored.into_iter().partition(is_gone);
    for server in &mut agent.mcp {
        // One that has another command or address takes the place of one that is gone.
        let same = kept.iter().find(|then| target(then) == target(server)).cloned();
        let then = same.or_else(|| (!gone.is_empty()).then(|| gone.remove(0)));
        server.tools = Some(then.and_then(|then| then.tools).unwrap_or_default());
    }
    for server in &gone {
        for listed in server.tools.iter().flatten() {
            let own = agent.tools.extract_if(.., |own| own.name == listed.name).next().unwrap_or_default();
            agent.tools.push(server.tool(listed, own));
        }
    }
}

/// The model for the caller or the judge. When no one named it, `notes` says where it came from.
pub(super) fn examiner(
    role: &str,
    named: Option<&ModelId>,
    of_baseline: Option<&ModelId>,
    suite: &Suite,
    notes: &mut Vec<String>,
) -> Result<ModelId> {
    let (model, source) = match (named, of_baseline, suite.agent.model()) {
        (Some(model), ..) => return Ok(model.clone()),
        (_, Some(model), _) => (model, "the baseline's"),
        (.., Some(model)) => (model, "the model of the suite's own agent"),
        _ => bail!("this suite needs a {role}: name its model under `{role}.model`, or with --{role}-model"),
    };
    notes.push(format!("No {role} is named, so it is {source}, {model}."));
    Ok(model.clone())
}

/// Sets the caller and the judge of `cast`, each only if `needs` says so, and returns notes for the report.
pub(super) fn examiners(
    cast: &mut Suite,
    suite: &Suite,
    options: &RunOptions,
    baseline: Option<&RunHeader>,
    (needs_caller, needs_judge): (bool, bool),
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let caller = options.caller_model.as_ref().or(suite.caller.model.as_ref());
    let judge = options.judge_model.as_ref().or(suite.judge.model.as_ref());
    let (old_caller, old_judge) =
        baseline.map_or((None, None), |header| (header.caller.as_ref(), header.judge.as_ref()));
    for (needed, named, old) in [(needs_caller, caller, old_caller), (needs_judge, judge, old_judge)] {
        if let (true, None, Some((model, header))) = (needed, named, old.zip(baseline)) {
            check_stored_model(model, header, suite, options).context("name the suite's caller and judge")?;
        }
    }
    cast.caller.model = needs_caller.then(|| examiner("caller", caller, old_caller, suite, &mut notes)).transpose()?;
    cast.judge.model = needs_judge.then(|| examiner("judge", judge, old_judge, suite, &mut notes)).transpose()?;
    if cast.judge.model.as_ref().is_some_and(ModelId::is_builtin) {
        notes.push(
            "The judge is the small built-in model, whose scores are rough. Name a stronger one to rely on them."
                .into(),
        );
    }
    Ok(notes)
}

/// A model named by a report file may use only a provider that the suite or the user already uses, and never a
/// folder of weights of its own choosing. Otherwise an edited baseline could spend a key or read a path.
pub(super) fn check_stored_model(model: &ModelId, run: &RunHeader, suite: &Suite, options: &RunOptions) -> Result<()> {
    let chosen = [&options.model, &options.caller_model, &options.judge_model, &suite.caller.model, &suite.judge.model];
    let agents = options.agent.iter().chain([&suite.agent]).filter_map(|agent| agent.model());
    let may_be_a_folder = model.is_builtin() && !builtin::catalog().contains(model);
    let mut in_use = chosen.into_iter().flatten().chain(agents);
    ensure!(
        !run.from_file || in_use.any(|used| used == model || (used.provider == model.provider && !may_be_a_folder)),
        "run {} comes from a file and names {model}, {} neither the suite nor the command line uses",
        run.id,
        if may_be_a_folder { "which" } else { "whose provider" },
    );
    Ok(())
}

/// Whether `--only NAME` means this scenario: its id, or the scenario that it is a case of.
pub fn is_named(scenario: &Scenario, name: &str) -> bool {
    scenario.id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The scenarios that `--only` and `--tag` select, in the suite's order.
pub fn select(suite: &Suite, only: &[String], tags: &[String]) -> Vec<Arc<Scenario>> {
    let named: std::collections::HashSet<&str> = only.iter().map(String::as_str).collect();
    let is_listed =
        |id: &str| named.contains(id) || id.match_indices('/').any(|(slash, _)| named.contains(&id[..slash]));
    let is_tagged = |scenario: &Scenario| scenario.tags.iter().any(|tag| tags.contains(tag));
    let selected = |scenario: &&Arc<Scenario>| {
        (only.is_empty() || is_listed(&scenario.id)) && (tags.is_empty() || is_tagged(scenario))
    };
    suite.scenarios.iter().filter(selected).cloned().collect()
}

/// Fails on an id or tag that none of `suites` has, since a typing error must not shrink a run unnoticed.
pub fn check_selection(suites: &[Suite], only: &[String], tags: &[String]) -> Result<()> {
    let scenarios = || suites.iter().flat_map(|suite| &suite.scenarios);
    let hint = |closest: Option<&str>| closest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
    if let Some(id) = only.iter().find(|id| !scenarios().any(|scenario| is_named(scenario, id))) {
        bail!(
            "no scenario has the id `{id}`{}",
            hint(text::closest(id, scenarios().map(|scenario| scenario.id.as_str())))
        );
    }
    let known = || scenarios().flat_map(|scenario| &scenario.tags).map(String::as_str);
    if let Some(tag) = tags.iter().find(|tag| !known().any(|known| known == *tag)) {
        bail!("no scenario has the tag `{tag}`{}", hint(text::closest(tag, known())));
    }
    Ok(())
}
