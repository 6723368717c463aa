//! What the editor says beside a line: that it has changed since the baseline, or holds a rule that was broken.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::Editor;
use crate::compare::Edit;
use crate::secrets;
use crate::suite::{Agent, Vars, restore_agent, rules_of, substitute};
use crate::tui::theme::{BAD, GOOD, WARNING};
use crate::tui::workspace::Workspace;

/// A larger file is not rewritten, or searched for rules at every key, on the drawing thread.
pub(super) const LARGEST_AGENT_FILE: usize = 256 << 10;

pub(super) type Sign = (Range<usize>, &'static str, Style);

/// Lines of the baseline's text, and the lines that stand in their place.
pub(super) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// A rule that the conversation on the screen broke.
#[derive(PartialEq)]
pub struct Breach {
    pub rule: String,
    /// What the judge found.
    pub finding: String,
    /// Those that the rule was filled with.
    pub vars: Vars,
}

pub(super) fn hunks(baseline: &str, lines: &[String]) -> Vec<Hunk> {
    let (old, new): (Vec<&str>, Vec<&str>) =
        (baseline.split('\n').collect(), lines.iter().map(String::as_str).collect());
    let edits =
        capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + Duration::from_millis(5)));
    let (mut hunks, mut at) = (Vec::new(), (0, 0));
    for (tag, old, new) in edits.iter().map(|edit| edit.as_tag_tuple()) {
        let end = (at.0 + old.len(), at.1 + new.len());
        hunks.extend((tag != DiffTag::Equal).then_some(Hunk { old: at.0..end.0, new: at.1..end.1 }));
        at = end;
    }
    hunks
}

impl Hunk {
    /// Lines that were removed are marked on the one that follows them, or else on the last of `lines`.
    pub fn sign(&self, lines: usize) -> Sign {
        let after = self.new.start.min(lines.saturating_sub(1));
        match (self.old.is_empty(), self.new.is_empty()) {
            (true, _) => (self.new.clone(), "+", GOOD),
            (_, true) => (after..after + 1, "‾", BAD),
            _ => (self.new.clone(), "~", WARNING),
        }
    }
}

/// Which of a hunk's `new` lines an edit starts on, if it is in the hunk. A rule that went counts as on the first.
pub(super) fn place_of(edit: &Edit, old: &[&str], new: &[String]) -> Option<usize> {
    let start = |text: &str| text.split(' ').take(4).collect::<Vec<_>>().join(" ");
    let spaced = |lines: String| lines.split_whitespace().collect::<Vec<_>>().join(" ");
    let (was, is) = (spaced(old.join(" ")), spaced(new.join(" ")));
    if edit.new.is_empty() {
        return (!edit.old.is_empty() && was.contains(&edit.old) && !is.contains(&edit.old)).then_some(0);
    }
    let at = new
        .iter()
        .position(|line| line.contains(&edit.new))
        .or_else(|| new.iter().position(|line| line.contains(&start(&edit.new))));
    is.contains(&edit.new).then_some(at.unwrap_or(0))
}

impl Breach {
    pub(super) fn lines_in(&self, text: &str) -> Option<Range<usize>> {
        let rule = rules_of(text).into_iter().find(|rule| substitute(&rule.text, &self.vars) == self.rule)?;
        Some(rule.line - 1..rule.line + text[rule.span].matches('\n').count())
    }
}

impl Editor {
    pub fn set_baseline(&mut self, agent: Option<Arc<Agent>>, workspace: &Workspace) {
        self.baseline = agent;
        self.follow_baseline(workspace);
    }

    pub fn accuse(&mut self, old: Arc<Agent>, guilty: Vec<Edit>, workspace: &Workspace) {
        if self.accused.is_some() || !guilty.is_empty() {
            self.accused = (!guilty.is_empty()).then_some((old, guilty));
            self.follow_baseline(workspace);
        }
    }

    /// Gives each of the agent's files the text that it would have for the baseline's agent.
    pub(super) fn follow_baseline(&mut self, workspace: &Workspace) {
        let (old, guilty) = self.accused.as_ref().map(|(old, guilty)| (old, guilty.clone())).unzip();
        let agents = self.baseline.as_ref().or(old).zip(workspace.suite.as_ref().map(|suite| &suite.agent));
        for (path, buffer) in &mut self.buffers {
            let text = agents.and_then(|(then, now)| {
                if Some(path) == workspace.prompt_file.as_ref() {
                    return Some(then.prompt.clone());
                }
                let saved = buffer.edit(path).base;
                let mut then = Agent::clone(then);
                let is_agents = Some(path) == workspace.agent_file.as_ref() && saved.len() <= LARGEST_AGENT_FILE;
                is_agents.then(|| then.take_credentials(now).ok()).flatten()?;
                restore_agent(&saved, now, &then).ok()
            });
            buffer.guilty = guilty.clone().unwrap_or_default();
            buffer.set_baseline(text.filter(|text| !secrets::was_masked(text)));
        }
    }

    /// Marks a rule in the prompt, and brings it into view unless the user is typing there.
    pub fn point_out(&mut self, breach: Option<Breach>, workspace: &Workspace, is_focused: bool) {
        let path = workspace.prompt_file.as_ref().or(workspace.agent_file.as_ref());
        let Some((path, buffer)) = path.and_then(|path| Some((path, self.buffers.get_mut(path)?))) else { return };
        let is_new = self.breach != breach;
        if is_new || buffer.broken.is_none() {
            buffer.broken = Some(breach.as_ref().and_then(|breach| breach.lines_in(&buffer.edit(path).text)));
        }
        if let Some(lines) = buffer.broken.clone().flatten().filter(|_| is_new && !is_focused) {
            buffer.text().show((lines.start, 0), lines.start.saturating_sub(1));
        }
        self.breach = breach;
    }

    /// Returns false when the cursor is on no changed line.
    pub fn revert_lines(&mut self) -> bool {
        self.shown().is_some_and(|(buffer, _)| buffer.revert_lines())
    }
}
