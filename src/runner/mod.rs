//! Plays conversations and says what happens. It is told what to play, and knows no terminal and no HTTP request.

mod agent;
mod budget;
mod caller;
mod cookies;
mod harness;
mod live_tool;
mod mcp;
mod outside;
mod sandbox;
mod schedule;
mod session;
mod toolbox;
mod web;

pub use budget::Budget;
pub use caller::SharedLines;
pub use harness::{Harness, Setup};
pub use sandbox::{Gap, MockFiller};
pub use schedule::{Batch, Job, Observer, Regrade, Start};
pub use session::{Listener, Session};
