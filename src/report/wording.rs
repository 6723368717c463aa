//! The sentences about a run or a comparison that every format and the studio share.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::compare::{
    Change, Comparison, Contender, CriterionChange, Delta, FailureCount, Replayed, ScenarioRow, Verdict,
};
use crate::record::{Cause, Conversation, Origin, Run, RunHeader, Summary, Tally};
use crate::suite::Scenario;
use crate::text::{cost, count, duration, some_of};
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
pub fn participants(header: &RunHeader) -> Vec<(&'static str, String)> {
    let agent = match header.origin {
        Origin::Import => header.agent.clone(),
        _ => format!("{} (version {})", header.agent, header.agent_version),
    };
    let rows = [
        ("Name", Some(header.name.clone()).filter(|name| !name.is_empty())),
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

/// What `known_failing`, `must_pass` or its own `min_pass_rate` means for a scenario with these results.
pub fn standing(scenario: &Scenario, tally: &Tally) -> Option<String> {
    match (&scenario.known_failing, tally.status()) {
        (Some(_), Status::Pass) => Some("passes now: remove known_failing".into()),
        (Some(reason), _) => Some(format!("known failing: {reason}")),
        (None, Status::Fail | Status::Error) if scenario.must_pass => Some("must pass".into()),
        _ => scenario.min_pass_rate.filter(|_| tally.decided() > 0).map(|needed| {
            let stands = if scenario.is_below_its_rate(tally.pass_rate()) { "is below" } else { "meets" };
            format!("{stands} its min_pass_rate of {}", percent(needed))
        }),
    }
}

/// Each distinct thing that went wrong in some plays, as what found it and why, with how often.
pub fn problems<'a>(plays: &[&'a Conversation]) -> indexmap::IndexMap<(String, &'a str), usize> {
    let mut found = indexmap::IndexMap::new();
    for outcome in plays.iter().map(|play| &play.outcome) {
        let checks = outcome.checks.iter().filter(|check| check.status == Status::Fail);
        let judged = outcome.judgement.iter().filter(|judgement| !judgement.passed);
        let errors =
            outcome.error.iter().map(|fault| (format!("{} error", fault.origin.name()), fault.message.as_str()));
        let checks = checks.map(|check| (check.name.clone(), check.reason.as_str()));
        for problem in
            errors.chain(checks).chain(judged.map(|judgement| ("judge".into(), judgement.reasoning.as_str())))
        {
            *found.entry(problem).or_default() += 1;
        }
    }
    found
}

/// "run 1a2b · openai/model (version 3c4d)".
pub fn contender(side: &Contender) -> String {
    let version = side.agent_version.as_ref().map(|version| format!(" (version {version})"));
    let name = if side.name.is_empty() { String::new() } else { format!(" ({})", side.name) };
    format!("run {}{name} · {}{}", side.run_id, side.agent, version.unwrap_or_default())
}

/// The figures that both runs have, as label and "old → new (change)".
pub fn changes(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let points = |old: f64, new: f64| format!("{:+.0} points", (new - old) * 100.0);
    let relative =
        |old: f64, new: f64| if old > 0.0 { format!("{:+.0}%", (new / old - 1.0) * 100.0) } else { String::new() };
    let score = |old: f64, new: f64| format!("{:+.1}", new - old);
    let rows = [
        ("Pass rate", shift(comparison.pass_rate, percent, points)),
        ("Mean score", shift(comparison.mean_score, |score| format!("{score:.1}"), score)),
        ("Agent cost per play", shift(comparison.cost_cents, |cents| cost(Some(cents)), relative)),
        ("Median turn", shift(comparison.latency_ms, |ms| duration(ms as u64), relative)),
    ];
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

fn shift(delta: Delta, show: impl Fn(f64) -> String, change: impl Fn(f64, f64) -> String) -> Option<String> {
    let (old, new) = delta.old.zip(delta.new)?;
    let (before, after, change) = (show(old), show(new), change(old, new));
    Some(if before == after || change.is_empty() {
        format!("{before} → {after}")
    } else {
        format!("{before} → {after} ({change})")
    })
}

/// How much the comparison could see, what the replays cost, and then its own notes.
pub fn comparison_notes(comparison: &Comparison) -> Vec<String> {
    let reach = match comparison.detectable_drop {
        Some(drop) => {
            format!(
                "Runs of this size could detect a drop of about {:.0} points in the overall pass rate.",
                drop * 100.0
            )
        }
        None => "Runs of this size could not detect a drop in the overall pass rate by themselves.".into(),
    };
    let replays = comparison.replays.as_ref().map(|replays| {
        let ids: Vec<&str> =
            [&replays.old_run_id, &replays.new_run_id].into_iter().flatten().map(String::as_str).collect();
        let spent = replays.cost_cents.filter(|cents| *cents > 0.0).map(|cents| format!(" for {}", cost(Some(cents))));
        let played = count(replays.conversations, "conversation");
        format!("Replayed {played}{}, stored as {}.", spent.unwrap_or_default(), ids.join(" and "))
    });
    let reach = comparison.pass_rate.change.filter(|_| comparison.verdict != Verdict::Regressed).map(|_| reach);
    reach.into_iter().chain(replays).chain(comparison.notes.iter().cloned()).collect()
}

/// "3/4 → 1/4".
pub fn passes(old: &Tally, new: &Tally) -> String {
    let side = |tally: &Tally| match tally.decided() {
        0 if tally.errored > 0 => "error".into(),
        0 => "–".into(),
        decided => format!("{}/{decided}", tally.passed),
    };
    format!("{} → {}", side(old), side(new))
}

/// "85 → 30".
pub fn scores(score: Delta) -> Option<String> {
    let side = |score: Option<f64>| score.map_or_else(|| "–".into(), |score| format!("{score:.0}"));
    score.old.or(score.new).map(|_| format!("{} → {}", side(score.old), side(score.new)))
}

/// What there is to say about a scenario besides its passes: checks, score, replays and edits.
pub fn row_facts(row: &ScenarioRow) -> String {
    let facts = [
        scores(row.score).map(|scores| format!("score {scores}")),
        row.telling_replays().map(|Replayed { old, new }| format!("replays {}", passes(&old, &new))),
        row.edited.then(|| "edited".into()),
    ];
    moved_checks(row).into_iter().chain(facts.into_iter().flatten()).collect::<Vec<_>>().join(" · ")
}

/// "forbidden_tool_calls refund 3/3 → 0/3", for the first checks that got worse where the passes did not.
fn moved_checks(row: &ScenarioRow) -> Vec<String> {
    row.telling_checks().take(3).map(|check| format!("{} {}", check.aspect, passes(&check.old, &check.new))).collect()
}

/// "Shows empathy 90 → 40", for each criterion that moved by ten points or more.
pub fn moved_criteria(row: &ScenarioRow) -> Vec<String> {
    let has_moved = |criterion: &&CriterionChange| criterion.score.change.is_some_and(|change| change.abs() >= 10.0);
    let moved = row.criteria.iter().filter(has_moved);
    moved.filter_map(|criterion| Some(format!("{} {}", criterion.label, scores(criterion.score)?))).collect()
}

/// Whether a short report lists it.
pub fn is_news(row: &ScenarioRow) -> bool {
    match row.change {
        Change::Same | Change::FailsOnBoth if row.telling_checks().next().is_some() => true,
        Change::Same => !moved_criteria(row).is_empty() || !row.is_paired(),
        Change::FailsOnBoth => row.old.passed > 0,
        _ => true,
    }
}

/// What a short report says of the scenarios that it does not list.
pub fn the_rest(comparison: &Comparison) -> Option<String> {
    let quiet = |change| comparison.scenarios.iter().filter(move |row| row.change == change && !is_news(row));
    let failing: Vec<&str> = quiet(Change::FailsOnBoth).map(|row| row.id.as_str()).collect();
    let parts = [
        Some(quiet(Change::Same).count()).filter(|same| *same > 0).map(|same| format!("{same} unchanged")),
        (!failing.is_empty()).then(|| format!("{} failing on both sides: {}", failing.len(), some_of(&failing))),
    ];
    parts.into_iter().flatten().reduce(|first, second| format!("{first} · {second}"))
}

/// "s1, s2 and 4 more · tag refunds": where a cause is found, and what else those conversations share.
pub fn about_cause(cause: &Cause) -> String {
    cause.shared.iter().cloned().chain([some_of(&cause.scenario_ids)]).collect::<Vec<_>>().join(" · ")
}

/// The causes of a run, unless one conversation's own reason says it all.
pub fn telling_causes(run: &Run) -> Vec<Cause> {
    let summary = &run.header.summary;
    if summary.failed + summary.errored > 1 { run.causes() } else { Vec::new() }
}

/// "2/50 → 9/50".
pub fn failure_shift(count: &FailureCount) -> String {
    format!("{}/{} → {}/{}", count.old[0], count.old[1], count.new[0], count.new[1])
}

/// "the verdict is marked wrong: it did refund", for each mark that a person has made.
pub fn marks(played: &Conversation) -> impl Iterator<Item = String> {
    played.marks().map(|(key, is_right, note)| {
        let what = key.map_or_else(|| "the verdict".into(), |key| format!("the criterion {key}"));
        let said = match is_right {
            Some(is_right) => format!("{what} is marked {}", if is_right { "right" } else { "wrong" }),
            None if key.is_some() => format!("note on {what}"),
            None => "note".into(),
        };
        if note.is_empty() { said } else { format!("{said}: {note}") }
    })
}

/// Those marks that a short report has room for: notes and disagreements.
pub fn remarks(played: &Conversation) -> impl Iterator<Item = String> {
    let is_news = played.marks().map(|(_, is_right, note)| is_right == Some(false) || !note.is_empty());
    marks(played).zip(is_news).filter_map(|(mark, is_news)| is_news.then_some(mark))
}
