//! Reads a `cases_file`: each row is a case, and each column a variable.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::reader::{Reader, cannot_read};
use super::sheet::{Case, Cases};
use crate::formats::log::FileKind;
use crate::formats::table::{Table, Wanted, column_key, read_delimited, read_workbook};
use crate::suite::file::read_bytes;
use crate::suite::template::placeholders;
use crate::suite::tree::Node;
use crate::suite::value::cell_value;
use crate::suite::{Problem, Vars};
use crate::text::{closest, excerpt, some_of};

/// A row's number, and its values by the names that the file gives their columns.
type Record = (usize, Vars);

impl<'r> Reader<'r> {
    pub fn cases_file(self, node: &Node) -> Option<Rc<Cases>> {
        let named = self.named_path(node)?;
        if let Some(known) = self.load.tables.borrow().get(&named) {
            return known.clone();
        }
        let text = named.to_string_lossy();
        let (path, sheet) = match text.rsplit_once('#').filter(|_| !named.exists()) {
            Some((file, sheet)) => (Path::new(file), Some(sheet)),
            None => (&*named, None),
        };
        let spellings = self.load.variables_named();
        let mut wanted: Wanted = spellings.keys().cloned().collect();
        wanted.insert("id".into());
        let read = || {
            let cases = self.records(node, path, sheet, &wanted).and_then(|all| self.name_cases(path, all, &spellings));
            cases.filter(|_| self.load.problem_count() < super::reader::MAX_PROBLEMS)
        };
        let cases = self.load.expecting(FileKind::Table, path, read).map(Rc::new);
        self.load.tables.borrow_mut().insert(named.clone(), cases.clone());
        cases
    }

    fn records(self, node: &Node, path: &Path, sheet: Option<&str>, wanted: &Wanted) -> Option<Vec<Record>> {
        let fail = |message: String| self.load.note(Problem::in_file(path, message));
        let help = if path.exists() { "" } else { "paths start from the folder of this file" };
        let unreadable = |error| self.report(node, cannot_read(path, &error), help);
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let table = if ["xlsx", "xlsm", "xls", "xlsb", "ods", "numbers"].contains(&&*ending) {
            let bytes = read_bytes(path).map_err(unreadable).ok()?;
            self.load.files.borrow_mut().push(path.into());
            read_workbook(&bytes, sheet, wanted)
        } else {
            let text = self.load.text_of(path).map_err(unreadable).ok()?;
            let is_json = !["csv", "tsv"].contains(&&*ending) && text.trim_start().starts_with(['{', '[']);
            if is_json || super::is_data_file(path) {
                return self.load.records(path, &text, |file| file.listed_records());
            }
            read_delimited(&text, wanted)
        };
        let Table { columns, rows } = table.and_then(Table::without_a_note).map_err(fail).ok()?;
        let record = |row: crate::formats::table::Row| {
            let cells = row.cells.iter().map(String::as_str).chain(std::iter::repeat(""));
            cells.clone().take(columns.len()).for_each(|cell| self.load.notice_date_in(cell));
            (row.number, columns.iter().cloned().zip(cells.map(cell_value)).collect())
        };
        Some(rows.into_iter().map(record).collect())
    }

    /// Of JSON Lines, or of a list in JSON or YAML.
    fn listed_records(self) -> Option<Vec<Record>> {
        let (mut line, mut counted) = (1, 0);
        let record = |node: &'r Node<'r>| {
            line += self.source.get(counted..node.span.start).map_or(0, |passed| passed.matches('\n').count());
            counted = counted.max(node.span.start);
            let mut vars = Vars::new();
            self.add_vars(node, &mut vars);
            (line, vars)
        };
        Some(self.root.items().iter().map(record).collect())
    }

    /// `spellings` are the names that the suite uses, by [`column_key`].
    fn name_cases(self, path: &Path, all: Vec<Record>, spellings: &HashMap<String, IndexSet<String>>) -> Option<Cases> {
        let fail = |message: String, help: &str| {
            self.load.note(Problem::in_file(path, message).with_help(help));
            None
        };
        let mut names: IndexMap<String, Vec<String>> = IndexMap::new();
        for column in all.iter().flat_map(|(_, vars)| vars.keys()) {
            if !names.contains_key(column) {
                let own = || column.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_");
                let used = match column_key(column) {
                    key if key.is_empty() => Vec::new(),
                    key => spellings.get(&key).map_or_else(|| vec![own()], |used| used.iter().cloned().collect()),
                };
                names.insert(column.clone(), used);
            }
        }
        if all.is_empty() {
            return fail(
                "this file holds no cases".into(),
                "give it a row that names the columns, and a row for each case",
            );
        } else if !names.keys().any(|column| spellings.contains_key(&column_key(column))) {
            let columns: Vec<&String> = names.keys().filter(|name| !name.is_empty()).collect();
            let message = format!("the suite uses none of this file's columns, which read as {}", some_of(&columns));
            return fail(message, "a row has to name the columns; write {{name}} where a column's value goes");
        }
        let ids: Vec<&String> = names.keys().filter(|column| column_key(column) == "id").collect();
        let (mut rows, mut taken) = (Vec::with_capacity(all.len()), HashMap::new());
        for (at, (row, values)) in all.into_iter().enumerate() {
            let name = match ids.iter().find_map(|column| values.get(*column)) {
                None if ids.is_empty() => (at + 1).to_string(),
                Some(Value::String(id)) => id.trim().into(),
                Some(id @ (Value::Number(_) | Value::Bool(_))) => id.to_string(),
                _ => String::new(),
            };
            if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
                return fail(
                    format!("row {row} needs an `id` of one short line"),
                    "or remove the row, if it is no case",
                );
            } else if let Some(first) = taken.insert(name.clone(), row) {
                return fail(format!("rows {first} and {row} both have the id `{}`", excerpt(&name, 60)), "");
            }
            let mut vars = Vars::with_capacity(values.len());
            for (column, value) in values {
                vars.extend(names[&column].iter().map(|name| (name.clone(), value.clone())));
            }
            rows.push(Case { name, row, vars });
        }
        Some(Cases { path: path.into(), columns: names.into_values().flatten().collect(), rows })
    }

    /// A renamed column would otherwise have every case send `{{name}}` as it stands.
    pub fn refuse_missing_columns(self, node: &Node, cases: &Cases, declared: &Vars) {
        for one in placeholders(node.name()).filter(|one| one.looks_like_a_name() && !one.is_lookup()) {
            let is_known = |name: &str| declared.contains_key(name) || cases.columns.contains(name) || name == "today";
            if !is_known(one.expression) && !is_known(one.root()) {
                let help = match closest(one.root(), cases.columns.iter().map(String::as_str)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("it has {}", some_of(&Vec::from_iter(&cases.columns))),
                };
                self.report(
                    node,
                    format!("{} has no column `{}`", cases.path.display(), excerpt(one.root(), 60)),
                    help,
                );
            }
        }
        let inner = node.entries().iter().map(|[_, value]| value).chain(node.items().iter().filter(|_| node.is_list()));
        inner.for_each(|inner| self.refuse_missing_columns(inner, cases, declared));
    }
}
