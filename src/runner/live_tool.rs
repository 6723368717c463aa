//! Runs a read-only tool for real.

use std::time::Duration;

use anyhow::Result;

use super::web::Web;
use crate::process;
use crate::suite::{Target, Vars};
use crate::transcript::{Answer, AnswerSource, ToolCall};

pub(super) async fn call(target: &Target, call: &ToolCall, web: &Web, vars: &Vars, limit: Duration) -> Result<Answer> {
    let address = match target {
        Target::Command(program) => {
            return Ok(Answer::ok(process::run_once(program, &call.exact_args(), limit).await?, AnswerSource::Live));
        }
        Target::Url(address) => address,
    };
    let sent = process::within(limit, web.post(&address.on_server(vars), vars, &call.exact_args())).await;
    let answer = sent.and_then(|reply| match reply.status {
        status if status.is_success() => Ok(Answer::ok(process::output_for_models(reply.body), AnswerSource::Live)),
        // "No such order" is an answer that the agent has to deal with.
        status if status.is_client_error() => {
            let mut said = process::output_for_models(reply.body);
            let mut error = said.get_mut("error").map(serde_json::Value::take).unwrap_or(said);
            if error == "" {
                error = status.to_string().into();
            }
            Ok(Answer::error(error, AnswerSource::Live))
        }
        _ => Err(reply.complaint().into()),
    });
    Ok(answer.map_err(|failure| failure.of(address))?)
}
