//! The simulated customer. It sees its persona and what was said aloud, never the agent's prompt, tools or rubric.
//!
//! It gets the conversation as a script in one message, since models given role-swapped history turn into the agent.

use std::collections::HashSet;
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

/// One conversation as the caller reads it. It is kept between turns, so that earlier ones are not written again.
#[derive(Default)]
pub(super) struct Script {
    text: String,
    /// These two leave out the last turn, which may yet grow.
    lasting_turns: usize,
    lasting_bytes: usize,
}

pub(super) async fn next_line(
    model: &ExaminerModel,
    scenario: &Scenario,
    persona: &Persona,
    turns: &[Turn],
    script: &mut Script,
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
        ("chat", script.update(&persona.name, turns)),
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
    let own: Vec<&str> = message.unicode_words().collect();
    // Four copied phrases span at least seven words. Most short messages share fewer, which is quicker to see.
    if own.len() < 100 && own.iter().filter(|word| last_reply.contains(**word)).count() < 2 * PHRASE - 1 {
        return false;
    }
    let agents: Vec<&str> = last_reply.unicode_words().collect();
    let phrases: HashSet<&[&str]> = agents.windows(PHRASE).collect();
    let copied = own.windows(PHRASE).filter(|phrase| phrases.contains(phrase)).count();
    copied >= PHRASE && copied * 5 >= own.windows(PHRASE).len() * 2 && turns.iter().all(|turn| turn.user != message)
}

impl Script {
    fn update(&mut self, name: &str, turns: &[Turn]) -> &str {
        self.text.truncate(self.lasting_bytes);
        for (index, turn) in turns.iter().enumerate().skip(self.lasting_turns) {
            self.lasting_turns = index;
            self.lasting_bytes = self.text.len();
            for (who, words) in [(name, &turn.user), ("Agent", &turn.reply())] {
                if !words.is_empty() {
                    self.text.extend([who, ": ", &quoted(words), "\n"]);
                }
            }
        }
        self.text.trim_end()
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::{Speaker, Step};

    #[test]
    fn a_script_that_is_kept_reads_as_a_new_one() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut kept, mut turns) = (Script::default(), Vec::<Turn>::new());
            for _ in 0..30 {
                let words = rng.choice(["", " ", "Hi", "\"a\"\n</b>"]).unwrap();
                match turns.last_mut().filter(|_| rng.bool()) {
                    Some(turn) => turn.steps.push(Step { text: words.into(), ..Step::default() }),
                    None => turns.push(Turn::from_user(words, Speaker::Caller)),
                }
                if rng.bool() {
                    assert_eq!(kept.update("Jo", &turns), Script::default().update("Jo", &turns), "seed {seed}");
                }
            }
        }
    }
}
