//! Reads runs back from JSON reports, one result at a time, so that a report may be larger than memory.

use std::fmt;
use std::io::{self, BufReader, Cursor, Read};
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::json::{FORMAT_VERSION, Facts};
use crate::record::{Conversation, ConversationKey, CriterionMark, Review, Run, Spend, Spool, tool_errors};
use crate::suite::Suite;
use crate::transcript::{CheckResult, CriterionScore, Fault, Judgement, Outcome, Status, Transcript};

/// Reads a report, or an array of them. The runs belong to no project, and their totals are worked out afresh.
pub fn read_runs(json: impl Read) -> Result<Vec<Run>> {
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(json));
    let runs = Reports(&Spool::default()).deserialize(&mut reader)?;
    reader.end()?;
    Ok(runs)
}

/// Whether `json` is a report, by the keys of its first object. It comes back unread, since it may be a pipe.
pub fn recognise<R: Read>(json: R) -> (bool, impl Read) {
    let (mut start, mut keys) = (Remembering { reader: json, seen: Vec::new() }, FirstKeys::default());
    // It stops early with an error, and a real one will be met again.
    let _ = keys.deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(&mut start)));
    (keys.results && !keys.messages, Cursor::new(start.seen).chain(start.reader))
}

struct Remembering<R> {
    reader: R,
    seen: Vec<u8>,
}

impl<R: Read> Read for Remembering<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|length| self.seen.extend_from_slice(&buffer[..*length]))
    }
}

#[derive(Default)]
struct FirstKeys {
    format_version: bool,
    results: bool,
    messages: bool,
}

impl<'de> DeserializeSeed<'de> for &mut FirstKeys {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut FirstKeys {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut objects: A) -> Result<(), A::Error> {
        objects.next_element_seed(self).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            self.format_version |= key == "format_version";
            self.results |= key == "results";
            self.messages |= key == "messages";
            if self.messages || (self.format_version && self.results) {
                break;
            }
            object.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Reports<'a>(&'a Spool);

struct Results<'a>(&'a Spool);

#[derive(Deserialize)]
struct WrittenHeader {
    run_id: String,
    suite: String,
    #[serde(flatten)]
    facts: Facts,
}

#[derive(Deserialize)]
struct WrittenResult {
    scenario_id: String,
    repeat: u32,
    status: Status,
    #[serde(default)]
    duration_ms: u64,
    error: Option<Fault>,
    score: Option<f64>,
    reasoning: Option<String>,
    #[serde(default)]
    criteria: Vec<CriterionScore>,
    #[serde(default)]
    assertions: Vec<CheckResult>,
    #[serde(default)]
    usage: Spend,
    #[serde(default)]
    latencies_ms: Vec<u64>,
    #[serde(default)]
    tools_invoked: Vec<String>,
    judge_passed: Option<bool>,
    label: Option<bool>,
    #[serde(default)]
    label_imported: bool,
    #[serde(default)]
    note: String,
    #[serde(default)]
    criterion_marks: Vec<CriterionMark>,
    played_in: Option<String>,
    transcript: Option<Transcript>,
}

impl<'de> DeserializeSeed<'de> for Reports<'_> {
    type Value = Vec<Run>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Vec<Run>, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reports<'_> {
    type Value = Vec<Run>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a report")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reports: A) -> Result<Vec<Run>, A::Error> {
        let mut runs = Vec::new();
        while let Some(more) = reports.next_element_seed(self)? {
            runs.extend(more);
        }
        Ok(runs)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut report: A) -> Result<Vec<Run>, A::Error> {
        let (mut results, mut snapshot, mut rest) = (None, None::<Arc<Suite>>, Map::new());
        while let Some(key) = report.next_key::<String>()? {
            match key.as_str() {
                // It is written before anything whose shape it governs.
                "format_version" => {
                    if report.next_value::<u32>()? > FORMAT_VERSION {
                        return Err(Error::custom("it was written by a newer Etude; upgrade to read it"));
                    }
                }
                "results" => results = Some(report.next_value_seed(Results(self.0))?),
                "snapshot" => snapshot = report.next_value()?,
                "comparison" => drop(report.next_value::<Option<IgnoredAny>>()?),
                _ => drop(rest.insert(key, report.next_value()?)),
            }
        }
        let written = WrittenHeader::deserialize(Value::Object(rest)).map_err(Error::custom)?;
        let mut conversations = results.ok_or_else(|| Error::missing_field("results"))?;
        let suite = snapshot.ok_or_else(|| Error::custom("it has no `snapshot`, which a whole JSON report has"))?;
        for judgement in conversations.iter_mut().filter_map(|played| played.outcome.judgement.as_mut()) {
            judgement.threshold = suite.threshold;
        }
        let mut run = Run { header: written.facts.into_header(written.run_id, written.suite), suite, conversations };
        run.sum_up();
        Ok(vec![run])
    }
}

impl<'de> DeserializeSeed<'de> for Results<'_> {
    type Value = Vec<Conversation>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Results<'_> {
    type Value = Vec<Conversation>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of results")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut results: A) -> Result<Self::Value, A::Error> {
        let mut conversations = Vec::new();
        while let Some(result) = results.next_element::<WrittenResult>()? {
            conversations.push(result.into_conversation(self.0).map_err(|error| Error::custom(format!("{error:#}")))?);
        }
        Ok(conversations)
    }
}

impl WrittenResult {
    /// Its judgement lacks the threshold, which comes later in the report.
    fn into_conversation(self, spool: &Spool) -> Result<Conversation> {
        let judgement = (self.score.is_some() || self.judge_passed.is_some()).then(|| Judgement {
            score: self.score,
            passed: self.judge_passed.unwrap_or_default(),
            reasoning: self.reasoning.unwrap_or_default(),
            criteria: self.criteria,
            ..Judgement::default()
        });
        Ok(Conversation {
            key: ConversationKey { scenario_id: self.scenario_id, repeat: self.repeat },
            outcome: Outcome {
                status: self.status,
                error: self.error,
                checks: self.assertions,
                judgement,
                judge_usage: self.usage.judge,
            },
            label: self.label,
            review: Review {
                note: self.note,
                criterion_marks: self.criterion_marks,
                label_imported: self.label_imported,
            },
            played_in: self.played_in,
            requests: self.transcript.as_ref().map_or(0, Transcript::requests),
            tool_errors: self.transcript.as_ref().map(tool_errors).unwrap_or_default(),
            duration_ms: self.duration_ms,
            latencies_ms: self.latencies_ms,
            spend: self.usage,
            tools: self.tools_invoked,
            transcript: self.transcript.map(|transcript| spool.keep(&transcript)).transpose()?,
        })
    }
}
