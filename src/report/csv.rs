//! One row for each conversation, for a spreadsheet.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;

use super::Subject;
use crate::record::Conversation;
use crate::text::printable;
use crate::transcript::{Status, Transcript, Turn};

const COLUMNS: [&str; 20] = [
    "run_id",
    "suite",
    "agent",
    "scenario_id",
    "repeat",
    "status",
    "score",
    "reason",
    "failed_checks",
    "change",
    "first_message",
    "last_reply",
    "tool_calls",
    "turns",
    "duration_ms",
    "tokens",
    "cost_cents",
    "label",
    "note",
    "conversation",
];

/// Excel holds 32,767 UTF-16 units in a cell, and spills the rest into rows of their own.
const LONGEST_CELL: usize = 32_000;

pub fn report(out: &mut dyn Write, subjects: &[Subject<'_>]) -> Result<()> {
    // With every cell in quotes, none is split by a spreadsheet that expects semicolons.
    let mut out = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    out.write_record(COLUMNS)?;
    for Subject { run, versus } in subjects {
        let rows = versus.iter().flat_map(|versus| &versus.comparison.scenarios);
        let changes: HashMap<&str, &str> = rows.map(|row| (row.id.as_str(), row.change.name())).collect();
        for played in &run.conversations {
            let Conversation { key, outcome, .. } = played;
            let (transcript, spent) = (played.read_transcript()?, played.spend.total());
            let live = || transcript.turns.iter().filter(|turn| turn.live_steps().next().is_some());
            let failed = outcome.checks.iter().filter(|check| check.status == Status::Fail);
            let calls = live().flat_map(Turn::live_steps).flat_map(|step| &step.calls);
            let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
            let cells: [String; COLUMNS.len()] = [
                run.header.id.clone(),
                run.header.suite.clone(),
                if run.header.name.is_empty() { &run.header.agent } else { &run.header.name }.clone(),
                key.scenario_id.clone(),
                key.repeat.to_string(),
                outcome.status.name().into(),
                number(outcome.score()),
                outcome.headline().unwrap_or_default().into(),
                failed.map(|check| check.reason.as_str()).collect::<Vec<_>>().join("\n"),
                changes.get(key.scenario_id.as_str()).copied().unwrap_or_default().into(),
                live().map(|turn| &turn.user).find(|user| !user.is_empty()).cloned().unwrap_or_default(),
                live().map(Turn::reply).rfind(|reply| !reply.is_empty()).unwrap_or_default(),
                calls.map(|call| format!("{} {}", call.name, call.args)).collect::<Vec<_>>().join("\n"),
                played.latencies_ms.len().to_string(),
                played.duration_ms.to_string(),
                spent.tokens().to_string(),
                number(spent.cost_cents),
                played.label.map(|passed| Status::of(passed).name()).unwrap_or_default().into(),
                played.review.note.clone(),
                words_of(&transcript),
            ];
            out.write_record(cells.iter().map(|text| cell(text).into_owned()))?;
        }
    }
    Ok(out.flush()?)
}

fn words_of(transcript: &Transcript) -> String {
    let lines = transcript.turns.iter().flat_map(|turn| [("User", turn.user.clone()), ("Agent", turn.reply())]);
    let lines = lines.filter(|(_, words)| !words.is_empty()).map(|(speaker, words)| format!("{speaker}: {words}"));
    lines.collect::<Vec<_>>().join("\n")
}

/// A spreadsheet takes text for a formula by its first sign, and an apostrophe before that keeps it text.
fn cell(text: &str) -> Cow<'_, str> {
    let mut text = printable(text);
    let mut units = 0;
    if let Some((end, _)) = text.char_indices().find(|(_, c)| {
        units += c.len_utf16();
        units > LONGEST_CELL
    }) {
        text = format!("{}…", &text[..end]).into();
    }
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}").into() } else { text }
}
