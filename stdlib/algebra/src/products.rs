//! Products of vectors, matrices and tensors.

use sumac_array::{Result, Shape, bail, interrupt, shape};
use sumac_graph::Tensor;
use sumac_math::diagonal;
use sumac_runtime::{Args, Def, Host, Value};

use crate::factorise::systems::inv;
use crate::matrix::{Matrices, as_column, identity, restack, square};

pub(crate) const DEFS: &[Def] = &[
    Def::native("matmul(a, b)", "The matrix product, `a @ b`. Axes before the last two broadcast.", |_, args| {
        Ok(args.tensor(0)?.matmul(&args.tensor(1)?)?.into())
    })
    .examples(&[("matmul([[1, 2], [3, 4]], [1, 1])", "[3, 7]")]),
    Def::native(
        "dot(a, b)",
        "The sum of products over the last axis of `a` and the second to last (or only) axis of `b`. \
         Nothing is conjugated.",
        |_, args| {
            let (a, b) = (args.tensor(0)?, args.tensor(1)?);
            Ok(match (a.rank(), b.rank()) {
                (0, _) | (_, 0) => a.mul(b)?,
                (1 | 2, 1 | 2) if a.shape().last() == b.shape().first() => a.matmul(&b)?,
                (left, right) => general("dot", &a, &b, [&[left - 1], &[right.saturating_sub(2)]], [&[], &[]])?,
            }
            .into())
        },
    )
    .examples(&[("dot([1, 2, 3], [4, 5, 6])", "32")]),
    Def::native("outer(a, b)", "The matrix of every product `a[i] * b[j]`. Both are flattened first.", |_, args| {
        Ok(as_column(&args.tensor("a")?.ravel()?)?.mul(args.tensor("b")?.ravel()?)?.into())
    })
    .examples(&[("outer([1, 2], [3, 4, 5])[1]", "[6, 8, 10]")]),
    Def::native("kron(a, b)", "The Kronecker product: a copy of `b` times each element of `a`.", kron)
        .examples(&[("kron([1, 10], [1, 2, 3])", "[1, 2, 3, 10, 20, 30]")]),
    Def::native(
        "trace(a, offset=0, axis1=0, axis2=1, *, dtype=none)",
        "The sum of a diagonal of the first two axes, or of the two given. A positive `offset` is above the main one.",
        trace,
    )
    .examples(&[("trace([[1, 2], [3, 4]])", "5")]),
    Def::native(
        "tensordot(a, b, [axes]=2)",
        "The sum of products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes.",
        tensordot,
    )
    .examples(&[("tensordot([[1, 2], [3, 4]], [[1, 0], [0, 1]])", "5")]),
    Def::native(
        "dot_general(a, b, [contract]=none, [batch]=none)",
        "XLA's product. `contract` pairs the axes to sum over, `((1,), (0,))` by default, and `batch` those to keep \
         together. The result has the batch axes, then the other axes of `a`, then those of `b`.",
        |_, args| {
            let (a, b) = (args.tensor("a")?, args.tensor("b")?);
            let usual = || Ok([[shape::axis(1, a.rank())?], [shape::axis(0, b.rank())?]].map(|axis| Shape::from_slice(&axis)));
            let summed = if args.is_none("contract") { usual() } else { axis_pairs(args, "contract", &a, &b) }?;
            let batch = if args.is_none("batch") { Default::default() } else { axis_pairs(args, "batch", &a, &b)? };
            Ok(general("dot_general", &a, &b, [&summed[0], &summed[1]], [&batch[0], &batch[1]])?.into())
        },
    )
    .examples(&[("dot_general([1, 2; 3, 4], eye(2), ((1,), (1,)), ((0,), (0,)))", "[1.0, 4.0]")]),
    Def::native(
        "matrix_power(a, n)",
        "A square matrix multiplied by itself `n` times; for a negative `n`, its inverse. `a^n` works on each entry instead.",
        matrix_power,
    )
    .examples(&[("matrix_power([[1, 1], [1, 0]], 10)[0]", "[89, 55]")]),
];

/// Reads `(axes of a, axes of b)`, where each is one axis or several.
fn axis_pairs(args: &Args, name: &str, a: &Tensor, b: &Tensor) -> Result<[Shape; 2]> {
    args.read(name, |value| {
        let axes = |value: &Value, rank| {
            value.to_ints()?.into_iter().map(|axis| shape::axis(axis, rank)).collect::<Result<Shape>>()
        };
        match value.to_items()?.as_slice() {
            [left, right] => Ok([axes(left, a.rank())?, axes(right, b.rank())?]),
            _ => bail!("expected a pair: axes of the first array, and axes of the second"; "such as `((1,), (0,))`"),
        }
    })
}

/// `dot_general`, on behalf of `function`.
fn general(function: &str, a: &Tensor, b: &Tensor, summed: [&[usize]; 2], batch: [&[usize]; 2]) -> Result<Tensor> {
    for [left, right] in [summed, batch] {
        if left.len() != right.len() {
            bail!("`{function}` cannot pair {} axes with {}", left.len(), right.len());
        }
    }
    let [own, other] = [0, 1].map(|side| [batch[side], summed[side]].concat());
    let mut labels: Vec<u32> = (0..b.rank()).map(|axis| (a.rank() + axis) as u32).collect();
    for (at, (&i, &j)) in own.iter().zip(&other).enumerate() {
        if own[..at].contains(&i) || other[..at].contains(&j) {
            bail!("`{function}` was given an axis twice");
        }
        if a.shape()[i] != b.shape()[j] {
            let (first, second) = (shape::format(a.shape()), shape::format(b.shape()));
            bail!(
                "`{function}` pairs axis {i} of shape {first} with axis {j} of shape {second}, but their lengths differ"
            );
        }
        labels[j] = i as u32;
    }
    let free = (0..a.rank()).filter(|axis| !own.contains(axis));
    let others = (0..b.rank()).filter(|axis| !other.contains(axis)).map(|axis| a.rank() + axis);
    let output: Vec<u32> = batch[0].iter().copied().chain(free).chain(others).map(|label| label as u32).collect();
    Tensor::contract(&[(a, &(0..a.rank() as u32).collect::<Vec<_>>()), (b, &labels)], &output)
}

fn tensordot(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (a, b) = (args.tensor("a")?, args.tensor("b")?);
    let [left, right] = if matches!(args.value("axes").shape(), Some([])) {
        let count = args.size("axes")?;
        if count > a.rank().min(b.rank()) {
            bail!(
                "`tensordot` cannot sum over {count} axes of shapes {} and {}",
                shape::format(a.shape()),
                shape::format(b.shape())
            );
        }
        [(a.rank() - count..a.rank()).collect(), (0..count).collect()]
    } else {
        axis_pairs(args, "axes", &a, &b)?
    };
    Ok(general("tensordot", &a, &b, [&left, &right], [&[], &[]])?.into())
}

fn kron(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (a, b) = (args.tensor("a")?, args.tensor("b")?);
    let rank = a.rank().max(b.rank());
    let lengths =
        |x: &Tensor| -> Shape { std::iter::repeat_n(1, rank - x.rank()).chain(x.shape().iter().copied()).collect() };
    let (outer, inner) = (lengths(&a), lengths(&b));
    let left = a.reshape(&outer.iter().flat_map(|&length| [length, 1]).collect::<Shape>())?;
    let right = b.reshape(&inner.iter().flat_map(|&length| [1, length]).collect::<Shape>())?;
    Ok(left
        .mul(right)?
        .reshape(&outer.iter().zip(&inner).map(|(a, b)| a.saturating_mul(*b)).collect::<Shape>())?
        .into())
}

fn trace(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let a = args.tensor("a")?;
    if a.rank() < 2 {
        bail!("`trace` needs a matrix or a stack of them, but the shape is {}", shape::format(a.shape()));
    }
    let (pair, offset) = ([args.axis("axis1", a.rank())?, args.axis("axis2", a.rank())?], args.int("offset")?);
    let diagonal = diagonal(&a, offset, pair[0], pair[1])?;
    let last = diagonal.rank() - 1;
    Ok(match args.optional("dtype", Args::dtype)? {
        Some(dtype) => diagonal.cast(dtype)?.sum(&[last])?.cast(dtype)?,
        None => diagonal.sum(&[last])?,
    }
    .into())
}

fn matrix_power(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (a, n) = (args.tensor("a")?, args.int("n")?);
    square("matrix_power", &a)?;
    if n == 0 {
        return Ok(restack(&identity(a.rows(), a.rows(), a.dtype())?, a.stack_shape())?.into());
    }
    // From the top bit down, no intermediate power exceeds the result, so none overflows needlessly.
    let (base, count) = (if n < 0 { inv(&a)? } else { a }, n.unsigned_abs());
    let mut power = base.clone();
    for bit in (0..count.ilog2()).rev() {
        interrupt::check()?;
        power = power.matmul(&power)?;
        if count >> bit & 1 == 1 {
            power = power.matmul(&base)?;
        }
    }
    Ok(power.into())
}
