//! What `cover`, `draft` and `fix` stand on: experiments on variants of one prompt, and requests to the author, which
//! are counted together and stop together.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::author::{Author, Commission};
use super::experiment::Experiment;
use super::{Error, Estimate, Observer, Plan, RunOptions, Workflows, cents_at};
use crate::compare::Strategy;
use crate::suite::{Agent, ModelId, Rule, Scenario, Selection, Suite, Tool, rules_of};
use crate::text::tokens;
use crate::transcript::Usage;

/// What a request to the author is assumed to take, besides its briefing.
const AUTHORS_TOKENS: Usage = Usage { input_tokens: 2000, output_tokens: 800, ..Usage::UNKNOWN };

pub trait StudyObserver: Observer {
    /// A step of this many conversations begins. `doing` is a line to show.
    fn step(&self, conversations: usize, doing: &str);
    /// More of the coverage has been stored.
    fn covered(&self) {}
}

/// What a study took.
#[derive(Clone, Debug, Serialize)]
pub struct Effort {
    pub conversations: usize,
    pub cost_cents: Option<f64>,
    /// Why it was cut short.
    pub stopped: Option<String>,
    /// Such as that the author gave no usable answer.
    pub notes: Vec<String>,
}

impl Default for Effort {
    fn default() -> Self {
        Self { conversations: 0, cost_cents: Some(0.0), stopped: None, notes: Vec::new() }
    }
}

/// Ready to begin: the user has agreed to what it starts and downloads, and no model has been called.
pub struct StudyPlan {
    pub(super) workflows: Workflows,
    pub(super) suite: Suite,
    pub(super) options: RunOptions,
    /// The suite's own, on the model that was chosen.
    pub(super) agent: Arc<Agent>,
    pub(super) rules: Vec<Rule>,
    pub(super) author: Option<Author>,
    /// Of one play of each selected scenario.
    once: Plan,
}

pub(super) struct Study {
    pub plan: StudyPlan,
    pub observer: Arc<dyn StudyObserver>,
    pub cancel: CancellationToken,
    /// Those of MCP servers too.
    pub tools: Vec<Tool>,
    briefing: String,
    effort: Mutex<Effort>,
}

impl Workflows {
    pub fn plan_study(&self, suite: &Suite, options: &RunOptions, needs_author: bool) -> Result<StudyPlan, Error> {
        require!(suite.candidate_version.is_none(), "this works on the agent's files, so remove `candidate_version`");
        let agent = self.agent(suite, options)?;
        let rules = rules_of(&agent.prompt);
        require!(!rules.is_empty(), "the agent of {} has no prompt with rules in it to work on", suite.name);
        let once = self.plan(suite, &RunOptions { repeats: Some(1), ..options.clone() })?;
        let author = needs_author.then(|| self.author(suite, options)).transpose()?;
        Ok(StudyPlan {
            workflows: self.clone(),
            suite: suite.clone(),
            options: options.clone(),
            agent,
            rules,
            author,
            once,
        })
    }
}

impl StudyPlan {
    /// The bytes that have to be downloaded first.
    pub fn pending_download(&self) -> Option<u64> {
        self.once.pending_download().or(self.author.as_ref().and_then(|author| author.model().pending_download()))
    }

    pub fn author_model(&self) -> Option<&ModelId> {
        self.author.as_ref().map(|author| author.model().id())
    }

    pub(super) fn selected(&self) -> &[Arc<Scenario>] {
        &self.once.run.suite.scenarios
    }

    /// For so many plays like those of the selected scenarios, and so many requests to the author.
    pub(super) async fn estimate(&self, conversations: usize, commissions: usize) -> anyhow::Result<Estimate> {
        let once = self.workflows.estimate(vec![&self.once]).await?;
        let times = conversations as f64 / once.conversations.max(1) as f64;
        let mut estimate = Estimate {
            conversations,
            requests: (once.requests as f64 * times).round() as usize,
            cost_cents: if conversations == 0 { Some(0.0) } else { once.cost_cents.map(|cents| cents * times) },
        };
        if let Some(author) = self.author.as_ref().filter(|_| commissions > 0) {
            let briefing = tokens(&author.briefing(&self.suite, &self.agent.tools));
            let usage = Usage { input_tokens: AUTHORS_TOKENS.input_tokens + briefing, ..AUTHORS_TOKENS };
            let each = match author.model().id().is_local() {
                true => Some(0.0),
                false => author.model().price().await.map(|price| cents_at(price, usage)),
            };
            estimate.requests += commissions;
            estimate.cost_cents = estimate.cost_cents.zip(each).map(|(plays, each)| plays + each * commissions as f64);
        }
        Ok(estimate)
    }

    pub(super) async fn begin(
        self,
        observer: Arc<dyn StudyObserver>,
        cancel: &CancellationToken,
    ) -> Result<Study, Error> {
        let tools = cancel.run_until_cancelled(self.once.harness.tools()).await.ok_or(Error::Cancelled)?;
        let tools = tools.map_err(anyhow::Error::from)?;
        let briefing = self.author.as_ref().map(|author| author.briefing(&self.suite, &tools)).unwrap_or_default();
        Ok(Study { plan: self, observer, cancel: cancel.clone(), tools, briefing, effort: Mutex::default() })
    }
}

impl Study {
    fn so_far(&self) -> MutexGuard<'_, Effort> {
        self.effort.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn effort(&self) -> Effort {
        let effort = self.so_far().clone();
        let of_author = self.plan.author.as_ref().map_or(Some(0.0), |author| author.spent().cost_cents);
        Effort { cost_cents: effort.cost_cents.zip(of_author).map(|(plays, author)| plays + author), ..effort }
    }

    pub fn count(&self, conversations: usize, cents: Option<f64>, stopped: Option<String>) {
        let mut effort = self.so_far();
        effort.conversations += conversations;
        effort.cost_cents = effort.cost_cents.zip(cents).map(|(sum, cents)| sum + cents);
        effort.stopped = effort.stopped.take().or(stopped);
    }

    pub fn note(&self, note: String) {
        let notes = &mut self.so_far().notes;
        notes.extend((!notes.contains(&note)).then_some(note));
    }

    pub fn has_stopped(&self) -> bool {
        self.so_far().stopped.is_some()
    }

    /// Stops it if it has been cancelled or its budget is spent.
    pub fn may_go_on(&self) -> bool {
        let cancelled = self.cancel.is_cancelled().then(|| "it was cancelled".into());
        self.count(0, Some(0.0), cancelled.or_else(|| self.plan.options.budget.refusal()));
        !self.has_stopped()
    }

    pub fn author(&self) -> &Author {
        self.plan.author.as_ref().expect("a study that asks the author was planned with one")
    }

    /// `None` when no usable answer came, and then the effort says why.
    pub async fn ask<A: DeserializeOwned, T>(
        &self,
        commission: Commission,
        check: impl FnMut(A) -> Result<T, String>,
    ) -> Option<T> {
        let asking = async {
            let progress = |progress| self.observer.preparing(progress);
            self.author().model().prepare(&progress).await.map_err(|error| (true, error.to_string()))?;
            self.author().ask(&self.briefing, commission, check).await.map_err(|fault| (fault.fatal, fault.message))
        };
        match if self.may_go_on() { self.cancel.run_until_cancelled(asking).await } else { None } {
            Some(Ok(answer)) => return Some(answer),
            Some(Err((true, why))) => self.count(0, Some(0.0), Some(why)),
            Some(Err((false, why))) if self.may_go_on() => self.note(crate::text::sentence(&why)),
            _ => _ = self.may_go_on(),
        }
        None
    }

    /// An experiment on `scenarios`, whose policy stays that of the present prompt.
    pub fn experiment<V: Clone + Eq + std::hash::Hash>(
        &self,
        scenarios: Vec<Arc<Scenario>>,
        note: &str,
        prompt_of: impl Fn(&V) -> String + Send + Sync + 'static,
    ) -> Experiment<V> {
        let StudyPlan { workflows, suite, options, agent, .. } = &self.plan;
        let agent = agent.clone();
        let agent_of = move |variant: &V| Ok(Arc::new(Agent { prompt: prompt_of(variant), ..Agent::clone(&agent) }));
        let options = RunOptions { selection: Selection::default(), ..options.clone() };
        Experiment::new(workflows, &Suite { scenarios, ..suite.clone() }, options, note.into(), Box::new(agent_of))
            .with_many_variants()
    }

    /// Plays what `strategy` asks for, until it is content or the study stops. `doing` gives the line to show.
    pub async fn play<S: Strategy>(
        &self,
        experiment: &mut Experiment<S::Variant>,
        strategy: &mut S,
        doing: impl Fn(&S, &Experiment<S::Variant>) -> String,
    ) {
        let round = strategy.next_round();
        if round.is_empty() || !self.may_go_on() {
            return;
        }
        let (played, spent) = (experiment.conversations(), experiment.spent().cost_cents);
        let before_round = |strategy: &S, so_far: &Experiment<S::Variant>, conversations| {
            self.observer.step(conversations, &doing(strategy, so_far));
        };
        // What is known has been paid for, so it is reported whatever went wrong.
        let failure = experiment.play(strategy, round, before_round, self.observer.clone(), &self.cancel).await.err();
        let cents = experiment.spent().cost_cents.zip(spent).map(|(now, before)| now - before);
        let stopped = failure.map(|error| error.to_string()).or(experiment.stopped.clone());
        self.count(experiment.conversations() - played, cents, stopped);
    }
}
