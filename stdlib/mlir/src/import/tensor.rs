//! The table of `tensor`, and the reading of offsets, sizes and shapes that `memref` shares.

use super::layout::{self, Block, clamped, expect_within};
use super::machine::{Call, Item, integer, length, lengths, to_length};
use super::region::{elementwise, scalar_results};
use super::table::{MANY, OpDef, one};
use crate::arithmetic::{convert, number};
use crate::ir::DYNAMIC;
use crate::parse::Typing::{Element, Free, Index, Result as Gives};
use sumac_array::{DType, Result, bail, error, shape};
use sumac_graph::{Combine, Tensor};

pub const SLICE: &str = "static_offsets static_sizes static_strides";

pub static OPS: &[OpDef] = &[
    one("tensor.empty", 0, Gives, |c| Tensor::zeros(&c.filled_shape(0)?, c.dtype()?)).up_to(MANY),
    one("tensor.splat", 1, Gives, |c| layout::spread(&c.tensor(0)?, &c.filled_shape(1)?, &[])).up_to(MANY),
    one("tensor.from_elements", 0, Gives, |c| match c.tensors(..)? {
        none if none.is_empty() => Tensor::zeros(&c.shape()?, c.dtype()?),
        elements => Tensor::stack(&elements, 0)?.reshape(&c.shape()?),
    })
    .up_to(MANY),
    one("tensor.generate", 0, Gives, |c| generate(c, &c.filled_shape(0)?)).up_to(MANY),
    one("tensor.cast", 1, Free, |c| c.tensor(0)),
    one("tensor.dim memref.dim", 2, Index, |c| {
        let axis = length(&c.tensor(1)?)?;
        let length = shape_of(&c.operands[0])?.get(axis).ok_or_else(|| error!("the operand has no axis {axis}"))?;
        Ok(number(*length as i64, DType::I64))
    }),
    one("tensor.rank memref.rank", 1, Index, |c| Ok(number(shape_of(&c.operands[0])?.len() as i64, DType::I64))),
    one("tensor.extract memref.load", 1, Element, |c| extract(&c.tensor(0)?, &c.tensors(1..)?)).up_to(MANY),
    one("tensor.insert", 2, Gives, |c| {
        let mut target = c.take(1)?;
        insert(&mut target, &c.tensors(2..)?, &c.tensor(0)?).map(|()| target)
    })
    .up_to(MANY),
    one("tensor.extract_slice", 1, Free, |c| {
        let (x, slice) = (c.tensor(0)?, Slice::new(c, 1)?);
        let kept = slice.kept_axes(c)?;
        Block::new(x.shape(), &slice.offsets, &slice.sizes, &slice.strides, false)?
            .read(&x)?
            .reshape(&layout::picked(&slice.sizes, &kept))
    })
    .up_to(MANY)
    .with(SLICE),
    one("tensor.insert_slice", 2, Free, insert_slice).up_to(MANY).with(SLICE),
    one("tensor.gather", 2, Free, gather).with("gather_dims= unique="),
    one("tensor.scatter", 3, Free, scatter).with("scatter_dims= unique="),
    one("tensor.collapse_shape", 1, Free, |c| c.tensor(0)?.reshape(&collapsed(c)?)).with("reassociation"),
    one("tensor.expand_shape", 1, Free, |c| c.tensor(0)?.reshape(&expanded(c)?))
        .up_to(MANY)
        .with("reassociation output_shape=static_output_shape"),
    one("tensor.reshape", 2, Free, |c| c.tensor(0)?.reshape(&lengths(&c.tensor(1)?)?)),
    one("tensor.concat", 1, Free, |c| layout::concatenate(&c.tensors(..)?, c.attributes().size("dim")?))
        .up_to(MANY)
        .with("dim="),
    one("tensor.pad", 1, Free, pad).up_to(MANY).with("nofold= low=static_low high=static_high"),
];

pub fn shape_of(item: &Item) -> Result<&[usize]> {
    match item {
        Item::Tensor(tensor) => Ok(tensor.shape()),
        Item::MemRef(memref) => Ok(&memref.shape),
        Item::Tuple(_) => bail!("a tuple has no shape"),
    }
}

/// A known index outside its axis is an error. A mapped or exported one clamps, since it may belong to a branch
/// not taken.
pub fn positions(lengths: &[usize], indices: &[Tensor]) -> Result<Vec<Tensor>> {
    if indices.len() != lengths.len() || indices.iter().any(|index| index.rank() != 0) {
        bail!("shape {} needs {} indices", shape::format(lengths), lengths.len());
    }
    let position = |(index, &length): (&Tensor, &usize)| match if index.is_traced() { 0 } else { integer(index)? } {
        known if !(0..length as i64).contains(&known) => {
            bail!("index {known} is out of range for an axis of length {length}")
        }
        _ if index.is_traced() => expect_within(index, length - 1).and_then(|()| clamped(index, length - 1)),
        known => Ok(number(known, DType::I64)),
    };
    indices.iter().zip(lengths).map(position).collect()
}

fn known(positions: &[Tensor]) -> Option<sumac_array::View> {
    let starts = positions
        .iter()
        .map(|position| Some(position.known_scalar()?.to_integer()? as usize))
        .collect::<Option<_>>()?;
    Some(sumac_array::View { starts, ..Default::default() })
}

pub fn extract(x: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
    let positions = positions(x.shape(), indices)?;
    known(&positions).map_or_else(|| x.gather(&positions), |element| x.view(&element))
}

pub fn insert(target: &mut Tensor, indices: &[Tensor], value: &Tensor) -> Result<()> {
    layout::same_dtype(target, value)?;
    let positions = positions(target.shape(), indices)?;
    match known(&positions) {
        Some(element) => target.update(&element, value, Combine::Set),
        None => target.scatter(&positions, value, Combine::Set),
    }
}

pub fn insert_slice(c: &mut Call) -> Result<Tensor> {
    let (target, slice) = (c.take(1)?, Slice::new(c, 2)?);
    Block::new(target.shape(), &slice.offsets, &slice.sizes, &slice.strides, false)?.write(target, &c.tensor(0)?)
}

/// The elements of a tensor that `tensor.gather` reads or `tensor.scatter` writes.
struct Coordinates {
    /// An index for each axis of the tensor. They broadcast to `shape`.
    indices: Vec<Tensor>,
    /// The coordinates' own leading axes, then the tensor's, with length 1 where it is indexed.
    shape: Vec<usize>,
}

impl Coordinates {
    /// The last axis of `coordinates` has one entry for each of `axes`.
    fn new(source: &[usize], coordinates: &Tensor, axes: &[usize]) -> Result<Coordinates> {
        layout::check_axes(axes, source.len())?;
        let Some((_, outer)) = coordinates.shape().split_last().filter(|(count, _)| **count == axes.len()) else {
            bail!("the last axis of the indices must have length {}", axes.len());
        };
        let inner = (0..source.len()).map(|axis| if axes.contains(&axis) { 1 } else { source[axis] });
        let shape: Vec<usize> = outer.iter().copied().chain(inner).collect();
        let leading: Vec<usize> = (0..outer.len()).collect();
        let index = |axis: usize| match axes.iter().position(|&indexed| indexed == axis) {
            Some(k) => layout::spread(&convert(&coordinates.pick(outer.len(), k)?, DType::I64)?, &shape, &leading),
            None => layout::iota(&shape, outer.len() + axis, DType::I64),
        };
        Ok(Coordinates { indices: (0..source.len()).map(index).collect::<Result<_>>()?, shape })
    }
}

fn gather(c: &mut Call) -> Result<Tensor> {
    let ([x, coordinates], axes) = (c.first()?, c.attributes().sizes("gather_dims")?);
    let Coordinates { indices, shape } = Coordinates::new(x.shape(), &coordinates, &axes)?;
    let slices = x.gather(&indices)?;
    if c.result(0)?.shape.len() == shape.len() {
        return Ok(slices);
    }
    // The result may leave out the indexed axes.
    let dropped: Vec<usize> = axes.iter().map(|axis| coordinates.rank() - 1 + axis).collect();
    slices.reshape(&layout::picked(&shape, &layout::other_axes(&dropped, shape.len())))
}

fn scatter(c: &mut Call) -> Result<Tensor> {
    let (slices, mut target, coordinates) = (c.tensor(0)?, c.take(1)?, c.tensor(2)?);
    let axes = c.attributes().sizes("scatter_dims")?;
    let Coordinates { indices, shape } = Coordinates::new(target.shape(), &coordinates, &axes)?;
    layout::same_dtype(&target, &slices)?;
    target.scatter(&indices, &slices.reshape(&shape)?, Combine::Set).map(|()| target)
}

/// A list attribute with its dynamic entries taken from the operands, from `next` on.
pub fn mixed(c: &Call, name: &str, next: &mut usize) -> Result<Vec<Tensor>> {
    let entry = |value: i64| {
        if value != DYNAMIC {
            return Ok(number(value, DType::I64));
        }
        *next += 1;
        c.tensor(*next - 1)
    };
    c.attributes().ints(name)?.into_iter().map(entry).collect()
}

pub struct Slice {
    pub offsets: Vec<Tensor>,
    pub sizes: Vec<usize>,
    pub strides: Vec<i64>,
}

impl Slice {
    /// Its dynamic entries are the operands from `next` on.
    pub fn new(c: &Call, mut next: usize) -> Result<Slice> {
        Ok(Slice {
            offsets: mixed(c, "static_offsets", &mut next)?,
            sizes: mixed(c, "static_sizes", &mut next)?.iter().map(length).collect::<Result<_>>()?,
            strides: mixed(c, "static_strides", &mut next)?.iter().map(integer).collect::<Result<_>>()?,
        })
    }

    /// The result may leave out axes whose size is written as 1.
    pub fn kept_axes(&self, c: &Call) -> Result<Vec<usize>> {
        let (written, declared) = (c.attributes().ints("static_sizes")?, &c.result(0)?.shape);
        let mut kept = Vec::new();
        for (axis, &size) in written.iter().enumerate() {
            let needed = written.len() - axis <= declared.len().saturating_sub(kept.len());
            if size != 1 || needed || declared.get(kept.len()) == Some(&Some(1)) {
                kept.push(axis);
            }
        }
        Ok(kept)
    }
}

fn groups(c: &Call) -> Result<Vec<Vec<usize>>> {
    let group = |group: &crate::ir::Attribute| match group.as_ints() {
        Some(axes) => axes.into_iter().map(to_length).collect(),
        None => bail!("`reassociation` must be lists of axes"),
    };
    c.attributes().list("reassociation")?.iter().map(group).collect()
}

pub fn collapsed(c: &Call) -> Result<Vec<usize>> {
    let (source, groups) = (shape_of(&c.operands[0])?, groups(c)?);
    layout::check_axes(&groups.concat(), source.len())?;
    Ok(groups.iter().map(|group| layout::picked(source, group).iter().product()).collect())
}

pub fn expanded(c: &Call) -> Result<Vec<usize>> {
    if c.attributes().has("static_output_shape") {
        return mixed(c, "static_output_shape", &mut 1)?.iter().map(length).collect();
    }
    // The older form has no output shape: each group may have one dynamic length, which takes what is left.
    let (declared, groups) = (&c.result(0)?.shape, groups(c)?);
    layout::check_axes(&groups.concat(), declared.len())?;
    let mut lengths: Vec<usize> = declared.iter().map(|length| length.unwrap_or(1)).collect();
    for (group, &whole) in groups.iter().zip(shape_of(&c.operands[0])?) {
        if let Some(&axis) = group.iter().find(|&&axis| declared[axis].is_none()) {
            lengths[axis] = whole / layout::picked(&lengths, group).iter().product::<usize>().max(1);
        }
    }
    Ok(lengths)
}

/// What the op's region gives for every index of `lengths`.
fn generate(c: &mut Call, lengths: &[usize]) -> Result<Tensor> {
    let region = c.region(0)?;
    let indices: Vec<Tensor> =
        (0..lengths.len()).map(|axis| layout::iota(lengths, axis, DType::I64)).collect::<Result<_>>()?;
    Ok(elementwise(&indices, &mut |index| scalar_results(c.machine.apply(region, index)?, 1))?.remove(0))
}

fn pad(c: &mut Call) -> Result<Tensor> {
    let (x, mut next) = (c.tensor(0)?, 1);
    let mut edges = |name| mixed(c, name, &mut next)?.iter().map(length).collect::<Result<Vec<usize>>>();
    let (low, high) = (edges("static_low")?, edges("static_high")?);
    if low.len() != x.rank() || high.len() != x.rank() {
        bail!("shape {} needs padding for {} axes", shape::format(x.shape()), x.rank());
    }
    let lengths: Vec<usize> =
        (0..x.rank()).map(|axis| low[axis].saturating_add(high[axis]).saturating_add(x.shape()[axis])).collect();
    let place = layout::strided_view(&lengths, &low, x.shape(), &vec![1; x.rank()])?;
    Block::View(place).write(generate(c, &lengths)?, &x)
}
