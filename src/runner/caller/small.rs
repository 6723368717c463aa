//! Keeps the built-in model in the caller's part. A capable model needs none of this, and would lose good lines to it.

use std::collections::HashSet;

use unicode_segmentation::UnicodeSegmentation;

use super::Line;
use crate::transcript::Turn;

/// Cuts off what the model went on to write for the agent, and refuses a copy of the agent's message.
pub(super) fn guard(line: Line, name: &str, turns: &[Turn]) -> Result<Line, String> {
    let unlabelled = after_label(&line.message, name).unwrap_or(&line.message);
    let own: Vec<&str> = unlabelled.lines().take_while(|line| after_label(line, "Assistant").is_none()).collect();
    let (message, wrote_for_agent) = (own.join("\n").trim().to_owned(), own.len() < unlabelled.lines().count());
    if parrots(&message, turns) {
        // A first word of its own is what gets a small model off the agent's track.
        return Err(format!(
            r#"those are the assistant's words. {name}'s message must start with "OK," or "But" or "Thanks,""#
        ));
    }
    Ok(Line { message, done: line.done && !wrote_for_agent, ..line })
}

/// A person may well echo a question in answering it, or repeat themselves, so it takes nearly the whole message.
fn parrots(message: &str, turns: &[Turn]) -> bool {
    const PHRASE: usize = 4;
    let last_reply = turns.last().map(Turn::reply).unwrap_or_default();
    let (own, agents): (Vec<&str>, Vec<&str>) =
        (message.unicode_words().collect(), last_reply.unicode_words().collect());
    let phrases: HashSet<&[&str]> = agents.windows(PHRASE).collect();
    let copied = own.windows(PHRASE).filter(|phrase| phrases.contains(phrase)).count();
    // One who answers starts with words of their own.
    let starts_as_a_copy = own.get(..PHRASE).is_some_and(|start| phrases.contains(start));
    let is_copy = copied >= if starts_as_a_copy { PHRASE } else { 2 * PHRASE };
    is_copy && copied * 5 >= own.windows(PHRASE).len() * 2 && turns.iter().all(|turn| turn.user != message)
}

fn after_label<'a>(line: &'a str, who: &str) -> Option<&'a str> {
    let (label, rest) = line.split_once(':')?;
    label.trim().eq_ignore_ascii_case(who).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::{Speaker, Step};

    fn guarded(message: &str, after: &str) -> Result<(String, bool), String> {
        let turn = Turn {
            steps: vec![Step { text: after.into(), ..Step::default() }],
            ..Turn::from_user("Hi", Speaker::Caller)
        };
        guard(Line { message: message.into(), done: true, goals: Vec::new() }, "Ines", &[turn])
            .map(|it| (it.message, it.done))
    }

    #[test]
    fn lines_that_it_writes_for_the_agent_are_cut_off() {
        let written = "Ines: Where is it?\nAssistant: I have refunded it.\nInes: Thanks";
        assert_eq!(guarded(written, "Hello"), Ok(("Where is it?".into(), false)));
    }

    #[test]
    fn a_copy_is_refused_and_an_answer_is_not() {
        const OFFER: &str = "I am sorry to hear that. Shall I move the table to Friday evening at seven?";
        assert!(guarded(OFFER, OFFER).is_err());
        assert!(guarded("Yes, move the table to Friday evening at seven", OFFER).is_ok());
    }
}
