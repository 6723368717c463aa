//! Masks a text that arrives in pieces, any of which may hold only part of a secret.

use super::{known, mask};

#[derive(Default)]
pub struct Stream {
    held: String,
}

impl Stream {
    /// What can be shown now. An end that could be the start of a secret is held back for the next piece.
    pub fn next(&mut self, piece: &str) -> String {
        // An address is masked only when it is whole, since its password is told by what comes after it.
        let mut text = std::mem::take(&mut self.held) + piece;
        let address = text.split_off(open_address(&text));
        let mut shown = mask(text);
        let at = shown.len() - known().iter().map(|secret| overlap(&shown, &address, &secret.text)).max().unwrap_or(0);
        self.held = shown.split_off(at) + &address;
        shown
    }
}

/// Where an address starts that may not have ended yet, or else the end of `text`.
fn open_address(text: &str) -> usize {
    let start = text.trim_end_matches(|c: char| c.is_ascii_graphic()).len();
    let word = &text[start..];
    if word.contains("://") || word.ends_with(':') || word.ends_with(":/") { start } else { text.len() }
}

/// How many bytes at the end of `text` could be the start of `secret`, given what comes `after` them.
fn overlap(text: &str, after: &str, secret: &str) -> usize {
    let goes_on = |rest: &str| rest.starts_with(after) || after.starts_with(rest);
    let fits = |&length: &usize| {
        text.as_bytes()[text.len() - length] == secret.as_bytes()[0]
            && secret.split_at_checked(length).is_some_and(|(start, rest)| text.ends_with(start) && goes_on(rest))
    };
    (1..=text.len().min(secret.len())).rev().find(fits).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_split_lets_a_secret_through() {
        super::super::remember("sk-stream-0003sk");
        let text = "Né: sk-stream-0003sk and db://me:hunter2@host/x too.";
        for size in 1..20 {
            let (mut stream, letters) = (Stream::default(), text.chars().collect::<Vec<_>>());
            let shown: String = letters.chunks(size).map(|piece| stream.next(&String::from_iter(piece))).collect();
            assert_eq!(shown, "Né: [key] and db://me:[key]@host/x too.");
        }
    }
}
