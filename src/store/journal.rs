//! The latest turns of a run, a row for each commit. Most conversations finish without anyone having asked for their
//! turns, and a row of `turns` for each would take a sixth of a busy run's CPU to index and delete.

use rusqlite::{Connection, params};
use serde_json::value::RawValue;

use super::compress::{compress, decompress};
use super::error::Attempt;
use super::turns;
use crate::record::ConversationKey;
use crate::transcript::{Ending, Transcript};

/// Older rows are unpacked, so that the journal does not grow with a run.
const MOST_ROWS: i64 = 256;

/// A line of JSON for each turn from index `from` on. The last one says how the conversation ended.
pub(super) fn lines(key: &ConversationKey, transcript: &Transcript, from: usize) -> serde_json::Result<Vec<u8>> {
    let mut lines = Vec::with_capacity(1024);
    for (position, turn) in transcript.turns.iter().enumerate().skip(from) {
        let ending = transcript.ending.filter(|_| position + 1 == transcript.turns.len());
        serde_json::to_writer(&mut lines, &(&key.scenario_id, key.repeat, position, ending, turn))?;
        lines.push(b'\n');
    }
    Ok(lines)
}

pub(super) fn append(db: &Connection, seq: i64, lines: &[u8]) -> Attempt<()> {
    let insert =
        "INSERT INTO journal SELECT ?1, coalesce(max(number), 0) + 1, ?2 FROM journal WHERE run = ?1 RETURNING number";
    let number: i64 = db.prepare_cached(insert)?.query_row(params![seq, compress(lines)?], |row| row.get(0))?;
    unpack_up_to(db, seq, number - MOST_ROWS)
}

/// Moves the turns of unfinished conversations to where they can be read, and drops the rest.
pub(super) fn unpack(db: &Connection, seq: i64) -> Attempt<()> {
    unpack_up_to(db, seq, i64::MAX)
}

pub(super) fn clear(db: &Connection, seq: i64) -> Attempt<()> {
    db.prepare_cached("DELETE FROM journal WHERE run = ?")?.execute([seq])?;
    Ok(())
}

fn unpack_up_to(db: &Connection, seq: i64, last: i64) -> Attempt<()> {
    let mut query = db.prepare_cached("SELECT lines FROM journal WHERE run = ? AND number <= ? ORDER BY number")?;
    let mut rows = query.query([seq, last])?;
    while let Some(row) = rows.next()? {
        let lines = decompress(&row.get::<_, Vec<u8>>(0)?)?;
        put(db, seq, &lines)?;
    }
    db.prepare_cached("DELETE FROM journal WHERE run = ? AND number <= ?")?.execute([seq, last])?;
    Ok(())
}

/// Writes `lines` to `turns`, except those of conversations that have finished.
pub(super) fn put(db: &Connection, seq: i64, lines: &[u8]) -> Attempt<()> {
    for line in serde_json::Deserializer::from_slice(lines).into_iter() {
        let (scenario_id, repeat, position, ending, turn): (String, u32, u32, Option<Ending>, &RawValue) = line?;
        turns::put(db, seq, &ConversationKey { scenario_id, repeat }, position, ending, turn.get())?;
    }
    Ok(())
}
