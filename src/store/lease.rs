//! Says which runs are being played or read. A lease rests on a lock on a file, so it ends when its process does.
//!
//! A store may be reading more runs than it can have open files. So it locks one file, `readers/READER`, and each of
//! its read leases is an empty file, `readers/READER.NUMBER.RUN`, which counts while that lock is held.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result};

use super::Store;
use crate::text;

/// The sole right to play a run, until it is dropped.
#[derive(Debug)]
pub struct Lease {
    path: PathBuf,
    _lock: Lock,
}

/// Keeps a run from being pruned until it is dropped, and stops nothing else.
pub(super) struct ReadLease(PathBuf);

/// What a store's read leases share.
pub(super) struct Reader {
    path: PathBuf,
    taken: u64,
    _lock: Lock,
}

/// While it lives, no lease is taken, and no lease to play is ended.
pub(super) struct FrozenLeases<'a> {
    store: &'a Store,
    _turn: Lock,
}

impl FrozenLeases<'_> {
    pub fn is_held(&self, run_id: &str) -> bool {
        File::open(self.store.lease_path(run_id)).and_then(Lock::try_on).is_ok_and(|lock| lock.is_none())
    }

    /// Tells by its id whether a run is being read.
    pub fn being_read(&self) -> impl Fn(&str) -> bool + use<> {
        let digests = sweep_readers(&self.store.readers_folder());
        move |run_id| digests.contains(&text::digest(run_id))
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

    /// `None` when it cannot be written down, since a run must stay readable on a full disk. Take it before the run is
    /// read, and not within a transaction, as it waits for a prune's step.
    pub(super) fn read_lease(&self, run_id: &str) -> Option<Arc<ReadLease>> {
        let _turn = wait_for_turn(&self.lease_path(run_id)).ok()?;
        let mut reader = self.0.reader.lock().unwrap_or_else(PoisonError::into_inner);
        if reader.is_none() {
            *reader = Reader::start(&self.readers_folder()).ok();
        }
        let reader = reader.as_mut()?;
        reader.taken += 1;
        let path = reader.path.with_extension(format!("{}.{}", reader.taken, text::digest(run_id)));
        File::create(&path).ok().map(|_| Arc::new(ReadLease(path)))
    }

    fn readers_folder(&self) -> PathBuf {
        self.0.path.with_file_name("readers")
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

impl Reader {
    fn start(folder: &Path) -> io::Result<Self> {
        sweep_readers(folder);
        let path = folder.join(format!("{:016x}", fastrand::u64(..)));
        Ok(Self { _lock: Lock::wait_for(&path)?, path, taken: 0 })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for ReadLease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Removes what killed readers left, and returns the digests of the runs that the others read. It needs the turn.
fn sweep_readers(folder: &Path) -> HashSet<String> {
    let (mut alive, mut digests) = (HashMap::new(), HashSet::new());
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let mut parts = name.split('.');
        let reader = folder.join(parts.next().unwrap_or_default());
        let is_alive = |reader: &PathBuf| match File::open(reader).and_then(Lock::try_on) {
            Ok(lock) => lock.is_none(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        if *alive.entry(reader).or_insert_with_key(is_alive) {
            digests.extend(parts.nth(1).map(String::from));
        } else {
            let _ = fs::remove_file(file.path());
        }
    }
    digests
}

/// Leases are taken, looked at and ended one at a time. Otherwise a look could pass for a lease, and a lock could be
/// taken on a file that has just been removed.
fn wait_for_turn(lease: &Path) -> io::Result<Lock> {
    Lock::wait_for(&lease.with_file_name("turn"))
}

#[derive(Debug)]
pub(super) struct Lock(File);

impl Lock {
    pub fn wait_for(path: &Path) -> io::Result<Self> {
        let file = File::create(path).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create(path)
        })?;
        file.lock()?;
        Ok(Self(file))
    }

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
