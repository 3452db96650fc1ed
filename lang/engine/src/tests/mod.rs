//! Seeded property tests against plain loops over scalars. `SUMAC_SEEDS` sets how many cases each runs.

mod contractions;
mod fusion;
mod sorting;
mod writes;

use sumac_array::{Array, C128, DType, Result, Scalar, Shape, Step, View, shape};
use sumac_simd::Isa;

use crate::{Reducer, funcs};

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn shuffled(&mut self, count: usize) -> Shape {
        let mut order: Shape = (0..count).collect();
        (1..count).for_each(|k| order.swap(k, self.below(k + 1)));
        order
    }

    /// Of at most `size` elements.
    fn shape(&mut self, size: usize) -> Shape {
        loop {
            let shape: Shape = (0..self.below(5)).map(|_| self.pick(&[1, 2, 3, 4, 5, 8, 12, 19, 37, 70])).collect();
            if shape.iter().product::<usize>() <= size {
                return shape;
            }
        }
    }

    /// Small whole numbers, whose sums are exact in any order, with any strides.
    fn array(&mut self, shape: &[usize], dtype: DType) -> Array {
        let order = if self.below(3) == 0 { self.shuffled(shape.len()) } else { (0..shape.len()).collect() };
        let mut view = View { shape: shape.into(), ..View::default() };
        let mut stored = Shape::new();
        for (source, axis) in order.into_iter().enumerate() {
            let by = self.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 1, -1, 2, 0]);
            let span = shape[axis].saturating_sub(1) * isize::unsigned_abs(by);
            stored.push(span + 1 + usize::from(self.below(8) == 0));
            view.starts.push(if by < 0 { span } else { 0 });
            view.steps.push(Step { axis, source, by });
        }
        let mut number = || self.below(9) as i64 - 4;
        let mut element = |_: &[usize]| match dtype {
            DType::C128 => Ok(Scalar::C128(C128::new(number() as f64, number() as f64))),
            DType::Bool => Ok(Scalar::Bool(number() > 0)),
            _ => Ok(Scalar::I64(number()).wrapping_cast(dtype)),
        };
        tabulate(&stored, dtype, &mut element).unwrap().view(&view).unwrap()
    }

    /// A transpose, slice, flip, broadcast, window or diagonal of a shape that is not empty.
    fn view(&mut self, shape: &[usize]) -> View {
        let (rank, mut view) = (shape.len(), View::identity(shape));
        let axis = self.below(rank.max(1));
        match if rank == 0 { 0 } else { self.below(7) } {
            0 => {
                let (at, mut wider) = (self.below(rank + 1), Shape::from_slice(shape));
                wider.insert(at, self.pick(&[1, 1, 3]));
                view = View::spread(shape, &wider, (0..=rank).filter(|&other| other != at));
            }
            1 => view = View::permute(shape, &self.shuffled(rank)),
            2 => view = View::pick(shape, axis, self.below(shape[axis])),
            3 => view = View::slice(shape, axis, shape[axis] - 1, shape[axis], -1),
            4 => {
                let (start, by) = (self.below(shape[axis].min(3)), 1 + self.below(2));
                view = View::slice(shape, axis, start, (shape[axis] - start).div_ceil(by), by as isize);
            }
            5 => {
                let width = 1 + self.below(shape[axis].min(3));
                view.shape[axis] -= width - 1;
                view.shape.push(width);
                view.steps.push(Step { axis: rank, source: axis, by: 1 });
            }
            _ if axis + 1 < rank => {
                view.shape[axis] = shape[axis].min(shape[rank - 1]);
                view.shape.pop();
                view.steps[rank - 1].axis = axis;
            }
            _ => {}
        }
        view
    }
}

/// Runs each case with one of the processor's instruction sets, on one thread or three.
fn for_each_seed(default: u64, case: impl Fn(&mut Random) + Sync) {
    let seeds = std::env::var("SUMAC_SEEDS").map_or(default, |count| count.parse().unwrap());
    let pools = [1, 3].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for seed in 0..seeds {
        let mut random = Random(seed);
        random.pick(&Isa::available().collect::<Vec<_>>()).select();
        let run = || pools[seed as usize % 2].install(|| case(&mut random));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok(), "seed {seed} failed");
    }
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Shape> {
    let mut index: Shape = shape.iter().map(|_| 0).collect();
    (0..shape.iter().product()).map(move |_: usize| {
        let current = index.clone();
        shape::advance(&mut index, shape);
        current
    })
}

fn tabulate(shape: &[usize], dtype: DType, mut element: impl FnMut(&[usize]) -> Result<Scalar>) -> Result<Array> {
    let mut array = Array::zeros(shape, dtype)?;
    for index in indices(shape) {
        array.set(&index, element(&index)?)?;
    }
    Ok(array)
}

/// The element of an operand that is broadcast to the index's shape.
fn at(array: &Array, index: &[usize]) -> Scalar {
    let own = index[index.len() - array.rank()..].iter().zip(array.shape());
    array.get(&own.map(|(&position, &length)| position.min(length - 1)).collect::<Shape>()).unwrap()
}

fn step(reducer: Reducer, total: Scalar, next: Scalar) -> Result<Scalar> {
    let func = match reducer {
        Reducer::Sum => &funcs::ADD,
        Reducer::Prod => &funcs::MUL,
        Reducer::WrappingSum => &funcs::WRAPPING_ADD,
        Reducer::WrappingProd => &funcs::WRAPPING_MUL,
        Reducer::Max | Reducer::ArgMax | Reducer::Any => &funcs::MAXIMUM,
        Reducer::Min | Reducer::ArgMin | Reducer::All => &funcs::MINIMUM,
        Reducer::Deviations => unreachable!("it has a test of its own"),
    };
    func.apply(&[total, next])
}

/// Equal values, or both NaN.
fn same(a: Scalar, b: Scalar) -> bool {
    a == b || (a.to_c128().is_nan() && b.to_c128().is_nan())
}

#[track_caller]
fn assert_same(got: &Array, expected: &Array) {
    assert_eq!((got.shape(), got.dtype()), (expected.shape(), expected.dtype()));
    let wrong = got.scalars().zip(expected.scalars()).enumerate().find(|&(_, (a, b))| !same(a, b));
    assert!(wrong.is_none(), "{wrong:?} in {got:?}, expected {expected:?}");
}
