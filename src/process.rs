//! The one way in which Etude runs a child process: no shell, bounded time and output, and nothing left behind.

use std::collections::VecDeque;
use std::fmt::Display;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::suite::Program;
use crate::{secrets, text};

/// For one answer, from a program or a URL.
pub const MAX_OUTPUT_BYTES: usize = 16 << 20;
const KEPT_STDERR_BYTES: usize = 8 << 10;
/// How long a process that closed its output gets to exit, so that the error can say how it did.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How often a program that is starting up is checked for having read its first line.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// What a program or URL did wrong. The message continues a sentence about it, until [`Failure::of`] begins that.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    TooSlow,
    /// No request left this machine, or no server took it.
    Unreachable,
    Other,
}

impl Failure {
    pub fn unreachable(cause: impl Display) -> Self {
        Self { kind: FailureKind::Unreachable, message: format!("cannot be called: {cause:#}") }
    }

    pub fn of(self, who: impl Display) -> Self {
        Self { message: format!("{who} {}", self.message), ..self }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { kind: FailureKind::Other, message: format!("{error:#}") }
    }
}

/// A running program. Dropping it kills the program and everything that it started.
pub struct Process {
    name: String,
    child: tokio::process::Child,
    group: Option<Group>,
    stderr: mpsc::Sender<oneshot::Sender<String>>,
}

/// A program that answers each JSON line with one JSON line.
pub struct Child {
    pub process: Process,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    has_answered: bool,
    ready_at: Instant,
}

/// Gives `input` to a new process and returns all that it prints, as JSON or else as a string.
/// Any exit code but 0 is an error.
pub async fn run_once(program: &Program, input: &impl Serialize, limit: Duration) -> Result<Value, Failure> {
    let (mut process, mut stdin, stdout) = Process::spawn(program)?;
    let write = async move { send(&mut stdin, input).await };
    let read = async {
        let mut printed = Vec::new();
        stdout.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut printed).await?;
        ensure!(printed.len() < MAX_OUTPUT_BYTES, flood());
        Ok(printed)
    };
    let run = async {
        let ((), printed, status) = tokio::try_join!(write, read, process.wait())?;
        ensure!(status.success(), "failed ({status})");
        Ok(output_for_models(output(&printed)))
    };
    let result = within(limit, run).await;
    process.explain(result).await
}

/// What a program or server sent: as JSON if it is JSON, and else as text.
pub fn output(bytes: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end();
    serde_json::from_str(&text::mend_surrogates(text)).map_err(|_| text.into())
}

/// For what goes on to a model, such as a tool's result.
pub fn output_for_models(output: Result<Value, String>) -> Value {
    secrets::for_models(&output.unwrap_or_else(Value::String)).into_owned()
}

pub async fn within<T, E: Into<Failure>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let too_slow = |_| {
        let limit = text::duration(limit.as_millis() as u64);
        let message = format!("gave no answer within {limit} (`limits.turn_timeout_s` allows more)");
        Failure { kind: FailureKind::TooSlow, message }
    };
    timeout(limit, work).await.map_err(too_slow)?.map_err(Into::into)
}

impl Process {
    pub fn spawn(program: &Program) -> Result<(Self, ChildStdin, ChildStdout)> {
        let argv = program.argv.iter().map(|word| secrets::expand(word, secrets::read_variable));
        let argv: Vec<String> = argv.collect::<Result<_>>().with_context(|| format!("cannot start `{program}`"))?;
        let (name, args) = argv.split_first().context("the command is empty")?;
        let dir = std::path::absolute(program.dir.join("."))?;
        // A bare name is looked up on PATH; anything else is relative to the file that holds it.
        let is_path = Path::new(name).components().count() > 1;
        let mut command = Command::new(if is_path { dir.join(name) } else { name.into() });
        // Python holds back what it prints to a pipe, which would look like a hang.
        command.args(args).current_dir(&dir).env("PYTHONUNBUFFERED", "1").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn().map_err(|error| {
            let advice = match error.kind() {
                std::io::ErrorKind::NotFound if !is_path && dir.join(name).exists() => format!("; write ./{name}"),
                std::io::ErrorKind::PermissionDenied => format!("; allow it with `chmod +x {name}`"),
                _ => String::new(),
            };
            anyhow!("cannot start `{program}`: {error}{advice}")
        })?;
        let group = child.id().map(Group::guard);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), pipe) = pipes.context("the pipes are missing")?;
        let (stderr, requests) = mpsc::channel(1);
        tokio::spawn(keep_tail(pipe, requests));
        Ok((Self { name: format!("`{program}`"), child, group, stderr }, stdin, stdout))
    }

    /// The end of what it has written to stderr since the last call.
    pub async fn take_stderr(&self) -> String {
        let (request, tail) = oneshot::channel();
        let _ = self.stderr.send(request).await;
        tail.await.unwrap_or_default()
    }

    /// Names the program in an error, and adds its stderr.
    pub async fn explain<T>(&self, result: Result<T, impl Into<Failure>>) -> Result<T, Failure> {
        let mut failure = match result {
            Ok(value) => return Ok(value),
            Err(error) => error.into().of(&self.name),
        };
        let stderr = self.take_stderr().await;
        if !stderr.is_empty() {
            failure.message += &format!(". Its stderr ends:\n{stderr}");
        }
        Err(failure)
    }

    /// Ends what it leaves running too, which would otherwise hold its pipes open.
    async fn wait(&mut self) -> Result<ExitStatus> {
        let status = self.child.wait().await?;
        self.group = None;
        Ok(status)
    }
}

impl Child {
    pub fn spawn(program: &Program) -> Result<Self> {
        let (process, stdin, stdout) = Process::spawn(program)?;
        Ok(Self { process, stdin, stdout: BufReader::new(stdout), has_answered: false, ready_at: Instant::now() })
    }

    /// When it had started up, which is when it read its first line.
    pub fn ready_at(&self) -> Instant {
        self.ready_at
    }

    /// Sends one line and reads one back, unmasked. After an error, or if cancelled, the child is of no further use.
    pub async fn ask(&mut self, message: &impl Serialize, limit: Duration) -> Result<Value, Failure> {
        let result = within(limit, self.exchange(message)).await;
        self.process.explain(result).await
    }

    async fn exchange(&mut self, message: &impl Serialize) -> Result<Value> {
        let is_first = !std::mem::replace(&mut self.has_answered, true);
        if !is_first {
            self.expect_silence()?;
        }
        let (stdin, ready_at, (sent, is_sent)) = (&mut self.stdin, &mut self.ready_at, oneshot::channel());
        let write = async {
            let _ = sent.send(send(stdin, message).await);
            // A line that is too long for the pipe has waited for the program already.
            *ready_at = if is_first { Instant::now() } else { *ready_at };
            // The last look that found it unread counts, so that none of the program's work is left out.
            while let Some(now) = Some(Instant::now()).filter(|_| is_first && has_unread(stdin)) {
                *ready_at = now;
                tokio::time::sleep(LOOK_AGAIN).await;
            }
        };
        let talk = async { tokio::try_join!(is_sent.map(|sent| sent?), read_line(&mut self.stdout)) };
        let watch = futures_util::future::join(write, self.process.wait()).then(|_| std::future::pending());
        let ((), line) = tokio::select! { talked = talk => talked?, never = watch => never };
        if line.is_empty() {
            match timeout(LAST_WORDS, self.process.wait()).await {
                Ok(status) => bail!("ended without answering ({})", status?),
                Err(_) => bail!("closed its output without answering"),
            }
        }
        let answer = output(&line).map_err(|printed| {
            anyhow!("printed a line that is not JSON: {}. Logs belong on stderr", secrets::excerpt(&printed, 200))
        })?;
        self.expect_silence().map(|()| answer)
    }

    /// A spare line would be taken for the next answer.
    fn expect_silence(&mut self) -> Result<()> {
        let waiting = self.stdout.fill_buf().now_or_never().transpose()?.unwrap_or_default();
        ensure!(waiting.trim_ascii().is_empty(), "printed more than one line for one request. Logs belong on stderr");
        Ok(())
    }
}

/// The next line that is not blank, or nothing at the end.
async fn read_line(stdout: &mut BufReader<ChildStdout>) -> Result<Vec<u8>> {
    let (mut output, mut line) = (stdout.take(MAX_OUTPUT_BYTES as u64), Vec::new());
    while output.read_until(b'\n', &mut line).await? > 0 && line.trim_ascii().is_empty() {
        line.clear();
    }
    ensure!(output.limit() > 0, flood());
    Ok(line)
}

/// A program may answer or exit without reading, and what it printed then tells more than a broken pipe.
async fn send(stdin: &mut ChildStdin, message: &impl Serialize) -> Result<()> {
    let _ = stdin.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await;
    Ok(())
}

/// Of what was written to it. Only Linux tells the writer.
#[cfg(target_os = "linux")]
fn has_unread(stdin: &ChildStdin) -> bool {
    let mut unread: libc::c_int = 0;
    // SAFETY: the pipe is open, and `FIONREAD` writes one int.
    let status = unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(stdin), libc::FIONREAD, &raw mut unread) };
    status == 0 && unread > 0
}

#[cfg(not(target_os = "linux"))]
fn has_unread(_stdin: &ChildStdin) -> bool {
    false
}

pub fn flood() -> String {
    format!("sent more than {} MiB", MAX_OUTPUT_BYTES >> 20)
}

/// Keeps the pipe from filling up, and hands over its last bytes on request.
async fn keep_tail(mut pipe: ChildStderr, mut requests: mpsc::Receiver<oneshot::Sender<String>>) {
    let (mut tail, mut chunk, mut is_open) = (Tail::default(), vec![0; 64 << 10], true);
    loop {
        tokio::select! {
            read = pipe.read(&mut chunk), if is_open => match read {
                Ok(length @ 1..) => tail.push(&chunk[..length]),
                _ => is_open = false,
            },
            request = requests.recv() => {
                let Some(request) = request else { return };
                // What was written just before an answer belongs with that answer.
                tokio::task::yield_now().await;
                if let Some(Ok(length)) = pipe.read(&mut chunk).now_or_never() {
                    tail.push(&chunk[..length]);
                }
                let _ = request.send(std::mem::take(&mut tail).into_text());
            }
        }
    }
}

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(KEPT_STDERR_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    fn into_text(mut self) -> String {
        let text = secrets::mask(String::from_utf8_lossy(self.bytes.make_contiguous()).trim_end());
        // The first word may be the end of a secret, which masking cannot recognise.
        if self.is_cut { format!("…{}", text.trim_start_matches(|c: char| !c.is_whitespace())) } else { text }
    }
}

/// A child's process group, which is killed when this is dropped.
#[cfg(unix)]
struct Group {
    id: libc::pid_t,
    /// Waits on a pipe from Etude, and kills the group if Etude dies without dropping anything.
    _watchdog: Option<tokio::process::Child>,
}

#[cfg(unix)]
impl Group {
    fn guard(leader: u32) -> Self {
        let id = leader as libc::pid_t;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", "read line; kill -s KILL 0"]).env_clear().process_group(id);
        Self { id, _watchdog: watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok() }
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: `killpg` takes no pointers. The group was made for this child.
        unsafe { libc::killpg(self.id, libc::SIGKILL) };
    }
}

/// Without process groups, only the child itself is killed.
#[cfg(not(unix))]
struct Group;

#[cfg(not(unix))]
impl Group {
    fn guard(_leader: u32) -> Self {
        Self
    }
}
