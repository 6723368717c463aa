//! The most recent result of each scenario, whichever run it came from, and the baseline's beside it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::record::{Conversation, ConversationKey, Fingerprints, Run, RunHeader, Tally};
use crate::suite::{Agent, Scenario};
use crate::transcript::{Activity, Event, Transcript, Usage};
use crate::tui::stored::rows::Row;

#[derive(Default)]
pub(super) struct Board {
    entries: HashMap<String, Entry>,
    baseline: HashMap<String, Entry>,
}

/// One scenario in one run.
pub(super) struct Entry {
    pub header: Arc<RunHeader>,
    pub scenario: Arc<Scenario>,
    pub agent: Arc<Agent>,
    /// Of the suite as it was.
    pub fingerprints: Arc<Fingerprints>,
    pub plays: Vec<Play>,
    pub is_running: bool,
    /// It was played since the studio opened.
    pub is_fresh: bool,
    /// What comes back if the run ends before it reaches this scenario.
    displaced: Option<Box<Entry>>,
}

#[derive(Default)]
pub(super) struct Play {
    pub repeat: u32,
    /// `None` before it starts, and until a stored one has been read.
    pub transcript: Option<Arc<Transcript>>,
    pub result: Option<Arc<Conversation>>,
    pub activity: Option<Activity>,
}

/// The whole suite's results.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub tally: Tally,
    pub usage: Usage,
    pub unfinished: usize,
    /// Scenarios that do better and worse than in the baseline.
    pub better: usize,
    pub worse: usize,
}

impl Entry {
    pub fn results(&self) -> impl Iterator<Item = &Conversation> {
        self.plays.iter().filter_map(|play| play.result.as_deref())
    }

    pub fn tally(&self) -> Tally {
        Tally::of(self.results())
    }

    /// The play to show first: one that did not pass, if there is one.
    pub fn telling_play(&self) -> usize {
        let is_telling =
            |play: &Play| play.result.as_ref().is_some_and(|result| result.outcome.status.passed() != Some(true));
        if self.is_running { 0 } else { self.plays.iter().position(is_telling).unwrap_or(0) }
    }
}

/// An entry for each scenario of `run`, with the plays that have finished.
fn entries_of(run: Run) -> impl Iterator<Item = (String, Entry)> {
    let (header, suite) = (Arc::new(run.header), run.suite);
    let fingerprints = Arc::new(Fingerprints::of_suite(&suite, header.live_tools));
    let mut plays: HashMap<String, Vec<Play>> = HashMap::new();
    for result in run.conversations {
        let ConversationKey { scenario_id, repeat } = result.key.clone();
        plays.entry(scenario_id).or_default().push(Play { repeat, result: Some(result.into()), ..Play::default() });
    }
    suite.scenarios.clone().into_iter().map(move |scenario| {
        let (header, agent, plays) =
            (header.clone(), suite.agent.clone(), plays.remove(&scenario.id).unwrap_or_default());
        (
            scenario.id.clone(),
            Entry {
                header,
                scenario,
                agent,
                fingerprints: fingerprints.clone(),
                plays,
                is_running: false,
                is_fresh: false,
                displaced: None,
            },
        )
    })
}

impl Board {
    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(id)
    }

    pub fn baseline(&self, id: &str) -> Option<&Entry> {
        self.baseline.get(id)
    }

    pub fn baseline_run(&self) -> Option<&Arc<RunHeader>> {
        self.baseline.values().next().map(|entry| &entry.header)
    }

    pub fn row<'a>(&'a self, scenario: &'a Scenario) -> Row<'a> {
        Row { scenario, results: self.get(&scenario.id).into_iter().flat_map(Entry::results).collect() }
    }

    pub fn has_baseline(&self) -> bool {
        !self.baseline.is_empty()
    }

    /// How the scenario's pass rate stands to the baseline's.
    pub fn against_baseline(&self, id: &str) -> Option<std::cmp::Ordering> {
        let now = self.get(id).filter(|entry| !entry.is_running)?.tally().pass_rate()?;
        now.partial_cmp(&self.baseline(id)?.tally().pass_rate()?)
    }

    /// Takes in stored results, except where something newer is already here.
    pub fn recall(&mut self, latest: Vec<Run>, baseline: Option<Run>) {
        let played = |(_, entry): &(String, Entry)| !entry.plays.is_empty();
        self.baseline = baseline.into_iter().flat_map(entries_of).filter(played).collect();
        for (id, entry) in latest.into_iter().flat_map(entries_of).filter(played) {
            match self.entries.get_mut(&id) {
                // Marks may have been made on another screen.
                Some(here) if here.header.id == entry.header.id => {
                    for (play, stored) in
                        here.plays.iter_mut().zip(entry.plays).filter(|(play, stored)| play.repeat == stored.repeat)
                    {
                        play.result = play.result.take().and(stored.result);
                    }
                }
                Some(here) if here.is_running => drop(here.displaced.get_or_insert(entry.into())),
                Some(here) if here.header.started_at > entry.header.started_at => {}
                _ => drop(self.entries.insert(id, entry)),
            }
        }
    }

    pub fn begin(&mut self, run: Run) {
        let usual = run.suite.repeats;
        for (id, mut entry) in entries_of(run) {
            (entry.is_running, entry.is_fresh) = (true, true);
            let repeats = entry.scenario.repeats.unwrap_or(usual);
            entry.plays = (0..repeats).map(|repeat| Play { repeat, ..Play::default() }).collect();
            entry.displaced = self.entries.remove(&id).and_then(|mut old| match old.displaced.take() {
                Some(older) if old.is_running => Some(older),
                _ => (!old.is_running).then(|| old.into()),
            });
            self.entries.insert(id, entry);
        }
    }

    pub fn is_showing(&self, run_id: &str) -> bool {
        self.entries.values().any(|entry| entry.is_running && entry.header.id == run_id)
    }

    pub fn play_mut(&mut self, run_id: &str, key: &ConversationKey) -> Option<&mut Play> {
        let entry = self.entries.get_mut(&key.scenario_id).filter(|entry| entry.header.id == run_id)?;
        entry.plays.iter_mut().find(|play| play.repeat == key.repeat)
    }

    pub fn apply(&mut self, run_id: &str, key: &ConversationKey, event: Event) {
        match (self.play_mut(run_id, key), event) {
            (Some(play), Event::Activity(activity)) => play.activity = Some(activity),
            (Some(play), event) => Arc::make_mut(play.transcript.get_or_insert_default()).apply(event),
            (None, _) => {}
        }
    }

    pub fn finish(&mut self, run_id: &str, mut result: Conversation) {
        let key = result.key.clone();
        let Some(play) = self.play_mut(run_id, &key) else { return };
        *play = Play {
            repeat: key.repeat,
            transcript: result.transcript.take().and_then(|transcript| transcript.held()),
            result: Some(result.into()),
            activity: None,
        };
        if let Some(entry) =
            self.entries.get_mut(&key.scenario_id).filter(|entry| entry.results().count() == entry.plays.len())
        {
            (entry.is_running, entry.displaced) = (false, None);
        }
    }

    /// Conversations that never finished are forgotten.
    pub fn end(&mut self, run_id: &str, header: Option<&RunHeader>) {
        let header = header.cloned().map(Arc::new);
        self.entries.retain(|_, entry| {
            if let Some(header) = header.clone().filter(|_| entry.header.id == run_id) {
                entry.header = header;
            }
            if entry.is_running && entry.header.id == run_id {
                entry.is_running = false;
                entry.plays.retain(|play| play.result.is_some());
                if let Some(displaced) = entry.displaced.take().filter(|_| entry.plays.is_empty()) {
                    *entry = *displaced;
                }
            }
            !entry.plays.is_empty()
        });
    }

    pub fn totals(&self, scenarios: &[Arc<Scenario>]) -> Totals {
        let mut totals = Totals::default();
        for (id, entry) in scenarios.iter().filter_map(|scenario| self.entries.get_key_value(&scenario.id)) {
            for result in entry.results() {
                totals.tally.add(result.outcome.status, result.outcome.score());
                totals.usage += result.spend.total();
            }
            totals.unfinished += entry.plays.len() - entry.results().count();
            if self.has_baseline() {
                let standing = self.against_baseline(id);
                totals.better += usize::from(standing.is_some_and(|standing| standing.is_gt()));
                totals.worse += usize::from(standing.is_some_and(|standing| standing.is_lt()));
            }
        }
        totals
    }
}
