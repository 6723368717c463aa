//! What is known about the rules that each suite protects.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::compress::{decode, encode};

impl Store {
    pub fn save_coverage(&self, project: &str, suite: &str, findings: &impl Serialize) -> Result<()> {
        let row = params![project, suite, encode(findings)?];
        self.change(|db| Ok(db.execute("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?)", row).map(drop)?))
    }

    /// Findings that cannot be read count as none, since they can be measured again.
    pub fn coverage<T: DeserializeOwned>(&self, project: &str, suite: &str) -> Result<Option<T>> {
        let query = "SELECT findings FROM coverage WHERE project = ? AND suite = ?";
        self.read(|db| Ok(db.query_row(query, [project, suite], |row| Ok(decode(row, 0).ok())).optional()?.flatten()))
    }
}
