//! Reads an answer that comes as events, and shows its words as they arrive.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::events::{Events, delta};
use crate::config;
use crate::formats::Reported;
use crate::formats::stream::{Asked, Event, Paths, Stream, StreamKind};
use crate::process::Failure;
use crate::provider::{Delta, RelayedStream};
use crate::suite::{AgentProtocol, HttpAgent};
use crate::transcript::Ending;

/// After the last event. Hanging up at once could stop a server from saving the conversation.
const WAIT_FOR_CLOSE: Duration = Duration::from_secs(2);

pub(super) struct Heard {
    pub reported: Reported,
    pub cut: Option<Ending>,
    /// When the last event came.
    pub ended: Instant,
}

enum Words<'a> {
    OfModel(Box<RelayedStream<'a>>),
    Shown(&'a mut (dyn FnMut(Delta<'_>) + Send)),
}

/// Without `rest`, `first` is the whole answer.
pub(super) async fn read(
    first: Event,
    mut rest: Option<Events>,
    agent: &HttpAgent,
    asked: Asked<'_>,
    on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
) -> Result<Heard, Failure> {
    let failure = |problem: String| Failure::from(anyhow!(problem));
    let kind = kind_of(&first, agent).map_err(failure)?;
    let mut stream = match kind {
        Some(kind) => Stream::new(kind, asked),
        None => {
            let paths =
                Paths::new([&agent.delta_path, &agent.reply_path, &agent.tool_calls_path].map(Option::as_deref));
            let shows_cuts = rest.as_ref().is_none_or(|events| events.body.shows_cuts());
            Stream::at_paths(paths.map_err(anyhow::Error::from)?, shows_cuts, asked)
        }
    };
    let mut words = match kind {
        Some(StreamKind::Chat) => Words::OfModel(RelayedStream::new(config::Protocol::Chat, on_delta).into()),
        Some(StreamKind::Responses) => Words::OfModel(RelayedStream::new(config::Protocol::Responses, on_delta).into()),
        _ => Words::Shown(on_delta),
    };
    let sources_path = agent.sources_path.as_deref().unwrap_or("$.sources");
    let sources_path = JsonPath::parse(sources_path).map_err(anyhow::Error::from)?;
    let (mut next, mut sources, mut ended) = (Some(first), Vec::<Value>::new(), Instant::now());
    while let Some(event) = next {
        ended = Instant::now();
        sources.extend(sources_path.query(&event.json).into_iter().cloned());
        match &mut words {
            Words::Shown(on_delta) => stream.read(&event, &mut |piece| on_delta(delta(piece))),
            Words::OfModel(model) => stream.read(&event, &mut |_| ()).and_then(|()| model.read(&event.data)),
        }
        .map_err(failure)?;
        next = match &mut rest {
            Some(events) if stream.is_closed() => events.next_within(WAIT_FOR_CLOSE).await?,
            Some(events) => events.next().await?,
            None => None,
        };
    }
    let mut cut = None;
    if let (Words::OfModel(model), Some(StreamKind::Chat)) = (words, kind) {
        let reply = model.finish().map_err(failure)?;
        stream.add_message(reply.step);
        cut = reply.cut;
    }
    let mut reported = stream.finish().map_err(failure)?;
    reported.sources.append(&mut sources);
    Ok(Heard { reported, cut, ended })
}

/// `None` when the file's paths say how to read it.
fn kind_of(first: &Event, agent: &HttpAgent) -> Result<Option<StreamKind>, String> {
    if agent.delta_path.is_some() || agent.reply_path.is_some() {
        return Ok(None);
    }
    let named = agent.protocol.map(|protocol| match protocol {
        AgentProtocol::Openai => StreamKind::Chat,
        AgentProtocol::AgUi => StreamKind::AgUi,
        AgentProtocol::Vercel => StreamKind::Vercel,
        AgentProtocol::A2a => StreamKind::A2a,
    });
    if let Some(kind) = StreamKind::of(first).or(named) {
        return Ok(Some(kind));
    }
    first.check_error()?;
    Err(format!(
        "sent a stream of a kind that Etude does not know; set `delta_path` to where each event has its text. The first was {}",
        first.shown()
    ))
}
