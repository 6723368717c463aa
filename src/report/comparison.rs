//! A comparison for a terminal or a log.

use std::fmt::Write;

use super::pen::{Pen, indented, labelled};
use super::{Purpose, Versus, wording};
use crate::compare::{AgentDiff, Change, LineKind, ScenarioRow, Span};
use crate::record::Run;
use crate::suite::AgentKind;
use crate::text::{count, excerpt};
use crate::transcript::Status;

const MOST_ROWS: usize = 100;
const MOST_FAILURES: usize = 10;
const MOST_DIFF_LINES: usize = 40;

/// Everything but the verdict.
pub(super) fn text(versus: Versus<'_>, new: &Run, pen: Pen) -> String {
    let comparison = versus.comparison;
    let mut facts = vec![("Old", wording::contender(&comparison.old)), ("New", wording::contender(&comparison.new))];
    facts.extend(wording::changes(comparison));
    let mut blocks = vec![labelled(facts, pen), agent_diff(&agents(versus.old, new), MOST_DIFF_LINES, pen)];

    let news: Vec<&ScenarioRow> = comparison.scenarios.iter().filter(|row| wording::is_news(row)).collect();
    let shown = &news[..news.len().min(MOST_ROWS)];
    let cells = |row: &&ScenarioRow| {
        let title = format!("{} {}", row.change.symbol(), excerpt(&row.id, 60));
        vec![title, row.change.name().into(), wording::passes(&row.old, &row.new), wording::row_facts(row)]
    };
    let table = pen.table(&shown.iter().map(cells).collect::<Vec<_>>(), |at, column, cell| match column {
        0 | 1 => pen.status(cell, shown[at].status()),
        2 => pen.plain(cell),
        _ => pen.dim(cell),
    });
    let mut rows = String::new();
    for (row, line) in shown.iter().zip(table.lines()) {
        let _ = writeln!(rows, "{line}");
        // A report of the run has said why already.
        let is_untold = versus.purpose == Purpose::Compare && row.change <= Change::FailsOnBoth;
        let problem = row.problem.iter().filter(|_| is_untold).map(|why| excerpt(why, 300));
        let criteria = Some(wording::moved_criteria(row).join(" · ")).filter(|moved| !moved.is_empty());
        for detail in problem.chain(criteria) {
            let _ = writeln!(rows, "    {}", indented(&detail, 4, pen));
        }
    }
    let more = (news.len() > shown.len())
        .then(|| format!("and {} more; the HTML report lists them", news.len() - shown.len()));
    let dim = |line: String| pen.dim(&line) + "\n";
    rows.extend(more.into_iter().chain(wording::the_rest(comparison)).map(dim));
    let moved = comparison.failures.iter().filter(|count| count.rise() != 0.0).take(MOST_FAILURES);
    let moved: Vec<_> = moved.map(|count| vec![excerpt(&count.cause, 70), wording::failure_shift(count)]).collect();
    let table = pen.table(&moved, |_, _, cell| pen.plain(cell));
    blocks.push(if moved.is_empty() {
        table
    } else {
        format!("{}\n{table}", pen.bold("Conversations that fail each"))
    });
    blocks.extend([rows, wording::comparison_notes(comparison).into_iter().map(dim).collect()]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// Nothing is known of the agent behind an import, so it differs from none.
pub fn agents(old: &Run, new: &Run) -> AgentDiff {
    let [old, new] = [old, new].map(|run| &run.suite.agent);
    if old.kind == AgentKind::Unknown || new.kind == AgentKind::Unknown {
        AgentDiff::default()
    } else {
        AgentDiff::of(old, new)
    }
}

/// The settings and then the prompt as lines of a unified diff.
pub fn diff_lines(diff: &AgentDiff) -> Vec<(LineKind, Vec<Span>)> {
    let mut lines = Vec::new();
    for setting in &diff.settings {
        for (kind, spans) in [(LineKind::Removed, &setting.value.old), (LineKind::Added, &setting.value.new)] {
            let name = Span { text: format!("{}: ", setting.name), changed: false };
            let one_line = spans.iter().map(|span| Span { text: span.text.replace('\n', " "), ..*span });
            lines.extend((!spans.is_empty()).then(|| (kind, [name].into_iter().chain(one_line).collect())));
        }
    }
    lines.extend(diff.prompt.iter().map(|line| (line.kind, line.spans.clone())));
    lines
}

pub fn agent_diff(diff: &AgentDiff, most_lines: usize, pen: Pen) -> String {
    let lines = diff_lines(diff);
    let mut out =
        if lines.is_empty() { String::new() } else { pen.bold(&format!("Changed: {}", diff.summary())) + "\n" };
    for (kind, spans) in lines.iter().take(most_lines) {
        let paint = |text: &str| match kind {
            LineKind::Removed => pen.status(text, Status::Fail),
            LineKind::Added => pen.status(text, Status::Pass),
            LineKind::Same | LineKind::Gap => pen.dim(text),
        };
        let is_partly_changed = spans.iter().any(|span| !span.changed);
        let words = spans
            .iter()
            .map(|span| if span.changed && is_partly_changed { pen.reversed(&span.text) } else { paint(&span.text) });
        let _ = writeln!(out, "{} {}", paint(kind.sign()), words.collect::<String>());
    }
    if lines.len() > most_lines {
        let more = count(lines.len() - most_lines, "more line");
        let _ = writeln!(out, "{}", pen.dim(&format!("… {more}; `etude versions diff` shows all")));
    }
    out
}

pub fn joined(spans: &[Span]) -> String {
    spans.iter().map(|span| span.text.as_str()).collect()
}
