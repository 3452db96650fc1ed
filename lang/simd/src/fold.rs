//! The loops of reductions and scans.
//!
//! A reduction keeps accumulators that may be wider than its elements, so that an integer result is exact or an error
//! whatever order the work is done in.

use std::marker::PhantomData;

use crate::deviations::Deviations;
use crate::{Body, C128, Lane, LaneType, Versions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Prod,
    WrappingSum,
    WrappingProd,
    Max,
    Min,
    Any,
    All,
    ArgMax,
    ArgMin,
    /// The sum of squared deviations from the mean, of floats. No transform has a rule for it.
    Deviations,
}

impl Reducer {
    pub fn name(self) -> &'static str {
        ["sum", "prod", "sum", "prod", "max", "min", "any", "all", "argmax", "argmin", "var"][self as usize]
    }

    /// Whether reducing nothing has a result.
    pub fn has_identity(self) -> bool {
        !matches!(self, Reducer::Max | Reducer::Min | Reducer::ArgMax | Reducer::ArgMin)
    }
}

pub(crate) trait Fold {
    type In: Lane;
    type Acc: Copy;
    type Out: Lane;
    const START: Self::Acc;
    const CAN_FAIL: bool = false;

    fn lift(x: Self::In, position: i64) -> Self::Acc;
    /// `later` covers later positions than `earlier`.
    fn merge(earlier: Self::Acc, later: Self::Acc) -> Self::Acc;
    fn finish(accumulator: Self::Acc) -> Option<Self::Out>;
    /// Folds a row that is not empty.
    fn row(row: &[Self::In], first_position: i64) -> Self::Acc;
}

/// Folds a row that is not empty in `LANES` independent chains, and then those by halves.
#[inline(always)]
fn in_lanes<T: Copy, const LANES: usize>(row: &[T], merge: impl Fn(T, T) -> T + Copy) -> Option<T> {
    let (chunks, rest) = row.as_chunks::<LANES>();
    let (mut lanes, chunks) = chunks.split_first().map(|(first, others)| (*first, others))?;
    for chunk in chunks {
        for k in 0..LANES {
            lanes[k] = merge(lanes[k], chunk[k]);
        }
    }
    if LANES > 4 && !chunks.is_empty() {
        // The compiler would otherwise vectorise the loop above only as widely as the last halving.
        lanes = std::hint::black_box(lanes);
    }
    let mut width = LANES;
    while width > 1 {
        width /= 2;
        for k in 0..width {
            lanes[k] = merge(lanes[k], lanes[k + width]);
        }
    }
    Some(rest.iter().fold(lanes[0], |total, &x| merge(total, x)))
}

#[inline(always)]
fn fold_row<T: Copy>(row: &[T], merge: impl Fn(T, T) -> T + Copy) -> T {
    let wide = match size_of::<T>() {
        ..=4 => in_lanes::<T, 32>(row, merge),
        8 => in_lanes::<T, 16>(row, merge),
        _ => None,
    };
    match wide {
        Some(total) => total,
        None => match in_lanes::<T, 4>(row, merge) {
            Some(total) => total,
            None => row[1..].iter().fold(row[0], |total, &x| merge(total, x)),
        },
    }
}

struct Sum<T>(PhantomData<T>);
struct Prod<T>(PhantomData<T>);
struct ExactSum<T>(PhantomData<T>);
struct ExactProd<T>(PhantomData<T>);
struct Max<T>(PhantomData<T>);
struct Min<T>(PhantomData<T>);
struct Position<F>(PhantomData<F>);

/// Folds whose accumulator is the element type, or a wider float.
macro_rules! plain {
    ($fold:ident, |$a:ident, $b:ident| $merge:expr, $($element:ty => $acc:ty = $start:expr),+) => {$(
        #[allow(clippy::all)]
        impl Fold for $fold<$element> {
            type In = $element;
            type Acc = $acc;
            type Out = $element;
            const START: $acc = $start;

            #[inline(always)]
            fn lift(x: $element, _: i64) -> $acc {
                x.into()
            }

            #[inline(always)]
            fn merge($a: $acc, $b: $acc) -> $acc {
                $merge
            }

            #[inline(always)]
            fn finish(accumulator: $acc) -> Option<$element> {
                Some(accumulator as $element)
            }

            #[inline(always)]
            fn row(row: &[$element], _: i64) -> $acc {
                fold_row(row, |$a, $b| $merge).into()
            }
        }
    )+};
}

plain!(Sum, |a, b| a + b, f32 => f64 = 0.0, f64 => f64 = 0.0, C128 => C128 = C128::ZERO);
plain!(Sum, |a, b| a.wrapping_add(b), u32 => u32 = 0, u64 => u64 = 0);
plain!(Prod, |a, b| a * b, f32 => f32 = 1.0, f64 => f64 = 1.0, C128 => C128 = C128::ONE);
plain!(Prod, |a, b| a.wrapping_mul(b), u32 => u32 = 1, u64 => u64 = 1);
plain!(Max, |a, b| a.max(b), i32 => i32 = i32::MIN, i64 => i64 = i64::MIN, u32 => u32 = 0, u64 => u64 = 0);
plain!(Min, |a, b| a.min(b), i32 => i32 = i32::MAX, i64 => i64 = i64::MAX, u32 => u32 = !0, u64 => u64 = !0);
plain!(Max, |a, b| a | b, bool => bool = false);
plain!(Min, |a, b| a & b, bool => bool = true);
plain!(Max, |a, b| if (a > b) | a.is_nan() { a } else { b }, f32 => f32 = -f32::INFINITY, f64 => f64 = -f64::INFINITY);
plain!(Min, |a, b| if (a < b) | a.is_nan() { a } else { b }, f32 => f32 = f32::INFINITY, f64 => f64 = f64::INFINITY);

macro_rules! exact {
    ($fold:ident, $start:literal, |$a:ident, $b:ident| $merge:expr, |$row:ident| $fold_row:expr) => {
        impl<T: Lane + Into<i64> + TryFrom<i128>> Fold for $fold<T> {
            type In = T;
            type Acc = i128;
            type Out = T;
            const START: i128 = $start;
            const CAN_FAIL: bool = true;

            #[inline(always)]
            fn lift(x: T, _: i64) -> i128 {
                i128::from(x.into())
            }

            #[inline(always)]
            fn merge($a: i128, $b: i128) -> i128 {
                $merge
            }

            #[inline(always)]
            fn finish(accumulator: i128) -> Option<T> {
                T::try_from(accumulator).ok()
            }

            #[inline(always)]
            fn row($row: &[T], _: i64) -> i128 {
                $fold_row
            }
        }
    };
}

exact!(ExactSum, 0, |a, b| a + b, |row| {
    // The halves of fewer than 2^32 elements cannot overflow, and their sums vectorise.
    let (mut high, mut low) = (0u64, 0u64);
    for &x in row {
        let biased = (x.into() ^ i64::MIN) as u64;
        high += biased >> 32;
        low += biased & 0xffff_ffff;
    }
    (i128::from(high) << 32) + i128::from(low) - ((row.len() as i128) << 63)
});
// A product's magnitude never falls, except to zero, so a saturated one stays too large.
exact!(ExactProd, 1, |a, b| a.saturating_mul(b), |row| row.iter().fold(1, |p, &x| Self::merge(p, Self::lift(x, 0))));

#[allow(clippy::eq_op)]
#[inline(always)]
fn is_nan<T: PartialEq>(x: T) -> bool {
    x != x
}

/// Where the extreme first occurs. If nothing beats `START`, that is position 0.
impl<T: Lane, F: Fold<In = T, Acc = T>> Fold for Position<F> {
    type In = T;
    type Acc = (T, i64);
    type Out = i64;
    const START: (T, i64) = (F::START, 0);

    #[inline(always)]
    fn lift(x: T, position: i64) -> (T, i64) {
        (x, position)
    }

    #[inline(always)]
    fn merge(earlier: (T, i64), later: (T, i64)) -> (T, i64) {
        let stays = is_nan(earlier.0) | (F::merge(earlier.0, later.0) == earlier.0);
        std::hint::select_unpredictable(stays, earlier, later)
    }

    #[inline(always)]
    fn finish(accumulator: (T, i64)) -> Option<i64> {
        Some(accumulator.1)
    }

    #[inline(always)]
    fn row(row: &[T], first_position: i64) -> (T, i64) {
        let extreme = F::row(row, 0);
        let mut position = u32::MAX;
        for (k, &x) in row.iter().enumerate() {
            position = position.min(if (x == extreme) | is_nan(x) { k as u32 } else { u32::MAX });
        }
        (extreme, first_position + i64::from(position))
    }
}

/// A dense tile of `rows` by `columns` elements, neither zero, and the accumulators to fold it into.
pub struct Tile {
    pub accumulators: *mut u8,
    /// How many accumulators further on each row's lie.
    pub row_step: usize,
    pub elements: *const u8,
    pub rows: usize,
    pub columns: usize,
    /// Along the reduced axis, of the first element.
    pub position: i64,
}

/// Folds each row into one accumulator.
struct Across<F>(PhantomData<F>);

impl<F: Fold> Across<F> {
    /// # Safety
    /// The tile must hold its rows of `columns` elements, and an accumulator for each, `row_step` apart.
    #[inline(always)]
    unsafe fn rows(&Tile { accumulators, elements, rows, position, .. }: &Tile, columns: usize, row_step: usize) {
        for row in 0..rows {
            // SAFETY: the row is inside the tile, and has an accumulator.
            unsafe {
                let values = std::slice::from_raw_parts(elements.cast::<F::In>().add(row * columns), columns);
                let accumulator = accumulators.cast::<F::Acc>().add(row * row_step);
                *accumulator = F::merge(*accumulator, F::row(values, position));
            }
        }
    }
}

impl<F: Fold> Body for Across<F> {
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(tile: &Tile) -> bool {
        let is_float = const { matches!(F::Out::KIND, LaneType::F32 | LaneType::F64) };
        // SAFETY: passed on from the caller. A constant width lets short rows vectorise together.
        unsafe {
            match (tile.columns, tile.row_step) {
                (2, 1) if is_float => Self::rows(tile, 2, 1),
                (3, 1) if is_float => Self::rows(tile, 3, 1),
                (4, 1) if is_float => Self::rows(tile, 4, 1),
                (8, 1) if is_float => Self::rows(tile, 8, 1),
                (columns, row_step) => Self::rows(tile, columns, row_step),
            }
        }
        true
    }
}

/// Folds each element of a row into its own accumulator.
struct Down<F>(PhantomData<F>);

impl<F: Fold> Body for Down<F> {
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(&Tile { accumulators, row_step, elements, rows, columns, position }: &Tile) -> bool {
        for row in 0..rows {
            let position = if row_step == 0 { position + row as i64 } else { position };
            for column in 0..columns {
                // SAFETY: the element is inside the tile, and has an accumulator.
                unsafe {
                    let element = *elements.cast::<F::In>().add(row * columns + column);
                    let accumulator = accumulators.cast::<F::Acc>().add(row * row_step + column);
                    *accumulator = F::merge(*accumulator, F::lift(element, position));
                }
            }
        }
        true
    }
}

/// A running reduction down `rows` rows of `columns` neighbours, `pitch` elements apart on both sides, which goes on
/// from `columns` accumulators.
pub struct Scan {
    pub output: *mut u8,
    pub elements: *const u8,
    pub accumulators: *mut u8,
    pub rows: usize,
    pub columns: usize,
    pub pitch: isize,
}

/// # Safety
/// All that the [`Scan`] describes must be valid, and of `F`'s types. The accumulators must have been started.
unsafe fn scan<F: Fold>(&Scan { output, elements, accumulators, rows, columns, pitch }: &Scan) -> bool {
    let step = |accumulator: &mut F::Acc, at: isize| {
        // SAFETY: `at` is a position of the scan.
        unsafe {
            *accumulator = F::merge(*accumulator, F::lift(*elements.cast::<F::In>().offset(at), 0));
            F::finish(*accumulator).map(|value| output.cast::<F::Out>().offset(at).write(value)).is_some()
        }
    };
    // SAFETY: there is an accumulator for each column.
    let accumulators = unsafe { std::slice::from_raw_parts_mut(accumulators.cast::<F::Acc>(), columns) };
    if let [only] = accumulators {
        let mut running = *only;
        let fits = (0..rows as isize).all(|row| step(&mut running, row * pitch));
        *only = running;
        return fits;
    }
    (0..rows as isize).all(|row| accumulators.iter_mut().zip(row * pitch..).all(|(running, at)| step(running, at)))
}

/// # Safety
/// There must be aligned room for `count` accumulators of `F`.
unsafe fn start<F: Fold>(accumulators: *mut u8, count: usize) {
    // SAFETY: the caller has room for `count` accumulators.
    (0..count).for_each(|k| unsafe { accumulators.cast::<F::Acc>().add(k).write(F::START) });
}

/// # Safety
/// Both sides must hold `count` accumulators of `F`.
unsafe fn merge<F: Fold>(earlier: *mut u8, later: *const u8, count: usize) {
    let (earlier, later) = (earlier.cast::<F::Acc>(), later.cast::<F::Acc>());
    // SAFETY: both sides hold `count` accumulators.
    (0..count).for_each(|k| unsafe { *earlier.add(k) = F::merge(*earlier.add(k), *later.add(k)) });
}

/// # Safety
/// There must be `count` accumulators of `F`, and room for as many results `stride` apart.
unsafe fn finish<F: Fold>(output: *mut u8, stride: isize, accumulators: *const u8, count: usize) -> bool {
    // SAFETY: there are `count` accumulators, and as many outputs `stride` apart.
    let write = |k: usize, stride: isize| unsafe {
        let value = F::finish(*accumulators.cast::<F::Acc>().add(k));
        value.map(|value| output.cast::<F::Out>().offset(k as isize * stride).write(value)).is_some()
    };
    if stride == 1 { (0..count).all(|k| write(k, 1)) } else { (0..count).all(|k| write(k, stride)) }
}

/// One reducer on one element type. Accumulators must be aligned to 16 bytes.
pub struct Folds {
    pub accumulator_size: usize,
    pub can_fail: bool,
    /// `(accumulators, count)`
    pub start: unsafe fn(*mut u8, usize),
    /// Reduces each row of a tile.
    pub across: Versions<Tile>,
    /// Accumulates each row of a tile elementwise. With a `row_step` of 0, the rows are successive positions.
    pub down: Versions<Tile>,
    /// `(earlier, later, count)`
    pub merge: unsafe fn(*mut u8, *const u8, usize),
    /// `(output, stride, accumulators, count)`; false if a result does not fit.
    pub finish: unsafe fn(*mut u8, isize, *const u8, usize) -> bool,
    /// False if a result does not fit.
    pub scan: unsafe fn(&Scan) -> bool,
}

impl Folds {
    pub(crate) const fn of<F: Fold>() -> Folds {
        Folds {
            accumulator_size: size_of::<F::Acc>(),
            can_fail: F::CAN_FAIL,
            start: start::<F>,
            across: Versions::of::<Across<F>>(),
            down: Versions::of::<Down<F>>(),
            merge: merge::<F>,
            finish: finish::<F>,
            scan: scan::<F>,
        }
    }

    /// The loops, if the reducer takes this kind of element.
    pub fn find(reducer: Reducer, kind: LaneType) -> Option<&'static Folds> {
        macro_rules! by_kind {
            ($fold:ty; $($kind:ident $element:ty),+) => {
                match kind {
                    $(LaneType::$kind => Some(const {
                        type T = $element;
                        &Folds::of::<$fold>()
                    }),)+
                    _ => None,
                }
            };
        }
        macro_rules! ordered {
            ($fold:ty) => { by_kind!($fold; Bool bool, I32 i32, I64 i64, U32 u32, U64 u64, F32 f32, F64 f64) };
        }
        // Wrapping arithmetic is the same on signed and unsigned bits.
        macro_rules! wrapping {
            ($fold:ty) => { by_kind!($fold; I32 u32, I64 u64, U32 u32, U64 u64, F32 f32, F64 f64, C128 C128) };
        }
        let signed = matches!(kind, LaneType::I32 | LaneType::I64);
        match reducer {
            Reducer::Sum if signed => by_kind!(ExactSum<T>; I32 i32, I64 i64),
            Reducer::Prod if signed => by_kind!(ExactProd<T>; I32 i32, I64 i64),
            Reducer::Sum | Reducer::WrappingSum => wrapping!(Sum<T>),
            Reducer::Prod | Reducer::WrappingProd => wrapping!(Prod<T>),
            Reducer::Any => by_kind!(Max<T>; Bool bool),
            Reducer::All => by_kind!(Min<T>; Bool bool),
            Reducer::Max => ordered!(Max<T>),
            Reducer::Min => ordered!(Min<T>),
            Reducer::ArgMax => ordered!(Position<Max<T>>),
            Reducer::ArgMin => ordered!(Position<Min<T>>),
            Reducer::Deviations => match kind {
                LaneType::F32 => Some(&Deviations::<f32>::FOLDS),
                LaneType::F64 => Some(&Deviations::<f64>::FOLDS),
                _ => None,
            },
        }
    }
}
