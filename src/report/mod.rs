//! A run or a comparison as text, JSON, JUnit, Markdown or HTML.

pub mod calibration;
pub mod json;
pub mod text;
pub mod wording;
