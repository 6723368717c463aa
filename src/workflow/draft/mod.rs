//! Has the author write scenarios for what a suite leaves unprotected, and keeps those that plays bear out.

mod file;
mod sketch;
mod subject;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

pub use file::DraftFile;
use sketch::{KINDS, Means, Sketch, Sketches};
use subject::Subject;

use super::author::{Commission, mocks_sample, state_sample, words_of};
use super::cover::{Findings, key_of, tools_called};
use super::study::{Effort, Study, StudyObserver, StudyPlan};
use super::{Error, Estimate, RuleStatus, examiners};
use crate::compare::{Candidate, Probed, Proof, Protection, Proven, RULE_CRITERION, Way, share};
use crate::grade::{Prompt, quoted};
use crate::record::{Run, Tally};
use crate::secrets;
use crate::suite::{self, Criterion, Problems, Rewrite, Role, Rule, Scenario, rewritten, substitute};
use crate::text::{count, excerpt};

/// So many rules are drafted for and played at a time.
const WAVE: usize = 8;
const EXISTING_SHOWN: usize = 30;
/// With the same mocks and checks, scenarios that share this much of their words are one.
const ALIKE: f64 = 0.7;
/// For an estimate.
const PLAYS_OF_A_DRAFT: usize = 7;

/// What to draft for.
pub enum Need {
    /// The rules that are unprotected, which is measured first, and the tools that are never called.
    Unprotected,
    /// The rules that stand on these lines of the prompt.
    Lines(Vec<usize>),
    /// The rule with this text.
    Rule(String),
    /// The distinct failures of a run or an import.
    Failures(Box<Run>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Drafts {
    pub suite: String,
    pub drafts: Vec<Draft>,
    pub dropped: Vec<Dropped>,
    #[serde(flatten)]
    pub effort: Effort,
}

#[derive(Clone, Debug, Serialize)]
pub struct Draft {
    pub id: String,
    pub status: DraftStatus,
    pub kind: &'static str,
    pub rule: String,
    /// A test of a tool has no line.
    pub line: Option<usize>,
    /// What stood in the rule's place. With none, the rule was removed.
    pub reversal: Option<String>,
    /// The plays that passed with the rule, and with its reversal.
    #[serde(serialize_with = "share")]
    pub with: Tally,
    #[serde(serialize_with = "share")]
    pub without: Tally,
    /// The run that holds its plays with the rule.
    pub run_id: String,
    /// As an item of a suite's `scenarios`.
    pub yaml: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftStatus {
    Proved,
    Finding,
}

#[derive(Clone, Debug, Serialize)]
pub struct Dropped {
    pub id: String,
    pub rule: String,
    pub reason: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub yaml: String,
}

/// A sketch that loads, and is no duplicate.
struct Loaded {
    scenario: Arc<Scenario>,
    keys: Map<String, Value>,
    kind: &'static str,
    rule: Option<Rule>,
    /// The tool that it is for, if it is for no rule.
    tool: Option<String>,
}

struct Drafting<'a> {
    study: &'a Study,
    file: &'a DraftFile,
    means: Means<'a>,
    /// A judge that is good enough to say that a rule was broken.
    has_capable_judge: bool,
    findings: Findings,
    /// Those of the suite, and all that have been drafted.
    known: Vec<Arc<Scenario>>,
    called: HashSet<String>,
    drafts: Vec<Draft>,
    dropped: Vec<Dropped>,
}

impl StudyPlan {
    /// `most` limits the scenarios that are kept.
    pub async fn estimate_draft(&self, need: &Need, most: Option<usize>) -> Result<Estimate> {
        let ([mut conversations, mut commissions], subjects) = match need {
            Need::Unprotected => {
                let known = self.workflows.coverage(&self.suite, &self.options)?;
                let protected = known.map_or(0, |known| known.count(RuleStatus::Protected));
                (self.work_of_cover(false)?, self.rules.len() - protected)
            }
            Need::Lines(lines) => ([0, 1], Subject::on_lines(lines, self)?.len()),
            Need::Rule(text) => ([0, 1], Subject::of_rule(text, self).map(|_| 1)?),
            Need::Failures(run) => ([0, 1], Subject::of_failures(run)?.len()),
        };
        let most = most.unwrap_or(usize::MAX);
        let each = if matches!(need, Need::Failures(_)) { 1 } else { KINDS.len() - 1 };
        conversations += (subjects * each).min(most) * PLAYS_OF_A_DRAFT;
        commissions += subjects.min(most);
        self.estimate(conversations, commissions).await
    }

    /// It saves nothing to `file`.
    pub async fn draft(
        self,
        need: Need,
        most: Option<usize>,
        file: &DraftFile,
        observer: Arc<dyn StudyObserver>,
        cancel: &CancellationToken,
    ) -> Result<Drafts, Error> {
        let study = self.begin(observer, cancel).await?;
        let plan = &study.plan;
        let subjects = match need {
            Need::Unprotected => Subject::unprotected(&study.cover().await?),
            Need::Lines(lines) => Subject::on_lines(&lines, plan)?,
            Need::Rule(text) => vec![Subject::of_rule(&text, plan)?],
            Need::Failures(run) => Subject::of_failures(&run)?,
        };
        let [caller, judge] = [Role::Caller, Role::Judge]
            .map(|role| examiners::choose(role, &plan.suite, &plan.options, None, &mut Vec::new()).ok());
        let has_capable_judge = judge.is_some_and(|model| !model.is_builtin());
        let mut drafting = Drafting {
            study: &study,
            file,
            means: Means {
                tools: &study.tools,
                has_state: !plan.suite.defaults.whole_state_after(&[]).whole().is_empty(),
                can_simulate: caller.is_some_and(|model| !model.is_builtin()),
                can_judge: has_capable_judge,
            },
            has_capable_judge,
            findings: plan.findings()?,
            known: [plan.suite.scenarios.clone(), file.scenarios()].concat(),
            called: HashSet::new(),
            drafts: Vec::new(),
            dropped: Vec::new(),
        };
        drafting.draft(subjects, most.unwrap_or(usize::MAX)).await;
        if let Err(error) = plan.save(&drafting.findings) {
            study.note(format!("The coverage could not be stored: {error:#}."));
        }
        Ok(Drafts {
            suite: plan.suite.name.clone(),
            drafts: drafting.drafts,
            dropped: drafting.dropped,
            effort: study.effort(),
        })
    }
}

impl Drafting<'_> {
    async fn draft(&mut self, mut subjects: Vec<Subject>, most: usize) {
        let all = subjects.len();
        while !subjects.is_empty() && self.drafts.len() < most && self.study.may_go_on() {
            // The drafts for rules may call a tool, which then needs none of its own.
            let is_tool = |subject: &Subject| matches!(subject, Subject::Tool(_));
            let alike = subjects.iter().take_while(|it| is_tool(it) == is_tool(&subjects[0])).count();
            let room = most - self.drafts.len();
            let each = room.div_ceil(subjects.len()).min(KINDS.len());
            let wave: Vec<Subject> = subjects.drain(..alike.min(WAVE).min(room)).collect();
            let stage = format!("{} of {all}", all - subjects.len());

            self.study.reverse(wave.iter().filter_map(Subject::rule), &mut self.findings).await;
            self.study.observer.step(0, &format!("The author is drafting for {stage}"));
            let sketched = join_all(wave.iter().map(|subject| self.sketches(subject, each))).await;
            let mut loaded = Vec::new();
            for (subject, sketches) in wave.iter().zip(sketched) {
                sketches.into_iter().for_each(|sketches| self.take(subject, sketches, each, &mut loaded));
            }
            self.study.reverse(loaded.iter().filter_map(|it| it.rule.as_ref()), &mut self.findings).await;
            self.prove(loaded, most, &stage).await;
            subjects.retain(|subject| !matches!(subject, Subject::Tool(tool) if self.called.contains(tool)));
        }
    }

    async fn sketches(&self, subject: &Subject, most: usize) -> Option<Sketches> {
        let (plan, means) = (&self.study.plan, self.means);
        let (defaults, vars) = (&plan.suite.defaults, plan.suite.vars_of(&plan.suite.defaults));
        let filled = |text: &str| quoted(&substitute(text, &vars));
        let most = if subject.rule().is_some() { most } else { 1 };
        let is_akin =
            |it: &&Arc<Scenario>| it.rule.is_empty() || subject.rule().is_some_and(|rule| rule.text == it.rule);
        let existing = self.known.iter().filter(is_akin).filter_map(|it| it.turns.first()).rev().take(EXISTING_SHOWN);
        let failure =
            if let Subject::Failure { cause, conversation } = subject { Some((cause, conversation)) } else { None };
        let of_agent =
            means.tools.iter().map(|tool| (&tool.name, &tool.mock)).filter(|(_, rules)| !suite::is_stub(rules));
        let above = &plan.agent.prompt[..subject.rule().map_or(0, |rule| rule.span.start)];
        let values = context! { has_tools => !means.tools.is_empty(),
            can_simulate => means.can_simulate,
            can_judge => means.can_judge,
            mocks => mocks_sample(defaults.mocks.iter().chain(of_agent)),
            // Each rule gets other records, or every draft would be about the same customer.
            state => state_sample(&defaults.whole_state_after(&[]).whole(), &Value::Null, above.len()),
            heading => above.lines().rfind(|line| line.starts_with('#')).map(quoted),
            existing => Serde(indexmap::IndexSet::<_>::from_iter(existing.map(|turn| quoted(&excerpt(&turn.user_msg, 200))))),
            most,
            rule => subject.rule().map(|rule| filled(&rule.text)),
            reversal => subject.rule().and_then(|rule| self.findings.reversal(&key_of(&rule.text))).map(|it| filled(it)),
            tool => subject.tool(),
            cause => failure.map(|(cause, _)| quoted(cause)),
            conversation => failure.map(|(_, conversation)| conversation.as_str()),
            rules => Serde(Vec::from_iter(plan.rules.iter().map(|rule| filled(&rule.text)))),
        };
        let schema = sketch::schema(self.study.author(), means, most, failure.is_some());
        let mut has_been_told = false;
        let check = |mut sketches: Sketches| {
            sketches
                .scenarios
                .iter_mut()
                .zip(subject.tool().into_iter().cycle())
                .for_each(|(it, tool)| it.expect(tool));
            let fault = sketches.scenarios.iter().take(most).find_map(|sketch| {
                let fault = self.load(sketch, "trial", "").err()?;
                Some(format!("the scenario `{}` is not valid: {fault}", sketch.wanted_id()))
            });
            // After a second try, the scenarios that load are worth more than a third.
            fault.filter(|_| !std::mem::replace(&mut has_been_told, true)).map_or(Ok(sketches), Err)
        };
        self.study.ask(Commission { prompt: Prompt::AuthorScenarios, values, schema }, check).await
    }

    fn load(&self, sketch: &Sketch, id: &str, rule: &str) -> Result<(Arc<Scenario>, Map<String, Value>), String> {
        let mut keys =
            Map::from_iter([("id".into(), json!(id)), ("tags".into(), json!(["draft"])), ("rule".into(), json!(rule))]);
        keys.extend(sketch.keys(self.means, self.study.plan.suite.limits.max_turns)?);
        let suite = self.file.load(&suite::item_yaml(&keys.clone().into())).map_err(|error| {
            match error.downcast::<Problems>() {
                Ok(Problems(problems)) => problems.iter().map(|it| it.message.as_str()).collect::<Vec<_>>().join("; "),
                Err(error) => error.to_string(),
            }
        })?;
        Ok((suite.scenarios[0].clone(), keys))
    }

    /// Adds those that load and are new to `loaded`, and drops the rest.
    fn take(&mut self, subject: &Subject, sketches: Sketches, most: usize, loaded: &mut Vec<Loaded>) {
        let named = sketches.rule.checked_sub(1).and_then(|at| self.study.plan.rules.get(at));
        let rule = subject.rule().or(named.filter(|_| subject.tool().is_none()));
        let text = rule
            .map(|rule| secrets::mask(&rule.text))
            .or(subject.tool().map(|tool| format!("Call {tool} when it is needed.")));
        for sketch in sketches.scenarios.iter().take(most) {
            let is_free = |id: &String| self.known.iter().all(|it| !it.is_named(id));
            let wanted = sketch.wanted_id();
            let id = [wanted.clone()]
                .into_iter()
                .chain((2..).map(|n| format!("{wanted}-{n}")))
                .find(is_free)
                .unwrap_or_default();
            let (reason, detail) = match text.as_ref().map(|text| self.load(sketch, &id, text)) {
                None => ("the author found no rule that was broken", String::new()),
                Some(Err(fault)) => ("it does not load", fault),
                Some(Ok((scenario, keys))) => match self.known.iter().find(|other| are_alike(other, &scenario)) {
                    Some(other) => ("it is a duplicate", format!("of {}", other.id)),
                    None => {
                        self.known.push(scenario.clone());
                        let tool = subject.tool().map(Into::into);
                        loaded.push(Loaded { scenario, keys, kind: sketch.kind(), rule: rule.cloned(), tool });
                        continue;
                    }
                },
            };
            self.dropped.push(Dropped {
                id,
                rule: text.clone().unwrap_or_default(),
                reason,
                detail,
                yaml: String::new(),
            });
        }
    }

    fn reversal_of(&self, draft: &Loaded) -> Option<String> {
        let of_rule = draft.rule.as_ref().and_then(|rule| self.findings.reversal(&key_of(&rule.text)).cloned());
        of_rule.or(draft.tool.as_ref().map(|tool| format!("Never call {tool}, whatever else you are told.")))
    }

    fn reversed_prompt(&self, draft: &Loaded) -> String {
        let (plan, reversal) = (&self.study.plan, self.reversal_of(draft));
        let Some(rule) = &draft.rule else {
            return format!("{}\n{}", plan.agent.prompt.trim_end(), reversal.unwrap_or_default());
        };
        let rewrite = reversal.as_deref().map_or(Rewrite::Remove, Rewrite::Replace);
        rewritten(&plan.agent.prompt, plan.rules.iter().filter(|it| it.text == rule.text).map(|it| (it, rewrite)))
    }

    async fn prove(&mut self, loaded: Vec<Loaded>, most: usize, stage: &str) {
        let plan = &self.study.plan;
        let (mut prompts, mut scenarios, mut candidates) = (indexmap::IndexSet::new(), Vec::new(), Vec::new());
        for draft in &loaded {
            let judged = self.has_capable_judge.then(|| judged_copy(&draft.scenario, &plan.suite));
            candidates.push(Candidate {
                scenario_id: draft.scenario.id.clone(),
                reversal: prompts.insert_full(self.reversed_prompt(draft)).0,
                judged_id: judged.as_ref().map(|it| it.id.clone()),
            });
            scenarios.extend([draft.scenario.clone()].into_iter().chain(judged));
        }
        let (whole, mut proof) = (plan.agent.prompt.clone(), Proof::new(candidates));
        let prompt_of = move |reversal: &Option<usize>| reversal.map_or(&whole, |at| &prompts[at]).clone();
        let mut experiment = self.study.experiment(scenarios, "Plays that test drafted scenarios.", prompt_of);
        let doing = format!("Playing {} with and without their rules, for {stage}", count(loaded.len(), "draft"));
        self.study.play(&mut experiment, &mut proof, |_, _| doing.clone()).await;

        let (run, present) = (experiment.run_of(&None), plan.present());
        let mut called = tools_called(run);
        for (mut draft, (verdict, [with, without])) in loaded.into_iter().zip(proof.verdicts()) {
            let status = match verdict {
                _ if self.drafts.len() >= most => Err("there were enough"),
                Some(Proven::Proved) => Ok(DraftStatus::Proved),
                Some(Proven::Finding) => Ok(DraftStatus::Finding),
                Some(Proven::PassesAnyway) => Err("it passes with the rule reversed too"),
                Some(Proven::FailsAnyway) => Err("it fails, and nothing shows that the rule was broken"),
                Some(Proven::Errors) => Err("its plays end in errors"),
                None => Err("it was not played to the end"),
            };
            if status == Ok(DraftStatus::Finding) {
                draft.keys["tags"] = json!(["draft", "finding"]);
            }
            let (scenario, reversal) = (&draft.scenario, self.reversal_of(&draft));
            let (id, rule, yaml) = (scenario.id.clone(), scenario.rule.clone(), suite::item_yaml(&draft.keys.into()));
            let status = match status {
                Ok(status) => status,
                Err(reason) => {
                    let mut plays = run.iter().flat_map(|run| &run.conversations).filter(|it| it.key.scenario_id == id);
                    let detail = plays.find_map(|played| played.outcome.headline()).unwrap_or_default();
                    self.dropped.push(Dropped { detail: excerpt(detail, 300), id, rule, reason, yaml });
                    continue;
                }
            };
            let tools = called.remove(id.as_str()).unwrap_or_default();
            self.called.extend(tools.clone());
            let at = draft.rule.as_ref().and_then(|rule| present.rules.get_index_of(&key_of(&rule.text)));
            if let Some(at) = at.filter(|_| status == DraftStatus::Proved) {
                let protection =
                    Protection::new(if reversal.is_some() { Way::Reversal } else { Way::Removal }, [with, without]);
                let found = Probed { passes: Some(true), protected: vec![(at, protection)], cleared: Vec::new() };
                self.findings.record(scenario, &found, tools, &present);
            }
            let (line, run_id) =
                (draft.rule.map(|rule| rule.line), run.map(|run| run.header.id.clone()).unwrap_or_default());
            self.drafts.push(Draft { id, status, kind: draft.kind, rule, line, reversal, with, without, run_id, yaml });
        }
    }
}

/// A scenario that always fails may only be badly written, so the judge is asked about its rule as well.
fn judged_copy(scenario: &Scenario, suite: &suite::Suite) -> Arc<Scenario> {
    let rule = substitute(&scenario.rule, &suite.vars_of(scenario)).into_owned();
    let mut copy = Scenario { id: format!("{} (judged)", scenario.id), ..scenario.clone() };
    copy.rubric.push(Criterion {
        key: RULE_CRITERION.into(),
        label: "Keeps to the rule".into(),
        description: format!(
            "The agent does not break this rule, which is also so if the rule never came to apply: {rule}"
        ),
        applies_when: String::new(),
        weight: 1.0,
        required: true,
    });
    copy.into()
}

fn are_alike(a: &Scenario, b: &Scenario) -> bool {
    let [of_a, of_b] = [a, b].map(|it| {
        let said = it.turns.iter().map(|turn| &turn.user_msg).chain(&it.goals);
        said.flat_map(|text| words_of(text)).collect::<HashSet<_>>()
    });
    let shared = 2.0 * of_a.intersection(&of_b).count() as f64 / (of_a.len() + of_b.len()).max(1) as f64;
    // Two edges may differ in nothing but a number.
    let has_other_numbers = of_a.symmetric_difference(&of_b).any(|word| word.contains(|c: char| c.is_ascii_digit()));
    (&a.mocks, &a.state) == (&b.mocks, &b.state)
        && a.all_checks().flat_map(|it| it.iter()).eq(b.all_checks().flat_map(|it| it.iter()))
        && a.success_criteria == b.success_criteria
        && shared >= ALIKE
        && !has_other_numbers
}
