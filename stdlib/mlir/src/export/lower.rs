//! Primitives that a dialect has no op for, rewritten as tensor operations that it has.

use super::crop::Crop;
use super::emit::{Deferred, Emitter, Source};
use crate::arithmetic::{self as exact, Fold};
use std::slice::from_ref;
use sumac_array::{DType, Result, Scalar, View, shape};
use sumac_graph::{CastMode, Combine, Prim, Reducer, ScalarOp, Tensor, Type, for_loop, ops};

/// An overlapping write with up to this many offsets becomes as many plain ones, rather than a scatter.
const MAX_PEELED: usize = 32;

type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// The operators whose meaning is Python's, in terms of the dialects' truncating ones.
fn operator(op: &ScalarOp, dtype: DType) -> Option<Binary> {
    Some(match () {
        () if op.is(&ops::FLOOR_DIV) => exact::floor_divide,
        () if op.is(&ops::MOD) => exact::modulo,
        () if op.is(&ops::SHL) => exact::shift_left,
        () if op.is(&ops::SHR) && dtype.is_signed() => exact::shift_right_arithmetic,
        () if op.is(&ops::SHR) => exact::shift_right_logical,
        // XLA's `power` reads only the lowest six bits of an exponent, and IREE has no `math.ipowi`.
        () if op.is(&ops::POW) && dtype.is_integer() => power_by_squaring,
        () => return None,
    })
}

fn power_by_squaring(base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let lengths = shape::broadcast(base.shape(), exponent.shape())?;
    let first = [Tensor::ones(&lengths, base.dtype())?, base.clone(), exponent.clone()];
    let last = for_loop(exact::width(base.dtype()) as usize, &first, &mut |_, state| {
        let product = state[2].and(1)?.ne(0)?.select(exact::multiply(&state[0], &state[1])?, &state[0])?;
        Ok(vec![product, exact::multiply(&state[1], &state[1])?, state[2].shr(1)?])
    })?;
    Ok(last[0].clone())
}

fn small_power(base: &Tensor, exponent: i128) -> Result<Tensor> {
    match exponent {
        0 => Tensor::ones(base.shape(), base.dtype()),
        1 => Ok(base.clone()),
        _ => {
            let half = small_power(base, exponent / 2)?;
            let square = exact::multiply(&half, &half)?;
            if exponent % 2 == 1 { exact::multiply(&square, base) } else { Ok(square) }
        }
    }
}

/// `arith` leaves a float that the integer cannot hold undefined.
fn saturate(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let (low, high) = (exact::lowest(dtype), exact::highest(dtype));
    let (above, below) = (x.ge(exact::convert(&high, x.dtype())?)?, x.le(exact::convert(&low, x.dtype())?)?);
    let inside = above.or(&below)?.or(x.ne(x)?)?.select(0, x)?.cast(dtype)?;
    above.select(high, below.select(low, inside)?)
}

/// The first position of the extreme, or of a NaN.
fn arg_extreme(x: &Tensor, positions: &Tensor, reducer: Reducer, axis: usize) -> Result<Tensor> {
    let extreme = x.reduce_keeping(if reducer == Reducer::ArgMax { Reducer::Max } else { Reducer::Min }, &[axis])?;
    let hit = if x.dtype().is_float() { x.eq(extreme)?.or(x.ne(x)?)? } else { x.eq(extreme)? };
    let positions = positions.view(&View::spread(positions.shape(), x.shape(), [axis]))?;
    hit.select(positions, x.shape()[axis] as i64)?.reduce(Reducer::Min, &[axis])
}

/// A scan in log₂ n parallel steps.
fn scan_by_doubling(x: &Tensor, fold: Fold, axis: usize, reverse: bool) -> Result<Tensor> {
    let (length, mut totals) = (x.shape()[axis], x.clone());
    for reach in std::iter::successors(Some(1), |reach| Some(reach * 2)).take_while(|&reach| reach < length) {
        let combined = fold.apply(&totals.slice(axis, 0, length - reach)?, &totals.slice(axis, reach, length)?)?;
        let done = if reverse { totals.slice(axis, length - reach, length)? } else { totals.slice(axis, 0, reach)? };
        totals = Tensor::concat(&if reverse { [combined, done] } else { [done, combined] }, axis)?;
    }
    Ok(totals)
}

/// The source's index along each axis, for every element of a view, given `0..n` for each axis of the view.
fn view_indices(view: &View, iotas: &[Tensor]) -> Result<Vec<Tensor>> {
    let index = |source: usize| {
        let mut terms = view.moving().filter(|step| step.source == source).map(|step| {
            let scaled = if step.by == 1 { iotas[step.axis].clone() } else { iotas[step.axis].mul(step.by as i64)? };
            scaled.view(&View::spread(scaled.shape(), &view.shape, [step.axis]))
        });
        let start = Tensor::full(&view.shape, Scalar::I64(view.starts[source] as i64));
        let first = if view.starts[source] == 0 { terms.next().unwrap_or(start) } else { start };
        terms.try_fold(first?, |sum, term| sum.add(term?))
    };
    (0..view.starts.len()).map(index).collect()
}

fn with_iotas(values: &[Deferred], view: &View) -> Vec<Deferred> {
    values.iter().cloned().chain(view.shape.iter().map(|&length| Deferred::iota(length))).collect()
}

/// The shortest axes without which a view no longer overlaps itself, if they have few positions.
fn peeled_axes(view: &View) -> Option<Vec<usize>> {
    let mut peeled = Vec::new();
    for terms in Crop::new(view)?.terms {
        let longest = terms.iter().map(|term| term.0).max_by_key(|&axis| view.shape[axis]);
        peeled.extend(terms.iter().map(|term| term.0).filter(|&axis| Some(axis) != longest));
    }
    peeled.sort_unstable();
    peeled.dedup();
    (!peeled.is_empty() && peeled.iter().map(|&axis| view.shape[axis]).product::<usize>() <= MAX_PEELED)
        .then_some(peeled)
}

fn update_by_peeling(x: &[Tensor], view: &View, axes: &[usize], combine: Combine) -> Result<Tensor> {
    let (mut target, counts) = (x[0].clone(), axes.iter().map(|&axis| view.shape[axis]).collect::<Vec<_>>());
    let mut part =
        View::permute(&view.shape, &(0..view.shape.len()).filter(|axis| !axes.contains(axis)).collect::<Vec<_>>());
    let mut position = vec![0; axes.len()];
    loop {
        axes.iter().zip(&position).for_each(|(&axis, &at)| part.starts[axis] = at);
        target.update(&view.then(&part), &x[1].view(&part)?, combine)?;
        if !shape::advance(&mut position, &counts) {
            return Ok(target);
        }
    }
}

/// One write for each index, in order.
fn scatter_in_loop(x: &[Tensor], combine: Combine) -> Result<Tensor> {
    let item = &x[0].shape()[x.len() - 2..];
    let outer = &x[1].shape()[..x[1].rank() - item.len()];
    let count = outer.iter().product();
    let values = x[1].reshape(&[&[count], item].concat())?;
    let indices: Vec<Tensor> = x[2..].iter().map(|index| index.broadcast_to(outer)?.ravel()).collect::<Result<_>>()?;
    let last = for_loop(count, &x[..1], &mut |row, state| {
        let place: Vec<Tensor> = indices.iter().map(|index| index.gather(from_ref(row))).collect::<Result<_>>()?;
        let mut target = state[0].clone();
        target.scatter(&place, &values.gather(from_ref(row))?, combine).map(|()| vec![target])
    })?;
    Ok(last[0].clone())
}

impl Emitter {
    /// `None` if the dialect takes the primitive as it is.
    pub fn lower(&mut self, prim: &Prim, x: &[Deferred], ty: &Type) -> Result<Option<Deferred>> {
        let (linalg, dtype) = (self.is_linalg(), x[0].dtype());
        let whole_exponent = || match x[1].source {
            Source::Splat(n) if dtype.is_integer() => n.to_integer().filter(|n| *n >= 0),
            Source::Splat(n) => (2..=4).find(|&small| n == Scalar::I64(small).wrapping_cast(dtype)).map(i128::from),
            _ => None,
        };
        let lowered = match prim {
            Prim::Map(op)
                if op.is(&ops::POW)
                    && let Some(n) = whole_exponent() =>
            {
                self.lowered(&x[..1], &|x| small_power(&x[0], n)?.broadcast_to(&ty.shape))
            }
            Prim::Map(op) if op.is(&ops::ABS) && (dtype.is_unsigned() || dtype.is_bool()) => Ok(x[0].clone()),
            Prim::Map(op) if let Some(rule) = operator(op, dtype) => self.lowered(x, &|x| rule(&x[0], &x[1])),
            Prim::Cast(DType::Bool, _) => self.lowered(x, &|x| x[0].ne(0)),
            &Prim::Cast(to, mode) if dtype.is_complex() => self.lowered(x, &|x| x[0].real()?.cast_with(to, mode)),
            Prim::Cast(DType::C128, _) => self.lowered(x, &|x| x[0].complex(0.0)),
            &Prim::Cast(to, CastMode::Wrapping) if linalg && dtype.is_float() && to.is_integer() => {
                self.lowered(x, &|x| saturate(&x[0], to))
            }
            Prim::Reduce(reducer @ (Reducer::ArgMax | Reducer::ArgMin), axes) => {
                let inputs = [x[0].clone(), Deferred::iota(x[0].shape()[axes[0]])];
                self.lowered(&inputs, &|x| arg_extreme(&x[0], &x[1], *reducer, axes[0]))
            }
            &Prim::Scan { reducer, axis, reverse } if linalg && let Some(fold) = Fold::of_reducer(reducer) => {
                self.lowered(x, &|x| scan_by_doubling(&x[0], fold, axis, reverse))
            }
            Prim::Update(..) | Prim::Scatter(_) if x[1].is_empty() => Ok(x[0].clone()),
            Prim::Update(view, combine) => return self.lower_update(x, view, *combine),
            &Prim::Scatter(combine) if linalg && x[2..].iter().any(|index| !index.shape().is_empty()) => {
                self.lowered(x, &|x| scatter_in_loop(x, combine))
            }
            Prim::Scatter(combine) if linalg && let Some(fold) = Fold::of_combine(*combine) => self.lowered(x, &|x| {
                let mut target = x[0].clone();
                target.scatter(&x[2..], &fold.apply(&x[0].gather(&x[2..])?, &x[1])?, Combine::Set).map(|()| target)
            }),
            _ => return Ok(None),
        };
        lowered.map(Some)
    }

    /// Both dialects can only overwrite a strided box.
    fn lower_update(&mut self, x: &[Deferred], view: &View, combine: Combine) -> Result<Option<Deferred>> {
        let is_box = Crop::new(view).is_some_and(|crop| crop.inverse(view).is_some());
        let lowered = match Fold::of_combine(combine) {
            None if is_box => return Ok(None),
            Some(fold) if is_box => {
                let blank = matches!(x[0].source, Source::Splat(value) if value == fold.identity(value.dtype()));
                self.lowered(x, &|x| {
                    let (mut target, new) =
                        (x[0].clone(), if blank { x[1].clone() } else { fold.apply(&x[0].view(view)?, &x[1])? });
                    target.update(view, &new, Combine::Set).map(|()| target)
                })
            }
            _ if let Some(axes) = peeled_axes(view) => self.lowered(x, &|x| update_by_peeling(x, view, &axes, combine)),
            _ => self.lowered(&with_iotas(x, view), &|x| {
                // A unit axis in front gives even a scalar target something to index.
                let (mut target, first) = (x[0].expand_dims(0)?, Tensor::zeros(&view.shape, DType::I64)?);
                target.scatter(&[vec![first], view_indices(view, &x[2..])?].concat(), &x[1], combine)?;
                target.reshape(x[0].shape())
            }),
        };
        lowered.map(Some)
    }

    /// Any view at all, by the index of each element.
    pub fn view_by_gathering(&mut self, value: &Deferred) -> Result<Deferred> {
        let view = value.whole_view();
        self.lowered(&with_iotas(&[value.unviewed()], &view), &|x| x[0].gather(&view_indices(&view, &x[1..])?))
    }
}
