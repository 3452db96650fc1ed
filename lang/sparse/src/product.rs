//! Products of a sparse matrix and a dense array, and the sampled product that is their derivative.

use std::rc::Rc;

use sumac_array::{Array, DType, Result, Shape, bail, interrupt, shape, with_dtype};
use sumac_graph::{Combine, Cotangent, Dialect, Opaque, Pullback, Tensor, Type, Typing};

use crate::bands::{JOB, bands, for_each_part};
use crate::term::Term;
use crate::used::pull_products;
use crate::{Operand, Pattern, Sparse};

/// The matrix with this pattern and these values, or its transpose, times `x` along the first axis of `x`.
pub fn product(pattern: &Rc<Pattern>, values: &Tensor, x: &Tensor, transposed: bool) -> Result<Tensor> {
    Tensor::call_one(Product { pattern: pattern.clone(), transposed }, &[values.clone(), x.clone()])
}

/// For each entry `(i, j)` of the pattern, the sum of `u[i] * v[j]`.
pub fn sampled(pattern: &Rc<Pattern>, u: &Tensor, v: &Tensor) -> Result<Tensor> {
    Tensor::call_one(Sampled(pattern.clone()), &[u.clone(), v.clone()])
}

/// The dtype of `a @ b`, whose inner lengths must agree. Each comes as its shape and its values.
pub(crate) fn check_product((a, first): (&[usize], &Tensor), (b, second): (&[usize], &Tensor)) -> Result<DType> {
    let shapes = || format!("{} and {}", shape::format(a), shape::format(b));
    match (a.last(), b.get(b.len().saturating_sub(2))) {
        (Some(inner), Some(outer)) if inner != outer => {
            bail!("cannot multiply shapes {} with `@`: the inner lengths, {inner} and {outer}, differ", shapes();
                "`.T` transposes")
        }
        (Some(_), Some(_)) => Typing::Arithmetic.resolve("@", [first.kind(), second.kind()].into_iter()),
        _ => bail!("`@` needs arrays with at least one axis, but the shapes are {}", shapes(); "to scale, write `*`"),
    }
}

impl Operand {
    /// `self @ other`, which is sparse if both are.
    pub fn matmul(&self, other: &Operand) -> Result<Operand> {
        match (self, other) {
            (Operand::Sparse(a), Operand::Sparse(b)) => a.times_sparse(b).map(Operand::Sparse),
            (Operand::Sparse(a), Operand::Dense(x)) => a.times(x).map(Operand::Dense),
            (Operand::Dense(x), Operand::Sparse(a)) => a.times_on_left(x).map(Operand::Dense),
            (Operand::Dense(x), Operand::Dense(y)) => x.matmul(y).map(Operand::Dense),
        }
    }
}

impl Sparse {
    /// `self @ x`.
    pub fn times(&self, x: &Tensor) -> Result<Tensor> {
        let dtype = check_product((self.shape(), &self.values), (x.shape(), x))?;
        self.along(x, x.rank().saturating_sub(2), dtype, false)
    }

    /// `x @ self`.
    pub fn times_on_left(&self, x: &Tensor) -> Result<Tensor> {
        let dtype = check_product((x.shape(), x), (self.shape(), &self.values))?;
        self.along(x, x.rank() - 1, dtype, true)
    }

    pub(crate) fn along(&self, x: &Tensor, axis: usize, dtype: DType, transposed: bool) -> Result<Tensor> {
        let y = product(&self.pattern, &self.values.cast(dtype)?, &x.cast(dtype)?.move_axis(axis, 0)?, transposed)?;
        Ok(y.move_axis(0, axis)?.made_of([&self.values, x]))
    }
}

#[derive(Clone)]
struct Product {
    pattern: Rc<Pattern>,
    transposed: bool,
}

/// A vector of more bytes than this outgrows the inner caches, and its scattered elements are fetched ahead.
const CACHED: usize = 1 << 20;
const AHEAD: usize = 48;

#[inline(always)]
fn prefetch<T>(_place: *const T) {
    // SAFETY: a prefetch reads nothing, so any address will do.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
    }
}

/// Each `y[i]` is row `i` times `x`, where the rows begin at `starts`.
///
/// # Safety
/// Every column must be below the length of `x`.
unsafe fn rows_times_vector<T: Term>(
    starts: &[u32],
    columns: &[u32],
    values: &[T],
    x: &[T],
    y: &mut [T],
) -> Result<()> {
    let is_far = size_of_val(x) > CACHED;
    for (sum, span) in y.iter_mut().zip(starts.windows(2)) {
        let (span, mut total) = (span[0] as usize..span[1] as usize, T::default());
        for (at, (&column, &value)) in span.clone().zip(columns[span.clone()].iter().zip(&values[span])) {
            if is_far && let Some(&later) = columns.get(at + AHEAD) {
                prefetch(x.as_ptr().wrapping_add(later as usize));
            }
            // SAFETY: the caller promises it.
            total.add_product(value, unsafe { *x.get_unchecked(column as usize) })?;
        }
        *sum = total;
    }
    Ok(())
}

impl Product {
    fn result_shape(&self, x: &[usize]) -> Shape {
        [self.pattern.shape()[usize::from(self.transposed)]].iter().chain(&x[1..]).copied().collect()
    }

    fn run_as<T: Term>(&self, values: &Array, x: &Array) -> Result<Array> {
        let mut output = Array::zeros(&self.result_shape(x.shape()), T::DTYPE)?;
        let (k, y) = (x.shape()[1..].iter().product::<usize>(), output.values_mut::<T>()?);
        let (values, x) = (&*values.values::<T>()?, &*x.values::<T>()?);
        let (starts, columns) = (self.pattern.starts(), self.pattern.columns());
        let add = |y: &mut [T], value: T, x: &[T]| y.iter_mut().zip(x).try_for_each(|(y, &x)| y.add_product(value, x));
        if k == 0 {
            return Ok(output);
        }
        let firsts = bands(starts, JOB / k);
        if self.transposed {
            for band in firsts.windows(2) {
                interrupt::check()?;
                for row in band[0]..band[1] {
                    for at in self.pattern.span(row) {
                        add(&mut y[columns[at] as usize * k..][..k], values[at], &x[row * k..][..k])?;
                    }
                }
            }
            return Ok(output);
        }
        assert_eq!(x.len(), self.pattern.shape()[1] * k);
        for_each_part(y, &firsts.iter().map(|row| row * k).collect::<Vec<_>>(), &|band, y| {
            let starts = &starts[firsts[band]..];
            if k == 1 {
                // SAFETY: a pattern's columns are below its width, which is the length of `x`.
                return unsafe { rows_times_vector(starts, columns, values, x, y) };
            }
            for (y, span) in y.chunks_exact_mut(k).zip(starts.windows(2)) {
                for at in span[0] as usize..span[1] as usize {
                    add(y, values[at], &x[columns[at] as usize * k..][..k])?;
                }
            }
            Ok(())
        })?;
        Ok(output)
    }

    fn by_gather_and_scatter(&self, values: &Tensor, x: &Tensor) -> Result<Tensor> {
        let (inner, outer) = if self.transposed { (0, 1) } else { (1, 0) };
        let terms = x.gather(&[self.pattern.indices(inner)?])?.transpose()?.mul(values)?.transpose()?;
        let mut result = Tensor::zeros(&self.result_shape(x.shape()), x.dtype())?;
        result.scatter(&[self.pattern.indices(outer)?], &terms, Combine::Add)?;
        Ok(result)
    }
}

impl Opaque for Product {
    fn name(&self) -> &str {
        "sparse @"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.result_shape(&inputs[1].shape), inputs[1].dtype)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![with_dtype!(inputs[0].dtype(), T => self.run_as::<T>(&inputs[0], &inputs[1]))?])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let has_all = [true, self.pattern.is_filled()[usize::from(!self.transposed)]];
        pull_products(at, has_all, &|own, cotangent, other| match (own, self.transposed) {
            (0, false) => sampled(&self.pattern, cotangent, other),
            (0, true) => sampled(&self.pattern, other, cotangent),
            _ => product(&self.pattern, other, cotangent, !self.transposed),
        })
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _: usize) -> Option<Result<Vec<Tensor>>> {
        let shared =
            || product(&self.pattern, &inputs[0], &inputs[1].move_axis(0, 1)?, self.transposed)?.move_axis(1, 0);
        (!batched[0]).then(|| Ok(vec![shared()?]))
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(self.by_gather_and_scatter(&inputs[0], &inputs[1]).map(|result| vec![result]))
    }
}

struct Sampled(Rc<Pattern>);

impl Sampled {
    fn run_as<T: Term>(&self, u: &Array, v: &Array) -> Result<Array> {
        let (mut output, k) = (Array::zeros(&[self.0.len()], T::DTYPE)?, u.shape()[1..].iter().product::<usize>());
        let (u, v, starts, columns) = (&*u.values::<T>()?, &*v.values::<T>()?, self.0.starts(), self.0.columns());
        let firsts = bands(starts, JOB / k.max(1));
        let cuts: Vec<usize> = firsts.iter().map(|&row| starts[row] as usize).collect();
        for_each_part(output.values_mut::<T>()?, &cuts, &|band, part| {
            for row in firsts[band]..firsts[band + 1] {
                for at in starts[row] as usize..starts[row + 1] as usize {
                    for (&a, &b) in u[row * k..][..k].iter().zip(&v[columns[at] as usize * k..][..k]) {
                        part[at - cuts[band]].add_product(a, b)?;
                    }
                }
            }
            Ok(())
        })?;
        Ok(output)
    }
}

impl Opaque for Sampled {
    fn name(&self) -> &str {
        "sampled @"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&[self.0.len()], inputs[0].dtype)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![with_dtype!(inputs[0].dtype(), T => self.run_as::<T>(&inputs[0], &inputs[1]))?])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        pull_products(at, self.0.is_filled(), &|own, cotangent, other| product(&self.0, cotangent, other, own == 1))
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let side = |axis: usize| inputs[axis].gather(&[self.0.indices(axis)?]);
        let others: Shape = (1..inputs[0].rank()).collect();
        Some(side(0).and_then(|u| Ok(vec![u.mul(side(1)?)?.sum(&others)?])))
    }
}
