//! Prompts that are Jinja templates. An agent keeps its prompt as it is written, and renders it for each scenario.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::problem::line_number;
use super::template::{self, statements};
use super::{Agent, Suite, Vars, substitute, tree};

/// A unit pays for one step or for 64 bytes, so this bounds the time, and the output to about 32 MB.
const FUEL: u64 = 500_000;

/// It has no loader, so a template reaches no file.
static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_debug(false);
    engine.set_fuel(Some(FUEL));
    engine.set_recursion_limit(100);
    // A name without a value may be tested, but would leave a silent gap if it were printed.
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    engine
});

/// A line with which a Prompty file starts a message.
static ROLE: LazyLock<Regex> = LazyLock::new(|| {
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

    /// Compiles `text` once, for any number of sets of variables.
    pub(super) fn renderer(self, text: &str) -> Result<impl Fn(&Vars) -> Result<String, RenderError>, RenderError> {
        let sent = self.sent_part(text);
        let (above, body) = (line_number(text, sent.start) - 1, &text[sent]);
        let template = ENGINE.template_from_str(body).map_err(|error| RenderError::of(&error, body, above, None))?;
        Ok(move |vars: &Vars| match template.render(Serde(vars)) {
            Ok(text) if self == Self::Prompty => Ok(text.trim().into()),
            rendered => rendered.map_err(|error| RenderError::of(&error, body, above, Some(vars))),
        })
    }

    /// A template that cannot be rendered is refused before anything is played, so what is left here is only shown.
    pub(super) fn fill<'t>(self, text: &'t str, vars: &Vars) -> Cow<'t, str> {
        let rendered = (self != Self::Plain).then(|| self.renderer(text).and_then(|render| render(vars)).ok());
        rendered.flatten().map_or_else(|| substitute(text, vars), Cow::Owned)
    }

    /// Leaves out front matter, and the messages of a Prompty file other than the system's.
    pub(super) fn sent_part(self, text: &str) -> Range<usize> {
        let mut start = front_matter(text);
        if self != Self::Prompty {
            return start..text.len();
        }
        let is_system = |line: &regex::Captures| ["system", "developer"].contains(&&*line[1].to_lowercase());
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

/// The length of the YAML between two `---` lines with which `text` starts. Prose between such lines is none.
fn front_matter(text: &str) -> usize {
    let Some(rest) = text.trim_start().strip_prefix("---").and_then(|it| it.trim_start_matches(' ').strip_prefix('\n'))
    else {
        return 0;
    };
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_end() == "---" {
            let is_yaml = tree::parse(Path::new(""), &rest[..length]).is_ok_and(|it| it.is_map() || it.is_null());
            return if is_yaml { text.len() - rest.len() + length + line.len() } else { 0 };
        }
        length += line.len();
    }
    0
}

/// `text` with line feeds in place of all that is no wording: front matter, tags and comments. Offsets stay the same.
pub(super) fn wording_of(text: &str) -> Cow<'_, str> {
    let start = front_matter(text);
    if start == 0 && !text.contains("{%") && !text.contains("{#") {
        return text.into();
    }
    let is_prompty =
        start > 0 && ROLE.find(&text[start..]).is_some_and(|it| text[start..start + it.start()].trim().is_empty());
    let sent = if is_prompty { Syntax::Prompty.sent_part(text) } else { start..text.len() };
    let hidden =
        statements(text).chain(template::between(text, "{#", "#}")).chain([0..sent.start, sent.end..text.len()]);
    let mut wording = text.to_owned();
    hidden.for_each(|span| wording.replace_range(span.clone(), &"\n".repeat(span.len())));
    wording.into()
}

impl RenderError {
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
            (ErrorKind::UndefinedError, Some(name)) => format!("`{}` has no value", crate::text::excerpt(name, 60)),
            (ErrorKind::UndefinedError, None) => "a variable has no value".into(),
            (kind, _) => error.detail().map_or_else(|| kind.to_string(), |detail| format!("{kind}: {detail}")),
        };
        Self { line: error.line().map(|line| above + line), message }
    }
}

impl Agent {
    /// What is sent as the system prompt.
    pub fn prompt_for(&self, vars: &Vars) -> Cow<'_, str> {
        self.syntax.fill(&self.prompt, vars)
    }

    /// Writes these values into the prompt, so that no scenario's variables can change them.
    pub fn fix_in_prompt(&mut self, vars: &Vars) {
        if self.syntax == Syntax::Plain {
            self.prompt = substitute(&self.prompt, vars).into();
            return;
        }
        let at = self.syntax.sent_part(&self.prompt).start;
        let used =
            vars.iter().filter(|(name, _)| template::words(name).eq([*name]) && template::names(&self.prompt, name));
        let literal = |value: &serde_json::Value| if value.is_null() { "none".into() } else { value.to_string() };
        let tags: String = used.map(|(name, value)| format!("{{% set {name} = {} %}}", literal(value))).collect();
        let lead = if self.prompt[at..].starts_with('\n') { 1 } else { 0 };
        self.prompt.insert_str(at + lead, &tags);
    }
}

impl Suite {
    /// Decides it for all scenarios at once, so that one which lacks a variable is not sent the tags.
    pub(super) fn with_syntax_settled(mut self) -> Self {
        let declared = [&*self.agent.vars, &*self.vars].into_iter().chain(self.scenarios.iter().map(|it| &*it.vars));
        let date = super::given::dated(self.today.as_deref());
        let syntax = self.agent.syntax.or_by_tags(&self.agent.prompt, declared.chain([&date]));
        if syntax != self.agent.syntax {
            Arc::make_mut(&mut self.agent).syntax = syntax;
        }
        self
    }

    /// The first scenario for which the prompt cannot be rendered, if the fault is not the template's alone.
    pub(super) fn check_prompt(&self) -> Result<(), (Option<&str>, RenderError)> {
        if self.agent.syntax == Syntax::Plain {
            return Ok(());
        }
        let render = self.agent.syntax.renderer(&self.agent.prompt).map_err(|error| (None, error))?;
        let mut distinct = self.scenarios.chunk_by(|a, b| a.vars == b.vars).map(|alike| &alike[0]);
        distinct.try_for_each(|one| render(&self.vars_of(one)).map(drop).map_err(|error| (Some(&*one.id), error)))
    }
}
