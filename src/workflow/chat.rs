//! Conversations outside any run, such as a chat or a fork. They are not stored.

use std::sync::Arc;

use super::plan::setup;
use super::{Error, RunOptions, Workflows};
use crate::provider::Preparing;
use crate::runner::{Harness, Listener, Session};
use crate::suite::{Scenario, Suite};
use crate::transcript::{Fault, Transcript};

pub struct Chat {
    harness: Arc<Harness>,
    scenario: Arc<Scenario>,
}

impl Workflows {
    /// It has a caller and a judge if `scenario` needs them.
    pub fn chat(&self, suite: &Suite, scenario: Arc<Scenario>, options: &RunOptions) -> Result<Chat, Error> {
        let mut played =
            Suite { scenarios: vec![scenario.clone()], agent: self.agent(suite, options)?, ..suite.clone() };
        self.choose_examiners(&mut played, suite, options, true)?;
        Ok(Chat { harness: self.harness(played.into(), options, setup(options, true))?, scenario })
    }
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
