//! `etude schema`: prints a JSON Schema for editors.

use anyhow::Result;

use super::{Exit, output};
use crate::suite::{agent_schema, suite_schema};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Suite,
    Agent,
}

pub fn schema(kind: Kind) -> Result<Exit> {
    let schema = match kind {
        Kind::Suite => suite_schema(),
        Kind::Agent => agent_schema(),
    };
    output::print(format!("{schema:#}\n").as_bytes()).map(|()| 0)
}
