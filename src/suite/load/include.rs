//! Finds the files that a suite names under `include`, and those that they name.

use std::path::PathBuf;
use std::rc::Rc;

use super::keys;
use super::reader::{Fields, Reader};
use crate::formats::log::FileKind;
use crate::suite::identity;

const MAX_FILES: usize = 200;

/// A mapping, with the reader of the file that holds it.
pub struct Layer<'r> {
    pub file: Reader<'r>,
    pub fields: Fields<'r>,
}

impl<'r> Reader<'r> {
    /// The path and text of each, after those that it includes itself. A file counts once, however often it is named.
    pub fn included(self, fields: &Fields) -> Vec<(PathBuf, Rc<str>)> {
        let mut files = Vec::new();
        if fields.get("include").is_some() {
            self.add_included(fields, &mut vec![identity(self.path)], &mut files);
        }
        files
    }

    fn add_included(self, fields: &Fields, seen: &mut Vec<PathBuf>, files: &mut Vec<(PathBuf, Rc<str>)>) {
        for node in fields.items("include") {
            let Some((path, text)) = self.named_file(node).filter(|(path, _)| !seen.contains(&identity(path))) else {
                continue;
            };
            seen.push(identity(&path));
            if seen.len() > MAX_FILES {
                return self.report(node, format!("a suite may include at most {MAX_FILES} files"), "");
            }
            let mut read = || {
                self.load.document(&path, &text, |file| {
                    let part = file.part()?;
                    file.add_included(&part.fields, seen, files);
                    Some(())
                })
            };
            if self.load.expecting(FileKind::Suite, &path, &mut read).is_some() {
                files.push((path, text));
            }
        }
    }

    /// The keys of an included file.
    pub fn part(self) -> Option<Layer<'r>> {
        let is_part = |name: &str| keys::names(keys::INCLUDED).any(|known| known == name);
        let setting = keys::names(keys::SUITE).filter(|name| !is_part(name)).find_map(|name| self.root.entry(name));
        if let Some([key, _]) = setting {
            let help = "move what the suites share into a file with only `scenarios`, `defaults` and `vars`";
            return self.refuse(key, format!("an included file cannot set `{}`", key.name()), help);
        }
        Some(Layer { file: self, fields: self.fields(self.root, "an included file", keys::INCLUDED)? })
    }
}
