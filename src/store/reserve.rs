//! Room that is set aside on the disk, in a file that holds nothing.
//!
//! SQLite needs room even to open a database or delete from it, and to move its log into it. Giving up the reserve
//! makes that room, so a store can be read and pruned when the disk is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Enough for the log's index and a transaction that deletes a few rows.
const SPARE_BYTES: u64 = 128 << 10;
const STEP_BYTES: usize = 64 << 10;

pub(super) struct Reserve(PathBuf);

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        Self(database.with_extension("reserve"))
    }

    /// Makes sure that the database could grow by this much and leave the spare room.
    pub fn cover(&self, growth: u64) -> io::Result<()> {
        let missing = (SPARE_BYTES + growth).saturating_sub(self.size());
        if missing == 0 {
            return Ok(());
        }
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        // Zeros would take no room on a disk that compresses.
        let mut noise = vec![0; STEP_BYTES];
        fastrand::fill(&mut noise);
        (0..missing.div_ceil(STEP_BYTES as u64)).try_for_each(|_| file.write_all(&noise))
    }

    /// Keeps only the spare room.
    pub fn shrink(&self) {
        if self.size() > SPARE_BYTES {
            let _ = File::options().write(true).open(&self.0).and_then(|file| file.set_len(SPARE_BYTES));
        }
    }

    /// Returns whether there was any room to give up.
    pub fn release(&self) -> bool {
        self.size() > 0 && fs::remove_file(&self.0).is_ok()
    }

    fn size(&self) -> u64 {
        fs::metadata(&self.0).map_or(0, |file| file.len())
    }
}
