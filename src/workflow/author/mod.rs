//! The model that proposes tests, edits and mock answers. What it answers is data: code builds everything that is
//! played or saved, from the fields of a schema.

mod sample;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use minijinja::context;
use minijinja::value::Serde;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub(super) use sample::{mocks_sample, state_sample};

use super::{Budget, Error, RunOptions, Setting, TrustRequest, Workflows};
use crate::grade::{ExaminerModel, Prompt, Question};
use crate::provider::{Model, OutputSchema};
use crate::secrets;
use crate::suite::template::placeholders;
use crate::suite::{Examiner, Role, Suite, Tool};
use crate::transcript::{Fault, FaultSource, Speaker, Turn, Usage};

const USUAL_JOBS: usize = 8;
/// The built-in model has no limit of its own under a schema, and may repeat itself for ever.
const SMALL_MODELS_TOKENS: u32 = 1500;

pub(super) struct Author {
    examiner: ExaminerModel,
    budget: Budget,
    /// A request waits here before it looks at the budget, so that only those in flight can overrun it.
    turns: Semaphore,
    spent: Mutex<Usage>,
}

/// One request.
pub(super) struct Commission {
    pub prompt: Prompt,
    pub values: minijinja::Value,
    pub schema: Value,
}

impl Workflows {
    /// By default it has the judge's model, and failing that the agent's.
    pub(super) fn author(&self, suite: &Suite, options: &RunOptions) -> Result<Author, Error> {
        let named =
            [Role::Author, Role::Judge, Role::Agent].map(|role| options.models[role].as_ref().or(suite.model(role)));
        let id = named.into_iter().flatten().next().with_context(|| {
            let setting = options.name(Setting::Model(Role::Author));
            format!("this needs an author: name its model under `author.model`, or choose {setting}")
        })?;
        if !options.trust
            && let Some(request) = TrustRequest::of_model(suite, id, &self.store)?
        {
            return Err(request.into());
        }
        suite.remember_credentials();
        let model = self.providers.connect(id)?;
        if let Some(bytes) = model.pending_download().filter(|_| options.asks_before_download) {
            return Err(Error::Download(bytes));
        }
        let mut settings = Examiner { model: Some(id.clone()), ..suite.author.clone() };
        if id.is_builtin() {
            settings.params.entry("max_tokens").or_insert(SMALL_MODELS_TOKENS.into());
        }
        let slots = Arc::new(Semaphore::new(options.jobs.unwrap_or(if id.is_local() { 1 } else { USUAL_JOBS })));
        let examiner = ExaminerModel { role: Role::Author, model, settings, slots };
        Ok(Author {
            turns: Semaphore::new(examiner.slots.available_permits()),
            examiner,
            budget: options.budget.clone(),
            spent: Mutex::default(),
        })
    }
}

impl Author {
    pub fn model(&self) -> &Arc<dyn Model> {
        &self.examiner.model
    }

    pub fn is_small(&self) -> bool {
        self.examiner.is_small()
    }

    pub fn spent(&self) -> Usage {
        *self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What it is told about the agent. This is the same in all its requests, so that providers can cache it.
    pub fn briefing(&self, suite: &Suite, tools: &[Tool]) -> String {
        let describe = |tool: &Tool| {
            let Tool { name, description, parameters, read_only, .. } = tool;
            json!({"name": name, "description": description, "parameters": parameters, "read_only": read_only})
                .to_string()
        };
        Prompt::Author.fill(context! {
            guidance => &self.examiner.settings.guidance,
            setting => &suite.defaults.setting,
            prompt => suite.agent.prompt_for(&suite.vars_of(&suite.defaults)).trim(),
            tools => Serde(Vec::from_iter(tools.iter().map(describe))),
        })
    }

    /// `check` takes the answer, or says what is wrong with it so that it is asked for again.
    pub async fn ask<A: DeserializeOwned, T>(
        &self,
        briefing: &str,
        Commission { prompt, values, schema }: Commission,
        mut check: impl FnMut(A) -> Result<T, String>,
    ) -> Result<T, Fault> {
        let _turn = self.turns.acquire().await;
        if let Some(why) = self.budget.refusal() {
            return Err(Fault::new(FaultSource::Tool, why));
        }
        let [system, message] =
            [briefing.into(), prompt.fill(values)].map(|it: String| secrets::for_models(&it).into_owned());
        let question = Question {
            system: &system,
            message: &Turn::from_user(message, Speaker::Script),
            output: &OutputSchema { name: "proposal", schema },
        };
        let read = |answer: &serde_json::Map<String, Value>| {
            let answer = serde_json::from_value(secrets::masked(answer).into_owned().into());
            check(answer.map_err(|error| format!("it does not fit the schema: {error}"))?)
        };
        let mut usage = Usage::default();
        let answer = self.examiner.ask(&question, read, &mut usage, &|_| {}).await;
        self.budget.spend(usage, Some(self.examiner.model.id()));
        *self.spent.lock().unwrap_or_else(PoisonError::into_inner) += usage;
        answer
    }

    /// The schema of any JSON object. Strict providers have none, so they are asked for it as text.
    pub fn object(&self) -> Value {
        if self.examiner.is_small() { json!({"type": "object"}) } else { text_schema() }
    }

    /// The schema of a list. Not every provider accepts a limit, and only the built-in model needs one.
    pub fn list(&self, items: Value, least: usize, most: usize) -> Value {
        match self.examiner.is_small() {
            true => json!({"type": "array", "items": items, "minItems": least, "maxItems": most}),
            false => json!({"type": "array", "items": items}),
        }
    }
}

pub(super) fn text_schema() -> Value {
    json!({"type": "string"})
}

pub(super) fn choice_schema<'a>(choices: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"type": "string", "enum": Value::from_iter(choices)})
}

/// Whether `text` would be filled in with a variable that `allowed` does not use. A variable may hold a credential.
pub(super) fn names_a_variable(text: &str, allowed: &str) -> bool {
    let is_allowed = |name: &str| placeholders(allowed).any(|known| known.expression == name);
    placeholders(text).any(|it| !is_allowed(it.expression))
}

/// With no line break that could pose as another rule, and no control character.
pub(super) fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ")
}

/// In lower case, and without punctuation.
pub(super) fn words_of(text: &str) -> Vec<String> {
    unicode_segmentation::UnicodeSegmentation::unicode_words(&*crate::grade::fold(text)).map(Into::into).collect()
}
