//! `--format` and `--output`.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::record::Run;
use crate::report::json::{Detail, RunReport};
use crate::report::text::{self, Pen};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// [default: by the ending of --output, or else text]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(match self.output.as_ref().and_then(|path| path.extension()?.to_str()) {
            Some("json") => Format::Json,
            _ => Format::Text,
        })
    }

    /// Finds a path that cannot be written before a run has been paid for.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        ensure!(!path.is_dir(), "--output {} is a folder; name a file", path.display());
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
    }

    pub fn pen(&self) -> Pen {
        if self.output.is_some() { Pen { colour: false } } else { pen_for(&std::io::stdout()) }
    }

    /// Text shows whole conversations only when `transcripts` is set. The other formats always do.
    pub fn runs(&self, runs: &[Run], transcripts: bool) -> Result<()> {
        let rendered = match self.format() {
            Format::Text => {
                runs.iter().map(|run| text::run(run, transcripts, self.pen())).collect::<Vec<_>>().join("\n")
            }
            Format::Json => {
                one_or_array(&runs.iter().map(|run| RunReport::new(run, Detail::Whole)).collect::<Vec<_>>())?
            }
        };
        self.write(&rendered)
    }

    pub fn write(&self, rendered: &str) -> Result<()> {
        self.check()?;
        match &self.output {
            Some(path) => std::fs::write(path, rendered).with_context(|| format!("cannot write {}", path.display())),
            None => print(rendered.as_bytes()),
        }
    }
}

pub fn pen_for(stream: &impl IsTerminal) -> Pen {
    Pen { colour: stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn one_or_array(values: &[impl Serialize]) -> Result<String> {
    if let [one] = values { json(one) } else { json(&values) }
}

/// A reader that stops early, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}
