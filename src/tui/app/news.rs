//! What the studio does with news from the background.

use indicatif::HumanBytes;

use super::App;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::editor::Target;
use crate::tui::message::{Effect, Intent, Message};
use crate::tui::overlay::Dialog;
use crate::tui::shell::Tab;
use crate::tui::workspace::{file_name, files};
use crate::tui::{proposals, stored};
use crate::workflow::Error;

impl App {
    pub fn hear(&mut self, message: Message) {
        let is_typing = matches!(message, Message::Proposals(_)) && self.mode().typing;
        let shell = &mut self.shell;
        let is_stale = matches!(shell.tab, Tab::History | Tab::Compare) && message.changes_the_record();
        match message {
            Message::Files(files::News::Saved(edit)) => {
                shell.tell(Status::Pass, format!("Saved {}.", file_name(&edit.path)));
                shell.editor.saved(edit);
            }
            Message::Files(files::News::Read(reading)) => self.take_in(*reading),
            Message::Checked(checked) => shell.editor.checked(checked),
            Message::Catalog(offers) => shell.workspace.catalog = Some(offers.into()),
            Message::Preparing(progress) => shell.workspace.preparing = progress,
            Message::Blocked(error, retry) => self.ask_about(error, retry),
            Message::Failed(message) => shell.warn(message),
            Message::Panicked(report) => {
                let text = format!("What it was doing, such as a save or a run, has not finished.\n\n{report}");
                shell.open(Dialog::new("Etude has met a bug", text));
            }
            Message::Intent(intent) => shell.intend(intent),
            Message::Stored(stored::News::Promoted(header)) => {
                shell.tell(Status::Pass, format!("Run {} is now the baseline of {}.", header.title(), header.suite));
                self.screens.practice.recall(shell);
            }
            Message::Stored(stored::News::Marked(run_id, key, mark)) => {
                self.screens.reading.marked(&run_id, &key, mark.clone());
                self.screens.practice.marked(&run_id, &key, mark);
            }
            Message::Stored(stored::News::Changed) => {}
            Message::Reading(news) => self.screens.reading.hear(news, shell),
            Message::Proposals(news) => {
                // A fix starts with a run of the suite.
                if matches!(news, proposals::News::Ended(_)) {
                    self.screens.practice.recall(shell);
                }
                self.screens.proposals.hear(news, is_typing, shell);
            }
            Message::Grid(news) => self.screens.grid.hear(news, shell),
            Message::Practice(news) => self.screens.practice.hear(news, shell),
            Message::Chat(news) => self.screens.chat.hear(news, shell),
            Message::History(news) => self.screens.history.hear(news, shell),
            Message::Compare(news) => self.screens.compare.hear(news, shell),
        }
        if is_stale {
            self.screens.get(self.shell.tab).enter(&mut self.shell);
        }
        self.follow_up();
    }

    fn take_in(&mut self, mut reading: files::Reading) {
        let shell = &mut self.shell;
        let is_first = !shell.workspace.is_read;
        let is_another = is_first || reading.suite_file != shell.workspace.suite_file;
        let was_sound = shell.workspace.problems.is_empty();
        let (then, added) = (reading.then.take(), reading.added.take());
        let sources = std::mem::take(&mut reading.sources);
        let remembered = reading.memory.as_ref().and_then(|memory| memory.scenario.clone());
        shell.workspace.take_in(reading);
        shell.effects.extend(shell.workspace.warm_up());
        if let Some(news) = shell.editor.take_in(sources, &shell.workspace, is_another) {
            shell.warn(news);
        }
        self.screens.proposals.recall(shell);
        self.screens.practice.suite_changed(added.clone().or(remembered), shell);

        if let Some(id) = added {
            shell.tab = Tab::Practice;
            let run = shell.keymap.label(Action::SaveAndRun);
            shell.tell(Status::Pass, format!("Added {id}. Change what you like, and {run} runs it."));
            shell.intend(Intent::Edit(Target::Scenario(id)));
        }
        match shell.workspace.problems.first() {
            None if is_another && shell.workspace.suite_file.is_none() => shell.offer_starter(),
            Some(_) if is_another => {
                self.early.clear();
                shell.intend(Intent::Edit(Target::Problem));
            }
            Some(problem) if was_sound => shell.warn(format!("{} now has an error.", file_name(&problem.path))),
            _ => {}
        }
        shell.intents.extend(then);
        self.screens.practice.keep_up(shell);
        shell.just_saved = true;
        self.follow_up();
        self.shell.just_saved = false;
        for event in std::mem::take(&mut self.early) {
            self.input(event);
        }
    }

    fn ask_about(&mut self, error: Error, retry: Intent) {
        let choose_model = Intent::Act(self.shell.tab, Action::Models);
        let dialog = match error {
            Error::Untrusted(request) => {
                let text = format!(
                    "This suite would:\n\n  {}\n\nThat happens outside the sandbox, with your rights. Allow it in {}? \
                     You will be asked again if it changes.",
                    request.targets.join("\n  "),
                    request.folder
                );
                Dialog::new("Trust this suite?", text).choice('y', "Allow", Effect::Trust(request, retry).into()).wary()
            }
            Error::Download(bytes) => {
                let text = format!(
                    "This suite uses the built-in model, which runs on this machine and needs no key. It has to be \
                     downloaded from Hugging Face once: {}.",
                    HumanBytes(bytes)
                );
                Dialog::new("Download the built-in model?", text)
                    .choice('y', "Download it and run", Intent::AllowDownload(retry.into()))
                    .choice('m', "Choose another model", choose_model)
            }
            Error::Model(error) => Dialog::new("The model cannot be used", error.to_string()).choice(
                'm',
                "Choose another model",
                choose_model,
            ),
            other => Dialog::new("This cannot run", other.to_string()),
        };
        self.shell.open(dialog);
    }
}
