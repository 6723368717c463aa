//! Answers a call that nothing answers, and saves the answer as a rule of the agent's file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use minijinja::context;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::author::{Author, Commission, mocks_sample, names_a_variable, state_sample, text_schema};
use super::fills::{Filled, Fills};
use super::scenarios::recorded_rule;
use super::{Error, RunOptions, Workflows};
use crate::grade::{Prompt, strict_object, transcript_for_a_model};
use crate::record::Origin;
use crate::runner::{Gap, MockFiller};
use crate::secrets;
use crate::store::{Scope, Store};
use crate::suite::{self, FilledBy, Loader, MockRule, Suite, is_stub};
use crate::transcript::{State, Transcript, Usage};

const LISTED_RUNS: u32 = 200;
const MOST_RESULT_BYTES: usize = 20_000;

struct Filler {
    fills: Fills,
    suite: Suite,
    file: PathBuf,
    author: Author,
    store: Store,
    project: String,
}

#[derive(Deserialize)]
struct Invention {
    result: String,
    error: String,
}

impl Workflows {
    pub(super) fn filler(&self, suite: &Suite, options: &RunOptions) -> Result<Option<Arc<dyn MockFiller>>, Error> {
        let Some(fills) = options.fills.clone() else { return Ok(None) };
        Ok(Some(Arc::new(Filler {
            fills,
            file: suite.agent.path.clone().context("mocks are saved in the agent's file, and this agent has none")?,
            author: self.author(suite, options)?,
            store: self.store.clone(),
            project: options.project_of(suite),
            suite: suite.clone(),
        })))
    }
}

#[async_trait::async_trait]
impl MockFiller for Filler {
    async fn fill(&self, gap: Gap<'_>, applies: &(dyn for<'r> Fn(&'r MockRule) -> bool + Sync)) -> Result<MockRule> {
        // One at a time, so that a call is answered once and each answer can agree with those before it.
        let mut fills = self.fills.0.lock().await;
        let filled = fills.entry(self.file.clone()).or_default();
        if let Some(rule) = filled.rules.get(&gap.tool.name).into_iter().flatten().find(|rule| applies(rule)) {
            return Ok(rule.clone());
        }
        let (when, if_state) = (just_these_arguments(&gap), self.just_this_state(&gap));
        // A rule with the mask would never apply, and one without the condition would answer a wrong key too.
        for condition in when.iter().chain(&if_state).map(|(name, value)| (name.clone(), value.clone())) {
            if let Cow::Owned((name, _)) = secrets::masked(&condition) {
                bail!("`{name}` holds a secret, which is never written to a file; write this rule yourself");
            }
        }
        let mut rule = match self.imported(&gap)? {
            Some(rule) => rule,
            None => {
                let before = self.author.spent().cost_cents;
                let invented = self.invented(&gap, filled).await;
                let cost_cents = self.author.spent().cost_cents.zip(before).map(|(now, before)| now - before);
                filled.spent += Usage { cost_cents, ..Usage::default() };
                invented?
            }
        };
        (rule.when, rule.if_state) = (when, if_state);
        let rule = secrets::masked(&rule).into_owned();
        ensure!(!rule.templates().any(|text| names_a_variable(text, "")), "the call holds a `{{{{variable}}}}`");
        self.save(&gap.tool.name, &rule).with_context(|| format!("cannot add it to {}", self.file.display()))?;
        filled.rules.entry(gap.tool.name.clone()).or_default().push(rule.clone());
        Ok(rule)
    }
}

impl Filler {
    /// An answer holds only while whatever a rule can write, or a scenario can start with, is as it is now.
    fn just_this_state(&self, Gap { call, scenario, state, .. }: &Gap) -> State {
        let rules = self.suite.agent.tools.iter().flat_map(|tool| &tool.mock).chain(scenario.mocks.values().flatten());
        let written = rules.flat_map(MockRule::writes).map(|(name, _)| name).filter(|name| !names_a_variable(name, ""));
        let ids: Vec<String> = call.args.as_object().into_iter().flat_map(Map::values).map(spelt).collect();
        let (whole, mut conditions) = (state.whole(), state.changes().clone());
        for name in written.chain(self.suite.scenarios.iter().flat_map(|it| it.state.keys())) {
            let value = match whole.get(name) {
                // Of a table, the records that the call names.
                Some(Value::Object(table)) => {
                    match Map::from_iter(ids.iter().filter_map(|id| Some((id.clone(), table.get(id)?.clone())))) {
                        records if records.is_empty() => continue,
                        records => records.into(),
                    }
                }
                other => other.cloned().unwrap_or_default(),
            };
            conditions.insert(name.clone(), value);
        }
        conditions
    }

    /// What a real system answered to the same call, in the latest import that has it.
    fn imported(&self, Gap { call, .. }: &Gap) -> Result<Option<MockRule>> {
        let runs = self.store.runs(Scope { project: Some(&self.project), suite: None }, LISTED_RUNS)?;
        for header in runs.iter().filter(|header| header.origin == Origin::Import) {
            let run = self.store.run(&header.id)?;
            for played in run.conversations.iter().filter(|played| played.tools.contains(&call.name)) {
                let transcript = played.read_transcript()?;
                let same = transcript.calls().filter(|it| it.name == call.name && it.args == call.args);
                let is_plain = |rule: &MockRule| !rule.templates().any(|text| names_a_variable(text, ""));
                if let Some(rule) = same.filter_map(recorded_rule).find(is_plain) {
                    return Ok(Some(MockRule { filled_by: Some(FilledBy::Import), ..rule }));
                }
            }
        }
        Ok(None)
    }

    async fn invented(&self, gap: &Gap<'_>, filled: &Filled) -> Result<MockRule> {
        let Gap { call, tool, scenario, state, turns } = *gap;
        let of_agent = self.suite.agent.tools.iter().map(|tool| (&tool.name, &tool.mock));
        let known: Vec<_> =
            scenario.mocks.iter().chain(of_agent).chain(&filled.rules).filter(|(_, it)| !is_stub(it)).collect();
        let values = context! {
            conversation => transcript_for_a_model(&Transcript { turns: turns.to_vec(), ending: None }),
            state => state_sample(&state.whole(), &call.args, 0),
            mocks => mocks_sample(known.iter().copied()),
            tool => &tool.name,
            args => call.args_text().as_ref(),
        };
        let others = known.iter().filter(|(name, _)| **name == tool.name).flat_map(|(_, rules)| *rules);
        let usual = others.map(|rule| &rule.returns).find(|result| result.is_object() || result.is_array());
        let schema = strict_object([("result", text_schema()), ("error", text_schema())]);
        let briefing = self.author.briefing(&self.suite, std::slice::from_ref(tool));
        self.author.model().prepare(&|_| {}).await?;
        let commission = Commission { prompt: Prompt::AuthorResult, values, schema };
        Ok(self.author.ask(&briefing, commission, |answer| checked(answer, &call.args, usual)).await?)
    }

    /// The file is read afresh, and stays as it is unless it then loads with this rule as the tool's last.
    fn save(&self, tool: &str, rule: &MockRule) -> Result<()> {
        let rules_in = |unsaved| -> Result<Vec<MockRule>> {
            let loader = Loader { agent: Some(self.file.clone()), unsaved };
            let suite = loader.suite(self.suite.path.as_ref().context("the suite has no file")?)?;
            Ok(suite.agent.tool(tool).map(|tool| tool.mock.clone()).unwrap_or_default())
        };
        let (text, mut rules) = (suite::read_text(&self.file)?, rules_in(HashMap::new())?);
        let replaces_stub = is_stub(&rules);
        let edited = suite::add_mock_rule(&text, tool, rule, replaces_stub)?;
        rules.retain(|_| !replaces_stub);
        rules.push(rule.clone());
        ensure!(
            rules_in([(self.file.clone(), edited.clone())].into())? == rules,
            "the tool's rules are in another file"
        );
        Ok(suite::save(&self.file, &edited)?)
    }
}

/// `when` matches partially, so it has to name what the call left out as well.
fn just_these_arguments(Gap { call, tool, .. }: &Gap) -> Map<String, Value> {
    let mut when = call.args.as_object().cloned().unwrap_or_default();
    for (name, schema) in tool.parameters["properties"].as_object().into_iter().flatten() {
        when.entry(name).or_insert_with(|| schema["default"].clone());
    }
    when
}

fn spelt(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// `usual` is another result of the same tool.
fn checked(Invention { result, error }: Invention, args: &Value, usual: Option<&Value>) -> Result<MockRule, String> {
    let rule = MockRule { filled_by: Some(FilledBy::Author), ..MockRule::default() };
    if names_a_variable(&result, "") || names_a_variable(&error, "") || result.len() + error.len() > MOST_RESULT_BYTES {
        return Err("it must be short, and hold no placeholder in double braces".into());
    } else if result.trim().is_empty() && !error.trim().is_empty() {
        return Ok(MockRule { error: Some(error.trim().into()), ..rule });
    }
    let returns: Value = serde_json::from_str(&result).map_err(|error| format!("`result` is not JSON: {error}"))?;
    if let Some(usual) = usual.filter(|usual| std::mem::discriminant(*usual) != std::mem::discriminant(&returns)) {
        return Err(format!(
            "`result` must be {}, as the tool's others are",
            if usual.is_array() { "a list" } else { "an object" }
        ));
    }
    let is_id = |name: &str| name == "id" || name.ends_with("_id") || name.ends_with("Id");
    let contradicts = |(name, given): &(&String, &Value)| {
        is_id(name) && returns.get(name).is_some_and(|it| !spelt(it).eq_ignore_ascii_case(&spelt(given)))
    };
    match args.as_object().into_iter().flatten().find(contradicts) {
        Some((name, _)) => Err(format!("`result` has another `{name}` than the call")),
        None => Ok(MockRule { returns, ..rule }),
    }
}
