//! The screen of what the author proposes: drafts and fixes, to be accepted one by one. It starts `cover`, `draft` and
//! `fix`, and keeps all that they find until the studio closes, so that no key can lose what was paid for.

mod draw;
mod input;
mod item;
mod jobs;

use ratatui::text::{Line, Span};

pub use jobs::{Job, News};

use super::action::Action;
use super::editor::Target;
use super::inspector::Inspector;
use super::message::{Effect, Intent, Task};
use super::overlay::Dialog;
use super::progress::Progress;
use super::shell::{Shell, Tab};
use super::theme::{ACCENT, HEADING, MUTED};
use super::view::{Focus, Pane};
use super::widgets::list::List;
use super::widgets::pager::Pager;
use super::workspace::{file_name, files};
use crate::text::count;
use crate::transcript::Status;
use crate::workflow::RuleStatus;
use item::{Answer, Change, Item, remark};
use jobs::{Found, StudyJob};

/// A number is the position of an item. Those that play or write the files are sent once the files are saved.
pub enum ProposalsIntent {
    Estimate(Task),
    Confirmed(Task),
    Accept(usize),
    Added(usize),
}

#[derive(Default)]
pub struct Proposals {
    /// Where `Back` leads.
    from: Tab,
    /// None is ever removed, but for the last while it stands for the study that is under way.
    items: Vec<Item>,
    list: List,
    running: Option<Progress>,
    /// Counts the readings of the coverage, so that news of an earlier one is dropped.
    ticket: u64,
    focus: Focus,
    evidence: Pager,
    /// Which of a fix's examples is shown, and its conversations before and after.
    example: usize,
    sides: [Inspector; 2],
}

impl Proposals {
    /// Reads what is known of the coverage of the files as they are now.
    pub fn recall(&mut self, shell: &mut Shell) {
        self.ticket += 1;
        if let Some(suite) = shell.workspace.suite.clone() {
            let is_open = |item: &&mut Item| {
                item.suite_file == shell.workspace.suite_file && item.answer != Some(Answer::Accepted)
            };
            for item in self.items.iter_mut().filter(is_open) {
                item.is_outdated = *item.prompt != suite.agent.prompt;
                item.follow_edit();
            }
            shell.perform(Effect::Proposals(Job::Recall(self.ticket, suite, shell.workspace.options().into())));
        }
    }

    pub fn carry_out(&mut self, intent: ProposalsIntent, shell: &mut Shell) {
        match intent {
            ProposalsIntent::Estimate(task) => self.start(task, false, shell),
            ProposalsIntent::Confirmed(task) => self.start(task, true, shell),
            ProposalsIntent::Accept(at) => self.accept(at, shell),
            ProposalsIntent::Added(at) => {
                if let Some((id, file)) = self.items[at].draft_id().zip(self.items[at].suite_file.as_ref()) {
                    shell.tell(Status::Pass, format!("Added {id} to {}.", file_name(file)));
                }
                self.answer(at, Answer::Accepted);
            }
        }
    }

    fn start(&mut self, task: Task, is_confirmed: bool, shell: &mut Shell) {
        if let Some(item) = self.items.last().filter(|_| self.running.is_some()) {
            return shell.inform(format!("{} That has to end, or be stopped, first.", item.title));
        }
        let Some(suite) = shell.sound_suite() else { return };
        let cancel = is_confirmed.then(|| self.running.insert(Progress::default()).cancel.clone());
        if is_confirmed {
            let title = match task {
                Task::Cover => "Measuring the coverage…",
                Task::Draft(_) => "Drafting tests…",
                Task::Fix(_) => "Looking for a fix…",
            };
            let (suite_file, prompt) = (shell.workspace.suite_file.clone(), suite.agent.prompt.as_str().into());
            self.items.push(Item { suite_file, prompt, ..Item::new(Status::Incomplete, title.into(), Vec::new()) });
            self.select(self.items.len() - 1);
            // The coverage is watched in the gutter.
            if task == Task::Cover {
                shell.editor.show(&Target::Prompt, &shell.workspace);
            } else {
                self.show(shell);
            }
        }
        let job = StudyJob { task, suite, options: shell.workspace.options(), cancel };
        shell.perform(Effect::Proposals(Job::Study(job.into())));
    }

    pub fn show(&mut self, shell: &mut Shell) {
        if shell.tab != Tab::Proposals {
            (self.from, shell.tab) = (shell.tab, Tab::Proposals);
        }
        let has_something_to_see = self.running.is_some() || self.selected().is_some_and(Item::is_waiting);
        if let Some(at) = self.items.iter().position(Item::is_waiting).filter(|_| !has_something_to_see) {
            self.select(at);
        }
    }

    /// `is_typing` decides which keys a notice names.
    pub fn hear(&mut self, news: News, is_typing: bool, shell: &mut Shell) {
        match news {
            News::Recalled(ticket, coverage) if ticket == self.ticket => shell.editor.set_coverage(coverage),
            News::Recalled(..) => {}
            News::Step(conversations, doing) => {
                let Some((progress, item)) = self.running.as_mut().zip(self.items.last_mut()) else { return };
                progress.planned += conversations;
                // A step whose count has moved on is still the same step.
                let words = |line: &str| line.replace(char::is_numeric, "");
                item.accounts.pop_if(|last| words(&last.headline) == words(&doing));
                item.accounts.push(remark(doing));
            }
            News::Played => self.running.iter_mut().for_each(|progress| progress.played += 1),
            News::Covered => self.recall(shell),
            News::Ended(found) => self.end(found, is_typing, shell),
            News::Applied(at, restored) => {
                let files: Vec<String> = restored.files.iter().map(|file| file_name(file)).collect();
                let (files, version) = (files.join(" and "), restored.previous_version);
                shell.tell(Status::Pass, format!("Applied to {files}. What was there is version {version}."));
                // Saving nothing reads the files again.
                shell.perform(Effect::Files(files::Job::Save { edits: Vec::new(), then: None }));
                self.answer(at, Answer::Accepted);
            }
        }
    }

    fn end(&mut self, found: Option<Found>, is_typing: bool, shell: &mut Shell) {
        let Some((progress, begun)) = self.running.take().zip(self.items.pop()) else { return };
        let Some(found) = found else {
            self.recall(shell);
            if progress.cancel.is_cancelled() {
                shell.warn("Stopped before anything was played.");
            }
            if self.items.is_empty() && shell.tab == Tab::Proposals {
                shell.tab = self.from;
            }
            return self.list.cursor = self.list.cursor.min(self.items.len().saturating_sub(1));
        };
        let key = |action| shell.keymap.label_while(is_typing, action);
        let (stopped, has_gaps) = match &found {
            Found::Coverage(it) => (&it.effort.stopped, it.count(RuleStatus::Unprotected) > 0),
            Found::Drafts(it) => (&it.effort.stopped, false),
            // Its verdict gives the reason.
            Found::Fix(_) => (&None, false),
        };
        let stopped = stopped.as_ref().map(|why| format!("Stopped: {}. ", why.trim_end_matches('.')));
        let next = match () {
            _ if has_gaps => format!(" {} drafts tests for the rest.", key(Action::DraftAll)),
            _ if shell.tab != Tab::Proposals => format!(" Press {} to see it.", key(Action::Proposals)),
            _ => String::new(),
        };
        let items = Item::all_of(found).into_iter();
        self.items.extend(items.map(|item| Item {
            suite_file: begun.suite_file.clone(),
            prompt: begun.prompt.clone(),
            ..item
        }));
        self.recall(shell);
        if let Some(last) = self.items.last() {
            let status = if stopped.is_some() { Status::Error } else { last.status };
            shell.tell(status, format!("{}{}.{next}", stopped.unwrap_or_default(), last.title.trim_end_matches('.')));
        }
    }

    fn accept(&self, at: usize, shell: &mut Shell) {
        let Some(suite) = shell.sound_suite() else { return };
        match &self.items[at].change {
            Some(Change::Draft(_, text)) => {
                let then = Intent::Proposals(ProposalsIntent::Added(at));
                shell.perform(Effect::Files(files::Job::AddDraft { yaml: text.text() + "\n", then }));
            }
            Some(Change::Fix(fix)) => shell.perform(Effect::Proposals(Job::Apply(at, fix.clone(), suite))),
            None => {}
        }
    }

    /// The cursor goes on to the next that waits, unless the user has moved it.
    fn answer(&mut self, at: usize, answer: Answer) {
        self.items[at].answer = Some(answer);
        if self.list.cursor == at {
            let mut others = (at..self.items.len()).chain(0..at);
            self.select(others.find(|other| self.items[*other].is_waiting()).unwrap_or(at));
        }
    }

    fn select(&mut self, at: usize) {
        (self.list.cursor, self.example) = (at, 0);
        self.focus = Focus { pane: Pane::List, zoomed: self.focus.zoomed && self.focus.pane == Pane::List };
        self.evidence = Pager::default();
    }

    fn selected(&self) -> Option<&Item> {
        self.items.get(self.list.cursor)
    }

    fn waiting(&self) -> usize {
        self.items.iter().filter(|item| item.is_waiting()).count()
    }

    /// For the status line of every screen: how far a study has got, or that something waits for an answer.
    pub fn status(&self, spinner: &str, is_typing: bool, shell: &Shell) -> Option<Line<'static>> {
        let key = |action| Span::styled(shell.keymap.label_while(is_typing, action), HEADING);
        let Some((progress, item)) = self.running.as_ref().zip(self.items.last()) else {
            let waiting = Some(self.waiting()).filter(|waiting| *waiting > 0 && shell.tab != Tab::Proposals)?;
            let words = format!("{} to review: press ", count(waiting, "proposal"));
            return Some(Line::from(vec![words.into(), key(Action::Proposals)]));
        };
        let mut line = Line::from(Span::styled(format!("{spinner} "), ACCENT));
        if progress.planned > 0 {
            line.extend(progress.spans());
            line.push_span(Span::styled(" · ", MUTED));
        }
        line.extend([key(Action::Stop), " stop".into(), Span::styled(" · ", MUTED)]);
        line.push_span(item.accounts.last().map_or(&item.title, |step| &step.headline).clone());
        Some(line)
    }

    /// What to ask before the studio closes, if that would lose anything.
    pub fn objection(&self) -> Option<Dialog> {
        let text = match (self.waiting(), self.items.last().filter(|_| self.running.is_some())) {
            (0, None) => return None,
            (0, Some(item)) => format!("{} Quitting stops it, and keeps no draft or fix.", item.title),
            (waiting, _) => format!("You have {} to review, which quitting does not keep.", count(waiting, "proposal")),
        };
        let show = Intent::Act(Tab::Proposals, Action::Proposals);
        // Here `y` accepts a proposal, so a stray one must not quit.
        Some(Dialog::new("Quit?", text).choice('s', "Show me", show).choice('Q', "Quit anyway", Intent::Quit))
    }
}
