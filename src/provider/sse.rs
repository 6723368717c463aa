//! Splits a stream of server-sent events. No protocol here reads any field but `data` and `event`.
//!
//! A reply has an event for each token, so the buffers are used again where a general parser would allocate.

use std::mem::take;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub struct EventSplitter {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The event's data so far, with a line feed after each line.
    data: Vec<u8>,
    name: Vec<u8>,
    data_was_returned: bool,
    /// The last line ended in a carriage return, so a line feed that follows is part of that ending.
    after_return: bool,
}

impl EventSplitter {
    /// Takes from `bytes` up to the end of the next event that has data or a name, or else all of them.
    pub fn next_data<'a, 'b: 'a>(&'a mut self, bytes: &mut &'b [u8]) -> Option<&'a [u8]> {
        if take(&mut self.data_was_returned) {
            self.data.clear();
            self.name.clear();
        }
        loop {
            if !bytes.is_empty() && take(&mut self.after_return) {
                *bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.line.extend_from_slice(take(bytes));
                return None;
            };
            self.after_return = bytes[end] == b'\r';
            let (line_end, rest) = bytes.split_at(end);
            // Nearly every event has one line of data and arrives whole, so it needs no copy.
            if self.line.is_empty()
                && self.data.is_empty()
                && let Some(rest) = rest.strip_prefix(b"\n\n")
                && let Some(data) = value_in(line_end, b"data:")
            {
                (*bytes, self.data_was_returned) = (rest, true);
                return Some(data);
            }
            *bytes = &rest[1..];
            let mut line = line_end;
            if !self.line.is_empty() {
                self.line.extend_from_slice(line_end);
                line = &self.line;
            }
            if line.is_empty() && !(self.data.is_empty() && self.name.is_empty()) {
                self.data_was_returned = true;
                return Some(self.data.strip_suffix(b"\n").unwrap_or_default());
            }
            if let Some(data) = value_in(line, b"data:") {
                self.data.extend_from_slice(data);
                self.data.push(b'\n');
            } else if let Some(name) = value_in(line, b"event:") {
                name.clone_into(&mut self.name);
            }
            self.line.clear();
        }
    }

    /// The name of the event that was last returned, which may be empty.
    pub fn name(&self) -> &[u8] {
        &self.name
    }
}

fn value_in<'a>(line: &'a [u8], field: &[u8]) -> Option<&'a [u8]> {
    let value = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).strip_prefix(field)?;
    Some(value.strip_prefix(b" ").unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_with_any_line_ending_and_any_split() {
        let stream = "\u{feff}data: é\n\n: ping\n\nevent: x\ndata:a\nid: 1\ndata:  b\n\n\ndatabase: no\n\ndata: cut\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..=stream.len() {
                let (mut splitter, mut events) = (EventSplitter::default(), Vec::new());
                for mut piece in stream.as_bytes().chunks(size) {
                    while let Some(data) = splitter.next_data(&mut piece) {
                        let data = data.to_vec();
                        events.push(String::from_utf8([splitter.name(), &data].concat()).unwrap());
                    }
                }
                assert_eq!(events, ["é", "xa\n b"], "{ending:?} in pieces of {size}");
            }
        }
    }
}
