//! The simulated customer. It sees its persona and what was said aloud, never the agent's prompt, tools or rubric.
//!
//! It gets the conversation as a script in one message, since models given role-swapped history turn into the agent.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use unicode_segmentation::UnicodeSegmentation;

use crate::grade::{ExaminerModel, Question, fill_prompt, quoted, strict_object};
use crate::provider::OutputSchema;
use crate::suite::{Persona, Scenario};
use crate::transcript::{Activity, Fault, Turn, Usage};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/caller.md");
const QUESTION: &str = include_str!("../../assets/prompts/caller-question.md");

static OUTPUT: LazyLock<OutputSchema> = LazyLock::new(|| OutputSchema {
    name: "customer_message",
    schema: strict_object([("message", json!({"type": "string"})), ("done", json!({"type": "boolean"}))]),
});

pub(super) struct Line {
    /// Empty only with `done`: the customer left without a word.
    pub(super) message: String,
    pub(super) done: bool,
}

pub(super) async fn next_line(
    model: &ExaminerModel,
    scenario: &Scenario,
    persona: &Persona,
    turns: &[Turn],
    usage: &mut Usage,
    on_activity: &(dyn Fn(Activity) + Sync),
) -> Result<Line, Fault> {
    let last_reply = turns.last().map(Turn::reply).unwrap_or_default();
    let values = [
        ("name", persona.name.as_str()),
        ("mood", persona.mood.name()),
        ("background", &persona.background),
        ("style", &persona.style),
        ("language", &persona.language),
        ("situation", &scenario.situation),
        ("hidden_context", &scenario.hidden_context),
        ("guidance", &model.settings.guidance),
        ("chat", &script(&persona.name, turns)),
        ("started", if turns.is_empty() { "" } else { " " }),
        ("opening", if turns.is_empty() { " " } else { "" }),
    ];
    let question = Question {
        system: &fill_prompt(INSTRUCTIONS, &values),
        message: &fill_prompt(QUESTION, &values),
        output: &OUTPUT,
    };
    let opening = turns.iter().all(|turn| turn.user.is_empty());
    let read = |reply: &Map<String, Value>| match read_line(reply, &persona.name, opening)? {
        // A first word of its own is what gets a small model off the agent's track.
        line if parrots(&line.message, &last_reply, turns) => {
            Err(r#"those are the agent's words. The customer's message must start with "OK," or "But" or "Thanks,""#
                .into())
        }
        line => Ok(line),
    };
    model.ask(&question, read, usage, on_activity).await
}

/// Small models slip into the agent's part by copying its message. A customer may well quote a phrase, or say again
/// what they have said themselves, so it takes most of a whole sentence.
fn parrots(message: &str, last_reply: &str, turns: &[Turn]) -> bool {
    const PHRASE: usize = 4;
    let [own, agents] = [message, last_reply].map(|text| text.unicode_words().collect::<Vec<_>>());
    let phrases: BTreeSet<&[&str]> = agents.windows(PHRASE).collect();
    let copied = own.windows(PHRASE).filter(|phrase| phrases.contains(phrase)).count();
    copied >= PHRASE && copied * 5 >= own.windows(PHRASE).len() * 2 && turns.iter().all(|turn| turn.user != message)
}

fn script(name: &str, turns: &[Turn]) -> String {
    let mut script = String::new();
    for turn in turns {
        for (who, words) in [(name, &turn.user), ("Agent", &turn.reply())] {
            if !words.is_empty() {
                script.extend([who, ": ", &quoted(words), "\n"]);
            }
        }
    }
    script.pop();
    script
}

fn read_line(reply: &Map<String, Value>, name: &str, opening: bool) -> Result<Line, String> {
    let written = reply.get("message").and_then(Value::as_str).ok_or("`message` must be text")?;
    let done = reply.get("done").and_then(Value::as_bool).ok_or("`done` must be true or false")?;
    let unlabelled = [name, "Customer"].iter().find_map(|who| after_label(written, who)).unwrap_or(written);
    // A model that goes on to write the agent's answer has still written one line of its own.
    let own: Vec<&str> = unlabelled.lines().take_while(|line| after_label(line, "Agent").is_none()).collect();
    let wrote_for_agent = own.len() < unlabelled.lines().count();
    let line = Line { message: own.join("\n").trim().into(), done: done && !opening && !wrote_for_agent };
    match line {
        Line { ref message, done: false } if message.is_empty() => {
            Err(format!("`message` must be what {name} says, as the customer"))
        }
        line => Ok(line),
    }
}

fn after_label<'a>(line: &'a str, who: &str) -> Option<&'a str> {
    let (label, rest) = line.split_once(':')?;
    label.trim().eq_ignore_ascii_case(who).then_some(rest)
}
