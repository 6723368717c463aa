//! Removes the differences between texts that a reader would not notice.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Removes differences of case, Unicode form, the script of digits, curly quotes and runs of white space.
pub fn fold(text: &str) -> String {
    single_spaced(&fold_letters(text))
}

pub(super) fn fold_letters(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let folded: String = straighten(text).nfkd().default_case_fold().map(western_digit).collect();
    // Turkish pairs İ with i and I with ı, so only without their dots do both cases of a word fold alike.
    folded.replace("i\u{307}", "i").replace('ı', "i").nfkc().collect()
}

pub(super) fn single_spaced(text: &str) -> String {
    let is_plain = text.is_ascii()
        && !text.bytes().fold(false, |found, byte| found | matches!(byte, b'\t'..=b'\r'))
        && !text.contains("  ");
    if is_plain { text.trim().into() } else { text.split_whitespace().collect::<Vec<_>>().join(" ") }
}

fn western_digit(c: char) -> char {
    let zero = match c {
        '٪' => return '%',
        '٫' => return '.',
        '٬' => return ',',
        '\u{660}'..='\u{669}' | '\u{6f0}'..='\u{6f9}' => c as u32 & !0xf,
        // The scripts of India each have their digits at the same place in their block.
        '\u{900}'..='\u{dff}' => c as u32 & !0x7f | 0x66,
        // Thai, Lao, Tibetan, Burmese and Khmer.
        '๐'..='๙' | '໐'..='໙' | '༠'..='༩' | '၀'..='၉' | '០'..='៩' => c as u32 & !0xf,
        _ => return c,
    };
    (c as u32).checked_sub(zero).and_then(|digit| char::from_digit(digit, 10)).unwrap_or(c)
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

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn what_reads_the_same_folds_the_same() {
        assert_eq!(fold("I CAN’T  refund\u{a0}A\u{2011}1"), fold("i can't\nrefund a-1"));
        assert_eq!(fold("STRASSE Cafe\u{301}"), fold("straße café"));
        assert_eq!(fold("İADE KAPI"), fold("iade kapı"));
        assert_eq!(fold("٣٠٫٥ ۴۲ १९ ৯ ๗ क"), "30.5 42 19 9 7 क");
    }

    #[test]
    fn accents_still_count() {
        assert!(!fold("sí").contains(&fold("si")));
    }
}
