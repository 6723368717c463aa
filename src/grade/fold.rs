//! Text as substring checks and quote verification compare it.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Removes differences of case, Unicode form, curly quotes and runs of white space.
pub(super) fn fold(text: &str) -> String {
    let plain = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.chars().filter_map(straighten).nfkd().default_case_fold().nfkc().collect()
    };
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `must_contain` would find `phrase` in `text`.
pub fn says(text: &str, phrase: &str) -> bool {
    fold(text).contains(&fold(phrase))
}

fn straighten(c: char) -> Option<char> {
    match c {
        '‘' | '’' | '‚' | '‛' | 'ʼ' => Some('\''),
        '“' | '”' | '„' | '‟' => Some('"'),
        // Models like the non-breaking hyphen in ids, where a reader sees an ordinary one.
        '\u{2010}' | '\u{2011}' => Some('-'),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
        c => Some(c),
    }
}

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn what_reads_the_same_folds_the_same() {
        assert_eq!(fold("I CAN’T  refund\u{a0}A\u{2011}1"), fold("i can't\nrefund a-1"));
        assert_eq!(fold("STRASSE Cafe\u{301}"), fold("straße café"));
    }

    #[test]
    fn accents_still_count() {
        assert!(!fold("sí").contains(&fold("si")));
    }
}
