//! Stores runs that were played elsewhere.

use anyhow::Result;

use crate::record::{Run, RunHeader};
use crate::store::Store;

/// Files each of `runs` under `project`. A stored run stays as it is while it is playing, or if it has come as far,
/// since it may have been labelled or resumed after its report was written.
pub fn import(store: &Store, project: &str, runs: &mut [Run]) -> Result<()> {
    let progress =
        |RunHeader { summary, .. }: &RunHeader| (summary.total_conversations, summary.passed + summary.failed);
    for run in runs {
        run.header.project = project.into();
        let Some(_lease) = store.lease(&run.header.id)? else { continue };
        // One that cannot be read is mended by this.
        if !store.header(&run.header.id).is_ok_and(|stored| progress(&stored) >= progress(&run.header)) {
            store.save(run)?;
        }
    }
    Ok(())
}
