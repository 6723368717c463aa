//! The rules of a prompt: its sentences and list items, found by code.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Where it starts and ends, from 1.
    pub line: usize,
    pub last_line: usize,
    /// Its bytes in the prompt, with a list item's bullet or number.
    pub span: Range<usize>,
    /// On one line, and without the bullet.
    pub text: String,
}

/// Headings, tags and lines that only lead into a list are no rules.
pub fn rules_of(prompt: &str) -> Vec<Rule> {
    let (mut rules, mut line, mut counted) = (Vec::new(), 1, 0);
    for block in blocks(prompt) {
        let spans = match after_bullet(&prompt[block.clone()]) {
            Some(_) => vec![block],
            None => sentences(prompt, block),
        };
        for span in spans {
            let written = &prompt[span.clone()];
            let text = after_bullet(written).unwrap_or(written).split_whitespace().collect::<Vec<_>>().join(" ");
            line += prompt[counted..span.start].matches('\n').count();
            counted = span.start;
            if text.contains(char::is_alphanumeric) && !text.trim_end_matches(['*', '_']).ends_with([':', '：']) {
                rules.push(Rule { line, last_line: line + written.matches('\n').count(), span, text });
            }
        }
    }
    rules
}

/// Gives each rule of a rendered template the place of the written rule that it most likely came from.
pub(super) fn traced_to(rendered: Vec<Rule>, written: &[Rule], fill: impl Fn(&str) -> String) -> Vec<Rule> {
    let filled: Vec<String> = written.iter().map(|rule| fill(&rule.text)).collect();
    let trace = |rule: Rule| {
        let likeness = |at: &usize| (strsim::sorensen_dice(&filled[*at], &rule.text) * 1000.0) as u32;
        let source =
            filled.iter().position(|text| *text == rule.text).or_else(|| (0..filled.len()).max_by_key(likeness));
        source.map_or(rule.clone(), |at| Rule { text: rule.text, ..written[at].clone() })
    };
    rendered.into_iter().map(trace).collect()
}

#[derive(Clone, Copy)]
pub enum Rewrite<'a> {
    Remove,
    Replace(&'a str),
    /// Puts another rule after it, in the same style.
    Follow(&'a str),
}

/// `prompt` with some of its own rules rewritten, each at most once. All else stays as it is.
pub fn rewritten<'a>(prompt: &str, rewrites: impl IntoIterator<Item = (&'a Rule, Rewrite<'a>)>) -> String {
    let (mut text, mut rewrites) = (prompt.to_owned(), Vec::from_iter(rewrites));
    rewrites.sort_by_key(|(rule, _)| std::cmp::Reverse(rule.span.start));
    for (Rule { span, .. }, rewrite) in rewrites {
        let written = &prompt[span.clone()];
        let bullet = after_bullet(written).map_or("", |words| &written[..written.len() - words.len()]);
        let start = text[..span.start].rfind('\n').map_or(0, |feed| feed + 1);
        let end = text[span.end..].find('\n').map_or(text.len(), |feed| span.end + feed + 1);
        let (opens_line, ends_line) =
            (text[start..span.start].trim().is_empty(), text[span.end..end].trim().is_empty());
        let is_numbered = |text: &str| text.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let (place, new) = match rewrite {
            Rewrite::Remove if opens_line && ends_line => (start..end, String::new()),
            Rewrite::Remove if ends_line => (text[..span.start].trim_end().len()..span.end, String::new()),
            Rewrite::Remove => (span.start..text.len() - text[span.end..].trim_start().len(), String::new()),
            Rewrite::Replace(words) => (span.clone(), format!("{bullet}{words}")),
            // In the middle of a numbered list it joins the item, so that no other number has to change.
            Rewrite::Follow(words)
                if opens_line && ends_line && !(is_numbered(bullet) && is_numbered(&prompt[span.end..])) =>
            {
                let digits = bullet.trim_end_matches(|c: char| !c.is_ascii_digit());
                let bullet = digits.parse().map_or(bullet.into(), |number: u32| {
                    bullet.replacen(digits, &(u64::from(number) + 1).to_string(), 1)
                });
                (span.end..span.end, format!("\n{}{bullet}{words}", &text[start..span.start]))
            }
            Rewrite::Follow(words) => (span.end..span.end, format!(" {words}")),
        };
        text.replace_range(place, &new);
    }
    text
}

/// The smallest part of a prompt that an edit is narrowed to: a sentence, or a line that holds none.
pub struct Sentence {
    pub line: usize,
    /// The white space and any bullet or number between it and the one before.
    pub lead: String,
    pub written: String,
    /// On one line.
    pub text: String,
}

/// With the white space after the last, they are the whole prompt.
pub fn sentences_of(prompt: &str) -> Vec<Sentence> {
    let mut ends: Vec<usize> = Vec::new();
    let lines_between = |ends: &mut Vec<usize>, to: usize| {
        let mut start = ends.last().copied().unwrap_or(0);
        for line in prompt[start..to].split_inclusive('\n') {
            ends.extend((!line.trim().is_empty()).then_some(start + line.trim_end().len()));
            start += line.len();
        }
    };
    for block in blocks(prompt) {
        lines_between(&mut ends, block.start);
        let words = after_bullet(&prompt[block.clone()]).map_or(block.start, |rest| block.end - rest.len());
        ends.extend(
            sentences(prompt, words..block.end).into_iter().filter(|span| !span.is_empty()).map(|span| span.end),
        );
    }
    lines_between(&mut ends, prompt.len());
    let (mut start, mut lines) = (0, 1);
    let sentence = |end: usize| {
        let (whole, breaks) =
            (&prompt[std::mem::replace(&mut start, end)..end], |text: &str| text.matches('\n').count());
        let written = after_bullet(whole.trim_start()).unwrap_or(whole).trim_start();
        let lead = &whole[..whole.len() - written.len()];
        let line = lines + breaks(lead);
        lines += breaks(whole);
        Sentence {
            line,
            lead: lead.into(),
            written: written.into(),
            text: written.split_whitespace().collect::<Vec<_>>().join(" "),
        }
    };
    ends.into_iter().map(sentence).collect()
}

/// List items and paragraphs. People write a rule on each line as often as they wrap one, so a line goes on from the
/// one above only if it starts in lower case in the middle of a sentence, or is indented under an item.
fn blocks(prompt: &str) -> Vec<Range<usize>> {
    let prompt = &*super::syntax::wording_of(prompt);
    let (mut blocks, mut is_open, mut end) = (Vec::<Range<usize>>::new(), false, 0);
    for line in prompt.split_inclusive('\n') {
        end += line.len();
        let (start, words) = (end - line.trim_start().len(), line.trim());
        let is_heading = words.trim_start_matches('#').starts_with(' ') && words.starts_with('#');
        let is_tag = words.starts_with('<') && words.find('>') == Some(words.len() - 1);
        if words.is_empty() || is_heading || is_tag || words.starts_with("```") {
            is_open = false;
            continue;
        }
        let goes_on = |above: &&mut Range<usize>| {
            let above = &prompt[Range::clone(above)];
            let is_unfinished = !above.ends_with(['.', '!', '?', ':']);
            let is_indented = line.starts_with([' ', '\t']) && after_bullet(above).is_some();
            let is_wrapped = words.starts_with(char::is_lowercase) || above.ends_with(',');
            is_open && after_bullet(words).is_none() && (is_indented || (is_unfinished && is_wrapped))
        };
        match blocks.last_mut().filter(goes_on) {
            Some(above) => above.end = start + words.len(),
            None => blocks.push(start..start + words.len()),
        }
        is_open = true;
    }
    blocks
}

fn after_bullet(line: &str) -> Option<&str> {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[char] = if unnumbered.len() < line.len() { &['.', ')'] } else { &['-', '*', '+', '•'] };
    unnumbered.strip_prefix(marks)?.strip_prefix([' ', '\t'])
}

fn sentences(prompt: &str, block: Range<usize>) -> Vec<Range<usize>> {
    const ABBREVIATIONS: [&str; 10] = ["e.g.", "i.e.", "vs.", "Mr.", "Mrs.", "Ms.", "Dr.", "St.", "No.", "Prof."];
    let unwrapped = prompt[block.clone()].replace(['\n', '\r'], " ");
    let mut sentences: Vec<Range<usize>> = Vec::new();
    for (at, sentence) in unwrapped.split_sentence_bound_indices() {
        let span = block.start + at..block.start + at + sentence.trim_end().len();
        let is_cut = |before: &&mut Range<usize>| {
            prompt[Range::clone(before)]
                .rsplit([' ', '(', '\n'])
                .next()
                .is_some_and(|word| ABBREVIATIONS.contains(&word))
        };
        match sentences.last_mut().filter(is_cut) {
            Some(before) => before.end = span.end,
            None => sentences.push(span),
        }
    }
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_and_list_items_are_rules() {
        let prompt = "# Role\nYou help Dr. Lee. Be kind, e.g. Say thanks, and\nbrief.\nNo emoji\nNo jokes\n\n<rules>\nAlways:\n\
                      - Ask first. Then act.\n  Twice.\n  * Nested\n2) 返品は30日以内。\n</rules>\n---\n丁寧に。短く。";
        let found: Vec<(usize, String)> = rules_of(prompt).into_iter().map(|rule| (rule.line, rule.text)).collect();
        let expected = [
            (2, "You help Dr. Lee."),
            (2, "Be kind, e.g. Say thanks, and brief."),
            (4, "No emoji"),
            (5, "No jokes"),
            (9, "Ask first. Then act. Twice."),
            (11, "Nested"),
            (12, "返品は30日以内。"),
            (15, "丁寧に。"),
            (15, "短く。"),
        ];
        assert_eq!(found, expected.map(|(line, text)| (line, text.to_owned())));
    }

    #[test]
    fn a_rewrite_keeps_bullets_and_neighbours() {
        let prompt = "Be kind. Be brief. Smile.\nRules:\n  - Ask\n    first.\n  - Act.\n";
        let rules = rules_of(prompt);
        let with =
            |rewrites: &[(usize, Rewrite)]| rewritten(prompt, rewrites.iter().map(|(at, it)| (&rules[*at], *it)));
        let numbered = rules_of("1. A.\n2. B.");
        assert_eq!(
            rewritten("1. A.\n2. B.", numbered.iter().map(|it| (it, Rewrite::Follow("Y.")))),
            "1. A. Y.\n2. B.\n3. Y."
        );
        let [gone, other, more] = [Rewrite::Remove, Rewrite::Replace("X."), Rewrite::Follow("Y.")];
        assert_eq!(with(&[(0, gone), (2, gone), (3, gone)]), "Be brief.\nRules:\n  - Act.\n");
        assert_eq!(with(&[(0, gone), (1, gone), (2, gone), (4, other)]), "Rules:\n  - Ask\n    first.\n  - X.\n");
        assert_eq!(
            with(&[(0, more), (3, other), (4, more)]),
            "Be kind. Y. Be brief. Smile.\nRules:\n  - X.\n  - Act.\n  - Y.\n"
        );
    }

    #[test]
    fn rules_are_in_order_and_never_overlap() {
        let pieces =
            ["\n", "\r\n", " ", "- ", "1. ", "# ", "<a>", "é", "Do", "it", ". ", ":", ",", "。", "\u{2028}", "\u{a0}"];
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let prompt: String = (0..30).map(|_| rng.choice(pieces).unwrap()).collect();
            let rules = rules_of(&prompt);
            assert!(rules.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start), "{prompt:?}");
            assert!(rewritten(&prompt, rules.iter().map(|rule| (rule, Rewrite::Remove))).len() <= prompt.len());
            assert!(rules.iter().all(|rule| rule.line == prompt[..rule.span.start].split('\n').count()), "{prompt:?}");
        }
    }
}
