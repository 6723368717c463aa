//! What the integration tests share: a scratch project that runs the real binary, and a scripted model server.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod model_server;
pub mod obedient;
mod project;

pub use model_server::{Asked, ModelServer, Say};
pub use project::{Outcome, Project};
