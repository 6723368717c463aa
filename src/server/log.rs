//! The server's lines on stderr. If no one reads them they are dropped, so that a full pipe stalls no request.

use std::sync::mpsc::{SyncSender, sync_channel};

use crate::secrets;
use crate::text::{printable, tell};

#[derive(Clone)]
pub struct Log(SyncSender<String>);

impl Log {
    pub fn to_stderr() -> Self {
        let (sender, lines) = sync_channel::<String>(1024);
        std::thread::spawn(move || lines.iter().for_each(|line| tell(&printable(&secrets::mask(line)))));
        Self(sender)
    }

    pub fn say(&self, line: impl Into<String>) {
        let _ = self.0.try_send(line.into());
    }
}
