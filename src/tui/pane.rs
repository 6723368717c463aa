//! The parts of a screen that can have the focus.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    List,
    Conversation,
    Tools,
    Scores,
    Editor,
    Message,
    Samples,
    Scenarios,
    Summary,
    Versions,
    Diff,
    Draft,
    Overlay,
}
