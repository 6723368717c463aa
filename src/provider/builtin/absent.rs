//! Stands in for `builtin/` in a build without the `builtin` feature.

use std::sync::Arc;

use super::{Model, ProviderError};
use crate::suite::ModelId;

pub fn connect(id: &ModelId) -> Result<Arc<dyn Model>, ProviderError> {
    Err(ProviderError::Unusable(format!(
        "this build of Etude has no built-in model, so it cannot run {id}; \
         choose another model, or build Etude with its default features"
    )))
}

pub fn catalog() -> Vec<ModelId> {
    Vec::new()
}
