//! The names that tools have on the wire, where only up to 64 letters, digits, `_` and `-` are taken.

use std::borrow::Cow;

use crate::suite::Tool;

const MAX_LENGTH: usize = 64;

/// Gives each tool one name, the same in its definition and in every call of it.
pub(super) struct WireNames<'a> {
    tools: &'a [Tool],
    /// Each tool whose own name would be refused, with the one that stands for it.
    renamed: Vec<(&'a str, String)>,
}

impl<'a> WireNames<'a> {
    pub fn new(tools: &'a [Tool]) -> Self {
        let mut names = Self { tools, renamed: Vec::new() };
        for tool in tools.iter().filter(|tool| !is_taken_as_it_is(&tool.name)) {
            let stand_in = names.unused_like(&tool.name);
            names.renamed.push((&tool.name, stand_in));
        }
        names
    }

    /// A model may also have called a name that it made up, which must not go back as that of a real tool.
    pub fn sent<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if is_taken_as_it_is(name) {
            return name.into();
        }
        let renamed = self.renamed.iter().find(|(own, _)| *own == name);
        renamed.map_or_else(|| self.unused_like(name), |(_, stand_in)| stand_in.clone()).into()
    }

    /// The tool's own name, if `sent` stands for one.
    pub fn own(&self, sent: &str) -> Option<&'a str> {
        self.renamed.iter().find(|(_, stand_in)| stand_in == sent).map(|(own, _)| *own)
    }

    fn unused_like(&self, name: &str) -> String {
        let name = if name.is_empty() { "unnamed" } else { name };
        let plain: String = name.chars().take(MAX_LENGTH).map(|c| if is_name_character(c) { c } else { '_' }).collect();
        let (mut candidate, mut number) = (plain.clone(), 1);
        while self.own(&candidate).is_some() || self.tools.iter().any(|tool| tool.name == candidate) {
            number += 1;
            let ending = format!("_{number}");
            candidate = format!("{}{ending}", &plain[..plain.len().min(MAX_LENGTH - ending.len())]);
        }
        candidate
    }
}

fn is_taken_as_it_is(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_name_character)
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
