//! What else differs between two runs, besides the agent.

use std::collections::BTreeSet;

use super::pairing::lacks_mcp_tools;
use super::{Change, ScenarioRow};
use crate::record::{Part, Run};
use crate::suite::Examiner;
use crate::text::{count, some_of};
use crate::transcript::Status;

pub(super) fn of(old: &Run, new: &Run, rows: &[ScenarioRow]) -> Vec<String> {
    let (before, after) = (&old.suite, &new.suite);
    let ids = |wanted: &dyn Fn(&ScenarioRow) -> bool| -> Vec<&str> {
        rows.iter().filter(|row| wanted(row)).map(|row| row.id.as_str()).collect()
    };
    let mut notes = Vec::new();
    if old.header.suite != new.header.suite {
        notes.push(format!("The runs are of different suites: {} and {}.", old.header.suite, new.header.suite));
    }
    let renamed: Vec<String> =
        rows.iter().filter_map(|row| Some(format!("{} is now {}", row.former_id.as_ref()?, row.id))).collect();
    if !renamed.is_empty() {
        notes.push(format!("Renamed, and otherwise the same: {}.", some_of(&renamed)));
    }
    let edited = ids(&|row| row.edited);
    if !edited.is_empty() {
        notes.push(format!("The text of {} differs: {}.", count(edited.len(), "scenario"), some_of(&edited)));
    }
    let parts: BTreeSet<Part> = rows.iter().flat_map(|row| row.edits.parts()).collect();
    notes.extend(parts.into_iter().filter_map(|part| {
        Some(match part {
            Part::Agent | Part::Scenario | Part::Checks | Part::Rubric => return None,
            Part::McpTools if lacks_mcp_tools(old) => {
                "The baseline does not record its MCP tools, so they may differ. Promote a new run.".into()
            }
            Part::LiveTools if old.header.live_tools != new.header.live_tools => {
                "Only one of the runs had live tools.".into()
            }
            Part::McpTools | Part::Mocks | Part::LiveTools | Part::Limits => format!("The {} differ.", part.name()),
            Part::Backend => "The back end differs.".into(),
            Part::Caller => examiner("caller", &before.caller, &after.caller)?,
            Part::Judge => examiner("judge", &before.judge, &after.judge)?,
            Part::Policy => "The judge's policy differs.".into(),
            Part::Threshold => format!("The threshold differs: {} and {}.", before.threshold, after.threshold),
        })
    }));

    if has_other_prompts(&before.caller, &after.caller) {
        notes.push("The runs were played with different versions of Etude's prompts for the caller.".into());
    }
    if has_other_prompts(&before.judge, &after.judge) {
        notes.push("The runs were graded with different versions of Etude's prompts for the judge.".into());
    }
    let reused = ids(&|row| row.is_reused);
    if !reused.is_empty() {
        notes.push(format!(
            "The runs share their plays of {}, which are not counted as evidence.",
            count(reused.len(), "scenario")
        ));
    }
    let undecided = ids(&|row| row.change == Change::Undecided);
    if !undecided.is_empty() {
        notes.push(format!("Left out of the rates, since one side has no verdict: {}.", some_of(&undecided)));
    }
    if old.header.status == Status::Incomplete {
        notes.push(format!("The baseline, run {}, is incomplete.", old.header.id));
    }
    if old.header.id == new.header.id {
        notes.push("Both sides are the same run.".into());
    }
    notes
}

fn examiner(role: &str, old: &Examiner, new: &Examiner) -> Option<String> {
    match old.model.as_ref().zip(new.model.as_ref()) {
        Some((before, after)) if before != after => Some(format!("The {role} differs: {before} and {after}.")),
        _ if has_other_prompts(old, new) && (&old.guidance, &old.params) == (&new.guidance, &new.params) => None,
        _ => Some(format!("The {role}'s settings differ.")),
    }
}

/// The built-in model has prompts of its own, and a change of model is told already.
fn has_other_prompts(old: &Examiner, new: &Examiner) -> bool {
    let models = old.model.as_ref().zip(new.model.as_ref());
    models.is_some_and(|(old, new)| old.is_builtin() == new.is_builtin()) && old.prompts != new.prompts
}
