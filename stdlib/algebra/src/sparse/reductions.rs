//! Reductions. Each runs the dense function on the entries and one of the absent zeros, so the two agree.

use sumac_array::{Result, Shape};
use sumac_graph::{Reducer, Tensor, kept_shape};
use sumac_math::squared_size;
use sumac_runtime::{Args, Host, Sparse, Value};
use sumac_sparse::Lanes;

use super::dense_body;
use crate::geometry::Order;
use crate::matrix::as_column;

/// A reduction of a sparse matrix that is not empty, along one axis or both.
struct Reduction {
    matrix: Sparse,
    axes: Shape,
    keeps_axes: bool,
    /// Whether a result that is a float is weak.
    is_weak: bool,
}

impl Reduction {
    fn read(args: &Args) -> Result<Option<Reduction>> {
        let Some(matrix) = args.value(0).as_sparse().filter(|matrix| matrix.size() > 0) else { return Ok(None) };
        let (axes, keeps_axes) = (args.axes("axis", 2)?, args.flag("keepdims")?);
        let is_plain = !axes.is_empty() && args.rest().is_empty();
        let is_weak = Tensor::from(0.0).made_of([matrix.values()]).is_weak() && !has(args, "dtype");
        Ok(is_plain.then(|| Reduction { matrix: matrix.clone(), axes, keeps_axes, is_weak }))
    }

    fn axis(&self) -> Option<usize> {
        (self.axes.len() == 1).then(|| self.axes[0])
    }

    /// The result, from a vector with an item for each lane.
    fn finish(&self, lanes: Tensor) -> Result<Option<Value>> {
        let lanes = if self.is_weak && lanes.dtype().is_inexact() { lanes.weak() } else { lanes };
        Ok(Some(Value::from(match self.axis() {
            _ if self.keeps_axes => lanes.reshape(&kept_shape(self.matrix.shape(), &self.axes))?,
            Some(_) => lanes,
            None => lanes.reshape(&[])?,
        })))
    }

    fn by_lanes(&self, reduce: &mut dyn FnMut(Lanes) -> Result<Tensor>) -> Result<Option<Value>> {
        self.finish(self.matrix.reduce_lanes(self.axis(), reduce)?)
    }

    /// By a function of rows that does not care how many zeros there are, or where.
    fn by_values(&self, reduce: &mut dyn FnMut(Tensor) -> Result<Tensor>) -> Result<Option<Value>> {
        if self.axis().is_some() {
            return self.by_lanes(&mut |lanes| reduce(lanes.values));
        }
        let values = self.matrix.values();
        let zero = Tensor::zeros(&[usize::from(values.size() < self.matrix.size())], values.dtype())?;
        self.finish(reduce(Tensor::concat(&[values.clone(), zero], 0)?.expand_dims(0)?)?)
    }

    /// The sums of a matrix of floats.
    fn sums(&self, matrix: &Sparse) -> Result<Tensor> {
        let ones = |axis: usize| Tensor::ones(&[matrix.shape()[axis]], matrix.dtype());
        match self.axis() {
            Some(0) => matrix.times_on_left(&ones(0)?),
            Some(_) => matrix.times(&ones(1)?),
            None => matrix.values().sum(&[0]),
        }
    }
}

/// The function itself, along each row of a dense matrix.
fn along_rows(host: &mut dyn Host, args: &mut Args, rows: Tensor) -> Result<Tensor> {
    let place = |name| args.signature().position(name).unwrap_or_default();
    let changes = vec![(0, rows.into()), (place("axis"), Value::length(1)), (place("keepdims"), false.into())];
    dense_body(host, args, changes)?.into_tensor()
}

/// Whether the function has this option, and it was given a value.
fn has(args: &Args, option: &str) -> bool {
    args.signature().position(option).is_some_and(|at| !args.is_none(at))
}

pub(super) fn plain(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)? else { return Ok(None) };
    let is_wide = reduction.matrix.dtype().is_inexact() && reduction.matrix.dtype().size() > 4;
    if args.name() == "sum" && is_wide && !has(args, "dtype") && !has(args, "initial") {
        return reduction.finish(reduction.sums(&reduction.matrix)?);
    }
    reduction.by_values(&mut |rows| along_rows(host, args, rows))
}

pub(super) fn position(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)? else { return Ok(None) };
    reduction.by_lanes(&mut |Lanes { values, places, .. }| {
        places.gather(&[Tensor::iota(places.shape()[0])?, along_rows(host, args, values)?])
    })
}

/// The matrix in `f64` or `c128`, and the dtype of a statistic of it.
fn widened(args: &Args, matrix: &Sparse) -> Result<(Sparse, sumac_array::DType)> {
    let dtype = args.optional("dtype", Args::dtype)?.unwrap_or(matrix.dtype().inexact());
    Ok((matrix.cast(matrix.dtype().promote(sumac_array::DType::F64))?, dtype))
}

pub(super) fn mean(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)? else { return Ok(None) };
    let (matrix, dtype) = widened(args, &reduction.matrix)?;
    let count: usize = reduction.axes.iter().map(|&axis| matrix.shape()[axis]).product();
    if dtype.is_inexact() {
        reduction.finish(reduction.sums(&matrix)?.div(count as f64)?.cast(dtype)?)
    } else {
        Ok(None)
    }
}

/// A mean, variance or standard deviation, in which the one zero counts for all.
pub(super) fn moment(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(mut reduction) = Reduction::read(args)? else { return Ok(None) };
    let (name, dtype);
    ((reduction.matrix, dtype), name) = (widened(args, &reduction.matrix)?, args.name());
    if !dtype.is_inexact() {
        return Ok(None);
    }
    reduction.by_lanes(&mut |Lanes { mut values, mut counts, .. }| {
        if name.starts_with("nan") {
            let is_number = values.eq(&values)?;
            (values, counts) = (is_number.select(&values, 0)?, is_number.select(&counts, 0)?);
        }
        let count = counts.reduce_keeping(Reducer::Sum, &[1])?;
        let mean = values.reduce_keeping(Reducer::Sum, &[1])?.div(&count)?;
        if name == "nanmean" {
            return mean.ravel()?.cast(dtype);
        }
        let freedom = count.ravel()?.sub(args.tensor("ddof")?)?.maximum(0)?;
        let variance = squared_size(&values.sub(mean)?)?.mul(counts)?.sum(&[1])?.div(freedom)?;
        if name.ends_with("std") { variance.sqrt()? } else { variance }.cast(dtype.real())
    })
}

/// The median of a lane is that of its two middle elements.
pub(super) fn median(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)? else { return Ok(None) };
    let Some(median) = host.library().function("median").cloned() else { return Ok(None) };
    reduction.by_lanes(&mut |Lanes { values, counts, .. }| {
        let (lanes, last) = (as_column(&Tensor::iota(values.shape()[0])?)?, values.shape()[1] - 1);
        let order = [lanes.clone(), host.call_library("argsort", vec![values.clone().into()])?.into_tensor()?];
        let (sorted, counts) = (values.gather(&order)?, counts.gather(&order)?);
        let counts = sorted.eq(&sorted)?.select(counts, 0)?;
        let (reach, total) = (counts.scan(Reducer::Sum, 1, false)?, counts.reduce_keeping(Reducer::Sum, &[1])?);
        let place =
            |rank: Tensor| reach.le(rank.floor_div(2)?)?.reduce_keeping(Reducer::Sum, &[1])?.minimum(last as i64);
        let mut middle = sorted.gather(&[lanes, Tensor::concat(&[place(total.sub(1)?)?, place(total)?], 1)?])?;
        if args.name() == "median" {
            // Any NaN has been sorted to the end.
            let end = sorted.slice(1, last, last + 1)?;
            middle = end.eq(&end)?.select(middle, end)?;
        }
        host.call_named(&median, vec![middle.into(), Value::length(1)], &["axis".into()])?.into_tensor()
    })
}

pub(super) fn logsumexp(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)?.filter(|_| !has(args, "b")) else { return Ok(None) };
    reduction.by_lanes(&mut |Lanes { values, counts, .. }| {
        along_rows(host, args, values.add(counts.log()?.cast(values.dtype().inexact())?)?)
    })
}

pub(super) fn norm(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(reduction) = Reduction::read(args)? else { return Ok(None) };
    let matrix = reduction.matrix.cast(reduction.matrix.dtype().inexact())?;
    match (Order::read(args, "ord")?, &reduction.axes[..]) {
        (None, _) | (Some(Order::Power(_)), [_]) => reduction.by_values(&mut |rows| along_rows(host, args, rows)),
        (Some(Order::Frobenius), [_, _]) => {
            reduction.finish(host.call_library("norm", vec![matrix.values().clone().into()])?.into_tensor()?)
        }
        (Some(Order::Power(p)), &[down, across]) if p.abs() == 1.0 || p.is_infinite() => {
            let summed = Reduction {
                matrix: matrix.clone(),
                axes: [if p.is_infinite() { across } else { down }][..].into(),
                ..reduction
            };
            let sums = summed.sums(&matrix.with_values(matrix.values().abs()?)?)?;
            reduction.finish(sums.reduce_all(if p > 0.0 { Reducer::Max } else { Reducer::Min })?)
        }
        (Some(Order::Power(2.0)), [_, _]) => {
            let parts = host.call_library("svds", vec![matrix.clone().into(), Value::length(1)])?;
            reduction.finish(parts.item_at(1)?.into_tensor()?.cast(matrix.dtype().real())?)
        }
        _ => Ok(None),
    }
}
