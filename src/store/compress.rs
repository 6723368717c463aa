//! Compresses what is stored.

use std::cell::RefCell;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

/// The field names that make up most of a short row. Stored rows refer to it, so it must never change.
const DICTIONARY: &[u8] = include_bytes!("dictionary.bin");
/// zstd sizes its tables by the dictionary, which makes them too small for a longer text.
const SHORT_BYTES: usize = 4096;
const LEVEL: i32 = 3;
/// A damaged row must not claim all of the memory.
const MOST_BYTES: u64 = 2 << 30;

// Setting one of these up costs more than compressing a short row.
thread_local! {
    static SHORT: RefCell<Compressor<'static>> = compressor(DICTIONARY);
    static LONG: RefCell<Compressor<'static>> = compressor(&[]);
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        Decompressor::with_dictionary(DICTIONARY).expect("any bytes are a dictionary").into();
}

fn compressor(dictionary: &[u8]) -> RefCell<Compressor<'static>> {
    let mut compressor = Compressor::with_dictionary(LEVEL, dictionary).expect("any bytes are a dictionary");
    compressor.include_checksum(true).expect("zstd has checksums");
    compressor.into()
}

pub(super) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let compressor = if plain.len() <= SHORT_BYTES { &SHORT } else { &LONG };
    compressor.with_borrow_mut(|compressor| compressor.compress(plain))
}

pub(super) fn decompress(packed: &[u8]) -> io::Result<Vec<u8>> {
    let size = get_frame_content_size(packed).ok().flatten().filter(|size| *size <= MOST_BYTES);
    let size = size.ok_or_else(|| io::Error::other("its data is damaged"))?;
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(packed, size as usize))
}

pub(super) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    compress(&serde_json::to_vec(value)?)
}

/// Reads the value that a column holds as compressed JSON.
pub(super) fn decode<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> anyhow::Result<T> {
    Ok(serde_json::from_slice(&decompress(row.get_ref(column)?.as_bytes()?)?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_dictionary_is_the_one_that_stores_were_written_with() {
        assert_eq!(&crate::text::digest(super::DICTIONARY)[..16], "9b63a1e3d352e49a");
    }
}
