//! Answers questions about one trace: which span holds which, and what each recorded.

use std::collections::{HashMap, HashSet};

use super::sent::{is_among, only_words, steps_in, texts};
use super::span::{Content, Kind, Span};
use crate::formats::call::read_call;
use crate::text::excerpt;
use crate::transcript::{Step, ToolCall, Turn};

/// The spans of one trace, and the way to the content of each.
pub(super) struct Trace<'a> {
    pub spans: &'a [Span],
    by_id: HashMap<&'a str, &'a Span>,
    pub content: &'a mut dyn FnMut(usize) -> Result<Content, String>,
    /// The words of the requests that made no call, by position.
    pub spoken: HashMap<usize, String>,
    /// The turn that earlier traces ended in, and what they said in it.
    said_before: (usize, Vec<String>),
}

impl<'a> Trace<'a> {
    /// `known` are the turns of the traces before it.
    pub fn new(
        spans: &'a [Span],
        content: &'a mut dyn FnMut(usize) -> Result<Content, String>,
        known: &[Turn],
    ) -> Self {
        let by_id = spans.iter().filter(|span| !span.id.is_empty()).map(|span| (&*span.id, span)).collect();
        let said = known.last().into_iter().flat_map(|turn| texts(&turn.steps)).map(Into::into).collect();
        Self { spans, by_id, content, spoken: HashMap::new(), said_before: (known.len().saturating_sub(1), said) }
    }

    /// A supervisor, a checker or a summariser reads the conversation too, but its words are not among those `sent`.
    /// If no request's words are, the application has replaced them, and all stay.
    pub fn without_the_unheard(&mut self, requests: Vec<usize>, sent: &[Step]) -> Result<Vec<usize>, String> {
        let (mut kept, mut any_was_heard) = (Vec::new(), false);
        let outputs = requests.iter().map(|&position| Ok(steps_in(&self.read(position)?.output).unwrap_or_default()));
        let outputs: Vec<Vec<Step>> = outputs.collect::<Result<_, String>>()?;
        let rivals: Vec<&str> = outputs.iter().flat_map(|steps| texts(steps)).collect();
        for (&position, steps) in requests.iter().zip(&outputs) {
            let was_heard = texts(steps).any(|words| is_among(words, sent, &rivals));
            let only_speaks = texts(steps).next().is_some() && steps.iter().all(|step| step.calls.is_empty());
            any_was_heard |= was_heard && only_speaks;
            kept.extend((was_heard || !only_speaks).then_some(position));
        }
        Ok(if any_was_heard { kept } else { requests })
    }

    /// What `turn` only said before its last step, and within `outer`. That may be known from a history alone, since an
    /// application may parse or label one model's words for the next.
    pub fn said_within(&self, outer: &Span, content: &Content, number: usize, turn: &Turn) -> Vec<String> {
        if self.positions(|span| span.kind == Kind::Model && self.holds(outer, span)).len() < 2 {
            return Vec::new();
        }
        let given = steps_in(&content.input).unwrap_or_default();
        let outside = self.spoken.iter().filter(|(at, _)| !self.holds(outer, &self.spans[**at])).map(|(_, it)| it);
        let known = self.said_before.1.iter().filter(|_| self.said_before.0 == number);
        let before: Vec<&str> = outside.chain(known).map(String::as_str).chain(texts(&given)).collect();
        turn.steps
            .iter()
            .rev()
            .skip(1)
            .filter_map(only_words)
            .filter(|it| !before.contains(it))
            .map(Into::into)
            .collect()
    }

    /// An export may lack the spans between a root and its requests.
    pub fn holds(&self, outer: &Span, inner: &Span) -> bool {
        outer.parent.is_empty() || self.is_within(inner, |it| it.id == outer.id)
    }

    pub fn positions(&self, is_wanted: impl Fn(&Span) -> bool) -> Vec<usize> {
        // Exports that overlap hold a span twice.
        let mut seen = HashSet::new();
        let mut is_first = |span: &'_ Span| span.id.is_empty() || seen.insert((span.id.clone(), span.start));
        (0..self.spans.len()).filter(|at| is_wanted(&self.spans[*at]) && is_first(&self.spans[*at])).collect()
    }

    pub fn is_within(&self, span: &Span, is_wanted: impl Fn(&Span) -> bool) -> bool {
        self.around(span).any(is_wanted)
    }

    /// The spans that hold it, from its parent outwards.
    pub fn around(&self, span: &Span) -> impl Iterator<Item = &'a Span> {
        let parent = |span: &Span| self.by_id.get(&*span.parent).copied();
        // The limit ends a circle of parents.
        std::iter::successors(parent(span), move |span| parent(span)).take(self.spans.len())
    }

    pub fn run(&mut self, position: usize) -> Result<ToolCall, String> {
        read_call(&self.read(position)?.call).map_err(|problem| self.blame(position, &problem))
    }

    pub fn read(&mut self, position: usize) -> Result<Content, String> {
        let content = (self.content)(position)?;
        match &content.problem {
            Some(problem) => Err(self.blame(position, problem)),
            None => Ok(content),
        }
    }

    pub fn blame(&self, position: usize, problem: &str) -> String {
        let Span { name, id, .. } = &self.spans[position];
        format!("span `{}`: {problem}", excerpt(if name.is_empty() { id } else { name }, 60))
    }
}
