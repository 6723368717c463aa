//! Where the rules of the prompt stand in a file as it is being edited, and how well each is protected.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use ratatui::style::Style;
use ratatui::text::Span;

use super::Editor;
use super::gutter::LARGEST_AGENT_FILE;
use crate::suite::rules_of;
use crate::text::some_of;
use crate::tui::action::Action;
use crate::tui::keymap::Keymap;
use crate::tui::theme::{GOOD, MUTED, WARNING};
use crate::tui::widgets::syntax::{Syntax, indent_of};
use crate::tui::widgets::text_box::Place;
use crate::tui::widgets::wrap::{Rows, hanging};
use crate::workflow::{Coverage, RuleCoverage, RuleStatus};

/// By the text of each rule, so that its mark goes wherever the rule is moved.
pub(super) type Measured = HashMap<String, RuleCoverage>;

pub(super) struct PlacedRule {
    text: String,
    place: Range<Place>,
}

/// `inline` has the lines of a prompt that is written in YAML.
pub(super) fn placed_rules(lines: &[String], inline: Option<Range<usize>>) -> Vec<PlacedRule> {
    let first = inline.as_ref().map_or(0, |inline| inline.start);
    let own = inline.as_ref().map_or(lines, |inline| &lines[first.min(lines.len())..inline.end.min(lines.len())]);
    let written = own.join("\n");
    let starts: Vec<usize> = [0].into_iter().chain(written.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let place = |offset: usize| {
        let line = starts.partition_point(|start| *start <= offset) - 1;
        (first + line, written[starts[line]..written.floor_char_boundary(offset)].chars().count())
    };
    let rules = if inline.is_some() { rules_of(&without_yaml(&written)) } else { rules_of(&written) };
    rules.into_iter().map(|it| PlacedRule { place: place(it.span.start)..place(it.span.end), text: it.text }).collect()
}

/// The value of a `prompt:` entry, with white space for its key, quotes and margin, so that no word moves.
fn without_yaml(entry: &str) -> String {
    let key = entry.find("prompt").and_then(|at| Some(at + entry[at..].find(':')? + 1)).unwrap_or(0);
    let value = entry[key..].trim_start();
    let (lead, words) = match value.chars().next() {
        Some('|' | '>') => value.split_at(value.find('\n').unwrap_or(value.len())),
        Some(quote @ ('"' | '\'')) => (&value[..1], &value[1..value.rfind(quote).unwrap_or(0).max(1)]),
        _ => ("", value),
    };
    let words = if lead.starts_with('|') {
        let margin = " ".repeat(words.lines().find(|line| !line.trim().is_empty()).map_or(0, indent_of));
        words.replace(&format!("\n{margin}"), &format!("{margin}\n"))
    } else {
        let folded = words.split("\n\n").map(|lines| lines.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
        if lead == "\"" { folded.replace("\\n", " \n") } else { folded }
    };
    " ".repeat(entry.len() - value.len() + lead.len()) + &words
}

/// The mark of a rule, and how soon it gives way to that of another on the same row.
fn mark(rule: Option<&RuleCoverage>) -> (u8, &'static str, Style) {
    match rule.map(|rule| rule.status) {
        Some(RuleStatus::Unprotected) => (1, "○", WARNING),
        Some(RuleStatus::Unsettled) | None => (2, "?", MUTED),
        Some(RuleStatus::Protected) => (3, "●", GOOD),
    }
}

impl Editor {
    pub fn set_coverage(&mut self, coverage: Option<Coverage>) {
        self.measured = coverage.map(|it| it.rules.into_iter().map(|rule| (rule.rule.text.clone(), rule)).collect());
    }

    pub fn coverage_of(&self, rule: &str) -> Option<&RuleCoverage> {
        self.measured.as_ref()?.get(rule)
    }

    pub(super) fn shows_coverage(&self) -> bool {
        let is_small =
            |path: &PathBuf| self.buffers.get(path).is_some_and(|it| it.edit(path).text.len() <= LARGEST_AGENT_FILE);
        self.measured.is_some() && self.prompt == self.current && self.prompt.as_ref().is_some_and(is_small)
    }

    pub(super) fn is_in_prompt(&self) -> bool {
        self.place().filter(|(path, _)| self.prompt.as_ref() == Some(path)).is_some_and(|(path, line)| {
            let inline = self.buffers[&path].outline.prompt.as_ref();
            Syntax::of(&path) != Syntax::Data || inline.is_some_and(|lines| lines.contains(&line))
        })
    }

    /// Of those on the cursor's line, the last that starts by the cursor, or else the first.
    pub fn rule_at_cursor(&mut self) -> Option<String> {
        let path = self.prompt.as_ref().filter(|_| self.prompt == self.current)?;
        let buffer = self.buffers.get_mut(path)?;
        let cursor = buffer.text().cursor();
        let rules = buffer.rules(path).iter();
        let mut near = rules.filter(|rule| (rule.place.start.0..=rule.place.end.0).contains(&cursor.0));
        near.clone().rfind(|rule| rule.place.start <= cursor).or(near.next()).map(|rule| rule.text.clone())
    }

    /// A mark where each rule starts, once anything has been measured. That of the rule at the cursor comes first.
    pub(super) fn rule_marks(&mut self, focused: bool) -> Vec<(Place, &'static str, Style)> {
        let Some(path) = self.prompt.clone().filter(|_| self.shows_coverage()) else { return Vec::new() };
        let at_cursor = self.rule_at_cursor().filter(|_| focused);
        let marked = |rule: &PlacedRule| {
            let (rank, sign, style) = mark(self.measured.as_ref().and_then(|known| known.get(&rule.text)));
            (if at_cursor.as_ref() == Some(&rule.text) { 0 } else { rank }, (rule.place.start, sign, style))
        };
        let mut marks: Vec<_> = self.buffers[&path].rules(&path).iter().map(marked).collect();
        marks.sort_by_key(|(rank, _)| *rank);
        marks.into_iter().map(|(_, mark)| mark).collect()
    }

    /// The mark of the rule at the cursor in words, with the key that goes on from there.
    pub(super) fn rule_remark(&mut self, keymap: &Keymap, room: usize) -> Rows {
        let Some(text) = self.rule_at_cursor() else { return Rows::new() };
        let (rule, key) = (self.coverage_of(&text), |action| keymap.label_while(true, action));
        let words = match rule.map(|rule| (rule.status, &rule.scenario_ids)) {
            Some((RuleStatus::Protected, ids)) => format!("Protected by {}.", some_of(ids)),
            Some((RuleStatus::Unprotected, _)) => format!("Unprotected. {} drafts a test.", key(Action::Draft)),
            Some((RuleStatus::Unsettled, _)) | None => format!("Not known yet. {} measures it.", key(Action::Cover)),
        };
        let (_, sign, style) = mark(rule);
        hanging(Span::styled(format!("{sign} "), style), Span::styled(words, MUTED), room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_found_in_every_style_of_yaml_text() {
        let found = |entry: &str| {
            let lines: Vec<String> = format!("agent:\n{entry}").lines().map(Into::into).collect();
            let rules = placed_rules(&lines, Some(1..lines.len()));
            Vec::from_iter(rules.iter().map(|rule| format!("{:?} {}", rule.place.start, rule.text)))
        };
        assert_eq!(found("  prompt: |\n    - Ask\n      first.\n    Act."), ["(2, 4) Ask first.", "(4, 4) Act."]);
        assert_eq!(found("  prompt: >-\n    Greet\n    Zoë. Act."), ["(2, 4) Greet Zoë.", "(3, 9) Act."]);
        assert_eq!(found("  prompt: Ask. Act."), ["(1, 10) Ask.", "(1, 15) Act."]);
        assert_eq!(found(r#"  "prompt": "Ask\nAct.","#), ["(1, 13) Ask", "(1, 18) Act."]);
    }
}
