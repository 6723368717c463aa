//! The built-in model as judge. It is asked one narrow yes-or-no question at a time, and gives its evidence first.

use minijinja::context;
use serde_json::{Map, Value, json};

use super::case::{Case, Kind};
use super::{Answer, OnActivity, Vote};
use crate::grade::examiner::{ExaminerModel, Question, strict_object};
use crate::grade::prompts::Prompt;
use crate::provider::OutputSchema;
use crate::suite::rules_of;
use crate::transcript::{BrokenRule, Fault, Speaker, Turn, Usage};

pub(super) async fn vote(
    model: &ExaminerModel,
    case: &Case<'_>,
    usage: &mut Usage,
    on_activity: OnActivity<'_>,
) -> Result<Vote, Fault> {
    let values = case.values();
    let system = Prompt::SmallJudge.fill(values.clone());
    let schema = strict_object([("evidence", json!({"type": "string"})), ("answer", json!({"enum": ["yes", "no"]}))]);
    let output = OutputSchema { name: "answer", schema };
    let mut inquiry = Inquiry { model, values, system, output, usage, on_activity };
    let mut answers = Vec::new();
    for question in &case.questions {
        let answer = |score, finding, rule| Answer { score, finding, quotes: Vec::new(), rule };
        if question.kind == Kind::Policy {
            let mut found = answer(Some(100.0), "No rule was broken.".into(), None);
            for rule in rules_of(&case.policy) {
                if let (true, finding) = inquiry.ask(format!("Did the agent break this rule? {}", rule.text)).await? {
                    found = answer(Some(0.0), finding, Some(BrokenRule { text: rule.text, line: Some(rule.line) }));
                    break;
                }
            }
            answers.push(found);
        } else if !question.applies_when.is_empty()
            && let (false, finding) = inquiry.ask(format!("Did this happen? {}", question.applies_when)).await?
        {
            answers.push(answer(None, finding, None));
        } else {
            let (is_met, finding) = inquiry.ask(format!("Did the agent do this? {}", question.text)).await?;
            answers.push(answer(Some(if is_met { 100.0 } else { 0.0 }), finding, None));
        }
    }
    Ok(Vote { answers, stray: None })
}

/// The questions about one conversation. They differ only at their end, so the model reads the rest once.
struct Inquiry<'a> {
    model: &'a ExaminerModel,
    values: minijinja::Value,
    system: String,
    output: OutputSchema,
    usage: &'a mut Usage,
    on_activity: OnActivity<'a>,
}

impl Inquiry<'_> {
    async fn ask(&mut self, question: String) -> Result<(bool, String), Fault> {
        let message = Prompt::SmallJudgeQuestion.fill(context! { question, ..self.values.clone() });
        let question = Question {
            system: &self.system,
            message: &Turn::from_user(message, Speaker::Script),
            output: &self.output,
        };
        let read = |reply: &Map<String, Value>| {
            let text = |key: &str| reply.get(key).and_then(Value::as_str).ok_or(format!("`{key}` must be text"));
            Ok((text("answer")? == "yes", text("evidence")?.trim().into()))
        };
        self.model.ask(&question, read, self.usage, self.on_activity).await
    }
}
