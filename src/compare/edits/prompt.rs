//! Two prompts cut into sentences and lined up, so that any of their differences can be undone alone.

use std::collections::HashSet;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use super::{Edit, EditKind};
use crate::secrets;
use crate::suite::{Sentence, sentences_of};

/// Sentences that share less than this of their words are not one another's rewording.
const ALIKE: f64 = 0.45;
/// A rewritten block with more pairs of sentences than this is not searched for rewordings.
const MOST_PAIRS: usize = 10_000;

const OLD: usize = 0;
const NEW: usize = 1;

/// The positions of a sentence in the old prompt and in the new.
type Pair = (Option<usize>, Option<usize>);

pub(super) struct Prompts {
    sides: [Vec<Sentence>; 2],
    /// The white space after each side's last sentence.
    tails: [String; 2],
    /// Each pair with the edit that it is part of.
    pairs: Vec<(Pair, Option<usize>)>,
    /// The edit that stands for every difference in spacing and numbering.
    layout: Option<usize>,
}

impl Prompts {
    /// Adds their differences to `edits`.
    pub fn new(old: &str, new: &str, edits: &mut Vec<Edit>) -> Self {
        let sides = [old, new].map(sentences_of);
        let [before, after] = &sides;
        let pairs = lined_up(before, after);
        let mut owners = vec![None; pairs.len()];
        for (at, &(a, b)) in pairs.iter().enumerate() {
            let (was, is) = (a.map(|a| &before[a]), b.map(|b| &after[b]));
            if owners[at].is_some() || was.zip(is).is_some_and(|(was, is)| was.text == is.text) {
                continue;
            }
            let twin = (at + 1..pairs.len()).filter(|other| owners[*other].is_none()).find(|other| {
                match (was, is, pairs[*other]) {
                    (Some(was), None, (None, Some(b))) => was.text == after[b].text,
                    (None, Some(is), (Some(a), None)) => is.text == before[a].text,
                    _ => false,
                }
            });
            let (a, b) = twin.map_or((a, b), |twin| (a.or(pairs[twin].0), b.or(pairs[twin].1)));
            let place = b.or_else(|| pairs[at..].iter().find_map(|(_, b)| *b)).map(|b| &after[b]).or(after.last());
            let [old, new] = [a.map(|a| &before[a]), b.map(|b| &after[b])]
                .map(|it| it.map(|it| secrets::mask(&it.text)).unwrap_or_default());
            twin.into_iter().chain([at]).for_each(|it| owners[it] = Some(edits.len()));
            edits.push(Edit {
                kind: EditKind::Prompt,
                name: String::new(),
                line: Some(place.map_or(1, |it| it.line)),
                old,
                new,
            });
        }
        let tails = [old, new].map(|text| text[text.trim_end().len()..].into());
        let mut prompts = Self { sides, tails, pairs: pairs.into_iter().zip(owners).collect(), layout: None };
        if prompts.joined(&Vec::from_iter(0..edits.len())) != old {
            prompts.layout = Some(edits.len());
            edits.push(Edit { name: "spacing and numbering".into(), ..Edit::default() });
        }
        prompts
    }

    /// The new prompt with these edits undone. Every sentence stays on a line, or in a list item, with its own kin.
    pub fn joined(&self, undone: &[usize]) -> String {
        let side_of = |edit: Option<usize>| if edit.is_some_and(|edit| undone.contains(&edit)) { OLD } else { NEW };
        let opener =
            |side: usize, at: usize| (1..=at).rev().find(|it| self.sides[side][*it].lead.contains('\n')).unwrap_or(0);
        // For each side, the sentence that opens the line which is being written.
        let (mut prompt, mut line, mut follows_an_undoing) = (String::new(), [None; 2], false);
        for &((a, b), edit) in &self.pairs {
            let (places, is_in_both) = ([a, b], a.is_some() && b.is_some());
            let was_after_one = std::mem::replace(&mut follows_an_undoing, !is_in_both && side_of(edit) == OLD);
            let words_from = side_of(edit.or(self.layout));
            let Some(words) = places[words_from].map(|at| &self.sides[words_from][at].written) else {
                follows_an_undoing |= was_after_one;
                continue;
            };
            let openers = [OLD, NEW].map(|side| places[side].map(|at| opener(side, at)));
            let lead = |side: usize, at: Option<usize>| at.map_or("", |at| self.sides[side][at].lead.as_str());
            let goes_on = |side: usize| openers[side] != places[side] && line[side] == openers[side];
            let mut side = if is_in_both { side_of(self.layout) } else { words_from };
            let [old_lead, new_lead] = [OLD, NEW].map(|side| lead(side, places[side]).trim_start_matches(['\n', '\r']));
            // It took over the bullet, or the empty line, of a sentence that is now back.
            if is_in_both && line[side].is_none() && goes_on(1 - side) {
                side = 1 - side;
            } else if is_in_both && was_after_one && old_lead == new_lead && openers == places {
                side = OLD;
            }
            if goes_on(side) {
                prompt += lead(side, places[side]);
            } else {
                let lead = lead(side, openers[side]);
                prompt += if prompt.is_empty() || lead.contains('\n') { "" } else { "\n" };
                prompt += if prompt.is_empty() && openers[side] != Some(0) {
                    lead.trim_start_matches(['\n', '\r'])
                } else {
                    lead
                };
                line = [None; 2];
            }
            prompt += words;
            line = [OLD, NEW].map(|side| openers[side].or(line[side]));
        }
        prompt + &self.tails[side_of(self.layout)]
    }
}

fn lined_up(before: &[Sentence], after: &[Sentence]) -> Vec<Pair> {
    let [old, new] = [before, after].map(|side| side.iter().map(|it| it.text.as_str()).collect::<Vec<_>>());
    let opens_a_line = |side: &[Sentence], at: usize| at == 0 || side[at].lead.contains('\n');
    let are_level = |a: usize, b: usize| opens_a_line(before, a) == opens_a_line(after, b);
    let (mut pairs, mut from, mut to) = (Vec::new(), (0, 0), (0, 0));
    for (tag, a, b) in capture_diff_slices(Algorithm::Myers, &old, &new).iter().map(|it| it.as_tag_tuple()) {
        let end = (to.0 + a.len(), to.1 + b.len());
        if tag == DiffTag::Equal {
            reworded([&old, &new], &are_level, from.0..to.0, from.1..to.1, &mut pairs);
            pairs.extend((to.0..end.0).zip(to.1..end.1).map(|(a, b)| (Some(a), Some(b))));
            from = end;
        }
        to = end;
    }
    reworded([&old, &new], &are_level, from.0..to.0, from.1..to.1, &mut pairs);
    // What was added to the end of a line comes before the lines that went from below it.

    for unpaired in pairs.split_mut(|(a, b)| a.is_some() && b.is_some()) {
        let first_new_line = unpaired.iter().filter_map(|(_, b)| *b).find(|b| opens_a_line(after, *b));
        unpaired.sort_by_key(|(_, b)| b.is_none_or(|b| first_new_line.is_some_and(|first| b >= first)));
    }
    pairs
}

/// Pairs the two most alike sentences of a rewritten block, and then does so above and below them.
fn reworded(
    [old, new]: [&[&str]; 2],
    are_level: &impl Fn(usize, usize) -> bool,
    a: Range<usize>,
    b: Range<usize>,
    pairs: &mut Vec<Pair>,
) {
    // A sentence that stands elsewhere on the other side has moved.
    let is_gone = |x: &usize| !new.contains(&old[*x]);
    let is_new = |y: &usize| !old.contains(&new[*y]);
    let added: Vec<usize> = b.clone().filter(is_new).collect();
    let all = a.clone().filter(is_gone).flat_map(|x| added.iter().map(move |&y| (x, y))).take(MOST_PAIRS);
    let best = all.map(|(x, y)| (likeness(old[x], new[y]), x, y)).max_by(|p, q| p.0.total_cmp(&q.0));
    // One sentence in the place of another is a rewording, however little they share.
    match best.filter(|&(likeness, x, y)| likeness >= ALIKE || ((a.len(), b.len()) == (1, 1) && are_level(x, y))) {
        Some((_, x, y)) => {
            reworded([old, new], are_level, a.start..x, b.start..y, pairs);
            pairs.push((Some(x), Some(y)));
            reworded([old, new], are_level, x + 1..a.end, y + 1..b.end, pairs);
        }
        None => pairs.extend(a.map(|x| (Some(x), None)).chain(b.map(|y| (None, Some(y))))),
    }
}

fn likeness(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|text| text.unicode_words().map(str::to_lowercase).collect::<HashSet<_>>());
    2.0 * a.intersection(&b).count() as f64 / (a.len() + b.len()).max(1) as f64
}
