//! Typed values from the nodes of one file. A reader notes each problem and carries on, so all are reported at once.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use heck::ToLowerCamelCase;
use indexmap::IndexSet;

use super::Loader;
use super::keys::{self, Keys};
use super::sheet::{Cases, add_spellings};
use crate::formats::log::FileKind;
use crate::suite::given::TODAY;
use crate::suite::problem::line_number;
use crate::suite::template::{self, placeholders};
use crate::suite::tree::{self, Kind, Node, spells};
use crate::suite::value::VALUE_BYTES;
use crate::suite::{Problem, Problems, StateFile, Vars, read_text, substitute};
use crate::text::{closest, excerpt};

pub const MAX_PROBLEMS: usize = 50;

/// What all the files of one load share.
pub struct Load<'l> {
    pub loader: &'l Loader,
    /// The text came over HTTP, so it may not reach this machine's files or programs.
    pub is_request: bool,
    pub files: RefCell<Vec<PathBuf>>,
    /// Each regular expression seen so far, and what is wrong with it.
    pub patterns: RefCell<HashMap<String, Option<String>>>,
    /// Each is read once, however many scenarios start from it.
    pub state_files: RefCell<HashMap<PathBuf, Option<StateFile>>>,
    pub tables: RefCell<HashMap<PathBuf, Option<Rc<Cases>>>>,
    /// The file and row of the case that is being read.
    pub row: RefCell<Option<(Rc<Cases>, usize)>>,
    /// What `{{today}}` stands for. Finding it out takes time, so files are first read without it.
    pub today: Option<String>,
    /// Some file has `{{today}}`.
    pub wants_date: Cell<bool>,
    /// The date has been filled into the scenario that is being read.
    pub has_used_date: Cell<bool>,
    texts: RefCell<HashMap<PathBuf, Rc<str>>>,
    problems: RefCell<Vec<Problem>>,
    pub warnings: RefCell<Vec<Problem>>,
    /// Counts repeats too.
    warned: Cell<usize>,
    /// `defaults` are read once for each scenario, and their problems are told once.
    reported: RefCell<HashSet<(PathBuf, usize, String)>>,
    /// Bytes still to spend. Defaults, cases, aliases and variables all multiply what a small file holds.
    budget: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Reader<'r> {
    pub load: &'r Load<'r>,
    pub path: &'r Path,
    pub source: &'r str,
    pub root: &'r Node<'r>,
    /// Substituted into everything read.
    pub vars: &'r Vars,
    /// `defaults` are being read alone, without the variables that scenarios will give them.
    pub may_lack_vars: bool,
}

/// The known keys of a mapping.
pub struct Fields<'r> {
    pub node: &'r Node<'r>,
    /// Some key was not understood, so complaints about missing ones would mislead.
    pub has_strays: bool,
    found: Vec<(&'static str, &'r [Node<'r>; 2])>,
}

impl<'l> Load<'l> {
    pub fn new(loader: &'l Loader, is_request: bool) -> Self {
        Self {
            loader,
            is_request,
            files: RefCell::default(),
            patterns: RefCell::default(),
            state_files: RefCell::default(),
            tables: RefCell::default(),
            row: RefCell::default(),
            today: None,
            wants_date: Cell::default(),
            has_used_date: Cell::default(),
            texts: RefCell::default(),
            problems: RefCell::default(),
            warnings: RefCell::default(),
            warned: Cell::default(),
            reported: RefCell::default(),
            budget: Cell::new(if is_request { 16 << 20 } else { 256 << 20 }),
        }
    }

    pub fn text_of(&self, path: &Path) -> std::io::Result<Rc<str>> {
        if let Some(text) = self.texts.borrow().get(path) {
            return Ok(text.clone());
        }
        let same =
            |other: &Path| other == path || other.canonicalize().is_ok_and(|a| path.canonicalize().ok() == Some(a));
        let text: Rc<str> = match self.loader.unsaved.iter().find(|(other, _)| same(other)) {
            Some((_, text)) => text.replace("\r\n", "\n").into(),
            None => read_text(path)?.replace("\r\n", "\n").into(),
        };
        self.notice_date_in(&text);
        self.files.borrow_mut().push(path.into());
        self.texts.borrow_mut().insert(path.into(), text.clone());
        Ok(text)
    }

    pub fn on(self, today: Option<String>) -> Self {
        Self { today, ..self }
    }

    pub fn notice_date_in(&self, text: &str) {
        self.wants_date.set(self.wants_date.get() || template::names(text, TODAY));
    }

    /// The variables that the files read so far may use, by the key of a column that would give them.
    pub fn variables_named(&self) -> HashMap<String, IndexSet<String>> {
        let (mut spellings, texts) = (HashMap::new(), self.texts.borrow());
        let files = self.files.borrow();
        files.iter().filter_map(|file| texts.get(file)).for_each(|text| add_spellings(text, &mut spellings));
        spellings
    }

    /// If `read` fails on a file of another known kind, that is all that is said of it.
    pub fn expecting<T>(&self, kind: FileKind, path: &Path, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.problem_count();
        let found = read();
        if self.problem_count() == before || !path.is_file() {
            return found;
        }
        let text = self.text_of(path).unwrap_or_default();
        // A broken file of the right kind may well have the keys of another.
        let own_keys: &[&str] = match kind {
            FileKind::Suite => &["agent", "scenario", "defaults", "include"],
            FileKind::Agent => &["model", "url", "command"],
            FileKind::Tools => &["tools", "functions", "function", "tool_config"],
            _ => &[],
        };
        let has_own_key = |root: Node| {
            let first = root.items().first();
            own_keys.iter().any(|key| first.is_some_and(|it| it.get(key).is_some()))
                && !(kind == FileKind::Tools && super::is_agent_file(path))
        };
        let name = path.to_string_lossy();
        let other = FileKind::of(&text[..text.floor_char_boundary(1 << 20)], &name).filter(|other| *other != kind);
        let is_delimited = kind == FileKind::Table && FileKind::of("", &name) == Some(kind);
        let is_own = is_delimited || tree::parse_records(path, &text).is_ok_and(has_own_key);
        let Some(other) = other.filter(|_| !is_own) else { return found };
        self.problems.borrow_mut().truncate(before);
        self.note(Problem::in_file(path, other.advice(&name)));
        None
    }

    /// As [`Load::document`], for a file that may be JSON Lines.
    pub fn records<T>(&self, path: &Path, source: &str, read: impl FnOnce(Reader) -> Option<T>) -> Option<T> {
        let root = tree::parse_records(path, source).map_err(|problem| self.note(*problem)).ok()?;
        read(self.reader(path, source, &root))
    }

    pub fn reader<'r>(&'r self, path: &'r Path, source: &'r str, root: &'r Node<'r>) -> Reader<'r> {
        static NO_VARS: LazyLock<Vars> = LazyLock::new(Vars::new);
        Reader { load: self, path, source, root, vars: &NO_VARS, may_lack_vars: false }
    }

    pub fn file<T>(&self, kind: FileKind, path: &Path, read: impl FnOnce(Reader) -> Option<T>) -> Option<T> {
        let unreadable = |error| self.note(Problem::in_file(path, cannot_read(path, &error)));
        self.expecting(kind, path, || self.document(path, &self.text_of(path).map_err(unreadable).ok()?, read))
    }

    pub fn document<T>(&self, path: &Path, source: &str, read: impl FnOnce(Reader) -> Option<T>) -> Option<T> {
        let root = tree::parse(path, source).map_err(|problem| self.note(*problem)).ok()?;
        read(self.reader(path, source, &root))
    }

    pub fn note(&self, problem: Problem) {
        if !self.problems.borrow().contains(&problem) {
            self.problems.borrow_mut().push(problem);
        }
    }

    /// Finding a place in a file is slow, so a warning is made only while there is room for it.
    pub fn warn(&self, warning: impl FnOnce() -> Problem) {
        if self.warned.replace(self.warned.get() + 1) < 20 * MAX_PROBLEMS {
            let (mut warning, mut warnings) = (warning(), self.warnings.borrow_mut());
            warning.is_warning = true;
            if warnings.len() < MAX_PROBLEMS && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }

    /// Reading on would tell the user nothing more.
    pub fn is_hopeless(&self) -> bool {
        self.budget.get() == 0 || self.problem_count() >= MAX_PROBLEMS
    }

    pub fn problem_count(&self) -> usize {
        self.problems.borrow().len()
    }

    pub fn finish<T>(&self, read: Option<T>) -> Result<T, Problems> {
        let mut problems = self.problems.take();
        problems.sort_by(|a, b| (&a.path, a.line, a.column).cmp(&(&b.path, b.line, b.column)));
        read.filter(|_| problems.is_empty()).ok_or(Problems(problems))
    }
}

pub fn cannot_read(path: &Path, error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => format!("{} does not exist", path.display()),
        std::io::ErrorKind::InvalidData if path.extension().is_some_and(|ending| ending == "xlsx") => {
            format!("cannot read {}: {}", path.display(), FileKind::Table.advice(""))
        }
        _ => format!("cannot read {}: {error}", path.display()),
    }
}

/// "did you mean …?", or else the choices.
pub fn suggest<'c>(word: &str, choices: impl Iterator<Item = &'c str> + Clone) -> String {
    match closest(&excerpt(word, 80), choices.clone()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.clone().next().is_none() => "there are none".into(),
        None => format!("use one of: {}", choices.take(40).collect::<Vec<_>>().join(", ")),
    }
}

impl<'r> Fields<'r> {
    /// A null counts as left out.
    pub fn get(&self, name: &str) -> Option<&'r Node<'r>> {
        self.entry(name).map(|[_, value]| value).filter(|value| !value.is_null())
    }

    pub fn entry(&self, name: &str) -> Option<&'r [Node<'r>; 2]> {
        self.found.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
    }

    pub fn items(&self, name: &str) -> &'r [Node<'r>] {
        self.get(name).map_or(&[], Node::items)
    }
}

impl<'r> Reader<'r> {
    pub fn report(self, node: &Node, message: impl Into<String>, help: impl Into<String>) {
        self.report_below(node, "", message.into(), help.into());
    }

    pub fn refuse<T>(self, node: &Node, message: impl Into<String>, help: impl Into<String>) -> Option<T> {
        self.report(node, message, help);
        None
    }

    /// `node` lacks `key`.
    pub fn missing(self, node: &Node, what: &str, key: &str, help: &str) {
        self.report_below(node, &format!(".{key}"), format!("{what} needs `{key}`"), help.into());
    }

    fn report_below(self, node: &Node, below: &str, message: String, help: String) {
        let identity = (self.path.into(), node.span.start, message.clone());
        if !self.load.is_hopeless() && self.load.reported.borrow_mut().insert(identity) {
            let row = self
                .load
                .row
                .borrow()
                .as_ref()
                .map(|(cases, row)| format!(", for row {row} of {}", cases.path.display()));
            let message = message + &row.unwrap_or_default();
            let mut problem = Problem::at(self.path, self.source, node.span.clone(), message).with_help(help);
            problem.field = (self.root.path_to(node).unwrap_or_default() + below).trim_start_matches('.').into();
            self.load.note(problem);
        }
    }

    pub fn repeated(self, node: &Node, what: &str, first: &Node) {
        let help = format!("it is first given on line {}", line_number(self.source, first.span.start));
        self.report(node, format!("{what} is repeated"), help);
    }

    pub fn expected<T>(self, node: &Node, what: &str, help: &str) -> Option<T> {
        let found = match &node.kind {
            Kind::List(_) => "a list".into(),
            Kind::Map(_) => "a mapping".into(),
            _ if node.name().trim().is_empty() => "nothing".into(),
            _ => format!("`{}`", excerpt(node.name(), 40)),
        };
        self.refuse(node, format!("expected {what}, found {found}"), help)
    }

    pub fn spend(self, node: &Node, bytes: usize) -> Option<()> {
        let left = self.load.budget.get().saturating_sub(bytes.saturating_add(VALUE_BYTES));
        if left == 0 {
            let message = "this is too large once defaults, cases, aliases and variables are filled in";
            self.report(node, message, "split it into several suites");
        }
        self.load.budget.set(left);
        (left > 0).then_some(())
    }

    pub fn fields(self, node: &'r Node<'r>, what: &str, keys: Keys) -> Option<Fields<'r>> {
        if !node.is_map() {
            return self.expected(node, what, "write `key: value` pairs, with a space after each colon");
        }
        self.spend(node, node.entries().len())?;
        let known = || keys::names(keys);
        let mut fields = Fields { node, has_strays: false, found: Vec::with_capacity(node.entries().len()) };
        for entry @ [key, _] in node.entries() {
            let written = key.name();
            match known().find(|name| spells(written, name)) {
                Some(name) => match fields.entry(name) {
                    None => fields.found.push((name, entry)),
                    Some([first, _]) if first.span.start < key.span.start => {
                        self.repeated(key, &format!("`{name}`"), first)
                    }
                    // It was merged in from an anchor above, in the other spelling.
                    Some(_) => {}
                },
                None if std::ptr::eq(node, self.root) && (written.starts_with("x-") || written == "$schema") => {}
                None if self.load.is_hopeless() => return None,
                None => {
                    fields.has_strays = true;
                    if self.is_whole_entry(entry) {
                        let camel = written.contains(char::is_uppercase) && written.starts_with(char::is_lowercase);
                        let spelt: Vec<String> =
                            known().map(|name| if camel { name.to_lower_camel_case() } else { name.into() }).collect();
                        let message = format!("`{}` is not a key of {what}", excerpt(written, 60));
                        self.report(key, message, suggest(written, spelt.iter().map(String::as_str)));
                    }
                }
            }
        }
        if self.load.is_request {
            fields.found.iter().for_each(|(name, [_, value])| self.check_request_field(name, value));
        }
        Some(fields)
    }

    /// The entries of a mapping whose keys are the user's own.
    pub fn entries(self, node: &'r Node<'r>, what: &str) -> &'r [[Node<'r>; 2]] {
        if !node.is_map() && !node.is_null() {
            self.expected::<()>(node, what, "write `key: value` pairs, with a space after each colon");
        }
        node.entries()
    }

    /// Inside braces, `{note: Hello, world}` and `{id:5}` each give a key with no value.
    pub fn is_whole_entry(self, [key, value]: &[Node; 2]) -> bool {
        let whole = value.plain() != Some("") || self.source[key.span.end..].trim_start().starts_with(':');
        if !whole {
            let help = "inside braces, put text that holds a comma in quotes, and a space after each colon";
            self.report(key, format!("`{}` is read as a key with no value", excerpt(key.name(), 60)), help);
        }
        whole
    }

    /// `order #123` loses its number to a comment, unless it is quoted.
    pub fn uncut(self, node: &Node) -> Option<()> {
        let rest = &self.source[node.span.end..];
        let cut = node.plain().and(rest.strip_prefix(" #")).is_some_and(|comment| {
            comment.starts_with(|c: char| !c.is_whitespace() && c != '#')
                || comment.trim_start_matches(' ').starts_with(|c: char| c.is_ascii_digit())
        });
        if cut {
            let help = "put the text in quotes; if it is a comment, put two spaces before the `#`";
            return self.refuse(node, "`#` starts a comment here, which cuts this text short", help);
        }
        Some(())
    }

    /// A name or a path: not empty, and without space around it.
    pub fn word(self, node: &Node) -> Option<String> {
        match self.written(node)?.trim() {
            "" => self.expected(node, "text", ""),
            word => Some(word.into()),
        }
    }

    /// Prose, which may be empty.
    pub fn text(self, node: &Node) -> Option<String> {
        self.uncut(node)?;
        self.written(node)
    }

    pub fn filled_text(self, node: &Node) -> Option<String> {
        let text = self.text(node)?;
        if text.trim().is_empty() {
            self.refuse(node, "this text is empty", "fill it in or remove it")
        } else {
            Some(text)
        }
    }

    fn written(self, node: &Node) -> Option<String> {
        match &node.kind {
            Kind::Plain(_) if self.load.is_request => self.expected(node, "a string", ""),
            Kind::Plain(text) | Kind::Quoted(text) => self.fill(node, text),
            Kind::Map(_) => self.expected(node, "text", "put text that holds `: ` or starts with `{` in quotes"),
            Kind::List(_) => self.expected(node, "text", "put text that starts with `[` or `- ` in quotes"),
        }
    }

    /// Substitutes variables, having first made sure that the result will fit.
    pub fn fill(self, node: &Node, text: &str) -> Option<String> {
        self.spend(node, text.len())?;
        for value in placeholders(text).filter_map(|placeholder| placeholder.value(self.vars)) {
            self.spend(node, crate::suite::value::weight(&value))?;
            if let Some(date) = self.load.today.as_deref().filter(|_| !self.load.has_used_date.get()) {
                self.load.has_used_date.set(template::strings_and_keys(&value).iter().any(|text| text.contains(date)));
            }
        }
        Some(substitute(text, self.vars).into_owned())
    }

    /// The text of a number or a boolean, which JSON over HTTP may not quote.
    fn literal(self, node: &Node) -> Option<String> {
        self.fill(node, if self.load.is_request { node.plain() } else { node.scalar() }?)
    }

    pub fn flag(self, node: &Node) -> Option<bool> {
        let value = self.literal(node).and_then(|text| crate::suite::value::boolean(&text));
        value.or_else(|| self.expected(node, "true or false", ""))
    }

    pub fn number(self, node: &Node, range: RangeInclusive<f64>) -> Option<f64> {
        let value = self.literal(node).and_then(|text| text.trim().parse().ok()).filter(|value| range.contains(value));
        value.or_else(|| self.expected(node, &format!("a number from {} to {}", range.start(), range.end()), ""))
    }

    pub fn count(self, node: &Node, most: u32) -> Option<u32> {
        let value = self.literal(node).and_then(|text| text.trim().replace('_', "").parse::<f64>().ok());
        let value = value.filter(|value| value.fract() == 0.0 && (1.0..=f64::from(most)).contains(value));
        value.map(|value| value as u32).or_else(|| self.expected(node, &format!("a whole number from 1 to {most}"), ""))
    }

    pub fn choice<T: Copy>(self, node: &Node, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.word(node)?;
        let letters = |text: &str| text.replace(['_', '-', ' '], "").to_lowercase();
        let is_meant = |name: &str| name == word || (!self.load.is_request && letters(name) == letters(&word));
        let chosen = choices.iter().find(|(name, _)| is_meant(name));
        chosen.map(|(_, value)| *value).or_else(|| {
            let help = suggest(&word, choices.iter().map(|(name, _)| *name));
            self.refuse(node, format!("`{}` is not {what}", excerpt(&word, 40)), help)
        })
    }

    /// Refuses all but the first of the keys that are given.
    pub fn at_most_one(self, fields: &Fields, names: &[&str]) {
        let mut given = names.iter().filter(|name| fields.get(name).is_some()).filter_map(|name| fields.entry(name));
        if let (Some([first, _]), Some([second, _])) = (given.next(), given.next()) {
            self.report(second, format!("`{}` cannot go with `{}`", second.name(), first.name()), "keep one of them");
        }
    }

    /// The folder that this file's paths start from.
    pub fn dir(self) -> &'r Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Guards everything that touches this machine.
    pub fn local_only(self, node: &Node) -> Option<()> {
        if self.load.is_request { self.refuse(node, "a request cannot name a file or a command", "") } else { Some(()) }
    }

    pub fn named_path(self, node: &Node) -> Option<PathBuf> {
        self.local_only(node)?;
        Some(self.dir().join(self.word(node)?.replace('\\', "/")).components().collect())
    }

    /// The path and text of the file that `node` names.
    pub fn named_file(self, node: &Node) -> Option<(PathBuf, Rc<str>)> {
        let path = self.named_path(node)?;
        match self.load.text_of(&path) {
            Ok(text) => self.spend(node, text.len()).map(|()| (path, text)),
            Err(error) => self.refuse(node, cannot_read(&path, &error), "paths start from the folder of this file"),
        }
    }
}
