//! What steers an experiment. A strategy is pure: it asks for plays, round by round, and is told how they went.

use std::hash::Hash;

use crate::transcript::Outcome;

pub trait Strategy {
    /// Stands for one variant of the agent.
    type Variant: Clone + Eq + Hash;

    /// What to play next, all at once. Empty when the matter is settled or cannot be.
    fn next_round(&mut self) -> Vec<Trial<Self::Variant>>;

    /// `outcomes` are in the order of the trial's variants. A trial that was cut off is never recorded.
    fn record(&mut self, trial: &Trial<Self::Variant>, outcomes: &[&Outcome]);
}

/// One fresh play of a scenario by each of some variants.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial<V> {
    pub scenario_id: String,
    pub variants: Vec<V>,
    /// For the strategy's own use.
    pub tag: usize,
}
