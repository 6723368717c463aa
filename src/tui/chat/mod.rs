//! The Chat screen: talk to the agent in the sandbox, from nothing or from a fork of any conversation.

mod draw;
mod input;
mod jobs;
mod talk;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use jobs::{Job, News};

use super::action::Action;
use super::inspector::Inspector;
use super::message::{Effect, Fork};
use super::shell::{Shell, Tab};
use super::view::{Focus, Pane};
use super::widgets::pager::Pager;
use super::widgets::text_box::TextBox;
use crate::suite::Scenario;
use crate::transcript::{Event, Speaker, Transcript};
use crate::tui::stored;
use crate::workflow::chat_as_run;
use jobs::{Happening, SessionSlot};
use talk::{Take, Talk};

const SAMPLES: usize = 5;

/// What dialogs can ask of Chat.
pub enum ChatIntent {
    /// Hand the conversation to this scenario's persona.
    Persona(Arc<Scenario>),
}

pub struct Chat {
    talk: Talk,
    /// The chats that a new one or a fork has replaced, the latest last.
    earlier: Vec<Talk>,
    message: TextBox,
    playing: Option<Playing>,
    /// Changes with every turn played and every change of chat.
    ticket: u64,
    /// A persona speaks next.
    is_handed_over: bool,
    /// It has been chosen, and is to speak as soon as nothing stands in the way.
    is_persona_chosen: bool,
    session_slot: SessionSlot,
    focus: Focus,
    inspector: Inspector,
    samples: Pager,
}

/// A turn in flight, and what to go back to if it is stopped.
struct Playing {
    cancel: CancellationToken,
    before: Talk,
    typed: Option<String>,
}

impl Default for Chat {
    fn default() -> Self {
        Self {
            talk: Talk::default(),
            earlier: Vec::new(),
            message: TextBox::default(),
            playing: None,
            ticket: 0,
            is_handed_over: false,
            is_persona_chosen: false,
            session_slot: SessionSlot::default(),
            focus: Focus { pane: Pane::Message, zoomed: false },
            inspector: Inspector::default(),
            samples: Pager::default(),
        }
    }
}

impl Chat {
    pub fn carry_out(&mut self, intent: ChatIntent, shell: &mut Shell) {
        let ChatIntent::Persona(scenario) = intent;
        if self.talk.turns().is_empty() && self.talk.forked_at.is_none() {
            self.talk.origin = scenario.clone();
        }
        (self.talk.persona, self.is_persona_chosen) = (Some(scenario), true);
        self.play(Action::HandOver, shell);
    }

    pub fn fork(&mut self, fork: Fork, shell: &mut Shell) {
        let takes = vec![Take { transcript: fork.transcript.before(fork.turn).into(), ..Take::default() }];
        let unsent = fork.transcript.turns[fork.turn].user.clone();
        let mut talk = Talk { takes, chosen: 0, unsent, run_id: None, ..self.talk.clone() };
        if shell.tab == Tab::Chat {
            talk.forked_at = talk.forked_at.map(|kept| kept.min(fork.turn));
        } else {
            talk.setting = Scenario { persona: fork.scenario.persona.clone(), ..fork.scenario.world() }.into();
            talk.persona = fork.scenario.persona.is_some().then(|| fork.scenario.clone());
            (talk.origin, talk.forked_at, talk.agents) = (fork.scenario, Some(fork.turn), vec![fork.agent; fork.turn]);
        }
        self.replace(talk);
        shell.tab = Tab::Chat;
        if fork.samples {
            self.play(Action::SendSamples, shell);
        }
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        if news.ticket != self.ticket {
            return;
        }
        match news.of {
            Happening::NeverBegan => self.stop(),
            Happening::Event(index, event) => match (self.talk.takes.get_mut(index), *event) {
                (Some(take), Event::Activity(activity)) => take.activity = Some(activity),
                (Some(take), event) => Arc::make_mut(&mut take.transcript).apply(event),
                (None, _) => {}
            },
            Happening::TakeOver(index, fault) => {
                if let Some(take) = self.talk.takes.get_mut(index) {
                    (take.fault, take.activity, take.is_playing) = (fault, None, false);
                }
                if self.talk.takes.iter().all(|take| !take.is_playing) {
                    self.turn_over(shell);
                }
            }
        }
    }

    fn turn_over(&mut self, shell: &mut Shell) {
        let typed = self.playing.take().and_then(|playing| playing.typed);
        let never_began = self.talk.take().fault.is_some() && !self.talk.has_begun();
        self.give_back(typed.filter(|_| never_began));
        self.is_persona_chosen = never_began && self.is_handed_over;
        self.store(shell);
        if !std::mem::take(&mut self.is_handed_over) || self.talk.take().fault.is_some() {
            return;
        }
        let (take, turns) = (self.talk.take(), self.talk.turns());
        let limit = self.talk.persona.as_ref().and_then(|scenario| scenario.max_turns);
        let limit = limit.or(shell.workspace.suite.as_ref().map(|suite| suite.limits.max_turns)).unwrap_or(0);
        let in_a_row = turns.iter().rev().take_while(|turn| turn.speaker == Speaker::Caller).count();
        let has_left = take.transcript.ending.is_some() || take.transcript.caller_has_left();
        if has_left || in_a_row >= limit as usize {
            shell.inform("The persona is done, and the conversation is yours again.");
        } else {
            // Half-typed edits must not be saved just because the persona speaks again.
            shell.just_saved = true;
            self.play(Action::HandOver, shell);
            shell.just_saved = false;
        }
    }

    fn store(&mut self, shell: &mut Shell) {
        let transcript = Transcript::clone(&self.talk.take().transcript);
        let Some((suite, agent)) =
            shell.workspace.suite.as_ref().zip(self.talk.agents.last()).filter(|_| !transcript.turns.is_empty())
        else {
            return;
        };
        let (project, scenario) = (shell.workspace.project.clone(), Scenario::clone(&self.talk.setting));
        let mut run = chat_as_run(project, &suite.name, agent.clone(), scenario, transcript);
        run.header.id = self.talk.run_id.get_or_insert(run.header.id.clone()).clone();
        shell.perform(Effect::Stored(stored::Job::Save(run.into())));
    }

    /// Plays a turn: the typed message, the last turn again, or the persona's next line.
    fn play(&mut self, action: Action, shell: &mut Shell) {
        let is_typed = matches!(action, Action::Send | Action::SendSamples);
        if is_typed && self.playing.is_some() {
            return shell.inform("The agent is still answering.");
        }
        let Some((suite, agent)) = shell.playable(Tab::Chat, action).zip(shell.workspace.agent()) else { return };
        let typed = Some(self.message.text().trim().to_owned()).filter(|text| !text.is_empty());
        let (kept, message, takes) = match (action, self.talk.turns().split_last()) {
            (Action::HandOver, _) => (self.talk.sound_turns(), None, 1),
            (Action::Send | Action::SendSamples, _) if typed.is_none() => return,
            (Action::SendSamples, _) => (self.talk.sound_turns(), typed.clone(), SAMPLES),
            (Action::Send, _) => (self.talk.sound_turns(), typed.clone(), 1),
            _ if self.is_persona_chosen && self.playing.is_none() => (self.talk.sound_turns(), None, 1),
            _ if typed.is_some() && !self.talk.has_begun() && self.playing.is_none() => {
                return self.play(Action::Send, shell);
            }
            (_, Some((last, before))) if before.len() >= self.talk.forked_at.unwrap_or(0) => {
                (before.len(), Some(last.user.clone()), self.talk.takes.len())
            }
            // A fork that has played nothing yet has its turn in the message box.
            _ if typed.is_some() => return self.play(Action::Send, shell),
            _ => return shell.inform("There is no turn to play again yet."),
        };
        let before = self.talk.take().transcript.before(kept);
        self.stop();
        let (cancel, typed) = (CancellationToken::new(), typed.filter(|_| is_typed));
        if is_typed {
            self.message = TextBox::default();
        }
        self.playing = Some(Playing { cancel: cancel.clone(), before: self.talk.clone(), typed });
        self.is_handed_over = message.is_none();
        self.talk.agents.resize(kept, agent.clone());
        self.talk.agents.push(agent);
        let take = Take { transcript: before.clone().into(), is_playing: true, ..Take::default() };
        (self.talk.takes, self.talk.chosen, self.samples) = (vec![take; takes], 0, Pager::default());
        if takes > 1 && self.focus.pane != Pane::Editor {
            self.focus.pane = Pane::Samples;
        } else if self.focus.pane == Pane::Samples {
            self.focus.pane = Pane::Message;
        }
        self.talk.setting = self.talk.scenario(&suite, true).into();
        let (scenario, options) = (self.talk.scenario(&suite, message.is_none()).into(), shell.workspace.options());
        let (ticket, session_slot) = (self.ticket, self.session_slot.clone());
        let job = Job { ticket, suite, scenario, options, before, message, takes, cancel, action, session_slot };
        shell.perform(Effect::Chat(job.into()));
    }

    /// Takes back the turn in flight, and returns its message to the box. Samples that have finished are kept.
    fn stop(&mut self) {
        (self.ticket, self.is_handed_over) = (self.ticket + 1, false);
        let Some(playing) = self.playing.take() else { return };
        playing.cancel.cancel();
        self.talk.takes.retain(|take| !take.is_playing);
        self.talk.chosen = 0;
        if self.talk.takes.is_empty() {
            self.talk = playing.before;
            self.give_back(playing.typed);
        }
        if self.focus.pane == Pane::Samples && self.talk.takes.len() == 1 {
            self.focus.pane = Pane::Message;
        }
    }

    /// Returns a message that came to nothing to the box, before whatever has been typed since.
    fn give_back(&mut self, typed: Option<String>) {
        if let Some(typed) = typed {
            self.message = TextBox::after(format!("{typed}\n{}", self.message.text()).trim_end());
        }
    }

    /// Puts the present chat aside, where it can be gone back to.
    fn replace(&mut self, talk: Talk) {
        self.stop();
        let unsent = std::mem::replace(&mut self.message, TextBox::after(&talk.unsent)).text();
        let left = Talk { unsent, ..std::mem::replace(&mut self.talk, talk) };
        self.earlier.extend((!left.turns().is_empty() || !left.unsent.is_empty()).then_some(left));
        (self.focus.pane, self.is_persona_chosen) = (Pane::Message, false);
    }

    /// Going back again and again visits every chat in turn.
    fn go_back(&mut self, shell: &mut Shell) {
        let Some(talk) = self.earlier.pop() else { return shell.inform("There is no earlier chat.") };
        let others = self.earlier.len();
        self.replace(talk);
        self.earlier.rotate_left(others);
        self.focus.pane = Pane::Conversation;
    }
}
