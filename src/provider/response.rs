//! Reads an HTTP response, streamed or whole, into a partial reply.

use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, poll, stream};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::failure::{Complaint, Failure, Meaning};
use super::wire::{EventReader, PartialReply, Wire};
use crate::text::mend_surrogates;

/// A stream spends some 250 bytes on each token, so this holds the longest reply that any model can give.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_BODY_BYTES: usize = 16 << 20;
/// After the model has stopped, for the token counts.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(2);
/// After the last event, for the end of the body, without which the connection cannot be used again.
const WAIT_FOR_CLOSE: Duration = Duration::from_millis(50);

pub(super) async fn read_reply(response: Response, wire: &Wire, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    match read_answer(response, wire, partial).await {
        // The server calls it an error, but it is the model's reply, and another attempt would hide it.
        Err(Failure::Complaint(complaint)) if complaint.meaning() == Meaning::MalformedCall => {
            partial.stop_at_malformed_call(complaint.generation());
            partial.check_size()
        }
        read => read,
    }
}

async fn read_answer(mut response: Response, wire: &Wire, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    if !response.status().is_success() {
        return Err(Failure::Complaint(complaint(response).await));
    }
    // Servers mislabel both kinds of body, so the first byte decides.
    let first = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if chunk.trim_ascii().is_empty() => {}
            Ok(Some(chunk)) => break chunk,
            Ok(None) | Err(_) => return Err(Failure::cut()),
        }
    };
    match first.trim_ascii_start()[0] {
        b'<' => Err(Failure::Foreign),
        b'{' | b'[' => {
            let body = read_rest(response, first.into()).await?;
            let body = String::from_utf8_lossy(&body);
            let body = mend_surrogates(&body);
            let json: serde_json::Value = serde_json::from_str(&body)?;
            if json.is_array() || !json["error"].is_null() {
                return Err(Failure::in_stream(&json));
            }
            (wire.read_whole)(&body, partial)?;
            partial.check_size()
        }
        _ => read_events(stream::iter([Ok(first)]).chain(response.bytes_stream()), wire, partial).await,
    }
}

pub(super) async fn complaint(mut response: Response) -> Complaint {
    let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
    let body = read_rest(response, Vec::new()).await.unwrap_or_default();
    Complaint::from_response(status, &headers, &body)
}

pub(super) async fn read_rest(mut response: Response, mut body: Vec<u8>) -> Result<Vec<u8>, Failure> {
    while let Some(chunk) = response.chunk().await.map_err(|_| Failure::cut())? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(Failure::too_large(MAX_BODY_BYTES));
        }
    }
    Ok(body)
}

async fn read_events(
    chunks: impl Stream<Item = reqwest::Result<Bytes>>,
    wire: &Wire,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    let mut received = 0;
    let counted = chunks.map(|chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES { Err(io::Error::from(io::ErrorKind::FileTooLarge)) } else { Ok(chunk) }
    });
    // Some servers leave out the blank line after the last event.
    let terminated = counted.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    {
        let mut events = pin!(SseByteStream::new(terminated));
        let mut reader = EventReader::new(wire);
        while !partial.closed {
            let has_stopped = partial.stop.is_some();
            let next = match poll!(events.next()) {
                Poll::Ready(next) => next,
                Poll::Pending => {
                    reader.pass_on_words(partial)?;
                    match has_stopped {
                        true => timeout(WAIT_FOR_USAGE, events.next()).await.unwrap_or_default(),
                        false => events.next().await,
                    }
                }
            };
            let Some(Ok(event)) = next else { break };
            let Some(data) = event.data.as_deref().map(str::trim).filter(|data| !data.is_empty()) else { continue };
            match reader.read(data, partial) {
                // The reply is whole, and only its token counts were cut.
                Err(Failure::Passing(_)) if has_stopped => break,
                result => result?,
            }
        }
        reader.pass_on_words(partial)?;
        if partial.closed {
            let _ = timeout(WAIT_FOR_CLOSE, events.count()).await;
        }
    }
    if received > MAX_STREAM_BYTES { Err(Failure::too_large(MAX_STREAM_BYTES)) } else { Ok(()) }
}
