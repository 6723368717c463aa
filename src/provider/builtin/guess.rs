//! Notices when the model makes up a required argument, so that it can ask for it instead.
//!
//! Either sign alone would mislead. A value that the prompt lacks may be known ("Nairobi", for the capital of Kenya),
//! and a value that the model hesitates over may be one of several good summaries. A made-up value shows both.

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use super::template::Prompt;
use crate::transcript::ToolCall;

/// The model hesitates if it gives this much probability to other openings that the prompt lacks too.
const DOUBT: f32 = 0.15;

pub struct Guesses {
    /// In lower case.
    prompt: String,
    /// Where each string that the model hesitated over starts in the markup of its calls.
    doubted: Vec<usize>,
}

impl Guesses {
    pub fn new(prompt: &Prompt) -> Self {
        Self { prompt: prompt.to_string().to_lowercase(), doubted: Vec::new() }
    }

    /// Weighs the tokens, each with its logit, that could begin the string at `start`.
    pub fn weigh(&mut self, start: usize, mut openings: Vec<(&[u8], f32)>) {
        let Some(best) = openings.iter().map(|&(_, logit)| logit).reduce(f32::max) else { return };
        // Searching the prompt for every token would take longer than writing one.
        openings.retain(|&(_, logit)| best - logit < 8.0);
        let weight = |&(_, logit): &(&[u8], f32)| (logit - best).exp();
        let strange =
            openings.iter().filter(|&&(bytes, logit)| logit < best && self.lacks(&String::from_utf8_lossy(bytes)));
        if strange.map(weight).sum::<f32>() > DOUBT * openings.iter().map(weight).sum::<f32>() {
            self.doubted.push(start);
        }
    }

    /// The name of a made-up argument among the `calls` that were read from `markup`.
    pub fn find(&self, markup: &str, calls: &[ToolCall], tools: &[(String, Value)]) -> Option<String> {
        let string_at =
            |start: &usize| serde_json::Deserializer::from_str(&markup[start - 1..]).into_iter().next()?.ok();
        let guesses: Vec<String> =
            self.doubted.iter().filter_map(string_at).filter(|it: &String| self.lacks(it)).collect();
        calls.iter().find_map(|call| {
            let (_, schema) = tools.iter().find(|(name, _)| *name == call.name)?;
            let mut required = schema["required"].as_array()?.iter().filter_map(Value::as_str);
            required.find(|name| guesses.iter().any(|guess| call.args[name] == **guess)).map(String::from)
        })
    }

    /// Whether `text` has words, of which none is in the prompt.
    fn lacks(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        text.unicode_words().next().is_some() && !text.unicode_words().any(|word| self.prompt.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::builtin::template::Piece;

    /// Whether `value` is taken for a guess, when the model thought `rival` nearly as likely.
    fn is_guess(said: &str, argument: &str, value: &str, rival: Option<&str>) -> bool {
        let mut guesses = Guesses::new(&Prompt { pieces: vec![Piece::Text(said.into())] });
        let args = json!({argument: value}).to_string();
        let openings = [(value.as_bytes(), 0.0)].into_iter().chain(rival.map(|rival| (rival.as_bytes(), -1.0)));
        guesses.weigh(args.find(value).unwrap(), openings.collect());
        let tools = [("forecast".into(), json!({"required": ["city"]}))];
        guesses.find(&args, &[ToolCall::from_text("", "forecast", &args)], &tools).is_some()
    }

    #[test]
    fn a_guess_is_required_absent_from_the_prompt_and_hesitated_over() {
        assert!(is_guess("Will it rain?", "city", "New York", Some("London")));
        assert!(!is_guess("Will it rain?", "region", "New York", Some("London")));
        assert!(!is_guess("Will it rain in YORK?", "city", "New York", Some("London")));
        assert!(!is_guess("Will it rain in NYC?", "city", "New York", Some("NY")));
        assert!(!is_guess("Will it rain in the capital of Kenya?", "city", "Nairobi", None));
        assert!(!is_guess("北京会下雨吗", "city", "北京市", Some("Beijing")));
    }
}
