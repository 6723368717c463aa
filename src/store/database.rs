//! One connection to the database, and its transactions.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::error::{Attempt, Failure};
use super::open::{self, PATIENCE};
use super::reserve::Reserve;

/// How long a checkpoint waits for other programs. What it leaves in the log is safe there.
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    page_bytes: u64,
    pub reserve: Reserve,
}

impl Database {
    pub fn open(path: &Path) -> Attempt<Self> {
        let reserve = Reserve::beside(path);
        let connection = match open::connect(path) {
            Err(failure) if failure.may_be_a_full_disk() && reserve.release() => open::connect(path),
            connected => connected,
        }?;
        Ok(Self { page_bytes: pragma(&connection, "page_size")?, connection, path: path.into(), reserve })
    }

    /// As [`Database::open`], for changes that fit in memory. Their pages wait there for the commit, since one that is
    /// written early and changed again has the rest of the log read back and written again.
    pub fn open_to_record(path: &Path) -> Attempt<Self> {
        let database = Self::open(path)?;
        database.connection.execute_batch("PRAGMA cache_spill = OFF")?;
        Ok(database)
    }

    /// Reads from one consistent view of the store.
    pub fn read<T>(&mut self, query: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
        query(&*self.connection.transaction()?)
    }

    /// Makes a change whole or not at all, and only if there is room to move it out of the log later.
    pub fn change<T>(&mut self, change: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
        let Self { connection, path, page_bytes, reserve } = self;
        commit(connection, |db| {
            let value = change(db)?;
            let size = pragma(db, "page_count")? * *page_bytes;
            let growth = size.saturating_sub(path.metadata().map_or(0, |file| file.len()));
            reserve.cover(growth).map_err(Failure::Disk)?;
            Ok(value)
        })
    }

    /// As [`Database::change`], for a change that frees room and so has to work without any.
    pub fn delete<T>(&mut self, change: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
        commit(&mut self.connection, change)
    }

    /// Moves the log into the database, so that a copy of that one file holds everything.
    pub fn checkpoint(&self) {
        let attempt = || -> Attempt<bool> {
            Ok(!self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |is_busy| is_busy.get(0))?)
        };
        let _ = self.connection.busy_timeout(CHECKPOINT_PATIENCE);
        let started = Instant::now();
        while started.elapsed() < CHECKPOINT_PATIENCE {
            match attempt() {
                Ok(true) => {
                    self.reserve.shrink();
                    break;
                }
                // SQLite does not wait for another program's checkpoint.
                Ok(false) => std::thread::sleep(Duration::from_millis(5)),
                Err(failure) if failure.may_be_a_full_disk() && self.reserve.release() => {}
                Err(_) => break,
            }
        }
        let _ = self.connection.busy_timeout(PATIENCE);
    }

    pub fn compact(&self) {
        open::compact(&self.connection);
    }
}

impl Drop for Database {
    /// SQLite does this by itself only when no other program has the store open.
    fn drop(&mut self) {
        if self.connection.total_changes() > 0 {
            self.checkpoint();
        }
    }
}

fn commit<T>(connection: &mut Connection, change: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = change(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

fn pragma(db: &Connection, name: &str) -> Attempt<u64> {
    Ok(db.prepare_cached(&format!("PRAGMA {name}"))?.query_row([], |row| row.get::<_, u32>(0))?.into())
}
