//! What the model has already read: keys and values, kept by token prefix.
//!
//! A sequence is a list of pages, which sequences with a common start share until one of them writes. So a system
//! prompt is read and stored once, whichever conversations follow it and whoever speaks in between.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use candle_core::quantized::GgmlType;
use half::f16;

const PAGE_TOKENS: usize = 32;
const MAX_SEQUENCES: usize = 64;

/// The dimensions of what is stored for each token.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub layers: usize,
    /// Key and value heads.
    pub heads: usize,
    pub width: usize,
}

#[derive(Clone, Copy)]
pub enum Part {
    Keys,
    Values,
}

impl Layout {
    /// A page is ordered by layer, head, part and token.
    fn offset(self, layer: usize, head: usize, part: Part) -> usize {
        ((layer * self.heads + head) * 2 + part as usize) * PAGE_TOKENS * self.width
    }

    fn page_length(self) -> usize {
        self.offset(self.layers, 0, Part::Keys)
    }
}

pub struct Sequence {
    pub layout: Layout,
    tokens: Vec<u32>,
    /// Whatever lies beyond `tokens` in them means nothing until it is committed.
    pages: Vec<Arc<Vec<f16>>>,
}

impl Sequence {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Writes one layer's keys and values for the tokens that come next. Both are ordered by token and head.
    pub fn store(&mut self, layer: usize, keys: &[f32], values: &[f32]) {
        let Layout { heads, width, .. } = self.layout;
        for (part, numbers) in [(Part::Keys, keys), (Part::Values, values)] {
            for (position, token) in (self.len()..).zip(numbers.chunks(heads * width)) {
                if position / PAGE_TOKENS == self.pages.len() {
                    self.pages.push(Arc::new([f16::ZERO].repeat(self.layout.page_length())));
                }
                let page = Arc::make_mut(&mut self.pages[position / PAGE_TOKENS]);
                for (head, row) in token.chunks(width).enumerate() {
                    let start = self.layout.offset(layer, head, part) + position % PAGE_TOKENS * width;
                    <f16 as GgmlType>::from_float(row, &mut page[start..start + width]);
                }
            }
        }
    }

    /// Makes tokens part of the sequence, once every layer has stored them.
    pub fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    /// Fills `rows` with one head's keys or values, from the first token on.
    pub fn load(&self, layer: usize, head: usize, part: Part, rows: &mut [f32]) {
        let start = self.layout.offset(layer, head, part);
        for (page, rows) in self.pages.iter().zip(rows.chunks_mut(PAGE_TOKENS * self.layout.width)) {
            <f16 as GgmlType>::to_float(&page[start..start + rows.len()], rows);
        }
    }

    fn shared_with(&self, tokens: &[u32]) -> usize {
        self.tokens.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

/// Finished sequences, the most recently used last. Together with the one in use they fill at most one context.
pub struct Memory {
    layout: Layout,
    max_pages: usize,
    kept: VecDeque<Sequence>,
}

impl Memory {
    pub fn new(layout: Layout, context: usize) -> Self {
        Self { layout, max_pages: context.div_ceil(PAGE_TOKENS), kept: VecDeque::new() }
    }

    /// The longest start of `tokens` that has been read before.
    pub fn recall(&mut self, tokens: &[u32]) -> Sequence {
        let best = self.kept.iter().map(|kept| kept.shared_with(tokens)).enumerate().max_by_key(|&(_, shared)| shared);
        let Some((index, shared)) = best else {
            return Sequence { layout: self.layout, tokens: Vec::new(), pages: Vec::new() };
        };
        let pages = self.kept[index].pages[..shared.div_ceil(PAGE_TOKENS)].to_vec();
        let used = self.kept.remove(index).filter(|kept| kept.len() > shared);
        self.kept.extend(used);
        Sequence { layout: self.layout, tokens: tokens[..shared].to_vec(), pages }
    }

    /// Forgets the ends of the oldest sequences until `active` can grow by `count` tokens.
    pub fn make_room(&mut self, active: &Sequence, count: usize) {
        // One more for the copy that writing to a shared page makes.
        let needed = count.div_ceil(PAGE_TOKENS) + 1;
        while self.pages_in_use(active) + needed > self.max_pages
            && let Some(oldest) = self.kept.front_mut()
        {
            oldest.pages.pop();
            oldest.tokens.truncate(oldest.pages.len() * PAGE_TOKENS);
            if oldest.pages.is_empty() {
                self.kept.pop_front();
            }
        }
    }

    pub fn keep(&mut self, sequence: Sequence) {
        self.kept.retain(|kept| !sequence.tokens.starts_with(&kept.tokens));
        if self.kept.len() == MAX_SEQUENCES {
            self.kept.pop_front();
        }
        self.kept.push_back(sequence);
    }

    fn pages_in_use(&self, active: &Sequence) -> usize {
        let pages = self.kept.iter().chain([active]).flat_map(|sequence| &sequence.pages);
        pages.map(Arc::as_ptr).collect::<HashSet<_>>().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recalls_what_was_stored_within_its_bound() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut memory = Memory::new(Layout { layers: 1, heads: 1, width: 1 }, 256);
        let mut recalled = 0;
        for _ in 0..300 {
            let (opening, branch) = (rng.usize(..100), rng.u32(1..4));
            let tokens: Vec<u32> = (0..rng.usize(1..200)).map(|at| if at < opening { 0 } else { branch }).collect();
            let numbers: Vec<f32> = tokens.iter().zip(0..).map(|(token, at)| (token * 256 + at) as f32).collect();

            let mut sequence = memory.recall(&tokens);
            let known = sequence.len();
            recalled += known;
            memory.make_room(&sequence, tokens.len() - known);
            sequence.store(0, &numbers[known..], &numbers[known..]);
            sequence.commit(&tokens[known..]);

            let mut stored = vec![0.0; tokens.len()];
            sequence.load(0, 0, Part::Values, &mut stored);
            assert_eq!(stored, numbers);
            assert!(memory.pages_in_use(&sequence) <= memory.max_pages);
            memory.keep(sequence);
        }
        assert!(recalled > 5_000, "recalled {recalled} tokens");
    }
}
