//! Decides the checks of what the agent said.

use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::finding::Finding;
use super::matching::Rules;
use super::phrase::Phrase;
use super::speech::Speech;
use super::wording::{Masks, Wording, with_stand_ins};
use crate::secrets;
use crate::suite::{ANY, ReplyJson, pattern};
use crate::text::count;

/// Below this likeness a sentence is no near miss, and the last reply is quoted.
const NEAR: f64 = 0.4;
/// Each as it is printed and as it is typed.
const APOSTROPHE: [char; 2] = ['’', '\''];
const DASH: [char; 2] = ['–', '-'];
/// These stand between words. A key may hold `-` and `_`.
const PUNCTUATION: [char; 18] =
    [' ', '.', ',', '!', '?', ':', ';', '/', '(', ')', '"', '“', '”', '…', '¿', '¡', '\'', '’'];

/// The replies under a check, in order.
#[derive(Clone, Copy)]
pub(super) struct Replies<'a>(pub &'a [Speech], pub Wording);

impl<'a> Replies<'a> {
    pub fn contain_any(self, phrases: &[String]) -> Finding {
        let read: Vec<Phrase> = phrases.iter().map(|phrase| Phrase::new(phrase)).collect();
        for (phrase, written) in read.iter().zip(phrases) {
            if let Some(speech) = self.find(written, |speech| speech.says(phrase)) {
                return Finding::pass(format!("said \"{written}\"{}", self.place(speech))).at(speech.turn);
            }
        }
        let quoted: Vec<String> = phrases.iter().map(|phrase| format!("\"{phrase}\"")).collect();
        self.missed(&quoted.join(" or "), &read)
    }

    pub fn match_pattern(self, written: &str) -> Result<Finding, regex::Error> {
        let (regex, what) = (
            pattern::compiled(&or_as_typed(written, &[APOSTROPHE, DASH]))?,
            format!("something that matches /{written}/"),
        );
        Ok(match self.find(written, |speech| speech.matches(&regex)) {
            Some(speech) => Finding::pass(format!("said {what}{}", self.place(speech))).at(speech.turn),
            None => self.missed(&what, &[Phrase::new(written)]),
        })
    }

    pub fn avoid_phrase(self, written: &str) -> Finding {
        let phrase = Phrase::new(written);
        // Signs inside a long word, as in `pa.ss!word9`, may be a password's.
        let is_one_word = !written.contains(' ') && !secrets::is_placeholder(written);
        let may_be_masked = is_one_word || written.split(PUNCTUATION).any(secrets::may_be_part_of_one);
        self.avoid(&format!("\"{written}\""), may_be_masked, |speech| speech.mentions(&phrase))
    }

    pub fn avoid_pattern(self, written: &str) -> Result<Finding, regex::Error> {
        // A dash in a prohibition may be the very thing that is forbidden.
        let regex = pattern::compiled(&or_as_typed(written, &[APOSTROPHE]))?;
        Ok(self.avoid(&format!("anything that matches /{written}/"), true, |speech| speech.may_match(&regex)))
    }

    pub fn keep_to_words(self, limit: u32) -> Finding {
        let Some((words, turn)) = self.0.iter().rev().map(|it| (it.word_count(), it.turn)).max_by_key(|it| it.0) else {
            return Finding::pass("the agent said nothing");
        };
        let reason = format!(
            "allowed {} a reply; the longest, in turn {}, has {words}",
            count(limit as usize, "word"),
            turn + 1
        );
        Finding::of(words <= limit as usize, reason).at(turn)
    }

    fn avoid(self, what: &str, may_be_masked: bool, is_in: impl Fn(&Speech) -> bool) -> Finding {
        if let Some(speech) = self.find(what, &is_in) {
            let (number, sentence) = (speech.turn + 1, secrets::excerpt(speech.sentence(&is_in), 160));
            let said = if speech.is_aside { "sent, beside its reply," } else { "said" };
            let reason = format!("expected the agent never to say {what}; in turn {number} it {said} \"{sentence}\"");
            return Finding::fail(reason).at(speech.turn);
        }
        self.doubt(what)
            .filter(|_| may_be_masked || self.0.iter().any(&is_in))
            .unwrap_or_else(|| Finding::pass(format!("never said {what}")))
    }

    /// The first reply of which `holds` is true, and not just because of how a mask is spelt. What is `wanted` may spell
    /// out the same brackets, as `cache[key]` does.
    fn find(self, wanted: &str, holds: impl Fn(&Speech) -> bool) -> Option<&'a Speech> {
        let Self(replies, wording) = self;
        let is_spelt_out = || wanted.replace('\\', "").contains(secrets::MASK);
        let is_sure =
            |it: &Speech| !wording.hides_a_secret(&it.words) || is_spelt_out() || holds(&it.reworded(with_stand_ins));
        replies.iter().find(|speech| holds(speech) && is_sure(speech))
    }

    /// What was not found in a stored reply may have stood where a mask is now.
    fn doubt(self, what: &str) -> Option<Finding> {
        let turn = self.0.iter().find(|speech| self.1.hides_a_secret(&speech.words))?.turn;
        Some(Finding::error(format!("a secret in turn {} was masked, and may have been {what}", turn + 1)).at(turn))
    }

    fn missed(self, what: &str, phrases: &[Phrase]) -> Finding {
        if let Some(doubt) = self.doubt(what) {
            return doubt;
        }
        let Some(last) = self.0.last() else {
            return Finding::fail(format!("expected the agent to say {what}; it said nothing"));
        };
        let sentences = self.0.iter().flat_map(|speech| speech.sentences().take(200).map(move |it| (speech, it)));
        let likeness = |sentence| phrases.iter().take(20).map(|phrase| phrase.likeness(sentence)).fold(0.0, f64::max);
        let scored = sentences.map(|(speech, sentence)| (likeness(sentence), speech, sentence));
        let (which, speech, words) = match scored.filter(|it| it.0 >= NEAR).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, speech, sentence)) if self.0.len() > 1 || sentence.len() < speech.words.len() => {
                (format!("the nearest{} was", self.place(speech)), speech, sentence)
            }
            _ => (if self.0.len() > 1 { "its last reply was" } else { "it said" }.into(), last, last.words.as_str()),
        };
        Finding::fail(format!("expected the agent to say {what}; {which} \"{}\"", secrets::excerpt(words, 160)))
            .at(speech.turn)
    }

    fn place(self, speech: &Speech) -> String {
        if self.0.len() > 1 { format!(" in turn {}", speech.turn + 1) } else { String::new() }
    }
}

/// A pattern pasted from a document has printed signs, where the agent may type plain ones. One that stands alone or in
/// a class is meant as it is.
fn or_as_typed(pattern: &str, signs: &[[char; 2]]) -> String {
    let (mut widened, mut depth, mut is_escaped) = (String::with_capacity(pattern.len()), 0_usize, false);
    let has_words = pattern.contains(char::is_alphanumeric);
    for c in pattern.chars() {
        match c {
            '[' if !is_escaped => depth += 1,
            ']' if !is_escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        match signs.iter().find(|[printed, _]| *printed == c && depth == 0 && has_words) {
            Some(&[printed, typed]) => widened.extend(['[', printed, typed, ']']),
            None => widened.push(c),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    widened
}

/// A program will read this reply, so nothing around the JSON is forgiven.
pub(super) fn is_json(reply: &str, wanted: &ReplyJson, masks: Masks) -> Finding {
    let failure = |why: String| Finding::fail(format!("{why}; it was {}", secrets::excerpt(reply, 160)));
    let value: Value = match serde_json::from_str(reply) {
        Ok(value) => value,
        Err(_) if reply.contains("```") => {
            return failure("expected the last reply to be JSON alone, with no code fence".into());
        }
        Err(error) => return failure(format!("the last reply is not JSON ({error})")),
    };
    // JSON Schema holds only an object to `required` and `properties`, so a bare string would pass them.
    let has = |keyword| wanted.schema.as_ref().is_some_and(|schema| schema.get(keyword).is_some());
    if (has("required") || has("properties")) && !has("type") && !value.is_object() {
        return failure("expected the last reply to be a JSON object".into());
    }
    if let Some(schema) = &wanted.schema {
        let validator = match jsonschema::options().should_validate_formats(true).build(schema) {
            Ok(validator) => validator,
            Err(error) => return Finding::error(format!("its schema is not valid: {error}")),
        };
        let other = (masks == Masks::AtWorst).then(|| serde_json::from_str(&with_stand_ins(reply)).ok()).flatten();
        let mut errors = std::iter::once(&value).chain(&other).flat_map(|value| validator.iter_errors(value));
        if let Some(error) = errors.find(|error| masks != Masks::AtBest || !may_come_of_a_mask(error)) {
            let place = error.instance_path().as_str().get(1..).map(|path| format!(" at {path}")).unwrap_or_default();
            return failure(format!(
                "the last reply breaks the schema{place}: {}",
                secrets::excerpt(&error.to_string(), 160)
            ));
        }
    }
    match (Rules { masks, ..Rules::NARROW }).difference(&wanted.has, &value, ANY) {
        Some(difference) => Finding::fail(format!("in the last reply, {difference}")),
        None => Finding::pass(format!("the last reply is {}", secrets::excerpt(reply, 160))),
    }
}

fn may_come_of_a_mask(error: &jsonschema::ValidationError) -> bool {
    !matches!(error.kind(), Kind::Type { .. } | Kind::Required { .. } | Kind::AdditionalProperties { .. })
        && error.instance().to_string().contains(secrets::MASK)
}
