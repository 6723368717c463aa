//! What Chat does with keys and the mouse.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::talk::Talk;
use super::{Chat, ChatIntent};
use crate::suite::Scenario;
use crate::text::{cost, count, excerpt};
use crate::transcript::{Activity, Usage};
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::inspector::Inspector;
use crate::tui::keymap::Mode;
use crate::tui::message::Intent;
use crate::tui::overlay::{Item, Picker};
use crate::tui::shell::{Shell, Tab};
use crate::tui::view::{Focus, Pane, Pointer, Screen, Typed, View};

impl Screen for Chat {
    fn focus(&mut self) -> &mut Focus {
        &mut self.focus
    }

    fn enter(&mut self, _: &mut Shell) {
        if self.talk.turns().is_empty() {
            self.focus.pane = Pane::Message;
        }
    }

    fn summary(&self, _: &Shell) -> Vec<Line<'static>> {
        let own = self.talk.turns().iter().skip(self.talk.forked_at.unwrap_or(0));
        let cents = own.map(|turn| turn.usage() + turn.caller_usage).sum::<Usage>().cost_cents;
        let turns = (!self.talk.turns().is_empty()).then(|| count(self.talk.turns().len(), "turn"));
        turns
            .into_iter()
            .chain(cents.filter(|cents| *cents > 0.0).map(|cents| cost(Some(cents))))
            .map(Into::into)
            .collect()
    }

    fn is_busy(&self) -> bool {
        self.playing.is_some()
    }
}

impl View for Chat {
    fn mode(&self, _: &Shell) -> Mode {
        let own: &[Context] = if self.focus.pane == Pane::Samples { &[Context::Samples] } else { &[] };
        match self.focus.pane {
            Pane::Message => Mode::typing(&[Context::Message, Context::Chat, Context::Files]),
            pane => Mode::browsing(&[own, Inspector::contexts(pane), &[Context::Chat, Context::Files]].concat()),
        }
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        use Action::*;
        let has_spoken = self.talk.turns().len() > self.talk.forked_at.unwrap_or(0);
        let mut hints = Vec::from_iter(self.is_busy().then_some(if self.is_handed_over { HandOver } else { Stop }));
        hints.extend(self.talk.take().fault.as_ref().map(|_| Retry));
        match self.focus.pane {
            Pane::Message if has_spoken => hints.extend([Send, SaveChat, Back, HandOver, Retry, NewChat, SendSamples]),
            Pane::Message => hints.extend([Send, HandOver, SendSamples, Back, NewLine]),
            Pane::Samples => hints.extend([Adopt, Down, Retry, EditPrompt, SaveChat, NextPane]),
            Pane::Tools => hints.extend([OpenCall, NextPane, Copy, EditTools, Back]),
            _ => {
                hints.extend([Write, EditPrompt, Fork, SaveChat, Sample, Request, Retry, NewChat]);
                hints.extend((!self.earlier.is_empty()).then_some(PreviousChat));
            }
        }
        indexmap::IndexSet::<Action>::from_iter(hints).into_iter().collect()
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        let all = [Pane::Message, Pane::Conversation, Pane::Tools, Pane::Samples];
        let panes = &all[..all.len() - usize::from(self.talk.takes.len() == 1)];
        match action {
            Action::Send | Action::SendSamples | Action::Retry | Action::SaveAndRun => self.play(action, shell),
            Action::Stop => self.stop(),
            Action::NewLine => drop(self.message.break_line()),
            Action::HandOver => self.hand_over(shell),
            Action::SaveChat => self.save(shell),
            Action::NewChat => self.replace(Talk::default()),
            Action::PreviousChat => self.go_back(shell),
            Action::Adopt if self.talk.take().is_playing => shell.inform("This sample has not finished."),
            Action::Adopt => {
                let chosen = self.talk.take().clone();
                self.stop();
                self.talk.takes = vec![chosen];
                self.focus.pane = Pane::Message;
                self.talk.chosen = 0;
                self.store(shell);
            }
            Action::Write => self.focus.pane = Pane::Message,
            _ if self.focus.act(action, panes) => {}
            Action::Back if self.focus.pane == Pane::Conversation => {
                shell.intend(Intent::Act(Tab::Chat, Action::Practice))
            }
            Action::Back => self.focus.pane = Pane::Conversation,
            _ if self.focus.pane == Pane::Samples && self.samples.act(action) => self.choose_sample(),
            _ => {
                let subject = self.subject(shell);
                self.inspector.act(action, &mut self.focus, &subject, shell);
            }
        }
    }

    fn typed(&mut self, typed: &Typed, _: &mut Shell) {
        if self.focus.pane == Pane::Message {
            self.message.typed(typed);
        }
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, _: &mut Shell) {
        match pane {
            Pane::Message => self.message.point(pointer),
            Pane::Samples => {
                self.samples.point(pointer);
                self.choose_sample();
            }
            _ => self.inspector.point(pane, pointer),
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.draw_panes(canvas, area, shell);
    }
}

impl Chat {
    fn choose_sample(&mut self) {
        self.talk.chosen = self.samples.cursor.min(self.talk.takes.len() - 1);
    }

    fn hand_over(&mut self, shell: &mut Shell) {
        if self.is_handed_over {
            // What the persona has said already, the agent gets to answer.
            if matches!(self.talk.take().activity, None | Some(Activity::Caller)) {
                self.stop();
            }
            (self.is_handed_over, self.is_persona_chosen, self.focus.pane) = (false, false, Pane::Message);
            return shell.inform("The conversation is yours again.");
        } else if self.playing.is_some() {
            return shell.inform("The agent is still answering.");
        } else if self.is_persona_chosen {
            return self.play(Action::HandOver, shell);
        }
        let scenarios = shell.workspace.suite.iter().flat_map(|suite| &suite.scenarios);
        let others = scenarios.filter(|scenario| self.talk.persona.as_ref().is_none_or(|last| last.id != scenario.id));
        let item = |scenario: &Arc<Scenario>| {
            let persona = scenario.persona.as_ref()?;
            let label = format!(
                "{}, {}: {}",
                persona.name,
                persona.mood,
                excerpt(
                    scenario.goals.first().filter(|_| scenario.situation.is_empty()).unwrap_or(&scenario.situation),
                    100
                )
            );
            Some(Item::new(label, Intent::Chat(ChatIntent::Persona(scenario.clone()))))
        };
        let items: Vec<Item> = self.talk.persona.iter().chain(others).filter_map(item).collect();
        if items.is_empty() {
            shell.inform(format!(
                "This suite has no persona. {} in Practice adds one.",
                shell.keymap.label(Action::NewScenario)
            ));
        } else {
            shell.open(Picker::new("Hand the conversation to", items));
        }
    }

    fn save(&mut self, shell: &mut Shell) {
        if self.playing.is_some() {
            return shell.inform("Wait for the agent to finish, so that its answer can give the checks.");
        } else if self.talk.sound_turns() <= self.talk.forked_at.unwrap_or(0) {
            return shell.inform("Send a message first: there is nothing to save yet.");
        }
        if let Some(suite) = shell.playable(Tab::Chat, Action::SaveChat) {
            shell.add_scenario(self.talk.as_scenario(&suite));
        }
    }
}
