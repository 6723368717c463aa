//! Rebuilds the requests that a turn sent, from the agent as it was then.

use std::sync::Arc;

use super::Subject;
use crate::runner::{RunOptions, Runner, Session};
use crate::suite::{Scenario, Suite};
use crate::transcript::Transcript;
use crate::tui::action::Action;
use crate::tui::chat::setting_of;
use crate::tui::message::{Intent, Message};
use crate::tui::overlay::Page;
use crate::tui::shell::{Shell, Tab};
use crate::tui::worker::{Obstacle, Post};

pub struct RequestJob {
    suite: Arc<Suite>,
    scenario: Arc<Scenario>,
    options: RunOptions,
    transcript: Arc<Transcript>,
    turn: usize,
    tab: Tab,
}

impl RequestJob {
    pub(super) fn new(subject: &Subject, turn: usize, shell: &mut Shell) -> Option<Self> {
        let asked = &subject.transcript.turns[turn];
        if !asked.steps.is_empty() && asked.live_steps().next().is_none() {
            shell.inform("This turn is given history, so no request was sent for it.");
            return None;
        }
        Some(Self {
            suite: shell.workspace.suite.clone()?,
            scenario: setting_of(&subject.scenario).into(),
            options: RunOptions { agent: Some(subject.agent.clone()), model: None, ..shell.workspace.options() },
            transcript: subject.transcript.clone(),
            turn,
            tab: shell.tab,
        })
    }

    pub async fn run(self, runner: Runner, post: Post) {
        post.send(match self.pages(&runner).await {
            Ok(pages) => Message::Intent(Intent::View(pages)),
            Err(error) => Message::Blocked(Obstacle::from(error), Intent::Act(self.tab, Action::Request)),
        });
    }

    /// One for each message of the agent's, or for the one that it never finished.
    async fn pages(&self, runner: &Runner) -> anyhow::Result<Vec<Page>> {
        let stage = runner.stage(&self.suite, &self.scenario, &self.options)?;
        let session =
            Session::open(stage, self.scenario.clone(), self.transcript.before(self.turn + 1), Box::new(|_| {}))
                .await?;
        let steps = &self.transcript.turns[self.turn].steps;
        let given = steps.iter().take_while(|step| step.frozen).count();
        let page = |step| Page {
            title: format!("Request for turn {}", self.turn + 1),
            text: session.show_request(self.turn, step),
        };
        Ok((given..steps.len().max(given + 1)).map(page).collect())
    }
}
