//! Has the author write scenarios for what a suite leaves unprotected, and keeps those that plays bear out.

mod file;
mod proving;
mod sketch;
mod subject;
mod writing;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

pub use file::DraftFile;
use sketch::{KINDS, Means};
use subject::Subject;

use super::cover::Findings;
use super::study::{Effort, Study, StudyObserver, StudyPlan};
use super::{Error, Estimate, RuleStatus, examiners};
use crate::compare::share;
use crate::record::{Run, Tally};
use crate::suite::{Role, Rule, Scenario};

/// So many rules are drafted for and played at a time.
const WAVE: usize = 8;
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

const ERRORS: &str = "its plays end in errors";
const UNFINISHED: &str = "it was not played to the end";

impl Dropped {
    /// Nothing is known against it.
    pub fn is_undecided(&self) -> bool {
        [ERRORS, UNFINISHED].contains(&self.reason)
    }
}

/// A sketch that loads, and is no duplicate.
struct Loaded {
    scenario: Arc<Scenario>,
    keys: Map<String, Value>,
    kind: &'static str,
    rule: Option<Rule>,
    /// The tool that it is for, if it is for no rule.
    tool: Option<String>,
    /// Some of its checks have been taken out.
    is_lenient: bool,
}

struct Drafting<'a> {
    study: &'a Study,
    file: &'a DraftFile,
    means: Means<'a>,
    /// A judge that is good enough to say that a rule was broken.
    has_capable_judge: bool,
    findings: Findings,
    /// Those of the suite, and the drafts that have not been dropped.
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
            Need::Unprotected => {
                let measured = study.cover().await?;
                // Scenarios that were not selected protect their rules all the same.
                let known = plan.workflows.coverage(&plan.suite, &plan.options)?;
                if measured.count(RuleStatus::Unsettled) == measured.rules.len() {
                    study.count(0, Some(0.0), Some("no rule's coverage could be measured".into()));
                }
                Subject::unprotected(&measured, known.as_ref().unwrap_or(&measured))
            }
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
            let stage = if all > wave.len() { format!(" ({} of {all})", all - subjects.len()) } else { String::new() };

            self.study.reverse(wave.iter().filter_map(Subject::rule), &mut self.findings).await;
            self.study.observer.step(0, &format!("The author is drafting{stage}"));
            let sketched = join_all(wave.iter().map(|subject| self.sketches(subject, each))).await;
            let mut loaded = Vec::new();
            for (subject, sketches) in wave.iter().zip(sketched) {
                sketches.into_iter().for_each(|sketches| self.take(subject, sketches, each, &mut loaded));
            }
            self.study.reverse(loaded.iter().filter_map(|it| it.rule.as_ref()), &mut self.findings).await;
            let lenient = self.prove(loaded, most, &stage).await;
            self.prove(lenient, most, &stage).await;
            subjects.retain(|subject| !matches!(subject, Subject::Tool(tool) if self.called.contains(tool)));
        }
    }
}
