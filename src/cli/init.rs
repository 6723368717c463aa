//! `etude init`: writes a first suite.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Exit, output};
use crate::home::Home;
use crate::provider::Providers;
use crate::suite::{ModelId, Starter, write_starter};
use crate::text::printable;

const USUAL_DIR: &str = "scenarios";

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the files
    #[arg(default_value = USUAL_DIR)]
    dir: PathBuf,
    /// The model of the agent, caller and judge, as provider/name [default: the built-in model]
    #[arg(long)]
    model: Option<ModelId>,
    /// Your agent's system prompt
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Your agent's tools, as any vendor's or MCP's definitions, or an OpenAPI file
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
}

pub fn init(args: Args) -> Result<Exit> {
    let Args { dir, model, prompt, tools } = args;
    if let Some(model) = &model {
        Providers::new(&Home::from_env()?)?.check_name(model)?;
    }
    let suite = write_starter(&dir, &Starter { model, prompt, tools })?;
    let path = if dir == Path::new(USUAL_DIR) { dir.to_string_lossy() } else { suite.to_string_lossy() };
    let path = shell_words::quote(&path);
    let message = format!(
        "Wrote {} and {}.\n\nOpen the studio:  etude {path}\nOr run it here:   etude run {path}\nThen add tests:   etude draft {path}\n",
        suite.display(),
        suite.with_extension("agent.yaml").display(),
    );
    output::print(printable(&message).as_bytes()).map(|()| 0)
}
