//! Comparisons, the gate, reports and agent versions.

#[path = "../support/mod.rs"]
mod support;

mod baselines;
mod diffs;
mod gate;
mod made;
mod reports;
mod shop;
mod simulation;
mod verdicts;
mod versions;
