//! What the plays of one scenario say about which edits broke it, and which variant would say the most next.

/// The positions of the edits that a variant lacks, in order.
pub type Undone = Vec<usize>;

/// A scenario's chance of passing while it is whole, and while it is broken.
const WHOLE: [f64; 5] = [0.99, 0.95, 0.85, 0.7, 0.5];
const BROKEN: [f64; 5] = [0.02, 0.1, 0.25, 0.4, 0.6];
const LEAST_FALL: f64 = 0.29;
/// Its chance of passing, where no edit changes that.
const STEADY: [f64; 8] = [0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98];
const SHARPNESS: i32 = 4;
/// With more edits than this, pairs of them are too many to weigh.
const MOST_EDITS_FOR_PAIRS: usize = 250;

/// One account of why a scenario fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Story {
    One(usize),
    /// They break it only together.
    Both(usize, usize),
    /// Each breaks it alone.
    Either(usize, usize),
    /// It is whole only with every edit undone.
    Many,
    NoEdit,
}

impl Story {
    pub fn edits(self) -> Vec<usize> {
        match self {
            Self::One(a) => vec![a],
            Self::Both(a, b) | Self::Either(a, b) => vec![a, b],
            Self::Many | Self::NoEdit => Vec::new(),
        }
    }

    /// How many edits have to be undone before it is whole, if edit `e` is the `place[e]`th to go.
    fn mended_after(self, place: &[usize]) -> usize {
        match self {
            Self::One(a) => place[a] + 1,
            Self::Both(a, b) => place[a].min(place[b]) + 1,
            Self::Either(a, b) => place[a].max(place[b]) + 1,
            Self::Many | Self::NoEdit => place.len(),
        }
    }
}

/// A story with each pair of rates that it may have.
struct Account {
    story: Story,
    prior: f64,
    /// In the order of the rates.
    chances: Vec<f64>,
    /// The sum of those.
    chance: f64,
}

pub(super) struct Belief {
    edits: usize,
    accounts: Vec<Account>,
    /// While it is broken and while it is whole: for the stories with an edit, and for that without.
    rates: [Vec<[f64; 2]>; 2],
}

impl Belief {
    pub fn new(edits: usize) -> Self {
        let paired = if edits <= MOST_EDITS_FOR_PAIRS { edits } else { 0 };
        let pairs = || (0..paired).flat_map(|b| (0..b).map(move |a| (a, b)));
        let kinds: [(f64, Vec<Story>); 5] = [
            (0.72, (0..edits).map(Story::One).collect()),
            (0.09, pairs().map(|(a, b)| Story::Both(a, b)).collect()),
            (0.07, pairs().map(|(a, b)| Story::Either(a, b)).collect()),
            (0.02, Vec::from_iter((edits > 2).then_some(Story::Many))),
            (0.1, vec![Story::NoEdit]),
        ];
        Self::of(edits, kinds)
    }

    /// About the first edit that breaks it. However many do, that one decides each play that has the first so many.
    pub fn of_first(edits: usize, chance_of_none: f64) -> Self {
        let kinds =
            [(1.0 - chance_of_none, (0..edits).map(Story::One).collect()), (chance_of_none, vec![Story::NoEdit])];
        let mut belief = Self::of(edits, kinds);
        // A test that is written for a rule mostly passes with it and fails without, so large falls are the likelier.
        let weight = |[broken, whole]: &[f64; 2]| (whole - broken).powi(SHARPNESS);
        let mean = belief.rates[0].iter().map(weight).sum::<f64>() / belief.rates[0].len() as f64;
        belief.weigh(|story, _, rates| if story == Story::NoEdit { 1.0 } else { weight(rates) / mean });
        belief
    }

    /// Each kind of story comes with its share of the chance.
    fn of(edits: usize, kinds: impl IntoIterator<Item = (f64, Vec<Story>)>) -> Self {
        let falls = WHOLE.iter().flat_map(|whole| BROKEN.map(|broken| [broken, *whole]));
        let rates = [
            falls.filter(|[broken, whole]| whole - broken >= LEAST_FALL).collect(),
            STEADY.map(|it| [it, it]).to_vec(),
        ];
        let mut belief = Self { edits, accounts: Vec::new(), rates };
        for (share, stories) in kinds {
            let prior = share / stories.len() as f64;
            for story in stories {
                let rates = belief.rates[usize::from(story == Story::NoEdit)].len();
                belief.accounts.push(Account {
                    story,
                    prior,
                    chances: vec![prior / rates as f64; rates],
                    chance: prior,
                });
            }
        }
        belief.weigh(|_, _, _| 1.0);
        belief
    }

    /// Multiplies each chance by a factor of its story, the story's prior and its rates.
    fn weigh(&mut self, factor: impl Fn(Story, f64, &[f64; 2]) -> f64) {
        let mut total = 0.0;
        for Account { story, prior, chances, chance } in &mut self.accounts {
            *chance = 0.0;
            for (it, rates) in chances.iter_mut().zip(&self.rates[usize::from(*story == Story::NoEdit)]) {
                *it *= factor(*story, *prior, rates);
                *chance += *it;
            }
            total += *chance;
        }
        for Account { chances, chance, .. } in &mut self.accounts {
            chances.iter_mut().chain([chance]).for_each(|it| *it /= total);
        }
    }

    pub fn observe(&mut self, undone: &Undone, passed: bool) {
        let mut place = vec![self.edits.saturating_sub(1); self.edits];
        undone.iter().for_each(|edit| place[*edit] = 0);
        let (is_all, is_any) = (undone.len() == self.edits, !undone.is_empty());
        self.weigh(|story, _, rates| {
            let is_whole = is_all || (is_any && story.mended_after(&place) == 1);
            if passed { rates[usize::from(is_whole)] } else { 1.0 - rates[usize::from(is_whole)] }
        });
    }

    /// Makes a story that explained another scenario as likely as if it had been expected from the start.
    pub fn favour(&mut self, favoured: Story) {
        const ODDS: f64 = 4.0;
        self.weigh(|story, prior, _| if story == favoured { ODDS / prior } else { 1.0 });
    }

    pub fn rule_out(&mut self, refuted: Story) {
        self.weigh(|story, _, _| f64::from(story != refuted));
    }

    pub fn likeliest(&self) -> (Story, f64) {
        let best = self.accounts.iter().max_by(|a, b| a.chance.total_cmp(&b.chance));
        best.map_or((Story::NoEdit, 1.0), |it| (it.story, it.chance))
    }

    /// Each edit's chance of having a part in it.
    pub fn suspicion(&self) -> Vec<f64> {
        let mut suspicion = vec![0.0; self.edits];
        for Account { story, chance, .. } in &self.accounts {
            match *story {
                Story::One(a) => suspicion[a] += chance,
                Story::Both(a, b) | Story::Either(a, b) => [a, b].into_iter().for_each(|it| suspicion[it] += chance),
                Story::Many => suspicion.iter_mut().for_each(|it| *it += chance),
                Story::NoEdit => {}
            }
        }
        suspicion
    }

    /// Of the variants that undo the most suspect edits, or all but those, the one whose play says most about the story.
    pub fn most_telling(&self) -> Undone {
        let suspicion = self.suspicion();
        let mut order: Vec<usize> = (0..self.edits).collect();
        order.sort_by(|a, b| suspicion[*b].total_cmp(&suspicion[*a]));
        self.most_telling_of([order.clone(), order.into_iter().rev().collect()])
    }

    /// The same, of the variants that undo the first so many edits of one of these orders.
    pub fn most_telling_of(&self, orders: impl IntoIterator<Item = Vec<usize>>) -> Undone {
        let entropy = |p: f64| -p * p.ln() - (1.0 - p) * (1.0 - p).ln();
        // For each story that still counts: its chance of a pass, and the doubt about that, while broken and while whole.
        let forecast = |account: &Account| {
            let rates = account.chances.iter().zip(&self.rates[usize::from(account.story == Story::NoEdit)]);
            let passes = rates.fold([0.0; 2], |sum, (chance, it)| [sum[0] + chance * it[0], sum[1] + chance * it[1]]);
            (account.story, passes.map(|pass| (pass, account.chance * entropy(pass / account.chance))))
        };
        let forecasts: Vec<_> = self.accounts.iter().filter(|it| it.chance > 1e-9).map(forecast).collect();
        let mut best = (f64::MIN, Undone::new());
        for order in orders {
            let mut place = vec![0; self.edits];
            order.iter().enumerate().for_each(|(at, edit)| place[*edit] = at);
            let mut steps = vec![(0.0, 0.0); self.edits + 1];
            for (story, [broken, whole]) in &forecasts {
                let mended = story.mended_after(&place);
                steps[0] = (steps[0].0 + broken.0, steps[0].1 + broken.1);
                steps[mended] = (steps[mended].0 + whole.0 - broken.0, steps[mended].1 + whole.1 - broken.1);
            }
            let (mut pass, mut doubt) = (0.0, 0.0);
            for (undone, step) in steps.into_iter().enumerate() {
                (pass, doubt) = (pass + step.0, doubt + step.1);
                if entropy(pass) - doubt > best.0 {
                    best = (entropy(pass) - doubt, order[..undone].to_vec());
                }
            }
        }
        best.1.sort_unstable();
        best.1
    }
}
