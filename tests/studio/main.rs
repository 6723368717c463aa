//! The studio, driven by keys through its real loop, and as the real binary on a pseudo-terminal.

#[path = "../support/mod.rs"]
mod support;

mod chat;
mod compare;
mod driver;
mod editing;
mod history;
mod keys;
mod practice;
mod proposals;
#[cfg(unix)]
mod pty;
mod reading;
mod screens;
mod shop;
mod stored;
#[cfg(unix)]
mod terminal;
