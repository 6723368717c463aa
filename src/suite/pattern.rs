//! The regular expressions of checks and matchers: compiled once, and examined for slips that make them useless.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::Regex;
use regex_syntax::hir::{Hir, HirKind, Look};

/// Compiling a pattern costs far more than running it. The bound is for a server, which meets new ones for ever.
const MAX_KEPT: usize = 512;

pub fn compiled(pattern: &str) -> Result<Arc<Regex>, regex::Error> {
    static KEPT: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = kept().get(pattern) {
        return Ok(regex.clone());
    }
    let (regex, mut kept) = (Arc::new(Regex::new(pattern)?), kept());
    if kept.len() >= MAX_KEPT {
        kept.clear();
    }
    kept.insert(pattern.into(), regex.clone());
    Ok(regex)
}

/// It speaks of a whole text, as `^[^!]*$` does.
pub fn is_anchored(pattern: &str) -> bool {
    let start = pattern.replace("[^", "").contains('^') || pattern.contains("\\A");
    start && (pattern.replace("\\$", "").contains('$') || pattern.contains("\\z"))
}

/// Why a check with this pattern would decide nothing.
pub(super) fn fault(pattern: &str) -> Option<String> {
    const PROBES: [&str; 4] = ["a", "0", " ", "Yes, é.\n\nNo?"];
    if pattern.contains('\u{8}') {
        return Some("in double quotes `\\b` is a backspace; use single quotes, or write `\\\\b`".into());
    }
    let regex = match compiled(pattern) {
        Ok(regex) => regex,
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            return Some(format!("this is not a regular expression: {cause}"));
        }
    };
    let is_everywhere = regex.is_match("") && PROBES.iter().all(|text| regex.is_match(text));
    let has_flags = ["/i", "/g", "/gi", "/ig"].iter().any(|flags| pattern.ends_with(flags));
    let reason = if is_everywhere && (!is_anchored(pattern) || pattern.ends_with("^.*$")) {
        "the pattern matches any text, so this check cannot fail, or cannot pass"
    } else if regex_syntax::parse(pattern).is_ok_and(|parsed| has_dead_branch(&parsed)) {
        "this pattern can never match; for the sign itself, write `\\$` or `\\^`"
    } else if pattern.starts_with('/') && has_flags {
        "the slashes would be looked for too; leave them out, and start with `(?i)` to ignore case"
    } else if has_class(pattern, "\\\\") {
        "this looks for a backslash; outside double quotes, write each backslash once"
    } else {
        return None;
    };
    Some(reason.into())
}

/// Whether plain text holds what people write only in a regular expression.
pub(super) fn is_suggested_by(text: &str) -> bool {
    let is_choice = text.contains('|') && text.split('|').all(|word| word.trim() == word && word.len() > 1);
    let signs = [".*", ".+", "(?i)", "(?:", "[0-9]", "[a-z]", "[A-Z]", "[A-Za-z", "[a-zA-Z"];
    // Bold text may well end with a full stop.
    let unbolded = text.replace("**", "");
    // A price may end with `$`, as `30$` and `US$` do, and italics have a star at both ends.
    let ends_with = |sign| text.strip_suffix(sign).is_some_and(|word: &str| word.ends_with(char::is_lowercase));
    let is_edged = text.strip_prefix('^').is_some_and(|word| word.starts_with(char::is_alphabetic))
        || ends_with('$')
        || (ends_with('*') && text.matches('*').count() == 1);
    is_edged
        || signs.iter().any(|sign| unbolded.contains(sign))
        || has_class(text, "\\")
        || (is_choice && !text.contains('<'))
}

/// Such as `\d`, where it does not start a word as in `\boxed` or `C:\data`.
fn has_class(text: &str, backslash: &str) -> bool {
    text.split(backslash).skip(1).any(|rest| {
        rest.strip_prefix(['d', 'w', 's', 'b']).is_some_and(|after| !after.starts_with(char::is_alphabetic))
    })
}

/// Something has to follow the end of the text or come before its start, as in `$5`.
fn has_dead_branch(part: &Hir) -> bool {
    let takes_text = |part: &Hir| part.properties().minimum_len() != Some(0);
    let is = |part: &Hir, look| *part.kind() == HirKind::Look(look);
    let is_dead = match part.kind() {
        HirKind::Concat(parts) => {
            parts.iter().skip_while(|part| !is(part, Look::End)).any(takes_text)
                || parts.iter().rev().skip_while(|part| !is(part, Look::Start)).any(takes_text)
        }
        _ => part.properties().minimum_len().is_none(),
    };
    is_dead || part.kind().subs().iter().any(has_dead_branch)
}
