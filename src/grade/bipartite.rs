//! Pairs wanted things with found ones. First fit would let a loose wish take the only thing that a stricter one could use.

/// Maximum bipartite matching by augmenting paths.
pub(super) struct Matching<F> {
    /// Whether a wanted thing fits a found one, by their indices.
    fits: F,
    /// For each found thing, the wanted one that holds it.
    holders: Vec<Option<usize>>,
}

impl<F: Fn(usize, usize) -> bool> Matching<F> {
    pub fn new(found: usize, fits: F) -> Self {
        Self { fits, holders: vec![None; found] }
    }

    pub fn pair(&mut self, wanted: usize) -> bool {
        self.augment(wanted, &mut vec![false; self.holders.len()])
    }

    fn augment(&mut self, wanted: usize, visited: &mut [bool]) -> bool {
        let mut indices = 0..self.holders.len();
        let free = indices.clone().find(|&index| self.holders[index].is_none() && (self.fits)(wanted, index));
        let taken = free.or_else(|| {
            indices.find(|&index| {
                !visited[index] && (self.fits)(wanted, index) && {
                    visited[index] = true;
                    self.holders[index].is_some_and(|holder| self.augment(holder, visited))
                }
            })
        });
        taken.inspect(|&index| self.holders[index] = Some(wanted)).is_some()
    }

    /// For each of the first `wanted` things, what it holds.
    pub fn partners(&self, wanted: usize) -> Vec<Option<usize>> {
        let mut partners = vec![None; wanted];
        for (index, holder) in self.holders.iter().enumerate() {
            if let Some(holder) = holder {
                partners[*holder] = Some(index);
            }
        }
        partners
    }
}
