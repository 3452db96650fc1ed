//! Choosing, classifying and comparing elements.

use sumac_array::{C128, DType, Result, bail};
use sumac_graph::{Reducer, Tensor, ops};
use sumac_runtime::{Args, Def, Value};

use super::map1;
use crate::text::Alphabet;

entries! {
    ISNAN = op!("isnan", Same, Any, cost 1, [x] { [bool, i32, i64, u32, u64, f32, f64, C128] -> bool { x != x } })
    .expands(|args| args[0].ne(args[0]))
    => Def::scalar("isnan(x)", "Whether each element is NaN.", &ISNAN).examples(&[("isnan([1.0, nan])", "[false, true]")]);

    ISINF = op!("isinf", Same, Any, cost 1, [x] {
        [bool, i32, i64, u32, u64] -> bool { false }
        [f32, f64] -> bool { x.is_infinite() }
        [C128] -> bool { x.re.is_infinite() | x.im.is_infinite() }
    })
    .expands(|args| match args[0].dtype() {
        DType::C128 => map1(&ISINF, &args[0].real()?)?.or(map1(&ISINF, &args[0].imag()?)?),
        _ => args[0].inexact()?.abs()?.eq(f64::INFINITY),
    })
    => Def::scalar("isinf(x)", "Whether each element is infinite.", &ISINF)
        .examples(&[("isinf([1.0, -inf, nan])", "[false, true, false]")]);

    ISFINITE = op!("isfinite", Same, Any, cost 1, [x] {
        [bool, i32, i64, u32, u64] -> bool { true }
        [f32, f64, C128] -> bool { x.is_finite() }
    })
    .expands(|args| match args[0].dtype() {
        DType::C128 => isfinite(&args[0].real()?)?.and(isfinite(&args[0].imag()?)?),
        _ => args[0].inexact()?.abs()?.lt(f64::INFINITY),
    })
    => Def::scalar("isfinite(x)", "Whether each element is neither infinite nor NaN.", &ISFINITE)
        .examples(&[("isfinite([1.0, inf, nan])", "[true, false, false]")]);
}

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "where(condition, x=none, y=none)",
        "Takes each element from `x` where the condition holds, and from `y` elsewhere. With a condition alone, `nonzero`.",
        |_, a| choose(a),
    )
    .examples(&[("where([true, false], [1.0, 2.0], 9.0)", "[1.0, 9.0]")]),
    Def::native(
        "isclose(a, b, rtol=1e-5, atol=1e-8, equal_nan=false)",
        "Whether `abs(a - b) <= atol + rtol * abs(b)`, element by element.",
        |_, a| Ok(closeness(a)?.into()),
    )
    .examples(&[("isclose([1.0, 2.0], [1.000001, 2.1])", "[true, false]")]),
    Def::native("allclose(a, b, rtol=1e-5, atol=1e-8, equal_nan=false)", "Whether `isclose` holds everywhere.", |_, a| {
        Ok(closeness(a)?.reduce_all(Reducer::All)?.into())
    })
    .examples(&[("allclose([0.1 + 0.2, 1.0], [0.3, 1.0])", "true")]),
    Def::native("array_equal(a1, a2, equal_nan=false)", "Whether two arrays have the same shape and elements.", |_, a| {
        array_equal(a)
    })
    .examples(&[("array_equal([1.0, 2.0], [1.0, 3.0])", "false")]),
    Def::native(
        "nan_to_num(x, *, nan=0.0, posinf=none, neginf=none)",
        "Replaces NaN with zero, and infinities with the largest finite numbers, or with the values given.",
        |_, a| Ok(nan_to_num(&a.tensor(0)?, a)?.into()),
    )
    .examples(&[("nan_to_num([1.5, nan, inf], posinf=9.0)", "[1.5, 0.0, 9.0]")]),
    Def::scalar("xor(x1, x2)", "Exclusive or: of bools, or of the bits of integers.", &ops::XOR)
        .examples(&[("xor([true, true], [true, false])", "[false, true]"), ("xor(12, 10)", "6")]),
];

pub(crate) fn isnan(x: &Tensor) -> Result<Tensor> {
    map1(&ISNAN, x)
}

pub fn isfinite(x: &Tensor) -> Result<Tensor> {
    map1(&ISFINITE, x)
}

fn choose(a: &Args) -> Result<Value> {
    let condition = a.tensor(0)?;
    match (a.is_none(1), a.is_none(2)) {
        (true, true) => crate::take::nonzero(&condition),
        (false, false) => {
            let (alphabet, [yes, no]) = Alphabet::arguments(a, [1, 2])?;
            alphabet.decode(condition.select(yes, no)?)
        }
        _ => {
            bail!("`where` needs both `x` and `y`, or neither"; "to keep some elements, index with the mask: `x[condition]`")
        }
    }
}

/// NumPy's `isclose`.
pub fn isclose(x: &Tensor, y: &Tensor, rtol: &Tensor, atol: &Tensor, equal_nan: bool) -> Result<Tensor> {
    let (x, y) = (x.inexact()?, y.inexact()?);
    let near = x.sub(&y)?.abs()?.le(y.abs()?.mul(rtol)?.add(atol)?)?.and(isfinite(&y)?)?.or(x.eq(&y)?)?;
    if equal_nan { near.or(isnan(&x)?.and(isnan(&y)?)?) } else { Ok(near) }
}

fn closeness(a: &Args) -> Result<Tensor> {
    isclose(&a.tensor(0)?, &a.tensor(1)?, &a.tensor("rtol")?, &a.tensor("atol")?, a.flag("equal_nan")?)
}

fn array_equal(a: &Args) -> Result<Value> {
    let (_, [x, y]) = Alphabet::arguments(a, [0, 1])?;
    let equal_nan = a.flag("equal_nan")?;
    if x.shape() != y.shape() {
        return Ok(false.into());
    }
    let equal = if equal_nan { x.eq(&y)?.or(isnan(&x)?.and(isnan(&y)?)?)? } else { x.eq(&y)? };
    Ok(equal.reduce_all(Reducer::All)?.into())
}

fn nan_to_num(x: &Tensor, a: &Args) -> Result<Tensor> {
    let largest = match x.dtype() {
        DType::C128 => return nan_to_num(&x.real()?, a)?.complex(nan_to_num(&x.imag()?, a)?),
        DType::F32 => f64::from(f32::MAX),
        DType::F64 => f64::MAX,
        _ => return Ok(x.clone()),
    };
    let replacement = |name: &str, default: f64| match a.optional(name, Args::tensor)? {
        Some(value) => value.cast_for_storing(x.dtype()),
        None => Ok(default.into()),
    };
    let numbers = isnan(x)?.select(replacement("nan", 0.0)?, x)?;
    let capped = x.eq(f64::INFINITY)?.select(replacement("posinf", largest)?, numbers)?;
    x.eq(f64::NEG_INFINITY)?.select(replacement("neginf", -largest)?, capped)
}
