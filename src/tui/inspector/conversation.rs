//! A transcript as rows: who said what, with tool calls inline and each turn's cost under it.

use indexmap::IndexSet;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Subject;
use crate::text::{duration, excerpt};
use crate::transcript::{Activity, AnswerSource, Ending, Outcome, Speaker, Status, Step, ToolCall, Turn};
use crate::tui::theme::{self, ACCENT, BAD, HEADING, MUTED, STRONG, TOOL, WARNING};
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::wrap::{Rows, clip, hanging, labelled, spread, width, wrap};
use crate::tui::widgets::{markdown, values};

/// The width of the column of names.
const NAMES: usize = 7;

/// A speaker's first name, as wide as the column of names.
pub fn name(who: &str, style: Style) -> Span<'static> {
    let who = clip(&Line::from(who.split_whitespace().next().unwrap_or_default()), NAMES - 1).to_string();
    Span::styled(format!("{who}{}", " ".repeat(NAMES.saturating_sub(width(&who)))), style)
}

fn speaker<'a>(subject: &'a Subject, turn: &Turn) -> &'a str {
    match (turn.speaker, &subject.scenario.persona) {
        (Speaker::Person, _) => "You",
        (_, Some(persona)) => &persona.name,
        (Speaker::Caller, None) => "Caller",
        _ => "User",
    }
}

/// One turn as plain text.
pub(super) fn text_of(subject: &Subject, index: usize) -> String {
    let turn = &subject.transcript.turns[index];
    format!("{}: {}\nAgent: {}", speaker(subject, turn), turn.user, turn.reply())
}

pub(super) fn fill(pager: &mut Pager, subject: &Subject, spinner: &'static str) {
    let turns = &subject.transcript.turns;
    for (index, turn) in turns.iter().enumerate() {
        let item = Some(index);
        if !turn.user.is_empty() {
            let (who, style) = (speaker(subject, turn), if turn.speaker == Speaker::History { MUTED } else { HEADING });
            pager.add(item, (who, &turn.user), |room| hanging(name(who, style), Span::raw(turn.user.trim()), room));
        }
        for goal in &turn.goals {
            pager.add(item, ("goal", goal), |room| {
                hanging(name("", MUTED), Span::styled(format!("◆ {goal}"), MUTED), room)
            });
        }
        let mut is_first = true;
        turn.steps.iter().for_each(|step| add_step(pager, item, step, &mut is_first));
        let is_answering = matches!(subject.activity, Some(Activity::Agent | Activity::Waiting { .. }));
        if index + 1 < turns.len() || !is_answering {
            let failed = subject.outcome().into_iter().flat_map(|outcome| &outcome.checks);
            let failed = failed.filter(|check| check.turn == item && check.status == Status::Fail).count();
            let content = (turn.latency_ms, turn.usage().tokens(), failed);
            pager.add(item, content, |room| vec![footnote(index, turn, failed, room)]);
        }
    }
    let last = turns.len().checked_sub(1);
    if let Some(activity) = &subject.activity {
        let doing = doing(activity, subject);
        pager.add(last, (spinner, &doing), |room| {
            hanging(
                Span::styled(format!("{spinner:>0$} ", NAMES - 1), ACCENT),
                Line::styled(doing.clone(), MUTED),
                room,
            )
        });
    }
    if let Some(outcome) = subject.outcome() {
        pager.add(last, (outcome.status, outcome.headline()), |room| verdict(outcome, subject.transcript.ending, room));
    }
    pager.add(last, &subject.afterword, |room| subject.afterword.iter().flat_map(|line| wrap(line, room)).collect());
}

fn add_step(pager: &mut Pager, item: Option<usize>, step: &Step, is_first: &mut bool) {
    let mut label = || match std::mem::take(is_first) {
        true => name("Agent", if step.frozen { MUTED } else { STRONG }),
        false => name("", MUTED),
    };
    if !step.stderr.is_empty() {
        pager.add(item, ("stderr", &step.stderr), |room| {
            hanging(name("stderr", MUTED), Span::styled(step.stderr.as_str(), MUTED), room)
        });
    }
    for source in &step.sources {
        let source = values::brief(source, 300);
        pager.add(item, ("source", &source), |room| hanging(name("source", MUTED), Span::styled(&source, MUTED), room));
    }
    for thought in step.reasoning.split("\n\n").map(str::trim).filter(|thought| !thought.is_empty()) {
        let label = label();
        pager.add(item, ("thought", thought, label.clone()), |room| {
            hanging(label, Span::styled(thought, MUTED.italic()), room)
        });
    }
    for (position, piece) in markdown::pieces(&step.text).into_iter().enumerate() {
        let label = label();
        pager.add(item, (piece, label.clone()), |room| {
            let gap = (position > 0).then(Line::default);
            gap.into_iter().chain(labelled(label, markdown::render(piece, room.saturating_sub(NAMES)))).collect()
        });
    }
    for call in &step.calls {
        let label = label();
        pager.add(item, (&call.id, &call.name, call.answer.is_some(), label.clone()), |room| {
            labelled(label, vec![call_summary(call, room)])
        });
    }
}

/// "⚙ lookup_order A-1 → status: shipped", to be cut to `room` when it is drawn.
pub fn call_summary(call: &ToolCall, room: usize) -> Line<'static> {
    let arguments = match call.args.as_object() {
        Some(fields) => fields.values().take(6).map(|value| values::brief(value, 40)).collect::<Vec<_>>().join(", "),
        None => values::brief(&call.args, 40),
    };
    let mut line = Line::from(Span::styled(format!("⚙ {}", excerpt(&call.name, 60)), TOOL));
    line.extend((!arguments.is_empty()).then(|| Span::raw(format!(" {arguments}"))));
    line.extend(call.answer.as_ref().map(|answer| {
        let result = values::brief(&answer.result, room);
        let bare = result.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(&result);
        match answer.source {
            AnswerSource::Unanswered => Span::styled(" ! no mock", WARNING),
            AnswerSource::Rejected => Span::styled(" ✗ rejected", BAD),
            _ => Span::styled(format!(" → {bare}"), MUTED),
        }
    }));
    line
}

fn footnote(index: usize, turn: &Turn, failed: usize, room: usize) -> Line<'static> {
    let is_given = !turn.steps.is_empty() && turn.live_steps().next().is_none();
    let tokens = turn.usage().tokens();
    let facts = [
        Some(format!("turn {}", index + 1)),
        is_given.then(|| "history".into()),
        (turn.latency_ms > 0).then(|| duration(turn.latency_ms)),
        (tokens > 0).then(|| format!("{tokens} tok")),
    ];
    let flag = if failed > 0 && room >= 44 {
        format!("✗ {} · ", crate::text::count(failed, "check"))
    } else {
        String::new()
    };
    let facts = Span::styled(facts.into_iter().flatten().collect::<Vec<_>>().join(" · "), MUTED);
    spread(&Line::default(), &Line::from(vec![Span::styled(flag, BAD), facts]), room)
}

fn doing(activity: &Activity, subject: &Subject) -> String {
    match activity {
        Activity::Agent => "the agent is answering".into(),
        Activity::Judge => "the judge is reading".into(),
        Activity::Waiting { reason, ms } => format!("waiting {}: {}", duration(*ms), excerpt(reason, 300)),
        Activity::Caller => {
            format!("{} is writing", subject.scenario.persona.as_ref().map_or("the caller", |persona| &persona.name))
        }
    }
}

pub fn verdict(outcome: &Outcome, ending: Option<Ending>, room: usize) -> Rows {
    let word = match (outcome.status, &outcome.error) {
        (Status::Pass, _) => "Passed".into(),
        (Status::Fail, _) => "Failed".into(),
        (Status::Error, Some(fault)) => format!("Error ({})", fault.origin.name()),
        _ => "Not graded".into(),
    };
    let mut line = Line::from(Span::styled(word, theme::of_status(outcome.status).bold()));
    match (outcome.headline(), ending.filter(|ending| *ending != Ending::ScriptDone)) {
        _ if outcome.status == Status::Fail => line.push_span(what_failed(outcome)),
        (Some(why), _) => line.push_span(format!(": {}", excerpt(why, 1000))),
        (None, Some(ending)) => line.push_span(Span::styled(format!(" · {}", ending.describe()), MUTED)),
        (None, None) => {}
    }
    hanging(theme::mark(outcome.status), line, room)
}

/// By name only, since the Scores pane has the reasons.
fn what_failed(outcome: &Outcome) -> String {
    let checks = outcome.checks.iter().filter(|check| check.status == Status::Fail).map(|check| check.name.as_str());
    let judged = outcome.judgement.iter().filter(|judged| !judged.passed);
    let criteria = judged.flat_map(|all| all.missed());
    let names: IndexSet<&str> = checks.chain(criteria.map(|criterion| criterion.label.as_str())).collect();
    names.iter().enumerate().map(|(index, name)| format!("{} {name}", if index == 0 { ":" } else { "," })).collect()
}
