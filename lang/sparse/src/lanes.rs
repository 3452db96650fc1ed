//! A sparse matrix as a few small dense ones that have the same reductions.
//!
//! A lane is a row, a column or the whole matrix. All its absent zeros are stood in for by the first of them, and
//! lanes of one length then make a dense matrix. So any reduction of dense arrays reduces a sparse one.

use std::collections::BTreeMap;

use sumac_array::{Array, Result, memory};
use sumac_graph::Tensor;

use crate::Sparse;
use crate::moves::{ABSENT, Moves};

/// Lanes of one length, as the rows of dense matrices.
pub struct Lanes {
    pub values: Tensor,
    /// How many elements each value stands for, as `i64`.
    pub counts: Tensor,
    /// Where in its lane each value is, as `i64`.
    pub places: Tensor,
}

#[derive(Default)]
struct Group {
    lanes: Vec<usize>,
    from: Vec<u32>,
    counts: Vec<i64>,
    places: Vec<i64>,
}

impl Group {
    /// Adds a lane of `length`, whose entries begin at `start` and are at these places.
    fn add(&mut self, lane: usize, length: usize, start: usize, places: &[usize]) {
        let gap = (0..places.len()).find(|&k| places[k] != k).unwrap_or(places.len());
        let mut push = |from: u32, count: usize, place: usize| {
            self.from.push(from);
            self.counts.push(count as i64);
            self.places.push(place as i64);
        };
        (0..gap).for_each(|k| push((start + k) as u32, 1, places[k]));
        if places.len() < length {
            push(ABSENT, length - places.len(), gap);
        }
        (gap..places.len()).for_each(|k| push((start + k) as u32, 1, places[k]));
        self.lanes.push(lane);
    }
}

impl Sparse {
    /// Reduces along `axis`, or with none the whole matrix, to a vector with an item for each lane. `reduce` gives
    /// an item for each row of what it gets. The matrix must not be empty.
    pub fn reduce_lanes(&self, axis: Option<usize>, reduce: &mut dyn FnMut(Lanes) -> Result<Tensor>) -> Result<Tensor> {
        if axis == Some(0) {
            return self.transpose()?.reduce_lanes(Some(1), reduce);
        }
        let (pattern, &[height, width]) = (&self.pattern, self.shape());
        memory::check((pattern.len() + height) * 48)?;
        let mut groups: BTreeMap<usize, Group> = BTreeMap::new();
        let mut add = |lane, length: usize, start, places: &[usize]| {
            groups.entry(length.min(places.len() + 1)).or_default().add(lane, length, start, places);
        };
        if axis.is_none() {
            add(0, self.size(), 0, &pattern.entries().map(|(row, column)| row * width + column).collect::<Vec<_>>());
        } else {
            let mut places = Vec::new();
            for row in 0..height {
                places.clear();
                places.extend(pattern.row(row).iter().map(|&column| column as usize));
                add(row, width, pattern.span(row).start, &places);
            }
        }
        let (mut results, mut order, mut done) = (Vec::new(), vec![0; if axis.is_none() { 1 } else { height }], 0);
        for (length, Group { lanes, from, counts, places }) in groups {
            let shape = [lanes.len(), length];
            results.push(reduce(Lanes {
                values: Moves::picking(from, pattern.len()).apply(&self.values)?.reshape(&shape)?,
                counts: Array::from_slice(&shape, &counts)?.into(),
                places: Array::from_slice(&shape, &places)?.into(),
            })?);
            lanes.iter().zip(done..).for_each(|(&lane, at)| order[lane] = at);
            done += lanes.len() as u32;
        }
        Moves::picking(order, done as usize).apply(&Tensor::concat(&results, 0)?)
    }
}
