//! Pairs the calls that a trajectory expects with the calls that were made.

use super::calls::{PlacedCall, explain_missing, list_calls};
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
}

impl<'a> Pairing<'a> {
    pub fn of(trajectory: &'a Trajectory, calls: &[PlacedCall<'a>], agent: &Agent) -> Self {
        let graded = |name: &str| trajectory.only.grades(name, agent);
        let failed = |placed: &PlacedCall| {
            placed.call.answer.as_ref().is_some_and(|answer| answer.is_error && answer.source != AnswerSource::Rejected)
        };
        let expected: Vec<&ExpectedCall> = trajectory.calls.iter().filter(|call| graded(&call.name)).collect();
        let made =
            calls.iter().filter(|placed| graded(&placed.call.name) && !(trajectory.ignore_failed && failed(placed)));
        let made: Vec<PlacedCall> = made.copied().collect();
        let partners = match trajectory.mode {
            TrajectoryMode::Strict | TrajectoryMode::InOrder => pair_in_order(&expected, &made, trajectory.mode),
            _ => Matching::new(&expected, &made).pair_all(),
        };
        Self { mode: trajectory.mode, expected, made, partners }
    }

    /// The calls that met no expectation.
    pub fn extras(&self) -> Vec<PlacedCall<'a>> {
        let mut is_extra = vec![true; self.made.len()];
        self.partners.iter().flatten().for_each(|&partner| is_extra[partner] = false);
        self.made.iter().zip(is_extra).filter_map(|(placed, is_extra)| is_extra.then_some(*placed)).collect()
    }

    /// Whether it passes, the reason, and the turn to look at.
    pub fn verdict(&self) -> (bool, String, Option<usize>) {
        let mode = self.mode.name();
        let extras = self.extras();
        let missing = self.partners.iter().position(Option::is_none).filter(|_| self.mode != TrajectoryMode::Subset);
        let allows_extras = matches!(self.mode, TrajectoryMode::InOrder | TrajectoryMode::Superset);
        if let Some(missing) = missing {
            let (reason, turn) = explain_missing(self.expected[missing], &extras, &self.made);
            return (false, format!("{mode}, call {} of {}: {reason}", missing + 1, self.expected.len()), turn);
        }
        match extras.first().filter(|_| !allows_extras) {
            Some(extra) => (false, format!("{mode}: {extra} {}", self.why_unexpected(extra)), Some(extra.turn)),
            None => {
                let expected = count(self.expected.len(), "expected call");
                (true, format!("{mode}, {expected}: {}", list_calls(&self.made)), None)
            }
        }
    }

    fn why_unexpected(&self, extra: &PlacedCall) -> String {
        let namesakes = self.expected.iter().filter(|expected| expected.name == extra.call.name);
        match namesakes.max_by_key(|expected| (expected.describes(extra.call), expected.closeness(extra.call))) {
            _ if extra.call.was(AnswerSource::Rejected) => "was rejected, and so was not expected".into(),
            None => "was not expected".into(),
            Some(nearest) => match nearest.difference(extra.call) {
                Some(difference) => format!("was not expected: {difference}"),
                None => "is one more such call than expected".into(),
            },
        }
    }
}

/// Each message takes as many of the next expected calls as it can, in any order among its own calls.
fn pair_in_order(expected: &[&ExpectedCall], made: &[PlacedCall], mode: TrajectoryMode) -> Vec<Option<usize>> {
    let mut partners = Vec::with_capacity(expected.len());
    let mut offset = 0;
    for message in made.chunk_by(|a, b| (a.turn, a.step) == (b.turn, b.step)) {
        let remaining = &expected[partners.len()..];
        let mut matching = Matching::new(remaining, message);
        let met = (0..remaining.len()).take_while(|&index| matching.pair(index)).count();
        partners.extend(matching.partners()[..met].iter().map(|partner| partner.map(|index| index + offset)));
        if mode == TrajectoryMode::Strict && met < message.len() {
            break;
        }
        offset += message.len();
    }
    partners.resize(expected.len(), None);
    partners
}

/// Maximum bipartite matching by augmenting paths. First fit would let a loose expectation take the only call
/// that a stricter one could use.
struct Matching<'a> {
    expected: &'a [&'a ExpectedCall],
    made: &'a [PlacedCall<'a>],
    /// For each made call, the expected call that holds it.
    holders: Vec<Option<usize>>,
}

impl<'a> Matching<'a> {
    fn new(expected: &'a [&'a ExpectedCall], made: &'a [PlacedCall<'a>]) -> Self {
        Self { expected, made, holders: vec![None; made.len()] }
    }

    fn pair_all(mut self) -> Vec<Option<usize>> {
        for index in 0..self.expected.len() {
            self.pair(index);
        }
        self.partners()
    }

    fn pair(&mut self, wanted: usize) -> bool {
        self.augment(wanted, &mut vec![false; self.made.len()])
    }

    fn augment(&mut self, wanted: usize, visited: &mut [bool]) -> bool {
        let (expected, made) = (self.expected[wanted], self.made);
        let fits = |index: usize| expected.is_met_by(made[index].call);
        let free = (0..made.len()).find(|&index| self.holders[index].is_none() && fits(index));
        let taken = free.or_else(|| {
            (0..made.len()).find(|&index| {
                !visited[index] && fits(index) && {
                    visited[index] = true;
                    self.holders[index].is_some_and(|holder| self.augment(holder, visited))
                }
            })
        });
        taken.inspect(|&index| self.holders[index] = Some(wanted)).is_some()
    }

    fn partners(&self) -> Vec<Option<usize>> {
        let mut partners = vec![None; self.expected.len()];
        for (index, holder) in self.holders.iter().enumerate() {
            if let Some(holder) = holder {
                partners[*holder] = Some(index);
            }
        }
        partners
    }
}
