//! A stored conversation has masks where a live one has secrets, and no mask may decide a check.

use super::finding::Finding;
use crate::secrets::MASK;
use crate::transcript::Transcript;

/// It is as unlike the mask as a secret can be, so what holds for both does not depend on the mask.
const STAND_IN: &str = "Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7-Zq7";

/// Whether a `[key]` in a transcript may stand for a secret, or is what the agent wrote, as in `table[key]`.
#[derive(Clone, Copy, PartialEq)]
pub enum Wording {
    AsSaid,
    AsStored,
}

/// What a comparison takes a mask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Masks {
    AsText,
    /// Whatever would pass the check.
    AtBest,
    /// Whatever would fail it.
    AtWorst,
}

impl Wording {
    /// For a conversation that goes on from these stored turns.
    pub fn after(prefix: &Transcript) -> Self {
        let has_mask = || serde_json::to_string(prefix).is_ok_and(|json| json.contains(MASK));
        if prefix.live_steps().next().is_some() && has_mask() { Self::AsStored } else { Self::AsSaid }
    }

    pub(super) fn hides_a_secret(self, text: &str) -> bool {
        self == Self::AsStored && text.contains(MASK)
    }

    /// The verdict, if it is the same whatever the masks stand for, and otherwise an error.
    pub(super) fn decide(self, check: impl Fn(Masks) -> Finding) -> Finding {
        if self == Self::AsSaid {
            return check(Masks::AsText);
        }
        match check(Masks::AtBest) {
            best if best.passed() => check(Masks::AtWorst).doubted("a secret was masked, and may decide this"),
            best => best,
        }
    }
}

pub(super) fn with_stand_ins(text: &str) -> String {
    text.replace(MASK, STAND_IN)
}
