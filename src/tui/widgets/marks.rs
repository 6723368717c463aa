//! Differences as styled text: changed words, and the unified diff of two agents.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::compare::{self, AgentDiff, LineKind};
use crate::report::comparison::diff_lines;
use crate::tui::theme::{BAD, GOOD, MUTED, PLAIN};
use crate::tui::widgets::wrap::{Rows, hanging, wrap};

/// What only the old side has, and what only the new.
pub const CHANGED: [Style; 2] = [BAD, GOOD];

pub fn marked(spans: &[compare::Span], same: Style, changed: Style) -> Line<'_> {
    spans.iter().map(|span| Span::styled(span.text.as_str(), if span.changed { changed } else { same })).collect()
}

/// A message with its changed words in `style`. A few are bold, so that they are found. Where most have changed, the
/// "the" and "you" that survive by chance are taken in too, since they would only make it flicker.
pub fn reworded(spans: &[compare::Span], style: Style) -> Line<'_> {
    const CHANCE_BYTES: usize = 16;
    let bytes =
        |changed| spans.iter().filter(|span| span.changed == changed).map(|span| span.text.len()).sum::<usize>();
    if bytes(true) <= bytes(false).max(2 * CHANCE_BYTES) {
        return marked(spans, PLAIN, style.bold());
    }
    let mut line = marked(spans, PLAIN, style);
    let inner = line.spans.iter_mut().take(spans.len() - 1).skip(1);
    inner.filter(|span| span.content.len() < CHANCE_BYTES).for_each(|span| span.style = style);
    line
}

/// A sign, and the line that follows it.
pub fn signed(kind: LineKind, spans: &[compare::Span]) -> (Span<'static>, Line<'_>) {
    let style = match kind {
        LineKind::Removed => CHANGED[0],
        LineKind::Added => CHANGED[1],
        LineKind::Same | LineKind::Gap => MUTED,
    };
    let is_partly_changed = spans.iter().any(|span| !span.changed);
    let words = marked(spans, style, if is_partly_changed { style.bold().underlined() } else { style });
    (Span::styled(format!("{} ", kind.sign()), style), words)
}

pub fn agent_rows(diff: &AgentDiff, room: usize) -> Rows {
    if diff.is_empty() {
        return wrap(&Line::styled("The prompt, model and tools are the same.", MUTED), room);
    }
    let rows = |(kind, spans): &(LineKind, Vec<compare::Span>)| {
        let (sign, words) = signed(*kind, spans);
        hanging(sign, words, room)
    };
    diff_lines(diff).iter().flat_map(rows).collect()
}

/// The start of `spans` in about `limit` bytes, in which long unchanged stretches give way to what changed.
pub fn abridged(spans: &[compare::Span], limit: usize) -> Vec<compare::Span> {
    const CONTEXT: usize = 24;
    let (mut left, mut kept) = (limit, Vec::new());
    for (at, span) in spans.iter().enumerate() {
        let whole = span.text.as_str();
        let text = if !span.changed && at + 1 < spans.len() && whole.len() > 3 * CONTEXT {
            let head = &whole[..whole.floor_char_boundary(if at == 0 { 0 } else { CONTEXT })];
            format!("{head}…{}", &whole[whole.floor_char_boundary(whole.len() - CONTEXT)..])
        } else if whole.len() > left {
            format!("{}…", &whole[..whole.floor_char_boundary(left)])
        } else {
            whole.into()
        };
        left = left.saturating_sub(text.len());
        kept.push(compare::Span { text: text.replace('\n', " "), changed: span.changed });
        if left == 0 {
            break;
        }
    }
    kept
}
