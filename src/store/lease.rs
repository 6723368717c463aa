//! Says which runs are being played. A lease is a lock on a file, so it ends when its process does.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Store;
use crate::text;

/// The sole right to play a run, until it is dropped.
#[derive(Debug)]
pub struct Lease {
    path: PathBuf,
    _lock: Lock,
}

/// While it lives, no lease is taken or ended.
pub(super) struct FrozenLeases<'a> {
    store: &'a Store,
    _turn: Lock,
}

impl FrozenLeases<'_> {
    pub fn is_held(&self, run_id: &str) -> bool {
        File::open(self.store.lease_path(run_id)).and_then(Lock::try_on).is_ok_and(|lock| lock.is_none())
    }
}

impl Store {
    /// `None` when someone else holds the run, in this process or another.
    pub fn lease(&self, run_id: &str) -> Result<Option<Lease>> {
        let path = self.lease_path(run_id);
        let take = || {
            let _turn = wait_for_turn(&path)?;
            Lock::try_on(File::create(&path)?)
        };
        let lock = take().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(lock.map(|lock| Lease { path, _lock: lock }))
    }

    pub fn is_playing(&self, run_id: &str) -> bool {
        self.lease_path(run_id).exists() && self.freeze_leases().is_ok_and(|leases| leases.is_held(run_id))
    }

    pub(super) fn freeze_leases(&self) -> Result<FrozenLeases<'_>> {
        let path = self.lease_path("");
        let turn = wait_for_turn(&path).with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(FrozenLeases { store: self, _turn: turn })
    }

    /// An imported run's id can be any text, so it does not name the file.
    fn lease_path(&self, run_id: &str) -> PathBuf {
        self.0.path.with_file_name("leases").join(text::digest(run_id))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Ok(_turn) = wait_for_turn(&self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Leases are taken, looked at and ended one at a time. Otherwise a look could pass for a lease, and a lock could be
/// taken on a file that has just been removed.
fn wait_for_turn(lease: &Path) -> io::Result<Lock> {
    let path = lease.with_file_name("turn");
    let file = File::create(&path).or_else(|_| {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        File::create(&path)
    })?;
    file.lock()?;
    Ok(Lock(file))
}

#[derive(Debug)]
struct Lock(File);

impl Lock {
    fn try_on(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    /// Closing the file is not enough while a child process that is just starting has a copy of it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;

    #[test]
    fn a_run_has_one_holder_until_the_lease_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let [store, other] = [(); 2].map(|()| Store::open(&Home::at(folder.path())).unwrap());
        assert!(!other.is_playing("a"));

        let lease = store.lease("a").unwrap().unwrap();
        assert!(store.is_playing("a") && other.is_playing("a"));
        assert!(store.lease("a").unwrap().is_none() && other.lease("a").unwrap().is_none());
        assert!(other.lease("../b").unwrap().is_some());

        drop(lease);
        assert!(!other.is_playing("a"));
        assert!(other.lease("a").unwrap().is_some());
    }
}
