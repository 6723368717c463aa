//! What a gate found, kept so that its verdict can be given again without playing anything.

use serde::{Deserialize, Serialize};

use super::gate::Findings;
use super::{Comparison, Gate, GateOptions, Replays, first_gate};
use crate::text;
use crate::transcript::Status;

#[derive(Debug, Serialize, Deserialize)]
pub struct Settlement {
    /// Stands for the stored results that the gate began from, which resuming a run can change.
    began_from: String,
    #[serde(default)]
    findings: Findings,
    pub replays: Option<Replays>,
    notes: Vec<String>,
    /// Etude 0.1.0 stored these two in place of its findings.
    #[serde(default, skip_serializing)]
    options: Option<GateOptions>,
    #[serde(default, skip_serializing)]
    pairs: Vec<(String, Option<Status>, Status)>,
}

impl Settlement {
    pub fn new(gate: &Gate, replays: Option<Replays>, notes: Vec<String>) -> Self {
        let (began_from, findings) = (results_digest(gate.stored()), gate.findings(None));
        Self { began_from, findings, replays, notes, options: None, pairs: Vec::new() }
    }

    /// `stored` as the gate settled it, or as it is if the gate began from other results.
    pub fn recall(self, stored: Comparison) -> Comparison {
        if self.began_from != results_digest(&stored) {
            return stored;
        }
        let mut findings = match self.options {
            Some(options) => first_gate::findings(&stored, options, &self.pairs),
            None => self.findings,
        };
        findings.notes.extend(self.notes);
        stored.with(findings, self.replays)
    }
}

/// The rows are taken in the order that their passes alone give, which is how 0.1.0 took them.
fn results_digest(stored: &Comparison) -> String {
    let mut rows: Vec<_> = stored.scenarios.iter().collect();
    rows.sort_by(|a, b| a.by_passes.cmp(&b.by_passes).then(a.within_a_change(b)));
    let counts = rows.iter().map(|row| (&row.id, row.old.passed, row.old.failed, row.new.passed, row.new.failed));
    text::digest(counts.map(|counts| format!("{counts:?}")).collect::<String>())
}
