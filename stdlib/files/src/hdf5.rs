//! HDF5 files: groups are records, and datasets are arrays.

mod dataset;
mod links;
mod write;

use std::collections::{BTreeMap, HashMap};

use hdf5_pure::{AttrValue, Dataset, Datatype, File, Group, Layout, Object};
use sumac_array::{Array, DType, Error, Result, bail, error, interrupt, memory};
use sumac_runtime::{Record, Text, TextArray, Value};

pub(crate) use self::dataset::read_dataset;
use self::links::Tapped;
pub(crate) use self::write::write;
use crate::checkpoint::{self, MAX_NESTING};
use crate::elements::cast;
use crate::input::{Input, io_error, quote};

/// The root's attribute that holds a checkpoint's outline.
const OUTLINE: &str = "sumac.outline";

const MAX_WARNINGS: usize = 20;

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let source = Tapped::new(input);
    let root = open_source(source.clone())?.root();
    let mut walk =
        Walk { source, leaves: Vec::new(), stored: HashMap::new(), warnings: Vec::new(), unread: Vec::new() };
    let stored = walk.group(&root, "", 0)?;
    let more = walk.warnings.len().saturating_sub(MAX_WARNINGS);
    input.warnings.extend(walk.warnings.into_iter().take(MAX_WARNINGS));
    input.warnings.extend((more > 0).then(|| error!("{more} more warnings are not shown")));
    if let [first, rest @ ..] = &walk.unread[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" ({} more like it)", rest.len()) };
        input.warnings.push(error!("the attribute {first} was left out: its type cannot be read{more}"));
    }
    let attributes = root.attrs().map_err(hdf5_error)?;
    let outline = attributes.get(OUTLINE).and_then(AttrValue::as_str);
    Ok(checkpoint::rebuild(outline, &walk.leaves, &mut input.warnings).unwrap_or(stored))
}

pub(crate) fn open(input: &mut Input) -> Result<File> {
    open_source(Tapped::new(input))
}

fn open_source(source: Tapped) -> Result<File> {
    File::from_source(source).map_err(|error| error!("it is truncated, or not an HDF5 file ({error})"))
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

struct Walk {
    source: Tapped,
    /// Each dataset by its path.
    leaves: Vec<(String, Value)>,
    /// Each dataset by the address of its elements, so that all the links to one share them.
    stored: HashMap<u64, Value>,
    warnings: Vec<Error>,
    /// The attributes that have no counterpart.
    unread: Vec<String>,
}

impl Walk {
    /// The attributes of the group and of its datasets go in one more field, `attrs`.
    fn group(&mut self, group: &Group, prefix: &str, depth: usize) -> Result<Value> {
        let mut attrs = self.attributes(&format!("/{prefix}"), group.attrs(), group.attr_datatypes())?;
        let mut members: BTreeMap<String, Object> = members(group, depth)?.into_iter().collect();
        for name in self.source.candidates(group) {
            interrupt::check()?;
            match (!members.contains_key(&name)).then(|| links::follow(group, &name)).flatten() {
                Some(Ok(dataset)) => _ = members.insert(name, Object::Dataset(Box::new(dataset))),
                Some(Err(why)) => {
                    self.warnings.push(error!("{} was left out: {why}", quote(&format!("{prefix}{name}"))))
                }
                None => {}
            }
        }
        let mut fields = Vec::new();
        for (name, member) in members {
            let path = format!("{prefix}{name}");
            let inside = |error: Error| error.context(format_args!("in {}", quote(&path)));
            match member {
                Object::Group(group) => fields.push((name, self.group(&group, &format!("{path}/"), depth + 1)?)),
                Object::Dataset(dataset) => {
                    let own = self.attributes(&path, dataset.attrs(), dataset.attr_datatypes()).map_err(inside)?;
                    attrs.extend((!own.is_empty()).then(|| (name.clone(), Value::record(own))));
                    let address = address(&dataset);
                    let known = address.and_then(|address| self.stored.get(&address)).cloned();
                    match known.map_or_else(|| read_dataset(&dataset), |value| Ok(Ok(value))).map_err(inside)? {
                        Ok(value) => {
                            self.check_text(&value, &path);
                            self.stored.extend(address.map(|address| (address, value.clone())));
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

    /// The library replaces the bytes of a text that are not UTF-8.
    fn check_text(&mut self, value: &Value, name: &str) {
        if value.as_texts().is_some_and(|texts| texts.iter().any(|text| text.contains('\u{fffd}'))) {
            self.warnings
                .push(error!("the text of {} has U+FFFD, which stands for bytes that are not UTF-8", quote(name)));
        }
    }

    fn attributes(
        &mut self,
        owner: &str,
        values: ByName<AttrValue>,
        types: ByName<Datatype>,
    ) -> Result<Vec<(String, Value)>> {
        let (values, mut fields) = (values.map_err(hdf5_error)?, Vec::new());
        let types: BTreeMap<String, Datatype> = types.map_err(hdf5_error)?.into_iter().collect();
        for (name, datatype) in types.into_iter().filter(|(name, _)| name != OUTLINE) {
            match values.get(&name).map(|value| attribute(value, &datatype)).transpose()?.flatten() {
                Some(value) => self.check_text(&fields.push_mut((name.clone(), value)).1, &name),
                None => self.unread.push(format!("{} of {}", quote(&name), quote(owner))),
            }
        }
        Ok(fields)
    }
}

type ByName<T> = std::result::Result<HashMap<String, T>, hdf5_pure::Error>;

fn address(dataset: &Dataset) -> Option<u64> {
    match dataset.layout().ok()? {
        Layout::Contiguous { address, size: 1.. } => address,
        Layout::Chunked { .. } => dataset.chunks().ok()?.first().map(|chunk| chunk.address),
        _ => None,
    }
}

fn attribute(value: &AttrValue, datatype: &Datatype) -> Result<Option<Value>> {
    let is_scalar = !value.type_name().ends_with(']');
    let numbers = match (value.to_i64s(), value.to_u64s(), value.to_f64s(), value.as_strings()) {
        (Some(codes), ..) if dataset::is_bool(datatype) => cast(Array::vector(&codes)?, DType::Bool)?,
        (Some(integers), ..) => Array::vector(&integers)?,
        (_, Some(integers), ..) => Array::vector(&integers)?,
        (.., Some(floats), _) => Array::vector(&floats)?,
        (.., Some(texts)) => {
            let mut texts: Vec<Text> = texts.iter().map(|text| text.as_str().into()).collect();
            return Ok(Some(if is_scalar { texts.pop().into() } else { TextArray::vector(texts).into() }));
        }
        _ => return Ok(None),
    };
    Ok(Some(if is_scalar { numbers.reshape(&[])? } else { numbers }.into()))
}
