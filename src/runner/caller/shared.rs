//! Lets the plays of one trial share the caller's lines for as long as their conversations are the same.
//!
//! A line is drawn from the same request whichever play asks first, so no variant's chance of passing changes. Only
//! the luck that would set them apart goes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

use super::Line;
use crate::text::digest;

/// Clones share what has been said.
#[derive(Clone, Default)]
pub struct SharedLines(Arc<Mutex<HashMap<String, Arc<OnceCell<Line>>>>>);

impl SharedLines {
    /// Where the answer to this message of the caller's is kept.
    pub(super) fn answer_to(&self, message: &str) -> Arc<OnceCell<Line>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(digest(message)).or_default().clone()
    }
}
