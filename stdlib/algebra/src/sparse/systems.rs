//! Sparse square systems and determinants, whose derivatives solve again with the same factors.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use sumac_array::{Array, C128, DType, Error, ErrorKind, Result, aside, bail, error, interrupt, memory, shape};
use sumac_factor::{Analysis, Factors, Failure, Method, Rows, SparseFailure, SparseField};
use sumac_graph::{Dialect, Opaque, Pullback, Tensor, Type};
use sumac_runtime::{Args, Host, Object, Sparse, Value};
use sumac_sparse::{Pattern, sampled};

use crate::factorise::routine::{Entry, check_sides, explain};
use crate::factorise::systems::unless_singular;
use crate::factorise::triangular::Transform;
use crate::matrix::{as_column, epsilon};

/// Even with complete fill, fewer entries than this factorise in a fraction of a second.
const MANY_ENTRIES: usize = 10_000;

/// Gives `work` the matrix as `sumac_factor` takes it, and words any failure on behalf of `function`.
fn with_rows<T: Entry, R: Send + 'static>(
    function: &str,
    pattern: &Pattern,
    values: &Array,
    work: impl FnOnce(Rows<T>, Method) -> Result<R, SparseFailure> + Send + 'static,
) -> Result<R> {
    let (values, analysis) = (values.clone(), analysis(pattern));
    let run = move |starts: &[u32], columns: &[u32]| -> Result<_> {
        let rows = Rows { starts, columns, values: &values.values::<T>()? };
        let has_room = &|bytes| memory::check(bytes).is_ok();
        Ok(work(rows, Method { epsilon: 0.0, definite: false, analysis: &analysis, has_room }))
    };
    let outcome = if pattern.len() < MANY_ENTRIES {
        run(pattern.starts(), pattern.columns())?
    } else {
        let (starts, columns) = (pattern.starts().to_vec(), pattern.columns().to_vec());
        aside(move || run(&starts, &columns))?
    };
    outcome.map_err(|failure| match failure {
        SparseFailure::NotFinite => explain(function, Failure::NotFinite),
        SparseFailure::Singular { condition } => explain(function, Failure::Singular { condition }),
        SparseFailure::Indefinite => error!("`{function}` needs a positive definite matrix")
            .with_payload(Failure::NotPositiveDefinite { pivot: 0 }),
        SparseFailure::TooLarge => {
            error!("not enough memory for the factors that `{function}` makes of this sparse matrix";
            "`cg` and `gmres` solve a system without factorising it")
            .with_kind(ErrorKind::Memory)
        }
    })
}

pub(crate) fn analysis(pattern: &Pattern) -> Arc<Analysis> {
    let kept = pattern.analysis.get_or_init(|| Rc::new(Arc::<Analysis>::default()));
    kept.downcast_ref().cloned().unwrap_or_default()
}

/// Whether the error says that a matrix is singular, or is not positive definite.
pub(crate) fn is_unsolvable(error: &Error) -> bool {
    matches!(error.payload(), Some(Failure::Singular { .. } | Failure::NotPositiveDefinite { .. }))
}

enum Factorised {
    Real(Box<dyn Factors<f64>>),
    Complex(Box<dyn Factors<C128>>),
}

/// Of (values, b): the solution, along the first axis of `b`. Both are `f64` or `c128`.
#[derive(Clone)]
struct Solve {
    name: &'static str,
    pattern: Rc<Pattern>,
    epsilon: f64,
    definite: bool,
    transposed: bool,
    /// Whether `b` is a gradient. Then NaN in it, or a singular matrix, gives NaN rather than stops the program; and if
    /// it is zero, nothing is solved.
    is_gradient: bool,
    /// The matrix is singular too if its inverse, with no scaling, stretches some vector about this much.
    most_growth: f64,
    /// The values that were last factorised, and their factors.
    last: Rc<RefCell<Option<(Array, Factorised)>>>,
}

impl Solve {
    fn factors<T: Entry + SparseField>(&self, values: &Array) -> Result<Box<dyn Factors<T>>> {
        let (epsilon, definite, most_growth) = (self.epsilon, self.definite, self.most_growth);
        with_rows(self.name, &self.pattern, values, move |rows: Rows<T>, method| {
            let factors = T::factorise_sparse(rows, Method { epsilon, definite, ..method })?;
            if most_growth.is_finite() {
                let entry = |k: usize| T::from(((k * k + 1) as f64).sin());
                let mut probe: Vec<T> = (0..rows.starts.len() - 1).map(entry).collect();
                factors.solve(false, 1, &mut probe);
                let growth = probe.iter().map(|&x| Into::<C128>::into(x).norm_sqr()).sum::<f64>().sqrt();
                if growth > most_growth {
                    return Err(SparseFailure::Singular { condition: growth });
                }
            }
            Ok(factors)
        })
    }

    fn prepare(&self, values: &Array) -> Result<()> {
        if self.pattern.shape()[0] > 0 && !self.last.borrow().as_ref().is_some_and(|(known, _)| known.same_bits(values))
        {
            self.last.take();
            let factors = match values.dtype() {
                DType::C128 => Factorised::Complex(self.factors(values)?),
                _ => Factorised::Real(self.factors(values)?),
            };
            // A compiled loop writes new values into the same buffer.
            self.last.replace(Some((values.copy()?, factors)));
        }
        Ok(())
    }
}

impl Opaque for Solve {
    fn name(&self) -> &str {
        self.name
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[1].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (mut x, n) = (inputs[1].copy()?, self.pattern.shape()[0]);
        // To a real matrix, the two parts of a complex column are two columns.
        let parts: &mut [f64] = match x.dtype() {
            DType::C128 => bytemuck::cast_slice_mut(x.values_mut::<C128>()?),
            _ => x.values_mut()?,
        };
        if !self.is_gradient {
            check_sides(self.name, parts)?;
        } else if parts.iter().all(|&part| part == 0.0) {
            return Ok(vec![x]);
        }
        match self.prepare(&inputs[0].contiguous()?) {
            Err(error) if self.is_gradient && is_unsolvable(&error) => parts.fill(f64::NAN),
            outcome => outcome?,
        }
        match self.last.borrow().as_ref().map(|last| &last.1) {
            Some(Factorised::Real(factors)) => factors.solve(self.transposed, parts.len() / n, parts),
            Some(Factorised::Complex(factors)) => {
                factors.solve(self.transposed, parts.len() / n / 2, bytemuck::cast_slice_mut(parts))
            }
            None => {}
        }
        Ok(vec![x])
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let adjoint = Solve { transposed: !self.transposed, is_gradient: true, ..self.clone() };
        let (values, x) = (&at.inputs[0], &at.outputs[0]);
        let by_b = Tensor::call_one(adjoint, &[values.clone(), at.cotangent(0)?])?;
        let by_values = at.wanted[0].then(|| {
            let (u, v) = if self.transposed { (x, &by_b) } else { (&by_b, x) };
            let products = sampled(&self.pattern, u, v)?.neg()?;
            if values.dtype().is_complex() { Ok(products) } else { products.real() }
        });
        Ok(vec![by_values.transpose()?, Some(by_b)])
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _: usize) -> Option<Result<Vec<Tensor>>> {
        let shared =
            || Tensor::call_one(self.clone(), &[inputs[0].clone(), inputs[1].move_axis(0, 1)?])?.move_axis(1, 0);
        (!batched[0]).then(|| Ok(vec![shared()?]))
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let densely = || {
            let (a, b) = (Sparse::new(self.pattern.clone(), inputs[0].clone())?.dense()?, &inputs[1]);
            let sides = b.reshape(&[b.shape()[0], b.shape()[1..].iter().product()])?;
            crate::factorise::systems::solve(&if self.transposed { a.transpose()? } else { a }, &sides)?
                .reshape(b.shape())
        };
        Some(densely().map(|x| vec![x]))
    }
}

/// A square matrix that is factorised when it is first solved with, and only then.
#[derive(Clone)]
pub(crate) struct System {
    matrix: Sparse,
    solve: Solve,
}

impl System {
    /// The matrix is singular if its condition estimate exceeds `1 / epsilon`.
    pub fn new(name: &'static str, matrix: &Sparse, epsilon: f64) -> Result<System> {
        if matrix.shape()[0] != matrix.shape()[1] {
            bail!("`{name}` needs a square matrix, but the shape is {}", shape::format(matrix.shape());
                "`lstsq` finds the best fit of a rectangular system");
        }
        let pattern = matrix.pattern().clone();
        let solve = Solve {
            name,
            pattern,
            epsilon,
            definite: false,
            transposed: false,
            is_gradient: false,
            most_growth: f64::INFINITY,
            last: Rc::default(),
        };
        Ok(System { matrix: matrix.cast(matrix.dtype().inexact())?, solve })
    }

    /// Refuses a matrix that is not positive definite.
    pub fn definite(mut self) -> System {
        self.solve.definite = true;
        self
    }

    /// Takes its right-hand sides for gradients: see [`Solve::is_gradient`] and [`Solve::most_growth`].
    pub fn for_gradients(mut self, most_growth: f64) -> System {
        (self.solve.is_gradient, self.solve.most_growth) = (true, most_growth);
        self
    }

    fn wide_values(&self) -> Result<Tensor> {
        self.matrix.values().cast(self.matrix.dtype().promote(DType::F64))
    }

    /// Factorises now. The matrix must be known, though a derivative may be recorded.
    pub fn prepare(&self) -> Result<()> {
        self.solve.prepare(&self.wide_values()?.stop_gradient().array()?.contiguous()?)
    }

    /// NumPy's `solve`: `b` is one vector, or matrices.
    pub fn solve(&self, b: &Tensor, transform: Transform) -> Result<Tensor> {
        let (axis, n) = (b.rank().saturating_sub(2), self.matrix.shape()[0]);
        if b.shape().get(axis) != Some(&n) {
            let (name, found) = (self.solve.name, shape::format(b.shape()));
            bail!("`{name}` needs a right-hand side with {n} rows, but the shapes are ({n}, {n}) and {found}";
                "it is one vector, or matrices whose columns are vectors");
        }
        let dtype = self.matrix.dtype().promote(b.dtype().inexact());
        let turned = |x: Tensor| if transform == Transform::Adjoint { x.conj() } else { Ok(x) };
        let solve = Solve { transposed: transform != Transform::None, ..self.solve.clone() };
        let sides = turned(b.cast(dtype.promote(DType::F64))?)?.move_axis(axis, 0)?;
        turned(Tensor::call_one(solve, &[self.wide_values()?, sides])?)?.move_axis(0, axis)?.cast(dtype)
    }
}

pub(super) fn solve(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value("a").as_sparse() else { return Ok(None) };
    let b = args.tensor("b")?;
    let dtype = matrix.dtype().inexact().promote(b.dtype().inexact());
    let by = |epsilon| System::new("solve", matrix, epsilon)?.solve(&b, Transform::None);
    let anyway = || match by(0.0) {
        Err(error) if is_unsolvable(&error) => Tensor::from(f64::INFINITY).cast(dtype)?.broadcast_to(b.shape()),
        outcome => outcome,
    };
    Ok(Some(unless_singular(host, args, by(epsilon(dtype)), anyway)?.into()))
}

pub(super) fn solve_triangular(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value("a").as_sparse().filter(|matrix| matrix.shape()[0] == matrix.shape()[1]) else {
        return Ok(None);
    };
    let is_lower = match args.optional("lower", Args::flag)? {
        Some(is_lower) => is_lower,
        None => {
            let present = matrix.nonzero_in(&matrix.values().stop_gradient().array()?)?;
            let holds = |is_lower: &bool| present.pattern().entries().all(|(i, j)| i == j || (j < i) == *is_lower);
            let Some(is_lower) = [false, true].into_iter().find(holds) else { return Ok(None) };
            is_lower
        }
    };
    let is_unit = args.flag("unit_diagonal")?;
    let mut parts = vec![([0, 0], matrix.filter(|i, j| if i == j { !is_unit } else { (j < i) == is_lower })?)];
    if is_unit {
        parts.push(([0, 0], Sparse::from_diagonals(*matrix.shape(), &[(0, Tensor::ones(&[], matrix.dtype())?)])?));
    }
    let triangle = if is_unit { Sparse::from_blocks(*matrix.shape(), &parts)? } else { parts.remove(0).1 };
    Ok(Some(System::new("solve_triangular", &triangle, 0.0)?.solve(&args.tensor("b")?, Transform::read(args)?)?.into()))
}

impl Object for System {
    fn kind(&self) -> &'static str {
        "sparse factorisation"
    }

    fn unpacked(&self) -> Option<Result<Value>> {
        Some(self.matrix.dense().and_then(|matrix| crate::factorise::lu::factor(&matrix)))
    }
}

pub(super) fn lu_factor(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let is_plain = |matrix: &&Sparse| matrix.shape()[0] == matrix.shape()[1] && !matrix.values().is_batched();
    let Some(matrix) = args.value("a").as_sparse().filter(is_plain) else { return Ok(None) };
    let system = System::new("lu_solve", matrix, 0.0)?;
    // As with a dense matrix, it is solving with a singular one that fails.
    match system.prepare() {
        Err(error) if !is_unsolvable(&error) => Err(error),
        _ => Ok(Some(Value::object(system))),
    }
}

/// Of the values: the determinant's sign, and the logarithm of its size.
struct LogDeterminant(Rc<Pattern>);

/// How many columns of the inverse the derivative holds at once.
const INVERSE_COLUMNS: usize = 64;

impl LogDeterminant {
    fn run_as<T: Entry + SparseField>(&self, values: &Array) -> Result<Vec<Array>> {
        let determinant = with_rows("slogdet", &self.0, values, T::sparse_determinant)?;
        let (sign, logarithm) = crate::factorise::systems::sign_and_logarithm(determinant);
        Ok(vec![Array::from_slice(&[], &[sign])?, Array::from_slice(&[], &[logarithm])?])
    }

    /// The elements of the transposed inverse at the matrix's own entries.
    fn inverse_entries(&self, values: &Tensor) -> Result<Tensor> {
        let system = System::new("slogdet", &Sparse::new(self.0.clone(), values.clone())?, f64::EPSILON / 16.0)?;
        let (n, rows, columns, mut parts) = (self.0.shape()[0], self.0.indices(0)?, self.0.indices(1)?, Vec::new());
        for first in (0..n).step_by(INVERSE_COLUMNS) {
            interrupt::check()?;
            let end = n.min(first + INVERSE_COLUMNS);
            let own =
                |indices: &Tensor| indices.slice(0, self.0.starts()[first] as usize, self.0.starts()[end] as usize);
            let units = as_column(&Tensor::iota(n)?)?.eq(Tensor::iota(end - first)?.add(first as i64)?)?;
            parts.push(
                system
                    .solve(&units, Transform::None)?
                    .gather(&[own(&columns)?, own(&rows)?.sub(first as i64)?])?
                    .computed()?,
            );
        }
        Tensor::concat(&parts, 0)
    }
}

impl Opaque for LogDeterminant {
    fn name(&self) -> &str {
        "slogdet"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&[], inputs[0].dtype), Type::new(&[], DType::F64)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        if inputs[0].dtype().is_complex() { self.run_as::<C128>(&inputs[0]) } else { self.run_as::<f64>(&inputs[0]) }
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let weight = match at.inputs[0].dtype() {
            DType::C128 => at.cotangent(1)?.complex(at.cotangent(0)?.mul(&at.outputs[0])?.imag()?)?,
            _ => at.cotangent(1)?,
        };
        Ok(vec![Some(weight.mul(self.inverse_entries(&at.inputs[0])?)?)])
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(
            Sparse::new(self.0.clone(), inputs[0].clone())
                .and_then(|a| crate::factorise::systems::slogdet(&a.dense()?)),
        )
    }
}

pub(super) fn slogdet(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let is_plain = |matrix: &&Sparse| matrix.shape()[0] == matrix.shape()[1] && matrix.size() > 0;
    let Some(matrix) = args.value("a").as_sparse().filter(is_plain) else { return Ok(None) };
    let dtype = matrix.dtype().inexact();
    let parts =
        Tensor::call(LogDeterminant(matrix.pattern().clone()), &[matrix.values().cast(dtype.promote(DType::F64))?])?;
    Ok(Some(Value::tuple([parts[0].cast(dtype)?, parts[1].cast(dtype.real())?])))
}
