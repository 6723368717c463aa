//! Brings an older store to the present schema, within the caller's transaction.
//!
//! Stored JSON is moved as text and never read into today's types, so nothing in it is dropped or refused.

use indexmap::IndexMap;
use rusqlite::{Connection, Row, params};
use serde_json::value::RawValue;

use super::compress::compress;
use super::error::Attempt;
use super::{blobs, snapshot, turns};
use crate::record::ConversationKey;

pub(super) const LATEST: u32 = 2;
const SCHEMA: &str = include_str!("schema-2.sql");

const TABLES_OF_1: [&str; 9] =
    ["snapshots", "runs", "conversations", "turns", "agents", "baselines", "trusted", "replies", "settlements"];

/// Foreign keys have to be off.
pub(super) fn from(version: u32, db: &Connection) -> Attempt<()> {
    match version {
        0 => db.execute_batch(SCHEMA)?,
        1 => from_1(db)?,
        _ => return Ok(()),
    }
    Ok(db.pragma_update(None, "user_version", LATEST)?)
}

fn from_1(db: &Connection) -> Attempt<()> {
    db.execute_batch("DROP INDEX runs_by_project; DROP INDEX runs_by_suite; DROP INDEX replies_by_expiry")?;
    TABLES_OF_1.iter().try_for_each(|name| db.execute_batch(&format!("ALTER TABLE {name} RENAME TO old_{name}")))?;
    db.execute_batch(SCHEMA)?;
    db.execute_batch(
        "INSERT INTO baselines SELECT * FROM old_baselines;
         INSERT INTO trusted SELECT * FROM old_trusted;
         INSERT INTO settlements SELECT * FROM old_settlements;
         INSERT INTO turns SELECT * FROM old_turns
             WHERE (run, scenario_id, repeat) NOT IN (SELECT run, scenario_id, repeat FROM old_conversations)",
    )?;
    let runs = "SELECT seq, header, old_snapshots.suite FROM old_runs LEFT JOIN old_snapshots ON snapshot = digest";
    for_each_row(db, runs, |row| {
        let (agent, snapshot) = split_snapshot(&text(row, 2)?);
        let insert = "INSERT INTO runs
            SELECT seq, id, project, suite, origin, started_ms, ?2, ?3, ?4 FROM old_runs WHERE seq = ?1";
        let (agent, snapshot) = (blobs::put(db, &agent)?, blobs::put(db, &snapshot)?);
        Ok(db.prepare_cached(insert)?.execute(params![row.get::<_, i64>(0)?, agent, snapshot, packed(row, 1)?])?)
    })?;
    for_each_row(db, "SELECT rowid, result, run, scenario_id, repeat FROM old_conversations", |row| {
        let key = ConversationKey { scenario_id: row.get(3)?, repeat: row.get(4)? };
        let transcript = turns::joined(db, "old_turns", row.get(2)?, &key)?;
        let transcript = transcript.map(|json| blobs::put(db, &json)).transpose()?;
        let insert = "INSERT INTO conversations
            SELECT run, scenario_id, repeat, status, score, ?2, ?3 FROM old_conversations WHERE rowid = ?1";
        Ok(db.prepare_cached(insert)?.execute(params![row.get::<_, i64>(0)?, transcript, packed(row, 1)?])?)
    })?;
    for_each_row(db, "SELECT rowid, agent FROM old_agents ORDER BY rowid", |row| {
        let insert =
            "INSERT INTO agents SELECT project, suite, version, first_run_ms, ?2 FROM old_agents WHERE rowid = ?1";
        Ok(db.prepare_cached(insert)?.execute([row.get(0)?, blobs::put(db, &text(row, 1)?)?])?)
    })?;
    for_each_row(db, "SELECT rowid, body FROM old_replies", |row| {
        let insert =
            "INSERT INTO replies SELECT key, expires_ms, request, status, ?2 FROM old_replies WHERE rowid = ?1";
        Ok(db.prepare_cached(insert)?.execute(params![row.get::<_, i64>(0)?, packed(row, 1)?])?)
    })?;
    Ok(TABLES_OF_1.iter().try_for_each(|name| db.execute_batch(&format!("DROP TABLE old_{name}")))?)
}

/// The agent and the snapshot, from a suite that holds both. One that cannot be read is kept as it is.
fn split_snapshot(suite: &str) -> (String, String) {
    let split = || {
        let mut fields: IndexMap<String, &RawValue> = serde_json::from_str(suite).ok()?;
        let agent = fields.shift_remove("agent")?;
        let scenarios: Vec<&RawValue> = serde_json::from_str(fields.shift_remove("scenarios")?.get()).ok()?;
        Some((agent.get().into(), snapshot::lines(&fields, &scenarios).ok()?))
    };
    split().unwrap_or_else(|| (String::new(), suite.into()))
}

fn for_each_row(db: &Connection, query: &str, copy: impl Fn(&Row) -> Attempt<usize>) -> Attempt<()> {
    db.prepare(query)?.query_and_then([], copy)?.try_for_each(|copied| copied.map(drop))
}

fn text(row: &Row, column: usize) -> Attempt<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()).into())
}

fn packed(row: &Row, column: usize) -> Attempt<Vec<u8>> {
    Ok(compress(row.get_ref(column)?.as_bytes().unwrap_or_default())?)
}
