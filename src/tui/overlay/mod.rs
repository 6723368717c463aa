//! Views that lie over the screen, as a stack. The one on top gets all input, and `Back` closes it.

mod dialog;
mod help;
mod models;
mod picker;
mod viewer;

pub use dialog::Dialog;
pub use help::{Help, commands};
pub use models::ModelPicker;
pub use picker::{Item, Picker};
pub use viewer::{Page, Viewer};
