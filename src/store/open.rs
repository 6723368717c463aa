//! Opens the database and brings its schema up to date. A file that is not understood is never written to.

use std::fs::{DirBuilder, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::error::{Attempt, Failure};
use super::lease::Lock;
use super::migrate;

pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// How long a migration waits for other programs to close the store. A new Etude only glances at it.
const MIGRATION_PATIENCE: Duration = Duration::from_secs(3);
/// The value of `auto_vacuum` with which free pages can be given back a few at a time.
const INCREMENTAL: u32 = 2;
/// A new file takes these only before anything else is written to it. A compressed conversation often has a little
/// over 2 kB, and would leave half of a larger page empty.
const LAYOUT: &str = "PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL";

pub(super) fn connect(path: &Path) -> Attempt<Connection> {
    create(path)?;
    let (mut connection, mut found) = open(path)?;
    if (1..migrate::LATEST).contains(&found) {
        // While it waits for its turn, this process must not pass for an older one.
        drop(connection);
        migrate_alone(path)?;
        (connection, found) = open(path)?;
    }
    if found < migrate::LATEST {
        use_write_ahead_log(&connection)?;
        bring_up_to_date(&mut connection, path)?;
    }
    connection.execute_batch("PRAGMA foreign_keys = ON")?;
    Ok(connection)
}

/// A connection, and the version of the schema that it finds.
fn open(path: &Path) -> Attempt<(Connection, u32)> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(32);
    // In WAL mode NORMAL survives a killed process, and a power cut can cost only the latest commits.
    connection
        .execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 2000")?;
    let found = version(&connection, path)?;
    make_private(path);
    Ok((connection, found))
}

/// An older Etude that is still running would take the new schema for damage, and lose what it is playing.
fn migrate_alone(path: &Path) -> Attempt<()> {
    let turn = path.with_file_name("leases").join("migration");
    let _turn = Lock::wait_for(&turn).with_context(|| format!("cannot lock {}", turn.display()))?;
    let (mut connection, found) = open(path)?;
    if found == migrate::LATEST {
        return Ok(());
    }
    use_write_ahead_log(&connection)?;
    // In WAL mode even an idle connection holds a shared lock, which keeps this one from being had.
    connection.busy_timeout(MIGRATION_PATIENCE)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    match bring_up_to_date(&mut connection, path) {
        Err(Failure::Database(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Err(anyhow!(
            "{} has to be upgraded, but another program has it open. Stop the older Etude (a run, the studio or \
             `etude serve`) and try again, or set ETUDE_HOME to another folder",
            path.display()
        )
        .into()),
        result => result,
    }
}

fn bring_up_to_date(connection: &mut Connection, path: &Path) -> Attempt<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have done it while this one waited for the lock.
    migrate::from(version(&transaction, path)?, &transaction)?;
    transaction.commit()?;
    compact(connection);
    Ok(())
}

/// Rewrites a file that schema 1 laid out, which cannot shrink otherwise. It needs room and a quiet moment, and
/// without them later runs reuse the space.
pub(super) fn compact(connection: &Connection) {
    if connection.pragma_query_value(None, "auto_vacuum", |row| row.get(0)).is_ok_and(|mode: u32| mode != INCREMENTAL) {
        let _ = connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    }
}

/// Conversations can be confidential, so what is created is the user's alone. SQLite gives its log the same mode.
fn create(path: &Path) -> anyhow::Result<()> {
    let (mut folders, mut file) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    let folder = path.parent().unwrap_or(path);
    folders.recursive(true).create(folder).with_context(|| {
        format!("cannot create {}; set ETUDE_HOME to a folder that you can write to", folder.display())
    })?;
    // Either it is there already, or SQLite will say what is wrong.
    let _ = file.write(true).create_new(true).open(path);
    Ok(())
}

/// Schema 1 was readable by everyone. A store that belongs to someone else stays as they made it.
#[cfg(unix)]
fn make_private(path: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let Ok(path) = path.canonicalize() else { return };
    for ending in ["", "-wal", "-shm"] {
        let mut file = path.clone().into_os_string();
        file.push(ending);
        let mode = std::fs::metadata(&file).map_or(0, |file| file.permissions().mode());
        if mode & 0o077 != 0 {
            let _ = std::fs::set_permissions(&file, std::fs::Permissions::from_mode(mode & 0o700));
        }
    }
}

/// The file takes the permissions of the user's profile folder.
#[cfg(not(unix))]
fn make_private(_: &Path) {}

fn version(connection: &Connection, path: &Path) -> Attempt<u32> {
    let query = "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
    let (version, tables): (u32, u32) = connection.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let path = path.display();
    let problem = if version > migrate::LATEST {
        anyhow!(
            "{path} was written by a newer Etude (schema {version}). Upgrade Etude, or set ETUDE_HOME to another folder"
        )
    } else if version == 0 && tables > 0 {
        anyhow!("{path} is another program's database. Set ETUDE_HOME to another folder")
    } else {
        return Ok(version);
    };
    Err(problem.into())
}

/// SQLite does not wait for this lock, so processes that create the store together have to take turns.
fn use_write_ahead_log(connection: &Connection) -> Attempt<()> {
    let started = std::time::Instant::now();
    loop {
        match connection.execute_batch(LAYOUT) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return Ok(result?),
        }
    }
}
