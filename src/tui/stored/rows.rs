//! A scenario's results as a row of a list, and the orders in which such rows can stand.

use std::cmp::Reverse;

use ratatui::text::{Line, Span};

use crate::record::{Conversation, Tally};
use crate::suite::Scenario;
use crate::text::excerpt;
use crate::transcript::Status;
use crate::tui::theme::{self, ACCENT, MUTED, PLAIN, WARNING};
use crate::tui::widgets::wrap::{column, width};

/// With less room than this beside the names, a title or a reason would only be a stump.
const LEAST_DETAIL: usize = 14;
/// What the figures at the right of a row may take.
pub const FIGURES: usize = 10;

pub struct Row<'a> {
    pub scenario: &'a Scenario,
    pub results: Vec<&'a Conversation>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    AsWritten,
    WorstFirst,
    ByName,
    SlowestFirst,
}

impl Order {
    pub fn next(self) -> Self {
        match self {
            Self::AsWritten => Self::WorstFirst,
            Self::WorstFirst => Self::ByName,
            Self::ByName => Self::SlowestFirst,
            Self::SlowestFirst => Self::AsWritten,
        }
    }

    /// For the title of the list.
    pub fn label(self) -> Span<'static> {
        let label = match self {
            Self::AsWritten => "",
            Self::WorstFirst => " · worst first",
            Self::ByName => " · by name",
            Self::SlowestFirst => " · slowest first",
        };
        Span::styled(label, MUTED)
    }
}

/// The width of a column that holds these ids whole, if `room` allows that.
pub fn names_width<'a>(ids: impl Iterator<Item = &'a String>, room: usize) -> usize {
    ids.take(1000).map(|id| width(id) + 2).max().unwrap_or(0).min(room)
}

impl Row<'_> {
    pub fn status(&self) -> Status {
        self.tally().status_of(self.scenario)
    }

    fn tally(&self) -> Tally {
        Tally::of(self.results.iter().copied())
    }

    /// Its mark and id and, with room, its title and why it did not pass.
    pub fn left(&self, names: usize, room: usize) -> Line<'static> {
        let (scenario, mut line) = (self.scenario, Line::from(theme::mark(self.status())));
        let detail = room.saturating_sub(2 + names + FIGURES);
        if detail < LEAST_DETAIL || width(&scenario.id) + 2 > names {
            line.push_span(scenario.id.clone());
            return line;
        }
        line.push_span(column(&scenario.id, names, PLAIN));
        let reason = self.results.iter().find_map(|played| played.outcome.headline());
        let title = Some(&scenario.title).filter(|title| !title.is_empty() && (reason.is_none() || detail >= 48));
        line.extend(title.map(|title| {
            Span::styled(excerpt(title, if reason.is_some() { detail / 3 } else { detail }) + "  ", MUTED)
        }));
        line.extend(
            reason.map(|reason| Span::styled(excerpt(reason, detail), theme::of_status(self.tally().status()).dim())),
        );
        line
    }

    /// A person's marks, the repeats that passed, and the score.
    pub fn figures(&self) -> Line<'static> {
        let (tally, mut line) = (self.tally(), Line::from_iter(review_sign(self.results.iter().copied())));
        let style = if tally.failed > 0 { theme::of_status(self.status()) } else { PLAIN };
        line.extend(
            (self.results.len() > 1 && tally.decided() > 0)
                .then(|| Span::styled(format!(" {}/{}", tally.passed, tally.decided()), style)),
        );
        // A good score beside a failure would only look like health.
        let is_judges_doing =
            self.results.iter().all(|it| it.outcome.judgement.as_ref().is_some_and(|judged| !judged.passed));
        line.extend(
            tally
                .mean_score()
                .filter(|_| tally.failed == 0 || is_judges_doing)
                .map(|score| Span::styled(format!(" {score:.0}"), style)),
        );
        line
    }

    /// Whether a word of a filter, in lower case, picks it.
    pub fn matches(&self, word: &str) -> bool {
        let Scenario { id, title, tags, .. } = self.scenario;
        let mut marks = self.results.iter().flat_map(|played| played.marks());
        let is_its_state = match word {
            "marked" => marks.next().is_some(),
            "right" | "wrong" => marks.any(|(_, is_right, _)| is_right == Some(word == "right")),
            "note" | "noted" => marks.any(|(.., note)| !note.is_empty()),
            _ => !self.results.is_empty() && word == self.status().name(),
        };
        is_its_state || [id, title].into_iter().chain(tags).any(|text| text.to_lowercase().contains(word))
    }

    pub fn rank(&self, order: Order) -> impl Ord + use<> {
        let (tally, is) = (self.tally(), |wanted| order == wanted);
        let standing =
            [Status::Fail, Status::Error, Status::Pass].iter().position(|it| *it == tally.status()).unwrap_or(3);
        let worst =
            (standing, tally.pass_rate().map(|it| (it * 1e6) as u64), tally.mean_score().map(|it| (it * 1e3) as u64));
        let slowest = Reverse(self.results.iter().flat_map(|played| &played.latencies_ms).max().copied());
        (
            is(Order::WorstFirst).then_some(worst),
            is(Order::ByName).then(|| self.scenario.id.to_lowercase()),
            is(Order::SlowestFirst).then_some(slowest),
        )
    }
}

/// `⚑` if anything is marked wrong, or else `✎` for a note, or else `☑` for a mark of right.
pub fn review_sign<'a>(results: impl Iterator<Item = &'a Conversation>) -> Option<Span<'static>> {
    let signs = results.flat_map(|played| played.marks()).map(|mark| match mark {
        (_, Some(false), _) => (0, " ⚑", WARNING),
        (.., note) if !note.is_empty() => (1, " ✎", ACCENT),
        _ => (2, " ☑", MUTED),
    });
    signs.min_by_key(|(rank, ..)| *rank).map(|(_, sign, style)| Span::styled(sign, style))
}
