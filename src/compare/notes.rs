//! What else differs between two runs, besides the agent.

use std::collections::HashMap;

use super::{Change, ScenarioRow};
use crate::record::Run;
use crate::suite::{Examiner, MockRule};
use crate::text::{count, some_of};
use crate::transcript::Status;

/// The notes, and whether both agents sat the same examination.
pub(super) fn of(old: &Run, new: &Run, rows: &[ScenarioRow]) -> (Vec<String>, bool) {
    let (before, after) = (&old.suite, &new.suite);
    let mut notes = Vec::new();
    if old.header.suite != new.header.suite {
        notes.push(format!("The runs are of different suites: {} and {}.", old.header.suite, new.header.suite));
    }
    notes.extend(examiner("judge", &before.judge, &after.judge));
    notes.extend(examiner("caller", &before.caller, &after.caller));
    if before.judge.model.is_some() && after.judge.model.is_some() {
        if before.threshold != after.threshold {
            notes.push(format!("The threshold differs: {} and {}.", before.threshold, after.threshold));
        }
        if before.votes != after.votes {
            notes.push(format!("The judge's votes differ: {} and {}.", before.votes, after.votes));
        }
    }
    let ids = |wanted: &dyn Fn(&ScenarioRow) -> bool| -> Vec<&str> {
        rows.iter().filter(|row| wanted(row)).map(|row| row.id.as_str()).collect()
    };
    let edited = ids(&|row| row.edited);
    if !edited.is_empty() {
        notes.push(format!("The text of {} differs: {}.", count(edited.len(), "scenario"), some_of(&edited)));
    }
    if mocks_differ(old, new) {
        notes.push("The mocks differ.".into());
    }
    if old.header.live_tools != new.header.live_tools {
        notes.push("Only one of the runs used --live-tools.".into());
    }
    if (before.limits.max_turns, before.limits.max_tool_calls) != (after.limits.max_turns, after.limits.max_tool_calls)
    {
        notes.push("The limits differ.".into());
    }
    let like_for_like = notes.is_empty();

    let undecided = ids(&|row| row.change == Change::Undecided);
    if !undecided.is_empty() {
        notes.push(format!("Left out, since one side has no verdict: {}.", some_of(&undecided)));
    }
    if old.header.status == Status::Incomplete {
        notes.push(format!("The baseline, run {}, is incomplete.", old.header.id));
    }
    if old.header.id == new.header.id {
        notes.push("Both sides are the same run.".into());
    }
    (notes, like_for_like)
}

fn examiner(role: &str, old: &Examiner, new: &Examiner) -> Option<String> {
    let (before, after) = old.model.as_ref().zip(new.model.as_ref())?;
    if before != after {
        return Some(format!("The {role} differs: {before} and {after}."));
    }
    (old.guidance != new.guidance || old.params != new.params).then(|| format!("The {role}'s settings differ."))
}

fn mocks_differ(old: &Run, new: &Run) -> bool {
    let rules: HashMap<&str, &[MockRule]> =
        old.suite.agent.tools.iter().map(|tool| (tool.name.as_str(), tool.mock.as_slice())).collect();
    let was = old.suite.scenarios_by_id();
    new.suite.agent.tools.iter().any(|tool| rules.get(tool.name.as_str()).is_some_and(|rules| *rules != tool.mock))
        || new.suite.scenarios.iter().any(|is| was.get(is.id.as_str()).is_some_and(|was| was.mocks != is.mocks))
}
