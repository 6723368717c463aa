//! Edits to a prompt as the author proposes them, and the rules that they are held to before any is played.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::compare::{AgentEdits, Fate};
use crate::grade::strict_object;
use crate::secrets;
use crate::suite::template::strings;
use crate::suite::{Rewrite, Rule, Scenario, rewritten};
use crate::workflow::author::{Author, choice_schema, names_a_variable, one_line, text_schema, words_of};

pub const MOST_PROPOSALS: usize = 5;
pub const MOST_WORDS: usize = 80;
const MOST_EDITS: usize = 3;
/// So many of a user's words in a row are a quotation. Scripts without spaces count a word for each character.
const QUOTATION: usize = 5;
const QUOTATION_BYTES: usize = 20;

#[derive(Deserialize)]
pub struct Answer {
    pub proposals: Vec<Sketch>,
}

#[derive(Deserialize)]
pub struct Sketch {
    cause: String,
    edits: Vec<Edit>,
}

#[derive(Clone, Deserialize)]
struct Edit {
    action: Action,
    rule: usize,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Replace,
    Remove,
}

#[derive(Clone, Debug, Serialize)]
pub struct Proposal {
    /// In the author's words, which nothing has checked.
    pub cause: String,
    /// The lines that it takes out and puts in.
    pub edits: Vec<String>,
    pub fate: Fate,
    /// Why it was thrown out, or what the gate found.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip)]
    pub prompt: String,
}

pub fn schema(author: &Author) -> Value {
    let action = choice_schema(["add", "replace", "remove"]);
    let edit = strict_object([("action", action), ("rule", json!({"type": "integer"})), ("text", text_schema())]);
    let proposal = strict_object([("cause", text_schema()), ("edits", author.list(edit, 1, MOST_EDITS))]);
    strict_object([("proposals", author.list(proposal, 1, MOST_PROPOSALS))])
}

impl Proposal {
    /// Undoes one of the edits since the baseline. No model has written it, so it is held to no rule.
    pub fn undoing(edits: &AgentEdits, at: usize) -> Self {
        let lines =
            [('-', &edits.all[at].new), ('+', &edits.all[at].old)].into_iter().filter(|(_, text)| !text.is_empty());
        Self {
            cause: "It undoes an edit since the baseline.".into(),
            edits: lines.map(|(sign, text)| format!("{sign} {text}")).collect(),
            fate: Fate::Undecided,
            reason: String::new(),
            prompt: edits.without(&[at]).prompt,
        }
    }
}

impl Sketch {
    /// The smaller proposals within it. They race too, so that an edit which has no part in a cure, or the loss of a
    /// rule that no scenario protects, does not get in along with the cure.
    pub fn parts(&self, rules: &[Rule]) -> Vec<Self> {
        let alone = self.edits.iter().filter(|_| self.edits.len() > 1).cloned();
        let drops_its_rule = |edit: &&Edit| {
            let old = rules.get(edit.rule.wrapping_sub(1)).map(|rule| words_of(&rule.text)).unwrap_or_default();
            let kept = words_of(&edit.text).iter().filter(|word| old.contains(word)).count();
            edit.action == Action::Replace && kept * 2 < old.len()
        };
        let added = self.edits.iter().filter(drops_its_rule).map(|edit| Edit { action: Action::Add, ..edit.clone() });
        // Where a rule stands can decide whether it is obeyed, and the author cannot know where that is.
        let new_rules = self.edits.iter().filter(|edit| edit.action == Action::Add || drops_its_rule(edit));
        let last = new_rules.map(|edit| Edit { action: Action::Add, rule: rules.len(), ..edit.clone() });
        added.chain(alone).chain(last).map(|edit| Self { cause: self.cause.clone(), edits: vec![edit] }).collect()
    }

    /// `tests` are the scenarios that the author was shown.
    pub fn into_proposal(mut self, prompt: &str, rules: &[Rule], tests: &[&Scenario]) -> Proposal {
        for edit in &mut self.edits {
            let text = one_line(edit.text.trim().trim_start_matches("- "));
            edit.text = if edit.action == Action::Remove { String::new() } else { text };
            // Where a new rule goes matters little, so a number that is out of range means the end.
            if edit.action == Action::Add && !(1..=rules.len()).contains(&edit.rule) {
                edit.rule = rules.len();
            }
        }
        let rule_of = |edit: &Edit| rules.get(edit.rule.wrapping_sub(1));
        let lines = self.edits.iter().flat_map(|edit| {
            let old = rule_of(edit)
                .filter(|_| edit.action != Action::Add)
                .map(|rule| format!("- {}", secrets::mask(&rule.text)));
            old.into_iter().chain((!edit.text.is_empty()).then(|| format!("+ {}", edit.text)))
        });
        let mut proposal = Proposal {
            cause: crate::text::excerpt(&self.cause, 300),
            edits: lines.collect(),
            fate: Fate::ThrownOut,
            reason: self.fault(prompt, rules.len(), tests).unwrap_or_default(),
            prompt: String::new(),
        };
        if proposal.reason.is_empty() {
            let rewrites = self.edits.iter().filter_map(|edit| {
                let rewrite = match edit.action {
                    Action::Add => Rewrite::Follow(&edit.text),
                    Action::Replace => Rewrite::Replace(&edit.text),
                    Action::Remove => Rewrite::Remove,
                };
                Some((rule_of(edit)?, rewrite))
            });
            // Of two edits at one rule, the addition has to be made first, and the later addition before the earlier.
            let mut rewrites: Vec<_> = rewrites.rev().collect();
            rewrites.sort_by_key(|(_, rewrite)| !matches!(rewrite, Rewrite::Follow(_)));
            (proposal.fate, proposal.prompt) = (Fate::Undecided, rewritten(prompt, rewrites));
        }
        proposal
    }

    fn fault(&self, prompt: &str, rules: usize, tests: &[&Scenario]) -> Option<String> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)(\w+://|www\.|[\w.+-]+@)[\w-]+(\.[\w-]+)*(/[\w/%?=&#-]*)?").expect("it is a pattern")
        });
        let text = self.edits.iter().map(|edit| edit.text.as_str()).collect::<Vec<_>>().join("\n");
        let mut changed = HashSet::new();
        let is_sound = |edit: &Edit| {
            (edit.action == Action::Remove || !edit.text.is_empty())
                && (edit.action == Action::Add || ((1..=rules).contains(&edit.rule) && changed.insert(edit.rule)))
        };
        Some(match () {
            _ if self.edits.is_empty() || !self.edits.iter().all(is_sound) => "it is no edit of these rules".into(),
            _ if self.edits.len() > MOST_EDITS
                || text.split(' ').count() > MOST_WORDS
                || text.len() > 12 * MOST_WORDS =>
            {
                "it is too large".into()
            }
            _ if names_a_variable(&text, prompt) || text.contains(secrets::MASK) => {
                "it holds a variable or a key".into()
            }
            _ if ADDRESS.find_iter(&text).any(|it| !prompt.contains(it.as_str())) => "it brings in an address".into(),
            _ => format!("it holds \"{}\", from a test", tests.iter().find_map(|test| pasted(&text, test, prompt))?),
        })
    }
}

/// Each word that has both letters and digits, or is a long number: `A-1` and `40213`, but not `30` or `30-day`.
pub fn ids_in(text: &str) -> impl Iterator<Item = String> {
    let words =
        text.split(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c))).map(|it| it.trim_matches(['-', '_']));
    let is_id = |word: &&str| {
        let digits = word.chars().filter(char::is_ascii_digit).count();
        digits >= 5 || (digits > 0 && word.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    words.filter(is_id).map(str::to_lowercase)
}

/// An id, a name or a run of words that `text` has from the test, and not from the prompt.
fn pasted(text: &str, test: &Scenario, prompt: &str) -> Option<String> {
    let said = test.turns.iter().map(|turn| &turn.user_msg).chain(test.history.iter().map(|turn| &turn.user));
    let said: Vec<&String> = said.chain([&test.situation, &test.hidden_context]).chain(&test.goals).collect();
    let data = json!([said, test.mocks, test.state, test.history]);
    let mut ids: HashSet<String> = strings(&data).into_iter().flat_map(ids_in).collect();
    ids_in(prompt).for_each(|id| _ = ids.remove(&id));
    if let Some(id) = ids_in(text).find(|id| ids.contains(id)) {
        return Some(id);
    }
    let names =
        test.persona.iter().map(|persona| &persona.name).chain(Some(&test.id).filter(|id| id.contains(['-', '_'])));
    let has =
        |text: &str, name: &str| text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|it| it == name);
    if let Some(name) =
        names.flat_map(|name| name.split(' ')).find(|name| name.len() > 2 && has(text, name) && !has(prompt, name))
    {
        return Some(name.into());
    }
    let [text, prompt] = [text, prompt].map(|it| format!(" {} ", words_of(it).join(" ")));
    said.iter().find_map(|message| {
        let words = words_of(message);
        let runs = words.windows(QUOTATION.min(words.len()).max(3)).map(|run| format!(" {} ", run.join(" ")));
        let is_telling = |run: &String| words.len() <= QUOTATION || run.len() > QUOTATION_BYTES;
        runs.filter(is_telling).find(|run| text.contains(run) && !prompt.contains(run)).map(|run| run.trim().into())
    })
}
