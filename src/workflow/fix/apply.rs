//! Writes a proved edit into the agent's files, at once or after the user has read it.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Fix, FixVerdict};
use crate::home::Home;
use crate::record::{Fingerprints, Tally};
use crate::store::Store;
use crate::suite::{self, Agent, Loader, Suite};
use crate::workflow::{Restored, StudyPlan, restore};
use crate::{secrets, text};

const KIND: &str = "fix";

/// The last edit that was proved for a suite.
#[derive(Serialize, Deserialize)]
struct Proved {
    /// Of all that it was proved on.
    fingerprint: String,
    prompt: String,
    fixed: Vec<String>,
    still_failing: Vec<String>,
    evidence: [Tally; 4],
}

impl Fix {
    /// Writes the edit into the agent's files, unless their prompt has changed since. An editor saves first.
    pub fn apply(&self, home: &Home, store: &Store, suite: &Suite) -> Result<Restored> {
        let loader = Loader { agent: suite.agent.path.clone(), ..Loader::default() };
        let now = loader.suite(suite.path.as_ref().context("this suite has no file")?)?;
        let [before, after] = &self.prompts;
        ensure!(
            now.agent.prompt == *before,
            "the prompt has changed since the fix was tested, so it was left as it is; undo that change, or look for a fix again"
        );
        restore(home, store, &now, &Agent { prompt: after.clone(), ..Agent::clone(&now.agent) })
    }
}

impl StudyPlan {
    /// Finds a prompt that cannot be written before an edit has been paid for.
    pub fn check_appliable(&self) -> Result<()> {
        if let (None, Some(file)) = (&self.agent.prompt_file, &self.agent.path) {
            let edited = suite::set_agent_value(&suite::read_text(file)?, "prompt", Some(&"Another prompt.".into()));
            edited.with_context(|| format!("no edit can be written to the prompt in {}", file.display()))?;
        }
        Ok(())
    }

    fn fingerprint(&self) -> String {
        let shared =
            Fingerprints::of_suite(&Suite { agent: self.agent.clone(), ..self.suite.clone() }, self.options.live_tools);
        let scenarios = self.suite.scenarios.iter().map(|it| it.id.clone() + &shared.digest_for(it, |_| true));
        text::digest(scenarios.chain(self.selected().iter().map(|it| it.id.clone())).collect::<Vec<_>>().join(" "))
    }

    pub(super) fn keep(&self, fix: &Fix) -> Result<()> {
        let prompt = fix.prompts[1].clone();
        if fix.verdict != FixVerdict::Fixed || secrets::mask(&prompt) != prompt {
            return Ok(());
        }
        let proved = Proved {
            fingerprint: self.fingerprint(),
            prompt,
            fixed: fix.fixed.clone(),
            still_failing: fix.still_failing.clone(),
            evidence: [fix.with, fix.without, fix.reworded_with, fix.reworded_without],
        };
        self.workflows.store.save_findings([&self.options.project_of(&self.suite), &self.suite.name, KIND], &proved)
    }

    /// The edit that was last proved, if nothing has changed since. Another search might find one that nobody has read.
    pub fn proved_fix(&self) -> Result<Option<Fix>> {
        let proved = self.workflows.store.findings([&self.options.project_of(&self.suite), &self.suite.name, KIND])?;
        Ok(proved.filter(|it: &Proved| it.fingerprint == self.fingerprint()).map(|proved| {
            let mut fix = Fix { still_failing: proved.still_failing, ..self.no_fix() };
            [fix.with, fix.without, fix.reworded_with, fix.reworded_without] = proved.evidence;
            fix.effort.notes.push("This edit was proved earlier, and nothing has changed since.".into());
            fix.accept(proved.prompt, proved.fixed);
            fix
        }))
    }
}
