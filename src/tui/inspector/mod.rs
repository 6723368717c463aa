//! The three panes that show one conversation: what was said, the tool calls, and the scores.
//!
//! They draw from a [`Subject`], which is plain data, so live, stored and replayed conversations all look alike.

mod conversation;
mod request;
mod scores;
mod tools;

use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub use conversation::{call_summary, name, verdict};
pub use request::RequestJob;

use super::action::{Action, Context};
use super::canvas::{Border, Canvas, Hit};
use super::message::Fork;
use super::message::{Effect, Intent};
use super::overlay::Viewer;
use super::shell::Shell;
use super::theme::MUTED;
use super::view::{Focus, Pane, Pointer};
use super::widgets::pager::Pager;
use crate::record::{Conversation, Place};
use crate::suite::{Agent, Scenario};
use crate::transcript::{Activity, Outcome, Transcript};

/// One conversation and what is known about it.
#[derive(Clone, Default)]
pub struct Subject {
    /// Another value means another conversation, and the panes start afresh. See [`super::widgets::pager::stamp`].
    pub id: u64,
    pub title: String,
    /// In the lower border of the conversation.
    pub note: Line<'static>,
    /// As they were when it was played.
    pub scenario: Arc<Scenario>,
    pub agent: Arc<Agent>,
    pub transcript: Arc<Transcript>,
    /// Its verdict, once there is one, and that of the same scenario in the baseline.
    pub result: Option<Arc<Conversation>>,
    pub baseline: Option<Arc<Conversation>>,
    /// The panes start at its end, and follow it as it grows.
    pub opens_at_end: bool,
    pub activity: Option<Activity>,
    /// Shown after the last turn, or in place of any.
    pub afterword: Vec<Line<'static>>,
    /// Where the conversation opens, once it has been read.
    pub place: Option<Place>,
}

impl Subject {
    /// "late-parcel · Ines, frustrated".
    pub fn title_of(scenario: &Scenario) -> String {
        match &scenario.persona {
            Some(persona) => format!("{} · {}, {}", scenario.id, persona.name, persona.mood),
            None => scenario.id.clone(),
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.result.as_ref().map(|result| &result.outcome)
    }
}

#[derive(Default)]
pub struct Inspector {
    shown: u64,
    /// The place that was last gone to.
    place: Option<Place>,
    conversation: Pager,
    tools: tools::Tools,
    scores: scores::Scores,
    /// Where there is room for only one of Tools and Scores.
    prefers_tools: bool,
    /// The pane that had the focus in the last frame.
    focused: Pane,
}

impl Inspector {
    /// In the order in which the focus visits them.
    pub const PANES: [Pane; 3] = [Pane::Conversation, Pane::Scores, Pane::Tools];

    /// The contexts in force while `pane` is focused, before the screen's own.
    pub fn contexts(pane: Pane) -> &'static [Context] {
        match pane {
            Pane::Tools => &[Context::Tools, Context::Inspector],
            Pane::Scores => &[Context::Scores, Context::Inspector],
            _ => &[Context::Inspector],
        }
    }

    pub fn hints(pane: Pane) -> &'static [Action] {
        match pane {
            Pane::Conversation => &[Action::NextPane, Action::Fork, Action::Sample, Action::Request],
            Pane::Tools => &[Action::OpenCall, Action::NextPane],
            Pane::Scores => &[Action::Jump, Action::NextPane],
            _ => &[],
        }
    }

    /// Returns false for an action that is not the inspector's.
    pub fn act(&mut self, action: Action, focus: &mut Focus, subject: &Subject, shell: &mut Shell) -> bool {
        self.turn_to(subject);
        let turn = self.conversation.cursor.min(subject.transcript.turns.len().saturating_sub(1));
        match action {
            Action::Fork | Action::Sample | Action::Request | Action::Copy if subject.transcript.turns.is_empty() => {
                shell.inform("There is no conversation here yet.");
            }
            Action::Fork | Action::Sample => {
                let Subject { scenario, agent, transcript, .. } = subject.clone();
                let fork = Fork { scenario, agent, transcript, turn, samples: action == Action::Sample };
                shell.intend(Intent::Fork(fork));
            }
            Action::SearchConversation => shell.inform("Only a stored conversation can be searched."),
            Action::Request => {
                let job = RequestJob::new(subject, turn, shell);
                shell.effects.extend(job.map(|job| Effect::ShowRequest(job.into())));
            }
            Action::Copy => {
                let text = match focus.pane {
                    Pane::Tools => self.tools.pages(subject).map(|mut pages| pages.swap_remove(0).text),
                    Pane::Scores => self.scores.text(),
                    _ => Some(conversation::text_of(subject, turn)),
                };
                text.into_iter().for_each(|text| shell.copy(text));
            }
            Action::OpenCall => self.tools.pages(subject).into_iter().for_each(|pages| shell.open(Viewer::new(pages))),
            Action::Jump => match self.point_out(focus.pane) {
                true => focus.pane = Pane::Conversation,
                false => shell.inform("This is about the whole conversation, and no one turn."),
            },
            _ if self.pager(focus.pane).is_some_and(|pager| pager.act(action)) => drop(self.point_out(focus.pane)),
            _ => return false,
        }
        true
    }

    pub fn point(&mut self, pane: Pane, pointer: Pointer) {
        if let Some(pager) = self.pager(pane) {
            pager.point(pointer);
        }
        if matches!(pointer, Pointer::Click(_)) {
            self.point_out(pane);
        }
    }

    /// The key of the criterion that is selected, while Scores has the focus.
    pub fn criterion(&self, focus: Focus) -> Option<String> {
        self.scores.criterion().filter(|_| focus.pane == Pane::Scores)
    }

    /// The turn that is selected in the conversation.
    pub fn turn(&self) -> usize {
        self.conversation.cursor
    }

    /// As many of the three panes as `area` has room for.
    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, subject: &Subject, focus: Pane) {
        self.prefers_tools = focus == Pane::Tools || (self.prefers_tools && focus != Pane::Scores);
        let is_unscored =
            subject.outcome().is_some_and(|it| it.checks.is_empty() && it.judgement.is_none() && it.error.is_none());
        let shows_tools = self.prefers_tools || (is_unscored && focus != Pane::Scores);
        let mut panes = Vec::new();
        if area.width >= 84 {
            let side = (area.width * 2 / 5).min(64);
            let [talk, side] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(side)]).areas(area);
            let share = if is_unscored {
                85
            } else if focus == Pane::Tools {
                60
            } else {
                40
            };
            let [tools, scores] = Layout::vertical([Constraint::Percentage(share), Constraint::Fill(1)]).areas(side);
            panes.extend([(Pane::Conversation, talk), (Pane::Tools, tools), (Pane::Scores, scores)]);
        } else if area.height >= 14 {
            let share = if matches!(focus, Pane::Tools | Pane::Scores) { 55 } else { 36 };
            let [talk, below] = Layout::vertical([Constraint::Fill(1), Constraint::Percentage(share)]).areas(area);
            panes.extend([(Pane::Conversation, talk), (if shows_tools { Pane::Tools } else { Pane::Scores }, below)]);
        } else {
            panes.push((if Self::PANES.contains(&focus) { focus } else { Pane::Conversation }, area));
        }
        // The conversation comes last, since it shows the place of what is selected in the others.
        for &(pane, area) in panes.iter().rev() {
            self.draw_pane(canvas, area, pane, subject, focus);
            if pane == focus && self.focused != focus {
                self.point_out(focus);
            }
        }
        self.focused = focus;
        if let [_, (shown, below)] = panes[..] {
            let (hidden, name) =
                if shown == Pane::Tools { (Pane::Scores, " Scores ") } else { (Pane::Tools, " Tools ") };
            let width = name.len() as u16;
            let tab = Rect::new(below.right().saturating_sub(width + 1), below.y, width, 1);
            if below.width >= 32 {
                canvas.line(tab, &Line::from(Span::styled(name, Style::reset().patch(MUTED))));
                canvas.hits.push((tab, Hit::Pane(hidden)));
            }
        }
    }

    /// One of [`Inspector::PANES`], for a screen that arranges them itself.
    pub fn draw_pane(&mut self, canvas: &mut Canvas, area: Rect, pane: Pane, subject: &Subject, focus: Pane) {
        self.turn_to(subject);
        match pane {
            Pane::Tools => self.tools.draw(canvas, area, subject, focus),
            Pane::Scores => self.scores.draw(canvas, area, subject, focus),
            _ => {
                let border = Border::new(pane, focus, subject.title.as_str()).note(subject.note.clone());
                self.conversation.begin(canvas.pane(area, border));
                conversation::fill(&mut self.conversation, subject, canvas.spinner);
                self.conversation.draw(canvas, focus == pane, matches!(focus, Pane::Tools | Pane::Scores));
            }
        }
    }

    fn turn_to(&mut self, subject: &Subject) {
        if subject.id != self.shown {
            *self = Self { shown: subject.id, prefers_tools: self.prefers_tools, ..Self::default() };
            (self.conversation.following, self.tools.pager.following) = (subject.opens_at_end, subject.opens_at_end);
        }
        if let Some(last) = subject.transcript.turns.len().checked_sub(1).filter(|_| subject.place != self.place) {
            self.place.clone_from(&subject.place);
            // A place that is about the whole conversation is at its end.
            subject
                .place
                .iter()
                .for_each(|place| self.conversation.show(place.turn.unwrap_or(last), place.quote.clone()));
        }
    }

    fn pager(&mut self, pane: Pane) -> Option<&mut Pager> {
        match pane {
            Pane::Conversation => Some(&mut self.conversation),
            Pane::Tools => Some(&mut self.tools.pager),
            Pane::Scores => Some(&mut self.scores.pager),
            _ => None,
        }
    }

    /// Shows in the conversation the place of what is selected in `pane`, if it has one.
    fn point_out(&mut self, pane: Pane) -> bool {
        let place = match pane {
            Pane::Tools => self.tools.turn().map(|turn| (turn, None)),
            Pane::Scores => self.scores.place(),
            _ => None,
        };
        place.map(|(turn, quote)| self.conversation.show(turn, quote)).is_some()
    }
}
