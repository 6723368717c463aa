//! The change in each check and criterion between two conversations. What changed for the worse comes first.

use std::hash::Hash;

use indexmap::IndexMap;
use ratatui::text::{Line, Span};

use crate::compare::{Delta, ScenarioRow};
use crate::report::wording::{passes, scores};
use crate::text::excerpt;
use crate::transcript::{CheckResult, CriterionScore, Outcome, Status};
use crate::tui::theme::{self, MUTED, PLAIN, STRONG, WARNING};
use crate::tui::widgets::wrap::{Rows, hanging, spread, wrap};

pub(super) fn rows(row: &ScenarioRow, outcomes: [Option<&Outcome>; 2], room: usize) -> Rows {
    let fact = |label: &str, value: String| spread(&Line::styled(label, MUTED), &value.into(), room);
    let has_repeats = row.old.decided().max(row.new.decided()) > 1;
    let mut rows = Rows::new();
    rows.extend(has_repeats.then(|| fact("Passed, of all repeats", passes(&row.old, &row.new))));
    rows.extend(row.replays.map(|replays| fact("Passed in replays", passes(&replays.old, &replays.new))));
    for check in row.telling_checks() {
        let plays = check
            .replays
            .map_or_else(|| passes(&check.old, &check.new), |it| format!("↻ {}", passes(&it.old, &it.new)));
        rows.push(fact(&check.aspect.to_string(), plays));
    }
    if row.edited {
        rows.extend(wrap(&Line::styled("The scenario was edited between the runs.", WARNING), room));
    }
    let checks = outcomes.map(|outcome| outcome.map_or(&[][..], |outcome| &outcome.checks));
    // Results of 0.1.0 have no subjects.
    let have_subjects = checks.iter().all(|side| side.iter().any(|check| !check.subject.is_empty()));
    let checks = paired(checks, |check| (&check.name, have_subjects.then_some(&check.subject)));
    let judged = outcomes.map(|outcome| outcome.and_then(|outcome| outcome.judgement.as_ref()));
    let criteria = paired(judged.map(|judged| judged.map_or(&[][..], |judged| &judged.criteria)), |scored| &scored.key);
    let threshold = judged.iter().flatten().last().map_or(0.0, |judged| judged.threshold);

    let mut entries: Vec<(f64, Rows)> = checks.into_iter().filter_map(|sides| check(sides, room)).collect();
    entries.extend(criteria.into_iter().filter_map(|sides| {
        let key = &sides[1].or(sides[0])?.key;
        let mean = row.criteria.iter().find(|mean| has_repeats && mean.key == *key).map(|mean| mean.score);
        criterion(sides, mean, threshold, room)
    }));
    if entries.is_empty() {
        rows.extend(wrap(&Line::styled("Neither side has checks or scores.", MUTED), room));
    }
    entries.sort_by(|(a, _), (b, _)| (*a == 0.0).cmp(&(*b == 0.0)).then(a.total_cmp(b)));
    rows.extend(entries.into_iter().flat_map(|(_, rows)| rows));
    rows
}

/// The n-th item of a name on one side goes with the n-th of that name on the other.
fn paired<'a, T, K: Hash + Eq>(sides: [&'a [T]; 2], name: impl Fn(&'a T) -> K) -> Vec<[Option<&'a T>; 2]> {
    let mut pairs: IndexMap<(K, usize), [Option<&T>; 2]> = IndexMap::new();
    for side in [1, 0] {
        let mut seen: IndexMap<K, usize> = IndexMap::new();
        for item in sides[side] {
            let nth = seen.entry(name(item)).and_modify(|nth| *nth += 1).or_default();
            pairs.entry((name(item), *nth)).or_default()[side] = Some(item);
        }
    }
    pairs.into_values().collect()
}

/// With its change, on the scale of scores.
fn check(sides: [Option<&CheckResult>; 2], room: usize) -> Option<(f64, Rows)> {
    let [old, new] = sides.map(|check| check.map(|check| check.status));
    let mark = |status: Option<Status>| match status {
        Some(status) => Span::styled(status.symbol(), theme::of_status(status)),
        None => Span::styled("–", MUTED),
    };
    let points = |status: Option<Status>| if status.is_none_or(|status| status == Status::Pass) { 100.0 } else { 0.0 };
    let name = Line::styled(sides[1].or(sides[0])?.name.as_str(), if old == new { PLAIN } else { STRONG });
    let mut rows = vec![spread(&name, &vec![mark(old), Span::styled(" → ", MUTED), mark(new)].into(), room)];
    match sides {
        [_, Some(new)] if new.status != Status::Pass => rows.extend(hanging("  ", Span::raw(&new.reason), room)),
        [Some(old), _] if old.status != Status::Pass => {
            rows.extend(hanging("  ", Span::styled(format!("Before: {}", old.reason), MUTED), room));
        }
        [_, Some(new)] => {
            rows.push(spread(&Line::styled(format!("  {}", excerpt(&new.reason, room)), MUTED), &Line::default(), room))
        }
        _ => {}
    }
    Some((points(new) - points(old), rows))
}

fn criterion(
    sides: [Option<&CriterionScore>; 2],
    mean: Option<Delta>,
    threshold: f64,
    room: usize,
) -> Option<(f64, Rows)> {
    let ([old, new], latest) = (sides.map(|scored| scored?.score), sides[1].or(sides[0])?);
    let score = |score: Option<f64>| match score {
        Some(score) => Span::styled(format!("{score:.0}"), theme::of_status(Status::of(score >= threshold))),
        None => Span::styled("–", MUTED),
    };
    let change = Delta::new(old, new).change.unwrap_or(0.0);
    let name =
        vec![Span::styled(latest.label.as_str(), if change == 0.0 { PLAIN } else { STRONG }), theme::change(change)];
    let mut rows = vec![spread(&name.into(), &vec![score(old), Span::styled(" → ", MUTED), score(new)].into(), room)];
    let mut why = Line::from(Span::styled(latest.reasoning.trim(), if change < 0.0 { PLAIN } else { MUTED }));
    why.extend(mean.and_then(scores).map(|mean| Span::styled(format!(" (all repeats: {mean})"), MUTED)));
    rows.extend(hanging("  ", why, room));
    Some((change, rows))
}
