//! Arrays that may not have been computed yet, and the operations that build them.

use std::fmt;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};
use sumac_array::shape::{self, checked_size};
use sumac_array::{Array, DType, Result, Scalar, Shape, Step, View, bail};
use sumac_simd::fold::Folds;
use sumac_simd::{casts, tables};

use crate::eager;
use crate::func::{kind, output_dtype};
use crate::node::{Node, Op, Scalarwise, stored};
use crate::remote::{Afar, Remote};
use crate::tuning::{SMALL, UNROLLED};
use crate::{Func, Reducer, SmallReduction, funcs, plan, unchecked};

/// An array, or the pending operation that will give it. Operations on small arrays run at once.
#[derive(Clone)]
pub struct Lazy(Repr);

#[derive(Clone)]
enum Repr {
    Ready(Array),
    Node(Rc<Node>),
    Remote(Rc<Afar>),
}

/// What a conversion does with a value that the new type cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastMode {
    /// NaN or a number out of range is an error; a fraction is truncated.
    Checked,
    /// A fraction is an error too, and so is a bool made from anything but 0 or 1.
    Exact,
    /// Integers wrap, floats saturate, and NaN gives 0.
    Wrapping,
}

impl From<Array> for Lazy {
    #[inline]
    fn from(array: Array) -> Lazy {
        Lazy(Repr::Ready(array))
    }
}

impl fmt::Debug for Lazy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ready() {
            Some(array) => array.fmt(f),
            None => write!(f, "{}{}[pending]", self.dtype(), shape::format(self.shape())),
        }
    }
}

#[inline]
pub(crate) fn common_shape(operands: &[&Lazy]) -> Result<Shape> {
    let mut common = Shape::from_slice(operands.first().map_or(&[], |first| first.shape()));
    for operand in operands.iter().skip(1) {
        if !operand.shape().is_empty() && !operand.shape().iter().eq(&common) {
            common = shape::broadcast(&common, operand.shape())?;
        }
    }
    Ok(common)
}

impl Lazy {
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Repr::Ready(array) => array.shape(),
            Repr::Node(node) => &node.shape,
            Repr::Remote(afar) => &afar.shape,
        }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match &self.0 {
            Repr::Ready(array) => array.dtype(),
            Repr::Node(node) => node.dtype,
            Repr::Remote(afar) => afar.dtype,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    /// The array, if it has been computed.
    #[inline]
    pub fn ready(&self) -> Option<&Array> {
        match &self.0 {
            Repr::Ready(array) => Some(array),
            Repr::Node(node) => node.result.get(),
            Repr::Remote(afar) => afar.fetched.get(),
        }
    }

    pub fn from_remote(shape: &[usize], dtype: DType, source: impl Remote) -> Lazy {
        let afar = Afar { shape: shape.into(), dtype, source: Box::new(source), fetched: Default::default() };
        Lazy(Repr::Remote(Rc::new(afar)))
    }

    pub fn remote(&self) -> Option<&dyn Remote> {
        if let Repr::Remote(afar) = &self.0 { Some(&*afar.source) } else { None }
    }

    /// Runs what is pending. A remote array stays where it is.
    #[inline]
    pub fn compute(&self) -> Result<()> {
        self.pending().map_or(Ok(()), |node| plan::force(node).map(drop))
    }

    /// Computes the array, once for all clones.
    #[inline]
    pub fn force(&self) -> Result<Array> {
        self.array().cloned()
    }

    /// As [`Lazy::force`], but borrowing.
    #[inline]
    pub fn array(&self) -> Result<&Array> {
        match &self.0 {
            Repr::Ready(array) => Ok(array),
            Repr::Node(node) => plan::force(node),
            Repr::Remote(afar) => afar.array(),
        }
    }

    /// As [`Lazy::force`], and the array is unshared if this was.
    #[inline]
    pub fn into_array(self) -> Result<Array> {
        match self.0 {
            Repr::Ready(array) => Ok(array),
            Repr::Node(node) => plan::force(&node).cloned(),
            Repr::Remote(afar) => afar.array().cloned(),
        }
    }

    /// As [`Lazy::force`], for writing: clones of this value keep the old elements.
    #[inline]
    pub fn array_mut(&mut self) -> Result<&mut Array> {
        if !matches!(self.0, Repr::Ready(_)) {
            *self = self.force()?.into();
        }
        match &mut self.0 {
            Repr::Ready(array) => Ok(array),
            _ => unreachable!("it was just replaced"),
        }
    }

    pub(crate) fn pending(&self) -> Option<&Rc<Node>> {
        match &self.0 {
            Repr::Node(node) if node.result.get().is_none() => Some(node),
            _ => None,
        }
    }

    pub(crate) fn is_flat(&self) -> bool {
        self.ready().is_some_and(Array::is_contiguous) || self.pending().is_some_and(|node| node.is_flat)
    }

    fn defer(op: Op, shape: Shape, dtype: DType, can_fail: bool) -> Result<Lazy> {
        if checked_size(&shape)? == 0 {
            return Ok(Array::zeros(&shape, dtype)?.into());
        }
        let node = Rc::new(Node::new(op, shape, dtype)?);
        if can_fail {
            unchecked::remember(&node)?;
        }
        Ok(Lazy(Repr::Node(node)))
    }

    /// Applies `func` to each element of operands that have one dtype and broadcast together.
    pub fn map(func: &Func, operands: &[&Lazy]) -> Result<Lazy> {
        let routine = func.routine(operands.iter().map(|operand| operand.dtype()))?;
        if *func != funcs::POW
            && let Some(result) = eager::map_tiny(func, routine, operands)
        {
            return result.map(Lazy::from);
        }
        let shape = common_shape(operands)?;
        if let [left, right] = operands
            && (*func == funcs::POW || (*func == funcs::DIV && left.size() > SMALL))
            && left.shape() == &shape[..]
            && let Some(cheaper) = right.constant().and_then(|constant| left.with_constant(func, constant))
        {
            return cheaper;
        }
        Lazy::scalarwise(Scalarwise::Func(*func, routine), operands, shape, output_dtype(routine), routine.can_fail)
    }

    #[inline]
    pub(crate) fn scalarwise(
        op: Scalarwise,
        operands: &[&Lazy],
        shape: Shape,
        dtype: DType,
        can_fail: bool,
    ) -> Result<Lazy> {
        if shape.iter().product::<usize>() <= SMALL && operands.iter().all(|operand| operand.ready().is_some()) {
            return eager::map(op, operands.iter().filter_map(|operand| operand.ready()), &shape, dtype)
                .map(Lazy::from);
        }
        Lazy::defer(Op::Map(op, operands.iter().map(|&operand| operand.clone()).collect()), shape, dtype, can_fail)
    }

    fn constant(&self) -> Option<Scalar> {
        self.ready().filter(|array| stored(array) == 1)?.get_flat(0)
    }

    /// A power or a quotient by a cheaper formula that gives the same bits, if this constant has one.
    fn with_constant(&self, func: &Func, constant: Scalar) -> Option<Result<Lazy>> {
        let (dtype, value) = (self.dtype(), constant.to_f64());
        let number = |value: f64| Lazy::from(Array::scalar(Scalar::F64(value).wrapping_cast(dtype)));
        let times = |a: &Lazy, b: &Lazy| Lazy::map(&funcs::MUL, &[a, b]);
        if !dtype.is_float() {
            return (dtype.is_integer() && value == 2.0).then(|| Lazy::map(&Func(&tables::SQUARE), &[self]));
        }
        if *func == funcs::DIV {
            let is_power_of_two = value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs());
            return is_power_of_two.then(|| times(self, &number(1.0 / value)));
        }
        Some(match value {
            -2.0 => Lazy::map(&Func(&tables::INVERSE_SQUARE), &[self]),
            -1.5 => Lazy::map(&Func(&tables::INVERSE_ROOT_CUBED), &[self]),
            -0.5 => Lazy::map(&Func(&tables::INVERSE_ROOT), &[self]),
            1.5 => Lazy::map(&Func(&tables::ROOT_CUBED), &[self]),
            0.5 => Lazy::map(&Func(&tables::ROOT), &[self]),
            -1.0 => Lazy::map(&funcs::DIV, &[&number(1.0), self]),
            1.0 => Ok(self.clone()),
            2.0 => times(self, self),
            3.0 => times(self, self).and_then(|square| times(&square, self)),
            4.0 => times(self, self).and_then(|square| times(&square, &square)),
            _ => return None,
        })
    }

    /// `yes` where `condition` holds, and `no` elsewhere.
    pub fn select(condition: &Lazy, yes: &Lazy, no: &Lazy) -> Result<Lazy> {
        if !condition.dtype().is_bool() || yes.dtype() != no.dtype() {
            bail!("cannot select between {} and {} by {}", yes.dtype(), no.dtype(), condition.dtype());
        }
        let operands = [condition, yes, no];
        Lazy::scalarwise(Scalarwise::Select, &operands, common_shape(&operands)?, yes.dtype(), false)
    }

    /// Converts each element. A complex number gives a real type its real part.
    pub fn cast(&self, dtype: DType, mode: CastMode) -> Result<Lazy> {
        let from = self.dtype();
        if from == dtype {
            return Ok(self.clone());
        }
        if from.is_complex() && mode != CastMode::Wrapping && dtype.is_integer() {
            return Lazy::map(&funcs::REAL, &[self])?.cast(dtype, mode);
        }
        if mode == CastMode::Exact && from.is_float() && dtype.is_integer() {
            return Lazy::map(&Func(&casts::WHOLE), &[self])?.cast(dtype, CastMode::Checked);
        }
        let checked = match mode {
            CastMode::Exact if dtype.is_bool() => Some(&casts::TRUTH),
            CastMode::Exact | CastMode::Checked if dtype.is_integer() => {
                Some(&casts::CHECKED[dtype as usize - DType::I32 as usize])
            }
            _ => None,
        };
        let checked = checked.map(Func).filter(|func| func.output(from).is_some());
        Lazy::map(&checked.unwrap_or(Func(&casts::WRAPPING[dtype as usize])), &[self])
    }

    /// Reduces over `axes`, which are in increasing order, and drops them. `ArgMax` and `ArgMin` take one axis and give
    /// `i64`; the others keep the dtype.
    pub fn reduce(&self, reducer: Reducer, axes: &[usize]) -> Result<Lazy> {
        let (source, name) = (self.shape(), reducer.name());
        let finds_position = matches!(reducer, Reducer::ArgMax | Reducer::ArgMin);
        let in_order = axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < source.len());
        if !in_order || (finds_position && axes.len() != 1) {
            bail!("`{name}` cannot reduce axes {} of shape {}", shape::format(axes), shape::format(source));
        }
        let Some(folds) = Folds::find(reducer, kind(self.dtype())) else {
            bail!("`{name}` is not defined for {}", self.dtype());
        };
        if !reducer.has_identity() && axes.iter().any(|&axis| source[axis] == 0) {
            bail!("`{name}` of an empty array has no value: the shape is {}", shape::format(source));
        }
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let shape: Shape = (0..source.len()).filter(|axis| !axes.contains(axis)).map(|axis| source[axis]).collect();
        let dtype = if finds_position { DType::I64 } else { self.dtype() };
        if self.size() == 0 {
            let is_one = matches!(reducer, Reducer::Prod | Reducer::WrappingProd | Reducer::All);
            return Ok(Array::full(&shape, Scalar::Bool(is_one).wrapping_cast(dtype))?.into());
        }
        if let Some(array) = self.ready()
            && let Some(plan) = SmallReduction::plan(reducer, array.dtype(), source, array.strides(), axes)
        {
            return eager::reduce(array, reducer, &plan, &shape, dtype).map(Lazy::from);
        }
        if let (Reducer::Sum, &[axis], Some(node)) = (reducer, axes, self.pending())
            && dtype.is_float()
            && node.size() >= UNROLLED
            && source[axis] <= if node.is_virtual() { 8 } else { 4 }
            && unchecked::is_empty()
        {
            return self.unrolled_sum(axis);
        }
        Lazy::defer(Op::Reduce(reducer, Shape::from_slice(axes), self.clone()), shape, dtype, folds.can_fail)
    }

    /// A sum as elementwise additions, which need no accumulators and fuse with what uses them. The parts do not count
    /// as computing the whole, so an operand that can fail would be computed again to check it.
    fn unrolled_sum(&self, axis: usize) -> Result<Lazy> {
        let part = |position| self.view(&View::pick(self.shape(), axis, position));
        let add = |a: Lazy, b: Lazy| Lazy::map(&funcs::ADD, &[&a, &b]);
        let total = (1..self.shape()[axis]).try_fold(part(0)?, |total, position| add(total, part(position)?))?;
        // Every other sum starts from a positive zero.
        add(total, Array::scalar(Scalar::zero(self.dtype())).into())
    }

    /// Computes it now. If that fails, the error is the caller's to handle: no later [`crate::flush`] repeats it.
    pub fn check_now(&self) -> Result<()> {
        let node = self.pending().cloned();
        self.force().map(drop).inspect_err(|_| node.iter().for_each(|node| node.is_unchecked.set(false)))
    }

    pub fn view(&self, view: &View) -> Result<Lazy> {
        let Some(node) = self.pending() else {
            let array = self.array()?.view(view)?;
            crate::explain::note_view(view, &array);
            return Ok(array.into());
        };
        checked_size(&view.shape)?;
        view.check(&node.shape)?;
        let in_place = |places: SmallVec<[Option<usize>; 4]>| (0..).zip(places).all(|(k, at)| at.unwrap_or(k) == k);
        if view.shape == node.shape && view.as_spread(&node.shape).is_some_and(in_place) {
            return Ok(self.clone());
        }
        let composed = match &*node.op.borrow() {
            Some(Op::View(inner, base)) => Some((inner.then(view), base.clone())),
            _ => None,
        };
        match composed {
            Some((view, base)) => base.view(&view),
            None => Lazy::defer(Op::View(view.clone(), self.clone()), view.shape.clone(), node.dtype, false),
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Lazy> {
        if let Some(node) = self.pending().filter(|node| checked_size(shape).is_ok_and(|size| size == node.size())) {
            if let Some(view) = split_axes(&node.shape, shape) {
                return self.view(&view);
            }
            if node.is_flat {
                return Lazy::defer(Op::Reshape(self.clone()), Shape::from_slice(shape), node.dtype, false);
            }
        }
        Ok(self.array()?.reshape(shape)?.into())
    }

    /// `0..length`, as `i64`.
    pub fn iota(length: usize) -> Result<Lazy> {
        if length <= SMALL {
            return Ok(Array::from_fn(&[length], |k| k as i64)?.into());
        }
        Lazy::defer(Op::Iota, smallvec![length], DType::I64, false)
    }

    /// Picks along the leading axes, one per index. The `i64` indices broadcast together, and their shape takes the
    /// place of those axes. An index outside `0..length` is an error.
    pub fn gather(&self, indices: &[&Lazy]) -> Result<Lazy> {
        if indices.len() > self.shape().len() || indices.iter().any(|index| index.dtype() != DType::I64) {
            bail!("an array of rank {} takes at most that many indices, each of i64", self.shape().len());
        }
        if indices.is_empty() {
            return Ok(self.clone());
        }
        if let Some(few) = self.picked(indices)? {
            return Ok(few);
        }
        let (source, positions) = (self.array()?, common_shape(indices)?);
        let shape: Shape = positions.iter().chain(&source.shape()[indices.len()..]).copied().collect();
        let size = checked_size(&shape)?;
        if source.size() == 0 || (size <= SMALL && indices.iter().all(|index| index.ready().is_some())) {
            let indices = indices.iter().map(|index| index.force()).collect::<Result<SmallVec<[Array; 2]>>>()?;
            return eager::gather(source, &indices, &positions, &shape).map(Lazy::from);
        }
        let op = Op::Gather(source.clone(), indices.iter().map(|&index| index.clone()).collect());
        Lazy::defer(op, shape, source.dtype(), true)
    }
}

/// The view that equals a reshape which merges no axes.
fn split_axes(from: &[usize], to: &[usize]) -> Option<View> {
    let mut view = View { shape: Shape::from_slice(to), starts: smallvec![0; from.len()], steps: SmallVec::new() };
    let mut parts = to.iter().enumerate().rev();
    for (source, &length) in from.iter().enumerate().rev() {
        let mut covered = 1;
        while covered < length {
            let (axis, &part) = parts.next()?;
            view.steps.push(Step { axis, source, by: covered as isize });
            covered *= part;
        }
        if covered != length {
            return None;
        }
    }
    Some(view)
}
