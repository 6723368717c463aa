//! Runs in SQLite. The studio, the command line and the server can share one store at the same time.

mod agents;
mod lease;
mod open;
mod read;
mod replies;
mod settlements;
mod trust;
mod write;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, anyhow};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

pub use agents::AgentVersion;
pub use lease::Lease;
pub use read::Scope;
pub use replies::StoredReply;
pub use write::Recorder;

use crate::home::Home;
use writer::{Change, Writer};

/// Cheap to clone. Methods that are not `async` block on the disk.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    connection: Mutex<Connection>,
    /// Started by the first run, with a connection of its own.
    writer: OnceLock<Writer>,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.data.join("etude.db");
        let connection = Mutex::new(open::open(&path)?);
        Ok(Self(Arc::new(Shared { path, connection, writer: OnceLock::new() })))
    }

    /// Reads from one consistent view of the store.
    fn read<T>(&self, query: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, query)
    }

    /// Makes a change whole or not at all.
    fn change<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, change)
    }

    fn transact<T>(&self, behaviour: TransactionBehavior, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut connection = self.0.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let attempt = || {
            let transaction = connection.transaction_with_behavior(behaviour)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        attempt().map_err(|error| explain(&self.0.path, error))
    }

    /// Makes a change together with whatever other tasks are writing, and returns once it is committed.
    async fn change_batched(&self, change: Change) -> Result<()> {
        self.0.writer.get_or_init(|| Writer::start(self.0.path.clone())).write(change).await
    }
}

/// Says what a database error means for the user. Other errors pass through.
fn explain(path: &std::path::Path, error: anyhow::Error) -> anyhow::Error {
    let Some(cause) = error.downcast_ref::<rusqlite::Error>() else { return error };
    let path = path.display();
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => anyhow!(
            "cannot write to {path} ({cause}). Is the disk full? Stored runs are safe: free some space, \
             or set ETUDE_HOME to a folder on another disk"
        ),
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            anyhow!("cannot write to {path} ({cause}). Set ETUDE_HOME to a folder that you can write to")
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            anyhow!("another program has kept {path} locked for too long. Close it and try again")
        }
        _ => anyhow!(
            "{path} is damaged or is not Etude's database ({cause}). It was left as it is: \
             move it aside to start afresh, or set ETUDE_HOME to another folder"
        ),
    }
}

/// A column that holds a value as JSON.
struct Json<T>(T);

impl<T: serde::de::DeserializeOwned> rusqlite::types::FromSql for Json<T> {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(rusqlite::types::FromSqlError::other)
    }
}
