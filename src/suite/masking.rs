//! Masks the credentials in a suite as it is serialised, and finds them in the same way.

use std::cell::RefCell;

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Params;
use crate::secrets::Typed;

thread_local! {
    /// What serialising has masked so far, while [`masked_in`] listens. Serde passes no state along.
    static MASKED: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Every place of a credential is serialised through this, which is how its credentials are found as well.
pub(super) fn masking<T>(mask: impl FnOnce(&mut Typed) -> T) -> T {
    let mut typed = Typed::default();
    let shown = mask(&mut typed);
    MASKED.with_borrow_mut(|masked| masked.as_mut().map(|masked| masked.append(&mut typed.found)));
    shown
}

/// The credentials that serialising `value` masks.
pub(super) fn masked_in(value: &impl Serialize) -> Vec<String> {
    MASKED.set(Some(Vec::new()));
    serde_json::to_writer(std::io::sink(), value).expect("every part of a suite is JSON");
    let mut found = MASKED.take().unwrap_or_default();
    // Each scenario repeats those of `defaults`.
    found.dedup();
    found
}

pub fn shown_params(params: &Params) -> Params {
    params.iter().map(|(name, value)| (name.clone(), masking(|typed| typed.field(name, value)))).collect()
}

pub(super) fn serialize_params<S: Serializer>(params: &Params, serializer: S) -> Result<S::Ok, S::Error> {
    shown_params(params).serialize(serializer)
}

pub(super) fn serialize_body<S: Serializer>(body: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    body.as_ref().map(|body| masking(|typed| typed.field("", body))).serialize(serializer)
}

pub(super) fn serialize_argv<S: Serializer>(argv: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    masking(|typed| typed.command(argv)).serialize(serializer)
}
