//! Turns the judge's votes into scores, and the scores into a verdict.

use super::case::{Case, Kind, Question};
use super::{Answer, Vote};
use crate::text::excerpt;
use crate::transcript::{CriterionScore, Fault, Judgement, Status};

pub(super) fn decide(votes: &[Vote], case: &Case) -> Result<Judgement, Fault> {
    let answers_to = |index: usize| votes.iter().map(|vote| &vote.answers[index]).collect();
    let criteria = case.questions.iter().enumerate().map(|(index, question)| median(question, answers_to(index)));
    let criteria: Vec<CriterionScore> = criteria.collect();
    // Like a forbidden call, a broken rule is the agent's own doing whatever the caller said.
    let is_breach = |it: &CriterionScore| it.rule.is_some() && it.evidence.iter().any(|quote| quote.verified);
    let strays: Vec<&String> = votes.iter().filter_map(|vote| vote.stray.as_ref()).collect();
    if strays.len() * 2 >= votes.len() && !criteria.iter().any(is_breach) {
        return Err(Fault::of_stray_caller(format!("the judge found that the caller {}", strays[0])));
    }
    Ok(verdict(criteria, case.suite.threshold))
}

/// A criterion applies unless most votes say that it does not.
fn median(question: &Question, answers: Vec<&Answer>) -> CriterionScore {
    let mut scored: Vec<(f64, &Answer)> = answers.iter().filter_map(|answer| Some((answer.score?, *answer))).collect();
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (score, told) = match answers.iter().find(|answer| answer.score.is_none()) {
        Some(inapplicable) if scored.len() * 2 < answers.len() => (None, *inapplicable),
        _ => {
            let (lower, upper) = (scored[(scored.len() - 1) / 2], scored[scored.len() / 2]);
            // A rule is kept or broken, and doubt counts against the agent.
            (Some(if question.kind == Kind::Policy { lower.0 } else { f64::midpoint(lower.0, upper.0) }), lower.1)
        }
    };
    // Keeping to the policy makes up for nothing else, so it weighs only when it is broken.
    let is_kept_policy = question.kind == Kind::Policy && told.rule.is_none();
    CriterionScore {
        key: question.key.into(),
        label: question.label.into(),
        weight: if is_kept_policy { 0.0 } else { question.weight },
        required: question.required,
        score,
        reasoning: told.finding.clone(),
        evidence: told.quotes.clone(),
        rule: told.rule.clone(),
        votes: if answers.len() > 1 { scored.iter().map(|(score, _)| *score).collect() } else { Vec::new() },
    }
}

pub(in crate::grade) fn verdict(criteria: Vec<CriterionScore>, threshold: f64) -> Judgement {
    let scored: Vec<(f64, &CriterionScore)> = criteria.iter().filter_map(|it| Some((it.score?, it))).collect();
    let weights: f64 = scored.iter().map(|(_, criterion)| criterion.weight).sum();
    let mean = (weights > 0.0).then(|| scored.iter().map(|(score, it)| score * it.weight).sum::<f64>() / weights);
    let lowest = |counts: &dyn Fn(&CriterionScore) -> bool| {
        // Of two as low, a broken rule says the most.
        scored
            .iter()
            .filter(|(_, it)| counts(it))
            .min_by(|a, b| a.0.total_cmp(&b.0).then(b.1.rule.is_some().cmp(&a.1.rule.is_some())))
    };
    let missed = lowest(&|it| it.required && it.status(threshold) == Status::Fail);
    let failure = match (missed, mean.filter(|mean| mean + 1e-9 < threshold).zip(lowest(&|it| it.weight > 0.0))) {
        (Some((_, CriterionScore { rule: Some(rule), reasoning, evidence, .. })), _) => {
            let breach = evidence.iter().find(|quote| quote.verified);
            let breach = breach.map(|it| format!(" In turn {}: \"{}\"", it.turn + 1, excerpt(&it.quote, 200)));
            Some(format!("broke the rule \"{}\": {reasoning}{}", excerpt(&rule.text, 300), breach.unwrap_or_default()))
        }
        (Some((score, CriterionScore { label, reasoning, .. })), _) => {
            Some(format!("{label} scored {score} and needs {threshold}: {reasoning}"))
        }
        (None, Some((mean, (low, CriterionScore { label, reasoning, .. })))) => {
            Some(format!("the mean score is {mean:.1} and needs {threshold}; lowest is {label} at {low}: {reasoning}"))
        }
        (None, None) => None,
    };
    let passed = failure.is_none();
    let reasoning = failure.or_else(|| Some(criteria.first()?.reasoning.clone())).unwrap_or_default();
    Judgement { score: mean, threshold, passed, reasoning, criteria }
}
