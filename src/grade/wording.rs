//! A stored conversation has masks where a live one has secrets.

use crate::secrets;

/// Whether a `[key]` in a transcript may stand for a secret, or is what the agent wrote, as in `table[key]`.
#[derive(Clone, Copy, PartialEq)]
pub enum Wording {
    AsSaid,
    AsStored,
}

impl Wording {
    pub(super) fn hides_a_secret(self, text: &str) -> bool {
        self == Self::AsStored && text.contains(secrets::MASK)
    }
}
