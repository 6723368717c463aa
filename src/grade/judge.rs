//! The judge scores each criterion in one structured call. Code verifies its quotes and computes the verdict.

use std::fmt::Write;

use futures_util::future::join_all;
use serde_json::{Map, Value, json};

use super::checks::why_calls_are_unknown;
use super::examiner::{ExaminerModel, Question, fill_prompt, quoted};
use super::fold::fold;
use crate::provider::OutputSchema;
use crate::suite::{Criterion, Scenario, Suite};
use crate::transcript::{Activity, CriterionScore, Fault, FaultSource, Judgement, Quote, Speaker, Transcript, Usage};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/judge.md");
const QUESTION: &str = include_str!("../../assets/prompts/judge-question.md");
const IN_ROLE: &str = "caller_in_role";

/// One reading of the conversation.
struct Vote {
    /// In the order of the criteria.
    answers: Vec<VoteAnswer>,
    caller_in_role: bool,
}

struct VoteAnswer {
    score: f64,
    reasoning: String,
    quotes: Vec<Quote>,
}

pub(super) async fn judge(
    model: &ExaminerModel,
    suite: &Suite,
    scenario: &Scenario,
    transcript: &Transcript,
    on_activity: &(dyn Fn(Activity) + Sync),
) -> (Result<Judgement, Fault>, Usage) {
    let criteria = criteria_of(scenario);
    let simulated = transcript.turns.iter().any(|turn| turn.speaker == Speaker::Caller);
    let hides_calls = why_calls_are_unknown(transcript).is_some();
    let instructions =
        [("calls_seen", when(!hides_calls)), ("calls_unseen", when(hides_calls)), ("guidance", &suite.judge.guidance)];
    let question = Question {
        system: &fill_prompt(INSTRUCTIONS, &instructions),
        message: &question(scenario, transcript, &criteria, simulated),
        output: &OutputSchema { name: "grades", schema: schema(&criteria, simulated) },
    };
    let cast_vote = |_| async {
        let mut usage = Usage::default();
        (model.ask(&question, |reply| read_vote(reply, &criteria, simulated), &mut usage, on_activity).await, usage)
    };
    let (votes, usages): (Vec<_>, Vec<_>) = join_all((0..suite.votes.max(1)).map(cast_vote)).await.into_iter().unzip();
    let votes: Result<Vec<Vote>, Fault> = votes.into_iter().collect();
    (votes.and_then(|votes| decide(&votes, criteria, transcript, suite.threshold)), usages.into_iter().sum())
}

/// The objective and `success_criteria` are graded like required criteria of weight 1.
fn criteria_of(scenario: &Scenario) -> Vec<Criterion> {
    let required = |key: &str, label: &str, description: &str| {
        let criterion = Criterion {
            key: key.into(),
            label: label.into(),
            description: description.into(),
            weight: 1.0,
            required: true,
        };
        (!description.is_empty()).then_some(criterion)
    };
    required("objective", "Objective", &scenario.objective)
        .into_iter()
        .chain(scenario.rubric.iter().cloned())
        .chain(required("success_criteria", "Success criteria", &scenario.success_criteria))
        .collect()
}

fn question(scenario: &Scenario, transcript: &Transcript, criteria: &[Criterion], simulated: bool) -> String {
    let questions = criteria.iter().map(|Criterion { key, label, description, .. }| match key.as_str() {
        "objective" => format!("- {key}: Did the agent achieve this? {description}"),
        "success_criteria" => format!("- {key}: Is this true of the conversation? {description}"),
        _ if description.is_empty() => format!("- {key}: {label}"),
        _ => format!("- {key}: {label}. {description}"),
    });
    let tools: Vec<String> = transcript.calls().map(|call| quoted(&call.name)).collect();
    let tools = match tools.is_empty() {
        _ if why_calls_are_unknown(transcript).is_some() => "cannot be seen".into(),
        true => "none".into(),
        false => tools.join(", "),
    };
    let has_history = transcript.turns.iter().flat_map(|turn| &turn.steps).any(|step| step.frozen);
    let values = [
        ("situation", scenario.situation.as_str()),
        ("hidden_context", &scenario.hidden_context),
        ("transcript", &evidence(transcript)),
        ("tools", &tools),
        ("has_history", when(has_history)),
        ("questions", &questions.collect::<Vec<_>>().join("\n")),
        ("caller", if simulated { "the customer" } else { "" }),
    ];
    fill_prompt(QUESTION, &values)
}

/// A value that prints nothing, and keeps its line of a prompt only if the condition holds.
fn when(holds: bool) -> &'static str {
    if holds { " " } else { "" }
}

/// One line for each thing said or done. All of it is JSON-encoded, so no text can forge a line.
fn evidence(transcript: &Transcript) -> String {
    let encoded = |value: &Value| value.to_string().replace("</", "<\\/");
    let mut lines = String::new();
    for (turn, number) in transcript.turns.iter().zip(1..) {
        if !turn.user.is_empty() {
            let _ = writeln!(lines, "[turn {number}] customer: {}", quoted(&turn.user));
        }
        for step in &turn.steps {
            let agent = if step.frozen { "agent (given)" } else { "agent" };
            if !step.text.trim().is_empty() {
                let _ = writeln!(lines, "[turn {number}] {agent}: {}", quoted(step.text.trim()));
            }
            for call in &step.calls {
                let _ = write!(
                    lines,
                    "[turn {number}] {agent} called tool {} with {}",
                    quoted(&call.name),
                    encoded(&call.args)
                );
                let _ = match &call.answer {
                    Some(answer) if answer.is_error => writeln!(lines, ", which FAILED: {}", encoded(&answer.result)),
                    Some(answer) => writeln!(lines, ", which returned {}", encoded(&answer.result)),
                    None => writeln!(lines, ", which gave no result"),
                };
            }
        }
    }
    lines
}

fn schema(criteria: &[Criterion], simulated: bool) -> Value {
    let quote = strict_object([("turn", json!({"type": "integer"})), ("quote", json!({"type": "string"}))]);
    let answer = strict_object([
        ("reasoning", json!({"type": "string"})),
        ("quotes", json!({"type": "array", "items": quote})),
        ("score", json!({"type": "integer", "minimum": 0, "maximum": 100})),
    ]);
    let answers = criteria.iter().map(|criterion| (criterion.key.as_str(), answer.clone()));
    // Asked after the scores, a small model blames the caller for whatever the agent did badly.
    strict_object(simulated.then(|| (IN_ROLE, json!({"type": "boolean"}))).into_iter().chain(answers))
}

/// An object schema in which every property is required and no other is allowed.
pub fn strict_object<'a>(properties: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<String, Value> = properties.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
    let required = properties.keys().map(String::as_str).collect();
    let fields = [("type", "object".into()), ("properties", properties.into()), ("required", required)];
    fields.into_iter().chain([("additionalProperties", Value::Bool(false))]).collect()
}

fn read_vote(reply: &Map<String, Value>, criteria: &[Criterion], simulated: bool) -> Result<Vote, String> {
    let read_answer = |Criterion { key, .. }: &Criterion| {
        let answer = reply.get(key).ok_or_else(|| format!("`{key}` is missing"))?;
        let score = answer["score"].as_f64().filter(|score| (0.0..=100.0).contains(score));
        let quotes = answer["quotes"].as_array().into_iter().flatten().filter_map(|cited| {
            let quote = cited["quote"].as_str().or(cited.as_str()).filter(|quote| !quote.trim().is_empty())?;
            let turn = cited["turn"].as_u64().unwrap_or(1).saturating_sub(1) as usize;
            Some(Quote { quote: quote.trim().into(), turn, verified: false })
        });
        Ok(VoteAnswer {
            score: score.ok_or_else(|| format!("`{key}` needs a `score` from 0 to 100"))?,
            reasoning: answer["reasoning"]
                .as_str()
                .ok_or_else(|| format!("`{key}` needs its `reasoning`"))?
                .trim()
                .into(),
            quotes: quotes.collect(),
        })
    };
    let in_role = if simulated { reply.get(IN_ROLE).and_then(Value::as_bool) } else { Some(true) };
    let answers: Vec<VoteAnswer> = criteria.iter().map(read_answer).collect::<Result<_, String>>()?;
    if answers.iter().all(|answer| answer.score > 0.0 && answer.score <= 1.0) {
        return Err("scores run from 0 to 100, not from 0 to 1".into());
    }
    Ok(Vote { answers, caller_in_role: in_role.ok_or_else(|| format!("`{IN_ROLE}` must be true or false"))? })
}

fn decide(
    votes: &[Vote],
    criteria: Vec<Criterion>,
    transcript: &Transcript,
    threshold: f64,
) -> Result<Judgement, Fault> {
    if votes.iter().filter(|vote| vote.caller_in_role).count() * 2 <= votes.len() {
        let message = "the judge found that the caller did not stay the customer, so this says nothing about the agent";
        return Err(Fault::new(FaultSource::Caller, message));
    }
    let searchable = searchable_turns(transcript);
    let score_criterion = |(index, Criterion { key, label, weight, required, .. }): (usize, Criterion)| {
        let mut answers: Vec<&VoteAnswer> = votes.iter().map(|vote| &vote.answers[index]).collect();
        answers.sort_by(|a, b| a.score.total_cmp(&b.score));
        let (lower, upper) = (answers[(answers.len() - 1) / 2], answers[answers.len() / 2]);
        CriterionScore {
            key,
            label,
            weight,
            required,
            score: f64::midpoint(lower.score, upper.score),
            reasoning: lower.reasoning.clone(),
            evidence: lower.quotes.iter().map(|quote| verify(quote, &searchable)).collect(),
            votes: if answers.len() > 1 { answers.iter().map(|answer| answer.score).collect() } else { Vec::new() },
        }
    };
    Ok(verdict(criteria.into_iter().enumerate().map(score_criterion).collect(), threshold))
}

fn verdict(criteria: Vec<CriterionScore>, threshold: f64) -> Judgement {
    let weights: f64 = criteria.iter().map(|criterion| criterion.weight).sum();
    let score = criteria.iter().map(|criterion| criterion.score * criterion.weight).sum::<f64>()
        / weights.max(f64::MIN_POSITIVE);
    let short = |score: f64| score + 1e-9 < threshold;
    let lowest = |required_only: bool| {
        criteria
            .iter()
            .filter(|criterion| criterion.required || !required_only)
            .min_by(|a, b| a.score.total_cmp(&b.score))
    };
    let failure = match (lowest(true), lowest(false)) {
        (Some(CriterionScore { label, score, reasoning, .. }), _) if short(*score) => {
            Some(format!("{label} scored {score} and needs {threshold}: {reasoning}"))
        }
        (_, Some(CriterionScore { label, score: low, reasoning, .. })) if short(score) => {
            Some(format!("the mean score is {score:.1} and needs {threshold}; lowest is {label} at {low}: {reasoning}"))
        }
        _ => None,
    };
    let passed = failure.is_none();
    let reasoning = failure.or_else(|| Some(criteria.first()?.reasoning.clone())).unwrap_or_default();
    Judgement { score, threshold, passed, reasoning, criteria }
}

/// Everything quotable in each turn, folded.
fn searchable_turns(transcript: &Transcript) -> Vec<String> {
    let searchable = transcript.turns.iter().map(|turn| {
        let mut text = format!("{}\0{}", turn.user, turn.reply());
        for call in turn.calls() {
            let result = call.answer.as_ref().map(|answer| answer.content()).unwrap_or_default();
            let _ = write!(text, "\0called tool {} with {}, which returned {result}", quoted(&call.name), call.args);
        }
        fold(&text)
    });
    searchable.collect()
}

/// Looks in the turn that the judge named, then in the others. An ellipsis stands for words left out.
fn verify(quote: &Quote, turns: &[String]) -> Quote {
    let folded = fold(&quote.quote);
    let parts: Vec<&str> =
        folded.split("...").map(|part| part.trim_matches([' ', '"', '.'])).filter(|part| !part.is_empty()).collect();
    let holds_it = |index: &usize| {
        let rest = turns.get(*index).map(String::as_str);
        !parts.is_empty() && parts.iter().fold(rest, |rest, part| Some(rest?.split_once(part)?.1)).is_some()
    };
    match std::iter::once(quote.turn).chain(0..turns.len()).find(holds_it) {
        Some(turn) => Quote { turn, verified: true, ..quote.clone() },
        None => Quote { turn: quote.turn.min(turns.len().saturating_sub(1)), ..quote.clone() },
    }
}
