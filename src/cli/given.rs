//! What a command takes from outside its files: `--var` and the project's `.env`.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command};
use indexmap::IndexSet;

use crate::suite::{self, Suite};
use crate::text::printable;
use crate::{home, secrets};

const LOAD_SUITES: [&str; 9] = ["run", "blame", "cover", "draft", "fix", "check", "regrade", "serve", "versions"];

/// Gives `--var` to the studio and to each command that loads a suite.
pub fn with_var(command: Command) -> Command {
    let var = Arg::new("var").long("var").value_name("NAME=VALUE").action(ArgAction::Append).value_parser(pair);
    let var = var.help("Give {{NAME}} this value, whatever the files say; may be repeated").help_heading(None);
    let with_it = |command: Command, name| command.mut_subcommand(name, |it| it.arg(var.clone().global(true)));
    LOAD_SUITES.into_iter().fold(command.arg(var.clone()), with_it)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value));
    match pair.filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE, such as shop=Fernhill")? {
        (name, _) if name.contains(['.', '[', '{', '}']) => Err("it sets a whole variable, so give its name alone"),
        ("today", date) if date.trim().is_empty() => Err("write a date, such as today=2027-03-01"),
        (name, value) => Ok((name.into(), value.into())),
    }
}

pub fn take(matches: &ArgMatches) {
    let (name, matches) = matches.subcommand().unwrap_or(("", matches));
    if let Ok(Some(pairs)) = matches.try_get_many::<(String, String)>("var") {
        suite::give_vars(pairs);
    }
    if name.is_empty() || ["calibrate", "import"].contains(&name) || (LOAD_SUITES.contains(&name) && name != "versions")
    {
        let all = |id| matches.try_get_many::<PathBuf>(id).ok().flatten().into_iter().flatten();
        let mut projects: IndexSet<PathBuf> = all("paths").map(|path| project_of(path)).collect();
        if projects.is_empty() {
            projects.insert(project_of(all("suite").next().map_or(Path::new("scenarios"), PathBuf::as_path)));
        }
        // A process reads one `.env`, so a project would get the keys and addresses of another, or lack its own.
        if let Some(at) = projects.iter().position(|it| it.join(".env").is_file()).filter(|_| projects.len() > 1) {
            let (own, other) = (projects[at].display(), projects[usize::from(at == 0)].display());
            let message = format!("{own} has a .env, and {other} is another project; give each its own command");
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{}\n", printable(&message))).exit();
        }
        for fault in secrets::read_env_file(&projects[0]) {
            tell!("{}", printable(&fault));
        }
    }
}

fn project_of(path: &Path) -> PathBuf {
    home::project_of(if path.is_dir() { path } else { path.parent().unwrap_or(path) }).into()
}

/// The command that resumes a run is printed with masks, and one that was sent as a credential would fail the agent.
pub fn refuse_masks() -> anyhow::Result<()> {
    match suite::given_vars().iter().find(|(_, value)| value.as_str().is_some_and(|it| it.contains(secrets::MASK))) {
        Some((name, _)) => anyhow::bail!("`[key]` in --var {name} stands for a masked secret; put the real one back"),
        None => Ok(()),
    }
}

/// A mistyped name would otherwise change nothing, and nobody would know.
pub fn tell_of_unused(suites: &[Suite]) {
    for name in suite::given_vars().keys() {
        let mut files = suites.iter().flat_map(|suite| &suite.files);
        if !files.any(|file| suite::read_text(file).is_ok_and(|text| suite::template::names(&text, name))) {
            tell!("No file of the suite names `{}`, which --var sets.", printable(name));
        }
    }
}
