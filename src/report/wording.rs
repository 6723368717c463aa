//! The sentences about a run that every format and the studio share.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::record::{Origin, Run, RunHeader, Summary, Tally};
use crate::suite::Scenario;
use crate::text::{cost, count, duration};
use crate::transcript::Status;

pub fn percent(rate: f64) -> String {
    // Neither 100% nor 0% may be a rounding.
    let rounded = if rate > 0.0 && rate < 1.0 { (rate * 100.0).clamp(1.0, 99.0) } else { rate * 100.0 };
    format!("{rounded:.0}%")
}

/// In the reader's time zone.
pub fn moment(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

/// "5/6 passed · 1 error".
pub fn outcome_counts(summary: &Summary) -> String {
    let decided = summary.passed + summary.failed;
    let ungraded = summary.total_conversations - decided - summary.errored;
    let parts = [
        (decided > 0 || summary.total_conversations == 0).then(|| format!("{}/{decided} passed", summary.passed)),
        (summary.errored > 0).then(|| count(summary.errored, "error")),
        (ungraded > 0).then(|| format!("{ungraded} ungraded")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Who took part, as label and value.
pub fn cast(header: &RunHeader) -> Vec<(&'static str, String)> {
    let agent = match header.origin {
        Origin::Import => header.agent.clone(),
        _ => format!("{} (version {})", header.agent, header.agent_version),
    };
    let rows = [
        ("Agent", Some(agent)),
        ("Caller", header.caller.as_ref().map(ToString::to_string)),
        ("Judge", header.judge.as_ref().map(ToString::to_string)),
        ("Shard", header.shard.map(|shard| format!("{}/{}", shard.index, shard.of))),
    ];
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

/// The totals that apply to this run, as label and value.
pub fn totals(run: &Run) -> Vec<(&'static str, String)> {
    let summary = &run.header.summary;
    let rate = summary
        .pass_rate
        .zip(summary.pass_rate_interval)
        .map(|(rate, [low, high])| format!("{} (95% interval {} to {})", percent(rate), percent(low), percent(high)));
    let pass_hat = summary.pass_hat_k.iter().zip(1..).take(10).map(|(rate, k)| format!("k={k} {rate:.3}"));
    let usage = summary.usage;
    let roles = [("agent", usage.agent), ("caller", usage.caller), ("judge", usage.judge)];
    let by_role = |show: &dyn Fn(crate::transcript::Usage) -> String| {
        let used: Vec<String> = roles
            .iter()
            .filter(|(_, used)| *used != Default::default())
            .map(|(role, used)| format!("{role} {}", show(*used)))
            .collect();
        if used.len() > 1 { format!("{} ({})", show(usage.total()), used.join(", ")) } else { show(usage.total()) }
    };
    let agreement = summary.label_agreement.map(|found| {
        let (agreed, labelled) = (found.agreed, found.labelled);
        format!(
            "agrees with {agreed} of {labelled} ({} passed wrongly, {} failed wrongly)",
            found.false_passes, found.false_failures
        )
    });
    let rows = [
        ("Pass rate", rate),
        ("pass^k", (summary.pass_hat_k.len() > 1).then(|| pass_hat.collect::<Vec<_>>().join(" · "))),
        ("Mean score", summary.mean_score.map(|score| format!("{score:.1} (threshold {})", run.suite.threshold))),
        ("Labels", agreement),
        ("Tools", (!summary.tools_invoked.is_empty()).then(|| summary.tools_invoked.join(", "))),
        (
            "Turn latency",
            summary.latency_ms.map(|ms| format!("median {} · p95 {}", duration(ms.median), duration(ms.p95))),
        ),
        ("Tokens", (summary.total_tokens > 0).then(|| by_role(&|used| used.tokens().to_string()))),
        ("Cost", (usage.total() != Default::default()).then(|| by_role(&|used| cost(used.cost_cents)))),
    ];
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

/// What `known_failing` or `must_pass` means for a scenario with these results.
pub fn standing(scenario: &Scenario, tally: &Tally) -> Option<String> {
    match (&scenario.known_failing, tally.status()) {
        (Some(_), Status::Pass) => Some("passes now: remove known_failing".into()),
        (Some(reason), _) => Some(format!("known failing: {reason}")),
        (None, Status::Fail | Status::Error) if scenario.must_pass => Some("must pass".into()),
        _ => None,
    }
}
