//! The simulated person. It sees its brief and what was said aloud, never the agent's prompt, tools or rubric.

mod script;
mod shared;
mod small;

use minijinja::context;
use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use crate::grade::{ExaminerModel, Prompt, Question, strict_object};
use crate::provider::OutputSchema;
use crate::suite::{Persona, Scenario};
use crate::text::excerpt;
use crate::transcript::{Activity, Fault, Transcript, Usage};
use script::Script;
pub use shared::SharedLines;

#[derive(Clone)]
pub(super) struct Line {
    /// Empty only with `done`: the person left without a word.
    pub message: String,
    pub done: bool,
    /// The indexes of the goals that it is the first to raise.
    pub goals: Vec<usize>,
}

/// The caller in one conversation.
pub(super) struct Caller {
    brief: minijinja::Value,
    system: String,
    output: OutputSchema,
    script: Script,
    /// The latest cue and what it was filled from. Most turns have the same.
    cue: Option<(Cue, String)>,
}

/// What the caller is told about this turn.
#[derive(PartialEq)]
struct Cue {
    opens: bool,
    said_goodbye: bool,
    unraised: Vec<usize>,
    /// How many of those must be raised now.
    due: usize,
}

impl Cue {
    /// A small model cannot keep track, so it is handed its goals in order.
    fn handed(&self) -> &[usize] {
        &self.unraised[..self.due.max(1).min(self.unraised.len())]
    }

    fn text(&self, model: &ExaminerModel, goals: &[String], brief: &minijinja::Value) -> String {
        let Self { opens, said_goodbye, unraised, due } = self;
        if model.is_small() {
            let goal = self.handed().iter().map(|goal| goals[*goal].as_str()).collect::<Vec<_>>().join("; ");
            return Prompt::SmallCallerTurn.fill(context! { opens, goal, ..brief.clone() });
        }
        let unraised = Serde(unraised.iter().map(|goal| (goal + 1, &goals[*goal])).collect::<Vec<_>>());
        Prompt::CallerTurn.fill(context! { opens, said_goodbye, unraised, due })
    }
}

/// Where the conversation stands when the caller is to speak.
pub(super) struct Moment<'a> {
    pub scenario: &'a Scenario,
    pub transcript: &'a Transcript,
    /// How many more messages the turn limit allows, this one included.
    pub turns_left: usize,
    pub shared_lines: Option<&'a SharedLines>,
}

impl Caller {
    pub fn new(model: &ExaminerModel, scenario: &Scenario, persona: &Persona) -> Self {
        let brief = context! {
            setting => &scenario.setting,
            name => &persona.name,
            role => &persona.role,
            mood => persona.unusual_mood(),
            background => &persona.background,
            style => &persona.style,
            language => &persona.language,
            situation => &scenario.situation,
            hidden_context => &scenario.hidden_context,
            goals => Serde(&scenario.goals),
            guidance => &model.settings.guidance,
        };
        let (prompt, name) =
            if model.is_small() { (Prompt::SmallCaller, persona.name.as_str()) } else { (Prompt::Caller, "You") };
        let reports_goals = !scenario.goals.is_empty() && !model.is_small();
        let number = json!({"type": "integer", "minimum": 1, "maximum": scenario.goals.len()});
        let fields = [
            Some(("message", json!({"type": "string"}))),
            reports_goals.then(|| ("raised", json!({"type": "array", "items": number}))),
            Some(("done", json!({"type": "boolean"}))),
        ];
        let output = OutputSchema { name: "next_message", schema: strict_object(fields.into_iter().flatten()) };
        Self { system: prompt.fill(brief.clone()), brief, output, script: Script::new(name), cue: None }
    }

    pub async fn next_line(
        &mut self,
        model: &ExaminerModel,
        Moment { scenario, transcript, turns_left, shared_lines }: Moment<'_>,
        usage: &mut Usage,
        on_activity: &(dyn Fn(Activity) + Sync),
    ) -> Result<Line, Fault> {
        let (turns, goals) = (&transcript.turns, &scenario.goals);
        let unraised: Vec<usize> =
            (0..goals.len()).filter(|goal| transcript.turn_of_goal(&goals[*goal]).is_none()).collect();
        // Each later message can take one goal, but for the last, which an agent may need for a confirmation.
        let due = unraised.len().saturating_sub(turns_left.saturating_sub(2));
        let said_goodbye = turns.last().is_some_and(|turn| turn.farewell);
        let now = Cue { opens: turns.is_empty(), said_goodbye, unraised, due };
        self.cue.take_if(|(last, _)| *last != now);
        let (now, cue) = &*self.cue.get_or_insert_with(|| {
            let text = now.text(model, goals, &self.brief);
            (now, text)
        });
        let unraised = &now.unraised;
        let name = scenario.persona.as_ref().map_or("", |persona| &persona.name);
        let question =
            Question { system: &self.system, message: self.script.with_cue(turns, cue), output: &self.output };
        let mut left_out = None;
        let read = |reply: &Map<String, Value>| {
            left_out = None;
            if !unraised.is_empty() && !model.is_small() && !reply.get("raised").is_some_and(Value::is_array) {
                return Err("`raised` must be a list of the goals' numbers".into());
            }
            let mut line = read_line(reply, unraised)?;
            if model.is_small() {
                line = small::guard(Line { goals: now.handed().into(), ..line }, name, turns)?;
                line.done &= unraised.is_empty();
            }
            // No one has been heard before the agent has answered once.
            line.done &= transcript.live_steps().next().is_some();
            if line.message.is_empty() && !line.done {
                return Err(format!("`message` must be what {name} says"));
            }
            left_out = unraised.iter().find(|goal| !line.goals.contains(goal)).filter(|_| line.done || turns_left <= 1);
            match left_out {
                Some(&goal) => {
                    Err(format!("the conversation cannot end before goal {} is raised: {}", goal + 1, goals[goal]))
                }
                // A goal that has only just been raised has not had its answer.
                None => Ok(Line { done: line.done && line.goals.is_empty(), ..line }),
            }
        };
        let asking = model.ask(&question, read, usage, on_activity);
        let answered = match shared_lines.map(|shared| shared.answer_to(&question.message.user)) {
            Some(answer) => answer.get_or_try_init(|| asking).await.cloned(),
            None => asking.await,
        };
        answered.map_err(|fault| match left_out.filter(|_| !fault.fatal) {
            Some(&goal) => Fault {
                unusable_answers: fault.unusable_answers,
                ..Fault::of_stray_caller(format!("the caller left out its goal \"{}\"", excerpt(&goals[goal], 200)))
            },
            None => fault,
        })
    }
}

/// The message is taken as it is, since a real person might say anything.
fn read_line(reply: &Map<String, Value>, unraised: &[usize]) -> Result<Line, String> {
    let message = reply.get("message").and_then(Value::as_str).ok_or("`message` must be text")?;
    let done = reply.get("done").and_then(Value::as_bool).ok_or("`done` must be true or false")?;
    let raised = reply.get("raised").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let message = if message.trim().is_empty() { "" } else { message };
    let is_raised = |goal: &usize| !message.is_empty() && raised.iter().any(|number| *number == goal + 1);
    Ok(Line { message: message.into(), done, goals: unraised.iter().copied().filter(is_raised).collect() })
}
