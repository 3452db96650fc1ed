//! The QR factorisation.

use smallvec::smallvec;
use sumac_array::{Result, bail};
use sumac_graph::{Pullback, Tensor, Type};
use sumac_runtime::{Def, Value};

use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply};
use super::triangular::{Side, Substitute};
use crate::matrix::{Matrices, matrices};

pub(crate) const DEFS: &[Def] = &[Def::native(
    "qr(a, mode=\"reduced\")",
    "`(Q, R)` with `Q @ R == a`, where Q has orthonormal columns and R is upper triangular. \
     The mode \"complete\" makes Q square, and \"r\" gives R alone.",
    |_, args| {
        let mode = [Qr::Reduced, Qr::Complete, Qr::OnlyR][args.choice("mode", &["reduced", "complete", "r"])?];
        let mut factors = apply(mode, &[matrices("qr", &args.tensor("a")?)?], None)?;
        Ok(if mode == Qr::OnlyR { factors.swap_remove(0).into() } else { Value::tuple(factors.into_iter().rev()) })
    },
)
.examples(&[("qr([[3], [4]])[1][0]", "[-5.0]")])
.not_exportable()];

/// Gives R, then Q.
#[derive(Clone, Copy, PartialEq)]
enum Qr {
    Reduced,
    Complete,
    OnlyR,
}

impl Qr {
    fn inner_length(self, m: usize, n: usize) -> usize {
        if self == Qr::Complete { m } else { m.min(n) }
    }
}

impl Routine for Qr {
    const WORKSPACE: usize = 3;

    fn name(&self) -> &'static str {
        "qr"
    }

    fn results(&self, Sizes { m, n, dtype, .. }: Sizes) -> Types {
        let k = self.inner_length(m, n);
        let mut types: Types = smallvec![Type::new(&[k, n], dtype)];
        types.extend((*self != Qr::OnlyR).then(|| Type::new(&[m, k], dtype)));
        types
    }

    fn compute<T: Entry>(&self, Sizes { m, n, .. }: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let r = outputs.next();
        T::qr(m, n, self.inner_length(m, n), a, outputs.optional(), r)?;
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let a = &at.inputs[0];
        let k = a.rows().min(a.columns());
        let given = at.cotangents.get(1).cloned().flatten();
        if given.as_ref().is_some_and(|by_q| by_q.columns() > k) {
            bail!("the extra columns of a complete QR are arbitrary, so it has no derivative"; "use `mode=\"reduced\"`");
        }
        let q = match at.outputs.get(1) {
            Some(q) => q.split_columns(k)?.0,
            None => apply(Qr::Reduced, at.inputs, None)?.swap_remove(1),
        };
        // The columns of a wide matrix beyond its leading square are only rotated by Q.
        let r = at.outputs[0].split_rows(k)?.0.split_columns(k)?.0;
        let (by_r, by_rest) = at.cotangent(0)?.split_rows(k)?.0.split_columns(k)?;
        let through_rest = a.split_columns(k)?.1.matmul(&by_rest.adjoint()?)?;
        let by_q = given.map_or(Ok(through_rest.clone()), |by_q| by_q.add(&through_rest))?;
        let inner = by_r.matmul(&r.adjoint()?)?.sub(q.adjoint()?.matmul(&by_q)?)?;
        let mirrored = inner.upper(1)?.add(inner.upper(1)?.adjoint()?)?.add(inner.real()?.only_diagonal()?)?;
        let upper = Substitute::inner("qr", Side::Upper, false);
        let leading = upper.divide_by_adjoint(&by_q.add(q.matmul(&mirrored)?)?, &r)?;
        Ok(vec![Some(leading.beside(&q.matmul(&by_rest)?)?)])
    }
}
