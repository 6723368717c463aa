//! Asks the person at the terminal before a suite starts a program or calls a URL.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use crate::text::printable;
use crate::workflow::TrustRequest;

/// Fails unless the answer is yes.
pub fn ask(request: &TrustRequest) -> Result<()> {
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    ensure!(can_ask, "{request}\nIf you trust it, run it again with --trust");
    let targets = request.targets.join("\n  ");
    eprint!("{}", printable(&format!("This suite would:\n  {targets}\nAllow that in {}? [y/N] ", request.folder)));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was run");
    Ok(())
}
