//! JSON texts, each stored once. Long values that many texts share, such as a prompt, are cut out and stored as parts.
//!
//! Cutting works on the bytes and reading puts them back, so a text comes back as it was, whatever it holds.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::anyhow;
use regex::Regex;
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::IgnoredAny;
use sha2::{Digest as _, Sha256};

use super::compress::{compress, decompress};
use super::error::Attempt;

static SHARED_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:prompt|tools|result|image)":"#).expect("it is a pattern"));
/// A shorter value takes less room when it is compressed together with its neighbours.
const SHORTEST_PART: usize = 2048;
/// Stands where a part was cut out. UTF-8 never has this byte.
const GAP: u8 = 0xff;

type Digest = [u8; 20];

/// Returns the id of the blob that holds `json`.
pub(super) fn put(db: &Connection, json: &str) -> Attempt<i64> {
    let (mut rest, mut parts, mut from) = (Vec::new(), Vec::new(), 0);
    while let Some(cut) = next_part(json, from) {
        rest.extend_from_slice(&json.as_bytes()[from..cut.start]);
        rest.push(GAP);
        from = cut.end;
        let part = &json.as_bytes()[cut];
        parts.push((digest(part, &[]), part));
    }
    rest.extend_from_slice(&json.as_bytes()[from..]);

    let whole = digest(&rest, &parts);
    if let Some(id) = find(db, &whole)? {
        return Ok(id);
    }
    let id = insert(db, &whole, &rest)?;
    for (position, (digest, part)) in (0u32..).zip(&parts) {
        let part = find(db, digest)?.map_or_else(|| insert(db, digest, part), Ok)?;
        db.prepare_cached("INSERT INTO parts VALUES (?, ?, ?)")?.execute(params![id, position, part])?;
    }
    Ok(id)
}

pub(super) fn get(db: &Connection, id: i64) -> Attempt<String> {
    let rest = data(db, id)?;
    let mut parts = db.prepare_cached("SELECT part FROM parts WHERE whole = ? ORDER BY position")?;
    let mut parts = parts.query([id])?;
    let (mut json, mut from) = (Vec::with_capacity(rest.len()), 0);
    while let Some(row) = parts.next()? {
        let length = rest[from..].iter().position(|byte| *byte == GAP).ok_or_else(damaged)?;
        json.extend_from_slice(&rest[from..from + length]);
        json.extend_from_slice(&data(db, row.get(0)?)?);
        from += length + 1;
    }
    json.extend_from_slice(&rest[from..]);
    Ok(String::from_utf8(json).map_err(|_| damaged())?)
}

/// Deletes up to `most` blobs that nothing refers to. Their parts go in a later call, so no blob ever lacks one.
pub(super) fn delete_unused(db: &Connection, most: u32) -> Attempt<usize> {
    const DELETE: &str = "DELETE FROM blobs WHERE id IN (SELECT id FROM blobs WHERE id NOT IN (
        SELECT agent FROM runs UNION ALL SELECT snapshot FROM runs UNION ALL SELECT agent FROM agents
        UNION ALL SELECT transcript FROM conversations WHERE transcript IS NOT NULL
        UNION ALL SELECT part FROM parts) LIMIT ?)";
    Ok(db.execute(DELETE, [most])?)
}

fn next_part(json: &str, mut from: usize) -> Option<Range<usize>> {
    while json.len() - from >= SHORTEST_PART {
        let start = SHARED_KEY.find_at(json, from)?.end();
        let mut values = serde_json::Deserializer::from_str(&json[start..]).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        from = start + values.byte_offset();
        if from - start >= SHORTEST_PART {
            return Some(start..from);
        }
    }
    None
}

fn digest(data: &[u8], parts: &[(Digest, &[u8])]) -> Digest {
    let hasher = parts.iter().fold(Sha256::new_with_prefix(data), |hasher, (part, _)| hasher.chain_update(part));
    let whole = hasher.finalize();
    std::array::from_fn(|at| whole[at])
}

fn find(db: &Connection, digest: &Digest) -> Attempt<Option<i64>> {
    let mut query = db.prepare_cached("SELECT id FROM blobs WHERE digest = ?")?;
    Ok(query.query_row([digest], |row| row.get(0)).optional()?)
}

fn insert(db: &Connection, digest: &Digest, data: &[u8]) -> Attempt<i64> {
    Ok(db.prepare_cached("INSERT INTO blobs (digest, data) VALUES (?, ?)")?.insert(params![digest, compress(data)?])?)
}

fn data(db: &Connection, id: i64) -> Attempt<Vec<u8>> {
    let mut query = db.prepare_cached("SELECT data FROM blobs WHERE id = ?")?;
    let packed: Vec<u8> = query.query_row([id], |row| row.get(0)).optional()?.ok_or_else(damaged)?;
    Ok(decompress(&packed)?)
}

fn damaged() -> anyhow::Error {
    anyhow!("part of it is missing")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_comes_back_whole_and_a_long_value_is_stored_once() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("schema-2.sql")).unwrap();
        let long = "ÿ \"result\": é ".repeat(300);
        let texts = [
            json!({"prompt": long, "result": 1, "a\"tools": long}).to_string(),
            json!([{"result": long}, {"result": {"result": "short"}}]).to_string(),
            format!("{{\"result\":{}", json!(long)),
            format!("{{\"result\":[{long}"),
            String::new(),
        ];
        for text in texts.iter().chain(&texts) {
            assert_eq!(&get(&db, put(&db, text).unwrap()).unwrap(), text);
        }
        let count = || db.query_row("SELECT count(*) FROM blobs", [], |row| row.get::<_, u32>(0)).unwrap();
        assert_eq!(count() as usize, texts.len() + 1);
        while delete_unused(&db, 2).unwrap() > 0 {}
        assert_eq!(count(), 0);
    }
}
