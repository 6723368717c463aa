//! Deletes old runs, and whatever only they used.
//!
//! It goes in steps that each give their room back to the disk, so it works when there is almost none. A run goes
//! whole in the first step, and the next prune clears away what an interrupted one left.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::compress::decode;
use super::error::Attempt;
use super::{Store, blobs};
use crate::record::RunHeader;

/// The rows and pages of one step. Other programs wait for the store while it lasts.
const LARGEST_STEP: u32 = 1 << 14;

impl Store {
    /// Deletes runs that started before `before`, except baselines, runs that are being played or read, the latest
    /// `keep` of each suite, and the runs that any of those need. Agent versions stay. Returns the number deleted.
    pub fn prune(&self, project: Option<&str>, before: Timestamp, keep: u32) -> Result<usize> {
        const OLD: &str = "SELECT id FROM (
                SELECT seq, id, started_ms, row_number() OVER (
                    PARTITION BY project, suite, origin = 'replay' ORDER BY seq DESC) AS recency
                FROM runs WHERE ?1 IS NULL OR project = ?1)
            WHERE started_ms < ?2 AND recency > ?3 AND seq NOT IN (SELECT run FROM baselines) ORDER BY seq";
        let deleted = self.in_steps(|most| {
            // No run can be resumed between being found idle and being gone.
            let leases = self.freeze_leases()?;
            let is_being_read = leases.being_read();
            self.database().delete(|db| {
                let mut old = db.prepare_cached(OLD)?;
                let old = old.query_map(params![project, before.as_millisecond(), keep], |row| row.get(0))?;
                let mut old: Vec<String> = old.collect::<Result<_, _>>()?;
                old.retain(|id| !is_being_read(id) && !leases.is_held(id));
                spare_what_is_needed(db, &mut old)?;
                let mut delete = db.prepare_cached("DELETE FROM runs WHERE id = ?")?;
                old.iter().take(most as usize).map(|id| Ok(delete.execute([id])?)).sum()
            })
        })?;
        self.in_steps(|most| self.database().delete(|db| Ok(delete_leftovers(db, most)? + shrink(db, most)?)))?;
        let database = self.database();
        database.compact();
        database.checkpoint();
        Ok(deleted)
    }

    /// Repeats `step` until it finds nothing to do, with smaller steps while the disk is full. Returns their sum.
    fn in_steps(&self, step: impl Fn(u32) -> Attempt<usize>) -> Result<usize> {
        let (mut most, mut done) = (LARGEST_STEP, 0);
        loop {
            match step(most) {
                Ok(0) => return Ok(done),
                Ok(more) => (done, most) = (done + more, LARGEST_STEP.min(most * 2)),
                Err(failure) if failure.may_be_a_full_disk() && self.database().reserve.release() => {}
                Err(failure) if failure.may_be_a_full_disk() && most > 1 => most = most.div_ceil(4),
                Err(failure) => return self.explained(Err(failure)),
            }
            self.checkpoint();
        }
    }
}

/// Takes out of `old` the runs that a run which stays cannot do without.
fn spare_what_is_needed(db: &Connection, old: &mut Vec<String>) -> Attempt<()> {
    let needs = needs(db)?;
    let mut going: HashSet<String> = old.iter().cloned().collect();
    // A run that is spared may need others in its turn.
    while needs.iter().filter(|(run, needed)| !going.contains(run) && going.remove(needed)).count() > 0 {}
    old.retain(|id| going.contains(id));
    Ok(())
}

/// Pairs each unfinished regrade with the run that it grades, and each settled run with its replays.
fn needs(db: &Connection) -> Attempt<Vec<(String, String)>> {
    let mut needs = Vec::new();
    let mut regrades = db.prepare_cached("SELECT header FROM runs WHERE origin = 'regrade'")?;
    for header in regrades.query_map([], |row| Ok(decode::<RunHeader>(row, 0).ok()))? {
        needs.extend(header?.filter(RunHeader::has_work_left).and_then(|header| Some((header.id, header.regrades?))));
    }
    let mut replays = db.prepare_cached(
        "SELECT runs.id, replay.value FROM settlements JOIN runs ON new_run = seq,
            json_each(iif(json_valid(settlement), settlement, '{}'), '$.replays') AS replay
         WHERE replay.key IN ('old_run_id', 'new_run_id') AND replay.type = 'text'",
    )?;
    for pair in replays.query_map([], |row| row.try_into())? {
        needs.push(pair?);
    }
    Ok(needs)
}

fn delete_leftovers(db: &Connection, most: u32) -> Attempt<usize> {
    for table in ["journal", "turns", "conversations"] {
        let orphans = format!("SELECT rowid FROM {table} WHERE run NOT IN (SELECT seq FROM runs) LIMIT ?");
        if let deleted @ 1.. = db.execute(&format!("DELETE FROM {table} WHERE rowid IN ({orphans})"), [most])? {
            return Ok(deleted);
        }
    }
    blobs::delete_unused(db, most)
}

/// Gives up to `most` free pages back to the disk.
fn shrink(db: &Connection, most: u32) -> Attempt<usize> {
    let mut vacuum = db.prepare(&format!("PRAGMA incremental_vacuum({most})"))?;
    vacuum.query_map([], |_| Ok(1))?.map(|page| Ok(page?)).sum()
}
