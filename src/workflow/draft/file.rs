//! The suite file that drafts are loaded in and saved to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::suite::{self, EditError, Loader, Problem, Problems, Suite};

pub struct DraftFile {
    pub path: PathBuf,
    /// The agent of a suite that names none.
    agent: Option<PathBuf>,
    /// Its settings with no scenarios, which is what a new file starts as.
    empty: String,
}

/// Why a scenario does not go into the file.
#[derive(Debug, thiserror::Error)]
pub enum NotAdded {
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    Disk(#[from] std::io::Error),
}

impl NotAdded {
    /// Without the places of its problems, which lie in a text that was never saved.
    pub fn in_short(&self) -> String {
        let Self::Invalid(problems) = self else { return self.to_string() };
        let with_help = |it: &Problem| it.help.iter().fold(it.message.clone(), |text, help| format!("{text} ({help})"));
        Vec::from_iter(problems.iter().map(with_help)).join("; ")
    }
}

impl DraftFile {
    /// The suite's own file, or else `output`. A new one gets the suite's settings, and one that exists keeps its own.
    pub fn of(suite: &Suite, output: Option<&Path>) -> Result<Self> {
        let own = suite.path.as_deref().context("this suite has no file")?;
        let path = output.unwrap_or(own);
        let (dir, is_new) = (path.parent().unwrap_or(path).join("."), !path.exists());
        let moved = |named: &str| {
            is_new.then(|| suite::path_from(&dir, &suite.dir().join(named)).ok()).flatten().unwrap_or(named.into())
        };
        let source = if is_new { own } else { path };
        let text = suite::read_text(source).with_context(|| format!("cannot read {}", source.display()))?;
        let empty = suite::as_empty_suite(&text, &suite::file_stem(path), moved)?;
        let file = Self { path: path.into(), agent: suite.agent.path.clone(), empty };
        // Drafts are paid for, so a file that cannot take them is refused first.
        let cannot = || format!("scenarios cannot be added to {}", path.display());
        let hint = if is_new { "; put it in the suite's folder" } else { "" };
        let trial = file.load(&suite::scripted_template("trial")).with_context(|| cannot() + hint)?;
        ensure!(trial.agent.version() == suite.agent.version(), "{}: it tests another agent", cannot());
        Ok(file)
    }

    /// A suite of this one scenario.
    pub(super) fn load(&self, scenario: &str) -> Result<Suite, NotAdded> {
        self.suite_of(suite::append_scenario(&self.empty, scenario)?)
    }

    fn suite_of(&self, text: String) -> Result<Suite, NotAdded> {
        Ok(Loader { agent: self.agent.clone(), unsaved: [(self.path.clone(), text)].into() }.suite(&self.path)?)
    }

    fn text(&self) -> Result<String, NotAdded> {
        if self.path.exists() { Ok(suite::read_text(&self.path)?) } else { Ok(self.empty.clone()) }
    }

    /// Its scenarios as they are now.
    pub(super) fn scenarios(&self) -> Vec<std::sync::Arc<suite::Scenario>> {
        self.text().and_then(|text| self.suite_of(text)).map(|suite| suite.scenarios).unwrap_or_default()
    }

    /// Adds to the file as it is now, which stays as it is unless it then loads.
    pub fn add<'a>(&self, scenarios: impl IntoIterator<Item = &'a str>) -> Result<(), NotAdded> {
        let text = scenarios.into_iter().try_fold(self.text()?, |text, it| suite::append_scenario(&text, it))?;
        self.suite_of(text.clone())?;
        Ok(suite::save(&self.path, &text)?)
    }
}
