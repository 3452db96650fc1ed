//! `cg` and `gmres`: their arguments, and derivatives that solve the adjoint system instead of retracing the steps.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{Array, DType, Result, Shape, bail, error, memory, shape};
use sumac_graph::{Linearized, Opaque, Pullback, Reducer, Tensor, Type, derivative_order, without_derivatives};
use sumac_runtime::{Args, Def, Host, Value};
use sumac_sparse::Operand;

use super::krylov::{Iteration, Method, Operator, length};
use crate::factorise::triangular::Transform;
use crate::sparse::systems::System;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "cg(A, b, x0=none, *, rtol=1e-10, atol=0.0, maxiter=none, M=none, strict=true)",
        "The x with `A @ x == b`, by conjugate gradients, for a symmetric positive definite matrix or a function that \
         applies one. `M` is a preconditioner: a matrix, a function or an `lu_factor` that applies something like the \
         inverse. Not converging is an error that says why, or with `strict=false` a warning.",
        |host, args| solve(host, args, Method::ConjugateGradients),
    )
    .examples(&[
        ("round(cg([[2, 1], [1, 2]], [4, 5]), 9)", "[1.0, 2.0]"),
        ("round(cg(v => 2 * v, [4, 6]), 9)", "[2.0, 3.0]"),
    ])
    .not_exportable(),
    Def::native(
        "gmres(A, b, x0=none, *, rtol=1e-10, atol=0.0, restart=none, maxiter=none, M=none, strict=true)",
        "As `cg`, for any square matrix. It starts afresh every `restart` steps: by default 30, and more while \
         progress is slow.",
        |host, args| {
            let restart = args.optional("restart", Args::size)?;
            solve(host, args, Method::Gmres(restart.map(|restart| restart.max(1))))
        },
    )
    .examples(&[("round(gmres([[2, 1], [0, 4]], [4, 8]), 9)", "[1.0, 2.0]")])
    .not_exportable(),
];

type Linear<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

/// How a system is to be solved.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    name: &'static str,
    method: Method,
    rtol: f64,
    atol: f64,
    budget: usize,
}

impl Settings {
    /// Conjugate gradients to full accuracy on `n` unknowns, on behalf of the function `name`.
    pub fn definite(name: &'static str, n: usize) -> Settings {
        Settings {
            name,
            method: Method::ConjugateGradients,
            rtol: 1e-13,
            atol: 0.0,
            budget: n.saturating_mul(10).max(100),
        }
    }

    /// The solution, or what there is of it and why it is not done. No derivative is recorded.
    fn run<'a>(
        self,
        matrix: Operator<'a>,
        preconditioner: Option<Operator<'a>>,
        b: &Tensor,
        start: Option<&Tensor>,
    ) -> Result<(Tensor, Option<String>)> {
        let largest = if b.size() == 0 { 0.0 } else { b.abs()?.reduce_all(Reducer::Max)?.item()?.to_f64() };
        if largest == 0.0 || !largest.is_finite() {
            return Ok((b.mul(largest)?, None));
        }
        let size = largest * length(&b.div(largest)?)?;
        let tolerance = self.rtol.max(self.atol / size);
        let start = start.map_or_else(|| b.zeros_like(), |start| start.div(size))?;
        let mut iteration = Iteration { matrix, preconditioner, tolerance, budget: self.budget, stretch: 0.0 };
        let (x, failure) = iteration.solve(self.method, &b.div(size)?.computed()?, start)?;
        Ok((x.mul(size)?.computed()?, failure.map(|reason| format!("`{}` did not converge: {reason}", self.name))))
    }

    /// Solves `matrix(x) = b` for a vector, with derivatives by `b` and by whatever `matrix` holds.
    pub fn solve(
        self,
        matrix: Linear,
        preconditioner: Option<Linear>,
        b: &Tensor,
        start: Option<&Tensor>,
    ) -> Result<(Tensor, Option<String>)> {
        let (mut x, failure) = without_derivatives(|| {
            let (mut forward, mut helper) = (matrix, preconditioner);
            self.run(&mut forward, helper.as_mut().map(|helper| helper as Operator), &b.stop_gradient(), start)
        })?;
        x = x.stop_gradient();
        // These corrections are zero, and each makes one more order of derivatives exact.
        let mut inverse = None;
        for _ in 0..derivative_order() {
            let residual = b.sub(matrix(&x)?)?;
            if !residual.is_taped() {
                break;
            }
            let inverse = match &inverse {
                Some(known) => known,
                None => inverse.insert(Inverse {
                    settings: Settings { atol: 0.0, ..self },
                    matrix: Recorded::new(matrix, b)?,
                    preconditioner: preconditioner.map(|helper| Recorded::new(helper, b)).transpose()?,
                    transposed: false,
                }),
            };
            x = x.add(Tensor::call_one(inverse.clone(), &[residual.sub(residual.stop_gradient())?])?)?;
        }
        Ok((x, failure))
    }
}

/// A linear function as a record of its operations, which can be applied or transposed with no program to call.
#[derive(Clone)]
struct Recorded(Rc<(Linearized, Linearized)>);

impl Recorded {
    fn new(function: Linear, like: &Tensor) -> Result<Recorded> {
        without_derivatives(|| {
            let backward =
                Linearized::new(&[Tensor::ones(like.shape(), like.dtype())?], &mut |x| Ok(vec![function(&x[0])?]))?;
            Ok(Recorded(Rc::new((backward.transposed()?, backward))))
        })
    }

    fn apply(&self, transposed: bool, x: &Tensor) -> Result<Tensor> {
        Ok(if transposed { &self.0.1 } else { &self.0.0 }.pull(std::slice::from_ref(x))?.swap_remove(0))
    }
}

/// Applies the inverse of a constant matrix, or of its transpose.
#[derive(Clone)]
struct Inverse {
    settings: Settings,
    matrix: Recorded,
    preconditioner: Option<Recorded>,
    transposed: bool,
}

impl Opaque for Inverse {
    fn name(&self) -> &str {
        self.settings.name
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        without_derivatives(|| {
            let mut matrix = |x: &Tensor| self.matrix.apply(self.transposed, x);
            let mut helper = self.preconditioner.as_ref().map(|helper| |x: &Tensor| helper.apply(self.transposed, x));
            match self.settings.run(
                &mut matrix,
                helper.as_mut().map(|helper| helper as Operator),
                &inputs[0].clone().into(),
                None,
            )? {
                (x, None) => Ok(vec![x.array()?]),
                (_, Some(failure)) => bail!("in its derivative, {failure}"),
            }
        })
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(Tensor::call_one(Inverse { transposed: !self.transposed, ..self.clone() }, &[at.cotangent(0)?])?)])
    }
}

/// A matrix, a function or a factorisation, as it acts on arrays of the right-hand side's shape, flattened.
struct Given {
    parameter: &'static str,
    value: Value,
    matrix: Option<Operand>,
    shape: Shape,
}

impl Given {
    fn read(args: &Args, parameter: &'static str, b: &Tensor) -> Result<Given> {
        let value = args.value(parameter).clone();
        let matrix = match () {
            _ if value.is_callable() || (parameter == "M" && value.as_object::<System>().is_some()) => None,
            _ if parameter == "M" && value.as_tuple().is_some() => None,
            _ if value.shape() == Some(&[b.size(); 2]) && b.rank() == 1 => {
                Some(args.read(parameter, Value::to_operand)?)
            }
            _ => bail!(
                "`{}` needs `{parameter}` to be a function, or a square matrix with a row for each item of the vector `b`; \
                 but it is {}, and `b` has shape {}",
                args.name(),
                value.describe(),
                shape::format(b.shape())
            ),
        };
        Ok(Given { parameter, value, matrix, shape: b.shape().into() })
    }

    fn apply(&self, host: &RefCell<&mut dyn Host>, x: &Tensor) -> Result<Tensor> {
        let (whole, host) = (x.reshape(&self.shape)?, &mut **host.borrow_mut());
        let y = match (&self.matrix, self.value.as_object::<System>()) {
            (Some(matrix), _) => matrix.matmul(&Operand::Dense(whole))?.dense()?,
            (_, Some(system)) => system.solve(&whole, Transform::None)?,
            _ if self.value.is_callable() => host.call(&self.value, vec![whole.into()])?.into_tensor()?,
            _ => host.call_library("lu_solve", vec![self.value.clone(), whole.into()])?.into_tensor()?,
        };
        if y.shape() != &self.shape[..] {
            let (wanted, found) = (shape::format(&self.shape), shape::format(y.shape()));
            bail!("`{}` must give an array of the shape of `b`, {wanted}, but it gave shape {found}", self.parameter);
        }
        y.cast(y.dtype().promote(x.dtype()))?.ravel()
    }
}

fn solve(host: &mut dyn Host, args: &Args, method: Method) -> Result<Value> {
    let (name, b) = (if matches!(method, Method::Gmres(_)) { "gmres" } else { "cg" }, args.tensor("b")?.inexact()?);
    memory::check(b.size().saturating_mul(8 * b.dtype().size()))?;
    let (rtol, atol, strict) = (args.float("rtol")?, args.float("atol")?, args.flag("strict")?);
    if !(rtol >= 0.0 && atol >= 0.0) {
        bail!("`{name}` needs `rtol` and `atol` of at least 0");
    }
    if b.size() > 0 && !b.stop_gradient().abs()?.reduce_all(Reducer::Max)?.item()?.to_f64().is_finite() {
        bail!("`{name}` needs finite numbers, but `b` holds NaN or infinity"; "`isfinite` shows where");
    }
    let usual = Settings::definite(name, b.size());
    let settings =
        Settings { method, rtol, atol, budget: args.optional("maxiter", Args::size)?.unwrap_or(usual.budget), ..usual };
    let matrix = Given::read(args, "A", &b)?;
    let preconditioner = (!args.is_none("M")).then(|| Given::read(args, "M", &b)).transpose()?;
    let calls = RefCell::new(host);
    // One product shows whether the answer is complex, and whether it is narrow.
    let probed = without_derivatives(|| matrix.apply(&calls, &b.stop_gradient().ravel()?))?;
    probed.stop_gradient().array()?;
    let (dtype, wide) = (probed.dtype(), probed.dtype().promote(DType::F64));
    let start = |start: Tensor| start.stop_gradient().cast_for_storing(wide)?.broadcast_to(b.shape())?.ravel();
    let start = args.optional("x0", Args::tensor)?.map(start).transpose().map_err(|error| args.blame("x0", error))?;
    let helper = preconditioner.as_ref().map(|helper| |x: &Tensor| helper.apply(&calls, x)?.cast_for_storing(wide));
    let helper = helper.as_ref().map(|helper| helper as Linear);
    let (x, failure) = settings.solve(&|x| matrix.apply(&calls, x), helper, &b.cast(wide)?.ravel()?, start.as_ref())?;
    let advice = match method {
        Method::ConjugateGradients => "a preconditioner `M=` speeds it up, and `gmres` and `solve` take any matrix",
        Method::Gmres(_) => "a preconditioner `M=` speeds it up, and `solve` needs none",
    };
    match failure {
        Some(failure) if strict => return Err(error!("{failure}"; "{advice}; `strict=false` returns what it has")),
        Some(failure) => calls.into_inner().warn(error!("{failure}"; "{advice}")),
        None => {}
    }
    Ok(x.reshape(b.shape())?.cast(dtype)?.into())
}
