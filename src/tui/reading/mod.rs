//! The screen for reading many conversations: by the cause of their failure, or by a phrase that they have.

mod draw;
mod input;
mod jobs;

use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

pub use jobs::{Job, News};

use super::inspector::{Inspector, Subject};
use super::message::{Effect, Inquiry};
use super::shell::{Shell, Tab};
use super::view::{Focus, Pane};
use super::widgets::list::List;
use super::widgets::pager::stamp;
use super::widgets::slot::Slot;
use super::widgets::text_box::TextBox;
use crate::record::{Cause, Conversation, ConversationKey, Hit, Mark, Place, RunHeader, Search};
use crate::suite::{Agent, Scenario};
use crate::transcript::Transcript;

/// One conversation, with what it was played from.
#[derive(Clone)]
pub struct Entry {
    run: Arc<RunHeader>,
    result: Arc<Conversation>,
    scenario: Arc<Scenario>,
    agent: Arc<Agent>,
}

/// What the list shows.
#[derive(Clone, Copy, Default, PartialEq)]
enum Level {
    #[default]
    Causes,
    /// The conversations of the selected cause.
    Failures,
    Hits,
}

#[derive(Default)]
pub struct Reading {
    /// Where `Back` leads in the end.
    from: Tab,
    /// Counts the openings, so that news of an earlier one is dropped.
    ticket: u64,
    inquiry: Inquiry,
    /// `None` until they have been read.
    entries: Option<Arc<Vec<Entry>>>,
    causes: Vec<Cause>,
    level: Level,
    cause_list: List,
    list: List,
    words: TextBox,
    is_typing: bool,
    /// The search is of this entry alone.
    within: Option<usize>,
    /// Each with its entry.
    hits: Vec<(usize, Hit)>,
    /// Dropping it calls the search off. It is there until the search is over.
    searching: Option<DropGuard>,
    transcript: Slot<(u64, usize), Arc<Transcript>>,
    focus: Focus,
    inspector: Inspector,
}

impl Reading {
    pub fn open(&mut self, inquiry: Inquiry, shell: &mut Shell) {
        let from = if shell.tab == Tab::Reading { self.from } else { shell.tab };
        let (ticket, transcript) = (self.ticket + 1, std::mem::take(&mut self.transcript));
        *self = Self { from, ticket, transcript, inquiry: inquiry.clone(), ..Self::default() };
        if let Some(words) = &inquiry.words {
            (self.level, self.words, self.is_typing) = (Level::Hits, TextBox::after(words), words.is_empty());
        }
        shell.tab = Tab::Reading;
        let (project, suite) = (shell.workspace.project.clone(), shell.workspace.suite.clone().unwrap_or_default());
        shell.perform(Effect::Reading(Job::Read { ticket, run: inquiry.run, project, suite }));
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Read(ticket, entries, causes) if ticket == self.ticket => {
                self.within = entries.iter().position(|entry| Some(&entry.result.key) == self.inquiry.within.as_ref());
                (self.entries, self.causes) = (Some(entries.into()), causes);
                self.search(shell);
            }
            News::Found(search, hits, is_over) if !search.is_cancelled() => {
                let selected = self.hits.get(self.list.cursor).cloned().filter(|_| self.list.cursor > 0);
                self.hits.extend(hits);
                self.hits.sort_by_key(|(entry, _)| *entry);
                self.list.cursor = self.hits.iter().position(|hit| Some(hit) == selected.as_ref()).unwrap_or(0);
                self.searching.take_if(|_| is_over);
            }
            News::Transcript(key, transcript) => self.transcript.fill(key, transcript, shell),
            News::Read(..) | News::Found(..) => {}
        }
        self.fetch(shell);
    }

    pub fn marked(&mut self, run_id: &str, key: &ConversationKey, mark: Mark) {
        let mut entries = self.entries.iter_mut().flat_map(Arc::make_mut);
        if let Some(entry) = entries.find(|entry| entry.run.id == run_id && entry.result.key == *key) {
            Arc::make_mut(&mut entry.result).mark(mark);
        }
    }

    fn entries(&self) -> &[Entry] {
        self.entries.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Starts afresh with the words as they are now.
    fn search(&mut self, shell: &mut Shell) {
        if self.level != Level::Hits {
            return;
        }
        (self.hits, self.searching, self.list.cursor) = (Vec::new(), None, 0);
        if let Some((search, entries)) = Search::new(&self.words.text()).zip(self.entries.clone()) {
            let cancel = CancellationToken::new();
            self.searching = Some(cancel.clone().drop_guard());
            shell.perform(Effect::Reading(Job::Search { search, entries, within: self.within, cancel }));
        }
    }

    /// The selected entry, and the place in it that the list is about.
    fn selected(&self) -> Option<(usize, Option<&Place>)> {
        let of_cause = |at: usize| {
            self.causes.get(self.cause_list.cursor)?.plays.get(at).map(|(entry, place)| (*entry, Some(place)))
        };
        match self.level {
            Level::Causes => of_cause(0),
            Level::Failures => of_cause(self.list.cursor),
            Level::Hits => {
                let hit = self.hits.get(self.list.cursor).map(|(entry, hit)| (*entry, Some(&hit.place)));
                hit.or(self.within.map(|entry| (entry, None)))
            }
        }
    }

    fn fetch(&mut self, shell: &mut Shell) {
        if let Some(key @ (_, at)) = self.transcript.want(self.selected().map(|(at, _)| (self.ticket, at))) {
            shell.perform(Effect::Reading(Job::Transcript(key, self.entries()[at].result.clone())));
        }
    }

    /// The conversation that was last read, which is the selected one or soon gives way to it.
    fn subject(&self) -> Subject {
        let held = self.transcript.held().filter(|((ticket, _), _)| *ticket == self.ticket);
        let Some((&(_, at), transcript)) = held else {
            return Subject { title: "Conversation".into(), ..Subject::default() };
        };
        let Entry { run, result, scenario, agent } = self.entries()[at].clone();
        let is_repeated =
            result.key.repeat > 0 || self.entries().get(at + 1).is_some_and(|next| next.scenario.id == scenario.id);
        Subject {
            id: stamp((&run.id, &result.key)),
            title: Subject::title_of(&scenario),
            note: if is_repeated { format!("repeat {}", result.key.repeat + 1).into() } else { Default::default() },
            place: self.selected().filter(|(selected, _)| *selected == at).and_then(|(_, place)| place.cloned()),
            transcript: transcript.clone(),
            result: Some(result),
            scenario,
            agent,
            ..Subject::default()
        }
    }

    /// Goes on through the failures of one cause after another, or through the hits.
    fn step(&mut self, forward: bool, shell: &mut Shell) {
        let (cause, len) = (self.cause_list.cursor, self.len());
        match self.level {
            _ if len == 0 => {}
            Level::Causes => (self.level, self.list.cursor) = (Level::Failures, 0),
            _ if forward && self.list.cursor + 1 < len => self.list.cursor += 1,
            _ if !forward && self.list.cursor > 0 => self.list.cursor -= 1,
            Level::Failures if forward && cause + 1 < self.causes.len() => {
                (self.cause_list.cursor, self.list.cursor) = (cause + 1, 0)
            }
            Level::Failures if !forward && cause > 0 => {
                (self.cause_list.cursor, self.list.cursor) = (cause - 1, self.causes[cause - 1].plays.len() - 1);
            }
            _ => shell.inform(if forward { "That was the last." } else { "This is the first." }),
        }
    }

    fn shown_list(&mut self) -> &mut List {
        if self.level == Level::Causes { &mut self.cause_list } else { &mut self.list }
    }

    /// The number of rows in the list.
    fn len(&self) -> usize {
        match self.level {
            Level::Causes => self.causes.len(),
            Level::Failures => self.causes[self.cause_list.cursor].plays.len(),
            Level::Hits => self.hits.len(),
        }
    }

    fn back(&mut self, shell: &mut Shell) {
        self.is_typing = false;
        match self.level {
            _ if self.focus.pane != Pane::List => self.focus.pane = Pane::List,
            Level::Failures => self.level = Level::Causes,
            Level::Hits if self.inquiry.words.is_none() => (self.level, self.searching) = (Level::Causes, None),
            _ => (shell.tab, self.searching) = (self.from, None),
        }
    }
}
