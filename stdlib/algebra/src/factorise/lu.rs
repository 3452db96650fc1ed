//! LU factorisation with row pivoting, and solving from its factors.

use smallvec::smallvec;
use sumac_array::{Array, DType, Result, Shape, bail, shape};
use sumac_graph::{Batching, Opaque, Pullback, Tensor, Type};
use sumac_runtime::{Args, Def, Host, Value};

use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply};
use super::triangular::{Side, Substitute, Transform};
use crate::matrix::{Matrices, as_column, identity, matrices, solve_with, square};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "lu(a, permute_l=false, *, p_indices=false)",
        "`(P, L, U)` with `P @ L @ U == a`: a permutation, a unit lower triangle and an upper triangle. \
         With `permute_l`, `(P @ L, U)`. With `p_indices`, P is the vector with `L[P] @ U == a`.",
        lu,
    )
    .examples(&[("lu([[1, 3], [2, 4]])[2][0]", "[2.0, 4.0]")])
    .not_exportable(),
    Def::native(
        "lu_factor(a)",
        "`(lu, piv)` for `lu_solve`: both triangles in one matrix, and the row that each row was swapped with. \
         Of a sparse matrix it keeps sparse factors, and makes the pair only if that is unpacked.",
        |_, args| factor(&args.tensor("a")?),
    )
    .examples(&[("lu_factor([[1, 3], [2, 4]])[1]", "[1, 1]")])
    .not_exportable(),
    Def::native(
        "lu_solve(lu_and_piv, b, trans=0)",
        "Solves `a @ x == b`, given `lu_factor(a)`; `trans` is as for `solve_triangular`. \
         Unlike `solve`, it does not estimate the condition number.",
        lu_solve,
    )
    .examples(&[("lu_solve(lu_factor([[1, 3], [2, 4]]), [7, 10])", "[1.0, 2.0]")]),
];

/// Holds the name of the function that it serves.
struct Lu(&'static str);

impl Routine for Lu {
    const WORKSPACE: usize = 1;

    fn name(&self) -> &'static str {
        self.0
    }

    fn results(&self, Sizes { m, n, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[m, n], dtype), Type::new(&[m.min(n)], DType::I32)]
    }

    fn compute<T: Entry>(&self, Sizes { m, n, .. }: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let mut swaps = vec![0; m.min(n)];
        T::lu(m, n, a, outputs.next(), &mut swaps)?;
        outputs.next::<i32>().iter_mut().zip(swaps).for_each(|(target, swap)| *target = swap as i32);
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (packed, gradient) = (&at.outputs[0], at.cotangent(0)?);
        let k = packed.rows().min(packed.columns());
        let blocks = |x: &Tensor| -> Result<[Tensor; 3]> {
            let (top, below) = x.split_rows(k)?;
            let (corner, right) = top.split_columns(k)?;
            Ok([corner, right, below.split_columns(k)?.0])
        };
        let ([corner, right, below], [by_corner, by_right, by_below]) = (blocks(packed)?, blocks(&gradient)?);
        let (lower, upper) =
            (Substitute::inner(self.0, Side::Lower, true), Substitute::inner(self.0, Side::Upper, false));
        // The part beyond the square corner is a triangular solve with one of the corner's factors.
        let (by_right, by_below) =
            (lower.solve_adjoint(&corner, &by_right)?, upper.divide_by_adjoint(&by_below, &corner)?);
        let by_l = by_corner.sub(by_right.matmul(&right.adjoint()?)?)?.lower(-1)?;
        let by_u = by_corner.sub(below.adjoint()?.matmul(&by_below)?)?.upper(0)?;
        let [l, u] = unpack(&corner)?;
        let middle = l.adjoint()?.matmul(&by_l)?.lower(-1)?.add(by_u.matmul(&u.adjoint()?)?.upper(0)?)?;
        let by_corner = upper.divide_by_adjoint(&lower.solve_adjoint(&corner, &middle)?, &corner)?;
        let permuted = if packed.rows() > k { by_corner.above(&by_below)? } else { by_corner.beside(&by_right)? };
        Ok(vec![Some(permutation(&at.outputs[1], packed.rows(), packed.dtype())?.matmul(&permuted)?)])
    }
}

fn unpack(packed: &Tensor) -> Result<[Tensor; 2]> {
    let k = packed.rows().min(packed.columns());
    let unit = identity(packed.rows(), k, packed.dtype())?;
    Ok([packed.split_columns(k)?.0.lower(-1)?.add(unit)?, packed.split_rows(k)?.0.upper(0)?])
}

/// From LAPACK's swaps, the place that each of this many rows ends up in.
struct Places(usize);

impl Places {
    fn shape(&self, swaps: &[usize]) -> Shape {
        swaps[..swaps.len() - 1].iter().copied().chain([self.0]).collect()
    }
}

impl Opaque for Places {
    fn name(&self) -> &str {
        "lu"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.shape(&inputs[0].shape), DType::I32)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (rows, count) = (self.0, inputs[0].shape()[inputs[0].rank() - 1]);
        let swaps = inputs[0].values::<i32>()?;
        let mut places = Array::zeros(&self.shape(inputs[0].shape()), DType::I32)?;
        for (item, places) in places.values_mut::<i32>()?.chunks_exact_mut(rows.max(1)).enumerate() {
            let mut order: Vec<usize> = (0..rows).collect();
            for (row, &other) in swaps[item * count..][..count].iter().enumerate() {
                match usize::try_from(other) {
                    Ok(other) if other < rows => order.swap(row, other),
                    _ => bail!("the pivot {other} is not one of the {rows} rows"; "pass the result of `lu_factor`"),
                }
            }
            order.iter().enumerate().for_each(|(place, &row)| places[row] = place as i32);
        }
        Ok(vec![places])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }
}

/// The `P` of `a = P L U`.
fn permutation(swaps: &Tensor, rows: usize, dtype: DType) -> Result<Tensor> {
    as_column(&Tensor::call_one(Places(rows), &[swaps.cast(DType::I32)?])?)?.eq(Tensor::iota(rows)?)?.cast(dtype)
}

fn lu(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let a = matrices("lu", &args.tensor("a")?)?;
    let factors = apply(Lu("lu"), std::slice::from_ref(&a), None)?;
    let [l, u] = unpack(&factors[0])?;
    let matrix = || permutation(&factors[1], a.rows(), a.dtype().real());
    Ok(match (args.flag("permute_l")?, args.flag("p_indices")?) {
        (true, _) => Value::tuple([matrix()?.matmul(&l)?, u]),
        (false, true) => Value::tuple([Tensor::call_one(Places(a.rows()), &factors[1..])?, l, u]),
        (false, false) => Value::tuple([matrix()?, l, u]),
    })
}

/// SciPy's `lu_factor`.
pub(crate) fn factor(a: &Tensor) -> Result<Value> {
    Ok(Value::tuple(apply(Lu("lu_factor"), &[matrices("lu_factor", a)?], None)?))
}

fn lu_solve(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if let Some(system) = args.value("lu_and_piv").as_object::<crate::sparse::systems::System>() {
        return Ok(system.solve(&args.tensor("b")?, Transform::read(args)?)?.into());
    }
    let Some([packed, swaps]) = args.value("lu_and_piv").as_tuple() else {
        bail!("`lu_solve` needs the pair that `lu_factor` returns"; "write `lu_solve(lu_factor(a), b)`");
    };
    let (packed, swaps) = (square("lu_solve", &packed.to_tensor()?)?, swaps.to_tensor()?);
    if !swaps.dtype().is_integer() || swaps.shape() != &packed.shape()[..packed.rank() - 1] {
        bail!(
            "`lu_solve` needs one integer pivot for each row of shape {}, but the pivots are {}",
            shape::format(packed.shape()),
            swaps.ty()
        );
    }
    let (transform, p) = (Transform::read(args)?, permutation(&swaps, packed.rows(), packed.dtype())?);
    let x = solve_with("lu_solve", &transform.apply(&packed)?, &args.tensor("b")?, &mut |factors, b| {
        // Transposing makes U the lower triangle, and L the upper.
        let plain = transform == Transform::None;
        let b = if plain { p.matrix_transpose()?.matmul(&b)? } else { b };
        let half = Substitute::strict("lu_solve", Side::Lower, plain).solve(&factors, &b)?;
        let x = Substitute::inner("lu_solve", Side::Upper, !plain).solve(&factors, &half)?;
        if plain { Ok(x) } else { p.matmul(&x) }
    })?;
    Ok(x.into())
}
