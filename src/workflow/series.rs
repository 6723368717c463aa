//! The runs of one command: several suites, each played by one or more candidates, or resumed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Baseline, Baselines, Error, Plan, RunOptions, Workflows};
use crate::record::{ConversationKey, Origin, RunHeader, SeriesMark, names_a_variant};
use crate::runner::{SharedLines, Start};
use crate::secrets;
use crate::store::{Scope, Store};
use crate::suite::{Agent, Loader, ModelId, Role, Suite, Syntax, is_agent_file, read_text};
use crate::text::{excerpt, some_of};

const SEARCHED_RUNS: u32 = 2000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Blaming {
    #[default]
    No,
    AfterTheGate,
    /// It is all that is asked for, so a latest run of the present files needs neither playing nor gating.
    Only,
}

pub struct Series<'a> {
    /// Never empty.
    pub suites: &'a [Suite],
    /// Files or stored versions. Each is played with each of `prompts` on each of `models`.
    pub agents: &'a [PathBuf],
    /// Files. Each agent is played with each.
    pub prompts: &'a [PathBuf],
    pub models: &'a [ModelId],
    pub baselines: &'a Baselines,
    /// The run to continue, with the others of its command. In a folder, `latest` means each suite's latest, so that
    /// none of them is passed over.
    pub resume: Option<&'a str>,
    pub options: RunOptions,
    /// The gate also replays what got better.
    pub confirm_fixes: bool,
    pub blaming: Blaming,
    /// A first run that an error stops before anything is decided is given as that error.
    pub fails_on_only_fault: bool,
}

/// One suite with one agent, ready to be played.
pub struct Entry<'a> {
    pub suite: &'a Suite,
    pub options: RunOptions,
    pub plan: Plan,
}

impl Workflows {
    /// Every plan is made before any is played, so that a mistake in the last costs nothing.
    pub fn plan_series<'a>(&self, series: &Series<'a>) -> Result<Vec<Entry<'a>>, Error> {
        let (suites, selection) = (series.suites, &series.options.selection);
        selection.check(suites)?;
        let resumed =
            series.resume.map(|reference| self.runs_to_resume(reference, series)).transpose()?.unwrap_or_default();
        let mark = resumed.first().and_then(|header| header.series.clone());
        // What the command never got to has to be played too, or its verdict would be of the rest alone.
        let plays_the_rest = mark.is_some() || series.resume.is_none_or(|reference| reference == "latest");
        let mut entries = Vec::new();
        for suite in suites {
            let mut candidates: Vec<_> = self.candidates(suite, series)?.into_iter().map(|it| (it, None)).collect();
            let (of_suite, others): (Vec<_>, Vec<_>) = resumed.iter().partition(|header| header.suite == suite.name);
            let stands_alone = suites.len() == 1 && of_suite.is_empty();
            for header in if stands_alone { others } else { of_suite } {
                self.assign(header, suite, &mut candidates)?;
            }
            let is_wanted = suites.len() == 1 || !selection.within(suite).is_empty();
            for (options, resumed) in candidates {
                let plan = match resumed {
                    Some(id) => self.resume(suite, id, &options)?,
                    None if plays_the_rest && is_wanted => self.plan(suite, &options)?,
                    None => continue,
                };
                entries.push(Entry { suite, options, plan });
            }
        }
        join(&mut entries, mark);

        if let Some(RunHeader { id, suite, .. }) = resumed.first() {
            let names: Vec<&str> = suites.iter().map(|suite| &*suite.name).collect();
            require!(!entries.is_empty(), "run {id} is of suite `{suite}`, which is not among {}", some_of(&names));
        }
        require!(!entries.is_empty(), "no scenario has both that id and that tag");
        Ok(entries)
    }

    /// The suite's own agent against each of `rivals`: a prompt's or an agent's file in `folder`, a version or a model.
    pub fn plan_rivals<'a>(
        &self,
        suite: &'a Suite,
        rivals: &[String],
        folder: &Path,
        options: &RunOptions,
    ) -> Result<Vec<Entry<'a>>, Error> {
        let own_file = suite.agent.prompt_file.as_ref().or(suite.agent.path.as_ref()).and_then(|path| path.file_name());
        let mut candidates =
            vec![RunOptions { name: own_file.unwrap_or_default().to_string_lossy().into(), ..options.clone() }];
        for rival in rivals {
            let (file, mut agents, mut prompts, mut models) = (folder.join(rival), Vec::new(), Vec::new(), Vec::new());
            match rival.parse() {
                _ if is_agent_file(&file) => agents.push(file),
                _ if file.exists() || names_a_variant(rival) => prompts.push(file),
                Ok(model) => models.push(model),
                Err(_) => agents.push(rival.into()),
            }
            let (suites, baselines) = (std::slice::from_ref(suite), &Baselines::default());
            let (agents, prompts, models, options) = (&agents, &prompts, &models, options.clone());
            let one = Series {
                suites,
                agents,
                prompts,
                models,
                baselines,
                resume: None,
                options,
                confirm_fixes: false,
                blaming: Blaming::No,
                fails_on_only_fault: false,
            };
            candidates.extend(self.candidates(suite, &one)?);
        }
        let (mut entries, mut versions) = (Vec::new(), HashSet::new());
        for options in candidates {
            let plan = self.plan(suite, &options)?;
            entries.extend(versions.insert(plan.run.header.agent_version.clone()).then_some(Entry {
                suite,
                options,
                plan,
            }));
        }
        require!(entries.len() > 1, "none of these differs from the suite's own agent");
        join(&mut entries, None);
        Ok(entries)
    }

    /// Gives a run to the candidate that played it. If there is none, resuming it will say what has changed.
    fn assign<'h>(
        &self,
        run: &'h RunHeader,
        suite: &Suite,
        candidates: &mut [(RunOptions, Option<&'h str>)],
    ) -> Result<(), Error> {
        let (id, version) = (&run.id, self.store.run(&run.id)?.suite.agent.written_version());
        let fits =
            |options: &RunOptions| self.agent(suite, options).is_ok_and(|agent| agent.written_version() == version);
        let free = candidates.iter_mut().filter(|(_, resumed)| resumed.is_none());
        if let Some((options, resumed)) = free.min_by_key(|(options, _)| !fits(options)) {
            require!(
                options.baseline.as_ref().is_none_or(|baseline| baseline.header.id != *id),
                "run {id} cannot be its own baseline"
            );
            *resumed = Some(id);
        }
        Ok(())
    }

    /// The run that is meant comes first, and then the others of its command.
    fn runs_to_resume(&self, reference: &str, Series { suites, options, .. }: &Series) -> Result<Vec<RunHeader>> {
        let mut meant = Vec::new();
        for suite in suites.iter().filter(|_| reference == "latest") {
            meant.extend(
                self.store.runs(Scope { project: Some(&options.project_of(suite)), suite: Some(&suite.name) }, 1)?,
            );
        }
        if meant.is_empty() {
            let project = options.project_of(&suites[0]);
            let scope = Scope { project: Some(&project), suite: (suites.len() == 1).then_some(&suites[0].name) };
            let id = self.store.find(reference, scope)?;
            meant.extend((reference != "latest").then(|| self.store.header(&id)).transpose()?);
        }
        meant.sort_by_key(|header| Reverse(header.started_at));
        match meant.first() {
            Some(newest) if newest.series.is_some() => with_its_series(&self.store, newest),
            _ => Ok(meant),
        }
    }

    /// Never empty.
    fn candidates(&self, suite: &Suite, series: &Series) -> Result<Vec<RunOptions>> {
        fn or_unset<T>(chosen: Vec<T>) -> Vec<Option<T>> {
            if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() }
        }
        let project = series.options.project_of(suite);
        let file_name = |path: &PathBuf, all: &[PathBuf]| {
            let has_a_namesake = all.iter().any(|other| other != path && other.file_name() == path.file_name());
            path.file_name().filter(|_| !has_a_namesake).unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
        };
        let agent = |path| Ok((file_name(path, series.agents), self.agent_at(path, &project)?));
        let prompt = |path| Ok((file_name(path, series.prompts), read_prompt(path)?));
        let agents = or_unset(series.agents.iter().map(agent).collect::<Result<_>>()?);
        let prompts = or_unset(series.prompts.iter().map(prompt).collect::<Result<_>>()?);
        let models = or_unset(series.models.iter().map(|model| (model.to_string(), model.clone())).collect());
        let (baseline, mut candidates) = (series.baselines.of(suite).map(Baseline::of), Vec::new());
        let is_contest = agents.len() * prompts.len() * models.len() > 1;
        for (agent, prompt, model) in agents
            .iter()
            .flat_map(|a| prompts.iter().map(move |p| (a, p)))
            .flat_map(|(a, p)| models.iter().map(move |m| (a, p, m)))
        {
            let ((of_agent, agent), (of_prompt, prompt), (of_model, model)) =
                (agent.clone().unzip(), prompt.clone().unzip(), model.clone().unzip());
            let parts = [(of_agent, agents.len()), (of_prompt, prompts.len()), (of_model, models.len())];
            let own: Vec<String> = parts
                .into_iter()
                .filter(|(_, choices)| !is_contest || *choices > 1)
                .filter_map(|(name, _)| name)
                .collect();
            let name = match (&series.options.name, excerpt(&secrets::mask(own.join("+")), 200)) {
                (given, own) if given.is_empty() => own,
                (given, own) if is_contest => format!("{given}:{own}"),
                (given, _) => given.clone(),
            };
            let options = RunOptions {
                agent,
                prompt,
                name,
                is_variant: !own.is_empty(),
                baseline: baseline.clone(),
                ..series.options.clone()
            };
            let model = model.or(series.options.models[Role::Agent].clone());
            candidates.push(options.with_model(Role::Agent, model));
        }
        Ok(candidates)
    }

    /// A file, or else a stored version.
    fn agent_at(&self, reference: &Path, project: &str) -> Result<Arc<Agent>> {
        let name = reference.to_string_lossy();
        let scope = Scope { project: Some(project), suite: None };
        if reference.exists()
            || !(name.chars().all(|c| c.is_ascii_hexdigit()) || self.store.named(&name, scope)?.is_some())
        {
            return Ok(Arc::new(Loader::default().agent(reference)?));
        }
        Ok(self.store.agent_version(&name, scope)?.agent)
    }
}

fn read_prompt(path: &Path) -> Result<(Arc<str>, Syntax)> {
    let text = read_text(path).with_context(|| format!("cannot read the prompt {}", path.display()))?;
    ensure!(!text.trim().is_empty(), "the prompt {} is empty", path.display());
    ensure!(!is_agent_file(path), "{} is an agent, not a prompt", path.display());
    Ok((text.replace("\r\n", "\n").into(), Syntax::of_file(path)))
}

/// Marks the runs as those of one command. The same conversation of each candidate then meets the same caller, for as
/// long as it goes the same way.
fn join(entries: &mut [Entry], mark: Option<SeriesMark>) {
    if let [first, _, ..] = &*entries {
        let mark = mark.unwrap_or_else(|| SeriesMark { id: first.plan.run.header.id.clone(), runs: entries.len() });
        entries.iter_mut().for_each(|entry| entry.plan.run.header.series = Some(mark.clone()));
    }
    for rivals in entries.chunk_by_mut(|a, b| std::ptr::eq(a.suite, b.suite)).filter(|rivals| rivals.len() > 1) {
        let mut lines: HashMap<ConversationKey, SharedLines> = HashMap::new();
        for job in rivals.iter_mut().flat_map(|entry| &mut entry.plan.jobs).filter(|job| job.scenario.persona.is_some())
        {
            if let Start::Fresh(own) = &mut job.start {
                *own = Some(lines.entry(job.key.clone()).or_default().clone());
            }
        }
    }
}

/// A run, and then the others that its command played, the latest first.
fn with_its_series(store: &Store, run: &RunHeader) -> Result<Vec<RunHeader>> {
    let mut runs = vec![run.clone()];
    if run.series.is_some() {
        let recent = store.runs(Scope::default(), SEARCHED_RUNS)?;
        runs.extend(recent.into_iter().filter(|other| other.series == run.series && other.id != run.id));
    }
    Ok(runs)
}

/// What `latest` means for a whole project: the runs of its last command, the latest first. A request to the API is
/// no command. It is empty when there is none.
pub fn latest_runs(store: &Store, project: &str) -> Result<Vec<RunHeader>> {
    let of_project = |limit| store.runs(Scope { project: Some(project), suite: None }, limit);
    let first_command = |runs: Vec<RunHeader>| runs.into_iter().find(|run| run.origin != Origin::Api);
    let latest = match first_command(of_project(1)?) {
        None => first_command(of_project(SEARCHED_RUNS)?),
        found => found,
    };
    latest.map_or(Ok(Vec::new()), |latest| with_its_series(store, &latest))
}
