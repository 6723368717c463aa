//! Joins the shards of a CI matrix into the run that they are parts of.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::Run;
use crate::text;

/// Merges the shards of each suite, and leaves whole runs as they are. With a shard missing, a run is incomplete.
pub fn merge_shards(runs: Vec<Run>) -> Result<Vec<Run>> {
    let mut merged = Vec::new();
    let mut by_suite: IndexMap<String, BTreeMap<u32, Run>> = IndexMap::new();
    for run in runs {
        let Some(shard) = run.header.shard else {
            merged.push(run);
            continue;
        };
        let (id, suite) = (run.header.id.clone(), run.header.suite.clone());
        let earlier = by_suite.entry(suite.clone()).or_default().insert(shard.index, run);
        let is_same = earlier.is_none_or(|earlier| earlier.header.id == id);
        ensure!(is_same, "two different reports are shard {} of suite `{suite}`; import one of them", shard.index);
    }
    for shards in by_suite.into_values() {
        merged.push(merge(shards)?);
    }
    Ok(merged)
}

fn merge(shards: BTreeMap<u32, Run>) -> Result<Run> {
    let count_of = |run: &Run| run.header.shard.map_or(0, |shard| shard.of);
    let present: Vec<u32> = shards.keys().copied().collect();
    let ids: String = shards.values().map(|shard| shard.header.id.as_str()).collect();
    let mut shards = shards.into_values();
    let mut whole = shards.next().ok_or_else(|| anyhow::anyhow!("there are no shards"))?;
    for mut shard in shards {
        let (first, other) = (&whole.header.id, &shard.header.id);
        ensure!(
            count_of(&shard) == count_of(&whole),
            "runs {first} and {other} were split into different numbers of shards"
        );
        ensure!(
            shard.header.agent_version == whole.header.agent_version,
            "shards {first} and {other} tested different agents"
        );
        ensure!(
            shard.suite == whole.suite,
            "shards {first} and {other} differ in their scenarios, mocks, examiners or settings"
        );
        whole.conversations.append(&mut shard.conversations);
        whole.header.started_at = whole.header.started_at.min(shard.header.started_at);
        whole.header.duration_ms = whole.header.duration_ms.max(shard.header.duration_ms);
        whole.header.stopped = whole.header.stopped.or(shard.header.stopped);
    }
    let of = count_of(&whole);
    let missing: Vec<String> =
        (1..=of).filter(|index| !present.contains(index)).take(20).map(|index| format!("{index}/{of}")).collect();
    if !missing.is_empty() {
        whole.header.stopped = Some(format!("missing shard {}", missing.join(", ")));
    }
    // The same shards always give the same id, so importing them twice gives one run.
    whole.header.id = text::digest(ids)[..10].into();
    whole.header.shard = None;
    whole.header.planned = whole.suite.conversations();
    whole.sum_up();
    Ok(whole)
}
