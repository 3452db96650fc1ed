//! The matrix exponential.

use smallvec::smallvec;
use sumac_array::{Result, error};
use sumac_graph::{Pullback, Reducer, Tensor, Type};
use sumac_runtime::Def;

use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, all_finite, first};
use crate::matrix::{Matrices, square};

pub(crate) const DEFS: &[Def] = &[Def::native(
    "expm(A)",
    "The matrix exponential: `expm(A * t) @ y0` solves y' = A y. `exp` works on each entry instead.",
    |_, args| Ok(first(Exponential, &[square("expm", &args.tensor("A")?)?])?.into()),
)
.examples(&[("expm([[0, 2], [0, 0]])[0]", "[1.0, 2.0]")])
.not_exportable()];

struct Exponential;

impl Routine for Exponential {
    const WORKSPACE: usize = 11;

    fn name(&self) -> &'static str {
        "expm"
    }

    fn results(&self, Sizes { n, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, n], dtype)]
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let result = outputs.next();
        T::exponential(sizes.n, a, result)?;
        // Infinity times zero spoils entries that are in range, so no part of such a result can be trusted.
        if all_finite(result) { Ok(None) } else { Err(error!("`expm` overflowed: the result is beyond 1e308").into()) }
    }

    /// The derivative along `g` is the top right block of the exponential of `[[a, g], [0, a]]`.
    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (a, gradient) = (at.inputs[0].adjoint()?, at.cotangent(0)?);
        if a.size() == 0 {
            return Ok(vec![None]);
        }
        // A large `g` would cause needless squarings.
        let size =
            gradient.stop_gradient().abs()?.reduce_keeping(Reducer::Max, &[a.rank() - 2, a.rank() - 1])?.maximum(1)?;
        let doubled = a.beside(&gradient.div(&size)?)?.above(&a.zeros_like()?.beside(&a)?)?;
        Ok(vec![Some(first(Exponential, &[doubled])?.split_rows(a.rows())?.0.split_columns(a.rows())?.1.mul(size)?)])
    }
}
