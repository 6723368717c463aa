//! A transcript as the judge reads it, and the search for what the judge quotes.

use std::fmt::Write;
use std::sync::OnceLock;

use serde_json::Value;

use crate::grade::fold::fold;
use crate::grade::prompts::quoted;
use crate::transcript::{Quote, Transcript, Turn};

pub(super) struct Evidence<'a> {
    /// Each turn with its lines, and with all that can be quoted from it. That is folded when a quote is first sought.
    turns: Vec<(&'a Turn, String, OnceLock<String>)>,
}

impl<'a> Evidence<'a> {
    pub fn of(transcript: &'a Transcript) -> Self {
        Self {
            turns: transcript.turns.iter().zip(1..).map(|(turn, n)| (turn, lines(turn, n), OnceLock::new())).collect(),
        }
    }

    pub fn text(&self) -> String {
        let mut text: String = self.turns.iter().map(|(_, lines, _)| lines.as_str()).collect();
        text.pop();
        text
    }

    /// Looks in the turn that the judge named, then in the others.
    pub fn verify(&self, words: &str, turn: usize) -> Quote {
        let sought = Sought::new(words);
        let holds_it = |index: &usize| {
            let Some((turn, lines, quotable)) = self.turns.get(*index) else { return false };
            sought.is_in_plain(quotable.get_or_init(|| plain(&format!("{}\0{lines}", unencoded(turn)))))
        };
        let found = std::iter::once(turn).chain(0..self.turns.len()).find(holds_it);
        let turn = found.unwrap_or(turn.min(self.turns.len().saturating_sub(1)));
        Quote { quote: words.trim().into(), turn, verified: found.is_some() }
    }
}

/// A quotation, in which an ellipsis stands for words left out.
pub(super) struct Sought(String);

impl Sought {
    pub fn new(words: &str) -> Self {
        Self(plain(words))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.is_in_plain(&plain(text))
    }

    fn is_in_plain(&self, text: &str) -> bool {
        let parts = self.0.split("...").map(|part| part.trim_matches([' ', '"', '.']));
        let mut parts = parts.filter(|part| !part.is_empty()).peekable();
        parts.peek().is_some() && parts.try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    }
}

/// Judges drop Markdown's emphasis when they quote, and space JSON as they like.
fn plain(text: &str) -> String {
    fold(&text.replace(['*', '`'], "")).replace("\": ", "\":").replace(", \"", ",\"")
}

/// One line for each thing said or done. All of it is JSON-encoded, so no text can forge a line.
fn lines(turn: &Turn, number: usize) -> String {
    let mut lines = String::new();
    if !turn.user.is_empty() {
        let _ = writeln!(lines, "[turn {number}] user: {}", quoted(&turn.user));
    }
    for step in &turn.steps {
        let agent = if step.frozen { "agent (given)" } else { "agent" };
        for source in &step.sources {
            let _ = writeln!(lines, "[turn {number}] {agent} drew on the source {}", encoded(source));
        }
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
    lines
}

pub(super) fn encoded(value: &Value) -> String {
    value.to_string().replace("</", "<\\/")
}

/// A judge may also quote words with their escapes undone.
fn unencoded(turn: &Turn) -> String {
    let results = turn.calls().filter_map(|call| Some(call.answer.as_ref()?.content()));
    results.fold(format!("{}\0{}", turn.user, turn.reply()), |text, result| text + "\0" + &result)
}
