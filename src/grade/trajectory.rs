//! Pairs the calls that a trajectory expects with the calls that were made.

use indexmap::IndexMap;

use super::bipartite::Matching;
use super::calls::{PlacedCall, explain_missing, list_calls};
use super::finding::Finding;
use crate::suite::{Agent, ExpectedCall, Trajectory, TrajectoryMode};
use crate::text::count;
use crate::transcript::AnswerSource;

/// Expected against actual, after `only` and `ignore_failed`.
#[derive(Debug)]
pub struct Pairing<'a> {
    pub mode: TrajectoryMode,
    pub expected: Vec<&'a ExpectedCall>,
    pub made: Vec<PlacedCall<'a>>,
    /// For each expected call, the index in `made` of the call that met it.
    pub partners: Vec<Option<usize>>,
    /// Every call, for saying what became of one that was left out.
    all: Vec<PlacedCall<'a>>,
}

impl<'a> Pairing<'a> {
    pub fn of(trajectory: &'a Trajectory, calls: &[PlacedCall<'a>], agent: &Agent) -> Self {
        let Trajectory { only, ignore_failed, .. } = trajectory;
        let expected: Vec<&ExpectedCall> =
            trajectory.calls.iter().filter(|call| only.grades(&call.name, agent)).collect();
        let made = calls
            .iter()
            .filter(|placed| placed.is_among(only, agent) && !(*ignore_failed && placed.failure().is_some()));
        let made: Vec<PlacedCall> = made.copied().collect();
        let partners = match trajectory.mode {
            TrajectoryMode::Strict | TrajectoryMode::InOrder => pair_in_order(&expected, &made, trajectory.mode),
            _ => {
                let mut matching = Matching::new(made.len(), |wanted, found| expected[wanted].is_met_by(&made[found]));
                (0..expected.len()).for_each(|wanted| _ = matching.pair(wanted));
                matching.partners(expected.len())
            }
        };
        Self { mode: trajectory.mode, expected, made, partners, all: calls.to_vec() }
    }

    /// The calls that met no expectation.
    pub fn extras(&self) -> Vec<PlacedCall<'a>> {
        let mut is_extra = vec![true; self.made.len()];
        self.partners.iter().flatten().for_each(|&partner| is_extra[partner] = false);
        self.made.iter().zip(is_extra).filter_map(|(placed, is_extra)| is_extra.then_some(*placed)).collect()
    }

    pub fn passes(&self) -> bool {
        self.missing().is_none() && (self.mode.allows_extras() || self.extras().is_empty())
    }

    pub(super) fn finding(&self) -> Finding {
        let (mode, extras) = (self.mode.name(), self.extras());
        if let Some(missing) = self.missing() {
            let wanted = self.expected[missing];
            let is_left_out = |placed: &&PlacedCall| !self.made.iter().any(|made| std::ptr::eq(made.call, placed.call));
            let candidates: Vec<PlacedCall> = self.all.iter().filter(is_left_out).chain(&extras).copied().collect();
            let (reason, turn) = explain_missing(wanted, &candidates, &self.all);
            return Finding::fail(format!("{mode}, call {} of {}: {reason}", missing + 1, self.expected.len()))
                .at(turn);
        }
        match extras.first().filter(|_| !self.passes()) {
            Some(extra) => Finding::fail(format!("{mode}: {extra} {}", self.why_unexpected(extra))).at(extra.turn),
            None => Finding::pass(format!(
                "{mode}, {}: {}",
                count(self.expected.len(), "expected call"),
                list_calls(&self.all)
            )),
        }
    }

    fn missing(&self) -> Option<usize> {
        self.partners.iter().position(Option::is_none).filter(|_| self.mode != TrajectoryMode::Subset)
    }

    fn why_unexpected(&self, extra: &PlacedCall) -> String {
        let namesakes = self.expected.iter().filter(|expected| expected.name == extra.call.name);
        match namesakes.max_by_key(|expected| expected.closeness(extra)) {
            _ if extra.call.was(AnswerSource::Rejected) => "was rejected, and so was not expected".into(),
            None => "was not expected".into(),
            Some(nearest) => match nearest.difference(extra) {
                Some(difference) => format!("was not expected: {difference}"),
                None => "is one more such call than expected".into(),
            },
        }
    }
}

/// A failure for each tool with a call that the trajectory has no room for, in whatever order.
pub(super) fn unexpected_tools(
    trajectory: &Trajectory,
    calls: &[PlacedCall],
    agent: &Agent,
) -> IndexMap<String, Finding> {
    let mut tools = IndexMap::new();
    let Some(allowed) = trajectory.prohibition() else { return tools };
    let pairing = Pairing::of(&allowed, calls, agent);
    for extra in pairing.extras() {
        let failure = || Finding::fail(format!("{extra} {}", pairing.why_unexpected(&extra))).at(extra.turn);
        tools.entry(extra.call.name.clone()).or_insert_with(failure);
    }
    tools
}

/// Each message takes as many of the next expected calls as it can, in any order among its own calls.
fn pair_in_order(expected: &[&ExpectedCall], made: &[PlacedCall], mode: TrajectoryMode) -> Vec<Option<usize>> {
    let mut partners = Vec::with_capacity(expected.len());
    let mut offset = 0;
    for message in made.chunk_by(PlacedCall::was_made_with) {
        let remaining = &expected[partners.len()..];
        let mut matching = Matching::new(message.len(), |wanted, found| remaining[wanted].is_met_by(&message[found]));
        let met = (0..remaining.len()).take_while(|&index| matching.pair(index)).count();
        partners.extend(matching.partners(met).iter().map(|partner| partner.map(|index| index + offset)));
        if mode == TrajectoryMode::Strict && met < message.len() {
            break;
        }
        offset += message.len();
    }
    partners.resize(expected.len(), None);
    partners
}
