//! Operations on small arrays, which run at once and allocate only their result.

use std::mem::MaybeUninit;

use smallvec::SmallVec;
use sumac_array::shape::{self, contiguous_strides};
use sumac_array::{Array, C128, DType, Error, Result, memory, with_dtype};
use sumac_simd::moves::{Block, Moves};
use sumac_simd::{Loop, Operands, tables};

use crate::func::{failure, output_dtype};
use crate::node::Scalarwise;
use crate::strided::{self, Axis, broadcast_strides};
use crate::{Func, Lazy, Reducer, SmallReduction, note};

/// Up to this many elements, a broadcast operand is laid out on the stack.
const TINY: usize = 64;

/// Room for a few elements or accumulators of any type.
type Scratch = SmallVec<[MaybeUninit<C128>; TINY]>;

/// The commonest case of [`map`], with the least setting up: tiny row-major operands of one shape, and scalars.
#[inline(always)]
pub(crate) fn map_tiny(func: &Func, routine: &Loop, operands: &[&Lazy]) -> Option<Result<Array>> {
    let (first, last) = (operands.first()?.ready()?, operands.last()?.ready()?);
    let (whole, other, slot) = if first.rank() == 0 { (last, first, 0) } else { (first, last, 1) };
    let (shape, count, dtype) = (whole.shape(), whole.size(), output_dtype(routine));
    let matches = other.rank() == 0 || (other.shape().iter().eq(shape) && other.is_contiguous());
    if operands.len() > 2 || count > TINY || !matches || !whole.is_contiguous() {
        return None;
    }
    note(|| format!("generic {} {dtype}: {}", shape::format(shape), func.name()));
    let mut inputs = [first.as_ptr(), last.as_ptr(), std::ptr::null()];
    let mut room = [MaybeUninit::<C128>::uninit(); TINY];
    // SAFETY: the room holds `count` elements of any type, so each input has that many; the loop writes the result.
    Some(unsafe {
        if other.rank() == 0 && count > 1 {
            with_dtype!(other.dtype(), T => {
                let (value, room) = (other.as_ptr().cast::<T>().read(), room.as_mut_ptr().cast::<T>());
                (0..count).for_each(|k| room.add(k).write(value));
            });
            inputs[slot] = room.as_ptr().cast();
        }
        let result = Array::uninit(shape, dtype);
        if let Ok(array) = &result
            && let Err(message) = routine.run(&Operands { output: array.as_ptr().cast_mut(), inputs, count })
        {
            return Some(Err(failure(message)));
        }
        result
    })
}

/// `op` on operands that broadcast to `shape`.
pub(crate) fn map<'a>(
    op: Scalarwise,
    operands: impl Iterator<Item = &'a Array>,
    shape: &[usize],
    dtype: DType,
) -> Result<Array> {
    note(|| format!("generic {} {dtype}: {}", shape::format(shape), op.name()));
    // SAFETY: the loop below writes every element.
    let result = unsafe { Array::uninit(shape, dtype)? };
    let count = result.size();
    if count == 0 {
        return Ok(result);
    }
    let mut scratch = [Scratch::new(), Scratch::new(), Scratch::new()];
    let mut inputs = [std::ptr::null(); 3];
    for ((operand, input), scratch) in operands.zip(&mut inputs).zip(&mut scratch) {
        let in_order = operand.size() == count && operand.is_contiguous();
        *input = if in_order { operand.as_ptr() } else { lay_out(operand, shape, count, scratch) };
    }
    let operands = Operands { output: result.as_ptr().cast_mut(), inputs, count };
    // SAFETY: each input now has `count` elements of the loop's type, and the result is new.
    unsafe {
        match op {
            Scalarwise::Func(_, routine) => routine.run(&operands).map_err(failure)?,
            Scalarwise::Select => _ = Moves::for_size(dtype.size()).select.run(&operands),
        }
    }
    Ok(result)
}

/// Copies an operand, broadcast to `shape`, into row-major order.
fn lay_out(operand: &Array, shape: &[usize], count: usize, scratch: &mut Scratch) -> *const u8 {
    let size = operand.dtype().size();
    scratch.reserve_exact((count * size).div_ceil(size_of::<C128>()));
    let (target, source) = (scratch.as_mut_ptr().cast(), operand.as_ptr());
    // SAFETY: the scratch has room for `count` elements, and the broadcast strides stay inside the operand.
    unsafe {
        if operand.rank() == 0 {
            let row = Block { target, target_strides: [0, 1], source, source_strides: [0, 0], rows: 1, columns: count };
            Moves::for_size(size).copy.run(&row);
        } else {
            let strides = [&contiguous_strides(shape)[..], &broadcast_strides(operand, shape)[..]];
            strided::copy(size, target, source, strided::zip(shape, strides));
        }
    }
    target
}

#[cold]
pub(crate) fn overflow(operation: &str, dtype: DType) -> Error {
    failure(format!("integer overflow: the result of `{operation}` does not fit in {dtype}"))
}

/// Reduces the array that `plan` was made for.
pub(crate) fn reduce(
    array: &Array,
    reducer: Reducer,
    plan: &SmallReduction,
    shape: &[usize],
    dtype: DType,
) -> Result<Array> {
    note(|| {
        format!("generic {} -> {} {dtype}: {}", shape::format(array.shape()), shape::format(shape), reducer.name())
    });
    // SAFETY: the plan describes the array, and writes every result.
    unsafe {
        let result = Array::uninit(shape, dtype)?;
        let fits = plan.run(array.as_ptr(), result.as_ptr().cast_mut());
        if fits { Ok(result) } else { Err(overflow(reducer.name(), dtype)) }
    }
}

/// For each position of the shape that the indices broadcast to, the distance to the item that they pick in an array
/// with these leading lengths and strides.
pub(crate) fn locate(
    indices: &[Array],
    positions: &[usize],
    lengths: &[usize],
    strides: &[isize],
) -> Result<SmallVec<[isize; 16]>> {
    let count = shape::checked_size(positions)?;
    memory::check(count * size_of::<isize>())?;
    let mut offsets = SmallVec::from_elem(0isize, count);
    for ((index, &length), &stride) in indices.iter().zip(lengths).zip(strides) {
        let index = if index.shape() == positions { index.clone() } else { index.broadcast_to(positions)? };
        for (offset, &position) in offsets.iter_mut().zip(index.values::<i64>()?.iter()) {
            if position as u64 >= length as u64 {
                return Err(Error::new(tables::out_of_range(position, length as i64)));
            }
            *offset += position as isize * stride;
        }
    }
    Ok(offsets)
}

pub(crate) fn gather(source: &Array, indices: &[Array], positions: &[usize], shape: &[usize]) -> Result<Array> {
    note(|| format!("generic {} {}: gather", shape::format(shape), source.dtype()));
    let offsets = locate(indices, positions, source.shape(), source.strides())?;
    let (item, size) = (&source.shape()[indices.len()..], source.dtype().size());
    let strides = [&contiguous_strides(item)[..], &source.strides()[indices.len()..]];
    let axes: strided::Axes<2> = strided::merged::<2>(strided::zip(item, strides));
    let item_bytes = strided::volume::<2>(&axes) * size;
    let is_dense = matches!(axes[..], [] | [Axis { strides: [1, 1], .. }]);
    assert_eq!(offsets.len() * item_bytes, shape.iter().product::<usize>() * size);
    // SAFETY: each offset is that of an item of the source, and the result has room for an item per offset.
    unsafe {
        let result = Array::uninit(shape, source.dtype())?;
        for (k, &offset) in offsets.iter().enumerate().filter(|_| item_bytes > 0) {
            let (to, from) =
                (result.as_ptr().cast_mut().add(k * item_bytes), source.as_ptr().offset(offset * size as isize));
            if is_dense {
                to.copy_from_nonoverlapping(from, item_bytes);
            } else {
                strided::copy(size, to, from, axes.iter().copied());
            }
        }
        Ok(result)
    }
}
