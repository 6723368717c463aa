//! How `${NAME}` is written, wherever its value comes from.

use std::ops::Range;

use anyhow::Result;

/// The names that `template` reads.
pub fn variables_in(template: &str) -> impl Iterator<Item = &str> {
    references(template).filter(|(place, _)| !is_escaped(template, place)).map(|(_, name)| name)
}

/// Fills in each `${NAME}` by `read`. `$${NAME}` stands for the text `${NAME}`.
pub fn expand(template: &str, read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let (mut expanded, mut from) = (String::new(), 0);
    for (place, name) in references(template) {
        expanded += &template[from..place.start];
        if is_escaped(template, &place) {
            from = place.start + 1;
        } else {
            expanded += &read(name)?;
            from = place.end;
        }
    }
    Ok(expanded + &template[from..])
}

/// Anything else in such braces is left for a shell or a script, as in `${1}` or `${NAME:-default}`.
fn references(template: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    template.match_indices("${").filter_map(|(at, mark)| {
        let inside = template[at + mark.len()..].trim_start_matches(' ');
        let after = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &inside[..inside.len() - after.len()];
        let rest = after.trim_start_matches(' ').strip_prefix('}')?;
        name.starts_with(|c: char| !c.is_ascii_digit()).then(|| (at..template.len() - rest.len(), name))
    })
}

fn is_escaped(template: &str, place: &Range<usize>) -> bool {
    template[..place.start].ends_with('$')
}
