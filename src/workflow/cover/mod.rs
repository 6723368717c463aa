//! Which rules of the prompt a suite protects: those without which, or with whose reversal, some scenario fails.

mod findings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures_util::future::join_all;
use indexmap::IndexSet;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub(super) use findings::{Findings, Present, key_of};

use super::author::{Commission, names_a_variable, one_line, text_schema, words_of};
use super::experiment::Experiment;
use super::study::{Effort, Study, StudyObserver, StudyPlan};
use super::{Error, Estimate, RunOptions, Workflows};
use crate::compare::{CoverSearch, Probe, Protection, Way, Weakened};
use crate::grade::{Prompt, quoted, strict_object};
use crate::record::{Conversation, Run};
use crate::suite::{Rewrite, Rule, Scenario, Suite, rewritten};
use crate::text::{count, some_of};

const KIND: &str = "cover";
const RULES_IN_A_REQUEST: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub suite: String,
    pub rules: Vec<RuleCoverage>,
    pub tools_never_called: Vec<String>,
    /// They fail with the whole prompt, and so protect nothing.
    pub failing_scenario_ids: Vec<String>,
    #[serde(flatten)]
    pub effort: Effort,
}

#[derive(Clone, Debug, Serialize)]
pub struct RuleCoverage {
    pub line: usize,

    #[serde(skip)]
    pub rule: Rule,
    pub text: String,
    pub status: RuleStatus,
    pub scenario_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversal: Option<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    pub scenario_id: String,
    #[serde(flatten)]
    pub protection: Protection,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleStatus {
    Protected,
    Unprotected,
    /// Not measured yet, or too noisy.
    Unsettled,
}

impl Coverage {
    pub fn count(&self, status: RuleStatus) -> usize {
        self.rules.iter().filter(|rule| rule.status == status).count()
    }
}

/// A scenario that is known to fail blocks nothing.
fn counted(scenarios: &[Arc<Scenario>]) -> impl Iterator<Item = &Scenario> {
    scenarios.iter().map(Arc::as_ref).filter(|scenario| scenario.known_failing.is_none())
}

impl Workflows {
    /// What is known of the suite as it is now, if anything was ever measured. It calls no model.
    pub fn coverage(&self, suite: &Suite, options: &RunOptions) -> Result<Option<Coverage>, Error> {
        let Some(findings) = self.store.findings::<Findings>([&options.project_of(suite), &suite.name, KIND])? else {
            return Ok(None);
        };
        let agent = self.agent(suite, options)?;
        let tools = agent.tools.iter().map(|tool| &tool.name);
        Ok(Some(findings.coverage(suite, counted(&suite.scenarios), tools, &Present::of(suite, &agent, options))))
    }
}

impl StudyPlan {
    pub(super) fn present(&self) -> Present {
        Present::of(&self.suite, &self.agent, &self.options)
    }

    /// With no author, rules are only removed.
    pub(super) fn findings(&self) -> Result<Findings> {
        let stored = self.workflows.store.findings([&self.options.project_of(&self.suite), &self.suite.name, KIND])?;
        let mut findings: Findings = stored.unwrap_or_default();
        findings.by_removal_only = self.author.is_none();
        Ok(findings)
    }

    pub(super) fn save(&self, findings: &Findings) -> Result<()> {
        self.workflows.store.save_findings([&self.options.project_of(&self.suite), &self.suite.name, KIND], findings)
    }

    /// Has the next `cover` measure everything, with new reversals.
    pub fn forget_coverage(&self) -> Result<()> {
        self.save(&Findings::default())
    }

    /// The conversations and the requests to the author that `cover` is likely to take.
    pub(super) fn work_of_cover(&self, is_fresh: bool) -> Result<[usize; 2]> {
        let (present, findings) = (self.present(), if is_fresh { Findings::default() } else { self.findings()? });
        let plays = |probe: Probe| match probe.by_removal.len().max(probe.by_reversal.len()) {
            0 => 1,
            rules => 5 + 3 * rules.ilog2() as usize,
        };
        let unreversed = present.rules.keys().filter(|key| !findings.reversals.contains_key(*key)).count();
        let conversations = counted(self.selected()).filter_map(|it| findings.probe(it, &present)).map(plays).sum();
        Ok([conversations, unreversed.div_ceil(RULES_IN_A_REQUEST)])
    }

    pub async fn estimate_cover(&self, is_fresh: bool) -> Result<Estimate> {
        let [conversations, commissions] = self.work_of_cover(is_fresh)?;
        self.estimate(conversations, commissions).await
    }

    pub async fn cover(self, observer: Arc<dyn StudyObserver>, cancel: &CancellationToken) -> Result<Coverage, Error> {
        let study = self.begin(observer, cancel).await?;
        let coverage = study.cover().await?;
        let (selected, all) = (study.plan.selected().len(), study.plan.suite.scenarios.len());
        if selected < all {
            study.note(format!("Only {selected} of the suite's {} count here.", count(all, "scenario")));
        }
        Ok(Coverage { effort: study.effort(), ..coverage })
    }
}

impl Study {
    pub(super) async fn cover(&self) -> Result<Coverage> {
        let (plan, present) = (&self.plan, self.plan.present());
        let mut findings = plan.findings()?;
        findings.tidy(&plan.suite);
        if plan.author.is_some() {
            self.reverse(present.rules.values().map(|places| &places[0]), &mut findings).await;
        }
        let mut search = CoverSearch::new(counted(plan.selected()).filter_map(|it| findings.probe(it, &present)));
        let (prompt, rules) = (plan.agent.prompt.clone(), present.rules.clone());
        let reversals: Vec<Option<String>> = rules.keys().map(|key| findings.reversal(key).cloned()).collect();
        let prompt_of = move |Weakened { rules: weakened, way }: &Weakened| {
            let rewrite = |at: usize| {
                reversals[at].as_deref().filter(|_| *way == Way::Reversal).map_or(Rewrite::Remove, Rewrite::Replace)
            };
            rewritten(&prompt, weakened.iter().flat_map(|at| rules[*at].iter().map(|rule| (rule, rewrite(*at)))))
        };
        let note = "Plays that look for the rules which each scenario protects.";
        let mut experiment = self.experiment(plan.selected().to_vec(), note, prompt_of);

        let scenarios = plan.suite.scenarios_by_id();
        // The tools that each scenario has called with any prompt. They are noted before a variant is let go.
        let met = Mutex::new(HashMap::<String, IndexSet<String>>::new());
        let note_tools = |experiment: &Experiment<Weakened>| {
            let mut met = met.lock().unwrap_or_else(PoisonError::into_inner);
            for (id, tools) in experiment.runs().flat_map(|run| tools_called(Some(run))) {
                met.entry(id.into()).or_default().extend(tools);
            }
        };
        let so_far = |search: &CoverSearch, experiment: &Experiment<Weakened>| {
            let (mut findings, mut called) = (findings.clone(), tools_called(experiment.run_of(&Weakened::default())));
            for (id, found) in search.found() {
                let met = met.lock().unwrap_or_else(PoisonError::into_inner).get(id).cloned().unwrap_or_default();
                findings.record(scenarios[id], found, [called.remove(id).unwrap_or_default(), met], &present);
            }
            findings
        };
        let told = Mutex::new(None);
        let doing = |search: &CoverSearch, experiment: &Experiment<Weakened>| {
            let [done, all] = search.progress();
            note_tools(experiment);
            // What has been paid for outlives a process that is killed. The last save reports any fault.
            if told.lock().is_ok_and(|mut told| told.replace(done * 20 / all) != Some(done * 20 / all)) {
                let _ = plan.save(&so_far(search, experiment));
                self.observer.covered();
            }
            format!("{done} of {} measured with weakened rules", count(all, "scenario"))
        };
        self.play(&mut experiment, &mut search, doing).await;
        note_tools(&experiment);
        let stuck: Vec<_> = search.found().filter_map(|(id, found)| Some((id, found.error.as_ref()?))).collect();
        if let Some((_, error)) = stuck.first() {
            let ids = some_of(&Vec::from_iter(stuck.iter().map(|(id, _)| id)));
            self.note(format!("The plays of {ids} keep ending in errors: {}.", error.trim_end_matches('.')));
        }
        let (findings, tools) = (so_far(&search, &experiment), self.tools.iter().map(|tool| &tool.name));
        let coverage = findings.coverage(&plan.suite, counted(plan.selected()), tools, &present);
        plan.save(&findings).map(|()| coverage)
    }

    /// Has the author reverse those of `rules` that it has not reversed before.
    pub(super) async fn reverse<'a>(&self, rules: impl Iterator<Item = &'a Rule>, findings: &mut Findings) {
        let mut texts: IndexSet<&str> = rules.map(|rule| rule.text.as_str()).collect();
        texts.retain(|text| !findings.reversals.contains_key(&key_of(text)));
        if !texts.is_empty() {
            self.observer.step(0, &format!("The author is reversing {}", count(texts.len(), "rule")));
        }
        let texts = Vec::from_iter(texts);
        let answers = join_all(texts.chunks(RULES_IN_A_REQUEST).map(|texts| self.reversals(texts))).await;
        findings.reversals.extend(answers.into_iter().flatten().flatten());
    }

    async fn reversals(&self, rules: &[&str]) -> Option<Vec<(String, String)>> {
        let names: Vec<String> = (1..=rules.len()).map(|number| format!("rule_{number}")).collect();
        let commission = Commission {
            prompt: Prompt::AuthorReversals,
            values: context! { rules => Serde(Vec::from_iter(rules.iter().map(|rule| quoted(rule)))) },
            schema: strict_object(names.iter().map(|name| (name, text_schema()))),
        };
        let mut has_been_told = false;
        let check = |answer: HashMap<String, String>| {
            let read = |(name, rule): (&String, &&str)| {
                let reversal = one_line(answer.get(name).ok_or(format!("`{name}` is missing"))?);
                match () {
                    _ if words_of(&reversal) == words_of(rule) => Err(format!("`{name}` is the rule itself")),
                    _ if reversal.len() > 2 * rule.len() + 200 => Err(format!("`{name}` is too long")),
                    _ if names_a_variable(&reversal, rule) => Err(format!("`{name}` has a placeholder of its own")),
                    _ => Ok(reversal),
                }
            };
            let read: Vec<Result<_, String>> = names.iter().zip(rules).map(read).collect();
            let fault = read.iter().find_map(|it| it.as_ref().err());
            if let Some(fault) = fault.filter(|_| !std::mem::replace(&mut has_been_told, true)) {
                return Err(fault.clone());
            }
            // A rule with no reversal is only removed, and the report says so.
            Ok(rules.iter().zip(read).map(|(rule, reversal)| (key_of(rule), reversal.unwrap_or_default())).collect())
        };
        self.ask(commission, check).await
    }
}

/// By scenario.
pub(super) fn tools_called(run: Option<&Run>) -> HashMap<&str, IndexSet<String>> {
    let tools = |plays: Vec<&Conversation>| plays.iter().flat_map(|played| played.tools.clone()).collect();
    run.into_iter().flat_map(Run::by_scenario).map(|(id, plays)| (id, tools(plays))).collect()
}
