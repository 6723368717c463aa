//! How Compare looks: every pane at once in a large window, and in a small one those around the focus.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::sides::{GUTTER, SIDE_NAMES, half_of};
use super::{Compare, blame, scores, summary};
use crate::compare::{Change, ScenarioRow};
use crate::record::Origin;
use crate::report::wording::{self, passes};
use crate::text::count;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas, padded};
use crate::tui::stored::archive::Play;
use crate::tui::theme::{self, ACCENT, HEADING, MUTED, PLAIN, STRONG};
use crate::tui::view::Pane;
use crate::tui::widgets::marks::agent_rows;
use crate::tui::widgets::wrap::{Rows, column, dotted, wrap};

fn stacked(area: Rect, top: u16) -> [Rect; 2] {
    Layout::vertical([Constraint::Length(top), Constraint::Fill(1)]).areas(area)
}

fn abreast(area: Rect, left: u16) -> [Rect; 2] {
    Layout::horizontal([Constraint::Length(left), Constraint::Fill(1)]).areas(area)
}

/// The cells that a pane of this size has for a row of text.
fn room_in(area: Rect) -> usize {
    area.width.saturating_sub(4).into()
}

fn height_for(rows: usize) -> u16 {
    rows.min(1000) as u16 + 2
}

impl Compare {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect) {
        let Some(pair) = &self.pair else { return self.draw_nothing(canvas, area) };
        let (focus, filter) = (self.focus.pane, u16::from(self.rows.is_narrowed()));
        let list = height_for(pair.comparison.scenarios.len()) + filter;
        if self.focus.is_alone(area) {
            self.draw_pane(canvas, area, focus);
        } else if area.width >= 120 && area.height >= 30 {
            let summary = summary::in_full(pair, &self.listing, room_in(abreast(area, area.width / 2)[0]));
            let height = match focus {
                Pane::Summary | Pane::Diff => area.height / 2,
                _ => height_for(summary.len()).clamp(8, area.height / 3),
            };
            let [top, below] = stacked(area, height);
            let [verdict, diff] = abreast(top, area.width / 2);
            let [left, transcripts] = abreast(below, (area.width * 3 / 10).min(60));
            let [list, scores] =
                stacked(left, list.max(5).min(below.height * if focus == Pane::Scores { 3 } else { 6 } / 10));
            let panes = [(Pane::Summary, verdict), (Pane::Diff, diff), (Pane::List, list), (Pane::Scores, scores)];
            for (pane, area) in panes.into_iter().chain([(Pane::Conversation, transcripts)]) {
                self.draw_pane(canvas, area, pane);
            }
        } else if matches!(focus, Pane::Summary | Pane::Diff) {
            let needed = height_for(summary::in_full(pair, &self.listing, room_in(area)).len());
            let most = if focus == Pane::Summary { area.height - 4 } else { area.height / 4 };
            let [verdict, diff] = stacked(area, needed.min(most).max(3));
            self.draw_pane(canvas, verdict, Pane::Summary);
            self.draw_pane(canvas, diff, Pane::Diff);
        } else if focus == Pane::List {
            let brief = summary::in_brief(pair, room_in(area));
            let [verdict, below] = stacked(area, height_for(brief.len()).min(area.height * 2 / 5));
            let [list, transcripts] = stacked(below, list.min(below.height * 9 / 20).max(3 + filter));
            let inner = self.verdict_pane(canvas, verdict);
            canvas.paragraph(padded(inner), &brief);
            self.draw_pane(canvas, list, Pane::List);
            self.draw_pane(canvas, transcripts, Pane::Conversation);
        } else {
            let [list, below] = stacked(area, 3);
            let [transcripts, scores] =
                stacked(below, if focus == Pane::Scores { below.height * 2 / 5 } else { below.height });
            self.draw_pane(canvas, list, Pane::List);
            self.draw_pane(canvas, transcripts, Pane::Conversation);
            self.draw_pane(canvas, scores, Pane::Scores);
        }
    }

    fn draw_nothing(&self, canvas: &mut Canvas, area: Rect) {
        let inner = canvas.pane(area, Border::new(Pane::List, Pane::List, "Compare"));
        let why = match &self.choice.new {
            _ if self.is_reading => return canvas.empty(inner, "Reading…", &[]),
            Some(new) => format!("Run {} has no baseline and no earlier run to be compared with.", new.id),
            None => "There are no two runs of the same scenarios to compare yet.".into(),
        };
        let next = [
            (Action::Practice, "goes to Practice: change the prompt and run again"),
            (Action::History, "goes to History: mark any two runs"),
        ];
        canvas.empty(inner, &why, &next);
    }

    fn draw_pane(&mut self, canvas: &mut Canvas, area: Rect, pane: Pane) {
        let (Some(pair), focus, false) = (&self.pair, self.focus.pane, area.is_empty()) else { return };
        match pane {
            Pane::List => {
                let (rows, room) = (&pair.comparison.scenarios, room_in(area));
                let names =
                    rows.iter().take(200).map(|row| row.id.len() + 2).max().unwrap_or(0).clamp(12, (room / 3).max(12));
                let border = Border::new(pane, focus, tally(rows));
                self.rows
                    .draw(canvas, area, border, "id, worse, better, fail…", false, |at| row(&rows[at], names, room));
            }
            Pane::Summary => {
                let inner = self.verdict_pane(canvas, area);
                self.summary.begin(inner);
                let is_baseline = pair.runs.each_ref().map(|open| self.listing.is_baseline(open.header()));
                self.summary.add(None, (self.edition, is_baseline), |room| summary::in_full(pair, &self.listing, room));
                self.summary.draw(canvas, false, false);
            }
            Pane::Diff => {
                let border = Border::new(pane, focus, "Changes to the agent").note(pair.agents.summary());
                self.diff.begin(canvas.pane(area, border));
                let is_over = self.settling.is_none();
                self.diff.add(None, (self.edition, is_over), |room| {
                    if let Some(blamed) = &pair.blamed {
                        return blame::rows(&blamed.blame, is_over, room);
                    }
                    match pair.comparison.old.agent_version.as_ref().and(pair.comparison.new.agent_version.as_ref()) {
                        Some(_) => agent_rows(&pair.agents, room),
                        None => wrap(
                            &Line::styled("Nothing is known of the agent behind imported conversations.", MUTED),
                            room,
                        ),
                    }
                });
                self.diff.draw(canvas, false, false);
            }
            Pane::Scores => {
                self.scores.begin(canvas.pane(area, Border::new(pane, focus, "Checks and scores")));
                if let Some((plays, _)) = self.sides.held() {
                    let id = plays.iter().flatten().next().map_or("", |play| &play.result().key.scenario_id);
                    let outcomes = plays.each_ref().map(|play| play.as_ref().map(|play| &play.result().outcome));
                    self.scores.add(None, self.edition, |room| {
                        pair.comparison.row(id).map_or_else(Rows::new, |row| scores::rows(row, outcomes, room))
                    });
                }
                self.scores.draw(canvas, false, false);
            }
            _ => self.draw_transcripts(canvas, area),
        }
    }

    /// The border of the verdict, which says below what replays are doing or could do. Returns the area inside it.
    fn verdict_pane(&self, canvas: &mut Canvas, area: Rect) -> Rect {
        let Some(pair) = &self.pair else { return area };
        let status = pair.comparison.verdict.status();
        let mut title = Line::from(vec![
            theme::mark(status),
            Span::styled(summary::title(pair.comparison.verdict), theme::of_status(status).bold()),
        ]);
        let [old, new] = pair.runs.each_ref().map(|open| match self.listing.is_baseline(open.header()) {
            true => format!("baseline {}", open.header().title()),
            false => open.header().title().into(),
        });
        title.push_span(Span::styled(format!(" · {old} → {new}"), MUTED));
        let note = match (&self.settling, self.invitation()) {
            (Some(settling), _) => {
                let mut line = Line::from(Span::styled(format!("{} replaying ", canvas.spinner), ACCENT));
                line.extend(settling.spans());
                line.push_span(Span::styled(" so far", ACCENT));
                line
            }
            (None, Some(does)) => Line::from(vec![
                Span::styled(canvas.keymap.label(Action::Settle), HEADING),
                Span::styled(format!(" {does}"), ACCENT),
            ]),
            (None, None) => Line::default(),
        };
        canvas.pane(area, Border::new(Pane::Summary, self.focus.pane, title).note(note))
    }

    /// Each side's title stands in the border above it.
    fn draw_transcripts(&mut self, canvas: &mut Canvas, area: Rect) {
        let (focused, is_example) = (self.focus.pane == Pane::Conversation, self.example().is_some());
        let Some((plays, sides)) = self.sides.held() else {
            canvas.pane(area, Border::new(Pane::Conversation, self.focus.pane, "Conversations"));
            return;
        };
        let total = sides.differences().count();
        let note = match sides.differences().position(|place| place == self.transcripts.cursor) {
            _ if total == 0 => "the same, word for word".into(),
            Some(nth) => format!("difference {} of {total}", nth + 1),
            None => count(total, "difference"),
        };
        let id = plays.iter().flatten().next().map(|play| play.result().key.scenario_id.clone());
        let note = dotted(id.into_iter().chain([note]).map(Line::from));
        let inner = canvas.pane(area, Border::new(Pane::Conversation, self.focus.pane, "").note(note));
        let half = half_of(room_in(area));
        for (side, play) in plays.iter().enumerate() {
            let x = inner.x + (side * (half + GUTTER)) as u16;
            let name = play.as_ref().map(|play| play.of.header().name.as_str()).filter(|name| !name.is_empty());
            let name = name.or(is_example.then_some(["without it", "with it"][side]));
            let title =
                side_title(name.unwrap_or(SIDE_NAMES[side]), play.as_ref(), if focused { HEADING } else { STRONG });
            canvas.line(Rect::new(x, area.y, half as u16, 1).intersection(area), &title);
        }
        self.transcripts.begin(inner);
        sides.fill(&mut self.transcripts, plays);
        self.transcripts.draw(canvas, focused, false);
    }
}

/// " new ✗ fail 61 · repeat 2 of 4 ".
fn side_title(side: &str, play: Option<&Play>, style: Style) -> Line<'static> {
    let mut spans = vec![Span::styled(format!(" {side} "), style)];
    if let Some(play) = play {
        let (outcome, plays) = (&play.result().outcome, play.of.plays(&play.result().key.scenario_id));
        let score = outcome.score().map(|score| format!("{score:.0} ")).unwrap_or_default();
        let status = format!("{} {} {score}", outcome.status.symbol(), outcome.status.name());
        spans.push(Span::styled(status, theme::of_status(outcome.status)));
        let is_replay = play.of.header().origin == Origin::Replay;
        if let Some(at) = plays.iter().position(|other| other == play).filter(|_| is_replay || plays.len() > 1) {
            let kind = if is_replay { "replay" } else { "repeat" };
            spans.push(Span::styled(format!("· {kind} {} of {} ", at + 1, plays.len()), MUTED));
        }
    }
    spans.into_iter().map(|span| Span::styled(span.content, Style::reset().patch(span.style))).collect()
}

/// "Scenarios ▽3 △1".
fn tally(rows: &[ScenarioRow]) -> Line<'static> {
    let kinds = [
        (Change::Regressed, Status::Fail),
        (Change::Worse, Status::Error),
        (Change::Improved, Status::Pass),
        (Change::Better, Status::Pass),
    ];
    let counted = kinds.into_iter().filter_map(|(change, status)| {
        let found = rows.iter().filter(|row| row.change == change).count();
        (found > 0).then(|| Span::styled(format!(" {}{found}", change.symbol()), theme::of_status(status)))
    });
    ["Scenarios".into()].into_iter().chain(counted).collect()
}

/// `names` is the width of the column of ids, where there is room for more beside them.
fn row(row: &ScenarioRow, names: usize, room: usize) -> (Line<'_>, Line<'_>) {
    let style = theme::of_status(row.status());
    let mut left = Line::from(Span::styled(format!("{} ", row.change.symbol()), style));
    let mut right = Line::default();
    let replays = row.telling_replays().map(|replays| passes(&replays.old, &replays.new));
    if room >= 64 {
        left.extend([column(&row.id, names, PLAIN), Span::styled(row.change.name(), style)]);
        right.extend(wording::scores(row.score).map(|scores| Span::styled(format!("score {scores}  "), MUTED)));
        right.extend(replays.map(|replays| Span::styled(format!("replays {replays}  "), STRONG)));
        right.push_span(passes(&row.old, &row.new));
    } else {
        left.push_span(row.id.as_str());
        right.extend(row.score.change.map(theme::change));
        right.push_span(match replays {
            Some(replays) => Span::styled(format!(" ↻ {replays}"), STRONG),
            None => format!(" {}", passes(&row.old, &row.new)).into(),
        });
    }
    (left, right)
}
