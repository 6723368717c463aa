//! The block between two `---` lines with which a prompt may start, and the credentials in it.

use std::borrow::Cow;
use std::path::Path;

use regex::{Captures, Regex};

use super::masking::masking;
use super::tree::{self, Node};
use super::value::plain_data;
use crate::secrets::{self, MASK, Typed};

/// The keys that Prompty, Dotprompt and site generators write. Rules such as `Tone: formal` are YAML as well.
const SETTINGS: &str = "name title description author authors version date tags metadata model provider config \
    parameters params temperature max_tokens api_key input inputs output outputs sample template tools $schema";

pub(super) struct Block<'t> {
    /// The prompt down to the end of the second `---` line.
    pub whole: &'t str,
    inside: &'t str,
}

pub(super) fn opens(text: &str) -> bool {
    text.trim_start().lines().next().is_some_and(|line| line.trim_end() == "---")
}

impl<'t> Block<'t> {
    pub fn of(text: &'t str) -> Option<Self> {
        let (_, rest) = Some(text).filter(|text| opens(text))?.trim_start().split_once('\n')?;
        let mut length = 0;
        for line in rest.split_inclusive('\n') {
            if line.trim_end() == "---" {
                let whole = &text[..text.len() - rest.len() + length + line.len()];
                return Some(Self { whole, inside: &rest[..length] });
            }
            length += line.len();
        }
        None
    }

    /// Fails with the line at fault, counted from the first `---`.
    pub fn yaml(&self) -> Result<Node<'t>, usize> {
        let root = tree::parse(Path::new(""), self.inside).map_err(|problem| problem.line + 1)?;
        if root.is_map() || root.is_null() { Ok(root) } else { Err(2) }
    }

    /// Otherwise it is a part of the prompt's wording.
    pub fn holds_settings(&self) -> bool {
        self.yaml().is_ok_and(|root| {
            let has_a_key = || self.inside.contains(MASK) || !self.credentials().is_empty();
            root.is_null() || root.entries().iter().any(|[key, _]| is_setting(key)) || has_a_key()
        })
    }

    /// A key that stands among settings and may be a rule.
    pub fn stray_key(&self) -> Option<String> {
        let root = self.yaml().ok().filter(|_| self.holds_settings())?;
        root.entries().iter().find(|[key, _]| !is_setting(key)).map(|[key, _]| key.name().into())
    }

    /// The longest come first, since one may be a part of another.
    pub fn credentials(&self) -> Vec<String> {
        let (mut typed, root) = (Typed::default(), self.yaml().ok());
        if let Some(root) = &root {
            typed.field("", &plain_data(root));
        }
        for line in self.inside.lines() {
            typed.words(if root.is_some() { line.split_once('#').unwrap_or_default().1 } else { line });
        }
        let words = self.inside.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        let all = typed.found.iter().map(|it| it.trim()).chain(words.filter(|word| secrets::is_unmistakable(word)));
        // YAML reads a mask as a list of one word, and Prompty writes `${env:NAME}` for a key that is elsewhere.
        let is_typed = |it: &&str| !MASK.contains(it) && !it.starts_with("${") && !it.contains("{{");
        let mut found: Vec<String> = all.filter(is_typed).map(Into::into).collect();
        found.sort_by_key(|it| std::cmp::Reverse(it.len()));
        found
    }
}

fn is_setting(key: &Node) -> bool {
    SETTINGS.split(' ').any(|name| name == key.name())
}

/// `prompt` with a mask for each credential of its block.
pub(super) fn masked(prompt: &str) -> Cow<'_, str> {
    let Some(block) = Block::of(prompt) else { return prompt.into() };
    let (found, mut shown) = (block.credentials(), block.whole.to_owned());
    if found.is_empty() {
        return prompt.into();
    }
    for credential in &found {
        // A short password may also be a part of a word, or a key's name.
        let pattern = Regex::new(&format!(r"(\w*?){}(\w*:?)", regex::escape(credential)));
        shown = match pattern.ok().filter(|_| secrets::is_placeholder(credential)) {
            Some(pattern) => {
                let hide = |it: &Captures| if it[0] == **credential { MASK.into() } else { it[0].to_owned() };
                pattern.replace_all(&shown, hide).into()
            }
            None => shown.replace(credential, MASK),
        };
    }
    masking(|typed| typed.found = found);
    (shown + &prompt[block.whole.len()..]).into()
}

/// `stored` with the credentials that `present` has on the same lines of its block. Any other mask stays.
pub(super) fn unmasked(stored: &str, present: &str) -> String {
    let Some((then, now)) = Block::of(stored).zip(Block::of(present)) else { return stored.into() };
    let shown = masked(now.whole);
    let pairs: Vec<(&str, &str)> = shown.split_inclusive('\n').zip(now.whole.split_inclusive('\n')).collect();
    let lines: Vec<&str> = then.whole.split_inclusive('\n').collect();
    let mut whole = String::new();
    for (at, line) in lines.iter().enumerate() {
        let alike: Vec<&str> = pairs.iter().filter(|(shown, _)| shown == line).map(|(_, written)| *written).collect();
        let count = |lines: &[&str]| lines.iter().filter(|other| *other == line).count();
        // Lines that look alike are told apart by their order alone.
        whole += if line.contains(MASK) && alike.len() == count(&lines) { alike[count(&lines[..at])] } else { line };
    }
    whole + &stored[then.whole.len()..]
}
