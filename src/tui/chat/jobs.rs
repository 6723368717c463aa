//! Plays one turn of a chat in the sandbox, once or several times.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::suite::{Scenario, Suite};
use crate::transcript::{Event, Fault, Transcript};
use crate::tui::action::Action;
use crate::tui::message::{Intent, Message};
use crate::tui::post::Post;
use crate::tui::shell::Tab;
use crate::workflow::{Chat, Error, RunOptions, Session, Workflows};

pub struct Job {
    /// Names this turn in the news of it.
    pub ticket: u64,
    pub suite: Arc<Suite>,
    pub scenario: Arc<Scenario>,
    pub options: RunOptions,

    pub before: Transcript,
    /// `None` lets the scenario's persona speak.
    pub message: Option<String>,
    pub takes: usize,
    pub cancel: CancellationToken,
    /// What asked for it, and can ask again.
    pub action: Action,
    pub session_slot: SessionSlot,
}

pub struct News {
    pub ticket: u64,
    pub of: Happening,
}

pub enum Happening {
    /// In the take with this index.
    Event(usize, Box<Event>),
    TakeOver(usize, Option<Fault>),
    NeverBegan,
}

/// Keeps the session between turns, since an agent that is a program remembers the conversation in its process.
#[derive(Clone, Default)]
pub struct SessionSlot(Arc<Mutex<Option<Kept>>>);

struct Kept {
    session: Session,
    ticket: Arc<AtomicU64>,
    suite: Arc<Suite>,
    scenario: Arc<Scenario>,
    options: RunOptions,
}

impl SessionSlot {
    fn swap(&self, kept: Option<Kept>) -> Option<Kept> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), kept)
    }
}

impl Job {
    pub async fn run(self, workflows: Workflows, post: Post) {
        match self.cancel.run_until_cancelled(self.play(&workflows, &post)).await {
            Some(Ok(())) => return,
            Some(Err(error)) => {
                self.tell(&post, Happening::NeverBegan);
                post.send(Message::Blocked(error, Intent::Act(Tab::Chat, self.action)));
            }
            None => {}
        }
        post.send(Message::Preparing(None));
    }

    async fn play(&self, workflows: &Workflows, post: &Post) -> Result<(), Error> {
        let chat = workflows.chat(&self.suite, self.scenario.clone(), &self.options)?;
        chat.prepare(&|progress| post.send(Message::Preparing(Some(progress)))).await?;
        post.send(Message::Preparing(None));
        let take = async |index| self.tell(post, Happening::TakeOver(index, self.take(index, &chat, post).await.err()));
        join_all((0..self.takes).map(take)).await;
        Ok(())
    }

    async fn take(&self, index: usize, chat: &Chat, post: &Post) -> Result<(), Fault> {
        let mut kept = match self.session_slot.swap(None).filter(|kept| index == 0 && self.continues(kept)) {
            Some(kept) => kept,
            None => self.open(index, chat, post.clone()).await?,
        };
        kept.ticket.store(self.ticket, Ordering::Relaxed);
        match &self.message {
            Some(message) => kept.session.say(message).await?,
            None => kept.session.caller_turn().await?,
        }
        if index == 0 {
            self.session_slot.swap(Some(kept));
        }
        Ok(())
    }

    fn continues(&self, kept: &Kept) -> bool {
        Arc::ptr_eq(&kept.suite, &self.suite)
            && kept.scenario == self.scenario
            && kept.options.models == self.options.models
            && kept.session.transcript().turns == self.before.turns
    }

    async fn open(&self, index: usize, chat: &Chat, post: Post) -> Result<Kept, Fault> {
        let ticket = Arc::new(AtomicU64::new(self.ticket));
        let current = ticket.clone();
        let listener = move |event: &Event| {
            let of = Happening::Event(index, event.clone().into());
            post.send(Message::Chat(News { ticket: current.load(Ordering::Relaxed), of }));
        };
        let session = chat.open(self.before.clone(), Box::new(listener)).await?;
        Ok(Kept {
            session,
            ticket,
            suite: self.suite.clone(),
            scenario: self.scenario.clone(),
            options: self.options.clone(),
        })
    }

    fn tell(&self, post: &Post, of: Happening) {
        post.send(Message::Chat(News { ticket: self.ticket, of }));
    }
}
