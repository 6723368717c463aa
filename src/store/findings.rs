//! What experiments have found out about a suite, by its project, its name and their kind.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::compress::{decode, encode};

impl Store {
    pub fn save_findings(&self, [project, suite, kind]: [&str; 3], findings: &impl Serialize) -> Result<()> {
        let row = params![project, suite, kind, encode(findings)?];
        self.change(|db| Ok(db.execute("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)", row).map(drop)?))
    }

    /// Findings that cannot be read count as none, since they can be measured again.
    pub fn findings<T: DeserializeOwned>(&self, key: [&str; 3]) -> Result<Option<T>> {
        let query = "SELECT findings FROM findings WHERE project = ? AND suite = ? AND kind = ?";
        self.read(|db| Ok(db.query_row(query, key, |row| Ok(decode(row, 0).ok())).optional()?.flatten()))
    }
}
