//! Narrows a question to the runs of one project or suite.

/// Whose runs a question is about. `None` means any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope<'a> {
    pub project: Option<&'a str>,
    pub suite: Option<&'a str>,
}

impl Scope<'_> {
    /// A condition on `:project` and `:suite`, spelt out so that SQLite can use its indexes.
    pub(super) fn condition(&self) -> String {
        let test = |column: &str, value: Option<&str>| match value {
            Some(_) => format!("{column} = :{column}"),
            None => format!(":{column} IS NULL"),
        };
        format!("{} AND {}", test("project", self.project), test("suite", self.suite))
    }
}
