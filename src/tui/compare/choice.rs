//! Which two runs are compared, when the user has named fewer than two.

use std::sync::Arc;

use anyhow::Result;

use crate::record::{Origin, RunHeader};
use crate::store::Store;
use crate::tui::message::Choice;
use crate::tui::stored::archive::{Listing, OpenRun, are_akin, is_shipped, record_of};

/// How many earlier runs are searched for one that played the same scenarios, and for how many of those.
const SEARCHED_RUNS: usize = 200;
const SEARCHED_SCENARIOS: usize = 8;

impl Choice {
    /// The old run and the new, if there are two. `suite` is the one that is open.
    pub(super) fn resolve(&self, store: &Store, listing: &Listing, suite: &str) -> Result<Option<[Arc<OpenRun>; 2]>> {
        let mut played = listing
            .headers
            .iter()
            .filter(|header| header.summary.total_conversations > 0 && header.origin != Origin::Chat);
        let candidates = match &self.new {
            Some(new) => vec![new],
            // What has nothing to be compared with gives way: to another suite's runs, and then to the recordings.
            None => {
                let of_suite = played.clone().find(|header| header.suite == suite && !is_shipped(header));
                let recorded = played.clone().find(|header| is_shipped(header));
                [of_suite, played.next(), recorded].into_iter().flatten().collect()
            }
        };
        for header in candidates {
            let new = OpenRun::read(store, header)?;
            let old = match &self.old {
                Some(old) => Some(old.clone()),
                None => self.rival(&new, store, listing)?,
            };
            if let Some(old) = old {
                return Ok(Some([OpenRun::read(store, &old)?, new]));
            }
        }
        Ok(None)
    }

    /// The baseline, or else the latest earlier run with the same scenarios: of the same suite and as whole, if it can be.
    fn rival(&self, new: &OpenRun, store: &Store, listing: &Listing) -> Result<Option<Arc<RunHeader>>> {
        let header = new.header();
        let earlier = listing.before(&header.id).iter().filter(|other| other.project == header.project);
        let mut earlier: Vec<Arc<RunHeader>> = earlier.take(SEARCHED_RUNS).cloned().collect();
        let wants_whole = self.scenario.is_none() && header.is_whole();
        earlier.sort_by_key(|other| (!are_akin(other, header), wants_whole && !other.is_whole()));
        if let Some(baseline) = listing.baseline_for(header).filter(|baseline| baseline.id != header.id) {
            return Ok(Some(baseline.clone()));
        }
        let mut best = None;
        for id in self
            .scenario
            .iter()
            .chain(new.scenarios.keys().filter(|_| self.scenario.is_none()))
            .take(SEARCHED_SCENARIOS)
        {
            let found = record_of(store, &earlier, id)?.iter().position(|tally| tally.decided() > 0);
            best = best.into_iter().chain(found).min();
        }
        // Ungraded imports leave no record, and are worth reading side by side all the same.
        let ungraded = || earlier.iter().position(|other| are_akin(other, header) && other.is_whole());
        Ok(best.or_else(ungraded).map(|at| earlier[at].clone()))
    }
}
