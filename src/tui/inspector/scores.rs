//! The Scores pane: the checks, and the judge's score, reasoning and quotes for each criterion. Failures come first.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Subject;
use crate::report::wording::marks;
use crate::suite::Scenario;
use crate::text::excerpt;
use crate::transcript::{CheckResult, CriterionScore, Fault, Outcome, Quote, Status, UnusableAnswer};
use crate::tui::canvas::{Border, Canvas};
use crate::tui::theme::{self, ACCENT, BAD, MUTED, PLAIN, STRONG, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::bar;
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::wrap::{Rows, dotted, hanging, spread, wrap};

#[derive(Default)]
pub(super) struct Scores {
    pub pager: Pager,
    entries: Vec<Entry>,
}

enum Entry {
    Error(Fault),
    /// With the number of its try.
    Unusable(UnusableAnswer, usize),
    Check(CheckResult),
    Criterion {
        scored: CriterionScore,
        threshold: f64,
    },
    Quote(Quote),
    /// With the turn in which it was raised.
    Goal(String, Option<usize>),
}

impl Scores {
    /// The turn, and the words in it, that the selected entry is about.
    pub fn place(&self) -> Option<(usize, Option<String>)> {
        let quoted = |quote: &Quote| (quote.turn, Some(quote.quote.clone()));
        match self.entries.get(self.pager.cursor)? {
            Entry::Error(_) | Entry::Unusable(..) => None,
            Entry::Check(check) => Some((check.turn?, None)),
            Entry::Criterion { scored, .. } => scored.evidence.first().map(quoted),
            Entry::Quote(quote) => Some(quoted(quote)),
            Entry::Goal(_, turn) => Some(((*turn)?, None)),
        }
    }

    pub fn criterion(&self) -> Option<String> {
        let mut above = self.entries.get(..=self.pager.cursor)?.iter().rev();
        match above.find(|entry| !matches!(entry, Entry::Quote(_)))? {
            Entry::Criterion { scored, .. } => Some(scored.key.clone()),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<String> {
        Some(match self.entries.get(self.pager.cursor)? {
            Entry::Error(fault) => fault.message.clone(),
            Entry::Unusable(answer, _) => answer.text.clone(),
            Entry::Check(check) => format!("{}: {}", check.name, check.reason),
            Entry::Criterion { scored, .. } => {
                format!("{} {}: {}", scored.label, scored.shown_score(), scored.reasoning)
            }
            Entry::Quote(quote) => quote.quote.clone(),
            Entry::Goal(goal, _) => goal.clone(),
        })
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, subject: &Subject, focus: Pane) {
        if self.entries.is_empty() || subject.result.is_none() {
            self.entries = subject.outcome().map(|outcome| entries(outcome, subject)).unwrap_or_default();
        }
        let before = subject.baseline.as_ref().and_then(|baseline| baseline.outcome.judgement.as_ref());
        let mut title = Line::from("Scores");
        if let Some((judged, score)) = subject.outcome().and_then(|it| it.judgement.as_ref().zip(it.score())) {
            let style = theme::of_status(subject.outcome().map(|it| it.status).unwrap_or_default());
            title.push_span(Span::styled(format!(" {score:.0}"), style.bold()));
            title.push_span(Span::styled(format!(" / {}", judged.threshold), MUTED));
            title.extend(before.and_then(|before| before.score).map(|before| theme::change(score - before)));
        }
        self.pager.begin(canvas.pane(area, Border::new(Pane::Scores, focus, title).note(note(subject))));
        // Whatever else is out of view, the verdict and the names of what failed are not.
        if let Some(outcome) = subject.outcome().filter(|it| it.status == Status::Fail && failures(it) > 1) {
            self.pager.add(None, (), |room| super::verdict(outcome, None, room));
        }
        for mark in subject.result.iter().flat_map(|result| marks(result)) {
            self.pager.add(None, &mark, |room| hanging(Span::styled("✎ ", ACCENT), Span::raw(&mark), room));
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let earlier = match entry {
                Entry::Criterion { scored, .. } => {
                    before.and_then(|before| before.criteria.iter().find(|old| old.key == scored.key))
                }
                _ => None,
            };
            let earlier = earlier.and_then(|old| old.score);
            self.pager.add(Some(index), earlier.map(f64::to_bits), |room| entry.rows(earlier, room));
        }
        if self.entries.is_empty() {
            self.pager.add(None, subject.result.is_some(), |room| match subject.result {
                Some(_) => wrap(&Line::styled("This scenario has no checks and no rubric.", MUTED), room),
                None => to_be_graded(&subject.scenario, room),
            });
        }
        self.pager.draw(canvas, focus == Pane::Scores, false);
    }
}

fn note(subject: &Subject) -> Line<'static> {
    let Some(result) = &subject.result else { return Line::default() };
    let checks = &result.outcome.checks;
    let passed = checks.iter().filter(|check| check.status == Status::Pass).count();
    let status = result.outcome.status;
    let verdict = Line::styled(format!("{} {}", status.symbol(), status.name()), theme::of_status(status));
    dotted(
        [verdict].into_iter().chain((!checks.is_empty()).then(|| format!("{passed}/{} checks", checks.len()).into())),
    )
}

fn failures(outcome: &Outcome) -> usize {
    let checks = outcome.checks.iter().filter(|check| check.status == Status::Fail);
    checks.count() + outcome.judgement.iter().flat_map(|judged| judged.missed()).count()
}

fn entries(outcome: &Outcome, subject: &Subject) -> Vec<Entry> {
    let checks = |passed: bool| {
        outcome.checks.iter().filter(move |check| (check.status == Status::Pass) == passed).cloned().map(Entry::Check)
    };
    let mut entries: Vec<Entry> = outcome.error.clone().map(Entry::Error).into_iter().collect();
    let answers = outcome.error.iter().flat_map(|fault| &fault.unusable_answers).zip(1..);
    entries.extend(answers.map(|(answer, number)| Entry::Unusable(answer.clone(), number)));
    entries.extend(checks(false));
    let mut criteria: Vec<_> =
        outcome.judgement.iter().flat_map(|all| all.criteria.iter().map(|one| (one, all.threshold))).collect();
    criteria.sort_by_key(|(scored, threshold)| (scored.status(*threshold) != Status::Fail, scored.score.is_none()));
    for (scored, threshold) in criteria {
        entries.push(Entry::Criterion { scored: scored.clone(), threshold });
        entries.extend(scored.evidence.iter().cloned().map(Entry::Quote));
    }
    let goals = subject.scenario.goals.iter();
    entries.extend(goals.map(|goal| Entry::Goal(goal.clone(), subject.transcript.turn_of_goal(goal))));
    entries.extend(checks(true));
    entries
}

impl Entry {
    fn rows(&self, earlier: Option<f64>, room: usize) -> Rows {
        match self {
            Self::Error(fault) => {
                let title = Span::styled(format!("{} error ", fault.origin.name()), WARNING.bold());
                hanging(theme::mark(Status::Error), vec![title, fault.message.as_str().into()], room)
            }
            Self::Unusable(answer, number) => {
                let title = Span::styled(format!("answer {number} "), STRONG);
                let mut rows = hanging("  ", vec![title, Span::styled(&answer.problem, MUTED)], room);
                rows.extend(hanging("    ", Span::raw(answer.text.trim()), room));
                rows
            }
            Self::Goal(goal, Some(turn)) => hanging(
                Span::styled("◆ ", MUTED),
                vec![Span::raw(goal), Span::styled(format!(" raised in turn {}", turn + 1), MUTED)],
                room,
            ),
            Self::Goal(goal, None) => hanging(
                Span::styled("◇ ", WARNING),
                vec![Span::raw(goal), Span::styled(" never raised", WARNING)],
                room,
            ),
            Self::Check(check) => {
                let (name, reason) = if check.status == Status::Pass { (PLAIN, MUTED) } else { (STRONG, PLAIN) };
                let line = vec![Span::styled(format!("{} ", check.name), name), Span::styled(&check.reason, reason)];
                hanging(theme::mark(check.status), line, room)
            }
            Self::Criterion { scored, threshold } => criterion(scored, *threshold, earlier, room),
            Self::Quote(quote) => {
                let place = match quote.verified {
                    true => Span::styled(format!(" turn {}", quote.turn + 1), MUTED),
                    false => Span::styled(" not in the transcript", WARNING),
                };
                hanging(
                    "  ",
                    vec![Span::styled(format!("“{}”", excerpt(&quote.quote, 400)), PLAIN.italic()), place],
                    room,
                )
            }
        }
    }
}

fn criterion(scored: &CriterionScore, threshold: f64, earlier: Option<f64>, room: usize) -> Rows {
    let status = scored.status(threshold);
    let mut right = Line::from_iter(scored.score.zip(earlier).map(|(score, earlier)| theme::change(score - earlier)));
    right.push_span(" ");
    match scored.score {
        Some(score) => {
            right.extend(bar(score / 100.0, if room < 36 { 5 } else { 10 }, theme::of_status(status)));
            right.push_span(Span::styled(format!(" {score:>3.0}"), STRONG));
        }
        None => right.push_span(Span::styled("does not apply", MUTED)),
    }
    let mut rows = vec![spread(&vec![theme::mark(status), Span::styled(&scored.label, STRONG)].into(), &right, room)];
    if let Some(rule) = &scored.rule {
        let place = Span::styled(format!(" {}", rule.place()), MUTED);
        rows.extend(hanging(Span::styled("  § ", BAD), vec![Span::styled(rule.text.as_str(), BAD), place], room));
    }
    let votes: Vec<String> = scored.votes.iter().map(|vote| format!("{vote:.0}")).collect();
    let terms = [
        (scored.required && status == Status::Fail).then(|| "required".into()),
        (scored.weight != 1.0 && scored.label != "Policy").then(|| format!("weight {}", scored.weight)),
        (!votes.is_empty()).then(|| format!("votes {}", votes.join(" "))),
    ];
    let terms: Vec<String> = terms.into_iter().flatten().collect();
    let terms = if terms.is_empty() { String::new() } else { format!(" ({})", terms.join(", ")) };
    rows.extend(hanging("  ", vec![Span::raw(scored.reasoning.trim()), Span::styled(terms, MUTED)], room));
    rows
}

/// What a conversation that has no verdict yet will be held to.
fn to_be_graded(scenario: &Scenario, room: usize) -> Rows {
    let mut asked = vec![("Objective".into(), scenario.objective.clone())];
    asked.extend(
        scenario.rubric.iter().map(|criterion| (criterion.label.clone(), format!("{} ", criterion.description))),
    );
    asked.extend(scenario.goals.iter().map(|goal| ("Goal".into(), goal.clone())));
    asked.push(("Success".into(), scenario.success_criteria.clone()));
    for (kind, alike) in scenario.all_checks().flat_map(|checks| checks.by_kind()) {
        asked.push((kind.name().into(), alike.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")));
    }
    let row = |(name, what): (String, String)| {
        hanging(
            theme::mark(Status::Ungraded),
            vec![Span::raw(name + " "), Span::styled(excerpt(&what, 300), MUTED)],
            room,
        )
    };
    asked.into_iter().filter(|(_, what)| !what.is_empty()).flat_map(row).collect()
}
