//! `etude convert`: prints a suite for another tool's tests.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, UNDECIDED, output};
use crate::suite;
use crate::text::printable;

#[derive(clap::Args)]
#[command(after_help = "Exits with 2 if a test or a check had to be left out. The suite is printed all the same.")]
pub struct Args {
    /// A promptfoo config, or an ADK eval set
    file: PathBuf,
}

pub fn convert(args: &Args) -> Result<Exit> {
    let converted = suite::convert(&args.file)?;
    output::print(converted.text.as_bytes())?;
    converted.notes.iter().for_each(|note| tell!("{}", printable(note)));
    Ok(if converted.is_whole { 0 } else { UNDECIDED })
}
