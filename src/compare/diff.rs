//! Differences between two texts, by word and by line.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use unicode_segmentation::UnicodeSegmentation;

/// After this long a diff stops looking for the smallest answer. What it gives is still a true one.
const PATIENCE: Duration = Duration::from_millis(50);
/// A stretch of difference that is longer than this is marked whole.
const MOST_BYTES: usize = 200_000;

/// A piece of text. The spans of a side add up to exactly its text, line feeds included.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Span {
    pub text: String,
    /// The other side does not have it.
    pub changed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct WordDiff {
    pub old: Vec<Span>,
    pub new: Vec<Span>,
}

/// A line of a unified diff, without its line feed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    pub kind: LineKind,
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Same,
    Removed,
    Added,
    /// Stands for unchanged lines, and says how many.
    Gap,
}

/// Shares one time limit among all the diffs of a transcript or an agent.
#[derive(Clone, Copy)]
pub(super) struct Differ {
    deadline: Instant,
}

impl Span {
    pub(super) fn whole(text: &str, changed: bool) -> Vec<Self> {
        if text.is_empty() { Vec::new() } else { vec![Self { text: text.into(), changed }] }
    }
}

impl LineKind {
    pub fn sign(self) -> &'static str {
        match self {
            Self::Same => " ",
            Self::Removed => "-",
            Self::Added => "+",
            Self::Gap => "…",
        }
    }
}

impl Differ {
    pub(super) fn new() -> Self {
        Self { deadline: Instant::now() + PATIENCE }
    }

    /// Stretches of `old` and `new` that cover both, each with whether they are equal.
    pub(super) fn stretches<T: Eq + Hash>(self, old: &[T], new: &[T]) -> Vec<(bool, Range<usize>, Range<usize>)> {
        let mut stretches: Vec<(bool, Range<usize>, Range<usize>)> = Vec::new();
        let mut at = (0, 0);
        for op in capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(self.deadline)) {
            let (tag, old, new) = op.as_tag_tuple();
            let (equal, end) = (tag == DiffTag::Equal, (at.0 + old.len(), at.1 + new.len()));
            match stretches.last_mut() {
                Some((was_equal, old, new)) if *was_equal == equal => (old.end, new.end) = end,
                _ => stretches.push((equal, at.0..end.0, at.1..end.1)),
            }
            at = end;
        }
        stretches
    }

    pub(super) fn words(self, old: &str, new: &str) -> WordDiff {
        if old == new || old.len() + new.len() > MOST_BYTES || Instant::now() > self.deadline {
            return WordDiff { old: Span::whole(old, old != new), new: Span::whole(new, old != new) };
        }
        let [old, new] = [old, new].map(|text| text.split_word_bounds().collect::<Vec<_>>());
        let stretches = self.stretches(&old, &new);
        let mut diff = WordDiff::default();
        for (at, (equal, before, after)) in stretches.iter().enumerate() {
            let (before, after) = (old[before.clone()].concat(), new[after.clone()].concat());
            // A space or a comma between two changes reads better as part of one.
            let is_joint =
                at > 0 && at + 1 < stretches.len() && !before.chars().any(|c| c.is_alphanumeric() || c == '\n');
            extend(&mut diff.old, before, !equal || is_joint);
            extend(&mut diff.new, after, !equal || is_joint);
        }
        diff
    }

    /// The changed lines with two lines around them. Empty when the texts have the same lines.
    pub(super) fn lines(self, old: &str, new: &str) -> Vec<Line> {
        const CONTEXT: usize = 2;
        let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
        if old == new {
            return Vec::new();
        }
        let plain = |kind, text: &str| Line { kind, spans: Span::whole(text, false) };
        let stretches = self.stretches(&old, &new);
        let mut lines = Vec::new();
        for (at, (equal, before, after)) in stretches.iter().enumerate() {
            let (before, after) = (&old[before.clone()], &new[after.clone()]);
            if *equal {
                let head = if at == 0 { 0 } else { CONTEXT };
                let tail = if at + 1 == stretches.len() { 0 } else { CONTEXT };
                let hidden = before.len().saturating_sub(head + tail);
                let (head, tail) = if hidden > 1 { (head, tail) } else { (before.len(), 0) };
                lines.extend(before[..head].iter().map(|line| plain(LineKind::Same, line)));
                lines.extend((hidden > 1).then(|| plain(LineKind::Gap, &format!("{hidden} unchanged lines"))));
                lines.extend(before[before.len() - tail..].iter().map(|line| plain(LineKind::Same, line)));
            } else {
                let words = self.words(&before.join("\n"), &after.join("\n"));
                lines.extend(split(words.old, LineKind::Removed).into_iter().take(before.len()));
                lines.extend(split(words.new, LineKind::Added).into_iter().take(after.len()));
            }
        }
        lines
    }
}

fn extend(spans: &mut Vec<Span>, text: String, changed: bool) {
    match spans.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.changed == changed => last.text += &text,
        _ => spans.push(Span { text, changed }),
    }
}

fn split(spans: Vec<Span>, kind: LineKind) -> Vec<Line> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    for span in spans {
        for (at, part) in span.text.split('\n').enumerate() {
            if at > 0 {
                lines.push(Line { kind, spans: std::mem::take(&mut line) });
            }
            extend(&mut line, part.into(), span.changed);
        }
    }
    lines.push(Line { kind, spans: line });
    lines
}
