//! Runs as History and Compare read them: the project's own from the store, and the recordings that ship with Etude.
//! Whatever takes a [`Store`] blocks, and belongs in a job.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::rows::Row;
use crate::record::{Conversation, Origin, Run, RunHeader, Tally};
use crate::report::file::read_runs;
use crate::store::{Scope, Store};
use crate::suite::Scenario;
use crate::transcript::{Status, Transcript};

/// The runs that are listed at first. Older ones are read when the user looks for them.
pub const RECENT_RUNS: u32 = 1000;

/// The newest first. They are parsed when first listed, and never stored.
static RECORDINGS: LazyLock<Vec<Arc<OpenRun>>> = LazyLock::new(|| {
    let reports =
        [include_str!("../../../assets/recordings/after.json"), include_str!("../../../assets/recordings/before.json")];
    let runs =
        reports.into_iter().flat_map(|report| read_runs(report.as_bytes()).expect("the recordings are sound reports"));
    runs.map(|run| Arc::new(OpenRun::new(run))).collect()
});

/// Whether this is one of the recordings, and so in no store.
pub fn is_shipped(header: &RunHeader) -> bool {
    header.origin == Origin::Recording && header.project.is_empty()
}

/// Whether both are of one suite. The recordings are akin only to each other.
pub fn are_akin(a: &RunHeader, b: &RunHeader) -> bool {
    a.suite == b.suite && a.project == b.project
}

#[derive(Default)]
pub struct Listing {
    /// The newest first. The recordings follow while the project has too few runs to compare.
    pub headers: Vec<Arc<RunHeader>>,
    /// There may be older runs.
    pub is_cut: bool,
    baselines: Vec<Arc<RunHeader>>,
    /// The ids of those that are being played, here or by another process.
    playing: Vec<String>,
}

impl Listing {
    pub fn read(store: &Store, project: &str, limit: u32) -> Result<Self> {
        let scope = Scope { project: Some(project), suite: None };
        let mut headers = store.runs_and_chats(scope, limit)?;
        let is_cut = headers.len() == limit as usize;
        let mut played = headers.iter().filter(|header| header.origin != Origin::Chat);
        if played.clone().count() < 2 {
            let own = played.next().map(|header| header.id.clone());
            let recorded = RECORDINGS.iter().map(|open| open.header().clone());
            headers.extend(recorded.filter(|header| Some(&header.id) != own.as_ref()));
        }
        let baselines = store.baselines(scope)?.into_iter().map(Arc::new).collect();
        let unfinished = headers.iter().filter(|header| header.status == Status::Incomplete);
        let playing = unfinished.map(|header| header.id.clone()).filter(|id| store.is_playing(id)).collect();
        Ok(Self { playing, headers: headers.into_iter().map(Arc::new).collect(), is_cut, baselines })
    }

    pub fn position(&self, run_id: &str) -> Option<usize> {
        self.headers.iter().position(|header| header.id == run_id)
    }

    /// The runs that came before this one, the newest first.
    pub fn before(&self, run_id: &str) -> &[Arc<RunHeader>] {
        self.position(run_id).map_or(&[], |at| &self.headers[at + 1..])
    }

    pub fn baseline_for(&self, header: &RunHeader) -> Option<&Arc<RunHeader>> {
        self.baselines.iter().find(|baseline| are_akin(baseline, header))
    }

    pub fn is_playing(&self, header: &RunHeader) -> bool {
        self.playing.contains(&header.id)
    }

    pub fn is_baseline(&self, header: &RunHeader) -> bool {
        self.baseline_for(header).is_some_and(|baseline| baseline.id == header.id)
    }
}

/// A run with its results by scenario. Transcripts are read one at a time.
#[derive(Clone)]
pub struct OpenRun {
    pub run: Run,
    /// Those with a finished conversation, in the suite's order.
    pub scenarios: IndexMap<String, Played>,
}

#[derive(Clone, Default)]
pub struct Played {
    pub scenario: Arc<Scenario>,
    pub tally: Tally,
    /// Positions among the run's conversations.
    plays: Vec<usize>,
}

/// One conversation of a run. It equals no conversation of another reading of that run.
#[derive(Clone)]
pub struct Play {
    pub of: Arc<OpenRun>,
    at: usize,
}

impl OpenRun {
    pub fn read(store: &Store, header: &RunHeader) -> Result<Arc<Self>> {
        match is_shipped(header) {
            true => recording(header).cloned(),
            false => Ok(Self::new(store.run(&header.id)?).into()),
        }
    }

    pub fn new(run: Run) -> Self {
        let mut scenarios: IndexMap<String, Played> = IndexMap::new();
        for (at, conversation) in run.conversations.iter().enumerate() {
            let played = scenarios.entry(conversation.key.scenario_id.clone()).or_default();
            played.tally.add(conversation.outcome.status, conversation.outcome.score());
            played.plays.push(at);
        }
        for scenario in &run.suite.scenarios {
            scenarios.get_mut(&scenario.id).into_iter().for_each(|played| played.scenario = scenario.clone());
        }
        Self { run, scenarios }
    }

    pub fn header(&self) -> &RunHeader {
        &self.run.header
    }

    pub fn row(&self, at: usize) -> Row<'_> {
        let played = &self.scenarios[at];
        Row {
            scenario: &played.scenario,
            results: played.plays.iter().map(|&at| &self.run.conversations[at]).collect(),
        }
    }

    pub fn plays(self: &Arc<Self>, scenario_id: &str) -> Vec<Play> {
        let positions = self.scenarios.get(scenario_id).into_iter().flat_map(|played| &played.plays);
        positions.map(|&at| Play { of: self.clone(), at }).collect()
    }
}

impl Play {
    pub fn result(&self) -> &Conversation {
        &self.of.run.conversations[self.at]
    }

    pub fn scenario(&self) -> &Arc<Scenario> {
        &self.of.scenarios[&self.result().key.scenario_id].scenario
    }

    /// It blocks too.
    pub fn transcript(&self) -> Result<Arc<Transcript>> {
        self.result().read_transcript()
    }
}

impl PartialEq for Play {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.of, &other.of) && self.at == other.at
    }
}

/// How a scenario did in each of `runs`, which are all stored or all recordings.
pub fn record_of(store: &Store, runs: &[Arc<RunHeader>], scenario_id: &str) -> Result<Vec<Tally>> {
    if !runs.iter().any(|header| is_shipped(header)) {
        return store.scenario_record(&runs.iter().map(|header| &*header.id).collect::<Vec<_>>(), scenario_id);
    }
    let tally = |open: &Arc<OpenRun>| open.scenarios.get(scenario_id).map(|played| played.tally).unwrap_or_default();
    runs.iter().map(|header| recording(header).map(tally)).collect()
}

fn recording(header: &RunHeader) -> Result<&'static Arc<OpenRun>> {
    RECORDINGS.iter().find(|open| open.header().id == header.id).context("there is no such recording")
}
