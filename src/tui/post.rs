//! The way from the background to the state.

use tokio::sync::mpsc;

use super::message::Message;
use crate::secrets;

#[derive(Clone)]
pub struct Post(pub mpsc::UnboundedSender<Message>);

impl Post {
    pub fn send(&self, message: Message) {
        // Once the studio has closed, no one is left to tell.
        let _ = self.0.send(message);
    }

    pub fn failure(&self, error: &impl std::fmt::Display) {
        let message = secrets::mask(format!("{error:#}"));
        tracing::warn!("{}", message.lines().next().unwrap_or_default());
        self.send(Message::Failed(message));
    }
}
