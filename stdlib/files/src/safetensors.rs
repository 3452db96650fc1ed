//! The safetensors format, as a record of arrays.

use std::io::{Read, Seek, SeekFrom, Write};

use serde_json::{Map, Value as Json, json};
use sumac_array::{Error, Result, bail, memory};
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
    let mut header = match serde_json::from_slice(&header) {
        Ok(Json::Object(header)) => header,
        Ok(_) => bail!("its header is malformed: it is not an object"),
        Err(error) => bail!("its header is malformed: {error}"),
    };
    let metadata = header.shift_remove("__metadata__").unwrap_or_default();
    let (start, len) = (input.len() - input.remaining(), input.remaining());
    let inside = |name: &str, error: Error| error.context(format_args!("in {}", quote(name)));
    let tensors = header.iter().map(|(name, entry)| Tensor::parse(entry).map_err(|error| inside(name, error)));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let mut spans: Vec<[usize; 2]> = tensors.iter().map(|tensor| tensor.span).collect();
    spans.sort_unstable();
    let Some(claimed) = spans.iter().try_fold(0, |end, span| (span[0] == end).then_some(span[1])) else {
        bail!("its header is malformed: the tensors do not lie end to end");
    };
    if claimed as u64 > len {
        let (claimed, found) = (memory::format_bytes(claimed as f64), memory::format_bytes(len as f64));
        bail!("the data is truncated: the header lists {claimed} of tensors, but only {found} follow it");
    }
    memory::check(claimed)?;
    let mut fields = Vec::new();
    for (name, Tensor { stored, shape, span }) in header.keys().zip(tensors) {
        input.seek(SeekFrom::Start(start + span[0] as u64)).map_err(io_error)?;
        let array = stored.read(input, Endian::Little, &shape).map_err(|error| inside(name, error))?;
        fields.push((name.clone(), Value::from(array)));
    }
    Ok(checkpoint::rebuild(metadata[OUTLINE].as_str(), &fields, &mut input.warnings)
        .unwrap_or_else(|| Value::record(fields)))
}

struct Tensor {
    stored: Stored,
    shape: Vec<usize>,
    /// Where its bytes start and end, after the header.
    span: [usize; 2],
}

impl Tensor {
    fn parse(entry: &Json) -> Result<Tensor> {
        let sizes = |key: &str| -> Option<Vec<usize>> {
            entry[key].as_array()?.iter().map(|size| usize::try_from(size.as_u64()?).ok()).collect()
        };
        let span = sizes("data_offsets").and_then(|span| <[usize; 2]>::try_from(span).ok());
        let (Some(dtype), Some(shape), Some(span)) = (entry["dtype"].as_str(), sizes("shape"), span) else {
            bail!("its header is malformed: a tensor needs a dtype, a shape and two offsets");
        };
        let stored = stored(dtype)?;
        let size = check_size(&shape, stored.size(), u64::MAX)?;
        if span[1].checked_sub(span[0]) != Some(size) {
            bail!("its header is malformed: the shape needs {size} bytes, but the offsets are {span:?}");
        }
        Ok(Tensor { stored, shape, span })
    }
}

fn stored(dtype: &str) -> Result<Stored> {
    Ok(match dtype {
        "BOOL" => Stored::Bool,
        "I8" => Stored::I8,
        "U8" => Stored::U8,
        "I16" => Stored::I16,
        "U16" => Stored::U16,
        "I32" => Stored::I32,
        "U32" => Stored::U32,
        "I64" => Stored::I64,
        "U64" => Stored::U64,
        "F16" => Stored::F16,
        "BF16" => Stored::Bf16,
        "F32" => Stored::F32,
        "F64" => Stored::F64,
        "C64" => Stored::C64,
        _ => bail!("the dtype {} has no counterpart here", quote(dtype); "convert the tensor to float16 or wider"),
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
        header.insert(name.to_string(), Json::Null);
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
    let mut text = Json::Object(header).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    if text.len() as u64 > MAX_HEADER {
        bail!("its names and text take more than the 100 MB that the format allows"; "save it as .npz or .h5");
    }
    out.write_all(&(text.len() as u64).to_le_bytes()).and_then(|()| out.write_all(&text)).map_err(io_error)?;
    arrays.iter().try_for_each(|(_, array)| elements::write(out, array))
}
