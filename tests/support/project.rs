//! A scratch folder with its own store, in which the real binary runs with no key of the user's.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::ModelServer;

pub struct Project {
    root: TempDir,
    /// The whole environment of the binary.
    pub env: Vec<(String, String)>,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("project")).unwrap();
        let within = |name: &str| root.path().join(name).to_string_lossy().into_owned();
        let env = [
            ("HOME", within("user")),
            ("ETUDE_HOME", within("home")),
            ("ETUDE_MODEL_CACHE", within("models")),
            ("PATH", std::env::var("PATH").unwrap()),
            ("TZ", "UTC".into()),
            // No test may reach the metadata service of the machine that it runs on. Nothing listens on this port.
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:1".into()),
            ("GCE_METADATA_HOST", "127.0.0.1:1".into()),
            // Nor may one reach a cloud or a vendor, whatever address a library has built in.
            ("HTTPS_PROXY", "http://127.0.0.1:1".into()),
        ];
        Self { env: env.map(|(name, value)| (name.into(), value)).into(), root }
    }

    /// A project in which `openai/…` models are answered by `server`.
    pub fn using(server: &ModelServer) -> Self {
        Self::new().with_env("OPENAI_BASE_URL", &server.base_url()).with_env("OPENAI_API_KEY", "sk-test-0123456789")
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn dir(&self) -> PathBuf {
        self.root.path().join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// All that Etude has written to its own folder, for finding what must not be there. It holds the bytes of every
    /// file, and what each compressed value in the store says.
    pub fn stored_text(&self) -> String {
        let files = ignore::WalkBuilder::new(self.home()).standard_filters(false).build().flatten();
        let mut bytes: Vec<u8> = files.flat_map(|file| std::fs::read(file.path()).unwrap_or_default()).collect();
        assert!(!bytes.is_empty());
        bytes.extend(self.decompressed());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home().join("etude.db")).unwrap()
    }

    pub fn store_bytes(&self) -> u64 {
        self.home().join("etude.db").metadata().unwrap().len()
    }

    /// The number of runs in a copy of `etude.db` alone. Another process makes the copy, since closing the file here
    /// would end this one's locks on it.
    pub fn runs_in_a_copy(&self) -> usize {
        let script = r#"mkdir -p ../copy; cp "$ETUDE_HOME/etude.db" ../copy; ETUDE_HOME=../copy etude runs --all --limit 999 --format json"#;
        self.shell(&[], script).exits(0).json().as_array().unwrap().len()
    }

    /// It names no table or column, so that it sees those that are added later.
    fn decompressed(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let database = self.database();
        let dictionary = include_bytes!("../../src/store/dictionary.bin");
        let mut columns = database
            .prepare(
                "SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
                 WHERE tables.type = 'table' AND columns.name != 'digest'",
            )
            .unwrap();
        for names in columns.query_map([], |row| <(String, String)>::try_from(row)).unwrap() {
            let (table, column) = names.unwrap();
            let query = format!("SELECT `{column}` FROM {table} WHERE typeof(`{column}`) = 'blob'");
            for packed in database.prepare(&query).unwrap().query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap() {
                let packed = packed.unwrap();
                let mut plain = zstd::Decoder::with_dictionary(&packed[..], dictionary).unwrap();
                std::io::copy(&mut plain, &mut bytes).unwrap();
            }
        }
        bytes
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.dir().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.dir().join(path)).unwrap()
    }

    /// `args` are split as a shell would split them.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_etude"));
        command.args(shell_words::split(args).unwrap());
        command
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.dir()).stdin(Stdio::null()).env_clear().envs(self.env.iter().cloned());
        command
    }

    /// Runs a script in which `etude` is the binary, until a line of it fails. `through` is a program that starts it.
    pub fn shell(&self, through: &[&str], script: &str) -> Outcome {
        let script = format!("set -e; etude() {{ \"$ETUDE\" \"$@\"; }}\n{script}");
        let mut command = self.program("env");
        command.args(through).args(["sh", "-c", &script]).env("ETUDE", env!("CARGO_BIN_EXE_etude"));
        command.output().unwrap().into()
    }

    pub fn etude(&self, args: &str) -> Outcome {
        self.command(args).output().unwrap().into()
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// On stdout or stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = self.stdout.contains(words) || self.stderr.contains(words);
        assert!(said, "expected `{words}`\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}
