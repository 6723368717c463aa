//! What a judge is shown and asked about one conversation.

use jiff::civil::Date;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::evidence::Evidence;
use crate::grade::checks::why_calls_are_unknown;
use crate::secrets;
use crate::suite::{Criterion, Rule, Scenario, Suite};
use crate::transcript::{Ending, Speaker, Transcript};

pub(in crate::grade) struct Case<'a> {
    pub(super) suite: &'a Suite,
    pub(super) scenario: &'a Scenario,
    pub(super) transcript: &'a Transcript,
    pub(super) evidence: Evidence<'a>,
    /// With the scenario's variables filled in. Empty when there is none.
    pub(super) policy: String,
    pub(super) rules: Vec<Rule>,
    pub(super) questions: Vec<Question<'a>>,
    date: Date,
}

#[derive(Serialize)]
pub(super) struct Question<'a> {
    pub kind: Kind,
    pub key: &'a str,
    pub label: &'a str,
    pub text: String,
    pub applies_when: &'a str,
    pub weight: f64,
    pub required: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Objective,
    Rubric,
    SuccessCriteria,
    Policy,
}

impl<'a> Case<'a> {
    pub fn new(suite: &'a Suite, scenario: &'a Scenario, transcript: &'a Transcript, date: Date) -> Self {
        let (policy, rules) = suite.policy_of(scenario);
        let required = |kind, key, label, text: &str| {
            let is_asked = !text.is_empty() || (kind == Kind::Policy && !policy.is_empty());
            is_asked.then(|| Question {
                kind,
                key,
                label,
                text: text.into(),
                applies_when: "",
                weight: 1.0,
                required: true,
            })
        };
        let of_rubric =
            |Criterion { key, label, description, applies_when, weight, required }: &'a Criterion| Question {
                kind: Kind::Rubric,
                key,
                label,
                text: if description.is_empty() { label.clone() } else { format!("{label}. {description}") },
                applies_when,
                weight: *weight,
                required: *required,
            };
        let is_taken = scenario.rubric.iter().any(|criterion| criterion.key == "policy");
        let questions = required(Kind::Objective, "objective", "Objective", &scenario.objective)
            .into_iter()
            .chain(scenario.rubric.iter().map(of_rubric))
            .chain(required(Kind::SuccessCriteria, "success_criteria", "Success criteria", &scenario.success_criteria))
            .chain(required(Kind::Policy, if is_taken { "judge_policy" } else { "policy" }, "Policy", ""))
            .collect();
        Self { suite, scenario, transcript, evidence: Evidence::of(transcript), policy, rules, questions, date }
    }

    /// A model spoke for the user.
    pub(super) fn is_simulated(&self) -> bool {
        self.transcript.turns.iter().any(|turn| turn.speaker == Speaker::Caller)
    }

    /// The goals that the caller had every chance to raise. It had none if the agent cut the conversation short.
    pub(super) fn goals_due(&self) -> &'a [String] {
        let ran_its_course = matches!(self.transcript.ending, Some(Ending::CallerDone | Ending::MaxTurns));
        if self.is_simulated() && ran_its_course { &self.scenario.goals } else { &[] }
    }

    pub(super) fn hides_calls(&self) -> bool {
        why_calls_are_unknown(self.transcript).is_some()
    }

    /// What the judge's prompts can name.
    pub(super) fn values(&self) -> Value {
        let Self { scenario, transcript, .. } = self;
        let user = scenario.persona.as_ref().map(|persona| {
            let facts = [&persona.name, &persona.role, &persona.background].into_iter().filter(|fact| !fact.is_empty());
            facts.map(String::as_str).collect::<Vec<_>>().join("; ")
        });
        let first_simulated = transcript.turns.iter().position(|turn| turn.speaker == Speaker::Caller);
        let is_cut_short = |ending: &Ending| matches!(ending, Ending::Tool | Ending::MaxTurns);
        context! {
            guidance => &self.suite.judge.guidance,
            policy => &self.policy,
            date => self.date.strftime("%A %Y-%m-%d").to_string(),
            setting => &scenario.setting,
            context => secrets::for_models(&scenario.context).as_str(),
            is_import => transcript.ending.is_none(),
            hung_up => transcript.ending == Some(Ending::Tool),
            first_simulated => first_simulated.map_or(0, |at| at + 1),
            user => user,
            situation => &scenario.situation,
            hidden_context => &scenario.hidden_context,
            goals => Serde(&scenario.goals),
            checks_goals => !self.goals_due().is_empty(),
            simulated => self.is_simulated(),
            transcript => self.evidence.text(),
            calls_unseen => self.hides_calls(),
            tools => transcript.turns.iter().any(|turn| turn.calls().next().is_some()),
            has_history => transcript.turns.iter().flat_map(|turn| &turn.steps).any(|step| step.frozen),
            ending => transcript.ending.filter(is_cut_short).map(Ending::describe),
            questions => Serde(&self.questions),
        }
    }
}
