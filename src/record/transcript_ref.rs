//! A transcript that need not be in memory.
//!
//! A run's results are small and its transcripts are not. So a run holds only the way to each transcript, and
//! whatever goes through a run reads them one at a time, whether they are in the store or came from a file.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use crate::transcript::Transcript;

/// What a [`Spool`] keeps in memory before it takes a temporary file.
const SPOOL_MEMORY: usize = 8 << 20;

/// Cheap to clone.
#[derive(Clone)]
pub enum TranscriptRef {
    Held(Arc<Transcript>),
    /// One that is known to be empty is held instead.
    Elsewhere(Arc<dyn Fn() -> Result<Transcript> + Send + Sync>),
}

impl TranscriptRef {
    pub fn elsewhere(read: impl Fn() -> Result<Transcript> + Send + Sync + 'static) -> Self {
        Self::Elsewhere(Arc::new(read))
    }

    /// It may block on the disk, and keeps nothing for the next time.
    pub fn read(&self) -> Result<Arc<Transcript>> {
        match self {
            Self::Held(transcript) => Ok(transcript.clone()),
            Self::Elsewhere(read) => read().map(Arc::new),
        }
    }

    /// The transcript, if it is in memory.
    pub fn held(self) -> Option<Arc<Transcript>> {
        match self {
            Self::Held(transcript) => Some(transcript),
            Self::Elsewhere(_) => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Held(transcript) if transcript.turns.is_empty())
    }
}

impl From<Transcript> for TranscriptRef {
    fn from(transcript: Transcript) -> Self {
        Self::Held(transcript.into())
    }
}

impl Default for TranscriptRef {
    fn default() -> Self {
        Transcript::default().into()
    }
}

impl std::fmt::Debug for TranscriptRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Held(transcript) => transcript.fmt(f),
            Self::Elsewhere(_) => f.write_str("Elsewhere"),
        }
    }
}

/// Keeps the transcripts that are read from a file, which may be a pipe and so cannot be read again. Its own file has
/// no name, and goes with the last reference to it.
pub struct Spool(Arc<Mutex<SpooledTempFile>>);

impl Default for Spool {
    fn default() -> Self {
        Self(Arc::new(tempfile::spooled_tempfile(SPOOL_MEMORY).into()))
    }
}

impl Spool {
    pub fn keep(&self, transcript: &Transcript) -> Result<TranscriptRef> {
        if transcript.turns.is_empty() {
            return Ok(transcript.clone().into());
        }
        let json = serde_json::to_vec(transcript)?;
        let packed = zstd::bulk::compress(&json, 1)?;
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&packed)
            .with_context(|| format!("cannot write a temporary file in {}", std::env::temp_dir().display()))?;

        let (file, length, json_length) = (self.0.clone(), packed.len(), json.len());
        Ok(TranscriptRef::elsewhere(move || {
            let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
            let mut packed = vec![0; length];
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut packed)?;
            Ok(serde_json::from_slice(&zstd::bulk::decompress(&packed, json_length)?)?)
        }))
    }
}
