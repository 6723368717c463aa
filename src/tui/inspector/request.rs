//! Rebuilds the requests that a turn sent, from the agent as it was then.

use std::sync::Arc;

use super::Subject;
use crate::suite::{Scenario, Suite};
use crate::transcript::Transcript;
use crate::tui::action::Action;
use crate::workflow::{Error, RunOptions, Workflows};

use crate::tui::message::{Intent, Message};
use crate::tui::overlay::Page;
use crate::tui::post::Post;
use crate::tui::shell::{Shell, Tab};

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
            scenario: subject.scenario.world().into(),
            // Nothing is sent, so no model has to be downloaded.
            options: RunOptions {
                asks_before_download: false,
                ..shell.workspace.options().for_version(subject.agent.clone())
            },
            transcript: subject.transcript.clone(),
            turn,
            tab: shell.tab,
        })
    }

    pub async fn run(self, workflows: Workflows, post: Post) {
        post.send(match self.pages(&workflows).await {
            Ok(pages) => Message::Intent(Intent::View(pages)),
            Err(error) => Message::Blocked(error, Intent::Act(self.tab, Action::Request)),
        });
    }

    /// One for each message of the agent's, or for the one that it never finished.
    async fn pages(&self, workflows: &Workflows) -> Result<Vec<Page>, Error> {
        let chat = workflows.chat(&self.suite, self.scenario.clone(), &self.options)?;
        let session =
            chat.open(self.transcript.before(self.turn + 1), Box::new(|_| {})).await.map_err(anyhow::Error::from)?;
        let steps = &self.transcript.turns[self.turn].steps;
        let given = steps.iter().take_while(|step| step.frozen).count();
        let page = |step| Page {
            title: format!("Request for turn {}", self.turn + 1),
            text: session.show_request(self.turn, step),
        };
        Ok((given..steps.len().max(given + 1)).map(page).collect())
    }
}
