//! Reads an outside agent's stream of events. One that is cut off, or that reports an error, is never a reply.

mod a2a;
mod ag_ui;
mod event;
mod openai;
mod own;
mod told;
mod vercel;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use a2a::Task;
pub use ag_ui::Thread;
pub use event::Event;
pub use own::Paths;
use serde_json::Value;
use told::{MAX_PARTS, Told};

use super::Reported;
use crate::transcript::thinking::Piece;
use crate::transcript::{Step, Turn};

const CUT: &str = "broke off its reply: the stream ended";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamKind {
    Chat,
    Responses,
    AgUi,
    Vercel,
    A2a,
}

impl StreamKind {
    pub fn of(first: &Event) -> Option<Self> {
        Some(match first.json["type"].as_str() {
            Some("RUN_STARTED") => Self::AgUi,
            Some("start" | "start-step" | "text-start") => Self::Vercel,
            Some("response.created") => Self::Responses,
            _ if first.json["choices"].is_array() => Self::Chat,
            _ if first.json["jsonrpc"].is_string() => Self::A2a,
            _ => return None,
        })
    }
}

/// What a conversation's streams have said that its later requests and streams depend on.
#[derive(Default)]
pub struct Memory {
    pub thread: Thread,
    pub task: Task,
    /// A stream of the agent's own events has had one for its end, so any without it was cut. All the conversations of
    /// a run share this.
    pub marks_end: Arc<AtomicBool>,
}

/// Errors continue a sentence that starts with the agent's name.
trait Dialect: Send {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String>;

    /// Fails unless the reply is whole.
    fn finish(&mut self, told: &mut Told) -> Result<(), String>;
}

pub struct Stream<'a> {
    dialect: Box<dyn Dialect>,
    told: Told<'a>,
}

/// What a stream answers.
pub struct Asked<'a> {
    pub turns: &'a [Turn],
    /// The scenario checks for a reply in JSON.
    pub wants_json: bool,
    pub memory: &'a mut Memory,
}

impl<'a> Stream<'a> {
    pub fn new(kind: StreamKind, asked: Asked<'a>) -> Self {
        let dialect: Box<dyn Dialect> = match kind {
            StreamKind::Chat => Box::<openai::Chat>::default(),
            StreamKind::Responses => Box::<openai::Responses>::default(),
            StreamKind::AgUi => Box::<ag_ui::AgUi>::default(),
            StreamKind::Vercel => Box::<vercel::Vercel>::default(),
            StreamKind::A2a => Box::<a2a::A2a>::default(),
        };
        Self { dialect, told: Told::new(asked) }
    }

    /// For an application's own events. `shows_cuts` says whether the connection would tell if it broke.
    pub fn at_paths(paths: Paths, shows_cuts: bool, asked: Asked<'a>) -> Self {
        Self { dialect: Box::new(own::Own::new(paths, shows_cuts)), told: Told::new(asked) }
    }

    /// `show` is given the words that the event adds.
    pub fn read(&mut self, event: &Event, show: &mut impl FnMut(Piece<'_>)) -> Result<(), String> {
        if event.is_done() {
            self.told.is_closed = true;
        } else {
            self.dialect.read(event, &mut self.told)?;
        }
        if self.told.steps.len().max(self.told.asides.len()) > MAX_PARTS {
            return Err(format!("sent more than {MAX_PARTS} messages in one stream"));
        }
        if let Some(usage @ Value::Object(_)) = event.json.get("usage") {
            self.told.usage = usage.clone();
        }
        self.told.show(show);
        Ok(())
    }

    /// Its protocol's last event has come, though the server may keep the connection open.
    pub fn is_closed(&self) -> bool {
        self.told.is_closed
    }

    /// Takes the message of a [`StreamKind::Chat`], which the reader of a model's streams puts together.
    pub fn add_message(&mut self, message: Step) {
        self.told.steps.push(message);
    }

    pub fn finish(mut self) -> Result<Reported, String> {
        self.dialect.finish(&mut self.told)?;
        Ok(self.told.finish())
    }
}
