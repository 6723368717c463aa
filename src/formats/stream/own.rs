//! An application's own events, read at the paths that its agent file gives.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use serde_json_path::JsonPath;

use super::event::Kind;
use super::told::Told;
use super::{CUT, Dialect, Event};
use crate::formats::call::{ID, read_calls};
use crate::formats::part::read_result;
use crate::formats::{early_stop, field, text_of};
use crate::secrets;
use crate::transcript::ToolCall;

/// How the last event may be named.
const ENDS: [&str; 7] = ["done", "end", "finish", "complete", "stop", "final", "close"];
/// How an event may be named that tells of the reply, and of no call.
const PLAIN: [&str; 8] = ["start", "begin", "meta", "usage", "source", "citation", "session", "conversation"];
/// What may start or end without being a call.
const WHOLES: [&str; 16] = [
    "message", "stream", "response", "reply", "answer", "chat", "turn", "run", "thread", "text", "content", "block",
    "token", "delta", "id", "of",
];
/// Other words for a call.
const ACTS: [&str; 7] = ["action", "call", "invo", "exec", "skill", "plugin", "mcp"];

/// Where each event may have something.
pub struct Paths {
    delta: Option<Path>,
    reply: Option<Path>,
    calls: Option<Path>,
}

impl Paths {
    /// Takes `delta_path`, `reply_path` and `tool_calls_path`.
    pub fn new(paths: [Option<&str>; 3]) -> Result<Self, serde_json_path::ParseError> {
        let parse =
            |path: &str| JsonPath::parse(path).map(|query| Path { query, picks_events: path.starts_with("$[?") });
        let [delta, reply, calls] = paths.map(|path| path.map(parse).transpose());
        Ok(Self { delta: delta?, reply: reply?, calls: calls? })
    }
}

struct Path {
    query: JsonPath,
    /// It starts with a filter, which is tried on the event itself, with its name as `event`.
    picks_events: bool,
}

impl Path {
    /// Each value, with all that the event and the object around the value are called.
    fn find(&self, event: &Event) -> Vec<(Value, Kind)> {
        let mut root = match &event.json {
            Value::Object(_) | Value::Array(_) | Value::String(_) => event.json.clone(),
            // A token such as `42` is text too.
            _ => event.data.as_str().into(),
        };
        if self.picks_events {
            let mut named = if root.is_object() { root } else { json!({"data": root}) };
            if named["event"].is_null() {
                named["event"] = if event.name.is_empty() { "message" } else { &event.name }.into();
            }
            root = json!([named]);
        }
        let found = self.query.query_located(&root).into_iter().map(|found| {
            let pointer = found.location().to_json_pointer();
            let holder = pointer.rsplit_once('/').and_then(|(holder, _)| root.pointer(holder));
            (found.node().clone(), event.kind().and_that_of(holder.unwrap_or(&Value::Null)))
        });
        found.collect()
    }
}

pub(super) struct Own {
    paths: Paths,
    shows_cuts: bool,
    /// The kinds of event that have had words at `delta_path`, and those that have had something else there.
    speaking: Vec<Kind>,
    wordless: Vec<Kind>,
    pieces: usize,
    last_piece: String,
    /// Each piece has been the last one and more.
    only_grows: bool,
    reply: Option<Value>,
    /// The first event, to show beside a path that finds nothing.
    first: Option<String>,
    has_place_for_calls: bool,
    /// Some event was of no kind that Etude can place, so a call may be where `tool_calls_path` does not lead.
    has_strangers: bool,
    has_ended: bool,
    /// The error for an event that showed a failure, unless words have come since.
    failure: Option<String>,
}

impl Own {
    pub fn new(paths: Paths, shows_cuts: bool) -> Self {
        Self {
            paths,
            shows_cuts,
            speaking: Vec::new(),
            wordless: Vec::new(),
            pieces: 0,
            last_piece: String::new(),
            only_grows: true,
            reply: None,
            first: None,
            has_place_for_calls: false,
            has_strangers: false,
            has_ended: false,
            failure: None,
        }
    }

    /// Says whether the event had anything at the path.
    fn read_words(&mut self, event: &Event, is_end: bool, told: &mut Told) -> bool {
        let found = self.paths.delta.as_ref().map(|path| path.find(event)).unwrap_or_default();
        let mut has_words = false;
        for (value, kind) in found.into_iter().filter(|(value, kind)| !value.is_null() && !kind.is_of_tool()) {
            let Some(words) = value.as_str() else {
                add_new(&mut self.wordless, kind);
                continue;
            };
            has_words = true;
            let said = || told.steps.iter().map(|step| step.text.as_str()).collect::<String>();
            if kind.is_of_reasoning() {
                told.reason(words);
            // The last event may repeat the reply, or only say that it is the last.
            } else if is_end
                && ((event.json.is_null() && names_end(words)) || (self.pieces > 1 && said().trim() == words.trim()))
            {
                continue;
            } else if !words.is_empty() {
                self.only_grows &= words.len() > self.last_piece.len() && words.starts_with(&self.last_piece);
                (self.pieces, self.last_piece, self.has_ended) = (self.pieces + 1, words.into(), false);
                self.failure = None;
                add_new(&mut self.speaking, kind);
                let message = told.message(|_| true);
                told.say(message, words);
            }
        }
        has_words
    }

    /// Says whether the event had a place for them.
    fn read_calls(&mut self, event: &Event, told: &mut Told) -> Result<bool, String> {
        let found: Vec<Value> = match &self.paths.calls {
            Some(path) => path.find(event).into_iter().map(|(value, _)| value).collect(),
            None => event.json.get("tool_calls").cloned().into_iter().collect(),
        };
        for value in &found {
            let unreadable = |problem| format!("sent an unreadable call: {problem}. It sent {}", event.shown());
            for mut call in read_calls(value).map_err(unreadable)? {
                self.has_ended = false;
                // A call may be told as it starts, and again with its result.
                let is_retold = |begun: &ToolCall| {
                    let is_alike = call.args.is_null() || begun.args.is_null() || begun.args == call.args;
                    begun.name == call.name
                        && begun.id == call.id
                        && is_alike
                        && (!call.id.is_empty() || call.answer.is_some())
                };
                match told.waiting(is_retold) {
                    Some(begun) if call.args.is_null() => begun.answer = call.answer.take(),
                    Some(begun) => *begun = call,
                    None => told.add_call(call)?,
                }
            }
        }
        self.has_place_for_calls |= !found.is_empty();
        Ok(!found.is_empty())
    }

    fn check_words(&self, has_calls: bool) -> Result<(), String> {
        let picks_events = self.paths.delta.as_ref().is_some_and(|path| path.picks_events);
        let kinds =
            || secrets::excerpt(&Vec::from_iter(self.speaking.iter().map(|it| format!("`{}`", it.0))).join(", "), 120);
        Err(if self.speaking.len() > 1 && !picks_events {
            format!(
                "sent words at `delta_path` in several kinds of event ({}). Pick those of the reply, as in \
                `delta_path: $[?@.type=='token'].text`, where `@.event` is an event's name",
                kinds()
            )
        } else if self.wordless.iter().any(|kind| self.speaking.is_empty() || self.speaking.contains(kind)) {
            "sent something other than text at `delta_path`".into()
        } else if self.pieces > 2 && self.only_grows {
            "sends the whole reply so far in each event; name it with `reply_path` in place of `delta_path`".into()
        } else if self.pieces == 0 && !has_calls {
            format!(
                "sent no words at `delta_path`. Its first event was {}",
                self.first.as_deref().unwrap_or("its last")
            )
        } else {
            return Ok(());
        })
    }

    /// Puts what `reply_path` last found in place of the words that streamed.
    fn take_reply(&mut self, told: &mut Told) -> Result<(), String> {
        let reply = match self.reply.take() {
            Some(reply) if reply.is_string() || told.wants_json => text_of(Some(&reply)),
            Some(_) => return Err(
                "sent something other than text at `reply_path` (data is a reply only in a scenario with `reply_json`)"
                    .into(),
            ),
            None => {
                let first = self.first.as_deref().unwrap_or("its last");
                return Err(format!("sent no event with anything at `reply_path`. Its first was {first}"));
            }
        };
        told.asides.extend(told.steps.iter_mut().map(|step| std::mem::take(&mut step.text)));
        let message = told.next_message();
        told.steps[message].text = reply;
        Ok(())
    }
}

impl Dialect for Own {
    fn read(&mut self, event: &Event, told: &mut Told) -> Result<(), String> {
        event.check_error()?;
        self.first.get_or_insert_with(|| event.shown());
        let (json, kind) = (&event.json, event.kind());
        let is_last = field(json, &["done", "is_final", "finished"]).and_then(Value::as_bool);
        let gives_reason = field(json, &["finish_reason", "finishReason", "stop_reason"]).is_some();
        let is_end = (kind.has(&ENDS) && !kind.is_of_tool()) || is_last == Some(true) || gives_reason;
        // The reason may be one level down, as in Anthropic's `delta`.
        let inner = json.as_object().filter(|_| !kind.is_of_tool()).into_iter().flat_map(|fields| fields.values());
        told.stop = told.stop.take().or(std::iter::once(json).chain(inner).find_map(early_stop).map(Into::into));

        let has_calls = self.read_calls(event, told)?;
        let has_words = self.read_words(event, is_end, told);
        let replies = self.paths.reply.as_ref().map(|path| path.find(event)).unwrap_or_default();
        let is_speech = |kind: &Kind| !kind.is_of_tool() && !kind.is_of_reasoning();
        let reply = replies.into_iter().rfind(|(value, kind)| !value.is_null() && is_speech(kind));
        let is_placed = has_calls || has_words || reply.is_some();
        if let Some((reply, _)) = reply {
            if let (Some(Value::String(earlier)), Some(later)) = (&self.reply, reply.as_str())
                && !later.starts_with(earlier.trim_end())
            {
                return Err(
                    "sent different words at `reply_path` in several events; for a reply in pieces, use `delta_path`"
                        .into(),
                );
            }
            self.failure.take_if(|_| self.reply.as_ref() != Some(&reply));
            (self.reply, self.has_ended) = (Some(reply), false);
        }
        if !has_calls && event.shows_failure() {
            self.failure = Some(event.reported());
        }
        self.has_ended |= is_end;
        told.memory.marks_end.fetch_or(is_last.is_some(), Relaxed);

        let is_result = kind.is_of_tool() && field(json, &["result", "output", "content"]).is_some();
        if is_result && !has_calls && (field(json, &ID).is_some() || !read_result(json).name.is_empty()) {
            // If it is of no known call, it is found among what was passed over.
            let _ = told.answer(read_result(json));
        }
        if !is_placed && !is_end && json.is_null() && !kind.is_of_tool() && event.name.is_empty() {
            return Err(format!(
                "sent an event that is not JSON: {}. For plain text, set `delta_path: $`",
                event.shown()
            ));
        }
        let keys = json.as_object().into_iter().flat_map(|fields| fields.keys().take(1));
        let called =
            if kind.0.is_empty() { keys.fold(Kind::default(), |kind, key| kind.and(key)) } else { kind.clone() };
        let is_named = json["name"].is_string() && !kind.has(&["source", "citation"]);
        let is_bare_end = is_end && kind.0.is_empty();
        self.has_strangers |= !is_placed && (is_named || !(is_bare_end || is_plain(&called)));
        let has_args = field(json, &["args", "arguments", "input", "params", "parameters"]).is_some();
        if !has_calls && is_named && (has_args || kind.has(&ACTS)) {
            told.pass_over_call(kind, json);
        } else {
            told.pass_over(if has_calls { Kind::default() } else { kind }, json);
        }
        Ok(())
    }

    fn finish(&mut self, told: &mut Told) -> Result<(), String> {
        let has_ended = self.has_ended || told.is_closed;
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        } else if !has_ended && told.memory.marks_end.load(Relaxed) {
            return Err(format!("{CUT} without its last event"));
        } else if !has_ended && !self.shows_cuts {
            return Err(
                "ended its stream by closing the connection, so it may be cut; end it with `data: [DONE]`".into()
            );
        }
        told.memory.marks_end.fetch_or(has_ended, Relaxed);
        told.shows_calls = self.has_place_for_calls || (self.paths.calls.is_some() && !self.has_strangers);
        let has_calls = told.calls().next().is_some();
        match self.paths.reply {
            Some(_) if self.reply.is_none() && has_calls && self.pieces == 0 => Ok(()),
            Some(_) => self.take_reply(told),
            None => self.check_words(has_calls),
        }
    }
}

/// Every word counts, since `action_start` is not the start of the reply.
fn is_plain(kind: &Kind) -> bool {
    let marks = [&PLAIN[..], &ENDS[..]].concat();
    kind.has(&marks) && kind.words().all(|word| WHOLES.contains(&word) || marks.iter().any(|it| word.starts_with(it)))
}

/// Such as `done` or `Stream ended`.
fn names_end(words: &str) -> bool {
    words.split_whitespace().count() <= 2 && Kind::default().and(words).has(&ENDS)
}

fn add_new(kinds: &mut Vec<Kind>, kind: Kind) {
    // Two are enough to refuse a stream, and a few more to explain why.
    if kinds.len() < 8 && !kinds.contains(&kind) {
        kinds.push(kind);
    }
}
