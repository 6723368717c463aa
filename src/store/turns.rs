//! The turns of conversations that are still being played. Writing one is on the path of every request, so they are
//! stored as they are, and compressed together once the conversation has finished.

use rusqlite::{Connection, params};
use serde_json::to_string;

use super::error::Attempt;
use crate::record::ConversationKey;
use crate::transcript::Transcript;

/// A conversation's new rows, serialised before they reach the one writer.
pub(super) struct NewTurns {
    key: ConversationKey,
    from: usize,
    turns: Vec<String>,
    ending: Option<String>,
}

impl NewTurns {
    pub fn new(key: &ConversationKey, transcript: &Transcript, from: usize) -> serde_json::Result<Self> {
        Ok(Self {
            key: key.clone(),
            from,
            turns: transcript.turns.iter().skip(from).map(to_string).collect::<Result<_, _>>()?,
            ending: transcript.ending.as_ref().map(to_string).transpose()?,
        })
    }

    pub fn put(&self, db: &Connection, seq: i64) -> Attempt<()> {
        let ConversationKey { scenario_id, repeat } = &self.key;
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)")?;
        for (offset, turn) in self.turns.iter().enumerate() {
            let ending = self.ending.as_ref().filter(|_| offset + 1 == self.turns.len());
            insert.execute(params![seq, scenario_id, repeat, (self.from + offset) as u32, ending, turn])?;
        }
        Ok(())
    }
}

pub(super) fn delete(db: &Connection, seq: i64, key: &ConversationKey) -> Attempt<()> {
    let mut delete = db.prepare_cached("DELETE FROM turns WHERE run = ? AND scenario_id = ? AND repeat = ?")?;
    delete.execute(params![seq, key.scenario_id, key.repeat])?;
    Ok(())
}

/// The turns in `table` as the JSON of a transcript, if there are any.
pub(super) fn joined(db: &Connection, table: &str, seq: i64, key: &ConversationKey) -> Attempt<Option<String>> {
    let query =
        format!("SELECT turn, ending FROM {table} WHERE run = ? AND scenario_id = ? AND repeat = ? ORDER BY position");
    let mut query = db.prepare_cached(&query)?;
    let mut rows = query.query(params![seq, key.scenario_id, key.repeat])?;
    let (mut turns, mut ending) = (Vec::new(), String::new());
    while let Some(row) = rows.next()? {
        let text = |column| row.get_ref(column).map(|value| value.as_bytes().ok().map(String::from_utf8_lossy));
        turns.push(text(0)?.unwrap_or_default().into_owned());
        ending = text(1)?.map(|ending| format!(r#","ending":{ending}"#)).unwrap_or_default();
    }
    Ok((!turns.is_empty()).then(|| format!(r#"{{"turns":[{}]{ending}}}"#, turns.join(","))))
}
