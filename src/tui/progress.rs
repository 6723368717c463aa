//! Work that plays many conversations and shows only how far it has got.

use ratatui::text::Span;
use tokio_util::sync::CancellationToken;

use super::message::Message;
use super::post::Post;
use super::theme::ACCENT;
use super::widgets::bar;
use crate::provider::Preparing;
use crate::record::{Conversation, RunHeader};
use crate::workflow::Observer;

/// In an experiment, `planned` grows with each round.
#[derive(Default)]
pub struct Progress {
    pub played: usize,
    pub planned: usize,
    pub cancel: CancellationToken,
}

impl Progress {
    /// "██░░░░░░░░ 4 of 20".
    pub fn spans(&self) -> [Span<'static>; 3] {
        let [filled, empty] = bar(self.played as f64 / self.planned.max(1) as f64, 10, ACCENT);
        [filled, empty, Span::styled(format!(" {} of {}", self.played, self.planned), ACCENT)]
    }
}

/// Each screen adds the observer of its own experiments.
pub struct Reporter {
    pub post: Post,
    /// The news that one more conversation has been played.
    pub played: fn() -> Message,
}

impl Observer for Reporter {
    fn preparing(&self, progress: Preparing) {
        self.post.send(Message::Preparing(Some(progress)));
    }

    fn started(&self, _: &RunHeader) {
        self.post.send(Message::Preparing(None));
    }

    fn finished(&self, _: &Conversation) {
        self.post.send((self.played)());
    }
}
