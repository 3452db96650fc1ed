//! NumPy's indexing, and the subscripts of index notation.

use sumac_array::{Array, DType, Result, Shape, Step, View, bail, error, shape};
use sumac_engine::Reducer;

use crate::dispatch::guard::{checked_in_branch, guarded_by, is_guarded};
use crate::{Axis, Prim, ScalarOp, Tensor, ops};

/// One item between the brackets.
#[derive(Clone, Debug)]
pub enum Index {
    /// Negatives count from the end.
    At(i64),
    Slice {
        start: Option<i64>,
        stop: Option<i64>,
        step: Option<i64>,
    },
    NewAxis,
    Ellipsis,
    /// Integers, with negatives from the end, or a mask.
    Array(Tensor),
    /// Integers that depend on an index, and so never wrap.
    Strict(Tensor),
    /// An affine function of indices. It never wraps, and costs no copy.
    Affine(Affine),
}

impl Index {
    /// `:`
    pub const ALL: Index = Index::Slice { start: None, stop: None, step: None };

    /// How many of the array's axes it takes.
    pub fn width(&self) -> usize {
        match self {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Array(mask) | Index::Strict(mask) if mask.dtype().is_bool() => mask.rank(),
            _ => 1,
        }
    }
}

/// `offset + Σ coefficient * index`.
#[derive(Clone, Debug, Default)]
pub struct Affine {
    pub offset: i64,
    pub terms: Vec<(Axis, i64)>,
}

impl Affine {
    /// Its first, lowest and highest values; `None` if an index has no values.
    fn reach(&self) -> Option<[i128; 3]> {
        self.terms.iter().try_fold([i128::from(self.offset); 3], |[first, low, high], &(axis, by)| {
            let start = i128::from(by) * i128::from(axis.start);
            let span = i128::from(by) * axis.length.checked_sub(1)? as i128;
            let moved = |value: i128, more: i128| value.saturating_add(start).saturating_add(more);
            Some([moved(first, 0), moved(low, span.min(0)), moved(high, span.max(0))])
        })
    }

    pub fn value(&self) -> Result<Tensor> {
        let term = |sum: Tensor, &(axis, by): &(Axis, i64)| {
            let scaled =
                if by == 1 { axis.index()? } else { Tensor::map(&ops::WRAPPING_MUL, &[&axis.index()?, &by.into()])? };
            Tensor::map(&ops::WRAPPING_ADD, &[&sum, &scaled])
        };
        self.terms.iter().try_fold(self.offset.into(), term)
    }
}

/// What a list of indices selects.
#[derive(Default)]
pub(crate) struct Selection {
    /// The effect of slices, single positions and new axes. Axes that take index arrays stay at their start.
    pub view: View,
    /// (index, source axis, coefficient) for the affine subscripts.
    windows: Vec<(Axis, usize, isize)>,
    /// (source axis, positions in range) for the index arrays.
    pub arrays: Vec<(usize, Tensor)>,
    /// Where the index arrays' axes go among the view's.
    pub place: usize,
}

pub(crate) fn out_of_range(index: impl std::fmt::Display, length: usize) -> sumac_array::Error {
    error!("index {index} is out of range for an axis of length {length}")
}

/// Python's slice rules: (start, length, step).
fn resolve_slice(
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
    length: usize,
) -> Result<(usize, usize, isize)> {
    let (step, length) = (i128::from(step.unwrap_or(1)), length as i128);
    if step == 0 {
        bail!("a slice's step cannot be zero");
    }
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let bound = |given: i64| (i128::from(given) + if given < 0 { length } else { 0 }).clamp(low, high);
    let start = start.map_or(if step > 0 { low } else { high }, bound);
    let stop = stop.map_or(if step > 0 { high } else { low }, bound);
    let count = ((stop - start + step - step.signum()) / step).max(0);
    Ok((if count == 0 { 0 } else { start as usize }, count as usize, if count > 1 { step as isize } else { 1 }))
}

/// Integer `positions` as `i64` in `0..length`, by `check`.
fn checked_positions(check: &'static ScalarOp, positions: &Tensor, length: usize) -> Result<Tensor> {
    if !positions.dtype().is_integer() && positions.size() > 0 {
        bail!("an index must be an integer or a mask of bools, not {}", positions.dtype();
            "use `//` to divide integers, or convert with `i64(…)`");
    }
    let positions = guarded_by(&positions.cast(DType::I64)?, 0)?;
    checked_in_branch(crate::dispatch::bind::bind(&Prim::Map(check), &[&positions, &Tensor::from(length as i64)]))
}

impl Selection {
    pub fn new(shape: &[usize], indices: &[Index], allow_windows: bool) -> Result<Selection> {
        let taken: usize = indices.iter().map(Index::width).sum();
        if taken > shape.len() {
            bail!("too many indices: {taken} for an array of shape {}", shape::format(shape));
        }
        if indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count() > 1 {
            bail!("`...` may appear only once among the indices");
        }
        let mut selection = Selection::default();
        selection.view.starts.resize(shape.len(), 0);
        // In NumPy, single positions count as index arrays in deciding whether those all stand together.
        let (mut source, mut runs, mut in_run) = (0, 0, false);
        for index in indices {
            let advanced = !matches!(index, Index::Slice { .. } | Index::NewAxis | Index::Ellipsis);
            if advanced && !in_run {
                runs += 1;
                selection.place = if runs == 1 { selection.view.shape.len() } else { 0 };
            }
            in_run = advanced;
            if let Index::Ellipsis = index {
                (source..source + shape.len() - taken).for_each(|axis| selection.keep(axis, (0, shape[axis], 1)));
                source += shape.len() - taken;
            }
            selection.add(index, shape, source, allow_windows)?;
            source += index.width();
        }
        (source..shape.len()).for_each(|axis| selection.keep(axis, (0, shape[axis], 1)));
        Ok(selection)
    }

    fn keep(&mut self, source: usize, (start, length, by): (usize, usize, isize)) {
        self.view.starts[source] = start;
        self.view.steps.push(Step { axis: self.view.shape.len(), source, by });
        self.view.shape.push(length);
    }

    fn add(&mut self, index: &Index, shape: &[usize], source: usize, allow_windows: bool) -> Result<()> {
        let length = shape.get(source).copied().unwrap_or(0);
        match index {
            Index::Ellipsis => {}
            Index::NewAxis => self.view.shape.push(1),
            Index::Slice { start, stop, step } => self.keep(source, resolve_slice(*start, *stop, *step, length)?),
            &Index::At(at) => {
                let position = if at < 0 { at + length as i64 } else { at };
                let inside = usize::try_from(position).ok().filter(|&position| position < length);
                self.view.starts[source] = inside.ok_or_else(|| out_of_range(at, length))?;
            }
            Index::Array(mask) | Index::Strict(mask) if mask.dtype().is_bool() => {
                check_mask(mask, &shape[source..source + mask.rank()])?;
                if mask.rank() == 0 {
                    self.view.shape.push(usize::from(mask.item()?.is_true()));
                }
                self.arrays.extend((source..).zip(mask.nonzero()?));
            }
            Index::Array(positions) | Index::Strict(positions) => {
                let check = if matches!(index, Index::Array(_)) { &ops::INDEX_WRAP } else { &ops::INDEX };
                let positions = checked_positions(check, positions, length)?;
                match positions.known_scalar().and_then(|position| position.to_integer()) {
                    Some(position) => self.view.starts[source] = position as usize,
                    None => self.arrays.push((source, positions)),
                }
            }
            Index::Affine(affine) => {
                let [first, low, high] = affine.reach().unwrap_or([0, 0, -1]);
                let inside = low >= 0 && high < length as i128;
                if !inside && !is_guarded() {
                    return Err(out_of_range(if low < 0 { low } else { high }, length).with_hint(
                        "a subscript that depends on an index never wraps: give the index a range (`i in 1..n`), \
                         guard it with `if`, or wrap it with `%`",
                    ));
                }
                let moving = affine.terms.iter().filter(|term| term.0.level != 0);
                if inside && (allow_windows || moving.clone().count() == 0) {
                    self.view.starts[source] = first as usize;
                    self.windows.extend(moving.map(|&(axis, by)| (axis, source, by as isize)));
                } else {
                    self.arrays.push((source, checked_positions(&ops::INDEX, &affine.value()?, length)?));
                }
            }
        }
        Ok(())
    }

    fn read(self, tensor: &Tensor) -> Result<Tensor> {
        if self.windows.is_empty() && self.arrays.is_empty() {
            return tensor.view(&self.view);
        }
        let mut axes: Vec<Axis> = self.windows.iter().map(|window| window.0).collect();
        axes.sort_by_key(|axis| axis.level);
        axes.dedup();
        // One view puts the indices' axes first, then those to gather along, then the rest.
        let mut view = View { starts: self.view.starts, ..View::default() };
        for (position, axis) in axes.iter().enumerate() {
            view.shape.push(axis.length);
            let own = self.windows.iter().filter(|window| window.0 == *axis);
            view.steps.extend(own.map(|&(_, source, by)| Step { axis: position, source, by }));
        }
        for &(source, _) in &self.arrays {
            view.steps.push(Step { axis: view.shape.len(), source, by: 1 });
            view.shape.push(tensor.shape()[source]);
        }
        let leading = view.shape.len();
        view.steps.extend(self.view.steps.iter().map(|step| Step { axis: step.axis + leading, ..*step }));
        view.shape.extend_from_slice(&self.view.shape);
        let item = axes.iter().try_fold(tensor.view_unchecked(view)?, |stack, axis| axis.item_of(&stack))?;
        let gathered = item.gather(&self.arrays.into_iter().map(|array| array.1).collect::<Vec<_>>())?;
        shape::check_rank(gathered.rank())?;
        let added = gathered.rank() - self.view.shape.len();
        let order: Shape =
            (added..added + self.place).chain(0..added).chain(added + self.place..gathered.rank()).collect();
        Ok(gathered.permute(&order)?.made_of([tensor]))
    }
}

pub(crate) fn check_mask(mask: &Tensor, axes: &[usize]) -> Result<()> {
    if mask.shape() != axes {
        bail!(
            "a mask of shape {} does not match the axes it indexes, {}",
            shape::format(mask.shape()),
            shape::format(axes)
        );
    }
    Ok(())
}

impl Tensor {
    /// `self[indices]`.
    pub fn get(&self, indices: &[Index]) -> Result<Tensor> {
        Selection::new(self.shape(), indices, true)?.read(self)
    }

    /// The positions of the elements that are not zero, one vector per axis.
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        let mask = Tensor::from(self.cast(DType::Bool)?.array()?);
        let count = mask.reduce_all(Reducer::Sum)?.item()?.to_integer().unwrap_or(0) as usize;
        let mut flat = Array::zeros(&[count + 1], DType::I64)?;
        let (slots, mut filled) = (flat.values_mut::<i64>()?, 0);
        // Writing every position, and moving on only after a true one, spares a branch that cannot be predicted.
        for (position, &keep) in mask.array()?.values::<bool>()?.iter().enumerate() {
            slots[filled] = position as i64;
            filled += usize::from(keep);
        }
        let mut rest = Tensor::from(flat).slice(0, 0, count)?;
        let mut positions = Vec::new();
        for (axis, &length) in self.shape().iter().enumerate().rev() {
            let length = length.max(1) as i64;
            positions.insert(0, if axis == 0 { rest.clone() } else { rest.modulo(length)? });
            if axis > 0 {
                rest = rest.floor_div(length)?;
            }
        }
        Ok(positions)
    }
}
