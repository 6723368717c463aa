//! Replaces a file in one step, so that it keeps what it held until the whole of the new text is there.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The file keeps its permissions, and is on the disk before it takes the old one's place.
    User,
    /// The file is private, and is written too often to wait for the disk.
    Etude,
}

/// The new text of a file. Dropping it leaves the old file as it was.
pub struct Replacement {
    path: PathBuf,
    owner: Owner,
    new: NamedTempFile,
}

impl Replacement {
    /// A link at `path` would itself be replaced, so follow it first.
    pub fn of(path: &Path, owner: Owner) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        // As for any new file, the umask narrows it.
        #[cfg(unix)]
        if owner == Owner::User && !path.exists() {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        let new = builder.tempfile_in(path.parent().unwrap_or(path))?;
        if let (Owner::User, Ok(old)) = (owner, fs::metadata(path)) {
            new.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { path: path.into(), owner, new })
    }

    pub fn file(&mut self) -> &mut File {
        self.new.as_file_mut()
    }

    pub fn finish(self) -> io::Result<()> {
        if self.owner == Owner::User {
            // Some disks say that they are full only now.
            self.new.as_file().sync_all()?;
        }
        let Err(mut refused) = self.new.persist(&self.path) else { return Ok(()) };
        // A file that is mounted by itself, or is another user's in a shared folder, can only be written over.
        match refused.error.kind() {
            ErrorKind::ResourceBusy | ErrorKind::CrossesDevices | ErrorKind::PermissionDenied => {
                refused.file.rewind()?;
                let mut old = File::create(self.path)?;
                let Err(error) = io::copy(&mut refused.file, &mut old).and_then(|_| old.sync_all()) else {
                    return Ok(());
                };
                // The old content is gone by now, so the new must not be.
                let (_, kept) = refused.file.keep()?;
                Err(io::Error::new(error.kind(), format!("{error}; the whole text is in {}", kept.display())))
            }
            _ => Err(refused.error),
        }
    }
}

pub fn replace(path: &Path, owner: Owner, bytes: &[u8]) -> io::Result<()> {
    let mut replacement = Replacement::of(path, owner)?;
    replacement.file().write_all(bytes)?;
    replacement.finish()
}
