//! What every view shares, and the way in which a view asks for anything outside itself.

use std::collections::VecDeque;
use std::sync::Arc;

use super::action::Action;
use super::editor::{Editor, Target};
use super::keymap::Keymap;
use super::message::{Effect, Handoff, Intent};
use super::overlay::Dialog;
use super::view::View;
use super::workspace::{Workspace, files};
use crate::suite::Suite;
use crate::text::count;
use crate::transcript::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Practice,
    Chat,
    History,
    Compare,
    /// These are reached from the others, and have no place in the header.
    Reading,
    Grid,
    Proposals,
}

impl Tab {
    /// In the order of the header, each with the action that goes to it.
    pub const ALL: &[(Self, Action)] = &[
        (Self::Practice, Action::Practice),
        (Self::Chat, Action::Chat),
        (Self::History, Action::History),
        (Self::Compare, Action::Compare),
    ];
}

/// A line of news above the footer. It stays until the next key.
pub struct Notice {
    pub status: Status,
    pub text: String,
}

pub struct Shell {
    pub tab: Tab,
    pub keymap: Arc<Keymap>,
    pub workspace: Workspace,
    pub editor: Editor,
    pub notice: Option<Notice>,
    /// Set while an action that waited for a save is carried out, so that typing on does not hold it up again.
    pub(super) just_saved: bool,
    pub(super) effects: Vec<Effect>,
    pub(super) intents: VecDeque<Intent>,
    pub(super) opened: Vec<Box<dyn View>>,
    pub(super) closing: bool,
}

impl Shell {
    pub fn new(keymap: Keymap, workspace: Workspace) -> Self {
        Self {
            tab: Tab::default(),
            keymap: keymap.into(),
            workspace,
            editor: Editor::default(),
            notice: None,
            just_saved: false,
            effects: Vec::new(),
            intents: VecDeque::new(),
            opened: Vec::new(),
            closing: false,
        }
    }

    pub fn perform(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// It is carried out as soon as the present update is over.
    pub fn intend(&mut self, intent: Intent) {
        self.intents.push_back(intent);
    }

    pub fn open(&mut self, overlay: impl View + 'static) {
        self.opened.push(Box::new(overlay));
    }

    /// Closes the overlay that is acting.
    pub fn close(&mut self) {
        self.closing = true;
    }

    pub fn tell(&mut self, status: Status, text: impl Into<String>) {
        self.notice = Some(Notice { status, text: text.into() });
    }

    pub fn inform(&mut self, text: impl Into<String>) {
        self.tell(Status::Ungraded, text);
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.tell(Status::Error, text);
    }

    pub fn copy(&mut self, text: String) {
        self.inform(format!("Sent {} to the terminal's clipboard.", count(text.lines().count(), "line")));
        self.perform(Effect::Terminal(Handoff::Copy(text)));
    }

    /// Writes a scenario that was made from a conversation into the suite's file, or says why it could not be made.
    pub fn add_scenario(&mut self, scenario: anyhow::Result<crate::suite::Scenario>) {
        match scenario {
            Ok(scenario) => self.perform(Effect::Files(files::Job::Amend(files::Amendment::Add(scenario.into())))),
            Err(error) => self.warn(format!("Not saved: {error}.")),
        }
    }

    /// The suite as the editor shows it, for an action that plays it.
    ///
    /// `None` when there are unsaved edits: they are saved, and `tab` then gets `action` again. Also `None` when the
    /// files have an error, which is shown.
    pub fn playable(&mut self, tab: Tab, action: Action) -> Option<Arc<Suite>> {
        if self.editor.is_unsaved() && !self.just_saved {
            self.save(Some(Intent::Act(tab, action)));
            return None;
        }
        self.sound_suite()
    }

    /// The suite as it is saved. `None` when the files have an error, which is shown.
    pub fn sound_suite(&mut self) -> Option<Arc<Suite>> {
        if !self.workspace.problems.is_empty() {
            self.warn("Nothing can run until this error is fixed.");
            self.intend(Intent::Edit(Target::Problem));
        } else if self.workspace.suite.is_none() {
            self.offer_starter();
        } else {
            return self.workspace.suite.clone();
        }
        None
    }

    /// Saves every edited file, and goes on to `then` once the suite has been read again.
    pub fn save(&mut self, then: Option<Intent>) {
        if self.editor.has_clash() {
            self.warn("Not saved: keep what you want between <<<<<<< and >>>>>>>, and delete the marker lines.");
            self.intend(Intent::Edit(Target::Problem));
        } else if self.editor.is_unsaved() {
            self.perform(Effect::Files(files::Job::Save { edits: self.editor.edits(), then }));
        } else {
            self.intents.extend(then);
        }
    }

    /// Goes on to something that would leave the edited files behind, once the user has said what becomes of them.
    pub fn leave(&mut self, for_what: impl Fn() -> Intent) {
        if !self.editor.is_unsaved() {
            return self.intend(for_what());
        }
        let dialog = Dialog::new("Unsaved changes", format!("You have changed {}.", self.editor.unsaved_names()))
            .choice('s', "Save", Intent::AfterSaving(for_what().into()))
            .choice('d', "Discard the changes", Intent::AfterDiscarding(for_what().into()));
        self.open(dialog);
    }

    pub fn offer_starter(&mut self) {
        let text = format!(
            "There is no suite in {}. Create one? It has a small support agent and a few scenarios, ready to run \
             and to change.",
            self.workspace.root.display()
        );
        let create = Effect::Files(files::Job::CreateStarter).into();
        self.open(Dialog::new("Welcome to Etude", text).choice('y', "Create a starter suite", create));
    }
}
