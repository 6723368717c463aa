//! Comparisons, the gate, reports and agent versions.

mod made;
mod simulation;
