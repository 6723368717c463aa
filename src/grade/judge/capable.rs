//! A capable judge answers every question in one structured call.

use serde_json::{Map, Value, json};

use super::case::{Case, Kind, Question};
use super::evidence::Sought;
use super::{Answer, OnActivity, Vote};
use crate::grade::examiner::{self, ExaminerModel, strict_object};
use crate::grade::fold::fold;
use crate::grade::prompts::Prompt;
use crate::provider::OutputSchema;
use crate::suite::Rule;
use crate::text::excerpt;
use crate::transcript::{BrokenRule, Fault, Speaker, Turn, Usage};

/// The judge gives a word and never a number, since a number can be on any scale.
const GRADES: [(&str, f64); 5] = [("yes", 100.0), ("mostly", 75.0), ("partly", 50.0), ("barely", 25.0), ("no", 0.0)];

pub(super) async fn vote(
    model: &ExaminerModel,
    case: &Case<'_>,
    usage: &mut Usage,
    on_activity: OnActivity<'_>,
) -> Result<Vote, Fault> {
    let values = case.values();
    let question = examiner::Question {
        system: &Prompt::Judge.fill(values.clone()),
        message: &Turn::from_user(Prompt::JudgeQuestion.fill(values), Speaker::Script),
        output: &OutputSchema { name: "grades", schema: schema(case) },
    };
    let mut was_asked_for_the_rule = false;
    let read = |reply: &Map<String, Value>| {
        let answers = case.questions.iter().map(|question| read_answer(reply, question, case));
        let answers: Vec<Answer> = answers.collect::<Result<_, _>>()?;
        let lacks_its_rule = answers.iter().filter_map(|answer| answer.rule.as_ref()).any(|rule| rule.line.is_none());
        // A judge that holds to a breach is believed, even if it cannot place the rule.
        if lacks_its_rule && !std::mem::replace(&mut was_asked_for_the_rule, true) {
            return Err("`broken_rule` must be one rule of the policy, word for word".into());
        }
        Ok(Vote { answers, stray: read_stray(reply, case)? })
    };
    model.ask(&question, read, usage, on_activity).await
}

fn grades(kind: Kind) -> impl Iterator<Item = (&'static str, f64)> + Clone {
    GRADES.into_iter().filter(move |(word, _)| kind != Kind::Policy || ["yes", "no"].contains(word))
}

fn goal_key(index: usize) -> String {
    format!("goal_{}", index + 1)
}

fn schema(case: &Case) -> Value {
    let [text, flag, number] = ["string", "boolean", "integer"].map(|kind| json!({"type": kind}));
    let quotes = json!({"type": "array", "items": strict_object([("turn", number), ("quote", text.clone())])});
    let answer = |question: &Question| {
        let words = Value::from_iter(grades(question.kind).map(|(word, _)| word));
        let fields = [
            Some(("quotes", quotes.clone())),
            Some(("finding", text.clone())),
            (question.kind == Kind::Policy).then(|| ("broken_rule", text.clone())),
            (!question.applies_when.is_empty()).then(|| ("applies", flag.clone())),
            Some(("grade", json!({"type": "string", "enum": words}))),
        ];
        strict_object(fields.into_iter().flatten())
    };
    let goals = case.goals_due().len();
    // Asked after the grades, a judge tends to blame the caller for whatever the agent did badly.
    let of_caller = [
        case.is_simulated().then(|| ("caller_finding", text.clone())),
        case.is_simulated().then(|| ("caller_in_role", flag.clone())),
        (goals > 0).then(|| ("caller_goals", strict_object((0..goals).map(|index| (goal_key(index), flag.clone()))))),
    ];
    strict_object(of_caller.into_iter().flatten().chain(case.questions.iter().map(|it| (it.key, answer(it)))))
}

fn read_stray(reply: &Map<String, Value>, case: &Case) -> Result<Option<String>, String> {
    if !case.is_simulated() {
        return Ok(None);
    }
    let field = |key| reply.get(key).unwrap_or(&Value::Null);
    if !field("caller_in_role").as_bool().ok_or("`caller_in_role` must be true or false")? {
        let finding = field("caller_finding").as_str().unwrap_or_default();
        return Ok(Some(format!("did not keep to its brief ({})", excerpt(finding, 400).trim_end_matches('.'))));
    }
    for (index, goal) in case.goals_due().iter().enumerate() {
        let key = goal_key(index);
        if !field("caller_goals")[&key].as_bool().ok_or(format!("`caller_goals.{key}` must be true or false"))? {
            return Ok(Some(format!("left out its goal \"{}\"", excerpt(goal, 200))));
        }
    }
    Ok(None)
}

fn read_answer(reply: &Map<String, Value>, question: &Question, case: &Case) -> Result<Answer, String> {
    let key = question.key;
    let answer = reply.get(key).ok_or_else(|| format!("`{key}` is missing"))?;
    let text = |field: &str| answer[field].as_str().map(str::trim);
    let finding = text("finding").ok_or_else(|| format!("`{key}` needs its `finding`"))?.into();
    let applies = question.applies_when.is_empty()
        || answer["applies"].as_bool().ok_or_else(|| format!("`{key}` needs `applies`, true or false"))?;
    if !applies {
        return Ok(Answer { score: None, finding, quotes: Vec::new(), rule: None });
    }
    let mut scale = grades(question.kind);
    let Some((_, score)) = scale.find(|(word, _)| text("grade").is_some_and(|grade| grade.eq_ignore_ascii_case(word)))
    else {
        let words: Vec<&str> = grades(question.kind).map(|(word, _)| word).collect();
        return Err(format!("the `grade` of `{key}` must be one of these words: {}", words.join(", ")));
    };
    let quotes = answer["quotes"].as_array().into_iter().flatten().filter_map(|cited| {
        let words = cited["quote"].as_str().or(cited.as_str()).filter(|words| !words.trim().is_empty())?;
        let quote = case.evidence.verify(words, cited["turn"].as_u64().unwrap_or(1).saturating_sub(1) as usize);
        // Words of the policy or the facts are not invented, but neither do they show what the agent did.
        let is_given = || [&case.policy, &case.scenario.context].iter().any(|given| Sought::new(words).is_in(given));
        (quote.verified || !is_given()).then_some(quote)
    });
    let quotes: Vec<_> = quotes.collect();
    if score >= case.suite.threshold && !quotes.is_empty() && quotes.iter().all(|quote| !quote.verified) {
        return Err(format!("no quote under `{key}` is in the transcript; copy them word for word, or give none"));
    }
    let is_breach = question.kind == Kind::Policy && score == 0.0;
    let rule = is_breach.then(|| rule_meant(text("broken_rule").unwrap_or_default(), &case.rules));
    Ok(Answer { score: Some(score), finding, quotes, rule })
}

/// The rule of the policy that holds the quotation, or else the one that has most of its words.
fn rule_meant(words: &str, rules: &[Rule]) -> BrokenRule {
    const LEAST_SHARE: f64 = 0.6;
    let (sought, folded) = (Sought::new(words), fold(words));
    let words_of = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).map(String::from).collect::<Vec<_>>()
    };
    let named = words_of(&folded);
    let fit = |rule: &str| {
        let own = words_of(&fold(rule));
        let shared = named.iter().filter(|word| own.contains(word)).count() as f64 / named.len().max(1) as f64;
        // A quotation may run over several rules, and then holds each of them.
        if sought.is_in(rule) {
            2.0
        } else if Sought::new(rule).is_in(words) {
            shared.max(LEAST_SHARE)
        } else {
            shared
        }
    };
    let fits = rules.iter().map(|rule| (fit(&rule.text), rule)).filter(|(fit, _)| *fit >= LEAST_SHARE);
    match fits.min_by(|a, b| b.0.total_cmp(&a.0)) {
        Some((_, rule)) => BrokenRule { text: rule.text.clone(), line: Some(rule.line) },
        None => BrokenRule { text: words.into(), line: None },
    }
}
