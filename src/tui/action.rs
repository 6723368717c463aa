//! The one table of actions. Dispatch, the footer, help, the command palette and `docs/studio.md` all read it.

/// Where an action applies. A view lists the contexts that are in force, the innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Global,
    /// Any screen, with no overlay over it.
    Screen,
    /// Anything that is read rather than typed in.
    Browse,
    Practice,
    Scenarios,
    /// Wherever scenarios are listed with their results.
    Results,
    /// Wherever one conversation's verdict is shown.
    Verdicts,
    /// Rows that can be opened.
    Rows,
    Baseline,
    History,
    Runs,
    /// A stored conversation.
    Stored,
    Versions,
    Compare,
    Files,
    Inspector,
    Tools,
    Scores,
    Editor,
    Search,
    Chat,
    Message,
    Samples,
    Choice,
    Viewer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Help,
    Quit,
    Suspend,
    Back,
    Commands,
    Practice,
    Chat,
    History,
    Compare,
    NextScreen,
    PreviousScreen,
    NextPane,
    PreviousPane,
    Zoom,
    Models,
    Suites,
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Left,
    Right,
    Run,
    RunAll,
    RunFailed,
    Stop,
    Repeats,
    NextRepeat,
    PreviousRepeat,
    Label,
    Filter,
    EditScenario,
    NewScenario,
    Duplicate,
    Delete,
    Read,
    Mark,
    EditPrompt,
    EditTools,
    EditFile,
    ExternalEditor,
    Fork,
    Sample,
    Request,
    Copy,
    OpenCall,
    Jump,
    SaveAndRun,
    Save,
    Find,
    NextProblem,
    Undo,
    Redo,
    Indent,
    Outdent,
    Revert,
    FindNext,
    FindPrevious,
    Send,
    SendSamples,
    NewLine,
    SaveChat,
    HandOver,
    Retry,
    NewChat,
    PreviousChat,
    Write,
    Adopt,
    Choose,
    NextChoice,
    PreviousChoice,
    NextGroup,
    CopyAll,
    Search,
    Open,
    CompareThis,
    Promote,
    MarkRun,
    Resume,
    Versions,
    /// Plays a stored conversation back. `config.yaml` knows it by this name.
    Replay,
    NextStep,
    PreviousStep,
    SaveScenario,
    RunVersion,
    Restore,
    MarkVersion,
    Settle,
    NextDifference,
    PreviousDifference,
    ShowChanges,
    ChooseOld,
    ChooseNew,
    Swap,
    ForkNew,
}

pub struct Spec {
    pub action: Action,
    pub context: Context,
    /// The default keys, apart by spaces. While the user types, those that are text do not apply.
    pub keys: &'static str,
    /// For the footer.
    pub hint: &'static str,
    pub description: &'static str,
}

const fn row(action: Action, context: Context, keys: &'static str, hint: &'static str, does: &'static str) -> Spec {
    Spec { action, context, keys, hint, description: does }
}

#[rustfmt::skip]
pub const TABLE: &[Spec] = {
    use {Action as A, Context as C};
    &[
        row(A::Run, C::Practice, "r ctrl+r f5", "run", "Run this scenario, or the marked ones"),
        row(A::RunAll, C::Practice, "R", "run all", "Run every listed scenario"),
        row(A::RunFailed, C::Practice, "F", "run failed", "Run the scenarios that did not pass"),
        row(A::Repeats, C::Practice, "N", "repeats", "Choose how many times each scenario is played"),
        row(A::EditScenario, C::Practice, "e", "edit scenario", "Edit this scenario"),
        row(A::NewScenario, C::Practice, "n", "new", "Add a scenario from a template"),
        row(A::Duplicate, C::Practice, "D", "duplicate", "Duplicate this scenario"),
        row(A::Delete, C::Practice, "d", "delete", "Delete this scenario"),
        row(A::Read, C::Scenarios, "enter", "read", "Read the conversation"),
        row(A::Mark, C::Scenarios, "space", "mark", "Mark this scenario, to run several"),

        row(A::MarkRun, C::Runs, "space", "mark", "Mark this run, to compare it with another"),
        row(A::Resume, C::Runs, "r", "resume", "Finish this run, and try its errors again"),
        row(A::Versions, C::History, "V", "versions", "List the versions of the agent"),
        row(A::Replay, C::Stored, "p", "play", "Play the conversation back at its recorded pace, or pause"),
        row(A::NextStep, C::Stored, "n", "step", "Play back one more message"),
        row(A::PreviousStep, C::Stored, "N", "step back", "Go back one message"),
        row(A::SaveScenario, C::Stored, "S", "save as scenario", "Save as a scenario that continues from this turn"),
        row(A::RunVersion, C::Versions, "R", "run all", "Run the whole suite on this version"),
        row(A::Restore, C::Versions, "u", "restore", "Restore this version into the agent's files"),
        row(A::MarkVersion, C::Versions, "space", "diff against", "Mark this version, to diff the others against it"),

        row(A::Settle, C::Compare, "r f5", "settle", "Replay what got worse or better, until it is settled"),
        row(A::NextDifference, C::Compare, "n", "difference", "Go to the first difference, and then the next"),
        row(A::PreviousDifference, C::Compare, "N", "previous", "Go to the previous difference"),
        row(A::ShowChanges, C::Compare, "d", "agent diff", "Show all that changed in the prompt, model and tools"),
        row(A::ChooseOld, C::Compare, "a", "old run", "Choose the old run"),
        row(A::ChooseNew, C::Compare, "b", "new run", "Choose the new run"),
        row(A::Swap, C::Compare, "s", "swap", "Swap the two runs"),
        row(A::ForkNew, C::Compare, "f", "fork here", "Fork the new run's conversation at this turn"),

        row(A::Open, C::Rows, "enter", "open", "Open this run, scenario, message or call"),
        row(A::CompareThis, C::Verdicts, "c", "compare", "Compare with the baseline, the run before or the marked run"),
        row(A::Promote, C::Baseline, "B", "make baseline", "Make this run the baseline; in Compare, the new run"),
        row(A::NextRepeat, C::Results, ". >", "next repeat", "Show the next repeat"),
        row(A::PreviousRepeat, C::Results, ", <", "previous repeat", "Show the previous repeat"),
        row(A::Label, C::Verdicts, "v", "mark verdict", "Mark this verdict as right or wrong"),
        row(A::Filter, C::Results, "/", "filter", "Filter the list by id, title, tag or status"),

        row(A::Fork, C::Inspector, "f", "fork here", "Fork the conversation at this turn"),
        row(A::Sample, C::Inspector, "s", "sample", "Sample this turn five times, to see how replies vary"),
        row(A::Request, C::Inspector, "i", "request", "View the exact request sent for this turn"),
        row(A::Copy, C::Inspector, "y", "copy", "Copy this turn, tool call or score"),
        row(A::OpenCall, C::Tools, "enter", "open", "View the whole call and its result"),
        row(A::Jump, C::Scores, "enter", "go to turn", "Go to this check or quote in the conversation"),

        row(A::EditPrompt, C::Files, "p", "edit prompt", "Edit the agent's prompt"),
        row(A::EditTools, C::Files, "t", "edit tools", "Edit the agent's tools and mocks"),
        row(A::EditFile, C::Files, "O", "edit file", "Edit any file of the suite"),
        row(A::ExternalEditor, C::Files, "E ctrl+o", "$EDITOR", "Open the file in $VISUAL or $EDITOR"),
        row(A::SaveAndRun, C::Editor, "ctrl+r f5", "save and run", "Save, then run the scenario or the last turn again"),
        row(A::Save, C::Editor, "ctrl+s f2", "save", "Save"),
        row(A::Find, C::Editor, "ctrl+f f3", "find", "Find text"),
        row(A::NextProblem, C::Editor, "ctrl+g f8", "go to error", "Go to the next error"),
        row(A::Undo, C::Editor, "ctrl+u", "undo", "Undo"),
        row(A::Redo, C::Editor, "ctrl+y", "redo", "Redo"),
        row(A::Indent, C::Editor, "tab", "indent", "Indent"),
        row(A::Outdent, C::Editor, "shift+tab", "outdent", "Outdent"),
        row(A::Revert, C::Editor, "", "revert", "Go back to the saved file"),
        row(A::FindNext, C::Search, "enter down ctrl+f f3", "next", "Go to the next match"),
        row(A::FindPrevious, C::Search, "up", "previous", "Go to the previous match"),

        row(A::Send, C::Message, "enter", "send", "Send the message"),
        row(A::SendSamples, C::Message, "ctrl+g", "send ×5", "Send the message five times, to see how replies vary"),
        row(A::NewLine, C::Message, "ctrl+j alt+enter", "new line", "Start a new line"),
        row(A::SaveChat, C::Chat, "ctrl+s f2", "save as scenario", "Save this conversation as a scenario"),
        row(A::HandOver, C::Chat, "ctrl+t", "persona", "Hand the conversation to a persona, or take it back"),
        row(A::Retry, C::Chat, "r ctrl+r f5", "retry", "Play the last turn again"),
        row(A::NewChat, C::Chat, "n ctrl+n", "new chat", "Start a new chat"),
        row(A::PreviousChat, C::Chat, "u", "previous chat", "Go back to the chat before this one"),
        row(A::Write, C::Chat, "enter", "write", "Write a message"),
        row(A::Adopt, C::Samples, "enter", "continue from it", "Continue the conversation from this sample"),

        row(A::Choose, C::Choice, "enter", "choose", "Choose"),
        row(A::NextChoice, C::Choice, "down ctrl+n", "next", "Go to the next choice"),
        row(A::PreviousChoice, C::Choice, "up ctrl+p", "previous", "Go to the previous choice"),
        row(A::NextGroup, C::Choice, "tab", "next role", "Choose for the next role: all, agent, caller or judge"),
        row(A::CopyAll, C::Viewer, "y", "copy", "Copy the whole text"),
        row(A::Search, C::Viewer, "/ ctrl+f", "find", "Find text"),

        row(A::Up, C::Browse, "up k", "up", "Move up"),
        row(A::Down, C::Browse, "down j", "down", "Move down"),
        row(A::Left, C::Browse, "left h", "previous", "Go to the previous pane or page"),
        row(A::Right, C::Browse, "right l", "next", "Go to the next pane or page"),
        row(A::PageUp, C::Browse, "pageup ctrl+u", "page up", "Move a page up"),
        row(A::PageDown, C::Browse, "pagedown ctrl+d", "page down", "Move a page down"),
        row(A::Top, C::Browse, "home g", "top", "Go to the top"),
        row(A::Bottom, C::Browse, "end G", "follow", "Go to the end, and follow live output"),

        row(A::Practice, C::Screen, "1 alt+1", "Practice", "Go to Practice"),
        row(A::Chat, C::Screen, "2 alt+2", "Chat", "Go to Chat"),
        row(A::History, C::Screen, "3 alt+3", "History", "Go to History"),
        row(A::Compare, C::Screen, "4 alt+4", "Compare", "Go to Compare"),
        row(A::NextScreen, C::Screen, "]", "next screen", "Go to the next screen"),
        row(A::PreviousScreen, C::Screen, "[", "previous screen", "Go to the previous screen"),
        row(A::NextPane, C::Screen, "tab", "next pane", "Focus the next pane"),
        row(A::PreviousPane, C::Screen, "shift+tab", "previous pane", "Focus the previous pane"),
        row(A::Zoom, C::Screen, "+ z alt+z", "zoom", "Enlarge this pane, or shrink it again"),
        row(A::Stop, C::Screen, "x alt+x", "stop", "Stop what is running"),
        row(A::Models, C::Screen, "m alt+m", "models", "Choose the model of the agent, caller or judge"),
        row(A::Suites, C::Screen, "o", "suites", "Open another suite"),
        row(A::Commands, C::Screen, ": ctrl+p", "commands", "Search the commands"),
        row(A::Help, C::Global, "? f1", "help", "Show the keys"),
        row(A::Back, C::Global, "esc", "back", "Close, clear or go back"),
        row(A::Suspend, C::Global, "ctrl+z", "suspend", "Suspend to the shell"),
        row(A::Quit, C::Global, "q ctrl+c ctrl+q", "quit", "Quit"),
    ]
};

impl Action {
    pub fn spec(self) -> &'static Spec {
        TABLE.iter().find(|spec| spec.action == self).expect("every action has a row in the table")
    }

    /// Its name under `keys` in `config.yaml`, such as `run_all`.
    pub fn name(self) -> String {
        heck::AsSnakeCase(format!("{self:?}")).to_string()
    }
}

impl Context {
    /// The heading under which help and the manual list its actions.
    pub fn title(self) -> &'static str {
        match self {
            Self::Global | Self::Screen => "Everywhere",
            Self::Browse => "Moving",
            Self::Practice | Self::Scenarios => "Practice",
            Self::History | Self::Runs | Self::Stored | Self::Versions => "History",
            Self::Compare => "Compare",
            Self::Results | Self::Verdicts | Self::Rows | Self::Baseline => "Runs and results",
            Self::Inspector | Self::Tools | Self::Scores => "Conversation, Tools and Scores",
            Self::Files | Self::Editor | Self::Search => "Editing",
            Self::Chat | Self::Message | Self::Samples => "Chat",
            Self::Choice | Self::Viewer => "Pickers and viewers",
        }
    }
}
