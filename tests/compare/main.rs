//! Comparisons, the gate, reports and agent versions.

#[path = "../support/mod.rs"]
mod support;

mod baselines;
mod blame;
mod blame_simulation;
mod collapses;
mod cover;
mod cover_simulation;
mod diffs;
mod draft;
mod fix;
mod fix_simulation;
mod gate;
mod limits;
mod made;
mod reports;
mod shop;
mod simulation;
mod verdicts;
mod versions;
