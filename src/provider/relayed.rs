//! Reads a model's stream that comes from someone else's server, as an outside agent's may.

use super::failure::Failure;
use super::wire::{self, EventReader, PartialReply};
use super::{Delta, Reply};
use crate::config::Protocol;

/// Errors continue a sentence that starts with the sender's name, and are not masked.
pub struct RelayedStream<'a> {
    reader: EventReader<'static>,
    partial: PartialReply<'a>,
}

impl<'a> RelayedStream<'a> {
    pub fn new(protocol: Protocol, on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send)) -> Self {
        Self { reader: EventReader::new(wire::of(protocol)), partial: PartialReply::new(on_delta) }
    }

    pub fn read(&mut self, data: &str) -> Result<(), String> {
        self.reader.read(data.trim(), &mut self.partial).map_err(explain)
    }

    pub fn finish(self) -> Result<Reply, String> {
        self.partial.finish(None).map_err(explain)
    }
}

fn explain(failure: Failure) -> String {
    match failure {
        Failure::Passing(what) | Failure::Lasting(what) => what,
        Failure::Complaint(complaint) => {
            format!("reported an error in its stream: {}", crate::secrets::excerpt(complaint.generation(), 300))
        }
        _ => "sent a stream that cannot be read".into(),
    }
}
