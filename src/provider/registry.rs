//! Finds the model behind a name.

use std::sync::Arc;

use super::{Model, ProviderError};
use crate::home::Home;
use crate::suite::ModelId;

/// One per process, so that connections, rate limits and a loaded model are shared.
pub struct Providers {}

impl Providers {
    /// Reads the environment and the user's config file. Touches no network.
    pub fn new(_home: &Home) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    /// Fails at once on an unknown provider or a missing key. Touches no network.
    pub fn connect(&self, id: &ModelId) -> Result<Arc<dyn Model>, ProviderError> {
        Err(ProviderError::Unusable(format!("unknown provider `{}`", id.provider)))
    }

    /// What the configured providers offer: those with a key first, the built-in model last.
    pub async fn catalog(&self) -> Vec<ModelId> {
        Vec::new()
    }
}
