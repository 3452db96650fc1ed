//! Square systems, inverses, determinants and condition numbers.

use smallvec::smallvec;
use sumac_array::{Array, C128, DType, Result, bail, shape};
use sumac_factor::{Failure, Field};
use sumac_graph::{Dialect, Pullback, Tensor, Type};
use sumac_runtime::{Args, Def, Host, Value};

use super::cofactors::Cofactors;
use super::routine::{
    Entry, Outputs, Routine, Sizes, Types, Verdict, all_finite, apply, check_sides, first, share_matrix,
};
use super::{export, svd};
use crate::geometry::{Order, matrix_norm};
use crate::matrix::{Matrices, as_entry, epsilon, identity, matrices, restack, solve_with, square};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "solve(a, b, *, strict=true)",
        "The x with `a @ x == b`, for a square matrix or a stack of them. `b` is one vector, or matrices. \
         A matrix that is singular to working precision is an error, or with `strict=false` a warning; one that is only \
         badly scaled is neither.",
        |host, args| {
            let (a, b, routine) = (args.tensor(0)?, args.tensor(1)?, Solve { name: "solve", policy: Policy::Lenient });
            let anyway = || solve_with("solve", &a.inexact()?, &b, &mut |a, b| first(routine, &[a, b]));
            Ok(unless_singular(host, args, solve(&a, &b), anyway)?.into())
        },
    )
    .examples(&[("solve([[2, 1], [0, 4]], [4, 8])", "[1.0, 2.0]")])
    .shortcut(|args| match args {
        [Value::Tensor(a), Value::Tensor(b)] => Some(solve_small(a.ready()?, b.ready()?)?.into()),
        _ => None,
    }),
    Def::native(
        "inv(a, *, strict=true)",
        "The inverse of a square matrix. `solve(a, b)` is quicker and more accurate than `inv(a) @ b`. A singular matrix \
         is an error, or with `strict=false` a warning.",
        |host, args| {
            let a = args.tensor("a")?;
            Ok(unless_singular(host, args, inv(&a), || invert("inv", &a, Policy::Lenient))?.into())
        },
    )
    .examples(&[("inv([[2, 1], [0, 4]])[0]", "[0.5, -0.125]")]),
    Def::native("det(a)", "The determinant. For large matrices, see `slogdet`.", |_, args| {
        Ok(det(&args.tensor("a")?)?.into())
    })
    .examples(&[("det([[2, 1], [1, 2]]) == 3", "true")]),
    Def::native(
        "slogdet(a)",
        "The sign of the determinant and the logarithm of its absolute value, which cannot overflow.",
        |_, args| Ok(Value::tuple(slogdet(&args.tensor("a")?)?)),
    )
    .examples(&[("array(slogdet([[0, 1], [1, 0]]))", "[-1.0, 0.0]")]),
    Def::native(
        "cond(x, p=none)",
        "The condition number in the matrix norm `p`; by default the ratio of the largest singular value to the smallest.",
        cond,
    )
    .examples(&[("cond(diag([8, 2])) == 4", "true")])
    .not_exportable(),
];

/// What a solve does about input that has no answer.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    /// Any such input is an error.
    Strict,
    /// The right-hand side is a gradient, whose NaN should spread rather than stop the program.
    Gradient,
    /// The same, where a singular matrix means that there is no derivative, and so gives NaN.
    GradientOrNan,
    /// Any matrix that can be factorised is solved, and the others give infinity.
    Lenient,
}

#[derive(Clone, Copy)]
struct Solve {
    name: &'static str,
    policy: Policy,
}

impl Routine for Solve {
    const WORKSPACE: usize = 1;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { n, k, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, k], dtype)]
    }

    fn compute<T: Entry>(&self, Sizes { n, k, dtype, .. }: Sizes, a: &[T], b: &[T], mut outputs: Outputs) -> Verdict {
        if self.policy == Policy::Strict {
            check_sides(self.name, b)?;
        }
        let x = outputs.next::<T>();
        x.copy_from_slice(b);
        // A gradient's matrix has passed once already, and its transpose must not fail by a hair.
        let epsilon = match self.policy {
            Policy::Strict => epsilon(dtype),
            Policy::Gradient | Policy::GradientOrNan => f64::EPSILON / 16.0,
            Policy::Lenient => 1e-300,
        };
        let outcome = match T::solve_workspace(n) {
            0 => T::solve(n, k, a, x, &mut [], epsilon),
            room => T::solve(n, k, a, x, Array::zeros(&[room], T::DTYPE)?.values_mut()?, epsilon),
        };
        match outcome {
            Err(Failure::Singular { .. }) if self.policy == Policy::Lenient => x.fill(f64::INFINITY.into()),
            Err(Failure::Singular { .. }) if self.policy == Policy::GradientOrNan => x.fill(f64::NAN.into()),
            other => other?,
        }
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let policy = if self.policy == Policy::Strict { Policy::Gradient } else { self.policy };
        let by_b = first(Solve { policy, ..*self }, &[at.inputs[0].adjoint()?, at.cotangent(0)?])?;
        let by_a = at.wanted[0].then(|| by_b.neg()?.matmul(&at.outputs[0].adjoint()?)).transpose()?;
        Ok(vec![by_a, Some(by_b)])
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool]) -> Option<Result<Tensor>> {
        share_matrix(*self, inputs, batched)
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let checked = if self.policy == Policy::Strict { export::check_finite(&inputs[1]) } else { Ok(()) };
        Some(checked.and_then(|()| Ok(vec![export::solve(&inputs[0], &inputs[1])?])))
    }
}

/// NumPy's `solve`.
pub(crate) fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if let Some(x) = a.ready().zip(b.ready()).and_then(|(a, b)| solve_small(a, b)) {
        return Ok(x.into());
    }
    let routine = Solve { name: "solve", policy: Policy::Strict };
    solve_with("solve", &square("solve", a)?, b, &mut |a, b| first(routine, &[a, b]))
}

/// The `outcome`, unless that is the error of a singular matrix and the call has `strict=false`. Then it warns, and
/// gives what `anyway` does.
pub(crate) fn unless_singular(
    host: &mut dyn Host,
    args: &Args,
    outcome: Result<Tensor>,
    anyway: impl FnOnce() -> Result<Tensor>,
) -> Result<Tensor> {
    match (args.flag("strict")?, outcome) {
        (false, Err(error)) if matches!(error.payload(), Some(Failure::Singular { .. })) => {
            host.warn(error.with_hint("the result may have no correct digits, and is infinite if a pivot was zero"));
            anyway()
        }
        (_, outcome) => outcome,
    }
}

/// One small `f64` system with none of the general path's bookkeeping, which is left to explain any failure.
fn solve_small(a: &Array, b: &Array) -> Option<Array> {
    let (n, k) = match (a.shape(), b.shape()) {
        (&[m, n], &[rows]) if m == n && n == rows => (n, 1),
        (&[m, n], &[rows, k]) if m == n && n == rows => (n, k),
        _ => return None,
    };
    if f64::solve_workspace(n) > 0 || b.dtype() != DType::F64 {
        return None;
    }
    let (a, mut x) = (a.as_slice::<f64>()?, b.copy().ok()?);
    let values = x.values_mut::<f64>().ok()?;
    (all_finite(values) && f64::solve(n, k, a, values, &mut [], f64::EPSILON).is_ok()).then_some(x)
}

/// `inv(a) @ gradient`, within the derivative rule of `function`.
pub(super) fn solve_gradient(function: &'static str, a: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    first(Solve { name: function, policy: Policy::Gradient }, &[a.clone(), gradient.clone()])
}

/// The same, with NaN for a singular `a`.
pub(super) fn solve_or_nan(function: &'static str, a: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    first(Solve { name: function, policy: Policy::GradientOrNan }, &[a.clone(), gradient.clone()])
}

fn invert(name: &'static str, a: &Tensor, policy: Policy) -> Result<Tensor> {
    let a = square(name, a)?;
    let unit = restack(&identity(a.rows(), a.rows(), a.dtype())?, a.stack_shape())?;
    first(Solve { name, policy }, &[a, unit])
}

/// NumPy's `inv`.
pub(crate) fn inv(a: &Tensor) -> Result<Tensor> {
    let small =
        a.ready().filter(|a| a.rank() == 2 && a.dtype() == DType::F64 && f64::solve_workspace(a.shape()[0]) == 0);
    let unit = |n: usize| Array::from_fn(&[n, n], |at| f64::from(at % (n + 1) == 0)).ok();
    match small.and_then(|a| solve_small(a, &unit(a.shape()[0])?)) {
        Some(inverse) => Ok(inverse.into()),
        None => invert("inv", a, Policy::Strict),
    }
}

pub(crate) fn sign_and_logarithm<T: Entry>(determinant: sumac_factor::Determinant<T>) -> (T, f64) {
    let (mantissa, exponent): (C128, _) = (determinant.mantissa.into(), determinant.exponent);
    let modulus = mantissa.norm();
    let sign = T::from_complex(if modulus == 0.0 { mantissa } else { mantissa / modulus });
    // Near one, the two terms of the logarithm would cancel.
    let (modulus, exponent) = if exponent == -1 { (modulus / 2.0, 0) } else { (modulus, exponent) };
    (sign, modulus.ln() + exponent as f64 * std::f64::consts::LN_2)
}

struct Determinant {
    logarithmic: bool,
}

impl Routine for Determinant {
    const WORKSPACE: usize = 1;

    fn name(&self) -> &'static str {
        if self.logarithmic { "slogdet" } else { "det" }
    }

    fn results(&self, Sizes { dtype, .. }: Sizes) -> Types {
        [dtype, dtype.real()][..=usize::from(self.logarithmic)].iter().map(|&dtype| Type::new(&[], dtype)).collect()
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let determinant = T::determinant(sizes.n, a)?;
        if self.logarithmic {
            (outputs.next()[0], outputs.next()[0]) = sign_and_logarithm(determinant);
        } else {
            let (mantissa, exponent): (C128, _) = (determinant.mantissa.into(), determinant.exponent);
            let value = |mantissa| sumac_factor::Determinant { mantissa, exponent }.value();
            outputs.next()[0] = T::from_complex(C128::new(value(mantissa.re), value(mantissa.im)));
        }
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (a, result) = (&at.inputs[0], &at.outputs[0]);
        if !self.logarithmic {
            let cofactors = Tensor::call_one(Cofactors, &[a.clone(), result.stop_gradient()])?;
            return Ok(vec![Some(as_entry(&at.cotangent(0)?)?.mul(cofactors.conj()?)?)]);
        }
        let scale = match a.dtype().is_complex() {
            true => at.cotangent(1)?.complex(at.cotangent(0)?.mul(result.conj()?)?.imag()?)?,
            false => at.cotangent(1)?,
        };
        Ok(vec![Some(as_entry(&scale)?.mul(invert(self.name(), a, Policy::Gradient)?.adjoint()?)?)])
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(export::determinant(&inputs[0], self.logarithmic))
    }
}

/// NumPy's `det`.
pub(crate) fn det(a: &Tensor) -> Result<Tensor> {
    first(Determinant { logarithmic: false }, &[square("det", a)?])
}

/// NumPy's `slogdet`: the sign, then the logarithm.
pub(crate) fn slogdet(a: &Tensor) -> Result<Vec<Tensor>> {
    apply(Determinant { logarithmic: true }, &[square("slogdet", a)?], None)
}

fn cond(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let a = matrices("cond", &args.tensor("x")?)?;
    if a.rows().min(a.columns()) == 0 {
        bail!("an empty matrix has no condition number: the shape is {}", shape::format(a.shape()));
    }
    let axis = a.rank() - 2;
    let number = match Order::read(args, "p")?.unwrap_or(Order::Power(2.0)) {
        Order::Power(p) if p.abs() == 2.0 => {
            let values = svd::values("cond", &a)?;
            let (largest, smallest) = (values.pick(axis, 0)?, values.flip(axis)?.pick(axis, 0)?);
            if p > 0.0 { largest.div(smallest)? } else { smallest.div(largest)? }
        }
        Order::Nuclear => {
            let values = svd::values("cond", &square("cond", &a)?)?;
            values.sum(&[axis])?.mul(Tensor::from(1).div(&values)?.sum(&[axis])?)?
        }
        order => {
            let inverse = invert("cond", &a, Policy::Lenient)?;
            matrix_norm(&a, order)?.mul(matrix_norm(&inverse, order)?)?
        }
    };
    // The input is finite, so a NaN is zero times infinity.
    Ok(number.ne(&number)?.select(f64::INFINITY, &number)?.into())
}
