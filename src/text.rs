//! Small helpers for wording messages and for showing text that Etude did not write.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use unicode_segmentation::UnicodeSegmentation;

/// Makes text safe for a terminal: control characters become visible symbols, tabs become spaces,
/// and characters that reorder a line are dropped. Line feeds stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.chars().any(|c| (c.is_control() && c != '\n') || reorders(c)) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars().filter(|&c| c != '\r' && !reorders(c)) {
        match c {
            '\n' => safe.push(c),
            '\t' => safe.push_str("    "),
            '\0'..='\x1f' => safe.extend(char::from_u32(0x2400 + c as u32)),
            c if c.is_control() => safe.push(char::REPLACEMENT_CHARACTER),
            c => safe.push(c),
        }
    }
    Cow::Owned(safe)
}

/// The start of `text` on one line, at most `limit` characters long.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut graphemes =
        text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(|part| part.graphemes(true));
    let mut short: String = graphemes.by_ref().take(limit.saturating_sub(1)).collect();
    match (graphemes.next(), graphemes.next()) {
        (Some(last), None) => short.push_str(last),
        (Some(_), Some(_)) => short.push('…'),
        _ => {}
    }
    short
}

/// "1 run", "2 runs".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "a, b, c and 4 more".
pub fn some_of(ids: &[impl AsRef<str>]) -> String {
    const MOST: usize = 5;
    let shown: Vec<String> = ids.iter().take(MOST).map(|id| excerpt(id.as_ref(), 80)).collect();
    let more = if ids.len() > MOST { format!(" and {} more", ids.len() - MOST) } else { String::new() };
    shown.join(", ") + &more
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "850 ms", "4.2 s", "3 min 05 s".
pub fn duration(ms: u64) -> String {
    match ms {
        0..1_000 => format!("{ms} ms"),
        1_000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {:02} s", ms / 60_000, ms / 1000 % 60),
    }
}

/// "0.41¢", "$3.10", or "unknown".
pub fn cost(cents: Option<f64>) -> String {
    match cents {
        None => "unknown".into(),
        Some(0.0) => "0¢".into(),
        Some(cents) if cents < 0.01 => "<0.01¢".into(),
        Some(cents) if cents < 1.0 => format!("{cents:.2}¢"),
        Some(cents) if cents < 100.0 => format!("{cents:.1}¢"),
        Some(cents) => format!("${:.2}", cents / 100.0),
    }
}

/// SHA-256 in hex: names content that must be told apart, such as agent versions.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_become_visible_text() {
        assert_eq!(printable("a\x1b[2Jb\r\n\u{9b}\u{202e}c"), "a␛[2Jb\n\u{fffd}c");
    }

    #[test]
    fn excerpts_fit_their_limit() {
        assert_eq!(excerpt("one\n  two", 7), "one two");
        assert_eq!(excerpt("one two three", 7), "one tw…");
    }
}
