//! Puts a conversation together from its traces.
//!
//! The requests to the model say what was said, and the spans of tools what was run. A trace may also hold requests
//! that are no part of the conversation, such as a router's, so its requests are sorted into threads and one is taken.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::line::Line;
use super::sent::{Sent, deliver, is_among, join_retries, only_words, steps_in};
use super::span::{Content, Kind, Span};
use super::trace::Trace;
use super::turns::{Telling, is_same_call, is_unrecorded};
use crate::formats::measures::milliseconds;
use crate::formats::messages::{number_calls, read_logged, user_text};
use crate::formats::stop::{FAILED, UNRECORDED};
use crate::text::excerpt;
use crate::transcript::{Step, ToolCall, Transcript, Turn, Usage};

/// Stands for a conversation up to some point. A trace that starts where another ended goes on from it.
pub type Link = u64;

#[derive(Default)]
pub struct Joined {
    system: String,
    turns: Vec<Turn>,
    /// When the work on each turn began and ended.
    times: HashMap<usize, (i64, i64)>,
    /// What the application sent its user in each turn. Later histories may hold the model's words, so those stay
    /// until all is joined.
    sent: HashMap<usize, Vec<Sent>>,
    shows_calls: bool,
    /// The history that its first request was sent, if that had a reply in it.
    pub starts_from: Option<Link>,
    /// The requests that were no part of it.
    pub asides: usize,
    /// The requests that were recorded without their messages.
    pub blanks: usize,
    /// The tools that ran while there was no turn to give them to.
    pub early_runs: Vec<ToolCall>,
    /// Names a part of the log that may hold calls of it, and could not be read.
    pub unread: Option<String>,
}

/// Requests that go on from each other.
struct Thread {
    told: Telling,
    /// The position of each request's span, and the turn that it answered.
    requests: Vec<(usize, usize)>,
}

impl Joined {
    /// Traces come in the order of their start, and so do `spans`. `content` reads that of the span at a position.
    pub fn add_trace(
        &mut self,
        spans: &[Span],
        content: &mut dyn FnMut(usize) -> Result<Content, String>,
    ) -> Result<(), String> {
        let mut trace = Trace::new(spans, content, &self.turns);
        if spans.iter().all(|span| span.kind == Kind::Message) {
            return self.add_messages(&mut trace);
        }
        let models = trace.positions(|span| span.kind == Kind::Model);
        let outers = trace.positions(|span| {
            let is_turn = |span: &Span| span.kind == Kind::Outer && span.has_messages;
            is_turn(span) && !trace.is_within(span, |outer| is_turn(outer) || outer.kind == Kind::Tool)
        });
        let mut tellers = trace.positions(|span| {
            span.kind == Kind::Model && span.has_messages && !trace.is_within(span, |it| it.kind == Kind::Tool)
        });
        let has_requests = !tellers.is_empty();
        self.shows_calls |= has_requests || spans.iter().any(|span| span.kind == Kind::Tool);
        let mut around = Content::default();
        if !has_requests {
            tellers = outers;
        } else if let Some(&outer) = outers.last() {
            around = trace.read(outer)?;
        }

        let (question, given_back) =
            (around.outline.question_in(&around.output), steps_in(&around.output).unwrap_or_default());
        if question.is_some() {
            tellers = trace.without_the_unheard(tellers, &given_back)?;
        }
        // A checker is given the finished reply. Its words are not sent if that reply is, or if a graph's state lacks them.
        let is_comment = |reply: &str, words: &str| {
            !is_among(words, &given_back, &[reply]) && (question.is_some() || is_among(reply, &given_back, &[]))
        };
        let threads = self.sort_into_threads(&mut trace, &tellers, is_comment)?;
        let main = threads.into_iter().max_by_key(|Thread { told, requests }| {
            let is_final = told.turns.last().is_some_and(|last| around.outline.ends(last, &given_back));
            let is_check = requests.iter().all(|(position, _)| trace.is_within(&spans[*position], |it| it.is_check));
            let has_results = told.turns[told.live.0..].iter().flat_map(Turn::calls).any(|call| call.answer.is_some());
            let size: usize = told.turns.iter().map(|turn| 1 + turn.steps.len()).sum();
            let was_asked = around.outline.was_asked(&told.turns[told.live.0]);
            (is_final, !is_check, has_results, was_asked, size, told.system.len())
        });
        let requests = main.map(|thread| self.add_thread(thread.answering(question))).unwrap_or_default();
        let runs = trace.positions(|span| {
            span.kind == Kind::Tool && !trace.is_within(span, |it| it.kind == Kind::Tool && it.name == span.name)
        });
        if requests.is_empty() {
            self.blanks += models.len();
            self.unread = self.unread.take().or(models.first().map(|position| key(&spans[*position])));
        }
        let Some(last_turn) = self.turns.len().checked_sub(1) else {
            for position in runs {
                self.early_runs.push(trace.run(position)?);
            }
            return Ok(());
        };
        let turn_of = |position: usize| {
            let before = requests.iter().rfind(|(request, _)| *request <= position);
            before.or(requests.first()).map_or(last_turn, |(_, turn)| *turn)
        };
        requests.iter().for_each(|(position, turn)| self.add_time(*turn, &spans[*position]));
        let mut claimed = HashSet::new();
        for &position in &runs {
            self.add_run(turn_of(position), trace.run(position)?, &mut claimed);
            self.add_time(turn_of(position), &spans[position]);
        }
        self.add_early_runs(turn_of(0));
        for position in models.into_iter().filter(|position| !requests.iter().any(|(it, _)| it == position)) {
            let (span, turn) = (&spans[position], turn_of(position));
            if requests.is_empty() || trace.is_within(span, |it| it.kind == Kind::Model) {
                continue;
            }
            let content = trace.read(position)?;
            let may_have_called = if has_requests {
                self.add_aside(turn, span);
                content.ends_in_call || (content.output.is_empty() && span.error.is_none())
            } else {
                // The outer span has told the turn, with what it cost, and the spans of tools tell its calls.
                content.ends_in_call && runs.last().is_none_or(|run| *run < position)
            };
            let hides_calls = match read_logged(&content.output, true) {
                Ok(read) if read.transcript.calls().next().is_none() => may_have_called,
                Ok(read) => self.lacks_any(turn, read.transcript.calls()),
                Err(_) => true,
            };
            self.unread = self.unread.take().or(hides_calls.then(|| key(span)));
            // Without its messages, it may have been the one that was to give the reply.
            let is_last = requests.last().is_some_and(|(last, _)| *last < position);
            let is_own = has_requests && !span.has_messages && !trace.is_within(span, |it| it.kind == Kind::Tool);
            if is_own && is_last && span.error.is_some() {
                self.fail(turn);
            }
        }
        self.add_outers(&mut trace, &requests)
    }

    /// The spans around a turn's last request know how it ended for the user: with which words, or with an error.
    fn add_outers(&mut self, trace: &mut Trace, requests: &[(usize, usize)]) -> Result<(), String> {
        let (spans, mut answered) = (trace.spans, HashSet::new());
        let mut outers = trace.positions(|span| matches!(span.kind, Kind::Outer | Kind::Other));
        outers.retain(|outer| requests.iter().all(|(request, _)| request != outer));
        outers.sort_by_cached_key(|position| trace.around(&spans[*position]).count());
        let mut last_within = HashMap::new();
        for (number, (position, _)) in requests.iter().enumerate() {
            last_within.extend(trace.around(&spans[*position]).map(|outer| (&*outer.id, number)));
        }
        for position in outers {
            let span = &spans[position];
            // A root holds every request.
            let of_root = requests.len().checked_sub(1).filter(|_| span.parent.is_empty());
            let Some(number) = last_within.get(&*span.id).copied().or(of_root) else { continue };
            let turn = requests[number].1;
            if requests.get(number + 1).is_some_and(|(_, next)| *next == turn) {
                continue;
            }
            let content = (trace.content)(position)?;
            if !content.output.is_empty() && answered.insert(turn) {
                let earlier = trace.said_within(span, &content, turn, &self.turns[turn]);
                self.add_output(turn, span, &content, earlier);
                // The user waited for all that it did, unless it was open for other turns as well.
                if requests.iter().all(|(position, other)| *other == turn || !trace.holds(span, &spans[*position])) {
                    self.add_time(turn, span);
                }
            }
            if span.error.is_some() {
                self.fail(turn);
            }
        }
        Ok(())
    }

    fn add_output(&mut self, turn: usize, span: &Span, content: &Content, earlier: Vec<String>) {
        let steps = steps_in(&content.output);
        if let Ok(steps) = &steps {
            let words = content.outline.reply(&self.turns[turn], steps);
            let last = self.turns[turn].steps.last().and_then(only_words).map(Into::into);
            self.sent.entry(turn).or_default().push(Sent { words, last, earlier });
        }
        let steps = steps.unwrap_or_else(|text| vec![Step { text, ..Step::default() }]);
        if self.lacks_any(turn, steps.iter().flat_map(|step| &step.calls).filter(|call| !call.name.is_empty())) {
            self.unread.get_or_insert_with(|| key(span));
        }
        let (said, asked) = (self.turns[turn].reply(), self.turns[turn].user.trim().to_owned());
        let Some(last) = self.turns[turn].steps.last_mut() else { return };
        last.asides.extend(
            steps
                .into_iter()
                .map(|step| step.text)
                .filter(|words| !said.contains(words.trim()) && words.trim() != asked),
        );
        if is_unrecorded(last)
            && let Some(words) = last.asides.pop()
        {
            (last.text, last.stop_reason) = (words, None);
        }
    }

    fn fail(&mut self, turn: usize) {
        if let Some(last) = self.turns[turn].steps.last_mut() {
            last.stop_reason = Some(FAILED.into());
        }
    }

    fn lacks_any<'c>(&self, turn: usize, mut calls: impl Iterator<Item = &'c ToolCall>) -> bool {
        calls.any(|call| !self.turns[turn].calls().any(|known| known.name == call.name))
    }

    /// They come before all else in the first turn that was traced, unless the history of its request has them.
    fn add_early_runs(&mut self, turn: usize) {
        for run in std::mem::take(&mut self.early_runs).into_iter().rev() {
            if self.starts_from.is_none() || !self.calls().any(|call| is_same_call(call, &run)) {
                self.turns[turn].steps.insert(0, Step { calls: vec![run], ..Step::default() });
            }
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.turns.iter().flat_map(Turn::calls)
    }

    fn add_messages(&mut self, trace: &mut Trace) -> Result<(), String> {
        let mut messages = Vec::new();
        for position in 0..trace.spans.len() {
            messages.extend((trace.content)(position)?.input);
        }
        let read = read_logged(&messages, false).map_err(|error| error.to_string())?;
        if read.transcript.turns.iter().all(|turn| turn.user.is_empty()) {
            return Err("these messages have none of the user's".into());
        }
        (self.system, self.turns, self.shows_calls) = (read.system, read.transcript.turns, read.shows_calls);
        Ok(())
    }

    fn sort_into_threads(
        &mut self,
        trace: &mut Trace,
        tellers: &[usize],
        is_comment: impl Fn(&str, &str) -> bool,
    ) -> Result<Vec<Thread>, String> {
        let mut threads: Vec<Thread> = Vec::new();
        for &position in tellers {
            let told = self.tell(&trace.spans[position], trace.read(position)?);
            let Some(told) = told.map_err(|problem| trace.blame(position, &problem))? else { continue };
            trace.spoken.extend(told.words().map(|words| (position, words.into())));
            let place = (threads.iter().rposition(|thread| told.goes_on_from(&thread.told.turns)))
                .or_else(|| threads.iter().rposition(|thread| thread.told.system == told.system));
            let comments = told.after_a_reply().is_some_and(|(reply, words)| is_comment(reply, words));
            match place.map(|place| &mut threads[place]) {
                Some(thread) if comments && thread.told.system != told.system => {}
                Some(thread) => thread.requests.push((position, told.add_to(&mut thread.told.turns, true))),
                None => threads.push(Thread { requests: vec![(position, told.live.0)], told }),
            }
        }
        Ok(threads)
    }

    /// `None` when nothing was said in it.
    fn tell(&mut self, span: &Span, content: Content) -> Result<Option<Telling>, String> {
        let Content { mut input, output, ends_in_call, .. } = content;
        let read = |messages: &[Value]| read_logged(messages, true).map_err(|error| error.to_string());
        let asked = read(&input)?;
        let mut live = asked
            .transcript
            .turns
            .len()
            .checked_sub(1)
            .map_or((0, 0), |last| (last, asked.transcript.turns[last].steps.len()));
        // A graph gives back its whole state, with what it was asked.
        let is_state = output.iter().any(|message| user_text(message).is_some());
        if is_state {
            input.clear();
        }
        input.extend(output);
        let whole = read(&input)?;
        let mut turns = whole.transcript.turns;
        let Some(last) = turns.len().checked_sub(1) else { return Ok(None) };
        if is_state {
            live = (last, 0);
        }
        let turn = &mut turns[live.0];
        let has_no_reply = turn.steps.len() == live.1;
        if has_no_reply && (span.error.is_some() || span.kind == Kind::Model) {
            turn.steps.push(Step::default());
        }
        let reply = &mut turn.steps[live.1..];
        let hides_calls =
            (ends_in_call && reply.iter().all(|step| step.calls.is_empty())) || (has_no_reply && span.error.is_none());
        if span.usage.is_some() {
            reply.iter_mut().for_each(|step| step.usage = Usage::default());
        }
        if let Some(last) = reply.last_mut() {
            last.unread_key = hides_calls.then(|| key(span));
            if span.error.is_some() {
                last.stop_reason = Some(FAILED.into());
            } else if hides_calls && last.text.is_empty() {
                last.stop_reason = Some(UNRECORDED.into());
            }
            last.usage = span.usage.unwrap_or(last.usage);
            last.duration_ms = span.start.zip(span.end).map_or(0, |(start, end)| milliseconds(start, end));
        }
        self.shows_calls |= whole.shows_calls;
        Ok(Some(Telling { system: if whole.system.is_empty() { asked.system } else { whole.system }, turns, live }))
    }

    /// Returns its requests, with the turns as they are numbered now.
    fn add_thread(&mut self, Thread { told, requests }: Thread) -> Vec<(usize, usize)> {
        let (live_turn, live_step) = told.live;
        if self.turns.is_empty() {
            self.starts_from = (told.live != (0, 0)).then(|| link(&told.turns[..=live_turn], live_step));
        }
        if self.system.is_empty() {
            self.system.clone_from(&told.system);
        }
        let first = told.add_to(&mut self.turns, false);
        requests.into_iter().map(|(position, turn)| (position, first + turn.saturating_sub(live_turn))).collect()
    }

    /// Gives a tool's run to the call that asked for it. One that no model asked for was still made, before the reply.
    fn add_run(&mut self, turn: usize, run: ToolCall, claimed: &mut HashSet<(usize, usize)>) {
        let steps = &mut self.turns[turn].steps;
        let mut calls: Vec<&mut ToolCall> = steps.iter_mut().flat_map(|step| &mut step.calls).collect();
        let find = |is_match: &dyn Fn(&ToolCall) -> bool| {
            (0..calls.len()).find(|place| !claimed.contains(&(turn, *place)) && is_match(calls[*place]))
        };
        // A framework may fill in arguments, or give the run an id of its own.
        let place = (find(&|call| is_same_call(call, &run)))
            .or_else(|| find(&|call| !call.id.is_empty() && call.id == run.id))
            .or_else(|| find(&|call| call.name == run.name));
        claimed.insert((turn, place.unwrap_or(calls.len())));
        match place.map(|place| &mut *calls[place]) {
            Some(ToolCall { answer: Some(answer), .. }) => answer.is_error |= run.answer.is_some_and(|it| it.is_error),
            Some(call) => call.answer = run.answer,
            None => {
                let after_calls = steps.iter().rposition(|step| !step.calls.is_empty()).map_or(0, |last| last + 1);
                steps.insert(after_calls, Step { calls: vec![run], ..Step::default() });
            }
        }
    }

    /// The agent paid and waited for it.
    fn add_aside(&mut self, turn: usize, span: &Span) {
        self.asides += 1;
        self.add_time(turn, span);
        if let Some(last) = self.turns[turn].steps.last_mut() {
            last.usage += span.usage.unwrap_or_default();
        }
    }

    fn add_time(&mut self, turn: usize, span: &Span) {
        if let Some((start, end)) = span.start.zip(span.end) {
            let time = self.times.entry(turn).or_insert((start, end));
            *time = (time.0.min(start), time.1.max(end));
        }
    }

    pub fn ends_at(&self) -> Option<Link> {
        self.turns.last().map(|last| link(&self.turns, last.steps.len()))
    }

    /// `None` when its traces hold no conversation.
    pub fn finish(mut self) -> Option<Line> {
        for (turn, (start, end)) in self.times {
            self.turns[turn].latency_ms = milliseconds(start, end);
        }
        let reworded =
            self.sent.into_iter().map(|(turn, sent)| usize::from(deliver(&mut self.turns[turn], &sent))).sum();
        join_retries(&mut self.turns);
        for step in self.turns.iter_mut().flat_map(|turn| &mut turn.steps) {
            for call in step.calls.iter_mut().filter(|call| call.name.is_empty()) {
                // Only its result was recorded.
                call.name = "unknown".into();
                step.unread_key = Some(format!("call {}", excerpt(&call.id, 60)));
            }
        }
        if let Some(last) = self.turns.iter_mut().rev().find_map(|turn| turn.steps.last_mut()) {
            last.unread_key = last.unread_key.take().or(self.unread);
        }
        let mut transcript = Transcript { turns: self.turns, ending: None };
        number_calls(&mut transcript);
        let line = Line { transcript, system: self.system, shows_calls: self.shows_calls, reworded, ..Line::default() };
        (!line.transcript.turns.is_empty()).then_some(line)
    }
}

impl Thread {
    /// With a `question`, its requests are all one turn, however their prompts put it.
    fn answering(mut self, question: Option<String>) -> Self {
        let (Some(question), live) = (question, self.told.live.0) else { return self };
        let later = self.told.turns.split_off(live + 1);
        self.told.turns[live].steps.extend(later.into_iter().flat_map(|turn| turn.steps));
        self.told.turns[live].user = question;
        self.requests.iter_mut().for_each(|(_, turn)| *turn = live);
        self
    }
}

/// Names a span that may hold calls.
fn key(span: &Span) -> String {
    format!("span {}", excerpt(&span.name, 60))
}

/// Of the last turn only `steps` count. Earlier calls are left out, as many applications leave them out of a history.
fn link(turns: &[Turn], steps: usize) -> Link {
    let mut hasher = DefaultHasher::new();
    for (index, turn) in turns.iter().enumerate() {
        let told = if index + 1 == turns.len() { &turn.steps[..steps] } else { &turn.steps[..] };
        if let Some(last) = told.last() {
            (turn.user.trim(), last.text.trim()).hash(&mut hasher);
            last.calls.iter().for_each(|call| (&call.id, &call.name).hash(&mut hasher));
        }
    }
    hasher.finish()
}
