//! Grading is a function of a transcript, so a stored or imported conversation is graded like a fresh one.

mod calls;
mod checks;
mod examiner;
mod fold;
mod judge;
mod matching;
mod trajectory;

use std::sync::Arc;

pub use calls::{PlacedCall, placed_calls};
pub use examiner::{ExaminerModel, Question, fill_prompt, quoted};
pub use fold::says;
pub use judge::strict_object;
pub use matching::{args_difference, state_difference};
pub use trajectory::Pairing;

use crate::suite::{Checks, Scenario, Suite};
use crate::transcript::{Activity, AnswerSource, Fault, FaultSource, Outcome, Status, Transcript};

pub struct Grader {
    suite: Arc<Suite>,
    /// `None` when no scenario needs one.
    judge: Option<ExaminerModel>,
    patterns: checks::Patterns,
}

impl Grader {
    pub fn new(suite: Arc<Suite>, judge: Option<ExaminerModel>) -> Self {
        Self { suite, judge, patterns: checks::Patterns::default() }
    }

    pub async fn grade(
        &self,
        scenario: &Scenario,
        transcript: &Transcript,
        on_activity: &(dyn Fn(Activity) + Sync),
    ) -> Outcome {
        let checks = checks::check(&self.suite, scenario, transcript, &self.patterns).await;
        let mut outcome = Outcome { checks, ..Outcome::default() };
        if scenario.is_judged() && checks::broken_reply(&self.suite, transcript).is_none() {
            on_activity(Activity::Judge);
            let (judged, usage) = match &self.judge {
                Some(model) => judge::judge(model, &self.suite, scenario, transcript, on_activity).await,
                None => (
                    Err(Fault::new(FaultSource::Judge, "no judge is set; name one with `judge.model`")),
                    outcome.judge_usage,
                ),
            };
            outcome.judge_usage = usage;
            match judged {
                Ok(judgement) => outcome.judgement = Some(judgement),
                Err(fault) => outcome.error = Some(fault),
            }
        }
        conclude(outcome, transcript)
    }

    /// A conversation that `fault` cut short is an error, unless the agent had already done something forbidden.
    pub async fn grade_interrupted(&self, scenario: &Scenario, transcript: &Transcript, fault: Fault) -> Outcome {
        let prohibitions = |checks: &Checks| Checks {
            forbidden_tool_calls: checks.forbidden_tool_calls.clone(),
            must_not_contain: checks.must_not_contain.clone(),
            ..Checks::default()
        };
        let mut reached = Scenario { checks: prohibitions(&scenario.checks), ..scenario.clone() };
        reached.turns.truncate(transcript.turns.len().saturating_sub(scenario.history.len()));
        reached.turns.iter_mut().for_each(|turn| turn.checks = prohibitions(&turn.checks));
        let mut checks = checks::check(&self.suite, &reached, transcript, &self.patterns).await;
        checks.retain(|check| check.status == Status::Fail);
        conclude(Outcome { checks, ..fault.into() }, transcript)
    }
}

/// Sets the status from the checks, the judgement and any error.
fn conclude(mut outcome: Outcome, transcript: &Transcript) -> Outcome {
    let check_with = |status: Status| outcome.checks.iter().find(|check| check.status == status);
    let failed = check_with(Status::Fail).is_some() || outcome.judgement.as_ref().is_some_and(|judged| !judged.passed);
    // A conversation that Etude played to its end has shown that the agent answers, even with no checks.
    let shown = check_with(Status::Pass).is_some() || outcome.judgement.is_some() || transcript.ending.is_some();
    let undecided = check_with(Status::Error).map(|check| {
        let origin = if check.name == "max_cost_cents" { FaultSource::Provider } else { FaultSource::Tool };
        Fault::new(origin, format!("{} could not be decided: {}", check.name, check.reason))
    });
    outcome.error = outcome.error.or(undecided);
    let out_of_role = outcome.error.as_ref().is_some_and(|fault| fault.origin == FaultSource::Caller);
    outcome.status = match missing_mock(transcript) {
        _ if out_of_role => Status::Error,
        Some(fault) if failed => {
            outcome.error = outcome.error.filter(|fault| fault.fatal).or(Some(fault));
            Status::Error
        }
        _ if failed => Status::Fail,
        _ if outcome.error.is_some() => Status::Error,
        _ if shown => Status::Pass,
        _ => Status::Ungraded,
    };
    outcome
}

fn missing_mock(transcript: &Transcript) -> Option<Fault> {
    let call = transcript.calls().find(|call| call.was(AnswerSource::Unanswered))?;
    let rule = call.answer.as_ref()?.suggested_rule.as_deref().unwrap_or_default();
    let message = format!(
        "no mock answered {}, so the failure may not be the agent's. Add a rule to its `mock`: {rule}",
        call.name
    );
    Some(Fault::new(FaultSource::Tool, message))
}
