//! Reads the phrases and patterns of checks, and refuses slips that no reply would ever match.

use super::reader::Reader;
use crate::suite::template::{placeholders, substitute_escaped, unfilled};
use crate::suite::tree::Node;
use crate::suite::{Vars, pattern};
use crate::transcript::thinking;

impl Reader<'_> {
    pub fn refuse_split_numbers(self, nodes: &[Node]) {
        for pair in nodes.windows(2) {
            let splits_number = pair[0].plain().is_some_and(|text| text.ends_with(|c: char| c.is_ascii_digit()))
                && pair[1].plain().is_some_and(|text| text.starts_with(|c: char| c.is_ascii_digit()))
                && pair[0].span.end + 1 == pair[1].span.start;
            if splits_number {
                let help = "put a number that holds a comma in quotes, or a space after the comma";
                self.report(&pair[0], "the comma splits this into two phrases", help);
            }
        }
    }

    pub fn forbidden_phrase(self, node: &Node) -> Option<String> {
        let phrase = self.filled_text(node)?;
        let is_word_list = |text: &str| text.contains(", ") && text.split(',').all(|word| !word.trim().contains(' '));
        let reads_environment = phrase.split("${").skip(1).any(|rest| rest.starts_with(char::is_uppercase));
        if !self.load.is_request && (node.plain().is_some_and(is_word_list) || phrase.trim().contains('\n')) {
            let help = "write a list, or one phrase on one line in quotes";
            self.refuse(node, "this reads as one phrase, not several", help)
        } else if pattern::is_suggested_by(node.name()) {
            let message = "this looks like a regular expression, and would be looked for letter by letter";
            self.refuse(node, message, "put it under `must_not_match`")
        } else if reads_environment {
            self.refuse(node, "a check does not read the environment", "write the value, or a pattern for it")
        } else {
            self.unless_reasoning(node, phrase)
        }
    }

    pub fn forbidden_pattern(self, node: &Node) -> Option<String> {
        let pattern = self.pattern(node)?;
        // A path such as `/api/v1/` has slashes inside it too.
        let inside = node.name().strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
        if inside.is_some_and(|inside| !inside.is_empty() && !inside.replace("\\/", "").contains('/')) {
            let help = "leave them out, or write `[/]` for one that is meant";
            return self.refuse(node, "the slashes would be looked for too", help);
        }
        self.unless_reasoning(node, pattern)
    }

    fn unless_reasoning(self, node: &Node, forbidden: String) -> Option<String> {
        let (speech, _) = thinking::separate(&forbidden.replace("</", "<"));
        if forbidden.trim_start().starts_with('<') && speech.is_empty() {
            let message = "these tags mark reasoning, which is taken out of a reply before any check reads it";
            return self.refuse(node, message, "remove it");
        }
        Some(forbidden)
    }

    /// A variable in it stands for its own text, whatever signs that holds.
    pub fn pattern(self, node: &Node) -> Option<String> {
        self.filled_text(node)?;
        // A block of text ends with a line break that nobody typed.
        let written = node.name().trim_end_matches('\n');
        for placeholder in placeholders(written).filter(|placeholder| !placeholder.is_safe) {
            if placeholder.value(self.vars).is_some_and(|value| value.as_str().is_some_and(pattern::is_suggested_by)) {
                let name = placeholder.expression;
                let message = format!("`{name}` holds a regular expression, and would be looked for letter by letter");
                return self.refuse(node, message, format!("write {{{{{name}|safe}}}}"));
            }
        }
        let pattern = substitute_escaped(written, self.vars, regex::escape).into_owned();
        // Until then it is no regular expression. Whoever reads the check reports the name.
        if unfilled(&pattern, &Vars::new()).next().is_some() {
            return Some(pattern);
        }
        let mut seen = self.load.patterns.borrow_mut();
        let is_new = !seen.contains_key(&pattern);
        // Compiling is slow, so each new pattern counts for more than its text.
        self.spend(node, if is_new && self.load.is_request { 256 << 10 } else { 0 })?;
        match seen.entry(pattern.clone()).or_insert_with(|| pattern::fault(&pattern)) {
            Some(fault) => {
                self.refuse(node, fault.as_str(), "for plain text, use `must_contain` or `must_not_contain`")
            }
            None => Some(pattern),
        }
    }
}
