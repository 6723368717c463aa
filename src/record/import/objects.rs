//! The JSON values of a log, read one at a time. They may span lines, or stand in lists. After a mistake, it goes on
//! with the next value that it can find.

use std::io::{self, Read};

use serde::de::IgnoredAny;

use crate::formats::log::{LISTS, starts_export};

const CHUNK_BYTES: usize = 256 << 10;
/// A longer object may be a whole export, so the records in its lists are read one at a time.
const OPENED_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 512 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const NOT_UTF_8: &str = "this is not UTF-8; save it as UTF-8";

pub(super) struct Objects<R> {
    reader: R,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer begins, and the number of that line.
    at: usize,
    line: usize,
    /// How many bytes of that line are read.
    column: usize,
    open: Vec<Open>,
    lists: usize,
}

/// A list or a long object whose end is yet to come.
struct Open {
    line: usize,
    /// The number of a list, from 1.
    list: usize,
    /// Of an object: its text so far, with its lists of records left empty.
    rest: Option<String>,
}

pub(super) struct Object {
    pub line: usize,
    /// The number of the list that it stands in, or 0.
    pub list: usize,
    /// Its text, or why it is not JSON.
    pub text: Result<String, String>,
    /// What was passed over for a mistake, if that is short and stood in no list or export.
    pub broken: Option<String>,
}

enum Fault {
    Unreadable(io::Error),
    Mistake { line: usize, problem: String },
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl<R: Read> Objects<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), at: 0, line: 1, column: 0, open: Vec::new(), lists: 0 }
    }

    pub fn next(&mut self) -> io::Result<Option<Object>> {
        let found = self.find();
        let list = self.open.last().map_or(0, |open| open.list);
        match found {
            Ok(found) => Ok(found.map(|(line, text)| Object { line, list, text: Ok(text), broken: None })),
            Err(Fault::Unreadable(error)) => Err(error),
            Err(Fault::Mistake { line, mut problem }) => {
                if self.open.last().is_some_and(|open| open.line == self.line) && self.at < self.buffer.len() {
                    problem += "; the rest of the line is lost";
                }
                let stands_alone = self.open.is_empty();
                let passed = self.recover()?;
                let broken =
                    (stands_alone && passed.len() < OPENED_BYTES).then(|| String::from_utf8_lossy(&passed).into());
                Ok(Some(Object { line, list, text: Err(problem), broken }))
            }
        }
    }

    /// The text of the next value, and the line on which it begins.
    fn find(&mut self) -> Result<Option<(usize, String)>, Fault> {
        loop {
            let (next, line) = (self.skip_blanks()?, self.line);
            match (next, self.open.last().map(|open| open.rest.is_some())) {
                (None, None) => return Ok(None),
                (None, Some(_)) => {
                    let began = self.open.last().map_or(line, |open| open.line);
                    return Err(Fault::Mistake {
                        line,
                        problem: format!("this is not JSON: what begins on line {began} does not end"),
                    });
                }
                // A list's items may have been copied out with their commas.
                (Some(b','), _) => self.pass(1),
                (Some(b'}'), Some(true)) => {
                    self.pass(1);
                    let ended = self.open.pop().and_then(|open| Some((open.line, open.rest?)));
                    return Ok(ended.map(|(line, rest)| (line, format!("{{{}}}", rest.trim_end_matches(',')))));
                }
                (Some(_), Some(true)) => self.read_field()?,
                (Some(b'['), _) => self.open_list(),
                (Some(b']'), Some(false)) => {
                    self.pass(1);
                    self.open.pop();
                }
                (Some(first), _) => match self.take_value(first == b'{')? {
                    Some(text) => return Ok(Some((line, text))),
                    None => {
                        self.pass(1);
                        self.open.push(Open { line, list: 0, rest: Some(String::new()) });
                    }
                },
            }
        }
    }

    fn open_list(&mut self) {
        self.pass(1);
        self.lists += 1;
        self.open.push(Open { line: self.line, list: self.lists, rest: None });
    }

    /// Of an opened object.
    fn read_field(&mut self) -> Result<(), Fault> {
        let key = self.take_value(false)?.unwrap_or_default();
        if self.skip_blanks()? != Some(b':') {
            return Err(Fault::Mistake { line: self.line, problem: "this is not JSON: expected `:`".into() });
        }
        self.pass(1);
        let has_records = self.skip_blanks()? == Some(b'[') && LISTS.contains(&key.trim_matches('"'));
        let value = if has_records { "[]".into() } else { self.take_value(false)?.unwrap_or_default() };
        if let Some(rest) = self.open.last_mut().and_then(|open| open.rest.as_mut()) {
            rest.extend([&key, ":", &value, ","]);
        }
        if has_records {
            self.open_list();
        }
        Ok(())
    }

    /// Goes to the next line that begins an object or a list, and is indented no further than the broken value.
    /// Returns the start of what it passed.
    fn recover(&mut self) -> io::Result<Vec<u8>> {
        let mut passed = Vec::new();
        let (line, mut indent) = (self.line, self.column);
        while self.open.pop_if(|open| open.line == line || open.rest.is_some()).is_some() {
            indent = 0;
        }
        loop {
            let unread = &self.buffer[self.at..];
            let line_end = memchr::memchr(b'\n', unread);
            let length = line_end.map_or(unread.len(), |end| end + 1);
            passed.extend_from_slice(&unread[..length.min(OPENED_BYTES - passed.len())]);
            self.pass(length);
            if line_end.is_none() {
                if self.read_more()? {
                    continue;
                }
                self.open.clear();
                return Ok(passed);
            }
            if matches!(self.skip_blanks()?, Some(b'{' | b'[')) && self.column <= indent {
                return Ok(passed);
            }
        }
    }

    fn pass(&mut self, length: usize) {
        let bytes = &self.buffer[self.at..self.at + length];
        self.line += line_breaks(bytes);
        self.column = memchr::memrchr(b'\n', bytes).map_or(self.column + length, |last| length - last - 1);
        self.at += length;
    }

    /// Returns the byte that comes next.
    fn skip_blanks(&mut self) -> io::Result<Option<u8>> {
        while self.at < self.buffer.len() || self.read_more()? {
            match self.buffer[self.at] {
                b'\n' | b' ' | b'\t' | b'\r' => self.pass(1),
                // Each of the files that `cat` has joined may begin with one.
                0xef => {
                    if self.buffer.len() - self.at < BYTE_ORDER_MARK.len() {
                        self.read_more()?;
                    }
                    if !self.buffer[self.at..].starts_with(BYTE_ORDER_MARK) {
                        return Ok(Some(0xef));
                    }
                    self.at += BYTE_ORDER_MARK.len();
                }
                next => return Ok(Some(next)),
            }
        }
        Ok(None)
    }

    /// The value that comes next. `None` when it `may_open`, and is long or a broken export.
    fn take_value(&mut self, may_open: bool) -> Result<Option<String>, Fault> {
        let Some(length) = self.measure(may_open)? else { return Ok(None) };
        let bytes = &self.buffer[self.at..self.at + length];
        let text = String::from_utf8(bytes.into()).map_err(|error| Fault::Mistake {
            line: self.line + line_breaks(&bytes[..error.utf8_error().valid_up_to()]),
            problem: NOT_UTF_8.into(),
        })?;
        self.pass(length);
        Ok(Some(text))
    }

    fn measure(&mut self, may_open: bool) -> Result<Option<usize>, Fault> {
        let mut failed_at = None;
        loop {
            let unread = &self.buffer[self.at..];
            let mut values = serde_json::Deserializer::from_slice(unread).into_iter::<IgnoredAny>();
            let error = match values.next() {
                Some(Err(error)) => error,
                // The end of the buffer may have cut a number.
                _ if values.byte_offset() == unread.len() && unread.last().is_some_and(u8::is_ascii_digit) => {
                    let length = unread.len();
                    if self.read_more()? { continue } else { return Ok(Some(length)) }
                }
                _ => return Ok(Some(values.byte_offset())),
            };
            // A mistake in one record of an export must not lose the others.
            let is_export = || starts_export(&String::from_utf8_lossy(&unread[..unread.len().min(80)]));
            if may_open && if error.is_eof() { unread.len() >= OPENED_BYTES } else { is_export() } {
                return Ok(None);
            } else if error.is_eof() && unread.len() >= MOST_BYTES {
                let problem = format!("one conversation is over the limit of {} MiB", MOST_BYTES >> 20);
                return Err(Fault::Mistake { line: self.line, problem });
            }
            // The end of the buffer can look like any mistake. A real one stays where it is when more is read.
            let place = (error.line(), error.column());
            let is_at_end = memchr::memchr_iter(b'\n', unread).nth(error.line()).is_none();
            if is_at_end && failed_at.replace(place) != Some(place) && self.read_more()? {
                continue;
            }
            // That is how UTF-16 without a byte-order mark looks.
            if self.buffer[self.at..].iter().take(2).any(|byte| *byte == 0) {
                return Err(Fault::Mistake { line: self.line, problem: NOT_UTF_8.into() });
            }
            let message = error.to_string();
            let line = self.buffer[self.at..].split(|byte| *byte == b'\n').nth(error.line().saturating_sub(1));
            let found = line.and_then(|line| line.get(error.column().saturating_sub(1)..)).unwrap_or_default();
            // Python writes these for numbers that are missing.
            let what = match found.starts_with(b"NaN") || found.starts_with(b"Infinity") {
                true => "write null for NaN and Infinity,",
                false => message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what),
            };
            // A line that was cut short shows as a mistake only in a later one.
            let place = match error.line() {
                0 | 1 => format!("column {}", self.column + error.column()),
                later => format!("line {}, column {}", self.line + later - 1, error.column()),
            };
            return Err(Fault::Mistake { line: self.line, problem: format!("this is not JSON: {what} at {place}") });
        }
    }

    /// Doubles what is unread, so that a long value is scanned only a few times. Returns false at the end.
    fn read_more(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let mut more = self.reader.by_ref().take(self.buffer.len().max(CHUNK_BYTES) as u64);
        Ok(more.read_to_end(&mut self.buffer)? > 0)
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
        while let Some(Object { line, text, .. }) = objects.next().unwrap() {
            found.push((line, text.map_err(|problem| format!("line {line}: {problem}"))?));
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
        let logs: [(&[u8], &str); 5] = [
            (b"{\"a\": NaN}", "line 1: this is not JSON: write null for NaN"),
            (b"{}\n{\n\"a\" 1}\n{}", "line 2: this is not JSON: expected `:` at line 3"),
            (b"[{},\n{}", "line 2: this is not JSON"),
            (b"{}\n{\n\"caf\xe9\": 1}", "line 3: this is not UTF-8"),
            (b"{\0}\0", "line 1: this is not UTF-8"),
        ];
        for (log, message) in logs {
            assert!(read(log).unwrap_err().starts_with(message), "{:?}", read(log));
        }
    }
}
