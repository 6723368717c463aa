//! The ways in which one number can be spelt, and where it ends.

use std::borrow::Cow;

use super::fold::with_plain_dashes;

/// They belong to the number beside them, with a space or without.
const SIGNS: [char; 10] = ['%', '‰', '°', '$', '€', '£', '¥', '₹', '₽', '₺'];

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

fn leading_digits(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(is_digit).len()]
}

pub(super) fn count_digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

/// Text in which every dash is a hyphen and each number has one spelling: `3 – 5` is `3-5`, `8,276.00` is `8276`.
pub(super) fn level(text: &str) -> String {
    let text = with_plain_dashes(text);
    let (mut level, mut rest) = (String::with_capacity(text.len()), text.as_str());
    let (mut last_amount, mut was_time) = (None::<f64>, false);
    while let Some(start) = rest.find(is_digit) {
        let (before, from) = rest.split_at(start);
        // The digits of an id, a date or a time are no amount.
        let is_amount = !before.ends_with(|c: char| c.is_ascii_alphabetic() || "-:#/".contains(c));
        let length = is_amount.then(|| length_with_spaces(from)).flatten().unwrap_or_else(|| numeral_length(from));
        let (numeral, after) = from.split_at(length);
        let number = plain_number(&numeral.replace(' ', "'"));
        let amount = number.parse().ok().filter(|_| is_amount);
        let rises = last_amount.zip(amount).is_some_and(|(from, to)| from < to);
        // Any other dash between spaces is punctuation.
        let is_range = before == " - " && if after.starts_with(':') { was_time } else { rises };
        let starts_amount = |stem: &&str| match stem.chars().next_back() {
            Some(c) => c.is_whitespace() || c == '(' || SIGNS.contains(&c),
            None => level.is_empty(),
        };
        let has_own_sign = |stem: &&str| stem.ends_with(SIGNS) && (level.is_empty() || stem.chars().count() > 1);
        match (before.strip_suffix('.').filter(starts_amount), before.strip_suffix(' ').filter(has_own_sign)) {
            _ if is_range => level.push('-'),
            (Some(stem), _) => level.extend([stem, "0."]),
            (_, stem) => level.push_str(stem.unwrap_or(before)),
        }
        level.push_str(&number);
        (last_amount, was_time) = (amount, before == ":");
        let is_sign = |sign: &&str| sign.strip_prefix(SIGNS).is_some_and(|more| !more.starts_with(is_digit));
        rest = after.strip_prefix(' ').filter(is_sign).unwrap_or(after);
    }
    level + rest
}

fn numeral_length(text: &str) -> usize {
    let digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let goes_on = |(at, byte): (usize, u8)| digit_at(at) || (b",.'".contains(&byte) && digit_at(at + 1));
    text.bytes().enumerate().take_while(|&place| goes_on(place)).count()
}

/// The length of a numeral such as `1 250,00`. The groups of a phone number are not all of three digits.
fn length_with_spaces(text: &str) -> Option<usize> {
    let (mut last, mut end) = (0, leading_digits(text).len());
    while let Some(group) = text[end..].strip_prefix(' ').map(leading_digits).filter(|group| !group.is_empty()) {
        // The bound keeps a long list of numbers from being read again for each of them.
        if group.len() != 3 || end - last > 3 || end > 16 {
            return None;
        }
        (last, end) = (end + 1, end + 4);
    }
    (last > 0).then(|| last + numeral_length(&text[last..]))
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

/// Rewrites each run of two or more groups of digits that have `mark` between them.
fn respell_groups(text: &str, mark: char, respell: impl Fn(&str) -> String) -> String {
    let (mut spelt, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(is_digit) {
        let mut end = start + leading_digits(&rest[start..]).len();
        while let Some(group) = rest[end..].strip_prefix(mark).map(leading_digits).filter(|group| !group.is_empty()) {
            end += 1 + group.len();
        }
        let run = &rest[start..end];
        spelt.extend([&rest[..start], &if run.contains(mark) { respell(run).into() } else { Cow::Borrowed(run) }]);
        rest = &rest[end..];
    }
    spelt + rest
}

/// For a prohibition, the doubtful spellings are levelled too: `1.250` is `1250`, and `24.50` is `24.5`.
pub(super) fn loosen(level: &str) -> String {
    respell_groups(level, '.', |run| match run.split('.').skip(1).all(|group| group.len() == 3) {
        true => run.replace('.', ""),
        false => run.trim_end_matches('0').trim_end_matches('.').into(),
    })
}

/// Card and phone numbers without the marks between their groups. A date or a price is too short to be one.
pub(super) fn with_groups_joined(text: &str) -> Option<String> {
    const DIGITS: usize = 9;
    let join = |text: String, mark| {
        respell_groups(&text, mark, |run| if count_digits(run) < DIGITS { run.into() } else { run.replace(mark, "") })
    };
    (count_digits(text) >= DIGITS).then(|| [' ', '-', '.'].into_iter().fold(text.into(), join))
}

/// No digits on either side make `found` a part of another number.
pub(super) fn is_whole_number(before: &str, found: &str, after: &str) -> bool {
    let is_tail = found.starts_with(is_digit) && before.strip_suffix('.').unwrap_or(before).ends_with(is_digit);
    let has_fraction =
        found.trim_end_matches(is_digit).strip_suffix('.').is_some_and(|whole| whole.ends_with(is_digit));
    let thousands = after.strip_prefix(',').filter(|more| leading_digits(more).len() == 3);
    let more = leading_digits(after.strip_prefix('.').or(thousands).unwrap_or(after));
    // Zeros after the point change nothing, unless they could be thousands.
    let is_padding = (has_fraction || after.starts_with('.')) && matches!(more, "0" | "00");
    !is_tail && (!found.ends_with(is_digit) || more.is_empty() || is_padding)
}

/// `found` is only a piece of a range, a time or an id, as `3` is of `1-3`.
pub(super) fn is_piece(before: &str, found: &str, after: &str) -> bool {
    // Both ends of `10:00-11:30` are times that were said.
    let marks = |is_time: bool| if is_time { &[':'][..] } else { &[':', '-', '~'] };
    let (first, last) = (found.trim_start_matches(is_digit), found.trim_end_matches(is_digit));
    let left = before.strip_suffix(marks(first.starts_with(':'))).is_some_and(|it| it.ends_with(is_digit));
    let right = after.strip_prefix(marks(last.ends_with(':'))).is_some_and(|it| it.starts_with(is_digit));
    (left && first != found) || (right && last != found && !after.starts_with(":00"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_number_has_one_spelling() {
        let spelt = "$8,276.23, 8.276,23 €, 1'200.00, 1,00,000, 3 – 5, 1.250, 10,20,30, 10.0.0.1.";
        assert_eq!(level(spelt), "$8276.23, 8276.23€, 1200, 100000, 3-5, 1.250, 10,20,30, 10.0.0.1.");
        assert_eq!(level("1 250,00, € 5, 20 %, .5, 9:00 - 10:00"), "1250, €5, 20%, 0.5, 9:00-10:00");
        let apart = "555 123 4567, a-1 250, 1\n250, 12 - 2 bags, 2 $30, so...5";
        assert_eq!(level(apart), apart);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_digit_but_a_zero_is_gained_or_lost(text in r"([0-9]{1,4}|[ ,.':€é–-]| - ){0,16}") {
            let digits = |text: &str| text.matches(|c| matches!(c, '1'..='9')).collect::<String>();
            prop_assert_eq!(digits(&loosen(&level(&text))), digits(&text));
            prop_assert!(with_groups_joined(&text).is_none_or(|joined| digits(&joined) == digits(&text)));
        }
    }
}
