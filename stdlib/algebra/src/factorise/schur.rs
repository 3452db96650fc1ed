//! The Schur form, and what is computed from it: the square root and logarithm of a matrix, and Sylvester's equation.

use smallvec::smallvec;
use sumac_array::{Array, C128, DType, Result, bail, error, memory, shape};
use sumac_factor::Failure;
use sumac_graph::{Cotangent, Opaque, Pullback, Reducer, Tensor, Type};
use sumac_runtime::{Args, Def, Host, Value};

use super::routine::{Entry, Fault, Outputs, Routine, Sizes, Types, Verdict, apply, check_sides, explain, first};
use crate::matrix::{Matrices, matrices, restack, square};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "sqrtm(A)",
        "The principal square root: the X with `X @ X == A` whose eigenvalues have no negative real part. It is real \
         for a real matrix with no negative eigenvalue. `sqrt` works on each entry instead.",
        |_, args| principal(Principal::Root, args),
    )
    .examples(&[("sqrtm([[4, 5], [0, 9]])[0]", "[2.0, 1.0]")])
    .not_exportable(),
    Def::native(
        "logm(A)",
        "The principal logarithm: the X with `expm(X) == A` whose eigenvalues have imaginary parts within π. It is \
         real for a real matrix with no negative eigenvalue. `log` works on each entry instead.",
        |_, args| principal(Principal::Logarithm, args),
    )
    .examples(&[("round(logm([[1, 2], [0, 1]])[0], 12)", "[0.0, 2.0]")])
    .not_exportable(),
    Def::native("solve_sylvester(a, b, q)", "The X with `a @ X + X @ b == q`.", |_, args| {
        let equation = Sylvester { name: "solve_sylvester", is_discrete: false, is_gradient: false };
        Ok(equation.solve(&args.tensor("a")?, &args.tensor("b")?, &args.tensor("q")?)?.into())
    })
    .examples(&[("solve_sylvester([[1, 0], [0, 3]], [[1]], [[4], [4]])", "[[2.0], [1.0]]")])
    .not_exportable(),
    Def::native("solve_continuous_lyapunov(a, q)", "The X with `a @ X + X @ conj(a.T) == q`.", |_, args| {
        lyapunov("solve_continuous_lyapunov", false, args)
    })
    .examples(&[("solve_continuous_lyapunov([[1, 0], [0, 2]], [[4, 3], [3, 4]])[0]", "[2.0, 1.0]")])
    .not_exportable(),
    Def::native("solve_discrete_lyapunov(a, q)", "The X with `X == a @ X @ conj(a.T) + q`.", |_, args| {
        lyapunov("solve_discrete_lyapunov", true, args)
    })
    .examples(&[("solve_discrete_lyapunov([[0.5]], [[3]])", "[[4.0]]")])
    .not_exportable(),
];

/// Of a square matrix whose derivative is not being taken: `(T, Z)`, which are real if it is.
pub(crate) fn decomposition(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    Ok(Value::tuple(apply(Schur, &[square("schur", &args.tensor(0)?)?], None)?))
}

struct Schur;

impl Routine for Schur {
    const WORKSPACE: usize = 6;

    fn name(&self) -> &'static str {
        "schur"
    }

    fn results(&self, Sizes { n, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, n], dtype); 2]
    }

    fn compute<T: Entry>(&self, Sizes { n, dtype, .. }: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        match dtype {
            DType::C128 => sumac_factor::complex_schur(n, bytemuck::cast_slice(a), outputs.next(), outputs.next())?,
            _ => sumac_factor::real_schur(n, bytemuck::cast_slice(a), outputs.next(), outputs.next())?,
        }
        Ok(None)
    }

    fn gradients(&self, _: &Pullback) -> Result<Vec<Option<Tensor>>> {
        bail!("internal error: the Schur form gets its derivative from its equations")
    }
}

/// A function of complex matrices that is cut along the negative axis.
#[derive(Clone, Copy, PartialEq)]
enum Principal {
    Root,
    Logarithm,
}

impl Routine for Principal {
    const WORKSPACE: usize = 10;

    fn name(&self) -> &'static str {
        if *self == Principal::Root { "sqrtm" } else { "logm" }
    }

    fn results(&self, Sizes { n, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, n], DType::C128)]
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let (function, noun) = match self {
            Principal::Root => (sumac_factor::square_root as fn(_, _, _) -> _, "principal square root"),
            Principal::Logarithm => (sumac_factor::logarithm as _, "logarithm"),
        };
        match function(sizes.n, bytemuck::cast_slice(a), outputs.next()) {
            Err(Failure::Singular { .. }) => {
                Err(error!("`{}` was given a singular matrix, which has no {noun}", self.name()).into())
            }
            outcome => outcome.map(|()| None).map_err(Fault::from),
        }
    }

    /// Neither rule divides by a gap between eigenvalues, so both hold where those repeat.
    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        // The plain transpose keeps an eigenvalue on the cut where it was, which the adjoint would not.
        let (a, gradient) = (at.inputs[0].matrix_transpose()?, at.cotangent(0)?.conj()?);
        if a.size() == 0 {
            return Ok(vec![None]);
        }
        let result = if *self == Principal::Root {
            let root = at.outputs[0].matrix_transpose()?;
            Sylvester { name: "sqrtm", is_discrete: false, is_gradient: true }.solve(&root, &root, &gradient)?
        } else {
            // The derivative along `g` is the top right block of the function of `[[a, g], [0, a]]`.
            let size =
                |x: &Tensor| x.stop_gradient().abs()?.reduce_keeping(Reducer::Max, &[a.rank() - 2, a.rank() - 1]);
            let ratio = size(&gradient)?.div(size(&a)?)?;
            let ratio = ratio.gt(0)?.select(&ratio, 1)?;
            let doubled = a.beside(&gradient.div(&ratio)?)?.above(&a.zeros_like()?.beside(&a)?)?;
            first(*self, &[doubled])?.split_rows(a.rows())?.0.split_columns(a.rows())?.1.mul(ratio)?
        };
        Ok(vec![Some(result.conj()?)])
    }
}

fn principal(function: Principal, args: &Args) -> Result<Value> {
    let a = square(function.name(), &args.tensor("A")?)?;
    let result = first(function, &[a.cast(DType::C128)?])?;
    let is_real =
        !a.dtype().is_complex() && !result.stop_gradient().imag()?.reduce_all(Reducer::Any)?.item()?.is_true();
    Ok(if is_real { result.real()?.cast(a.dtype())? } else { result }.into())
}

/// Of complex (a, b, c): the `x` of `a x + x b = c`, or of `x - a x b = c`.
#[derive(Clone, Copy)]
struct Sylvester {
    name: &'static str,
    is_discrete: bool,
    /// Whether `c` is a gradient, whose NaN should spread rather than stop the program.
    is_gradient: bool,
}

impl Sylvester {
    /// On stacks of matrices that broadcast.
    fn solve(self, a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Tensor> {
        let (a, b, c) = (square(self.name, a)?, square(self.name, b)?, matrices(self.name, c)?);
        if (c.rows(), c.columns()) != (a.rows(), b.rows()) {
            bail!(
                "`{}` needs `q` of shape ({}, {}), but it has shape {}",
                self.name,
                a.rows(),
                b.rows(),
                shape::format(c.shape())
            );
        }
        let stack = shape::broadcast(&shape::broadcast(a.stack_shape(), b.stack_shape())?, c.stack_shape())?;
        let dtype = a.dtype().promote(b.dtype()).promote(c.dtype());
        let inputs = [a, b, c].iter().map(|x| restack(&x.cast(DType::C128)?, &stack)).collect::<Result<Vec<_>>>()?;
        let x = Tensor::call_one(self, &inputs)?;
        if dtype.is_complex() { Ok(x) } else { x.real()?.cast(dtype) }
    }
}

impl Opaque for Sylvester {
    fn name(&self) -> &str {
        self.name
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[2].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let mut x = inputs[2].copy()?;
        let (m, n) = (x.shape()[x.rank() - 2], x.shape()[x.rank() - 1]);
        if x.size() == 0 {
            return Ok(vec![x]);
        }
        memory::check((m * m + n * n).saturating_mul(8 * size_of::<C128>()))?;
        let (a, b) = (inputs[0].values::<C128>()?, inputs[1].values::<C128>()?);
        let sides = x.values_mut::<C128>()?.chunks_exact_mut(m * n);
        for ((a, b), c) in a.chunks_exact(m * m).zip(b.chunks_exact(n * n)).zip(sides) {
            sumac_array::interrupt::check()?;
            if !self.is_gradient {
                check_sides(self.name, c)?;
            }
            sumac_factor::sylvester((m, a), (n, b), c, self.is_discrete).map_err(|failure| match failure {
                Failure::Singular { .. } if self.name == "sqrtm" => {
                    error!("`sqrtm` has no derivative at a singular matrix")
                }
                Failure::Singular { .. } => {
                    let clash = if self.is_discrete { "multiply to one" } else { "add up to zero" };
                    error!("the equation of `{}` is singular: an eigenvalue from each side {clash}", self.name)
                }
                other => explain(self.name, other),
            })?;
        }
        Ok(vec![x])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let [a, b, x] = [&at.inputs[0], &at.inputs[1], &at.outputs[0]].map(Tensor::matrix_transpose);
        let (a, b, x) = (a?, b?, x?);
        let by_c =
            Tensor::call_one(Sylvester { is_gradient: true, ..*self }, &[a.clone(), b.clone(), at.cotangent(0)?])?;
        let by_a = || if self.is_discrete { by_c.matmul(&b)?.matmul(&x) } else { by_c.matmul(&x)?.neg() };
        let by_b = || if self.is_discrete { x.matmul(&a)?.matmul(&by_c) } else { x.matmul(&by_c)?.neg() };
        let pulled = vec![at.wanted[0].then(by_a).transpose()?, at.wanted[1].then(by_b).transpose()?, Some(by_c)];
        at.by_problem(a.rank() - 2, pulled)
    }

    fn batching(&self) -> sumac_graph::Batching {
        sumac_graph::Batching::Leading
    }
}

fn lyapunov(name: &'static str, is_discrete: bool, args: &Args) -> Result<Value> {
    let a = square(name, &args.tensor("a")?)?;
    Ok(Sylvester { name, is_discrete, is_gradient: false }.solve(&a, &a.adjoint()?, &args.tensor("q")?)?.into())
}
