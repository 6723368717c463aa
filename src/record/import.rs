//! Real conversations, one JSON object to a line, as a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Conversation, ConversationKey, Origin, Run};
use crate::suite::{Agent, Scenario, Suite};
use crate::transcript::{Outcome, Status, Transcript, openai};

/// Logs carry much else, which is passed over.
#[derive(Deserialize)]
struct Line {
    messages: Vec<Value>,
    #[serde(default, alias = "scenarioId")]
    scenario_id: Value,
    #[serde(default)]
    repeat: Value,
    #[serde(default)]
    passed: Value,
}

/// Gathers the conversations of one or more files.
#[derive(Default)]
pub struct Import {
    prompt: String,
    scenarios: IndexMap<String, Plays>,
    count: usize,
}

#[derive(Default)]
struct Plays {
    numbered: BTreeMap<u32, Play>,
    unnumbered: Vec<Play>,
}

type Play = (Transcript, Option<bool>);

impl Import {
    /// Objects may span lines, or stand in one array. Errors begin with the line's number.
    pub fn add_text(&mut self, text: &str) -> Result<()> {
        for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let value = value.map_err(|error| anyhow!("line {}: this is not JSON: {error}", error.line()))?;
            let objects = if value.get().starts_with('[') { serde_json::from_str(value.get())? } else { vec![value] };
            for object in objects {
                let offset = object.get().as_ptr().addr() - text.as_ptr().addr();
                self.add(object.get()).with_context(|| format!("line {}", text[..offset].matches('\n').count() + 1))?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn add(&mut self, object: &str) -> Result<()> {
        let line: Line = serde_json::from_str(object).map_err(|error| {
            let problem = error.to_string();
            let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem).to_owned();
            anyhow!("expected {{\"messages\": [OpenAI chat messages]}}: {problem}")
        })?;
        let read = openai::from_messages(&line.messages)?;
        ensure!(!read.transcript.turns.is_empty(), "it has no user or assistant message");
        if self.prompt.is_empty() {
            self.prompt = read.system;
        }
        self.count += 1;
        let id = as_written(&line.scenario_id).unwrap_or_else(|| format!("conversation-{}", self.count));
        let label = match as_written(&line.passed).map(|word| word.to_lowercase()).as_deref() {
            None => None,
            Some("true" | "yes" | "pass" | "1" | "1.0") => Some(true),
            Some("false" | "no" | "fail" | "0" | "0.0") => Some(false),
            Some(other) => bail!("`passed` must be true or false, not {other}"),
        };
        let plays = self.scenarios.entry(id.clone()).or_default();
        match as_written(&line.repeat) {
            None => plays.unnumbered.push((read.transcript, label)),
            Some(repeat) => {
                let number = repeat
                    .trim_end_matches(".0")
                    .parse()
                    .with_context(|| format!("`repeat` must be a whole number, not {repeat}"))?;
                let earlier = plays.numbered.insert(number, (read.transcript, label));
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
        run.header.planned = self.count;
        for (scenario_id, Plays { numbered, unnumbered }) in self.scenarios {
            let free: Vec<u32> = (0..).filter(|repeat| !numbered.contains_key(repeat)).take(unnumbered.len()).collect();
            for (repeat, (transcript, label)) in numbered.into_iter().chain(free.into_iter().zip(unnumbered)) {
                let key = ConversationKey { scenario_id: scenario_id.clone(), repeat };
                let outcome = Outcome { status: label.map_or(Status::Ungraded, Status::of), ..Outcome::default() };
                run.conversations.push(Conversation { label, ..Conversation::new(key, transcript, outcome, 0) });
            }
        }
        run.settle();
        run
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
