//! The log file, and what becomes of a panic. The file is the user's alone, holds no secret, and stays small.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError, Weak};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::home::Home;
use crate::secrets::{self, Typed};
use crate::text::{printable, tell};

/// A full file takes the place of the one before it, so the two hold twice this at most.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_ENTRY_BYTES: usize = 32 << 10;

/// Is told of a panic in words fit to show, for as long as it is kept.
pub type PanicWatcher = Arc<Tell>;
type Tell = dyn Fn(&str) + Send + Sync;

static FILE: OnceLock<PathBuf> = OnceLock::new();
static WATCHERS: Mutex<Vec<Weak<Tell>>> = Mutex::new(Vec::new());

thread_local! {
    /// A thread cannot be told of its own panic.
    static IS_WATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Sends Etude's own `tracing` events and every panic to the log. Libraries are left out, since they log what they send.
pub fn start(home: &Home) {
    let path = FILE.get_or_init(|| home.data.join("etude.log"));
    let entries = tracing_subscriber::fmt().with_writer(move || Entry(path)).finish();
    let _ = tracing::subscriber::set_global_default(entries.with(Targets::new().with_target("etude", Level::INFO)));
    std::panic::set_hook(Box::new(|panic| tell(&format!("error: {}", printable(&describe(panic))))));
    catch_panics();
}

/// From now on a panic in another thread goes to `watcher` instead of stderr.
pub fn watch_panics(watcher: &PanicWatcher) {
    catch_panics();
    IS_WATCHING.set(true);
    WATCHERS.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(watcher));
}

fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(folder) = FILE.get().and_then(|path| path.parent()) {
                let _ = fs::create_dir_all(folder);
            }
            let thread = std::thread::current();
            let (thread, trace) = (thread.name().unwrap_or("a thread"), std::backtrace::Backtrace::capture());
            tracing::error!("{thread} {panic}\n{trace}");
            let watchers: Vec<PanicWatcher> =
                WATCHERS.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect();
            if watchers.is_empty() || IS_WATCHING.get() {
                print(panic);
            } else {
                watchers.iter().for_each(|watcher| watcher(&describe(panic)));
            }
        }));
    });
}

fn describe(panic: &std::panic::PanicHookInfo<'_>) -> String {
    let what = secrets::excerpt(panic.payload_as_str().unwrap_or("no message"), 400);
    let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let log = FILE.get().map(|path| format!("\nIt is logged in {}", path.display())).unwrap_or_default();
    format!("Etude panicked{place}: {what}{log}")
}

/// Takes one whole event in one write.
struct Entry<'a>(&'a Path);

impl Write for Entry<'_> {
    /// A log that cannot be written is no reason to stop, or to write over the studio's screen.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let masked = secrets::mask(String::from_utf8_lossy(bytes).trim_end());
        // Further lines are indented, so that a model's words cannot pass for an entry.
        let mut entry = Typed::default().words(&printable(&masked).replace('\n', "\n    "));
        if entry.len() > MAX_ENTRY_BYTES {
            entry.truncate(entry.floor_char_boundary(MAX_ENTRY_BYTES));
            entry.push('…');
        }
        let _ = append(self.0, &(entry + "\n"));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The file is opened for each entry, since several processes share it and any of them may start a new one.
fn append(path: &Path, entry: &str) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => return Ok(()),
        Ok(found) if found.len() + entry.len() as u64 > MAX_FILE_BYTES => {
            fs::rename(path, path.with_extension("log.1"))?
        }
        _ => {}
    }
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)?.write_all(entry.as_bytes())
}
