//! Functions of the bits of numbers.

use sumac_array::{DType, Result, Scalar, bail};
use sumac_graph::Derivative::{Linear, Zero};
use sumac_graph::{CastMode, Class, Tensor, ops};
use sumac_runtime::{Args, Def, Value};

use super::logic::isnan;
use super::{map1, map2};

entries! {
    /// The number of bits set, in the operand's dtype.
    COUNT_ONES = op!("popcount", Same, Integer, cost 2, [x] { [i32, i64, u32, u64] -> T { x.count_ones() as T } })
    .exports_by_dtype("stablehlo.popcnt", ["", "math.ctpop", "math.ctpop", ""]);

    /// The number of zeros above the highest bit set, in the operand's dtype.
    LEADING_ZEROS = op!("find_msb", Same, Integer, cost 2, [x] { [i32, i64, u32, u64] -> T { x.leading_zeros() as T } })
    .exports_by_dtype("stablehlo.count_leading_zeros", ["", "math.ctlz", "math.ctlz", ""]);

    FLOAT_BITS = op!("bitcast", Same, Float, cost 1, [x] {
        [f32] -> i32 { x.to_bits() as i32 }
        [f64] -> i64 { x.to_bits() as i64 }
    })
    .derivative(Zero)
    .exports("stablehlo.bitcast_convert", "arith.bitcast");

    FLOAT_FROM_BITS = op!("bitcast", Same, Integer, cost 1, [x] {
        [i32, u32] -> f32 { f32::from_bits(x as u32) }
        [i64, u64] -> f64 { f64::from_bits(x as u64) }
    })
    .exports_by_dtype("stablehlo.bitcast_convert", ["", "arith.bitcast", "arith.bitcast", ""]);

    BIT_REVERSE = op!("bit_reverse", Same, Integer, cost 6, [x] { [i32, i64, u32, u64] -> T { x.reverse_bits() } })
    .expands(|args| reverse_by_swaps(args[0]))
    => Def::scalar("bit_reverse(x)", "The integer whose bits are those of `x` in reverse order.", &BIT_REVERSE)
        .examples(&[("bit_reverse(u32(1))", "2147483648")]);

    ROUND_BF16 = float_op!("round_bf16", cost 4, [x] {
        [f32] -> T { drop_bits(x, 16) }
        [f64] -> T { drop_bits(narrow_to_odd(x), 16).into() }
    })
    .derivative(Linear(|cotangent, _| Ok(cotangent.clone())))
    .expands(|args| drop_bits_of(args[0], 16))
    => Def::scalar("round_bf16(x)", "Rounds to the 8 significant bits of bfloat16, ties to even. The dtype stays.", &ROUND_BF16)
        .examples(&[("round_bf16(f32(1.01))", "1.0078125")]);

    ROUND_TF32 = float_op!("round_tf32", cost 4, [x] {
        [f32] -> T { drop_bits(x, 13) }
        [f64] -> T { drop_bits(narrow_to_odd(x), 13).into() }
    })
    .derivative(Linear(|cotangent, _| Ok(cotangent.clone())))
    .expands(|args| drop_bits_of(args[0], 13))
    => Def::scalar("round_tf32(x)", "Rounds to the 11 significant bits of TF32, ties to even. The dtype stays.", &ROUND_TF32)
        .examples(&[("round_tf32(f32(1.0001))", "1.0")]);
}

pub(crate) const DEFS: &[Def] = &[
    Def::native("popcount(x)", "The number of bits that are set in two's complement, as `i32`.", |_, a| {
        as_i32(map1(&COUNT_ONES, &a.tensor(0)?)?)
    })
    .examples(&[("popcount(i32([5, -1]))", "[2, 32]")]),
    Def::native("find_lsb(x)", "The position of the lowest bit that is set, as `i32`; -1 if there is none.", |_, a| {
        let x = integers(a)?;
        let below = x.not()?.and(map2(&ops::WRAPPING_SUB, &x, &1.into())?)?;
        Ok(x.eq(0)?.select(-1, map1(&COUNT_ONES, &below)?.cast_with(DType::I32, CastMode::Wrapping)?)?.into())
    })
    .examples(&[("find_lsb([12, 0])", "[2, -1]")]),
    Def::native(
        "find_msb(x)",
        "The position of the highest bit that is set (in a negative number, clear), as `i32`; -1 if there is none.",
        |_, a| {
            let x = integers(a)?;
            let zeros =
                map1(&LEADING_ZEROS, &x.lt(0)?.select(x.not()?, &x)?)?.cast_with(DType::I32, CastMode::Wrapping)?;
            Ok(Tensor::from(8 * x.dtype().size() as i64 - 1).sub(zeros)?.into())
        },
    )
    .examples(&[("find_msb([12, 0, -8])", "[3, -1, 2]")]),
    Def::native("bitcast(x, dtype)", "The same bits, read as another dtype of the same size.", |_, a| {
        Ok(bitcast(&a.tensor(0)?, a.dtype(1)?)?.into())
    })
    .examples(&[("bitcast(f32(1), u32)", "1065353216")]),
];

fn integers(a: &Args) -> Result<Tensor> {
    let x = a.tensor(0)?;
    Class::Integer.check(a.name(), x.dtype())?;
    Ok(x)
}

fn as_i32(counts: Tensor) -> Result<Value> {
    Ok(counts.cast_with(DType::I32, CastMode::Wrapping)?.into())
}

/// The same bits as another dtype of the same size.
pub(crate) fn bitcast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let from = x.dtype();
    if from.size() != dtype.size() {
        bail!("`bitcast` cannot read {from} as {dtype}: their sizes differ"; "to convert the value, write `{dtype}(…)`");
    }
    match (from.is_float(), dtype.is_float()) {
        (true, false) => map1(&FLOAT_BITS, x)?.cast_with(dtype, CastMode::Wrapping),
        (false, true) => Ok(map1(&FLOAT_FROM_BITS, x)?.typed()),
        _ => x.cast_with(dtype, CastMode::Wrapping),
    }
}

fn reverse_by_swaps(x: &Tensor) -> Result<Tensor> {
    let unsigned = if x.dtype().size() == 4 { DType::U32 } else { DType::U64 };
    let mut bits = bitcast(x, unsigned)?;
    for width in (0..(8 * unsigned.size()).ilog2()).map(|power| 1i64 << power) {
        // Runs of `width` ones and `width` zeros.
        let mask = Tensor::scalar(Scalar::U64(u64::MAX / ((1 << width) + 1)).wrapping_cast(unsigned));
        bits = bits.and(&mask)?.shl(width)?.or(bits.shr(width)?.and(&mask)?)?;
    }
    bitcast(&bits, x.dtype())
}

/// Rounds away the `count` lowest bits of the significand, ties to even.
#[inline(always)]
fn drop_bits(x: f32, count: u32) -> f32 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count << count;
    if x.is_nan() { x } else { f32::from_bits(rounded) }
}

/// Narrows with the last bit set if anything was lost, so that a later rounding is not a double one.
#[inline(always)]
fn narrow_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(towards_zero | u32::from(f64::from(nearest) != x))
}

/// [`narrow_to_odd`] and [`drop_bits`] on tensors.
fn drop_bits_of(x: &Tensor, count: i64) -> Result<Tensor> {
    let nearest = x.cast(DType::F32)?;
    let mut bits = bitcast(&nearest, DType::U32)?;
    if x.dtype() == DType::F64 {
        bits = bits.sub(nearest.abs()?.gt(x.abs()?)?.cast(DType::U32)?)?.or(nearest.ne(x)?.cast(DType::U32)?)?;
    }
    let rounded = bits.add((1 << (count - 1)) - 1)?.add(bits.shr(count)?.and(1)?)?.shr(count)?.shl(count)?;
    isnan(x)?.select(x, bitcast(&rounded, DType::F32)?)
}
