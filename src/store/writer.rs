//! One thread that commits the writes of many conversations in shared transactions.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::database::Database;
use super::error::Attempt;
use super::journal;
use super::read::seq_of;

/// It is made again, alone, if the transaction that it shares fails.
pub(super) type Change = Box<dyn Fn(&Connection) -> Attempt<()> + Send>;
type Receipt = oneshot::Sender<Result<()>>;
type Queue = mpsc::Sender<(Write, Receipt)>;

pub(super) enum Write {
    Change(Change),
    /// Lines for the journal of the run with this id.
    Turns(Arc<str>, Vec<u8>),
}

/// While many conversations write, commits are this far apart, so that each carries many turns.
const BUSY_PAUSE: Duration = Duration::from_millis(10);
/// Fewer writes than this in one commit may come from a few conversations, which would only sit out the pause.
const BUSY_WRITES: usize = 6;

/// Dropping it waits for the queue to be written and the connection to close.
pub(super) struct Writer(Option<(Queue, JoinHandle<()>)>);

impl Writer {
    pub(super) fn start(path: PathBuf) -> Self {
        let (sender, queue) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut database = None;
            while let Ok(first) = queue.recv() {
                let (changes, receipts) = grouped(std::iter::once(first).chain(queue.try_iter()));
                let is_busy = receipts.iter().flatten().count() >= BUSY_WRITES;
                for (receipts, result) in receipts.into_iter().zip(commit_each(&mut database, &path, &changes)) {
                    for receipt in receipts {
                        // A cancelled conversation no longer listens.
                        let _ = receipt.send(result.as_ref().copied().map_err(|error| anyhow!("{error:#}")));
                    }
                }
                if is_busy {
                    std::thread::sleep(BUSY_PAUSE);
                }
            }
        });
        Self(Some((sender, thread)))
    }

    pub(super) async fn write(&self, write: Write) -> Result<()> {
        let (receipt, committed) = oneshot::channel();
        if let Some((queue, _)) = &self.0 {
            let _ = queue.send((write, receipt));
        }
        committed.await.context("the store's writer has stopped")?
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.0.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

/// Makes one change of each run's turns. They go first, since the end of a run has to find them.
fn grouped(writes: impl Iterator<Item = (Write, Receipt)>) -> (Vec<Change>, Vec<Vec<Receipt>>) {
    let (mut turns, mut others) = (IndexMap::<_, (Vec<u8>, Vec<Receipt>)>::new(), Vec::new());
    for (write, receipt) in writes {
        match write {
            Write::Change(change) => others.push((change, vec![receipt])),
            Write::Turns(run_id, lines) => {
                let (all, receipts) = turns.entry(run_id).or_default();
                all.extend_from_slice(&lines);
                receipts.push(receipt);
            }
        }
    }
    let appending = |(run_id, (lines, receipts)): (Arc<str>, (Vec<u8>, _))| -> (Change, _) {
        (Box::new(move |db| journal::append(db, seq_of(db, &run_id)?, &lines)), receipts)
    };
    turns.into_iter().map(appending).chain(others).unzip()
}

/// A change that fails does not take the others with it.
fn commit_each(database: &mut Option<Database>, path: &Path, changes: &[Change]) -> Vec<Result<()>> {
    let mut has_begun = false;
    let mut commit = || {
        let database = match database {
            Some(database) => database,
            None => database.insert(Database::open_to_record(path)?),
        };
        database.change(|db| {
            has_begun = true;
            changes.iter().try_for_each(|change| change(db))
        })
    };
    match commit().map_err(|failure| failure.explain(path)) {
        Ok(()) => changes.iter().map(|_| Ok(())).collect(),
        Err(_) if has_begun && changes.len() > 1 => {
            changes.chunks(1).flat_map(|alone| commit_each(database, path, alone)).collect()
        }
        // Without the lock, each would only wait for it again.
        Err(error) => changes.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_rest_of_its_batch_alone() {
        let folder = tempfile::tempdir().unwrap();
        let trust = |target: &'static str| -> Change {
            Box::new(move |db| {
                db.execute("INSERT INTO trusted VALUES ('', ?)", [target])?;
                if target == "b" { Err(anyhow::anyhow!("no").into()) } else { Ok(()) }
            })
        };
        let mut database = None;
        let results = commit_each(&mut database, &folder.path().join("etude.db"), &["a", "b", "c"].map(trust));
        assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
        let query = "SELECT group_concat(target) FROM trusted";
        let stored: String = database.unwrap().read(|db| Ok(db.query_row(query, [], |row| row.get(0))?)).unwrap();
        assert_eq!(stored, "a,c");
    }
}
