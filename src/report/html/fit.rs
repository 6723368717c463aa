//! Fills a page up to its size limit, with what most needs a look first.

use anyhow::Result;
use askama::Template;

use super::showing::Showing;
use super::{Entry, Page, Part};
use crate::text::{count, printable};
use crate::transcript::Status;

/// Browsers, and the CI services that show a page, struggle beyond 20 MB.
const MOST_BYTES: usize = 19_500_000;
/// The part of the room that the list of scenarios may take, and that one showing may.
const MOST_LISTED: usize = MOST_BYTES / 2;
const MOST_SHOWING: usize = MOST_BYTES / 4;
/// For the sentence in which a scenario says what it lacks.
const NOTE_BYTES: usize = 100;

/// Moves as many of each part's `entries` into the page as fit, and says what does not.
pub(super) fn fill<'a>(page: &mut Page<'a>, entries: Vec<Vec<Entry<'a>>>) -> Result<()> {
    let mut room = MOST_BYTES.saturating_sub(rendered(&*page)?.len());
    let mut entries: Vec<(usize, Entry)> =
        entries.into_iter().enumerate().flat_map(|(part, all)| all.into_iter().map(move |it| (part, it))).collect();

    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|&at| entries[at].1.urgency());
    let (mut listed, mut list_room) = (Vec::new(), room.min(MOST_LISTED));
    for at in order {
        let size = rendered(&entries[at].1)?.len() + NOTE_BYTES;
        if size > list_room {
            break;
        }
        (list_room, room) = (list_room - size, room - size);
        listed.push(at);
    }

    // Every scenario that needs a look gets one showing before any gets a second.
    let mut wanted: Vec<(usize, usize)> =
        listed.iter().flat_map(|&at| (0..entries[at].1.showings.len()).map(move |nth| (at, nth))).collect();
    wanted.sort_by_key(|&(at, nth)| {
        let entry = &entries[at].1;
        let has_bad_news = entry.showings[nth].iter().any(|column| is_bad(column.status()));
        let is_telling = nth == 0 && entry.urgency() < Urgency::None;
        (!is_telling, !has_bad_news, nth)
    });
    for (at, nth) in wanted {
        let entry = &mut entries[at].1;
        let html = rendered(&Showing::read(entry.customer, &entry.showings[nth], !entry.shown.is_empty())?)?;
        if html.len() > MOST_SHOWING {
            continue;
        } else if html.len() > room {
            break;
        }
        room -= html.len();
        entry.shown.insert(nth, html);
    }

    listed.sort_unstable();
    let mut missing = vec![Missing::default(); page.parts.len()];
    for (at, (part, entry)) in entries.into_iter().enumerate() {
        missing[part].conversations += entry.left_out().count();
        missing[part].bad += entry.left_out().filter(|status| is_bad(*status)).count();
        match listed.binary_search(&at) {
            Ok(_) => page.parts[part].entries.push(entry),
            Err(_) => missing[part].scenarios += 1,
        }
    }
    page.parts.iter_mut().zip(missing).for_each(|(part, missing)| missing.tell(part));
    Ok(())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Failure,
    Difference,
    None,
}

impl Entry<'_> {
    fn urgency(&self) -> Urgency {
        match self.status {
            Status::Fail => Urgency::Failure,
            _ if self.notable && (self.row.is_some() || is_bad(self.status)) => Urgency::Difference,
            _ => Urgency::None,
        }
    }

    /// The status of each conversation that is not shown.
    pub(super) fn left_out(&self) -> impl Iterator<Item = Status> {
        let hidden = self.showings.iter().enumerate().filter(|(nth, _)| !self.shown.contains_key(nth));
        hidden.flat_map(|(_, columns)| columns).filter_map(|column| Some(column.play?.outcome.status))
    }
}

#[derive(Clone, Default)]
struct Missing {
    scenarios: usize,
    conversations: usize,
    bad: usize,
}

impl Missing {
    fn tell(self, part: &mut Part) {
        if self.conversations + self.scenarios == 0 {
            return;
        }
        let unlisted =
            (self.scenarios > 0).then(|| format!(", and does not list {}", count(self.scenarios, "scenario")));
        part.notes.push(format!(
            "To stay under 20 MB, this page leaves out {} ({} failed or ended in an error){}. Failures and \
             differences were kept first. The JSON report of a run has all of its conversations.",
            count(self.conversations, "conversation"),
            self.bad,
            unlisted.unwrap_or_default()
        ));
    }
}

fn is_bad(status: Status) -> bool {
    matches!(status, Status::Fail | Status::Error)
}

/// Making text printable can lengthen it, so that is done before it is measured.
fn rendered(template: &impl Template) -> Result<String> {
    Ok(printable(&template.render()?).into_owned())
}
