//! Reads an HTTP response, streamed or whole, into a partial reply.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::{Instant, timeout, timeout_at};

use super::failure::{Complaint, Failure, Meaning};
use super::sse::EventSplitter;
use super::wire::{EventReader, PartialReply, Wire};
use crate::text::mend_surrogates;

/// A stream spends some 250 bytes on each token, so this holds the longest reply that any model can give.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_BODY_BYTES: usize = 16 << 20;
/// After the model has stopped, for the token counts or the reason that it failed.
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
    // They share the connection's buffer, which could not be used again while they are kept.
    response.headers_mut().clear();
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
        _ => read_events(first, response, wire, partial).await,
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
    first: Bytes,
    mut response: Response,
    wire: &Wire,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    let (mut splitter, mut reader) = (EventSplitter::default(), EventReader::new(wire));
    let mut received = 0;
    let mut usage_deadline = None;
    let mut chunk = Some(first);
    'stream: loop {
        // Some servers leave out the blank line after the last event.
        let mut bytes = chunk.as_deref().unwrap_or(b"\n\n");
        received += bytes.len();
        if received > MAX_STREAM_BYTES {
            return Err(Failure::too_large(MAX_STREAM_BYTES));
        }
        while let Some(data) = splitter.next_data(&mut bytes) {
            if !reader.skim(data) {
                let Ok(data) = str::from_utf8(data) else { break 'stream };
                let has_stopped = partial.stop.is_some();
                match reader.read(data.trim(), partial) {
                    // The reply is whole, and only its token counts were cut.
                    Err(Failure::Passing(_)) if has_stopped => break 'stream,
                    result => result?,
                }
            }
            if partial.closed {
                drop(chunk);
                let _ = timeout(WAIT_FOR_CLOSE, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
                break 'stream;
            }
            usage_deadline = (partial.stop.is_some() || partial.has_failed).then(|| Instant::now() + WAIT_FOR_USAGE);
        }
        reader.pass_on_words(partial)?;
        // Letting go of the chunk lets the connection read into the same memory.
        if chunk.take().is_none() {
            break;
        }
        let next = match usage_deadline {
            Some(deadline) => timeout_at(deadline, response.chunk()).await.ok(),
            None => Some(response.chunk().await),
        };
        let Some(Ok(next)) = next else { break };
        chunk = next;
    }
    reader.pass_on_words(partial)
}
