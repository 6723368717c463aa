//! The built-in provider. Most tests run a toy model with random weights; those in `real` fetch SmolLM2-135M and
//! run with `cargo test --test builtin -- --ignored`.

mod ask;
mod folder;
mod hub;
mod install;
mod judge;
mod real;
mod replies;
mod smollm3;
mod toy;
