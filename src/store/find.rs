//! Listing runs and finding the one that is meant. Only headers are read, so that lists stay quick.

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};

use super::compress::decode;
use super::error::Attempt;
use super::read::seq_of;
use super::{Scope, Store};
use crate::record::{RunHeader, Tally, names_a_variant};
use crate::transcript::Status;

const LISTED: &str = "header, seq, id, project, suite, started_ms";

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    /// The scope has to name one of these suites.
    #[error("several suites have a baseline ({})", .0.join(", "))]
    SeveralBaselines(Vec<String>),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl Store {
    /// The latest runs first, without chats and the plays of experiments.
    pub fn runs(&self, scope: Scope<'_>, limit: u32) -> Result<Vec<RunHeader>> {
        self.runs_but("'replay', 'chat'", scope, limit)
    }

    pub fn runs_and_chats(&self, scope: Scope<'_>, limit: u32) -> Result<Vec<RunHeader>> {
        self.runs_but("'replay'", scope, limit)
    }

    /// The latest run with this name. A variant's may be given without its file's ending.
    pub fn named(&self, name: &str, scope: Scope<'_>) -> Result<Option<RunHeader>> {
        let mut named = self.runs_but("'replay', 'api'", scope, u32::MAX)?;
        named.retain(|header| !header.name.is_empty());
        let is_its_file = |header: &RunHeader| {
            header.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')) && names_a_variant(&header.name)
        };
        let found = named.iter().position(|header| header.name == name).or_else(|| named.iter().position(is_its_file));
        Ok(found.map(|at| named.swap_remove(at)))
    }

    fn runs_but(&self, origins: &str, scope: Scope<'_>, limit: u32) -> Result<Vec<RunHeader>> {
        self.read(|db| {
            let condition = scope.condition();
            let query = format!(
                "SELECT {LISTED} FROM runs WHERE {condition} AND origin NOT IN ({origins}) ORDER BY seq DESC LIMIT :limit"
            );
            let values = named_params! {":project": scope.project, ":suite": scope.suite, ":limit": limit};
            db.prepare_cached(&query)?.query_and_then(values, |row| listed(db, row))?.collect()
        })
    }

    /// The id behind `latest`, `baseline`, an id, a name or a unique prefix of an id.
    pub fn find(&self, reference: &str, scope: Scope<'_>) -> Result<String, FindError> {
        let of_suite = scope.suite.map_or_else(|| "this project".into(), |suite| format!("suite `{suite}`"));
        let found = match reference {
            "latest" => (self.runs(scope, 1)?.pop().map(|header| header.id))
                .ok_or_else(|| anyhow!("{of_suite} has no runs yet; make one with `etude run`")),
            "baseline" => match self.baselines(scope)?.as_slice() {
                [] => Err(anyhow!("{of_suite} has no baseline yet; set one with `etude promote RUN`")),
                [only] => Ok(only.id.clone()),
                several => {
                    return Err(FindError::SeveralBaselines(several.iter().map(|it| it.suite.clone()).collect()));
                }
            },
            id if self.has_run(id)? => Ok(id.into()),
            name => self.named(name, scope)?.map_or_else(|| self.find_by_prefix(name), |header| Ok(header.id)),
        };
        Ok(found?)
    }

    fn find_by_prefix(&self, prefix: &str) -> Result<String> {
        let ids: Vec<String> = self.read(|db| {
            let query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 4";
            Ok(db.prepare(query)?.query_map([prefix], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        match ids.as_slice() {
            [first, rest @ ..] if !prefix.is_empty() && (rest.is_empty() || first == prefix) => Ok(first.clone()),
            [] | [_] => Err(anyhow!("there is no run or report file `{prefix}`; `etude runs` lists the runs")),
            _ => Err(anyhow!("`{prefix}` could be several runs ({}); give more of the id", ids.join(", "))),
        }
    }

    /// Of the projects in `folder`, itself included, the one with the latest run.
    pub fn latest_project_within(&self, folder: &str) -> Result<Option<String>> {
        let query = "SELECT project FROM runs WHERE project = ?1 OR (project > ?2 AND project < ?2 || char(1114111))
            ORDER BY seq DESC LIMIT 1";
        let inside = format!("{folder}{}", std::path::MAIN_SEPARATOR);
        self.read(|db| Ok(db.query_row(query, [folder, &inside], |row| row.get(0)).optional()?))
    }

    pub fn baselines(&self, scope: Scope<'_>) -> Result<Vec<RunHeader>> {
        self.read(|db| {
            let condition = scope.condition();
            let query = format!("SELECT {LISTED} FROM runs WHERE seq IN (SELECT run FROM baselines WHERE {condition})");
            let values = named_params! {":project": scope.project, ":suite": scope.suite};
            db.prepare(&query)?.query_and_then(values, |row| listed(db, row))?.collect()
        })
    }

    pub fn baseline(&self, project: &str, suite: &str) -> Result<Option<RunHeader>> {
        Ok(self.baselines(Scope { project: Some(project), suite: Some(suite) })?.pop())
    }

    /// How one scenario did in each of `run_ids`. A run that did not play it gives an empty tally.
    pub fn scenario_record(&self, run_ids: &[&str], scenario_id: &str) -> Result<Vec<Tally>> {
        const QUERY: &str = "SELECT status, score FROM conversations WHERE run = ? AND scenario_id = ?";
        self.read(|db| run_ids.iter().map(|id| tally(db, QUERY, params![seq_of(db, id)?, scenario_id])).collect())
    }
}

/// The header in a row of [`LISTED`]. A run whose header cannot be read is listed as an error, and spoils no list.
fn listed(db: &Connection, row: &Row) -> Attempt<RunHeader> {
    let Ok(mut header) = decode::<RunHeader>(row, 0) else {
        return Ok(RunHeader {
            id: row.get(2)?,
            project: row.get(3)?,
            suite: row.get(4)?,
            started_at: Timestamp::from_millisecond(row.get(5)?).unwrap_or_default(),
            agent: "(this run cannot be read)".into(),
            status: Status::Error,
            ..RunHeader::default()
        });
    };
    // A run that is still going, or was killed, never wrote its totals.
    if header.status == Status::Incomplete && header.stopped.is_none() {
        let tally = tally(db, "SELECT status, score FROM conversations WHERE run = ?", [row.get::<_, i64>(1)?])?;
        let summary = &mut header.summary;
        (summary.passed, summary.failed, summary.errored) = (tally.passed, tally.failed, tally.errored);
        (summary.pass_rate, summary.mean_score) = (tally.pass_rate(), tally.mean_score());
        summary.total_conversations = tally.decided() + tally.errored;
    }
    Ok(header)
}

fn tally(db: &Connection, query: &str, values: impl rusqlite::Params) -> Attempt<Tally> {
    let mut query = db.prepare_cached(query)?;
    let mut rows = query.query(values)?;
    let mut tally = Tally::default();
    while let Some(row) = rows.next()? {
        tally.add(serde_json::from_value(row.get::<_, String>(0)?.into())?, row.get(1)?);
    }
    Ok(tally)
}
