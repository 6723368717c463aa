//! The Tools pane: the calls that were expected, against those that were made and what answered them.

use indexmap::IndexMap;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use serde_json::Value;

use super::Subject;
use crate::compare::leaves;
use crate::grade::{Pairing, PlacedCall, placed_calls};
use crate::suite::{Check, CheckKind, Checks, ExpectedCall, Trajectory, TrajectoryMode};
use crate::text::count;
use crate::transcript::{AnswerSource, Status, ToolCall};
use crate::tui::canvas::{Border, Canvas};
use crate::tui::overlay::Page;
use crate::tui::theme::{self, BAD, MUTED, TOOL, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::values::{brief, in_full, preview};
use crate::tui::widgets::wrap::{Rows, hanging, labelled, spread, wrap};

/// The most rows that arguments or a result take here. The viewer shows the rest.
const PREVIEW_ROWS: usize = 7;

#[derive(Default)]
pub(super) struct Tools {
    pub pager: Pager,
    /// The turn of each call.
    turns: Vec<usize>,
}

fn calls(subject: &Subject) -> impl Iterator<Item = (usize, &ToolCall)> {
    subject.transcript.turns.iter().enumerate().flat_map(|(index, turn)| turn.calls().map(move |call| (index, call)))
}

impl Tools {
    pub fn turn(&self) -> Option<usize> {
        self.turns.get(self.pager.cursor).copied()
    }

    /// The selected call in full: its result, or the rule that would give it one, and then its arguments.
    pub fn pages(&self, subject: &Subject) -> Option<Vec<Page>> {
        let (_, call) = calls(subject).nth(self.pager.cursor)?;
        let page = |what: &str, text| Page { title: format!("{} · {what}", call.name), text };
        let answer = call.answer.as_ref().map(|answer| match &answer.suggested_rule {
            Some(rule) => page("a rule for its mock", rule.clone()),
            None => page("result", in_full(&answer.result)),
        });
        Some(answer.into_iter().chain([page("arguments", in_full(&call.args))]).collect())
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, subject: &Subject, focus: Pane) {
        self.turns = calls(subject).map(|(turn, _)| turn).collect();
        let note = if self.turns.is_empty() { String::new() } else { count(self.turns.len(), "call") };
        self.pager.begin(canvas.pane(area, Border::new(Pane::Tools, focus, "Tools").note(note)));
        let answered = calls(subject).filter(|(_, call)| call.answer.is_some()).count();
        let progress = (self.turns.len(), answered, subject.transcript.turns.len(), subject.result.is_some());
        self.pager.add(None, progress, |room| {
            let mut rows = expectations(subject, room);
            if self.turns.is_empty() {
                let why = match subject.result {
                    _ if subject.transcript.hides_calls() => "The agent reports no calls.",
                    Some(_) => "The agent called no tool.",
                    None => "No calls yet.",
                };
                rows.push(Line::styled(why, MUTED));
            }
            rows
        });
        for (index, (turn, call)) in calls(subject).enumerate() {
            self.pager.add(Some(index), (&call.id, &call.name, call.answer.is_some()), |room| {
                call_rows(turn, call, &|name| state_before(subject, index, name), room)
            });
        }
        self.pager.draw(canvas, focus == Pane::Tools, false);
    }
}

/// The value that a variable of the state had before the call with this index.
fn state_before<'a>(subject: &'a Subject, index: usize, name: &str) -> Option<&'a Value> {
    let earlier = calls(subject).take(index).filter_map(|(_, call)| call.answer.as_ref()?.state_changes.get(name));
    earlier.last().or(subject.scenario.state.get(name))
}

/// Each value that differs, by its path: "orders.A-1.status: shipped → cancelled".
fn changes(name: &str, before: Option<&Value>, after: &Value, room: usize) -> Vec<String> {
    let [old, new] = [before, Some(after)].map(|value| {
        let mut found = Vec::new();
        value.into_iter().for_each(|value| leaves(name, value, &mut found));
        found.into_iter().collect::<IndexMap<String, Value>>()
    });
    let changed =
        new.iter().filter(|(path, value)| old.get(*path) != Some(value)).map(|(path, value)| match old.get(path) {
            Some(was) => format!("{path}: {} → {}", brief(was, room), brief(value, room)),
            None => format!("{path} = {}", brief(value, room)),
        });
    let gone =
        old.keys().filter(|path| !new.contains_key(*path) && *path != name).map(|path| format!("{path} is gone"));
    changed.chain(gone).collect()
}

fn call_rows<'a>(turn: usize, call: &ToolCall, before: &dyn Fn(&str) -> Option<&'a Value>, room: usize) -> Rows {
    let source = call.answer.as_ref().map_or(Span::styled("waiting", MUTED), |answer| match answer.source {
        AnswerSource::Live => Span::styled("live", WARNING.bold()),
        AnswerSource::Unanswered => Span::styled("no mock", WARNING),
        AnswerSource::Invented => Span::styled("invented", WARNING),
        AnswerSource::Rejected => Span::styled("rejected", BAD),
        other => Span::styled(other.name(), MUTED),
    });
    let mut right = Line::from(source);
    right.extend((room > call.name.len() + 22).then(|| Span::styled(format!(" · turn {}", turn + 1), MUTED)));
    let mut rows = vec![spread(&Line::styled(format!("⚙ {}", call.name), TOOL.bold()), &right, room)];
    if call.args.as_object().is_none_or(|fields| !fields.is_empty()) {
        rows.extend(labelled("  ".into(), preview(&call.args, room.saturating_sub(2), PREVIEW_ROWS)));
    }
    let Some(answer) = &call.answer else { return rows };
    let arrow = if answer.is_error { Span::styled("  ✗ ", BAD) } else { Span::styled("  → ", TOOL) };
    rows.extend(labelled(arrow, preview(&answer.result, room.saturating_sub(4), PREVIEW_ROWS)));
    let changed: Vec<String> =
        answer.state_changes.iter().flat_map(|(name, value)| changes(name, before(name), value, room)).collect();
    let more = changed.len().checked_sub(PREVIEW_ROWS + 1).map(|more| format!("{} more", more + 1));
    for change in changed.into_iter().take(PREVIEW_ROWS).chain(more) {
        rows.extend(hanging(Span::styled("  sets ", WARNING), change, room));
    }
    if let Some(rule) = &answer.suggested_rule {
        rows.extend(hanging(Span::styled("  add to its mock: ", WARNING), "", room));
        rows.extend(hanging("  ", crate::text::excerpt(rule, 400), room));
    }
    rows
}

/// Each call that the scenario and its turns ask for, and whether it came.
fn expectations(subject: &Subject, room: usize) -> Rows {
    let (scenario, turns) = (&subject.scenario, &subject.transcript.turns);
    let mut rows = expected_by(&scenario.checks, "", &placed_calls(turns, 0, &subject.agent), subject, room);
    for (scripted, index) in scenario.turns.iter().zip(scenario.history.len()..) {
        let calls = placed_calls(turns.get(index..=index).unwrap_or_default(), index, &subject.agent);
        rows.extend(expected_by(&scripted.checks, &format!(" in turn {}", index + 1), &calls, subject, room));
    }
    if !rows.is_empty() {
        rows.push(Line::default());
    }
    rows
}

fn expected_by(checks: &Checks, scope: &str, calls: &[PlacedCall], subject: &Subject, room: usize) -> Rows {
    let mut rows = Rows::new();
    if checks.iter().any(|check| check.kind() == CheckKind::ExpectedToolCalls) {
        rows.push(Line::styled(format!("Expected{scope}"), MUTED));
    }
    // Calls that cannot be seen are not missing.
    let is_over = subject.result.is_some() && !subject.transcript.hides_calls();
    for check in checks.iter() {
        let trajectory = match check {
            Check::ExpectedToolCalls(call) => {
                &Trajectory { mode: TrajectoryMode::Superset, calls: vec![call.clone()], ..Trajectory::default() }
            }
            Check::Trajectory(trajectory) => {
                rows.extend(wrap(&Line::styled(format!("Trajectory{scope}, {}", trajectory.mode.name()), MUTED), room));
                trajectory
            }
            _ => continue,
        };
        rows.extend(paired(&Pairing::of(trajectory, calls, &subject.agent), is_over, room));
    }
    rows
}

fn paired(pairing: &Pairing, is_over: bool, room: usize) -> Rows {
    let row = |status: Status, what: Vec<Span<'static>>, found: &str| {
        let left = Line::from_iter([theme::mark(status)].into_iter().chain(what));
        spread(&left, &Line::styled(found, if status == Status::Fail { BAD } else { MUTED }), room)
    };
    let described = |call: &ExpectedCall| {
        let arguments = call.args.iter().flatten().map(|(_, value)| format!(" {}", brief(value, 40)));
        vec![Span::raw(call.name.clone()), Span::styled(arguments.collect::<String>(), MUTED)]
    };
    let expected = pairing.expected.iter().zip(&pairing.partners).map(|(call, partner)| match partner {
        Some(made) => row(Status::Pass, described(call), &format!("turn {}", pairing.made[*made].turn + 1)),
        None if !is_over => row(Status::Ungraded, described(call), ""),
        None if pairing.mode == TrajectoryMode::Subset => row(Status::Ungraded, described(call), "not called"),
        None if pairing.made.iter().any(|made| made.call.name == call.name) => {
            row(Status::Fail, described(call), "no call fits")
        }
        None => row(Status::Fail, described(call), "never called"),
    });

    let extras = pairing.extras().into_iter().filter(|_| !pairing.mode.allows_extras());
    expected
        .chain(extras.map(|extra| row(Status::Fail, vec![extra.call.name.clone().into()], "not expected")))
        .collect()
}
