//! Signs, rounding, extremes, roots and divisors.

use sumac_array::{C128, DType, Result, Scalar, bail};
use sumac_engine::simd;
use sumac_graph::Derivative::{Linear, Picks, Pullback, Zero};
use sumac_graph::{Class, Partial, ScalarOp, Tensor, Typing, ops};
use sumac_runtime::{Args, Def, Value};

use super::bits::bitcast;
use super::logic::{isfinite, isnan};
use super::{map1, map2, over};

/// A rounding that leaves integers alone. The dialects round only floats, so it expands to an op that sees only those.
macro_rules! rounding {
    ($name:literal, $method:ident, $stablehlo:literal, $linalg:literal, $in_stablehlo:expr) => {{
        sumac_engine::func! {
            static FUNC = $name, cost 1, [x] { [bool, i32, i64, u32, u64] -> T { x } [f32, f64] -> T { x.$method() } }
        }
        static OF_FLOATS: ScalarOp =
            ScalarOp::float($name, &FUNC).derivative(Zero).exports($stablehlo, $linalg).expands($in_stablehlo);
        ScalarOp::new($name, &FUNC, Typing::Same, Class::Ordered)
            .derivative(Zero)
            .expands(|args| if args[0].dtype().is_float() { map1(&OF_FLOATS, args[0]) } else { Ok(args[0].clone()) })
    }};
}

entries! {
    SIGN = op!("sign", Arithmetic, Any, cost 1, [x] {
        [i32, i64] -> T { x.signum() }
        [u32, u64] -> T { x.min(1) }
        [f32, f64] -> T { if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() } }
        [C128] -> T { super::complex_math::sign(x) }
    })
    .derivative(Pullback(sign_pullback))
    .expands(|args| match args[0].dtype() {
        DType::C128 => args[0].eq(0)?.select(0, args[0].div(args[0].abs()?)?),
        dtype if dtype.is_unsigned() => args[0].minimum(1),
        _ => args[0].gt(0)?.select(1, args[0].lt(0)?.select(-1, args[0].abs()?)?),
    })
    => Def::scalar("sign(x)", "-1, 0 or 1; of a complex number, `x / abs(x)`.", &SIGN)
        .examples(&[("sign([-2.5, 0.0, 7.0])", "[-1.0, 0.0, 1.0]")]);

    FLOOR = rounding!("floor", floor, "stablehlo.floor", "math.floor", |args| args[0].floor_div(1))
    => Def::scalar("floor(x)", "Rounds down. The dtype stays the same.", &FLOOR)
        .examples(&[("floor([-1.5, 2.7])", "[-2.0, 2.0]")]);

    CEIL = rounding!("ceil", ceil, "stablehlo.ceil", "math.ceil", |args| args[0].neg()?.floor_div(1)?.neg())
    => Def::scalar("ceil(x)", "Rounds up. The dtype stays the same.", &CEIL)
        .examples(&[("ceil([-1.5, 2.2])", "[-1.0, 3.0]")]);

    TRUNC = rounding!("trunc", trunc, "", "math.trunc", |args| {
        args[0].lt(0)?.select(map1(&CEIL, args[0])?, map1(&FLOOR, args[0])?)
    })
    => Def::scalar("trunc(x)", "Rounds towards zero. The dtype stays the same.", &TRUNC)
        .examples(&[("trunc([-1.7, 2.7])", "[-1.0, 2.0]")]);

    RINT = float_op!("rint", cost 1, [x] {
        [f32, f64] -> T { x.round_ties_even() }
        [C128] -> T { C128::new(x.re.round_ties_even(), x.im.round_ties_even()) }
    })
    .derivative(Zero)
    .exports("stablehlo.round_nearest_even", "math.roundeven")
    .expands(|args| map1(&RINT, &args[0].real()?)?.complex(map1(&RINT, &args[0].imag()?)?))
    => Def::scalar("rint(x)", "The nearest whole number, as a float; ties go to the even one.", &RINT)
        .examples(&[("rint([0.4, 1.6, 2.7])", "[0.0, 2.0, 3.0]"), ("rint(2.5)", "2.0")]);

    FRACT = op!("fract", Arithmetic, Ordered, cost 1, [x] {
        [i32, i64, u32, u64] -> T { 0 }
        [f32, f64] -> T { x - x.floor() }
    })
    .derivative(Linear(|cotangent, _| Ok(cotangent.clone())))
    .expands(|args| args[0].sub(map1(&FLOOR, args[0])?))
    => Def::scalar("fract(x)", "The fractional part, `x - floor(x)`.", &FRACT)
        .examples(&[("fract([1.25, -0.25])", "[0.25, 0.75]")]);

    FMAX = op!("fmax", Same, Ordered, cost 1, [a, b] {
        [bool, i32, i64, u32, u64, f32, f64] -> T { if (a > b) | (b != b) { a } else { b } }
    })
    .derivative(Picks(|p| p.args[p.wrt].eq(p.out)))
    .expands(|args| args[0].gt(args[1])?.or(isnan(args[1])?)?.select(args[0], args[1]))
    => Def::scalar("fmax(x1, x2)", "The larger of each pair of elements, ignoring NaN.", &FMAX)
        .examples(&[("fmax([1.0, 5.0], [2.0, 3.0])", "[2.0, 5.0]"), ("fmax(nan, 1)", "1.0")]);

    FMIN = op!("fmin", Same, Ordered, cost 1, [a, b] {
        [bool, i32, i64, u32, u64, f32, f64] -> T { if (a < b) | (b != b) { a } else { b } }
    })
    .derivative(Picks(|p| p.args[p.wrt].eq(p.out)))
    .expands(|args| args[0].lt(args[1])?.or(isnan(args[1])?)?.select(args[0], args[1]))
    => Def::scalar("fmin(x1, x2)", "The smaller of each pair of elements, ignoring NaN.", &FMIN)
        .examples(&[("fmin([1.0, 5.0], [2.0, 3.0])", "[1.0, 3.0]"), ("fmin(nan, 1)", "1.0")]);

    FMOD = op!("fmod", Arithmetic, Ordered, cost 20, [a, b] {
        [i32, i64, u32, u64] -> T { a.wrapping_rem(if b == 0 { 1 } else { b }) }
            fail if (b == 0) { format!("integer division by zero: fmod({a}, 0)") }
        [f32, f64] -> T { a % b }
    })
    .partial(|p| if p.wrt == 0 { Ok(1.into()) } else { map1(&RINT, &p.out.sub(p.x())?.div(p.y())?) })
    .requires(|args| args[1].ne(0))
    .exports_by_dtype("stablehlo.remainder", ["arith.remf", "arith.remsi", "arith.remui", ""])
    => Def::scalar("fmod(x1, x2)", "The remainder with the sign of `x1`, as in C. `%` gives the sign of `x2`.", &FMOD)
        .examples(&[("fmod([7.0, -7.0], 3.0)", "[1.0, -1.0]")]);

    COPYSIGN = float_op!("copysign", cost 1, [a, b] { [f32, f64] -> T { a.copysign(b) } })
    .partial(|p| if p.wrt == 0 { map1(&SIGN, p.x())?.mul(map1(&SIGN, p.out)?)?.add(kink_at_zero(p.x())?) } else { Ok(0.into()) })
    .exports("", "math.copysign")
    .expands(|args| signed_bits(args[1])?.lt(0)?.select(args[0].abs()?.neg()?, args[0].abs()?))
    => Def::scalar("copysign(x1, x2)", "The size of `x1` with the sign of `x2`.", &COPYSIGN)
        .examples(&[("copysign([1.5, -2.0], -1.0)", "[-1.5, -2.0]")]);

    NEXTAFTER = float_op!("nextafter", cost 5, [a, b] {
        [f32, f64] -> T { if a < b { a.next_up() } else if a > b { a.next_down() } else if a == b { b } else { a + b } }
    })
    .partial(|p| Ok(i64::from(p.wrt == 0).into()))
    .expands(nextafter_by_bits)
    => Def::scalar("nextafter(x1, x2)", "The next float after `x1` in the direction of `x2`.", &NEXTAFTER)
        .examples(&[("nextafter(1.0, 2.0)", "1.0000000000000002")]);

    HYPOT = float_op!("hypot", cost 8, [a, b] {
        [f32] -> T { (f64::from(a) * f64::from(a) + f64::from(b) * f64::from(b)).sqrt() as f32 }
            else if (a.is_infinite() | b.is_infinite()) { T::INFINITY }
        [f64] -> T { (a * a + b * b).sqrt() }
            else if (!((a.abs() + b.abs() < 1e150) & ((a.abs() + b.abs() > 1e-140) | (a.abs() + b.abs() == 0.0)))) {
                libm::hypot(a, b)
            }
    })
    .partial(|p| p.args[p.wrt].div(p.out.as_divisor()?))
    .root_of(|args| args[0].mul(args[0])?.add(args[1].mul(args[1])?))
    .expands(|args| {
        let (a, b) = (args[0].abs()?, args[1].abs()?);
        let (large, small) = (a.maximum(&b)?, a.minimum(&b)?);
        let scaled = large.mul(small.div(&large)?.pow(2)?.add(1)?.sqrt()?)?;
        a.eq(f64::INFINITY)?.or(b.eq(f64::INFINITY)?)?.select(f64::INFINITY, large.eq(0)?.select(0, scaled)?)
    })
    => Def::scalar("hypot(x1, x2)", "`sqrt(x1^2 + x2^2)`, without overflow or underflow.", &HYPOT)
        .examples(&[("hypot(3.0, 4.0)", "5.0")]);

    RSQRT = float_op!("rsqrt", cost 10, [x] {
        [f32, f64] -> T { 1.0 / x.sqrt() }
        [C128] -> T { simd::complex::divide(C128::ONE, simd::complex::sqrt(x)) }
    })
    .partial(|p| p.out.div(p.x())?.mul(-0.5))
    .exports_by_dtype("stablehlo.rsqrt", ["math.rsqrt", "", "", "complex.rsqrt"])
    => Def::scalar("rsqrt(x)", "`1 / sqrt(x)`.", &RSQRT).examples(&[("rsqrt(4.0)", "0.5")]);

    CBRT = float_op!("cbrt", cost 60, [x] { [f32, f64] -> T { libm::cbrt(x as f64) as T } })
    .partial(|p| over(1.0 / 3.0, &p.out.mul(p.out)?))
    .exports("stablehlo.cbrt", "math.cbrt")
    => Def::scalar("cbrt(x)", "The real cube root.", &CBRT).examples(&[("cbrt([-8.0, 27.0])", "[-2.0, 3.0]")]);

    GCD = op!("gcd", Arithmetic, Integer, cost 60, [a, b] {
        [i32, i64] -> T { gcd(a.unsigned_abs() as u64, b.unsigned_abs() as u64) as T }
            fail if ((a | b) == T::MIN) { format!("integer overflow: gcd({a}, {b}) does not fit") }
        [u32, u64] -> T { gcd(a as u64, b as u64) as T }
    })
    => Def::scalar("gcd(x1, x2)", "The greatest common divisor.", &GCD)
        .not_exportable()
        .examples(&[("gcd([12, -9], 6)", "[6, 3]")]);

    LCM = op!("lcm", Arithmetic, Integer, cost 120, [a, b] {
        [i32, i64] -> T { lcm(a.unsigned_abs() as u64, b.unsigned_abs() as u64) as T }
            fail if (lcm(a.unsigned_abs() as u64, b.unsigned_abs() as u64) > T::MAX as u128) {
                format!("integer overflow: lcm({a}, {b}) does not fit")
            }
        [u32, u64] -> T { lcm(a as u64, b as u64) as T }
    })
    => Def::scalar("lcm(x1, x2)", "The least common multiple.", &LCM)
        .not_exportable()
        .examples(&[("lcm([4, -9], 6)", "[12, 18]")]);
}

pub(crate) const DEFS: &[Def] = &[
    Def::scalar("abs(x)", "The absolute value; of a complex number, its modulus.", &ops::ABS)
        .aliases(&["absolute"])
        .examples(&[("abs([-1.5, 2.0])", "[1.5, 2.0]"), ("abs(3 + 4j)", "5.0")]),
    Def::scalar("maximum(x1, x2)", "The larger of each pair of elements. NaN propagates.", &ops::MAXIMUM)
        .examples(&[("maximum([1.0, 5.0], 3.0)", "[3.0, 5.0]")]),
    Def::scalar("minimum(x1, x2)", "The smaller of each pair of elements. NaN propagates.", &ops::MINIMUM)
        .examples(&[("minimum([1.0, 5.0], 3.0)", "[1.0, 3.0]")]),
    Def::scalar("pow(x1, x2)", "`x1 ^ x2`.", &ops::POW)
        .aliases(&["power"])
        .examples(&[("pow(2.0, [1.0, 3.0])", "[2.0, 8.0]")]),
    Def::scalar(
        "sqrt(x)",
        "The square root. It is NaN for a negative real number; convert with `c128(…)` first.",
        &ops::SQRT,
    )
    .examples(&[("sqrt([4.0, 9.0])", "[2.0, 3.0]"), ("sqrt(c128(-4))", "2j")]),
    Def::native("square(x)", "`x * x`.", |_, a| Ok(a.tensor(0)?.pow(2)?.into()))
        .examples(&[("square([1.5, -3.0])", "[2.25, 9.0]")]),
    Def::native("round(a, decimals=0)", "Rounds to a number of decimal places; ties go to the even digit.", |_, a| {
        if let (&Value::Float(weak, x), false) = (a.value(0), a.was_passed(1)) {
            return Ok(Value::Float(weak, x.round_ties_even()));
        }
        Ok(round(&a.tensor(0)?, a.int(1)?)?.into())
    })
    .examples(&[
        ("round([1.26, 2.71], 1)", "[1.3, 2.7]"),
        ("round([0.5, 1.5])", "[0.0, 2.0]"),
        ("round(1250, -2)", "1200"),
    ]),
    Def::native(
        "clip(a, a_min=none, a_max=none, *, min=none, max=none)",
        "Limits the elements to an interval. A bound of `none` leaves that side open.",
        |_, a| clip(a),
    )
    .examples(&[("clip([-2.0, 0.5, 3.0], 0.0, 1.0)", "[0.0, 0.5, 1.0]")]),
];

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn lcm(a: u64, b: u64) -> u128 {
    u128::from(a / gcd(a, b).max(1)) * u128::from(b)
}

/// A real sign is a step. A complex one turns with the argument: `d sign = i sign Im(dz / z)`.
fn sign_pullback(cotangent: &Tensor, p: &Partial) -> Result<Tensor> {
    if !p.x().dtype().is_complex() {
        return cotangent.zeros_like();
    }
    let turn = cotangent.mul(p.out)?.imag()?.mul(C128::I)?;
    turn.div(p.x().eq(0)?.select(1, p.x())?)
}

fn kink_at_zero(x: &Tensor) -> Result<Tensor> {
    x.eq(0)?.select(x.kink()?, 0)
}

fn signed_bits(x: &Tensor) -> Result<Tensor> {
    bitcast(x, if x.dtype() == DType::F32 { DType::I32 } else { DType::I64 })
}

fn nextafter_by_bits(args: &[&Tensor]) -> Result<Tensor> {
    let (from, to) = (args[0], args[1]);
    let start = from.eq(0)?.select(map2(&COPYSIGN, from, to)?, from)?;
    let bits = signed_bits(&start)?;
    let outwards = from.lt(to)?.eq(bits.ge(0)?)?;
    let step = outwards.select(Tensor::scalar(Scalar::one(bits.dtype())), -1)?;
    let moved = bitcast(&map2(&ops::WRAPPING_ADD, &bits, &step)?, from.dtype())?;
    isnan(from)?.or(isnan(to)?)?.select(f64::NAN, from.eq(to)?.select(to, moved)?)
}

/// NumPy's `round`, except that a number too large to have such digits stays as it is.
pub(crate) fn round(x: &Tensor, decimals: i64) -> Result<Tensor> {
    if x.dtype().is_complex() {
        return round(&x.real()?, decimals)?.complex(round(&x.imag()?, decimals)?);
    }
    if !x.dtype().is_float() {
        return if decimals >= 0 { Ok(x.clone()) } else { round_integers(x, decimals.unsigned_abs()) };
    }
    if decimals == 0 {
        return map1(&RINT, x);
    }
    let scale = libm::exp10(decimals.unsigned_abs() as f64);
    if decimals < 0 {
        let count = map1(&RINT, &x.div(scale)?)?;
        return isfinite(x)?.select(count.eq(0)?.select(&count, count.mul(scale)?)?, x);
    }
    let scaled = x.mul(scale)?;
    let whole_from = if x.dtype() == DType::F32 { 1i64 << 24 } else { 1 << 53 };
    scaled.abs()?.lt(whole_from as f64)?.select(map1(&RINT, &scaled)?.div(scale)?, x)
}

fn round_integers(x: &Tensor, digits: u64) -> Result<Tensor> {
    let dtype = Typing::Arithmetic.lift(x.dtype());
    let unit = u32::try_from(digits).ok().and_then(|digits| 10i64.checked_pow(digits));
    let Some(unit) = unit.filter(|&unit| Scalar::I64(unit).cast(dtype).is_ok()) else {
        bail!("integer overflow: cannot round {dtype} to multiples of 10^{digits}"; "convert with `f64(…)` first");
    };
    let (count, rest) = (x.floor_div(unit)?, x.modulo(unit)?);
    let up = rest.gt(unit / 2)?.or(rest.eq(unit / 2)?.and(count.and(1)?.eq(1)?)?)?;
    count.add(up.cast(dtype)?.with_weak(x.is_weak()))?.mul(unit)
}

fn clip(a: &Args) -> Result<Value> {
    let mut x = a.tensor(0)?;
    for (names, op) in [(["a_min", "min"], &ops::MAXIMUM), (["a_max", "max"], &ops::MINIMUM)] {
        match names.map(|name| a.is_none(name)) {
            [true, true] => {}
            [false, false] => bail!("`clip` was given both `{}` and `{}`", names[0], names[1]),
            [first_is_none, _] => x = map2(op, &x, &a.tensor(names[usize::from(first_is_none)])?)?,
        }
    }
    Ok(x.into())
}
