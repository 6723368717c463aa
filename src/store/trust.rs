//! The programs and URLs that the user has allowed, by folder.

use anyhow::Result;

use super::Store;

impl Store {
    pub fn trusts(&self, folder: &str, target: &str) -> Result<bool> {
        let query = "SELECT 1 FROM trusted WHERE folder = ? AND target = ?";
        self.read(|db| Ok(db.prepare_cached(query)?.exists([folder, target])?))
    }

    pub fn trust(&self, folder: &str, targets: &[String]) -> Result<()> {
        self.change(|db| {
            for target in targets {
                db.execute("INSERT OR IGNORE INTO trusted VALUES (?, ?)", [folder, target])?;
            }
            Ok(())
        })
    }
}
