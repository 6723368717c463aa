//! Etude rehearses an LLM agent before it meets customers. `docs/architecture.md` maps the modules.

pub mod cli;

pub mod tui;

mod server;

pub mod report;

mod workflow;

mod runner;

pub mod grade;

pub mod compare;

pub mod store;

pub mod provider;

mod config;

pub mod record;

pub mod suite;

pub mod formats;
pub mod transcript;

mod process;

mod log;

mod secrets;

pub mod home;
mod replacement;

pub mod text;
mod watch;
