//! The History screen: the project's runs, their scenarios and conversations, and the agents that played them.
//!
//! It reads by degrees: the runs' headers, then the selected run's results, then one transcript.

mod commands;
mod draw;
mod input;
mod jobs;
mod playback;
mod runs;

mod version;
mod versions;

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::text::Line;
use tokio_util::sync::CancellationToken;

pub use jobs::{Job, News};

use super::inspector::{Inspector, Subject};
use super::message::Effect;
use super::shell::Shell;
use super::stored::archive::{Listing, OpenRun, Play, RECENT_RUNS, are_akin, is_shipped};
use super::stored::rows::Order;
use super::stored::{announce, tags};
use super::theme::{MUTED, WARNING};
use super::view::{Focus, Pane};
use super::widgets::filtered::Filtered;
use super::widgets::pager::{Pager, stamp};
use super::widgets::slot::Slot;
use super::widgets::wrap::dotted;
use crate::record::{Cause, RunHeader, Tally};
use crate::report::wording::{moment, standing};
use crate::suite::Agent;
use crate::transcript::{Status, Transcript};
use playback::Playback;
use versions::Versions;

/// How far back a scenario's record looks, in runs of its suite.
const RECORD_RUNS: usize = 30;
/// Records are read for this many scenarios on either side of the cursor.
const RECORD_REACH: usize = 80;

#[derive(Default)]
pub struct History {
    /// By the most runs that were asked for.
    listing: Slot<u32, Listing>,
    wants_every_run: bool,
    runs: Filtered,
    /// Two are compared, and more make a grid.
    marked: Vec<Arc<RunHeader>>,
    run: Slot<Arc<RunHeader>, Arc<OpenRun>>,
    overview: Pager,
    scenarios: Filtered,
    order: Order,
    /// The conversation opens where it went wrong.
    is_at_failure: bool,
    /// Of the open run.
    causes: Vec<Cause>,
    /// For scenarios of the open run: how they did in it and in those before it, the newest first.
    records: HashMap<String, Vec<Tally>>,
    /// The play that the user has stepped to, among the selected scenario's repeats.
    repeat: Option<usize>,
    conversation: Slot<Play, Subject>,
    playback: Option<Playback>,
    running: Option<Running>,
    versions: Versions,
    focus: Focus,
    inspector: Inspector,
}

/// A run that was resumed or started here.
struct Running {
    /// Known once it is stored.
    id: Option<String>,
    /// The cursor has yet to go to it.
    is_unseen: bool,
    cancel: CancellationToken,
}

impl History {
    pub fn restore(agent: Arc<Agent>, shell: &mut Shell) {
        match shell.workspace.suite.clone().filter(|_| shell.workspace.problems.is_empty()) {
            Some(suite) => shell.perform(Effect::History(Job::Restore(suite, agent))),
            None => shell.warn("Nothing was restored: the suite's files have an error, which has to be fixed first."),
        }
    }

    pub fn hear(&mut self, news: News, shell: &mut Shell) {
        match news {
            News::Listed(limit, listing) => {
                // At the top of the list, the cursor stays on whatever is newest.
                let follows = self.focus.pane == Pane::List && self.runs.selected() == Some(0);
                let begun = self.running.as_mut().filter(|running| running.is_unseen).and_then(|running| {
                    running.is_unseen = listing.as_ref().ok()?.position(running.id.as_ref()?).is_none();
                    running.id.clone()
                });
                let wanted = begun.or(self.header().filter(|_| !follows).map(|header| header.id.clone()));
                self.listing.fill(limit, listing, shell);
                self.sift_runs(wanted.as_deref());
            }
            News::Opened(header, run) => {
                let wanted = self.scenario_id().map(str::to_owned);
                if self.run.held().is_none_or(|(held, _)| held.id != header.id) {
                    (self.overview, self.repeat) = (Pager::default(), None);
                }
                self.records.clear();
                self.causes = run.as_ref().map(|open| open.run.causes()).unwrap_or_default();
                self.run.fill(header, run, shell);
                self.sift_scenarios(wanted.as_deref());
            }
            News::Transcript(play, transcript) => {
                let subject = transcript.map(|transcript| subject_of(&play, transcript));
                if subject.as_ref().ok().map(|new| new.id) != self.conversation.value().map(|old| old.id) {
                    self.playback = None;
                }
                self.conversation.fill(play, subject, shell);
            }
            News::Records(run_id, records) if self.run.value().is_some_and(|open| open.header().id == run_id) => {
                self.records.extend(records);
            }
            News::Waited(clock) if !clock.is_cancelled() => {
                self.playback.iter_mut().for_each(|playback| playback.tick(shell))
            }
            News::Records(..) | News::Waited(_) => {}
            News::Versions(versions) => self.versions.take_in(versions, shell),
            News::Restored(version, restored) => versions::announce(&version, &restored, shell),
            News::Began(run_id) => {
                self.running.iter_mut().for_each(|running| running.id = Some(run_id.clone()));
                self.listing.expire();
            }
            News::Progressed => self.listing.expire(),
            News::Ended(header) => {
                self.running = None;
                header.inspect(|header| announce(header, shell));
            }
        }
        self.fetch(shell);
    }

    fn header(&self) -> Option<&Arc<RunHeader>> {
        self.listing.value()?.headers.get(self.runs.selected()?)
    }

    fn scenario_id(&self) -> Option<&str> {
        Some(self.run.value()?.scenarios.get_index(self.scenarios.selected()?)?.0)
    }

    /// The selected scenario's plays, and the position of the one to show: at first, one that did not pass.
    fn plays(&self) -> Option<(Vec<Play>, usize)> {
        let plays = self.run.value()?.plays(self.scenario_id()?);
        let telling = || plays.iter().position(|play| play.result().outcome.status != Status::Pass).unwrap_or(0);
        let position = self.repeat.filter(|position| *position < plays.len()).unwrap_or_else(telling);
        Some((plays, position))
    }

    fn play(&self) -> Option<Play> {
        self.plays().map(|(mut plays, position)| plays.swap_remove(position))
    }

    /// For acting on: none while the scenarios that are shown are still those of another run.
    fn selected_play(&self) -> Option<Play> {
        self.play().filter(|play| self.header().is_some_and(|header| header.id == play.of.header().id))
    }

    /// The selected conversation, once it has been read.
    fn selected(&self) -> Option<(Play, &Subject)> {
        let play = self.selected_play()?;
        self.conversation.get(&play).map(|subject| (play, subject))
    }

    /// What the inspector shows.
    fn subject(&self) -> Subject {
        let stored = || self.conversation.value().cloned();
        let nothing = || Subject { title: "Conversation".into(), ..Subject::default() };
        let subject = self.playback.as_ref().map(Playback::subject).or_else(stored).unwrap_or_else(nothing);
        Subject {
            place: subject.result.as_ref().filter(|_| self.is_at_failure).and_then(|it| it.place_of_failure()),
            ..subject
        }
    }

    fn sift_runs(&mut self, wanted: Option<&str>) {
        let none = Listing::default();
        let listing = self.listing.value().unwrap_or(&none);
        self.runs.sift(listing.headers.len(), wanted.and_then(|id| listing.position(id)), |at| {
            let header = &listing.headers[at];
            let RunHeader { id, suite, agent, agent_version, status, started_at, .. } = &**header;
            format!(
                "{id} {suite} {agent} {agent_version} {} {} {}",
                status.name(),
                moment(*started_at),
                tags(header, listing)
            )
        });
    }

    fn sift_scenarios(&mut self, wanted: Option<&str>) {
        let Some(open) = self.run.value() else { return self.scenarios.sift(0, None, |_| String::new()) };
        let wanted = wanted.and_then(|id| open.scenarios.get_index_of(id));
        self.scenarios.sift_by(
            open.scenarios.len(),
            wanted,
            |at, word| open.row(at).matches(word),
            |at| open.row(at).rank(self.order),
        );
    }

    /// Starts to read whatever the selection needs and does not have.
    fn fetch(&mut self, shell: &mut Shell) {
        let is_looking = self.runs.is_at_end() || self.runs.is_narrowed();
        self.wants_every_run |= is_looking && self.listing.value().is_some_and(|listing| listing.is_cut);
        let limit = self.listing.want(Some(if self.wants_every_run { u32::MAX } else { RECENT_RUNS }));
        let (header, play) = (self.header().cloned(), self.play());
        if header.is_none() {
            self.scenarios.sift(0, None, |_| String::new());
        }
        let play = play.filter(|_| header.is_some());
        self.playback.take_if(|_| play.is_none());
        let jobs = [
            limit.map(|limit| Job::List { project: shell.workspace.project.clone(), limit }),
            self.run.want(header).map(Job::Open),
            self.conversation.want(play).map(Job::Transcript),
            self.missing_records(),
        ];
        shell.effects.extend(jobs.into_iter().flatten().map(Effect::History));
    }

    fn missing_records(&mut self) -> Option<Job> {
        let (header, open) = self.run.held().filter(|(held, _)| Some(*held) == self.header())?;
        let nearby = self.scenarios.nearby(RECORD_REACH).filter_map(|at| open.scenarios.get_index(at));
        let ids: Vec<String> = nearby.map(|(id, _)| id).filter(|id| !self.records.contains_key(*id)).cloned().collect();
        let earlier = self
            .listing
            .value()?
            .before(&header.id)
            .iter()
            .filter(|earlier| are_akin(earlier, header) && !earlier.is_variant);
        self.records.extend(ids.iter().map(|id| (id.clone(), Vec::new())));
        let runs = || [header].into_iter().chain(earlier).take(RECORD_RUNS).cloned().collect();
        (!ids.is_empty()).then(|| Job::Records(runs(), ids))
    }
}

fn subject_of(play: &Play, transcript: Arc<Transcript>) -> Subject {
    let (header, result, scenario) = (play.of.header(), play.result(), play.scenario());
    let plays = play.of.plays(&result.key.scenario_id);
    let position = plays.iter().position(|other| other == play).unwrap_or(0);
    let notes = [
        is_shipped(header).then(|| Line::styled("recording", WARNING)),
        (plays.len() > 1).then(|| format!("repeat {} of {}", position + 1, plays.len()).into()),
        Some(moment(header.started_at).into()),
    ];
    let standing = standing(scenario, &play.of.scenarios[&result.key.scenario_id].tally);
    Subject {
        id: stamp((&header.id, &result.key, result.outcome.status)),
        title: Subject::title_of(scenario),
        note: dotted(notes.into_iter().flatten()),
        scenario: scenario.clone(),
        agent: play.of.run.suite.agent.clone(),
        transcript,
        result: Some(result.clone().into()),
        afterword: Vec::from_iter(standing.map(|standing| Line::styled(format!("  ({standing})"), MUTED))),
        ..Subject::default()
    }
}
