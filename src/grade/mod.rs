//! Grading is a function of a transcript, so a stored or imported conversation is graded like a fresh one.

mod bipartite;
mod calls;
mod checks;
mod examiner;
mod finding;
mod fold;
mod judge;
mod markup;
mod matching;
mod numbers;
mod phrase;
mod prompts;
mod silence;
mod speech;
mod trajectory;
mod wording;
mod words;

use std::sync::Arc;

use jiff::civil::Date;

pub use calls::{PlacedCall, placed_calls};
pub use examiner::{ExaminerModel, Question, strict_object};
pub use fold::fold;
pub use judge::transcript_for_a_model;
pub use matching::Rules;
pub use prompts::{Prompt, quoted};
pub use silence::leaves_user_waiting;
pub use speech::{is_blank, matches, says};
pub use trajectory::Pairing;
pub use wording::Wording;

use crate::suite::{Check, CheckKind, Checks, Scenario, Suite};
use crate::transcript::{
    Activity, AnswerSource, CheckResult, Ending, Fault, FaultSource, Judgement, Outcome, Status, Transcript, Turn,
};

pub struct Grader {
    suite: Arc<Suite>,
    /// `None` when no scenario needs one.
    judge: Option<ExaminerModel>,
    /// When the conversations took place.
    date: Date,
}

impl Grader {
    pub fn new(suite: Arc<Suite>, judge: Option<ExaminerModel>, date: Date) -> Self {
        Self { suite, judge, date }
    }

    /// The checks read what was `said`, and the judge what it may be `shown`, which lacks the keys that no model gets.
    /// With a judgement that is `kept`, its scores meet the present threshold and the judge is not asked.
    pub async fn grade(
        &self,
        scenario: &Scenario,
        [said, shown]: [&Transcript; 2],
        wording: Wording,
        kept: Option<Judgement>,
        on_activity: &(dyn Fn(Activity) + Sync),
    ) -> Outcome {
        if said.live_steps().next().is_none() {
            let left = Fault::new(FaultSource::Caller, "the conversation ended before the agent was asked anything");
            return said.ending.map_or_else(Outcome::default, |_| left.into());
        }
        let mut outcome =
            Outcome { checks: checks::check(&self.suite, scenario, said, wording).await, ..Outcome::default() };
        if scenario.is_judged() && checks::broken_reply(&self.suite, said).is_none() {
            on_activity(Activity::Judge);
            let (judged, usage) = match &self.judge {
                _ if let Some(kept) = kept => {
                    (Ok(judge::verdict(kept.criteria, self.suite.threshold)), outcome.judge_usage)
                }
                Some(model) => {
                    judge::judge(model, &judge::Case::new(&self.suite, scenario, shown, self.date), on_activity).await
                }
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
        self.conclude(outcome, scenario, said, wording).await
    }

    /// A conversation that `fault` cut short is an error, unless the agent had already failed for good.
    pub async fn grade_interrupted(
        &self,
        scenario: &Scenario,
        said: &Transcript,
        wording: Wording,
        fault: Fault,
    ) -> Outcome {
        let checks = self.breaches(scenario, said, wording).await;
        self.conclude(Outcome { checks, ..fault.into() }, scenario, said, wording).await
    }

    /// The failures that nothing later could have put right, from before a missing mock could mislead the agent.
    async fn breaches(&self, scenario: &Scenario, transcript: &Transcript, wording: Wording) -> Vec<CheckResult> {
        let (sound, prohibitions) =
            (until_missing_mock(transcript), |checks: &Checks| checks.iter().filter_map(Check::prohibition).collect());
        let mut reached = Scenario { checks: prohibitions(&scenario.checks), ..scenario.clone() };
        reached.turns.truncate(sound.turns.len().saturating_sub(scenario.history.len()));
        // A turn that was finished has had its chance at every one of its own checks.
        let unfinished = sound.turns.len().checked_sub(scenario.history.len() + 1);
        let unfinished = unfinished.filter(|_| sound.turns.last().is_some_and(Turn::awaits_agent));
        if let Some(turn) = unfinished.and_then(|index| reached.turns.get_mut(index)) {
            turn.checks = prohibitions(&turn.checks);
        }
        let mut checks = checks::check(&self.suite, &reached, &sound, wording).await;
        checks.retain(|check| check.status == Status::Fail && check.name != checks::REPLY);
        checks
    }

    /// Sets the status from the checks, the judgement and any error.
    async fn conclude(
        &self,
        mut outcome: Outcome,
        scenario: &Scenario,
        transcript: &Transcript,
        wording: Wording,
    ) -> Outcome {
        let check_with = |status: Status| outcome.checks.iter().find(|check| check.status == status);
        let failed = check_with(Status::Fail).is_some() || outcome.judgement.as_ref().is_some_and(|it| !it.passed);
        // A conversation that Etude played to its end has shown that the agent answers, even with no checks.
        let is_scored = |judged: &Judgement| judged.criteria.iter().any(|criterion| criterion.score.is_some());
        let shown = check_with(Status::Pass).is_some()
            || outcome.judgement.as_ref().map_or(transcript.ending.is_some(), is_scored);
        let undecided = check_with(Status::Error).map(|check| {
            let is_providers = [CheckKind::MaxCostCents.name(), checks::REPLY].contains(&check.name.as_str());
            let origin = if is_providers { FaultSource::Provider } else { FaultSource::Tool };
            Fault::new(origin, format!("{} could not be decided: {}", check.name, check.reason))
        });
        outcome.error = outcome.error.or(undecided);
        let of_caller = outcome.error.clone().filter(|fault| fault.origin == FaultSource::Caller);
        outcome.status = match of_caller.or_else(|| missing_mock(transcript)) {
            // The harness may have led the agent astray, which excuses all but a breach.
            Some(excuse) if failed && self.breaches(scenario, transcript, wording).await.is_empty() => {
                outcome.error = outcome.error.filter(|fault| fault.fatal).or(Some(excuse));
                Status::Error
            }
            _ if failed => Status::Fail,
            _ if outcome.error.is_some() => Status::Error,
            _ if shown => Status::Pass,
            _ => Status::Ungraded,
        };
        if outcome.status == Status::Fail {
            tell_of_invented_answers(&mut outcome, transcript);
        }
        outcome.masked()
    }
}

/// It goes into the reasons, since those are what every report shows of a failure.
fn tell_of_invented_answers(outcome: &mut Outcome, transcript: &Transcript) {
    let Some(call) = transcript.calls().find(|call| call.was(AnswerSource::Invented)) else { return };
    let doubt = format!(" (this rests on an invented answer of {}, so review its mock)", call.name);
    let failed = outcome.checks.iter_mut().filter(|check| check.status == Status::Fail).map(|check| &mut check.reason);
    let judged = outcome.judgement.iter_mut().filter(|judged| !judged.passed).map(|judged| &mut judged.reasoning);
    failed.chain(judged).for_each(|reason| *reason += &doubt);
}

/// Up to and with the first message that has a call which nothing answered.
fn until_missing_mock(transcript: &Transcript) -> Transcript {
    let mut turns = Vec::new();
    for turn in &transcript.turns {
        let turn = turns.push_mut(turn.clone());
        if let Some(at) =
            turn.steps.iter().position(|step| step.calls.iter().any(|call| call.was(AnswerSource::Unanswered)))
        {
            turn.steps.truncate(at + 1);
            turn.latency_ms = turn.steps.iter().map(|step| step.duration_ms).sum();
            break;
        }
    }
    // Only an import has no ending.
    Transcript { turns, ending: transcript.ending.map(|_| Ending::Error) }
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
