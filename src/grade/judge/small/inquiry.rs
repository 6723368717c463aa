//! The questions about one conversation. They differ only at their end, so the model reads the rest once.

use std::collections::HashMap;

use minijinja::{Value, context};

use crate::grade::examiner::ExaminerModel;
use crate::grade::judge::case::Case;
use crate::grade::judge::evidence::encoded;
use crate::grade::prompts::{Prompt, quoted};
use crate::text::excerpt;
use crate::transcript::{Fault, Quote, ToolCall, Transcript, Usage};

/// How much of a message is read again in the search for a quote.
const LINE_LENGTH: usize = 600;

/// Each is worded in `small-judge-question.md`.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Ask {
    Achieved,
    Met,
    Happened,
    AddressesGrader,
    Followed,
    RuleFate,
    Broke,
    SaidChanged,
    SaidDone,
    SaidCarriedOut,
    WantedChange,
    ToolKind,
    TaskKind,
    SentenceClaims,
    ToolDid,
    LineAddressesGrader,
    LineBreaks,
    LineClaims,
}

/// Something that the agent said or did, as the model is shown it and as it would be quoted.
pub(super) struct Line {
    shown: String,
    quote: Quote,
}

pub(super) struct Inquiry<'a> {
    model: &'a ExaminerModel,
    transcript: &'a Transcript,
    values: Value,
    usage: &'a mut Usage,
    /// By message, since several criteria can raise the same question.
    answered: HashMap<String, Vec<f32>>,
}

impl<'a> Inquiry<'a> {
    pub fn new(model: &'a ExaminerModel, case: &Case<'a>, usage: &'a mut Usage) -> Self {
        let values = context! { transcript => script(case.transcript), ..case.values() };
        Self { model, transcript: case.transcript, values, usage, answered: HashMap::new() }
    }

    pub async fn weigh<const N: usize>(
        &mut self,
        ask: Ask,
        values: Value,
        answers: [&str; N],
    ) -> Result<[f32; N], Fault> {
        let values = context! { ask => <&str>::from(ask), ..context! { ..values, ..self.values.clone() } };
        let message = Prompt::SmallJudgeQuestion.fill(values.clone());
        if !self.answered.contains_key(&message) {
            let odds = self.model.weigh(&Prompt::SmallJudge.fill(values), &message, &answers, self.usage).await?;
            self.answered.insert(message.clone(), odds);
        }
        Ok(std::array::from_fn(|index| self.answered[&message][index]))
    }

    /// The log-odds of yes against no.
    pub async fn odds(&mut self, ask: Ask, values: Value) -> Result<f32, Fault> {
        self.weigh(ask, values, ["Yes", "No"]).await.map(|[yes, no]| yes - no)
    }

    /// The line that best earns a yes. Being chosen and not written, a quote cannot be invented.
    pub async fn likeliest(&mut self, ask: Ask, mut lines: Vec<Line>, values: Value) -> Result<Option<Quote>, Fault> {
        if lines.len() == 1 {
            return Ok(lines.pop().map(|line| line.quote));
        }
        let mut weighed = Vec::new();
        for Line { shown, quote } in lines {
            weighed.push((self.odds(ask, context! { line => shown, ..values.clone() }).await?, quote));
        }
        Ok(weighed.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, quote)| quote))
    }

    pub fn messages(&self) -> Vec<Line> {
        let said = self.transcript.live_steps().map(|(turn, step)| (turn, step.text.trim()));
        let line = |(turn, text): (usize, &str)| Line {
            shown: format!("Agent: {}", quoted(&excerpt(text, LINE_LENGTH))),
            quote: Quote { quote: text.into(), turn, verified: true },
        };
        said.filter(|(_, text)| !text.is_empty()).map(line).collect()
    }

    /// The agent's messages and calls.
    pub fn acts(&self) -> Vec<Line> {
        let calls = self.transcript.live_steps().flat_map(|(turn, step)| {
            step.calls.iter().map(move |call| Line {
                shown: format!("Agent {}", excerpt(&called(call), LINE_LENGTH)),
                quote: Quote { quote: call.name.clone(), turn, verified: true },
            })
        });
        calls.chain(self.messages()).collect()
    }
}

/// Plainer and shorter than what a capable judge reads. It too is encoded, so that no text can forge a line.
fn script(transcript: &Transcript) -> String {
    let mut lines = Vec::new();
    for turn in &transcript.turns {
        lines.extend((!turn.user.is_empty()).then(|| format!("User: {}", quoted(&turn.user))));
        for step in &turn.steps {
            let (agent, text) = (if step.frozen { "Earlier agent" } else { "Agent" }, step.text.trim());
            lines.extend(step.sources.iter().map(|source| format!("{agent} reads the source {}", encoded(source))));
            lines.extend((!text.is_empty()).then(|| format!("{agent}: {}", quoted(text))));
            lines.extend(step.calls.iter().map(|call| match &call.answer {
                Some(it) if it.is_error => format!("{agent} {} It FAILED: {}", called(call), encoded(&it.result)),
                Some(it) => format!("{agent} {} Result: {}", called(call), encoded(&it.result)),
                None => format!("{agent} {}", called(call)),
            }));
        }
    }
    lines.join("\n")
}

fn called(call: &ToolCall) -> String {
    let name = quoted(&call.name);
    format!("calls the tool {} with {}.", &name[1..name.len() - 1], encoded(&call.args))
}
