//! Conversations outside any run, such as a chat or a fork. Each is stored as a run of its own, which is never graded.

use std::sync::Arc;

use super::plan::setup;
use super::{Error, RunOptions, Workflows};
use crate::provider::Preparing;
use crate::record::{Conversation, ConversationKey, Origin, Run};
use crate::runner::{Harness, Listener, Session};
use crate::suite::{Agent, Scenario, Suite};
use crate::text::excerpt;
use crate::transcript::{Fault, Outcome, Transcript};

pub struct Chat {
    harness: Arc<Harness>,
    scenario: Arc<Scenario>,
}

impl Workflows {
    /// It has a caller and a judge if `scenario` needs them.
    pub fn chat(&self, suite: &Suite, mut scenario: Arc<Scenario>, options: &RunOptions) -> Result<Chat, Error> {
        // A stored scenario only names its state file.
        if let Some(named) = scenario.state_file.as_ref().filter(|file| file.values.is_none()) {
            let mut files = suite.scenarios.iter().chain([&suite.defaults]).filter_map(|it| it.state_file.as_ref());
            let present = files.find(|file| file.path == named.path);
            require!(
                present.is_some(),
                "this conversation started from {}, which the suite no longer uses",
                named.path
            );
            Arc::make_mut(&mut scenario).state_file = present.cloned();
        }
        let mut played =
            Suite { scenarios: vec![scenario.clone()], agent: self.agent(suite, options)?, ..suite.clone() };
        self.choose_examiners(&mut played, suite, options, true)?;
        Ok(Chat { harness: self.harness(played.into(), options, setup(options, true))?, scenario })
    }
}

/// A chat as it is stored. It has a suite name of its own, so that it is compared with no run.
pub fn chat_as_run(project: String, suite: &str, agent: Arc<Agent>, scenario: Scenario, transcript: Transcript) -> Run {
    let title =
        transcript.turns.iter().map(|turn| turn.user.as_str()).find(|said| !said.is_empty()).unwrap_or_default();
    let scenario = Scenario { id: "chat".into(), title: excerpt(title, 80), ..scenario };
    let played = Suite { name: format!("chat:{suite}"), agent, scenarios: vec![scenario.into()], ..Suite::default() };
    let mut run = Run::begin(played.into(), project, Origin::Chat);

    let key = ConversationKey { scenario_id: "chat".into(), repeat: 0 };
    run.conversations.push(Conversation::new(key, transcript, Outcome::default(), 0));
    run.sum_up();
    run
}

impl Chat {
    /// Downloads and loads the models.
    pub async fn prepare(&self, progress: &(dyn Fn(Preparing) + Send + Sync)) -> Result<(), Error> {
        Ok(self.harness.prepare(progress).await?)
    }

    /// One conversation that goes on from `before`.
    pub async fn open(&self, before: Transcript, listener: Listener) -> Result<Session, Fault> {
        Session::open(self.harness.clone(), self.scenario.clone(), before, listener).await
    }
}
