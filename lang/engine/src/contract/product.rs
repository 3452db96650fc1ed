//! A contraction of two float or complex arrays, seen as a stack of matrix products.

use std::cmp::Reverse;

use smallvec::smallvec;
use sumac_array::shape::contiguous_strides;
use sumac_array::{Array, DType, Result, Shape};
use sumac_simd::Isa;

use super::gemm::Gemm;
use super::{Factor, Labels, Lengths, SmallProduct, fused, subnormal};
use crate::strided::{self, Axes, Axis};

/// Columns that are neighbours in the result for fewer elements than this are not worth writing in place.
const NARROW: usize = 8;

/// Contracts two factors, each of whose labels is wanted or in both.
pub(super) fn multiply(a: &Factor, b: &Factor, wanted: &[u32], lengths: &Lengths) -> Result<Factor> {
    let among = |in_a: bool, in_b: bool| -> Labels {
        let plays = |label: &u32| a.labels.contains(label) == in_a && b.labels.contains(label) == in_b;
        wanted.iter().copied().filter(plays).collect()
    };
    let (mut batch, mut rows, mut columns) = (among(true, true), among(true, false), among(false, true));
    let mut labels: Labels =
        wanted.iter().copied().filter(|label| a.labels.contains(label) || b.labels.contains(label)).collect();
    let described = [a, b].map(|factor| (factor.array.shape(), factor.array.strides(), &factor.labels[..]));
    if let Some(small) = SmallProduct::plan(a.array.dtype(), described, &labels) {
        // SAFETY: the plan is for these arrays, and it writes the whole result.
        unsafe {
            let array = Array::uninit(&lengths.shape(&labels), a.array.dtype())?;
            small.run([a.array.as_ptr(), b.array.as_ptr()], array.as_ptr().cast_mut());
            return Ok(Factor { array, labels });
        }
    }
    let count = |labels: &[u32]| labels.iter().map(|&label| lengths.of(label)).product::<usize>();
    let mut summed: Labels = a.labels.iter().copied().filter(|label| !wanted.contains(label)).collect();
    let is_thin = rows.is_empty() || columns.is_empty();
    if (rows.is_empty() && columns.is_empty()) || (is_thin && count(&rows) * count(&columns) * count(&summed) < 64) {
        return fused(&[a, b], wanted, lengths, false);
    }

    if subnormal::is_slowed(
        &a.array,
        &b.array,
        [&batch, &rows, &columns, &summed].map(|own| count(own)).into_iter().fold(1, usize::saturating_mul),
    ) {
        let product = multiply(&a.as_dtype(DType::F64)?, &b.as_dtype(DType::F64)?, wanted, lengths)?;
        return product.as_dtype(DType::F32);
    }

    // The columns are the side that vectors run along.
    let (mut a, mut b) = (a, b);
    let runs_along = |factor: &Factor, free: &Labels| {
        free.last().is_some_and(|&label| factor.stride(label) == 1 && lengths.of(label) >= NARROW)
    };
    let swap = match labels.last() {
        _ if columns.is_empty() => runs_along(a, &rows) || !summed.iter().any(|&label| a.stride(label) == 1),
        _ if rows.is_empty() => !runs_along(b, &columns) && summed.iter().any(|&label| b.stride(label) == 1),
        last => last.is_some_and(|label| rows.contains(label)),
    };
    if swap {
        (a, b, rows, columns) = (b, a, columns, rows);
    }
    summed.sort_by_key(|&label| Reverse(a.stride(label).unsigned_abs()));
    let trailing = labels.iter().rev().take_while(|label| columns.contains(label)).count();
    let leading = columns.len() - trailing;
    if leading > 0 && count(&columns[leading..]) >= NARROW && count(&columns[leading..]) * 4 >= count(&rows) {
        batch.extend(columns.drain(..leading));
    } else if leading > 0 {
        labels = [&batch, &rows, &columns].into_iter().flatten().copied().collect();
    }
    let shape: Shape = lengths.shape(&labels);
    let strides = contiguous_strides(&shape);
    let axes = |group: &[u32]| -> Axes<3> {
        strided::merged(group.iter().map(|&label| {
            let own = labels.iter().position(|&own| own == label).map_or(0, |axis| strides[axis]);
            Axis { length: lengths.of(label), strides: [a.stride(label), b.stride(label), own] }
        }))
    };
    let mut gemm = Gemm { batch: axes(&batch), rows: axes(&rows), columns: axes(&columns), summed: axes(&summed) };
    if rows.is_empty() && gemm.columns.len() > 1 && gemm.columns.last().is_some_and(|axis| axis.length >= 4 * NARROW) {
        // One row uses each element of the right operand once, so packing it would double the work.
        let last = gemm.columns.pop().unwrap_or(Axis::UNIT);
        gemm.batch.extend(std::mem::replace(&mut gemm.columns, smallvec![last]));
    }
    // SAFETY: the axes are made from the factors' own strides, and from the result's.
    let array = unsafe {
        by_library(&gemm, &a.array, &b.array, &shape).unwrap_or_else(|| gemm.run(&a.array, &b.array, &shape))
    };
    Ok(Factor { array: array?, labels })
}

/// Runs a product of plain matrices on faer, where its loops beat ours: on complex numbers, and without AVX2.
///
/// # Safety
/// As for [`Gemm::run`].
unsafe fn by_library(gemm: &Gemm, a: &Array, b: &Array, shape: &[usize]) -> Option<Result<Array>> {
    let (&[m], &[n], &[k]) = (&gemm.rows[..], &gemm.columns[..], &gemm.summed[..]) else { return None };
    let dtype = a.dtype();
    if (dtype.is_float() && Isa::current() != Isa::Baseline) || m.length.min(n.length).min(k.length) < 12 {
        return None;
    }
    // The library cannot be interrupted, so it gets a stretch of the summed axis at a time.
    let depth = ((1 << 31) / (m.length * n.length)).max(256);
    // SAFETY: the products write every element.
    let result = unsafe { Array::uninit(shape, dtype) };
    Some(result.and_then(|result| {
        let starts = [a, b, &result].map(|array| strided::Shared::new(array.as_ptr()));
        let (items, flag) = (strided::volume(&gemm.batch), sumac_array::interrupt::current());
        sumac_array::memory::reserve_product_scratch(sumac_factor::warm_up)?;
        sumac_array::threads::for_each(items, &|item| {
            let offsets = strided::offsets_at(&gemm.batch, item);
            (0..k.length).step_by(depth).try_for_each(|done| {
                let [a, b, c] = [0, 1, 2]
                    .map(|side| starts[side].at(offsets[side] + done as isize * k.strides[side], dtype.size()));
                let product = sumac_factor::Gemm {
                    m: m.length,
                    n: n.length,
                    k: depth.min(k.length - done),
                    c_strides: [m.strides[2], n.strides[2]],
                    a_strides: [m.strides[0], k.strides[0]],
                    b_strides: [k.strides[1], n.strides[1]],
                    accumulate: done > 0,
                    parallel: items == 1,
                };
                // SAFETY: these are one item's matrices, and each job has its own item of the result.
                unsafe {
                    match dtype {
                        DType::F32 => sumac_factor::gemm_f32(&product, c.cast(), a.cast(), b.cast()),
                        DType::F64 => sumac_factor::gemm_f64(&product, c.cast(), a.cast(), b.cast()),
                        _ => sumac_factor::gemm_c128(&product, c.cast(), a.cast(), b.cast()),
                    }
                }
                flag.check()
            })
        })?;
        Ok(result)
    }))
}
