//! One thread that commits the writes of many conversations in shared transactions.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{explain, open};

pub(super) type Change = Box<dyn FnOnce(&Connection) -> Result<()> + Send>;
type Receipt = oneshot::Sender<Result<()>>;

/// While many conversations write, commits are this far apart, so that each carries many turns.
const BUSY_PAUSE: Duration = Duration::from_millis(5);
/// Fewer writes than this in one commit may come from a few conversations, which would only sit out the pause.
const BUSY_WRITES: usize = 6;

pub(super) struct Writer(mpsc::Sender<(Change, Receipt)>);

impl Writer {
    pub(super) fn start(path: PathBuf) -> Self {
        let (sender, queue) = mpsc::channel();
        std::thread::spawn(move || {
            let mut connection = None;
            while let Ok(first) = queue.recv() {
                let (changes, receipts): (Vec<Change>, Vec<Receipt>) =
                    std::iter::once(first).chain(queue.try_iter()).unzip();
                let is_busy = changes.len() >= BUSY_WRITES;
                let result = commit(&mut connection, &path, changes).map_err(|error| explain(&path, error));
                for receipt in receipts {
                    // A cancelled conversation no longer listens.
                    let _ = receipt.send(result.as_ref().copied().map_err(|error| anyhow!("{error:#}")));
                }
                if is_busy {
                    std::thread::sleep(BUSY_PAUSE);
                }
            }
        });
        Self(sender)
    }

    pub(super) async fn write(&self, change: Change) -> Result<()> {
        let (receipt, committed) = oneshot::channel();
        let _ = self.0.send((change, receipt));
        committed.await.context("the store's writer has stopped")?
    }
}

fn commit(connection: &mut Option<Connection>, path: &Path, changes: Vec<Change>) -> Result<()> {
    let connection = match connection {
        Some(connection) => connection,
        None => connection.insert(open::open(path)?),
    };
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in changes {
        change(&transaction)?;
    }
    Ok(transaction.commit()?)
}
