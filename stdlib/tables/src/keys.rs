//! Finding the rows that share a key, in time that is linear but for sorting the distinct keys.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use sumac_array::{Array, DType, Result, bail, interrupt, memory};
use sumac_graph::{CastMode, Tensor};
use sumac_runtime::{Args, Value};

/// A number below `bound` for each row. Rows compare as their codes do, and a code may be unused.
struct Codes {
    codes: Vec<u32>,
    bound: usize,
}

impl Codes {
    /// The most codes for which a table with an entry for each is cheaper than hashing.
    fn room(rows: usize) -> u64 {
        (2 * rows as u64 + 256).min(u32::MAX.into())
    }

    fn by_hashing<K: Ord + Hash + Copy>(keys: impl Iterator<Item = K>) -> Result<Codes> {
        let (mut seen, mut codes) = (FxHashMap::default(), Vec::new());
        for key in keys {
            if codes.len() % (1 << 16) == 0 {
                interrupt::check().and_then(|()| memory::watch())?;
            }
            let next = seen.len() as u32;
            codes.push(*seen.entry(key).or_insert(next));
        }
        let (mut ranks, mut distinct) = (vec![0; seen.len()], Vec::from_iter(seen));
        distinct.sort_unstable();
        distinct.iter().zip(0..).for_each(|(&(_, first), rank)| ranks[first as usize] = rank);
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        Ok(Codes { codes, bound: ranks.len() })
    }

    fn of_integers(parts: &[&[i64]], rows: usize) -> Result<Codes> {
        let widen = |(low, high): (i64, i64), &key: &i64| (low.min(key), high.max(key));
        let (low, high) = parts.iter().fold((i64::MAX, i64::MIN), |ends, part| part.iter().fold(ends, widen));
        if rows == 0 || high.abs_diff(low) >= Codes::room(rows) {
            return Codes::by_hashing(parts.iter().copied().flatten());
        }
        let mut codes = Vec::with_capacity(rows);
        parts.iter().for_each(|part| codes.extend(part.iter().map(|key| (key - low) as u32)));
        Ok(Codes { codes, bound: (high - low) as usize + 1 })
    }

    /// Of one column, which may come in parts: all text, or all numbers. NaN comes last.
    fn of_column(parts: &[&Value], rows: usize) -> Result<Codes> {
        if let Some(texts) = parts.iter().map(|part| part.as_texts()).collect::<Option<Vec<_>>>() {
            return Codes::by_hashing(texts.into_iter().flatten().map(|text| text.as_str()));
        }
        let tensors = parts.iter().map(|part| part.to_tensor()).collect::<Result<Vec<_>>>()?;
        let dtype = tensors.iter().map(|tensor| tensor.dtype()).fold(DType::Bool, DType::promote);
        if dtype.is_complex() {
            bail!("a key cannot be complex");
        }
        // A float would round large integers, and then match keys that differ.
        let integers = tensors.iter().filter(|tensor| dtype.is_float() && tensor.dtype().is_integer());
        let integers: Vec<Array> = integers.map(Tensor::peek).collect::<Result<_>>()?;
        let mut exact = integers.iter().flat_map(Array::scalars).filter_map(|key| key.to_integer());
        if let Some(large) = exact.find(|key| key.abs() > 1 << 53) {
            bail!("the key {large} is too large to compare with keys of another dtype"; "convert both columns to one");
        }
        let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
        let arrays =
            tensors.iter().map(|x| x.stop_gradient().cast_with(wide, CastMode::Wrapping)?.peek()?.contiguous());
        let arrays: Vec<Array> = arrays.collect::<Result<_>>()?;
        if dtype.is_float() {
            let ordered = |&x: &f64| match (x + 0.0).to_bits() {
                _ if x.is_nan() => u64::MAX,
                bits => bits ^ ((bits as i64 >> 63) as u64 | 1 << 63),
            };
            return Codes::by_hashing(arrays.iter().filter_map(Array::as_slice::<f64>).flatten().map(ordered));
        }
        let slices: Vec<&[i64]> = arrays.iter().filter_map(Array::as_slice).collect();
        match dtype {
            DType::U64 => Codes::by_hashing(slices.into_iter().flatten().map(|&key| key as u64)),
            _ => Codes::of_integers(&slices, rows),
        }
    }

    /// Of the rows of tables, one table after another. Each is a tuple of its key columns.
    fn of_rows(tables: &[&[Value]]) -> Result<Codes> {
        let rows: usize = tables.iter().map(|columns| columns[0].count()).sum::<Result<_>>()?;
        memory::check(rows.saturating_mul(32))?;
        if rows >= u32::MAX as usize {
            bail!("a table has at most {} rows to group or merge", u32::MAX - 1);
        }
        let column = |at: usize| Codes::of_column(&tables.iter().map(|columns| &columns[at]).collect::<Vec<_>>(), rows);
        (1..tables[0].len()).try_fold(column(0)?, |mut major, at| {
            let minor = column(at)?;
            let pairs = major.codes.iter_mut().zip(minor.codes);
            if major.bound as u64 * minor.bound as u64 > Codes::room(rows) {
                return Codes::by_hashing(pairs.map(|(major, minor)| (*major, minor)));
            }
            pairs.for_each(|(major, code)| *major = *major * minor.bound as u32 + code);
            Ok(Codes { bound: major.bound * minor.bound, ..major })
        })
    }
}

/// A counting sort: the rows in order of their codes, and where each code's rows start, with the end last.
fn buckets(codes: &[u32], bound: usize) -> Result<(Array, Vec<u32>)> {
    let mut starts = vec![0u32; bound + 2];
    codes.iter().for_each(|&code| starts[code as usize + 2] += 1);
    (2..bound + 2).for_each(|at| starts[at] += starts[at - 1]);
    let mut order = Array::zeros(&[codes.len()], DType::I64)?;
    let places = order.values_mut::<i64>()?;
    for (&code, row) in codes.iter().zip(0..) {
        let next = &mut starts[code as usize + 1];
        places[*next as usize] = row;
        *next += 1;
    }
    starts.pop();
    interrupt::check().map(|()| (order, starts))
}

fn columns<'a>(a: &'a Args, at: usize) -> Result<&'a [Value]> {
    match a.value(at).as_tuple() {
        Some(columns) if !columns.is_empty() => Ok(columns),
        _ => bail!("at least one column is needed as a key"),
    }
}

/// The rows in stable order of their keys, and where each group starts, with the end last.
pub(crate) fn grouped(a: &Args) -> Result<Value> {
    let Codes { codes, bound } = Codes::of_rows(&[columns(a, 0)?])?;
    let (order, mut starts) = buckets(&codes, bound)?;
    starts.dedup();
    Ok(Value::tuple([order, Array::from_fn(&[starts.len()], |at| i64::from(starts[at]))?]))
}

/// The row of each table for each pair with equal keys, in the left one's order. A kept row without a partner has -1.
pub(crate) fn matching(a: &Args) -> Result<Value> {
    let (tables, keep_left, keep_right) = ([columns(a, 0)?, columns(a, 1)?], a.flag(2)?, a.flag(3)?);
    let Codes { codes, bound } = Codes::of_rows(&tables)?;
    let (left, right) = codes.split_at(tables[0][0].count()?);
    let (order, starts) = buckets(right, bound)?;
    let order = order.values::<i64>()?;
    let partners = |code: u32| &order[starts[code as usize] as usize..starts[code as usize + 1] as usize];
    let mut lonely = Vec::new();
    if keep_right {
        let mut is_on_left = vec![false; bound];
        left.iter().for_each(|&code| is_on_left[code as usize] = true);
        lonely.extend((0..).zip(right).filter(|&(_, &code)| !is_on_left[code as usize]).map(|(row, _)| row));
    }
    let paired: usize = left.iter().map(|&code| partners(code).len().max(keep_left.into())).sum();
    // One spare place lets the usual case, at most one partner, write without a branch.
    let mut rows = [
        Array::zeros(&[paired + lonely.len() + 1], DType::I64)?,
        Array::zeros(&[paired + lonely.len() + 1], DType::I64)?,
    ];
    let [own, other] = &mut rows;
    let (own, other, mut at) = (own.values_mut::<i64>()?, other.values_mut::<i64>()?, 0);
    for (row, &code) in (0..).zip(left) {
        let found = partners(code);
        if found.len() <= 1 {
            let first = order.get(starts[code as usize] as usize).copied().unwrap_or(-1);
            (own[at], other[at]) = (row, if found.is_empty() { -1 } else { first });
        } else {
            own[at..][..found.len()].fill(row);
            other[at..][..found.len()].copy_from_slice(found);
        }
        at += found.len().max(keep_left.into());
    }
    own[at..].fill(-1);
    other[at..][..lonely.len()].copy_from_slice(&lonely);
    let trimmed = rows.map(|rows| Tensor::from(rows).slice(0, 0, paired + lonely.len()));
    Ok(Value::tuple(trimmed.into_iter().collect::<Result<Vec<_>>>()?))
}
