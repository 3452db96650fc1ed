//! Making a sparse matrix, and asking how one is stored.

use sumac_array::{Array, DType, Result, Shape, bail, memory, shape};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Def, Host, Sparse, Value};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "sparse(a, cols=none, values=none, *, shape=none)",
        "A matrix that stores only the entries that are not zero. `sparse(a)` converts a matrix. \
         `sparse(rows, cols, values)` puts each value at its row and column: the three broadcast together, and values \
         for one place add up. `shape` is by default just large enough.",
        sparse,
    )
    .examples(&[
        ("sparse([0, 1, 1], [1, 0, 0], [1.0, 2.0, 3.0])", "[[0.0, 1.0], [5.0, 0.0]]"),
        ("sparse([1.0, 0.0; 0.0, 2.0]) @ [1, 1]", "[1.0, 2.0]"),
    ]),
    Def::native(
        "speye(m, n=none, k=0, *, dtype=f64)",
        "The sparse matrix with ones on a diagonal, `k` places right of the main one.",
        |_, args| {
            let m = args.size("m")?;
            let shape = [m, args.optional("n", Args::size)?.unwrap_or(m)];
            Ok(Sparse::from_diagonals(shape, &[(args.int("k")?, Tensor::ones(&[], args.dtype("dtype")?)?)])?.into())
        },
    )
    .examples(&[
        ("speye(2)", "[[1.0, 0.0], [0.0, 1.0]]"),
        ("speye(1000000)", "<sparse f64 (1000000, 1000000), 1000000 entries>"),
    ]),
    Def::native(
        "diags([diagonals], offsets=0, shape=none, *, dtype=none)",
        "The sparse matrix with these diagonals, each `offsets[k]` places right of the main one. A diagonal that is \
         one number repeats it. With a single offset, `diagonals` is that one diagonal. Integers count as `f64`.",
        diags,
    )
    .examples(&[
        ("diags([[1.0, 2.0], [3.0]], [0, 1])", "[[1.0, 3.0], [0.0, 2.0]]"),
        ("diags([-1, 2, -1], [-1, 0, 1], (3, 3))[0]", "[2.0, -1.0, 0.0]"),
    ]),
    Def::native("dense(a)", "The same array with every element stored.", |_, args| Ok(args.tensor("a")?.into()))
        .examples(&[("dense(sparse([0.0, 1.5; 2.5, 0.0]))", "[[0.0, 1.5], [2.5, 0.0]]")]),
    Def::native("issparse(x)", "Whether `x` is a matrix that is stored as sparse.", |_, args| {
        Ok(args.value("x").as_sparse().is_some().into())
    })
    .examples(&[("issparse([1.0, 0.0; 0.0, 1.0])", "false"), ("issparse(speye(2) + 1)", "false")]),
    Def::native("nnz(a)", "How many elements are not zero, however the array is stored.", |_, args| {
        let values =
            args.value("a").as_sparse().map_or_else(|| args.tensor("a"), |matrix| Ok(matrix.values().clone()))?;
        Ok(values.cast(DType::Bool)?.reduce_all(Reducer::Sum)?.into())
    })
    .examples(&[("nnz([1.0, 0.0; 0.0, 2.0])", "2"), ("nnz(speye(1000000))", "1000000")]),
];

/// The argument `shape`, if it was given.
fn matrix_shape(args: &Args) -> Result<Option<[usize; 2]>> {
    match args.optional("shape", Args::shape)?.as_deref() {
        None => Ok(None),
        Some(&[height, width]) => Ok(Some([height, width])),
        Some(other) => bail!("a sparse matrix has two axes, but `shape` is {}", shape::format(other)),
    }
}

fn sparse(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let given = matrix_shape(args)?;
    if args.is_none("cols") && args.is_none("values") {
        if args.value("a").shape() == Some(&[])
            || args.value("a").as_tuple().is_some_and(|pair| pair.len() == 2 && pair[0].shape() == Some(&[]))
        {
            bail!("`sparse` converts a matrix, but this is {}", args.value("a").describe();
                "for a matrix of zeros, write `sparse([], [], [], shape=(m, n))`");
        }
        let matrix = args.read("a", Value::to_sparse)?;
        if let Some(given) = given.filter(|given| given != matrix.shape()) {
            bail!("`shape` is {}, but the matrix has shape {}", shape::format(&given), shape::format(matrix.shape()));
        }
        return Ok(matrix.into());
    }
    if args.is_none("cols") || args.is_none("values") {
        bail!("`sparse` takes one matrix, or rows, columns and values"; "write `sparse(rows, cols, values, shape=(m, n))`");
    }
    let (rows, columns, values) = (args.tensor("a")?, args.tensor("cols")?, args.tensor("values")?);
    let common = [&rows, &columns, &values]
        .iter()
        .try_fold(Shape::new(), |so_far, part| shape::broadcast(&so_far, part.shape()))?;
    memory::check(shape::checked_size(&common)?.saturating_mul(16))?;
    let listed = |indices: &Tensor, what: &str| -> Result<Array> {
        if !indices.dtype().is_integer() && indices.size() > 0 {
            bail!("`sparse` needs integer {what}, not {}", indices.dtype(); "convert them with `i64(…)`");
        }
        indices.cast(DType::I64)?.broadcast_to(&common)?.array()
    };
    let (rows, columns) = (listed(&rows, "rows")?, listed(&columns, "columns")?);
    let (rows, columns) = (rows.values::<i64>()?, columns.values::<i64>()?);
    let reach = |indices: &[i64]| indices.iter().max().map_or(0, |&last| last.max(0) as usize + 1);
    let shape = given.unwrap_or_else(|| [reach(&rows), reach(&columns)]);
    Ok(Sparse::assemble(shape, &rows, &columns, &values.broadcast_to(&common)?.ravel()?)?.into())
}

fn diags(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let offsets = args.ints("offsets")?;
    let diagonals = if args.value("offsets").shape() == Some(&[]) {
        let only = args.tensor("diagonals")?;
        vec![if let &[1, length] = only.shape() { only.reshape(&[length])? } else { only }]
    } else if args.value("diagonals").walk_length().is_ok_and(|count| count == offsets.len() && count > 0) {
        args.tensors("diagonals")?
    } else {
        bail!("`diags` needs a diagonal for each offset, and one at least, but there are {} offsets", offsets.len());
    };
    let mut sorted = offsets.clone();
    sorted.sort_unstable();
    if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        bail!("`diags` was given the offset {} twice", twice[0]);
    }
    let order = |(diagonal, offset): (&Tensor, &i64)| {
        Some(diagonal.shape().first()?.saturating_add(offset.unsigned_abs() as usize))
    };
    let Some(shape) = matrix_shape(args)?.or(diagonals.iter().zip(&offsets).find_map(order).map(|order| [order; 2]))
    else {
        bail!("`diags` cannot tell the matrix's size from single numbers"; "pass `shape=(n, n)`");
    };
    let dtype = sumac_graph::common_dtype("diags", &diagonals)?.inexact();
    let dtype = args.optional("dtype", Args::dtype)?.unwrap_or(dtype);
    let placed =
        offsets.into_iter().zip(&diagonals).map(|(offset, diagonal)| Ok((offset, diagonal.cast_for_storing(dtype)?)));
    Ok(Sparse::from_diagonals(shape, &placed.collect::<Result<Vec<_>>>()?)?.into())
}
