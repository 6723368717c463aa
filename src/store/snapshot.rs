//! A run's suite as it is stored: the agent apart, since many suites share it, and then a line for the settings and
//! one for each scenario, so that one scenario can be read without parsing the others.

use std::sync::Arc;

use rusqlite::Connection;
use serde::Serialize;

use super::blobs;
use super::error::Attempt;
use crate::suite::{Selection, Suite};

pub(super) struct Snapshot {
    pub agent: String,
    pub rest: String,
}

impl Snapshot {
    pub fn of(suite: &Suite) -> serde_json::Result<Self> {
        let settings = Suite { agent: Arc::default(), scenarios: Vec::new(), ..suite.clone() };
        Ok(Self { agent: serde_json::to_string(&suite.agent)?, rest: lines(&settings, &suite.scenarios)? })
    }
}

pub(super) fn lines(settings: &impl Serialize, scenarios: &[impl Serialize]) -> serde_json::Result<String> {
    let mut lines = serde_json::to_string(settings)?;
    for scenario in scenarios {
        lines.push('\n');
        lines += &serde_json::to_string(scenario)?;
    }
    Ok(lines)
}

/// The suite of run `seq` without its scenarios, and all its lines.
pub(super) fn settings(db: &Connection, seq: i64) -> Attempt<(Suite, String)> {
    let mut query = db.prepare_cached("SELECT agent, snapshot FROM runs WHERE seq = ?")?;
    let (agent, rest) = query.query_row([seq], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let rest = blobs::get(db, rest)?;
    let mut suite: Suite = serde_json::from_str(rest.lines().next().unwrap_or_default())?;
    suite.agent = serde_json::from_str(&blobs::get(db, agent)?)?;
    Ok((suite, rest))
}

/// The suite of run `seq`, with the selected scenarios only.
pub(super) fn read(db: &Connection, seq: i64, selection: &Selection) -> Attempt<Suite> {
    let (mut suite, rest) = settings(db, seq)?;
    let lines = rest.lines().skip(1);
    // The line of a selected scenario has a string that begins with one of the ids.
    let mut openings = selection.ids.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    openings.iter_mut().for_each(|quoted| quoted.truncate(quoted.len() - 1));
    let may_be_selected = |line: &&str| openings.is_empty() || openings.iter().any(|opening| line.contains(opening));
    suite.scenarios = lines.filter(may_be_selected).map(serde_json::from_str).collect::<Result<_, _>>()?;
    suite.scenarios = selection.within(&suite);
    Ok(suite)
}
