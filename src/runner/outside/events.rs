//! Tells a stream from a whole answer, and splits it into events. Servers mislabel both, so the first bytes decide.

use std::time::Duration;

use anyhow::anyhow;

use crate::formats::stream::Event;
use crate::process::Failure;
use crate::provider::{Delta, EventSplitter};
use crate::runner::web::Arriving;
use crate::text::SurrogateJoiner;
use crate::transcript::thinking::{Piece, Separator};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    ServerSent,
    Lines,
    Whole,
}

/// Reads until it is known. With `expects_stream`, one line of JSON is enough for a stream.
pub(super) async fn framing(body: &mut Arriving, expects_stream: bool) -> Result<Framing, Failure> {
    let mut looked_at = 0;
    loop {
        let has_more = body.more().await?;
        // A long line is not searched again for each of its pieces.
        let has_news = looked_at < 4096 || !has_more || body.bytes()[looked_at..].contains(&b'\n');
        looked_at = body.bytes().len();
        let is_labelled = body.is_of_type("text/event-stream");
        match has_news.then(|| framing_of(body.bytes(), !has_more, is_labelled, expects_stream)).flatten() {
            Some(framing) => return Ok(framing),
            None if !has_more => return Ok(Framing::Whole),
            None => {}
        }
    }
}

fn framing_of(start: &[u8], is_all: bool, is_labelled: bool, expects_stream: bool) -> Option<Framing> {
    let lines = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).split_inclusive(|byte| *byte == b'\n');
    let mut lines = lines.filter(|line| !line.trim_ascii().is_empty());
    let first = lines.next()?;
    let is_ended = |line: &[u8]| is_all || line.ends_with(b"\n");
    if first.trim_ascii_start().starts_with(b"{") || first.trim_ascii_start().starts_with(b"[") {
        let is_json = is_ended(first).then(|| serde_json::from_slice::<serde::de::IgnoredAny>(first).is_ok())?;
        let is_stream = is_json && (expects_stream || (first.starts_with(b"{") && lines.next()?.starts_with(b"{")));
        return Some(if is_stream { Framing::Lines } else { Framing::Whole });
    }
    // A reply in words may begin as an event does. Only JSON or a second field shows that it is one.
    if let Some(data) = first.strip_prefix(b"data:").filter(|_| !is_labelled && !expects_stream)
        && data.trim_ascii_start().first().is_some_and(|start| !b"{[\"".contains(start))
    {
        let second = lines.next().filter(|line| is_ended(line) || line.len() > "event:".len());
        let is_stream = second.is_some_and(|line| line.starts_with(b"data:") || is_field(line));
        return (is_all || second.is_some()).then_some(if is_stream { Framing::ServerSent } else { Framing::Whole });
    } else if !is_ended(first) && first.trim_ascii_end() == b"data:" {
        return None;
    }
    for line in std::iter::once(first).chain(lines) {
        if line.starts_with(b"data:") || (is_field(line) && is_labelled) {
            return Some(Framing::ServerSent);
        } else if !is_field(line) {
            return (is_ended(line) || line.len() > "event:".len()).then_some(Framing::Whole);
        }
    }
    None
}

/// Any of a server-sent event's but its data.
fn is_field(line: &[u8]) -> bool {
    ["event:", "id:", "retry:", ":"].iter().any(|field| line.starts_with(field.as_bytes()))
}

pub(super) struct Events {
    pub body: Arriving,
    is_in_lines: bool,
    /// How many of the body's bytes have been split, and how many have been searched for the end of a line.
    taken: usize,
    searched: usize,
    splitter: EventSplitter,
    surrogates: SurrogateJoiner,
    has_ended: bool,
}

impl Events {
    pub fn new(body: Arriving, framing: Framing) -> Self {
        let taken = if body.bytes().starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let (splitter, surrogates) = Default::default();
        Self {
            body,
            is_in_lines: framing == Framing::Lines,
            taken,
            searched: taken,
            splitter,
            surrogates,
            has_ended: false,
        }
    }

    /// Leaves out those that only keep the connection open.
    pub async fn next(&mut self) -> Result<Option<Event>, Failure> {
        while !self.has_ended {
            let found = self.split(false);
            self.has_ended = found.is_none() && !self.body.more().await?;
            if let Some(event) = self.event(found)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// After the last event, the connection may break or stay open, though not inside another event.
    pub async fn next_within(&mut self, wait: Duration) -> Result<Option<Event>, Failure> {
        match tokio::time::timeout(wait, self.next()).await {
            Ok(next) if next.is_ok() || self.has_ended => next,
            _ => {
                self.has_ended = true;
                self.event(None)
            }
        }
    }

    /// The event that was `found`, or the one that the body ended in.
    fn event(&mut self, found: Option<(String, String)>) -> Result<Option<Event>, Failure> {
        let Some((name, data)) = found.or_else(|| self.has_ended.then(|| self.split(true))?) else { return Ok(None) };
        let is_json = data.starts_with(['{', '[', '"']);
        let event = Event::new(&name, if is_json { self.surrogates.mend(&data).into_owned() } else { data });
        let is_whole = event.json.is_object() || event.json.is_array() || event.is_done();
        if (self.has_ended && !self.body.bytes().ends_with(b"\n") || self.is_in_lines) && !is_whole {
            self.has_ended = true;
            return Err(anyhow!("broke off its reply inside an event: {}", event.shown()).into());
        }
        Ok((!event.is_ping()).then_some(event))
    }

    /// The next event's name and data. Some servers do not end the last.
    fn split(&mut self, is_last: bool) -> Option<(String, String)> {
        let (bytes, text) = (self.body.bytes(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        if !self.is_in_lines {
            let mut rest = if is_last { b"\n\n" } else { &bytes[self.taken..] };
            let data = self.splitter.next_data(&mut rest).map(|data| String::from_utf8_lossy(data).into_owned());
            self.taken = bytes.len() - if is_last { 0 } else { rest.len() };
            return data.map(|data| (text(self.splitter.name()), data));
        }
        let end = memchr::memchr(b'\n', &bytes[self.searched..]).map(|at| self.searched + at + 1);
        self.searched = end.unwrap_or(bytes.len());
        let line = &bytes[self.taken..end.or(is_last.then_some(bytes.len()))?];
        self.taken += line.len();
        // A blank line is no event, and is passed over like a ping.
        Some(if line.trim_ascii().is_empty() {
            ("ping".into(), "{}".into())
        } else {
            (String::new(), text(line.trim_ascii()))
        })
    }
}

/// Reads the rest of a body that is plain words, and shows them as they come.
pub(super) async fn show_words(
    body: &mut Arriving,
    on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
) -> Result<(), Failure> {
    let (mut shown, mut separator) = (0, Separator::default());
    loop {
        let words = body.bytes()[shown..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        separator.push(words, &mut |piece| on_delta(delta(piece)));
        shown += words.len();
        if !body.more().await? {
            return Ok(());
        }
    }
}

pub(super) fn delta(piece: Piece<'_>) -> Delta<'_> {
    match piece {
        Piece::Speech(words) => Delta::Text(words),
        Piece::Reasoning(words) => Delta::Reasoning(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_start_of_a_body_is_taken_for_another_framing() {
        for (body, whole) in [
            ("\u{feff}: hi\r\n\r\nevent: a\r\ndata: b\r\n\r\n", Framing::ServerSent),
            ("{\"a\": 1}\n\n{\"a\": 2}", Framing::Lines),
            ("{\n\"a\": 1}\n", Framing::Whole),
            ("[1]\n[2] are the sources", Framing::Whole),
            ("data: 5 GB\nare left", Framing::Whole),
            ("data: It\n\ndata: has\n\n", Framing::ServerSent),
            ("id: 5\nis yours", Framing::Whole),
        ] {
            let body = body.as_bytes();
            assert!(framing_of(body, true, false, false) == Some(whole));
            assert!(
                (0..body.len()).filter_map(|end| framing_of(&body[..end], false, false, false)).all(|it| it == whole)
            );
        }
    }
}
