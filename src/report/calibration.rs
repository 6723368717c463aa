//! A judge's verdicts beside the right ones.

use super::pen::{Pen, labelled};
use super::wording;
use crate::record::{Conversation, Run};
use crate::text::excerpt;
use crate::transcript::Status;

pub fn text(run: &Run, pen: Pen) -> String {
    let agreement = |played: &Conversation| match played.outcome.status.passed() {
        Some(verdict) => Status::of(Some(verdict) == played.label),
        None => Status::Error,
    };
    let row = |played: &Conversation| {
        let outcome = &played.outcome;
        let why = outcome.headline().or(outcome.judgement.as_ref().map(|judgement| judgement.reasoning.as_str()));
        vec![
            agreement(played).symbol().into(),
            played.key.scenario_id.clone(),
            Status::of(played.label == Some(true)).name().into(),
            outcome.status.name().into(),
            outcome.score().map(|score| format!("{score:.0}")).unwrap_or_default(),
            why.filter(|_| agreement(played) != Status::Pass).map(|why| excerpt(why, 160)).unwrap_or_default(),
        ]
    };
    let titles = ["", "CONVERSATION", "LABEL", "JUDGE", "SCORE", ""].map(String::from).to_vec();
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(run.conversations.iter().map(row)).collect();
    let table = pen.table(&rows, |row, column, cell| match (row, column) {
        (0, _) | (_, 5) => pen.dim(cell),
        (_, 0) => pen.status(cell, agreement(&run.conversations[row - 1])),
        _ => pen.plain(cell),
    });
    let facts = wording::participants(&run.header).into_iter().chain(wording::totals(run));
    let mut facts: Vec<_> = facts.filter(|(label, _)| matches!(*label, "Judge" | "Labels" | "Cost")).collect();
    facts.push(("Run", run.header.id.clone()));
    facts.extend(run.header.stopped.clone().map(|why| ("Stopped", why)));
    format!("{table}\n{}{}\n", labelled(facts, pen), pen.dim(&run.header.notes[0]))
}
