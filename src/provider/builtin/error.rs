//! Why a model could not be installed.

use std::io;
use std::path::Path;

use anyhow::anyhow;

pub enum InstallError {
    /// The system refused work in the model's folder of the cache.
    Cache(io::Error),
    /// Its message already says what to do.
    Other(anyhow::Error),
}

impl InstallError {
    /// The error with advice, for a model whose folder is `dir`.
    pub fn explain(self, dir: &Path) -> anyhow::Error {
        let dir = dir.display();
        match self {
            Self::Cache(cause) if matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                anyhow!(
                    "the disk that holds {dir} is full; free some space and try again (the download is kept), \
                     or set ETUDE_MODEL_CACHE to a folder on another disk"
                )
            }
            Self::Cache(cause) => anyhow!("cannot write to {dir}: {cause}; set ETUDE_MODEL_CACHE to another folder"),
            Self::Other(error) => error,
        }
    }
}

impl From<io::Error> for InstallError {
    fn from(cause: io::Error) -> Self {
        Self::Cache(cause)
    }
}

impl From<anyhow::Error> for InstallError {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}
