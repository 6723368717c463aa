//! The JSON values of a log, read one at a time. They may span lines, or stand in an array.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;

const CHUNK_BYTES: usize = 256 << 10;
const MOST_BYTES: usize = 512 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const NOT_UTF_8: &str = "this is not UTF-8; save it as UTF-8";

pub(super) struct Objects<R> {
    reader: R,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer begins, and the number of that line.
    at: usize,
    line: usize,
    in_array: bool,
}

impl<R: Read> Objects<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), at: 0, line: 1, in_array: false }
    }

    /// The text of the next value, and the line on which it begins. Errors begin with the line's number.
    pub fn next(&mut self) -> Result<Option<(usize, &str)>> {
        if !self.skip_to_value()? {
            ensure!(!self.in_array, "line {}: this is not JSON: the list does not end", self.line);
            return Ok(None);
        }
        let (length, line) = (self.measure()?, self.line);
        let bytes = &self.buffer[self.at..self.at + length];
        let text = str::from_utf8(bytes)
            .map_err(|error| anyhow!("line {}: {NOT_UTF_8}", line + line_breaks(&bytes[..error.valid_up_to()])))?;
        self.at += length;
        self.line += line_breaks(bytes);
        Ok(Some((line, text)))
    }

    fn skip_to_value(&mut self) -> Result<bool> {
        while self.at < self.buffer.len() || self.read_more()? {
            match (self.buffer[self.at], self.in_array) {
                (b'\n', _) => self.line += 1,
                (b' ' | b'\t' | b'\r', _) | (b',', true) => {}
                (b'[', false) | (b']', true) => self.in_array = !self.in_array,
                // Each of the files that `cat` has joined may begin with one.
                (0xef, _) => {
                    if self.buffer.len() - self.at < BYTE_ORDER_MARK.len() {
                        self.read_more()?;
                    }
                    if !self.buffer[self.at..].starts_with(BYTE_ORDER_MARK) {
                        return Ok(true);
                    }
                    self.at += BYTE_ORDER_MARK.len() - 1;
                }
                _ => return Ok(true),
            }
            self.at += 1;
        }
        Ok(false)
    }

    /// The length of the value that comes next, which is read to its end.
    fn measure(&mut self) -> Result<usize> {
        let mut failed_at = None;
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.at..]).into_iter::<IgnoredAny>();
            let Some(Err(error)) = values.next() else { return Ok(values.byte_offset()) };
            // The end of the buffer can look like any mistake. A real one stays where it is when more is read.
            let place = (error.line(), error.column());
            if failed_at.replace(place) != Some(place) && self.read_more()? {
                continue;
            }
            let line = self.line + error.line().saturating_sub(1);
            // That is how UTF-16 without a byte-order mark looks.
            ensure!(!self.buffer[self.at..].iter().take(2).any(|byte| *byte == 0), "line {line}: {NOT_UTF_8}");
            let message = error.to_string();
            let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
            // A line that was cut short shows as a mistake only in a later one.
            let began = if line > self.line {
                format!(", in the value that begins on line {}", self.line)
            } else {
                String::new()
            };
            bail!("line {line}: this is not JSON: {what} at column {}{began}", error.column());
        }
    }

    /// Doubles what is unread, so that a long value is scanned only a few times. Returns false at the end.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let (unread, line) = (self.buffer.len(), self.line);
        ensure!(unread < MOST_BYTES, "line {line}: one conversation is over the limit of {} MiB", MOST_BYTES >> 20);
        let mut more = self.reader.by_ref().take(unread.max(CHUNK_BYTES) as u64);
        Ok(more.read_to_end(&mut self.buffer).with_context(|| format!("line {line}"))? > 0)
    }
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<(usize, String)>, String> {
        let (mut objects, mut found) = (Objects::new(bytes), Vec::new());
        while let Some((line, text)) = objects.next().map_err(|error| error.to_string())? {
            found.push((line, text.into()));
        }
        Ok(found)
    }

    #[test]
    fn a_value_may_be_cut_anywhere_by_the_end_of_the_buffer() {
        let value = "{\"a\": [-1.5e+3, true,\n\"é\\u00e9\\\"\"]}";
        for before_the_cut in 0..=value.len() {
            let log = format!("{}[{value},\n{value}]", " ".repeat(CHUNK_BYTES - 1 - before_the_cut));
            assert_eq!(read(log.as_bytes()), Ok(vec![(1, value.into()), (3, value.into())]));
        }
    }

    #[test]
    fn a_byte_order_mark_may_be_cut_by_the_end_of_the_buffer() {
        for before_the_cut in 0..=3 {
            let log = format!("{}\u{feff}{{}}", " ".repeat(CHUNK_BYTES - before_the_cut));
            assert_eq!(read(log.as_bytes()), Ok(vec![(1, "{}".into())]));
        }
    }

    #[test]
    fn mistakes_name_their_line() {
        let logs: [(&[u8], &str); 4] = [
            (b"{}\n{\n\"a\" 1}\n{}", "line 3: this is not JSON: expected `:`"),
            (b"[{},\n{}", "line 2: this is not JSON"),
            (b"{}\n{\n\"caf\xe9\": 1}", "line 3: this is not UTF-8"),
            (b"{\0}\0", "line 1: this is not UTF-8"),
        ];
        for (log, message) in logs {
            assert!(read(log).unwrap_err().starts_with(message), "{:?}", read(log));
        }
    }
}
