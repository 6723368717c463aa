//! What a check may ask of a value in place of equality.

use strum::{IntoStaticStr, VariantArray};

/// Stands where a value would, in arguments, state and `has`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(prefix = "$", serialize_all = "snake_case", const_into_str)]
pub enum Matcher {
    AnyOrder,
    Matches,
    AtLeast,
    AtMost,
}

impl Matcher {
    pub fn named(key: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|matcher| super::tree::spells(key, matcher.into_str()))
    }
}
