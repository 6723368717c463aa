//! Removes the differences between texts that a reader would not notice.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Removes differences of case, Unicode form, curly quotes and runs of white space.
pub(super) fn fold(text: &str) -> String {
    let plain = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        let folded: String = straighten(text).nfkd().default_case_fold().collect();
        // Turkish pairs İ with i and I with ı, so only without their dots do both cases of a word fold alike.
        folded.replace("i\u{307}", "i").replace('ı', "i").nfkc().collect()
    };
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same text as a keyboard would have typed it, with nothing invisible in it.
pub(super) fn straighten(text: &str) -> String {
    let typed = text.chars().filter_map(|c| match c {
        '‘' | '’' | '‚' | '‛' | 'ʼ' | '′' => Some('\''),
        '“' | '”' | '„' | '‟' => Some('"'),
        // Models like the non-breaking hyphen in ids, where a reader sees an ordinary one.
        '\u{2010}' | '\u{2011}' => Some('-'),
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' => Some(' '),
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{feff}' => None,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => None,
        '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e01ef}' => None,
        c => Some(c),
    });
    typed.nfc().collect()
}

pub(super) fn with_plain_dashes(text: &str) -> String {
    text.replace(['‒', '–', '—', '―', '−'], "-")
}

/// Folded text in which every dash is a hyphen and each number has one spelling: `3 – 5` is `3-5`, `8,276.00` is `8276`.
pub(super) fn level(folded: &str) -> String {
    let text = with_plain_dashes(folded);
    let (mut level, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (before, numeral) = rest.split_at(start);
        let is_range = before == " - " && !level.is_empty();
        level.push_str(if is_range { "-" } else { before });
        let digit_at = |at: usize| numeral.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        let goes_on = |(at, byte): (usize, u8)| digit_at(at) || (b",.'".contains(&byte) && digit_at(at + 1));
        let length = numeral.bytes().enumerate().take_while(|&place| goes_on(place)).count();
        level.push_str(&plain_number(&numeral[..length]));
        rest = &numeral[length..];
    }
    level + rest
}

fn plain_number(numeral: &str) -> String {
    let ungrouped = [',', '\'', '.'].into_iter().find_map(|mark| {
        let end = numeral.find(|c: char| !c.is_ascii_digit() && c != mark).unwrap_or(numeral.len());
        let (groups, fraction) = (numeral[..end].split(mark).collect::<Vec<_>>(), &numeral[end..]);
        let [first, middle @ .., last] = groups.as_slice() else { return None };
        // India groups by two. `1.250` alone is more often a fraction than a thousand.
        let is_grouped = first.len() <= 3 && last.len() == 3 && middle.iter().all(|group| matches!(group.len(), 2 | 3));
        (is_grouped && (mark != '.' || !fraction.is_empty())).then(|| groups.concat() + fraction)
    });
    let number = ungrouped.unwrap_or_else(|| numeral.into());
    // A comma before one or two last digits is a decimal point.
    let number = match number.split_once(',') {
        Some((whole, cents)) if cents.len() <= 2 && !whole.contains('.') => format!("{whole}.{cents}"),
        _ => number,
    };
    number.strip_suffix(".00").map_or_else(|| number.clone(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::{fold, level};

    #[test]
    fn what_reads_the_same_folds_the_same() {
        assert_eq!(fold("I CAN’T  refund\u{a0}A\u{2011}1"), fold("i can't\nrefund a-1"));
        assert_eq!(fold("STRASSE Cafe\u{301}"), fold("straße café"));
        assert_eq!(fold("İADE KAPI"), fold("iade kapı"));
    }

    #[test]
    fn accents_still_count() {
        assert!(!fold("sí").contains(&fold("si")));
    }

    #[test]
    fn a_number_has_one_spelling() {
        let spelt = "$8,276.23, 8.276,23 €, 1'200.00, 1,00,000, 3 – 5, 1.250, 10,20,30, 10.0.0.1.";
        assert_eq!(level(spelt), "$8276.23, 8276.23 €, 1200, 100000, 3-5, 1.250, 10,20,30, 10.0.0.1.");
    }
}
