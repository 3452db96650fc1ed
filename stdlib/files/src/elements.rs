//! Arrays as raw bytes: the element types that binary formats store, widened exactly to ours.

use std::io::{Read, Write};

use half::{bf16, f16};
use sumac_array::{Array, C128, DType, Element, Result, View, bail, memory, shape, with_dtype};

use crate::input::io_error;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Stored {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    C64,
    C128,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Endian {
    Little,
    Big,
}

impl Endian {
    pub const NATIVE: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

    pub fn u32(self, bytes: [u8; 4]) -> u32 {
        if self == Endian::Big { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }
}

impl Stored {
    pub fn size(self) -> usize {
        match self {
            Stored::Bool | Stored::I8 | Stored::U8 => 1,
            Stored::I16 | Stored::U16 | Stored::F16 | Stored::Bf16 => 2,
            Stored::I32 | Stored::U32 | Stored::F32 => 4,
            Stored::I64 | Stored::U64 | Stored::F64 | Stored::C64 => 8,
            Stored::C128 => 16,
        }
    }

    /// Reads a row-major array. The caller has checked with [`check_size`] that the file can hold it.
    pub fn read(self, reader: &mut dyn Read, endian: Endian, shape: &[usize]) -> Result<Array> {
        let word = if matches!(self, Stored::C64 | Stored::C128) { self.size() / 2 } else { self.size() };
        let source = Source { reader, shape, swap: (endian == Endian::Big).then_some(word) };
        match self {
            Stored::Bool => source.fill(|[byte]: [u8; 1]| byte != 0),
            Stored::I8 => source.fill(|bytes| i32::from(i8::from_le_bytes(bytes))),
            Stored::U8 => source.fill(|bytes| i32::from(u8::from_le_bytes(bytes))),
            Stored::I16 => source.fill(|bytes| i32::from(i16::from_le_bytes(bytes))),
            Stored::U16 => source.fill(|bytes| i32::from(u16::from_le_bytes(bytes))),
            Stored::I32 => source.fill(i32::from_le_bytes),
            Stored::U32 => source.fill(u32::from_le_bytes),
            Stored::I64 => source.fill(i64::from_le_bytes),
            Stored::U64 => source.fill(u64::from_le_bytes),
            Stored::F16 => source.fill(|bytes| f16::from_le_bytes(bytes).to_f32()),
            Stored::Bf16 => source.fill(|bytes| bf16::from_le_bytes(bytes).to_f32()),
            Stored::F32 => source.fill(f32::from_le_bytes),
            Stored::F64 => source.fill(f64::from_le_bytes),
            Stored::C64 => source.fill(|bytes| {
                let bits = u64::from_le_bytes(bytes);
                C128::new(f32::from_bits(bits as u32).into(), f32::from_bits((bits >> 32) as u32).into())
            }),
            Stored::C128 => source.fill(|bytes| {
                let bits = u128::from_le_bytes(bytes);
                C128::new(f64::from_bits(bits as u64), f64::from_bits((bits >> 64) as u64))
            }),
        }
    }
}

struct Source<'a> {
    reader: &'a mut dyn Read,
    shape: &'a [usize],
    /// The size of the words whose bytes are to be reversed.
    swap: Option<usize>,
}

impl Source<'_> {
    fn fill<T: Element, const N: usize>(self, decode: impl Fn([u8; N]) -> T) -> Result<Array> {
        const BLOCK: usize = 1 << 15;
        let mut array = Array::zeros(self.shape, T::DTYPE)?;
        let mut block = vec![0; N * BLOCK.min(array.size())];
        for values in array.values_mut::<T>()?.chunks_mut(BLOCK) {
            let bytes = &mut block[..N * values.len()];
            self.reader.read_exact(bytes).map_err(io_error)?;
            if let Some(word) = self.swap {
                bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
            }
            for (value, bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
                *value = decode(*bytes);
            }
        }
        Ok(array)
    }
}

/// The bytes that an array takes in a file, if the `available` ones are enough.
pub(crate) fn check_size(shape: &[usize], item: usize, available: u64) -> Result<usize> {
    shape::check_rank(shape.len())?;
    let exact = shape.iter().try_fold(item, |bytes, &length| bytes.checked_mul(length));
    if let Some(bytes) = exact.filter(|&bytes| bytes as u64 <= available) {
        return Ok(bytes);
    }
    let needed = memory::format_bytes(shape.iter().fold(item as f64, |bytes, &length| bytes * length as f64));
    let (shape, found) = (shape::format(shape), memory::format_bytes(available as f64));
    bail!("the data is truncated: shape {shape} needs {needed}, but only {found} follow the header")
}

/// Converts as a wrapping cast does.
pub(crate) fn cast(array: Array, dtype: DType) -> Result<Array> {
    if array.dtype() == dtype {
        return Ok(array);
    }
    with_dtype!(array.dtype(), S => {
        let values = array.values::<S>()?;
        with_dtype!(dtype, T => Array::from_fn(array.shape(), |at| T::from_scalar(values[at].to_scalar())))
    })
}

/// Joins two arrays of one size.
pub(crate) fn complex(real: Array, imaginary: Array) -> Result<Array> {
    if imaginary.size() != real.size() {
        bail!("the file is damaged: the real and imaginary parts differ in length");
    }
    let (real, imaginary) = (cast(real, DType::F64)?, cast(imaginary, DType::F64)?);
    let parts = (real.values::<f64>()?, imaginary.values::<f64>()?);
    Array::from_fn(real.shape(), |at| C128::new(parts.0[at], parts.1[at]))
}

/// The array whose elements `transposed` holds in column-major order.
pub(crate) fn from_column_major(transposed: Array) -> Result<Array> {
    let order: Vec<usize> = (0..transposed.rank()).rev().collect();
    transposed.permute(&order)
}

/// Writes the elements in row-major order, little-endian.
pub(crate) fn write(out: &mut dyn Write, array: &Array) -> Result<()> {
    let word = if array.dtype() == DType::C128 { 8 } else { array.dtype().size() };
    for_each_part(array, &mut |part| {
        let mut bytes = std::borrow::Cow::Borrowed(part.as_bytes().unwrap_or_default());
        if Endian::NATIVE == Endian::Big {
            bytes.to_mut().chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        out.write_all(&bytes).map_err(io_error)
    })
}

/// Visits an array's elements in row-major order, without a full copy of a large view.
fn for_each_part(array: &Array, visit: &mut dyn FnMut(&Array) -> Result<()>) -> Result<()> {
    const PART: usize = 1 << 20;
    if array.is_contiguous() || array.size() <= PART {
        return visit(&array.contiguous()?);
    }
    let (shape, item) = (array.shape(), array.size() / array.shape()[0]);
    let step = (PART / item).max(1);
    for start in (0..shape[0]).step_by(step) {
        let view = match step {
            1 => View::pick(shape, 0, start),
            _ => View::slice(shape, 0, start, step.min(shape[0] - start), 1),
        };
        for_each_part(&array.view(&view)?, visit)?;
    }
    Ok(())
}
