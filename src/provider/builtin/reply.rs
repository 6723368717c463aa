//! Sorts the bytes that the model writes into words for the user and tool calls.

use anyhow::{Context, Result};
use encoding_rs::{Decoder, UTF_8};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::transcript::{Step, ToolCall};

/// A JSON string of this many bytes is closed at the end of its sentence, rather than cut at its hard limit.
const LONG_STRING: usize = 200;

pub struct ReplyReader {
    decoder: Decoder,
    /// The tags that open a tool call. None where the model may not call.
    tags: &'static [&'static str],
    written: String,
    /// How much of `written` has been released as words.
    spoken: usize,
}

impl ReplyReader {
    pub fn new(tags: &'static [&'static str]) -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), tags, written: String::new(), spoken: 0 }
    }

    /// Returns the new words: whole characters that cannot turn out to be part of a tool call.
    pub fn push(&mut self, bytes: &[u8]) -> &str {
        self.written.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut self.written, false);
        let fresh = &self.written[self.spoken..];
        let opens_call =
            |&at: &usize| self.tags.iter().any(|tag| fresh[at..].starts_with(tag) || tag.starts_with(&fresh[at..]));
        let held = fresh.match_indices('<').map(|(at, _)| at).find(opens_call);
        let words = &fresh[..held.unwrap_or(fresh.len())];
        self.spoken += words.len();
        words
    }

    /// Returns what was held back in case it opened a call, now that the message has ended without one.
    pub fn release(&mut self) -> &str {
        let start = self.spoken;
        if self.call_markup().is_none() {
            self.spoken = self.written.len();
        }
        &self.written[start..self.spoken]
    }

    /// What follows the tag that opens a tool call, once there is one.
    pub fn call_markup(&self) -> Option<&str> {
        self.tags.iter().find_map(|tag| self.written[self.spoken..].strip_prefix(tag))
    }

    /// The length of the calls' markup, if it has just opened a string.
    pub fn string_start(&self) -> Option<usize> {
        self.call_markup().filter(|markup| open_string(markup) == Some("")).map(str::len)
    }

    /// For JSON: the string being written has just finished a sentence, and is long or repeats itself.
    pub fn rambles(&self) -> bool {
        let Some(string) = open_string(&self.written) else { return false };
        let Some(body) = string.strip_suffix(['.', '!', '?']) else { return false };
        let (earlier, sentence) = body.rsplit_once(['.', '!', '?']).unwrap_or(("", body));
        let sentence = sentence.trim();
        // A stop after a digit may be a decimal point.
        !body.ends_with(|c: char| c.is_ascii_digit())
            && (string.len() >= LONG_STRING || (sentence.contains(' ') && earlier.contains(sentence)))
    }

    /// A call that was cut short is dropped.
    pub fn finish(&self, length_cut: bool) -> Result<Step> {
        #[derive(Deserialize)]
        struct Written {
            name: String,
            arguments: Box<RawValue>,
        }
        let (mut markup, mut calls) = (self.call_markup().filter(|_| !length_cut).unwrap_or_default(), Vec::new());
        // Whichever template it follows, the markup between the calls holds no brace.
        while let Some(start) = markup.find('{') {
            let mut values = serde_json::Deserializer::from_str(&markup[start..]).into_iter();
            let written = values.next().and_then(Result::ok);
            let Written { name, arguments } =
                written.context("the built-in model wrote a tool call that cannot be read")?;
            calls.push(ToolCall::from_text("", name, arguments.get()));
            markup = &markup[start + values.byte_offset()..];
        }
        Ok(Step { text: self.written[..self.spoken].into(), calls, ..Step::default() })
    }
}

/// The contents of the string that the start of a JSON text ends in.
fn open_string(json: &str) -> Option<&str> {
    let (mut start, mut escaped) = (None, false);
    for (at, byte) in json.bytes().enumerate() {
        if byte == b'"' && !escaped {
            start = start.xor(Some(at + 1));
        }
        escaped = byte == b'\\' && !escaped;
    }
    start.map(|start| &json[start..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::builtin::Template;

    /// Feeds `text` in random pieces, and checks that what streamed is what the step says.
    fn written(text: &str, may_call: bool, length_cut: bool, seed: u64) -> Step {
        let (mut rng, mut rest) = (fastrand::Rng::with_seed(seed), text.as_bytes());
        let (mut reader, mut streamed) =
            (ReplyReader::new(if may_call { &["<tool_call"] } else { &[] }), String::new());
        while !rest.is_empty() {
            streamed += reader.push(rest.split_off(..rng.usize(1..=rest.len().min(6))).unwrap());
        }
        streamed += reader.release();
        let step = reader.finish(length_cut).unwrap();
        assert_eq!(streamed, step.text);
        step
    }

    #[test]
    fn words_and_calls_part_wherever_the_tokens_break() {
        let call = r#"Voilà 🙂 <<tool_call>[{"name": "a", "arguments": {"x": "<é>"}}, {"name": "b", "arguments": {}}]"#;
        for seed in 0..200 {
            let step = written(call, true, false, seed);
            assert_eq!(step.text, "Voilà 🙂 <");
            let calls: Vec<_> = step.calls.iter().map(|call| (call.name.as_str(), &call.args)).collect();
            assert_eq!(calls, [("a", &json!({"x": "<é>"})), ("b", &json!({}))]);
            assert_eq!(written("1 < 2 <tools> 日本 <tool", true, false, seed).text, "1 < 2 <tools> 日本 <tool");
            assert_eq!(written(call, false, false, seed).text, call);
        }
    }

    #[test]
    fn calls_in_tags_of_their_own_may_quote_the_tags() {
        let (first, second) =
            (r#"{"name": "a", "arguments": {"x": "}</tool_call>{"}}"#, r#"{"name": "b", "arguments": {}}"#);
        let step = written(
            &format!("<tool_call>\n{first}\n</tool_call>\n<tool_call>\n{second}\n</tool_call>"),
            true,
            false,
            0,
        );
        let calls: Vec<_> = step.calls.iter().map(|call| (call.name.as_str(), &call.args)).collect();
        assert_eq!(calls, [("a", &json!({"x": "}</tool_call>{"})), ("b", &json!({}))]);
    }

    #[test]
    fn smollm3_may_open_a_call_with_the_tag_of_its_list_of_tools() {
        let mut reader = ReplyReader::new(Template::SmolLm3.call_markup().tags);
        assert_eq!(reader.push(b"<tools>\n{\"name\": \"a\", \"arguments\": {}}\n</tool_call>"), "");
        assert_eq!(reader.finish(false).unwrap().calls[0].name, "a");
    }

    #[test]
    fn a_call_that_was_cut_short_is_neither_made_nor_spoken() {
        let step = written(r#"Wait.<tool_call>[{"name": "a", "argu"#, true, true, 0);
        assert_eq!((step.text.as_str(), step.calls.len()), ("Wait.", 0));
    }

    #[test]
    fn rambling_is_a_long_or_repeating_string_at_a_full_stop() {
        let rambles = |json: &str| {
            let mut reader = ReplyReader::new(&[]);
            reader.push(json.as_bytes());
            reader.rambles()
        };
        let long = "word ".repeat(50);
        assert!(rambles(r#"{"a": "Say \"hi\". I am here. I am here."#));
        assert!(rambles(&format!(r#"{{"a": "{long}end."#)));
        assert!(!rambles(r#"{"a": "Hello there. I am here."#));
        assert!(!rambles(&format!(r#"{{"a": "{long}costs 4."#)));
        assert!(!rambles(&format!(r#"{{"a": "{long}", "b": "Short."#)));
    }
}
