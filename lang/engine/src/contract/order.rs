//! The order in which to contract three or more arrays.

use smallvec::SmallVec;
use sumac_array::Result;

use super::{Factor, Labels, Lengths, fused, pair};

/// Up to this many factors every order is weighed; with more, the cheapest pair goes first.
const EXHAUSTIVE: usize = 9;

pub(super) type Factors = SmallVec<[Factor; 2]>;

pub(super) fn contract_all(mut factors: Factors, wanted: &[u32], lengths: &Lengths, wrapping: bool) -> Result<Factor> {
    while factors.len() > 2 {
        let groups = Groups { factors: &factors, wanted, lengths };
        let (first, second) = if factors.len() <= EXHAUSTIVE { groups.optimal_pair() } else { groups.greedy_pair() };
        let (b, a) = (factors.remove(second), factors.remove(first));
        let is_needed =
            |label: &u32| wanted.contains(label) || factors.iter().any(|other| other.labels.contains(label));
        // The new labels take the place of the larger factor's summed ones, so that it streams through in order.
        let (large, small) = if a.array.size() >= b.array.size() { (&a, &b) } else { (&b, &a) };
        let extra = small.labels.iter().filter(|label| !large.labels.contains(label));
        let (before, after) = large.labels.split_at(large.labels.iter().rposition(|l| !is_needed(l)).unwrap_or(0));
        let needed: Labels = before.iter().chain(extra).chain(after).copied().filter(is_needed).collect();
        factors.push(pair(large, small, &needed, lengths, wrapping)?);
    }
    match &factors[..] {
        [a, b] => pair(a, b, wanted, lengths, wrapping),
        all => fused(&[&all[0]], wanted, lengths, wrapping),
    }
}

struct Groups<'a> {
    factors: &'a [Factor],
    wanted: &'a [u32],
    lengths: &'a Lengths,
}

impl Groups<'_> {
    /// The first two factors to contract, in the order of least work. Sets of factors are bit masks.
    fn optimal_pair(&self) -> (usize, usize) {
        let holders = |label| (0..self.factors.len()).filter(move |&k| self.factors[k].labels.contains(&label));
        let labels: Vec<(usize, bool, f64)> = (self.lengths.0.iter())
            .map(|&(label, length)| (holders(label).map(|k| 1 << k).sum(), self.wanted.contains(&label), length as f64))
            .collect();
        let work = |a: usize, b: usize| -> f64 {
            let survives =
                |set: usize, holders: usize, is_wanted| holders & set != 0 && (is_wanted || holders & !set != 0);
            let looped = labels
                .iter()
                .filter(|&&(holders, is_wanted, _)| survives(a, holders, is_wanted) || survives(b, holders, is_wanted));
            looped.map(|label| label.2).product()
        };
        // For each set: the least work to contract it, and the part that it is best split into.
        let mut best = vec![(0.0, 0); 1 << self.factors.len()];
        for set in (3..best.len()).filter(|set| !set.is_power_of_two()) {
            let parts = std::iter::successors(Some((set - 1) & set), |&part| (part > 0).then(|| (part - 1) & set));
            let splits = parts.take_while(|&part| part > set ^ part);
            let costs = splits.map(|part| (best[part].0 + best[set ^ part].0 + work(part, set ^ part), part));
            best[set] = costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        }
        let mut set = best.len() - 1;
        while set.count_ones() > 2 {
            set = if best[set].1.is_power_of_two() { set ^ best[set].1 } else { best[set].1 };
        }
        (set.trailing_zeros() as usize, set.ilog2() as usize)
    }

    fn greedy_pair(&self) -> (usize, usize) {
        let work = |&(first, second): &(usize, usize)| {
            let (a, b) = (&self.factors[first], &self.factors[second]);
            let extra = b.labels.iter().filter(|label| !a.labels.contains(label));
            let is_outer = extra.clone().count() == b.labels.len() && !a.labels.is_empty() && !b.labels.is_empty();
            (is_outer, extra.fold(a.array.size(), |work, &label| work.saturating_mul(self.lengths.of(label))))
        };
        let pairs = (0..self.factors.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        pairs.min_by_key(work).unwrap_or((0, 1))
    }
}
