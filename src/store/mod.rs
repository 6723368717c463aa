//! Runs in SQLite. The studio, the command line and the server can share one store at the same time.

mod agents;
mod blobs;
mod compress;
mod database;
mod error;
mod find;
mod findings;
mod journal;
mod lease;
mod migrate;
mod open;
mod prune;
mod read;
mod replies;
mod reserve;
mod scope;
mod settlements;
mod snapshot;
mod trust;
mod turns;
mod write;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Result;
use rusqlite::Connection;

pub use agents::AgentVersion;
pub use find::FindError;
pub use lease::Lease;
pub use replies::StoredReply;
pub use scope::Scope;
pub use write::{Kept, Recorder};

use crate::home::Home;
use database::Database;
use error::Attempt;
use reserve::Reserve;
use writer::{Change, Write, Writer};

/// Cheap to clone. Methods that are not `async` block on the disk.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Started by the first run, with a connection of its own.
    writer: OnceLock<Writer>,
    database: Mutex<Database>,
    /// Started by the first read lease.
    reader: Mutex<Option<lease::Reader>>,
    /// It comes last, since closing the connections frees the room that it needs.
    _refill: Refill,
}

/// Sets the reserve aside again, if a full disk has used it up.
struct Refill(Reserve);

impl Drop for Refill {
    fn drop(&mut self) {
        let _ = self.0.cover(0);
    }
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.data.join("etude.db");
        let database = Database::open(&path).map_err(|failure| failure.explain(&path))?;
        let _refill = Refill(Reserve::beside(&path));
        Ok(Self(Arc::new(Shared {
            path,
            writer: OnceLock::new(),
            database: database.into(),
            reader: Mutex::default(),
            _refill,
        })))
    }

    /// Leaves all that is stored in the one file. Dropping the last clone does too, so this is for a front end whose
    /// background tasks may outlive it.
    pub fn checkpoint(&self) {
        self.database().checkpoint();
    }

    fn database(&self) -> MutexGuard<'_, Database> {
        self.0.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn explained<T>(&self, attempt: Attempt<T>) -> Result<T> {
        attempt.map_err(|failure| failure.explain(&self.0.path))
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Attempt<T>) -> Result<T> {
        self.explained(self.database().read(query))
    }

    fn change<T>(&self, change: impl FnOnce(&Connection) -> Attempt<T>) -> Result<T> {
        self.explained(self.database().change(change))
    }

    /// Makes a change together with whatever other tasks are writing, and returns once it is committed.
    async fn change_batched(&self, change: Change) -> Result<()> {
        self.writer().write(Write::Change(change)).await
    }

    fn writer(&self) -> &Writer {
        self.0.writer.get_or_init(|| Writer::start(self.0.path.clone()))
    }
}
