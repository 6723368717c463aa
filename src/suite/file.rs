//! Text files in and out.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::replacement::{Owner, replace};

/// The size limit of a suite, an agent and each file that they name.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

pub(super) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    refuse_special(path)?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size > MAX_FILE_BYTES || file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20),
        ));
    }
    Ok(bytes)
}

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let bytes = read_bytes(path.as_ref())?;
    let (text, _, malformed) = UTF_8.decode(&bytes);
    let (stray, what) = match malformed {
        true => (text.find(char::REPLACEMENT_CHARACTER).or(Some(0)), "is not UTF-8; save it as UTF-8"),
        false => (text.find('\0'), "holds a NUL character; remove it, or save the file as UTF-8 if it is UTF-16"),
    };
    match stray.map(|at| super::problem::line_number(&text, at)) {
        Some(line) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {line} {what}"))),
        None => Ok(text.into_owned()),
    }
}

/// Reading a pipe or a device may never end.
fn refuse_special(path: &Path) -> io::Result<()> {
    match fs::metadata(path)? {
        found if found.is_file() || found.is_dir() => Ok(()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is a pipe or a device, and not a regular file")),
    }
}

/// Opens data that the user has named, where `-` is stdin. A named pipe is waited for, since its writer may start later.
pub fn open_input(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Replaces a file in one step. It keeps its permissions, line endings and encoding, and a link to it stays a link.
pub fn save(path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    let path = path.as_ref();
    let (path, old) = match fs::canonicalize(path) {
        Ok(real) => {
            refuse_special(&real)?;
            (real.clone(), fs::read(real)?)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            // Creating it first follows a link that points nowhere yet.
            File::options().append(true).create(true).open(path)?;
            (fs::canonicalize(path)?, Vec::new())
        }
        Err(error) => return Err(error),
    };
    if fs::metadata(&path)?.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    replace(&path, Owner::User, &encode_like(&old, text))
}

fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let (old_text, encoding, _) = UTF_8.decode(old);
    let mut text = text.replace("\r\n", "\n");
    if old_text.matches("\r\n").count() * 2 > old_text.matches('\n').count() {
        text = text.replace('\n', "\r\n");
    }
    if Encoding::for_bom(old).is_some() {
        text.insert(0, '\u{feff}');
    }
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.into_bytes()
    }
}
