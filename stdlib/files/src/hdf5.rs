//! HDF5 files: groups are records, and datasets are arrays.

mod dataset;
mod write;

use std::collections::HashMap;

use hdf5_pure::{AttrValue, File, Group, Object, ReadSeekSource};
use sumac_array::{Array, Error, Result, bail, error, interrupt, memory};
use sumac_runtime::{Record, Text, TextArray, Value};

pub(crate) use self::dataset::read_dataset;
pub(crate) use self::write::write;
use crate::checkpoint::{self, MAX_NESTING};
use crate::input::{Input, io_error, quote};

/// The root's attribute that holds a checkpoint's outline.
const OUTLINE: &str = "sumac.outline";

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let root = open(input)?.root();
    let mut walk = Walk { leaves: Vec::new(), warnings: &mut input.warnings };
    let stored = walk.group(&root, "", 0)?;
    let attributes = root.attrs().map_err(hdf5_error)?;
    let outline = attributes.get(OUTLINE).and_then(AttrValue::as_str);
    Ok(checkpoint::rebuild(outline, &walk.leaves, walk.warnings).unwrap_or(stored))
}

pub(crate) fn open(input: &mut Input) -> Result<File> {
    File::from_source(ReadSeekSource::new(input.take_source()).map_err(|error| hdf5_error(error.into()))?)
        .map_err(|error| error!("it is truncated, or not an HDF5 file ({error})"))
}

pub(crate) fn hdf5_error(error: hdf5_pure::Error) -> Error {
    match error {
        hdf5_pure::Error::Io(error) => io_error(error),
        _ => error!("it is truncated or damaged, or uses a part of HDF5 that cannot be read: {error}"),
    }
}

/// A group's members, by name. Links can make a file's groups endless, so each visit is checked.
pub(crate) fn members(group: &Group, depth: usize) -> Result<Vec<(String, Object)>> {
    interrupt::check()?;
    memory::watch()?;
    if depth > MAX_NESTING {
        bail!("its groups nest more than {MAX_NESTING} deep, or one contains itself");
    }
    let datasets = group.iter_datasets().map_err(hdf5_error)?.map(|(name, set)| (name, Object::Dataset(Box::new(set))));
    let groups = group.iter_groups().map_err(hdf5_error)?.map(|(name, group)| (name, Object::Group(group)));
    let mut members: Vec<_> = datasets.chain(groups).collect();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(members)
}

struct Walk<'a> {
    /// Each dataset by its path.
    leaves: Vec<(String, Value)>,
    warnings: &'a mut Vec<Error>,
}

impl Walk<'_> {
    /// The attributes of the group and of its datasets go in one more field, `attrs`.
    fn group(&mut self, group: &Group, prefix: &str, depth: usize) -> Result<Value> {
        let (mut fields, mut attrs) = (Vec::new(), attributes(group.attrs().map_err(hdf5_error)?)?);
        for (name, member) in members(group, depth)? {
            let path = format!("{prefix}{name}");
            let inside = |error: Error| error.context(format_args!("in {}", quote(&path)));
            match member {
                Object::Group(group) => fields.push((name, self.group(&group, &format!("{path}/"), depth + 1)?)),
                Object::Dataset(dataset) => {
                    let own = attributes(dataset.attrs().map_err(hdf5_error).map_err(inside)?)?;
                    attrs.extend((!own.is_empty()).then(|| (name.clone(), Value::record(own))));
                    match read_dataset(&dataset).map_err(inside)? {
                        Ok(value) => {
                            self.leaves.push((path, value.clone()));
                            fields.push((name, value));
                        }
                        Err(why) => self.warnings.push(error!("{} was left out: {why}", quote(&path))),
                    }
                }
                _ => {}
            }
        }
        let mut record: Record = fields.into_iter().collect();
        if !attrs.is_empty() {
            let mut name = "attrs".to_owned();
            while record.get(&name).is_some() {
                name.push('_');
            }
            record.set(name, Value::record(attrs));
        }
        Ok(record.into())
    }
}

fn attributes(all: HashMap<String, AttrValue>) -> Result<Vec<(String, Value)>> {
    let mut fields = Vec::new();
    for (name, attribute) in all.into_iter().filter(|(name, _)| name != OUTLINE) {
        let is_scalar = !attribute.type_name().ends_with(']');
        let numbers = match (attribute.to_i64s(), attribute.to_u64s(), attribute.to_f64s(), attribute.as_strings()) {
            (Some(integers), ..) => Array::vector(&integers)?,
            (_, Some(integers), ..) => Array::vector(&integers)?,
            (.., Some(floats), _) => Array::vector(&floats)?,
            (.., Some(texts)) => {
                let mut texts: Vec<Text> = texts.iter().map(|text| text.as_str().into()).collect();
                fields.push((name, if is_scalar { texts.pop().into() } else { TextArray::vector(texts).into() }));
                continue;
            }
            _ => continue,
        };
        fields.push((name, if is_scalar { numbers.reshape(&[])? } else { numbers }.into()));
    }
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(fields)
}
