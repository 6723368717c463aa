//! Tells the reasoning that a model writes between tags from what it says to the user.
//!
//! A block that starts the reply is reasoning even if it is never closed. A later one counts only when it is closed
//! and not in Markdown code, so that a mention of a tag hides nothing from the checks.

/// Each opening tag with its closing one. They match in any case.
const TAGS: [Tags; 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
];

type Tags = (&'static str, &'static str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    Speech(&'a str),
    Reasoning(&'a str),
}

/// The speech and the reasoning in a whole text.
pub fn separate(text: &str) -> (String, String) {
    let (mut speech, mut reasoning) = (String::new(), String::new());
    let mut keep = |piece: Piece<'_>| match piece {
        Piece::Speech(words) => speech.push_str(words),
        Piece::Reasoning(words) => reasoning.push_str(words),
    };
    let mut separator = Separator::default();
    separator.push(text, &mut keep);
    separator.finish(&mut keep);
    separate_unopened(speech, reasoning)
}

/// Applies what only a whole reply shows: when the chat template opened the block, the reply holds just its end.
pub fn separate_unopened(speech: String, reasoning: String) -> (String, String) {
    let (open, close) = TAGS[0];
    // A mere mention of the tag does not start or end a line.
    if reasoning.is_empty()
        && let Some((thought, rest)) = speech.split_once(close)
        && (rest.starts_with('\n') || thought.ends_with('\n'))
        && !thought.contains(open)
    {
        return (rest.trim_start().into(), thought.trim().into());
    }
    (speech, reasoning.trim().into())
}

/// Separates a stream, with the same result however the text is cut into pieces.
#[derive(Default)]
pub struct Separator {
    /// What cannot be placed yet.
    held: String,
    block: Option<Block>,
    last_spoken: Option<char>,
    is_in_code: bool,
    has_reasoned: bool,
    /// A block has just ended, and the space after it would double the space before it.
    skips_space: bool,
}

struct Block {
    close: &'static str,
    /// How many bytes of its opening tag are held, in case it is never closed and so was speech.
    tag_held: usize,
    /// How many held bytes are known not to start its closing tag.
    searched: usize,
}

impl Separator {
    pub fn push(&mut self, piece: &str, emit: &mut impl FnMut(Piece<'_>)) {
        let mut held = std::mem::take(&mut self.held);
        // Most pieces find nothing held and leave nothing, so they need no copy.
        let is_joined = !held.is_empty();
        if is_joined {
            held.push_str(piece);
        }
        let mut rest = if is_joined { held.as_str() } else { piece };
        loop {
            let was_in_block = self.block.is_some();
            rest = if was_in_block { self.read_block(rest, emit) } else { self.read_speech(rest, emit) };
            if self.block.is_some() == was_in_block {
                break;
            }
        }
        if is_joined {
            held.drain(..held.len() - rest.len());
        } else {
            held = rest.into();
        }
        self.held = held;
    }

    /// Lets go of whatever is held.
    pub fn finish(self, emit: &mut impl FnMut(Piece<'_>)) {
        let is_reasoning = self.block.is_some_and(|block| block.tag_held == 0);
        emit(if is_reasoning { Piece::Reasoning(&self.held) } else { Piece::Speech(&self.held) });
    }

    /// Reads up to the next block, and returns what is left.
    fn read_speech<'a>(&mut self, mut text: &'a str, emit: &mut impl FnMut(Piece<'_>)) -> &'a str {
        if self.skips_space {
            text = text.trim_start();
            self.skips_space = text.is_empty();
        }
        let may_open = |&at: &usize| {
            self.is_in_code ^= text[at..].starts_with('`');
            !self.is_in_code && TAGS.iter().any(|(open, _)| may_start_with(&text[at..], open))
        };
        let end = memchr::memchr2_iter(b'<', b'`', text.as_bytes()).find(may_open).unwrap_or(text.len());
        let (words, rest) = text.split_at(end);
        let is_at_start = self.last_spoken.is_none() && words.trim().is_empty();
        if !is_at_start && !words.is_empty() {
            emit(Piece::Speech(words));
            self.last_spoken = words.chars().next_back();
        }
        let Some(&(open, close)) = TAGS.iter().find(|(open, _)| starts_with(rest, open)) else {
            return if is_at_start { text } else { rest };
        };
        self.block = Some(Block { close, tag_held: if is_at_start { 0 } else { open.len() }, searched: 0 });
        if std::mem::replace(&mut self.has_reasoned, true) {
            emit(Piece::Reasoning("\n\n"));
        }
        if is_at_start { &rest[open.len()..] } else { rest }
    }

    /// Reads up to the end of the block, and returns what is left.
    fn read_block<'a>(&mut self, text: &'a str, emit: &mut impl FnMut(Piece<'_>)) -> &'a str {
        let Some(block) = &mut self.block else { return text };
        let mut tags = text[block.searched..].match_indices('<').map(|(at, _)| block.searched + at);
        let end = tags.find(|&at| may_start_with(&text[at..], block.close)).unwrap_or(text.len());
        if starts_with(&text[end..], block.close) {
            emit(Piece::Reasoning(&text[block.tag_held..end]));
            let rest = &text[end + block.close.len()..];
            self.block = None;
            self.skips_space = self.last_spoken.is_none_or(char::is_whitespace);
            rest
        } else if block.tag_held == 0 {
            emit(Piece::Reasoning(&text[..end]));
            &text[end..]
        } else {
            block.searched = end;
            text
        }
    }
}

fn starts_with(text: &str, tag: &str) -> bool {
    text.len() >= tag.len() && may_start_with(text, tag)
}

/// Whether `text` starts with `tag`, or ends before that can be told.
fn may_start_with(text: &str, tag: &str) -> bool {
    text.bytes().zip(tag.bytes()).all(|(written, wanted)| written.eq_ignore_ascii_case(&wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(&str, &str, &str); 12] = [
        ("<reasoning>We</reasoning><reasoning>greet</reasoning>Hi.", "Hi.", "We\n\ngreet"),
        ("\n<think>a < b </thin> c</think>\n\nNo <think> here.", "No <think> here.", "a < b </thin> c"),
        ("<thinking>Refund?</thinking>Sí.", "Sí.", "Refund?"),
        ("<Thought>One</THOUGHT> <think>two</think> Yes.", "Yes.", "One\n\ntwo"),
        ("Wait.\n<thinking>Hmm</thinking>\nDone.", "Wait.\nDone.", "Hmm"),
        ("Wait.<thought>Hmm</thought> Done.", "Wait. Done.", "Hmm"),
        ("<thinking>Not </think> yet</thinking>Now.", "Now.", "Not </think> yet"),
        ("<thinking>Cut sho", "", "Cut sho"),
        ("Write `<think>` and `</think>`.", "Write `<think>` and `</think>`.", ""),
        (" <thinker>1 < 2</thinker> <thou", " <thinker>1 < 2</thinker> <thou", ""),
        ("Hmm.\n</think>\n\nYes.", "Yes.", "Hmm."),
        ("It ends with </think>, always.", "It ends with </think>, always.", ""),
    ];

    #[test]
    fn blocks_are_reasoning_and_mentions_are_speech() {
        for (text, speech, reasoning) in CASES {
            assert_eq!(separate(text), (speech.into(), reasoning.into()), "{text:?}");
        }
    }

    #[test]
    fn a_stream_separates_as_its_whole_text_does() {
        for (text, ..) in CASES {
            let characters: Vec<char> = text.chars().collect();
            for size in 1..characters.len() {
                let (mut speech, mut reasoning) = (String::new(), String::new());
                let mut keep = |piece: Piece<'_>| match piece {
                    Piece::Speech(words) => speech.push_str(words),
                    Piece::Reasoning(words) => reasoning.push_str(words),
                };
                let mut separator = Separator::default();
                characters.chunks(size).for_each(|piece| separator.push(&String::from_iter(piece), &mut keep));
                separator.finish(&mut keep);
                assert_eq!(separate_unopened(speech, reasoning), separate(text), "{text:?} in pieces of {size}");
            }
        }
    }
}
