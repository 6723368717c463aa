//! Writing runs: turn by turn as they happen, or whole.

use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::{Connection, params};

use super::compress::{compress, decode, encode};
use super::database::Database;
use super::error::Attempt;
use super::lease::ReadLease;
use super::read::{header_of, seq_of, transcript_of};
use super::snapshot::Snapshot;
use super::writer::Write;
use super::{Store, agents, blobs, journal, turns};
use crate::record::{Conversation, ConversationKey, Mark, Origin, Run, RunHeader, TranscriptRef};
use crate::transcript::{Ending, Status, Transcript};

const OF_KEY: &str = "run = ?1 AND scenario_id = ?2 AND repeat = ?3";

/// Stores one run as it happens. Each method returns once its write is committed.
#[derive(Clone)]
pub struct Recorder {
    store: Store,
    run_id: Arc<str>,
    lease: Option<Arc<ReadLease>>,
}

/// What stays of a stored conversation that is to be played on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kept {
    pub turns: usize,
    pub ending: Option<Ending>,
}

impl Store {
    /// Stores the header and the snapshot, and forgets the results of `reopened`, which will be played on.
    pub async fn record(&self, run: &Run, reopened: Vec<(ConversationKey, Kept)>) -> Result<Recorder> {
        let (header, snapshot) = (run.header.clone(), Snapshot::of(&run.suite)?);
        self.change_batched(Box::new(move |db| {
            let seq = put_run(db, &header, &snapshot)?;
            reopened.iter().try_for_each(|(key, kept)| reopen(db, seq, key, *kept))
        }))
        .await?;
        // A request to the API is answered before its lease to play ends, so it is spared the cost of another.
        let lease = if run.header.origin == Origin::Api { None } else { self.read_lease(&run.header.id) };
        Ok(Recorder { store: self.clone(), run_id: run.header.id.as_str().into(), lease })
    }

    /// Makes the last turns of a run that was killed readable. Whoever calls it holds the run's lease.
    pub fn recover(&self, run_id: &str) -> Result<()> {
        self.change(|db| journal::unpack(db, seq_of(db, run_id)?))
    }

    /// Stores a whole run with its transcripts, in place of any run with the same id.
    pub fn save(&self, run: &Run) -> Result<()> {
        let save = |db: &Connection| {
            let seq = put_run(db, &run.header, &Snapshot::of(&run.suite)?)?;
            db.execute("DELETE FROM conversations WHERE run = ?", [seq])?;
            db.execute("DELETE FROM turns WHERE run = ?", [seq])?;
            journal::clear(db, seq)?;
            run.conversations.iter().try_for_each(|conversation| Finished::new(conversation)?.put(db, seq))
        };
        // The transcripts may be read from this very store, which needs its own connection for that.
        self.explained(Database::open(&self.0.path).and_then(|mut database| database.change(save)))
    }

    /// Records what a person says about a verdict.
    pub fn mark(&self, run_id: &str, key: &ConversationKey, mark: Mark) -> Result<()> {
        self.change(|db| {
            let seq = seq_of(db, run_id)?;
            let mut query = db.prepare(&format!("SELECT result FROM conversations WHERE {OF_KEY}"))?;
            let found = query.query_and_then(params![seq, key.scenario_id, key.repeat], |row| decode(row, 0))?.next();
            let mut stored: Conversation = found.context("that conversation has not finished")??;
            stored.mark(mark);
            let update = format!("UPDATE conversations SET result = ?4 WHERE {OF_KEY}");
            db.execute(&update, params![seq, key.scenario_id, key.repeat, encode(&stored)?])?;
            Ok(())
        })
    }

    pub fn rename(&self, run_id: &str, name: String) -> Result<()> {
        let _lease = self.lease(run_id)?.context("a run can be named once it has stopped playing")?;
        self.change(|db| {
            let seq = seq_of(db, run_id)?;
            let header = RunHeader { name, ..header_of(db, seq)? };
            db.execute("UPDATE runs SET header = ? WHERE seq = ?", params![encode(&header)?, seq])?;
            Ok(())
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
}

impl Recorder {
    /// Stores the turns of an unfinished conversation, from index `from` on.
    pub async fn turns(&self, key: &ConversationKey, transcript: &Transcript, from: usize) -> Result<()> {
        self.store.writer().write(Write::Turns(self.run_id.clone(), journal::lines(key, transcript, from)?)).await
    }

    /// Forgets an unfinished conversation that is to start again.
    pub async fn forget_turns(&self, key: &ConversationKey) -> Result<()> {
        let key = key.clone();
        self.write(move |db, seq| journal::unpack(db, seq).and_then(|()| turns::delete(db, seq, &key))).await
    }

    /// Stores a finished conversation with its whole transcript.
    pub async fn conversation(&self, conversation: &Conversation) -> Result<()> {
        let finished = Finished::new(conversation)?;
        self.write(move |db, seq| finished.put(db, seq)).await
    }

    pub async fn finish(&self, header: &RunHeader) -> Result<()> {
        let (is_cut_short, header) =
            (header.status == Status::Incomplete || header.stopped.is_some(), serde_json::to_vec(header)?);
        self.write(move |db, seq| {
            if is_cut_short { journal::unpack(db, seq) } else { journal::clear(db, seq) }?;
            db.prepare_cached("UPDATE runs SET header = ? WHERE seq = ?")?.execute(params![compress(&header)?, seq])?;
            Ok(())
        })
        .await
    }

    /// Where a conversation of this run can be read back from.
    pub fn transcript(&self, key: &ConversationKey) -> TranscriptRef {
        self.store.transcript_ref(&self.run_id, key, self.lease.clone())
    }

    async fn write(&self, change: impl Fn(&Connection, i64) -> Attempt<()> + Send + 'static) -> Result<()> {
        let run_id = self.run_id.clone();
        self.store.change_batched(Box::new(move |db| change(db, seq_of(db, &run_id)?))).await
    }
}

fn put_run(db: &Connection, header: &RunHeader, snapshot: &Snapshot) -> Attempt<i64> {
    let RunHeader { id, project, suite, origin, started_at, agent_version, .. } = header;
    let (agent, rest) = (blobs::put(db, &snapshot.agent)?, blobs::put(db, &snapshot.rest)?);
    if !matches!(origin, Origin::Replay | Origin::Chat) {
        agents::put(db, [project, suite, agent_version], *started_at, agent)?;
    }
    let upsert = "INSERT INTO runs (id, project, suite, origin, started_ms, agent, snapshot, header)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET project = excluded.project, agent = excluded.agent, snapshot = excluded.snapshot, header = excluded.header
        RETURNING seq";
    let row = params![id, project, suite, origin.name(), started_at.as_millisecond(), agent, rest, encode(header)?];
    Ok(db.prepare_cached(upsert)?.query_row(row, |row| row.get(0))?)
}

/// Makes a conversation unfinished again, with only what is kept of it.
fn reopen(db: &Connection, seq: i64, key: &ConversationKey, kept: Kept) -> Attempt<()> {
    let transcript = Transcript { ending: kept.ending, ..transcript_of(db, seq, key)?.before(kept.turns) };
    let mut delete = db.prepare_cached(&format!("DELETE FROM conversations WHERE {OF_KEY}"))?;
    delete.execute(params![seq, key.scenario_id, key.repeat])?;
    turns::delete(db, seq, key)?;
    journal::put(db, seq, &journal::lines(key, &transcript, 0)?)
}

/// A finished conversation, serialised before it reaches the one writer.
struct Finished {
    key: ConversationKey,
    status: Status,
    score: Option<f64>,
    result: Vec<u8>,
    transcript: Option<String>,
}

impl Finished {
    fn new(conversation: &Conversation) -> Result<Self> {
        let transcript = Some(conversation.read_transcript()?).filter(|transcript| !transcript.turns.is_empty());
        Ok(Self {
            key: conversation.key.clone(),
            status: conversation.outcome.status,
            score: conversation.outcome.score(),
            result: serde_json::to_vec(conversation)?,
            transcript: transcript.map(|transcript| serde_json::to_string(&transcript)).transpose()?,
        })
    }

    fn put(&self, db: &Connection, seq: i64) -> Attempt<()> {
        let Self { key, status, score, result, transcript } = self;
        turns::delete(db, seq, key)?;
        let transcript = transcript.as_ref().map(|json| blobs::put(db, json)).transpose()?;
        let row = params![seq, key.scenario_id, key.repeat, status.name(), score, transcript, compress(result)?];
        db.prepare_cached("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        Ok(())
    }
}
