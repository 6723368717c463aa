//! How Chat looks: the conversation over the message box, with the prompt, the tool calls and any samples beside it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Chat;
use super::talk::Take;
use crate::text::excerpt;
use crate::transcript::{Ending, Status, Turn};
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas, padded};
use crate::tui::editor::Editor;
use crate::tui::inspector::{Subject, call_summary};
use crate::tui::keymap::Mode;
use crate::tui::shell::Shell;
use crate::tui::theme::{self, ACCENT, MUTED, STRONG, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::markdown;
use crate::tui::widgets::pager::stamp;
use crate::tui::widgets::text_box::Look;
use crate::tui::widgets::wrap::{Rows, labelled, wrap};

impl Chat {
    pub(super) fn subject(&self, shell: &Shell) -> Subject {
        let (talk, take) = (&self.talk, self.talk.take());
        let title = match talk.forked_at {
            Some(kept) => format!("Fork of {} at turn {}", talk.origin.id, kept + 1),
            None => "Chat".into(),
        };
        Subject {
            id: stamp((self.ticket, talk.chosen, "chat")),
            title,
            note: if talk.takes.len() > 1 {
                format!("sample {} of {}", talk.chosen + 1, talk.takes.len()).into()
            } else {
                Line::default()
            },
            scenario: talk.setting.clone(),
            agent: talk.agents.get(self.inspector.turn()).or(talk.agents.last()).cloned().unwrap_or_default(),
            transcript: take.transcript.clone(),
            opens_at_end: true,
            activity: take.activity.clone(),
            afterword: self.afterword(shell),
            ..Subject::default()
        }
    }

    fn afterword(&self, shell: &Shell) -> Vec<Line<'static>> {
        let (take, key) = (self.talk.take(), |action| shell.keymap.label(action));
        let mode = Mode::typing(&[Action::Retry.spec().context]);
        let retry = shell.keymap.key_in(Action::Retry, &mode).map_or_else(|| key(Action::Retry), |key| key.to_string());
        let text = match (&take.fault, take.transcript.ending) {
            _ if take.is_playing => return Vec::new(),
            (Some(fault), _) => {
                let advice = Line::styled(format!("{retry} tries again."), MUTED);
                return vec![Line::from(vec![theme::mark(Status::Error), fault.message.clone().into()]), advice];
            }
            (_, Some(ending)) if ending != Ending::ScriptDone => {
                format!("It ended here: {}. You can carry on.", ending.describe())
            }
            _ if self.talk.forked_at == Some(self.talk.turns().len()) => {
                "The fork goes on from here. Change the message below, or the prompt, and send it.".into()
            }
            _ if self.talk.turns().is_empty() => format!(
                "Talk to the agent as its users would. Its tools are sandboxed, as in a run.\n\n{} lets a persona speak for \
                 you, and {} saves the chat as a scenario, with checks proposed from what happened.",
                key(Action::HandOver),
                key(Action::SaveChat)
            ),
            _ => return Vec::new(),
        };
        vec![Span::styled(text, MUTED).into()]
    }

    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        let (subject, focus) = (self.subject(shell), self.focus.pane);
        let (is_alone, has_samples) = (self.focus.is_alone(area), self.talk.takes.len() > 1);
        let editor_width = match focus {
            Pane::Editor if is_alone => return shell.editor.draw(canvas, area, focus),
            Pane::Tools if is_alone => return self.inspector.draw_pane(canvas, area, focus, &subject, focus),
            Pane::Samples if is_alone => return self.draw_samples(canvas, area),
            Pane::Editor => Editor::focused_width(area.width),
            _ if area.width >= 130 && !is_alone => (area.width / 4).min(48),
            _ => 0,
        };
        let rest = area.width - editor_width;
        let side_width = if rest < 70 || is_alone { 0 } else { (rest * if has_samples { 5 } else { 4 } / 11).min(64) };
        let widths = [Constraint::Length(editor_width), Constraint::Fill(1), Constraint::Length(side_width)];
        let [editor, middle, side] = Layout::horizontal(widths).areas(area);
        let rows = self.message.height(middle.width.saturating_sub(4), (area.height / 4).max(1));
        let [talk, message] = Layout::vertical([Constraint::Fill(1), Constraint::Length(rows + 2)]).areas(middle);
        if editor_width > 0 {
            shell.editor.draw(canvas, editor, focus);
        }
        let hidden = side_width == 0 && matches!(focus, Pane::Tools | Pane::Samples);
        match focus {
            Pane::Samples if hidden => self.draw_samples(canvas, talk),
            pane => {
                self.inspector.draw_pane(canvas, talk, if hidden { pane } else { Pane::Conversation }, &subject, focus)
            }
        }
        self.draw_message(canvas, message);
        if side_width > 0 {
            let share = if !has_samples {
                0
            } else if focus == Pane::Tools {
                40
            } else {
                72
            };
            let [samples, tools] = Layout::vertical([Constraint::Percentage(share), Constraint::Fill(1)]).areas(side);
            if has_samples {
                self.draw_samples(canvas, samples);
            }
            self.inspector.draw_pane(canvas, tools, Pane::Tools, &subject, focus);
        }
    }

    fn draw_message(&mut self, canvas: &mut Canvas, area: Rect) {
        let persona = self.talk.persona.as_ref().and_then(|scenario| scenario.persona.as_ref());
        let placeholder = match persona.filter(|_| self.is_handed_over) {
            Some(persona) => {
                format!("{} is speaking. {} takes over.", persona.name, canvas.keymap.label(Action::HandOver))
            }
            None => "Write to the agent".into(),
        };
        let inner = canvas.pane(area, Border::new(Pane::Message, self.focus.pane, "You"));
        let look = Look { focused: self.focus.pane == Pane::Message, placeholder: &placeholder, ..Look::default() };
        self.message.draw(canvas, padded(inner), &look);
    }

    fn draw_samples(&mut self, canvas: &mut Canvas, area: Rect) {
        let takes = &self.talk.takes;
        let finished =
            takes.iter().map(|take| take.transcript.turns.last().filter(|_| !take.is_playing && take.fault.is_none()));
        let gists: Vec<Option<u64>> = finished.map(|turn| turn.map(gist)).collect();
        let distinct = gists.iter().flatten().collect::<std::collections::HashSet<_>>().len();
        let note = match distinct {
            _ if takes.iter().any(|take| take.is_playing) => String::new(),
            0 => String::new(),
            1 => "no variation".into(),
            _ => format!("{distinct} different answers"),
        };
        self.samples.begin(canvas.pane(area, Border::new(Pane::Samples, self.focus.pane, "Samples").note(note)));
        let kept = self.talk.agents.len().saturating_sub(1);
        for (index, take) in takes.iter().enumerate() {
            let twin = gists[..index].iter().position(|other| other.is_some() && *other == gists[index]);
            let label = match take.is_playing {
                true => Span::styled(format!("{} ", canvas.spinner), ACCENT),
                false => Span::styled(format!("{} ", index + 1), STRONG),
            };
            let turn = take.transcript.turns.get(kept);
            self.samples.add(Some(index), (label.clone(), twin, turn.map(gist)), |room| {
                let mut rows = labelled(label, sample_rows(take, turn, twin, room.saturating_sub(2)));
                rows.extend((index + 1 < takes.len()).then(Line::default));
                rows
            });
        }
        self.samples.draw(canvas, self.focus.pane == Pane::Samples, true);
    }
}

/// Two takes with the same gist said and did the same.
fn gist(turn: &Turn) -> u64 {
    stamp((turn.reply(), turn.calls().map(|call| (&call.name, call.args_text())).collect::<Vec<_>>()))
}

fn sample_rows(take: &Take, turn: Option<&Turn>, twin: Option<usize>, room: usize) -> Rows {
    match (&take.fault, twin, turn) {
        (Some(fault), ..) => wrap(&Line::styled(excerpt(&fault.message, 200), WARNING), room),
        (_, Some(twin), _) => vec![Line::styled(format!("the same as {}", twin + 1), MUTED)],
        (.., Some(turn)) => {
            let calls = turn.calls().map(|call| call_summary(call, room));
            let mut said = markdown::render(&turn.reply(), room);
            if said.len() > 4 {
                said.truncate(4);
                said.push(Line::styled("…", MUTED));
            }
            calls.chain(said).collect()
        }
        _ => vec![Line::default()],
    }
}
