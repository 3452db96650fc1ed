//! The ops that tiling a linalg op leaves behind: `scf.forall` over tiles, and packing into tiles and back.

use super::control::{Grid, repeat_on};
use super::layout::{self, Padding, check_axes, inverse, picked};
use super::machine::{Call, Item, items};
use super::table::{MANY, OpDef, many, one};
use super::tensor::{SLICE, insert_slice, mixed};
use crate::arithmetic::number;
use crate::parse::Typing::{Effect, Free};
use sumac_array::{Result, View, bail, error, shape};
use sumac_graph::Tensor;

pub static OPS: &[OpDef] = &[
    many("scf.forall", 0, Free, forall).up_to(MANY),
    // `scf.forall` runs the insertions of the one that ends its body.
    many("scf.forall.in_parallel", 0, Effect, |_| Ok(Vec::new())),
    one("tensor.parallel_insert_slice", 2, Effect, insert_slice).up_to(MANY).with(SLICE),
    one("tensor.pack linalg.pack", 2, Free, pack).up_to(MANY),
    one("tensor.unpack linalg.unpack", 2, Free, unpack).up_to(MANY),
];

/// The passes may run in any order, so they run one after another.
fn forall(c: &mut Call) -> Result<Vec<Item>> {
    let (body, mut next) = (c.region(0)?, 0);
    let mut bounds = |name| mixed(c, name, &mut next);
    let grid = Grid::new(&bounds("staticLowerBound")?, &bounds("staticUpperBound")?, &bounds("staticStep")?)?;
    let ending = body.ops.last().filter(|op| op.name == "scf.forall.in_parallel");
    let insertions = ending.and_then(|op| op.regions.first()).map_or(&[][..], |region| &region.ops);
    if insertions.iter().any(|op| op.name != "tensor.parallel_insert_slice") {
        bail!("`scf.forall.in_parallel` may hold only `tensor.parallel_insert_slice`");
    }
    let wanted: Vec<_> = insertions.iter().flat_map(|op| op.operands.iter().copied()).collect();
    let first = c.tensors(next..)?;
    let last = repeat_on(c.machine, grid.size()?, first, &mut |machine, counter, mut outputs| {
        let counters = grid.point(counter)?;
        let mut values = machine.probe(body, &[&counters[..], &outputs].concat(), &wanted)?.into_iter();
        for op in insertions {
            let output = body.arguments[counters.len()..].iter().position(|&shared| shared == op.operands[1]);
            let output = &mut outputs[output.ok_or_else(|| error!("a slice must go into one of `shared_outs`"))?];
            let mut operands = items(values.by_ref().take(op.operands.len()));
            operands[1] = Item::Tensor(output.clone());
            *output = insert_slice(&mut Call { machine, op, operands })?;
        }
        Ok(outputs)
    })?;
    Ok(items(last))
}

/// How a packed tensor's axes derive from those of the plain one.
struct Packing {
    /// The plain shape, rounded up to whole tiles.
    padded: Vec<usize>,
    /// The same, with each tiled axis split into the tiles and the inside of one.
    split: Vec<usize>,
    /// The axis of `split` that each packed axis is.
    order: Vec<usize>,
}

impl Packing {
    /// The packed shape ends with the tiles' sizes, so the op's own list of them is not needed.
    fn new(c: &Call, plain: &[usize], packed: &[usize]) -> Result<Packing> {
        let (rank, tiled) = (plain.len(), c.attributes().sizes("inner_dims_pos")?);
        let mut outer = c.attributes().sizes("outer_dims_perm")?;
        if outer.is_empty() {
            outer.extend(0..rank);
        }
        check_axes(&tiled, rank).and(check_axes(&outer, rank))?;
        let misfit = || error!("shape {} is not a packing of shape {}", shape::format(packed), shape::format(plain));
        if outer.len() != rank || packed.len() != rank + tiled.len() {
            return Err(misfit());
        }
        let place = |axis: usize| axis + tiled.iter().filter(|&&earlier| earlier < axis).count();
        let order: Vec<usize> =
            outer.iter().map(|&axis| place(axis)).chain(tiled.iter().map(|&axis| place(axis) + 1)).collect();
        let split = picked(packed, &inverse(&order));
        let length = |axis| split[place(axis)..place(axis + 1)].iter().product();
        let padded: Vec<usize> = (0..rank).map(length).collect();
        if padded.iter().zip(plain).any(|(padded, plain)| padded < plain) {
            return Err(misfit());
        }
        Ok(Packing { padded, split, order })
    }
}

fn pack(c: &mut Call) -> Result<Tensor> {
    let [x, output] = c.first()?;
    let Packing { padded, split, order } = Packing::new(c, x.shape(), output.shape())?;
    let fill = match c.attributes().sizes("operandSegmentSizes")?.get(2) {
        Some(1) => c.tensor(2)?,
        _ if padded == x.shape() => number(0, x.dtype()),
        _ => bail!("the tiles do not divide shape {}, so `padding_value` is needed", shape::format(x.shape())),
    };
    let padding = |(padded, plain): (&usize, &usize)| Padding { high: (padded - plain) as i64, ..Padding::default() };
    let padding: Vec<Padding> = padded.iter().zip(x.shape()).map(padding).collect();
    layout::pad(&x, &fill, &padding)?.reshape(&split)?.permute(&order)
}

fn unpack(c: &mut Call) -> Result<Tensor> {
    let [x, output] = c.first()?;
    let Packing { padded, order, .. } = Packing::new(c, output.shape(), x.shape())?;
    let corner = View { shape: output.shape().into(), ..View::identity(&padded) };
    x.permute(&inverse(&order))?.reshape(&padded)?.view(&corner)
}
