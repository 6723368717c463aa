//! Writing runs: turn by turn as they happen, or whole.

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::to_string;

use super::read::seq_of;
use super::writer::Change;
use super::{Json, Store};
use crate::record::{Conversation, ConversationKey, Origin, Run, RunHeader};
use crate::text;
use crate::transcript::{Status, Transcript};

/// Stores one run as it happens. Each method returns once its write is committed.
#[derive(Clone)]
pub struct Recorder {
    store: Store,
    run_id: String,
}

impl Store {
    /// Stores the header and the snapshot, and forgets the results of `reopened`, which will be played again.
    pub async fn record(&self, run: &Run, reopened: Vec<(ConversationKey, usize)>) -> Result<Recorder> {
        let (header, suite) = (run.header.clone(), run.suite.clone());
        self.change_batched(Box::new(move |db| {
            let seq = put_run(db, &Run { header, suite, conversations: Vec::new() })?;
            for (key, kept_turns) in reopened {
                let key = params![seq, key.scenario_id, key.repeat, kept_turns as u32];
                const OF_KEY: &str = "run = ?1 AND scenario_id = ?2 AND repeat = ?3";
                db.prepare_cached(&format!("DELETE FROM conversations WHERE {OF_KEY}"))?.execute(&key[..3])?;
                db.prepare_cached(&format!("DELETE FROM turns WHERE {OF_KEY} AND position >= ?4"))?.execute(key)?;
            }
            Ok(())
        }))
        .await?;
        Ok(Recorder { store: self.clone(), run_id: run.header.id.clone() })
    }

    /// Stores a whole run with its transcripts, in place of any run with the same id.
    pub fn save(&self, run: &Run) -> Result<()> {
        self.change(|db| {
            let seq = put_run(db, run)?;
            db.execute("DELETE FROM conversations WHERE run = ?", [seq])?;
            db.execute("DELETE FROM turns WHERE run = ?", [seq])?;
            let empty = Transcript::default();
            run.conversations.iter().try_for_each(|conversation| {
                let transcript = conversation.transcript.as_deref().unwrap_or(&empty);
                Progress::new(&conversation.key, transcript, 0, Some(conversation))?.put(db, seq)
            })
        })
    }

    /// Records what a person holds to be the right verdict, or forgets it.
    pub fn set_label(&self, run_id: &str, key: &ConversationKey, label: Option<bool>) -> Result<()> {
        self.change(|db| {
            let seq = seq_of(db, run_id)?;
            let query = "SELECT result FROM conversations WHERE run = ? AND scenario_id = ? AND repeat = ?";
            let found = db.query_row(query, params![seq, key.scenario_id, key.repeat], |row| row.get(0)).optional()?;
            let Json(stored): Json<Conversation> = found.context("that conversation has not finished")?;
            Progress::new(key, &Transcript::default(), 0, Some(&Conversation { label, ..stored }))?.put(db, seq)
        })
    }

    /// Makes a run the one to beat for its suite and project.
    pub fn promote(&self, run_id: &str) -> Result<()> {
        self.change(|db| {
            let promote = "INSERT OR REPLACE INTO baselines SELECT project, suite, seq FROM runs WHERE id = ?";
            db.execute(promote, [run_id])?;
            Ok(())
        })
    }

    /// Deletes runs that started before `before`, except baselines and the latest `keep` of each suite.
    /// Agent versions stay. Returns the number deleted.
    pub fn prune(&self, project: Option<&str>, before: Timestamp, keep: u32) -> Result<usize> {
        let deleted = self.change(|db| {
            let delete = "DELETE FROM runs WHERE seq IN (
                SELECT seq FROM (
                    SELECT seq, started_ms, origin, row_number() OVER (
                        PARTITION BY project, suite, origin = 'replay' ORDER BY seq DESC) AS recency
                    FROM runs WHERE ?1 IS NULL OR project = ?1)
                WHERE started_ms < ?2 AND recency > ?3 AND seq NOT IN (SELECT run FROM baselines))";
            let deleted = db.execute(delete, params![project, before.as_millisecond(), keep])?;
            db.execute("DELETE FROM snapshots WHERE digest NOT IN (SELECT snapshot FROM runs)", [])?;
            Ok(deleted)
        })?;
        if let (1.., Ok(connection)) = (deleted, self.0.connection.lock()) {
            // Shrinking the file needs room and a quiet moment. Without them, later runs reuse the space.
            let _ = connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        }
        Ok(deleted)
    }
}

impl Recorder {
    /// Stores the turns from index `from` on and, when the conversation has finished, its result.
    pub async fn progress(
        &self,
        key: &ConversationKey,
        transcript: &Transcript,
        from: usize,
        finished: Option<&Conversation>,
    ) -> Result<()> {
        let (progress, run_id) = (Progress::new(key, transcript, from, finished)?, self.run_id.clone());
        let change: Change = Box::new(move |db| progress.put(db, seq_of(db, &run_id)?));
        self.store.change_batched(change).await
    }

    pub async fn finish(&self, header: &RunHeader) -> Result<()> {
        let (header, run_id) = (to_string(header)?, self.run_id.clone());
        let update = move |db: &Connection| {
            db.prepare_cached("UPDATE runs SET header = ? WHERE id = ?")?.execute([header, run_id])?;
            Ok(())
        };
        self.store.change_batched(Box::new(update)).await
    }
}

fn put_run(db: &Connection, run: &Run) -> Result<i64> {
    let RunHeader { id, project, suite, origin, started_at, agent_version, .. } = &run.header;
    let started_ms = started_at.as_millisecond();
    let snapshot = to_string(&run.suite)?;
    let digest = text::digest(&snapshot);
    db.prepare_cached("INSERT OR IGNORE INTO snapshots VALUES (?, ?)")?.execute([&digest, &snapshot])?;
    if *origin != Origin::Replay {
        super::agents::put(db, [project, suite, agent_version], *started_at, &run.suite.agent)?;
    }
    let upsert = "INSERT INTO runs (id, project, suite, origin, started_ms, snapshot, header) VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET project = excluded.project, snapshot = excluded.snapshot, header = excluded.header
        RETURNING seq";
    let row = params![id, project, suite, origin.name(), started_ms, digest, to_string(&run.header)?];
    Ok(db.prepare_cached(upsert)?.query_row(row, |row| row.get(0))?)
}

/// A conversation's new rows, serialised before they reach the one writer.
struct Progress {
    key: ConversationKey,
    from: usize,
    turns: Vec<String>,
    ending: Option<String>,
    result: Option<(Status, Option<f64>, String)>,
}

impl Progress {
    fn new(
        key: &ConversationKey,
        transcript: &Transcript,
        from: usize,
        finished: Option<&Conversation>,
    ) -> Result<Self> {
        let result = finished.map(|done| to_string(done).map(|json| (done.outcome.status, done.outcome.score(), json)));
        Ok(Self {
            key: key.clone(),
            from,
            turns: transcript.turns.iter().skip(from).map(to_string).collect::<Result<_, _>>()?,
            ending: transcript.ending.as_ref().map(to_string).transpose()?,
            result: result.transpose()?,
        })
    }

    fn put(&self, db: &Connection, seq: i64) -> Result<()> {
        let ConversationKey { scenario_id, repeat } = &self.key;
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)")?;
        for (offset, turn) in self.turns.iter().enumerate() {
            let ending = self.ending.as_ref().filter(|_| offset + 1 == self.turns.len());
            insert.execute(params![seq, scenario_id, repeat, (self.from + offset) as u32, ending, turn])?;
        }
        if let Some((status, score, result)) = &self.result {
            db.prepare_cached("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
                seq,
                scenario_id,
                repeat,
                status.name(),
                score,
                result
            ])?;
        }
        Ok(())
    }
}
