//! Two transcripts in rows that can be drawn side by side.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use super::agent::leaves;
use super::diff::{Differ, Span};
use crate::transcript::{AnswerSource, ToolCall, Transcript, Turn};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alignment {
    pub rows: Vec<AlignedRow>,
    /// The index of the first row in which the agent did something else: a call, or else its words, or else anything.
    pub first_divergence: Option<usize>,
}

/// When both cells are there, they are of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct AlignedRow {
    /// The index of the turn, on both sides.
    pub turn: usize,
    pub old: Option<Cell>,
    pub new: Option<Cell>,
    pub differs: bool,
    /// It differs, but most likely says the same.
    pub is_reworded: bool,
}

/// A cell with nothing opposite has no changed spans: the whole of it is the difference.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    User(Vec<Span>),
    Agent(Vec<Span>),
    Call(CallCell),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallCell {
    pub name: String,
    pub args: Vec<Argument>,
    pub result: Vec<Span>,
    /// `None` when the call was never answered.
    pub source: Option<AnswerSource>,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// Such as `flights[0].date`. Empty when the arguments are not an object.
    pub path: String,
    /// As JSON, so that `"1"` and `1` differ.
    pub value: String,
    /// The call opposite lacks it or has another value.
    pub changed: bool,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    User(&'a str),
    Agent(&'a str),
    Call(&'a ToolCall),
}

impl Alignment {
    /// Turns are paired by position. Within a turn, equal things are paired first, and then things of one kind.
    pub fn of(old: &Transcript, new: &Transcript) -> Self {
        let differ = Differ::new();
        let mut rows = Vec::new();
        for turn in 0..old.turns.len().max(new.turns.len()) {
            let [before, after] = [old, new].map(|side| side.turns.get(turn).map(items).unwrap_or_default());
            let [old_keys, new_keys] =
                [&before, &after].map(|side| side.iter().map(|item| (item.kind(), item.content())).collect::<Vec<_>>());
            for (_, left, right) in differ.stretches(&old_keys, &new_keys) {
                let pairs = pair_by_kind(differ, &before[left], &after[right]);
                rows.extend(pairs.into_iter().map(|pair| AlignedRow::new(differ, turn, pair)));
            }
        }
        let first = |wanted: fn(&AlignedRow) -> bool| rows.iter().position(|row| row.differs && wanted(row));
        let first_divergence = first(AlignedRow::is_another_call)
            .or_else(|| first(|row| row.is_agents() && !row.is_reworded))
            .or_else(|| first(AlignedRow::is_agents))
            .or_else(|| first(|_| true));
        Self { first_divergence, rows }
    }
}

impl AlignedRow {
    fn new(differ: Differ, turn: usize, [old, new]: [Option<Item<'_>>; 2]) -> Self {
        let (Some(old), Some(new)) = (old, new) else {
            let alone = |item: Item<'_>| item.cell(Span::whole(&item.text(), false), item);
            return Self { turn, old: old.map(alone), new: new.map(alone), differs: true, is_reworded: false };
        };
        let (old_text, new_text) = (old.text(), new.text());
        let words = differ.words(&old_text, &new_text);
        let differs = old_text != new_text || old.content() != new.content();
        let is_reworded = differs
            && match old {
                Item::Call(_) => false,
                Item::User(_) => has_the_same_facts(&old_text, &new_text),
                Item::Agent(_) => has_the_same_facts(&old_text, &new_text) && is_mostly_alike(&old_text, &new_text),
            };
        Self { turn, old: Some(old.cell(words.old, new)), new: Some(new.cell(words.new, old)), differs, is_reworded }
    }

    pub fn is_agents(&self) -> bool {
        !matches!(self.old.as_ref().or(self.new.as_ref()), Some(Cell::User(_)))
    }

    /// A result that differs is not the agent's doing.
    fn is_another_call(&self) -> bool {
        match (&self.old, &self.new) {
            (Some(Cell::Call(old)), Some(Cell::Call(new))) => old.args.iter().chain(&new.args).any(|arg| arg.changed),
            (Some(Cell::Call(_)), _) | (_, Some(Cell::Call(_))) => true,
            _ => false,
        }
    }
}

impl<'a> Item<'a> {
    fn kind(self) -> (u8, &'a str) {
        match self {
            Self::User(_) => (0, ""),
            Self::Agent(_) => (1, ""),
            Self::Call(call) => (2, &call.name),
        }
    }

    /// What was said, or the arguments in a form that ignores their order.
    fn content(self) -> Cow<'a, str> {
        let Self::Call(call) = self else { return self.text() };
        let mut args = call.args.clone();
        args.sort_all_objects();
        args.to_string().into()
    }

    /// What was said, or the call's result.
    fn text(self) -> Cow<'a, str> {
        match self {
            Self::User(text) | Self::Agent(text) => text.into(),
            Self::Call(call) => call.answer.as_ref().map(|answer| answer.content()).unwrap_or_default(),
        }
    }

    fn cell(self, spans: Vec<Span>, opposite: Self) -> Cell {
        let (call, other) = match (self, opposite) {
            (Self::Call(call), Self::Call(other)) => (call, other),
            (Self::User(_), _) => return Cell::User(spans),
            _ => return Cell::Agent(spans),
        };
        let others: HashMap<String, Value> = arguments(other).into_iter().collect();
        let argument = |(path, value): (String, Value)| Argument {
            changed: others.get(&path) != Some(&value),
            value: value.to_string(),
            path,
        };
        Cell::Call(CallCell {
            name: call.name.clone(),
            args: arguments(call).into_iter().map(argument).collect(),
            result: spans,
            source: call.answer.as_ref().map(|answer| answer.source),
            is_error: call.answer.as_ref().is_some_and(|answer| answer.is_error),
        })
    }
}

fn words(text: &str) -> HashSet<String> {
    text.unicode_words().map(|word| word.to_lowercase().replace('’', "'")).collect()
}

/// The same numbers and ids, and a denial in both or in neither.
fn has_the_same_facts(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|text| {
        let mut words = words(text);
        let denies = words
            .iter()
            .any(|word| word.ends_with("n't") || ["no", "not", "never", "cannot", "unable"].contains(&word.as_str()));
        words.retain(|word| word.contains(|c: char| c.is_numeric()));
        (words, denies)
    });
    old == new
}

fn is_mostly_alike(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(words);
    old.intersection(&new).count() * 2 >= old.len().max(new.len())
}

fn items(turn: &Turn) -> Vec<Item<'_>> {
    let mut items = Vec::from_iter((!turn.user.is_empty()).then(|| Item::User(turn.user.trim())));
    for step in &turn.steps {
        items.extend(Some(step.text.trim()).filter(|text| !text.is_empty()).map(Item::Agent));
        items.extend(step.calls.iter().map(Item::Call));
    }
    items
}

fn pair_by_kind<'a>(differ: Differ, old: &[Item<'a>], new: &[Item<'a>]) -> Vec<[Option<Item<'a>>; 2]> {
    let [old_kinds, new_kinds] = [old, new].map(|side| side.iter().map(|item| item.kind()).collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for (equal, left, right) in differ.stretches(&old_kinds, &new_kinds) {
        let (left, right) = (old[left].iter().copied().map(Some), new[right].iter().copied().map(Some));
        if equal {
            pairs.extend(left.zip(right).map(<[_; 2]>::from));
        } else {
            pairs.extend(left.map(|item| [item, None]).chain(right.map(|item| [None, item])));
        }
    }
    pairs
}

fn arguments(call: &ToolCall) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    if call.args.as_object().is_none_or(|fields| !fields.is_empty()) {
        leaves("", &call.args, &mut found);
    }
    found
}
