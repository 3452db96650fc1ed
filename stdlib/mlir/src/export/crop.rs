//! Splits a view into what both dialects can say: a strided box, some flips, and an index map without offsets.

use sumac_array::{Step, View};

pub struct Crop {
    pub starts: Vec<usize>,
    pub lengths: Vec<usize>,
    pub strides: Vec<usize>,
    pub flipped: Vec<usize>,
    /// For each axis of the box, the view's axes that move along it, and how far. None is negative.
    pub terms: Vec<Vec<(usize, usize)>>,
}

impl Crop {
    /// `None` if some axis of the source is walked in both directions. The view must not be empty.
    pub fn new(view: &View) -> Option<Crop> {
        let mut crop = Crop { starts: vec![], lengths: vec![], strides: vec![], flipped: vec![], terms: vec![] };
        for source in 0..view.starts.len() {
            let along = |axis: usize| {
                view.moving().filter(|step| (step.axis, step.source) == (axis, source)).map(|step| step.by).sum()
            };
            let steps: Vec<(usize, isize)> =
                (0..view.shape.len()).map(|axis| (axis, along(axis))).filter(|step| step.1 != 0).collect();
            let backwards = steps.iter().filter(|step| step.1 < 0).count();
            if backwards != 0 && backwards != steps.len() {
                return None;
            }
            let span: usize = steps.iter().map(|&(axis, by)| by.unsigned_abs() * (view.shape[axis] - 1)).sum();
            let stride = if let [(_, by)] = steps[..] { by.unsigned_abs() } else { 1 };
            crop.starts.push(view.starts[source] - if backwards > 0 { span } else { 0 });
            crop.lengths.push(span / stride + 1);
            crop.strides.push(stride);
            crop.flipped.extend((backwards > 0).then_some(source));
            crop.terms.push(steps.iter().map(|&(axis, by)| (axis, by.unsigned_abs() / stride)).collect());
        }
        Some(crop)
    }

    /// The box alone, as a view of the source.
    pub fn boxed(&self) -> View {
        let steps = self.strides.iter().enumerate().map(|(axis, &by)| Step { axis, source: axis, by: by as isize });
        View { shape: self.lengths[..].into(), starts: self.starts[..].into(), steps: steps.collect() }
    }

    /// The view's axis for each axis of the box that is longer than 1, unless there is a window or a diagonal.
    pub fn places(&self) -> Option<Vec<usize>> {
        let places: Vec<usize> = self.terms.iter().flatten().map(|term| term.0).collect();
        let plain = self.terms.iter().all(|terms| terms.len() <= 1) && self.uses_each_axis_once();
        plain.then_some(places)
    }

    pub fn uses_each_axis_once(&self) -> bool {
        let axes: Vec<usize> = self.terms.iter().flatten().map(|term| term.0).collect();
        (0..axes.len()).all(|k| !axes[..k].contains(&axes[k]))
    }

    /// If the view is a rearrangement of the box: the view that puts a value of its shape back in the box's order.
    pub fn inverse(&self, view: &View) -> Option<View> {
        self.places().filter(|_| view.size() == self.lengths.iter().product())?;
        let mut inverse =
            View { shape: self.lengths[..].into(), starts: vec![0; view.shape.len()].into(), ..View::default() };
        for (axis, terms) in self.terms.iter().enumerate() {
            let Some(&(source, _)) = terms.first() else { continue };
            let flipped = self.flipped.contains(&axis);
            inverse.starts[source] = if flipped { self.lengths[axis] - 1 } else { 0 };
            inverse.steps.push(Step { axis, source, by: if flipped { -1 } else { 1 } });
        }
        Some(inverse)
    }
}
