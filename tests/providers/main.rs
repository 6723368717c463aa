//! The HTTP providers, against a loopback server that enforces each protocol's rules.

mod anthropic;
mod assembly;
mod chat;
mod cli;
mod cloud;
mod exchange;
mod faults;
mod ollama;
mod requests;
mod responses;
mod setup;
#[path = "../support/mod.rs"]
mod support;
mod vendors;
mod verdicts;
