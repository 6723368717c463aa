//! Decides everything about a run before any model is called, and plays it.

use std::sync::Arc;

use anyhow::anyhow;
use tokio_util::sync::CancellationToken;

use super::trust::TrustRequest;
use super::{Baseline, Error, RunOptions, Setting, Workflows, examiners};
use crate::grade::Prompt;
use crate::record::{ConversationKey, Origin, Run, RunHeader, Shard};
use crate::runner::{Batch, Budget, Harness, Job, Observer, Regrade, Setup, Start};
use crate::store::Lease;
use crate::suite::{Examiner, Role, Scenario, Scripts, Suite, Syntax};
use crate::text::count;

pub struct Plan {
    /// With whatever was already played, when resuming.
    pub run: Run,
    /// While any clone of it lives, no one else can resume or prune the run.
    pub lease: Arc<Lease>,
    pub(super) harness: Arc<Harness>,
    pub(super) jobs: Vec<Job>,
    pub(super) budget: Budget,
}

impl Plan {
    /// The number that are still to come.
    pub fn conversations(&self) -> usize {
        self.jobs.len()
    }

    /// Whether it would do no more than copy results that are stored.
    pub fn is_up_to_date(&self) -> bool {
        self.jobs.iter().all(|job| matches!(job.start, Start::Played(_, Regrade::Nothing)))
    }

    /// The bytes that have to be downloaded first.
    pub fn pending_download(&self) -> Option<u64> {
        self.harness.pending_download()
    }

    /// It has one request in flight at a time, as a local model needs.
    pub fn is_serial(&self) -> bool {
        self.harness.jobs == 1
    }
}

impl Workflows {
    pub fn plan(&self, suite: &Suite, options: &RunOptions) -> Result<Plan, Error> {
        self.plan_beside(suite, options, None)
    }

    /// `beside` is the harness of another variant in the same experiment.
    pub(super) fn plan_beside(
        &self,
        suite: &Suite,
        options: &RunOptions,
        beside: Option<&Harness>,
    ) -> Result<Plan, Error> {
        let whole = suite.with_agent(self.agent(suite, options)?);
        // Loading has checked the suite's own prompt, but not one from another file.
        let is_from_elsewhere = options.prompt.is_some() || options.agent.as_ref().is_some_and(|it| it.path.is_some());
        if is_from_elsewhere && whole.agent.syntax != Syntax::Plain {
            let checked = whole.check_prompt_is_meant(&suite.agent.prompt);
            checked.map_err(|error| anyhow!("the prompt cannot be rendered: {error}"))?;
        }
        let selected = options.selection.within(&whole);
        require!(!selected.is_empty(), "nothing is selected in suite `{}`", suite.name);
        let partial = selected.len() < suite.scenarios.len();
        let mut played = Suite { scenarios: selected, ..whole };
        if let Some(repeats) = options.repeats {
            played.repeats = repeats;
            played.scenarios = played.scenarios.iter().map(|scenario| with_repeats(scenario, None)).collect();
        }
        let filler = self.filler(suite, options)?;
        let setup = Setup { beside, filler: filler.as_ref(), ..setup(options, true) };
        let mut plan = self.begin(played, suite, options, setup)?;
        plan.jobs = jobs(&plan.run.suite, options.shard);
        if options.only_changed {
            self.reuse_plays(&plan.run, &mut plan.jobs)?;
            plan.run.header.notes.extend(reuse_note(&plan.jobs));
        }
        let is_variant = options.is_variant && plan.run.suite.agent.written_version() != suite.agent.written_version();
        plan.run.header =
            RunHeader { is_variant, partial, shard: options.shard, planned: plan.jobs.len(), ..plan.run.header };
        Ok(plan)
    }

    /// Plays and stores the plan. A run that is cancelled or stopped comes back as incomplete. Transcripts stay
    /// in the store, and are read from there.
    pub async fn play(
        &self,
        plan: Plan,
        observer: Arc<dyn Observer>,
        cancel: &CancellationToken,
    ) -> Result<Run, Error> {
        let Plan { mut run, lease: _lease, harness, jobs, budget } = plan;
        self.play_batch(Batch { harness, jobs, budget, abreast: 1 }, &mut run, observer, cancel).await?;
        Ok(run)
    }

    pub(super) async fn play_batch(
        &self,
        batch: Batch,
        run: &mut Run,
        observer: Arc<dyn Observer>,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let needs_a_model = |job: &Job| !matches!(job.start, Start::Played(_, Regrade::Nothing | Regrade::Checks));
        if batch.jobs.iter().any(needs_a_model) {
            let progress = |progress| observer.preparing(progress);
            cancel.run_until_cancelled(batch.harness.prepare(&progress)).await.ok_or(Error::Cancelled)??;
        }
        Ok(batch.play(run, &self.store, observer, cancel).await?)
    }

    /// A new run of `played`, which is made from `suite`, with its examiners chosen and no jobs yet.
    pub(super) fn begin(
        &self,
        mut played: Suite,
        suite: &Suite,
        options: &RunOptions,
        setup: Setup,
    ) -> Result<Plan, Error> {
        let mut notes = self.choose_examiners(&mut played, suite, options, setup.plays)?;
        if setup.plays && played.agent.is_outside() {
            notes.push("This agent runs outside Etude, which cannot sandbox the tools that it runs by itself.".into());
        }
        if setup.plays
            && suite.candidate_version.is_some()
            && options.origin == Origin::Run
            && played.agent.path.is_none()
        {
            let version = played.agent.version();
            notes.push(format!(
                "The suite has a `candidate_version`, so this is stored version {version}, not the agent's files."
            ));
        }
        if setup.plays && played.asks_for_live_tools && !options.live_tools {
            let live_tools = options.name(Setting::LiveTools);
            notes.push(format!("The suite says `mock_tools: false`, but tools stay mocked without {live_tools}."));
        }
        notes.extend(played.today.iter().map(|date| format!("`{{{{today}}}}` is {date}.")));
        (played.scripts, played.author) = (Scripts::of(suite, options.live_tools), Examiner::default());
        let played = Arc::new(played);
        let harness = self.harness(played.clone(), options, setup)?;
        let mut run = Run::begin(played, options.project_of(suite), options.origin);
        (run.header.notes, run.header.live_tools, run.header.name) = (notes, options.live_tools, options.name.clone());
        Ok(Plan { lease: self.lease(&run.header.id)?, run, harness, jobs: Vec::new(), budget: options.budget.clone() })
    }

    /// Gives `played` the examiners that its scenarios need, and no others. Returns notes for the report.
    pub(super) fn choose_examiners(
        &self,
        played: &mut Suite,
        suite: &Suite,
        options: &RunOptions,
        plays: bool,
    ) -> anyhow::Result<Vec<String>> {
        let needs_caller = plays && played.scenarios.iter().any(|scenario| scenario.persona.is_some());
        let needs_judge = played.scenarios.iter().any(|scenario| scenario.is_judged());
        let baseline = match &options.baseline {
            None if needs_caller || needs_judge => {
                Baseline::stored(&self.store, &options.project_of(suite), &suite.name)?
            }
            given => given.clone(),
        };
        let mut notes = Vec::new();
        let header = baseline.as_ref().map(|baseline| &baseline.header);
        for (role, is_needed, examiner) in
            [(Role::Caller, needs_caller, &mut played.caller), (Role::Judge, needs_judge, &mut played.judge)]
        {
            examiner.model =
                is_needed.then(|| examiners::choose(role, suite, options, header, &mut notes)).transpose()?;
            examiner.prompts = examiner.model.as_ref().map(|model| Prompt::version(role, model.is_builtin()));
        }
        if let Some(policy) = played.policy.as_mut().filter(|policy| needs_judge && policy.text.is_empty()) {
            *policy = examiners::prompt_as_policy(suite, &played.agent, baseline.as_ref(), &mut notes)?;
        }
        Ok(notes)
    }

    /// Nothing is started, called or downloaded unless the user has agreed to it.
    pub(super) fn harness(
        &self,
        played: Arc<Suite>,
        options: &RunOptions,
        setup: Setup,
    ) -> Result<Arc<Harness>, Error> {
        if setup.plays {
            played.check_playable().map_err(anyhow::Error::from)?;
        }
        played.check_env_file()?;
        if !options.trust
            && let Some(request) = TrustRequest::of(&played, setup.plays, &self.store)?
        {
            return Err(request.into());
        }
        let harness = Harness::new(&self.providers, played, setup)?;
        match harness.pending_download() {
            Some(bytes) if options.asks_before_download => Err(Error::Download(bytes)),
            _ => Ok(harness.into()),
        }
    }

    pub(super) fn lease(&self, run_id: &str) -> anyhow::Result<Arc<Lease>> {
        let lease = self.store.lease(run_id)?;
        lease.map(Arc::new).ok_or_else(|| anyhow!("run {run_id} is still playing; wait for it, or stop it first"))
    }
}

fn reuse_note(jobs: &[Job]) -> Option<String> {
    let regrades = jobs.iter().filter_map(|job| if let Start::Played(_, what) = job.start { Some(what) } else { None });
    let (reused, judged) = (regrades.clone().count(), regrades.filter(|what| *what == Regrade::Everything).count());
    let judged = if judged > 0 { format!(", and the judge reads {judged} of them again") } else { String::new() };
    (reused > 0)
        .then(|| format!("Reused {reused} of {} that no edit has touched{judged}.", count(jobs.len(), "conversation")))
}

/// `plays` is false when only grading.
pub(super) fn setup(options: &RunOptions, plays: bool) -> Setup<'static> {
    Setup { jobs: options.jobs, live_tools: options.live_tools, plays, played_at: None, beside: None, filler: None }
}

/// Shards take conversations in rotation, so that slow neighbours are spread out.
pub(super) fn jobs(suite: &Suite, shard: Option<Shard>) -> Vec<Job> {
    let Shard { index, of } = shard.unwrap_or(Shard { index: 1, of: 1 });
    let plays = suite
        .scenarios
        .iter()
        .flat_map(|scenario| (0..suite.repeats_of(scenario)).map(move |repeat| (scenario, repeat)));
    let job = |(scenario, repeat): (&Arc<Scenario>, u32)| Job {
        key: ConversationKey { scenario_id: scenario.id.clone(), repeat },
        scenario: scenario.clone(),
        start: Start::Fresh(None),
    };
    plays.skip(index as usize - 1).step_by(of as usize).map(job).collect()
}

pub(super) fn with_repeats(scenario: &Arc<Scenario>, repeats: Option<u32>) -> Arc<Scenario> {
    match scenario.repeats == repeats {
        true => scenario.clone(),
        false => Arc::new(Scenario { repeats, ..Scenario::clone(scenario) }),
    }
}
