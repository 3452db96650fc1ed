//! StableHLO's random numbers. The bit generators, Threefry-2x32-20 and Philox-4x32-10 (Salmon et al., 2011), lay
//! their words out as XLA does, so a module draws the same numbers here.

use super::bits::reinterpret;
use super::machine::{Call, Item, items, lengths};
use crate::arithmetic::{add, convert, number, subtract, unsigned};
use sumac_array::{DType, Result, bail, shape};
use sumac_graph::Tensor;
use sumac_runtime::Value;

/// The low and the high 32 bits.
fn split(word: &Tensor) -> Result<[Tensor; 2]> {
    Ok([convert(word, DType::U32)?, convert(&word.shr(32)?, DType::U32)?])
}

fn join(low: &Tensor, high: &Tensor) -> Result<Tensor> {
    convert(high, DType::U64)?.shl(32)?.or(convert(low, DType::U64)?)
}

fn counters(first: &Tensor, count: usize) -> Result<Tensor> {
    convert(&Tensor::iota(count)?, DType::U64)?.add(first)
}

fn threefry(key: &Tensor, counters: &Tensor) -> Result<[Tensor; 2]> {
    const ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let ([k0, k1], [a, b]) = (split(key)?, split(counters)?);
    let keys = [k0.clone(), k1.clone(), k0.xor(k1)?.xor(0x1BD1_1BDA)?];
    let (mut a, mut b) = (a.add(&keys[0])?, b.add(&keys[1])?);
    for group in 0..5 {
        for rotation in ROTATIONS[group % 2] {
            a = a.add(&b)?;
            b = b.shl(rotation)?.or(b.shr(32 - rotation)?)?.xor(&a)?;
        }
        (a, b) = (a.add(&keys[(group + 1) % 3])?, b.add(&keys[(group + 2) % 3])?.add(group as i64 + 1)?);
    }
    Ok([a, b])
}

fn philox(key: &Tensor, low: &Tensor, high: &Tensor) -> Result<[Tensor; 4]> {
    let ([mut k0, mut k1], [x0, x1], [x2, x3]) = (split(key)?, split(low)?, split(high)?);
    let mut x = [x0, x1, x2, x3];
    for _ in 0..10 {
        let [low0, high0] = split(&convert(&x[0], DType::U64)?.mul(0xD251_1F53i64)?)?;
        let [low1, high1] = split(&convert(&x[2], DType::U64)?.mul(0xCD9E_8D57i64)?)?;
        x = [high1.xor(&x[1])?.xor(&k0)?, low1, high0.xor(&x[3])?.xor(&k1)?, low0];
        (k0, k1) = (k0.add(0x9E37_79B9i64)?, k1.add(0xBB67_AE85i64)?);
    }
    Ok(x)
}

/// The words, and how many counters they took.
fn threefry_words(state: &[Tensor], lengths: &[usize], wide: bool) -> Result<(Tensor, usize)> {
    let size = lengths.iter().product();
    if wide {
        let [low, high] = threefry(&state[0], &counters(&state[1], size)?)?;
        return Ok((join(&low, &high)?, size));
    }
    // A counter gives two words, which are neighbours along the first even axis, or else the longest.
    let lengths = if lengths.is_empty() { &[1] } else { lengths };
    let longest = (0..lengths.len()).rev().max_by_key(|&axis| lengths[axis]).unwrap_or(0);
    let axis = lengths.iter().position(|length| length % 2 == 0).unwrap_or(longest);
    let mut halved = lengths.to_vec();
    halved[axis] = lengths[axis].div_ceil(2);
    let count = halved.iter().product();
    let words = Tensor::stack(&threefry(&state[0], &counters(&state[1], count)?.reshape(&halved)?)?, axis + 1)?;
    halved[axis] *= 2;
    Ok((words.reshape(&halved)?.slice(axis, 0, lengths[axis])?, count))
}

/// The counter has 128 bits; a state of two words uses its key as the upper half.
fn philox_words(state: &[Tensor], size: usize, wide: bool) -> Result<(Tensor, usize)> {
    let count = size.div_ceil(if wide { 2 } else { 4 });
    let low = counters(&state[1], count)?;
    let high = convert(&low.lt(&state[1])?, DType::U64)?.add(state.get(2).unwrap_or(&state[0]))?;
    let x = philox(&state[0], &low, &high)?;
    let words = if wide { vec![join(&x[0], &x[1])?, join(&x[2], &x[3])?] } else { x.to_vec() };
    Ok((Tensor::stack(&words, 1)?.ravel()?.slice(0, 0, size)?, count))
}

pub fn rng_bit_generator(c: &mut Call) -> Result<Vec<Item>> {
    let (given, output) = (c.tensor(0)?, c.result(1)?);
    let (DType::U64, [2 | 3]) = (given.dtype(), given.shape()) else {
        bail!("the state must be 2 or 3 of ui64, not {}", given.ty())
    };
    let Some(lengths) = output.static_shape().filter(|_| matches!(output.dtype().size(), 4 | 8)) else {
        bail!("cannot generate {output}")
    };
    let mut state: Vec<Tensor> = (0..given.size()).map(|word| given.pick(0, word)).collect::<Result<_>>()?;
    let wide = output.dtype().size() == 8;
    let (words, used) = match c.attributes().text("rng_algorithm")? {
        "THREE_FRY" => threefry_words(&state, &lengths, wide)?,
        "PHILOX" | "DEFAULT" => philox_words(&state, shape::checked_size(&lengths)?, wide)?,
        other => bail!("there is no algorithm `{}`", other.escape_debug()),
    };
    let advanced = state[1].add(used as i64)?;
    if let [_, low, high] = &mut state[..] {
        *high = high.add(convert(&advanced.lt(&*low)?, DType::U64)?)?;
    }
    state[1] = advanced;
    Ok(items([Tensor::stack(&state, 0)?, reinterpret(c.machine, &words.reshape(&lengths)?, output.dtype())?]))
}

/// Draws from the session's own stream, so `seed` applies.
pub fn rng(c: &mut Call) -> Result<Tensor> {
    let ([a, b, size], dtype) = (c.first()?, c.dtype()?);
    let (size, distribution) = (Value::from_shape(&lengths(&size)?), c.attributes().text("rng_distribution")?);
    let mut draw =
        |function, dtype: DType| c.machine.library_named(function, vec![size.clone(), dtype.into()], &["dtype"]);
    match distribution {
        "NORMAL" if dtype.is_float() => draw("randn", dtype)?.mul(b)?.add(a),
        "UNIFORM" if dtype.is_float() => draw("rand", dtype)?.mul(b.sub(&a)?)?.add(a),
        "UNIFORM" if dtype.is_integer() => {
            let span = unsigned(&subtract(&b, &a)?)?;
            let offset = convert(&draw("rand", DType::F64)?.mul(convert(&span, DType::F64)?)?, span.dtype())?;
            add(&a, &convert(&offset.minimum(span.maximum(1)?.sub(number(1, span.dtype()))?)?, dtype)?)
        }
        other => bail!("cannot draw {dtype} from `{}`", other.escape_debug()),
    }
}
