//! Etude rehearses an LLM agent before it meets customers. `docs/architecture.md` maps the modules.

pub mod cli;

pub mod tui;

pub mod server;

pub mod report;

pub mod workflow;

mod runner;

pub mod grade;

pub mod compare;

pub mod store;

pub mod provider;

pub mod config;

pub mod record;

pub mod suite;

pub mod formats;
pub mod transcript;

pub mod process;

mod log;

pub mod secrets;

pub mod home;

pub mod text;
