//! Reads one HDF5 dataset as numbers, text or a table.

use hdf5_pure::{
    CompoundMember, Dataset, Datatype, DatatypeByteOrder, FormatError, Layout, StringPadding, VariableLengthType,
};
use sumac_array::{DType, Result, bail, interrupt, memory, shape};
use sumac_runtime::{Table, Text, Value};

use super::hdf5_error;
use crate::elements::{Endian, Stored, cast, check_size, complex};

/// A value, or why a sound dataset has none.
type Found = std::result::Result<Value, &'static str>;

/// Deflate, shuffle, Fletcher-32, scale-offset and LZF.
const FILTERS: [u16; 5] = [1, 2, 3, 6, 32000];

pub(crate) fn read_dataset(dataset: &Dataset) -> Result<Found> {
    interrupt::check()?;
    let filters = dataset.filters().map_err(hdf5_error)?;
    if filters.iter().any(|&filter| !FILTERS.contains(&filter.get())) {
        return Ok(Err("it is compressed with neither gzip nor LZF"));
    }
    let lengths = sizes(&dataset.shape().map_err(hdf5_error)?);
    let (datatype, count) = (dataset.datatype().map_err(hdf5_error)?, shape::checked_size(&lengths)?);
    let layout = match dataset.layout() {
        Err(hdf5_pure::Error::Format(FormatError::InvalidLayoutVersion(5))) => {
            return Ok(Err("it is compressed in the layout of HDF5 2.0; write it without libver=\"latest\""));
        }
        Err(hdf5_pure::Error::Format(FormatError::InvalidLayoutVersion(1 | 2))) => {
            return Ok(Err("it has the layout of HDF5 before 1.8; save it again with a later version"));
        }
        layout => layout.map_err(hdf5_error)?,
    };
    let chunk = match layout {
        Layout::Chunked { chunk_shape, .. } => shape::checked_size(&sizes(&chunk_shape))?,
        Layout::Contiguous { address: Some(_), size } | Layout::Compact { size } => {
            check_size(&lengths, datatype.type_size() as usize, size).map(|_| 0)?
        }
        Layout::Virtual => return Ok(Err("its elements are in other files")),
        _ => 0,
    };
    // The bytes, the array made from them, and a chunk while it is unpacked.
    memory::check(count.saturating_add(chunk).saturating_mul(2 * datatype.type_size().max(4) as usize))?;
    shape::check_rank(lengths.len())?;
    if let Datatype::VariableLength(VariableLengthType::String(_)) = datatype {
        let payload = dataset.vlen_string_payload_size().map_err(hdf5_error)?;
        memory::check(count.saturating_mul(64).saturating_add(usize::try_from(payload).unwrap_or(usize::MAX)))?;
        let texts: Vec<Text> = dataset.read_string().map_err(hdf5_error)?.into_iter().map(Text::from).collect();
        return Ok(if texts.len() == count { Ok(Value::from_texts(&lengths, texts)) } else { Ok(Value::None) });
    }
    let bytes = dataset.read_raw().map_err(hdf5_error)?;
    // A null dataspace has no axes, as a scalar has, but no element either.
    if bytes.is_empty() && lengths.is_empty() {
        return Ok(Ok(Value::None));
    }
    decode(&datatype, &bytes, &lengths)
}

fn sizes(lengths: &[u64]) -> Vec<usize> {
    lengths.iter().map(|&length| usize::try_from(length).unwrap_or(usize::MAX)).collect()
}

fn decode(datatype: &Datatype, bytes: &[u8], lengths: &[usize]) -> Result<Found> {
    let size = datatype.type_size().max(1) as usize;
    let bytes = &bytes[..check_size(lengths, size, bytes.len() as u64)?];
    if let Some((stored, endian)) = number(datatype) {
        return Ok(Ok(stored.read(&mut { bytes }, endian, lengths)?.into()));
    }
    let field = |member: &CompoundMember| {
        let range = member.byte_offset as usize
            ..(member.byte_offset as usize).saturating_add(member.datatype.type_size() as usize);
        if range.end > size {
            bail!("the file is damaged: a field lies outside its record");
        }
        let column: Vec<u8> = bytes.chunks_exact(size).flat_map(|record| &record[range.clone()]).copied().collect();
        decode(&member.datatype, &column, lengths)
    };
    Ok(Ok(match datatype {
        Datatype::String { padding, .. } => {
            memory::check(bytes.len() / size * 64)?;
            let text = |item: &[u8]| {
                let text = str::from_utf8(item.split(|&byte| byte == 0).next()?).ok()?;
                Some(Text::from(if *padding == StringPadding::SpacePad { text.trim_end_matches(' ') } else { text }))
            };
            let Some(texts) = bytes.chunks_exact(size).map(text).collect() else {
                return Ok(Err("its text is not UTF-8"));
            };
            Value::from_texts(lengths, texts)
        }
        // Other enumerations are read as their numbers.
        Datatype::Enumeration { base_type, .. } => match decode(base_type, bytes, lengths)? {
            Ok(codes) if is_bool(datatype) => cast(codes.to_array()?, DType::Bool)?.into(),
            other => return Ok(other),
        },
        Datatype::Array { base_type, dimensions } => {
            let inner = dimensions.iter().map(|&length| length as usize);
            return decode(base_type, bytes, &lengths.iter().copied().chain(inner).collect::<Vec<_>>());
        }
        Datatype::Compound { members, .. } => {
            let names: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
            let fields = members.iter().map(field).collect::<Result<std::result::Result<Vec<Value>, _>>>()?;
            match (&names[..], fields) {
                (_, Err(why)) => return Ok(Err(why)),
                (["r", "i"] | ["real", "imag"], Ok(parts)) if parts.iter().all(Value::is_numeric) => {
                    complex(parts[0].to_array()?, parts[1].to_array()?)?.into()
                }
                (_, Ok(fields)) => {
                    let record: sumac_runtime::Record = names.iter().copied().zip(fields).collect();
                    Table::new(record.clone()).map_or(record.into(), Value::from)
                }
            }
        }
        _ => return Ok(Err("its type has no counterpart here")),
    }))
}

/// This is how h5py stores bools.
pub(super) fn is_bool(datatype: &Datatype) -> bool {
    matches!(datatype, Datatype::Enumeration { members, .. } if members.iter().map(|member| &*member.name).eq(["FALSE", "TRUE"]))
}

/// Only integers that use all their bits, and IEEE's floats.
fn number(datatype: &Datatype) -> Option<(Stored, Endian)> {
    use Stored::*;
    let (stored, order) = match datatype {
        Datatype::FixedPoint(integer) => {
            let (size, layout) = (integer.size().get(), integer.layout());
            let choices = if layout.signed() { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
            let fits =
                |stored: &Stored| stored.size() == size as usize && u32::from(layout.precision().get()) == 8 * size;
            (choices.into_iter().find(fits)?, integer.byte_order())
        }
        Datatype::FloatingPoint(float) => {
            match (float.size().get(), float.layout().mantissa_size(), float.layout().exponent_bias()) {
                (2, 10, 15) => (F16, float.byte_order()),
                (2, 7, 127) => (Bf16, float.byte_order()),
                (4, 23, 127) => (F32, float.byte_order()),
                (8, 52, 1023) => (F64, float.byte_order()),
                _ => return None,
            }
        }
        Datatype::Complex(pair) => match number(&Datatype::FloatingPoint(pair.component()))? {
            (F32, endian) => return Some((C64, endian)),
            (F64, endian) => return Some((C128, endian)),
            _ => return None,
        },
        _ => return None,
    };
    match order {
        DatatypeByteOrder::LittleEndian => Some((stored, Endian::Little)),
        DatatypeByteOrder::BigEndian => Some((stored, Endian::Big)),
        _ => None,
    }
}
