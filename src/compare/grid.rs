//! Several variants of an agent on one suite: a grid of scenarios by variants, and whether the leader really leads.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::pairing;
use super::stats::{self, Table};
use crate::record::{Run, Tally};
use crate::transcript::Usage;

/// The chance of crowning one of several equal variants.
const ALPHA: f64 = 0.05;

#[derive(Clone, Debug, Serialize)]
pub struct Grid {
    pub variants: Vec<Variant>,
    /// Each scenario's plays, in the order of the variants.
    #[serde(serialize_with = "rows")]
    pub scenarios: IndexMap<String, Vec<Tally>>,
    /// Null when no scenario was decided for all.
    pub lead: Option<Lead>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Variant {
    pub name: String,
    pub run_id: String,
    pub agent: String,
    pub agent_version: String,
    /// This and the score are over the scenarios that every variant decided, each counted once.
    pub pass_rate: Option<f64>,
    pub mean_score: Option<f64>,
    /// The agent's own, per conversation.
    pub cost_cents: Option<f64>,
    /// Of the median turn.
    pub latency_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Lead {
    /// The index of the variant that passes most often. Of several, it is the best scored, and then the first.
    pub leader: usize,
    /// The one from which it is hardest to tell.
    pub runner_up: usize,
    /// Two-sided, since the leader was chosen by these same plays.
    pub p_value: f64,
    pub more_than_luck: bool,
    /// The scenarios that are no evidence, since those two runs share their plays or tested them differently.
    pub left_out: usize,
}

impl Grid {
    pub fn of(runs: &[&Run]) -> Self {
        let mut scenarios: IndexMap<String, Vec<Tally>> = IndexMap::new();
        for (at, run) in runs.iter().enumerate() {
            for (id, plays) in run.by_scenario() {
                scenarios.entry(id.into()).or_insert_with(|| vec![Tally::default(); runs.len()])[at] = Tally::of(plays);
            }
        }
        let decided: Vec<&Vec<Tally>> =
            scenarios.values().filter(|row| row.iter().all(|cell| cell.decided() > 0)).collect();
        let variant = |(at, run): (usize, &&Run)| {
            let mean = |figure: fn(&Tally) -> Option<f64>| {
                stats::mean(&decided.iter().filter_map(|row| figure(&row[at])).collect::<Vec<_>>())
            };
            let (header, spent) =
                (&run.header, run.conversations.iter().map(|played| played.spend.agent).sum::<Usage>());
            let has_a_namesake = runs.iter().filter(|other| other.header.title() == header.title()).count() > 1;
            Variant {
                name: if has_a_namesake {
                    format!("{} ({})", header.title(), header.id)
                } else {
                    header.title().into()
                },
                run_id: header.id.clone(),
                agent: header.agent.clone(),
                agent_version: header.agent_version.clone(),
                pass_rate: mean(Tally::pass_rate),
                mean_score: mean(Tally::mean_score),
                cost_cents: spent.cost_cents.map(|cents| cents / run.conversations.len().max(1) as f64),
                latency_ms: header.summary.latency_ms.map(|latency| latency.median),
            }
        };
        let variants: Vec<Variant> = runs.iter().enumerate().map(variant).collect();
        Self { lead: lead(runs, &variants).filter(|_| !decided.is_empty()), variants, scenarios }
    }
}

fn lead(runs: &[&Run], variants: &[Variant]) -> Option<Lead> {
    let standing = |at: &usize| {
        (
            variants[*at].pass_rate.map(|rate| (rate * 1e9).round() as u64),
            variants[*at].mean_score.map(|it| (it * 1e6) as u64),
        )
    };
    let leader = (0..variants.len()).rev().max_by_key(standing)?;
    let against = |other: usize| {
        let rows = pairing::rows(runs[leader], runs[other]);
        let (fair, unfair): (Vec<_>, Vec<_>) =
            rows.iter().filter(|row| row.is_paired()).partition(|row| !row.is_reused && row.suspects.is_empty());
        let tables: Vec<Table> = fair.iter().map(|row| Table::new(&row.old, &row.new)).collect();
        (other, (2.0 * stats::drop_p_value(&tables)).min(1.0), unfair.len())
    };
    let others = (0..variants.len()).rev().filter(|other| *other != leader).map(against);
    let (runner_up, p_value, left_out) =
        others.max_by(|a, b| a.1.total_cmp(&b.1).then(standing(&a.0).cmp(&standing(&b.0))))?;
    Some(Lead { leader, runner_up, p_value, more_than_luck: p_value <= ALPHA, left_out })
}

fn rows<S: Serializer>(scenarios: &IndexMap<String, Vec<Tally>>, serializer: S) -> Result<S::Ok, S::Error> {
    let cell = |it: &Tally| serde_json::json!({"passed": it.passed, "failed": it.failed, "errored": it.errored, "score": it.mean_score()});
    let row = |(id, cells): (&String, &Vec<Tally>)| serde_json::json!({"scenario_id": id, "cells": Vec::from_iter(cells.iter().map(cell))});
    serializer.collect_seq(scenarios.iter().map(row))
}
