//! Arithmetic as the dialects mean it: integers wrap, division truncates, and nothing fails.

use sumac_array::{DType, Result, Scalar};
use sumac_engine::func;
use sumac_graph::Typing::Same;
use sumac_graph::{CastMode, Class, Combine, Derivative, Func, Reducer, ScalarOp, Tensor, ops};

func! {
    static QUOTIENT = "divide", cost 20, [a, b] {
        [i32, i64, u32, u64] -> T { if b == 0 { !0 } else { a.wrapping_div(b) } }
    }
    static REST = "remainder", cost 20, [a, b] {
        [i32, i64, u32, u64] -> T { if b == 0 { a } else { a.wrapping_rem(b) } }
        [f32, f64] -> T { a % b }
    }
    static LEFT = "shift_left", cost 1, [a, b] {
        [i32, i64, u32, u64] -> T { if (b as u64) < u64::from(T::BITS) { a.wrapping_shl(b as u32) } else { 0 } }
    }
    static RIGHT = "shift_right", cost 1, [a, b] {
        [i32, i64] -> T { a.wrapping_shr((b as u64).min(u64::from(T::BITS) - 1) as u32) }
        [u32, u64] -> T { if (b as u64) < u64::from(T::BITS) { a.wrapping_shr(b as u32) } else { 0 } }
    }
    static GREATER = "maximum", cost 1, [a, b] {
        [f32, f64] -> T { if a == b { T::from_bits(a.to_bits() & b.to_bits()) } else if (a > b) | (a != a) { a } else { b } }
    }
    static LESSER = "minimum", cost 1, [a, b] {
        [f32, f64] -> T { if a == b { T::from_bits(a.to_bits() | b.to_bits()) } else if (a < b) | (a != a) { a } else { b } }
    }
    static MINUS = "signbit", cost 1, [a] { [f32, f64] -> bool { a.is_sign_negative() } }
    static DOWN = "floor", cost 1, [a] { [f32, f64] -> T { a.floor() } }
}

const fn in_linalg(name: &'static str, func: &'static Func, signed: &'static str, unsigned: &'static str) -> ScalarOp {
    ScalarOp::new(name, func, Same, Class::Integer).exports_by_dtype("", ["", signed, unsigned, ""])
}

// `arith` leaves a zero divisor and a long shift undefined, so these four only ever see operands that avoid them.
static BARE_DIVIDE: ScalarOp = in_linalg("divide", &QUOTIENT, "arith.divsi", "arith.divui");
static BARE_REMAINDER: ScalarOp = in_linalg("remainder", &REST, "arith.remsi", "arith.remui");
static BARE_LEFT: ScalarOp = in_linalg("shift_left", &LEFT, "arith.shli", "arith.shli");
static BARE_RIGHT: ScalarOp = in_linalg("shift_right", &RIGHT, "arith.shrsi", "arith.shrui");

fn safe_divisor(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let overflows = || a.eq(lowest(a.dtype()))?.and(b.eq(-1)?);
    let undefined = if a.dtype().is_signed() { b.eq(0)?.or(overflows()?)? } else { b.eq(0)? };
    undefined.select(1, b)
}

fn is_short(count: &Tensor) -> Result<Tensor> {
    unsigned(count)?.lt(width(count.dtype()))
}

fn bare_shift(op: &'static ScalarOp, args: &[&Tensor]) -> Result<Tensor> {
    Tensor::map(op, &[args[0], &is_short(args[1])?.select(args[1], width(args[1].dtype()) - 1)?])
}

static DIVIDE: ScalarOp =
    ScalarOp::new("divide", &QUOTIENT, Same, Class::Integer).exports("stablehlo.divide", "").expands(|args| {
        let quotient = Tensor::map(&BARE_DIVIDE, &[args[0], &safe_divisor(args[0], args[1])?])?;
        args[1].eq(0)?.select(number(-1, quotient.dtype()), quotient)
    });

static REMAINDER: ScalarOp = ScalarOp::new("remainder", &REST, Same, Class::Ordered)
    .partial(|p| if p.wrt == 0 { Ok(1.into()) } else { p.out.sub(p.x())?.div(p.y()) })
    .exports("stablehlo.remainder", "arith.remf")
    .expands(|args| {
        args[1].eq(0)?.select(args[0], Tensor::map(&BARE_REMAINDER, &[args[0], &safe_divisor(args[0], args[1])?])?)
    });

static SHIFT_LEFT: ScalarOp = ScalarOp::new("shift_left", &LEFT, Same, Class::Integer)
    .exports("stablehlo.shift_left", "")
    .expands(|args| is_short(args[1])?.select(bare_shift(&BARE_LEFT, args)?, 0));

static SHIFT_UNSIGNED: ScalarOp = ScalarOp::new("shift_right", &RIGHT, Same, Class::Integer)
    .exports("stablehlo.shift_right_logical", "")
    .expands(|args| is_short(args[1])?.select(bare_shift(&BARE_RIGHT, args)?, 0));

static SHIFT_SIGNED: ScalarOp = ScalarOp::new("shift_right", &RIGHT, Same, Class::Integer)
    .exports("stablehlo.shift_right_arithmetic", "")
    .expands(|args| bare_shift(&BARE_RIGHT, args));

static FLOOR: ScalarOp =
    ScalarOp::float("floor", &DOWN).derivative(Derivative::Zero).exports("stablehlo.floor", "math.floor");

// Of floats. Unlike Sumac's own, these take -0 to be less than 0.
static MAXIMUM: ScalarOp = ScalarOp { func: &GREATER, ..ops::MAXIMUM };
static MINIMUM: ScalarOp = ScalarOp { func: &LESSER, ..ops::MINIMUM };
static HAS_MINUS: ScalarOp = ScalarOp::float("signbit", &MINUS);

pub fn width(dtype: DType) -> i64 {
    8 * dtype.size() as i64
}

/// A typed scalar, wrapped into `dtype`.
pub fn number(value: i64, dtype: DType) -> Tensor {
    Tensor::scalar(Scalar::I64(value).wrapping_cast(dtype))
}

pub fn lowest(dtype: DType) -> Tensor {
    Tensor::scalar(Fold::Max.identity(dtype))
}

pub fn highest(dtype: DType) -> Tensor {
    Tensor::scalar(Fold::Min.identity(dtype))
}

pub fn convert(x: &Tensor, dtype: DType) -> Result<Tensor> {
    x.cast_with(dtype, CastMode::Wrapping)
}

/// The same bits as an unsigned integer; anything but a signed integer stays as it is.
pub fn unsigned(x: &Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::I32 => convert(x, DType::U32),
        DType::I64 => convert(x, DType::U64),
        _ => Ok(x.clone()),
    }
}

/// The same bits as a signed integer. A true bit, read with a sign, is -1.
pub fn signed(x: &Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::Bool => x.select(number(-1, DType::I32), 0),
        DType::U32 => convert(x, DType::I32),
        DType::U64 => convert(x, DType::I64),
        _ => Ok(x.clone()),
    }
}

type Binary<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;

/// `f` of both operands read without a sign, in the first one's dtype.
pub fn on_unsigned(a: &Tensor, b: &Tensor, f: Binary) -> Result<Tensor> {
    convert(&f(&unsigned(a)?, &unsigned(&convert(b, a.dtype())?)?)?, a.dtype())
}

/// `f` of both operands read with a sign, in the first one's dtype.
pub fn on_signed(a: &Tensor, b: &Tensor, f: Binary) -> Result<Tensor> {
    convert(&f(&signed(a)?, &signed(&convert(b, a.dtype())?)?)?, a.dtype())
}

/// For bools, StableHLO's sum is `or`.
pub fn add(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        DType::Bool => a.or(b),
        dtype if dtype.is_signed() => Tensor::map(&ops::WRAPPING_ADD, &[a, b]),
        _ => a.add(b),
    }
}

pub fn subtract(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        DType::Bool => a.xor(b),
        dtype if dtype.is_signed() => Tensor::map(&ops::WRAPPING_SUB, &[a, b]),
        _ => a.sub(b),
    }
}

pub fn multiply(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        DType::Bool => a.and(b),
        dtype if dtype.is_signed() => Tensor::map(&ops::WRAPPING_MUL, &[a, b]),
        _ => a.mul(b),
    }
}

pub fn negate(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_inexact() { x.neg() } else { subtract(&number(0, x.dtype()), x) }
}

pub fn absolute(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_signed() { x.lt(0)?.select(negate(x)?, x) } else { x.abs() }
}

/// Zero keeps its sign, and NaN stays NaN.
pub fn sign(x: &Tensor) -> Result<Tensor> {
    let rest = x.stop_gradient();
    match x.dtype() {
        DType::C128 => x.eq(0)?.select(x, x.div(x.abs()?)?),
        dtype if dtype.is_unsigned() => x.minimum(1),
        _ => x.gt(0)?.select(1, x.lt(0)?.select(-1, rest)?),
    }
}

/// Integers round toward zero, and a zero divisor gives all ones, as in XLA.
pub fn divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_inexact() { a.div(b) } else { Tensor::map(&DIVIDE, &[a, b]) }
}

/// It has the dividend's sign.
pub fn remainder(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Tensor::map(&REMAINDER, &[a, b])
}

/// Where truncation went up rather than down.
fn rounded_up(rest: &Tensor, b: &Tensor) -> Result<Tensor> {
    rest.ne(0)?.and(rest.lt(0)?.xor(b.lt(0)?)?)
}

/// It has the divisor's sign.
pub fn modulo(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let rest = remainder(a, b)?;
    if a.dtype().is_unsigned() { Ok(rest) } else { rounded_up(&rest, b)?.select(add(&rest, b)?, &rest) }
}

pub fn floor_divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_unsigned() {
        return divide(a, b);
    }
    let rest = remainder(a, b)?;
    let excess = convert(&rounded_up(&rest, b)?, a.dtype())?;
    if a.dtype().is_integer() {
        return subtract(&divide(a, b)?, &excess);
    }
    // The quotient of what is left is whole but for rounding.
    let nearly_whole = a.sub(&rest)?.div(b)?.sub(excess)?;
    let below = Tensor::map(&FLOOR, &[&nearly_whole])?;
    b.eq(0)?.select(a.div(b)?, nearly_whole.sub(&below)?.gt(0.5)?.select(below.add(1)?, &below)?)
}

pub fn ceil_divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    add(&floor_divide(a, b)?, &convert(&remainder(a, b)?.ne(0)?, a.dtype())?)
}

/// A negative power of an integer is the reciprocal, truncated.
pub fn power(base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    if !base.dtype().is_signed() {
        return base.pow(exponent);
    }
    let wrapped = on_unsigned(base, &absolute(exponent)?, &|a, b| a.pow(b))?;
    exponent.lt(0)?.and(absolute(base)?.ne(1)?)?.select(0, wrapped)
}

pub fn shift_left(a: &Tensor, count: &Tensor) -> Result<Tensor> {
    Tensor::map(&SHIFT_LEFT, &[a, &convert(count, a.dtype())?])
}

pub fn shift_right_logical(a: &Tensor, count: &Tensor) -> Result<Tensor> {
    on_unsigned(a, count, &|a, count| Tensor::map(&SHIFT_UNSIGNED, &[a, count]))
}

pub fn shift_right_arithmetic(a: &Tensor, count: &Tensor) -> Result<Tensor> {
    on_signed(a, count, &|a, count| Tensor::map(&SHIFT_SIGNED, &[a, count]))
}

/// The upper half of the double-width product, from the products of half words.
pub fn multiply_high(a: &Tensor, b: &Tensor, with_sign: bool) -> Result<Tensor> {
    let half = width(a.dtype()) / 2;
    let split = |x: &Tensor| Ok::<_, sumac_array::Error>((x.shr(half)?, x.and((1i64 << half) - 1)?));
    let high = on_unsigned(a, b, &|a, b| {
        let ((a1, a0), (b1, b0)) = (split(a)?, split(b)?);
        let (carry, middle) = split(&a1.mul(&b0)?.add(a0.mul(&b0)?.shr(half)?)?)?;
        a1.mul(&b1)?.add(carry)?.add(a0.mul(&b1)?.add(middle)?.shr(half)?)
    })?;
    let correction = |x: &Tensor, other: &Tensor| signed(x)?.lt(0)?.select(other, 0);
    if with_sign { subtract(&subtract(&high, &correction(a, b)?)?, &correction(b, a)?) } else { Ok(high) }
}

/// Complex numbers are ordered by their real parts, then by their imaginary parts.
pub fn less(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !a.dtype().is_complex() {
        return a.lt(b);
    }
    a.real()?.eq(b.real()?)?.select(a.imag()?.lt(b.imag()?)?, a.real()?.lt(b.real()?)?)
}

pub fn maximum(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        DType::C128 => less(b, a)?.select(a, b),
        DType::F32 | DType::F64 => Tensor::map(&MAXIMUM, &[a, b]),
        _ => a.maximum(b),
    }
}

pub fn minimum(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        DType::C128 => less(a, b)?.select(a, b),
        DType::F32 | DType::F64 => Tensor::map(&MINIMUM, &[a, b]),
        _ => a.minimum(b),
    }
}

/// A way of combining elements that the graph has reductions, scans and scatters for.
/// On bools, `Sum` and `Max` are `or`, and `Product` and `Min` are `and`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
}

impl Fold {
    /// `None` for the reducers that give positions.
    pub fn of_reducer(reducer: Reducer) -> Option<Fold> {
        match reducer {
            Reducer::Sum | Reducer::WrappingSum => Some(Fold::Sum),
            Reducer::Prod | Reducer::WrappingProd => Some(Fold::Product),
            Reducer::Max | Reducer::Any => Some(Fold::Max),
            Reducer::Min | Reducer::All => Some(Fold::Min),
            Reducer::ArgMax | Reducer::ArgMin | Reducer::Deviations => None,
        }
    }

    /// `None` for overwriting.
    pub fn of_combine(combine: Combine) -> Option<Fold> {
        match combine {
            Combine::Set => None,
            Combine::Add | Combine::WrappingAdd => Some(Fold::Sum),
            Combine::Mul => Some(Fold::Product),
            Combine::Max => Some(Fold::Max),
            Combine::Min => Some(Fold::Min),
        }
    }

    pub fn identity(self, dtype: DType) -> Scalar {
        match (self, dtype) {
            (Fold::Sum, _) | (Fold::Max, DType::Bool) => Scalar::zero(dtype),
            (Fold::Product, _) => Scalar::one(dtype),
            (Fold::Max, _) => Scalar::F64(f64::NEG_INFINITY).wrapping_cast(dtype),
            (Fold::Min, _) => Scalar::F64(f64::INFINITY).wrapping_cast(dtype),
        }
    }

    /// The scalar function that combines two elements of `dtype`.
    pub fn op(self, dtype: DType) -> &'static ScalarOp {
        match (self, dtype.is_bool()) {
            (Fold::Sum | Fold::Max, true) => &ops::OR,
            (Fold::Product | Fold::Min, true) => &ops::AND,
            (Fold::Sum, _) => &ops::WRAPPING_ADD,
            (Fold::Product, _) => &ops::WRAPPING_MUL,
            (Fold::Max, _) => &ops::MAXIMUM,
            (Fold::Min, _) => &ops::MINIMUM,
        }
    }

    pub fn apply(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        match self {
            Fold::Sum => add(a, b),
            Fold::Product => multiply(a, b),
            Fold::Max => maximum(a, b),
            Fold::Min => minimum(a, b),
        }
    }

    /// As `apply`, but free where `initial` is known to change nothing.
    pub fn onto(self, initial: &Tensor, x: &Tensor) -> Result<Tensor> {
        let neutral = splat_of(initial).is_some_and(|value| value == self.identity(x.dtype()));
        if neutral && initial.dtype() == x.dtype() { Ok(x.clone()) } else { self.apply(initial, x) }
    }

    pub fn reducer(self, dtype: DType) -> Reducer {
        match (self, dtype.is_bool(), dtype.is_integer()) {
            (Fold::Sum | Fold::Max, true, _) => Reducer::Any,
            (Fold::Product | Fold::Min, true, _) => Reducer::All,
            (Fold::Sum, _, true) => Reducer::WrappingSum,
            (Fold::Product, _, true) => Reducer::WrappingProd,
            (Fold::Sum, ..) => Reducer::Sum,
            (Fold::Product, ..) => Reducer::Prod,
            (Fold::Max, ..) => Reducer::Max,
            (Fold::Min, ..) => Reducer::Min,
        }
    }

    /// Reduces in the operand's own dtype; an empty axis gives the identity.
    pub fn reduce(self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        if axes.iter().any(|&axis| x.shape().get(axis) == Some(&0)) {
            let kept: Vec<usize> =
                (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape()[axis]).collect();
            return Tensor::full(&kept, self.identity(x.dtype()));
        }
        self.with_ordered_zeros(std::slice::from_ref(x), &|fold, x| x[0].reduce(fold.reducer(x[0].dtype()), axes))
    }

    pub fn scan(self, x: &Tensor, axis: usize, reverse: bool) -> Result<Tensor> {
        let scan = |fold: Fold, x: &[Tensor]| match x[0].dtype() {
            DType::Bool => convert(
                &convert(&x[0], DType::I32)?.scan(fold.on_bits().reducer(DType::I32), axis, reverse)?,
                DType::Bool,
            ),
            dtype => x[0].scan(fold.reducer(dtype), axis, reverse),
        };
        self.with_ordered_zeros(std::slice::from_ref(x), &scan)
    }

    /// The extreme that does the same to bools.
    fn on_bits(self) -> Fold {
        if matches!(self, Fold::Sum | Fold::Max) { Fold::Max } else { Fold::Min }
    }

    /// What `combine` makes of the operands. The graph's extremes may give either zero, so their signs are combined too,
    /// and adding a zero of that sign changes nothing but a wrong one. The dialects' own ops need no such help.
    fn with_ordered_zeros(self, x: &[Tensor], combine: &dyn Fn(Fold, &[Tensor]) -> Result<Tensor>) -> Result<Tensor> {
        let result = combine(self, x)?;
        if !matches!(self, Fold::Max | Fold::Min) || !result.dtype().is_float() || sumac_graph::is_exporting() {
            return Ok(result);
        }
        let signs: Vec<Tensor> = x.iter().map(|x| Tensor::map(&HAS_MINUS, &[x])).collect::<Result<_>>()?;
        let zero = |value: f64| convert(&value.into(), result.dtype());
        match self {
            Fold::Max => result.add(combine(Fold::Min, &signs)?.select(zero(-0.0)?, zero(0.0)?)?),
            _ => result.neg()?.add(combine(Fold::Max, &signs)?.select(zero(0.0)?, zero(-0.0)?)?)?.neg(),
        }
    }

    /// Combines `value` into what `indices` select of `target`.
    pub fn scatter(self, target: Tensor, indices: &[Tensor], value: &Tensor) -> Result<Tensor> {
        if !matches!(self, Fold::Max | Fold::Min) || !target.dtype().is_float() {
            return self.write(target, indices, value);
        }
        self.with_ordered_zeros(&[target, value.clone()], &|fold, x| fold.write(x[0].clone(), indices, &x[1]))
    }

    fn write(self, mut target: Tensor, indices: &[Tensor], value: &Tensor) -> Result<Tensor> {
        let dtype = target.dtype();
        let combine = match (self, dtype.is_bool()) {
            (Fold::Max, _) | (Fold::Sum, true) => Combine::Max,
            (Fold::Min, _) | (Fold::Product, true) => Combine::Min,
            (Fold::Sum, _) if dtype.is_signed() => Combine::WrappingAdd,
            (Fold::Sum, _) => Combine::Add,
            (Fold::Product, _) => Combine::Mul,
        };
        if dtype.is_signed() && self == Fold::Product {
            return convert(&self.scatter(unsigned(&target)?, indices, &unsigned(value)?)?, dtype);
        }
        target.scatter(indices, value, combine).map(|()| target)
    }
}

/// The one value of a computed array that repeats it everywhere.
pub fn splat_of(x: &Tensor) -> Option<Scalar> {
    let array = x.ready()?;
    array
        .strides()
        .iter()
        .zip(array.shape())
        .all(|(&stride, &length)| stride == 0 || length == 1)
        .then(|| array.get_flat(0))?
}
