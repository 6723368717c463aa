//! The latest settled comparison of each pair of runs, as JSON that `compare` writes and reads.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::Store;

impl Store {
    pub fn save_settlement(&self, old_id: &str, new_id: &str, settlement: &str) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO settlements SELECT seq, ?, ? FROM runs WHERE id = ?";
        self.change(|db| Ok(db.execute(insert, [old_id, settlement, new_id]).map(drop)?))
    }

    pub fn settlement(&self, old_id: &str, new_id: &str) -> Result<Option<String>> {
        let query = "SELECT settlement FROM settlements JOIN runs ON new_run = seq WHERE old_id = ? AND id = ?";
        self.read(|db| Ok(db.query_row(query, [old_id, new_id], |row| row.get(0)).optional()?))
    }
}
