//! Turns a routine on one matrix into a graph operation on stacks of any inexact dtype.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use smallvec::SmallVec;
use sumac_array::{Array, C128, DType, Element, Error, Result, Shape, aside, error, interrupt, memory, shape, threads};
use sumac_factor::{Failure, Field};
use sumac_graph::{Batching, Cotangent, Dialect, Opaque, Operand, Pullback, Shortcut, Tensor, Type};
use sumac_runtime::Host;

/// The types that routines compute in. `f32` is widened on the way in, and rounded on the way out.
pub(crate) trait Entry: Field + Element + Pod + From<f64> + Into<C128> {
    /// A real type drops the imaginary part.
    fn from_complex(value: C128) -> Self;
}

impl Entry for f64 {
    fn from_complex(value: C128) -> f64 {
        value.re
    }
}

impl Entry for C128 {
    fn from_complex(value: C128) -> C128 {
        value
    }
}

pub(super) type Types = SmallVec<[Type; 3]>;

/// The sizes of one problem: `a` is `m` by `n`, and `b`, if there is one, is `m` by `k`.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Of the inputs, before widening.
    pub dtype: DType,
}

impl Sizes {
    /// About how many multiply-adds the cheapest factorisation takes.
    fn work(self) -> usize {
        self.m.saturating_mul(self.n).saturating_mul(self.m.min(self.n) + self.k)
    }
}

/// Row-major room for the results of one problem, to be taken in order.
pub(super) struct Outputs<'a>(smallvec::IntoIter<[&'a mut [u8]; 3]>);

impl<'a> Outputs<'a> {
    /// The next result, if the routine declared another.
    pub fn optional<T: Pod>(&mut self) -> Option<&'a mut [T]> {
        self.0.next().map(|bytes| if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) })
    }

    pub fn next<T: Pod>(&mut self) -> &'a mut [T] {
        self.optional().unwrap_or_default()
    }
}

/// Why one problem has no answer.
pub(super) enum Fault {
    Numeric(Failure),
    Other(Error),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Fault {
        Fault::Numeric(failure)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Other(error)
    }
}

/// Success may come with a warning.
pub(super) type Verdict = Result<Option<Error>, Fault>;

pub(super) trait Routine: Send + Sync + 'static {
    /// About how many copies of the input it keeps at once, outside arrays.
    const WORKSPACE: usize;

    /// The library function that errors name.
    fn name(&self) -> &'static str;

    /// The results for one problem.
    fn results(&self, sizes: Sizes) -> Types;

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], b: &[T], outputs: Outputs) -> Verdict;

    /// The inputs' gradients. Unlike the graph's cotangents, complex gradients here are conjugated (they point
    /// uphill), which is how the literature writes these rules.
    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>>;

    /// See [`Opaque::batch`].
    fn batch(&self, _inputs: &[Tensor], _batched: &[bool]) -> Option<Result<Tensor>> {
        None
    }

    /// See [`Opaque::expand`].
    fn expand(&self, _dialect: Dialect, _inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        None
    }

    /// See [`Opaque::spell`].
    fn spell(&self, _operands: &[Operand], _result: &str) -> Option<String> {
        None
    }
}

/// Applies `routine` to one or two stacks of matrices, of one inexact dtype and one stack shape.
/// A warning goes to `host`, if there is one.
pub(super) fn apply<R: Routine>(routine: R, inputs: &[Tensor], host: Option<&mut dyn Host>) -> Result<Vec<Tensor>> {
    let warning = Rc::new(Cell::new(None));
    let results = Tensor::call(Stacked { routine: Arc::new(routine), warning: warning.clone() }, inputs)?;
    if let Some((host, warning)) = host.zip(warning.take()) {
        host.warn(warning);
    }
    Ok(results)
}

/// The first result of [`apply`], with no warning.
pub(super) fn first<R: Routine>(routine: R, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(apply(routine, inputs, None)?.swap_remove(0))
}

pub(super) fn all_finite<T: Entry>(values: &[T]) -> bool {
    bytemuck::cast_slice::<T, f64>(values).iter().fold(true, |finite, x| finite & x.is_finite())
}

/// Fails unless a right-hand side is finite.
pub(crate) fn check_sides<T: Entry>(function: &str, b: &[T]) -> Result<()> {
    if all_finite(b) { Ok(()) } else { Err(not_finite(function, "right-hand side")) }
}

fn not_finite(function: &str, what: &str) -> Error {
    error!("`{function}` needs finite numbers, but the {what} holds NaN or infinity"; "`isfinite` shows where")
}

pub(crate) fn explain(function: &str, failure: Failure) -> Error {
    let error = match failure {
        Failure::NotFinite => not_finite(function, "matrix"),
        Failure::Singular { condition } => {
            error!("`{function}` was given a matrix that is singular to working precision (condition estimate {condition:.1e})";
                "`lstsq` and `pinv` give the least-norm answer")
        }
        Failure::ZeroDiagonal { index } => {
            error!("`{function}` met a singular triangular matrix: diagonal entry {index} is zero")
        }
        Failure::NotPositiveDefinite { pivot } => {
            error!("`{function}` needs a positive definite matrix, but pivot {pivot} (counting from 0) is not positive";
                "`eigvalsh` shows how far off it is; if only by rounding, add a small multiple of `eye(n)`")
        }
        Failure::NoConvergence => error!("`{function}` did not converge"),
    };
    error.with_payload(failure)
}

struct Stacked<R> {
    routine: Arc<R>,
    warning: Rc<Cell<Option<Error>>>,
}

/// Splits the inputs' shapes into the stack's and the matrices'.
fn measure<'a>(a: &'a [usize], b: Option<&[usize]>, dtype: DType) -> (&'a [usize], Sizes) {
    let (stack, matrix) = a.split_at(a.len() - 2);
    (stack, Sizes { m: matrix[0], n: matrix[1], k: b.map_or(0, |b| b[b.len() - 1]), dtype })
}

fn in_stack(stack: &[usize], item: &Type) -> Shape {
    stack.iter().chain(&item.shape).copied().collect()
}

fn convert(array: &Array, dtype: DType) -> Result<Array> {
    if array.dtype() == dtype { Ok(array.clone()) } else { Tensor::from(array.clone()).cast(dtype)?.array() }
}

fn bytes_mut(array: &mut Array) -> Result<&mut [u8]> {
    Ok(match array.dtype() {
        DType::C128 => bytemuck::cast_slice_mut(array.values_mut::<C128>()?),
        DType::I32 => bytemuck::cast_slice_mut(array.values_mut::<i32>()?),
        _ => bytemuck::cast_slice_mut(array.values_mut::<f64>()?),
    })
}

/// Names the matrix at fault, if there are several.
fn locate(error: Error, stack: &[usize], mut position: usize) -> Error {
    if stack.is_empty() {
        return error;
    }
    let mut index = vec![0; stack.len()];
    for (place, &length) in index.iter_mut().zip(stack).rev() {
        (*place, position) = (position % length, position / length);
    }
    error.context(format_args!("matrix {index:?} of the stack"))
}

/// About how many multiply-adds make a job worth handing to another thread.
const JOB_WORK: usize = 1 << 16;
/// Up to this, faer multiplies with no scratch.
const SMALL_WORK: usize = 16 * 16 * 16;
/// This much takes tens of milliseconds, so it runs where an interrupt need not wait for it.
const LONG_WORK: usize = 1 << 30;
/// Compiled code calls a routine directly on matrices of up to this many elements.
const MOST_DIRECT: usize = 1024;
/// Matrices of this much work use the threads themselves.
const LARGE_WORK: usize = 1 << 24;

type Compute<'a, T> = &'a (dyn Fn(Sizes, &[T], &[T], Outputs) -> Verdict + Sync);

/// The results, and the first matrix's warning if any has one.
fn run_as<R: Routine, T: Entry>(routine: &R, sizes: Sizes, inputs: &[Array]) -> Result<(Vec<Array>, Option<Error>)> {
    let compute: Compute<T> = &|sizes, a, b, outputs| routine.compute(sizes, a, b, outputs);
    run_each(routine.name(), R::WORKSPACE, routine.results(sizes), compute, inputs)
}

/// All of [`run_as`] that need not be compiled again for each routine.
fn run_each<T: Entry>(
    name: &str,
    workspace: usize,
    types: Types,
    compute: Compute<T>,
    inputs: &[Array],
) -> Result<(Vec<Array>, Option<Error>)> {
    let (stack, sizes) = measure(inputs[0].shape(), inputs.get(1).map(Array::shape), inputs[0].dtype());
    let (Sizes { m, n, k, .. }, count) = (sizes, shape::checked_size(stack)?);
    let wide = |dtype| if dtype == DType::F32 { DType::F64 } else { dtype };
    let mut results: Vec<Array> =
        types.iter().map(|ty| Array::zeros(&in_stack(stack, ty), wide(ty.dtype))).collect::<Result<_>>()?;
    if inputs.iter().chain(&results).all(|array| array.size() == 0) {
        return Ok((types.iter().map(|ty| Array::zeros(&in_stack(stack, ty), ty.dtype)).collect::<Result<_>>()?, None));
    }
    let largest = results.iter().map(|result| result.size() / count.max(1)).fold(m * n.max(k), usize::max);
    if sizes.work() > SMALL_WORK {
        memory::reserve_product_scratch(sumac_factor::warm_up)?;
    }
    let dense = |input| convert(input, T::DTYPE)?.contiguous();
    let inputs: SmallVec<[Array; 2]> = inputs.iter().map(dense).collect::<Result<_>>()?;
    memory::check(largest.saturating_mul(workspace * size_of::<T>()))?;
    let values = |at: usize| inputs.get(at).and_then(Array::as_slice::<T>).unwrap_or_default();
    let (a, b) = (values(0), values(1));

    let warning = Mutex::new(None::<(usize, Error)>);
    let solve = |positions: std::ops::Range<usize>, mut room: Room| -> Result<()> {
        for position in positions {
            let (a, b) = (&a[position * m * n..][..m * n], &b[position * m * k..][..m * k]);
            match compute(sizes, a, b, Outputs(room.take(1).parts.into_iter())) {
                Ok(None) => {}
                Ok(Some(new)) => {
                    if let Ok(mut kept) = warning.lock()
                        && kept.as_ref().is_none_or(|(earlier, _)| position < *earlier)
                    {
                        *kept = Some((position, new));
                    }
                }
                Err(Fault::Numeric(failure)) => {
                    return Err(locate(explain(name, failure), stack, position));
                }
                Err(Fault::Other(error)) => return Err(locate(error, stack, position)),
            }
        }
        Ok(())
    };

    let mut room = Room { parts: results.iter_mut().map(bytes_mut).collect::<Result<_>>()?, count };
    let work = sizes.work().saturating_add(256);
    let per_job = (JOB_WORK / work).max(1);
    if count <= per_job {
        solve(0..count, room)?;
    } else if work >= LARGE_WORK {
        (0..count).try_for_each(|at| interrupt::check().and_then(|()| solve(at..at + 1, room.take(1))))?;
        drop(room);
    } else {
        let jobs = (0..count.div_ceil(per_job)).map(|_| room.take(per_job));
        threads::for_each_item(jobs, &|job, room| solve(job * per_job..job * per_job + room.count, room))?;
        drop(room);
    }
    let warning = warning.into_inner().ok().flatten().map(|(position, warning)| locate(warning, stack, position));
    Ok((results.iter().zip(&types).map(|(result, ty)| convert(result, ty.dtype)).collect::<Result<_>>()?, warning))
}

/// The memory of each result, for `count` consecutive problems.
struct Room<'a> {
    parts: SmallVec<[&'a mut [u8]; 3]>,
    count: usize,
}

impl<'a> Room<'a> {
    /// Splits off the first `count` problems, or all that are left.
    fn take(&mut self, count: usize) -> Room<'a> {
        let count = count.min(self.count);
        let each = |part: &mut &'a mut [u8]| part.split_off_mut(..part.len() / self.count * count).unwrap_or_default();
        let parts = self.parts.iter_mut().map(each).collect();
        self.count -= count;
        Room { parts, count }
    }
}

impl<R: Routine> Opaque for Stacked<R> {
    fn name(&self) -> &str {
        self.routine.name()
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        let (stack, sizes) = measure(&inputs[0].shape, inputs.get(1).map(|b| &*b.shape), inputs[0].dtype);
        Ok(self.routine.results(sizes).iter().map(|ty| Type::new(&in_stack(stack, ty), ty.dtype)).collect())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (_, sizes) = measure(inputs[0].shape(), inputs.get(1).map(Array::shape), inputs[0].dtype());
        let run = if sizes.dtype.is_complex() { run_as::<R, C128> } else { run_as::<R, f64> };
        // The routines that keep more copies also iterate more, and a full basis can be far larger than its matrix.
        let written = self.routine.results(sizes).iter().map(|ty| shape::checked_size(&ty.shape).unwrap_or(0)).max();
        let work = sizes.work().max(written.unwrap_or(0).saturating_mul(sizes.m.min(sizes.n).max(32)));
        let (results, warning) = if work.saturating_mul(R::WORKSPACE.pow(2).max(1)) < LONG_WORK {
            run(&self.routine, sizes, inputs)?
        } else {
            let (routine, inputs) = (self.routine.clone(), inputs.to_vec());
            aside(move || run(&routine, sizes, &inputs))?
        };
        self.warning.set(warning);
        Ok(results)
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let conjugated = |tensors: &[Option<Tensor>]| -> Result<Vec<Option<Tensor>>> {
            tensors.iter().map(|tensor| tensor.as_ref().map(Tensor::conj).transpose()).collect()
        };
        let gradients = self.routine.gradients(&Pullback { cotangents: &conjugated(at.cotangents)?, ..*at })?;
        at.by_problem(at.inputs[0].rank() - 2, conjugated(&gradients)?)
    }

    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        let (stack, sizes) = measure(&inputs[0].shape, inputs.get(1).map(|b| &*b.shape), inputs[0].dtype);
        let (Sizes { m, n, k, .. }, routine, count) = (sizes, self.routine.clone(), inputs.len());
        let is_small =
            stack.is_empty() && (1..=MOST_DIRECT).contains(&(m * n)) && (count == 1 || (1..=MOST_DIRECT).contains(&k));
        let bytes = |ty: &Type| ty.shape.iter().product::<usize>() * ty.dtype.size();
        let lengths: Vec<usize> = routine.results(sizes).iter().map(bytes).collect();
        (is_small && sizes.dtype == DType::F64).then_some(Shortcut::new(move |addresses: &[*mut u8]| {
            // SAFETY: the addresses are of row-major arrays of the types that it was made for, and nothing else refers
            // to the results.
            let (a, b, room) = unsafe {
                let input = |at: usize, length: usize| std::slice::from_raw_parts(addresses[at].cast::<f64>(), length);
                let result = |(&address, &length): (&*mut u8, &usize)| {
                    address.write_bytes(0, length);
                    std::slice::from_raw_parts_mut(address, length)
                };
                let room: SmallVec<[&mut [u8]; 3]> = addresses[count..].iter().zip(&lengths).map(result).collect();
                (input(0, m * n), input(count - 1, m * k), room)
            };
            matches!(routine.compute(sizes, a, b, Outputs(room.into_iter())), Ok(None))
        }))
    }

    fn has_warned(&self) -> bool {
        self.warning.take().is_some()
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _: usize) -> Option<Result<Vec<Tensor>>> {
        Some(self.routine.batch(inputs, batched)?.map(|result| vec![result]))
    }

    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        self.routine.expand(dialect, inputs)
    }

    fn spell(&self, dialect: Dialect, operands: &[Operand], results: &[String]) -> Option<String> {
        self.routine.spell(operands, results.first().filter(|_| dialect == Dialect::StableHlo)?)
    }
}

/// The batching rule of a solver whose matrix is shared: one factorisation for all right-hand sides.
pub(super) fn share_matrix<R: Routine + Copy>(
    routine: R,
    inputs: &[Tensor],
    batched: &[bool],
) -> Option<Result<Tensor>> {
    let solver = &mut |a, b| first(routine, &[a, b]);
    (!batched[0]).then(|| crate::matrix::solve_with(routine.name(), &inputs[0], &inputs[1], solver))
}
