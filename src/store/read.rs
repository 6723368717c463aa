//! Loading runs. Results load at once, and each transcript only when it is asked for. Until then its
//! reference holds a read lease, so that it is still there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::compress::{decode, decompress};
use super::error::Attempt;
use super::lease::ReadLease;
use super::{Scope, Store, blobs, snapshot, turns};
use crate::record::{Conversation, ConversationKey, Origin, Run, RunHeader, TranscriptRef};
use crate::suite::{Selection, Suite};
use crate::transcript::Transcript;

impl Store {
    pub fn has_run(&self, id: &str) -> Result<bool> {
        self.read(|db| Ok(db.prepare_cached("SELECT 1 FROM runs WHERE id = ?")?.exists([id])?))
    }

    pub fn header(&self, id: &str) -> Result<RunHeader> {
        self.read_run(id, header_of)
    }

    /// A run's suite without its scenarios.
    pub fn settings(&self, id: &str) -> Result<Suite> {
        self.read_run(id, |db, seq| Ok(snapshot::settings(db, seq)?.0))
    }

    pub fn run(&self, id: &str) -> Result<Run> {
        self.part_of_run(id, &Selection::default())
    }

    /// A run with the selected scenarios only, and their conversations. The others are not read.
    pub fn part_of_run(&self, id: &str, selection: &Selection) -> Result<Run> {
        const RESULTS: &str = "SELECT result, transcript IS NOT NULL FROM conversations WHERE run = ?";
        let lease = self.read_lease(id);
        let mut run = self.read_run(id, |db, seq| {
            let (header, suite) = (header_of(db, seq)?, snapshot::read(db, seq, selection)?);
            let conversation = |row: &Row| -> Attempt<Conversation> {
                let result: Conversation = decode(row, 0)?;
                let transcript =
                    if row.get(1)? { self.transcript_ref(id, &result.key, lease.clone()) } else { Default::default() };
                Ok(Conversation { transcript: Some(transcript), ..result })
            };
            let mut conversations = Vec::new();
            if selection.is_everything() {
                conversations = db.prepare(RESULTS)?.query_and_then([seq], conversation)?.collect::<Attempt<_>>()?;
            } else {
                let mut query = db.prepare(&format!("{RESULTS} AND scenario_id = ?"))?;
                for scenario in &suite.scenarios {
                    let plays = query.query_and_then(params![seq, scenario.id], conversation)?;
                    conversations.append(&mut plays.collect::<Attempt<_>>()?);
                }
            }
            Ok(Run { header, suite: Arc::new(suite), conversations })
        })?;
        run.sum_up();
        Ok(run)
    }

    /// The runs that hold each scenario's most recent result by the suite's own agent, with those results only. One that
    /// cannot be read is left out.
    pub fn latest_results(&self, project: &str, suite: &str) -> Result<Vec<Run>> {
        const QUERY: &str = "SELECT runs.id, latest.scenario_id FROM runs JOIN (
            SELECT scenario_id, max(run) AS run FROM conversations WHERE run IN (
                SELECT seq FROM runs WHERE id IN (SELECT value FROM json_each(?)))
            GROUP BY scenario_id) AS latest ON latest.run = runs.seq";
        let recent = self.runs(Scope { project: Some(project), suite: Some(suite) }, 200)?;
        let own = recent.iter().filter(|header| !header.is_variant && header.origin != Origin::Api);
        let own = serde_json::Value::from_iter(own.map(|header| header.id.as_str())).to_string();
        let mut scenarios: HashMap<String, HashSet<String>> = HashMap::new();
        self.read(|db| {
            let mut query = db.prepare_cached(QUERY)?;
            let mut rows = query.query([&own])?;
            while let Some(row) = rows.next()? {
                scenarios.entry(row.get(0)?).or_default().insert(row.get(1)?);
            }
            Ok(())
        })?;
        let narrowed = scenarios.iter().filter_map(|(id, scenarios)| {
            let mut run = self.run(id).ok()?;
            run.conversations.retain(|played| scenarios.contains(&played.key.scenario_id));
            Some(run)
        });
        Ok(narrowed.collect())
    }

    /// The conversations of a run that have `word`, in any case, outside their long results. It parses nothing, so it is
    /// quick, and may be wrong either way.
    pub fn likely_to_have(
        &self,
        run_id: &str,
        word: &str,
        is_called_off: impl Fn() -> bool,
    ) -> Result<HashSet<ConversationKey>> {
        const QUERY: &str =
            "SELECT scenario_id, repeat, data FROM conversations JOIN blobs ON id = transcript WHERE run = ?";
        let word = regex::bytes::RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build()?;
        self.read_run(run_id, |db, seq| {
            let (mut query, mut found) = (db.prepare(QUERY)?, HashSet::new());
            let mut rows = query.query([seq])?;
            while let Some(row) = rows.next()?.filter(|_| !is_called_off()) {
                if word.is_match(&decompress(&row.get::<_, Vec<u8>>(2)?)?) {
                    found.insert(ConversationKey { scenario_id: row.get(0)?, repeat: row.get(1)? });
                }
            }
            Ok(found)
        })
    }

    /// As far as it has been played, which may be not at all.
    pub fn transcript(&self, run_id: &str, key: &ConversationKey) -> Result<Transcript> {
        self.read_run(run_id, |db, seq| transcript_of(db, seq, key))
    }

    pub(super) fn transcript_ref(
        &self,
        run_id: &str,
        key: &ConversationKey,
        lease: Option<Arc<ReadLease>>,
    ) -> TranscriptRef {
        let (store, run_id, key) = (self.clone(), run_id.to_owned(), key.clone());
        TranscriptRef::elsewhere(move || {
            let _held = &lease;
            store.transcript(&run_id, &key)
        })
    }

    fn read_run<T>(&self, id: &str, query: impl FnOnce(&Connection, i64) -> Attempt<T>) -> Result<T> {
        self.read(|db| query(db, seq_of(db, id)?).map_err(|failure| failure.reading(format_args!("run {id}"))))
    }
}

pub(super) fn seq_of(db: &Connection, id: &str) -> Attempt<i64> {
    let seq = db.prepare_cached("SELECT seq FROM runs WHERE id = ?")?.query_row([id], |row| row.get(0)).optional()?;
    Ok(seq.with_context(|| format!("there is no run {id}"))?)
}

pub(super) fn transcript_of(db: &Connection, seq: i64, key: &ConversationKey) -> Attempt<Transcript> {
    let query = "SELECT transcript FROM conversations WHERE run = ? AND scenario_id = ? AND repeat = ?";
    let mut query = db.prepare_cached(query)?;
    let blob = query.query_row(params![seq, key.scenario_id, key.repeat], |row| row.get(0)).optional()?;
    let json = match blob.flatten() {
        Some(blob) => Some(blobs::get(db, blob)?),
        None => turns::joined(db, "turns", seq, key)?,
    };
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}

pub(super) fn header_of(db: &Connection, seq: i64) -> Attempt<RunHeader> {
    db.query_row_and_then("SELECT header FROM runs WHERE seq = ?", [seq], |row| Ok(decode(row, 0)?))
}
