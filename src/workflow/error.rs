//! Why a workflow could not go ahead.

use super::Workflows;
use super::trust::TrustRequest;
use crate::provider::ProviderError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user has to be asked first.
    #[error(transparent)]
    Untrusted(#[from] TrustRequest),
    /// Of this many bytes, to which the user has not yet agreed.
    #[error("a model has to be downloaded first")]
    Download(u64),
    #[error(transparent)]
    Model(#[from] ProviderError),
    /// It says why the version that a suite or request names cannot be played.
    #[error("{0}")]
    Version(String),
    #[error("cancelled before the run began")]
    Cancelled,
    #[error("{0:#}")]
    Other(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

impl Workflows {
    /// Tries again after each yes. `ask` fails when the answer is no.
    pub fn with_trust<T>(
        &self,
        ask: impl Fn(&TrustRequest) -> anyhow::Result<()>,
        attempt: impl Fn() -> Result<T, Error>,
    ) -> anyhow::Result<T> {
        loop {
            match attempt() {
                Err(Error::Untrusted(request)) => ask(&request).and_then(|()| request.grant(&self.store))?,
                result => return Ok(result?),
            }
        }
    }
}
