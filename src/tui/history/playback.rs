//! A stored conversation told again, a message at a time or at its recorded pace. No model is called.

use std::sync::Arc;
use std::time::Duration;

use ratatui::text::Line;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Job;
use crate::transcript::{Event, Transcript};
use crate::tui::inspector::Subject;
use crate::tui::message::Effect;
use crate::tui::shell::Shell;
use crate::tui::theme::ACCENT;
use crate::tui::widgets::pager::stamp;

pub(super) struct Playback {
    whole: Subject,
    events: Vec<(Duration, Event)>,
    /// For each message, how many events have been told once it is complete.
    stops: Vec<usize>,
    told: usize,
    so_far: Arc<Transcript>,
    /// Set while it plays by itself. Dropping it stops the clock.
    clock: Option<DropGuard>,
}

impl Playback {
    /// At its beginning, and paused.
    pub fn of(whole: Subject) -> Self {
        let events = whole.transcript.playback();
        let begins_a_message = |at: &usize| matches!(events[*at].1, Event::UserSaid(_) | Event::StepStarted);
        let stops = (0..events.len()).filter(begins_a_message).skip(1).chain([events.len()]).collect();
        Self { whole, events, stops, told: 0, so_far: Arc::default(), clock: None }
    }

    pub fn is_playing(&self) -> bool {
        self.clock.is_some()
    }

    pub fn pause(&mut self) {
        self.clock = None;
    }

    /// From the beginning, if all has been told.
    pub fn play(&mut self, shell: &mut Shell) {
        if self.is_over() {
            self.tell_up_to(0);
        }
        self.tell_up_to(self.told.max(self.stops[0]));
        self.wind(shell);
    }

    /// The pause before the next event is over.
    pub fn tick(&mut self, shell: &mut Shell) {
        let at_once = self.events.iter().skip(self.told + 1).take_while(|(pause, _)| pause.is_zero()).count();
        self.tell_up_to(self.told + 1 + at_once);
        self.wind(shell);
    }

    pub fn step(&mut self, forward: bool) {
        self.pause();
        let mut stops = self.stops.iter().copied();
        let stop = if forward { stops.find(|stop| *stop > self.told) } else { stops.rfind(|stop| *stop < self.told) };
        self.tell_up_to(stop.unwrap_or(self.told.max(self.stops[0])));
    }

    /// The verdict comes with the last message.
    pub fn subject(&self) -> Subject {
        let state = match (self.is_over(), self.is_playing()) {
            (true, _) => "playback over",
            (_, true) => "playing back",
            _ => "playback paused",
        };
        let message = self.stops.partition_point(|stop| *stop < self.told) + 1;
        Subject {
            id: stamp((self.whole.id, "playback")),
            note: Line::styled(format!("{state} · message {message} of {}", self.stops.len()), ACCENT),
            transcript: self.so_far.clone(),
            result: self.whole.result.clone().filter(|_| self.is_over()),
            opens_at_end: true,
            afterword: Vec::new(),
            ..self.whole.clone()
        }
    }

    fn is_over(&self) -> bool {
        self.told == self.events.len()
    }

    fn wind(&mut self, shell: &mut Shell) {
        self.clock = self.events.get(self.told).map(|(pause, _)| {
            let clock = CancellationToken::new();
            shell.perform(Effect::History(Job::Wait(*pause, clock.clone())));
            clock.drop_guard()
        });
    }

    fn tell_up_to(&mut self, end: usize) {
        if end < self.told {
            (self.told, self.so_far) = (0, Arc::default());
        }
        let so_far = Arc::make_mut(&mut self.so_far);
        self.events[self.told..end].iter().for_each(|(_, event)| so_far.apply(event.clone()));
        self.told = end;
    }
}
