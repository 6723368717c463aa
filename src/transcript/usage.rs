//! Tokens and money spent.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// All input, cached tokens included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    /// `None` when a price is unknown. One unknown part makes a sum unknown.
    pub cost_cents: Option<f64>,
}

impl Usage {
    /// A request about which nothing was reported.
    pub const UNKNOWN: Self = Self { input_tokens: 0, cached_tokens: 0, output_tokens: 0, cost_cents: None };

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// No request at all, which is known to be free.
impl Default for Usage {
    fn default() -> Self {
        Self { cost_cents: Some(0.0), ..Self::UNKNOWN }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_cents: self.cost_cents.zip(other.cost_cents).map(|(a, b)| a + b),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
