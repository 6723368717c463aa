//! The mock rules that a command has filled in so far.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::sync::Mutex;

use crate::suite::MockRule;
use crate::transcript::Usage;

/// The rules that a command has filled in. Clones share them, so that all its plays get the same answers.
#[derive(Clone, Debug, Default)]
pub struct Fills(pub(super) Arc<Mutex<HashMap<PathBuf, Filled>>>);

/// For one agent file.
#[derive(Clone, Debug, Default)]
pub struct Filled {
    pub rules: IndexMap<String, Vec<MockRule>>,
    /// By the author.
    pub spent: Usage,
}

impl Fills {
    pub async fn by_file(&self) -> HashMap<PathBuf, Filled> {
        self.0.lock().await.clone()
    }
}
