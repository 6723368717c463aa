//! How the text of a prompt is filled in: as plain text, as Jinja or as a Prompty file.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::front_matter::{self, Block};
use super::problem::line_number;
use super::template::{self, statements};
use super::{Vars, conditions, substitute};
use crate::text::excerpt;

/// A unit pays for one step or for 64 bytes, so this bounds the time, and the output to about 32 MB.
const FUEL: u64 = 500_000;

/// It has no loader, so a template reaches no file.
pub(super) static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_debug(false);
    engine.set_fuel(Some(FUEL));
    engine.set_recursion_limit(100);
    // A name without a value may be tested, but would leave a silent gap if it were printed.
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.add_filter(conditions::FILTER, conditions::yes_or_no);
    engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    engine
});

/// A line with which a Prompty file starts a message.
pub(super) static ROLE: LazyLock<Regex> = LazyLock::new(|| {
    let role = r"system|developer|user|assistant|function|tool|\{\{[^{}\n]*role[^{}\n]*\}\}";
    Regex::new(&format!(r"(?im)^[ \t]*#?[ \t]*({role})(\[[^\]\n]*\])?[ \t]*:[ \t]*$")).expect("it is a pattern")
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    /// Only declared names are filled in.
    #[default]
    Plain,
    Jinja,
    /// Jinja, of which only the system message is the prompt.
    Prompty,
}

#[derive(Debug, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("on line {line}, ")).unwrap_or_default())]
pub struct RenderError {
    pub line: Option<usize>,
    pub message: String,
    pub lacks_a_value: bool,
}

impl Syntax {
    pub fn of_file(path: &Path) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "j2" | "jinja" | "jinja2" => Self::Jinja,
            "prompty" => Self::Prompty,
            _ => Self::Plain,
        }
    }

    /// Plain text is Jinja after all if it has a `{% … %}` tag over a declared variable.
    pub(super) fn or_by_tags<'v>(self, text: &str, declared: impl IntoIterator<Item = &'v Vars>) -> Self {
        let words: Vec<&str> = statements(text).flat_map(|tag| template::words(&text[tag]).skip(1)).collect();
        let is_over = |vars: &Vars| words.iter().any(|word| vars.contains_key(*word));
        if self == Self::Plain && !words.is_empty() && declared.into_iter().any(is_over) { Self::Jinja } else { self }
    }

    /// Fails on what is wrong with `text` whatever the variables are.
    pub(super) fn renderer(self, text: &str) -> Result<impl Fn(&Vars) -> Result<String, RenderError>, RenderError> {
        if self == Self::Prompty {
            check_prompty_settings(text)?;
        }
        let sent = self.sent_part(text);
        let (above, written) = (line_number(text, sent.start) - 1, &text[sent]);
        ENGINE.template_from_str(written).map_err(|error| RenderError::of(&error, written, above, None))?;
        let body = conditions::with_filter(written);
        Ok(move |vars: &Vars| match ENGINE.render_str(&body, Serde(vars)) {
            Ok(text) if self == Self::Prompty => Ok(text.trim().into()),
            rendered => rendered.map_err(|error| RenderError::of(&error, &body, above, Some(vars))),
        })
    }

    /// A template that cannot be rendered is refused before anything is played, so what is left here is only shown.
    pub(super) fn fill<'t>(self, text: &'t str, vars: &Vars) -> Cow<'t, str> {
        let rendered = (self != Self::Plain).then(|| self.renderer(text).and_then(|render| render(vars)).ok());
        rendered.flatten().map_or_else(|| substitute(text, vars), Cow::Owned)
    }

    /// Leaves out front matter, and the messages of a Prompty file other than the system's.
    pub(super) fn sent_part(self, text: &str) -> Range<usize> {
        if self != Self::Prompty {
            return settings_length(text)..text.len();
        }
        let mut start = Block::of(text).map_or(0, |block| block.whole.len());
        let lines: Vec<_> =
            ROLE.captures_iter(&text[start..]).map(|it| (is_system(&it), it.get_match().range())).collect();
        let end = lines.iter().find(|(is_system, _)| !is_system).map_or(text.len(), |(_, line)| start + line.start);
        if let Some((true, line)) = lines.first().filter(|(_, line)| text[start..start + line.start].trim().is_empty())
        {
            start += line.end;
        }
        // A loop over earlier messages opens above the line of their role.
        let opened: Vec<usize> = statements(&text[start..end]).map(|tag| start + tag.start).collect();
        let mut ends = std::iter::once(end).chain(opened.into_iter().rev().take(if end < text.len() { 4 } else { 0 }));
        start..ends.find(|&end| ENGINE.template_from_str(&text[start..end]).is_ok()).unwrap_or(end)
    }
}

/// For promptfoo's templates, which are Jinja with a few other names.
pub(super) fn render_nunjucks(text: &str, vars: &Vars) -> Result<String, RenderError> {
    let mut engine = ENGINE.clone();
    engine.add_filter("dump", |value: minijinja::Value| serde_json::to_string(&value).unwrap_or_default());
    engine.render_str(text, Serde(vars)).map_err(|error| RenderError::of(&error, text, 0, Some(vars)))
}

/// The length of the settings with which `text` starts. Prose or rules between two `---` lines are none.
fn settings_length(text: &str) -> usize {
    Block::of(text).filter(Block::holds_settings).map_or(0, |block| block.whole.len())
}

pub(super) fn is_system(line: &regex::Captures) -> bool {
    ["system", "developer"].contains(&&*line[1].to_lowercase())
}

/// It names no more than a line's number, since the line may hold a key.
fn check_prompty_settings(text: &str) -> Result<(), RenderError> {
    let message = match Block::of(text).map(|block| block.yaml().map(drop)) {
        Some(Err(line)) => format!("its front matter is not valid YAML; mend line {line}"),
        None if front_matter::opens(text) => "its front matter has no `---` line to close it".into(),
        _ => return Ok(()),
    };
    Err(RenderError::at(1, message))
}

/// `text` with line feeds in place of all that is no wording: front matter, tags and comments. Offsets stay the same.
pub(super) fn wording_of(text: &str) -> Cow<'_, str> {
    let below = Block::of(text).map(|block| &text[block.whole.len()..]);
    let is_prompty =
        below.is_some_and(|below| ROLE.find(below).is_some_and(|it| below[..it.start()].trim().is_empty()));
    let start = settings_length(text);
    if start == 0 && !is_prompty && !text.contains("{%") && !text.contains("{#") {
        return text.into();
    }
    let sent = if is_prompty { Syntax::Prompty.sent_part(text) } else { start..text.len() };
    let hidden =
        statements(text).chain(template::between(text, "{#", "#}")).chain([0..sent.start, sent.end..text.len()]);
    let mut wording = text.to_owned();
    hidden.for_each(|span| wording.replace_range(span.clone(), &"\n".repeat(span.len())));
    wording.into()
}

impl RenderError {
    pub(super) fn at(line: usize, message: String) -> Self {
        Self { line: Some(line), message, lacks_a_value: false }
    }

    /// `above` is the number of the file's lines before `body`.
    fn of(error: &minijinja::Error, body: &str, above: usize, vars: Option<&Vars>) -> Self {
        let line = error.line().and_then(|line| body.lines().nth(line.checked_sub(1)?)).unwrap_or_default();
        let lacking = vars.and_then(|vars| template::unfilled(line, vars).next());
        let written = error.range().and_then(|span| body.get(span)).or(lacking);
        let reads_a_file = statements(line)
            .any(|tag| matches!(template::words(&line[tag]).next(), Some("include" | "extends" | "import" | "from")));
        let message = match (error.kind(), written) {
            (ErrorKind::SyntaxError, _) if reads_a_file => {
                "a prompt cannot read another file; paste its text in".into()
            }
            (ErrorKind::OutOfFuel, _) => "it takes too many steps, or gives too much text".into(),
            (ErrorKind::UndefinedError, Some(name)) => format!("`{}` has no value", excerpt(name, 60)),
            (ErrorKind::UndefinedError, None) => "a variable has no value".into(),
            (kind, _) => error.detail().map_or_else(|| kind.to_string(), |detail| format!("{kind}: {detail}")),
        };
        Self {
            line: error.line().map(|line| above + line),
            message,
            lacks_a_value: error.kind() == ErrorKind::UndefinedError,
        }
    }
}
