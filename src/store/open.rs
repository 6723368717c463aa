//! Opens the database and brings its schema up to date. A file that is not understood is never written to.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

/// Append only: `user_version` counts the steps that a database has been through.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn open(path: &Path) -> Result<Connection> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).with_context(|| {
        format!("cannot create {}; set ETUDE_HOME to a folder that you can write to", folder.display())
    })?;
    connect(path).map_err(|error| super::explain(path, error))
}

fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    // In WAL mode NORMAL survives a killed process, and a power cut can cost only the latest commits.
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
    if version(&connection, path)? < MIGRATIONS.len() {
        use_write_ahead_log(&connection)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have migrated it while this one waited for the lock.
        for migration in &MIGRATIONS[version(&transaction, path)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn version(connection: &Connection, path: &Path) -> Result<usize> {
    let query = "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
    let (version, tables): (u32, u32) = connection.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let path = path.display();
    if version as usize > MIGRATIONS.len() {
        bail!(
            "{path} was written by a newer Etude (schema {version}). Upgrade Etude, or set ETUDE_HOME to another folder"
        );
    }
    ensure!(version > 0 || tables == 0, "{path} is another program's database. Set ETUDE_HOME to another folder");
    Ok(version as usize)
}

/// SQLite does not wait for this lock, so processes that create the store together have to take turns.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let started = std::time::Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return Ok(result?),
        }
    }
}
