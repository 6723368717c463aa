//! The API's responses to requests that carried an `Idempotency-Key`.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use super::compress::{compress, decompress};

pub struct StoredReply {
    /// A digest of the request's body.
    pub request: String,
    pub status: u16,
    pub body: String,
}

impl Store {
    /// One that cannot be read is absent, so that the request is answered afresh.
    pub fn reply(&self, key: &str, now: Timestamp) -> Result<Option<StoredReply>> {
        self.read(|db| {
            let mut query =
                db.prepare_cached("SELECT request, status, body FROM replies WHERE key = ? AND expires_ms > ?")?;
            let mut rows = query.query(params![key, now.as_millisecond()])?;
            Ok(rows.next()?.and_then(|row| {
                let body = String::from_utf8_lossy(&decompress(&row.get::<_, Vec<u8>>(2).ok()?).ok()?).into();
                Some(StoredReply { request: row.get(0).ok()?, status: row.get(1).ok()?, body })
            }))
        })
    }

    /// Also deletes the replies that have expired.
    pub async fn keep_reply(&self, key: String, reply: StoredReply, now: Timestamp, until: Timestamp) -> Result<()> {
        self.change_batched(Box::new(move |db| {
            db.prepare_cached("DELETE FROM replies WHERE expires_ms <= ?")?.execute([now.as_millisecond()])?;
            let row =
                params![key, until.as_millisecond(), reply.request, reply.status, compress(reply.body.as_bytes())?];
            db.prepare_cached("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
            Ok(())
        }))
        .await
    }
}
