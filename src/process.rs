//! The one way in which Etude runs a child process: no shell, bounded time and output, and nothing left behind.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::suite::Program;
use crate::text;

/// For one answer.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const KEPT_STDERR_BYTES: usize = 8 << 10;
/// How long a process that closed its output gets to exit, so that the error can say how it did.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A running program. Dropping it kills the program and everything that it started.
pub struct Child {
    name: String,
    process: tokio::process::Child,
    #[cfg(unix)]
    group: Option<u32>,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    stderr_reader: JoinHandle<()>,
}

/// Gives `input` to a new process and returns all that it prints. Any exit code but 0 is an error.
pub async fn run_once(program: &Program, input: &Value, limit: Duration) -> Result<String> {
    let mut child = Child::spawn(program)?;
    let result = timeout(limit, child.communicate(input)).await;
    result.unwrap_or_else(|_| Err(too_slow(limit))).map_err(|error| child.describe(&error))
}

impl Child {
    pub fn spawn(program: &Program) -> Result<Self> {
        let (name, args) = program.argv.split_first().context("the command is empty")?;
        let dir = std::path::absolute(program.dir.join("."))?;
        // A bare name is looked up on PATH; anything else is relative to the file that holds it.
        let is_path = Path::new(name).components().count() > 1;
        let mut command = Command::new(if is_path { dir.join(name) } else { name.into() });
        command.args(args).current_dir(dir).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);
        let mut process = command.spawn().with_context(|| format!("cannot start `{program}`"))?;
        let (stdout, pipe) = process.stdout.take().zip(process.stderr.take()).context("the pipes are missing")?;
        let stderr = Arc::default();
        Ok(Self {
            name: program.to_string(),
            #[cfg(unix)]
            group: process.id(),
            stdin: process.stdin.take(),
            stdout: BufReader::new(stdout),
            stderr_reader: tokio::spawn(keep_tail(pipe, Arc::clone(&stderr))),
            stderr,
            process,
        })
    }

    /// Sends one JSON line and reads one back.
    pub async fn ask(&mut self, message: &Value, limit: Duration) -> Result<Value> {
        let result = timeout(limit, self.exchange(message)).await;
        result.unwrap_or_else(|_| Err(too_slow(limit))).map_err(|error| self.describe(&error))
    }

    /// The end of what it has written to stderr since the last call.
    pub fn take_stderr(&self) -> String {
        let mut kept = std::mem::take(&mut *self.stderr.lock().unwrap_or_else(PoisonError::into_inner));
        String::from_utf8_lossy(kept.make_contiguous()).trim_end().into()
    }

    async fn exchange(&mut self, message: &Value) -> Result<Value> {
        let mut line = Vec::new();
        let mut output = (&mut self.stdout).take(MAX_OUTPUT_BYTES);
        let read = async {
            while line.trim_ascii().is_empty() && output.read_until(b'\n', &mut line).await? > 0 {}
            check_size(&line)
        };
        tokio::try_join!(send(self.stdin.as_mut(), message), read)?;
        if line.trim_ascii().is_empty() {
            match timeout(LAST_WORDS, self.exit_status()).await {
                Ok(status) => bail!("ended without answering ({})", status?),
                Err(_) => bail!("closed its output without answering"),
            }
        }
        serde_json::from_slice(&line).map_err(|_| {
            let printed = text::excerpt(&String::from_utf8_lossy(&line), 200);
            anyhow!("printed a line that is not JSON: {printed}. Logs belong on stderr")
        })
    }

    async fn communicate(&mut self, input: &Value) -> Result<String> {
        let mut stdin = self.stdin.take();
        let write = async move { send(stdin.as_mut(), input).await };
        let mut printed = Vec::new();
        let read = async {
            (&mut self.stdout).take(MAX_OUTPUT_BYTES).read_to_end(&mut printed).await?;
            check_size(&printed)
        };
        tokio::try_join!(write, read)?;
        let status = self.exit_status().await?;
        ensure!(status.success(), "failed ({status})");
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    async fn exit_status(&mut self) -> Result<std::process::ExitStatus> {
        let status = self.process.wait().await?;
        if !status.success() {
            let _ = timeout(LAST_WORDS, &mut self.stderr_reader).await;
        }
        Ok(status)
    }

    fn describe(&self, error: &anyhow::Error) -> anyhow::Error {
        match self.take_stderr().as_str() {
            "" => anyhow!("`{}` {error:#}", self.name),
            stderr => anyhow!("`{}` {error:#}. Its stderr ends:\n{stderr}", self.name),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stderr_reader.abort();
        #[cfg(unix)]
        if let Some(group) = self.group {
            // SAFETY: `killpg` takes no pointers. The group was made for this child.
            unsafe { libc::killpg(group as libc::pid_t, libc::SIGKILL) };
        }
    }
}

/// A program may answer or exit without reading, and what it printed then tells more than a broken pipe.
async fn send(stdin: Option<&mut ChildStdin>, message: &Value) -> Result<()> {
    if let Some(stdin) = stdin {
        let _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
    }
    Ok(())
}

async fn keep_tail(mut pipe: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; KEPT_STDERR_BYTES];
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(&chunk[..read]);
        let excess = tail.len().saturating_sub(KEPT_STDERR_BYTES);
        tail.drain(..excess);
    }
}

fn check_size(output: &[u8]) -> Result<()> {
    ensure!((output.len() as u64) < MAX_OUTPUT_BYTES, "printed more than {} MiB", MAX_OUTPUT_BYTES >> 20);
    Ok(())
}

fn too_slow(limit: Duration) -> anyhow::Error {
    anyhow!("gave no answer within {:.1} s (`limits.turn_timeout_s` allows more)", limit.as_secs_f64())
}
