//! What a gate was told, from which its verdict can be reached again without playing anything.

use serde::{Deserialize, Serialize};

use super::{Comparison, Gate, GateOptions, Replays};
use crate::text;
use crate::transcript::Status;

#[derive(Debug, Serialize, Deserialize)]
pub struct Settlement {
    /// Stands for the stored results that the gate began from, which resuming a run can change.
    began_from: String,
    options: GateOptions,
    /// In the order asked: the scenario, and how the baseline's agent and the candidate did.
    pub pairs: Vec<(String, Option<Status>, Status)>,
    pub replays: Option<Replays>,
    pub notes: Vec<String>,
}

impl Settlement {
    pub fn begin(stored: &Comparison, options: GateOptions) -> Self {
        Self { began_from: results_digest(stored), options, pairs: Vec::new(), replays: None, notes: Vec::new() }
    }

    /// `None` when these pairs do not answer what a gate asks of `stored`.
    pub fn recall(self, stored: &Comparison) -> Option<Comparison> {
        if self.began_from != results_digest(stored) {
            return None;
        }
        let (mut gate, mut pairs) = (Gate::new(stored.clone(), self.options), self.pairs.into_iter());
        while let round @ [_, ..] = &gate.next_round()[..] {
            for ask in round {
                let (_, old, new) = pairs.next().filter(|(id, ..)| *id == ask.scenario_id)?;
                gate.record(ask, old, new);
            }
        }
        let mut comparison = gate.comparison(self.replays, None);
        comparison.notes.extend(self.notes);
        Some(comparison)
    }
}

fn results_digest(stored: &Comparison) -> String {
    let rows = stored
        .scenarios
        .iter()
        .map(|row| format!("{:?}", (&row.id, row.old.passed, row.old.failed, row.new.passed, row.new.failed)));
    text::digest(rows.collect::<String>())
}
