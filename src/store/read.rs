//! Finding and loading runs. Headers, results and transcripts load apart, so that lists stay quick.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};

use super::{Json, Store};
use crate::record::{Conversation, ConversationKey, Run, RunHeader, Tally};
use crate::transcript::{Ending, Status, Transcript, Turn};

/// Whose runs a question is about. `None` means any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope<'a> {
    pub project: Option<&'a str>,
    pub suite: Option<&'a str>,
}

impl Scope<'_> {
    /// A condition on `:project` and `:suite`, spelt out so that SQLite can use its indexes.
    pub(super) fn condition(&self) -> String {
        let test = |column: &str, value: Option<&str>| match value {
            Some(_) => format!("{column} = :{column}"),
            None => format!(":{column} IS NULL"),
        };
        format!("{} AND {}", test("project", self.project), test("suite", self.suite))
    }
}

impl Store {
    /// The latest runs first, without the gate's replays.
    pub fn runs(&self, scope: Scope<'_>, limit: u32) -> Result<Vec<RunHeader>> {
        self.read(|db| {
            let condition = scope.condition();
            let query = format!(
                "SELECT seq, header FROM runs WHERE {condition} AND origin != 'replay' ORDER BY seq DESC LIMIT :limit"
            );
            let mut query = db.prepare_cached(&query)?;
            let values = named_params! {":project": scope.project, ":suite": scope.suite, ":limit": limit};
            let rows = query.query_map(values, |row| Ok((row.get(0)?, row.get(1)?)))?;
            rows.map(|row| row.map_err(Into::into).and_then(|(seq, Json(header))| with_counts_so_far(db, seq, header)))
                .collect()
        })
    }

    /// The id behind `latest`, `baseline`, an id or a unique prefix.
    pub fn find(&self, reference: &str, scope: Scope<'_>) -> Result<String> {
        let of_suite = scope.suite.map_or_else(|| "this project".into(), |suite| format!("suite `{suite}`"));
        match reference {
            "latest" => match self.runs(scope, 1)?.pop() {
                Some(header) => Ok(header.id),
                None => bail!("{of_suite} has no runs yet; make one with `etude run`"),
            },
            "baseline" => match self.baselines(scope)?.as_slice() {
                [] => bail!("{of_suite} has no baseline yet; set one with `etude promote RUN`"),
                [only] => Ok(only.id.clone()),
                several => {
                    let suites: Vec<&str> = several.iter().map(|header| header.suite.as_str()).collect();
                    bail!("several suites have a baseline ({}); name one with --suite", suites.join(", "))
                }
            },
            prefix => self.read(|db| {
                let mut query =
                    db.prepare("SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 4")?;
                let ids: Vec<String> = query.query_map([prefix], |row| row.get(0))?.collect::<Result<_, _>>()?;
                match ids.as_slice() {
                    [first, rest @ ..] if !prefix.is_empty() && (rest.is_empty() || first == prefix) => {
                        Ok(first.clone())
                    }
                    [] | [_] => bail!("there is no run or report file `{prefix}`; `etude runs` lists the runs"),
                    _ => bail!("`{prefix}` could be several runs ({}); give more of the id", ids.join(", ")),
                }
            }),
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
            let mut query = db.prepare(&format!(
                "SELECT header FROM runs WHERE seq IN (SELECT run FROM baselines WHERE {condition})"
            ))?;
            let rows =
                query.query_map(named_params! {":project": scope.project, ":suite": scope.suite}, first_as_json)?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn baseline(&self, project: &str, suite: &str) -> Result<Option<RunHeader>> {
        Ok(self.baselines(Scope { project: Some(project), suite: Some(suite) })?.pop())
    }

    pub fn header(&self, id: &str) -> Result<RunHeader> {
        self.read(|db| header_of(db, id))
    }

    /// A run and its results, without transcripts.
    pub fn run(&self, id: &str) -> Result<Run> {
        let mut run = self.read(|db| {
            let seq = seq_of(db, id)?;
            let snapshot = "SELECT snapshots.suite FROM snapshots JOIN runs ON snapshot = digest WHERE seq = ?";
            let mut results = db.prepare("SELECT result FROM conversations WHERE run = ?")?;
            let conversations: Vec<Conversation> =
                results.query_map([seq], first_as_json)?.collect::<Result<_, _>>()?;
            Ok(Run { header: header_of(db, id)?, suite: db.query_row(snapshot, [seq], first_as_json)?, conversations })
        })?;
        run.sum_up();
        Ok(run)
    }

    /// The runs that hold each scenario's most recent result, with those results only and no transcripts.
    pub fn latest_results(&self, project: &str, suite: &str) -> Result<Vec<Run>> {
        const QUERY: &str = "SELECT runs.id, latest.scenario_id FROM runs JOIN (
                SELECT scenario_id, max(run) AS run FROM conversations WHERE run IN (
                    SELECT seq FROM runs WHERE project = ? AND suite = ? AND origin NOT IN ('replay', 'api')
                    ORDER BY seq DESC LIMIT 200)
                GROUP BY scenario_id) AS latest ON latest.run = runs.seq";
        let mut scenarios: HashMap<String, std::collections::HashSet<String>> = HashMap::new();
        self.read(|db| {
            let mut query = db.prepare_cached(QUERY)?;
            let mut rows = query.query([project, suite])?;
            while let Some(row) = rows.next()? {
                scenarios.entry(row.get(0)?).or_default().insert(row.get(1)?);
            }
            Ok(())
        })?;
        let narrowed = scenarios.iter().map(|(id, scenarios)| {
            let mut run = self.run(id)?;
            run.conversations.retain(|played| scenarios.contains(&played.key.scenario_id));
            Ok(run)
        });
        narrowed.collect()
    }

    pub fn run_with_transcripts(&self, id: &str) -> Result<Run> {
        let mut run = self.run(id)?;
        let mut transcripts = self.transcripts(id)?;
        for conversation in &mut run.conversations {
            conversation.transcript = Some(Arc::new(transcripts.remove(&conversation.key).unwrap_or_default()));
        }
        Ok(run)
    }

    /// Every transcript of a run, those of unfinished conversations included.
    pub fn transcripts(&self, run_id: &str) -> Result<HashMap<ConversationKey, Transcript>> {
        self.read(|db| {
            let query = "SELECT turn, ending, scenario_id, repeat FROM turns WHERE run = ? ORDER BY scenario_id, repeat, position";
            let mut query = db.prepare(query)?;
            let mut rows = query.query([seq_of(db, run_id)?])?;
            let mut transcripts = HashMap::new();
            while let Some(row) = rows.next()? {
                let key = ConversationKey { scenario_id: row.get(2)?, repeat: row.get(3)? };
                add_turn(transcripts.entry(key).or_default(), row)?;
            }
            Ok(transcripts)
        })
    }

    pub fn transcript(&self, run_id: &str, key: &ConversationKey) -> Result<Transcript> {
        self.read(|db| {
            let query =
                "SELECT turn, ending FROM turns WHERE run = ? AND scenario_id = ? AND repeat = ? ORDER BY position";
            let mut query = db.prepare_cached(query)?;
            let mut rows = query.query(params![seq_of(db, run_id)?, key.scenario_id, key.repeat])?;
            let mut transcript = Transcript::default();
            while let Some(row) = rows.next()? {
                add_turn(&mut transcript, row)?;
            }
            Ok(transcript)
        })
    }

    /// How one scenario did in each of `run_ids`. A run that did not play it gives an empty tally.
    pub fn scenario_record(&self, run_ids: &[&str], scenario_id: &str) -> Result<Vec<Tally>> {
        const QUERY: &str = "SELECT status, score FROM conversations WHERE run = ? AND scenario_id = ?";
        self.read(|db| run_ids.iter().map(|id| tally(db, QUERY, params![seq_of(db, id)?, scenario_id])).collect())
    }
}

pub(super) fn seq_of(db: &Connection, id: &str) -> Result<i64> {
    let seq = db.prepare_cached("SELECT seq FROM runs WHERE id = ?")?.query_row([id], |row| row.get(0)).optional()?;
    seq.with_context(|| format!("there is no run {id}"))
}

pub(super) fn header_of(db: &Connection, id: &str) -> Result<RunHeader> {
    Ok(db.query_row("SELECT header FROM runs WHERE seq = ?", [seq_of(db, id)?], first_as_json)?)
}

pub(super) fn first_as_json<T: serde::de::DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    row.get(0).map(|Json(value)| value)
}

fn add_turn(transcript: &mut Transcript, row: &Row) -> rusqlite::Result<()> {
    transcript.turns.push(first_as_json::<Turn>(row)?);
    transcript.ending = row.get::<_, Option<Json<Ending>>>(1)?.map(|Json(ending)| ending);
    Ok(())
}

/// A run that is still going, or was killed, never wrote its totals.
fn with_counts_so_far(db: &Connection, seq: i64, mut header: RunHeader) -> Result<RunHeader> {
    if header.status == Status::Incomplete && header.stopped.is_none() {
        let tally = tally(db, "SELECT status, score FROM conversations WHERE run = ?", [seq])?;
        let summary = &mut header.summary;
        (summary.passed, summary.failed, summary.errored) = (tally.passed, tally.failed, tally.errored);
        (summary.pass_rate, summary.mean_score) = (tally.pass_rate(), tally.mean_score());
        summary.total_conversations = tally.decided() + tally.errored;
    }
    Ok(header)
}

fn tally(db: &Connection, query: &str, values: impl rusqlite::Params) -> Result<Tally> {
    let mut query = db.prepare_cached(query)?;
    let mut rows = query.query(values)?;
    let mut tally = Tally::default();
    while let Some(row) = rows.next()? {
        tally.add(serde_json::from_value(row.get::<_, String>(0)?.into())?, row.get(1)?);
    }
    Ok(tally)
}
