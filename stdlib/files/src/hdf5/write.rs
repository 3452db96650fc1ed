//! Writes nested values as HDF5 groups and datasets, in the types that h5py uses.

use std::io::Write;

use hdf5_pure::{
    AttrValue, CompoundTypeBuilder, DatasetBuilder, Datatype, DeflateLevel, EnumTypeBuilder, FileBuilder, FormatError,
    GroupBuilder,
};
use sumac_array::{DType, Result, error, memory};
use sumac_runtime::{Text, Value};

use super::OUTLINE;
use crate::checkpoint::{self, Style};
use crate::elements;
use crate::input::io_error;

/// The most elements in a compressed chunk.
const CHUNK: u64 = 1 << 17;

/// An array, and what is left of its path.
type Leaf<'a> = (&'a str, &'a Value);

pub(crate) fn write(out: &mut dyn Write, value: &Value, compress: bool) -> Result<()> {
    let flat = checkpoint::flatten(value, Style::Hdf5)?;
    // The library holds all the bytes until the file is laid out.
    let elements = flat.leaves.iter().map(|(_, leaf)| leaf.shape().unwrap_or_default().iter().product::<usize>());
    let sizes = flat.leaves.iter().map(|(_, leaf)| leaf.dtype().map_or(32, DType::size));
    memory::check(
        elements.zip(sizes).fold(0, |total: usize, (count, size)| total.saturating_add(count.saturating_mul(size))),
    )?;
    let leaves: Vec<Leaf> = flat.leaves.iter().map(|(path, leaf)| (path.as_str(), leaf)).collect();
    let mut file = FileBuilder::new();
    file.set_attr(OUTLINE, AttrValue::VarLenString(flat.outline.clone().unwrap_or_default()));
    for (name, inner) in members(&leaves) {
        match inner[..] {
            [("", leaf)] => fill_dataset(file.create_dataset(name), leaf, compress)?,
            _ => {
                let group = fill_group(file.create_group(name), &inner, compress)?;
                file.add_group(group.finish());
            }
        }
    }
    file.finish_to(out).map_err(|error| match error {
        hdf5_pure::Error::Io(error) => io_error(error),
        _ => error!("HDF5 cannot hold it: {error}"),
    })
}

/// Gathers the leaves by the first part of their paths. Those of one member are next to each other.
fn members<'a>(leaves: &[Leaf<'a>]) -> Vec<(&'a str, Vec<Leaf<'a>>)> {
    let split = |path: &'a str| path.split_once('/').unwrap_or((path, ""));
    let runs = leaves.chunk_by(|a, b| split(a.0).0 == split(b.0).0);
    runs.map(|run| (split(run[0].0).0, run.iter().map(|&(path, leaf)| (split(path).1, leaf)).collect())).collect()
}

fn fill_group(mut group: GroupBuilder, leaves: &[Leaf], compress: bool) -> Result<GroupBuilder> {
    for (name, inner) in members(leaves) {
        if let [("", leaf)] = inner[..] {
            fill_dataset(group.create_dataset(name), leaf, compress)?;
        } else {
            let child = fill_group(group.create_group(name), &inner, compress)?.finish();
            group.add_group(child);
        }
    }
    Ok(group)
}

fn fill_dataset(dataset: &mut DatasetBuilder, value: &Value, compress: bool) -> Result<()> {
    let lengths: Vec<u64> = value.shape().unwrap_or_default().iter().map(|&length| length as u64).collect();
    if let Some(texts) = value.as_texts() {
        dataset.with_vlen_strings(&texts.iter().map(Text::as_str).collect::<Vec<_>>()).with_shape(&lengths);
        return Ok(());
    }
    let array = value.to_array()?;
    let mut bytes = Vec::with_capacity(array.size() * array.dtype().size());
    elements::write(&mut bytes, &array)?;
    let datatype = datatype(array.dtype()).map_err(|error| error!("HDF5 cannot hold it: {error}"))?;
    dataset.with_raw_data(datatype, bytes, array.size() as u64).with_shape(&lengths);
    if compress && array.size() > 1 {
        let (mut chunk, mut room) = (lengths, CHUNK);
        for length in chunk.iter_mut().rev() {
            *length = room.min(*length);
            room /= *length;
        }
        dataset.with_chunks(&chunk).with_shuffle().with_deflate(DeflateLevel::Four);
    }
    Ok(())
}

fn datatype(dtype: DType) -> Result<Datatype, FormatError> {
    Ok(match dtype {
        DType::Bool => {
            EnumTypeBuilder::with_base(hdf5_pure::make_i8_type()).value("FALSE", 0).value("TRUE", 1).build()?
        }
        DType::I32 => hdf5_pure::make_i32_type(),
        DType::I64 => hdf5_pure::make_i64_type(),
        DType::U32 => hdf5_pure::make_u32_type(),
        DType::U64 => hdf5_pure::make_u64_type(),
        DType::F32 => hdf5_pure::make_f32_type(),
        DType::F64 => hdf5_pure::make_f64_type(),
        DType::C128 => CompoundTypeBuilder::new().f64_field("r").f64_field("i").build()?,
    })
}
