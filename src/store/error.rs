//! Why the store could not do something, and what that means for the user.

use std::io;
use std::path::Path;

use anyhow::anyhow;
use rusqlite::ErrorCode;

pub(super) type Attempt<T> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    Database(rusqlite::Error),
    /// The files beside the database could not be written.
    Disk(io::Error),
    /// It is worded for the user already.
    Other(anyhow::Error),
}

impl Failure {
    /// A full disk shows as any of several errors.
    pub fn may_be_a_full_disk(&self) -> bool {
        match self {
            Self::Database(cause) => {
                matches!(cause.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
            }
            Self::Disk(_) => true,
            Self::Other(_) => false,
        }
    }

    /// Names what was being read, when the fault is in that and not in the database.
    pub fn reading(self, what: impl std::fmt::Display) -> Self {
        match self {
            Self::Other(error) => anyhow!("{what} cannot be read ({error:#}). The other runs are not affected").into(),
            other => other,
        }
    }

    pub fn explain(self, path: &Path) -> anyhow::Error {
        let path = path.display();
        let full = |cause: &dyn std::fmt::Display| {
            anyhow!(
                "cannot write to {path} ({cause}). Is the disk full? Stored runs are safe: free some space, \
                 prune old runs, or set ETUDE_HOME to a folder on another disk"
            )
        };
        let is_full = self.may_be_a_full_disk();
        let cause = match self {
            Self::Other(error) => return error,
            Self::Disk(cause) => return full(&cause),
            Self::Database(cause) if is_full => return full(&cause),
            Self::Database(cause) => cause,
        };
        match cause.sqlite_error_code() {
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
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.into())
    }
}
