//! Real conversations, one JSON object to a line, as a run.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::objects::Objects;
use super::{Conversation, ConversationKey, Origin, Review, Run, Spool};
use crate::formats::{early_stop, is_vendors, messages_of, read_messages, stray_calls};
use crate::suite::{Agent, Scenario, Suite};
use crate::text::{count, excerpt, mend_surrogates};
use crate::transcript::{Outcome, Status, Turn};

/// Where a line may have its messages, its system prompt, and the reply that a request got.
const MESSAGES: [&str; 3] = ["messages", "input", "contents"];
const SYSTEM: [&str; 4] = ["system", "instructions", "systemInstruction", "system_instruction"];
const RESPONSE: [&str; 2] = ["response", "output"];

const MOST_NAMED: usize = 40;

/// Gathers the conversations of one or more files.
#[derive(Default)]
pub struct Import {
    prompt: String,
    scenarios: IndexMap<String, Plays>,
    conversations: Vec<Conversation>,
    spool: Spool,
    /// Logs carry much else. It is passed over, and named in case it mattered.
    unread: IndexSet<String>,
    responses: usize,
    /// Some line has a call, or a place for one.
    shows_calls: bool,
}

/// Positions among the conversations, which get their keys once all are known.
#[derive(Default)]
struct Plays {
    numbered: BTreeMap<u32, usize>,
    unnumbered: Vec<usize>,
}

impl Import {
    /// Objects may span lines, or stand in one array. Errors begin with the line's number.
    pub fn add_log(&mut self, log: impl Read) -> Result<()> {
        let mut objects = Objects::new(log);
        while let Some((line, object)) = objects.next()? {
            self.add(object).with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.conversations.is_empty()
    }

    fn add(&mut self, object: &str) -> Result<()> {
        const EXPECTED: &str = "expected {\"messages\": [chat messages]}";
        let mut line: Map<String, Value> = serde_json::from_str(&mend_surrogates(object)).ok().context(EXPECTED)?;
        let mut take = |keys: &[&str]| keys.iter().find_map(|key| line.shift_remove(*key)).unwrap_or_default();
        let mut messages = match take(&MESSAGES) {
            Value::Array(messages) => messages,
            Value::String(text) => vec![json!({"role": "user", "content": text})],
            _ => bail!("{EXPECTED}: missing field `messages`"),
        };
        let [scenario_id, repeat, passed] =
            [&["scenario_id", "scenarioId"][..], &["repeat"], &["passed"]].map(&mut take);
        let system = read_messages(&[json!({"role": "system", "content": take(&SYSTEM)})])
            .context("in the system prompt")?
            .system;
        let mut read = read_messages(&messages)?;
        let mut read_key = None;
        // A log of requests keeps the last reply apart from the messages that were sent.
        if read.transcript.turns.last().is_some_and(Turn::awaits_agent)
            && let Some((key, replies)) = RESPONSE.iter().find_map(|key| Some((key, replies_in(line.get(*key)?)?)))
        {
            messages.extend(replies);
            read = read_messages(&messages).with_context(|| format!("with its `{key}`"))?;
            // A vendor's whole response leaves its calls out only when there are none.
            self.shows_calls |= is_vendors(&line[*key]);
            self.responses += 1;
            read_key = Some(*key);
        }
        self.shows_calls |= read.shows_calls;
        let line = Value::Object(line);
        let unread_key = stray_calls(&line, &[], &read.transcript.calls().collect::<Vec<_>>());
        if let Some(last) = read.transcript.turns.iter_mut().flat_map(|turn| &mut turn.steps).last() {
            last.unread_key = unread_key;
            let beside = read_key.and_then(|key| early_stop(&line[key])).or(early_stop(&line));
            last.stop_reason = last.stop_reason.take().or(beside.map(Into::into));
        }
        let keys = line.as_object().into_iter().flat_map(Map::keys).filter(|key| Some(key.as_str()) != read_key);
        self.unread.extend(
            keys.take(MOST_NAMED.saturating_sub(self.unread.len())).map(|key| format!("`{}`", excerpt(key, 40))),
        );
        ensure!(!read.transcript.turns.is_empty(), "it has no user or assistant message");
        if self.prompt.is_empty() {
            self.prompt = if system.is_empty() { read.system } else { system };
        }
        let position = self.conversations.len();
        let id = as_written(&scenario_id).unwrap_or_else(|| format!("conversation-{}", position + 1));
        let label = match as_written(&passed).map(|word| word.to_lowercase()).as_deref() {
            None => None,
            Some("true" | "yes" | "pass" | "1" | "1.0") => Some(true),
            Some("false" | "no" | "fail" | "0" | "0.0") => Some(false),
            Some(other) => bail!("`passed` must be true or false, not {other}"),
        };
        let outcome = Outcome { status: label.map_or(Status::Ungraded, Status::of), ..Outcome::default() };
        let transcript = Some(self.spool.keep(&read.transcript)?);
        let play = Conversation {
            label,
            review: Review { label_imported: label.is_some(), ..Review::default() },
            transcript,
            ..Conversation::new(ConversationKey::default(), read.transcript, outcome, 0)
        };
        self.conversations.push(play);
        let plays = self.scenarios.entry(id.clone()).or_default();
        match as_written(&repeat) {
            None => plays.unnumbered.push(position),
            Some(repeat) => {
                let number = repeat
                    .trim_end_matches(".0")
                    .parse()
                    .with_context(|| format!("`repeat` must be a whole number, not {repeat}"))?;
                let earlier = plays.numbered.insert(number, position);
                ensure!(earlier.is_none(), "scenario `{id}` already has a repeat {number}");
            }
        }
        Ok(())
    }

    pub fn into_run(self, suite_name: &str, project: String) -> Run {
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
        if !self.unread.is_empty() {
            let keys = Vec::from_iter(self.unread).join(", ");
            run.header.notes.push(format!("These keys were not read: {keys}. A verdict is read from `passed`."));
        }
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

fn replies_in(response: &Value) -> Option<Vec<Value>> {
    match response {
        Value::String(text) => Some(vec![json!({"role": "assistant", "content": text})]),
        Value::Array(messages) => Some(messages.clone()),
        whole => messages_of(whole),
    }
}

/// Exports write numbers as text and text as numbers. Null and an empty string mean that there is none.
fn as_written(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text.trim().into(),
        other => other.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}
