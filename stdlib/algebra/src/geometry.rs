//! Norms, and the vector functions of geometry.

use sumac_array::{DType, Result, Shape, bail, shape};
use sumac_graph::{Reducer, Tensor, kept_shape};
use sumac_math::squared_size;
use sumac_runtime::{Args, Def, Host, Value};

use crate::factorise::svd;
use crate::matrix::as_column;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "norm(x, ord=none, *, axis=none, keepdims=false)",
        "The square root of the sum of squares, with no overflow on the way. For vectors, `ord` is any power, or 0 to \
         count. For matrices it is \"fro\", \"nuc\", ±1 (column sums), ±inf (row sums) or ±2 (singular values).",
        norm,
    )
    .examples(&[("norm([3, 4]) == 5", "true"), ("norm([[1, -2], [3, 4]], 1, axis=1)", "[3.0, 7.0]")]),
    Def::native(
        "cross(a, b, axisa=-1, axisb=-1, axisc=-1, *, axis=none)",
        "The cross product of vectors of length 3, along the last axis or along `axis`. A vector of length 2 lies in \
         the plane, and two of those give just the third component.",
        cross,
    )
    .examples(&[("cross([1, 0, 0], [0, 1, 0])", "[0, 0, 1]")]),
    Def::native("distance(a, b)", "The Euclidean distance between points along the last axis.", |_, args| {
        let difference = args.tensor("a")?.inexact()?.sub(args.tensor("b")?.inexact()?)?;
        Ok(euclidean(&difference, &last_axis(&difference))?.into())
    })
    .examples(&[("distance([[4, 5], [1, 3]], [1, 1])", "[5.0, 2.0]")]),
    Def::native(
        "normalize(v)",
        "Vectors along the last axis, scaled to length 1. A zero vector gives NaN.",
        |_, args| {
            let v = args.tensor("v")?.inexact()?;
            let length = euclidean(&v, &last_axis(&v))?;
            Ok(v.div(if v.rank() == 0 { length } else { as_column(&length)? })?.into())
        },
    )
    .examples(&[("normalize([3, 4])", "[0.6, 0.8]")]),
    Def::native(
        "reflect(v, n)",
        "The direction `v` after it bounces off a surface with the unit normal `n`: `v - 2 * dot(n, v) * n`, \
         along the last axis.",
        |_, args| {
            let (v, n) = (args.tensor("v")?.inexact()?, args.tensor("n")?.inexact()?);
            let products = n.conj()?.mul(&v)?;
            Ok(v.sub(products.reduce_keeping(Reducer::Sum, &last_axis(&products))?.mul(2)?.mul(n)?)?.into())
        },
    )
    .examples(&[("reflect([1, -1], [0, 1])", "[1.0, 1.0]")]),
];

/// None for a scalar, which counts as a vector of one element.
fn last_axis(x: &Tensor) -> Shape {
    x.rank().checked_sub(1).into_iter().collect()
}

/// Which norm.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Frobenius,
    Nuclear,
    Power(f64),
}

impl Order {
    pub fn read(args: &Args, name: &str) -> Result<Option<Order>> {
        args.optional(name, |args, name| match args.value(name).as_text() {
            Some(_) => Ok([Order::Frobenius, Order::Nuclear][args.choice(name, &["fro", "nuc"])?]),
            None => args.float(name).map(Order::Power),
        })
    }
}

/// The largest or smallest of `sizes`; the largest of none is zero.
fn extreme(sizes: &Tensor, axes: &[usize], largest: bool) -> Result<Tensor> {
    match largest {
        true if sizes.size() == 0 => sizes.sum(axes),
        true => sizes.reduce(Reducer::Max, axes),
        false => sizes.reduce(Reducer::Min, axes),
    }
}

/// `f(x)`, but where `x` is zero, with value and slope zero and no second derivative.
fn unless_zero(x: &Tensor, f: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let zero = x.eq(0)?;
    zero.select(x.abs()?, f(&zero.select(1, x)?)?)
}

fn sum_of_squares(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    squared_size(x)?.sum(axes)
}

fn euclidean(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    // Between `1 / safe` and `safe`, squares neither overflow nor lose digits; `shift` brings anything else there.
    let (safe, shift) = if x.dtype() == DType::F32 { (1e12, 2f64.powi(85)) } else { (1e140, 2f64.powi(600)) };
    let scaled = || {
        let largest = extreme(&x.stop_gradient().abs()?, axes, true)?;
        let scale = largest
            .gt(safe)?
            .select(1.0 / shift, largest.lt(1.0 / safe)?.select(shift, 1.0)?)?
            .cast(largest.dtype())?;
        let total = sum_of_squares(&x.mul(scale.reshape(&kept_shape(x.shape(), axes))?)?, axes)?;
        total.length()?.div(scale)?.with_square(|| sum_of_squares(x, axes))
    };
    if !x.can_branch() {
        return scaled();
    }
    let total = sum_of_squares(x, axes)?.computed()?;
    total.if_within(1.0 / (safe * safe), &|| total.sqrt(), &scaled)
}

fn vector_norm(x: &Tensor, axis: usize, power: f64) -> Result<Tensor> {
    let (sizes, axes) = (x.abs()?, &[axis]);
    match power {
        0.0 => sizes.ne(0)?.cast(sizes.dtype())?.sum(axes),
        1.0 => sizes.sum(axes),
        2.0 => euclidean(x, axes),
        _ if power.is_infinite() => extreme(&sizes, axes, power > 0.0),
        _ if power.is_nan() => bail!("the order of a norm cannot be NaN"),
        _ => {
            // Dividing by the dominant size keeps every power within one.
            let dominant = extreme(&sizes.stop_gradient(), axes, power > 0.0)?;
            let scale = dominant.gt(0)?.and(dominant.lt(f64::INFINITY)?)?.select(&dominant, 1)?;
            let ratios = sizes.div(scale.reshape(&kept_shape(x.shape(), axes))?)?;
            let powers = if power > 0.0 { unless_zero(&ratios, |x| x.pow(power))? } else { ratios.pow(power)? };
            let total = powers.sum(axes)?;
            if power > 0.0 { unless_zero(&total, |x| x.pow(1.0 / power))? } else { total.pow(1.0 / power)? }.mul(scale)
        }
    }
}

/// The norm of each matrix in the last two axes.
pub(crate) fn matrix_norm(x: &Tensor, order: Order) -> Result<Tensor> {
    let (rows, columns) = (x.rank() - 2, x.rank() - 1);
    match order {
        Order::Frobenius => euclidean(x, &[rows, columns]),
        Order::Nuclear => svd::values("norm", x)?.sum(&[rows]),
        Order::Power(p) if p.abs() == 2.0 => extreme(&svd::values("norm", x)?, &[rows], p > 0.0),
        Order::Power(p) if p.abs() == 1.0 => extreme(&x.abs()?.sum(&[rows])?, &[rows], p > 0.0),
        Order::Power(p) if p.is_infinite() => extreme(&x.abs()?.sum(&[columns])?, &[rows], p > 0.0),
        Order::Power(p) => bail!("there is no matrix norm of order {p}";
            "the orders are \"fro\", \"nuc\", ±1, ±2 and ±inf; for a vector norm, pass `ravel(x)` or one `axis=`"),
    }
}

fn norm(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let x = args.tensor("x")?.inexact()?;
    let axes = args.axes("axis", x.rank())?;
    let result = match (Order::read(args, "ord")?, axes.as_slice()) {
        (None, _) => euclidean(&x, &axes)?,
        (Some(Order::Power(power)), &[axis]) => vector_norm(&x, axis, power)?,
        (Some(order), &[_, _]) => {
            let others = (0..x.rank()).filter(|axis| !axes.contains(axis));
            matrix_norm(&x.permute(&others.chain(axes.iter().copied()).collect::<Shape>())?, order)?
        }
        (Some(_), &[_]) => bail!("\"fro\" and \"nuc\" are norms of matrices, not of vectors"; "leave out `ord`"),
        (Some(_), _) => {
            bail!("`norm` with `ord` works on one axis or two, but the shape is {}", shape::format(x.shape());
            "choose them with `axis=`, or pass `ravel(x)`")
        }
    };
    Ok(if args.flag("keepdims")? { result.reshape(&kept_shape(x.shape(), &axes))? } else { result }.into())
}

fn cross(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let axis_name = |own| if args.is_none("axis") { own } else { "axis" };
    let components = |name, own| -> Result<Vec<Tensor>> {
        let x = args.tensor(name)?;
        let axis = args.axis(axis_name(own), x.rank())?;
        if !(2..=3).contains(&x.shape()[axis]) {
            bail!("`cross` needs vectors of length 2 or 3, but `{name}` has shape {}", shape::format(x.shape()));
        }
        (0..x.shape()[axis]).map(|at| x.pick(axis, at)).collect()
    };
    let (a, b) = (components("a", "axisa")?, components("b", "axisb")?);
    let product = |i: usize, j: usize| a.get(i).zip(b.get(j)).map_or(Ok(0.into()), |(a, b)| a.mul(b));
    let minor = |i: usize, j: usize| product(i, j)?.sub(product(j, i)?);
    if a.len() == 2 && b.len() == 2 {
        return Ok(minor(0, 1)?.into());
    }
    let parts = [minor(1, 2)?, minor(2, 0)?, minor(0, 1)?];
    Ok(Tensor::stack(&parts, args.axis(axis_name("axisc"), parts[0].rank() + 1)?)?.into())
}
