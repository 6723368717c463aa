//! One file in the editor. A change on disk is merged with unsaved text, so neither is ever lost.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use similar::TextMerge;

use super::gutter::{Hunk, Sign, hunks, place_of};
use super::rules::{PlacedRule, placed_rules};
use crate::suite::Outline;
use crate::tui::theme::BAD;
use crate::tui::widgets::syntax::Syntax;
use crate::tui::widgets::text_box::TextBox;
use crate::tui::workspace::Edit;

const CLASH_OPENS: &str = "<<<<<<< your edit";
const CLASH_CLOSES: &str = ">>>>>>> on disk";

pub(super) struct Buffer {
    /// What is on disk.
    base: Arc<str>,
    /// Made when the file is first shown.
    shown: Option<TextBox>,
    /// The text, when it differs from `base`.
    unsaved: Option<Arc<str>>,
    /// The kept copy and the errors have yet to catch up.
    pub changed: bool,
    pub outline: Arc<Outline>,
    /// The file as it would be for the baseline's agent.
    baseline: Option<String>,
    /// These three are `None` until they are worked out, and again after each change.
    hunks: Option<Vec<Hunk>>,
    rules: Option<Vec<PlacedRule>>,
    pub broken: Option<Option<Range<usize>>>,
    /// The edits that blame has named.
    pub guilty: Vec<crate::compare::Edit>,
}

impl Buffer {
    pub fn new(base: Arc<str>) -> Self {
        Self {
            base,
            shown: None,
            unsaved: None,
            changed: false,
            outline: Arc::default(),
            baseline: None,
            hunks: None,
            rules: None,
            broken: None,
            guilty: Vec::new(),
        }
    }

    pub fn text(&mut self) -> &mut TextBox {
        self.shown.get_or_insert_with(|| TextBox::new(&self.base))
    }

    pub fn cursor_line(&self) -> usize {
        self.shown.as_ref().map_or(0, |text| text.cursor().0)
    }

    pub fn is_unsaved(&self) -> bool {
        self.unsaved.is_some()
    }

    pub fn edit(&self, path: &Path) -> Edit {
        Edit { path: path.into(), base: self.base.clone(), text: self.unsaved.as_ref().unwrap_or(&self.base).clone() }
    }

    /// Every change to the text goes through here. `change` says whether it made one.
    pub fn change(&mut self, change: impl FnOnce(&mut TextBox) -> bool) {
        if change(self.text()) {
            let text = self.text().text();
            (self.hunks, self.rules, self.broken) = (None, None, None);
            (self.unsaved, self.changed) = ((text != *self.base).then(|| text.into()), true);
        }
    }

    /// It can be undone.
    pub fn set(&mut self, new: &str) {
        self.change(|text| {
            text.replace(new);
            true
        });
    }

    pub fn revert(&mut self) {
        self.set(&self.base.clone());
    }

    pub fn set_baseline(&mut self, text: Option<String>) {
        (self.baseline, self.hunks, self.broken) = (text, None, None);
    }

    pub fn set_outline(&mut self, outline: Arc<Outline>) {
        (self.outline, self.rules) = (outline, None);
    }

    /// Those of the prompt, for the file at `path` that holds it.
    pub fn rules(&mut self, path: &Path) -> &[PlacedRule] {
        let lines = self.shown.get_or_insert_with(|| TextBox::new(&self.base)).lines();
        let inline = (Syntax::of(path) == Syntax::Data).then(|| self.outline.prompt.clone().unwrap_or_default());
        self.rules.get_or_insert_with(|| placed_rules(lines, inline))
    }

    fn hunks(&mut self) -> &[Hunk] {
        let lines = self.shown.get_or_insert_with(|| TextBox::new(&self.base)).lines();
        self.hunks
            .get_or_insert_with(|| self.baseline.as_ref().map(|baseline| hunks(baseline, lines)).unwrap_or_default())
    }

    pub fn signs(&mut self) -> Vec<Sign> {
        let (lines, broken) = (self.text().lines().len(), self.broken.clone().flatten());
        let changed: Vec<Sign> = self.hunks().iter().map(|hunk| hunk.sign(lines)).collect();
        let mut signs = Vec::from_iter(broken.map(|lines| (lines, "§", BAD.bold())));
        if let (Some(hunks), Some(baseline), Some(shown), false) =
            (&self.hunks, &self.baseline, &self.shown, self.guilty.is_empty())
        {
            let old: Vec<&str> = baseline.split('\n').collect();
            for (hunk, edit) in hunks.iter().flat_map(|hunk| self.guilty.iter().map(move |edit| (hunk, edit))) {
                let place = place_of(edit, &old[hunk.old.clone()], &shown.lines()[hunk.new.clone()]);
                let line = place.map(|place| hunk.sign(lines).0.start + place);
                // The line below a rule that went is innocent.
                let sign = if edit.new.is_empty() { "↑" } else { "✗" };
                signs.extend(line.map(|line| (line..line + 1, sign, BAD.bold())));
            }
        }
        signs.extend(changed);
        signs
    }

    /// The lines of the baseline that the changed lines at the cursor replace, and those lines.
    pub fn hunk_at_cursor(&mut self) -> Option<(Vec<String>, Range<usize>)> {
        let (lines, cursor) = (self.text().lines().len(), self.cursor_line());
        let hunk = self.hunks().iter().find(|hunk| hunk.sign(lines).0.contains(&cursor))?;
        let (old, new) = (hunk.old.clone(), hunk.new.clone());
        Some((self.baseline.as_ref()?.split('\n').skip(old.start).take(old.len()).map(Into::into).collect(), new))
    }

    pub fn revert_lines(&mut self) -> bool {
        let Some((old, new)) = self.hunk_at_cursor() else { return false };
        let mut lines = self.text().lines().to_vec();
        lines.splice(new, old);
        self.set(&lines.join("\n"));
        true
    }

    pub fn saved(&mut self, text: Arc<str>) {
        self.base = text;
        self.change(|_| true);
    }

    /// Takes in what is on disk now. Returns whether that had to be merged with unsaved text.
    pub fn follow_disk(&mut self, disk: Arc<str>) -> bool {
        let before = std::mem::replace(&mut self.base, disk.clone());
        match self.unsaved.clone() {
            _ if before == disk => return false,
            Some(ours) => self.merge(&before, &ours),
            None if self.shown.is_some() => self.set(&disk),
            None => {}
        }
        self.is_unsaved()
    }

    /// Applies to the file on disk the changes that made `ours` out of `ancestor`.
    pub fn merge(&mut self, ancestor: &str, ours: &str) {
        let disk = self.base.clone();
        let mut merged = TextMerge::from_lines(ancestor, ours, &*disk);
        self.set(&merged.labels("", &CLASH_OPENS[8..], &CLASH_CLOSES[8..]).to_string());
    }

    /// The first line that marks where both sides changed the same text.
    pub fn clash(&self) -> Option<usize> {
        let text = self.shown.as_ref().filter(|_| self.is_unsaved())?;
        text.lines().iter().position(|line| line == CLASH_OPENS || line == CLASH_CLOSES)
    }
}
