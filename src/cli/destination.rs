//! Where a result is written: stdout, or a file that keeps what it held until the whole of the new text is there.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::replacement::{Owner, Replacement};

const BUFFER_BYTES: usize = 64 << 10;
const MOST_LINKS: usize = 40;

/// A reader that stops early, such as `head`, is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    match write_to(io::stdout().lock(), write) {
        Err(Failure::Writing(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(|failure| failure.at("to stdout")),
    }
}

pub fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        let Some(mut new) = replacement(path)? else { return write_to(File::create(path)?, write) };
        write_to(new.file(), write)?;
        Ok(new.finish()?)
    };
    attempt().map_err(|failure: Failure| failure.at(path.display()))
}

/// For the file that `path` leads to. `None` when it has to be written where it is.
fn replacement(path: &Path) -> io::Result<Option<Replacement>> {
    let Some(real) = follow_links(path) else { return Ok(None) };
    match fs::metadata(&real) {
        // A device or a pipe holds nothing to keep, and nor does the empty file that a CI job hands out.
        Ok(old) if !old.is_file() || old.len() == 0 => return Ok(None),
        // Replacing it would get round its permissions.
        Ok(_) => drop(File::options().write(true).open(&real)?),
        Err(_) => {}
    }
    match Replacement::of(&real, Owner::User) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => Ok(None),
        new => new.map(Some),
    }
}

/// `None` for a name such as `/dev/stdout`, which means a file that is open already, wherever that may be.
fn follow_links(path: &Path) -> Option<PathBuf> {
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MOST_LINKS {
        let folder = path.parent()?.canonicalize().ok()?;
        if folder == Path::new("/dev") || folder.starts_with("/dev/fd") || folder.starts_with("/proc") {
            return None;
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Some(path),
        }
    }
    None
}

enum Failure {
    Writing(io::Error),
    /// What was to be written could not be made.
    Other(anyhow::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Writing(error)
    }
}

impl Failure {
    fn at(self, place: impl std::fmt::Display) -> anyhow::Error {
        match self {
            Self::Writing(error) => anyhow::Error::new(error).context(format!("cannot write {place}")),
            Self::Other(error) => error,
        }
    }
}

fn write_to(out: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, Watched { out, error: None });
    let written = write(&mut out).and_then(|()| out.flush().context("cannot flush"));
    match out.into_parts().0.error {
        Some(error) => Err(Failure::Writing(error)),
        None => written.map_err(Failure::Other),
    }
}

/// Keeps a writer's error, which would otherwise come back wrapped in those of whatever was writing.
struct Watched<W> {
    out: W,
    error: Option<io::Error>,
}

impl<W> Watched<W> {
    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        if kind != ErrorKind::Interrupted {
            self.error = Some(error);
        }
        kind.into()
    }
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| self.keep(error))
    }
}
