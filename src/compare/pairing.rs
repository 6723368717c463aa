//! Pairs the scenarios of two runs, and finds the edits that could explain a drop in each.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::ScenarioRow;
use crate::record::{Conversation, Edits, Fingerprints, Part, Piece, Run};
use crate::suite::Scenario;
use crate::transcript::{BrokenRule, Status};

/// The candidate's scenarios in its own order, then those that only the baseline has.
pub(super) fn rows(old: &Run, new: &Run) -> Vec<ScenarioRow> {
    let (mut before, after) = (old.by_scenario(), new.by_scenario());
    let (was, is) = (old.suite.scenarios_by_id(), new.suite.scenarios_by_id());
    let mut gone: HashMap<Fingerprints, Vec<&str>> = HashMap::new();
    for scenario in old.suite.scenarios.iter().rev().filter(|it| {
        !is.contains_key(it.id.as_str()) && (!it.turns.is_empty() || !it.history.is_empty() || it.persona.is_some())
    }) {
        gone.entry(Fingerprints::of_scenario(scenario)).or_default().push(&scenario.id);
    }
    let (shared, could_explain) = (shared_edits(old, new), explainer(old, new));

    let mut rows = Vec::new();
    for (&id, plays) in &after {
        let now = is.get(id).copied();
        let is_added = !gone.is_empty() && !was.contains_key(id);
        let former_id = now.filter(|_| is_added).and_then(|now| gone.get_mut(&Fingerprints::of_scenario(now))?.pop());
        let mut earlier = before.swap_remove(former_id.unwrap_or(id)).unwrap_or_default();
        if let Some(now) = now.filter(|_| old.suite.policy != new.suite.policy) {
            // A failure by a rule that has since left the policy excuses nothing.
            let rules = LazyCell::new(|| new.suite.policy_of(now).1);
            let is_gone =
                |broken: &BrokenRule| broken.line.is_some() && rules.iter().all(|rule| rule.text != broken.text);
            earlier.retain(|played| !played.outcome.broken_rule().is_some_and(is_gone));
        }
        let then = was.get(former_id.unwrap_or(id)).copied();
        let mut row = ScenarioRow::new(id, (then, &earlier), (now, plays), &shared);
        row.former_id = former_id.map(Into::into);
        let source =
            |played: &Conversation, run: &Run| played.played_in.clone().unwrap_or_else(|| run.header.id.clone());
        let is_in_both = |played: &&Conversation| {
            earlier.iter().any(|it| it.key == played.key && source(it, old) == source(played, new))
        };
        row.is_reused =
            plays.iter().chain(&earlier).any(|played| played.played_in.is_some()) && plays.iter().any(is_in_both);
        if let Some(now) = now {
            row.suspects.0.retain(|edit| could_explain(edit, now, [&earlier, plays]));
        }
        rows.push(row);
    }
    // A run of part of a suite says nothing about the rest.
    before.sort_keys();
    let removed = before.iter().filter(|(id, _)| !new.header.is_partial() && !is.contains_key(*id));
    rows.extend(removed.map(|(id, plays)| ScenarioRow::new(id, (was.get(id).copied(), plays), (None, &[]), &shared)));
    rows.iter_mut().enumerate().for_each(|(position, row)| row.position = position);
    rows
}

/// The edits to what all scenarios share. The agent is what is being compared, so it is none of them.
fn shared_edits(old: &Run, new: &Run) -> Edits {
    let [before, after] = [old, new].map(|run| Fingerprints::of_suite(&run.suite, run.header.live_tools));
    let mut edits = before.edits(&after);
    edits.0.retain(|(part, _)| *part != Part::Agent);
    if lacks_mcp_tools(old) != lacks_mcp_tools(new) {
        edits.0.insert((Part::McpTools, Piece::Other(String::new())));
    }
    edits
}

/// Whether an edit can have touched a scenario's plays in the two runs. Noisy scenarios are always falling, so an edit
/// that was blamed for every fall would block nearly every run that it is part of.
fn explainer(old: &Run, new: &Run) -> impl Fn(&(Part, Piece), &Scenario, [&[&Conversation]; 2]) -> bool {
    let ([was, is], agent) = ([old, new].map(|run| run.suite.limits), &new.suite.agent);
    let is_tighter = is.max_turns < was.max_turns
        || is.max_tool_calls < was.max_tool_calls
        || is.turn_timeout(agent) < was.turn_timeout(agent);
    // A baseline file of 0.1.0 does not say which tools were called.
    let knows_tools = !old.header.from_file || old.conversations.iter().any(|played| !played.tools.is_empty());
    let follows_the_prompt = [old, new].iter().all(|run| run.suite.policy.as_ref().is_some_and(|it| it.is_prompt));
    let agents = LazyCell::new(|| serde_json::json!([old.suite.agent, new.suite.agent]).to_string());
    move |edit, scenario, [before, after]| match edit {
        (Part::Limits, _) => is_tighter,
        // A prompt that is the policy changes with each baseline, which is no edit of the user's to the test.
        (Part::Policy, _) => !follows_the_prompt,
        (_, Piece::Tool(tool)) => !knows_tools || before.iter().chain(after).any(|played| played.tools.contains(tool)),
        (_, Piece::Checks(key)) => {
            let mut results = after.iter().flat_map(|played| &played.outcome.checks);
            results.any(|check| check.name == *key && check.status != Status::Pass)
        }
        // Turns and checks are compared with their variables filled in.
        (_, Piece::Variable(name)) => {
            agent.is_outside() || agents.contains(name) || serde_json::json!(scenario.mocks).to_string().contains(name)
        }
        (_, Piece::Other(_)) => true,
    }
}

/// Etude 0.1.0 did not store them.
pub(super) fn lacks_mcp_tools(run: &Run) -> bool {
    run.suite.agent.mcp.iter().any(|server| server.tools.is_none())
}
