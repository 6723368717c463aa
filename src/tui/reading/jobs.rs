//! Reading's background work: gathering the conversations, finding their causes, and searching them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Entry;
use crate::record::{Cause, Conversation, Hit, Run, RunHeader, Search, causes};
use crate::store::Store;
use crate::suite::Suite;
use crate::transcript::Transcript;
use crate::tui::message::Message;
use crate::tui::post::Post;
use crate::tui::stored::archive::{OpenRun, is_shipped};
use crate::tui::worker::Worker;

/// A search passes on what it has found this often.
const PACE: Duration = Duration::from_millis(30);
/// More than anyone reads, and few enough to keep.
pub(super) const MOST_HITS: usize = 5000;

pub enum Job {
    /// With no run, the latest results of `suite`.
    Read {
        ticket: u64,
        run: Option<Arc<RunHeader>>,
        project: String,
        suite: Arc<Suite>,
    },
    Search {
        search: Search,
        entries: Arc<Vec<Entry>>,
        within: Option<usize>,
        cancel: CancellationToken,
    },
    Transcript((u64, usize), Arc<Conversation>),
}

pub enum News {
    Read(u64, Vec<Entry>, Vec<Cause>),
    /// More hits, and whether they are the last. Void if the token has been cancelled since.
    Found(CancellationToken, Vec<(usize, Hit)>, bool),
    Transcript((u64, usize), Result<Arc<Transcript>>),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        let post = worker.post.clone();
        worker.compute(move |workflows| {
            Ok(Message::Reading(match self {
                Self::Read { ticket, run, project, suite } => {
                    let entries = match run {
                        Some(header) => entries_of(Arc::unwrap_or_clone(OpenRun::read(&workflows.store, &header)?).run),
                        None => latest(&workflows.store, &project, &suite)?,
                    };
                    let causes = causes(
                        &entries.iter().map(|entry| (&*entry.result, Some(&*entry.scenario))).collect::<Vec<_>>(),
                    );
                    News::Read(ticket, entries, causes)
                }
                Self::Search { search, entries, within, cancel } => {
                    let last = find(&search, &entries, within, &workflows.store, &cancel, &post)?;
                    News::Found(cancel, last, true)
                }
                Self::Transcript(key, result) => News::Transcript(key, result.read_transcript()),
            }))
        });
    }
}

fn entries_of(Run { header, suite, conversations }: Run) -> Vec<Entry> {
    let (run, scenarios): (_, HashMap<_, _>) =
        (Arc::new(header), suite.scenarios.iter().map(|it| (&it.id, it)).collect());
    let entry = |result: Conversation| Entry {
        run: run.clone(),
        scenario: scenarios.get(&result.key.scenario_id).copied().cloned().unwrap_or_default(),
        agent: suite.agent.clone(),
        result: result.into(),
    };
    conversations.into_iter().map(entry).collect()
}

fn latest(store: &Store, project: &str, suite: &Suite) -> Result<Vec<Entry>> {
    let order: HashMap<&String, usize> = suite.scenarios.iter().map(|scenario| &scenario.id).zip(0..).collect();
    let mut entries: Vec<Entry> =
        store.latest_results(project, &suite.name)?.into_iter().flat_map(entries_of).collect();
    entries.retain(|entry| order.contains_key(&entry.scenario.id));
    entries.sort_by_cached_key(|entry| order[&entry.scenario.id]);
    Ok(entries)
}

/// Posts hits as it goes, and returns the last of them. The conversations that are likely to have any are read first.
fn find(
    search: &Search,
    entries: &[Entry],
    within: Option<usize>,
    store: &Store,
    cancel: &CancellationToken,
    post: &Post,
) -> Result<Vec<(usize, Hit)>> {
    let mut order: Vec<usize> = within.map_or_else(|| (0..entries.len()).collect(), |only| vec![only]);
    let of_result =
        |at: &usize| search.in_result(&entries[*at].result).into_iter().map(|hit| (*at, hit)).collect::<Vec<_>>();
    let mut hits: Vec<(usize, Hit)> = order.iter().flat_map(of_result).take(MOST_HITS).collect();
    let (mut found, mut posted) = (hits.len(), Instant::now());
    let mut is_sorted = within.is_some();
    let mut next = 0;
    while next < order.len() && found < MOST_HITS && !cancel.is_cancelled() {
        let new = search.in_transcript(&*entries[order[next]].result.read_transcript()?);
        found += new.len();
        hits.extend(new.into_iter().map(|hit| (order[next], hit)));
        next += 1;
        // A common phrase shows at once, and only a rare one is worth a look at the whole store.
        if !is_sorted && found == 0 && next == 8 {
            is_sorted = true;
            let runs: HashSet<&str> =
                entries.iter().filter(|it| !is_shipped(&it.run)).map(|it| it.run.id.as_str()).collect();
            let mut likely = HashSet::new();
            for run in runs {
                likely.extend(store.likely_to_have(run, search.clue(), || cancel.is_cancelled())?);
            }
            order[next..].sort_by_key(|at| !likely.contains(&entries[*at].result.key));
        }
        if !hits.is_empty() && posted.elapsed() >= PACE {
            post.send(Message::Reading(News::Found(cancel.clone(), std::mem::take(&mut hits), false)));
            posted = Instant::now();
        }
    }
    Ok(hits)
}
