//! A run for a terminal or a log.

use std::fmt::Write;
use std::io;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::Account;
use super::pen::{Pen, indented, labelled};
use super::study::StudyReport;
use super::{Conclusion, Purpose, Subject, comparison, grid, wording};
use crate::compare::Grid;
use crate::record::{Cause, Conversation, Run, RunHeader, Tally};
use crate::suite::Scenario;
use crate::text::{duration, excerpt};
use crate::transcript::{AnswerSource, CriterionScore, Status, ToolCall, Transcript};

const MOST_CAUSES: usize = 10;
const MOST_GRID_ROWS: usize = 100;

/// With `transcripts`, every conversation is shown whole. Otherwise only what went wrong is spelt out.
pub fn report(out: &mut dyn io::Write, subjects: &[Subject<'_>], transcripts: bool, pen: Pen) -> Result<()> {
    for (at, subject) in subjects.iter().enumerate() {
        if at > 0 {
            writeln!(out)?;
        }
        let blamed: String = subject.blamed().into_iter().map(|it| account(&it, pen) + "\n").collect();
        if subject.versus.is_some_and(|versus| versus.purpose == Purpose::Blame) {
            let conclusion = Conclusion {
                reason: subject.conclusion().reason.filter(|_| blamed.is_empty()),
                ..subject.conclusion()
            };
            writeln!(
                out,
                "{}\n\n{blamed}{}",
                pen.bold(&subject.run.header.suite),
                verdict(conclusion, None, pen).trim_end()
            )?;
            continue;
        }
        let is_comparison = subject.versus.is_some_and(|versus| versus.purpose == Purpose::Compare);
        if !is_comparison {
            run(out, subject.run, transcripts, pen)?;
            writeln!(out)?;
        } else if subjects.len() > 1 {
            writeln!(out, "{}", pen.bold(&subject.run.header.suite))?;
        }
        if let Some(versus) = subject.versus {
            writeln!(out, "{}", comparison::text(versus, subject.run, pen))?;
        }
        let counts = (!is_comparison).then(|| wording::outcome_counts(&subject.run.header.summary));
        let aside = subject.aside().map(|aside| verdict(aside, None, pen)).unwrap_or_default();
        write!(out, "{blamed}{aside}{}", verdict(subject.conclusion(), counts, pen))?;
    }
    for (suite, grid) in grid::of(subjects) {
        write!(out, "\n{}", self::grid(suite, &grid, pen))?;
    }
    Ok(())
}

pub fn study(study: &StudyReport, pen: Pen) -> String {
    let accounts = study.accounts.iter().map(|it| account(it, pen) + if it.rows.len() > 1 { "\n" } else { "" });
    let diff = super::comparison::agent_diff(&study.diff, usize::MAX, pen);
    let parts = [diff, accounts.collect(), verdict(study.conclusion.clone(), None, pen)];
    parts.iter().filter(|part| !part.is_empty()).map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn account(&Account { status, ref headline, ref rows }: &Account, pen: Pen) -> String {
    let headline = match status {
        Status::Ungraded => pen.plain(headline),
        _ => format!("{} {}", pen.symbol(status), pen.bold(headline)),
    };
    let rows: String = labelled(rows.clone(), pen).lines().map(|line| format!("    {line}\n")).collect();
    format!("{headline}\n{rows}")
}

pub fn grid(suite: &str, grid: &Grid, pen: Pen) -> String {
    let table = pen.table(&grid::table(suite, grid, MOST_GRID_ROWS), |row, column, cell| {
        let status = [Status::Pass, Status::Fail, Status::Error]
            .into_iter()
            .find(|it| column > 0 && cell.starts_with(it.symbol()));
        if row == 0 {
            pen.bold(cell)
        } else {
            status.map_or_else(|| pen.plain(cell), |status| pen.status(cell, status))
        }
    });
    format!("{table}{}\n", pen.bold(&grid::lead(grid)))
}

fn causes(run: &Run, pen: Pen) -> String {
    let causes = wording::telling_causes(run);
    let row = |cause: &Cause| {
        vec![
            format!("{:>4}", cause.conversations),
            excerpt(&cause.cause, 70),
            excerpt(&wording::about_cause(cause), 120),
        ]
    };
    let table =
        pen.table(&causes.iter().take(MOST_CAUSES).map(row).collect::<Vec<_>>(), |at, column, cell| match column {
            0 => pen.status(cell, causes[at].status),
            1 => pen.plain(cell),
            _ => pen.dim(cell),
        });
    let more =
        causes.len().checked_sub(MOST_CAUSES + 1).map(|more| pen.dim(&format!("      and {} more", more + 1)) + "\n");
    if causes.is_empty() { table } else { format!("{}\n{table}{}\n", pen.bold("Causes"), more.unwrap_or_default()) }
}

/// "FAIL  5/6 passed · why", as a line.
pub fn verdict(conclusion: Conclusion, counts: Option<String>, pen: Pen) -> String {
    let grounds: Vec<String> = counts.into_iter().chain(conclusion.reason).collect();
    format!("{}  {}\n", pen.status(&conclusion.word.to_uppercase(), conclusion.status), pen.plain(&grounds.join(" · ")))
}

fn run(out: &mut dyn io::Write, run: &Run, transcripts: bool, pen: Pen) -> Result<()> {
    let header = &run.header;
    let facts = format!(
        "{} {} · {} · {}",
        header.origin.name(),
        header.id,
        wording::moment(header.started_at),
        duration(header.duration_ms)
    );
    writeln!(
        out,
        "{}  {}\n{}",
        pen.bold(&header.suite),
        pen.dim(&facts),
        labelled(wording::participants(header), pen)
    )?;
    write!(out, "{}", causes(run, pen))?;
    let scenarios = run.suite.scenarios_by_id();
    let groups = run.by_scenario();
    let id_width = groups.keys().map(|id| id.width()).max().unwrap_or(0).min(40);
    for (id, plays) in &groups {
        let tally = Tally::of(plays.iter().copied());
        let figures = [
            (plays.len() > 1).then(|| format!("{}/{}", tally.passed, tally.decided())),
            tally.mean_score().map(|score| format!("score {score:.0}")),
            plays.iter().all(|play| play.played_in.is_some()).then(|| "reused".into()),
            plays
                .iter()
                .filter(|play| play.played_in.is_none())
                .map(|play| play.duration_ms)
                .max()
                .filter(|&ms| ms > 0)
                .map(duration),
            scenarios.get(id).and_then(|scenario| wording::standing(scenario, &tally)),
        ];
        let figures = figures.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let padding = " ".repeat(id_width.saturating_sub(id.width()));
        let line = format!("{} {}{padding}  {}", pen.symbol(tally.status()), pen.plain(id), pen.dim(&figures));
        writeln!(out, "{}", line.trim_end())?;
        if transcripts {
            for play in plays {
                write!(out, "{}", whole_conversation(play, scenarios.get(id).copied(), plays.len() > 1, pen)?)?;
            }
        } else {
            write!(out, "{}", problems(plays, pen))?;
        }
    }
    write!(out, "\n{}", labelled(wording::totals(run), pen))?;
    Ok(header.notes.iter().try_for_each(|note| writeln!(out, "{}", pen.dim(note)))?)
}

/// A list of runs. `baselines` are run ids.
pub fn runs(headers: &[RunHeader], baselines: &[&str], is_playing: impl Fn(&str) -> bool, pen: Pen) -> String {
    let row = |header: &RunHeader| {
        let summary = &header.summary;
        let marks = [
            (header.status == Status::Incomplete && is_playing(&header.id)).then_some("playing"),
            baselines.contains(&header.id.as_str()).then_some("baseline"),
            (header.origin != Default::default()).then_some(header.origin.name()),
            header.is_partial().then_some("partial"),
            header.is_variant.then_some("variant"),
        ];
        vec![
            header.id.clone(),
            wording::moment(header.started_at),
            excerpt(&header.suite, 24),
            format!("{} {}", header.status.symbol(), header.status.name()),
            wording::outcome_counts(summary),
            summary.mean_score.map(|score| format!("{score:.0}")).unwrap_or_default(),
            excerpt(&header.agent, 40),
            header.agent_version.clone(),
            excerpt(&header.name, 60),
            marks.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    let titles = ["RUN", "STARTED", "SUITE", "STATUS", "CONVERSATIONS", "SCORE", "AGENT", "VERSION", "NAME", ""]
        .map(String::from)
        .to_vec();
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(headers.iter().map(row)).collect();
    pen.table(&rows, |row, column, cell| match (row, column) {
        (0, _) => pen.dim(cell),
        (_, 3) => pen.status(cell, headers[row - 1].status),
        _ => pen.plain(cell),
    })
}

/// Each distinct thing that went wrong in a scenario's plays, once.
fn problems(plays: &[&Conversation], pen: Pen) -> String {
    const MOST: usize = 6;
    let mut out = String::new();
    let found = wording::problems(plays);
    for ((name, reason), times) in found.iter().take(MOST) {
        let times = if *times > 1 { format!(" (×{times})") } else { String::new() };
        let _ = writeln!(out, "    {} {}{}", pen.dim(&format!("{name}:")), indented(reason, 6, pen), pen.dim(&times));
    }
    let remarks = plays
        .iter()
        .flat_map(|play| &play.outcome.checks)
        .filter(|check| ["turns", "caller"].contains(&check.name.as_str()));
    for remark in remarks.map(|check| &check.reason).collect::<indexmap::IndexSet<_>>() {
        let _ = writeln!(out, "    {}", pen.dim(remark));
    }
    for remark in plays.iter().flat_map(|play| wording::remarks(play)).take(MOST) {
        let _ = writeln!(out, "    ✎ {}", indented(&remark, 6, pen));
    }
    if found.len() > MOST {
        let _ = writeln!(out, "    {}", pen.dim(&format!("and {} more", found.len() - MOST)));
    }
    out
}

pub(super) fn whole_conversation(
    play: &Conversation,
    scenario: Option<&Scenario>,
    numbered: bool,
    pen: Pen,
) -> Result<String> {
    let mut out = String::new();
    let outcome = &play.outcome;
    if numbered {
        let _ = writeln!(out, "  {} {}", pen.symbol(outcome.status), pen.dim(&format!("repeat {}", play.key.repeat)));
    }
    let customer = scenario.and_then(|scenario| scenario.persona.as_ref()).map_or("User", |persona| &persona.name);
    let transcript = play.read_transcript()?;
    dialogue(&mut out, &transcript, customer, pen);
    for (index, goal) in scenario.iter().flat_map(|scenario| &scenario.goals).enumerate() {
        let raised = transcript.turn_of_goal(goal).map_or("not raised".into(), |turn| format!("turn {}", turn + 1));
        let _ = writeln!(out, "    {}", pen.dim(&format!("goal {}: {} ({raised})", index + 1, excerpt(goal, 200))));
    }
    for check in &outcome.checks {
        let _ = writeln!(
            out,
            "    {} {} {}",
            pen.symbol(check.status),
            pen.dim(&format!("{}:", check.name)),
            indented(&check.reason, 6, pen)
        );
    }
    if let Some(judgement) = &outcome.judgement {
        judgement.criteria.iter().for_each(|scored| criterion(&mut out, scored, judgement.threshold, pen));
    }
    if let Some(fault) = &outcome.error {
        let name = format!("{} error:", fault.origin.name());
        let _ =
            writeln!(out, "    {} {} {}", pen.symbol(Status::Error), pen.dim(&name), indented(&fault.message, 6, pen));
        for (answer, number) in fault.unusable_answers.iter().zip(1..) {
            let title = pen.dim(&format!("answer {number} ({}):", answer.problem));
            let _ = writeln!(out, "      {title}\n        {}", indented(&answer.text, 8, pen));
        }
    }
    for mark in wording::marks(play) {
        let _ = writeln!(out, "    ✎ {}", indented(&mark, 6, pen));
    }
    Ok(out + "\n")
}

fn dialogue(out: &mut String, transcript: &Transcript, customer: &str, pen: Pen) {
    let customer = excerpt(customer, 16);
    let width = customer.width().max("Agent".len());
    let mut say = |who: &str, words: String| {
        let _ = writeln!(out, "    {}{}  {words}", pen.bold(who), " ".repeat(width - who.width()));
    };
    for (turn, number) in transcript.turns.iter().zip(1..) {
        if transcript.turns.len() > 3 {
            say("", pen.dim(&format!("turn {number}")));
        }
        if !turn.user.is_empty() {
            say(&customer, indented(&turn.user, width + 6, pen));
        }
        for step in &turn.steps {
            step.stderr.lines().for_each(|line| say("", pen.dim(&format!("stderr: {line}"))));
            let asides = step.asides.iter().flat_map(|aside| aside.lines());
            asides.for_each(|line| say("", pen.dim(&format!("aside: {line}"))));
            for source in &step.sources {
                say("", pen.dim(&format!("source: {}", excerpt(&source.to_string(), 200))));
            }
            if !step.text.trim().is_empty() {
                say("Agent", indented(step.text.trim(), width + 6, pen));
            }
            step.calls.iter().for_each(|call| say("", pen.dim(&call_line(call))));
        }
    }
    if let Some(ending) = transcript.ending {
        say("", pen.dim(&format!("({})", ending.describe())));
    }
}

fn call_line(call: &ToolCall) -> String {
    let answer = call.answer.as_ref().map_or_else(String::new, |answer| {
        let source = if answer.source == AnswerSource::Recorded {
            String::new()
        } else {
            format!(" ({})", answer.source.name())
        };
        format!(" → {}{source}", excerpt(&answer.content(), 200))
    });
    format!("⚙ {} {}{answer}", excerpt(&call.name, 64), excerpt(&call.args_text(), 200))
}

fn criterion(out: &mut String, scored: &CriterionScore, threshold: f64, pen: Pen) {
    let votes: Vec<String> = scored.votes.iter().map(f64::to_string).collect();
    let votes = if votes.is_empty() { String::new() } else { format!(" (votes {})", votes.join(", ")) };
    let title = pen.dim(&format!("{} {}{votes}:", scored.label, scored.shown_score()));
    let _ =
        writeln!(out, "    {} {title} {}", pen.symbol(scored.status(threshold)), indented(&scored.reasoning, 6, pen));
    if let Some(rule) = &scored.rule {
        let _ = writeln!(
            out,
            "      {} {}",
            indented(&format!("Rule: {}", rule.text), 8, pen),
            pen.dim(&format!("({})", rule.place()))
        );
    }
    for quote in &scored.evidence {
        let place =
            if quote.verified { format!("turn {}", quote.turn + 1) } else { "not found in the transcript".into() };
        let _ = writeln!(out, "      {}", pen.dim(&format!("\"{}\" {place}", excerpt(&quote.quote, 200))));
    }
}
