//! Affine index maps: slices, transposes, broadcasts, flips, diagonals and windows are all one thing.

use smallvec::{SmallVec, smallvec};

use crate::{Result, Shape, Strides, bail, shape};

/// One step along the view's `axis` moves `by` elements along the source's axis `source`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub axis: usize,
    pub source: usize,
    pub by: isize,
}

/// Element `i` of the view is the source's element `starts[s] + Σ by * i[axis]` on each source axis `s`.
///
/// An axis with no step is a broadcast; a source axis with no step is fixed at its start; two steps with one `axis`
/// make a diagonal; two with one `source` make a window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub shape: Shape,
    pub starts: Shape,
    pub steps: SmallVec<[Step; 4]>,
}

impl View {
    pub fn identity(shape: &[usize]) -> View {
        View::spread(shape, shape, 0..shape.len())
    }

    /// Places the source's axes at the given axes of `shape`, and broadcasts along the rest and along unit axes.
    pub fn spread(source: &[usize], shape: &[usize], axes: impl IntoIterator<Item = usize>) -> View {
        let steps = axes.into_iter().enumerate().filter(|&(k, axis)| source[k] == shape[axis]);
        View {
            shape: Shape::from_slice(shape),
            starts: smallvec![0; source.len()],
            steps: steps.map(|(source, axis)| Step { axis, source, by: 1 }).collect(),
        }
    }

    /// NumPy's broadcast of `source` to `shape`, which must be possible.
    pub fn broadcast(source: &[usize], shape: &[usize]) -> View {
        View::spread(source, shape, shape.len() - source.len()..shape.len())
    }

    /// Axis `k` of the view is axis `order[k]` of the source.
    pub fn permute(source: &[usize], order: &[usize]) -> View {
        View {
            shape: order.iter().map(|&axis| source[axis]).collect(),
            starts: smallvec![0; source.len()],
            steps: order.iter().enumerate().map(|(axis, &source)| Step { axis, source, by: 1 }).collect(),
        }
    }

    /// `length` elements of one axis, from `start`, `by` apart.
    pub fn slice(source: &[usize], axis: usize, start: usize, length: usize, by: isize) -> View {
        let mut view = View::identity(source);
        view.shape[axis] = length;
        view.starts[axis] = start;
        view.steps[axis].by = by;
        view
    }

    /// One position of one axis, which the view lacks.
    pub fn pick(source: &[usize], axis: usize, position: usize) -> View {
        let order: Shape = (0..source.len()).filter(|&other| other != axis).collect();
        let mut view = View::permute(source, &order);
        view.starts[axis] = position;
        view
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The steps that move: those along axes longer than 1.
    pub fn moving(&self) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().filter(|step| step.by != 0 && self.shape[step.axis] != 1)
    }

    /// The lowest and highest position that the view reads on a source axis, if it is not empty.
    pub fn reach(&self, source: usize) -> (i128, i128) {
        let start = self.starts[source] as i128;
        self.steps.iter().filter(|step| step.source == source).fold((start, start), |(low, high), step| {
            let span = step.by as i128 * (self.shape[step.axis] as i128 - 1);
            (low + span.min(0), high + span.max(0))
        })
    }

    /// Whether every element of the view lies inside an array of shape `source`.
    pub fn fits(&self, source: &[usize]) -> bool {
        let inside = |(axis, &length): (usize, &usize)| {
            let (low, high) = self.reach(axis);
            low >= 0 && high < length as i128
        };
        self.starts.len() == source.len()
            && self.steps.iter().all(|step| step.axis < self.shape.len() && step.source < source.len())
            && (self.shape.contains(&0) || source.iter().enumerate().all(inside))
    }

    /// Fails unless the view [`fits`](View::fits).
    #[inline]
    pub fn check(&self, source: &[usize]) -> Result<()> {
        if !self.fits(source) {
            bail!("a view of shape {} reaches outside shape {}", shape::format(&self.shape), shape::format(source));
        }
        Ok(())
    }

    /// Whether two of its axes move along one of the source's, as in `x[i + k]`.
    pub fn is_window(&self) -> bool {
        self.moving().any(|step| self.moving().any(|other| other.source == step.source && other.axis != step.axis))
    }

    /// If the view only permutes and broadcasts `source`: for each source axis, the view's axis that it becomes
    /// (`None` for a unit axis).
    pub fn as_spread(&self, source: &[usize]) -> Option<SmallVec<[Option<usize>; 4]>> {
        let mut places: SmallVec<[Option<usize>; 4]> = smallvec![None; source.len()];
        for step in self.moving() {
            let whole = step.by == 1 && self.shape[step.axis] == source[step.source];
            if !whole || places[step.source].is_some() || places.contains(&Some(step.axis)) {
                return None;
            }
            places[step.source] = Some(step.axis);
        }
        let covered = places.iter().zip(source).all(|(place, &length)| place.is_some() || length == 1);
        (covered && self.starts.iter().all(|&start| start == 0)).then_some(places)
    }

    /// The strides and the extra offset of this view of a source with the given strides.
    #[inline]
    pub fn layout(&self, source: &[isize]) -> (Strides, isize) {
        let mut strides: Strides = smallvec![0; self.shape.len()];
        if self.shape.contains(&0) {
            return (strides, 0);
        }
        for step in self.moving() {
            strides[step.axis] += step.by * source[step.source];
        }
        (strides, self.starts.iter().zip(source).map(|(&start, &stride)| start as isize * stride).sum())
    }

    /// The one view that equals taking this view and then `next`.
    pub fn then(&self, next: &View) -> View {
        let mut view = View { shape: next.shape.clone(), starts: self.starts.clone(), steps: SmallVec::new() };
        if next.shape.contains(&0) {
            return view;
        }
        for inner in self.moving() {
            let start = &mut view.starts[inner.source];
            *start = start.wrapping_add_signed(inner.by * next.starts[inner.axis] as isize);
            for outer in next.moving().filter(|outer| outer.source == inner.axis) {
                view.steps.push(Step { axis: outer.axis, source: inner.source, by: inner.by * outer.by });
            }
        }
        view
    }

    /// The same view of every item of a stack of `length` sources.
    pub fn batched(&self, length: usize) -> View {
        let shifted = self.steps.iter().map(|step| Step { axis: step.axis + 1, source: step.source + 1, by: step.by });
        View {
            shape: [length].into_iter().chain(self.shape.iter().copied()).collect(),
            starts: [0].into_iter().chain(self.starts.iter().copied()).collect(),
            steps: [Step { axis: 0, source: 0, by: 1 }].into_iter().chain(shifted).collect(),
        }
    }
}
