//! The safetensors format, as a record of arrays.

use std::io::{Read, Write};

use safetensors::tensor::{Dtype, Metadata};
use serde_json::{Map, json};
use sumac_array::{Result, bail, error, memory};
use sumac_runtime::Value;

use crate::checkpoint::{self, Style};
use crate::elements::{self, Endian, Stored, check_size};
use crate::input::{Input, io_error, quote};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
/// The key of a checkpoint's outline in the metadata.
const OUTLINE: &str = "sumac.outline";

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let mut size = [0; 8];
    input.read_exact(&mut size).map_err(io_error)?;
    let size = u64::from_le_bytes(size);
    if size > input.remaining().min(MAX_HEADER) {
        let (claimed, found) = (memory::format_bytes(size as f64), memory::format_bytes(input.remaining() as f64));
        bail!("it is truncated, or not a safetensors file: its header claims {claimed}, and {found} follow");
    }
    memory::check(20 * size as usize)?;
    let mut header = vec![0; size as usize];
    input.read_exact(&mut header).map_err(io_error)?;
    let malformed = |error| error!("its header is malformed: {error}");
    let metadata: Metadata = serde_json::from_slice(&header).map_err(malformed)?;
    if metadata.data_len() as u64 > input.remaining() {
        let (claimed, found) = (metadata.data_len() as f64, input.remaining() as f64);
        let (claimed, found) = (memory::format_bytes(claimed), memory::format_bytes(found));
        bail!("the data is truncated: the header lists {claimed} of tensors, but only {found} follow it");
    }
    memory::check(metadata.data_len())?;
    // `Metadata` has checked that the tensors lie end to end in this order.
    let mut arrays = std::collections::HashMap::new();
    for name in metadata.offset_keys() {
        let Some(info) = metadata.info(&name) else { continue };
        let array = stored(info.dtype).and_then(|stored| {
            check_size(&info.shape, stored.size(), input.remaining())?;
            stored.read(input, Endian::Little, &info.shape)
        });
        let array = array.map_err(|error| error.context(format_args!("in {}", quote(&name))))?;
        arrays.insert(name, Value::from(array));
    }
    let listed: Map<String, serde_json::Value> = serde_json::from_slice(&header).map_err(malformed)?;
    let fields: Vec<_> = listed.keys().filter_map(|name| arrays.remove_entry(name)).collect();
    let outline = metadata.metadata().as_ref().and_then(|entries| entries.get(OUTLINE)).map(String::as_str);
    Ok(checkpoint::rebuild(outline, &fields, &mut input.warnings).unwrap_or_else(|| Value::record(fields)))
}

fn stored(dtype: Dtype) -> Result<Stored> {
    Ok(match dtype {
        Dtype::BOOL => Stored::Bool,
        Dtype::I8 => Stored::I8,
        Dtype::U8 => Stored::U8,
        Dtype::I16 => Stored::I16,
        Dtype::U16 => Stored::U16,
        Dtype::I32 => Stored::I32,
        Dtype::U32 => Stored::U32,
        Dtype::I64 => Stored::I64,
        Dtype::U64 => Stored::U64,
        Dtype::F16 => Stored::F16,
        Dtype::BF16 => Stored::Bf16,
        Dtype::F32 => Stored::F32,
        Dtype::F64 => Stored::F64,
        Dtype::C64 => Stored::C64,
        other => bail!("the dtype {other:?} has no counterpart here"; "convert the tensor to float16 or wider"),
    })
}

/// The header lists the fields in their order; the data has the widest elements first, which keeps all aligned.
pub(crate) fn write(out: &mut dyn Write, value: &Value) -> Result<()> {
    let mut header = Map::new();
    let mut arrays = Vec::new();
    let flat = checkpoint::flatten(value, Style::Safetensors)?;
    if let Some(outline) = flat.outline {
        // Loaders for PyTorch refuse metadata that names no format.
        header.insert("__metadata__".to_owned(), json!({"format": "pt", OUTLINE: outline}));
    }
    for (name, value) in &flat.leaves {
        let array = value.to_array().map_err(|error| error.context(format_args!("in the field {}", quote(name))))?;
        header.insert(name.to_string(), serde_json::Value::Null);
        arrays.push((name, array));
    }
    arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
    let mut end = 0usize;
    for (name, array) in &arrays {
        let dtype = array.dtype().name().to_ascii_uppercase();
        let start = end;
        end = end.saturating_add(array.size().saturating_mul(array.dtype().size()));
        header.insert(name.to_string(), json!({"dtype": dtype, "shape": array.shape(), "data_offsets": [start, end]}));
    }
    let mut text = serde_json::Value::Object(header).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    if text.len() as u64 > MAX_HEADER {
        bail!("its names and text take more than the 100 MB that the format allows"; "save it as .npz or .h5");
    }
    out.write_all(&(text.len() as u64).to_le_bytes()).and_then(|()| out.write_all(&text)).map_err(io_error)?;
    arrays.iter().try_for_each(|(_, array)| elements::write(out, array))
}
