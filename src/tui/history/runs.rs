//! Runs in words and figures: a row of the list, the trend of the pass rate, and one run's overview.

use ratatui::text::{Line, Span};

use crate::record::{Cause, Origin, Run, RunHeader};
use crate::report::wording::{about_cause, moment, outcome_counts, participants, percent, totals};
use crate::text::{cost, duration};
use crate::tui::stored::archive::{Listing, are_akin, is_shipped};
use crate::tui::stored::tags;
use crate::tui::theme::{self, ACCENT, BAD, GOOD, MUTED, PLAIN, WARNING};

use crate::tui::widgets::wrap::{Rows, column, hanging, spread, wrap};

const BAR: usize = 6;
const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// "49/100", or what stands in its place when nothing was decided.
pub(super) fn passes(header: &RunHeader) -> String {
    match header.summary.passed + header.summary.failed {
        0 => "–".into(),
        decided => format!("{}/{decided}", header.summary.passed),
    }
}

/// The two ends of a row of `room` cells, which has more columns the wider it is.
pub(super) fn row(
    header: &RunHeader,
    listing: &Listing,
    mark: Span<'static>,
    room: usize,
) -> (Line<'static>, Line<'static>) {
    let summary = &header.summary;
    let mut left = Line::from(vec![mark, format!("{}  ", moment(header.started_at)).into()]);
    left.extend((room >= 72).then(|| column(&header.id, 12, MUTED)));
    left.push_span(column(&header.suite, if room >= 130 { 18 } else { 13 }, PLAIN));
    if room >= 124 {
        let version = if header.origin == Origin::Import { "" } else { &header.agent_version };
        left.extend([column(&header.agent, (room - 110).min(30), MUTED), column(version, 12, MUTED)]);
    }
    left.extend(tags(header, listing));
    let mut right = Line::from(format!("{:>7} ", passes(header)));
    match summary.pass_rate {
        // Lines, since blocks would read the wrong way round in the selected row.
        Some(rate) => {
            let passed = (rate * BAR as f64).round() as usize;
            right.extend([Span::styled("━".repeat(passed), GOOD), Span::styled("┄".repeat(BAR - passed), BAD)]);
        }
        None => right.push_span(" ".repeat(BAR)),
    }
    right.push_span(format!("{:>4}", summary.mean_score.map(|score| format!("{score:.0}")).unwrap_or_default()));
    if room >= 130 {
        let spent = summary.total_cost_cents.filter(|cents| *cents > 0.0).map(|cents| cost(Some(cents)));
        right.push_span(Span::styled(format!("{:>8}", spent.unwrap_or_default()), MUTED));
    }
    (left, right)
}

/// The pass rates of a suite's whole runs, the oldest first. Runs of a few scenarios would only make it jump.
pub(super) struct Trend {
    rates: Vec<f64>,
    selected: Option<usize>,
}

impl Trend {
    /// At most `most` runs: the latest, unless `selected` would not be among them.
    pub fn around(selected: &RunHeader, listing: &Listing, most: usize) -> Self {
        let at = listing.position(&selected.id).unwrap_or(0);
        let rate = |header: &std::sync::Arc<RunHeader>| {
            // A variant has a line of its own, with the other runs of its name.
            let is_alike =
                header.is_variant == selected.is_variant && (!header.is_variant || header.name == selected.name);
            header
                .summary
                .pass_rate
                .filter(|_| is_alike && are_akin(header, selected) && (header.is_whole() || is_shipped(header)))
        };
        let (newer, rest) = listing.headers.split_at(at);
        let mut rates: Vec<f64> = rest.iter().filter_map(rate).take(most).collect();
        let mut later: Vec<f64> = newer.iter().rev().filter_map(rate).take(most).collect();
        later.truncate(most.saturating_sub(rates.len().min(most / 2 + 1)));
        rates.truncate(most - later.len());
        rates.reverse();
        let selected = rest.first().and_then(rate).and(rates.len().checked_sub(1));
        rates.append(&mut later);
        Self { rates, selected }
    }

    pub fn len(&self) -> usize {
        self.rates.len()
    }

    /// "33% → 83%".
    pub fn span(&self) -> Option<String> {
        let (first, last) = (self.rates.first()?, self.rates[1..].last()?);
        Some(format!("{} → {}", percent(*first), percent(*last)))
    }

    /// Bars that are `height` rows tall at 100%, and `width` cells apart.
    pub fn bars(&self, height: usize, width: usize) -> Rows {
        let cell = |row: usize, (at, rate): (usize, &f64)| {
            let eighths = ((rate * (height * 8) as f64).round() as usize).max(1).saturating_sub(row * 8).min(8);
            let style = if Some(at) == self.selected { ACCENT } else { MUTED };
            Span::styled(EIGHTHS[eighths].repeat((width - 1).max(1)) + if width > 1 { " " } else { "" }, style)
        };
        (0..height).rev().map(|row| self.rates.iter().enumerate().map(|bar| cell(row, bar)).collect()).collect()
    }
}

pub(super) fn overview(run: &Run, causes: &[Cause], room: usize) -> Rows {
    let header = &run.header;
    let mut verdict = Line::from(Span::styled(outcome_counts(&header.summary), theme::of_status(header.status).bold()));
    verdict
        .extend((header.duration_ms > 0).then(|| Span::styled(format!(" in {}", duration(header.duration_ms)), MUTED)));
    let mut rows = hanging(theme::mark(header.status), verdict, room);
    // An import was held to no `min_pass_rate` of the user's.
    let reason = run.verdict().1.filter(|_| header.origin != Origin::Import);
    rows.extend(reason.into_iter().flat_map(|reason| hanging("  ", reason, room)));
    if is_shipped(header) {
        let text =
            "A recording of the example suite on the built-in model. It is here until you have runs of your own.";
        rows.extend(wrap(&Line::styled(text, WARNING), room));
    }
    rows.extend(troubles(causes, room));
    let facts: Vec<_> = participants(header).into_iter().chain(totals(run)).collect();
    let labels = facts.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0);
    rows.extend(facts.into_iter().flat_map(|(label, value)| hanging(column(label, labels, MUTED), value, room)));
    rows.extend(
        header.notes.iter().flat_map(|note| hanging(Span::styled("• ", MUTED), Line::styled(note, MUTED), room)),
    );

    rows
}

/// The largest causes, a row each.
fn troubles(causes: &[Cause], room: usize) -> Rows {
    const MOST: usize = 5;
    let row = |cause: &Cause| {
        let count = Span::styled(format!("{:>4} ", cause.conversations), theme::of_status(cause.status));
        spread(
            &vec![count, Span::raw(&cause.cause), Span::styled(format!("  {}", about_cause(cause)), MUTED)].into(),
            &Line::default(),
            room,
        )
    };
    let more =
        causes.len().checked_sub(MOST + 1).map(|more| Line::styled(format!("     and {} more", more + 1), MUTED));
    causes.iter().take(MOST).map(row).chain(more).collect()
}
