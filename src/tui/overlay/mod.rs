//! Views that lie over the screen, as a stack. The one on top gets all input, and `Back` closes it.

mod ask;
mod dialog;
mod go_to;
mod help;
mod models;
mod picker;
mod viewer;

pub use ask::{Ask, Question};
pub use dialog::Dialog;
pub use go_to::GoTo;
pub use help::{Help, commands};
pub use models::ModelPicker;
pub use picker::{Item, Picker};
pub use viewer::{Page, Viewer};
