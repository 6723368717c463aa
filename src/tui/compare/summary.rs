//! The comparison as a whole, in words: its grounds, the runs, the figures and the notes.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pair;
use crate::compare::{Comparison, Delta, FailureCount, LineKind, Verdict};
use crate::record::Origin;
use crate::report::comparison::diff_lines;
use crate::report::wording::{changes, comparison_notes, failure_shift, moment, passes, percent, scores};
use crate::text::{cost, count, duration, some_of};
use crate::tui::stored::archive::Listing;
use crate::tui::stored::tags;
use crate::tui::theme::{BAD, GOOD, MUTED, PLAIN, WARNING};
use crate::tui::widgets::marks::{abridged, signed};
use crate::tui::widgets::wrap::{Rows, column, dotted, hanging, spread, wrap};

const RECORDED: &str = "Recordings of the example suite, shown until you have two runs of your own.";

pub(super) fn title(verdict: Verdict) -> String {
    capitalised(verdict.name())
}

/// What replays have shown, for a notice.
pub(super) fn outcome(comparison: &Comparison) -> String {
    let replayed = comparison.scenarios.iter().filter_map(|row| Some((row, row.replays?)));
    let changed = replayed.filter(|(row, _)| row.old.pass_rate() != row.new.pass_rate());
    let rates: Vec<String> =
        changed.map(|(row, fresh)| format!("{} {}", row.id, passes(&fresh.old, &fresh.new))).collect();
    let rates = if rates.is_empty() { String::new() } else { format!(" In replays: {}.", some_of(&rates)) };
    format!("{}.{rates}", title(comparison.verdict))
}

/// Everything but the agents' diff.
pub(super) fn in_full(pair: &Pair, listing: &Listing, room: usize) -> Rows {
    let comparison = &pair.comparison;
    let mut rows = grounds(pair, room);
    let mut figures = changes(comparison);
    figures.retain(|(_, value)| value != "0¢ → 0¢");
    let labels = figures.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0);
    for (side, open) in ["Old", "New"].into_iter().zip(&pair.runs) {
        let header = open.header();
        let who = if header.origin == Origin::Import { &header.suite } else { &header.agent };
        let facts =
            [header.id.clone().into(), moment(header.started_at).into(), who.clone().into(), tags(header, listing)];
        let facts = dotted(facts.into_iter().filter(|fact: &Line| fact.width() > 0));
        rows.extend(hanging(column(side, 5, MUTED), facts, room));
    }
    for (label, value) in figures {
        let change = match label {
            "Pass rate" => comparison.pass_rate.change,
            "Mean score" => comparison.mean_score.change,
            _ => None,
        };
        rows.extend(hanging(column(label, labels, MUTED), Line::styled(value, direction(change)), room));
    }
    rows.extend(failures(comparison, 8, room));
    let notes = comparison_notes(comparison).into_iter();
    rows.extend(notes.flat_map(|note| hanging(Span::styled("• ", MUTED), Line::styled(note, MUTED), room)));
    rows
}

/// For a small window: the grounds, the figures on one row, and the first lines that changed in the agent.
pub(super) fn in_brief(pair: &Pair, room: usize) -> Rows {
    const MOST_CHANGES: usize = 2;
    let comparison = &pair.comparison;
    let shift = |delta: Delta, show: &dyn Fn(f64) -> String| {
        delta.old.zip(delta.new).map(|(old, new)| format!("{} → {}", show(old), show(new)))
    };
    let is_paid = comparison.cost_cents.old.or(comparison.cost_cents.new).is_some_and(|cents| cents > 0.0);
    let figures = [
        ("pass ", shift(comparison.pass_rate, &percent), comparison.pass_rate.change),
        ("score ", scores(comparison.mean_score), comparison.mean_score.change),
        ("cost ", shift(comparison.cost_cents, &|cents| cost(Some(cents))).filter(|_| is_paid), None),
        ("turn ", shift(comparison.latency_ms, &|ms| duration(ms as u64)), None),
    ];
    let figure = |(label, value, change): (&'static str, Option<String>, _)| {
        Some(Line::from(vec![Span::styled(label, MUTED), Span::styled(value?, direction(change))]))
    };
    let mut rows = grounds(pair, room);
    rows.extend(wrap(&dotted(figures.into_iter().filter_map(figure)), room).into_iter().filter(|row| row.width() > 0));
    let mut lines = diff_lines(&pair.agents);
    lines.retain(|(kind, spans)| matches!(kind, LineKind::Removed | LineKind::Added) && !spans.is_empty());
    // What took a line's place says more than the next line that went.
    if let Some(added @ 2..) = lines.iter().position(|(kind, _)| *kind == LineKind::Added) {
        lines.swap(1, added);
    }
    for (at, (kind, spans)) in lines.iter().take(MOST_CHANGES).enumerate() {
        let spans = abridged(spans, room * 4);
        let (sign, mut words) = signed(*kind, &spans);
        words.spans.insert(0, sign);
        let more = (at + 1 == MOST_CHANGES && lines.len() > MOST_CHANGES)
            .then(|| count(lines.len() - MOST_CHANGES, "more line"));
        rows.push(spread(&words, &Line::styled(more.unwrap_or_default(), MUTED), room));
    }
    // These say that the runs did not meet the same test, which no reader should miss.
    let more = if comparison.notes.len() > 1 { count(comparison.notes.len() - 1, "more note") } else { String::new() };
    let note = |note: &String| spread(&Line::styled(format!("• {note}"), MUTED), &Line::styled(&more, MUTED), room);
    rows.extend(comparison.notes.first().map(note));
    rows
}

/// How many conversations fail each check and criterion, for those that moved.
fn failures(comparison: &Comparison, most: usize, room: usize) -> Rows {
    let row = |count: &FailureCount| {
        let shift = Line::styled(format!("failed {}", failure_shift(count)), direction(Some(-count.rise())));
        spread(&count.cause.as_str().into(), &shift, room)
    };
    comparison.failures.iter().filter(|count| count.rise() != 0.0).take(most).map(row).collect()
}

fn grounds(pair: &Pair, room: usize) -> Rows {
    let recorded = pair.is_recorded().then(|| Line::styled(RECORDED, WARNING));
    let reason = Line::from(capitalised(&pair.comparison.reason) + ".");
    recorded.iter().chain([&reason]).flat_map(|line| wrap(line, room)).collect()
}

fn direction(change: Option<f64>) -> Style {
    match change {
        Some(change) if change > 1e-9 => GOOD,
        Some(change) if change < -1e-9 => BAD,
        _ => PLAIN,
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
