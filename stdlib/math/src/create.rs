//! Making arrays.

use sumac_array::{Array, DType, Result, Scalar, Shape, Step, View, bail, shape, with_dtype};
use sumac_graph::{Class, Combine, Reducer, Tensor, Typing, ops};
use sumac_runtime::{Args, Def, Table, Value, stack};

use crate::scalar::arithmetic::FLOOR;
use crate::scalar::{map1, map2};
use crate::shaping::diagonal;
use crate::text::Alphabet;
use crate::whole::{slack, snapped, steps_before};

pub(crate) const DEFS: &[Def] = &[
    Def::native("array(object, *, dtype=none)", "An array from nested tuples, or a matrix from a table's columns.", |host, a| {
        let array = match a.value(0) {
            Value::Table(table) => table_matrix(table)?.into(),
            Value::Tuple(items) => stack(items)?,
            text if text.as_texts().is_some() => text.clone(),
            _ => a.tensor(0)?.typed().into(),
        };
        if a.is_none("dtype") { Ok(array) } else { host.call(&a.dtype("dtype")?.into(), vec![array]) }
    })
    .aliases(&["asarray"])
    .examples(&[("array((1.0, 2.0), dtype=f64)", "[1.0, 2.0]"), ("array(table({x: [1, 2], y: [3, 4]}))", "[[1, 3], [2, 4]]")]),
    Def::native("zeros(*shape, dtype=f64)", "An array of zeros.", |_, a| {
        Ok(Tensor::zeros(&new_shape(a)?, a.dtype(1)?)?.into())
    })
    .examples(&[("zeros(2, 2)", "[[0.0, 0.0], [0.0, 0.0]]")]),
    Def::native("ones(*shape, dtype=f64)", "An array of ones.", |_, a| Ok(Tensor::ones(&new_shape(a)?, a.dtype(1)?)?.into()))
        .examples(&[("ones(3, dtype=i32)", "[1, 1, 1]")]),
    Def::native("full(shape, fill_value, *, dtype=none)", "An array that holds one value everywhere.", |_, a| {
        let (alphabet, [value]) = Alphabet::arguments(a, [1])?;
        let value = if a.is_none("dtype") { value } else { a.tensor(1)?.cast_for_storing(a.dtype("dtype")?)? };
        alphabet.decode(value.computed()?.broadcast_to(&a.shape(0)?)?)
    })
    .examples(&[("full(3, 2.5)", "[2.5, 2.5, 2.5]")]),
    Def::native("eye(N, M=none, k=0, *, dtype=f64)", "A matrix with ones on diagonal `k`, and zeros elsewhere.", |_, a| {
        let rows = a.size(0)?;
        Ok(eye(rows, a.optional(1, Args::size)?.unwrap_or(rows), a.int(2)?, a.dtype(3)?)?.into())
    })
    .examples(&[("eye(2)", "[[1.0, 0.0], [0.0, 1.0]]")]),
    Def::native("zeros_like(a, *, dtype=none, shape=none)", "Zeros with the shape and dtype of `a`.", |_, a| like(a, 0.into()))
        .examples(&[("zeros_like([1.5, 2.5])", "[0.0, 0.0]")]),
    Def::native("ones_like(a, *, dtype=none, shape=none)", "Ones with the shape and dtype of `a`.", |_, a| like(a, 1.into()))
        .examples(&[("ones_like([1.5, 2.5])", "[1.0, 1.0]")]),
    Def::native("full_like(a, fill_value, *, dtype=none, shape=none)", "One value, in the shape and dtype of `a`.", |_, a| {
        like(a, a.tensor(1)?)
    })
    .examples(&[("full_like([1.5, 2.5], 7.0)", "[7.0, 7.0]")]),
    Def::native(
        "arange(start=none, stop=none, step=1, *, dtype=none)",
        "Evenly spaced numbers from `start` up to, but not including, `stop`. One argument is `stop`.",
        |_, a| Ok(arange(a)?.into()),
    )
    .examples(&[("arange(0.0, 1.1, 0.25)", "[0.0, 0.25, 0.5, 0.75, 1.0]"), ("arange(3)", "[0, 1, 2]")]),
    Def::native(
        "linspace(start, stop, num=50, endpoint=true, retstep=false, *, dtype=none, axis=0)",
        "`num` evenly spaced numbers from `start` to `stop`.",
        |_, a| {
            let (points, step) = linspace(&a.tensor(0)?, &a.tensor(1)?, a.size("num")?, a.flag("endpoint")?)?;
            let floors = a.optional("dtype", Args::dtype)?.is_some_and(DType::is_integer);
            let points = placed(if floors { floored(&points, a)? } else { points }, a)?;
            Ok(if a.flag("retstep")? { Value::tuple([points, step]) } else { points.into() })
        },
    )
    .examples(&[("linspace(0.0, 1.0, 5)", "[0.0, 0.25, 0.5, 0.75, 1.0]")]),
    Def::native(
        "logspace(start, stop, num=50, endpoint=true, base=10.0, *, dtype=none, axis=0)",
        "`base` to the powers `linspace(start, stop, num)`.",
        |_, a| {
            let base = a.tensor("base")?;
            let start = a.tensor(0)?;
            let start = if base.rank() == 0 { start } else { start.broadcast_to(&shape::broadcast(start.shape(), base.shape())?)? };
            let (powers, _) = linspace(&start, &a.tensor(1)?, a.size("num")?, a.flag("endpoint")?)?;
            let mut points = base.pow(&powers)?;
            if a.optional("dtype", Args::dtype)?.is_some_and(DType::is_integer) {
                // A power magnifies its exponent's rounding by the logarithm of the result, which is under 45.
                points = snapped(&points, &points.abs()?.mul(45.0 * slack([&points]))?)?;
            }
            Ok(placed(points, a)?.into())
        },
    )
    .examples(&[("logspace(0.0, 2.0, 3)", "[1.0, 10.0, 100.0]")]),
    Def::native(
        "meshgrid(*xi, sparse=false, indexing=\"xy\")",
        "The coordinates of every point of a grid, one array per vector. `indexing=\"ij\"` keeps the first two axes in order.",
        |_, a| meshgrid(a),
    )
    .examples(&[("meshgrid([1.0, 2.0], [5.0, 6.0])", "([[1.0, 2.0], [1.0, 2.0]], [[5.0, 5.0], [6.0, 6.0]])")]),
    Def::native("diag(v, k=0)", "A matrix with the vector `v` on diagonal `k`; or that diagonal of the matrix `v`.", |_, a| {
        Ok(diag(&a.tensor(0)?, a.int(1)?)?.into())
    })
    .examples(&[("diag([1.0, 2.0])", "[[1.0, 0.0], [0.0, 2.0]]"), ("diag([1, 2; 3, 4])", "[1, 4]")]),
    Def::native("tril(m, k=0)", "Zeroes the elements above diagonal `k`.", |_, a| Ok(tril(&a.tensor(0)?, a.int(1)?)?.into()))
        .examples(&[("tril([1.0, 2.0; 3.0, 4.0])", "[[1.0, 0.0], [3.0, 4.0]]")]),
    Def::native("triu(m, k=0)", "Zeroes the elements below diagonal `k`.", |_, a| Ok(triu(&a.tensor(0)?, a.int(1)?)?.into()))
        .examples(&[("triu([1.0, 2.0; 3.0, 4.0])", "[[1.0, 2.0], [0.0, 4.0]]")]),
    Def::native("vander(x, N=none, increasing=false)", "A matrix whose `N` columns are powers of `x`, highest first.", |_, a| {
        let x = a.tensor(0)?;
        Ok(vander(&x, a.optional(1, Args::size)?.unwrap_or(x.size()), a.flag(2)?)?.into())
    })
    .examples(&[("vander([2.0, 3.0], 3)", "[[4.0, 2.0, 1.0], [9.0, 3.0, 1.0]]")]),
];

/// The `*shape` of a function that makes an array.
pub(crate) fn new_shape(a: &Args) -> Result<Shape> {
    if let Some(Value::DType(dtype)) = a.rest().last() {
        bail!("`{}` takes its dtype by name", a.name(); "write `dtype={dtype}`");
    }
    a.shape(0)
}

pub(crate) fn table_matrix(table: &Table) -> Result<Tensor> {
    let text: Vec<String> = table
        .columns()
        .iter()
        .filter(|(_, column)| !column.is_numeric())
        .map(|(name, _)| format!("`{name}`"))
        .collect();
    if !text.is_empty() {
        bail!("a matrix cannot hold this table's text columns: {}", text.join(", "); "choose columns first: `array(t[[\"x\", \"y\"]])`");
    }
    let columns: Vec<Tensor> = table.columns().values().iter().map(Value::to_tensor).collect::<Result<_>>()?;
    if columns.is_empty() { Tensor::zeros(&[0, 0], DType::F64) } else { Tensor::stack(&columns, 1) }
}

fn like(a: &Args, value: Tensor) -> Result<Value> {
    let model = a.tensor(0)?;
    let dtype = a.optional("dtype", Args::dtype)?.unwrap_or(model.dtype());
    let shape = a.optional("shape", Args::shape)?.unwrap_or_else(|| model.shape().into());
    Ok(value.cast_for_storing(dtype)?.computed()?.broadcast_to(&shape)?.into())
}

fn eye(rows: usize, columns: usize, k: i64, dtype: DType) -> Result<Tensor> {
    let mut matrix = Array::zeros(&[rows, columns], dtype)?;
    let view = diagonal_view(&[rows, columns], k, 0, 1);
    with_dtype!(dtype, T => {
        let diagonal = matrix.values_mut::<T>()?.iter_mut().skip(view.starts[0] * columns + view.starts[1]);
        diagonal.step_by(columns + 1).take(view.shape[0]).for_each(|one| *one = sumac_array::Element::from_scalar(Scalar::Bool(true)));
    });
    Ok(matrix.into())
}

/// Diagonal `k` of two axes, as the last axis after all the others.
pub(crate) fn diagonal_view(shape: &[usize], k: i64, first: usize, second: usize) -> View {
    let mut view = View { starts: shape.iter().map(|_| 0).collect(), ..View::default() };
    for source in (0..shape.len()).filter(|&axis| axis != first && axis != second) {
        view.steps.push(Step { axis: view.shape.len(), source, by: 1 });
        view.shape.push(shape[source]);
    }
    let (shifted, fixed) = if k >= 0 { (second, first) } else { (first, second) };
    let length = shape[shifted].saturating_sub(k.unsigned_abs() as usize).min(shape[fixed]);
    view.starts[shifted] = if length == 0 { 0 } else { k.unsigned_abs() as usize };
    view.steps.extend([first, second].map(|source| Step { axis: view.shape.len(), source, by: 1 }));
    view.shape.push(length);
    view
}

/// Python's `range`, as `i64`.
pub fn integer_range(start: i64, stop: i64, step: i64) -> Result<Tensor> {
    if step == 0 {
        bail!("a range's step cannot be zero");
    }
    let (span, stride) = (i128::from(stop) - i128::from(start), i128::from(step));
    let counts = Tensor::iota(((span + stride - stride.signum()) / stride).max(0) as usize)?;
    // Every result lies between the bounds, though a product on the way may wrap.
    let scaled = if step == 1 { counts } else { map2(&ops::WRAPPING_MUL, &counts, &step.into())? };
    if start == 0 { Ok(scaled) } else { map2(&ops::WRAPPING_ADD, &scaled, &start.into()) }
}

fn arange(a: &Args) -> Result<Tensor> {
    let bound = |at: usize| {
        let number = a.tensor(at)?;
        Class::Ordered.check("arange", number.dtype())?;
        if number.rank() > 0 {
            bail!("`arange` takes scalars, not {}", a.value(at).describe());
        }
        Ok(number)
    };
    let [start, stop, step] = match (a.is_none(0), a.is_none(1)) {
        (true, true) => bail!("`arange` needs a `stop`"),
        (false, false) => [bound(0)?, bound(1)?, bound(2)?],
        (stop_is_second, _) => [0.into(), bound(usize::from(stop_is_second))?, bound(2)?],
    };
    let dtype = a.optional("dtype", Args::dtype)?;
    let known = |number: &Tensor, dtype| number.stop_gradient().item()?.cast(dtype);
    let numbers = if [&start, &stop, &step].iter().any(|number| number.dtype().is_float()) {
        let [first, last, stride] = [&start, &stop, &step].map(|number| known(number, DType::F64).map(Scalar::to_f64));
        let (first, last, stride) = (first?, last?, stride?);
        if stride == 0.0 {
            bail!("a range's step cannot be zero");
        }
        if !((last - first) / stride).is_finite() || !stride.is_finite() {
            bail!("`arange` needs finite bounds and a finite step");
        }
        Tensor::iota(steps_before(first, last, stride, slack([&start, &stop, &step])))?
            .cast(DType::F64)?
            .mul(step)?
            .add(start)?
    } else {
        let [first, last, stride] =
            [&start, &stop, &step].map(|number| Value::from(known(number, DType::I64)?).to_int());
        integer_range(first?, last?, stride?)?
    };
    dtype.map_or(Ok(numbers.clone()), |dtype| numbers.cast_for_storing(dtype))
}

/// The points along a new first axis, and their spacing.
pub(crate) fn linspace(start: &Tensor, stop: &Tensor, count: usize, endpoint: bool) -> Result<(Tensor, Tensor)> {
    let (start, stop) = (start.inexact()?, stop.inexact()?);
    let span = stop.sub(&start)?.typed();
    let mut column: Shape = span.shape().iter().map(|_| 1).collect();
    column.insert(0, count);
    let counts = Tensor::iota(count)?.reshape(&column)?;
    let intervals = count.saturating_sub(usize::from(endpoint));
    let step = span.div(intervals.max(1) as f64)?;
    let points = counts.cast(span.dtype().real())?.mul(&step)?.add(&start)?;
    // The ends are exact, even where the span is not finite.
    let points = counts.eq(0)?.select(&start, points)?;
    match intervals {
        0 => Ok((points, Tensor::scalar(Scalar::F64(f64::NAN)))),
        _ => Ok((counts.eq(intervals as i64)?.select(&stop, points)?, step)),
    }
}

/// The points of `linspace`, rounded down as if they were exact.
fn floored(points: &Tensor, a: &Args) -> Result<Tensor> {
    let (start, stop, count) = (a.tensor(0)?, a.tensor(1)?, points.shape()[0]);
    if ![&start, &stop].iter().all(|end| end.dtype().is_integer()) {
        let size = start.inexact()?.abs()?.maximum(stop.inexact()?.abs()?)?;
        return map1(&FLOOR, &snapped(points, &size.mul(2.0 * slack([points]))?)?);
    }
    let intervals = count.saturating_sub(usize::from(a.flag("endpoint")?)).max(1) as i64;
    let counts = crate::shaping::along(&Tensor::iota(count)?, 0, points.rank())?;
    // Each end is split into a multiple of `intervals` and a rest, so that no product is larger than an end.
    let dtype = if [&start, &stop].iter().any(|end| end.dtype() == DType::U64) { DType::U64 } else { DType::I64 };
    let (start, stop) = (start.cast(dtype)?, stop.cast(dtype)?);
    let (after, before) = (counts.cast(dtype)?, Tensor::from(intervals).sub(&counts)?.cast(dtype)?);
    let mixed = |part: &dyn Fn(&Tensor) -> Result<Tensor>| part(&start)?.mul(&before)?.add(part(&stop)?.mul(&after)?);
    mixed(&|end| end.floor_div(intervals))?.add(mixed(&|end| end.modulo(intervals))?.floor_div(intervals)?)
}

/// Applies the `axis` and `dtype` of `linspace` and `logspace`.
fn placed(points: Tensor, a: &Args) -> Result<Tensor> {
    let dtype = a.optional("dtype", Args::dtype)?.unwrap_or(points.dtype());
    points.move_axis(0, a.axis("axis", points.rank())?)?.cast(dtype)
}

fn meshgrid(a: &Args) -> Result<Value> {
    shape::check_rank(a.rest().len())?;
    let vectors: Vec<Tensor> = a.rest().iter().map(|vector| vector.to_tensor()?.ravel()).collect::<Result<_>>()?;
    let (swaps, sparse) = (a.choice("indexing", &["xy", "ij"])? == 0 && vectors.len() > 1, a.flag("sparse")?);
    let place = |k: usize| if swaps && k < 2 { 1 - k } else { k };
    let coordinates = vectors.iter().enumerate().map(|(k, vector)| {
        let length = |axis: usize| if sparse && axis != place(k) { 1 } else { vectors[place(axis)].size() };
        vector.view(&View::spread(vector.shape(), &(0..vectors.len()).map(length).collect::<Shape>(), [place(k)]))
    });
    Ok(Value::tuple(coordinates.collect::<Result<Vec<_>>>()?))
}

/// NumPy's `diag`.
pub(crate) fn diag(x: &Tensor, k: i64) -> Result<Tensor> {
    match *x.shape() {
        [_, _] => diagonal(x, k, 0, 1),
        [length] => {
            let shape = [length.saturating_add(k.unsigned_abs() as usize); 2];
            let mut matrix = Tensor::zeros(&shape, x.dtype())?;
            matrix.update(&diagonal_view(&shape, k, 0, 1), x, Combine::Set)?;
            Ok(matrix)
        }
        _ => {
            bail!("`diag` takes a vector or a matrix, not shape {}", shape::format(x.shape()); "`diagonal` takes any two axes")
        }
    }
}

/// Zeroes what lies above diagonal `k` of the last two axes.
pub fn tril(x: &Tensor, k: i64) -> Result<Tensor> {
    diagonal_numbers(x, "tril")?.le(k)?.select(x, Tensor::scalar(Scalar::zero(x.dtype())).made_of([x]))
}

/// Zeroes what lies below diagonal `k` of the last two axes.
pub fn triu(x: &Tensor, k: i64) -> Result<Tensor> {
    diagonal_numbers(x, "triu")?.ge(k)?.select(x, Tensor::scalar(Scalar::zero(x.dtype())).made_of([x]))
}

/// Column minus row. As in NumPy, a vector counts as a square matrix of equal rows.
fn diagonal_numbers(x: &Tensor, function: &str) -> Result<Tensor> {
    let (rows, columns) = match *x.shape() {
        [] => bail!("`{function}` takes a matrix, not a scalar"),
        [length] => (length, length),
        [.., rows, columns] => (rows, columns),
    };
    shape::checked_size(&[rows, columns])?;
    map2(&ops::WRAPPING_SUB, &Tensor::iota(columns)?, &Tensor::iota(rows)?.expand_dims(1)?)
}

/// NumPy's `vander`.
pub(crate) fn vander(x: &Tensor, columns: usize, increasing: bool) -> Result<Tensor> {
    if x.rank() != 1 {
        bail!("`vander` takes a vector, not shape {}", shape::format(x.shape()));
    }
    let dtype = Typing::Arithmetic.lift(x.dtype()).promote(DType::I64);
    let ones = Tensor::ones(&[x.size(), columns.min(1)], dtype)?;
    let factors = x.cast(dtype)?.expand_dims(1)?.broadcast_to(&[x.size(), columns.saturating_sub(1)])?;
    let powers = Tensor::concat(&[ones, factors], 1)?.scan(Reducer::Prod, 1, false)?;
    if increasing { Ok(powers) } else { powers.flip(1) }
}
