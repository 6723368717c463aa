//! Small helpers for wording messages and for showing text that Etude did not write.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use sha2::{Digest, Sha256};
use unicode_segmentation::UnicodeSegmentation;

/// Makes text safe for a terminal: control characters become visible symbols, tabs become spaces,
/// and characters that reorder a line are dropped. Line feeds stay.
pub fn printable(text: &str) -> Cow<'_, str> {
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

fn reorders(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// What a piece of output is written in, which decides how a character of it can be disarmed.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    /// Its parts are [`printable`] already.
    Text,
    Json,
    /// HTML or XML.
    Markup,
}

/// Whole lines of output, made so that neither a terminal nor a CI service obeys them. Such a service takes a line
/// that starts with `::`, and `##[` or `##vso[` anywhere, for a command. JSON and markup still say the same.
pub fn inert(lines: &str, notation: Notation) -> Cow<'_, str> {
    let is_hidden = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}' | '\u{2029}') || reorders(c)
    };
    let may_hide = notation != Notation::Text && (!lines.is_ascii() || lines.contains('\u{7f}'));
    if !(lines.contains("::") || lines.contains("##") || (may_hide && lines.contains(is_hidden))) {
        return Cow::Borrowed(lines);
    }
    let mut safe = String::with_capacity(lines.len());
    for (at, c) in lines.char_indices() {
        let before = &lines[..at];
        let is_live = match c {
            ':' => before.strip_suffix(':').is_some_and(|lead| {
                let lead = lead.trim_end_matches(|c: char| c.is_whitespace() && !matches!(c, '\n' | '\r'));
                lead.is_empty() || lead.ends_with(['\n', '\r'])
            }),
            '[' => before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##"),
            _ => may_hide && is_hidden(c),
        };
        match notation {
            _ if !is_live => safe.push(c),
            Notation::Text => safe.extend([' ', c]),
            Notation::Json => safe += &format!("\\u{:04x}", c as u32),
            Notation::Markup => safe += &format!("&#{};", c as u32),
        }
    }
    Cow::Owned(safe)
}

/// Writes a line to stderr. A reader who has gone, such as `head`, is no reason to panic.
pub fn tell(line: &str) {
    let _ = io::stderr().write_all(inert(&format!("{line}\n"), Notation::Text).as_bytes());
}

/// Applies [`inert`] to all that is written through it. Flush it only at the end, since that ends a line.
pub struct Inert<W> {
    out: W,
    notation: Notation,
    waiting: Vec<u8>,
}

impl<W: Write> Inert<W> {
    pub fn new(out: W, notation: Notation) -> Self {
        Self { out, notation, waiting: Vec::new() }
    }

    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        let lines = String::from_utf8_lossy(&self.waiting[..length]);
        self.out.write_all(inert(&lines, self.notation).as_bytes())?;
        self.waiting.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const BATCH_BYTES: usize = 32 << 10;
        let earlier = self.waiting.len();
        self.waiting.extend_from_slice(bytes);
        if self.waiting.len() >= BATCH_BYTES
            && let Some(feed) = bytes.iter().rposition(|&byte| byte == b'\n')
        {
            self.pass_on(earlier + feed + 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on(self.waiting.len())?;
        self.out.flush()
    }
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

/// An error's message as a sentence of its own.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    format!("{}{}.", letters.next().into_iter().flat_map(char::to_uppercase).collect::<String>(), letters.as_str())
}

/// Whether `text` has a question mark, in any script. One inside a web address is none.
pub fn asks(text: &str) -> bool {
    let ends_a_question = |(at, mark): (usize, &str)| match mark {
        "?" => !text[at + 1..].starts_with(|next: char| next.is_ascii_alphanumeric()),
        ";" => text[..at].ends_with(|last| ('\u{370}'..='\u{3ff}').contains(&last)),
        "。" => text[..at].ends_with('か'),
        _ => true,
    };
    text.match_indices(['?', '？', '¿', '؟', '՞', '፧', '\u{37e}', ';', '。']).any(ends_a_question)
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

/// About how many tokens a model makes of `text`: one for four bytes of ASCII, and one for any other character.
pub fn tokens(text: &str) -> u64 {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
}

/// SHA-256 in hex: names content that must be told apart, such as agent versions.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// `text` as a JSON string. The bytes are those that serde_json writes, at several times its speed.
pub fn json_string(mut text: &str) -> String {
    let mut json = String::with_capacity(text.len() + text.len() / 8 + 8);
    json.push('"');
    loop {
        let (plain, rest) = text.split_at(unescaped_length(text.as_bytes()));
        json.push_str(plain);
        match rest.bytes().next() {
            None => return json + "\"",
            Some(b'"') => json.push_str(r#"\""#),
            Some(b'\\') => json.push_str(r"\\"),
            Some(b'\n') => json.push_str(r"\n"),
            Some(b'\r') => json.push_str(r"\r"),
            Some(b'\t') => json.push_str(r"\t"),
            Some(0x08) => json.push_str(r"\b"),
            Some(0x0c) => json.push_str(r"\f"),
            Some(control) => json.push_str(&format!(r"\u{control:04x}")),
        }
        text = &rest[1..];
    }
}

/// How many bytes at the start of `text` a JSON string holds as they are.
pub fn unescaped_length(text: &[u8]) -> usize {
    // Without branches, a whole block is compared in a few vector instructions.
    let needs_escape = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    let (blocks, rest) = text.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let mut marks = *block;
        for mark in &mut marks {
            *mark = if needs_escape(*mark) { 0xff } else { 0 };
        }
        let found = u128::from_le_bytes(marks);
        if found != 0 {
            return index * 16 + found.trailing_zeros() as usize / 8;
        }
    }
    blocks.len() * 16 + rest.iter().take_while(|byte| !needs_escape(**byte)).count()
}

/// Makes JSON readable that holds half of a UTF-16 pair, such as a lone `\ud83d`. Each half becomes U+FFFD.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    replace_lone_surrogates(json, |_, _| char::REPLACEMENT_CHARACTER.into())
}

/// [`mend_surrogates`] for the JSON events of one stream, in which a pair may be split over two events.
#[derive(Default)]
pub struct SurrogateJoiner {
    /// The first half that last ended a string. It is left out there, and put before the second half.
    first_half: Option<u16>,
}

impl SurrogateJoiner {
    pub fn mend<'a>(&mut self, event: &'a str) -> Cow<'a, str> {
        // One event may carry the same text in two fields.
        let waiting = self.first_half;
        let mut ends_in_half = None;
        let mended = replace_lone_surrogates(event, |place, half| {
            if FIRST_HALVES.contains(&half) && event[place.end..].starts_with('"') {
                ends_in_half = Some(half);
                return String::new();
            }
            match waiting.filter(|_| SECOND_HALVES.contains(&half) && event[..place.start].ends_with('"')) {
                Some(first) => {
                    self.first_half = None;
                    String::from_utf16_lossy(&[first, half])
                }
                None => char::REPLACEMENT_CHARACTER.into(),
            }
        });
        self.first_half = ends_in_half.or(self.first_half);
        mended
    }
}

const FIRST_HALVES: Range<u16> = 0xd800..0xdc00;
const SECOND_HALVES: Range<u16> = 0xdc00..0xe000;

/// `replacement` is given the place of each escape that lacks its other half, and its value.
fn replace_lone_surrogates(json: &str, mut replacement: impl FnMut(Range<usize>, u16) -> String) -> Cow<'_, str> {
    const LENGTH: usize = r"\ud83d".len();
    let unit_at = |at: usize| u16::from_str_radix(json.get(at..at + LENGTH)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut copied, mut read) = (String::new(), 0, 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < read {
            continue;
        }
        read = at + 2;
        let Some(half) = unit_at(at).filter(|unit| (FIRST_HALVES.start..SECOND_HALVES.end).contains(unit)) else {
            continue;
        };
        if FIRST_HALVES.contains(&half) && unit_at(at + LENGTH).is_some_and(|next| SECOND_HALVES.contains(&next)) {
            read = at + 2 * LENGTH;
        } else {
            mended += &json[copied..at];
            copied = at + LENGTH;
            mended += &replacement(at..copied, half);
        }
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(mended + &json[copied..]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_become_visible_text() {
        assert_eq!(printable("a\x1b[2Jb\r\n\u{9b}\u{202e}c"), "a␛[2Jb\n\u{fffd}c");
    }

    #[test]
    fn commands_are_disarmed_however_the_output_is_split() {
        let said = "::error::a\n \u{a0}::b x::y\n## [c] ##[d] ###vso[e] é\n".repeat(2000);
        let mut out = Inert::new(Vec::new(), Notation::Text);
        said.as_bytes().chunks(7).for_each(|piece| out.write_all(piece).unwrap());
        out.flush().unwrap();
        assert!(out.out == ": :error::a\n \u{a0}: :b x::y\n## [c] ## [d] ###vso [e] é\n".repeat(2000).as_bytes());
    }

    #[test]
    fn json_strings_are_those_of_serde_json() {
        for character in ('\0'..='\u{ff}').chain(['\u{2028}', '🙂']) {
            for place in 0..40 {
                let text = format!("{}{character}!é{character}{character}#] ", "a".repeat(place));
                assert_eq!(json_string(&text), serde_json::to_string(&text).unwrap());
            }
        }
    }

    #[test]
    fn only_lone_surrogates_are_mended() {
        let json = r#""\ud83d \ud83d\uD83D\ude00 \ude00 \\ud83d \u00e9\n\ud83d""#;
        assert_eq!(serde_json::from_str::<String>(&mend_surrogates(json)).unwrap(), "� �😀 � \\ud83d é\n�");
        assert_eq!(mend_surrogates(r"\ud8é \"), r"\ud8é \");
    }

    #[test]
    fn a_pair_is_joined_across_events() {
        let mut joiner = SurrogateJoiner::default();
        let events = [r#""a\ud83d""#, r#""""#, r#""\ude00\ud83d""#, r#""\ude01b""#, r#""\ude02""#];
        let read = events.map(|event| serde_json::from_str::<String>(&joiner.mend(event)).unwrap());
        assert_eq!(read.concat(), "a😀😁b�");
    }

    #[test]
    fn excerpts_fit_their_limit() {
        assert_eq!(excerpt("one\n  two", 7), "one two");
        assert_eq!(excerpt("one two three", 7), "one tw…");
    }
}
