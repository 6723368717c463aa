//! Sorts spans into conversations. Those of one may lie anywhere in any file, so they wait in a temporary file until
//! all are read, and memory holds a few numbers for each.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

use super::Place;
use crate::formats::log::{Content, Joined, Link, Span};
use crate::text::excerpt;
use crate::transcript::ToolCall;

const SPOOL_MEMORY: usize = 1 << 20;
/// In microseconds, how long before or after a conversation's spans a tool may still have run for it.
const REACH: i64 = 15 * 60 * 1_000_000;

#[derive(Default)]
pub(super) struct Traces {
    file: SpanFile,
    entries: Vec<Entry>,
    /// The session that any span of a trace names, by its place in `sessions`.
    session_of: HashMap<u64, usize>,
    sessions: IndexSet<String>,
    /// The traces that have something of a conversation.
    telling: HashSet<u64>,
    /// Where the first record that is not JSON stands, for each trace that such a record names and for none.
    broken: IndexMap<Option<u64>, String>,
}

/// A span, and its content after it.
#[derive(Clone, Copy)]
struct Entry {
    trace: u64,
    start: i64,
    offset: u64,
    lengths: [u32; 2],
    place: Place,
}

/// What came of the spans of one conversation.
pub(super) struct Gathered {
    /// Its session's id, or else its first trace's. A list of messages may have neither.
    pub name: String,
    pub joined: Result<Joined, String>,
    /// That of its first span, or of the one that has the error.
    pub place: Place,
}

impl Traces {
    /// Spans belong together when they have the same `trace`.
    pub fn add(&mut self, trace: impl Hash, span: &Span, content: &Content, place: Place) -> Result<()> {
        let trace = digest(trace);
        if !span.session.is_empty() {
            let (session, _) = self.sessions.insert_full(span.session.clone());
            self.session_of.entry(trace).or_insert(session);
        }
        self.telling.extend(span.tells().then_some(trace));
        let (offset, lengths) = (self.file.length, [self.file.put(span)?, self.file.put(content)?]);
        self.entries.push(Entry { trace, start: span.start.unwrap_or(i64::MIN), offset, lengths, place });
        Ok(())
    }

    /// A record that is not JSON may have been a span.
    pub fn add_broken(&mut self, trace: Option<String>, place: String) {
        self.broken.entry(trace.map(digest)).or_insert(place);
    }

    /// Leaves out what was added under `trace`.
    pub fn forget(&mut self, trace: impl Hash) {
        let trace = digest(trace);
        while self.entries.pop_if(|last| last.trace == trace).is_some() {}
    }

    /// Gives `found` each conversation, in the order of their starts. Returns how many spans of tools have neither a
    /// session nor a conversation.
    pub fn gather(mut self, mut found: impl FnMut(Gathered) -> Result<()>) -> Result<usize> {
        // What cannot be placed may belong to any conversation.
        let mut unplaced = None;
        for (trace, place) in &self.broken {
            match trace.filter(|trace| self.telling.contains(trace) || self.session_of.contains_key(trace)) {
                Some(trace) => _ = self.telling.insert(trace),
                None => _ = unplaced.get_or_insert_with(|| place.clone()),
            }
        }
        self.entries.retain(|entry| self.telling.contains(&entry.trace));
        self.entries.sort_unstable_by_key(|entry| (entry.trace, entry.offset));
        for trace in self.entries.chunk_by_mut(|a, b| a.trace == b.trace) {
            // Without a time for each, the order of the file is the only one.
            if trace.iter().all(|entry| entry.start != i64::MIN) {
                trace.sort_by_key(|entry| entry.start);
            }
        }
        let mut traces: Vec<&[Entry]> = self.entries.chunk_by(|a, b| a.trace == b.trace).collect();
        traces.sort_by_cached_key(|trace| {
            (trace.iter().map(|entry| entry.start).find(|start| *start != i64::MIN), trace[0].offset)
        });

        let mut conversations: Vec<Vec<&[Entry]>> = Vec::new();
        let mut strays = VecDeque::new();
        let (mut of_session, mut ending_at) = (HashMap::new(), HashMap::<Link, Vec<usize>>::new());
        for trace in traces {
            let next = conversations.len();
            let number = match self.session_of.get(&trace[0].trace) {
                Some(session) => *of_session.entry(session).or_insert(next),
                // Without a session, a trace goes on from the one whose conversation it has as its history.
                None => match self.file.join(&[trace])?.joined {
                    Ok(alone) => {
                        let earlier = alone.starts_from.and_then(|link| ending_at.get_mut(&link)?.pop());
                        match alone.ends_at() {
                            Some(link) => ending_at.entry(link).or_default().push(earlier.unwrap_or(next)),
                            None if alone.blanks == 0 => {
                                strays.extend(alone.early_runs.into_iter().map(|run| (run, time_of(&[trace]))));
                                continue;
                            }
                            None => {}
                        }
                        earlier.unwrap_or(next)
                    }
                    Err(_) => next,
                },
            };
            conversations.resize_with(next.max(number + 1), Vec::new);
            conversations[number].push(trace);
        }
        for traces in &conversations {
            if !strays.is_empty()
                && let Ok(joined) = self.file.join(traces)?.joined
            {
                for call in joined.calls() {
                    strays.iter().position(|(run, _)| is_run_of(run, call)).and_then(|place| strays.remove(place));
                }
            }
        }
        for traces in conversations {
            let mut gathered = self.file.join(&traces)?;
            if let Some(session) = self.session_of.get(&traces[0][0].trace) {
                gathered.name.clone_from(&self.sessions[*session]);
            }
            if let Some(place) = traces.iter().find_map(|trace| self.broken.get(&Some(trace[0].trace))) {
                gathered.joined = Err(format!("one of its spans cannot be read ({place})"));
            }
            // A list of messages has no name, and is whole in itself.
            if let Ok(joined) = &mut gathered.joined
                && !gathered.name.is_empty()
            {
                let (from, to) = time_of(&traces);
                let is_near =
                    |(start, end): (i64, i64)| start <= to.saturating_add(REACH) && end >= from.saturating_sub(REACH);
                let stray = || Some(format!("span {}", excerpt(&strays.iter().find(|it| is_near(it.1))?.0.name, 60)));
                joined.unread = joined.unread.take().or_else(|| unplaced.clone()).or_else(stray);
            }
            found(gathered)?;
        }
        Ok(strays.len())
    }
}

/// When the first and the last of the spans began. Without a time for each, it is all time.
fn time_of(traces: &[&[Entry]]) -> (i64, i64) {
    let starts = traces.iter().flat_map(|trace| trace.iter().map(|entry| entry.start));
    match starts.clone().min().zip(starts.max()) {
        Some((first, last)) if first != i64::MIN => (first, last),
        _ => (i64::MIN, i64::MAX),
    }
}

/// A framework may fill in arguments, or give the run an id of its own.
fn is_run_of(run: &ToolCall, call: &ToolCall) -> bool {
    run.name == call.name && (run.args == call.args || run.args.is_null() || (!run.id.is_empty() && run.id == call.id))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Values as JSON, one after the other. All are put before any is read.
struct SpanFile {
    file: SpooledTempFile,
    length: u64,
}

impl Default for SpanFile {
    fn default() -> Self {
        Self { file: tempfile::spooled_tempfile(SPOOL_MEMORY), length: 0 }
    }
}

impl SpanFile {
    /// Returns its length.
    fn put(&mut self, value: &impl Serialize) -> Result<u32> {
        let json = serde_json::to_vec(value)?;
        (self.file.write_all(&json))
            .with_context(|| format!("cannot write a temporary file in {}", std::env::temp_dir().display()))?;
        self.length += json.len() as u64;
        Ok(json.len().try_into()?)
    }

    fn get<T: DeserializeOwned>(&mut self, offset: u64, length: u32) -> Result<T> {
        let mut json = vec![0; length as usize];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    fn join(&mut self, traces: &[&[Entry]]) -> Result<Gathered> {
        let (mut joined, mut name, first) = (Joined::default(), None, traces[0][0].place);
        for trace in traces {
            let spans: Vec<Span> = trace.iter().map(|it| self.get(it.offset, it.lengths[0])).collect::<Result<_>>()?;
            let name = name.get_or_insert_with(|| spans[0].trace.clone());
            let mut place = first;
            let mut content = |position: usize| {
                let Entry { offset, lengths: [span, content], .. } = trace[position];
                // A list of messages is read as one, and its errors count from its start.
                if !spans[position].trace.is_empty() {
                    place = trace[position].place;
                }
                self.get(offset + u64::from(span), content).map_err(|error| error.to_string())
            };
            if let Err(problem) = joined.add_trace(&spans, &mut content) {
                return Ok(Gathered { name: name.clone(), joined: Err(problem), place });
            }
        }
        Ok(Gathered { name: name.unwrap_or_default(), joined: Ok(joined), place: first })
    }
}
