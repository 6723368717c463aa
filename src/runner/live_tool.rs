//! Runs a read-only tool for real.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::process;
use crate::suite::Target;
use crate::transcript::{Answer, AnswerSource, ToolCall};

pub(super) async fn call(target: &Target, call: &ToolCall, limit: Duration) -> Result<Answer> {
    let printed = match target {
        Target::Command(program) => process::run_once(program, &call.args, limit).await?,
        Target::Url(address) => bail!("{} cannot be called yet", address.url),
    };
    let result = serde_json::from_str(&printed).unwrap_or_else(|_| printed.trim_end().into());
    Ok(Answer::ok(result, AnswerSource::Live))
}
