//! Version 7.3 MAT-files: HDF5, with each array transposed and its class in an attribute.

use hdf5_pure::{AttrValue, Dataset, Datatype, Group, Object};
use sumac_array::{Array, DType, Error, Result, bail, error, memory, shape};
use sumac_runtime::Value;

use super::MAX_NESTING;
use crate::elements::{cast, from_column_major};
use crate::hdf5::{self, hdf5_error, members, read_dataset};
use crate::input::{Input, quote};

type Attributes = std::collections::HashMap<String, AttrValue>;

#[derive(Default)]
struct Reader {
    /// Whether the variable being read has a part of a class that we lack.
    has_objects: bool,
}

pub(super) fn read(input: &mut Input) -> Result<Vec<(String, Value)>> {
    let mut variables = Vec::new();
    // Groups such as `#refs#` hold the parts of other variables.
    for (name, object) in members(&hdf5::open(input)?.root(), 0)?.into_iter().filter(|(name, _)| !name.starts_with('#'))
    {
        let mut reader = Reader::default();
        let value =
            reader.value(&object, 0).map_err(|error: Error| error.context(format_args!("in {}", quote(&name))))?;
        input.warnings.extend(reader.has_objects.then(|| super::left_out(&name)));
        variables.extend((!value.is_none()).then_some((name, value)));
    }
    Ok(variables)
}

fn class(attributes: &Attributes) -> Option<&str> {
    attributes.get("MATLAB_class")?.as_str()
}

fn numbers(dataset: &Dataset) -> Result<Array> {
    read_dataset(dataset)?.map_err(|why| error!("{why}"))?.to_array()
}

fn matlab_shape(dataset: &Dataset) -> Result<Vec<usize>> {
    Ok(dataset.shape().map_err(hdf5_error)?.iter().rev().map(|&length| length as usize).collect())
}

impl Reader {
    fn value(&mut self, object: &Object, depth: usize) -> Result<Value> {
        memory::watch()?;
        if depth > MAX_NESTING {
            bail!("its cells and structs nest more than {MAX_NESTING} deep");
        }
        let value = match object {
            Object::Dataset(dataset) => self.array(dataset, &dataset.attrs().map_err(hdf5_error)?, depth)?,
            Object::Group(group) => {
                let attributes = group.attrs().map_err(hdf5_error)?;
                match (attributes.get("MATLAB_sparse").and_then(AttrValue::as_u64), class(&attributes)) {
                    (Some(rows), class) => sparse(group, rows as usize, class == Some("logical"))?,
                    (_, Some("struct") | None) => self.structs(group, &attributes, depth)?,
                    _ => Value::None,
                }
            }
            _ => Value::None,
        };
        self.has_objects |= value.is_none();
        Ok(value)
    }

    fn array(&mut self, dataset: &Dataset, attributes: &Attributes, depth: usize) -> Result<Value> {
        let class = class(attributes).unwrap_or("double");
        let dtype = match class {
            "double" | "canonical empty" | "char" | "cell" | "struct" => DType::F64,
            "single" => DType::F32,
            "logical" => DType::Bool,
            "int8" | "uint8" | "int16" | "uint16" | "int32" => DType::I32,
            "uint32" => DType::U32,
            "int64" => DType::I64,
            "uint64" => DType::U64,
            _ => return Ok(Value::None),
        };
        let is_empty = attributes.get("MATLAB_empty").and_then(AttrValue::as_u64).is_some_and(|flag| flag != 0);
        Ok(match class {
            "char" if is_empty => "".into(),
            "cell" | "struct" if is_empty => Vec::new().into(),
            // An empty array stores its shape in place of elements.
            _ if is_empty => match super::counts(&numbers(dataset)?)? {
                lengths if lengths.contains(&0) => {
                    shape::check_rank(lengths.len()).and(Array::zeros(&lengths, dtype))?.into()
                }
                _ => bail!("the file is damaged: an empty array has elements"),
            },
            "cell" => super::cells(self.referents(dataset, depth)?, &matlab_shape(dataset)?)?,
            "char" => super::text(&super::codes(&numbers(dataset)?)?, &matlab_shape(dataset)?)?,
            "logical" => from_column_major(cast(numbers(dataset)?, dtype)?)?.into(),
            _ => from_column_major(numbers(dataset)?)?.into(),
        })
    }

    fn referents(&mut self, dataset: &Dataset, depth: usize) -> Result<Vec<Value>> {
        memory::check(shape::checked_size(&matlab_shape(dataset)?)?.saturating_mul(512))?;
        dataset.dereference().map_err(hdf5_error)?.iter().map(|object| self.value(object, depth + 1)).collect()
    }

    /// In an array of structs, each field is a dataset of references that has no class.
    fn structs(&mut self, group: &Group, attributes: &Attributes, depth: usize) -> Result<Value> {
        let mut members = members(group, depth)?;
        let order = attributes.get("MATLAB_fields").and_then(AttrValue::as_strings).unwrap_or_default();
        members.sort_by_cached_key(|(name, _)| order.iter().position(|field| field == name));
        let (mut fields, mut lengths) = (Vec::new(), vec![1, 1]);
        for (name, member) in members {
            let values = match &member {
                Object::Dataset(dataset)
                    if matches!(dataset.datatype(), Ok(Datatype::Reference { .. }))
                        && class(&dataset.attrs().map_err(hdf5_error)?).is_none() =>
                {
                    lengths = matlab_shape(dataset)?;
                    self.referents(dataset, depth)?
                }
                _ => vec![self.value(&member, depth + 1)?],
            };
            fields.push((name, values));
        }
        let count = shape::checked_size(&lengths)?;
        if fields.iter().any(|(_, values)| values.len() != count) {
            bail!("the file is damaged: the fields of a struct array differ in length");
        }
        let record = |at: usize| Value::record(fields.iter().map(|(name, values)| (name.as_str(), values[at].clone())));
        super::structs((0..count).map(record).collect(), &lengths)
    }
}

/// A matrix of zeros has only the starts of its columns.
fn sparse(group: &Group, rows: usize, is_logical: bool) -> Result<Value> {
    let starts = numbers(&group.dataset("jc").map_err(hdf5_error)?)?;
    let part = |name| match starts.scalars().last() {
        Some(count) if !count.is_true() => Array::zeros(&[0], DType::F64),
        _ => numbers(&group.dataset(name).map_err(hdf5_error)?),
    };
    let values = if is_logical { cast(part("data")?, DType::Bool)? } else { part("data")? };
    super::sparse(&[rows, starts.size().saturating_sub(1)], &part("ir")?, &starts, &values)
}
