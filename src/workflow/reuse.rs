//! Reuses each earlier play that no edit has touched, so that a run pays only for what changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::json;

use super::Workflows;
use crate::record::{Conversation, ConversationKey, Fingerprints, Origin, Part, Run};
use crate::runner::{Job, Regrade, Start};
use crate::secrets;
use crate::store::Scope;
use crate::suite::CheckKind;
use crate::transcript::{FaultSource, Status};

/// How many of a suite's runs are listed, and how many of those by the same agent are read.
const LISTED_RUNS: u32 = 200;
const READ_RUNS: usize = 20;

impl Workflows {
    /// Takes the latest play that fits, whatever its verdict. An error is played again.
    pub(super) fn reuse_plays(&self, run: &Run, jobs: &mut [Job]) -> Result<()> {
        let (header, suite) = (&run.header, &run.suite);
        // What a program or a server does cannot be told from the files.
        if suite.agent.is_outside() || !suite.agent.mcp.is_empty() {
            return Ok(());
        }
        let now = Fingerprints::of_suite(suite, header.live_tools);
        let mut open: HashMap<ConversationKey, &mut Job> = jobs.iter_mut().map(|job| (job.key.clone(), job)).collect();
        let listed =
            self.store.runs(Scope { project: Some(&header.project), suite: Some(&header.suite) }, LISTED_RUNS)?;
        // A regrade's snapshot has the scenarios that graded its plays, not those that shaped them.
        let akin = listed
            .iter()
            .filter(|it| it.origin == Origin::Run && !it.from_file && it.agent_version == header.agent_version);
        let mut errored = HashSet::new();
        for earlier in akin.take(READ_RUNS) {
            if open.is_empty() {
                break;
            }
            let Ok(earlier) = self.store.run(&earlier.id) else { continue };
            // A new day is no edit, but its plays hold other words.
            if earlier.suite.today.as_ref().zip(suite.today.as_ref()).is_some_and(|(then, now)| then != now) {
                continue;
            }
            let shared = Fingerprints::of_suite(&earlier.suite, earlier.header.live_tools).edits_between_runs(&now);
            let scenarios = earlier.suite.scenarios_by_id();
            // A person may have left their marks on a regrade of it.
            let regrade = listed.iter().find(|it| it.regrades.as_ref() == Some(&earlier.header.id));
            let regraded =
                regrade.and_then(|it| self.store.run(&it.id).ok()).into_iter().flat_map(|run| run.conversations);
            let mut regraded: HashMap<_, _> =
                regraded.filter(|it| it.marks().next().is_some()).map(|it| (it.key.clone(), it)).collect();
            for played in earlier.conversations.iter().filter(|played| played.has_transcript()) {
                let Some((job, was)) = open.get(&played.key).zip(scenarios.get(played.key.scenario_id.as_str())) else {
                    continue;
                };
                let edits = shared.for_scenario(was, &job.scenario).that_reach(played, &job.scenario, suite);
                // What a tool's own program or a back end answers may depend on files that no command names.
                let met_a_program = (header.live_tools || suite.backend.is_some()) && !played.tools.is_empty();
                let is_undecided = played.outcome.status == Status::Error;
                let lacks_a_judge =
                    is_undecided && played.outcome.error.as_ref().is_some_and(|it| it.origin == FaultSource::Judge);
                if !edits.leave_the_play() || met_a_program || errored.contains(&played.key) {
                    continue;
                } else if is_undecided && !lacks_a_judge {
                    // An older play must not stand in for one that went wrong since.
                    errored.insert(played.key.clone());
                    continue;
                }
                // A program that decides may have changed in a file that its command does not name.
                let runs_a_program = || job.scenario.has_check(CheckKind::CheckCommand);
                let what = match () {
                    _ if lacks_a_judge
                        || [Part::Rubric, Part::Judge, Part::Policy].iter().any(|part| edits.has(*part)) =>
                    {
                        Regrade::Everything
                    }
                    _ if !edits.is_empty() || runs_a_program() => Regrade::Checks,
                    _ => Regrade::Nothing,
                };
                // Checks cannot read what was masked before it was stored.
                if what != Regrade::Nothing && json!(*played.read_transcript()?).to_string().contains(secrets::MASK) {
                    errored.insert(played.key.clone());
                    continue;
                }
                let Conversation { label, review, .. } = regraded.remove(&played.key).unwrap_or_else(|| played.clone());
                let played_in = played.played_in.clone().or_else(|| Some(earlier.header.id.clone()));
                let start = Start::Played(Conversation { played_in, label, review, ..played.clone() }.into(), what);
                open.remove(&played.key).into_iter().zip([start]).for_each(|(job, start)| job.start = start);
            }
        }
        Ok(())
    }
}
