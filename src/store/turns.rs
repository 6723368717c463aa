//! The turns of unfinished conversations, a row for each. They are compressed together once it has finished.

use rusqlite::{Connection, params};

use super::error::Attempt;
use crate::record::ConversationKey;
use crate::transcript::Ending;

/// Does nothing if the conversation has finished. `turn` is JSON.
pub(super) fn put(
    db: &Connection,
    seq: i64,
    key: &ConversationKey,
    position: u32,
    ending: Option<Ending>,
    turn: &str,
) -> Attempt<()> {
    let insert = "INSERT OR REPLACE INTO turns SELECT ?1, ?2, ?3, ?4, ?5, ?6
        WHERE NOT EXISTS (SELECT 1 FROM conversations WHERE run = ?1 AND scenario_id = ?2 AND repeat = ?3)";
    let ending = ending.as_ref().map(serde_json::to_string).transpose()?;
    db.prepare_cached(insert)?.execute(params![seq, key.scenario_id, key.repeat, position, ending, turn])?;
    Ok(())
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
