//! Real conversations, from the records of logs, as a run.

mod objects;
mod traces;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use indexmap::{IndexMap, IndexSet};

use self::objects::{Object, Objects};
use self::traces::{Gathered, Traces};
use super::{Conversation, ConversationKey, Origin, Review, Run, Spool};
use crate::formats::log::{Line, Record, read_records, trace_in_broken};
use crate::secrets;
use crate::suite::{Agent, Scenario, Suite};
use crate::text::{count, excerpt, mend_surrogates};
use crate::transcript::{Outcome, Status};

const MOST_KEYS_NAMED: usize = 40;
const MOST_RECORDS_NAMED: usize = 10;
const HOW_TO_RECORD: &str = "with OpenTelemetry, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and \
    OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental";

/// Gathers the conversations of one or more files.
#[derive(Default)]
pub struct Import {
    files: Vec<String>,
    prompt: String,
    scenarios: IndexMap<String, Plays>,
    conversations: Vec<Conversation>,
    spool: Spool,
    traces: Traces,
    spans: usize,
    /// Logs carry much else. It is passed over, and named in case it mattered.
    unread: IndexSet<String>,
    responses: usize,
    reworded: usize,
    /// Some record has a call, or a place for one.
    shows_calls: bool,
    /// The records that could not be read, and what is wrong with the first few.
    skipped: usize,
    problems: Vec<String>,
    /// The requests to a model that were no part of their conversation, and those that came without messages.
    asides: usize,
    blanks: usize,
    /// The spans of tools that belong to no conversation.
    strays: usize,
}

/// Where a record begins. The file is a position in [`Import::files`].
#[derive(Clone, Copy)]
struct Place {
    file: u32,
    line: u32,
}

/// Positions among the conversations, which get their keys once all are known.
#[derive(Default)]
struct Plays {
    numbered: BTreeMap<u32, usize>,
    unnumbered: Vec<usize>,
}

impl Import {
    /// For a log that has to be read in full.
    pub fn add_log(&mut self, log: impl Read) -> Result<()> {
        self.add_file("the log", log)?;
        self.problems.first().map_or(Ok(()), |problem| Err(anyhow!("{problem}")))
    }

    pub fn is_empty(&self) -> bool {
        self.conversations.is_empty()
    }

    /// Returns whether any record of it could be read. One that cannot is counted, and the rest are kept.
    pub fn add_file(&mut self, name: &str, log: impl Read) -> Result<bool> {
        let (mut objects, file, mut has_records) = (Objects::new(log), self.files.len() as u32, false);
        self.files.push(name.into());
        while let Some(Object { line, list, text, broken }) = objects.next()? {
            let (place, mut records) = (Place { file, line: line as u32 }, Vec::new());
            let parse = |text: String| serde_json::from_str(&mend_surrogates(&text)).map_err(|it| it.to_string());
            match text.and_then(parse) {
                Ok(value) => read_records(value, &mut |record| records.push(record)),
                Err(problem) => {
                    // Plain words between the records are no span.
                    if broken.as_ref().is_none_or(|text| text.contains(['{', '"'])) {
                        self.traces
                            .add_broken(broken.as_deref().and_then(trace_in_broken), format!("{name}: line {line}"));
                    }
                    records.push(Record::Unreadable(problem));
                }
            }
            for record in records {
                has_records |= !matches!(record, Record::Unreadable(_));
                self.spans += usize::from(matches!(record, Record::Span(..)));
                match record {
                    Record::Conversation(line) => self.add(*line, place)?,
                    Record::Span(span, content) if span.trace.is_empty() => {
                        self.traces.add((file, line), &span, &content, place)?;
                    }
                    Record::Span(span, content) => self.traces.add(&span.trace, &span, &content, place)?,
                    Record::Message(span, content) if span.session.is_empty() => {
                        self.traces.add((file, list, ""), &span, &content, place)?;
                    }
                    Record::Message(span, content) => self.traces.add((0, &span.session), &span, &content, place)?,
                    Record::Unreadable(problem) => {
                        // The messages before it in its list are no whole conversation.
                        if list > 0 {
                            self.traces.forget((file, list, ""));
                        }
                        self.skip(place, &problem);
                    }
                }
            }
        }
        Ok(has_records)
    }

    fn skip(&mut self, Place { file, line }: Place, problem: &str) {
        self.skipped += 1;
        if self.problems.len() < MOST_RECORDS_NAMED {
            self.problems.push(format!(
                "{}: line {line}: {}",
                self.files[file as usize],
                secrets::excerpt(problem, 400)
            ));
        }
    }

    fn add(&mut self, line: Line, place: Place) -> Result<()> {
        let Line { transcript, label, .. } = line;
        let transcript = if let Cow::Owned(masked) = secrets::masked(&transcript) { masked } else { transcript };
        let position = self.conversations.len();
        let id = line.scenario_id.unwrap_or_else(|| format!("conversation-{}", position + 1));
        let plays = self.scenarios.entry(id.clone()).or_default();
        match line.repeat {
            None => plays.unnumbered.push(position),
            Some(repeat) if plays.numbered.contains_key(&repeat) => {
                self.skip(place, &format!("scenario `{id}` already has a repeat {repeat}"));
                return Ok(());
            }
            Some(repeat) => _ = plays.numbered.insert(repeat, position),
        }
        self.shows_calls |= line.shows_calls;
        self.reworded += line.reworded;
        self.responses += usize::from(line.has_response);
        let keys = line.unread_keys.iter().take(MOST_KEYS_NAMED.saturating_sub(self.unread.len()));
        self.unread.extend(keys.map(|key| format!("`{}`", excerpt(key, 40))));
        if self.prompt.is_empty() {
            self.prompt = secrets::mask(line.system);
        }
        let outcome = Outcome { status: label.map_or(Status::Ungraded, Status::of), ..Outcome::default() };
        let duration_ms = transcript.turns.iter().fold(0, |sum: u64, turn| sum.saturating_add(turn.latency_ms));
        let mut play = Conversation {
            label,
            review: Review { label_imported: label.is_some(), ..Review::default() },
            transcript: Some(self.spool.keep(&transcript)?),
            ..Conversation::new(ConversationKey::default(), transcript, outcome, duration_ms)
        };
        // A turn that the log did not time is not a fast one.
        play.latencies_ms.retain(|latency| *latency > 0);
        self.conversations.push(play);
        Ok(())
    }

    /// Makes conversations of the spans, once every file is read.
    pub fn join_spans(&mut self) -> Result<()> {
        let strays = std::mem::take(&mut self.traces).gather(|Gathered { name, joined, place }| {
            let name = Some(name).filter(|name| !name.is_empty());
            match joined {
                Ok(joined) => {
                    (self.asides, self.blanks) = (self.asides + joined.asides, self.blanks + joined.blanks);
                    self.strays += joined.early_runs.len();
                    return joined.finish().map_or(Ok(()), |line| self.add(Line { scenario_id: name, ..line }, place));
                }
                Err(problem) => {
                    let whole = name.map(|name| format!("conversation `{}`: ", excerpt(&name, 60)));
                    self.skip(place, &(whole.unwrap_or_default() + &problem));
                }
            }
            Ok(())
        })?;
        self.strays += strays;
        Ok(())
    }

    /// What was left out because it could not be read, a line for each. Empty when nothing was.
    pub fn losses(&self) -> Vec<String> {
        let mut lines = self.problems.clone();
        if self.skipped > lines.len() {
            lines.push(count(self.skipped - lines.len(), "more record"));
        }
        if self.blanks > 0 {
            let requests = count(self.blanks, "model request");
            lines.push(format!("{requests} recorded without messages; {HOW_TO_RECORD}"));
        } else if self.is_empty() && lines.is_empty() && self.spans > 0 {
            lines.push(format!("{} with no conversation's messages; {HOW_TO_RECORD}", count(self.spans, "span")));
        }
        if self.strays > 0 {
            let spans = count(self.strays, "tool span");
            lines
                .push(format!("{spans} in no conversation; record each in its turn's trace, or with its `session.id`"));
        }
        lines
    }

    pub fn into_run(self, suite_name: &str, project: String) -> Run {
        let losses = self.losses();
        let scenario = |id: &String| Arc::new(Scenario { id: id.clone(), ..Scenario::default() });
        let most_plays = self.scenarios.values().map(|plays| plays.numbered.len() + plays.unnumbered.len()).max();
        let suite = Suite {
            name: suite_name.into(),
            agent: Arc::new(Agent { name: suite_name.into(), prompt: self.prompt, ..Agent::default() }),
            repeats: most_plays.unwrap_or(1) as u32,
            scenarios: self.scenarios.keys().map(scenario).collect(),
            ..Suite::default()
        };
        let mut run = Run::begin(suite.into(), project, Origin::Import);
        (run.header.planned, run.header.calls_unseen) = (self.conversations.len(), !self.shows_calls);
        if self.responses > 0 {
            let lines = count(self.responses, "conversation");
            run.header.notes.push(format!("The last reply of {lines} was read from `response` or `output`."));
        }
        if self.reworded > 0 {
            let turns = count(self.reworded, "turn");
            run.header
                .notes
                .push(format!("In {turns}, the reply is the application's output, which is not what its model wrote."));
        }
        if !self.unread.is_empty() {
            let keys = Vec::from_iter(self.unread).join(", ");
            run.header.notes.push(format!("These keys were not read: {keys}. A verdict is read from `passed`."));
        }
        if self.asides > 0 {
            let requests = count(self.asides, "model request");
            run.header.notes.push(format!("Not shown, but counted in time and cost: {requests} beside the conversations, such as a router's or a tool's own."));
        }
        if self.skipped > 0 {
            run.header.notes.push(format!("Left out {} that could not be read.", count(self.skipped, "record")));
        }
        run.header.notes.extend(losses.iter().map(|loss| format!("Not imported: {loss}")));
        run.conversations = self.conversations;
        for (scenario_id, Plays { numbered, unnumbered }) in self.scenarios {
            let free: Vec<u32> = (0..).filter(|repeat| !numbered.contains_key(repeat)).take(unnumbered.len()).collect();
            for (repeat, position) in numbered.into_iter().chain(free.into_iter().zip(unnumbered)) {
                run.conversations[position].key = ConversationKey { scenario_id: scenario_id.clone(), repeat };
            }
        }
        run.sum_up();
        run
    }
}
