//! Finding elements in sorted vectors.

use std::cell::RefCell;
use std::collections::VecDeque;

use sumac_array::{Array, DType, Result, Scalar, Stamp, bail, shape, threads, with_dtype};
use sumac_graph::{CastMode, Dialect, Opaque, Shortcut, Tensor, Type, common_dtype};
use sumac_runtime::{Def, show_scalar};

use crate::sorting::{Ranked, precedes, sort};
use crate::take::take;
use crate::text::Alphabet;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "searchsorted(a, v, side=\"left\", sorter=none)",
        "Where each element of `v` would go in the sorted vector `a`: before its equals, or after them if `side=\"right\"`.",
        |_, a| {
            let (_, [sorted, wanted]) = Alphabet::arguments(a, [0, 1])?;
            let sorted = if a.is_none("sorter") || sorted.rank() != 1 { sorted } else { take(&sorted, &a.tensor("sorter")?, 0)? };
            Ok(searchsorted(&sorted, &wanted, a.choice("side", &["left", "right"])? == 1, "the first argument of `searchsorted`")?.into())
        },
    )
    .examples(&[("searchsorted([1.0, 2.0, 4.0], [0.0, 3.0])", "[0, 2]")]),
    Def::native("isin(element, test_elements, *, invert=false)", "Whether each element occurs among `test_elements`.", |_, a| {
        let (_, [elements, candidates]) = Alphabet::arguments(a, [0, 1])?;
        let found = isin(&elements, &candidates.ravel()?)?;
        Ok(if a.flag("invert")? { found.not()? } else { found }.into())
    })
    .examples(&[("isin([1, 2, 3], [3, 1])", "[true, false, true]")]),
];

/// Two arrays in one dtype in which they compare as they should.
fn comparable(function: &str, a: &Tensor, b: &Tensor) -> Result<[Tensor; 2]> {
    let exact = |x: &Tensor| x.dtype().is_integer() && x.dtype().size() == 4;
    // A weak integer need not fit a narrow type to be compared with it.
    let dtype = if exact(a) && b.dtype().is_signed() || exact(b) && a.dtype().is_signed() {
        DType::I64
    } else {
        common_dtype(function, [a, b])?
    };
    Ok([a.cast(dtype)?, b.cast(dtype)?])
}

/// NumPy's `searchsorted`. `what` names the vector in the error for one that is not sorted.
pub(crate) fn searchsorted(sorted: &Tensor, wanted: &Tensor, right: bool, what: &'static str) -> Result<Tensor> {
    if sorted.rank() != 1 {
        bail!("{what} must be a vector, but its shape is {}", shape::format(sorted.shape()));
    }
    Tensor::call_one(Search { right, what }, &comparable("searchsorted", sorted, wanted)?)
}

struct Search {
    right: bool,
    what: &'static str,
}

impl Search {
    /// Checks all of a vector, unless it has passed since it was last written: a search must not take linear time.
    fn check_order<T: Ranked + Into<Scalar>>(&self, sorted: &[T], stamp: Option<Stamp>) -> Result<()> {
        const MOST_REMEMBERED: usize = 64;
        thread_local!(static PASSED: RefCell<VecDeque<Stamp>> = RefCell::default());
        if stamp.as_ref().is_some_and(|stamp| PASSED.with_borrow(|passed| passed.contains(stamp))) {
            return Ok(());
        }
        if let Some(&[before, after]) = sorted.array_windows().find(|[a, b]| a.key(false) > b.key(false)) {
            bail!("{} must be in increasing order, but {} comes before {}", self.what, show_scalar(before.into()), show_scalar(after.into());
                "`sort` it, or reorder by its `argsort`");
        }
        PASSED.with_borrow_mut(|passed| {
            stamp.into_iter().for_each(|stamp| passed.push_front(stamp));
            passed.truncate(MOST_REMEMBERED);
        });
        Ok(())
    }

    fn find<T: Ranked + Into<Scalar>>(&self, sorted: &Array, wanted: &Array) -> Result<Array> {
        const CHUNK: usize = 1 << 13;
        let mut places = Array::zeros(wanted.shape(), DType::I64)?;
        let (stamp, sorted, wanted) = (sorted.stamp(), sorted.values::<T>()?, wanted.values::<T>()?);
        self.check_order(&sorted, stamp)?;
        // Keys made once are quicker to compare, which pays when the searches are many.
        let many = sorted.len() <= wanted.len().min(1 << 20);
        let keys: Vec<T::Key> = if many { sorted.iter().map(|value| value.key(false)).collect() } else { Vec::new() };
        let jobs = places.values_mut::<i64>()?.chunks_mut(CHUNK).zip(wanted.chunks(CHUNK));
        threads::for_each_item(jobs, &|_, (places, wanted)| {
            if wanted.len() > 1 && wanted.is_sorted_by_key(|value| value.key(false)) {
                self.find_rising(&sorted, wanted, places);
                return Ok(());
            }
            for (place, key) in places.iter_mut().zip(wanted.iter().map(|value| value.key(false))) {
                *place = match (many, self.right) {
                    (true, true) => keys.partition_point(|&other| other <= key),
                    (true, false) => keys.partition_point(|&other| other < key),
                    (false, true) => sorted.partition_point(|value| value.key(false) <= key),
                    (false, false) => sorted.partition_point(|value| value.key(false) < key),
                } as i64;
            }
            Ok(())
        })?;
        Ok(places)
    }

    /// Rising values, such as a grid to resample on, are each found in doubling steps from the one before.
    fn find_rising<T: Ranked>(&self, sorted: &[T], wanted: &[T], places: &mut [i64]) {
        let mut passed = 0;
        for (place, key) in places.iter_mut().zip(wanted.iter().map(|value| value.key(false))) {
            let is_before = |value: &T| if self.right { value.key(false) <= key } else { value.key(false) < key };
            let mut reach = 0;
            while sorted.get(passed + reach).is_some_and(is_before) {
                (passed, reach) = (passed + reach + 1, 2 * reach + 1);
            }
            passed += sorted[passed..sorted.len().min(passed + reach)].partition_point(is_before);
            *place = passed as i64;
        }
    }

    /// Binary search, a bit of the answer at a time.
    fn by_bisection(&self, sorted: &Tensor, wanted: &Tensor) -> Result<Tensor> {
        let length = sorted.size() as i64;
        let mut count = Tensor::zeros(wanted.shape(), DType::I64)?;
        for bit in (0..i64::BITS - length.leading_zeros()).rev() {
            let further = count.add(1i64 << bit)?.minimum(length)?;
            let value = sorted.gather(&[further.sub(1)?])?;
            let passes = if self.right { precedes(wanted, &value)?.not()? } else { precedes(&value, wanted)? };
            count = passes.select(further, count)?;
        }
        Ok(count)
    }
}

impl Opaque for Search {
    fn name(&self) -> &str {
        "searchsorted"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&inputs[1].shape, DType::I64)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![with_dtype!(inputs[0].dtype(), T => self.find::<T>(&inputs[0], &inputs[1])?)])
    }

    /// It checks the order each time, so the vector must be short, or no longer than the searches are many.
    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        let ([length, count], right) = ([0, 1].map(|at| inputs[at].shape.iter().product::<usize>()), self.right);
        let suits =
            inputs[0].dtype == DType::F64 && (1..=1024).contains(&count) && (1..=count.max(256)).contains(&length);
        suits.then_some(Shortcut::new(move |addresses: &[*mut u8]| {
            // SAFETY: the addresses are of the two inputs, and of room for the result.
            let (sorted, wanted, places) = unsafe {
                let input = |at: usize, length| std::slice::from_raw_parts(addresses[at].cast::<f64>(), length);
                (input(0, length), input(1, count), std::slice::from_raw_parts_mut(addresses[2].cast::<i64>(), count))
            };
            // `run` takes a NaN, and reports a wrong order.
            let is_plain = sorted.is_sorted() && !sorted[0].is_nan() && !wanted.iter().any(|value| value.is_nan());
            for (place, &own) in places.iter_mut().zip(wanted) {
                *place = sorted.partition_point(|&other| if right { other <= own } else { other < own }) as i64;
            }
            is_plain
        }))
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _: usize) -> Option<Result<Vec<Tensor>>> {
        (!batched[0]).then(|| Tensor::call(Search { ..*self }, inputs))
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(self.by_bisection(&inputs[0], &inputs[1]).map(|places| vec![places]))
    }
}

fn isin(elements: &Tensor, candidates: &Tensor) -> Result<Tensor> {
    const FEW: usize = 16;
    if candidates.size() <= FEW {
        return (0..candidates.size()).try_fold(Tensor::zeros(elements.shape(), DType::Bool)?, |found, k| {
            found.or(elements.eq(candidates.pick(0, k)?)?)
        });
    }
    if elements.dtype().is_integer()
        && candidates.dtype().is_integer()
        && elements.dtype().promote(candidates.dtype()).is_float()
    {
        // One side is `u64`: equal bits are equal numbers only when the top bit is clear.
        let [elements, candidates] = [elements, candidates].map(|x| x.cast_with(DType::I64, CastMode::Wrapping));
        let elements = elements?;
        return isin(&elements, &candidates?)?.and(elements.ge(0)?);
    }
    let [elements, candidates] = comparable("isin", elements, candidates)?;
    let sorted = sort(&candidates, 0, false)?;
    let places = searchsorted(&sorted, &elements, false, "the candidates")?.minimum(sorted.size() as i64 - 1)?;
    sorted.gather(&[places])?.eq(elements)
}
