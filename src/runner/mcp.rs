//! A connection to an MCP server, over stdio or HTTP.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;

use super::web::Web;
use crate::process::{self, Failure, Process};
use crate::provider::root_cause;
use crate::secrets;
use crate::suite::{Target, Tool, Vars, standard_schema};
use crate::transcript::{Answer, AnswerSource, ToolCall};

const MAX_TOOLS: usize = 1000;

/// Dropping it ends the session, and the server if Etude started it.
pub(super) struct Connection {
    service: RunningService<RoleClient, ()>,
    peer: Peer,
}

enum Peer {
    Process(Box<Process>),
    Url(String),
}

impl Connection {
    /// Tries `initialize` first, since an older server may crash on the newer greeting or leave it unanswered.
    pub async fn open(target: &Target, web: &Web, vars: &Vars, limit: Duration) -> Result<Self> {
        let mut was_refused = false;
        let greeted = Self::greet(target, web, vars, limit, ClientLifecycleMode::Initialize, &mut was_refused).await;
        if !was_refused {
            return greeted;
        }
        let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        Self::greet(target, web, vars, limit, discover, &mut was_refused).await.or(greeted)
    }

    async fn greet(
        target: &Target,
        web: &Web,
        vars: &Vars,
        limit: Duration,
        mode: ClientLifecycleMode,
        was_refused: &mut bool,
    ) -> Result<Self> {
        let failed = |error| {
            *was_refused = is_refusal(&error);
            failed_handshake(error)
        };
        let (peer, service) = match target {
            Target::Command(program) => {
                let (process, stdin, stdout) = Process::spawn(program)?;
                let handshake = async { ().serve_with_lifecycle((stdout, stdin), mode).await.map_err(failed) };
                (Peer::Process(process.into()), process::within(limit, handshake).await)
            }
            Target::Url(address) => {
                let handshake = async {
                    let (url, client) = web.client(address, vars).await?;
                    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    let transport = StreamableHttpClientTransport::with_client(client, config);
                    ().serve_with_lifecycle(transport, mode).await.map_err(failed).map_err(Failure::from)
                };
                (Peer::Url(address.to_string()), process::within(limit, handshake).await)
            }
        };
        Ok(Self { service: peer.explain(service).await?, peer })
    }

    /// Names, descriptions and parameters. What the server says about a tool's effects is not believed.
    pub async fn tools(&self, limit: Duration) -> Result<Vec<Tool>> {
        let listing = async {
            let tools = self.service.list_all_tools().await.map_err(failed_request)?;
            ensure!(tools.len() <= MAX_TOOLS, "lists more than {MAX_TOOLS} tools");
            Ok(tools)
        };
        let listed = self.peer.explain(process::within(limit, listing).await).await?;
        let definition = |tool: rmcp::model::Tool| Tool {
            name: tool.name.into(),
            description: tool.description.unwrap_or_default().into(),
            parameters: standard_schema(Value::Object(tool.input_schema.as_ref().clone())),
            ..Tool::default()
        };
        Ok(secrets::for_models(&listed.into_iter().map(definition).collect::<Vec<_>>()).into_owned())
    }

    pub async fn call(&self, call: &ToolCall, limit: Duration) -> Result<Answer> {
        let arguments = call.args.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(call.name.clone()).with_arguments(arguments);
        let calling = async { self.service.call_tool(request).await.map_err(failed_request) };
        let result = self.peer.explain(process::within(limit, calling).await).await?;
        let parts = result.content.iter().map(|part| part.as_text().map_or("[not text]", |part| &part.text));
        let words = parts.collect::<Vec<_>>().join("\n");
        // The text is what MCP clients give a model.
        let value = process::output_for_models(match result.structured_content {
            Some(structured) if words.is_empty() => Ok(structured),
            _ => process::output(words.as_bytes()),
        });
        let source = AnswerSource::Live;
        Ok(if result.is_error == Some(true) { Answer::error(value, source) } else { Answer::ok(value, source) })
    }
}

impl Peer {
    async fn explain<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        match self {
            Self::Process(process) => process.explain(result).await,
            Self::Url(url) => result.map_err(|failure| failure.of(url)),
        }
    }
}

/// Whether the server is there and turned the greeting down, as one without `initialize` does.
fn is_refusal(error: &ClientInitializeError) -> bool {
    match error {
        ClientInitializeError::JsonRpcError(_) | ClientInitializeError::UncorrelatedErrorResponse { .. } => true,
        ClientInitializeError::TransportError { error, .. } => {
            matches!(
                error.error.downcast_ref(),
                Some(StreamableHttpError::<reqwest::Error>::UnexpectedServerResponse(_))
            )
        }
        _ => false,
    }
}

fn failed_handshake(error: ClientInitializeError) -> anyhow::Error {
    let cause = match &error {
        ClientInitializeError::TransportError { error, .. } => match error.error.downcast_ref() {
            Some(StreamableHttpError::<reqwest::Error>::Client(cause)) => root_cause(cause),
            _ => root_cause(error),
        },
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
        other => other.to_string(),
    };
    anyhow!("did not answer as an MCP server: {}", secrets::excerpt(&cause, 400))
}

fn failed_request(error: ServiceError) -> anyhow::Error {
    match error {
        ServiceError::TransportClosed => anyhow!("ended without answering"),
        other => anyhow!("failed: {}", secrets::excerpt(&root_cause(&other), 400)),
    }
}
