//! Stores runs that were played elsewhere.

use std::collections::HashMap;

use anyhow::Result;

use crate::record::{Conversation, Run};
use crate::store::Store;
use crate::text;

/// Files each of `runs` under `project`. Returns what the user should know of those that were stored already.
pub fn import(store: &Store, project: &str, runs: &mut [Run]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for run in runs {
        run.header.project = project.into();
        // An id names one run of one project, and the other project must not lose its own.
        if store.header(&run.header.id).is_ok_and(|stored| stored.project != project) {
            // The same report always gives the same id, so importing it twice gives one copy.
            let copy: String = text::digest(format!("{}\n{project}", run.header.id))[..10].into();
            notes.push(format!("Run {} belongs to another project, so here it is run {copy}.", run.header.id));
            run.header.id = copy;
        }
        let id = &run.header.id;
        let Some(_lease) = store.lease(id)? else {
            notes.push(format!("Run {id} is playing, and stays as it is."));
            continue;
        };
        // One that cannot be read is mended by this.
        match store.run(id).map_or_else(|_| Some(run.clone()), |stored| improved(&stored, run)) {
            Some(better) => store.save(&better)?,
            None => notes.push(format!("Run {id} is stored already, and the report adds nothing to it.")),
        }
    }
    Ok(notes)
}

/// The more complete of the two, with the transcripts that only the other has. `None` when that is `stored` as it is,
/// which may have been labelled or resumed after its report was written.
fn improved(stored: &Run, report: &Run) -> Option<Run> {
    let progress = |run: &Run| {
        let (summary, transcripts) = (&run.header.summary, run.conversations.iter().filter(|it| it.has_transcript()));
        (summary.total_conversations, summary.passed + summary.failed, transcripts.count())
    };
    let (mut best, other) =
        if progress(report) > progress(stored) { (report.clone(), stored) } else { (stored.clone(), report) };
    let others: HashMap<_, _> = other.conversations.iter().map(|played| (&played.key, played)).collect();
    let labels: HashMap<_, _> =
        stored.conversations.iter().map(|played| (&played.key, (played.label, &played.review))).collect();
    for played in &mut best.conversations {
        // With another status it is another play, such as an error that was tried again.
        let Some(&same) = others.get(&played.key).filter(|it| it.outcome.status == played.outcome.status) else {
            continue;
        };
        if !played.has_transcript() && same.has_transcript() {
            *played = Conversation::clone(same);
        }
        let (label, review) = labels[&played.key];
        played.label = label.or(played.label);
        if *review != Default::default() {
            played.review = review.clone();
        }
    }
    best.sum_up();
    (progress(&best) > progress(stored)).then_some(best)
}
